"""A number that kernels add to and the host reads back, with as little delay as there can be."""

import threading

import numpy as np

from voxwave.cuda.pinned import pinned_bytes
from voxwave.cuda.runtime import load_cupy

_BYTES = 8


class DeviceCounter:
    def __init__(self) -> None:
        self._cuda = load_cupy().cuda
        # Outside any pool, since it outlives the run that first needed it.
        self._pointer = self._cuda.MemoryPointer(self._cuda.Memory(_BYTES), 0)
        self._landing = pinned_bytes(_BYTES).view(np.uint64)
        self._landing_address = self._landing.ctypes.data
        #: An ``unsigned long long*``, as a kernel's argument.
        self.address = np.uint64(self._pointer.ptr)

    def read(self) -> int:
        """Waits for the current stream."""
        stream = self._cuda.get_current_stream()
        self._pointer.copy_to_host_async(self._landing_address, _BYTES, stream)
        stream.synchronize()
        return int(self._landing[0])

    def reset(self) -> None:
        self._pointer.memset_async(0, _BYTES)


class _Counters(threading.local):
    def __init__(self) -> None:
        self.by_device: dict[int, DeviceCounter] = {}


_counters = _Counters()


def zeroed_counter(device: int) -> DeviceCounter:
    """This thread's counter on the current device. Read it before asking for it again."""
    counter = _counters.by_device.get(device)
    if counter is None:
        counter = _counters.by_device[device] = DeviceCounter()
    counter.reset()
    return counter

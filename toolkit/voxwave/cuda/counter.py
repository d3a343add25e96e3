"""What kernels tell the host, with as little delay as there can be. Reading waits for the stream.

Each thread has its own flag and counter: read one before asking for it again.
"""

import threading

import numpy as np

from voxwave.cuda.kernels import by_value
from voxwave.cuda.pinned import pinned_bytes
from voxwave.cuda.runtime import load_cupy

_BYTES = 8
#: A kernel's argument in place of a counter's addresses.
NO_COUNTER = by_value(np.zeros(2, np.uint64))


class Flag:
    """A word of pinned host memory, which a kernel on any device may set."""

    def __init__(self) -> None:
        self._current_stream = load_cupy().cuda.get_current_stream
        self.word = pinned_bytes(_BYTES).view(np.uint64)
        #: An ``unsigned long long*``, as a kernel's argument.
        self.address = np.uint64(self.word.ctypes.data)

    def read(self) -> int:
        self._current_stream().synchronize()
        return int(self.word[0])


class Counter:
    """A word of device memory, since atomic sums do not reach the host's.

    It is mostly 0. A kernel that adds to it sets its flag too (``counter.cuh``), so reading 0 takes
    no copy, and the next use no zeroing.
    """

    def __init__(self) -> None:
        self._cuda = cuda = load_cupy().cuda
        # Outside any pool, since it outlives the run that first needed it.
        self._count = cuda.MemoryPointer(cuda.Memory(_BYTES), 0)
        self._flag = Flag()
        self._is_zero = False
        #: The kernel's argument.
        self.addresses = by_value(np.uint64(self._count.ptr), self._flag.address)

    def zero(self) -> None:
        if not self._is_zero:
            self._count.memset_async(0, _BYTES)
            self._flag.word[0] = 0
        self._is_zero = False

    def read(self) -> int:
        self._is_zero = not self._flag.read()
        if self._is_zero:
            return 0
        stream = self._cuda.get_current_stream()
        self._count.copy_to_host_async(int(self._flag.address), _BYTES, stream)
        return self._flag.read()


class _Words(threading.local):
    flag: Flag | None = None

    def __init__(self) -> None:
        self.counters: dict[int, Counter] = {}


_words = _Words()


def lowered_flag() -> Flag:
    flag = _words.flag = _words.flag or Flag()
    flag.word[0] = 0
    return flag


def zeroed_counter(device: int) -> Counter:
    """``device`` must be the current one."""
    counter = _words.counters[device] = _words.counters.get(device) or Counter()
    counter.zero()
    return counter

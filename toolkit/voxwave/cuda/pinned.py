"""Page-locked host memory, which the GPU copies from and to ten times faster."""

import mmap
import threading
import weakref
from contextlib import suppress
from typing import Any

import numpy as np

from voxwave.cuda.runtime import load_cupy

_LANDING_BYTES = 2**20
_HUGE_PAGE = 2**21
# cudaHostRegisterPortable.
_FOR_ALL_DEVICES = 1


def pinned_bytes(size: int) -> Any:
    """Return an array of exactly ``size`` bytes. Pinning is slow, so keep it, and small."""
    cuda = load_cupy().cuda
    if size >= _HUGE_PAGE:
        # Not every system has huge pages, or lets CUDA pin memory that it did not allocate.
        with suppress(OSError, cuda.runtime.CUDARuntimeError):
            return _on_huge_pages(size)
    # CuPy's own pool would round up to a power of two.
    return np.frombuffer(cuda.PinnedMemoryPointer(cuda.PinnedMemory(size), 0), np.uint8, size)


def _on_huge_pages(size: int) -> Any:
    """CUDA's own allocation takes small pages, and only for one thread at a time."""
    memory = mmap.mmap(-1, size + _HUGE_PAGE, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    skipped = -np.frombuffer(memory, np.uint8).ctypes.data % _HUGE_PAGE
    array = np.frombuffer(memory, np.uint8, size, skipped)
    array[:: mmap.PAGESIZE] = 0
    load_cupy().cuda.runtime.hostRegister(array.ctypes.data, size, _FOR_ALL_DEVICES)
    weakref.finalize(array, _unpin, array.ctypes.data, memory).atexit = False
    return array


def _unpin(address: int, _: mmap.mmap) -> None:
    """The map is an argument so that it lasts until now."""
    load_cupy().cuda.runtime.hostUnregister(address)


class _Landing(threading.local):
    buffer: Any = None


_landing = _Landing()


def fetch(data: Any) -> Any:
    """Return bytes from the GPU. They stay valid until this thread fetches again."""
    if data.size > _LANDING_BYTES:
        return data.get()
    if _landing.buffer is None:
        _landing.buffer = pinned_bytes(_LANDING_BYTES)
    return data.get(out=_landing.buffer[: data.size])

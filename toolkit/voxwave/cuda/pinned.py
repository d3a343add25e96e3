"""Page-locked host memory, which the GPU copies from and to ten times faster."""

import threading
from typing import Any

import numpy as np

from voxwave.cuda.runtime import load_cupy

_LANDING_BYTES = 2**20


def pinned_bytes(size: int) -> Any:
    """Return an array of exactly ``size`` bytes. Pinning is slow, so keep it, and small."""
    cuda = load_cupy().cuda
    # CuPy's own pool would round up to a power of two.
    return np.frombuffer(cuda.PinnedMemoryPointer(cuda.PinnedMemory(size), 0), np.uint8, size)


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

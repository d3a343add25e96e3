"""Page-locked host memory, which the GPU copies from and to ten times faster."""

from typing import Any

import numpy as np

from voxwave.cuda.runtime import load_cupy


def pinned_bytes(size: int) -> Any:
    """A NumPy array of exactly ``size`` bytes. Pinning is slow: keep it, and keep it small."""
    cuda = load_cupy().cuda
    # CuPy's own pool would round up to a power of two.
    return np.frombuffer(cuda.PinnedMemoryPointer(cuda.PinnedMemory(size), 0), np.uint8, size)

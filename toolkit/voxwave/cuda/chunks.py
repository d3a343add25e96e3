"""The geometry of kernels that include chunks.cuh."""

import math

from voxwave.core.regions import Shape, ceil_div

WARPS = 4
THREADS = (32 * WARPS,)
_WIDEST_SORTED = 16


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """Return a shape as (outer, length, inner), whose lines run along the axis."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def width_of(inner: int) -> int:
    """Return the macro WIDTH."""
    return inner if inner <= _WIDEST_SORTED else 0


def blocks_for(chunks: int, inner: int, width: int) -> int:
    """Return the blocks that give a thread to each of so many chunks, on each of inner lines."""
    warps = ceil_div(chunks, 32 // width) if width else ceil_div(chunks * inner, 32)
    return ceil_div(warps, WARPS)

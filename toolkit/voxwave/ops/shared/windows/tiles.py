"""The extremes of the windows of a tile that holds its halo. NaN spreads, as in NumPy's minimum."""

import itertools
import math
from functools import lru_cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.regions import Shape

_CACHE_LINE = 64


def shifted(tile: Block, place: Any, shape: Shape) -> Block:
    return tile[tuple(slice(at, at + length) for at, length in zip(place, shape, strict=True))]


def aligned_like(flat: Any) -> Any:
    """Return an empty array that starts on a cache line, which makes NumPy's stores quicker."""
    memory = np.empty(flat.nbytes + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + flat.nbytes].view(flat.dtype)


def box_extreme(tile: Any, sizes: Shape, is_maximum: bool) -> Any:
    """Double the windows on each axis in turn. The tile is C-contiguous."""
    pick = np.maximum if is_maximum else np.minimum
    # On the flat tile, every operation is one long loop. What it makes of the halo is dropped.
    flat = tile.reshape(-1)
    buffers = itertools.cycle([aligned_like(flat), aligned_like(flat)])
    for axis, size in enumerate(sizes):
        held = 1
        while held < size:
            step = min(held, size - held)
            shift = step * math.prod(tile.shape[axis + 1 :])
            flat = pick(flat[:-shift], flat[shift:], out=next(buffers)[: flat.size - shift])
            held += step
    shape = [length - size + 1 for length, size in zip(tile.shape, sizes, strict=True)]
    return np.ndarray(shape, tile.dtype, flat, strides=tile.strides)


def ball_depths(sizes: Shape, axis: int) -> Any:
    """Return how many samples of the ball lie on each line along an axis, which is kept."""
    squares = np.meshgrid(
        *(np.linspace(-1, 1, n) ** 2 * (n > 1) for n in sizes), indexing="ij", sparse=True
    )
    return np.sum(sum(squares) <= 1 + 1e-12, axis, keepdims=True)


def ball_extreme(tile: Block, sizes: Shape, is_maximum: bool) -> Block:
    """Take the ball as chords, from the shortest. The tile is C-contiguous, on either device."""
    xp = array_module(tile)
    pick = xp.maximum if is_maximum else xp.minimum
    strides = np.array(tile.strides) // tile.itemsize
    axis = max(range(len(sizes)), key=lambda one: (sizes[one], one))
    flat = tile.reshape(-1)
    total, *spare = (aligned_like(flat) if xp is np else xp.empty_like(flat) for _ in range(3))
    buffers = itertools.cycle(spare)
    count = flat.size - int(strides @ np.subtract(sizes, 1))
    found = None
    held = 1
    for length, corners in _chords(sizes, axis):
        while held < length:
            step = min(held, length - held)
            shift = step * int(strides[axis])
            flat = pick(flat[:-shift], flat[shift:], out=next(buffers)[: flat.size - shift])
            held += step
        for start in (corners @ strides).tolist():
            chord = flat[start : start + count]
            found = pick(chord if found is None else found, chord, out=total[:count])
    shape = tuple(length - size + 1 for length, size in zip(tile.shape, sizes, strict=True))
    return shifted(total.reshape(tile.shape), (0,) * len(shape), shape)


@lru_cache(maxsize=8)
def _chords(sizes: Shape, axis: int) -> list[tuple[int, Any]]:
    """Return each length that the ball's chords along an axis have, and where those start."""
    lengths = ball_depths(sizes, axis)
    found = []
    for length in np.unique(lengths[lengths > 0]).tolist():
        corners = np.argwhere(lengths == length)
        corners[:, axis] = (sizes[axis] - length) // 2
        found.append((length, corners))
    return found

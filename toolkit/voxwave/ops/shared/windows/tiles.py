"""Selecting among the windows of a tile that holds its halo. NaN spreads, as in NumPy's minimum."""

import itertools
import math
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape, index_of, slabs, whole
from voxwave.ops.shared.windows.network import MOST_IN_NETWORK, median_network

_PARTITIONED_SAMPLES = 2**19
_CACHE_LINE = 64
# The widest window of OpenCV's median, by type. It counts the samples of a window in 16 bits.
_WIDEST_IN_OPENCV = {"?": 127, "B": 127, "H": 5, "h": 5, "f": 5}
_NEGATIVE_ZERO_BITS = -(2**31)


def _shifted(tile: Block, place: Any, shape: Shape) -> Block:
    return tile[tuple(slice(at, at + length) for at, length in zip(place, shape, strict=True))]


def _along(tile: Block, axis: int, held: int, size: int, pick: Any) -> Block:
    """Turn the extremes of windows of ``held`` into those of ``size``, by doubling."""
    while held < size:
        step = min(held, size - held)
        front = (slice(None),) * axis
        tile = pick(tile[(*front, slice(-step))], tile[(*front, slice(step, None))])
        held = held + step
    return tile


def _aligned_like(flat: Any) -> Any:
    """Return an empty array that starts on a cache line, which makes NumPy's stores quicker."""
    memory = np.empty(flat.nbytes + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + flat.nbytes].view(flat.dtype)


def box_extreme(tile: Any, sizes: Shape, is_maximum: bool) -> Any:
    """Double the windows on each axis in turn. The tile is C-contiguous."""
    pick = np.maximum if is_maximum else np.minimum
    # On the flat tile, every operation is one long loop. What it makes of the halo is dropped.
    flat = tile.reshape(-1)
    buffers = itertools.cycle([_aligned_like(flat), _aligned_like(flat)])
    for axis, size in enumerate(sizes):
        held = 1
        while held < size:
            step = min(held, size - held)
            shift = step * math.prod(tile.shape[axis + 1 :])
            flat = pick(flat[:-shift], flat[shift:], out=next(buffers)[: flat.size - shift])
            held += step
    shape = [length - size + 1 for length, size in zip(tile.shape, sizes, strict=True)]
    return np.ndarray(shape, tile.dtype, flat, strides=tile.strides)


def ball_extreme(tile: Block, sizes: Shape, is_maximum: bool, shape: Shape) -> Block:
    """Return the extremes over a ball, taken as rows of a few lengths, on either device."""
    xp = array_module(tile)
    axis = max(a for a, size in enumerate(sizes) if size > 1)
    pick = xp.maximum if is_maximum else xp.minimum
    total = None
    held = 1
    squares = np.meshgrid(
        *(np.linspace(-1, 1, n) ** 2 * (n > 1) for n in sizes), indexing="ij", sparse=True
    )
    lengths = np.sum(sum(squares) <= 1 + 1e-12, axis, keepdims=True)
    for length in np.unique(lengths[lengths > 0]).tolist():
        tile = _along(tile, axis, held, length, pick)
        held = length
        for place in np.argwhere(lengths == length):
            place[axis] = (sizes[axis] - length) // 2
            rows = _shifted(tile, place, shape)
            total = rows.copy() if total is None else pick(total, rows, out=total)
    return total


def suits_opencv(shape: Shape, sizes: Shape, dtype: DType) -> bool:
    """Whether the window is an odd square on the last two axes, of a size that OpenCV takes."""
    side = sizes[-1]
    is_square = sizes[-2:] == (side, side) and math.prod(sizes) == side**2
    is_taken = side % 2 == 1 and side <= _WIDEST_IN_OPENCV.get(dtype.char, 0)
    # It works sample by sample on rows that are shorter than its vectors.
    return is_square and is_taken and dtype.isnative and shape[-1] >= 64


def median_by_opencv(tile: Any, sizes: Shape, shape: Shape) -> Any:
    import cv2  # slow to import

    # OpenCV would pass over a NaN, and might choose the other of two zeros.
    if tile.dtype.kind == "f" and (
        np.isnan(tile.min()) or tile.view(np.int32).min() == _NEGATIVE_ZERO_BITS
    ):
        return median(tile, sizes, shape)
    # Each plane has its own halo, so a stack passes as one tall image.
    image = tile.reshape(-1, tile.shape[-1])
    result = cv2.medianBlur(image.view(np.uint8) if tile.dtype.kind == "b" else image, sizes[-1])
    return _shifted(result.view(tile.dtype).reshape(tile.shape), [n // 2 for n in sizes], shape)


def median(tile: Any, sizes: Shape, shape: Shape) -> Any:
    count = math.prod(sizes)
    long = [axis for axis, size in enumerate(sizes) if size > 1]
    if count <= MOST_IN_NETWORK:
        return _by_network(tile, sizes, shape)
    result = np.empty(shape, tile.dtype)
    if len(long) == 1 and tile.dtype.char not in "eg?":
        from scipy.ndimage import median_filter  # on a line, it keeps two heaps

        lines = np.moveaxis(np.nan_to_num(tile, posinf=np.inf, neginf=-np.inf), long[0], -1)
        targets = np.moveaxis(result, long[0], -1)
        for line in np.ndindex(lines.shape[:-1]):
            targets[line] = median_filter(lines[line], count)[count // 2 :][: targets.shape[-1]]
    else:
        windows = np.lib.stride_tricks.sliding_window_view(tile, sizes)
        for index in map(index_of, slabs(whole(shape), max(_PARTITIONED_SAMPLES // count, 1))):
            rows = np.array(
                windows[index],
                np.promote_types(tile.dtype, "i4")
                if tile.dtype.kind != "f" and tile.itemsize < 4
                else None,
                order="C",
            ).reshape(*result[index].shape, count)
            rows.partition(count // 2)
            result[index] = rows[..., count // 2]
    if tile.dtype.kind == "f" and (is_nan := np.isnan(tile)).any():
        result[box_extreme(is_nan, sizes, True)] = np.nan
    return result


def _by_network(tile: Any, sizes: Shape, shape: Shape) -> Any:
    # On the flat tile, every operation is one long loop. What it makes of the halo is dropped.
    strides = np.array(tile.strides) // tile.itemsize
    flat = tile.reshape(-1)
    starts = [int(strides @ place) for place in np.ndindex(sizes)]
    wires = {
        number: flat[start : start + flat.size - starts[-1]] for number, start in enumerate(starts)
    }
    width = [size for size in sizes if size > 1][-1]
    spare = []
    gates, (result,) = median_network(len(starts) // width, width, 1)
    last_use = {wire: number for number, gate in gates.items() for wire in gate[1:]}
    for number, (is_maximum, first, second) in gates.items():
        operands = wires[first], wires[second]
        spare += [
            wires.pop(wire)
            for wire in (first, second)
            if last_use[wire] == number and wire in gates
        ]
        wires[number] = (np.maximum if is_maximum else np.minimum)(
            *operands, out=spare.pop() if spare else _aligned_like(operands[0])
        )
    return np.lib.stride_tricks.as_strided(wires[result], shape, tile.strides)

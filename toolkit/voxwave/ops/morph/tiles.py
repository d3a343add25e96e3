"""Selecting among the windows of a tile that holds its halo. NaN spreads, as in NumPy's minimum."""

import math
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.regions import Shape, index_of, slabs, whole
from voxwave.ops.morph.network import MOST_IN_NETWORK, median_network

_PARTITIONED_SAMPLES = 2**19


def _shifted(tile: Block, place: Any, shape: Shape) -> Block:
    return tile[tuple(slice(at, at + length) for at, length in zip(place, shape, strict=True))]


def _along(tile: Block, axis: int, held: int, size: int, pick: Any) -> Block:
    """From the extremes of windows of ``held`` to those of ``size``, by doubling."""
    while held < size:
        step, front = min(held, size - held), (slice(None),) * axis
        tile, held = (
            pick(tile[(*front, slice(-step))], tile[(*front, slice(step, None))]),
            held + step,
        )
    return tile


def box_extreme(tile: Block, sizes: Shape, is_maximum: bool) -> Block:
    for axis, size in enumerate(sizes):
        tile = _along(tile, axis, 1, size, np.maximum if is_maximum else np.minimum)
    return tile


def ball_extreme(tile: Block, sizes: Shape, is_maximum: bool, shape: Shape) -> Block:
    """A ball is rows of a few lengths. On either device."""
    xp, axis = array_module(tile), max(a for a, size in enumerate(sizes) if size > 1)
    pick, total, held = xp.maximum if is_maximum else xp.minimum, None, 1
    squares = np.meshgrid(
        *(np.linspace(-1, 1, n) ** 2 * (n > 1) for n in sizes), indexing="ij", sparse=True
    )
    lengths = np.sum(sum(squares) <= 1 + 1e-12, axis, keepdims=True)
    for length in np.unique(lengths[lengths > 0]).tolist():
        tile, held = _along(tile, axis, held, length, pick), length
        for place in np.argwhere(lengths == length):
            place[axis] = (sizes[axis] - length) // 2
            rows = _shifted(tile, place, shape)
            total = rows.copy() if total is None else pick(total, rows, out=total)
    return total


def median(tile: Any, sizes: Shape, shape: Shape) -> Any:
    count, long = math.prod(sizes), [axis for axis, size in enumerate(sizes) if size > 1]
    if count <= MOST_IN_NETWORK:
        return _by_network(tile, sizes, shape)
    result = np.empty(shape, tile.dtype)
    if len(long) == 1 and tile.dtype.char not in "eg?":
        from scipy.ndimage import median_filter  # on a line, it keeps two heaps

        lines, targets = (
            np.moveaxis(np.nan_to_num(tile, posinf=np.inf, neginf=-np.inf), long[0], -1),
            np.moveaxis(result, long[0], -1),
        )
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
    strides, flat = np.array(tile.strides) // tile.itemsize, tile.reshape(-1)
    starts = [int(strides @ place) for place in np.ndindex(sizes)]
    wires = {
        number: flat[start : start + flat.size - starts[-1]] for number, start in enumerate(starts)
    }
    width, spare = [size for size in sizes if size > 1][-1], []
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
            *operands, out=spare.pop() if spare else None
        )
    return np.lib.stride_tricks.as_strided(wires[result], shape, tile.strides)

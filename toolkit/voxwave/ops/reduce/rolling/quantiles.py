"""Rolling medians and percentiles, on the host."""

import math
from typing import Any

import numpy as np

from voxwave.core.regions import Box, index_of, slabs, whole
from voxwave.cuda.chunks import around
from voxwave.ops.reduce.rolling import cpu
from voxwave.ops.reduce.rolling.windows import Windows
from voxwave.ops.shared.statistics.names import Statistic
from voxwave.ops.shared.statistics.ranks import between
from voxwave.ops.shared.statistics.reduced_axes import compute
from voxwave.system.parallel import in_parallel

# Up to this size, keeping a window in order is quicker than sorting the line.
_LONGEST_SORTED = 48


def roll(
    statistic: Statistic, ignores: bool, block: Any, windows: dict[int, Windows], out: Any
) -> None:
    assert statistic.quantile is not None
    if len(windows) == 1:
        ((axis, own),) = windows.items()
        lines, results = (one.reshape(around(one.shape, axis)) for one in (block, out))
        _along_lines(statistic.quantile, ignores, lines, own, results)
    else:
        _in_boxes(statistic, block, windows, out)
    if not ignores and block.dtype.kind == "f":
        # Boxes mark the outside with NaN, and so leave out Inf too.
        is_spoiled = np.isnan(block) if len(windows) == 1 else ~np.isfinite(block)
        if is_spoiled.any():
            is_reached = np.empty(out.shape, bool)
            cpu.roll("max", False, is_spoiled, windows, is_reached)
            out[is_reached] = np.nan


def _along_lines(quantile: float, ignores: bool, lines: Any, windows: Windows, out: Any) -> None:
    from voxwave.ops.reduce.rolling import loops

    def on_tile(held: Any, index: Any, own: Windows) -> None:
        tile = lines[held].transpose(0, 2, 1)
        results = out[index].transpose(0, 2, 1)
        length = tile.shape[-1]
        values = tile.astype(np.float64, order="C").ravel()
        if ignores:
            values[np.isinf(values)] = np.nan
        # The lines are laid end to end.
        bounds = own.listed(results.shape[-1], length)[:, None]
        low, high = (bounds + np.arange(0, len(values), length)[:, None]).reshape(2, -1)
        valid = np.append(0, np.cumsum(~np.isnan(values)))
        counts = valid[high] - valid[low]
        place = np.maximum(counts - 1, 0) * quantile
        ranks = np.stack([place, np.ceil(place)], 1).astype(np.intp)
        if own.size <= _LONGEST_SORTED:
            pairs = loops.slide_sorted(values, low, high, ranks)
        else:
            pairs = values[loops.slide_ranks(np.argsort(values), low, high, ranks)]
        split = np.flatnonzero(ranks[:, 1] > ranks[:, 0])
        lower = pairs[:, 0]
        lower[split] = between(pairs[split], (place - ranks[:, 0])[split, None])[:, 0]
        results[...] = lower.reshape(results.shape)

    cpu.in_tiles(lines.shape, windows, out.shape[1], on_tile)


def _in_boxes(statistic: Statistic, block: Any, windows: dict[int, Windows], out: Any) -> None:
    margins = [(0, 0)] * block.ndim
    for axis, own in windows.items():
        margins[axis] = -own.first, own.first + own.size - 1 + out.shape[axis] - block.shape[axis]
    padded = np.pad(block.astype(out.dtype), margins, constant_values=np.nan)
    sizes = [own.size for own in windows.values()]
    boxes = np.lib.stride_tricks.sliding_window_view(padded, sizes, tuple(windows))

    def on_slab(box: Box) -> None:
        rows = np.ascontiguousarray(boxes[index_of(box)]).reshape(-1, math.prod(sizes))
        compute(rows, (1,), (statistic,), True, out[index_of(box)].reshape(-1))

    in_parallel(on_slab, slabs(whole(out.shape), max(4 * cpu.TILE // math.prod(sizes), 1)))

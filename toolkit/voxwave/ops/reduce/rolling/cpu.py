"""Rolling sums, spreads and extremes on the host: axis by axis, in tiles that fit the cache."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.dtypes import DType, integer_range
from voxwave.core.regions import Box, index_of, spliced, tiles, whole
from voxwave.cuda.chunks import around
from voxwave.ops.reduce.rolling.windows import Windows
from voxwave.system.parallel import in_parallel

TILE = 2**17
# From so many lines side by side, vector instructions pay.
_FEWEST_IN_ROWS = 16
#: Partial results: one array, or the counts with the sums, or with the means and the spreads.
#: Each is (outer, length, inner).
Parts = list[Any]


def in_tiles(
    shape: tuple[int, ...], windows: Windows, count: int, work: Callable[..., None]
) -> None:
    """Call ``work`` for each tile of (outer, length, inner).

    It gets the index of the tile's samples, that of its results, and its windows.
    """
    outers, length, inner = shape
    rows = min(max(TILE // inner, 4 * windows.size), count)
    columns = min(max(TILE // rows, 16), inner)

    def on_tile(box: Box) -> None:
        held = windows.reach(box[1], length)
        with np.errstate(all="ignore"):
            work(index_of(spliced(box, 1, (held,))), index_of(box), windows.within(box[1], held))

    tile = max(TILE // (rows * columns), 1), rows, columns
    in_parallel(on_tile, tiles(whole((outers, count, inner)), tile))


def roll(name: str, ignores: bool, block: Any, windows: dict[int, Windows], out: Any) -> None:
    rule = _Rule(name, ignores, out.dtype if name == "mean" and not ignores else None)
    parts = [block]
    axes = sorted(windows)
    for axis in axes:
        last = out if axis == axes[-1] else None
        parts = _along(rule, parts, axis, windows[axis], out.shape[axis], axis == axes[0], last)


def _along(
    rule: "_Rule", parts: Parts, axis: int, windows: Windows, count: int, is_first: bool, out: Any
) -> Parts:
    shape = spliced(parts[0].shape, axis, (count,))
    sources = [one.reshape(around(one.shape, axis)) for one in parts]
    if out is None:
        like = rule.lifted(sources[0][:1, :1, :1]) if is_first else sources
        results = [np.empty(shape, rule.between or one.dtype) for one in like]
    else:
        results = [out]
    targets = [one.reshape(around(shape, axis)) for one in results]

    def on_tile(held: Any, index: Any, own: Windows) -> None:
        tile = [one[held] for one in sources]
        tile = rule.lifted(tile[0]) if is_first else tile
        low, high = np.ascontiguousarray(own.listed(targets[0][index].shape[1], tile[0].shape[1]))
        found = rule.slid(tile, low, high)
        for target, values in zip(
            targets, found if out is None else [rule.finished(found)], strict=True
        ):
            target[index] = values

    in_tiles(sources[0].shape, windows, count, on_tile)
    return results


class _Rule(NamedTuple):
    """How the partial results of a statistic are made, joined and finished."""

    name: str
    ignores: bool
    #: The type of the partial results between two axes, if that is not their own.
    between: DType | None

    @property
    def is_plain_mean(self) -> bool:
        """Whether each axis can divide by its windows' sizes, so that nothing is counted."""
        return self.name in ("mean", "rms") and not self.ignores

    def slid(self, parts: Parts, low: Any, high: Any) -> Parts:
        """Return the partial results of the windows between these bounds."""
        from voxwave.ops.reduce.rolling import loops

        outers, _, inner = parts[0].shape
        shape = outers, len(low), inner
        if self.name in ("var", "std"):
            moments = np.empty((3, *shape))
            loops.slide_moments(tuple(map(np.ascontiguousarray, parts)), low, high, moments)
            return list(moments)
        dtype = np.dtype(np.float64)
        held = np.dtype(np.float32) if parts[0].dtype == np.float32 else dtype
        how: int | None = None
        nothing = 0.0
        divisors = np.subtract(high, low, dtype=float) if self.is_plain_mean else np.ones(len(low))
        if self.name in ("min", "max"):
            dtype = held = _type_of_extremes(parts[0].dtype)
            is_least = self.name == "min"
            how = loops.MINIMUM if is_least else loops.MAXIMUM
            nothing = (integer_range(dtype) if dtype.kind != "f" else (-np.inf, np.inf))[is_least]
            if self.ignores:
                how, nothing = loops.LEAST_VALID if is_least else loops.GREATEST_VALID, np.nan
        slide = loops.slide_rows if inner >= _FEWEST_IN_ROWS else loops.slide_lines
        results = [np.empty(shape, self.between or dtype) for _ in parts]
        for part, result in zip(parts, results, strict=True):
            values = np.ascontiguousarray(part, held)
            slide(how, values, low, high, divisors, dtype.type(nothing), result)
        return results

    def lifted(self, samples: Any) -> Parts:
        is_valid = np.isfinite(samples) if self.ignores else np.broadcast_to(True, samples.shape)
        if self.name in ("min", "max"):
            return [np.where(is_valid, samples, np.nan) if self.ignores else samples]
        if self.name == "count":
            return [is_valid.astype(np.float64)]
        if self.between:
            return [samples]
        values = (np.where(is_valid, samples, 0) if self.ignores else samples).astype(np.float64)
        if self.name in ("var", "std"):
            return [is_valid.astype(np.float64), values, values - values]
        values = np.square(values, out=values) if self.name == "rms" else values
        is_counted = self.ignores and self.name != "sum"
        return [is_valid.astype(np.float64), values] if is_counted else [values]

    def finished(self, parts: Parts) -> Any:
        if self.name in ("var", "std"):
            values = np.maximum(parts[2], 0) / parts[0]
        else:
            values = parts[1] / parts[0] if len(parts) > 1 else parts[0]
        return np.sqrt(values) if self.name in ("std", "rms") else values


def _type_of_extremes(dtype: DType) -> DType:
    """Return one of the few types that the loops are compiled for, which holds all values."""
    if dtype.kind in "iu" and dtype.itemsize == 8:
        return dtype
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)

"""interp on the CPU: NumPy on tiles, on all cores. pieces.cuh holds the same formulas."""

from typing import Any

import numpy as np

from voxwave.core.regions import Box, index_of, tiles, whole
from voxwave.ops.interp.rule import Rule, Series
from voxwave.ops.interp.slopes import pchip_slopes, spline_slopes
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

# In results. Smaller tiles stay in the cache, but leave many cores waiting for the GIL.
_TILE = 2**18
# A query takes some ten temporaries of its own.
_TILE_QUERIES = 2**15


def scratch_bytes(results: int, samples: int, rule: Rule) -> int:
    each = 80 * min(samples, cores() * _TILE) if rule.is_cubic else 0
    return each + min(results, cores() * _TILE) * (64 if rule.is_cubic else 32)


def evaluate(series: Series, queries: Any, rule: Rule, out: Any, is_alone: bool) -> None:
    """Fill ``out``. ``is_alone`` says that the whole input, not just this block, is one series."""
    x = series.x
    y = series.y
    is_plain = is_alone and series.ranks is None and x.dtype == queries.dtype == np.float64
    if is_plain and rule.method == "linear" and rule.beyond != "extrapolate":
        _one_line(x, y.reshape(-1), queries, rule, out.reshape(-1))
        return
    slopes = _slopes(series, rule) if rule.is_cubic else None
    inner = min(out.shape[2], _TILE)
    count = min(out.shape[1], _TILE // inner, _TILE_QUERIES)
    budget = _TILE if series.ranks is None else _TILE_QUERIES

    def run(box: Box) -> None:
        with np.errstate(all="ignore"):
            _Tile(series, queries, rule, box).evaluate(slopes, out[index_of(box)])

    in_parallel(run, tiles(whole(out.shape), (max(1, budget // (inner * count)), count, inner)))


def _one_line(x: Any, y: Any, queries: Any, rule: Rule, out: Any) -> None:
    """Interpolate with NumPy's own loop, which does in one pass what takes a tile ten."""
    fill = None if rule.beyond == "clamp" else rule.fill.real
    y = y.astype(np.float64, copy=False)
    # It works out every slope first, unless there are fewer queries than knots.
    length = min(_TILE_QUERIES * 2, len(x) - 1) if len(x) > 2**14 else _TILE_QUERIES * 2

    def run(start: int) -> None:
        with np.errstate(all="ignore"):
            part = slice(start, start + length)
            out[part] = np.interp(queries[part], x, y, fill, fill)

    in_parallel(run, range(0, len(queries), length))


def _slopes(series: Series, rule: Rule) -> Any:
    _, knots, inner = series.y.shape
    slopes = np.empty(series.y.shape)
    solve = pchip_slopes if rule.method == "pchip" else spline_slopes
    shared_widths = np.diff(series.x).astype(np.float64)[None]

    def run(box: Box) -> None:
        index = index_of(box)
        widths = shared_widths
        last = np.array([[knots - 2]])
        with np.errstate(all="ignore"):
            if series.own_x is not None and series.ranks is not None:
                widths = np.diff(series.own_x[index[0]]).astype(np.float64)
                last = series.ranks[index[0], -1:] - 2
            lines = np.ascontiguousarray(series.y[index].transpose(0, 2, 1), np.float64)
            solved = solve(widths, lines.reshape(-1, knots), last)
        slopes[index] = solved.reshape(lines.shape).transpose(0, 2, 1)

    lines = max(1, _TILE // 4 // knots)
    in_parallel(run, tiles(whole(slopes.shape), (max(1, lines // inner), knots, min(lines, inner))))
    return slopes


class _Tile:
    """The queries of a tile, placed in their pieces: once for all series, or with gaps for each.

    What belongs to a query has shape (1 or outer, queries, 1).
    """

    def __init__(self, series: Series, queries: Any, rule: Rule, box: Box) -> None:
        self._outer, span, self._inner = index_of(box)
        self._y = series.y
        self._rule = rule
        x = series.x
        q = queries[span]
        if series.is_indexed:
            piece = np.fmin(np.fmax(np.floor(q) - x[0], 0), len(x) - 2).astype(np.intp)
        else:
            piece = np.clip(np.searchsorted(x, q, "right") - 1, 0, len(x) - 2)
        q = q[None, :, None]
        first = x[0]
        last = x[-1]
        if series.own_x is None or series.ranks is None:
            self._piece = piece
            self._left = x[piece][None, :, None]
            self._right = x[piece + 1][None, :, None]
        else:
            own = series.own_x[self._outer, :, None]
            ranks = series.ranks[self._outer, :, None]
            final = np.maximum(ranks[:, -1:] - 1, 0)
            self._piece = np.maximum(np.minimum(ranks[:, piece], final) - 1, 0)
            self._left, self._right = (np.take_along_axis(own, self._piece + k, 1) for k in (0, 1))
            first = own[:, :1]
            last = np.take_along_axis(own, final, 1)
        self._outside = (q < first) | (q > last)
        self._q = np.clip(q, first, last) if rule.beyond == "clamp" else q

    def evaluate(self, slopes: Any, out: Any) -> None:
        q = self._q
        left = self._left
        right = self._right
        method = self._rule.method
        if method == "linear" or slopes is not None:
            low = self._gather(self._y)
            high = self._gather(self._y, 1)
            t = ((q - left) / (right - left)).astype(out.dtype)
            np.subtract(high, low, out=out)
            if slopes is not None:
                width = (right - left).astype(np.float64)
                start, end = ((self._gather(slopes, k) * width).astype(out.dtype) for k in (0, 1))
                cubic = start + end - 2 * out
                out[...] = start + t * (out - start - cubic + t * cubic)
            out *= t
            out += low
            if slopes is None and not (finite := np.isfinite(out)).all():
                np.copyto(out, (1 - t) * low + t * high, where=~finite)
            _put(out, q == left, low)
            _put(out, q == right, high)
        else:
            middle = left / 2 + right / 2
            takes_high = {
                "nearest": (q > middle) | (q == right),
                "nearest-up": (q >= middle) & (q != left),
                "previous": q >= right,
                "next": q > left,
            }[method]
            out[...] = self._gather(self._y, takes_high)
            undefined = {"previous": q < left, "next": q > right}.get(method, False)
            _put(out, np.isnan(q) | undefined, np.nan)
        if self._rule.beyond not in ("extrapolate", "clamp"):
            _put(out, self._outside, self._rule.fill.real)

    def _gather(self, values: Any, offset: Any = 0) -> Any:
        part = values[self._outer, :, self._inner]
        if self._piece.ndim > 1:
            return np.take_along_axis(part, self._piece + offset, 1)
        index = self._piece + np.ravel(offset)
        # take is the quicker, but would first copy a part that is not contiguous.
        return part.take(index, 1) if part.flags.c_contiguous else part[:, index]


def _put(out: Any, mask: Any, values: Any) -> None:
    if not mask.any():
        return
    if len(mask) > 1:
        np.copyto(out, values, where=mask, casting="unsafe")
    else:
        rows = np.flatnonzero(mask)
        out[:, rows] = values[:, rows] if np.ndim(values) else values

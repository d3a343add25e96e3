"""The thresholds of Otsu, of Li and of the triangle method, as scikit-image finds them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.blocks import to_host
from voxwave.core.broadcasting import Side
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.inputs import HeldArray
from voxwave.core.passes import Passes, State
from voxwave.core.regions import Box, index_of, shape_of
from voxwave.core.step import Findings
from voxwave.ops.shared.expressions.formula import Formula
from voxwave.ops.shared.expressions.terms import Term
from voxwave.ops.shared.relations.outcomes import OUTCOMES
from voxwave.ops.shared.statistics.histogram import Histogram, ends_of
from voxwave.ops.shared.statistics.names import Statistic
from voxwave.ops.shared.statistics.reduced_axes import ReducedAxes
from voxwave.ops.shared.statistics.steps import Sums

_DOUBLE = np.dtype(float)
# As in scikit-image, floats get so many bins.
_FLOAT_BINS = 256
# Integers get a bin each, up to so many.
_MOST_WHOLE_BINS = 2**16
# So many bins show the gaps in floats that were once integers of up to 13 bits.
_GAP_BINS = 2**14
# Li's rounds all move one way, so only rounding could keep them from ending.
_MOST_ROUNDS = 1000

#: It takes a row of counts for each place, and gives each threshold as a position among the bins.
Method = Callable[[Any], Any]


def threshold_of(
    passes: Passes, source: Node, along: ReducedAxes, name: str, output: Description
) -> Node:
    """Return the node of a threshold for each place. NaN and Inf are left out."""
    if not output.size:
        return HeldArray(np.empty(output.shape, output.dtype), output)
    source = passes.reread(source)
    ends = ends_of(passes, source, along)
    span = 0 if along.source.dtype.kind == "f" else int((ends[..., 1] - ends[..., 0]).max()) + 1
    if span and passes.runner.is_sizing:  # the true values may need all bins
        span = min(256**along.source.dtype.itemsize, _MOST_WHOLE_BINS)
    if 0 < span <= _MOST_WHOLE_BINS:
        return Chain(_OfIntegers(along, ends, span, output, _METHODS[name]), source)
    if name != "li":
        return Chain(_OfBins(along, ends, _FLOAT_BINS, output, _METHODS[name]), source)
    values = _li_by_passes(passes, source, along, ends)
    return HeldArray(values.astype(output.dtype).reshape(output.shape), output)


class _OfBins(Histogram):
    """A threshold in the middle of the bin that a method picks."""

    def __init__(
        self, along: ReducedAxes, ends: Any, bins: int, output: Description, method: Method
    ) -> None:
        super().__init__(along, ends, bins, output)
        self._method = method

    def finish(self, total: Any, part: Box, findings: Findings) -> Any:
        low, high = self._ends[index_of(part)].reshape(-1, 2).T
        with np.errstate(all="ignore"):
            values = self._value_at(self._method(total), part)
        return np.where(low < high, values, low).astype(self.output.dtype).reshape(shape_of(part))

    def _value_at(self, position: Any, part: Box) -> Any:
        edges = self.edges(part)
        return _picked(edges, position) / 2 + _picked(edges, position + 1) / 2


class _OfIntegers(_OfBins):
    """The same with a bin for each integer, so that a threshold may lie between two."""

    def edges(self, part: Box) -> Any:
        return self._lows(part)[:, None] + np.arange(self._bins + 1) - 0.5

    def _value_at(self, position: Any, part: Box) -> Any:
        return self._lows(part) + position

    def _lows(self, part: Box) -> Any:
        return self._ends[index_of(part)].reshape(-1, 2)[:, 0]


def _picked(rows: Any, columns: Any) -> Any:
    return rows[np.arange(len(rows)), columns]


def _running_sums(counts: Any) -> tuple[Any, Any]:
    """Return the count and the sum up to each bin. The sum is in bins, since an offset cancels."""
    return np.cumsum(counts, 1, float), np.cumsum(counts * np.arange(counts.shape[1]), 1, float)


def _otsu(counts: Any) -> Any:
    """Find the cut with the greatest variance between its two sides."""
    count, moment = _running_sums(counts)
    rest = count[:, -1:] - count
    between = count * rest * (moment / count - (moment[:, -1:] - moment) / rest) ** 2
    return np.nan_to_num(between).argmax(axis=1)


def _triangle(counts: Any) -> Any:
    """Find the bin that lies deepest under the line from the peak to the end of its longer tail."""
    last_bin = counts.shape[1] - 1
    peak = counts.argmax(axis=1)
    first = (counts > 0).argmax(axis=1)
    last = last_bin - (counts[:, ::-1] > 0).argmax(axis=1)
    # A tail on the right is mirrored to the left.
    is_mirrored = peak - first < last - peak
    counts = np.where(is_mirrored[:, None], counts[:, ::-1], counts)
    from_end = np.arange(last_bin + 1) - np.where(is_mirrored, last_bin - last, first)[:, None]
    width = np.where(is_mirrored, last - peak, peak - first)[:, None]
    height = counts.max(axis=1, keepdims=True).astype(float)
    length = np.sqrt(height**2 + width**2)
    depth = height / length * from_end - width / length * counts
    best = np.where((from_end >= 0) & (from_end < width), depth, -np.inf).argmax(axis=1)
    return np.where(is_mirrored, last_bin - best, best)


def _li(counts: Any) -> Any:
    """Find the cut of least cross entropy, where each bin is one integer."""
    count, moment = _running_sums(counts)
    everything = count[:, -1], moment[:, -1]
    threshold = moment[:, -1] / count[:, -1]
    is_moving = threshold > 0
    for _ in range(_MOST_ROUNDS):
        if not is_moving.any():
            break
        cut = np.nan_to_num(threshold).astype(np.intp)
        below = _picked(count, cut), _picked(moment, cut)
        threshold, is_moving = _li_round(threshold, is_moving, below, everything, 0.5)
    return threshold


def _li_round(
    threshold: Any, is_moving: Any, below: Any, everything: Any, tolerance: Any
) -> tuple[Any, Any]:
    """Move each threshold to the logarithmic mean of the means on its two sides.

    ``below`` and ``everything`` are a count and a sum, of values that start at 0.
    """
    with np.errstate(all="ignore"):
        lower = below[1] / below[0]
        upper = (everything[1] - below[1]) / (everything[0] - below[0])
        moved = (upper - lower) / (np.log(upper) - np.log(lower))
    moved = np.where(is_moving & (lower > 0) & np.isfinite(moved), moved, threshold)
    return moved, abs(moved - threshold) > tolerance


_METHODS: dict[str, Method] = {"otsu": _otsu, "li": _li, "triangle": _triangle}


def _li_by_passes(passes: Passes, source: Node, along: ReducedAxes, ends: Any) -> Any:
    """Return Li's thresholds where bins would blur the values. Each round is a pass."""
    low, high = ends.reshape(-1, 2).T
    tolerance: Any = 0.5
    if along.source.dtype.kind == "f":
        gaps = _SmallestGap(along, ends, _GAP_BINS, along.described(_DOUBLE))
        tolerance = to_host(passes.reduce(gaps, source)).ravel() / 2
    everything = _sums_up_to(passes, source, along, low, np.full_like(low, np.inf))

    def advance(state: State) -> State:
        threshold, is_moving = state
        below = _sums_up_to(passes, source, along, low, threshold)
        return _li_round(threshold, is_moving, below, everything, tolerance)

    def is_settled(rounds: int, state: State) -> bool:
        return not state[1].any() or rounds >= _MOST_ROUNDS or passes.runner.is_sizing

    with np.errstate(all="ignore"):
        mean = everything[1] / everything[0]
    return low + passes.iterate((mean, low < high), advance, is_settled)[0]


def _sums_up_to(passes: Passes, source: Node, along: ReducedAxes, low: Any, limit: Any) -> Any:
    """Return the count and the sum of those of ``source - low`` that do not exceed the limit."""
    own = along.source
    values = Term("array", own.dtype, (), 0)
    if own.dtype != _DOUBLE:
        values = Term("cast", _DOUBLE, (values,))
    shifted = Term("subtract", _DOUBLE, (values, Term("array", _DOUBLE, (), 1)))
    sides = (shifted, Term("array", _DOUBLE, (), 2))
    is_below = Term("relate", np.dtype(bool), sides, OUTCOMES["le"])
    missing = Term("number", _DOUBLE, (), np.float64(np.nan))
    each_place = Side(along.places, along.kept)
    formula = Formula(
        Term("where", _DOUBLE, (is_below, shifted, missing)),
        [Side(own.shape, tuple(range(len(own.shape)))), each_place, each_place],
        Description.bare(own.shape, _DOUBLE),
        {},
    )
    operands = (HeldArray(np.array(one).reshape(along.places)) for one in (low, limit))
    sums = Sums(
        replace(along, source=formula.output, ignores=True),
        (Statistic("count"), Statistic("sum")),
        along.described(_DOUBLE, 2),
    )
    return to_host(passes.reduce(sums, Chain(formula, source, *operands))).reshape(-1, 2).T


class _SmallestGap(Histogram):
    """The least distance between two values, or 0 if the bins are too wide to show it.

    scikit-image ends Li's rounds at a step of half that, which matters where floats are coarse.
    """

    def edges(self, part: Box) -> Any:
        low, high = np.nan_to_num(self._ends[index_of(part)].reshape(-1, 2)).T
        with np.errstate(all="ignore"):
            edges = np.linspace(low, np.where(low < high, high, low + 1), self._bins + 1, axis=1)
        return np.ascontiguousarray(edges)

    def finish(self, total: Any, part: Box, findings: Findings) -> Any:
        low, high = self._ends[index_of(part)].reshape(-1, 2).T
        gaps = np.zeros(len(total))
        for place, counts in enumerate(total):
            apart = np.diff(np.flatnonzero(counts))
            if apart.size and apart.min() > 1:
                # Equal gaps differ by a bin, as their ends happen to fall.
                gaps[place] = apart[apart <= apart.min() + 1].mean()
        return (gaps * (high / self._bins - low / self._bins)).reshape(shape_of(part))

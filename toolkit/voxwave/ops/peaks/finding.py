"""The peaks of a whole line, or of one stretch of it."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxwave.system.parallel import in_parallel

#: Until a peak is measured, its prominence is NaN. The ends of its width are indices.
PEAK = np.dtype(
    [("line", "i8"), ("index", "i8")]
    + [(name, "f8") for name in ("height", "prominence", "left", "right")]
)
# Each round settles most of the peaks that the one before has left.
_THINNING_ROUNDS = 3


class Criteria(NamedTuple):
    #: The least and the greatest, once the signal is multiplied by ``sign``.
    height: tuple[float, float]
    prominence: tuple[float, float]
    #: These two are in samples, unless they have positions below.
    width: tuple[float, float]
    distance: float
    top: int | None
    sign: int
    #: On an uneven axis, each sample's position, in the unit of the width and of the distance.
    width_positions: Any = None
    distance_positions: Any = None

    def are_met(self, peaks: Any) -> Any:
        """Return which measured peaks have the prominence and the width."""
        ends = peaks["left"], peaks["right"]
        if (positions := self.width_positions) is not None:
            ends = np.interp(ends, np.arange(len(positions)), positions)
        widths = ends[1] - ends[0]
        return within(peaks["prominence"], self.prominence) & within(widths, self.width)

    def spread_out(self, indices: Any, heights: Any, kind: Any = None) -> Any:
        """Return an index of one line's peaks, without those too near a higher one that stays.

        The kind of sort decides between equally high ones. By default it is SciPy's.
        """
        from voxwave.ops.peaks import loops

        if not self.distance:
            return slice(None)
        places = indices if self.distance_positions is None else self.distance_positions[indices]
        order = np.argsort(heights, kind=kind)
        return loops.staying(places.astype(np.float64), order, float(self.distance))


def within(values: Any, limits: tuple[float, float]) -> Any:
    return (values >= limits[0]) & (values <= limits[1])


def unmeasured(line: Any, indices: Any, heights: Any) -> Any:
    peaks = np.empty(len(indices), PEAK)
    peaks["line"], peaks["index"], peaks["height"] = line, indices, heights
    peaks["prominence"] = peaks["left"] = peaks["right"] = np.nan
    return peaks


def highest(heights: Any, top: int | None) -> Any:
    """Return an index of the highest, in their own order. Of equal ones, the first are taken."""
    if top is None or len(heights) <= top:
        return slice(None)
    return np.sort(np.argsort(-heights, kind="stable")[:top])


def in_line(values: Any, line: int, criteria: Criteria) -> Any:
    indices = _summits(values, criteria)
    indices = indices[criteria.spread_out(indices, values[indices])]
    if criteria.prominence == criteria.width == (-math.inf, math.inf):
        indices = indices[highest(values[indices], criteria.top)]
    peaks = _measured(values, line, indices, criteria)
    if criteria.width != (-math.inf, math.inf):
        peaks = peaks[criteria.are_met(peaks)]
    return peaks[highest(peaks["height"], criteria.top)]


class InStretch(NamedTuple):
    #: Those that may be among the results, or that may yet suppress one.
    peaks: Any
    #: A rise to a flat that lasts beyond the stretch, as a peak at the flat's start; or none.
    flats: Any
    #: The greatest and the least sample.
    extremes: tuple[float, float]


def in_stretch(values: Any, line: int, own: range, start: int, criteria: Criteria) -> InStretch:
    """``values`` start at index ``start``, and hold a sample beside ``own`` where there is one."""
    indices = _summits(values, criteria)
    is_alone = np.full(len(indices), not criteria.distance)
    if criteria.distance and criteria.distance_positions is None:
        indices, is_alone = _thinned(values, indices, int(criteria.distance))
    peaks = _measured(values, line, indices, None)
    # Only a higher sample, or a NaN, shows that a peak's base is not further away.
    is_closed = ~(np.maximum.accumulate(values)[indices] <= peaks["height"])
    is_closed &= ~(np.maximum.accumulate(values[::-1])[::-1][indices] <= peaks["height"])
    for name in "index", "left", "right":
        peaks[name] += start
    is_settled = is_closed & is_alone
    is_kept = ~is_settled
    good = np.flatnonzero(is_settled & criteria.are_met(peaks))
    is_kept[good[highest(peaks["height"][good], criteria.top)]] = True
    peaks["prominence"][~is_closed] = np.nan
    last = len(values) - 1
    flat = last + 1 - int(np.argmax(values[::-1] != values[last]))
    rises = 0 < flat < last and values[flat - 1] < values[flat]
    flats = unmeasured(line, [flat + start], values[last])[: int(rises)]
    inside = values[own.start - start : own.stop - start]
    return InStretch(
        peaks[is_kept],
        flats[within(flats["height"], criteria.height)],
        (inside.max(), inside.min()),
    )


def _summits(values: Any, criteria: Criteria) -> Any:
    from voxwave.ops.peaks import loops

    return loops.summits(values, *map(float, criteria.height))


def _measured(values: Any, line: int, indices: Any, criteria: Criteria | None) -> Any:
    """With criteria, those without the prominence are dropped before their width is sought."""
    from voxwave.ops.peaks import loops

    ways = -1, 1
    left, right = in_parallel(lambda way: loops.bases(values, indices, way), ways)
    with np.errstate(all="ignore"):
        prominences = values[indices] - np.maximum(left, right, out=left)
    if criteria and criteria.prominence != (-math.inf, math.inf):
        is_kept = within(prominences, criteria.prominence)
        indices, prominences = indices[is_kept], prominences[is_kept]
    peaks = np.empty(len(indices), PEAK)
    peaks["line"], peaks["index"], peaks["height"] = line, indices, values[indices]
    peaks["prominence"] = prominences
    ends = in_parallel(lambda way: loops.crossings(values, indices, prominences, way), ways)
    peaks["left"], peaks["right"] = ends
    return peaks


def _thinned(values: Any, indices: Any, distance: int) -> tuple[Any, Any]:
    """Drop the peaks that surely lose to a neighbour. Return the rest, and which surely win."""
    from scipy.ndimage import maximum_filter1d

    # What lies beyond the stretch may beat anything, and so may a flat that reaches there.
    ranks = np.zeros(len(values))
    ranks[indices[np.argsort(values[indices], kind="stable")]] = np.arange(len(indices)) + 1
    ranks[: max(int(np.argmax(values != values[0])), 1)] = np.inf
    ranks[-max(int(np.argmax(values[::-1] != values[-1])), 1) :] = np.inf
    size = 2 * min(distance, len(values)) - 1
    for _ in range(_THINNING_ROUNDS):
        wins = maximum_filter1d(ranks, size)[indices] == ranks[indices]
        winners = np.concatenate([[-distance], indices[wins], [len(values) + distance]])
        after = np.searchsorted(winners, indices)
        loses = ~wins & (
            np.minimum(winners[after] - indices, indices - winners[after - 1]) < distance
        )
        ranks[indices[loses]] = 0
        indices, wins = indices[~loses], wins[~loses]
    return indices, wins

"""The loops behind scipy.signal.find_peaks, in a time that grows only with the signal's length.

SciPy seeks each peak's bases anew, which is quadratic where many peaks are equally high.
"""

from typing import Any

import numpy as np

from voxwave.ops.shared.jit import compiled


@compiled
def summits(values: Any, low: float, high: float) -> Any:
    """Return the local maxima with heights between the limits. Of a flat, its middle counts."""
    found = np.empty(len(values) // 2 + 1, np.int64)
    count = 0
    last = len(values) - 1
    for start in range(1, last):
        height = values[start]
        if low <= height <= high:
            stop = start + 1
            if values[stop] == height and values[start - 1] < height:
                while stop < last and values[stop] == height:
                    stop += 1
            # Without a branch, since noise makes it unpredictable.
            found[count] = (start + stop - 1) >> 1
            count += (values[start - 1] < height) & (values[stop] < height)
    return found[:count].copy()


@compiled
def staying(places: Any, order: Any, distance: float) -> Any:
    """Return which sorted places stay, if each drops its neighbours, from the last in order."""
    stays = np.ones(len(places), np.bool_)
    for one in order[::-1]:
        if stays[one]:
            other = one - 1
            while other >= 0 and places[one] - places[other] < distance:
                stays[other] = False
                other -= 1
            other = one + 1
            while other < len(places) and places[other] - places[one] < distance:
                stays[other] = False
                other += 1
    return stays


@compiled
def bases(values: Any, peaks: Any, way: int) -> Any:
    """Return the least value from each peak to a higher one or a NaN, going left (-1) or right.

    A walk that meets an earlier peak goes on from where that one's has ended.
    """
    count = len(peaks)
    lowest = np.empty(count)
    stops = np.empty(count, np.int64)
    next_peaks = np.empty(count, np.int64)
    for turn in range(count):
        own = turn if way < 0 else count - 1 - turn
        other = own + way
        at = peaks[own]
        height = least = values[at]
        while True:
            has_other = 0 <= other < count
            goal = peaks[other] if has_other else -1 if way < 0 else len(values)
            # An unsigned index spares the check for one that counts from the end.
            while at != goal:
                value = values[np.uint64(at)]
                if not value <= height:
                    break
                least = value if value < least else least
                at += way
            if not (has_other and at == goal and values[at] <= height):
                break
            least = min(least, lowest[other])
            at = stops[other]
            other = next_peaks[other]
        lowest[own] = least
        stops[own] = at
        next_peaks[own] = other
    return lowest


@compiled
def crossings(values: Any, peaks: Any, prominences: Any, way: int) -> Any:
    """Return the index, with a fraction, at which each peak has fallen by half its prominence."""
    found = np.empty(len(peaks))
    for own in range(len(peaks)):
        at = peaks[own]
        level = values[at] - prominences[own] / 2
        while 0 <= at + way < len(values) and values[at] > level:
            at += way
        found[own] = at
        if values[at] < level:
            excess = (level - values[at]) / (values[at - way] - values[at])
            found[own] -= way * excess if np.isfinite(excess) else 0
    return found

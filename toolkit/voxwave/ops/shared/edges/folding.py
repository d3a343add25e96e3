"""Folding a kernel that is longer than its axis into one that gives the same result.

Beyond the array, samples either repeat with a period or stay constant, so taps that always
meet the same value can be added up. Afterwards no tap reaches past the first reflection,
which the rest of the filter code relies on.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxwave.ops.shared.edges.extension import period_of

Taps = NDArray[np.float64]


class Comb(NamedTuple):
    """For each folded tap, the offsets ``first + k·step``, k < teeth, that add up to it."""

    first: NDArray[np.int64]
    teeth: NDArray[np.int64]
    step: int
    #: The part of that sum which the tap gets: a half where two taps meet the same sample.
    share: Taps

    @property
    def last(self) -> NDArray[np.int64]:
        return self.first + (self.teeth - 1) * self.step


def folded_combs(radius: int, length: int, mode: str) -> Comb:
    period = period_of(length, mode)
    reach = min(radius, length if period is None else period // 2)
    offsets = np.arange(-reach, reach + 1)
    count = np.ones_like(offsets)
    share = np.ones(len(offsets))
    if reach == radius:
        return Comb(offsets, count, 1, share)
    if period is None:
        offsets[0] = -radius
        count[[0, -1]] = radius - reach + 1
        return Comb(offsets, count, 1, share)
    first = (offsets + radius) % period - radius
    if period % 2 == 0:
        share[[0, -1]] = 0.5
    return Comb(first, (radius - first) // period + 1, period, share)


def fold(taps: Taps, length: int, mode: str) -> Taps:
    radius = len(taps) // 2
    comb = folded_combs(radius, length, mode)
    if len(comb.first) == len(taps):
        return taps
    ends = zip(comb.first + radius, comb.last + radius + 1, strict=True)
    sums: Taps = np.array([taps[start : stop : comb.step].sum() for start, stop in ends])
    return comb.share * sums

"""The ways to choose each frame's reference: one for all, the frame before, or the mean."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from voxwave.core.blocks import to_host
from voxwave.core.chain import Chain, Node
from voxwave.core.passes import Passes
from voxwave.ops.align.course import ROUGH, departures, shortened, widened, without_outliers
from voxwave.ops.align.matching import FIELDS, Matches
from voxwave.ops.align.measuring import Frames, Match
from voxwave.ops.shared.warping.resampling import Resample
from voxwave.ops.shared.warping.warp import Warp

# Over the root of their number, the share of the frames' first errors that stays in their mean.
_OWN_SHARE = 2
# With a larger error and a lower quality than these, noise may put a match a sample or more off.
_GUESS = 1 / 3
_NOISY = 0.5
# Smoothed noise alone parts two matches by up to so many samples.
_SEAM = 0.25


def one_frame(frames: Node, index: int) -> Chain:
    rank = len(frames.description.shape) - 1
    one = Frames(frames.description, None, range(1, rank + 1), {0: index}, (1,) * rank)
    return Chain(one, frames)


class Matcher:
    def __init__(
        self, passes: Passes, frames: Node, limits: Sequence[float], has_pattern: bool
    ) -> None:
        self._passes = passes
        self._frames = frames
        self._limits = limits
        self._has_pattern = has_pattern
        self._count, *self._shape = frames.description.shape

    def to_one(self, reference: Node) -> Matches:
        return without_outliers(self._matches(range(self._count), reference, 0))

    def to_own(self, index: int) -> Matches:
        matches = self.to_one(self._frame(index))
        matches.shifts[index] = matches.errors[index] = 0
        matches.is_found[index] = True
        return matches

    @cached_property
    def to_first(self) -> Matches:
        """It is kept, since a chain of matches is checked against it more than once."""
        return self.to_own(0)

    def to_previous(self) -> Matches:
        """After frames that match nothing, the next is matched with the last one before them."""
        rows = np.zeros((self._count, len(self._limits) + FIELDS))
        rows[0, -FIELDS:] = 1, 0, 0, 1
        if self._count > 1:
            steps = self._matches(range(1, self._count), self._frames, 0, follows=True)
            rows[1:] = without_outliers(steps).as_rows()
        matches = Matches.of_rows(rows)
        is_linked = matches.is_found.copy()
        last = 0
        for index in range(1, self._count):
            ends_gap = index + 1 == self._count or is_linked[index + 1]
            if not is_linked[index] and last < index - 1:
                again = self._matches(range(index, index + 1), self._frame(last), 0)
                for field, value in zip(matches, again, strict=True):
                    field[index] = value[0]
            if matches.is_found[index]:
                matches.shifts[index] += matches.shifts[last]
                matches.errors[index] = math.hypot(matches.errors[index], matches.errors[last])
            elif ends_gap:  # a new scene goes on from where the old one was
                matches.shifts[index] = matches.shifts[last]
                matches.errors[index] = matches.errors[last]
            else:
                continue
            last = index
        if matches.errors[matches.is_found].max() > ROUGH:
            return shortened(matches, self.to_first)
        return matches

    def to_mean(self) -> Matches:
        """A mean of frames that drift is smeared, so they are first laid on one of them."""
        tried = dict.fromkeys((self._count - 1) * part // 4 for part in (2, 0, 4, 1, 3))
        rough = None
        for index in tried:
            own = self.to_own(index)
            rough = own if rough is None or own.is_found.sum() > rough.is_found.sum() else rough
            if 2 * rough.is_found.sum() > self._count:
                break
        assert rough
        drift = -rough.shifts
        drift -= drift[rough.is_found].mean(0)
        if rough.is_found.sum() == 1 < self._count:
            return self._to_other_half(rough)
        rough = rough._replace(shifts=-drift)
        # Beside the mean, the frame that the others were laid on is no surer than they are.
        rough.errors[rough.errors == 0] = np.median(rough.errors[rough.is_found])
        # Each frame would find its own copy of a pattern in the mean, or be half of that mean.
        if self._has_pattern or rough.is_found.sum() == 2 == self._count:
            return rough
        matches = self.to_one(self._mean(drift, rough.is_found))
        # A faint match by chance must not overrule the one that laid a frame into the mean.
        is_lost = ~matches.is_found | (abs(matches.shifts + drift) > 1).any(1)
        is_lost &= rough.is_found & (rough.quality > matches.quality)
        # Each frame finds its own noise in the mean, where its first match has put it.
        share = min(_OWN_SHARE / math.sqrt(rough.is_found.sum()), math.sqrt(0.5))
        np.hypot(matches.errors, share * np.median(rough.errors[rough.is_found]), matches.errors)
        # Where few frames cover it, the mean has seams, which may pull.
        pulls = departures(matches, rough)
        matches = widened(matches, 1, pulls * (pulls > _SEAM))
        return Matches.of_rows(np.where(is_lost[:, None], rough.as_rows(), matches.as_rows()))

    def _to_other_half(self, rough: Matches) -> Matches:
        """Frames that are too noisy for each other may match a mean in which they have no share."""
        unmatched = rough._replace(is_found=np.zeros(self._count, bool))
        is_odd = np.arange(self._count) % 2 == 1
        evens, odds = (self._mean(np.zeros_like(rough.shifts), own) for own in (~is_odd, is_odd))
        step = Match(odds.description, range(1), self._limits, 0, False, self._has_pattern)
        between = Matches.of_rows(to_host(self._passes.reduce(step, odds, evens)))
        if not between.is_found[0]:
            return unmatched
        rows = np.where(is_odd[:, None], self.to_one(evens).as_rows(), self.to_one(odds).as_rows())
        matches = Matches.of_rows(rows)
        matches.shifts[:] += np.where(is_odd[:, None], -0.5, 0.5) * between.shifts
        return matches if 2 * matches.is_found.sum() > self._count else unmatched

    def _mean(self, drift: Any, is_taken: Any) -> Node:
        drift = np.where(is_taken[:, None], drift, self._shape)  # which moves the others out
        rank = len(self._shape)
        axes = tuple(range(1, rank + 1))
        drift = drift.reshape(-1, *[1] * rank, rank)
        warp = Warp(axes, np.eye(rank), np.zeros(rank), 1, "constant", math.nan, drift)
        described = self._frames.description
        laid = Chain(Resample(described, described, warp), self._frames)
        mean = Chain(Frames(described, None, axes, {}, (1,) * rank), laid)
        return self._passes.kept(mean)

    def _frame(self, index: int) -> Node:
        return self._passes.kept(one_frame(self._frames, index))

    def _matches(self, indices: range, references: Node, to: int, follows: bool = False) -> Matches:
        step = Match(
            self._frames.description, indices, self._limits, to, follows, self._has_pattern
        )
        matches = Matches.of_rows(to_host(self._passes.reduce(step, self._frames, references)))
        matches.is_found[(matches.errors > _GUESS) & (matches.quality < _NOISY)] = False
        return matches

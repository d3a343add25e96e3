"""The passes of align: frames, their matches with a reference, and the shifted input."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import to_host
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.inputs import HeldArray
from voxwave.core.passes import Composite, Passes
from voxwave.core.regions import Shape
from voxwave.core.step import BoundStep
from voxwave.ops.align.course import ShiftTable, bridged, without_outliers
from voxwave.ops.align.matching import Matches
from voxwave.ops.align.measuring import Frames, Match, WithoutOverlay
from voxwave.ops.align.stillness import stillness
from voxwave.ops.shared.warping.resampling import Resample
from voxwave.ops.shared.warping.warp import Warp

# A larger frame is binned. So many samples still place it to a small fraction of one.
_MOST_SAMPLES = 2**23
# To save memory, no axis is binned below this length, nor by more than this.
_SHORTEST_BINNED = 64
_WIDEST_FOR_MEMORY = 2
# The table then holds exactly what was applied, in few digits.
_DECIMALS = 4


class Layout(NamedTuple):
    """Which samples of an array make a frame."""

    source: Description
    along: int | None
    axes: Sequence[int]
    chosen: Mapping[int, int]

    def frames(self, bins: Shape) -> Frames:
        return Frames(*self, bins)


@dataclass(eq=False)
class BoundAlign(Composite):
    layout: Layout
    #: first, previous or mean; or that of another array, which is the second input.
    to: str | Layout
    #: The largest shift along each axis, in samples.
    limits: Sequence[float]
    #: It gives the step that applies these shifts, by axis.
    shifted: Callable[[Mapping[int, Any]], BoundStep]
    table_name: Hashable | None
    keeps_units = True
    picture = "aligned"

    def __post_init__(self) -> None:
        source, _, axes, _ = self.layout
        self.output = self._applying(np.zeros((self._count, len(axes)))).output
        if self.table_name is not None:
            self.side_results = {self.table_name: ShiftTable(source, self._along, axes).output}

    @property
    def _along(self) -> int | None:
        return self.layout.along

    @cached_property
    def _count(self) -> int:
        return 1 if self._along is None else self.layout.source.shape[self._along]

    def cost(self) -> float:
        return 130.0 if self.to == "mean" else 65.0

    def prepare(self, passes: Passes) -> Node:
        source = passes.reread(passes.inputs[0])
        bins, is_cramped = self._bins(passes, source)
        frames = Chain(self.layout.frames(bins), source)
        limits = [limit / size for limit, size in zip(self.limits, bins, strict=True)]
        reference = None
        if isinstance(self.to, Layout):
            reference = passes.kept(Chain(self.to.frames(bins), passes.inputs[1]))
        matcher = _Matcher(passes, frames, limits, reference)
        if reference is not None:
            matches = matcher.to_one(matcher.without_overlay(reference))
        elif self.to == "first":
            matches = matcher.to_own(0)
        else:
            matches = matcher.to_previous() if self.to == "previous" else matcher.to_mean()
        shifts = (bridged(matches.shifts, matches.is_found) * bins).round(_DECIMALS) + 0.0
        described = (self.layout.source, self._along, self.layout.axes)
        table = ShiftTable(*described, matches._replace(shifts=shifts), is_cramped)
        rows = Chain(table, HeldArray(table.rows, table.output))
        if self.table_name is None:
            passes.held(rows)
        else:
            passes.give(self.table_name, rows)
        return passes.then(self._applying(shifts), source)

    def _applying(self, shifts: Any) -> BoundStep:
        shape = [-1 if axis == self._along else 1 for axis in range(len(self.layout.source.shape))]
        pairs = zip(self.layout.axes, shifts.T, strict=True)
        return self.shifted({axis: own.reshape(shape) for axis, own in pairs})

    def _bins(self, passes: Passes, source: Node) -> tuple[Shape, bool]:
        """Return them, and whether a lack of memory has widened them."""
        lengths = np.array([self.layout.source.shape[axis] for axis in self.layout.axes])
        bins = np.ones_like(lengths)
        while math.prod((lengths // bins).tolist()) > _MOST_SAMPLES:
            bins[(lengths // bins).argmax()] += 1
        frames = Chain(self.layout.frames(tuple(bins.tolist())), source)
        step = Match(frames.description, range(self._count), self.limits, 0, follows=False)
        is_widened = lengths // bins >= _WIDEST_FOR_MEMORY * _SHORTEST_BINNED
        is_widened &= not passes.fits(step, frames, frames)
        bins[is_widened] *= _WIDEST_FOR_MEMORY
        return tuple(bins.tolist()), bool(is_widened.any())


class _Matcher:
    """The ways to choose each frame's reference."""

    def __init__(
        self, passes: Passes, frames: Chain, limits: Sequence[float], reference: Node | None
    ) -> None:
        self._passes = passes
        self._frames: Node = frames
        self._limits = limits
        self._count, *self._shape = frames.description.shape

        def picture(index: int) -> Any:
            if reference is not None and index == self._count:
                return to_host(passes.held(reference))[0]
            return to_host(passes.held(self._one(index)))[0]

        self._overlay = None
        self._has_pattern = False
        # A lone frame shows what stays in place only beside its reference.
        if (count := max(self._count, 1 + (reference is not None))) > 1:
            self._overlay, self._has_pattern = stillness(picture, count)
        self._frames = self.without_overlay(frames)

    def without_overlay(self, frames: Node) -> Node:
        if self._overlay is None:
            return frames
        return Chain(WithoutOverlay(frames.description, self._overlay), frames)

    def to_one(self, reference: Node) -> Matches:
        return without_outliers(self._matches(range(self._count), reference, 0))

    def to_own(self, index: int) -> Matches:
        matches = self.to_one(self._frame(index))
        matches.shifts[index] = 0
        matches.is_found[index] = True
        return matches

    def to_previous(self) -> Matches:
        """After frames that match nothing, the next is matched with the last one before them."""
        rows = np.zeros((self._count, len(self._limits) + 3))
        rows[0, -3:] = 1, 0, 1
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
            elif ends_gap:  # a new scene goes on from where the old one was
                matches.shifts[index] = matches.shifts[last]
            else:
                continue
            last = index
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
        if self._has_pattern:  # each frame would find its own copy of that in the mean
            return rough._replace(shifts=-drift)
        matches = self.to_one(self._mean(drift, rough.is_found))
        # A faint match by chance must not overrule the one that laid a frame into the mean.
        is_lost = ~matches.is_found | (abs(matches.shifts + drift) > 1).any(1)
        is_lost &= rough.is_found & (rough.quality > matches.quality)
        rough = rough._replace(shifts=-drift)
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
        return self._passes.kept(self._one(index))

    def _one(self, index: int) -> Chain:
        rank = len(self._shape)
        one = Frames(self._frames.description, None, range(1, rank + 1), {0: index}, (1,) * rank)
        return Chain(one, self._frames)

    def _matches(self, indices: range, references: Node, to: int, follows: bool = False) -> Matches:
        step = Match(
            self._frames.description, indices, self._limits, to, follows, self._has_pattern
        )
        return Matches.of_rows(to_host(self._passes.reduce(step, self._frames, references)))

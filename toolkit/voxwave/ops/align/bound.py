"""The passes of align: frames, their matches with a reference, and the shifted input."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.inputs import HeldArray
from voxwave.core.passes import Composite, Passes
from voxwave.core.regions import Shape
from voxwave.core.step import BoundStep
from voxwave.ops.align.course import ShiftTable, bridged
from voxwave.ops.align.examining import Examiner
from voxwave.ops.align.measuring import Frames, Match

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
        to: str | Node
        if isinstance(self.to, Layout):
            to = passes.kept(Chain(self.to.frames(bins), passes.inputs[1]))
        else:
            to = self.to
        with np.errstate(all="ignore"):
            matches = Examiner(passes, frames, limits, to).matches()
        shifts = (bridged(matches.shifts, matches.is_found) * bins).round(_DECIMALS) + 0.0
        matches = matches._replace(shifts=shifts, errors=matches.errors * max(bins))
        described = (self.layout.source, self._along, self.layout.axes)
        table = ShiftTable(*described, matches, is_cramped)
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

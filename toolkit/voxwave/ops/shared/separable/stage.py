"""The filter along one axis, and its place in a block.

A separable filter is a sequence of stages. They carry two arrays from axis to axis: the data
smoothed so far, and, for a Laplacian, the total of the second derivatives so far::

    smooth' = taps * smooth
    total'  = taps * total + curvature * smooth

The first stage has no total to read and the last no smooth to write, so the Laplacian of a
volume takes seven convolutions instead of nine.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from voxwave.core.regions import Box, Shape
from voxwave.ops.shared.edges.folding import Taps
from voxwave.ops.shared.edges.halo import Reach, reach_along

#: A kernel whose rounding depends on where its tiles start lays them on multiples of this.
GRID = 16


@dataclass(frozen=True, eq=False)
class Stage:
    #: The shape of the whole array, not of a block.
    shape: Shape
    axis: int
    mode: str
    #: Correlation weights, folded onto the axis.
    taps: Taps
    curvature: Taps | None = None
    #: Whether equal windows must give equal bits wherever they lie, so that flat ground stays flat.
    keeps_flat: bool = False

    @property
    def radius(self) -> int:
        return len(self.taps) // 2

    @property
    def length(self) -> int:
        return self.shape[self.axis]

    @property
    def inner(self) -> int:
        """Return the distance between neighbours on this axis in the whole array, in samples."""
        return math.prod(self.shape[self.axis + 1 :])

    def reach(self, span: range) -> Reach:
        return reach_along(span, self.radius, self.length, self.mode)

    @cached_property
    def edge_scale(self) -> Taps:
        """Return one over the weight of the taps that fall inside the array, for ``normalize``."""
        with np.errstate(divide="ignore"):
            return 1 / self._inside(self.taps)

    @cached_property
    def edge_curvature(self) -> Taps:
        """Return the weight of the curvature taps outside the array, for ``normalize``."""
        assert self.curvature is not None
        return np.asarray(np.cumsum(self.curvature)[-1] - self._inside(self.curvature))

    def _inside(self, taps: Taps) -> Taps:
        # Edge tables describe an axis shortened to its two edges and one interior sample.
        size = min(self.length, len(taps))
        reach = min(self.radius, self.length - 1)
        sums = np.cumsum([0, *taps[self.radius - reach : self.radius + reach + 1]])
        position = np.arange(size)
        stop = np.minimum(reach + size - position, 2 * reach + 1)
        return np.asarray(sums[stop] - sums[np.maximum(reach - position, 0)])


class Pass(NamedTuple):
    """A stage applied to one block. Where the block ends short of a halo, the array ends too."""

    stage: Stage
    #: The block's index of the first output, and the number of outputs.
    offset: int
    outputs: int
    #: What ``smooth`` and ``total`` hold outside the array, in the modes with a constant there.
    smooth_fill: float
    total_fill: float
    #: The whole array's index of the first output, modulo ``GRID``.
    phase: int = 0

    def result_shape(self, shape: Shape) -> Shape:
        return (*shape[: self.stage.axis], self.outputs, *shape[self.stage.axis + 1 :])

    def edge_runs(self, length: int) -> Iterator[tuple[slice, slice]]:
        """Yield runs of outputs with their entries in the edge tables, for a block this long."""
        radius = self.stage.radius
        size = len(self.stage.edge_scale)
        start = self.offset
        stop = self.offset + self.outputs
        low = min(max(radius, start), stop)
        high = min(max(length - radius, low), stop)
        for first, last, entries in (
            (start, low, slice(start, low)),
            (low, high, slice(radius, radius + 1)),
            (high, stop, slice(size - length + high, size - length + stop)),
        ):
            if first < last:
                yield slice(first - start, last - start), entries


def plan_passes(stages: Sequence[Stage], region: Box, cval: float) -> tuple[Pass, ...]:
    passes = []
    smooth = cval
    total = 0.0
    for stage in stages:
        span = region[stage.axis]
        offset = stage.reach(span).offset
        passes.append(Pass(stage, offset, len(span), smooth, total, span.start % GRID))
        # The constant outside is part of the image, so each stage filters it too.
        gain = math.fsum(stage.taps)
        if stage.curvature is not None:
            total = gain * total + math.fsum(stage.curvature) * smooth
        smooth *= gain
    return tuple(passes)

"""The factors that turn a power into a density, and a magnitude into an amplitude."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple, Self

from voxwave.core.blocks import Block
from voxwave.core.regions import Box, index_of, intersect, spliced
from voxwave.ops.shared.fourier.tapering import window_values
from voxwave.ops.shared.fourier.transform import Transform

#: What the kernels work out for each.
UNCALIBRATED = {"psd": "power", "amplitude": "magnitude"}


class Calibration(NamedTuple):
    name: str
    factor: float
    #: On this axis of a real signal's spectrum, these bins also stand for their negative twins.
    axis: int
    doubled: range

    @classmethod
    def of(cls, name: str, job: Transform, rates: Sequence[Fraction]) -> Self:
        windows = [window_values(job.window, one.taken) for one in job.axes]
        gains = [
            float(rate) * (w @ w) if name == "psd" else w.sum()
            for w, rate in zip(windows, rates, strict=True)
        ]
        first = job.axes[0]
        doubled = range(1, (first.length + 1) // 2 * first.is_real)
        return cls(name, 1 / float(math.prod(gains)), first.axis + bool(job.framing), doubled)

    def apply(self, values: Block, region: Box) -> None:
        """In place."""
        values *= self.factor
        if all(part := intersect(spliced(region, self.axis, (self.doubled,)), region)):
            values[index_of(part, region)] *= 2

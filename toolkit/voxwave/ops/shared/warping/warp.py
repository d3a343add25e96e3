"""Where each sample of a result is read from, and how."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from voxwave.core.regions import Box

#: The degree of each method's polynomial.
ORDERS = {"nearest": 0, "linear": 1, "cubic": 3}
#: How far outside the samples rounding may leave a position that is meant to be on the last.
EDGE_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Warp:
    """On its axes, index i of the result reads position ``matrix @ i + offset`` of the input.

    All other axes stay as they are. Cubic weights are a B-spline's, so they take its coefficients.
    """

    axes: tuple[int, ...]
    matrix: Any
    offset: Any
    order: int
    mode: str
    fill: float
    #: A further offset for each image. It has the array's axes, of length 1 where it does not
    #: vary, and then one of an entry for each of ``axes``.
    drift: Any = None

    @property
    def tap_mode(self) -> str:
        """Under ``constant``, a position inside never meets the fill value, as in SciPy."""
        return "mirror" if self.mode == "constant" else self.mode

    @cached_property
    def is_translation(self) -> bool:
        return bool(np.array_equal(self.matrix, np.eye(len(self.axes))))

    def drift_in(self, region: Box) -> Any:
        """Return the drift of a region's images, with the same axes."""
        pairs = zip(region, self.drift.shape, strict=False)
        return self.drift[tuple(slice(s.start, s.stop) if n > 1 else slice(1) for s, n in pairs)]

    def taps_of(self, region: Box) -> list[range]:
        """Return the positions on each of its axes that a region's samples may weigh."""
        ends = np.array([(region[axis].start, region[axis].stop - 1) for axis in self.axes])
        terms = self.matrix[:, :, None] * ends
        lows = terms.min(2).sum(1) + self.offset
        highs = terms.max(2).sum(1) + self.offset
        if self.drift is not None and (drift := self.drift_in(region)).size:
            lows = lows + drift.reshape(-1, len(self.axes)).min(0)
            highs = highs + drift.reshape(-1, len(self.axes)).max(0)
        # One more on each side allows for sums that are rounded in another order.
        reach = 2 if self.order == 3 else 1
        return [
            range(math.floor(low) - reach, math.floor(high) + reach + 2)
            for low, high in zip(lows, highs, strict=True)
        ]


def first_tap(positions: Any, order: int) -> tuple[Any, Any]:
    """Return the first sample that each position weighs, and the position's fraction."""
    below = np.floor(positions + 0.5 if order == 0 else positions)
    return below.astype(np.intp) - (order == 3), positions - below


def spline_weights(fraction: Any) -> list[Any]:
    rest = 1 - fraction
    square = fraction * fraction
    first = rest * rest * rest / 6
    second = square * (fraction / 2 - 1) + 2 / 3
    last = square * fraction / 6
    return [first, second, 1 - first - second - last, last]

"""``--savgol``: the value or a derivative of the polynomial that best fits each window."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from voxwave.core.description import Description
from voxwave.core.dtypes import result_type
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.step import BoundStep, Step
from voxwave.core.units import Quantity, parse_width, whole_number
from voxwave.ops.shared.edges.folding import fold
from voxwave.ops.shared.separable.bound import bind_stages
from voxwave.ops.shared.separable.stage import Stage
from voxwave.ops.smooth.finishing import Finished

HIGHEST_DEGREE = 30


class Fit(NamedTuple):
    window: Quantity
    degree: int


def parse_fit(name: str, given: Any) -> Fit:
    parts = given.split(",") if isinstance(given, str) else given
    is_pair = hasattr(parts, "__len__") and len(parts) == 2
    if not is_pair or (degree := whole_number(parts[1], 0, HIGHEST_DEGREE)) is None:
        raise ParameterError(f"{name} takes a window and a degree up to {HIGHEST_DEGREE}: 11,3")
    window = parse_width(name, parts[0])
    if not window.unit and window.value % 1:
        raise ParameterError(f"{name} needs a window of whole samples, or a length; not {window}")
    return Fit(window, degree)


@dataclass(frozen=True)
class Savgol(Step):
    """Along one axis."""

    fit: Fit
    axis: int
    derivative: int
    #: None fits the first and the last window to give the ends.
    mode: str | None
    cval: float
    precision: str | None

    def bind(self, source: Description, *others: Description) -> BoundStep:
        window, degree = self.fit
        length = source.shape[self.axis]
        source.require_even([self.axis])
        step = source.step_in(window, self.axis)
        radius = math.floor(min(window.value / step / 2 + 1e-9, length))
        size = 2 * radius + 1 if window.unit else int(window.value)
        if size <= degree or self.derivative > degree:
            raise ParameterError(
                f"the degree {degree} must be less than the window of {size} samples, and at "
                "least --derivative"
            )
        if size > length:
            raise ShapeError(
                f"the window is longer than axis {source.names[self.axis]}, which has {length} "
                "samples; give a shorter --savgol, or other --axes"
            )
        # Legendre's polynomials keep a long window well conditioned.
        places = np.linspace(-1, 1, size)
        fitting = np.linalg.pinv(legendre.legvander(places, degree))
        per_unit = source.dimensions[self.axis].direction / (max(size - 1, 1) / 2 * step)
        derived = legendre.legder(np.eye(degree + 1), self.derivative, per_unit)
        values = legendre.legval(places, derived).T
        mode = self.mode or "nearest"
        # As in SciPy, an even window has its centre half a sample after the result's.
        taps = np.pad(legendre.legval(0.0, derived) @ fitting, (1 - size % 2, 0))
        stage = Stage(source.shape, self.axis, mode, fold(taps, length, mode))
        dtype = result_type(source.dtype, self.precision)
        # A derivative is a small difference of large sums, which float32 would lose to an offset.
        wide = np.promote_types(dtype, np.float64) if self.derivative else dtype
        inner = bind_stages(source, wide, [stage], self.cval, "propagate", {})
        if self.mode and wide == dtype:
            return inner
        return Finished(inner, dtype, self.axis, None if self.mode else (fitting, values))

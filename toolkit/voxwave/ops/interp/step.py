"""The interp step: its parameters, and how they become knots and queries on one input."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from voxwave.core.axes import AxisKey, chosen_axes, parse_axis
from voxwave.core.blocks import array_module
from voxwave.core.choices import (
    EXTRAPOLATIONS,
    GAP_POLICIES,
    METHODS,
    check_choice,
    precision_name,
)
from voxwave.core.columns import Column
from voxwave.core.description import Description
from voxwave.core.dtypes import result_type
from voxwave.core.errors import DTypeError, ParameterError, ShapeError
from voxwave.core.limits import MOST_POINTS
from voxwave.core.step import Step
from voxwave.core.units import Quantity, parse_interval, simplest
from voxwave.ops.interp.bound import BoundInterp
from voxwave.ops.interp.exact import Scale, exact_floats, ratio_to, scaled
from voxwave.ops.interp.knots import Knots, checked_knots
from voxwave.ops.interp.queries import Grid, Listed, Queries
from voxwave.ops.interp.result import Resampling, describe_result
from voxwave.ops.interp.rule import Rule

_EPSILON = float(np.finfo(np.float64).eps)


def interp_step(
    *,
    x: Column | None,
    at: Column | None,
    step: Any,
    num: Any,
    axis: Any,
    method: str,
    extrapolation: Any,
    nan: str,
    precision: Any,
) -> Step:
    if sum(given is not None for given in (at, step, num)) != 1:
        raise ParameterError("give exactly one of --at, --step and --num")
    check_choice("method", method, METHODS)
    check_choice("nan", nan, GAP_POLICIES)
    if step is not None:
        if isinstance(step, np.timedelta64):
            step = Quantity(int(step.astype("m8[ns]").astype(np.int64)) / 1e9, "s")
        step = parse_interval(step)
        if not 0 < step.value < math.inf:
            raise ParameterError(f"step must be positive and finite, not {step}")
    if num is not None and not (isinstance(num, int | np.integer) and 0 <= num <= MOST_POINTS):
        raise ParameterError(f"num must be a whole number from 0 to {MOST_POINTS}, not {num}")
    rule = Rule(method, *_extrapolation(extrapolation))
    axis = None if axis is None else parse_axis(axis)
    num = None if num is None else int(num)
    return Interp(x, at, step, num, axis, rule, nan == "fill", precision_name(precision))


def _extrapolation(given: Any) -> tuple[str, complex]:
    if isinstance(given, str) and given in EXTRAPOLATIONS:
        return given, complex(math.nan, math.nan)
    try:
        return "fill", complex(given)
    except (TypeError, ValueError, OverflowError):
        names = ", ".join(EXTRAPOLATIONS)
        raise ParameterError(f"extrapolation must be {names} or a number, not {given!r}") from None


@dataclass(frozen=True)
class Interp(Step):
    x: Column | None
    at: Column | None
    step: Quantity | None
    num: int | None
    axis: AxisKey | None
    rule: Rule
    fills_gaps: bool
    precision: str | None

    @property
    def first_column(self) -> str:
        # Given --x, a first column that happens to rise is a series like the others.
        return "declared" if self.x or self.axis not in (None, 0, "t") else "always"

    def bind(self, source: Description, *others: Description) -> BoundInterp:
        dtype = result_type(source.dtype, self.precision)
        if dtype.kind == "c" and self.rule.method == "pchip":
            raise DTypeError("pchip keeps the order of values, which complex ones lack; use spline")
        if dtype.kind != "c" and self.rule.beyond == "fill" and self.rule.fill.imag:
            raise DTypeError(f"real data cannot be filled with {self.rule.fill}")
        if not source.shape:
            raise ShapeError("interp needs at least 2 samples, but the input is a single value")
        axis = chosen_axes(None if self.axis is None else (self.axis,), source.axes)[0]
        count, x = source.shape[axis], self.x or source.coordinate(axis)
        if x and x.values.shape != (count,):
            raise ShapeError(
                f"x has shape {x.values.shape}, but axis {source.names[axis]} of the data has "
                f"{count} samples; it needs one value for each"
            )
        if count < 2:
            raise ShapeError(f"interp needs at least 2 samples, but the axis has {count}")
        resampling = self._by_coordinate(x) if x else self._by_index(source, axis)
        output, notes = describe_result(replace(source, dtype=dtype), axis, resampling)
        has_gaps = source.dtype.kind in "fc"
        return BoundInterp(
            source, output, axis, resampling, self.rule, self.fills_gaps and has_gaps, notes
        )

    def _by_coordinate(self, x: Column) -> Resampling:
        floats, listed, scale = exact_floats(x, self.at)
        knots = checked_knots(floats, x)
        if listed is not None:
            queries: Queries = _listed(listed)
        else:
            step = self.step and self._step_along(x, scale)
            coarse = x.values.dtype.kind == "f" and x.values.itemsize < 8
            queries = self._grid(knots, step, np.finfo(x.values.dtype).eps if coarse else _EPSILON)
        unit = None
        if x.holds_times:
            unit = Quantity(1 / scale.ticks_a_second, "s")
        elif x.unit or (self.step and self.step.unit):
            unit = Quantity(1, x.unit or "s")
        return Resampling(knots, queries, unit, scale, is_foreign=self.x is not None)

    def _step_along(self, x: Column, scale: Scale) -> Fraction:
        assert self.step
        if not x.holds_times:
            return ratio_to(self.step, x) if self.step.unit else simplest(self.step.value)
        if self.step.unit:
            return ratio_to(self.step, x) * scale.ticks_a_second
        raise ParameterError(
            f"the coordinate holds dates or times, so the step needs a unit, as in {self.step}d"
        )

    def _by_index(self, source: Description, axis: int) -> Resampling:
        """Knots and queries are counted in samples, so that no spacing's rounding moves them."""
        knots, spacing = Knots(source.shape[axis]), source.spacing[axis]

        def in_samples(length: Quantity) -> Fraction:
            return simplest(length.value / source.step_in(length, axis))

        if self.at is None:
            step = self.step and in_samples(self.step)
            return Resampling(knots, self._grid(knots, step, 1e-12), spacing)
        ends = Column("", np.array(knots.ends))
        listed = exact_floats(ends, replace(self.at, unit=""))[1]
        if unit := self.at.unit or (spacing and spacing.unit):
            listed = _snapped(scaled(listed, in_samples(Quantity(1, unit))))
        return Resampling(knots, _listed(listed), spacing)

    def _grid(self, knots: Knots, step: Fraction | None, rounding: Any) -> Grid:
        return Grid.over(knots, step, int(self.num or 0), 4 * float(rounding))


def _listed(values: Any) -> Listed:
    return Listed(array_module(values).ascontiguousarray(values).reshape(-1), values.shape)


def _snapped(samples: Any) -> Any:
    """What is within rounding of a sample, or of the point between two, is on it."""
    xp = array_module(samples)
    nearest = xp.rint(2 * samples) / 2
    with np.errstate(invalid="ignore"):
        return xp.where(abs(samples - nearest) <= 8 * _EPSILON * abs(nearest), nearest, samples)

"""Interpolation along one axis: how parsed options become knots and queries on one input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from voxwave.core.axes import AxisKey
from voxwave.core.blocks import array_module, to_host
from voxwave.core.columns import Column
from voxwave.core.coordinates import Coordinate
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, holds, result_type
from voxwave.core.errors import DTypeError, ParameterError, ShapeError
from voxwave.core.metadata import Kind
from voxwave.core.passes import InTurn
from voxwave.core.step import BoundStep, Step
from voxwave.core.units import Quantity, simplest
from voxwave.ops.interp.bound import BoundInterp
from voxwave.ops.interp.exact import Scale, exact_floats, ratio_to, scaled
from voxwave.ops.interp.knots import Knots, checked_knots
from voxwave.ops.interp.queries import Grid, Listed, Queries
from voxwave.ops.interp.repeats import Merge
from voxwave.ops.interp.result import Resampling, describe_result
from voxwave.ops.interp.rule import Rule
from voxwave.ops.interp.sinc import BoundSinc

_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class OneAxis(Step):
    x: Column | None
    at: Column | None
    step: Quantity | None
    #: Beside a step, it cuts the grid short.
    num: int | None
    axis: AxisKey | None
    rule: Rule
    fills_gaps: bool
    precision: str | None
    max_gap: Quantity | None
    repeats: str
    #: Whether the method was left open, so that labels go by nearest and a rate by sinc.
    chooses_method: bool = False
    #: Whether the step was given in Hz.
    is_rate: bool = False
    #: The coordinate that ``at`` stands for, where that is another array's.
    onto: Coordinate | None = None
    #: Whether the step before has removed all that could alias.
    is_filtered: bool = False
    #: Whether the user has said that missing samples are to spread, which needs no warning then.
    expects_gaps: bool = False

    def _without_aliasing(self, source: Description) -> Sequence[Step]:
        """Return the steps that lower a rate by sinc, or none if that is not called for."""
        is_sound = source.metadata.encoding is not None
        if self.at or not self.chooses_method or not (self.is_rate or is_sound) or not source.shape:
            return ()
        axis = self._axis(source)
        if source.shape[axis] < 2 or not (self.is_rate or source.names[axis] == "t"):
            return ()
        x = self.x or source.coordinate(axis)
        resampling = self._resampling(source, axis)
        assert isinstance(resampling.queries, Grid)
        knots = resampling.knots
        count = resampling.queries.shape[0]
        span = abs(float(knots.ends[1] - knots.ends[0]))
        factor = float(abs(resampling.queries.step)) * (knots.count - 1) / span
        is_even = x is None or _is_even(x, knots)
        if not is_even and x and x.mean_step and x.usual_step and knots.order is None:
            factor *= x.mean_step / x.usual_step
        # Rounded times must not make a step of their own rate look like a lower one.
        if count < 2 or factor <= (1.01 if x else 1 + 1e-9):
            return ()
        linear = replace(self, chooses_method=False)
        sinc = replace(
            linear, rule=replace(self.rule, method="sinc"), fills_gaps=False, max_gap=None
        )
        if is_even and not self.fills_gaps and not self.max_gap:
            return (sinc,)
        # Gaps are bridged first, on a grid at least as fine as the samples that holds the new one.
        parts = math.ceil(factor - 1e-9)
        if self.step:
            fine = replace(linear, step=Quantity(self.step.value / parts, self.step.unit), num=None)
        else:
            fine = replace(linear, num=(count - 1) * parts + 1)
        return fine, replace(sinc, x=None)

    def _without_repeats(self, source: Description) -> Sequence[Step]:
        """Return steps that first merge the samples at one position, if any share one."""
        if self.repeats == "error" or not source.shape:
            return ()
        axis = self._axis(source)
        x = self.x or source.coordinate(axis)
        if not x or x.values.shape != (source.shape[axis],):
            return ()
        values = to_host(x.values)
        order = np.argsort(values, kind="stable")
        starts = np.flatnonzero(np.append(True, values[order][1:] != values[order][:-1]))
        if len(starts) >= len(values) or not np.isfinite(values).all():
            return ()
        merge = Merge(axis, order, starts, self.repeats, self.fills_gaps)
        return merge, replace(self, x=self.x and replace(self.x, values=values[order[starts]]))

    def _axis(self, source: Description) -> int:
        return source.signal_axes(None if self.axis is None else (self.axis,))[0]

    def _require_axis_of_step(self, source: Description, axis: int) -> None:
        """Refuse a step in degrees for the levels of a field, and name the axes that it fits."""
        step = self.step
        if not step or not step.unit or self.x or self.axis is not None:
            return
        own = source.coordinate(axis)
        if (
            not own
            or own.holds_times
            or (own.unit and Quantity(1, own.unit).measures == step.measures)
        ):
            return
        fitting = [
            f"{name}={step}"
            for name, spacing in zip(source.names, source.spacing, strict=True)
            if spacing and spacing.measures == step.measures and name != source.names[axis]
        ]
        if fitting and (own.unit or "units" in dict(own.attributes)):
            raise ParameterError(
                f"one --step is for axis {source.names[axis]}, which is not in {step.unit}; name "
                f"the axes, as in --step {','.join(fitting)}"
            )

    def bind(self, source: Description, *others: Description) -> BoundStep:
        names_objects = source.metadata.kind in (Kind.LABELS, Kind.MASK) or source.dtype.kind == "b"
        if names_objects and self.chooses_method:
            rule = replace(self.rule, method="nearest")
            return replace(self, rule=rule, chooses_method=False).bind(source)
        is_mixed = not self.rule.selects or self.repeats == "mean"
        if is_mixed and source.metadata.kind is Kind.LABELS:
            raise DTypeError(
                "the input holds labels, whose numbers only name objects and cannot be mixed; give "
                "--method nearest, or make plain numbers with convert --dtype float32"
            )
        if steps := self._without_repeats(source) or self._without_aliasing(source):
            return InTurn(steps, source)
        dtype = result_type(source.dtype, self.precision)
        if dtype.kind == "c" and self.rule.method == "pchip":
            raise DTypeError("pchip keeps the order of values, which complex ones lack; use spline")
        if dtype.kind != "c" and self.rule.beyond == "fill" and self.rule.fill.imag:
            raise DTypeError(f"real data cannot be filled with {self.rule.fill}")
        if names_objects and self.rule.selects and source.dtype.kind in "biu":
            dtype = source.dtype
            if self.rule.beyond == "fill" and not holds(dtype, self.rule.fill.real):
                raise DTypeError(f"{dtype} cannot be filled with {self.rule.fill.real:g}")
        if not source.shape:
            raise ShapeError("interp needs at least 2 samples, but the input is a single value")
        axis = self._axis(source)
        self._require_axis_of_step(source, axis)
        x = self.x or source.coordinate(axis)
        resampling = self._resampling(source, axis)
        output, warnings = describe_result(replace(source, dtype=dtype), axis, resampling)
        if self.onto:
            output = output.with_coordinate(axis, self.onto)
        # A field or an image is often thinned on purpose, and then naming the method settles it.
        is_meant = self.is_filtered or (not self.chooses_method and source.names[axis] != "t")
        if self.rule.method == "sinc" or dtype.kind in "biu" or is_meant:
            warnings.pop("aliasing", None)
        elif "aliasing" in warnings and source.names[axis] != "t":
            warnings["aliasing"] += ", and --method linear accepts it"
        if self.rule.method == "sinc":
            return BoundSinc(source, output, axis, resampling, _even_step(resampling, x), warnings)
        fills_gaps = self.fills_gaps and source.dtype.kind in "fc"
        gap = None
        if self.max_gap and x:
            gap = float(_along(self.max_gap, x, resampling.scale))
        elif self.max_gap:
            gap = self.max_gap.value / source.step_in(self.max_gap, axis)
        return BoundInterp(
            source,
            output,
            axis,
            resampling,
            self.rule,
            fills_gaps,
            warnings,
            gap,
            self.expects_gaps,
        )

    def _resampling(self, source: Description, axis: int) -> Resampling:
        count = source.shape[axis]
        x = self.x or source.coordinate(axis)
        if x and x.values.shape != (count,):
            raise ShapeError(
                f"x has shape {x.values.shape}, but axis {source.names[axis]} of the data has "
                f"{count} samples; it needs one value for each"
            )
        if count < 2:
            raise ShapeError(f"interp needs at least 2 samples, but the axis has {count}")
        return self._by_coordinate(x) if x else self._by_index(source, axis)

    def _by_coordinate(self, x: Column) -> Resampling:
        floats, listed, scale = exact_floats(x, self.at)
        knots = checked_knots(floats, x)
        coarse = x.values.dtype.kind == "f" and x.values.itemsize < 8
        if listed is not None:
            if self.onto or (coarse and self.x is None):
                listed = _on_knots(to_host(listed), to_host(knots.values), x.values.dtype)
            queries: Queries = _listed(listed)
        else:
            step = self.step and _along(self.step, x, scale)
            queries = self._grid(knots, step, np.finfo(x.values.dtype).eps if coarse else _EPSILON)
        unit = None
        if x.holds_times:
            unit = Quantity(1 / scale.ticks_a_second, "s")
        elif x.unit or (self.step and self.step.unit):
            unit = Quantity(1, x.unit or "s")
        return Resampling(knots, queries, unit, scale, self.x is not None, x.calendar)

    def _by_index(self, source: Description, axis: int) -> Resampling:
        """Knots and queries are counted in samples, so that no spacing's rounding moves them."""
        knots = Knots(source.shape[axis])
        spacing = source.spacing[axis]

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
        grid = Grid.over(knots, step, int(self.num or 0), 4 * float(rounding))
        return grid if self.num is None else replace(grid, shape=(self.num,))


def _along(length: Quantity, x: Column, scale: Scale) -> Fraction:
    """Return a length on the scale of the knots."""
    if not x.holds_times:
        return ratio_to(length, x) if length.unit else simplest(length.value)
    if length.unit:
        return ratio_to(length, x) * scale.ticks_a_second
    raise ParameterError(
        f"the coordinate holds dates or times, so a step or a gap needs a unit, as in {length}d"
    )


def _is_even(x: Column, knots: Knots) -> bool:
    return knots.order is None and replace(x, values=to_host(x.values)).is_even


def _even_step(resampling: Resampling, x: Column | None) -> Fraction:
    """Return the grid's step in samples, or raise if sinc cannot take it."""
    knots = resampling.knots
    grid = resampling.queries
    if not isinstance(grid, Grid):
        raise ParameterError(
            "sinc keeps to the input's own range; give --step, or another --method"
        )
    if x is None:
        return abs(grid.step) or Fraction(1)
    if not _is_even(x, knots):
        raise ShapeError(
            "sinc needs evenly spaced samples; first resample them at about their own step with "
            "another --method"
        )
    step = float(abs(grid.step)) * (knots.count - 1) / float(knots.ends[1] - knots.ends[0])
    # Rounded times must not hide that the weights repeat.
    near = Fraction(step).limit_denominator(10**4)
    return (near if abs(near - step) * grid.shape[0] < 1e-6 else Fraction(step)) or Fraction(1)


def _listed(values: Any) -> Listed:
    return Listed(array_module(values).ascontiguousarray(values).reshape(-1), values.shape)


def _on_knots(queries: Any, knots: Any, stored: DType) -> Any:
    """Move what a file's rounding has put beside a sample onto it, since that may be the last."""
    above = np.searchsorted(knots, queries).clip(1, len(knots) - 1)
    low = knots[above - 1]
    high = knots[above]
    nearest = np.where(queries - low < high - queries, low, high)
    rounding = np.finfo(stored).eps * abs(nearest) if stored.kind == "f" else 0
    near = np.minimum(np.maximum(rounding, 1e-6 * (high - low)), (high - low) / 100)
    return np.where(abs(queries - nearest) <= near, nearest, queries)


def _snapped(samples: Any) -> Any:
    """What is within rounding of a sample, or of the point between two, is on it."""
    xp = array_module(samples)
    nearest = xp.rint(2 * samples) / 2
    with np.errstate(invalid="ignore"):
        return xp.where(abs(samples - nearest) <= 8 * _EPSILON * abs(nearest), nearest, samples)

"""The interp step: its options, and the axes that they resample."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from voxwave.core.axes import AxisKey, PerAxis, parse_axis
from voxwave.core.choices import (
    ALL_METHODS,
    EXTRAPOLATIONS,
    GAP_POLICIES,
    REPEATS,
)
from voxwave.core.columns import Column
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.inputs import Operand
from voxwave.core.limits import MOST_POINTS
from voxwave.core.step import BoundStep, Step
from voxwave.core.units import Quantity, parse_interval, whole_number
from voxwave.ops.interp.joining import Join
from voxwave.ops.interp.like import Like
from voxwave.ops.interp.multiple_axes import FINEST, MultipleAxes
from voxwave.ops.interp.one_axis import OneAxis
from voxwave.ops.interp.places import Points, require_one_axis
from voxwave.ops.interp.rule import Rule
from voxwave.ops.interp.scattered import AtPoints
from voxwave.ops.shared.options import Precision, StepWithOptions, one_of, per_axis

# One object, since rules are compared, and a NaN equals no other.
_NAN = complex(math.nan, math.nan)


class _GridStep(NamedTuple):
    #: None stands for the finest spacing.
    lengths: Quantity | PerAxis[Quantity] | None
    #: Whether it was given in Hz.
    is_rate: bool


def _names_axes(given: Any) -> bool:
    return isinstance(given, Mapping | PerAxis) or (isinstance(given, str) and "=" in given)


def _grid_step(name: str, given: Any) -> _GridStep:
    if isinstance(given, _GridStep):
        return given
    if isinstance(given, str) and given.lower() == FINEST:
        return _GridStep(None, is_rate=False)
    parse = per_axis(_length) if _names_axes(given) else _length
    return _GridStep(parse(name, given), is_rate="hz" in str(given).lower())


def _counts(name: str, given: Any) -> int | PerAxis[int]:
    return per_axis(_count)(name, given) if _names_axes(given) else _count(name, given)


def _gap(_: str, given: Any) -> Quantity:
    return _length("max_gap", given)


def _extrapolation(_: str, given: Any) -> str | complex:
    beyond, fill = parse_extrapolation(given)
    return fill if beyond == "fill" else beyond


def _length(name: str, given: Any) -> Quantity:
    if isinstance(given, np.timedelta64):
        given = Quantity(int(given.astype("m8[ns]").astype(np.int64)) / 1e9, "s")
    length = parse_interval(given)
    if not 0 < length.value < math.inf:
        raise ParameterError(f"{name} must be positive and finite, not {length}")
    return length


def _count(name: str, given: Any) -> int:
    if (count := whole_number(given, 0, MOST_POINTS)) is None:
        raise ParameterError(f"{name} must be a whole number from 0 to {MOST_POINTS}, not {given}")
    return count


def parse_extrapolation(given: Any) -> tuple[str, complex]:
    if isinstance(given, str) and given in EXTRAPOLATIONS:
        return given, _NAN
    try:
        return "fill", complex(given)
    except (TypeError, ValueError, OverflowError):
        names = ", ".join(EXTRAPOLATIONS)
        raise ParameterError(f"extrapolation must be {names} or a number, not {given!r}") from None


@dataclass(frozen=True, kw_only=True)
class Interp(StepWithOptions):
    x: Column | None
    at: Column | None
    step: Annotated[_GridStep, _grid_step] | None
    num: Annotated[int | PerAxis[int], _counts] | None
    like: Description | None
    axis: Annotated[AxisKey, lambda _, given: parse_axis(given)] | None
    method: Annotated[str, one_of(ALL_METHODS)] | None
    extrapolation: Annotated[str | complex, _extrapolation]
    nan: Annotated[str, one_of(GAP_POLICIES)] | None
    max_gap: Annotated[Quantity, _gap] | None
    repeats: Annotated[str, one_of(REPEATS)]
    precision: Precision | None
    #: The tables that are joined to the input, and the names of all, the input's first.
    join: tuple[Operand, ...] = ()
    table_names: tuple[str, ...] = ()
    points: Points | None = None
    #: The columns of the table that ``at`` was taken from, unless the user chose one.
    at_columns: tuple[str, ...] = ()
    #: Whether values at points come with the points' own columns.
    is_table: bool = True

    def check(self) -> None:
        places = (self.at, self.step, self.num, self.like, self.points)
        if sum(given is not None for given in places) != 1:
            raise ParameterError("give exactly one of --at, --step, --num, --like and --points")
        if self.points:
            if self.x or self.axis is not None or self.nan == "fill" or self.max_gap:
                raise ParameterError(
                    "the columns of --points name the axes, so it goes with none of --x, --axis, "
                    "--nan fill and --max-gap"
                )
            self._resampler()
        if self.method == "sinc" and (self.at or self.nan == "fill" or self.max_gap):
            raise ParameterError(
                "sinc takes even samples to an even grid, so it goes with neither --at, --nan fill "
                "nor --max-gap; fill gaps in a step before"
            )
        if self.x is not None or self.axis is not None:
            if self.like is not None:
                raise ParameterError("with --like, give neither --x nor --axis")
            if isinstance(self._resampler(), MultipleAxes):
                raise ParameterError("with finest or with named axes, give neither --x nor --axis")

        if self.join:
            self._joining()

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.join

    @property
    def first_column(self) -> str:
        # Given --x, a first column that happens to rise is a series like the others.
        return "declared" if self.x or self.axis not in (None, 0, "t") else "always"

    def written_as(self, is_table: bool | None) -> Self:
        return replace(self, is_table=is_table is not False)

    def bind(self, source: Description, *others: Description) -> BoundStep:
        require_one_axis(self.at_columns, source)
        return (self._joining() if self.join else self._resampler()).bind(source, *others)

    def _joining(self) -> Join:
        each = self._resampler()
        if isinstance(each, Like) and (grid := each.model.coordinate(0)):
            each = replace(each.each, at=grid)
        if not isinstance(each, OneAxis) or self.x or self.axis not in (None, 0, "t"):
            raise ParameterError(
                "--join goes by each table's own coordinate; give one --step, --num, --at or a "
                "table for --like, and neither --x nor --axis"
            )
        if self.method == "sinc" and each.at:
            raise ParameterError("with --join, sinc needs --step or --num")
        return Join(each, self.table_names)

    def _resampler(self) -> Step:
        """Return the step for one axis, for several, for another array's grid, or for points."""
        each = OneAxis(
            x=self.x,
            at=self.at,
            step=None,
            num=None,
            axis=self.axis,
            rule=Rule(self.method or "linear", *parse_extrapolation(self.extrapolation)),
            fills_gaps=self.nan == "fill",
            precision=self.precision,
            max_gap=self.max_gap,
            repeats=self.repeats,
            chooses_method=self.method is None,
            expects_gaps=self.nan == "propagate",
            is_rate=self.step is not None and self.step.is_rate,
        )
        if self.points:
            return AtPoints(
                self.points, each.rule, each.chooses_method, self.precision, self.is_table
            )
        if self.like is not None:
            return Like(each, self.like)
        if isinstance(self.num, PerAxis):
            return MultipleAxes(each, self.num)
        if self.step is None:
            return replace(each, num=self.num)
        if isinstance(self.step.lengths, Quantity):
            return replace(each, step=self.step.lengths)
        return MultipleAxes(each, self.step.lengths)

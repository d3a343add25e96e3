"""The peaks step: its options, and what they mean in one input's samples."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from voxwave.core.calendar_lengths import MONTHS, by_calendar, parse_months
from voxwave.core.description import Description
from voxwave.core.dtypes import require_numbers
from voxwave.core.errors import ComplexOrderError, ParameterError, ShapeError
from voxwave.core.ruler import Ruler
from voxwave.core.units import Quantity, parse_real, parse_width, whole_number
from voxwave.ops.peaks.bound import BoundPeaks
from voxwave.ops.peaks.finding import Criteria
from voxwave.ops.peaks.rows import frequency_unit
from voxwave.ops.shared.options import AxisKeys, Flag, Parser, StepWithOptions

_HERTZ = "Hz"


def _level(name: str, given: Any) -> float:
    if math.isnan(level := parse_real(name, given)):
        raise ParameterError(f"{name} must be a number, not NaN")
    return level


def _length(name: str, given: Any) -> Quantity:
    """Along a spectrum, a frequency is a length and not a period."""
    if isinstance(given, Quantity) and given.unit == _HERTZ:
        return given
    if isinstance(given, str) and (match := re.fullmatch(r"(?i)(.*?)(k?)hz\s*", given)):
        return Quantity(parse_width(name, match[1]).value * (1000 if match[2] else 1), _HERTZ)
    return parse_months(given) or parse_width(name, given)


def _limits(parse_one: Parser) -> Parser:
    """Return a parser of one limit or two, of which one may be left empty."""

    def parse(name: str, given: Any) -> tuple[Any, ...]:
        if isinstance(given, str):
            given = [one.strip() or None for one in given.split(",")]
        elif isinstance(given, Quantity) or not (
            isinstance(given, Iterable) and getattr(given, "ndim", True)
        ):
            given = [given]
        limits = tuple(None if one is None else parse_one(name, one) for one in given)
        if not 1 <= len(limits) <= 2:
            raise ParameterError(f"{name} takes one limit, or two as in 1,5")
        return limits

    return parse


def _count(name: str, given: Any) -> int:
    if (count := whole_number(given, 1, 2**62)) is None:
        raise ParameterError(f"{name} must be a whole number from 1, not {given!r}")
    return count


def _range(name: str, limits: Iterable[float | None] | None) -> tuple[float, float]:
    low, high, *_ = (*(limits or ()), None, None)
    found = -math.inf if low is None else low, math.inf if high is None else high
    if found[0] > found[1]:
        raise ParameterError(f"the lesser limit of {name} comes first")
    return found


@dataclass(frozen=True, kw_only=True)
class FindPeaks(StepWithOptions):
    height: Annotated[tuple[float | None, ...], _limits(_level)] | None
    prominence: Annotated[tuple[float | None, ...], _limits(_level)] | None
    min_distance: Annotated[Quantity, _length] | None
    width: Annotated[tuple[Quantity | None, ...], _limits(_length)] | None
    top: Annotated[int, _count] | None
    dark: Flag
    axis: AxisKeys | None

    @property
    def gives_rows(self) -> bool:
        return True

    def bind(self, source: Description, *others: Description) -> BoundPeaks:
        require_numbers(source.dtype)
        if source.dtype.kind == "c":
            raise ComplexOrderError(
                "complex values have no order, so they have no peaks; take their abs first, or "
                "give fft --spectrum amplitude"
            )
        axis = source.line_axis(self.axis, "peaks")
        if frequency_unit(source, axis) is None:  # a spectrum may end with its negative half
            source.require_ordered(axis)
        height = _range("height", self.height)
        if self.dark:
            is_lone = self.height is not None and len(self.height) == 1
            height = (-height[0], math.inf) if is_lone else (-height[1], -height[0])
        (apart,), distance_positions = _lengths([self.min_distance], source, axis)
        distance = (apart or 0) * (1 - 1e-9)
        if distance_positions is None:
            distance = math.ceil(min(distance, source.shape[axis])) if distance > 1 else 0
        widths, width_positions = _lengths(self.width or (), source, axis)
        criteria = Criteria(
            height,
            _range("prominence", self.prominence),
            _range("width", widths),
            distance,
            self.top,
            -1 if self.dark else 1,
            width_positions,
            distance_positions,
        )
        return BoundPeaks(source, axis, criteria)


def _lengths(
    lengths: Sequence[Quantity | None], source: Description, axis: int
) -> tuple[list[float | None], Any]:
    """Return them in samples; or on an uneven axis in its own unit, with the rows' positions."""
    own = source.coordinate(axis)
    dated = [by_calendar(own, one) for one in lengths if one]
    if dated and dated[0] and all(one and np.array_equal(one[0], dated[0][0]) for one in dated):
        extents = (one[1] for one in dated if one)
        return [one and next(extents) for one in lengths], abs(dated[0][0])
    units = [one.unit for one in lengths if one]
    if MONTHS in units:
        raise ParameterError("with one limit in months, give the other in months too")
    is_uneven = own and not (own.is_even or own.assumed_step or own.spacing is None)
    if not (own and is_uneven and units and all(units)) or _HERTZ in units:
        return [one and _in_samples(one, source, axis) for one in lengths], None
    positions = abs(own.offsets)
    if not own.is_ordered:
        raise ShapeError(
            f"the coordinate {own.label} has gaps or is out of order; sort the rows, or give "
            "lengths as counts of them"
        )
    name = source.names[axis]
    return [one and one.to(own.unit_for(one.unit, name)) for one in lengths], positions


def _in_samples(length: Quantity, source: Description, axis: int) -> float:
    cycles_in = frequency_unit(source, axis)
    if not length.unit or (length.unit != _HERTZ and cycles_in is None):
        return length.value / source.step_in(length, axis)
    if length.unit != _HERTZ or not cycles_in or Quantity(1, cycles_in).measures != "time":
        raise ParameterError(
            f"{length} is no length along axis {source.names[axis]}; give a number of samples, "
            "a time along a signal, or Hz along a spectrum"
        )
    step = abs(float(Ruler.of(source, axis).offsets(1)))
    return length.value * Quantity(1, cycles_in).to("s") / step if step else 1

"""Coordinates and queries of any type as floats, with no digit lost.

They are float64 wherever that is exact, if need be counted from the first coordinate. Otherwise
they are long doubles, which hold every 64-bit integer, and which only the CPU has.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, on_gpu, to_host
from voxwave.core.columns import Column, compact_dates
from voxwave.core.errors import DTypeError, ParameterError
from voxwave.core.units import Quantity, simplest

_FINER_THAN_MICROSECONDS = ("ns", "ps", "fs", "as")


@dataclass(frozen=True)
class Scale:
    """What the floats stand for."""

    #: The coordinate's value at 0.
    origin: int = 0
    #: For dates and times of day, their type; the floats count its ticks.
    times: np.dtype[Any] | None = None

    @property
    def ticks_a_second(self) -> int:
        assert self.times
        return 10**9 if np.datetime_data(self.times)[0] == "ns" else 10**6

    def restore(self, floats: Any) -> Any:
        """Back to the kind of the coordinate."""
        values = floats.astype(np.longdouble) + self.origin if self.origin else floats
        if self.times is None:
            return values
        ticks = np.rint(np.nan_to_num(values, posinf=0, neginf=0)).astype(np.int64)
        return np.where(np.isfinite(values), ticks.astype(self.times), self.times.type("NaT"))


def exact_floats(x: Column, at: Column | None) -> tuple[Block, Block | None, Scale]:
    """The coordinate and the queries, on one scale. Arrays on the GPU stay there if they can."""
    at = at and _on_calendar_of(x, at)
    for name, column in ("x", x), ("the queries", at):
        if column and column.values.dtype.kind not in "biufMm":
            raise DTypeError(f"{name} must hold real numbers or dates, not {column.values.dtype}")
    queries = None if at is None else _comparable(at, x)
    arrays = [x.values] if queries is None else [x.values, queries]
    times = None
    if x.holds_times:
        units = {np.datetime_data(array.dtype)[0] for array in arrays}
        unit = "ns" if units.intersection(_FINER_THAN_MICROSECONDS) else "us"
        times = np.dtype(f"{x.values.dtype.kind}8[{unit}]")
        arrays = [_ticks(array, unit) for array in arrays]
    origin = 0
    if not all(map(_fits_float64, arrays)):
        arrays = [to_host(array).astype(np.longdouble) for array in arrays]
        first = arrays[0].flat[0] if arrays[0].size else 0
        for origin in 0, int(first) if abs(first) < 2**64 else 0:
            with np.errstate(all="ignore"):
                moved = [(array - origin).astype(np.float64) for array in arrays]
            pairs = zip(moved, arrays, strict=True)
            if all(np.array_equal(m + np.longdouble(origin), a, equal_nan=True) for m, a in pairs):
                arrays = moved
                break
        else:
            return arrays[0], None if queries is None else arrays[1], Scale(0, times)
    floats = [array.astype(np.float64, copy=False) for array in arrays]
    return floats[0], None if queries is None else floats[1], Scale(origin, times)


def _on_calendar_of(x: Column, at: Column) -> Column:
    """Return dates as a CF coordinate counts them, or its numbers as dates for another."""
    if at.calendar and at.calendar == x.calendar:
        return replace(at, unit="")
    at = at.as_dates() if x.calendar or x.holds_times else at
    if x.calendar and at.values.dtype.kind in "MU":
        return Column("", x.calendar.numbers(at.values))
    if x.holds_times and at.values.dtype.kind == "U":
        try:
            return replace(at, values=at.values.astype("M8"))
        except ValueError as error:
            raise ParameterError(f"the coordinate's calendar has no such date: {error}") from None
    return at


def _fits_float64(values: Block) -> bool:
    if values.dtype.kind == "f" or values.itemsize < 8:
        return bool(values.itemsize <= 8)
    return not values.size or max(-int(values.min()), int(values.max())) <= 2**53


def _ticks(times: Any, unit: str) -> Any:
    """By way of microseconds, whose range no date leaves."""
    is_fine = np.datetime_data(times.dtype)[0] in _FINER_THAN_MICROSECONDS
    own = times.astype(f"{times.dtype.kind}8[{'ns' if is_fine else 'us'}]")
    ticks = own.astype(np.int64).astype(np.longdouble) * (
        1000 if unit == "ns" and not is_fine else 1
    )
    return np.where(np.isnat(times), np.nan, ticks)


def _comparable(at: Column, x: Column) -> Block:
    """The queries, of the coordinate's kind and in its unit."""
    values = at.values
    if not x.holds_times:
        if at.holds_times:
            raise DTypeError("the queries are dates, but the coordinate holds numbers")
        if at.unit and at.unit != x.unit_for(at.unit):
            return scaled(values, ratio_to(Quantity(1, at.unit), x))
        return values
    if not values.size:
        return np.empty(values.shape, x.values.dtype)
    dates = values if at.holds_times or on_gpu(values) else compact_dates(values)
    if dates is None or dates.dtype.kind != x.values.dtype.kind:
        wanted = "dates, such as 2024-03-01" if x.values.dtype.kind == "M" else "times, as 12:30:00"
        raise DTypeError(f"the queries must be {wanted}, since the coordinate is")
    # Without a zone, they are in the coordinate's.
    if at.utc_offset is None and (x.zone or x.utc_offset):
        return x.from_local(dates)
    return dates


def ratio_to(length: Quantity, x: Column) -> Fraction:
    """A physical length in the unit of a numeric coordinate, or in seconds."""
    unit = Quantity(1, x.unit_for(length.unit))
    if length.measures != unit.measures:
        known = f"in {unit.unit}" if x.unit else "dates" if x.holds_times else "of no known unit"
        remedy = "give a time, such as 1d" if x.holds_times else "give a bare number in its unit"
        raise ParameterError(f"{length} does not fit the coordinate, which is {known}; {remedy}")
    return simplest(length.to(unit.unit))


def scaled(values: Block, factor: Fraction) -> Block:
    """Dividing last keeps 300 ms at 0.3 s, exactly."""
    return values.astype(np.float64) * float(factor.numerator) / float(factor.denominator)

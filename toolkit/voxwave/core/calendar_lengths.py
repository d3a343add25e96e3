"""Lengths in months, years and local days, which the calendar measures and not the clock."""

import re
from typing import Any

import numpy as np

from voxwave.core.columns import Column
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.units import Quantity

#: Months differ in length, so only dates can be measured in them.
MONTHS = "mo"
_DAY = np.timedelta64(1, "D")
_LONGEST_MONTH = 31


def parse_months(given: Any) -> Quantity | None:
    """Return a length such as 3mo, or None for anything else."""
    if isinstance(given, Quantity):
        return given if given.unit == MONTHS else None
    match = isinstance(given, str) and re.fullmatch(r"(?i)\s*(\d+)\s*mo(nths?)?\s*", given)
    return Quantity(int(match[1]), MONTHS) if match else None


def by_calendar(own: Column | None, length: Quantity) -> tuple[Any, float] | None:
    """Return the rows' distances from the first, and the length, if the calendar measures it."""
    is_dated = own and (own.calendar or own.values.dtype.kind == "M") and not own.assumed_step
    if own is None or not is_dated:
        if length.unit == MONTHS:
            raise ParameterError(
                f"only dates are measured in months, so {length} is no length here; give a count "
                "of rows, or a length such as 30d"
            )
        return None
    months = length.value * {MONTHS: 1, "yr": 12}.get(length.unit, 0)
    if not len(own.values) or length.unit in ("", "Hz"):
        return None
    if not own.is_ordered:
        raise ShapeError(
            f"the coordinate {own.label} has gaps or is out of order; sort the rows, or give a "
            "count of them"
        )
    if months and months % 1 == 0:
        positions = _in_months(own)
        # A repeated hour must not turn the order back.
        onwards = np.minimum if own.offsets[-1] < 0 else np.maximum
        return onwards.accumulate(positions - positions[0]), months
    if own.zone and length.measures == "time" and not (np.diff(own.local) % _DAY).any():
        return (own.local - own.local[0]) / _DAY, length.to("d")
    return None


def _in_months(own: Column) -> Any:
    """The same day and time of two months lie a whole number apart, as do monthly rows."""
    if own.calendar:
        months, days = own.calendar.months_and_days(own.values)
        are_ends = False
    else:
        starts = own.local.astype("M8[M]")
        months = starts.astype(np.int64)
        days = (own.local - starts) / _DAY
        are_ends = bool(((own.local + _DAY).astype("M8[M]") > starts).all())
    is_monthly = np.diff(months).all() and (own.is_even or are_ends)
    return months + (0.0 if is_monthly else days / _LONGEST_MONTH)


def days_apart(ours: Any, theirs: Any, both: str) -> Any:
    """Return the days to add to their times of day, so that they meet ours across midnight."""

    def gap(days: int) -> Any:
        return max(theirs.min() + days * _DAY - ours.max(), ours.min() - theirs.max() - days * _DAY)

    for days in 0, 1, -1:
        if gap(days) <= 0 * _DAY:
            return days * _DAY
    if gap(0) > np.timedelta64(12, "h"):
        raise ShapeError(
            f"the times of day of {both} do not meet, and midnight may lie between them; add "
            "their dates, or count the later one's hours on from 24"
        )
    return 0 * _DAY

"""Dates as CF files count them: numbers since an epoch, in one of several calendars."""

import re
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.errors import ParameterError

_USUAL = ("standard", "gregorian", "proleptic_gregorian")
_FIRST_GREGORIAN_YEAR = 1583
_DATE = re.compile(r"(-?\d{1,6})-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::(\d\d))?)?)?)?Z?")


class Calendar(NamedTuple):
    """The numbers stay as the file has them, so that other programs find the same dates again."""

    #: As in "days since 2000-01-01".
    units: str
    name: str = "standard"

    def dates(self, numbers: Any) -> Any:
        """Return ``datetime64``, or ISO text where NumPy's calendar would give other days."""
        import cftime  # slow to import

        dates = np.ravel(cftime.num2date(np.asarray(numbers), self.units, self.name))
        text = np.array([date.isoformat() for date in dates], str).reshape(np.shape(numbers))
        is_usual = self.name in _USUAL and all(
            _FIRST_GREGORIAN_YEAR <= date.year <= 9999 for date in dates
        )
        return text.astype("M8[us]") if is_usual else text

    def months(self, numbers: Any) -> Any:
        """Return the month of each, counted from the year 0."""
        return self.months_and_days(numbers)[0]

    def months_and_days(self, numbers: Any) -> tuple[Any, Any]:
        """Return those months, and the days since each began."""
        import cftime  # slow to import

        dates = cftime.num2date(np.asarray(numbers), self.units, self.name)
        months = [12 * date.year + date.month - 1 for date in dates]
        days = [
            date.day - 1 + (3600 * date.hour + 60 * date.minute + date.second) / 86400
            for date in dates
        ]
        return np.array(months), np.array(days)

    def numbers(self, dates: Any) -> Any:
        """Return the numbers of ``datetime64`` values or of ISO text, such as "2001-02-30"."""
        import cftime  # slow to import

        given = np.asarray(dates)
        if given.dtype.kind == "M":
            moments = given.astype("M8[us]").ravel().tolist()
            fields = [(*one.timetuple()[:6], one.microsecond) for one in moments]
        else:
            fields = [_fields(str(text)) for text in given.ravel()]
        try:
            own = [cftime.datetime(*one, calendar=self.name) for one in fields]
        except ValueError as error:
            raise ParameterError(f"the calendar {self.name} has no such date: {error}") from None
        numbers = cftime.date2num(own, self.units, self.name) if own else []
        return np.asarray(numbers, float).reshape(given.shape)


def is_iso_date(text: str) -> bool:
    """Return whether it is spelled as a date, in whichever calendar."""
    return bool(_DATE.fullmatch(text.strip()))


def _fields(text: str) -> tuple[int, ...]:
    match = _DATE.fullmatch(text.strip())
    if not match:
        raise ParameterError(f"{text!r} is not a date such as 2024-03-01 or 2024-03-01T12:00")
    year, month, day, *clock = match.groups()
    return int(year), int(month), int(day or 1), *(int(part or 0) for part in clock)

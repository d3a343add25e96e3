"""A column of cells as dates, or as times of day."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from voxwave.core.columns import civil_dates
from voxwave.core.zones import Zone
from voxwave.io.formats.text.numbers import BadCell, Cells, as_numpy
from voxwave.io.formats.text.spelling import CLOCK, DATE, MONTHS, is_clock, is_date
from voxwave.io.formats.text.zones import in_zones, is_ambiguous, parse_zone

# As POSIX reads two digits: 69 to 99 are in the 1900s.
_FIRST_SHORT_YEAR = 69
_SAMPLE_CELLS = 32
_MINUTES_FIRST = re.compile(r"(?i)(?<![:m])(mm?|min):(ss?|sec)")
_HOURS_FIRST = re.compile(r"(?i)h\w*:m")
_NANOSECOND_DAYS = 106_749


class Times(NamedTuple):
    values: Any
    #: In minutes, where the cells name a zone. The values are then UTC.
    utc_offset: int | None = None
    zone: Zone | None = None
    warnings: tuple[str, ...] = ()


def parse_times(cells: Cells, order: str | None, header: str = "") -> Times | None:
    """Return the times, or None unless most cells are dates or times of day.

    Missing cells are null.
    """
    sample = cells[:4096].drop_null()[:_SAMPLE_CELLS].to_pylist()
    if 2 * sum(map(is_clock, sample)) > len(sample):
        return _clock_times(cells, sample, header)
    if not sample or 2 * sum(map(is_date, sample)) < len(sample):
        return None
    if (iso := _iso_dates(cells, sample[0])) is not None:
        return Times(iso)
    fields = _Fields(cells, DATE)
    values = _days(fields, order, sample[0])
    clock = _time_of_day(fields)
    fields.require(clock <= np.timedelta64(1, "D"))
    if clock.dtype == "m8[ns]":
        is_near = abs(values - np.datetime64("1970-01-01")) < np.timedelta64(_NANOSECOND_DAYS, "D")
        fields.require(is_near, "is too far from 1970 for times in nanoseconds")
    values = values + clock
    return _in_own_zones(values, fields)


def _in_own_zones(local: Any, fields: "_Fields") -> Times:
    # Beside a region's name, the offset tells the two passes through a repeated hour apart.
    zone = pc.if_else(fields.length("zone") > 0, fields.text("zone"), fields.text("region"))
    has_zone = as_numpy(pc.not_equal(zone, ""))
    if not has_zone.any():
        return Times(local)
    fields.require(has_zone, "names no time zone, though other cells do")
    zones = zone.dictionary_encode()
    names = zones.dictionary.to_pylist()
    indices = as_numpy(zones.indices)
    is_known = [parse_zone(name) is not None and not is_ambiguous(name, names) for name in names]
    if len(set(names) - {""}) == 1 and not any(is_known):
        return Times(local)  # all rows are on one clock, whichever it is
    problem = "names a zone that is not known; write its offset, or give --coordinate none"
    fields.require(np.array(is_known)[indices], problem)
    return Times(*in_zones(local, names, indices))


def _clock_times(cells: Cells, sample: list[str], header: str) -> Times:
    """Two fields are hours and minutes, as in ISO 8601, unless the header says mm:ss."""
    has_two_fields = all(cell.count(":") == 1 and cell[-1].isdigit() for cell in sample)
    fields = _Fields(cells, CLOCK)
    clock = _time_of_day(fields)
    if not has_two_fields or _HOURS_FIRST.search(header):
        return Times(_past_midnight(clock))
    if _MINUTES_FIRST.search(header):
        return Times(clock // 60)
    remedy = "end the column's name with (hh:mm) or (mm:ss), or give --coordinate none"
    fields.require(fields.number("hour") <= 24, f"may start with hours or minutes; {remedy}")
    warning = (
        f"{sample[0]} is taken as hours and minutes; if it is not, name the column 't (mm:ss)'"
    )
    return Times(_past_midnight(clock), warnings=(warning,))


def parse_clock(cells: Cells) -> Any:
    """Return the times of day, or None unless all cells that are not null hold one."""
    if cells.null_count == len(cells) or not is_clock(cells.drop_null()[0].as_py()):
        return None
    try:
        return _time_of_day(_Fields(cells, CLOCK))
    except BadCell:
        return None


def full_years(years: Any, is_present: Any = True) -> Any:
    """Return years of two digits in full, as one run: 67, 68 and 69 are in one century."""
    is_short = (years >= 0) & (years < 100) & is_present
    own = np.unique(years[is_short])
    first = _FIRST_SHORT_YEAR
    if len(own) and own[0] < first <= own[-1]:
        gaps = (own - np.roll(own, 1)) % 100
        at_break = np.searchsorted(own, first)
        # A short gap at the usual break is within the run, which starts after the longest.
        if 2 * gaps[at_break] < gaps.max():
            first = own[gaps.argmax()]
    return np.where(is_short, years + 1900 + 100 * (years < first), years)


def _past_midnight(clock: Any) -> Any:
    """A log that runs through the night goes on with hour 24."""
    day = np.timedelta64(1, "D")
    wraps = np.concatenate([[0], np.cumsum(np.diff(clock) < -np.timedelta64(12, "h"))])
    unwrapped = clock + wraps * day
    return unwrapped if (np.diff(unwrapped) >= np.timedelta64(0, "s")).all() else clock


def _iso_dates(cells: Cells, first: str) -> Any:
    iso_units = ("us", "ns") if first[4:5] == "-" else ()
    for unit in iso_units:
        try:
            pc.cast(cells[:_SAMPLE_CELLS], pa.timestamp(unit))
            return as_numpy(pc.cast(cells, pa.timestamp(unit)))
        except pa.ArrowInvalid:
            continue
    return None


class _Fields:
    """The named groups of a pattern, in every cell."""

    def __init__(self, cells: Cells, pattern: str) -> None:
        self.present = as_numpy(cells.is_valid())
        self._groups = pc.extract_regex(pc.utf8_lower(cells), f"^(?:{pattern})$")
        self.require(as_numpy(self._groups.is_valid()))

    def require(self, holds: Any, problem: str = "is not a date or time that exists") -> None:
        bad = self.present & ~holds
        if bad.any():
            raise BadCell(int(bad.argmax()), problem)

    def text(self, name: str) -> Cells:
        return pc.fill_null(pc.struct_field(self._groups, name), "")

    def length(self, name: str) -> Any:
        return as_numpy(pc.binary_length(self.text(name)))

    def month(self, name: str) -> Any:
        """Return the number of the month that a field names, or 0."""
        start = pc.utf8_slice_codeunits(self.text(name), 0, 3)
        return as_numpy(pc.fill_null(pc.index_in(start, pa.array(MONTHS, start.type)), -1)) + 1

    def number(self, name: str) -> Any:
        """Return a field's numbers, with 0 where it is empty or a word."""
        text = self.text(name)
        digits = pc.if_else(pc.ascii_is_decimal(text), text, pa.scalar("0", text.type))
        return as_numpy(pc.cast(digits, pa.int64()))


def _time_of_day(fields: _Fields) -> Any:
    hour, minute, second = map(fields.number, ("hour", "minute", "second"))
    has_half = fields.length("half") > 0
    fields.require((minute < 60) & (second <= 60) & (~has_half | (hour <= 12)))
    hour = np.where(has_half, hour % 12 + 12 * as_numpy(pc.equal(fields.text("half"), "pm")), hour)
    ticks = ((hour * 60 + minute) * 60 + second) * 10**9
    ticks += fields.number("fraction") * 10 ** (9 - fields.length("fraction").astype(np.int64))
    ticks, unit = (ticks, "ns") if (ticks % 1000).any() else (ticks // 1000, "us")
    return np.where(fields.present, ticks.astype(f"m8[{unit}]"), np.array("NaT", f"m8[{unit}]"))


def _days(fields: _Fields, order: str | None, example: str) -> Any:
    first, middle, last = map(fields.number, ("first", "middle", "last"))
    first_month = fields.month("first")
    middle_month = fields.month("middle")
    has_day = fields.length("last") > 0
    year_leads = fields.length("first") == 4
    year_leads &= first_month == 0
    first = first + first_month
    middle = middle + middle_month

    def read_as(order: str) -> Any:
        ymd = year_leads | ((order == "ymd") & (first_month == 0) & (fields.length("last") == 2))
        month_leads = ~ymd & (
            (first_month > 0) | ~has_day | ((order == "mdy") & (middle_month == 0))
        )
        year = np.where(ymd, first, np.where(has_day, last, middle))
        day = np.where(has_day, np.where(ymd, last, np.where(month_leads, middle, first)), 1)
        return civil_dates(
            full_years(year, fields.present), np.where(month_leads, first, middle), day
        )

    is_dotted = example.partition(" ")[0].count(".") == 2
    # Nobody who writes dots puts the month first.
    readings = [read_as(one) for one in ([order] if order else ["dmy", "mdy"][: 2 - is_dotted])]
    faults = [int((np.isnat(days) & fields.present).sum()) for days in readings]
    best = readings[faults.index(min(faults))]
    is_short = (fields.length("first") == 2) & (fields.length("last") == 2) & (first_month == 0)
    if not order and is_short[fields.present].all():
        year_first = read_as("ymd")
        present = fields.present
        if not np.isnat(year_first[present]).any():
            if (first > 31).any():
                return year_first
            if min(faults) or not _is_evident(best[present], year_first[present], example):
                raise BadCell(
                    int(present.argmax()),
                    "may give the year first or last; say which with --dates ymd, dmy or mdy",
                )
    fields.require(~np.isnat(best))
    if not max(faults):
        problem = "may give the day or the month first; say which with --dates dmy or --dates mdy"
        fields.require(readings[0] == readings[-1], problem)
    return best


def _is_evident(year_last: Any, year_first: Any, example: str) -> bool:
    """Whether dates such as 13/02/24 surely end with the year, though they could start with it."""
    if re.match(r"\d\d-\d\d-", example):  # as ISO 8601 has them, but shortened
        return False
    span = np.ptp(year_last)
    other_span = np.ptp(year_first)
    if not other_span:
        return not re.match(r"\d\d/\d\d/", example)
    days_of_month = (year_first - year_first.astype("M8[M]")).astype(np.int64) + 1
    is_yearly = set(days_of_month.tolist()) in ({1}, {31})
    # Read the wrong way round, neighbouring days lie years apart.
    return bool(other_span > 4 * span) and not is_yearly

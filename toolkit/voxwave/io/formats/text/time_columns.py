"""One time from several columns: the parts of a date, a time of day, and a time zone."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from voxwave.core.columns import Column, civil_dates
from voxwave.core.errors import FormatError
from voxwave.data.tabulating import name_and_unit
from voxwave.io.formats.text import numbers
from voxwave.io.formats.text.dates import full_years, parse_clock
from voxwave.io.formats.text.numbers import Cells, as_numpy
from voxwave.io.formats.text.spelling import MONTHS
from voxwave.io.formats.text.zones import (
    ALSO_WORDS,
    in_zones,
    is_ambiguous,
    parse_zone,
    zone_in_header,
)

# "mm" is a month first, and a minute once there is an hour.
_NAMES = {
    "year": "year|yr|yy|yyyy",
    "month": "month|mon|mo|mm|mnth",
    "day": "day|dd|dy|da",
    "ordinal": "doy|jday|yday|day.?of.?year|julian.?day",
    "hour": "hour|hr|hh",
    "minute": "minute|min|mn|mi|mm",
    "second": "second|sec|ss",
    "clock": "hhmm|hrmn|hour.?min(?:ute)?",
}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_MOST = {"hour": 24, "minute": 59, "second": 60.999}
_MOST_ZONES = 64
_CLOCK_NAME = re.compile(
    r"(?i)(^|[^a-z])(time|clock|zeit|uhrzeit|heure|hora|lst|hour|hr)($|[^a-z])"
)
_MINUTE_OF_DAY = re.compile(r"(?i)min(ute)?s?.?of.?day")
_LENGTH_OF_TIME = re.compile(r"(?i)duration|elapsed|length|dauer|durée|duraci")
_ZONE_NAME = re.compile(r"(?i)(^|[^a-z])(tz|utc|gmt)|zone")
_TIME_ZONE_NAME = re.compile(r"(?i)tz(_cd)?$|time.?zone")


def date_parts(names: list[str]) -> dict[str, int]:
    """Return the place of each part among neighbouring columns, if they make a date."""
    found: dict[str, int] = {}
    for place, name in enumerate(names):
        allowed = (
            p
            for p in _NAMES
            if p not in found and {"minute": "hour", "second": "minute"}.get(p, p) in (p, *found)
        )
        word = name_and_unit(name)[0].lstrip("#")
        part = next((part for part in allowed if re.fullmatch(_NAMES[part], word)), None)
        if part:
            found[part] = place
        elif found:
            break
    has_day = "ordinal" in found or {"month", "day"} <= found.keys()
    is_monthly = found.keys() == {"year", "month"}
    return found if "year" in found and (has_day or is_monthly) else {}


def joined_parts(columns: list[Column], parts: dict[str, Column]) -> list[Column]:
    """Return the columns with the parts joined, if every row then has a time that exists."""
    values = {part: _numbers(column.values) for part, column in parts.items()}
    if any(one is None or not np.isfinite(one).all() for one in values.values()):
        return columns
    if "clock" not in values and "minute" not in values and _is_hhmm(values.get("hour")):
        values["clock"] = values["hour"]
    if "clock" in values:
        values["hour"], values["minute"] = np.divmod(values["clock"], 100)
    year, month, day, ordinal = (
        np.asarray(values.get(p, 1)).astype(np.int64) for p in ("year", "month", "day", "ordinal")
    )
    dates = (
        civil_dates(full_years(year), month, day)
        if "month" in values
        else civil_dates(full_years(year), month, day) + (ordinal - 1)
    )
    is_whole = all((values[p] % 1 == 0).all() for p in values.keys() - _SECONDS.keys())
    if np.isnat(dates).any() or not is_whole or (clock := _clock(values)) is None:
        return columns
    first = min(parts.values(), key=lambda column: column.place)
    time = Column(
        "time" if "hour" in values else "date", dates.astype("M8[us]") + clock, first.place
    )
    return [time if c is first else c for c in columns if c is first or c not in parts.values()]


def _numbers(values: Any) -> Any:
    if values.dtype.kind != "O":
        return values if values.dtype.kind in "iuf" else None
    cells = pc.utf8_trim_whitespace(pa.array(values, pa.string()))
    if (padded := numbers.plain_numbers(cells)) is not None:
        return padded
    starts = pc.utf8_slice_codeunits(pc.utf8_lower(cells), 0, 3)
    return as_numpy(pc.index_in(starts, pa.array(MONTHS))) + 1


def _clock(values: dict[str, Any]) -> Any:
    used = [part for part in _SECONDS if part in values]
    if not all(((values[part] >= 0) & (values[part] <= _MOST[part])).all() for part in used):
        return None
    return np.rint(sum(values[part] * _SECONDS[part] * 1e6 for part in used)).astype("m8[us]")


def _is_hhmm(values: Any) -> bool:
    """Whether they can only be times such as 930 and 1000, and not hours or a count of minutes."""
    if values is None or not len(values) or not values.max() >= 100:
        return False
    hours, minutes = np.divmod(values, 100)
    return bool(((hours >= 0) & (hours <= 24) & (minutes < 60) & (minutes % 1 == 0)).all())


def joined_rest(time: Column, after: list[tuple[Column, Cells]]) -> tuple[Column, list[int]]:
    """Return the time with the clock and zone that the next columns give, and their places."""
    if time.values.dtype.kind != "M":
        return time, []
    headers = [time.name]
    taken = []
    is_days = time.utc_offset is None and _holds_only_days(time.values)
    if is_days and after:
        clock, count = _time_of_day(after, time.values)
        if count:
            time = replace(time, values=time.values + clock)
            headers += [column.name for column, _ in after[:count]]
            taken = [column.place for column, _ in after[:count]]
            after = after[count:]
    if time.utc_offset is not None:
        return time, taken
    if after and (zones := _zones(*after[0])):
        zoned = in_zones(time.values, *zones)
        return replace(time, **zoned._asdict()), [*taken, after[0][0].place]
    name = next(filter(None, map(zone_in_header, headers)), None)
    if name and (taken or not is_days):
        zoned = in_zones(time.values, [name], np.zeros(len(time.values), int))
        return replace(time, **zoned._asdict()), taken
    if is_days and not taken:
        time = replace(time, unread_clock=_unread_clock(time.values, after))
    return time, taken


def _holds_only_days(dates: Any) -> bool:
    return bool((dates == dates.astype("M8[D]"))[~np.isnat(dates)].all())


def _unread_clock(days: Any, after: list[tuple[Column, Cells]]) -> str:
    """Return the label of the column that likeliest tells the rows of one day apart."""
    same_day = days[1:] == days[:-1]
    if not same_day.any() or not after:
        return ""
    for column, cells in after:
        values = numbers.plain_numbers(pc.utf8_trim_whitespace(cells))
        if values is not None and (np.diff(values)[same_day] > 0).all():
            return column.label
    return after[0][0].label


def _time_of_day(after: list[tuple[Column, Cells]], days: Any) -> tuple[Any, int]:
    """Return the time of day that the next columns give, and how many of them give it."""
    name = after[0][0].name
    if _LENGTH_OF_TIME.search(name):
        return None, 0
    if (clock := parse_clock(numbers.without_missing(after[0][1]))) is not None:
        return clock, 1
    digits = pc.utf8_trim_whitespace(after[0][1])
    # One row a day with a column "hour" is more likely a measurement.
    days_repeat = bool((days[1:] == days[:-1]).any())
    if (clock := _clock_in_digits(name, digits, days_repeat)) is not None:
        return clock, 1
    parts = {}
    for part, (column, cells) in zip(_SECONDS, after, strict=False):
        values = numbers.plain_numbers(pc.utf8_trim_whitespace(cells))
        if values is None or not re.fullmatch(_NAMES[part], name_and_unit(column.name)[0]):
            break
        parts[part] = values
    clock = _clock(parts) if parts and days_repeat else None
    return clock, 0 if clock is None else len(parts)


def _clock_in_digits(name: str, cells: Cells, days_repeat: bool) -> Any:
    """Return the times of day that one column gives as 930, 0930, 093000 or a count of minutes."""
    values = numbers.plain_numbers(cells)
    if values is None or name_and_unit(name)[1]:
        return None
    if _MINUTE_OF_DAY.fullmatch(name):
        return _clock(dict(zip(("hour", "minute"), np.divmod(values, 60), strict=True)))
    is_said = bool(re.search(rf"(?i)\b(?:{_NAMES['clock']})\b", name))
    is_clock = bool(_CLOCK_NAME.search(name) or zone_in_header(name))
    is_padded = is_clock and numbers.holds_identifiers(cells)
    if "hhmmss" in name.lower() or (is_padded and numbers.matches(cells, r"\d{6}").all()):
        return _clock(
            {"hour": values // 10000, "minute": values // 100 % 100, "second": values % 100}
        )
    is_evident = is_padded and numbers.matches(cells, r"\d{4}").all()
    if is_said or is_evident or (is_clock and days_repeat and _is_hhmm(values)):
        return _clock({"hour": values // 100, "minute": values % 100})
    return None


def _zones(column: Column, cells: Cells) -> tuple[list[str], Any] | None:
    """Return the zones that the column names, and each row's; None if it is not about zones."""
    is_named = bool(_ZONE_NAME.search(column.name))
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    if not len(cells) or len(pc.unique(cells[:999])) > _MOST_ZONES:
        return None
    zones = cells.dictionary_encode()
    names = zones.dictionary.to_pylist()
    unknown = [
        name
        for name in names
        if parse_zone(name) is None
        or is_ambiguous(name, names)
        or (not is_named and re.fullmatch(r"[-+]\d+", name))
    ]
    # Under another name, one word such as EST may be a mark of quality.
    is_evident = is_named or len(names) > 1 or not names[0].isalpha() or names[0] in ("utc", "gmt")
    if not unknown and (is_evident or (not column.name and names != ["z"])):
        return names, as_numpy(zones.indices)
    has_zones = any(name not in (*unknown, *ALSO_WORDS) for name in names)
    is_surely_zones = has_zones or _TIME_ZONE_NAME.search(column.name)
    if is_named and len(names) > 1 and is_surely_zones:
        raise FormatError(
            f"the zone {unknown[0].upper()!r} in column {column.label} is unknown or has several "
            "meanings; write it as +01:00 or Europe/Paris, or give --coordinate none"
        )
    return None

"""One time from several columns: the parts of a date, a time of day, and a time zone."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from voxwave.core.columns import Column, civil_dates
from voxwave.data.tabulating import name_and_unit
from voxwave.formats.text import numbers
from voxwave.formats.text.dates import full_years, parse_clock, zone_minutes
from voxwave.formats.text.numbers import Cells, as_numpy
from voxwave.formats.text.spelling import MONTHS

# "mm" is a month first, and a minute once there is an hour.
_NAMES = {
    "year": "year|yr|yy|yyyy",
    "month": "month|mon|mo|mm|mnth",
    "day": "day|dd|dy|da",
    "ordinal": "doy|jday|yday|day.?of.?year|julian.?day",
    "hour": "hour|hr|hh",
    "minute": "minute|min|mn|mi|mm",
    "second": "second|sec|ss",
    "clock": "hhmm|hrmn",
}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_MOST = {"hour": 24, "minute": 59, "second": 60.999}
_HOURS_AHEAD = {
    "z utc gmt ut wet": 0, "bst west cet met mez": 1, "cest mest mesz eet": 2, "eest msk": 3,
    "jst kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13, "adt": -3, "ast edt": -4,
    "est cdt": -5, "cst mdt": -6, "mst pdt": -7, "pst akdt": -8, "akst": -9, "hst": -10,
}  # fmt: skip
_ZONES = {name: 60 * hours for names, hours in _HOURS_AHEAD.items() for name in names.split()}
_LENGTH_OF_TIME = re.compile(r"(?i)duration|elapsed|length|dauer|durée|duraci")
_ZONE_NAME = re.compile(r"(?i)(^|[^a-z])(tz|utc|gmt)|zone")


def date_parts(names: list[str]) -> dict[str, int]:
    """The place of each part among neighbouring columns; empty unless they make a date."""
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
    """As they are, unless every row has a time that exists."""
    values = {part: _numbers(column.values) for part, column in parts.items()}
    if any(one is None or not np.isfinite(one).all() for one in values.values()):
        return columns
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
    starts = pc.utf8_slice_codeunits(pc.utf8_lower(pa.array(values, pa.string())), 0, 3)
    return as_numpy(pc.index_in(starts, pa.array(MONTHS))) + 1


def _clock(values: dict[str, Any]) -> Any:
    used = [part for part in _SECONDS if part in values]
    if not all(((values[part] >= 0) & (values[part] <= _MOST[part])).all() for part in used):
        return None
    return np.rint(sum(values[part] * _SECONDS[part] * 1e6 for part in used)).astype("m8[us]")


def joined_rest(
    time: Column, after: list[tuple[Column, Cells]], notes: list[str]
) -> tuple[Column, list[int]]:
    """With the time of day and the zone that the next columns give; and the places of those."""
    values, taken = time.values, []
    if values.dtype.kind != "M" or not after:
        return time, []
    if (values == values.astype("M8[D]"))[~np.isnat(values)].all():
        clock, count = _time_of_day(after, values)
        if count:
            values, taken, after = (
                values + clock,
                [column.place for column, _ in after[:count]],
                after[count:],
            )
    offset = time.utc_offset
    if after and offset is None and (minutes := _zones(*after[0], notes)) is not None:
        values, shared = values - minutes.astype("m8[m]"), set(minutes.tolist())
        offset, taken = shared.pop() if len(shared) == 1 else 0, [*taken, after[0][0].place]
    return replace(time, values=values, utc_offset=offset), taken


def _time_of_day(after: list[tuple[Column, Cells]], days: Any) -> tuple[Any, int]:
    """And how many columns give it."""
    if _LENGTH_OF_TIME.search(after[0][0].name):
        return None, 0
    if (clock := parse_clock(numbers.without_missing(after[0][1]))) is not None:
        return clock, 1
    parts = {}
    for part, (column, cells) in zip(_SECONDS, after, strict=False):
        values = numbers.plain_numbers(pc.utf8_trim_whitespace(cells))
        if values is None or not re.fullmatch(_NAMES[part], name_and_unit(column.name)[0]):
            break
        parts[part] = values
    # One row a day with a column "hour" is more likely a measurement.
    clock = _clock(parts) if parts and (days[1:] == days[:-1]).any() else None
    return clock, 0 if clock is None else len(parts)


def _zones(column: Column, cells: Cells, notes: list[str]) -> Any:
    """The minutes that each row is ahead of UTC; None if that is not what the column says."""
    is_named = bool(_ZONE_NAME.search(column.name))
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    if not len(cells) or len(pc.unique(cells[:999])) > len(_ZONES):
        return None
    zones = cells.dictionary_encode()
    names = zones.dictionary.to_pylist()
    offsets = r"(?:utc|gmt)?([-+]\d\d?(?::?\d\d)?)" if is_named else r"(?:utc|gmt)?([-+]\d\d:\d\d)"
    minutes = [
        zone_minutes(re.sub(r"^(.)(\d(:|$))", r"\g<1>0\2", match[1]))
        if (match := re.fullmatch(offsets, name))
        else _ZONES.get(name)
        for name in names
    ]
    # Under another name, one word such as EST may be a mark of quality.
    is_evident = is_named or names[1:] or not names[0].isalpha() or names[0] in ("utc", "gmt")
    if None not in minutes and (is_evident or (not column.name and names != ["z"])):
        return np.array(minutes)[as_numpy(zones.indices)]
    if is_named and names[1:] and (set(minutes) != {None} or "/" in names[0]):
        unknown = names[minutes.index(None)].upper()
        notes.append(
            f"the zone {unknown!r} in column {column.label} is unknown, so no zone is applied; "
            "write offsets such as +01:00"
        )
    return None

"""The time zones that cells and headers name, and local times in them as UTC."""

import re
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.zones import Zone, named_zone, zone_of_rows
from voxwave.io.formats.text.numbers import BadCell
from voxwave.io.formats.text.spelling import ZONE_MINUTES

_OFFSET = re.compile(r"(?:utc|gmt)? ?([-+])(\d\d?)(?::?(\d\d))?")
_IN_HEADER = re.compile(r"(?:UTC|GMT) ?[-+]\d\d?(?::?\d\d)?|(?:[A-Z][A-Za-z_]+/)+[\w+-]+|[A-Za-z]+")
# Each of these stands for several zones, unless its summer or winter time is there too.
_PARTNERS = {"cst": "cdt", "bst": "gmt", "ast": "adt"}
#: Zones whose letters more often mean something else.
ALSO_WORDS = ("z", "ut", "met", "wet", "west")


class Zoned(NamedTuple):
    """Times with their offset and zone, as the fields of the same names in a ``Column``."""

    values: Any
    utc_offset: int | None = None
    zone: Zone | None = None


def parse_zone(name: str) -> int | Zone | None:
    """Return a fixed zone as minutes ahead of UTC, or a named one, or None if it is neither."""
    if match := _OFFSET.fullmatch(name.lower()):
        return (60 * int(match[2]) + int(match[3] or 0)) * (-1 if match[1] == "-" else 1)
    return ZONE_MINUTES.get(name.lower(), named_zone(name))


def is_ambiguous(name: str, others: list[str]) -> bool:
    return name in _PARTNERS and _PARTNERS[name] not in others


def zone_in_header(header: str) -> str | None:
    """Return the zone in a name such as "Date Time, GMT-05:00", "time_utc" or "MST"."""
    for word in _IN_HEADER.findall(header):
        name: str = word.lower()
        is_word = word.isalpha() and name != "utc" and (not word.isupper() or name in ALSO_WORDS)
        if not is_word and not is_ambiguous(name, []) and parse_zone(name) is not None:
            return name
    return None


def in_zones(local: Any, names: list[str], indices: Any) -> Zoned:
    """Return local times as UTC. ``indices`` gives each row's zone among the ``names``."""
    zones = [parse_zone(name) for name in names]
    offsets = np.zeros(len(local), "m8[s]")
    for index, zone in enumerate(zones):
        rows = np.flatnonzero((indices == index) & ~np.isnat(local))
        if isinstance(zone, Zone):
            offsets[rows] = local[rows] - _instants(local[rows], zone, rows)
        elif zone is not None:
            offsets[rows] = np.timedelta64(zone, "m")
    known = {zone for zone in zones if zone is not None}
    only = known.pop() if len(known) == 1 else None
    instants = local - offsets
    return Zoned(
        instants, *zone_of_rows(instants, offsets, only if isinstance(only, Zone) else None)
    )


def _instants(local: Any, zone: Zone, rows: Any) -> Any:
    """The order of the rows tells the two passes through a repeated hour apart."""
    first, last = zone.instants(local)
    remedy = "write its offset, as in +01:00, or give --coordinate none"
    is_skipped = first + zone.offsets(first) != local
    if is_skipped.any():
        raise BadCell(int(rows[is_skipped.argmax()]), f"is skipped as the clocks change; {remedy}")
    repeated = np.flatnonzero(first != last)
    if len(local) and local[0] > local[-1]:
        repeated = repeated[::-1]
    # An hour may straddle midnight in UTC, but it never does on the clocks.
    days = local[repeated].astype("M8[D]")
    for day in np.unique(days):
        hour = repeated[days == day]
        second_pass = _start_of_second_pass(local[hour])
        if second_pass is None:
            raise BadCell(int(rows[hour[0]]), f"comes twice as the clocks change; {remedy}")
        first[hour[second_pass:]] = last[hour[second_pass:]]
    return first


def _start_of_second_pass(times: Any) -> int | None:
    steps_back = np.flatnonzero(times[1:] < times[:-1])
    if len(steps_back) == 1:
        return int(steps_back[0]) + 1
    is_hourly = (times == times[0]).all() and len(times) % 2 == 0
    return len(times) // 2 if is_hourly else None

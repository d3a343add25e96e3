"""Time zones whose clocks change. Dates are held in UTC, and a zone says what the clocks show."""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

_DAY = np.timedelta64(1, "D")
# Clocks change by an hour at most, and stay so for weeks. Other changes are changes of place.
_MOST_MINUTES = 60
_LEAST_BETWEEN_CHANGES = np.timedelta64(14, "D")


class Zone(ABC):
    @abstractmethod
    def offsets(self, instants: Any) -> Any:
        """Return how far the clocks are ahead of UTC at each instant, as timedelta64."""

    def instants(self, local: Any) -> tuple[Any, Any]:
        """Return the first and the last instant at which the clocks show each time.

        They differ in an hour that is repeated. A time that is skipped gets the instant that it
        would have been without the change.
        """
        before = self.offsets(local - _DAY)
        after = self.offsets(local + _DAY)
        early = local - before
        late = local - after
        is_early = self.offsets(early) == before
        is_late = self.offsets(late) == after
        return np.where(is_early | ~is_late, early, late), np.where(is_late, late, early)


@dataclass(frozen=True)
class NamedZone(Zone):
    #: As in the IANA database, such as Europe/Paris.
    name: str

    def offsets(self, instants: Any) -> Any:
        import pyarrow as pa  # slow to import
        import pyarrow.compute as pc

        seconds = np.where(np.isnat(instants), np.datetime64(0, "s"), instants.astype("M8[s]"))
        local = pc.local_timestamp(pa.array(seconds).cast(pa.timestamp("s", self.name)))
        return local.to_numpy(zero_copy_only=False) - seconds


@dataclass(frozen=True)
class ObservedZone(Zone):
    """A zone that is known only by the offsets that a table's rows give."""

    #: When the clocks change, in seconds since 1970.
    changes: tuple[int, ...]
    #: The offset before the first change, and after each.
    minutes: tuple[int, ...]

    def offsets(self, instants: Any) -> Any:
        seconds = instants.astype("M8[s]").astype(np.int64)
        return np.array(self.minutes, "m8[m]")[np.searchsorted(self.changes, seconds, "right")]


def named_zone(name: str) -> NamedZone | None:
    """Return the zone of a name such as Europe/Paris, in any case, if there is one."""
    known = _zone_names().get(name.lower()) if "/" in name else None
    return NamedZone(known) if known else None


@functools.cache
def _zone_names() -> dict[str, str]:
    import zoneinfo

    return {name.lower(): name for name in zoneinfo.available_timezones()}


def zone_of_rows(instants: Any, offsets: Any, named: Zone | None = None) -> tuple[int, Zone | None]:
    """Return a column's ``utc_offset`` and ``zone``. Rows from several places are shown in UTC."""
    is_present = ~np.isnat(instants)
    instants = instants[is_present]
    minutes = offsets[is_present].astype("m8[m]").astype(np.int64)
    if not len(minutes) or minutes.min() == minutes.max():
        return int(minutes[0]) if len(minutes) else 0, named
    if named or np.ptp(minutes) > _MOST_MINUTES:
        return 0, named
    order = np.argsort(instants, kind="stable")
    instants = instants[order].astype("M8[s]")
    minutes = minutes[order]
    last = np.flatnonzero(np.diff(minutes))
    gaps = instants[last + 1] - instants[last]
    # The rows do not tell when between them the clocks changed.
    changes = instants[last + 1] - gaps // 2
    if not gaps.astype(np.int64).all() or (np.diff(changes) < _LEAST_BETWEEN_CHANGES).any():
        return 0, None
    after = minutes[last + 1].tolist()
    return 0, ObservedZone(tuple(changes.astype(np.int64).tolist()), (int(minutes[0]), *after))


def offset_text(minutes: int) -> str:
    hours, rest = divmod(abs(minutes), 60)
    return f"{'-' if minutes < 0 else '+'}{hours:02}:{rest:02}"

"""What ``--slice`` takes of one axis: by index, by position, by date or by name."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.axes import PerAxis
from voxwave.core.columns import Column
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.units import Quantity, parse_quantity

# In samples: a bound this near to one is on it.
_TOLERANCE = 1e-6


class Between(NamedTuple):
    """Positions on a table's coordinate, as typed. The second is left out."""

    low: str
    high: str


#: An index, a position or a name, which drops its axis; or start, stop and step.
Cut = int | Quantity | str | Between | tuple[int | Quantity | None, ...]


def parse_slice(given: Any) -> PerAxis[Cut]:
    """Read "c=0,z=10:20", or a mapping of axes to indices and slices."""
    cuts = PerAxis.parse("slice", given, _parse_cut)
    if cuts.keys is None:
        raise ParameterError(f"a slice names its axes, as in c=0,z=10:20, not {given}")
    for key, cut in zip(cuts.keys, cuts.values, strict=True):
        if isinstance(cut, str) and key not in ("c", "s"):
            raise ParameterError(
                f"{cut!r} is not an index, START:STOP, or START:STOP:STEP with STEP > 0; bounds "
                f"may be lengths, as in 2um:5um, and dates go as FROM..TO"
            )
    return cuts


def _parse_cut(given: Any) -> Cut:
    if isinstance(given, str) and ".." in given:
        return Between(*map(str.strip, given.split("..", 1)))
    parts = (
        [given.start, given.stop, given.step] if isinstance(given, slice) else str(given).split(":")
    )
    with suppress(ValueError):
        cut = tuple(None if part in (None, "") else _bound(part) for part in parts)
        if len(cut) == 1 and cut[0] is not None:
            return cut[0]
        if len(cut) == 2 or (
            len(cut) == 3 and (cut[2] is None or (isinstance(cut[2], int) and cut[2] > 0))
        ):
            return cut
    return str(given)


def _bound(given: Any) -> int | Quantity:
    with suppress(ValueError, TypeError):
        return int(given)
    if not (length := parse_quantity(given)).unit or not np.isfinite(length.value):
        raise ValueError
    return length


def drops_axis(cut: Cut) -> bool:
    return isinstance(cut, int | Quantity | str)


def span_of(cut: Cut, full: Description, axis: int) -> range:
    length = full.shape[axis]
    if isinstance(cut, Between):
        span = _between(cut, full, axis)
    elif isinstance(cut, Quantity):
        index = round(_index(cut, full, axis))
        span = range(index, index + 1) if 0 <= index < length else range(0)
    elif isinstance(cut, int | str):
        index = full.channel(cut) if isinstance(cut, str) else cut
        span = range(index % length, index % length + 1) if -length <= index < length else range(0)
    else:
        ends = (
            max(int(np.ceil(_index(one, full, axis) - _TOLERANCE)), 0)
            if isinstance(one, Quantity)
            else one
            for one in cut
        )
        span = range(length)[slice(*ends)]
    if not span and (length or drops_axis(cut)):
        own, step = full.coordinate(axis), full.spacing[axis]
        ends_shown = (
            own.values[[0, -1]]
            if own and length
            else [0, Quantity((length - 1) * step.value, step.unit)]
            if step
            else None
        )
        extent = "" if ends_shown is None else f", from {ends_shown[0]} to {ends_shown[1]}"
        raise ShapeError(
            f"--slice takes nothing from axis {full.names[axis]}, whose indices are "
            f"0:{length}{extent}"
        )
    return span


def _index(position: Quantity, full: Description, axis: int) -> float:
    """With a fraction. A coordinate of dates counts from its first row."""
    if not (own := full.coordinate(axis)) or not len(own.values):
        index = position.value / full.step_in(position, axis)
        return index + full.shape[axis] * (index < 0)
    values = _rising(own)
    if own.holds_times:
        values = (values - values[0]) / np.timedelta64(1, "s")
    at = position.to(own.unit_for(position.unit))
    rows = np.arange(len(values))
    return float(np.interp(at, values.astype(float), rows, -1, len(values)))


def _between(cut: Between, full: Description, axis: int) -> range:
    from voxwave.formats.side_files import listed_positions  # which imports this module

    if not (own := full.coordinate(axis)):
        raise ShapeError(
            f"FROM..TO is for a table's coordinate; for axis {full.names[axis]}, write START:STOP"
        )
    ends = []
    for text, default in (cut.low, 0), (cut.high, len(own.values)):
        given = listed_positions(text, None) if text else None
        if text and (
            given is None
            or given.values.dtype.kind != (own.values.dtype.kind if own.holds_times else "f")
        ):
            raise ShapeError(
                f"{text!r} is no position on the coordinate {own.label}, which starts at "
                f"{own.values[0]}"
            )
        if given is None:
            ends.append(default)
            continue
        at: Any = (
            Quantity(float(given.values[0]), given.unit).to(own.unit_for(given.unit))
            if given.unit
            else given.values[0]
        )
        # Without a zone, it is in the coordinate's.
        if given.utc_offset is None and (own.zone or own.utc_offset):
            at = own.from_local(at)
        ends.append(int(np.count_nonzero(_rising(own) < at)))
    return range(*ends)


def _rising(own: Column) -> Any:
    if not (own.values[1:] >= own.values[:-1]).all():
        raise ShapeError(
            f"the coordinate {own.label} does not rise, so give --slice in rows, or sort them with "
            f"interp"
        )
    return own.values

"""What ``--slice`` takes of one axis: by index, by position, by date or by name."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.axes import PerAxis
from voxwave.core.columns import FREQUENCY, LONGITUDES, Column
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.units import Quantity, parse_number, parse_quantity

# In samples: a bound this near to one is on it.
_TOLERANCE = 1e-6
_HERTZ = re.compile(r"(?i)(.*?)\s*(k?)hz")
_LISTED_INDICES = re.compile(r"(\w)=(\d+),(?:\d+,)*(\d+)(?:,\w=.*)?$")
_LISTED_CHANNELS = re.compile(r"(?:^|,)[cs]=([^,=:]+(?:,[^,=:]+)+)(?=,|$)", re.IGNORECASE)


class Between(NamedTuple):
    """Positions on a coordinate or distances on a grid, as typed. The second is left out."""

    low: str
    high: str


#: An index, a position or a name, which drops its axis; or start, stop and step.
Cut = int | Quantity | str | Between | tuple[int | Quantity | None, ...]


def parse_slice(given: Any) -> PerAxis[Cut]:
    """Read "c=0,z=10:20", or a mapping of axes to indices and slices."""
    if isinstance(given, str) and (listed := _LISTED_CHANNELS.search(given)):
        raise ParameterError(
            f"--slice takes one index or one range of an axis; for several channels, give "
            f"--columns {listed[1]}"
        )
    if isinstance(given, str) and (listed := _LISTED_INDICES.search(given)):
        low, high = sorted(map(int, listed.groups()[1:]))
        raise ParameterError(
            f"--slice takes one index or one range of an axis, as in {listed[1]}={low}:{high + 1}"
        )
    cuts = PerAxis.parse("slice", given, _parse_cut)
    if cuts.keys is None:
        raise ParameterError(f"a slice names its axes, as in c=0,z=10:20, not {given}")
    for key, cut in zip(cuts.keys, cuts.values, strict=True):
        if isinstance(cut, str) and key not in ("c", "s") and not _HERTZ.fullmatch(cut):
            raise ParameterError(
                f"{cut!r} is not an index, START:STOP, or START:STOP:STEP with STEP > 0; bounds "
                f"may be lengths, as in 2um:5um, and dates go as FROM..TO"
            )
    return cuts


def _parse_cut(given: Any) -> Cut:
    if isinstance(given, str) and ".." in given:
        return Between(*map(str.strip, given.split("..", 1)))
    if isinstance(given, str) and given.count(":") == 1 and "hz" in given.lower():
        return Between(*map(str.strip, given.split(":")))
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
    own = _listed(full, axis)
    if isinstance(cut, Between):
        for text in filter(_HERTZ.fullmatch, cut):
            _frequency(text, own, full.names[axis])
        span = _between(cut, own, full.names[axis]) if own else _distances(cut, full, axis)
    elif isinstance(cut, str) and axis != full.channel_axis and _HERTZ.fullmatch(cut):
        hertz = _frequency(cut, own, full.names[axis])
        assert own
        span = _nearest(own.values, hertz)
    elif own and isinstance(cut, Quantity):
        _require_order(own)
        values, at = _measured(own, cut, full.names[axis])
        span = _nearest(values, _on_globe(own, full.names[axis], at, at)[0])
    elif isinstance(cut, Quantity):
        index = round(_index(cut, full, axis))
        span = range(index, index + 1) if 0 <= index < length else range(0)
    elif isinstance(cut, int | str):
        index = full.channel(cut) if isinstance(cut, str) else cut
        span = range(index % length, index % length + 1) if -length <= index < length else range(0)
    elif own and any(isinstance(one, Quantity) for one in cut):
        span = _positions(cut, own, full.names[axis])
    else:
        ends = (_first_from(one, full, axis) if isinstance(one, Quantity) else one for one in cut)
        span = range(length)[slice(*ends)]
    if not span and (length or drops_axis(cut)):
        raise ShapeError(
            f"--slice takes nothing from axis {full.names[axis]}, whose indices are "
            f"0 to {length - 1}{_extent(full, axis)}"
        )
    return span


def _listed(full: Description, axis: int) -> Column | None:
    """Return the coordinate in which bounds are positions, if the axis has one."""
    own = full.coordinate(axis)
    return own if own and len(own.values) and own.values.dtype.kind in "iufmM" else None


def _extent(full: Description, axis: int) -> str:
    length = full.shape[axis]
    step = full.spacing[axis]
    if own := _listed(full, axis):
        ends = own.between_rows([0, length - 1])
        assert ends
        shown = ends.as_dates()
        return f", from {shown.values[0]}{shown.unit} to {shown.values[1]}{shown.unit}"
    if step is None:
        return ""
    return f", from 0 to {Quantity((length - 1) * step.value, step.unit)} after its first sample"


def _index(distance: Quantity, full: Description, axis: int) -> float:
    """Return it with a fraction. A negative distance counts from the end."""
    index = distance.value / full.step_in(distance, axis)
    return index + full.shape[axis] * (index < 0)


def _first_from(distance: Quantity, full: Description, axis: int) -> int:
    return max(int(np.ceil(_index(distance, full, axis) - _TOLERANCE)), 0)


def _distances(cut: Between, full: Description, axis: int) -> range:
    """On a grid, a bare number is in the unit of its spacing."""
    step = full.spacing[axis]
    if step is None:
        raise ShapeError(
            f"FROM..TO needs a coordinate or a spacing; for axis {full.names[axis]}, write "
            "START:STOP"
        )
    ends = []
    for text in cut:
        given = parse_quantity(text) if text else None
        ends.append(given and _first_from(given._replace(unit=given.unit or step.unit), full, axis))
    return range(full.shape[axis])[slice(*ends)]


def _measured(own: Column, given: Quantity, name: str) -> tuple[Any, float]:
    """Return the positions and a length on one scale. Dates count from their first row."""
    values = own.values
    if own.holds_times:
        return abs(values - values[0]) / np.timedelta64(1, "s"), given.to("s")
    if own.assumed_step and not own.unit:
        return np.arange(len(values)) * own.assumed_step.to(given.unit), given.value
    at = given.to(own.unit_for(given.unit, name, f"bare numbers as {name}=FROM..TO"))
    return abs(values.astype(float) - float(values[0])) if own.calendar else values, at


def _nearest(values: Any, at: float) -> range:
    """Return no sample for a position beyond the ends."""
    distances = np.abs(values.astype(float) - at)
    is_inside = values.min() <= at <= values.max() or distances.min() <= _rounding(values, at)
    index = int(distances.argmin())
    return range(index, index + int(is_inside))


def _on_globe(own: Column, name: str, start: Any, stop: Any) -> tuple[Any, Any]:
    """Count longitudes as the file does, from 0 or from −180. Other bounds stay as they are."""
    if own.name.strip().lower() not in LONGITUDES or own.holds_times or None in (start, stop):
        return start, stop
    west, east = float(own.values.min()), float(own.values.max())
    low, high = sorted((start, stop))
    turns = [turn for turn in (0, -360, 360) if low + turn <= east and high + turn >= west]
    # A range leaves out its end, so one that only touches the first longitude takes nothing.
    turns = [turn for turn in turns if high + turn > west or low == high]
    if high - low >= 360 and len(turns) > 1:
        return None, None
    if len(turns) > 1 and not west <= low <= high <= east:
        parts = f"{name}={low + max(turns):g}.. and {name}=..{high + min(turns):g}"
        raise ShapeError(
            f"the longitudes run from {west:g} to {east:g}, and this range crosses their end; cut "
            f"its two parts, {parts}, or resample with interp --like"
        )
    turn = turns[0] if turns else 0
    return start + turn, stop + turn


def _positions(cut: tuple[int | Quantity | None, ...], own: Column, name: str) -> range:
    """Return the span of START:STOP:STEP, of which one bound at least has a unit."""
    _require_order(own)
    start, stop, step = (*cut, None)[:3]
    ends: list[Any] = [None, None]
    for side, bound in enumerate((start, stop)):
        if isinstance(bound, Quantity):
            values, ends[side] = _measured(own, bound, name)
    indices = [bound if isinstance(bound, int) else None for bound in (start, stop)]
    if indices != [None, None] and values[-1] < values[0]:
        raise ShapeError(
            f"the coordinate {own.label} falls, so give both bounds a unit, or neither"
        )
    inside = _within(values, *_on_globe(own, name, *ends))
    allowed = range(len(values))[slice(*indices)]
    assert not isinstance(step, Quantity)
    return range(max(inside.start, allowed.start), min(inside.stop, allowed.stop), step or 1)


def _between(cut: Between, own: Column, name: str) -> range:
    _require_order(own)
    values = own.values
    ends = []
    for text in cut:
        at = _position(text, own) if text else None
        if isinstance(at, Quantity):
            values, at = _measured(own, at, name)
        ends.append(at)
    return _within(values, *_on_globe(own, name, *ends))


def _position(text: str, own: Column) -> Any:
    """Return a bound as the coordinate holds it, or as a length if it has a unit."""
    # Dates are parsed by the text format, which is loaded after the options.
    from voxwave.io.positions import listed_positions

    if own.calendar:
        return float(own.calendar.numbers(text))
    if (hertz := _in_hertz(text, own)) is not None:
        return hertz
    given = listed_positions(text, None)
    if given is None or given.values.dtype.kind != (
        own.values.dtype.kind if own.holds_times else "f"
    ):
        raise ShapeError(
            f"{text!r} is no position on the coordinate {own.label}, which starts at "
            f"{own.values[0]}; write the bounds like that"
        )
    if given.unit:
        return Quantity(float(given.values[0]), given.unit)
    # Without a zone, it is in the coordinate's.
    if given.utc_offset is None and (own.zone or own.utc_offset):
        return own.from_local(given.values[0])
    return given.values[0]


def _frequency(text: str, own: Column | None, name: str) -> float:
    if not own or (hertz := _in_hertz(text, own)) is None:
        raise ShapeError(
            f"axis {name} has no frequencies in Hz, so {text} is no position on it; filter "
            "--bandpass keeps a band of a signal, and fft gives its spectrum"
        )
    return hertz


def _in_hertz(text: str, own: Column) -> float | None:
    """Return a frequency such as 8Hz, if that is the coordinate's unit."""
    match = _HERTZ.fullmatch(text)
    number = parse_number(match[1]) if match else None
    if not match or not isinstance(number, int | float):
        return None
    names_hertz = dict(own.attributes).get("units") == "Hz" or re.search(r"[(\[_ ]Hz\b", own.name)
    # Our own tables leave Hz unsaid. Cycles a sample, which they leave unsaid too, end at 0.5.
    if not (names_hertz or (own.name == FREQUENCY and np.abs(own.values).max() > 0.5)):
        return None
    return number * (1000.0 if match[2] else 1.0)


def _within(values: Any, start: Any, stop: Any) -> range:
    """Return the samples from one position up to another, which is left out.

    On an axis that falls, the two may also come in the file's order.
    """
    is_downwards = values[-1] < values[0] and None not in (start, stop) and stop < start
    inside = np.ones(len(values), bool)
    for bound, is_start in (start, True), (stop, False):
        if bound is None:
            continue
        is_reached = values <= bound if is_downwards else values >= bound
        if values.dtype.kind == "f":
            is_reached |= np.abs(values - np.float64(bound)) <= _rounding(values, bound)
        inside &= is_reached == is_start
    rows = np.flatnonzero(inside)
    return range(rows[0], rows[-1] + 1) if len(rows) else range(0)


def _rounding(values: Any, at: float) -> float:
    """Return how far a stored position may lie from the number that it stands for."""
    if values.dtype.kind != "f":
        return 0.0
    stored = 2 * float(np.finfo(values.dtype).eps) * abs(float(at))
    if len(values) < 2:
        return stored
    step = float(np.abs(np.diff(values)).min())
    return min(max(stored, _TOLERANCE * step), step / 4)


def _require_order(own: Column) -> None:
    values = own.values
    if not ((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all()):
        raise ShapeError(
            f"the coordinate {own.label} neither rises nor falls, so give --slice in indices, or "
            "sort it with interp"
        )

"""Where samples lie and what their values are, as the axes and captions of a picture say it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from voxwave.core.columns import Column
from voxwave.core.coordinates import Axis, Grid
from voxwave.core.description import Description
from voxwave.preview.view import as_text, unit_symbol

_TICKS = 5


class Abscissa(NamedTuple):
    label: str
    #: The positions of the samples with these indices.
    at: Callable[[Any], Any]


def own_abscissa(description: Description, axis: int) -> Abscissa:
    own = description.dimensions[axis]
    listed = description.coordinate(axis)
    name = _name(description, axis)
    if listed and listed.values.dtype.kind in "biufmM":
        if listed.calendar and _dates(listed, [0, -1]).dtype.kind == "M":
            return Abscissa(name, lambda index: _dates(listed, index))
        if listed.values.dtype.kind == "m":
            return Abscissa(name, lambda index: np.datetime64(0, "s") + listed.values[index])
        if listed.holds_times:
            return Abscissa(
                name, (listed.values if listed.utc_offset is None else listed.local).take
            )
        # A table's header names its unit itself.
        unit = "" if description.metadata.table else _unit(own)
        return Abscissa(_with_unit(name, unit), listed.values.take)
    if isinstance(grid := own.coordinate, Grid) and grid.unit:
        return Abscissa(_with_unit(name, _unit(own)), grid.at)
    return Abscissa("row" if description.metadata.table else "index", lambda index: index)


def value_label(description: Description) -> str:
    """Return the name and the unit of the values, as far as they are known."""
    return _with_unit(as_text(description.metadata.name), as_text(description.metadata.unit))


def has_positions(axis: Axis) -> bool:
    """Return whether its file says where its samples lie, and not only how far apart."""
    own = axis.coordinate
    if isinstance(own, Grid):
        return own.reference is not None and bool(own.unit and own.start)
    return own is not None


def is_mirrored(axis: Axis, runs_down: bool) -> bool:
    """Return whether it must be drawn backwards, for north to be up and east to the right."""
    own = axis.coordinate
    if own is None or not has_positions(axis):
        return False
    if isinstance(own, Grid):
        is_on_earth = own.is_on_map or own.unit == "deg"
    else:
        is_on_earth = own.unit in ("deg", "m", "km") and axis.letter in "YX"
    return is_on_earth and (axis.direction > 0) == runs_down


def place_of(description: Description, axis: int, index: int) -> str:
    """Return the words for one index of an axis, such as "z = 4" or "time = 2024-03-01"."""
    own = description.dimensions[axis]
    if not has_positions(own):
        return f"{description.names[axis]} = {index}"
    (text,) = _spelled(own, [index])
    is_dated = isinstance(own.coordinate, Column) and own.coordinate.calendar
    return f"{_name(description, axis)} = {text} {'' if is_dated else _unit(own)}".strip()


def ticks(description: Description, axis: int) -> tuple[Any, list[str], str]:
    """Return the indices of round positions, which may have fractions, their text, and a label."""
    own = description.dimensions[axis]
    length = description.shape[axis]
    listed = description.coordinate(axis)
    name = _name(description, axis)
    if listed and (listed.calendar or listed.values.dtype.kind not in "iuf"):
        indices = np.unique(np.linspace(0, length - 1, 3).round().astype(int))
        return indices, _spelled(own, indices), name
    label, at = own_abscissa(description, axis)
    indices = np.arange(length) if listed else np.array([0, length - 1])
    values = at(indices).astype(np.float64)[:: own.direction]
    if not (np.diff(values) > 0).all():
        indices = np.unique(np.linspace(0, length - 1, _TICKS).round().astype(int))
        return indices, _spelled(own, indices), label
    locator = MaxNLocator(_TICKS, steps=[1, 2, 3, 5, 10], integer=not own.coordinate)
    marks = np.asarray(locator.tick_values(values[0], values[-1]))
    marks = marks[(marks >= values[0]) & (marks <= values[-1])]
    places = np.interp(marks, values, indices[:: own.direction])
    return places, [f"{mark:.10g}" for mark in marks], label


def _spelled(axis: Axis, indices: Any) -> list[str]:
    own = axis.coordinate
    assert own
    if isinstance(own, Grid):
        values = own.at(indices)
    else:
        values = _dates(own, indices) if own.calendar else own.values[indices]
    if values.dtype.kind == "M":
        values = np.datetime_as_string(values, "auto")
    if values.dtype.kind in "iuf":
        return [f"{value:.7g}" for value in values]
    return [as_text(str(value).removesuffix("T00:00:00")) for value in values]


def _dates(listed: Column, indices: Any) -> Any:
    assert listed.calendar
    return listed.calendar.dates(listed.values[indices])


def _name(description: Description, axis: int) -> str:
    listed = description.coordinate(axis)
    name = description.dimensions[axis].name or (listed.name if listed else "")
    return as_text(name or description.names[axis].replace("t", "time"))


def _unit(axis: Axis) -> str:
    own = axis.coordinate
    if isinstance(own, Column):
        spelled = own.calendar.units if own.calendar else dict(own.attributes).get("units")
        if spelled:
            return as_text(str(spelled))
    return unit_symbol(own.unit) if own and own.unit else ""


def _with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if name and unit else name or unit

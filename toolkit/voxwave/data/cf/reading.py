"""From a variable's names, attributes and coordinates to a description."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.calendars import Calendar
from voxwave.core.columns import Column
from voxwave.core.coordinates import INDICES, STAGE, Axis, Coordinate, Grid
from voxwave.core.description import Description
from voxwave.core.metadata import Kind
from voxwave.core.units import canonical_unit
from voxwave.data.cf.companions import Companions
from voxwave.data.cf.letters import with_letters
from voxwave.data.cf.variables import StoredVariable, Variable, handed_on
from voxwave.data.cf.writing import MOST_POSITIONS, USUAL_NAME

#: It finds a variable beside the array, by its name.
Lookup = Callable[[str], StoredVariable | None]
#: No coordinate is held in memory that has more values.
MOST_LISTED = 2**25
# Of a file that does not follow CF, other attributes may say where the samples lie.
_GENERAL = ("long_name", "standard_name", "comment", "calendar")


def with_meaning(
    found: Description, name: str, attributes: Mapping[str, Any], lookup: Lookup
) -> Description:
    """Return the description with all that CF says. Its axes must bear their names already."""
    lengths = zip(found.dimensions, found.shape, strict=True)
    axes = with_letters([_with_coordinate(axis, length, lookup) for axis, length in lengths])
    kept = dict(handed_on(attributes))
    unit = str(kept.pop("units", ""))
    if kept.get("dtype") == "bool":  # as xarray marks a mask, since NetCDF has no such type
        del kept["dtype"]
        found = found.with_metadata(kind=Kind.named(Kind.MASK.value, found.dtype))
    if not any(axis.name for axis in axes):
        kept = {key: value for key, value in kept.items() if key in _GENERAL}
    found = replace(found, dimensions=axes).with_metadata(
        name="" if name == USUAL_NAME else name, unit=unit, attributes=tuple(kept.items())
    )
    axis = found.axes.find("C")
    names = found.coordinate(axis) if axis >= 0 else None
    if names and names.values.dtype.kind == "U":
        found = found.with_coordinate(axis, None)
        listed = tuple(names.values.tolist())
        if listed != found.metadata.channel_names:
            without_looks = found.metadata.of_channels(())
            found = replace(found, metadata=replace(without_looks, channel_names=listed))
    return found


def with_companions(
    found: Description, attributes: Mapping[str, Any], lookup: Lookup
) -> Description:
    """Return the description with the other variables that say where its samples lie."""
    lengths = {one.name: n for one, n in zip(found.dimensions, found.shape, strict=True)}

    def named(holder: Mapping[str, Any], key: str) -> Iterator[Variable]:
        for name in dict.fromkeys(str(holder.get(key, "")).replace(":", " ").split()):
            stored = None if name in lengths else lookup(name)
            if not stored or math.prod(stored.shape) > MOST_LISTED:
                continue
            if variable := stored.decoded():
                sizes = zip(variable.dimensions, variable.values.shape, strict=True)
                if all(one and lengths.get(one, size) == size for one, size in sizes):
                    yield variable

    projections = tuple(one for one in named(attributes, "grid_mapping") if not one.dimensions)
    auxiliary = tuple(
        one
        for one in named(attributes, "coordinates")
        if set(one.dimensions) <= set(lengths)
        if all(one.name != projection.name for projection in projections)
    )
    bounds = tuple(
        (name, one)
        for name in (*lengths, *(one.name for one in auxiliary))
        if name and (stored := lookup(name))
        for one in named(stored.attributes, "bounds")
    )
    if not (auxiliary or bounds or projections):
        return found
    for place, axis in enumerate(found.dimensions):
        if axis.coordinate is None and any(axis.name in one.dimensions for one in auxiliary):
            found = found.with_coordinate(place, Grid(1.0, "", reference=INDICES))
    axes = tuple(zip(found.dimensions, found.shape, strict=True))
    mapping = str(attributes.get("grid_mapping", ""))
    return found.with_metadata(extras=Companions(axes, auxiliary, bounds, projections, mapping))


def _with_coordinate(axis: Axis, length: int, lookup: Lookup) -> Axis:
    stored = lookup(axis.name) if axis.name else None
    if stored is None or stored.shape[:1] != (length,) or stored.dimensions[0] != axis.name:
        return axis
    if length > MOST_LISTED:
        return axis.with_coordinate(_grid(stored) if len(stored.shape) == 1 else None)
    variable = stored.decoded() if len(stored.shape) <= 2 else None
    if variable is None or variable.values.ndim != 1:
        return axis
    return axis.with_coordinate(_column(variable))


def _grid(stored: StoredVariable) -> Coordinate | None:
    """Return the grid of a very long axis, if its first positions are even and lead to its last."""
    (length,) = stored.shape
    first = stored.decoded((range(MOST_POSITIONS),))
    last = stored.decoded((range(length - 1, length),))
    if first is None or last is None or first.values.dtype.kind not in "iuf":
        return None
    start = float(first.values[0])
    step = (float(last.values[0]) - start) / (length - 1)
    own = _column(first)
    if not own.unit or not own.is_even or not math.isclose(own.mean_step or 0, step, rel_tol=1e-7):
        return None
    return Grid(step, own.unit) if own.calendar else Grid(step, own.unit, start, STAGE)


def _column(variable: Variable) -> Column:
    attributes = dict(variable.attributes)
    column = Column(variable.name, variable.values, attributes=variable.attributes)
    if variable.values.dtype.kind not in "iuf":
        return column
    units = str(attributes.get("units") or attributes.get("unit") or "").strip()
    counted, _, epoch = units.partition(" since ")
    if not epoch:
        plain = re.sub(r"(?i)^(degrees?)_?(north|east|[ne])$", r"\1", units)
        return replace(column, unit=canonical_unit(plain) or "")
    unit = canonical_unit(counted) or ""
    calendar = Calendar(units, str(attributes.get("calendar", "standard")).lower())
    with suppress(ValueError, OverflowError, TypeError, AttributeError):
        if unit == "ns" and variable.values.dtype.kind == "i":  # which cftime does not count in
            start = np.datetime64(epoch.strip().removesuffix("+00:00"), "ns")
            rest = tuple(one for one in variable.attributes if one[0] not in ("units", "calendar"))
            return Column(variable.name, start + variable.values.astype("m8[ns]"), attributes=rest)
        calendar.dates(variable.values[[0, -1]] if len(variable.values) else 0)
        return replace(column, unit=unit, calendar=calendar)
    # It is a count that gives no dates, as one of months mostly is.
    return replace(column, unit=unit)

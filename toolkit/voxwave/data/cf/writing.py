"""From a description to the names, attributes and coordinates of a dataset."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.axes import ALL_UNLABELLED
from voxwave.core.columns import Column
from voxwave.core.coordinates import Grid
from voxwave.core.description import Description
from voxwave.core.units import canonical_unit, unit_name
from voxwave.data.cf.companions import Companions
from voxwave.data.cf.variables import Variable

#: The name of values that have none.
USUAL_NAME = "data"
#: The positions of a longer grid are not listed.
MOST_POSITIONS = 2**22
_COUNTED = {
    "D": "days",
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
}


class Dataset(NamedTuple):
    """All of a dataset but the array's own values."""

    name: str
    dimensions: tuple[str, ...]
    attributes: dict[str, Any]
    #: The coordinates of its axes, and any others that go with it.
    variables: list[Variable]


def usual_dimensions(description: Description) -> list[str]:
    """Return the names of axes that have none of their own."""
    pairs = enumerate(zip(description.axes, description.column_names, strict=True))
    return [f"axis{axis}" if label in ALL_UNLABELLED else name for axis, (label, name) in pairs]


def value_attributes(description: Description) -> dict[str, Any]:
    metadata = description.metadata
    return ({"units": metadata.unit} if metadata.unit else {}) | dict(metadata.attributes)


def dataset_of(description: Description, usual: Sequence[str] | None = None) -> Dataset:
    """Return what CF can say of an array. ``usual`` has the names of axes that have none."""
    dimensions: list[str] = []
    for axis, otherwise in enumerate(usual or usual_dimensions(description)):
        listed = description.coordinate(axis)
        own = (listed and listed.name) or description.dimensions[axis].name or otherwise
        dimensions.append(_allowed(own, dimensions))
    positions = (_positions(description, axis, name) for axis, name in enumerate(dimensions))
    variables = [one for one in positions if one]
    name = _allowed(description.metadata.name or USUAL_NAME, dimensions)
    dataset = Dataset(name, tuple(dimensions), value_attributes(description), variables)
    if isinstance(companions := description.metadata.extras, Companions):
        _add_companions(dataset, companions, description)
    return dataset


def coordinate_variable(column: Column, name: str) -> Variable:
    """Return listed positions as numbers or text, with the attributes that say what they are."""
    values = column.values
    attributes = dict(column.attributes)
    if column.holds_times:
        kind = values.dtype.kind
        own, _ = np.datetime_data(values.dtype)
        counted = own if own in _COUNTED else "s"
        values = values.astype(f"{kind}8[{counted}]").astype(np.int64)
        attributes["units"] = _COUNTED[counted] + (" since 1970-01-01" if kind == "M" else "")
        attributes |= {"calendar": "proleptic_gregorian"} if kind == "M" else {}
    elif column.calendar:
        attributes["units"] = column.calendar.units
        if column.calendar.name != "standard":
            attributes.setdefault("calendar", column.calendar.name)
    elif column.unit and "units" not in attributes:
        attributes["units"] = unit_name(column.unit) if canonical_unit(column.unit) else column.unit
    if values.dtype.kind not in "iuf":
        values = values.astype(np.int8 if values.dtype.kind == "b" else str)
    return Variable(name, (name,), values, tuple(attributes.items()))


def _positions(description: Description, axis: int, name: str) -> Variable | None:
    own = description.dimensions[axis]
    length = description.shape[axis]
    channels = description.metadata.channel_names
    if own.letter == "C" and not description.coordinate(axis) and len(channels) == length > 0:
        # xarray cannot pair channels by names that repeat.
        is_unique = len(set(channels)) == length
        return Variable(name, (name,), np.array(channels, str)) if is_unique else None
    if isinstance(own.coordinate, Grid) and length > MOST_POSITIONS:
        return None
    listed = own.positions(length)
    return coordinate_variable(listed, name) if listed else None


def _add_companions(dataset: Dataset, companions: Companions, result: Description) -> None:
    taken = {dataset.name, *dataset.dimensions}
    variables = dataset.variables
    auxiliary = [one for one in companions.auxiliary_of(result) if one.name not in taken]
    variables += auxiliary
    for place, one in enumerate(list(variables)):
        if bounds := companions.bounds_of(one.name, result):
            variables[place] = one._replace(attributes=(*one.attributes, ("bounds", bounds.name)))
            variables.append(bounds)
    if projections := companions.projections_of(result):
        variables += projections
        dataset.attributes["grid_mapping"] = companions.grid_mapping
    if auxiliary or projections:
        dataset.attributes["coordinates"] = " ".join(one.name for one in auxiliary + projections)


def _allowed(name: str, taken: Collection[str]) -> str:
    """Return a name that NetCDF and a file system accept, and that nothing else has."""
    name = re.sub(r"^\W|[/\\\x00-\x1f]", "_", name.strip()[:60].strip()) or "_"
    while name in taken or name == "zarr.json":
        name += "_"
    return name

"""The exchange with xarray. Only this module imports it."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, as_block
from voxwave.core.columns import Column, Columns
from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.metadata import Kind
from voxwave.core.regions import index_of
from voxwave.data.cf.reading import with_companions, with_meaning
from voxwave.data.cf.variables import StoredVariable
from voxwave.data.cf.writing import dataset_of

_KIND = "voxwave_kind"


def to_xarray(data: Block, description: Description) -> Any:
    import xarray

    dataset = dataset_of(description)
    coordinates: dict[str, Any] = {}
    for one in dataset.variables:
        if set(one.dimensions) <= set(dataset.dimensions):  # which cell bounds are not
            attributes = {key: value for key, value in one.attributes if key != "bounds"}
            coordinates[one.name] = (one.dimensions, one.values, attributes)
    for column in description.metadata.table.text if description.metadata.table else ():
        coordinates[column.name or str(column.place)] = (dataset.dimensions[0], column.values)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xarray.SerializationWarning)
        decoded = xarray.decode_cf(xarray.Dataset(coords=coordinates), decode_timedelta=False)
    attributes = {key: one for key, one in dataset.attributes.items() if key != "coordinates"}
    metadata = description.metadata
    positions = decoded.coords
    for axis, dimension in enumerate(dataset.dimensions):
        if (own := description.coordinate(axis)) and own.holds_times:
            positions = positions.assign({dimension: (dimension, own.values, dict(own.attributes))})
    series = metadata.channel_names if metadata.table and data.ndim == 1 else ()
    name = series[0] if series else metadata.name or None
    if metadata.kind is not Kind.MEASUREMENT:
        attributes[_KIND] = metadata.kind.value
    return xarray.DataArray(data, positions, dataset.dimensions, name, attributes)


def from_xarray(array: Any) -> tuple[Block, Description]:
    import xarray

    if not isinstance(array, xarray.DataArray):
        raise ParameterError(
            f"from_xarray takes a DataArray, not a {type(array).__name__}; of a Dataset, choose "
            "one variable, as in dataset['wind']"
        )
    data = as_block(array.data)
    axes = tuple(Axis(name=str(name)) for name in array.dims)
    found = replace(Description.bare(data.shape, data.dtype), dimensions=axes)
    attributes = {"grid_mapping": array.encoding.get("grid_mapping", "")} | array.attrs
    attributes["coordinates"] = " ".join(map(str, array.coords))
    name = "" if array.name is None else str(array.name)
    lookup = partial(_variable, array)
    kind = attributes.pop(_KIND, None)
    found = with_companions(with_meaning(found, name, attributes, lookup), attributes, lookup)
    return data, found.with_metadata(kind=Kind.named(kind, found.dtype))


def _variable(array: Any, name: str) -> StoredVariable | None:
    import xarray

    if name not in array.coords:
        return None
    own = array.coords[name].variable.to_base_variable()
    if own.dtype.kind == "O" or (own.dtype.kind == "M" and "units" in own.encoding):
        # Dates go back to the numbers that their file had.
        own = xarray.coders.CFDatetimeCoder().encode(own, name)
    values = np.asarray(own.values)
    dimensions = tuple(map(str, own.dims))
    return StoredVariable(name, dimensions, own.attrs, own.shape, lambda box: values[index_of(box)])


def as_table(array: Any, found: Description) -> Description:
    """Return the description of rows and series. Text along the rows becomes columns."""
    if len(found.shape) not in (1, 2):
        raise ParameterError(f"a table has one or two dimensions, not {len(found.shape)}")
    rows = array.dims[0]
    coordinate = found.coordinate(0)
    names: tuple[str, ...]
    if len(found.shape) == 1:
        names = (found.metadata.name,) if found.metadata.name else ()
    else:
        names = tuple(map(str, np.asarray(array.coords.get(array.dims[1], ()))))
    first = (found.shape[1] if len(found.shape) == 2 else 1) + (coordinate is not None)
    along = [name for name, one in array.coords.items() if one.dims == (rows,) and name != rows]
    text = tuple(
        Column(str(name), _text_or_numbers(array.coords[name].values), place)
        for place, name in enumerate(along, first)
    )
    axes = (Axis("T", coordinate, str(rows)), *(Axis("C", name=str(one)) for one in array.dims[1:]))
    table = replace(found, dimensions=axes)
    return table.with_metadata(channel_names=names, table=Columns(text=text), extras=None)


def _text_or_numbers(values: Any) -> Any:
    return values.astype(str) if values.dtype.hasobject else values

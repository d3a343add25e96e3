"""The missing and scaled values of a compound dataset, field by field."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from voxwave.core.inputs import HeldArray, HostArray
from voxwave.io.contract import Source
from voxwave.io.formats.hdf5 import HDF5
from voxwave.io.formats.hdf5.fills import default_fill
from voxwave.io.formats.shared.conventions import with_conventions
from voxwave.io.views.declared import NodataAsNan, Unscaled


class _Held(HeldArray, Source):
    format = HDF5


def with_declared_fields(
    source: Source, attributes: Mapping[str, Any], fill: Any, unscale: bool | None
) -> Source:
    """Return the records with NaN where a field is missing. ``fill`` is the dataset's own."""
    if len(source.description.shape) > 1:  # It is no table, and will be refused.
        return source
    with source:
        records = source.load()
    fields = {}
    for name in records.dtype.names or ():
        own = {key: _of_field(value, name) for key, value in attributes.items()}
        fields[name] = _declared(records[name], own, fill[name], unscale)
    types = [(name, values.dtype, values.shape[records.ndim :]) for name, values in fields.items()]
    converted = np.empty(records.shape, types)
    for name, values in fields.items():
        converted[name] = values
    return _Held(converted)


def _of_field(attribute: Any, name: str) -> Any:
    """An attribute is a record with a value for each field, or one value for all."""
    names = np.asarray(attribute).dtype.names
    if names is None:
        return attribute
    return attribute[name] if name in names else None


def _declared(
    values: HostArray, attributes: Mapping[str, Any], fill: Any, unscale: bool | None
) -> HostArray:
    if values.dtype.kind not in "iuf" or np.ndim(fill):
        return values
    # A fill such as 0 or 1 is only what a new row starts with.
    is_marker = fill < 0 or fill == default_fill(values.dtype)
    field = with_conventions(_Held(values), attributes, fill if is_marker else None, unscale)
    if field.description.metadata.nodata is not None:
        with_nan = NodataAsNan(field)
        if np.isnan(with_nan.load()).any():
            field = with_nan
    if field.description.metadata.scalings and unscale is not False:
        field = Unscaled(field)
    return field.load()

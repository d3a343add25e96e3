"""The missing and scaled values of a compound dataset, field by field."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from voxwave.core.inputs import HeldArray, HostArray
from voxwave.io.contract import Format, Source
from voxwave.io.formats.hdf5.fills import default_fill
from voxwave.io.formats.shared.conventions import with_conventions
from voxwave.io.views.declared import NodataAsNan, Unscaled


class _Held(HeldArray, Source):
    def __init__(self, values: HostArray, file_format: Format) -> None:
        super().__init__(values)
        self.format = file_format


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
        fields[name] = _declared(_Held(records[name], source.format), own, fill[name], unscale)
    types = [(name, values.dtype, values.shape[records.ndim :]) for name, values in fields.items()]
    converted = np.empty(records.shape, types)
    for name, values in fields.items():
        converted[name] = values
    return _Held(converted, source.format)


def _of_field(attribute: Any, name: str) -> Any:
    """Return a field's part of an attribute, which is a record or one value for all fields."""
    names = np.asarray(attribute).dtype.names
    if names is None:
        return attribute
    return attribute[name] if name in names else None


def _declared(
    stored: Source, attributes: Mapping[str, Any], fill: Any, unscale: bool | None
) -> HostArray:
    dtype = stored.description.dtype
    if dtype.kind not in "iuf" or np.ndim(fill):
        return stored.load()
    # A fill such as 0 or 1 is only what a new row starts with.
    is_marker = fill < 0 or fill == default_fill(dtype)
    field = with_conventions(stored, attributes, fill if is_marker else None, unscale)
    if field.description.metadata.nodata is not None:
        with_nan = NodataAsNan(field)
        if np.isnan(with_nan.load()).any():
            field = with_nan
    if field.description.metadata.scalings and unscale is not False:
        field = Unscaled(field)
    return field.load()

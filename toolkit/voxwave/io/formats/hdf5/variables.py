"""Writing the dimensions and coordinates around a dataset, as NetCDF-4 lays them out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from voxwave.data.cf.variables import Variable
from voxwave.data.cf.writing import Dataset
from voxwave.io.formats.hdf5.dimensions import ONLY_A_DIMENSION
from voxwave.io.formats.hdf5.tree import library


def write_variables(data: Any, dataset: Dataset) -> None:
    file = data.file
    _set_attributes(data, dataset.attributes)
    users = [(data, dataset.dimensions)]
    for variable in dataset.variables:
        stored = _create(file, variable)
        if variable.dimensions == (variable.name,):
            stored.make_scale(variable.name)
        else:
            users.append((stored, variable.dimensions))
    for user, dimensions in users:
        for axis, (name, length) in enumerate(zip(dimensions, user.shape, strict=True)):
            if name not in file:
                scale = file.create_dataset(name, (length,), ">f4")
                scale.make_scale(f"{ONLY_A_DIMENSION}{length:10}")
            user.dims[axis].attach_scale(file[name])


def _create(file: Any, variable: Variable) -> Any:
    values = variable.values
    if values.dtype.kind == "U":
        values = values.astype(library().string_dtype())
    stored = file.create_dataset(variable.name, data=values)
    _set_attributes(stored, dict(variable.attributes))
    return stored


def _set_attributes(stored: Any, attributes: Mapping[str, Any]) -> None:
    for key, value in attributes.items():
        # Text of a fixed length is what every reader of NetCDF knows.
        is_short_text = isinstance(value, str) and value.isascii() and 0 < len(value) < 2**15
        stored.attrs[key] = np.bytes_(value) if is_short_text else value

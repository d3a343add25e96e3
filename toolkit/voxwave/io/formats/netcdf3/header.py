"""The variables of a NetCDF-3 file, and where their samples lie, as SciPy finds them."""

import os
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

import numpy as np
from scipy.io import netcdf_file

from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape
from voxwave.data.cf.variables import placing_names
from voxwave.io.damage import damage_reported
from voxwave.io.formats.shared.instruments import BoundedFile

# SciPy sets a file's attributes on its own objects, where these would replace its fields.
_SCIPYS_FIELDS = ("data", "dimensions", "variables", "mode", "fp", "use_mmap", "version_byte")


class Layout(NamedTuple):
    """One variable, as the header describes it."""

    dimensions: tuple[str, ...]
    attributes: Mapping[str, Any]
    shape: Shape
    dtype: DType
    #: In bytes: where its first sample lies, and the step along each axis.
    offset: int
    strides: Shape


class _Header(netcdf_file):  # type: ignore[misc]
    def _read_att_array(self) -> dict[str, Any]:
        attributes = super()._read_att_array()
        return {key: value for key, value in attributes.items() if key not in _SCIPYS_FIELDS}

    def __del__(self) -> None:
        """Leave the map to go with its last array. SciPy would warn of those that errors hold."""


def read_layouts(file: IO[bytes]) -> dict[str, Layout]:
    """Return the variables by their names. No sample is read."""
    with (
        damage_reported("the NetCDF-3 file is damaged or cut short", "copy or export it again"),
        BoundedFile(file) as bounded,
    ):
        if os.pread(file.fileno(), 1, 4) >= b"\x80":
            raise ValueError("its header does not count its records")
        header = _Header(bounded, mmap=True)
        if any(length and length < 0 for length in header.dimensions.values()):
            raise ValueError("a dimension has a negative length")
        return {_name(name): _layout(variable) for name, variable in header.variables.items()}


def data_names(layouts: Mapping[str, Layout]) -> list[str]:
    """Return the variables that do not merely say where the samples of another lie."""
    placing = {name for one in layouts.values() for name in placing_names(one.attributes)}
    return [
        name
        for name, one in layouts.items()
        if name not in placing and not _is_coordinate(name, one)
    ]


def _is_coordinate(name: str, layout: Layout) -> bool:
    rank = len(layout.shape) - 1 if layout.dtype.kind == "S" else len(layout.shape)
    return layout.dimensions[:1] == (name,) and rank <= 1


def _layout(variable: Any) -> Layout:
    data = variable.data
    whole_file = data
    while isinstance(whole_file.base, np.ndarray):
        whole_file = whole_file.base
    offset = data.ctypes.data - whole_file.ctypes.data
    attributes = {
        _name(key): value.decode(errors="replace") if isinstance(value, bytes) else value
        for key, value in variable._attributes.items()
    }
    dimensions = tuple(map(_name, variable.dimensions))
    return Layout(dimensions, attributes, data.shape, data.dtype, offset, data.strides)


def _name(latin1: str) -> str:
    """Return a name as the UTF-8 that it is. SciPy takes it for Latin-1."""
    return latin1.encode("latin-1").decode(errors="replace")

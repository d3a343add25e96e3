"""NetCDF's default fill values, which mark missing samples where no ``_FillValue`` is declared."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.regions import index_of, pieces, whole
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.contract import Source
from voxwave.io.formats.hdf5.tree import read_box
from voxwave.io.formats.shared.conventions import is_unsigned

# NetCDF asks readers to assume none for bytes, whose range is too small to spare a value.
_DEFAULTS = {
    "int16": -32767,
    "uint16": 65535,
    "int32": -2147483647,
    "uint32": 4294967295,
    "int64": -9223372036854775806,
    "uint64": 18446744073709551614,
    "float32": 9.969209968386869e36,
    "float64": 9.969209968386869e36,
}
# Searching more than this would hold up the opening of a file.
_MOST_SEARCHED_BYTES = 2**26
_CANDIDATES = 2**16


def default_fill(dtype: DType) -> float | None:
    return _DEFAULTS.get(dtype.name)


def undeclared_fill(
    source: Source, attributes: Mapping[str, Any], is_stacked: bool
) -> float | None:
    """Return the default fill, if it may mark missing samples of a variable that NetCDF wrote."""
    fill = default_fill(source.description.dtype)
    # Among unsigned values, the fill of their signed type would lie in the middle.
    if fill is None or "_FillValue" in attributes or is_unsigned(attributes):
        return None
    return fill if is_stacked or _may_hold(source, fill) else None


def _may_hold(source: Source, fill: float) -> bool:
    """Return False if a search finds no such sample, so that integers can stay integers."""
    own = source.description
    # Floats would not hold every integer of 64 bits, so those are always searched.
    if own.dtype.kind == "f" or (own.nbytes > _MOST_SEARCHED_BYTES and own.dtype.itemsize < 8):
        return True
    parts = pieces(whole(own.shape), source.grain, SCRATCH_BYTES)
    return any((source.load(part) == fill).any() for part in parts)


def spare_value(dataset: Any) -> float | None:
    """Return a value that no sample has, from the end of the range where the default fill lies."""
    dtype = dataset.dtype
    if dtype.kind == "f":
        return np.nan
    limits = np.iinfo(dtype)
    first = limits.min if dtype.kind == "i" else limits.max - _CANDIDATES + 1
    is_taken = np.zeros(_CANDIDATES, bool)
    for part in _parts_of(dataset):
        values = np.ravel(read_box(dataset, part))
        candidates = values[(values >= first) & (values < first + _CANDIDATES)]
        is_taken[(candidates - dtype.type(first)).astype(np.uint16)] = True
    if is_taken.all():
        return None
    return first + int(np.flatnonzero(~is_taken)[0 if dtype.kind == "i" else -1])


def _parts_of(dataset: Any) -> Any:
    return pieces(whole(dataset.shape), dataset.chunks or (1,) * dataset.ndim, SCRATCH_BYTES)


def copy_samples(dataset: Any, target: Any) -> None:
    for part in _parts_of(dataset):
        target[index_of(part)] = read_box(dataset, part)

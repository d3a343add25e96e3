"""A variable beside an array, such as the positions along one of its axes, and its attributes."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, Shape, whole

Attributes = tuple[tuple[str, Any], ...]
#: By these, CF names the arrays that say where the samples of another lie.
PLACING_ATTRIBUTES = ("coordinates", "bounds", "grid_mapping")
# These tell how values are stored, name other variables, or go stale when the array changes.
_NOT_HANDED_ON = re.compile(
    r"_.*|CLASS|NAME|DIMENSION_.*|REFERENCE_LIST|MATLAB_.*|voxwave|axistags|element_size_um"
    r"|scale_factor|add_offset|missing_value|nodata|valid_(range|min|max)|actual_range"
    r"|least_significant_digit|ancillary_variables|cell_measures|formula_terms|climatology|"
    + "|".join(PLACING_ATTRIBUTES)
)
_MOST_NUMBERS_IN_ATTRIBUTE = 256


class Variable(NamedTuple):
    name: str
    dimensions: tuple[str, ...]
    #: Numbers, or text as ``str``.
    values: HostArray
    attributes: Attributes = ()


class StoredVariable(NamedTuple):
    """A variable that a file holds, and that has not been read yet."""

    name: str
    dimensions: tuple[str, ...]
    attributes: Mapping[str, Any]
    shape: Shape
    load: Callable[[Box], HostArray]

    def decoded(self, box: Box | None = None) -> Variable | None:
        """Return the variable unpacked, with NaN where it is missing; None if it has fields."""
        values = np.asarray(self.load(box or whole(self.shape)))
        dimensions = self.dimensions
        if values.dtype == "S1" and values.ndim > 1:  # NetCDF's rows of characters
            values = np.ascontiguousarray(values).view(f"S{values.shape[-1]}")[..., 0]
            dimensions = dimensions[:-1]
        if values.dtype.kind in "OSTU":
            words = [_text(one) for one in values.ravel().tolist()]
            values = np.array(words, str).reshape(values.shape)
        elif values.dtype.kind in "iuf":
            values = _unpacked(values.astype(values.dtype.newbyteorder("=")), self.attributes)
        elif values.dtype.kind not in "bmM":
            return None
        return Variable(self.name, dimensions, values, handed_on(self.attributes))


def placing_names(attributes: Mapping[str, Any]) -> list[str]:
    """Return the names of the variables that say where an array's samples lie."""
    lists = (str(attributes.get(key) or "") for key in PLACING_ATTRIBUTES)
    return [name for one in lists for name in one.replace(":", " ").split()]


def handed_on(attributes: Mapping[str, Any]) -> Attributes:
    """Return the attributes that a result can repeat, as text, numbers, and tuples of numbers."""
    kept = []
    for key, given in attributes.items():
        if isinstance(key, str) and not _NOT_HANDED_ON.fullmatch(key):
            with suppress(ValueError):
                kept.append((key, _plain(given)))
    return tuple(kept)


def _plain(given: Any) -> Any:
    if isinstance(given, str | bytes):
        return _text(given)
    numbers = np.ravel(given)
    is_short = 0 < len(numbers) <= _MOST_NUMBERS_IN_ATTRIBUTE
    if numbers.dtype.kind not in "iuf" or not is_short or not np.isfinite(numbers).all():
        raise ValueError("not every format can hold it")
    return numbers.item() if len(numbers) == 1 else tuple(numbers.tolist())


def _text(given: Any) -> str:
    return given.decode(errors="replace") if isinstance(given, bytes) else str(given)


def _unpacked(stored: HostArray, attributes: Mapping[str, Any]) -> HostArray:
    def number(key: str) -> Any:
        given = np.ravel(attributes.get(key, ()))
        return given[0] if given.size and given.dtype.kind in "iuf" else None

    values = stored
    scale = number("scale_factor")
    offset = number("add_offset")
    if scale is not None or offset is not None:
        # The type is the one that xarray chooses, so that both find the same positions.
        types = [one.dtype for one in (scale, offset) if one is not None]
        values = stored.astype(np.result_type(stored.dtype, np.float32, *types))
        values *= 1 if scale is None else scale
        values += 0 if offset is None else offset
    markers = [one for one in map(number, ("_FillValue", "missing_value")) if one is not None]
    is_missing = np.isin(stored, markers)
    return np.where(is_missing, math.nan, values) if is_missing.any() else values

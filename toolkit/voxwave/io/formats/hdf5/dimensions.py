"""What a dataset and its axes are: by labels, scales, and the attributes of some programs."""

import json
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from voxwave.core.axes import UNLABELLED
from voxwave.core.coordinates import Axis, Grid
from voxwave.core.description import Description
from voxwave.core.units import declared_spacing
from voxwave.data.cf.letters import letter_of
from voxwave.data.cf.reading import with_companions, with_meaning
from voxwave.data.cf.variables import StoredVariable
from voxwave.data.cf.writing import usual_dimensions
from voxwave.io.formats.hdf5.tree import (
    attribute,
    decoded_name,
    find,
    library,
    read_box,
    require_own_storage,
)
from voxwave.io.formats.shared.record import (
    KEY,
    MALFORMED,
    as_written,
    parsed_record,
    with_record,
    without_single_scale,
)

#: How NetCDF marks a scale that only names an axis.
ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
# NetCDF puts this before the name of a variable that is not the coordinate of its namesake.
_NOT_A_COORDINATE = "_nc4_non_coord_"


def is_only_a_dimension(dataset: Any) -> bool:
    return str(attribute(dataset, "NAME")).startswith(ONLY_A_DIMENSION)


def is_resaved(dataset: Any) -> bool:
    """Return whether one of NetCDF's libraries made the file, as they do for xarray."""
    return "_NCProperties" in dataset.file.attrs


def record_in(dataset: Any) -> dict[str, Any]:
    return parsed_record(attribute(dataset, KEY))


def described(bare: Description, dataset: Any) -> Description:
    """Return the description with all that the dataset's attributes and scales say."""
    scales = [_scale(dataset, axis) for axis in range(len(bare.shape))]
    axes = [_axis(dataset, axis, scale) for axis, scale in enumerate(scales)]
    with suppress(*MALFORMED):  # as ilastik and VIGRA write
        keys = [axis["key"] for axis in json.loads(attribute(dataset, "axistags"))["axes"]]
        axes = [replace(axis, letter=letter_of(key)) for axis, key in zip(axes, keys, strict=True)]
    attributes = _attributes(dataset)
    lookup = partial(_variable, dataset, scales)
    name = _own_name(dataset).removeprefix(_NOT_A_COORDINATE)
    found = with_meaning(replace(bare, dimensions=tuple(axes)), name, attributes, lookup)
    with suppress(*MALFORMED):  # as Fiji writes, for z, y and x
        sizes = np.ravel(attribute(dataset, "element_size_um"))[::-1]
        for letter, size in zip("xyz", sizes, strict=False):
            axis = found.names.find(letter)
            step = declared_spacing(size, "um", "length")
            if axis >= 0 and step and not found.spacing[axis]:
                found = found.with_coordinate(axis, Grid.of(step))
    with suppress(*MALFORMED):
        present = ["" if scale is None else _own_name(scale) for scale in scales]
        found = with_current_record(found, record_in(dataset), present)
    return with_companions(found, attributes, lookup)


def with_current_record(
    found: Description, own: dict[str, Any], present: Sequence[str]
) -> Description:
    """Add what our record says of the axes that the file still has, by the names ``present``."""
    names = own.get("dimensions") or usual_dimensions(as_written(found, own))
    places: list[int | None]
    if any(present):
        places = [names.index(name) if name in names else None for name in present]
    elif own["shape"] == list(found.shape):
        places = list(range(len(names)))
    else:
        return found
    # The attribute _FillValue has always declared the marker too.
    own.pop("nodata", None)
    return with_record(found, without_single_scale(own), places)


def _own_name(dataset: Any) -> str:
    return posixpath.basename(decoded_name(dataset.name or ""))


def _attributes(dataset: Any) -> dict[str, Any]:
    names = (name for name in dataset.attrs if name not in ("DIMENSION_LIST", "REFERENCE_LIST"))
    return {name: one for name in names if (one := attribute(dataset, name)) is not None}


def _scale(dataset: Any, axis: int) -> Any:
    if dataset.is_scale or "DIMENSION_LIST" not in dataset.attrs or axis >= dataset.ndim:
        return None
    # The library's own reader of this list trusts it, and crashes on one that is damaged.
    with suppress(OSError, *MALFORMED):
        scale = dataset.file[dataset.attrs["DIMENSION_LIST"][axis][0]]
        if scale.shape[0] == dataset.shape[axis] or is_only_a_dimension(scale):
            return scale
    return None


def _axis(dataset: Any, axis: int, scale: Any) -> Axis:
    label = ""
    # NetCDF knows no labels, so there they were only copied from another file.
    if not is_resaved(dataset):
        with suppress(OSError, *MALFORMED):
            stored = dataset.attrs["DIMENSION_LABELS"][axis]
            label = stored.decode() if isinstance(stored, bytes) else str(stored)
    letter = letter_of(label)
    if scale is None:
        return Axis(letter, name="" if label.upper() == letter else label)
    if letter == UNLABELLED and attribute(scale, "NAME") != _own_name(scale):
        letter = letter_of(str(attribute(scale, "NAME")))
    return Axis(letter, name=_own_name(scale))


def _variable(dataset: Any, scales: list[Any], name: str) -> StoredVariable | None:
    """Return one of the dataset's scales, or else another dataset of its group."""
    node = next((one for one in scales if one is not None and _own_name(one) == name), None)
    if node is None:
        node = find(
            dataset.file, posixpath.join(posixpath.dirname(decoded_name(dataset.name)), name)
        )
    if not isinstance(node, library().Dataset) or node.shape is None or is_only_a_dimension(node):
        return None
    require_own_storage(node)
    own_scales = (_scale(node, axis) for axis in range(node.ndim))
    dimensions = ["" if scale is None else _own_name(scale) for scale in own_scales]
    if node.is_scale and dimensions:
        dimensions[0] = name
    load = partial(read_box, node)
    return StoredVariable(name, tuple(dimensions), _attributes(node), node.shape, load)

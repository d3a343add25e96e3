"""What the axes of a dataset are: by labels, scales, and the attributes of some programs."""

import json
import math
import re
from contextlib import suppress
from typing import Any

import numpy as np

from voxwave.core.axes import ALL_UNLABELLED, UNLABELLED, parse_layout
from voxwave.core.columns import Column
from voxwave.core.coordinates import Grid
from voxwave.core.description import Description
from voxwave.core.inputs import HostArray
from voxwave.core.units import Quantity, declared_spacing, parse_spacing, unit_name
from voxwave.formats.hdf5.tree import attribute, read_box, require_own_storage
from voxwave.formats.positions import MOST_POSITIONS, even_step, unit_of_positions
from voxwave.formats.record import KEY, labels_of, restated, with_record, without_single_scale

#: How NetCDF marks a scale that only names an axis.
ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
_GEOGRAPHIC = {
    "x": "lon|longitude",
    "y": "lat|latitude",
    "z": "depth|height|altitude|level|lev|plev",
    "t": "valid_time",
}
_MALFORMED = TypeError, ValueError, LookupError, AttributeError


def is_only_a_dimension(dataset: Any) -> bool:
    return str(attribute(dataset, "NAME")).startswith(ONLY_A_DIMENSION)


def is_resaved(dataset: Any) -> bool:
    """Return whether one of NetCDF's libraries made the file, as they do for xarray."""
    return "_NCProperties" in dataset.file.attrs


def record_in(dataset: Any) -> dict[str, Any]:
    with suppress(*_MALFORMED):
        return dict(json.loads(attribute(dataset, KEY)))
    return {}


def dimension_names(description: Description) -> list[str]:
    """Return the names of the scales that we write."""
    pairs = enumerate(zip(description.axes, description.column_names, strict=True))
    return [f"axis{axis}" if label in ALL_UNLABELLED else name for axis, (label, name) in pairs]


def described(bare: Description, dataset: Any) -> tuple[Description, tuple[str, ...]]:
    """And the warnings."""
    scales = [_scale(dataset, axis) for axis in range(len(bare.shape))]
    labels = labels_of([_name(dataset, axis, scale) for axis, scale in enumerate(scales)])
    with suppress(*_MALFORMED):  # as ilastik and VIGRA write
        keys = [axis["key"] for axis in json.loads(attribute(dataset, "axistags"))["axes"]]
        labels = labels_of(keys) if len(keys) == len(labels) else labels
    found, notes = bare.with_letters(labels), list[str]()
    for axis, scale in enumerate(scales):
        if scale is not None and not is_only_a_dimension(scale):
            step, start = _step(scale, notes)
            if step:
                found = found.with_coordinate(axis, Grid(*step, start.value if start else 0.0))
    with suppress(*_MALFORMED):  # as Fiji writes, for z, y and x
        sizes = np.ravel(attribute(dataset, "element_size_um"))[::-1]
        for name, size in zip("xyz", sizes, strict=False):
            if name in found.names and not found.spacing[axis := found.names.index(name)]:
                found = found.with_coordinate(axis, Grid.of(declared_spacing(size, "um", "length")))
    with suppress(*_MALFORMED):
        found = _with_current_record(found, record_in(dataset), scales)
    return found, tuple(notes)


def _with_current_record(found: Description, own: dict[str, Any], scales: list[Any]) -> Description:
    written = Description.labelled(found.shape, found.dtype, parse_layout(own["axes"]), None)
    names = dimension_names(written)
    places: list[int | None]
    if any(scale is not None for scale in scales):
        present = (None if scale is None else _own_name(scale) for scale in scales)
        places = [names.index(name) if name in names else None for name in present]
    elif own["shape"] == list(found.shape):
        places = list(range(len(names)))
    else:
        return found
    # The attribute _FillValue has always declared the marker too.
    own = restated(without_single_scale(own), found, places)
    own.pop("nodata", None)
    for axis, scale in enumerate(scales):
        if own["spacing"][axis] and _contradicts(scale, parse_spacing(own["spacing"][axis])):
            own["spacing"][axis] = None
    return with_record(found.with_letters(parse_layout(own["axes"])), own)


def _contradicts(scale: Any, step: Quantity) -> bool:
    """Return whether a scale holds other positions than those that we write for a spacing."""
    if scale is None or is_only_a_dimension(scale) or len(scale) < 2:
        return False
    if attribute(scale, "units") != unit_name(step.unit):
        return True
    require_own_storage(scale)
    positions = Column("", _positions(scale))
    is_same = math.isclose(positions.mean_step or 0, step.value, rel_tol=1e-6)
    return not (positions.is_even and is_same)


def _own_name(scale: Any) -> str:
    return str(scale.name).split("/")[-1]


def _scale(dataset: Any, axis: int) -> Any:
    if dataset.is_scale or "DIMENSION_LIST" not in dataset.attrs:
        return None
    # The library's own reader of this list trusts it, and crashes on one that is damaged.
    with suppress(OSError, *_MALFORMED):
        scale = dataset.file[dataset.attrs["DIMENSION_LIST"][axis][0]]
        return (
            scale
            if scale.shape == dataset.shape[axis : axis + 1] or is_only_a_dimension(scale)
            else None
        )
    return None


def _name(dataset: Any, axis: int, scale: Any) -> str:
    names = []
    # NetCDF knows no labels, so there they were only copied from another file.
    if not is_resaved(dataset):
        with suppress(OSError, *_MALFORMED):
            label = dataset.attrs["DIMENSION_LABELS"][axis]
            names.append(label.decode() if isinstance(label, bytes) else label)
    if scale is not None:
        is_time = " since " in str(attribute(scale, "units"))
        names += [
            attribute(scale, "axis"),
            _own_name(scale),
            attribute(scale, "NAME"),
            "t" * is_time,
        ]
    for name in (str(name).lower() for name in names if name):
        name = next(
            (letter for letter, known in _GEOGRAPHIC.items() if re.fullmatch(known, name)), name
        )
        if labels_of([name]) != UNLABELLED:
            return name
    return ""


def _step(scale: Any, notes: list[str]) -> tuple[Quantity | None, Quantity | None]:
    """The spacing, and where the first sample lies."""
    units = str(attribute(scale, "units") or attribute(scale, "unit") or "")
    unit = unit_of_positions(units)
    if not unit or scale.dtype.kind not in "iuf" or len(scale) < 2:
        return None, None
    require_own_storage(scale)
    positions = _positions(scale)
    step = even_step(positions, unit, scale.dtype.itemsize < 8 and scale.dtype.kind == "f")
    if step is None:
        notes.append(
            f"the positions in {scale.name} are unevenly spaced, so that axis has no "
            "spacing; --spacing sets one"
        )
        return None, None
    is_placed = positions[-1] > positions[0] and " since " not in units
    return step, Quantity(float(positions[0]), unit) if is_placed else None


def _positions(scale: Any) -> HostArray:
    factor, offset = (
        np.ravel(attribute(scale, key) or usual)[0]
        for key, usual in (("scale_factor", 1), ("add_offset", 0))
    )
    stored = read_box(scale, (range(min(len(scale), MOST_POSITIONS)),))
    return np.asarray(stored.astype(np.float64) * factor + offset)

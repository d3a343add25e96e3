"""What the axes of a dataset are: by labels, scales, and the attributes of some programs."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.axes import UNLABELLED, parse_layout
from voxwave.core.columns import Column
from voxwave.core.description import Description
from voxwave.core.units import Quantity, canonical_unit, declared_spacing
from voxwave.formats.hdf5.tree import attribute, require_own_storage
from voxwave.formats.record import KEY, labels_of, with_record

#: How NetCDF marks a scale that only names an axis.
ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
#: Of a longer scale, only so many positions are read, and none is written.
LONGEST_SCALE = 2**22
_GEOGRAPHIC = {
    "x": "lon|longitude",
    "y": "lat|latitude",
    "z": "depth|height|altitude|level|lev|plev",
    "t": "valid_time",
}
_MALFORMED = TypeError, ValueError, LookupError, AttributeError


def is_only_a_dimension(dataset: Any) -> bool:
    return str(attribute(dataset, "NAME")).startswith(ONLY_A_DIMENSION)


def described(bare: Description, dataset: Any) -> tuple[Description, tuple[str, ...]]:
    """And the warnings."""
    scales = [_scale(dataset, axis) for axis in range(len(bare.shape))]
    labels = labels_of([_name(dataset, axis, scale) for axis, scale in enumerate(scales)])
    with suppress(*_MALFORMED):  # as ilastik and VIGRA write
        keys = [axis["key"] for axis in json.loads(attribute(dataset, "axistags"))["axes"]]
        labels = labels_of(keys) if len(keys) == len(labels) else labels
    found, notes = replace(bare, axes=labels), list[str]()
    spacing, metadata = list(bare.spacing), bare.metadata
    for axis, scale in enumerate(scales):
        if scale is not None and not is_only_a_dimension(scale):
            spacing[axis], start = _step(scale, notes)
            metadata = (
                metadata.moved(found.names[axis], start) if start and start.value else metadata
            )
    with suppress(*_MALFORMED):  # as Fiji writes, for z, y and x
        sizes = np.ravel(attribute(dataset, "element_size_um"))[::-1]
        for name, size in zip("xyz", sizes, strict=False):
            if name in found.names and not spacing[axis := found.names.index(name)]:
                spacing[axis] = declared_spacing(size, "um", "length")
    found = replace(found, spacing=tuple(spacing), metadata=metadata)
    with suppress(*_MALFORMED):
        own = json.loads(attribute(dataset, KEY))
        if own["shape"] == list(bare.shape) and len(own["axes"]) == len(labels):
            return with_record(replace(found, axes=parse_layout(own["axes"])), own), ()
    return found, tuple(notes)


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
    with suppress(OSError, *_MALFORMED):
        label = dataset.attrs["DIMENSION_LABELS"][axis]
        names.append(label.decode() if isinstance(label, bytes) else label)
    if scale is not None:
        is_time = " since " in str(attribute(scale, "units"))
        names += [
            attribute(scale, "axis"),
            str(scale.name).split("/")[-1],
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
    unit = canonical_unit(
        re.sub(r"(_?(north|east|[ne])$)| since .*", "", units)
        if re.match("degree|.* since ", units)
        else units
    )
    if not unit or scale.dtype.kind not in "iuf" or len(scale) < 2:
        return None, None
    require_own_storage(scale)
    factor, offset = (
        np.ravel(attribute(scale, key) or usual)[0]
        for key, usual in (("scale_factor", 1), ("add_offset", 0))
    )
    positions = Column("", scale[:LONGEST_SCALE].astype(np.float64) * factor + offset)
    if not positions.is_even or not positions.mean_step:
        notes.append(
            f"the positions in {scale.name} are unevenly spaced, so that axis has no "
            "spacing; --spacing sets one"
        )
        return None, None
    digits = 6 if scale.dtype.itemsize < 8 and scale.dtype.kind == "f" else 12
    step = Quantity(float(f"{abs(positions.mean_step):.{digits}g}"), unit)
    is_placed = positions.mean_step > 0 and " since " not in units
    return step, Quantity(float(positions.values[0]), unit) if is_placed else None

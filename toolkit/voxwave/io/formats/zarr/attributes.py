"""From a description to the attributes of a store."""

from collections.abc import Callable
from typing import Any

import numpy as np

from voxwave.core.columns import Column
from voxwave.core.coordinates import STAGE, Axis, Grid
from voxwave.core.description import Description
from voxwave.core.dtypes import integer_range
from voxwave.core.units import Quantity, unit_name
from voxwave.io.formats.shared.channel_colours import colour_of
from voxwave.io.formats.shared.record import (
    KEY,
    record_of,
)
from voxwave.io.formats.zarr.ome_axes import dimension_names, stored_order

_SMALL_LENGTHS = ("pm", "angstrom", "nm", "um", "mm")
_COLOURS = ("00FF00", "FF00FF", "00FFFF", "FFFF00", "FF0000", "0000FF")


def is_dataset(description: Description, levels: int) -> bool:
    """Return whether it has names or positions that call for a group as xarray writes it."""
    axes = description.dimensions
    has_name = bool(description.metadata.name)
    if stored_order(description) is None:
        return has_name or any(axis.name or isinstance(axis.coordinate, Column) for axis in axes)
    # xarray cannot open a pyramid, whose levels differ in length on axes of one name.
    return levels == 1 and any(
        axis.name and (has_name or axis.name != usual or isinstance(axis.coordinate, Column))
        for axis, usual in zip(axes, description.names, strict=True)
    )


def is_also_an_image(description: Description, dimensions: tuple[str, ...]) -> bool:
    """Return whether a dataset is a microscope's, which OME-Zarr can describe as it is stored."""
    order = tuple(range(len(dimensions)))
    if stored_order(description) != order or [*dimensions] != dimension_names(description, order):
        return False
    return all(
        axis.coordinate is None or (axis.spacing and axis.spacing.unit in _SMALL_LENGTHS)
        for axis in description.dimensions
        if axis.letter in "ZYX"
    )


def own_attributes(description: Description, order: tuple[int, ...]) -> dict[str, Any]:
    """Return the attribute that keeps what OME-Zarr has no place for."""
    own = record_of(description, is_whole=stored_order(description) is None) | {"order": order}
    return {KEY: own | ({"ranges": True} if description.metadata.channel_ranges else {})}


def image_attributes(
    description: Description, order: tuple[int, ...], paths: list[str], takes_means: bool
) -> dict[str, Any]:
    axes = []
    scale = []
    shift = []
    for axis, name in zip(order, dimension_names(description, order), strict=True):
        kind = "space" if name in "zyx" else {"t": "time", "c": "channel"}.get(name, "custom")
        step = description.spacing[axis]
        if step and step.unit == "yr":  # which OME lacks
            step = Quantity(step.to("d"), "d")
        axes.append({"name": name, "type": kind} | ({"unit": unit_name(step.unit)} if step else {}))
        scale.append(step.value if step else 1.0)
        shift.append(_start(description.dimensions[axis], step))
    datasets = []
    is_placed = any(
        isinstance(one.coordinate, Grid) and one.coordinate.reference == STAGE
        for one in description.dimensions
    )
    for level, path in enumerate(paths):
        factors = np.array([2**level if axis["name"] in ("y", "x") else 1 for axis in axes])
        # A mean lies in the middle of its samples.
        moved = shift + (factors - 1) / 2 * scale if takes_means else np.array(shift)
        transforms = [{"type": "scale", "scale": (factors * scale).tolist()}]
        if is_placed or moved.any():
            transforms.append({"type": "translation", "translation": moved.tolist()})
        datasets.append({"path": path, "coordinateTransformations": transforms})
    ome: dict[str, Any] = {
        "version": "0.5",
        "multiscales": [{"name": "image", "axes": axes, "datasets": datasets}],
    }
    return {"ome": ome}


def _start(axis: Axis, step: Quantity | None) -> float:
    """Return where the first sample lies, if that is a position as OME counts them."""
    own = axis.coordinate
    if own is None or step is None or axis.direction < 0:
        return 0.0
    if isinstance(own, Grid):
        start = own.start if own.reference in (None, STAGE) else 0.0
    elif own.unit and not (own.calendar or own.assumed_step) and len(own.values):
        start = float(own.values[0])
    else:
        return 0.0
    return Quantity(start, own.unit).to(step.unit)


def channel_attributes(
    description: Description, sampled: Callable[[int], tuple[float, float]]
) -> list[dict[str, Any]]:
    """Return the channels of ``omero``, if there is anything to say. ``sampled`` gives a range."""
    metadata = description.metadata
    dtype = description.dtype
    count = description.shape[description.axes.index("C")] if "C" in description.axes else 1
    names = metadata.channel_names if len(metadata.channel_names) == count else ()
    tables = metadata.channel_luts if len(metadata.channel_luts) == count else ()
    ranges = metadata.channel_ranges if len(metadata.channel_ranges) == count else ()
    if "S" in description.axes or not ((names and "C" in description.axes) or tables or ranges):
        return []
    colours = [colour_of(table).hex().upper() for table in tables] or [*_COLOURS] * count
    # OME's channels need a window, and floats have no range of their own.
    whole = (0, 1) if dtype.kind == "b" else None
    if dtype.kind in "iu":
        whole = integer_range(dtype)
    channels = []
    for number in range(count):
        start, end = ranges[number] if ranges else whole or sampled(number)
        low, high = whole or (start, end)
        window = {"min": low, "max": high, "start": start, "end": end}
        colour = colours[number] if tables or count > 1 else "FFFFFF"
        channels.append(
            ({"label": names[number]} if names else {}) | {"color": colour, "window": window}
        )
    return channels

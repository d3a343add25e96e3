"""Between a description and the attributes of a store.

OME-Zarr wants time, then one channel or other axis, then two or three of space. Axes are stored in
that order, and an attribute of our own brings back the order and labels that they had.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.axes import ALL_UNLABELLED, axis_names, parse_layout
from voxwave.core.coordinates import STAGE, Axis, Grid
from voxwave.core.description import Description
from voxwave.core.dtypes import integer_range
from voxwave.core.errors import FormatError
from voxwave.core.metadata import Metadata
from voxwave.core.units import Quantity, canonical_unit, unit_name
from voxwave.formats.display import colour_of, ramp
from voxwave.formats.record import (
    KEY,
    labels_of,
    record_of,
    restated,
    with_record,
    without_single_scale,
)
from voxwave.formats.tiff import TiffExtras
from voxwave.formats.zarr.nodes import Node

# Up to 0.6, and its drafts.
_KNOWN_VERSION = re.compile(r"0\.[1-6](\D.*)?")
_COLOURS = ("00FF00", "FF00FF", "00FFFF", "FFFF00", "FF0000", "0000FF")


class Reading(NamedTuple):
    description: Description
    #: For each of its axes, the stored one.
    order: tuple[int, ...]
    warnings: list[str]


def stored_order(description: Description) -> tuple[int, ...] | None:
    """The description's axes in OME's order; None if OME-Zarr cannot hold them."""
    names = description.names
    others = [name for name in names if name not in "tzyx"]
    if len(others) > 1 or sum(name in "zyx" for name in names) < 2:
        return None
    return tuple(names.index(name) for name in ("t", *others, *"zyx") if name in names)


def dimension_names(description: Description, order: tuple[int, ...]) -> list[str]:
    names = description.names.replace("s", "c") if stored_order(description) else description.names
    return [names[a] if names.count(names[a]) == 1 else f"{names[a]}{a}" for a in order]


def own_attributes(description: Description, order: tuple[int, ...]) -> dict[str, Any]:
    """What OME-Zarr has no place for."""
    own = record_of(description, is_whole=stored_order(description) is None) | {"order": order}
    return {KEY: own | ({"ranges": True} if description.metadata.channel_ranges else {})}


def image_attributes(
    description: Description, order: tuple[int, ...], levels: int, takes_means: bool
) -> dict[str, Any]:
    axes, scale, shift = [], [], []
    for axis, name in zip(order, dimension_names(description, order), strict=True):
        kind = "space" if name in "zyx" else {"t": "time", "c": "channel"}.get(name, "custom")
        step = description.spacing[axis]
        if step and step.unit == "yr":  # which OME lacks
            step = Quantity(step.to("d"), "d")
        axes.append({"name": name, "type": kind} | ({"unit": unit_name(step.unit)} if step else {}))
        scale.append(step.value if step else 1.0)
        shift.append(getattr(description.dimensions[axis].coordinate, "start", 0.0))
    datasets = []
    for level in range(levels):
        factors = np.array([2**level if axis["name"] in ("y", "x") else 1 for axis in axes])
        # A mean lies in the middle of its samples.
        moved = shift + (factors - 1) / 2 * scale if takes_means else np.array(shift)
        transforms = [{"type": "scale", "scale": (factors * scale).tolist()}]
        transforms += (
            [{"type": "translation", "translation": moved.tolist()}] if moved.any() else []
        )
        datasets.append({"path": str(level), "coordinateTransformations": transforms})
    ome: dict[str, Any] = {
        "version": "0.5",
        "multiscales": [{"name": "image", "axes": axes, "datasets": datasets}],
    }
    return {"ome": ome}


def channel_attributes(
    description: Description, sampled: Callable[[int], tuple[float, float]]
) -> list[dict[str, Any]]:
    """For ``omero``; empty if there is nothing to say. ``sampled`` gives a channel's range."""
    metadata, dtype = description.metadata, description.dtype
    count = description.shape[description.axes.index("C")] if "C" in description.axes else 1
    names = metadata.channel_names if len(metadata.channel_names) == count else ()
    tables = metadata.channel_luts if len(metadata.channel_luts) == count else ()
    ranges = metadata.channel_ranges if len(metadata.channel_ranges) == count else ()
    if "S" in description.axes or not ((names and "C" in description.axes) or tables or ranges):
        return []
    colours = [colour_of(table).hex().upper() for table in tables] or [*_COLOURS] * count
    channels = []
    for number in range(count):
        # OME's channels need a window, and floats have no range of their own.
        whole = (
            integer_range(dtype) if dtype.kind in "iu" else (0, 1) if dtype.kind == "b" else None
        )
        start, end = ranges[number] if ranges else whole or sampled(number)
        low, high = whole or (start, end)
        window = {"min": low, "max": high, "start": start, "end": end}
        colour = colours[number] if tables or count > 1 else "FFFFFF"
        channels.append(
            ({"label": names[number]} if names else {}) | {"color": colour, "window": window}
        )
    return channels


def read_attributes(bare: Description, array: Node, image: Node | None, level: int) -> Reading:
    """``image`` is the OME-Zarr group of which the array is that level."""
    warnings: list[str] = []
    if image:
        version = image.ome.get("version") or image.ome["multiscales"][0].get("version")
        if version is not None and not _KNOWN_VERSION.fullmatch(str(version)):
            raise FormatError(
                f"it is OME-Zarr {version}, and voxwave knows 0.1 to 0.6; "
                "update voxwave, or export it as one of those"
            )
    try:
        described = (
            _from_ome(bare, array, image, level, warnings) if image else _from_names(bare, array)
        )
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        raise FormatError(f"its OME-Zarr metadata is damaged ({error})") from error
    # Another program may have changed the array and kept the attributes.
    with suppress(TypeError, ValueError, LookupError, AttributeError):
        own = (image or array).attributes[KEY]
        return _restored(described, own if image else without_single_scale(own), array, warnings)
    return Reading(described, tuple(range(len(bare.shape))), warnings)


def _from_names(bare: Description, array: Node) -> Description:
    names = array.dimensions
    is_usable = isinstance(names, list) and len(names) == len(bare.shape)
    return bare.with_letters(labels_of(list(names or ()))) if is_usable else bare


def _from_ome(
    bare: Description, array: Node, image: Node, level: int, warnings: list[str]
) -> Description:
    multiscale, count = image.ome["multiscales"][0], len(bare.shape)
    # Before 0.4 an axis was a name, and before 0.3 there were always these five.
    has_systems = "coordinateSystems" in multiscale
    axes = _intrinsic_axes(multiscale, level) if has_systems else multiscale.get("axes")
    axes = axes or list("tczyx"[-count:])
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in axes]
    # A program that turns an array, or takes a plane of it, changes only the array's own names.
    listed, names = [axis["name"] for axis in axes], array.dimensions
    is_named = isinstance(names, list) and len(set(names) & set(listed)) == len(names) == count
    places = [listed.index(name) for name in names] if is_named else range(len(listed))
    if len(places) != count:
        raise ValueError(f"{len(axes)} axes for an array of {count}")
    axes = [axes[place] for place in places]
    by_type = ("time", "channel")
    labels = labels_of([a["type"] if a.get("type") in by_type else a["name"] for a in axes])
    # An axis of another kind, such as an angle, is no more to be mixed than a channel is.
    if any(a.get("type") == "space" for a in axes):
        pairs = zip(labels, axes, strict=True)
        labels = "".join(
            "A" if (c, a.get("type") == "space") == ("Q", False) else c for c, a in pairs
        )

    scale, shift = [1.0] * count, [0.0] * count
    # With systems, the image's own transformations lead to other ones.
    for holder in multiscale["datasets"][level], {} if has_systems else multiscale:
        for transform in _transforms(holder.get("coordinateTransformations")):
            for axis, place in enumerate(places):
                factor = float(transform["scale"][place]) if "scale" in transform else 1.0
                offset = (
                    float(transform["translation"][place]) if "translation" in transform else 0.0
                )
                scale[axis], shift[axis] = scale[axis] * factor, shift[axis] * factor + offset
    grids, unknown = [], []
    for name, axis, step, start in zip(axis_names(labels), axes, scale, shift, strict=True):
        unit = canonical_unit(str(axis.get("unit"))) if 0 < step < math.inf else None
        grids.append(Grid(step, unit, start, STAGE if start else None) if unit else None)
        if not unit and step != 1 and not level:
            unknown.append(name)
    if unknown:
        warnings.append(
            f"the scale of {', '.join(unknown)} has no unit that voxwave knows, and is left out; "
            "--spacing sets it"
        )
    metadata = Metadata(extras=TiffExtras("ome"))
    with suppress(TypeError, LookupError, ValueError, AttributeError):
        channels = image.ome["omero"]["channels"]
        if len(channels) == (bare.shape[labels.index("C")] if "C" in labels else 1):
            # Of our own windows, only some came from an input.
            has_ranges = image.attributes.get(KEY, {"ranges": True}).get("ranges") is True
            metadata = _with_channels(metadata, channels, has_ranges)
            metadata = metadata if "C" in labels else replace(metadata, channel_names=())
    return replace(bare, dimensions=tuple(map(Axis, labels, grids)), metadata=metadata)


def _intrinsic_axes(multiscale: dict[str, Any], level: int) -> Any:
    """From 0.6 on there are coordinate systems, and a level's transformation leads to its own."""
    systems = {system["name"]: system["axes"] for system in multiscale["coordinateSystems"]}
    (transform, *_) = multiscale["datasets"][level]["coordinateTransformations"]
    output = transform.get("output")
    name = output.get("name") if isinstance(output, dict) else output
    return systems[name] if name is not None or len(systems) != 1 else next(iter(systems.values()))


def _transforms(listed: Any) -> Iterator[dict[str, Any]]:
    for transform in listed or ():
        if transform.get("type") == "sequence":
            yield from _transforms(transform["transformations"])
        else:
            yield transform


def _with_channels(metadata: Metadata, channels: Any, has_ranges: bool) -> Metadata:
    """Each of the three counts only if every channel has it."""
    malformed = TypeError, LookupError, ValueError
    with suppress(*malformed):
        metadata = replace(metadata, channel_names=tuple(str(one["label"]) for one in channels))
    with suppress(*malformed):
        tables = tuple(ramp(bytes.fromhex(one["color"].lstrip("#"))) for one in channels)
        metadata = replace(metadata, channel_luts=tables)
    with suppress(*malformed):
        ranges = tuple(
            (float(one["window"]["start"]), float(one["window"]["end"])) for one in channels
        )
        if has_ranges and np.isfinite(ranges).all():
            metadata = replace(metadata, channel_ranges=ranges)
    return metadata


def _restored(
    stored: Description, own: dict[str, Any], array: Node, warnings: list[str]
) -> Reading:
    labels, forward = parse_layout(own["axes"]), tuple(own["order"])
    if sorted(forward) != list(range(len(labels))):
        raise ValueError("other axes")
    written = dimension_names(Description.labelled(stored.shape, stored.dtype, labels), forward)
    present = array.dimensions or written
    if len(present) != len(stored.shape):
        raise ValueError("other axes")
    places = [forward[written.index(name)] if name in written else None for name in present]
    order = tuple(range(len(present)))
    if present == written:
        order = tuple(forward.index(axis) for axis in order)
        names = axis_names(labels)
        if any(
            stored.axes[a] in "TZYX" and stored.names[a] != names[n] for n, a in enumerate(order)
        ):
            raise ValueError("other axes")
    found = stored.transposed(order)
    own = restated(own, found, [places[axis] for axis in order])
    labels = parse_layout(own["axes"])
    restored = with_record(found.with_letters(labels), own)
    if set(labels) <= set(ALL_UNLABELLED):
        restored = replace(restored, metadata=replace(restored.metadata, extras=None))
    return Reading(restored, order, warnings)

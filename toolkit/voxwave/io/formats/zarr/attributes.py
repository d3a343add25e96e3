"""Between a description and the attributes of a store.

OME-Zarr wants time, then one channel or other axis, then two or three of space. Axes are stored in
that order, and an attribute of our own brings back the order and labels that they had.
"""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.axes import ALL_UNLABELLED, axis_names
from voxwave.core.columns import Column
from voxwave.core.coordinates import STAGE, Axis, Grid
from voxwave.core.description import Description
from voxwave.core.dtypes import integer_range
from voxwave.core.errors import FormatError
from voxwave.core.metadata import Kind, Metadata
from voxwave.core.units import Quantity, canonical_unit, unit_name
from voxwave.data.cf.letters import letter_of, with_letters
from voxwave.data.cf.reading import Lookup, with_companions, with_meaning
from voxwave.io.formats.shared.channel_colours import colour_of, ramp
from voxwave.io.formats.shared.record import (
    KEY,
    MALFORMED,
    as_written,
    parsed_record,
    record_of,
    with_record,
    without_single_scale,
)
from voxwave.io.formats.tiff import TiffExtras
from voxwave.io.formats.zarr.nodes import Node

# Up to 0.6, and its drafts.
_KNOWN_VERSION = re.compile(r"0\.[1-6](\D.*)?")
_SMALL_LENGTHS = ("pm", "angstrom", "nm", "um", "mm")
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


def record_in(array: Node, image: Node | None) -> dict[str, Any]:
    return parsed_record(array.attributes.get(KEY) or (image or array).attributes.get(KEY))


def own_attributes(description: Description, order: tuple[int, ...]) -> dict[str, Any]:
    """What OME-Zarr has no place for."""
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
    """For ``omero``; empty if there is nothing to say. ``sampled`` gives a channel's range."""
    metadata = description.metadata
    dtype = description.dtype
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


def read_attributes(
    bare: Description, array: Node, image: Node | None, level: int, lookup: Lookup | None
) -> Reading:
    """``image`` is the OME-Zarr group of which the array is that level.

    ``lookup`` finds the arrays beside it, if it lies in a group.
    """
    warnings: list[str] = []
    if image:
        version = image.ome.get("version") or image.ome["multiscales"][0].get("version")
        if version is not None and not _KNOWN_VERSION.fullmatch(str(version)):
            raise FormatError(
                f"it is OME-Zarr {version}, and voxwave knows 0.1 to 0.6; "
                "update voxwave, or export it as one of those"
            )
    try:
        found = _from_ome(bare, array, image, level, warnings) if image else bare
    except MALFORMED as error:
        raise FormatError(f"its OME-Zarr metadata is damaged ({error})") from error
    found = _with_names(found, array, lookup, is_level=image is not None)
    order = tuple(range(len(bare.shape)))
    # Another program may have changed the array and kept the attributes.
    with suppress(*MALFORMED):
        own = record_in(array, image)
        found, order = _restored(found, own if image else without_single_scale(own), array)
    if lookup:
        found = with_companions(found, array.attributes, lookup)
    return Reading(found, order, warnings)


def _with_names(
    found: Description, array: Node, lookup: Lookup | None, is_level: bool
) -> Description:
    """Return it with what CF says. The names that OME-Zarr prescribes say nothing."""
    name = os.path.basename(os.path.realpath(array.path)) if lookup else ""
    is_prescribed = is_level and re.fullmatch(r"s?\d*", name)
    names = array.dimensions
    if isinstance(names, list) and len(names) == len(found.shape):
        axes = [
            axis
            if not own or (is_prescribed and not (lookup and lookup(str(own))))
            else replace(axis, name=str(own))
            for axis, own in zip(found.dimensions, names, strict=True)
        ]
        found = replace(found, dimensions=tuple(axes))
    name = "" if is_prescribed else name
    return with_meaning(found, name, array.attributes, lookup or (lambda _: None))


def _from_ome(
    bare: Description, array: Node, image: Node, level: int, warnings: list[str]
) -> Description:
    multiscale = image.ome["multiscales"][0]
    count = len(bare.shape)
    # Before 0.4 an axis was a name, and before 0.3 there were always these five.
    has_systems = "coordinateSystems" in multiscale
    axes = _intrinsic_axes(multiscale, level) if has_systems else multiscale.get("axes")
    axes = axes or list("tczyx"[-count:])
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in axes]
    # A program that turns an array, or takes a plane of it, changes only the array's own names.
    listed = [axis["name"] for axis in axes]
    names = array.dimensions
    is_named = isinstance(names, list) and len(set(names) & set(listed)) == len(names) == count
    places = [listed.index(name) for name in names] if is_named else range(len(listed))
    if len(places) != count:
        raise ValueError(f"{len(axes)} axes for an array of {count}")
    axes = [axes[place] for place in places]
    by_type = ("time", "channel")
    named = []
    for one in axes:
        letter = letter_of(str(one["type"] if one.get("type") in by_type else one["name"]))
        # An axis of another kind, such as an angle, is no more to be mixed than a channel is.
        is_other = one.get("type") != "space" and any(a.get("type") == "space" for a in axes)
        named.append(Axis(letter, name=str(one["name"]) if is_other else ""))
    labels = "".join(axis.letter for axis in with_letters(named))

    scale = [1.0] * count
    shift = [0.0] * count
    # With systems, the image's own transformations lead to other ones.
    for holder in multiscale["datasets"][level], {} if has_systems else multiscale:
        for transform in _transforms(holder.get("coordinateTransformations")):
            for axis, place in enumerate(places):
                factor = float(transform["scale"][place]) if "scale" in transform else 1.0
                offset = (
                    float(transform["translation"][place]) if "translation" in transform else 0.0
                )
                scale[axis] = scale[axis] * factor
                shift[axis] = shift[axis] * factor + offset
    grids = []
    unknown = []
    # A coarser level is moved by a part of a sample, even where the image has no position.
    is_placed = any(
        "translation" in transform
        for holder in (multiscale["datasets"][0], {} if has_systems else multiscale)
        for transform in _transforms(holder.get("coordinateTransformations"))
    )
    for name, axis, step, start in zip(axis_names(labels), axes, scale, shift, strict=True):
        unit = canonical_unit(str(axis.get("unit"))) if 0 < step < math.inf else None
        start = start if math.isfinite(start) else 0.0
        reference = STAGE if is_placed and (start or name in "zyx") else None
        grids.append(Grid(step, unit, start, reference) if unit else None)
        if not unit and step != 1 and not level:
            unknown.append(name)
    if unknown:
        warnings.append(
            f"the scale of {', '.join(unknown)} has no unit that voxwave knows, and is left out; "
            "--spacing sets it"
        )
    metadata = Metadata(extras=TiffExtras("ome"))
    if "image-label" in image.ome and bare.dtype.kind in "iu":
        metadata = replace(metadata, kind=Kind.LABELS)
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
    stored: Description, own: dict[str, Any], array: Node
) -> tuple[Description, tuple[int, ...]]:
    """Return the description in the order of axes that it had, and the stored axis of each."""
    before = as_written(stored, own)
    order = tuple(range(len(stored.shape)))
    forward = tuple(own.get("order", range(len(before.axes))))
    if sorted(forward) != list(range(len(before.axes))):
        raise ValueError("other axes")
    written = own.get("dimensions") or dimension_names(before, forward)
    present = array.dimensions or written
    if len(present) != len(stored.shape):
        raise ValueError("other axes")
    places = [forward[written.index(name)] if name in written else None for name in present]
    if present == written and "dimensions" not in own:
        order = tuple(forward.index(axis) for axis in order)
        pairs = zip(before.names, order, strict=True)
        if any(stored.axes[a] in "TZYX" and stored.names[a] != name for name, a in pairs):
            raise ValueError("other axes")
    restored = with_record(stored.transposed(order), own, [places[axis] for axis in order])
    if set(restored.axes) <= set(ALL_UNLABELLED):
        restored = restored.with_metadata(extras=None)
    return restored, order

"""From the attributes of a store to a description."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.axes import ALL_UNLABELLED, axis_names
from voxwave.core.coordinates import STAGE, Axis, Grid
from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.metadata import Kind, Metadata
from voxwave.core.units import canonical_unit
from voxwave.data.cf.letters import letter_of, with_letters
from voxwave.data.cf.reading import Lookup, with_companions, with_meaning
from voxwave.io.formats.shared.channel_colours import ramp
from voxwave.io.formats.shared.record import (
    KEY,
    MALFORMED,
    as_written,
    parsed_record,
    with_record,
    without_single_scale,
)
from voxwave.io.formats.tiff.extras import TiffExtras
from voxwave.io.formats.zarr.nodes import Node
from voxwave.io.formats.zarr.ome_axes import dimension_names

# Up to 0.6, and its drafts.
_KNOWN_VERSION = re.compile(r"0\.[1-6](\D.*)?")


class Described(NamedTuple):
    description: Description
    #: For each of its axes, the stored one.
    order: tuple[int, ...]
    warnings: list[str]


def record_in(array: Node, image: Node | None) -> dict[str, Any]:
    return parsed_record(array.attributes.get(KEY) or (image or array).attributes.get(KEY))


def read_attributes(
    bare: Description, array: Node, image: Node | None, level: int, lookup: Lookup | None
) -> Described:
    """Return all that the attributes say of an array.

    ``image`` is the OME-Zarr group of which the array is that level. ``lookup`` finds the arrays
    beside it, if it lies in a group.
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
    return Described(found, order, warnings)


def _with_names(
    found: Description, array: Node, lookup: Lookup | None, is_level: bool
) -> Description:
    """Add what CF says to the description. The names that OME-Zarr prescribes say nothing."""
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
    """Return the axes of the coordinate system (from 0.6 on) that a level is transformed to."""
    systems = {system["name"]: system["axes"] for system in multiscale["coordinateSystems"]}
    transform = multiscale["datasets"][level]["coordinateTransformations"][0]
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
    """Add the names, colours and ranges, each of them only if every channel has it."""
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

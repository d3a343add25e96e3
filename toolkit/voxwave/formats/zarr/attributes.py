"""Between a description and the attributes of a store.

OME-Zarr wants time, then one channel or other axis, then two or three of space. Axes are stored in
that order, and an attribute of our own brings back the order and labels that they had.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.axes import ALL_UNLABELLED, UNLABELLED, axis_names, parse_layout
from voxwave.core.description import Description, Frames, Metadata
from voxwave.core.dtypes import holds, integer_range
from voxwave.core.errors import FormatError
from voxwave.core.units import Quantity, canonical_unit, parse_spacing, unit_name
from voxwave.formats.tiff import TiffExtras
from voxwave.formats.wav.encodings import ENCODINGS
from voxwave.formats.zarr.nodes import Node

_OWN = "voxwave"
_LETTERS = {
    **{letter: letter.upper() for letter in "tczyxs"},
    "time": "T",
    "channel": "C",
    "channels": "C",
    "band": "C",
    "rgb": "S",
}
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
    metadata = description.metadata
    own: dict[str, Any] = {"axes": description.axes, "order": order}
    if stored_order(description) is None:
        own["spacing"] = [step and f"{step.value!r}{step.unit}" for step in description.spacing]
        own["channel_names"] = metadata.channel_names
    if metadata.encoding:
        own["encoding"] = metadata.encoding
    if metadata.holds_labels and description.dtype.kind in "iu":
        own["labels"] = True
    if metadata.frames:
        own["frames"] = metadata.frames._asdict()
    if metadata.nodata is not None:
        own["nodata"] = repr(float(metadata.nodata))  # JSON has no NaN
    return {_OWN: own}


def image_attributes(
    description: Description, order: tuple[int, ...], levels: int, takes_means: bool
) -> dict[str, Any]:
    axes, scale, shift, origin = [], [], [], dict(description.metadata.origin)
    for axis, name in zip(order, dimension_names(description, order), strict=True):
        kind = "space" if name in "zyx" else {"t": "time", "c": "channel"}.get(name, "custom")
        step, start = description.spacing[axis], origin.get(name)
        axes.append({"name": name, "type": kind} | ({"unit": unit_name(step.unit)} if step else {}))
        scale.append(step.value if step else 1.0)
        is_placed = step and start and start.measures == step.measures
        shift.append(start.to(step.unit) if step and start and is_placed else 0.0)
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
    names = description.metadata.channel_names
    if "C" in description.axes and len(names) == description.shape[description.axes.index("C")]:
        colours = [lut[255::256].hex().upper() for lut in description.metadata.channel_luts]
        colours = colours if len(colours) == len(names) else [*_COLOURS] * len(names)
        channels = [
            {"label": name, "color": colour, "window": _window(description)}
            for name, colour in zip(names, colours, strict=False)
        ]
        ome["omero"] = {"channels": channels}
    return {"ome": ome}


def _window(description: Description) -> dict[str, int]:
    """OME's channels need one, though the data's range is not known yet."""
    dtype = description.dtype
    dtype = (description.metadata.stored_dtype or dtype) if dtype.kind in "fc" else dtype
    low, high = integer_range(dtype) if dtype.kind in "iu" else (0, 1)
    return {"min": low, "max": high, "start": low, "end": high}


def read_attributes(bare: Description, array: Node, image: Node | None, level: int) -> Reading:
    """``image`` is the OME-Zarr group of which the array is that level."""
    warnings: list[str] = []
    try:
        described = _from_ome(bare, image, level, warnings) if image else _from_names(bare, array)
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        raise FormatError(f"its OME-Zarr metadata is damaged ({error})") from error
    # Another program may have changed the array and kept the attributes.
    with suppress(TypeError, ValueError, LookupError, AttributeError):
        return _restored(described, (image or array).attributes[_OWN], warnings)
    return Reading(described, tuple(range(len(bare.shape))), warnings)


def _labels(names: list[Any]) -> str:
    letters = [_LETTERS.get(str(name).lower(), UNLABELLED) for name in names]
    return "".join(one if letters.count(one) == 1 else UNLABELLED for one in letters)


def _from_names(bare: Description, array: Node) -> Description:
    names = array.document.get("dimension_names") or array.attributes.get("_ARRAY_DIMENSIONS")
    is_usable = isinstance(names, list) and len(names) == len(bare.shape)
    return replace(bare, axes=_labels(list(names or ()))) if is_usable else bare


def _from_ome(bare: Description, image: Node, level: int, warnings: list[str]) -> Description:
    multiscale, count = image.ome["multiscales"][0], len(bare.shape)
    # Before 0.4 an axis was a name, and before 0.3 there were always these five.
    axes = multiscale.get("axes") or list("tczyx"[-count:])
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in axes]
    if len(axes) != count:
        raise ValueError(f"{len(axes)} axes for an array of {count}")
    by_type = ("time", "channel")
    labels = _labels([a["type"] if a.get("type") in by_type else a["name"] for a in axes])
    # An axis of another kind, such as an angle, is no more to be mixed than a channel is.
    if any(a.get("type") == "space" for a in axes):
        pairs = zip(labels, axes, strict=True)
        labels = "".join(
            "A" if (c, a.get("type") == "space") == ("Q", False) else c for c, a in pairs
        )

    scale, shift = [1.0] * count, [0.0] * count
    for holder in multiscale["datasets"][level], multiscale:
        for transform in holder.get("coordinateTransformations") or ():
            for axis in range(count):
                factor = float(transform["scale"][axis]) if "scale" in transform else 1.0
                offset = (
                    float(transform["translation"][axis]) if "translation" in transform else 0.0
                )
                scale[axis], shift[axis] = scale[axis] * factor, shift[axis] * factor + offset
    spacing, origin, unknown = [], [], []
    for name, axis, step, start in zip(axis_names(labels), axes, scale, shift, strict=True):
        unit = canonical_unit(str(axis.get("unit"))) if 0 < step < math.inf else None
        spacing.append(Quantity(step, unit) if unit else None)
        origin += [(name, Quantity(start, unit))] if unit and start and math.isfinite(start) else []
        if not unit and step != 1 and not level:
            unknown.append(name)
    if unknown:
        warnings.append(
            f"the scale of {', '.join(unknown)} has no unit that voxwave knows, and is left out; "
            "--spacing sets it"
        )
    metadata = Metadata(extras=TiffExtras("ome"), origin=tuple(origin))
    with suppress(TypeError, LookupError, ValueError):
        channels = image.ome["omero"]["channels"]
        if len(channels) == bare.shape[labels.index("C")]:
            metadata = replace(metadata, channel_names=tuple(str(one["label"]) for one in channels))
            metadata = replace(
                metadata, channel_luts=tuple(_ramp(one["color"]) for one in channels)
            )
    return replace(bare, axes=labels, spacing=tuple(spacing), metadata=metadata)


def _ramp(colour: str) -> bytes:
    red, green, blue = bytes.fromhex(colour)
    return bytes(end * level // 255 for end in (red, green, blue) for level in range(256))


def _restored(stored: Description, own: dict[str, Any], warnings: list[str]) -> Reading:
    labels, forward = parse_layout(own["axes"]), list(own["order"])
    if sorted(forward) != list(range(len(stored.shape))) or len(labels) != len(forward):
        raise ValueError("other axes")
    order = tuple(forward.index(axis) for axis in range(len(forward)))
    names = axis_names(labels)
    if any(stored.axes[a] in "TZYX" and stored.names[a] != names[n] for n, a in enumerate(order)):
        raise ValueError("other axes")
    spacing = tuple(stored.spacing[axis] for axis in order)
    if len(own.get("spacing", ())) == len(order):
        spacing = tuple(step and parse_spacing(step) for step in own["spacing"])
    metadata = replace(
        stored.metadata,
        frames=Frames.stored(own.get("frames")),
        holds_labels=own.get("labels") is True,
    )
    if own.get("channel_names"):
        metadata = replace(metadata, channel_names=tuple(map(str, own["channel_names"])))
    if own.get("encoding") in ENCODINGS and stored.dtype.kind == "f":
        metadata = replace(metadata, encoding=own["encoding"])
    if "nodata" in own and stored.dtype.kind in "iuf" and holds(stored.dtype, float(own["nodata"])):
        metadata = replace(metadata, nodata=float(own["nodata"]))
    if set(labels) <= set(ALL_UNLABELLED):
        metadata = replace(metadata, extras=None)
    shape = tuple(stored.shape[axis] for axis in order)
    return Reading(Description(shape, stored.dtype, labels, spacing, metadata), order, warnings)

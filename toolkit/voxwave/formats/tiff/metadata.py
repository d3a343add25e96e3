"""What a TIFF says about its axes, spacing and channels, in each of its dialects."""

import json
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from voxwave.core.axes import ALL_UNLABELLED, UNLABELLED, axis_names
from voxwave.core.description import Description, Frames, Metadata
from voxwave.core.errors import FormatError
from voxwave.core.units import Quantity, declared_spacing, parse_spacing
from voxwave.formats.tiff import TiffExtras, tags
from voxwave.formats.tiff.colours import photometric_of
from voxwave.formats.tiff.geotiff import ground_spacing, nodata_of, placement_of

Spacings = dict[str, Quantity | None]

# What programs write when they know no resolution, in pixels an inch or a centimetre.
_PLACEHOLDER_RESOLUTIONS = (1, 72, 96, 72 / 2.54, 96 / 2.54)
_MICRONS_IN_RESOLUTION_UNIT = {2: 25400, 3: 10000, 4: 1000, 5: 1}


def describe(tiff: Any, series: Any) -> Description:
    keyframe, shape = series.keyframe, tuple(map(int, series.shape))
    if keyframe.dtype is None:
        raise FormatError(f"samples of {keyframe.bitspersample} bits in this form cannot be read")
    axes = "".join(
        label if label in ALL_UNLABELLED or label not in series.axes[:axis] else UNLABELLED
        for axis, label in enumerate(series.axes.upper())
    )
    dtype, placement = np.dtype(series.dtype).newbyteorder("="), placement_of(keyframe)
    orientation = keyframe.tags.valueof(tags.ORIENTATION)
    metadata = Metadata(
        photometric=photometric_of(keyframe),
        # TIFF defines two kinds of alpha; 0 stands for any other meaning.
        extra_samples=tuple(int(kind) if kind in (1, 2) else 0 for kind in keyframe.extrasamples),
        extras=TiffExtras(orientation=int(orientation) if orientation in range(2, 9) else None),
        placement=placement,
        nodata=nodata_of(keyframe, dtype),
    )
    channels = shape[axes.index("C")] if "C" in axes else 1

    spacings = ground_spacing(placement) if placement else _resolution(keyframe)
    if tiff.is_lsm:
        spacings, metadata = _lsm(tiff.lsm_metadata or {}, metadata)
    if tiff.is_imagej:
        spacings, metadata = _imagej(tiff.imagej_metadata or {}, keyframe, channels, metadata)
    if tiff.is_ome and (pixels := _ome_pixels(tiff, series)) is not None:
        declared, metadata = _ome(pixels, metadata)
        spacings = {**spacings, **{name: step for name, step in declared.items() if step}}
    if tiff.is_micromanager:
        declared, metadata = _micromanager(tiff, metadata)
        spacings |= declared
    # An axis that is only assumed to be z gets no z spacing: it may as well be time.
    spacing = tuple(
        spacings.get(name) if label not in ALL_UNLABELLED or tiff.is_imagej else None
        for label, name in zip(axes, axis_names(axes), strict=True)
    )
    if own := _own_record(keyframe, len(shape)):
        spacing, metadata = own[0], replace(metadata, channel_names=own[1], frames=own[2])
    if len(metadata.channel_names) != channels or not any(metadata.channel_names):
        metadata = replace(metadata, channel_names=())
    return Description(shape, dtype, axes, spacing, metadata)


def _pixel_size(keyframe: Any, tag: int) -> float:
    """In resolution units; NaN where the file gives none."""
    try:
        pixels, units = keyframe.tags.valueof(tag)[:2]
        return float(units / pixels)
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan


def _resolution(keyframe: Any) -> Spacings:
    microns = _MICRONS_IN_RESOLUTION_UNIT.get(keyframe.tags.valueof(tags.RESOLUTION_UNIT, 2))
    spacings: Spacings = {}
    for name, tag in ("x", tags.X_RESOLUTION), ("y", tags.Y_RESOLUTION):
        size = _pixel_size(keyframe, tag)
        if microns and not any(abs(size * usual - 1) < 1e-3 for usual in _PLACEHOLDER_RESOLUTIONS):
            spacings[name] = declared_spacing(f"{size * microns:.15g}", "um", "length")
    return spacings


def _imagej(
    fields: dict[str, Any], keyframe: Any, channels: int, metadata: Metadata
) -> tuple[Spacings, Metadata]:
    unit = fields.get("unit", "")
    sizes: dict[str, Any] = {
        "x": _pixel_size(keyframe, tags.X_RESOLUTION),
        "y": _pixel_size(keyframe, tags.Y_RESOLUTION),
        "z": fields.get("spacing"),
    }
    # ImageJ reads this pair, which Micro-Manager writes, as a resolution per centimetre.
    if unit == "um" and keyframe.tags.valueof(tags.RESOLUTION_UNIT) == 3:
        sizes |= {name: f"{sizes[name] * 1e4:.15g}" for name in "xy"}
    spacings = {
        name: declared_spacing(size, fields.get(f"{name}unit", unit), "length")
        for name, size in sizes.items()
    }
    spacings["t"] = declared_spacing(fields.get("finterval"), fields.get("tunit", "s"), "time")

    def listed(key: str) -> list[Any]:
        value = fields.get(key, [])
        return value if isinstance(value, list) else [value]

    # Labels belong to planes. They name channels if they repeat with the channels.
    labels = list(map(str, listed("Labels")))
    repeats = labels == labels[:channels] * (len(labels) // channels)
    luts = tuple(np.asarray(lut, np.uint8).tobytes() for lut in listed("LUTs"))
    mode, info = fields.get("mode"), fields.get("Info")
    extras = metadata.extras._replace(
        dialect="imagej",
        imagej_mode=mode if mode in ("composite", "color", "grayscale") else None,
        imagej_info=info if isinstance(info, str) else None,
    )
    return spacings, replace(
        metadata,
        channel_names=tuple(labels[:channels]) if repeats else (),
        channel_luts=luts if [len(lut) for lut in luts] == [768] * channels else (),
        extras=extras,
    )


def _ome_pixels(tiff: Any, series: Any) -> ElementTree.Element | None:
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image")
    named = [image for image in images if image.get("Name") == series.name]
    if len(named) != 1 and len(images) == len(tiff.series):
        named = [images[next(i for i, one in enumerate(tiff.series) if one is series)]]
    chosen = named or images
    return chosen[0].find("{*}Pixels") if chosen else None


def _ome(pixels: ElementTree.Element, metadata: Metadata) -> tuple[Spacings, Metadata]:
    def declared(field: str, default_unit: str, measures: str) -> Quantity | None:
        return declared_spacing(
            pixels.get(field), pixels.get(f"{field}Unit", default_unit), measures
        )

    spacings = {name: declared(f"PhysicalSize{name.upper()}", "um", "length") for name in "xyz"}
    spacings["t"] = declared("TimeIncrement", "s", "time")
    names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    return spacings, replace(
        metadata, extras=metadata.extras._replace(dialect="ome"), channel_names=names
    )


def _micromanager(tiff: Any, metadata: Metadata) -> tuple[Spacings, Metadata]:
    """Its own record says 0 for an unknown size, where its other ones hold a placeholder."""
    summary = (tiff.micromanager_metadata or {}).get("Summary") or {}
    first_plane = tiff.pages.first.tags.valueof(tags.MICROMANAGER)
    fields = {**summary, **(first_plane if isinstance(first_plane, dict) else {})}
    spacings: Spacings = {}
    for key, names, unit in (
        ("PixelSize_um", "xy", "um"),
        ("PixelSizeUm", "xy", "um"),
        ("z-step_um", "z", "um"),
        ("Interval_ms", "t", "ms"),
    ):
        if key in fields:
            size = str(fields[key]).removeprefix("-")  # the stage may step downwards
            step = declared_spacing(size, unit, Quantity(1, unit).measures)
            spacings |= dict.fromkeys(names, step) if step or names == "xy" else {}
    names_given = isinstance(summary.get("ChNames"), list) and not metadata.channel_names
    if names_given:
        metadata = replace(metadata, channel_names=tuple(map(str, summary["ChNames"])))
    return spacings, metadata


def _lsm(fields: dict[str, Any], metadata: Metadata) -> tuple[Spacings, Metadata]:
    spacings: Spacings = {"t": declared_spacing(fields.get("TimeIntervall"), "s", "time")}
    for name in "xyz":
        metres = declared_spacing(fields.get(f"VoxelSize{name.upper()}"), "m", "length")
        spacings[name] = metres and Quantity(metres.to("um"), "um")
    names = tuple((fields.get("ChannelColors") or {}).get("ColorNames", ()))
    return spacings, replace(metadata, channel_names=names)


def _own_record(
    keyframe: Any, ndim: int
) -> tuple[tuple[Quantity | None, ...], tuple[str, ...], Frames | None] | None:
    """The spacing, channel names and frames that voxwave adds to tifffile's JSON description."""
    with suppress(KeyError, TypeError, ValueError):
        record = json.loads(keyframe.shaped_description)["voxwave"]
        spacing = tuple(step and parse_spacing(Quantity(*step)) for step in record["spacing"])
        if len(spacing) == ndim:
            return (
                spacing,
                tuple(map(str, record["channel_names"])),
                Frames.stored(record.get("frames")),
            )
    return None

"""What a TIFF says about its axes, spacing and channels, in each of its dialects."""

from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.axes import ALL_UNLABELLED, UNLABELLED, axis_names
from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.metadata import Metadata
from voxwave.core.units import Quantity, declared_spacing
from voxwave.io.formats.shared.channel_colours import is_grey
from voxwave.io.formats.tiff import digital_micrograph, imagej, ome, streak, tags
from voxwave.io.formats.tiff.colours import display_table, photometric_of
from voxwave.io.formats.tiff.extras import TiffExtras
from voxwave.io.formats.tiff.geotiff import nodata_of, placement_of
from voxwave.io.formats.tiff.instruments import Spacings, recorded_spacings
from voxwave.io.formats.tiff.ome_planes import with_planes
from voxwave.io.formats.tiff.own_record import with_own_record
from voxwave.io.formats.tiff.resolution import resolution_spacings


def describe(tiff: Any, series: Any) -> Description:
    keyframe = series.keyframe
    shape = tuple(map(int, series.shape))
    if keyframe.dtype is None:
        raise FormatError(f"samples of {keyframe.bitspersample} bits in this form cannot be read")
    axes = "".join(
        label if label in ALL_UNLABELLED or label not in series.axes[:axis] else UNLABELLED
        for axis, label in enumerate(series.axes.upper())
    )
    if len(axes) == 3 and axes[0] in ALL_UNLABELLED:
        axes = (digital_micrograph.stack_letter(keyframe) or axes[0]) + axes[1:]
    dtype = np.dtype(series.dtype).newbyteorder("=")
    placement = placement_of(keyframe)
    orientation = keyframe.tags.valueof(tags.ORIENTATION)
    metadata = Metadata(
        photometric=photometric_of(keyframe),
        # TIFF defines two kinds of alpha; 0 stands for any other meaning.
        extra_samples=tuple(int(kind) if kind in (1, 2) else 0 for kind in keyframe.extrasamples),
        extras=TiffExtras(orientation=int(orientation) if orientation in range(2, 9) else None),
        nodata=nodata_of(keyframe, dtype),
    )
    channels = shape[axes.index("C")] if "C" in axes else 1

    spacings = {} if placement else resolution_spacings(keyframe)
    spacings |= recorded_spacings(tiff, keyframe)
    if tiff.is_lsm:
        spacings, metadata = _read_lsm(tiff.lsm_metadata or {}, metadata)
    if tiff.is_imagej:
        fields = tiff.imagej_metadata or {}
        spacings = imagej.spacings_of(fields, keyframe)
        metadata = imagej.with_channels(metadata, fields, channels, dtype == np.int16)
    pixels = ome.pixels_of(tiff, series) if tiff.is_ome else None
    if pixels is not None:
        spacings = spacings | ome.spacings_of(pixels)
        metadata = ome.with_channels(metadata, pixels)
    if channels == 1 and not metadata.channel_luts:
        metadata = replace(metadata, channel_luts=display_table(tiff, series))
    if (
        len(metadata.channel_luts) != channels
        or "S" in axes
        or (channels == 1 and is_grey(metadata.channel_luts[0]))
    ):
        metadata = replace(metadata, channel_luts=())
    if tiff.is_micromanager:
        declared, metadata = _read_micromanager(tiff, metadata)
        spacings |= declared
    # An axis that is only assumed to be z gets no z spacing: it may as well be time.
    spacing = tuple(
        spacings.get(name) if label not in ALL_UNLABELLED or tiff.is_imagej else None
        for label, name in zip(axes, axis_names(axes), strict=True)
    )
    if len(metadata.channel_names) != channels or not any(metadata.channel_names):
        metadata = replace(metadata, channel_names=())
    description = Description.labelled(shape, dtype, axes, spacing, metadata)
    grids = placement.grids() if placement else {}
    for name, grid in grids.items():
        if name in description.names:
            grid = grid if grid.unit else replace(grid, assumed_step=spacings.get(name))
            description = description.with_coordinate(description.names.rindex(name), grid)
    tables = streak.coordinates(tiff, keyframe) if keyframe.is_streak else {}
    for name, coordinate in tables.items():
        description = description.with_coordinate(description.names.rindex(name), coordinate)
    if pixels is not None:
        description = with_planes(description, pixels)
    return with_own_record(description, keyframe)


def _read_micromanager(tiff: Any, metadata: Metadata) -> tuple[Spacings, Metadata]:
    """Micro-Manager's own record says 0 for an unknown size, where the others hold a dummy."""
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
            if step or names == "xy":
                spacings |= dict.fromkeys(names, step)
    names_given = isinstance(summary.get("ChNames"), list) and not metadata.channel_names
    if names_given:
        metadata = replace(metadata, channel_names=tuple(map(str, summary["ChNames"])))
    return spacings, metadata


def _read_lsm(fields: dict[str, Any], metadata: Metadata) -> tuple[Spacings, Metadata]:
    spacings: Spacings = {"t": declared_spacing(fields.get("TimeIntervall"), "s", "time")}
    for name in "xyz":
        metres = declared_spacing(fields.get(f"VoxelSize{name.upper()}"), "m", "length")
        spacings[name] = metres and Quantity(metres.to("um"), "um")
    names = tuple((fields.get("ChannelColors") or {}).get("ColorNames", ()))
    return spacings, replace(metadata, channel_names=names)

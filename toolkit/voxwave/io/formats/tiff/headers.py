"""Telling tifffile how to write a description, in each dialect."""

import math
import re
import uuid
from fractions import Fraction
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np

from voxwave.core.description import Description
from voxwave.io.formats.shared.channel_colours import colour_of
from voxwave.io.formats.tiff import ome, tags
from voxwave.io.formats.tiff.dialect_choice import Target, choose_dialect
from voxwave.io.formats.tiff.extras import extras_of
from voxwave.io.formats.tiff.geotiff import scaling_text
from voxwave.io.formats.tiff.imagej import SIGNED_SHIFT
from voxwave.io.formats.tiff.library import tifffile
from voxwave.io.formats.tiff.ome_planes import plane_fields
from voxwave.io.formats.tiff.own_record import record_tags, shaped_description
from voxwave.io.formats.tiff.placement import placement_for

T = TypeVar("T")
# Beyond this, 32-bit offsets leave no room for the page headers.
_CLASSIC_BYTES = 2**32 - 2**26
_PAGE_HEADER_BYTES = 512
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Geometry(NamedTuple):
    """How an array is laid out in pages."""

    #: The trailing axes that make a row: 1, or 2 where samples are interleaved.
    row_axes: int
    #: Whether each sample has a plane of its own within the page.
    planar: bool
    samples: int
    #: The shape that tifffile is given for a plain file: pages, then one page.
    pages_shape: tuple[int, ...]


def geometry_of(description: Description) -> Geometry:
    names = description.names
    shape = (1, 1, *description.shape)
    if names.endswith("yxs") and 1 < shape[-1] < 2**16:
        return Geometry(2, False, shape[-1], (math.prod(shape[:-3]), *shape[-3:]))
    if names.endswith("syx") and 1 < shape[-3] < 2**16:
        return Geometry(1, True, shape[-3], (math.prod(shape[:-3]), *shape[-3:]))
    return Geometry(1, False, 1, (math.prod(shape[:-2]), *shape[-2:]))


def fits_classic(description: Description, data_bytes: int) -> bool:
    pages = geometry_of(description).pages_shape[0]
    return data_bytes + pages * _PAGE_HEADER_BYTES <= _CLASSIC_BYTES


def write_with_tifffile(
    file: IO[bytes], target: Target, description: Description, data_bytes: int, **options: Any
) -> Any:
    file_options, page_options = _tifffile_options(
        description, target, data_bytes, "data" in options
    )
    handle = tifffile.FileHandle(file, mode="wb", name="output.tif")
    with tifffile.TiffWriter(handle, **file_options) as writer:
        result = writer.write(**page_options, **options)
    file.flush()
    return result


def _tifffile_options(
    description: Description, target: Target, data_bytes: int, compressed: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the arguments of ``TiffWriter`` and of its ``write``."""
    geometry = geometry_of(description)
    big = not fits_classic(description, data_bytes)
    dialect, _ = choose_dialect(description, target, needs_bigtiff=big and compressed)
    dialect_options = {"imagej": _imagej_options, "ome": _ome_options, "plain": _plain_options}
    page = {
        "dtype": description.dtype,
        "software": "voxwave",
        "extratags": _extra_tags(description)
        + ([] if dialect == "plain" else record_tags(description)),
        **_colour_options(description, geometry),
        **dialect_options[dialect](description),
    }
    if dialect == "imagej":
        # ImageJ's own way past 4 GB: one page header, and the planes end to end.
        return {"imagej": True}, {**page, "truncate": big}
    return {"bigtiff": big or target.wants_bigtiff, "ome": dialect == "ome"}, page


def _colour_options(description: Description, geometry: Geometry) -> dict[str, Any]:
    metadata = description.metadata
    samples = geometry.samples
    photometric = metadata.photometric
    if photometric is None:
        photometric = tags.RGB if samples in (3, 4) else tags.MIN_IS_BLACK
    colours = {tags.RGB: 3, tags.CMYK: 4}.get(photometric, 1)
    if colours > samples:
        photometric = tags.MIN_IS_BLACK
        colours = 1
    if samples == 1:
        return {"photometric": photometric}
    extra = metadata.extra_samples
    return {
        "photometric": photometric,
        "planarconfig": "separate" if geometry.planar else "contig",
        "extrasamples": extra if len(extra) == samples - colours else (0,) * (samples - colours),
    }


def _plain_options(description: Description) -> dict[str, Any]:
    text = shaped_description(description)
    shape = geometry_of(description).pages_shape
    return {"shape": shape, "description": text, "metadata": None, **_in_centimetres(description)}


def _imagej_options(description: Description) -> dict[str, Any]:
    metadata = description.metadata
    spacing = description.named_spacing
    fields: dict[str, Any] = {"axes": description.names.upper()}
    options: dict[str, Any] = {"shape": description.shape, "metadata": fields}
    if x := spacing.get("x"):
        fields["unit"] = x.unit
        options["resolution"] = tuple(_per_unit(spacing[axis].to(x.unit)) for axis in "xy")
    if z := spacing.get("z"):
        fields |= {"spacing": z.to(x.unit)} if x else {"spacing": z.value, "zunit": z.unit}
    if t := spacing.get("t"):
        fields |= {"finterval": t.value} | ({} if t.unit == "s" else {"tunit": t.unit})
    if names := metadata.channel_names:
        planes = geometry_of(description).pages_shape[0]
        fields["Labels"] = list(names) * (planes // len(names))
    dtype = description.dtype
    extras = extras_of(description)
    tables = [
        np.frombuffer(lut, np.uint8).reshape(3, 256)
        for lut in _of_each_channel(description, metadata.channel_luts)
    ]
    if tables:
        fields["LUTs"] = tables
    # ImageJ uses those only for several channels, and only outside its grey mode.
    if len(tables) == 1 and dtype != np.int16 and metadata.photometric != tags.MIN_IS_WHITE:
        photometric = tags.PALETTE if dtype == np.uint8 else tags.MIN_IS_BLACK
        options |= {"colormap": tables[0].astype(np.uint16) << 8, "photometric": photometric}
    mode = extras.imagej_mode or ("composite" if len(tables) > 1 else None)
    if mode and "c" in description.names:
        fields["mode"] = mode
    if ranges := _of_each_channel(description, metadata.channel_ranges):
        # ImageJ holds signed integers moved up.
        shift = SIGNED_SHIFT if dtype == np.int16 else 0
        ends = tuple(end + shift for pair in ranges for end in pair)
        fields |= {"min": ends[0], "max": ends[1]} | ({"Ranges": ends} if len(ranges) > 1 else {})
    if len(metadata.scalings) == 1 and dtype.kind == "u":
        fields |= {
            "cf": 0,
            "c0": metadata.scalings[0].offset,
            "c1": metadata.scalings[0].scale,
            "vunit": "Value",
        }
    if metadata.notes:
        fields["Info"] = metadata.notes
    return options


def _of_each_channel(description: Description, values: tuple[T, ...]) -> tuple[T, ...]:
    lengths = dict(zip(description.names, description.shape, strict=True))
    return values if len(values) == lengths.get("c", 1) and "s" not in lengths else ()


def _ome_options(description: Description) -> dict[str, Any]:
    # Only sets of files refer to the UUID. A random one would make each run's bytes differ.
    identity = uuid.uuid5(uuid.NAMESPACE_OID, ascii((description.shape, description.spacing)))
    fields: dict[str, Any] = {"axes": description.names.upper(), "UUID": str(identity)}
    for axis, step in description.named_spacing.items():
        field = "TimeIncrement" if axis == "t" else f"PhysicalSize{axis.upper()}"
        fields |= zip((field, f"{field}Unit"), ome.spelled(step), strict=True)
    if names := description.metadata.channel_names:
        fields["Channel"] = {"Name": [_NOT_XML.sub("\ufffd", name) for name in names]}
    if tables := _of_each_channel(description, description.metadata.channel_luts):
        colours = [int.from_bytes(colour_of(table) + b"\xff", signed=True) for table in tables]
        fields.setdefault("Channel", {})["Color"] = colours
    if planes := plane_fields(description):
        fields["Plane"] = planes
    return {"shape": description.shape, "metadata": fields, **_in_centimetres(description)}


def _in_centimetres(description: Description) -> dict[str, Any]:
    steps = [description.named_spacing.get(axis) for axis in "xy"]
    sizes = [step.to("cm") for step in steps if step and step.measures == "length"]
    is_image = description.names.removesuffix("s").endswith("yx")
    if (
        len(sizes) < 2
        or not is_image
        or placement_for(description)
        or not all(1e-9 < s < 1e9 for s in sizes)
    ):
        return {}
    return {"resolution": tuple(map(_per_unit, sizes)), "resolutionunit": "centimeter"}


def _per_unit(size: float) -> tuple[int, int]:
    """Return 1 / size, as the nearest ratio of 32-bit integers."""
    ratio = Fraction(size if size < 1 else 1 / Fraction(size)).limit_denominator(2**32 - 1)
    return (ratio.denominator, ratio.numerator) if size < 1 else ratio.as_integer_ratio()


def _extra_tags(description: Description) -> list[tuple[int, str, int, Any, bool]]:
    metadata = description.metadata
    extra: list[tuple[int, str, int, Any, bool]] = []
    if orientation := extras_of(description).orientation:
        extra.append((tags.ORIENTATION, "H", 1, orientation, False))
    if metadata.nodata is not None:
        marker = metadata.nodata
        text = str(marker) if isinstance(marker, int) else f"{marker:.17g}"
        extra.append((tags.GDAL_NODATA, "s", 0, text, False))
    if metadata.scalings:
        bands = (
            1 if description.channel_axis is None else description.shape[description.channel_axis]
        )
        extra.append((tags.GDAL_METADATA, "s", 0, scaling_text(metadata.scalings, bands), True))
    placement = placement_for(description)
    if placement is None:
        return extra
    for field, (tag, kind) in tags.GEOTIFF.items():
        if value := getattr(placement, field):
            value = value.encode() if isinstance(value, str) else value
            extra.append((tag, kind, 0 if kind == "s" else len(value), value, True))
    return extra

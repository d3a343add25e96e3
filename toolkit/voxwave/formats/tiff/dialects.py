"""Choosing the kind of TIFF that can hold a description, and telling tifffile how to write it."""

import json
import math
import re
import uuid
from fractions import Fraction
from typing import IO, Any, NamedTuple

import numpy as np
import tifffile

from voxwave.core.axes import ALL_UNLABELLED
from voxwave.core.description import Description
from voxwave.formats.tiff import extras_of, tags

# Beyond this, 32-bit offsets leave no room for the page headers.
_CLASSIC_BYTES = 2**32 - 2**26
_PAGE_HEADER_BYTES = 512
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_NOT_OME_TYPES = ("int64", "uint64", "float16")
_OME_UNITS = {"um": "µm", "us": "µs", "angstrom": "Å"}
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
    names, shape = description.names, (1, 1, *description.shape)
    if names.endswith("yxs") and 1 < shape[-1] < 2**16:
        return Geometry(2, False, shape[-1], (math.prod(shape[:-3]), *shape[-3:]))
    if names.endswith("syx") and 1 < shape[-3] < 2**16:
        return Geometry(1, True, shape[-3], (math.prod(shape[:-3]), *shape[-3:]))
    return Geometry(1, False, 1, (math.prod(shape[:-2]), *shape[-2:]))


def ending_of(name: str) -> str:
    """All of a name that bears on the file's content."""
    return match[0] if (match := re.search(r"(\.ome)?\.[a-z0-9]+$", name.lower())) else ""


def fits_classic(description: Description, data_bytes: int) -> bool:
    pages = geometry_of(description).pages_shape[0]
    return data_bytes + pages * _PAGE_HEADER_BYTES <= _CLASSIC_BYTES


def write_with_tifffile(
    file: IO[bytes], name: str, description: Description, data_bytes: int, **options: Any
) -> Any:
    file_options, page_options = _tifffile_options(
        description, ending_of(name), data_bytes, "data" in options
    )
    handle = tifffile.FileHandle(file, mode="wb", name="output.tif")
    with tifffile.TiffWriter(handle, **file_options) as writer:
        result = writer.write(**page_options, **options)
    file.flush()
    return result


def _tifffile_options(
    description: Description, ending: str, data_bytes: int, compressed: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of ``TiffWriter`` and of its ``write``."""
    geometry = geometry_of(description)
    big = not fits_classic(description, data_bytes)
    wants_big = ending.endswith((".btf", ".tf8"))
    dialect = _dialect(description, ending, needs_bigtiff=wants_big or (big and compressed))
    page = {
        "dtype": description.dtype,
        "software": "voxwave",
        "extratags": _extra_tags(description),
        **_colour(description, geometry),
        **{"imagej": _imagej, "ome": _ome, "plain": _plain}[dialect](description),
    }
    if dialect == "imagej":
        # ImageJ's own way past 4 GB: one page header, and the planes end to end.
        return {"imagej": True}, {**page, "truncate": big}
    return {"bigtiff": big or wants_big, "ome": dialect == "ome"}, page


def _dialect(description: Description, ending: str, needs_bigtiff: bool) -> str:
    names, metadata, spacing = description.names, description.metadata, description.named_spacing
    if ending.startswith(".ome."):
        wanted = "ome"
    elif metadata.frames and description.dtype.kind == "c":
        wanted = "plain"
    elif extras_of(description).dialect == "plain":
        # Viewers look for these in the two dialects alone, both of which drop axes of length 1.
        has_more = "z" in spacing or "t" in spacing or metadata.channel_names
        exact = 1 not in description.shape and not metadata.placement
        wanted = "imagej" if has_more and exact else "plain"
    else:
        wanted = extras_of(description).dialect
    usual_units = all(
        step.measures == {"t": "time", "z": "length", "y": "length", "x": "length"}.get(axis)
        for axis, step in spacing.items()
    )
    lengths = dict(zip(names, description.shape, strict=True))
    is_hyperstack = re.fullmatch("[tzc]*(yxs?|syx)", names) and 1 not in (
        lengths["x"],
        lengths.get("s"),
    )
    if wanted == "plain" or not usual_units or not is_hyperstack:
        return "plain"
    is_rgb = (
        description.dtype == np.uint8
        and lengths.get("s") == 3
        and metadata.photometric != tags.MIN_IS_BLACK
    )
    if (
        wanted == "imagej"
        and not needs_bigtiff
        and description.dtype.name in _IMAGEJ_TYPES
        and re.fullmatch("t?z?c?yxs" if is_rgb else "t?z?c?yx", names)
        and ("x" in spacing) == ("y" in spacing)
        and all(
            1e-6 < spacing[axis].to(spacing["x"].unit) < 1e6 for axis in "yx" if axis in spacing
        )
    ):
        return "imagej"
    return "plain" if description.dtype.name in _NOT_OME_TYPES else "ome"


def _colour(description: Description, geometry: Geometry) -> dict[str, Any]:
    metadata = description.metadata
    samples = geometry.samples
    photometric = metadata.photometric
    if photometric is None:
        photometric = tags.RGB if samples in (3, 4) else tags.MIN_IS_BLACK
    colours = {tags.RGB: 3, tags.CMYK: 4}.get(photometric, 1)
    if colours > samples:
        photometric, colours = tags.MIN_IS_BLACK, 1
    if samples == 1:
        return {"photometric": photometric}
    extra = metadata.extra_samples
    return {
        "photometric": photometric,
        "planarconfig": "separate" if geometry.planar else "contig",
        "extrasamples": extra if len(extra) == samples - colours else (0,) * (samples - colours),
    }


def _plain(description: Description) -> dict[str, Any]:
    # tifffile's own JSON description, which restores any shape, with a record of ours.
    axes = description.axes
    if len(axes) > 1 and axes[-1] in ALL_UNLABELLED and axes[-2] in ALL_UNLABELLED:
        axes = axes[:-2] + description.names[-2:].upper()
    record = {
        "version": 1,
        "spacing": description.spacing,
        "channel_names": description.metadata.channel_names,
    } | ({"frames": frames._asdict()} if (frames := description.metadata.frames) else {})
    text = json.dumps({"shape": description.shape, "axes": axes, "voxwave": record})
    shape = geometry_of(description).pages_shape
    return {"shape": shape, "description": text, "metadata": None, **_in_centimetres(description)}


def _imagej(description: Description) -> dict[str, Any]:
    metadata, spacing = description.metadata, description.named_spacing
    fields: dict[str, Any] = {"axes": description.names.upper()}
    options = {"shape": description.shape, "metadata": fields}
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
    if metadata.channel_luts:
        fields["LUTs"] = [
            np.frombuffer(lut, np.uint8).reshape(3, 256) for lut in metadata.channel_luts
        ]
    extras = extras_of(description)
    if extras.imagej_mode and "c" in description.names:
        fields["mode"] = extras.imagej_mode
    if extras.imagej_info:
        fields["Info"] = extras.imagej_info
    return options


def _ome(description: Description) -> dict[str, Any]:
    # Only sets of files refer to the UUID. A random one would make each run's bytes differ.
    identity = uuid.uuid5(uuid.NAMESPACE_OID, ascii((description.shape, description.spacing)))
    fields: dict[str, Any] = {"axes": description.names.upper(), "UUID": str(identity)}
    for axis, step in description.named_spacing.items():
        field = "TimeIncrement" if axis == "t" else f"PhysicalSize{axis.upper()}"
        fields |= {field: step.value, f"{field}Unit": _OME_UNITS.get(step.unit, step.unit)}
    if names := description.metadata.channel_names:
        fields["Channel"] = {"Name": [_NOT_XML.sub("\ufffd", name) for name in names]}
    return {"shape": description.shape, "metadata": fields, **_in_centimetres(description)}


def _in_centimetres(description: Description) -> dict[str, Any]:
    steps = [description.named_spacing.get(axis) for axis in "xy"]
    sizes = [step.to("cm") for step in steps if step and step.measures == "length"]
    is_image = description.names.removesuffix("s").endswith("yx")
    if (
        len(sizes) < 2
        or not is_image
        or description.metadata.placement
        or not all(1e-9 < s < 1e9 for s in sizes)
    ):
        return {}
    return {"resolution": tuple(map(_per_unit, sizes)), "resolutionunit": "centimeter"}


def _per_unit(size: float) -> tuple[int, int]:
    """1 / size, as the nearest ratio of 32-bit integers."""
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
    for field, (tag, kind) in tags.GEOTIFF.items() if metadata.placement else ():
        if value := getattr(metadata.placement, field):
            value = value.encode() if isinstance(value, str) else value
            extra.append((tag, kind, 0 if kind == "s" else len(value), value, True))
    return extra

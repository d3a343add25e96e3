"""What ImageJ says in a TIFF: spacing, channels, and a calibration of the values."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.metadata import Metadata, Scaling
from voxwave.core.units import Quantity, canonical_unit, declared_spacing
from voxwave.io.formats.tiff import tags
from voxwave.io.formats.tiff.resolution import is_calibration
from voxwave.io.views.declared import scalings_of

#: ImageJ has no signed integers. It adds this to each, and calibrates it away again.
SIGNED_SHIFT = 32768
_STRAIGHT_LINE = 0
_NO_FUNCTION = 20


def spacings_of(fields: dict[str, Any], keyframe: Any) -> dict[str, Quantity | None]:
    unit = fields.get("unit", "")
    sizes: dict[str, Any] = {
        "x": tags.pixel_size(keyframe, tags.X_RESOLUTION),
        "y": tags.pixel_size(keyframe, tags.Y_RESOLUTION),
        # The stage may step downwards.
        "z": str(fields.get("spacing")).removeprefix("-"),
    }
    if leaves_out_spacing(fields, keyframe):
        sizes["z"] = 1
    # ImageJ reads this pair, which Micro-Manager writes, as a resolution per centimetre.
    if unit == "um" and keyframe.tags.valueof(tags.RESOLUTION_UNIT) == 3:
        sizes |= {name: f"{sizes[name] * 1e4:.15g}" for name in "xy"}
    # ImageJ takes a printer's resolution for a calibration in inches, and saves it as one.
    is_in_inches = canonical_unit(str(unit)) == "in" and keyframe.software != "voxwave"
    if is_in_inches and sizes["x"] > 0 and not is_calibration(1 / sizes["x"]):
        unit = ""
    spacings = {
        name: declared_spacing(size, fields.get(f"{name}unit", unit), "length")
        for name, size in sizes.items()
    }
    return spacings | {
        "t": declared_spacing(fields.get("finterval"), fields.get("tunit", "s"), "time")
    }


def leaves_out_spacing(fields: dict[str, Any], keyframe: Any) -> bool:
    """Whether a stack gives no z spacing, which means 1 unless voxwave wrote the file."""
    return (
        "spacing" not in fields and fields.get("slices", 1) != 1 and keyframe.software != "voxwave"
    )


def with_channels(
    metadata: Metadata, fields: dict[str, Any], channels: int, is_signed: bool
) -> Metadata:
    def listed(key: str) -> list[Any]:
        value = fields.get(key, [])
        return value if isinstance(value, list) else [value]

    # Labels belong to planes. They name channels if they repeat with the channels.
    # Further lines are a plane's own notes, such as a DICOM header.
    labels = [str(label).partition("\n")[0] for label in listed("Labels")]
    repeats = labels == labels[:channels] * (len(labels) // channels)
    luts = tuple(np.asarray(lut, np.uint8).tobytes() for lut in listed("LUTs"))
    ends: Any = fields.get("Ranges") or (fields.get("min"), fields.get("max"))
    is_range = len(ends) == 2 * channels and all(
        isinstance(end, int | float) and math.isfinite(end) for end in ends
    )
    shift = SIGNED_SHIFT if is_signed or calibration(fields) == (Scaling(1, -SIGNED_SHIFT),) else 0
    ranges = []
    if is_range:
        pairs = zip(ends[::2], ends[1::2], strict=True)
        ranges = [(float(low - shift), float(high - shift)) for low, high in pairs]
    mode = fields.get("mode")
    info = fields.get("Info")
    extras = metadata.extras._replace(
        dialect="imagej",
        imagej_mode=mode if mode in ("composite", "color", "grayscale") else None,
    )
    return replace(
        metadata,
        channel_names=tuple(labels[:channels]) if repeats else (),
        channel_luts=luts if [len(lut) for lut in luts] == [768] * channels else (),
        channel_ranges=tuple(ranges),
        notes=info if isinstance(info, str) else "",
        extras=extras,
    )


def calibration(fields: dict[str, Any]) -> tuple[Scaling, ...] | None:
    """Return the calibration as a scale and an offset, or None if it is no straight line."""
    if fields.get("cf") in (None, _NO_FUNCTION):
        return ()
    offset = fields.get("c0")
    scale = fields.get("c1")
    is_line = fields["cf"] == _STRAIGHT_LINE and all(
        isinstance(number, int | float) and math.isfinite(number) for number in (offset, scale)
    )
    return scalings_of([fields["c1"]], [fields["c0"]]) if is_line else None

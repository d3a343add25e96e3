"""What OME's XML says of an image, and its way of spelling units."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from voxwave.core.metadata import Metadata
from voxwave.core.units import Quantity, declared_spacing
from voxwave.io.formats.shared.channel_colours import ramp

_POWERS = dict(zip("yzafpnµm kMGTPEZY", range(-24, 25, 3), strict=True)) | {
    "c": -2,
    "d": -1,
    "da": 1,
    "h": 2,
}
_METRES = {"yd": 0.9144, "mi": 1609.344, "thou": 2.54e-5, "li": 0.0254 / 12, "pt": 0.0254 / 72}
_SPELLED = {"um": "µm", "us": "µs", "angstrom": "Å"}
# These units mean the same in lower case.
_COMMON = re.compile("[pnµmck]?m|[pnµm]?s")


def spelled(step: Quantity) -> tuple[float, str]:
    """Return a step's value and unit as OME writes them."""
    if step.unit == "yr":
        return step.to("d"), "d"
    return step.value, _SPELLED.get(step.unit, step.unit)


def quantity(size: Any, unit: str, measures: str) -> Quantity | None:
    """Return a size in one of OME's units, whose case matters: Mm is a thousand kilometres."""
    prefix = unit[:-1]
    base = unit[-1:]
    if unit in _METRES:
        factor = _METRES[unit]
        base = "m"
    elif base in ("m", "s") and prefix in _POWERS and not _COMMON.fullmatch(unit):
        factor = 10.0 ** _POWERS[prefix]
    else:
        return declared_spacing(size, unit, measures)
    with suppress(TypeError, ValueError):
        return declared_spacing(f"{float(size) * factor:.15g}", base, measures)
    return None


def pixels_of(tiff: Any, series: Any) -> ElementTree.Element | None:
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image")
    named = [image for image in images if image.get("Name") == series.name]
    if len(named) != 1 and len(images) == len(tiff.series):
        named = [images[next(i for i, one in enumerate(tiff.series) if one is series)]]
    chosen = named or images
    return chosen[0].find("{*}Pixels") if chosen else None


def spacings_of(pixels: ElementTree.Element) -> dict[str, Quantity | None]:
    def declared(field: str, usual_unit: str, measures: str) -> Quantity | None:
        return quantity(pixels.get(field), pixels.get(f"{field}Unit", usual_unit), measures)

    found = {name: declared(f"PhysicalSize{name.upper()}", "um", "length") for name in "xyz"}
    found["t"] = declared("TimeIncrement", "s", "time")
    return {name: step for name, step in found.items() if step}


def with_channels(metadata: Metadata, pixels: ElementTree.Element) -> Metadata:
    channels = pixels.findall("{*}Channel")
    names = tuple(channel.get("Name", "") for channel in channels)
    metadata = replace(
        metadata, extras=metadata.extras._replace(dialect="ome"), channel_names=names
    )
    with suppress(ValueError):
        # Red, green, blue and alpha, as one signed integer. The default is white.
        colours = [(int(one.get("Color", -1)) % 2**32).to_bytes(4)[:3] for one in channels]
        if any(one.get("Color") for one in channels) and not metadata.channel_luts:
            return replace(metadata, channel_luts=tuple(map(ramp, colours)))
    return metadata

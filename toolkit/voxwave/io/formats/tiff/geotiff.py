"""What GeoTIFF and GDAL add to a TIFF: its place on the earth, and a marker for missing data."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxwave.core.dtypes import holds
from voxwave.core.metadata import Scaling
from voxwave.core.units import parse_number
from voxwave.io.formats.tiff import tags
from voxwave.io.formats.tiff.placement import Placement
from voxwave.io.views.declared import numbers_among

_ITEM = re.compile(r"<Item\s([^<>]*)>([^<]*)<")
_FIELD = re.compile(r'(\w+)="([^"]*)"')


def placement_of(keyframe: Any) -> Placement | None:
    fields: dict[str, Any] = {}
    for field, (tag, kind) in tags.GEOTIFF.items():
        value = keyframe.tags.valueof(tag)
        fields[field] = value if value is None or kind == "s" else tuple(np.ravel(value).tolist())
    scale = fields["pixel_scale"]
    if scale and len(scale) > 1:
        # As GDAL does, take a negative height of a pixel for a slip, and the map as north up.
        fields["pixel_scale"] = (scale[0], abs(scale[1]), *scale[2:])
    placement = Placement(**fields)
    return placement if placement.is_well_formed and any(fields.values()) else None


def nodata_of(keyframe: Any, dtype: Any) -> float | None:
    return parse_nodata(str(keyframe.tags.valueof(tags.GDAL_NODATA)), dtype)


def parse_nodata(text: str, dtype: Any) -> float | None:
    value = parse_number(text.replace(",", "."))
    if value is None or isinstance(value, complex):
        return None
    if dtype.kind == "f" and not holds(dtype, value):
        # The largest float32 is often written with too few digits, and so just out of range.
        largest = float(np.finfo(dtype).max)
        if math.isclose(abs(value), largest, rel_tol=1e-5):
            return math.copysign(largest, value)
    return value if holds(dtype, value) else None


def declared_scales(keyframe: Any) -> dict[tuple[str, int], str]:
    """Return the text of each "scale" and "offset", by that word and its band."""
    found = {}
    for fields, text in _items(keyframe):
        if fields.get("role") in Scaling._fields and fields.get("sample", "0").isdecimal():
            found[fields["role"], int(fields.get("sample", 0))] = text
    return found


def missing_colour(keyframe: Any) -> list[float]:
    """Return the value of each band in the pixels that are missing; none if none is declared."""
    texts = (text for fields, text in _items(keyframe) if fields.get("name") == "NODATA_VALUES")
    return numbers_among(next(texts, "").split())


def _items(keyframe: Any) -> list[tuple[dict[str, str], str]]:
    found = _ITEM.findall(str(keyframe.tags.valueof(tags.GDAL_METADATA)))
    return [(dict(_FIELD.findall(fields)), text) for fields, text in found]


def scaling_text(scalings: Sequence[Scaling], bands: int) -> str:
    items = (
        f'<Item name="{role.upper()}" sample="{band}" role="{role}">{value!r}</Item>'
        for band in range(bands)
        for role, value in scalings[band % len(scalings)]._asdict().items()
    )
    return f"<GDALMetadata>{''.join(items)}</GDALMetadata>"

"""The attributes by which NetCDF, HDF5 and Zarr declare missing and scaled values (CF)."""

import base64
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.metadata import Scaling
from voxwave.core.units import parse_number
from voxwave.io.contract import Source
from voxwave.io.views.declared import ComplexFillAsNan, Retyped, scalings_of, with_missing

NAMES = (
    "_FillValue",
    "missing_value",
    "scale_factor",
    "add_offset",
    "_Unsigned",
    "valid_range",
    "valid_min",
    "valid_max",
)


def with_conventions(
    source: Source, attributes: Mapping[str, Any], fill: Any, unscale: bool | None
) -> Source:
    """Return the source with the missing values and the scale that its attributes declare.

    ``fill`` stands in for a ``_FillValue`` that the format keeps elsewhere.
    """
    stored = source.description.dtype
    if stored.kind not in "iufc":
        return source
    if stored.kind == "i" and is_unsigned(attributes):
        source = Retyped(source, np.dtype(f"u{stored.itemsize}"), 0)
    own = source.description
    turn = 2 ** (8 * stored.itemsize) if own.dtype != stored else 0

    def samples(key: str, otherwise: Any = None) -> list[Any]:
        numbers = _numbers(attributes.get(key, otherwise))
        return [one + turn if isinstance(one, int) and one < 0 else one for one in numbers]

    if scalings := _scalings(attributes, unscale):
        source.description = replace(own, metadata=replace(own.metadata, scalings=scalings))
    if stored.kind == "c":
        marker = _complex_number(attributes.get("_FillValue", fill))
        return source if marker is None else ComplexFillAsNan(source, marker)
    ends = samples("valid_range")
    if len(ends) != 2:
        ends = [(samples("valid_min") or [-math.inf])[0], (samples("valid_max") or [math.inf])[0]]
    low, high = ends
    is_in_floats = any(isinstance(end, float) and math.isfinite(end) for end in ends)
    if scalings and stored.kind in "iu" and is_in_floats:
        low, high = _packed_range(low, high, scalings[0])
    markers = [*samples("_FillValue", fill), *samples("missing_value"), *samples("nodata")]
    return with_missing(source, markers, (low, high))


def is_unsigned(attributes: Mapping[str, Any]) -> bool:
    return str(attributes.get("_Unsigned")).lower() == "true"


def scaling_attributes(description: Description) -> dict[str, float]:
    """Return the attributes that declare a scale. They know only one for all channels."""
    if not description.metadata.scalings:
        return {}
    (scaling,) = description.metadata.scalings
    return {"scale_factor": scaling.scale, "add_offset": scaling.offset}


def json_fill_attributes(description: Description) -> dict[str, Any]:
    """Return the attribute that declares a marker in Zarr 3, spelled as xarray spells it."""
    marker = description.metadata.nodata
    kind = description.dtype.kind
    if marker is None or kind not in "iuf":
        return {}
    if kind == "f":
        return {"_FillValue": base64.b64encode(np.array(marker, "<f8").tobytes()).decode()}
    return {"_FillValue": int(marker)}


def with_plain_markers(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes with a fill that JSON holds as text turned into its number."""
    return {**attributes, "_FillValue": _numbers(attributes.get("_FillValue", ()))}


def _scalings(attributes: Mapping[str, Any], unscale: bool | None) -> tuple[Scaling, ...]:
    found = []
    for key, usual in ("scale_factor", 1), ("add_offset", 0):
        given = usual if attributes.get(key) is None else attributes[key]
        numbers = _numbers(given)
        if len(set(numbers)) != 1 or not math.isfinite(numbers[0]):
            if unscale is False:
                return ()
            shown = " ".join(str(given).split())[:40]
            raise FormatError(
                f"its {key}, {shown}, is not one finite number, and cannot be applied; "
                "--no-unscale reads the values as they are stored"
            )
        found.append(numbers[:1])
    return scalings_of(*found)


def _packed_range(low: float, high: float, scaling: Scaling) -> tuple[float, float]:
    """Return a range in stored units. One in floats for packed integers is in unpacked ones."""
    if not scaling.scale:
        return -math.inf, math.inf
    low, high = sorted((end - scaling.offset) / scaling.scale for end in (low, high))
    # A valid value may have been rounded outwards when it was packed.
    return low - 0.5, high + 0.5


def _numbers(given: Any) -> list[Any]:
    if isinstance(given, str):
        if (number := parse_number(given.replace("Infinity", "inf"))) is not None:
            return [] if isinstance(number, complex) else [number]
        with suppress(ValueError):  # as xarray writes a float into JSON
            return list(np.frombuffer(base64.b64decode(given, validate=True), "<f8").tolist())
    with suppress(ValueError):
        if (values := np.ravel(given)).dtype.kind in "iuf":
            return list(values.tolist())
    return []


def _complex_number(given: Any) -> complex | None:
    """Return the value of a number, or of its two parts in a list or a record."""
    items = given if isinstance(given, list) else np.ravel(given).tolist()
    if len(items) == 1 and isinstance(items[0], complex):
        return items[0]
    if len(items) == 1 and isinstance(items[0], tuple):
        items = list(items[0])
    parts = [number for item in items for number in _numbers(item)]
    return complex(*parts) if len(parts) in (1, 2) else None

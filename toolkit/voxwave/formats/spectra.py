"""A spectrum's record as JSON, for the formats that have room for one."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from voxwave.core.calendars import Calendar
from voxwave.core.choices import NORMS
from voxwave.core.columns import Column
from voxwave.core.coordinates import STAGE, Axis, Coordinate, Grid
from voxwave.core.description import Description
from voxwave.core.limits import LONGEST_TRANSFORM
from voxwave.core.metadata import Kind
from voxwave.core.spectra import Frames, Spectrum, Transformed
from voxwave.core.units import Quantity, parse_spacing
from voxwave.core.zones import NamedZone, named_zone

# A longer coordinate is stored as its two ends. It is even, or it would not have been transformed.
_MOST_LISTED = 2**14


def spectrum_entries(description: Description) -> dict[str, Any]:
    """Return what a spectrum adds to a file's record."""
    made = description.metadata.spectrum
    if made is None:
        return {}
    axes = [
        one._asdict()
        | {"signal": _stored_axis(one.signal), "frames": one.frames and one.frames._asdict()}
        for one in made.axes
    ]
    return {"spectrum": vars(made) | {"axes": axes}}


def with_spectrum(description: Description, record: dict[str, Any]) -> Description:
    """Return the description with the spectrum that a file's record tells of, if any."""
    if not record.get("spectrum") and not record.get("frames"):
        return description
    made = Spectrum((), is_whole=False)
    with suppress(TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
        if stored := record.get("spectrum"):
            flags = (stored[name] is True for name in ("has_pairs", "is_of_table", "is_whole"))
            made = Spectrum(tuple(map(_transformed, stored["axes"])), *flags)
        else:
            made = _first_release(record["frames"], description)
    return description.with_metadata(kind=Kind.SPECTRUM, spectrum=made)


def _first_release(stored: dict[str, Any], description: Description) -> Spectrum:
    """It recorded only spectrograms, and kept the signal's spacing in that of the frames."""
    axis, shape = stored["axis"], description.shape
    frames = {name: stored[name] for name in Frames._fields}
    own = {
        "place": axis + 1 - len(shape),
        "is_halved": shape[axis + 1] < stored["length"],
        "signal": {"letter": description.axes[axis], "name": "", "coordinate": None},
        "frames": frames,
    }
    return Spectrum((_transformed(stored | own),), has_pairs=description.dtype.kind != "c")


def _transformed(stored: dict[str, Any]) -> Transformed:
    frames = stored["frames"] and Frames(**stored["frames"])
    counts = [-stored["place"], stored["length"], *(frames[:2] if frames else ())]
    if stored["norm"] not in NORMS or not all(map(_is_count, counts)):
        raise ValueError("the record is malformed")
    signal = stored["signal"]
    return Transformed(
        stored["place"],
        stored["length"],
        stored["is_halved"] is True,
        stored["is_shifted"] is True and stored["is_halved"] is not True,
        stored["norm"],
        Axis(str(signal["letter"]), _coordinate(signal["coordinate"]), str(signal["name"])),
        frames._replace(window=str(frames.window)) if frames else None,
    )


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 < value <= LONGEST_TRANSFORM


def _stored_axis(axis: Axis) -> dict[str, Any]:
    own, stored = axis.coordinate, None
    if isinstance(own, Grid):
        stored = {
            "step": float(own.step),
            "unit": own.unit,
            "start": float(own.start),
            "reference": _stored_reference(own.reference),
        }
    elif own and own.values.dtype.kind in "iufmM":
        stored = _stored_column(own)
    return {"letter": axis.letter, "name": axis.name, "coordinate": stored}


def _stored_reference(reference: Hashable) -> Any:
    from voxwave.formats.tiff.placement import MapReference  # TIFF imports this module

    if isinstance(reference, MapReference):
        return asdict(reference.placement)
    return STAGE if reference == STAGE else None


def _reference(stored: Any) -> Hashable:
    from voxwave.formats.tiff.placement import MapReference, Placement  # TIFF imports this module

    if not isinstance(stored, dict):
        return STAGE if stored == STAGE else None
    tags: Any = {name: tuple(one) if isinstance(one, list) else one for name, one in stored.items()}
    return MapReference(Placement(**tags))


def _stored_column(column: Column) -> dict[str, Any]:
    values = column.values
    if len(values) > _MOST_LISTED:
        values = values[[0, -1]]
    numbers = values.astype(float if values.dtype.kind == "f" else np.int64)
    return {
        "name": column.name,
        "dtype": values.dtype.name,
        "count": len(column.values),
        "values": numbers.tolist(),
        "unit": column.unit,
        "utc_offset": column.utc_offset,
        "zone": column.zone.name if isinstance(column.zone, NamedZone) else None,
        "calendar": column.calendar,
        "assumed_step": column.assumed_step,
        "attributes": {name: text for name, text in column.attributes if isinstance(text, str)},
    }


def _coordinate(stored: dict[str, Any] | None) -> Coordinate | None:
    if stored is None:
        return None
    unit = stored["unit"] and parse_spacing((1, stored["unit"])).unit
    if "step" in stored:
        reference = _reference(stored["reference"])
        return Grid(float(stored["step"]), unit, float(stored["start"]), reference)
    dtype, count = np.dtype(stored["dtype"]), stored["count"]
    numbers = np.array(stored["values"], float if dtype.kind == "f" else np.int64)
    if not _is_count(count):
        raise ValueError("the record is malformed")
    if len(numbers) != count:
        first, last = numbers
        offsets = np.linspace(0, last - first, count, dtype=np.longdouble)
        numbers = first + (offsets if dtype.kind == "f" else np.rint(offsets).astype(np.int64))
    return Column(
        str(stored["name"]),
        numbers.astype(dtype),
        unit=unit,
        utc_offset=stored["utc_offset"],
        zone=stored["zone"] and named_zone(stored["zone"]),
        calendar=stored["calendar"] and Calendar(*stored["calendar"]),
        assumed_step=stored["assumed_step"] and parse_spacing(Quantity(*stored["assumed_step"])),
        attributes=tuple(stored["attributes"].items()),
    )

"""A spectrum's record as JSON, for the formats that have room for one."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.choices import NORMS
from voxwave.core.columns import Column
from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.limits import LONGEST_TRANSFORM, require_memory
from voxwave.core.metadata import Kind
from voxwave.core.spectra import Frames, Spectrum, Transformed
from voxwave.io.formats.shared.recorded_axes import MOST_RECORDED, axis_record, recorded_axis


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
    """Return the spectrum that a record of the first release tells of.

    It recorded only spectrograms, and kept the signal's spacing in that of the frames.
    """
    axis = stored["axis"]
    shape = description.shape
    frames = {name: stored[name] for name in Frames._fields}
    own = {
        "place": axis + 1 - len(shape),
        "is_halved": shape[axis + 1] < stored["length"],
        "signal": {"letter": description.axes[axis], "count": 1},
        "frames": frames,
    }
    return Spectrum((_transformed(stored | own),), has_pairs=description.dtype.kind != "c")


def _transformed(stored: dict[str, Any]) -> Transformed:
    frames = stored["frames"] and Frames(**stored["frames"])
    counts = [-stored["place"], stored["length"], *(frames[:2] if frames else ())]
    if stored["norm"] not in NORMS or not all(map(_is_count, counts)):
        raise ValueError("the record is malformed")
    return Transformed(
        stored["place"],
        stored["length"],
        stored["is_halved"] is True,
        stored["is_shifted"] is True and stored["is_halved"] is not True,
        stored["norm"],
        _axis(stored["signal"]),
        frames._replace(window=str(frames.window)) if frames else None,
    )


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 < value <= LONGEST_TRANSFORM


def _stored_axis(axis: Axis) -> dict[str, Any]:
    """A long coordinate is stored as its ends. It is even, or it would not be transformed."""
    count = len(axis.coordinate.values) if isinstance(axis.coordinate, Column) else 1
    if count > MOST_RECORDED:
        assert isinstance(axis.coordinate, Column)
        axis = axis.with_coordinate(
            replace(axis.coordinate, values=axis.coordinate.values[[0, -1]])
        )
    return axis_record(axis, with_spacing=True, with_values=True) | {
        "letter": axis.letter,
        "count": count,
    }


def _axis(stored: dict[str, Any]) -> Axis:
    count = stored["count"]
    axis = recorded_axis(str(stored["letter"]), stored)
    if not isinstance(ends := axis.coordinate, Column) or count <= MOST_RECORDED:
        return axis
    require_memory(32 * count, "a coordinate of so many rows")
    first, last = ends.values
    if ends.values.dtype.kind == "f":
        return axis.with_coordinate(replace(ends, values=np.linspace(first, last, count)))
    offsets = np.linspace(0, (last - first).astype(np.int64), count, dtype=np.longdouble)
    values = first + np.rint(offsets).astype(np.int64)
    return axis.with_coordinate(replace(ends, values=values.astype(ends.values.dtype)))

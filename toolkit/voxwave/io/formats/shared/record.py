"""What a format has no place for, as JSON: the ``voxwave`` attribute of Zarr, HDF5 and TIFF.

Other programs copy attributes along while they change the data, so the format's own metadata wins.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from voxwave.core.axes import ALL_UNLABELLED, parse_layout
from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.dtypes import holds
from voxwave.core.metadata import Kind
from voxwave.data.cf.variables import handed_on
from voxwave.io.formats.shared.recorded_axes import axis_record, axis_records_in, restored_axis
from voxwave.io.formats.shared.spectra import spectrum_entries, with_spectrum
from voxwave.io.formats.wav.encodings import ENCODINGS
from voxwave.io.views.declared import scalings_of

KEY = "voxwave"
#: What ``with_record`` raises for a record that is malformed.
MALFORMED = TypeError, ValueError, LookupError, AttributeError


def record_of(
    description: Description, is_whole: bool = False, dimensions: Sequence[str] | None = None
) -> dict[str, Any]:
    """Return the record. Without ``is_whole``, the format has spacings and channels' names itself.

    ``dimensions`` are those of a CF dataset, which has names, units and listed positions too.
    """
    metadata = description.metadata
    is_dataset = dimensions is not None
    own: dict[str, Any] = {"axes": description.axes, "shape": description.shape}
    axes = [axis_record(axis, is_whole, not is_dataset) for axis in description.dimensions]
    optional = {
        "dimensions": dimensions,
        "coordinates": any(axes) and axes,
        "channel_names": is_whole and metadata.channel_names,
        "name": not is_dataset and metadata.name,
        "unit": not is_dataset and metadata.unit,
        "attributes": not is_dataset and dict(metadata.attributes),
        "kind": metadata.kind is not Kind.MEASUREMENT and metadata.kind.value,
        "restarts_along": metadata.restarts_along,
        "encoding": metadata.encoding,
    }
    own |= {key: value for key, value in optional.items() if value}
    return own | spectrum_entries(description)


def parsed_record(stored: Any) -> dict[str, Any]:
    """Return the record that an attribute holds, as text or not. It is empty if there is none."""
    with suppress(*MALFORMED, RecursionError):
        return dict(json.loads(stored) if isinstance(stored, str) else stored)
    return {}


def with_record(
    found: Description, own: dict[str, Any], places: Sequence[int | None] | None = None
) -> Description:
    """Return what the format's own metadata describes, with what still holds of a record.

    ``places`` has, for each axis, the one of the record that bears its name, if any does. By
    default they are paired by their letters.
    """
    letters = parse_layout(own["axes"])
    places = _places_by_letter(found, own) if places is None else places
    is_in_order = list(places) == list(range(len(letters)))
    # The first stores had no shape in their record.
    lengths = own.get("shape")
    records = axis_records_in(own)
    axes = []
    intact = []
    for axis, length, place in zip(found.dimensions, found.shape, places, strict=True):
        if place is None:
            axes.append(axis)
            continue
        if is_in_order or letters[place] not in ALL_UNLABELLED:
            axis = replace(axis, letter=letters[place])
        is_cut = lengths is not None and lengths[place] != length
        axes.append(restored_axis(axis, length, records[place], is_cut))
        intact += [] if is_cut else [place]
    parse_layout("".join(axis.letter for axis in axes))
    found = _with_values(replace(found, dimensions=tuple(axes)), own)
    if not is_in_order or len(intact) < len(letters):
        own = own | {"frames": None}
    if not is_in_order and isinstance(own.get("spectrum"), dict):
        own = own | {"spectrum": own["spectrum"] | {"is_whole": False}}
    found = with_spectrum(found, own)
    channel_places = [letters.index(letter) for letter in "CS" if letter in letters]
    if not channel_places or channel_places[0] in intact:
        found = _with_channels(found, own)
    return found


def without_single_scale(own: dict[str, Any]) -> dict[str, Any]:
    """Return the record less a single scale, which the array's own attributes declared too."""
    return own | {"scalings": None} if len(own.get("scalings") or ()) == 1 else own


def as_written(found: Description, own: dict[str, Any]) -> Description:
    """Return a description with the record's letters, from which the axes' usual names follow."""
    return replace(found, dimensions=tuple(map(Axis, parse_layout(own["axes"]))))


def _places_by_letter(found: Description, own: dict[str, Any]) -> list[int | None]:
    letters = own["axes"]
    is_same_shape = tuple(own["shape"]) == found.shape
    places: list[int | None] = []
    for axis, letter in enumerate(found.axes):
        if letter not in ALL_UNLABELLED:
            places.append(letters.index(letter) if letter in letters else None)
        else:
            is_free = is_same_shape and (letters[axis] == letter or letters[axis] not in found.axes)
            places.append(axis if is_free else None)
    return places


def _with_values(found: Description, own: dict[str, Any]) -> Description:
    metadata = found.metadata
    dtype = found.dtype
    changes: dict[str, Any] = {
        "name": metadata.name or str(own.get("name", "")),
        "unit": metadata.unit or str(own.get("unit", "")),
        "attributes": handed_on(own.get("attributes", {}) | dict(metadata.attributes)),
    }
    # Earlier releases marked only labels, by a key of their own.
    if named := own.get("kind", own.get("labels") is True and "labels"):
        changes["kind"] = Kind.named(named, dtype)
        changes["restarts_along"] = str(own.get("restarts_along", ""))
    if own.get("encoding") in ENCODINGS and dtype.kind == "f":
        changes["encoding"] = own["encoding"]
    # The first release kept a marker and a scale here. They are now in the CF attributes.
    if "nodata" in own and dtype.kind in "iuf" and holds(dtype, float(own["nodata"])):
        changes["nodata"] = float(own["nodata"])
    return found.with_metadata(**changes)


def _with_channels(found: Description, own: dict[str, Any]) -> Description:
    if own.get("channel_names") and not found.metadata.channel_names:
        found = found.with_metadata(channel_names=tuple(map(str, own["channel_names"])))
    count = 1 if found.channel_axis is None else found.shape[found.channel_axis]
    if own.get("scalings") and len(own["scalings"]) in (1, count):
        found = found.with_metadata(scalings=scalings_of(*zip(*own["scalings"], strict=True)))
    return found

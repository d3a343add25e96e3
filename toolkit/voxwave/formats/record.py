"""The ``voxwave`` attribute of Zarr and HDF5: what those formats have no place for.

Other programs copy attributes along while they change the data, so the format's own metadata wins.
"""

from collections.abc import Sequence
from typing import Any

from voxwave.core.axes import ALL_UNLABELLED, UNLABELLED
from voxwave.core.description import Description
from voxwave.core.dtypes import holds
from voxwave.core.metadata import Kind
from voxwave.core.units import parse_spacing
from voxwave.formats.declared import scalings_of
from voxwave.formats.spectra import spectrum_entries, with_spectrum
from voxwave.formats.wav.encodings import ENCODINGS

KEY = "voxwave"
_LETTERS = {
    **{letter: letter.upper() for letter in "tczyxs"},
    "time": "T",
    "channel": "C",
    "channels": "C",
    "band": "C",
    "rgb": "S",
}


def labels_of(names: list[Any]) -> str:
    """For axes that a file names."""
    letters = [_LETTERS.get(str(name).lower(), UNLABELLED) for name in names]
    return "".join(one if letters.count(one) == 1 else UNLABELLED for one in letters)


def record_of(description: Description, is_whole: bool) -> dict[str, Any]:
    """Without ``is_whole``, the format has the spacing and the channels' names itself."""
    metadata = description.metadata
    own: dict[str, Any] = {"axes": description.axes, "shape": description.shape}
    if is_whole:
        own["spacing"] = [step and f"{step.value!r}{step.unit}" for step in description.spacing]
        own["channel_names"] = metadata.channel_names
    if metadata.encoding:
        own["encoding"] = metadata.encoding
    if metadata.kind is Kind.LABELS and description.dtype.kind in "iu":
        own["labels"] = True
    return own | spectrum_entries(description)


def restated(
    own: dict[str, Any], found: Description, places: Sequence[int | None]
) -> dict[str, Any]:
    """Return what still holds of a record, for the array that the format's metadata describes.

    ``places`` has, for each axis, the one of the record that bears its name, if any does.
    """
    is_in_order = list(places) == list(range(len(own["axes"])))
    axes, spacing, is_cut = list(found.axes), [], []
    for axis, place in enumerate(places):
        if place is not None and (is_in_order or own["axes"][place] not in ALL_UNLABELLED):
            axes[axis] = own["axes"][place]
        # The first stores had no shape in their record.
        is_cut.append(
            place is None or ("shape" in own and own["shape"][place] != found.shape[axis])
        )
        spacing.append(own["spacing"][place] if own.get("spacing") and not is_cut[axis] else None)
    current = own | {"axes": "".join(axes), "spacing": spacing}
    if any(is_cut) or not is_in_order:
        current["frames"] = None
        if isinstance(own.get("spectrum"), dict) and not is_in_order:
            current["spectrum"] = own["spectrum"] | {"is_whole": False}
    channel_places = [own["axes"].index(label) for label in "CS" if label in own["axes"]]
    if any(place not in places or is_cut[places.index(place)] for place in channel_places[:1]):
        current |= {"channel_names": None, "scalings": None}
    return current


def with_record(description: Description, own: dict[str, Any]) -> Description:
    """A record that is malformed raises TypeError, ValueError, LookupError or AttributeError."""
    dtype = description.dtype
    for axis, recorded in enumerate(own["spacing"]):
        if recorded and parse_spacing(recorded) != description.spacing[axis]:
            description = description.with_spacing({axis: parse_spacing(recorded)})
    found: dict[str, Any] = {
        "kind": Kind.LABELS if own.get("labels") is True else Kind.MEASUREMENT,
    }
    if own.get("channel_names"):
        found["channel_names"] = tuple(map(str, own["channel_names"]))
    if own.get("encoding") in ENCODINGS and dtype.kind == "f":
        found["encoding"] = own["encoding"]
    # The first release kept a marker and a scale here. They are now in the CF attributes.
    if "nodata" in own and dtype.kind in "iuf" and holds(dtype, float(own["nodata"])):
        found["nodata"] = float(own["nodata"])
    axis = description.channel_axis
    if own.get("scalings") and len(own["scalings"]) in (
        1,
        1 if axis is None else description.shape[axis],
    ):
        found["scalings"] = scalings_of(*zip(*own["scalings"], strict=True))
    return with_spectrum(description.with_metadata(**found), own)


def without_single_scale(own: dict[str, Any]) -> dict[str, Any]:
    """Return the record less a single scale, which the array's own attributes declared too."""
    return own | {"scalings": None} if len(own.get("scalings") or ()) == 1 else own

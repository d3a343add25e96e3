"""The ``voxwave`` attribute of Zarr and HDF5: what those formats have no place for."""

from dataclasses import replace
from typing import Any

from voxwave.core.axes import UNLABELLED
from voxwave.core.description import Description, Frames
from voxwave.core.dtypes import holds
from voxwave.core.units import parse_spacing
from voxwave.formats.declared import scalings_of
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
    metadata, own = description.metadata, dict[str, Any]()
    if is_whole:
        own["spacing"] = [step and f"{step.value!r}{step.unit}" for step in description.spacing]
        own["channel_names"] = metadata.channel_names
    if metadata.encoding:
        own["encoding"] = metadata.encoding
    if metadata.holds_labels and description.dtype.kind in "iu":
        own["labels"] = True
    if metadata.frames:
        own["frames"] = metadata.frames._asdict()
    if metadata.nodata is not None:
        own["nodata"] = repr(float(metadata.nodata))  # JSON has no NaN
    if metadata.scalings:
        own["scalings"] = metadata.scalings
    return own


def with_record(description: Description, own: dict[str, Any]) -> Description:
    """A record that is malformed raises TypeError, ValueError, LookupError or AttributeError."""
    dtype, spacing = description.dtype, description.spacing
    if len(own.get("spacing", ())) == len(spacing) and spacing:
        spacing = tuple(step and parse_spacing(step) for step in own["spacing"])
    found: dict[str, Any] = {
        "frames": Frames.stored(own.get("frames")),
        "holds_labels": own.get("labels") is True,
    }
    if own.get("channel_names"):
        found["channel_names"] = tuple(map(str, own["channel_names"]))
    if own.get("encoding") in ENCODINGS and dtype.kind == "f":
        found["encoding"] = own["encoding"]
    if "nodata" in own and dtype.kind in "iuf" and holds(dtype, float(own["nodata"])):
        found["nodata"] = float(own["nodata"])
    axis = description.channel_axis
    if own.get("scalings") and len(own["scalings"]) in (
        1,
        1 if axis is None else description.shape[axis],
    ):
        found["scalings"] = scalings_of(*zip(*own["scalings"], strict=True))
    return replace(description, spacing=spacing, metadata=replace(description.metadata, **found))


def scaling_attributes(description: Description) -> dict[str, float]:
    """For readers that follow the CF conventions, which know only one scale for all."""
    scalings = description.metadata.scalings
    return (
        dict(zip(("scale_factor", "add_offset"), scalings[0], strict=True))
        if len(scalings) == 1
        else {}
    )

"""The metadata that only a TIFF has."""

from typing import NamedTuple

from voxwave.core.description import Description


class TiffExtras(NamedTuple):
    """What a TIFF hands on to the TIFF of its result, as ``Metadata.extras``."""

    #: plain, imagej or ome.
    dialect: str = "plain"
    orientation: int | None = None
    #: ImageJ's display mode.
    imagej_mode: str | None = None


def extras_of(description: Description) -> TiffExtras:
    extras = description.metadata.extras
    return extras if isinstance(extras, TiffExtras) else TiffExtras()

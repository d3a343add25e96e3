"""The files that GDAL keeps beside a TIFF: a mask in NAME.msk, and values in NAME.aux.xml."""

import os
from typing import NamedTuple
from xml.etree import ElementTree

from voxwave.core.errors import FormatError


class BandValues(NamedTuple):
    """What is declared of one band, as text; None where nothing is."""

    nodata: str | None
    scale: str | None
    offset: str | None


def mask_beside(path: str) -> str | None:
    return next((path + end for end in (".msk", ".MSK") if os.path.isfile(path + end)), None)


def values_beside(path: str) -> dict[int, BandValues]:
    """Return the declared values by band, counted from 0. Most such files hold only statistics."""
    name = f"{path}.aux.xml"
    if not os.path.isfile(name):
        return {}
    try:
        bands = {
            int(band.get("band", 1)) - 1: BandValues(
                *map(band.findtext, ("NoDataValue", "Scale", "Offset"))
            )
            for band in ElementTree.parse(name).findall("PAMRasterBand")
        }
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise FormatError(
            f"{name}, which may declare missing values or a scale, is damaged ({error}); "
            "copy it again, or remove it"
        ) from error
    return {band: values for band, values in bands.items() if any(values)}


def sidecars_of(path: str) -> list[str]:
    """Return the files beside a TIFF that change what its values mean."""
    mask = mask_beside(path)
    names = [mask] if mask else []
    return [*names, f"{path}.aux.xml"] if values_beside(path) else names


def refuse_stale_sidecars(output: str) -> None:
    if names := sidecars_of(output):
        raise FormatError(
            f"{names[0]} belongs to an earlier file, but would be applied to this result; "
            "remove it, or give -o another name"
        )

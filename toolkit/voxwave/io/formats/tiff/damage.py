"""tifffile logs most damage and reads on, returning zeros or fewer planes. Here it is an error."""

import errno
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from xml.etree import ElementTree

from voxwave.core.errors import FormatError, VoxwaveError
from voxwave.core.limits import MOST_PLANES
from voxwave.io.formats.tiff.library import logged_messages

# These messages touch neither the pixels nor their arrangement.
_HARMLESS = re.compile(
    "GDAL_NODATA|GeoKeyDirectoryTag|get_resolution|invalid ASCII|coercing|is not a valid"
    "|file name is invalid|Datetime|_tags> raised|read_uic1tag|subfiletype"
    "|failed to read (display settings|comments)|BIF series tiles are not stitched"
)
# So many are quick to list. OME's channels count the samples of a page, of which RGBA has four.
_FEW_PLANES = 2**16
_MOST_SAMPLES = 4
_MISSING_COMPANION = re.compile(r"failed to read (['\"].+?['\"]), raised")


def damaged(cause: object) -> FormatError:
    return FormatError(f"the TIFF is damaged or cut short ({cause}); copy or export it again")


@contextmanager
def damage_as_errors() -> Iterator[None]:
    """Raise a FormatError for whatever tifffile raises, or logs as damage, in this thread."""
    with logged_messages() as messages:
        try:
            yield
        except Exception as error:  # A parser that is fed bad bytes can raise anything.
            if logged := _first_damage(messages):
                raise logged from error
            is_system_error = isinstance(error, OSError) and error.errno != errno.EINVAL
            if isinstance(error, VoxwaveError) or is_system_error:
                raise
            raise damaged(str(error)[:200] or type(error).__name__) from error
    if logged := _first_damage(messages):
        raise logged


def check_page_chain(tiff: Any) -> None:
    """Refuse pages that lead in a circle, which tifffile would follow for ever."""
    form = tiff.tiff
    file = tiff.filehandle
    seen = set()
    offset = tiff.pages.first.offset
    with suppress(struct.error):
        while 0 < offset < file.size:
            if offset in seen:
                raise damaged("its pages lead in a circle")
            seen.add(offset)
            file.seek(offset)
            (tags,) = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
            file.seek(min(offset + form.tagnosize + tags * form.tagsize, file.size))
            (offset,) = struct.unpack(form.offsetformat, file.read(form.offsetsize))


def check_plane_count(tiff: Any) -> None:
    """Refuse an OME or Micro-Manager file that speaks of too many planes for tifffile to list."""
    if tiff.is_ome:
        _check_ome_planes(tiff)
    if not tiff.is_mmstack:
        return
    fields = tiff.micromanager_metadata
    found = fields["IndexMap"][:, :4].max(axis=0, initial=0).tolist()
    keys = ("Channels", "Slices", "Frames", "Positions")
    counts = (
        max(int(fields["Summary"].get(k, 1)), n + 1) for k, n in zip(keys, found, strict=True)
    )
    planes = math.prod(counts)
    if planes > MOST_PLANES:
        raise damaged(f"it speaks of {planes} planes, and the limit is {MOST_PLANES}")


def _check_ome_planes(tiff: Any) -> None:
    """Each file of a set has an entry, and holds about as many pages as this one."""
    with suppress(ElementTree.ParseError):  # which tifffile reports itself
        root = ElementTree.fromstring(tiff.ome_metadata)
        planes = 0
        for pixels in root.findall("{*}Image/{*}Pixels"):
            counts = (
                abs(int(one.get("PlaneCount") or one.get("NumPlanes") or 0))
                for one in pixels.findall("{*}TiffData")
            )
            planes += max(
                math.prod(abs(int(pixels.get(f"Size{axis}", 1))) for axis in "ZTC"), sum(counts)
            )
        if planes > _FEW_PLANES:
            files = len({one.get("FileName") for one in root.findall(".//{*}UUID")}) + 1
            if planes > min(_MOST_SAMPLES * files * len(tiff.pages), MOST_PLANES):
                raise damaged(f"it speaks of {planes} planes, and has {len(tiff.pages)} pages")


def _first_damage(messages: list[str]) -> FormatError | None:
    message = next((one for one in messages if not _HARMLESS.search(one)), None)
    if message is None:
        return None
    if companion := _MISSING_COMPANION.search(message):
        return FormatError(
            f"this file is one of an OME set, and {companion[1]} of that set is missing or "
            "unreadable; put all its files in one folder"
        )
    return damaged(re.sub(r"<tifffile\.[^>]*> ?", "", message)[:200])

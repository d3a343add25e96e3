"""tifffile logs most damage and reads on, returning zeros or fewer planes. Here it is an error."""

import errno
import logging
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from typing import Any
from xml.etree import ElementTree

import tifffile

from voxwave.core.errors import FormatError, VoxwaveError
from voxwave.core.limits import MOST_PLANES

# Complaints that touch neither the pixels nor their arrangement.
_HARMLESS = re.compile(
    "GDAL_NODATA|GeoKeyDirectoryTag|get_resolution|invalid ASCII|coercing|is not a valid"
    "|file name is invalid|Datetime|_tags> raised|read_uic1tag|subfiletype"
    "|failed to read (display settings|comments)|BIF series tiles are not stitched"
)
# So many are quick to list. OME's channels count the samples of a page, of which RGBA has four.
_FEW_PLANES = 2**16
_MOST_SAMPLES = 4
_MISSING_COMPANION = re.compile(r"failed to read (['\"].+?['\"]), raised")


class _Complaints(logging.Logger):
    """Takes the place of tifffile's logger, which the application may have silenced."""

    def __init__(self) -> None:
        super().__init__("tifffile")
        self.messages: list[str] = []

    def isEnabledFor(self, level: int) -> bool:
        return level >= logging.WARNING

    def handle(self, record: logging.LogRecord) -> None:
        if not _HARMLESS.search(record.getMessage()):
            self.messages.append(record.getMessage())


# tifffile calls this function for every message. Outside our own reads, it answers as before.
_listener: ContextVar[_Complaints | None] = ContextVar("listener", default=None)
_usual_logger = tifffile.logger
vars(import_module("tifffile.tifffile"))["logger"] = lambda: _listener.get() or _usual_logger()


def damaged(cause: object) -> FormatError:
    return FormatError(f"the TIFF is damaged or cut short ({cause}); copy or export it again")


@contextmanager
def damage_as_errors() -> Iterator[None]:
    """Raise a FormatError for whatever tifffile raises, or logs as damage, in this thread."""
    complaints = _Complaints()
    messages = complaints.messages
    token = _listener.set(complaints)
    try:
        yield
    except Exception as error:  # a parser fed bad bytes can raise anything
        if messages:
            raise _explained(messages[0]) from error
        if isinstance(error, VoxwaveError) or (
            isinstance(error, OSError) and error.errno != errno.EINVAL
        ):
            raise
        raise damaged(str(error)[:200] or type(error).__name__) from error
    finally:
        _listener.reset(token)
    if messages:
        raise _explained(messages[0])


def check_page_chain(tiff: Any) -> None:
    """tifffile would follow pages that lead in a circle for ever. Other faults it finds itself."""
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
    """tifffile makes a list of all the planes that an OME or Micro-Manager file speaks of."""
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
    if (planes := math.prod(counts)) > MOST_PLANES:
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


def _explained(message: str) -> FormatError:
    if companion := _MISSING_COMPANION.search(message):
        return FormatError(
            f"this file is one of an OME set, and {companion[1]} of that set is missing or "
            "unreadable; put all its files in one folder"
        )
    return damaged(re.sub(r"<tifffile\.[^>]*> ?", "", message)[:200])

"""tifffile logs most damage and reads on, returning zeros or fewer planes. Here it is an error."""

import errno
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module

import tifffile

from voxwave.core.errors import FormatError, VoxwaveError

# Complaints that touch neither the pixels nor their arrangement.
_HARMLESS = re.compile(
    "GDAL_NODATA|GeoKeyDirectoryTag|get_resolution|invalid ASCII|coercing|is not a valid"
    "|file name is invalid|Datetime|_tags> raised|read_uic1tag|subfiletype"
)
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
    messages, token = complaints.messages, _listener.set(complaints)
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


def _explained(message: str) -> FormatError:
    if companion := _MISSING_COMPANION.search(message):
        return FormatError(
            f"this file is one of an OME set, and {companion[1]} of that set is missing or "
            "unreadable; put all its files in one folder"
        )
    return damaged(re.sub(r"<tifffile\.[^>]*> ?", "", message)[:200])

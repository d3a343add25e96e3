"""tifffile logs most damage and reads on, returning zeros or fewer planes. Here it is an error."""

import errno
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from voxwave.core.errors import FormatError, VoxwaveError

# Complaints that touch neither the pixels nor their arrangement.
_HARMLESS = re.compile(
    "GDAL_NODATA|GeoKeyDirectoryTag|get_resolution|invalid ASCII|coercing|is not a valid"
    "|file name is invalid|Datetime|_tags> raised|read_uic1tag|subfiletype"
)
_MISSING_COMPANION = re.compile(r"failed to read (['\"].+?['\"]), raised")


class _Complaints(threading.local):
    messages: list[str] | None = None


_complaints = _Complaints()


def _intercept(record: logging.LogRecord) -> bool:
    if _complaints.messages is None:
        return True
    if record.levelno >= logging.WARNING and not _HARMLESS.search(record.getMessage()):
        _complaints.messages.append(record.getMessage())
    return False


logging.getLogger("tifffile").addFilter(_intercept)


def damaged(cause: object) -> FormatError:
    return FormatError(f"the TIFF is damaged or cut short ({cause}); copy or export it again")


@contextmanager
def damage_as_errors() -> Iterator[None]:
    """Raise a FormatError for whatever tifffile raises, or logs as damage, in this thread."""
    messages = _complaints.messages = []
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
        _complaints.messages = None
    if messages:
        raise _explained(messages[0])


def _explained(message: str) -> FormatError:
    if companion := _MISSING_COMPANION.search(message):
        return FormatError(
            f"this file is one of an OME set, and {companion[1]} of that set is missing or "
            "unreadable; put all its files in one folder"
        )
    return damaged(re.sub(r"<tifffile\.[^>]*> ?", "", message)[:200])

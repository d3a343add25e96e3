"""Telling a damaged file from a fault of voxwave or of the machine."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from voxwave.core.errors import FormatError, VoxwaveError

_NEVER_DAMAGE = (VoxwaveError, MemoryError, SystemError, ImportError, NameError)
# In our own code, these are mistakes. Libraries raise them for bad bytes too.
_MISTAKES = (AssertionError, AttributeError, TypeError, IndexError)
# The system says these of an address that a damaged file holds.
_WILD_ADDRESS = (errno.EINVAL, errno.EOVERFLOW, errno.EFBIG)


def is_damage(error: Exception) -> bool:
    """Return whether an error that came while parsing a file is the file's fault."""
    if isinstance(error, _NEVER_DAMAGE):
        return False
    if isinstance(error, OSError) and error.errno:
        return error.errno in _WILD_ADDRESS
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_ours = frame.f_globals.get("__name__", "").startswith("voxwave.")
    return not (is_ours and isinstance(error, _MISTAKES))


@contextmanager
def damage_reported(problem: str, remedy: str = "") -> Iterator[None]:
    """Turn whatever a library raises for bad bytes into a FormatError, and let the rest pass."""
    try:
        yield
    except Exception as error:
        if not is_damage(error):
            raise
        cause = " ".join(str(error).partition(". ")[0].split())[:160] or type(error).__name__
        raise FormatError(f"{problem} ({cause})" + (f"; {remedy}" if remedy else "")) from error

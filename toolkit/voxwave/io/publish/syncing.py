"""Forcing an output to disk before it replaces another, so that a power cut leaves one of them."""

import errno
import os
from contextlib import suppress


def sync_descriptor(fd: int) -> None:
    try:
        os.fsync(fd)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # not every file system can
            raise


def sync_path(path: str) -> None:
    """Sync a file, or the names in a folder."""
    with suppress(PermissionError):  # as of a folder that may be written but not listed
        fd = os.open(path, os.O_RDONLY)
        try:
            sync_descriptor(fd)
        finally:
            os.close(fd)

"""Where an output goes. Its name only ever holds the old file or the whole new one."""

import ctypes
import errno
import os
import re
import shutil
import stat
import tempfile
from contextlib import suppress
from typing import IO, Self

from voxwave.core.errors import ParameterError
from voxwave.core.units import format_bytes
from voxwave.formats import partials
from voxwave.formats.base import SCRATCH_BYTES
from voxwave.system.session import current_session

STDOUT = "-"
_KEEP_SIZE = 1
# These may lead to a regular file, but one that the shell opened, perhaps for appending.
_DESCRIPTOR = re.compile(r"(?:/dev|/proc/self)/fd/(\d+)")


def _descriptor(name: str) -> int | None:
    if name in (STDOUT, "/dev/stdout"):
        return current_session().stdout
    match = _DESCRIPTOR.fullmatch(name)
    return int(match[1]) if match else None


def is_stream(name: str) -> bool:
    """Whether the output is stdout, a device or a FIFO, which are written through."""
    if _descriptor(name) is not None:
        return True
    try:
        mode = os.stat(name).st_mode
    except (OSError, ValueError):
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def refuse_terminal(name: str) -> None:
    fd = _descriptor(name)
    if fd is not None and os.isatty(fd):
        raise ParameterError("binary data is not written to a terminal; give -o FILE, or a pipe")


def require_space(where: int | str, size: int) -> None:
    """So that a file too large for the disk is refused at once, and not when that is full."""
    space = os.statvfs(where)
    free = (space.f_bfree if os.geteuid() == 0 else space.f_bavail) * space.f_frsize
    if space.f_blocks and size > free:  # some file systems tell no size
        detail = f"it needs {format_bytes(size)}, and {format_bytes(free)} is free"
        raise OSError(errno.ENOSPC, f"{os.strerror(errno.ENOSPC)} ({detail})")


class Destination:
    """A seekable file to build the output in, which ``commit`` then publishes.

    For a file, that is a hidden one beside it. For a stream it is an unnamed temporary file,
    so that a reader gets nothing from a run that fails.
    """

    def __init__(self, name: str, is_text: bool = False) -> None:
        self._name, self._is_text = name, is_text
        self._partial: str | None = None
        #: The folder for further temporary files; None for the system's.
        self.folder: str | None = None
        if is_stream(name):
            if not is_text:
                refuse_terminal(name)
            self.file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
            return
        self._path = os.path.realpath(name)
        if os.path.isdir(self._path):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        self.folder = os.path.dirname(self._path)
        self._partial, fd = partials.create_partial(self._path)
        self.file = open(fd, "r+b")  # noqa: SIM115
        with suppress(OSError):  # a file that was private stays so
            os.fchmod(fd, os.stat(self._path).st_mode & 0o777)

    def require_space(self, size: int) -> None:
        require_space(self.file.fileno(), size)

    def reserve(self, size: int) -> None:
        """Allocate so many bytes at once, which makes writing them a fifth quicker."""
        fd, allocate = self.file.fileno(), getattr(ctypes.CDLL(None), "fallocate64", None)
        # Only on a disk of this machine. And ext4 flushes a file that replaces another, which
        # protects it from a power cut, only if it was not allocated.
        is_new = self._partial is not None and not os.path.exists(self._path)
        if allocate and is_new and os.major(os.fstat(fd).st_dev):
            allocate(fd, _KEEP_SIZE, ctypes.c_int64(0), ctypes.c_int64(size))

    def commit(self) -> None:
        self.file.flush()
        if self._partial is None:
            self._copy_to_stream()
            return
        # Network file systems report a failed write on close. A duplicate keeps the lock held.
        os.close(os.dup(self.file.fileno()))
        partials.rename_partial(self._partial, self._path)
        self._partial = None

    def _copy_to_stream(self) -> None:
        fd = _descriptor(self._name)
        with open(self._name if fd is None else os.dup(fd), "wb") as stream:
            if not self._is_text:
                refuse_terminal(f"/dev/fd/{stream.fileno()}")
            self.file.seek(0)
            shutil.copyfileobj(self.file, stream, SCRATCH_BYTES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._partial is not None:
            partials.discard(self._partial)
        with suppress(OSError):
            self.file.close()

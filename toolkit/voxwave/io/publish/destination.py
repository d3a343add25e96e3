"""Where an output goes. Its name only ever holds the old file or the whole new one."""

import errno
import math
import os
import re
import stat
import tempfile
from contextlib import suppress
from typing import IO, Self

from voxwave.core.dtypes import DType
from voxwave.core.errors import ParameterError
from voxwave.core.regions import Shape
from voxwave.core.units import format_bytes
from voxwave.io.plain_array import PlainArray
from voxwave.io.publish import mapping, partials
from voxwave.io.publish.access import Access
from voxwave.io.publish.streams import send
from voxwave.io.publish.syncing import sync_descriptor, sync_path
from voxwave.system.session import current_session

STDOUT = "-"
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
    """Refuse a file that is too large for the disk at once, and not when that is full."""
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
        self._name = name
        self._is_text = is_text
        self._partial: str | None = None
        self._is_reserved = False
        self._is_ready = False
        self._replaces = False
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
        # What replaces a file is private until it is complete, and then gets that file's access.
        self._access = Access.of(self._path)
        self._partial, fd = partials.create_partial(self._path, is_private=bool(self._access))
        self.file = open(fd, "r+b")  # noqa: SIM115

    def require_space(self, size: int) -> None:
        require_space(self.file.fileno(), size)

    def samples(self, offset: int, shape: Shape, dtype: DType) -> PlainArray:
        """Return the place for an uncompressed array, after its header."""
        fd = self.file.fileno()
        size = offset + math.prod(shape) * dtype.itemsize
        self._is_reserved = size >= mapping.LEAST_FILE_BYTES and mapping.reserve(fd, size)
        mapped = mapping.FileMap.where_it_pays(fd, size) if self._is_reserved else None
        return PlainArray(fd, offset, shape, dtype, mapped)

    def get_ready(self) -> None:
        """Do all that publishing takes, and that a full disk could fail, but the renaming."""
        self.file.flush()
        if self._partial is None or self._is_ready:
            return
        fd = self.file.fileno()
        folder = os.path.dirname(self._path)
        replaced = Access.of(self._path)
        if access := replaced or self._access:
            access.give_to(fd)
        if replaced:
            sync_descriptor(fd)
            sync_path(folder)
        elif self._is_reserved:
            mapping.check_writes(fd)
        # Network file systems report a failed write on close. A duplicate keeps the lock held.
        os.close(os.dup(fd))
        self._replaces = replaced is not None
        self._is_ready = True

    def commit(self) -> None:
        self.get_ready()
        if self._partial is None:
            self._send()
            return
        partials.rename_partial(self._partial, self._path)
        self._partial = None
        if self._replaces:
            sync_path(os.path.dirname(self._path))

    def _send(self) -> None:
        fd = _descriptor(self._name)
        with open(self._name if fd is None else os.dup(fd), "wb", buffering=0) as stream:
            if not self._is_text:
                refuse_terminal(f"/dev/fd/{stream.fileno()}")
            send(self.file.fileno(), stream.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._partial is not None:
            partials.discard(self._partial)
        with suppress(OSError):
            self.file.close()

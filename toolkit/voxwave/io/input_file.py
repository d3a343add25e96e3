"""An input by name, which may be a file, a pipe or stdin, and the format of its content."""

import os
import stat
import tempfile
from contextlib import ExitStack
from io import BufferedReader
from typing import IO, Any

from voxwave.core.errors import FormatError, ParameterError, file_errors
from voxwave.io.contract import Format, StoreFormat
from voxwave.io.publish.destination import is_stream
from voxwave.io.publish.streams import receive
from voxwave.io.registry import format_of_content, store_at
from voxwave.system.session import current_session

STDIN = "-"
# HDF5's signature may follow a block of the user's own.
_SIGNATURE_BYTES = 4096 + 8


class InputFile:
    """An input that can be opened again and again: a pipe is spooled to a temporary file, once."""

    def __init__(self, name: str, folder: str = "") -> None:
        """``folder`` is where a relative name starts, if not in this process's own."""
        self.name = name
        self._folder = folder
        self.location = os.path.join(folder, name)
        self._spool: IO[bytes] | None = None
        self._failure: Exception | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it for another process, which has neither this one's folder nor its pipes."""
        if is_stream(self.location) or self.location == "/dev/stdin":
            raise ParameterError(
                f"{self.label} is a pipe, which workers cannot read; save it to a file"
            )
        return InputFile, (self.name, os.path.abspath(self._folder))

    @property
    def label(self) -> str:
        return "stdin" if self.name == STDIN else self.name

    @property
    def store(self) -> StoreFormat | None:
        return None if self.name == STDIN else store_at(self.location)

    def status(self) -> os.stat_result | None:
        try:
            return os.stat(current_session().stdin if self.name == STDIN else self.location)
        except (OSError, ValueError):
            return None

    def size(self) -> int:
        """Return its size in bytes. For a pipe that is 0 until it has been opened."""
        if store := self.store:
            return store.unpacked_bytes(self.location)
        status = os.fstat(self._spool.fileno()) if self._spool else self.status()
        return status.st_size if status and stat.S_ISREG(status.st_mode) else 0

    @property
    def path(self) -> str | None:
        """Return where the file lies among its companions, once opened; None for a stream."""
        return None if self._spool else self.location

    def open(self, known: Format | None = None) -> tuple[IO[bytes], Format]:
        """Return a seekable file at its start, for the caller to close, and its format."""
        if self._failure:
            raise self._failure
        with file_errors("read it"), ExitStack() as cleanup:
            file = cleanup.enter_context(
                self._open_original() if self._spool is None else self._copy()
            )
            regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            if regular and self.name == STDIN and not self._spool and file.tell() == 0:
                self._spool = open(os.dup(file.fileno()), "rb")  # noqa: SIM115
            elif not regular or file.tell():
                with file:
                    self._spool_from(file, known)
                file = cleanup.enter_context(self._copy())
            fd = file.fileno()
            found = known or format_of_content(os.pread(fd, _SIGNATURE_BYTES, 0), fd)
            cleanup.pop_all()
        return file, found

    def format(self, known: Format | None = None) -> Format:
        if store := self.store:
            return store
        file, found = self.open(known)
        file.close()
        return found

    def close(self) -> None:
        if self._spool:
            self._spool.close()
            self._spool = None

    def _open_original(self) -> BufferedReader:
        if self.name != STDIN:
            return open(self.location, "rb")
        if os.isatty(stdin := current_session().stdin):
            raise FormatError("stdin is a terminal; pipe a file in, or name one")
        return open(os.dup(stdin), "rb")

    def _copy(self) -> BufferedReader:
        assert self._spool
        os.lseek(self._spool.fileno(), 0, os.SEEK_SET)
        return open(os.dup(self._spool.fileno()), "rb")

    def _spool_from(self, stream: BufferedReader, known: Format | None) -> None:
        try:
            start = stream.read(_SIGNATURE_BYTES)
            if not known:  # before an endless stream of something else fills the disk
                format_of_content(start)
            with file_errors("keep a temporary copy of the pipe (TMPDIR says where)"):
                self._spool = tempfile.TemporaryFile()  # noqa: SIM115
                self._spool.write(start + stream.read1())
                self._spool.flush()
                receive(stream.fileno(), self._spool.fileno())
        except Exception as error:
            self._failure = error  # a second attempt would find the stream half consumed
            raise

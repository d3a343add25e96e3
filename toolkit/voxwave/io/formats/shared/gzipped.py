"""A header and an uncompressed array, in a file that may be gzipped as a whole."""

import os
import shutil
import tempfile
import threading
import zlib
from contextlib import suppress
from typing import IO, Any

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.errors import ParameterError, file_errors
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_sane_expansion, require_sane_shape
from voxwave.core.regions import Box, Shape, index_of
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.contract import Reading, Writing
from voxwave.io.damage import damage_reported
from voxwave.io.plain_array import PlainArray, read_exactly, require_bytes, write_exactly
from voxwave.io.publish.destination import is_stream, require_space

_GZIP = b"\x1f\x8b"
_WITH_GZIP_HEADER = 31
_DAMAGED = "the gzip file is damaged or cut short"


def unpacked_start(start: bytes, size: int) -> bytes:
    """Return up to so many bytes of the content, from the first bytes of its file."""
    if not start.startswith(_GZIP):
        return start[:size]
    with suppress(zlib.error):
        return zlib.decompressobj(_WITH_GZIP_HEADER).decompress(start, size)
    return b""


def read_start(file: IO[bytes], size: int) -> bytes:
    # Bytes that do not compress grow a little, and gzip's own header may hold a name.
    return unpacked_start(os.pread(file.fileno(), 2 * size + 4096, 0), size)


class StoredArray:
    """gzip has no index, so its first read unpacks it all, and tests the checksum on the way."""

    def __init__(self, reading: Reading, offset: int, shape: Shape, stored: DType) -> None:
        require_sane_shape(shape)
        self._file = reading.file
        self._raw = PlainArray(self._file.fileno(), offset, shape, stored)
        self._size = offset + int(np.prod(shape, dtype=np.int64)) * stored.itemsize
        self._packed_size = os.fstat(self._file.fileno()).st_size
        self._room = reading.cache.capacity
        self._lock = threading.Lock()
        self._held: HostArray | None = None
        self._spool: IO[bytes] | None = None
        self._is_packed = os.pread(self._file.fileno(), len(_GZIP), 0) == _GZIP
        if self._is_packed:
            require_sane_expansion(self._size, self._packed_size)
        else:
            require_bytes(self._size, self._packed_size)

    def read(self, box: Box, out: HostArray) -> None:
        with self._lock:
            if self._is_packed:
                self._held = self._unpacked_in_memory()
                if self._held is None:
                    self._unpack_to_disk()
                self._is_packed = False
        if self._held is None:
            self._raw.read(box, out)
        else:
            out[...] = self._held[index_of(box)]

    def _unpacked_in_memory(self) -> HostArray | None:
        """Use libdeflate, which is thrice as fast. None leaves large and odd files to zlib."""
        if self._size + self._packed_size > self._room:
            return None
        import imagecodecs

        codecs: Any = imagecodecs
        packed = np.empty(self._packed_size, np.uint8)
        read_exactly(self._file.fileno(), packed.data, 0)
        with suppress(codecs.DeflateError):
            data = codecs.gzip_decode(packed, out=np.empty(self._size, np.uint8))
            if len(data) == self._size:
                return np.ndarray(self._raw.shape, self._raw.stored, data, self._raw.offset)
        return None

    def _unpack_to_disk(self) -> None:
        import gzip

        if self._spool:
            self._spool.close()
        with file_errors("unpack it (TMPDIR says where)"):
            self._spool = spool = tempfile.TemporaryFile()  # noqa: SIM115
            require_space(spool.fileno(), self._size)
            self._file.seek(0)
            with damage_reported(_DAMAGED), gzip.GzipFile(fileobj=self._file) as content:
                while piece := content.read(SCRATCH_BYTES):
                    spool.write(piece)
                    if spool.tell() > 2 * self._size + SCRATCH_BYTES:
                        raise ValueError("it holds far more than its header says")
            spool.flush()
        require_bytes(self._size, spool.tell())
        self._raw.fd = spool.fileno()

    def close(self) -> None:
        self._held = None
        if self._spool:
            self._spool.close()
        self._file.close()


class ArrayFile:
    """The output. Blocks come in any order, so for gzip they wait in a temporary file."""

    def __init__(self, output: Writing, offset: int, shape: Shape, stored: DType) -> None:
        is_gzipped = output.name.lower().endswith(".gz")
        if output.options.compress != "none" and not is_gzipped:
            if not is_stream(output.name):
                raise ParameterError(
                    f"other programs know a compressed file by its name; write {output.name}.gz"
                )
            is_gzipped = True
        destination = output.destination
        self._file = destination.file
        self._spool: IO[bytes] | None = None
        if is_gzipped:
            self._spool = tempfile.TemporaryFile(dir=destination.folder)  # noqa: SIM115
            self.samples = PlainArray(self._spool.fileno(), offset, shape, stored)
        else:
            self.samples = destination.samples(offset, shape, stored)

    def finish(self, header: bytes) -> None:
        import gzip

        write_exactly(self.samples.fd, memoryview(header), 0)
        if self._spool:
            # Without a name and a date, the same data gives the same bytes.
            with gzip.GzipFile("", "wb", 1, self._file, mtime=0) as packed:
                shutil.copyfileobj(self._spool, packed, SCRATCH_BYTES)

    def close(self) -> None:
        if self._spool:
            self._spool.close()

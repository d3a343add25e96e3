"""NumPy's NPY files and NPZ archives. Pickles are never loaded."""

import io
import json
import math
import os
import re
import shutil
import struct
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import FormatError, file_errors
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_memory, require_sane_expansion
from voxwave.core.regions import (
    Box,
    Shape,
    ceil_div,
    format_shape,
    index_of,
    shape_of,
    tiles,
    whole,
)
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.contract import Format, Reading, SeveralArrays, Source, Writing
from voxwave.io.damage import damage_reported
from voxwave.io.formats.shared.spectra import spectrum_entries, with_spectrum
from voxwave.io.plain_array import PlainArray, read_exactly, require_bytes, write_exactly
from voxwave.io.publish.destination import Destination, is_stream, require_space
from voxwave.io.sink import Sink
from voxwave.system.parallel import in_parallel
from voxwave.system.python_syntax import parse_in_turn

# Room for a table of some 30,000 columns.
_LONGEST_HEADER = 2**20
_ENTRY_HEADER_BYTES = 30
# In a pipe, a spectrum's record follows its values after this mark, where NumPy does not look.
_RECORD_MARK = b"\nvoxwave "


class _Npy(Format):
    name = "npy"
    title = "an NPY file"
    extensions = (".npy",)
    holds_series = True

    def recognises(self, start: bytes) -> bool:
        return start.startswith(b"\x93NUMPY")

    def open(self, reading: Reading) -> Source:
        return NpySource(reading.file)

    def create(self, output: Writing, description: Description) -> Sink:
        record = spectrum_entries(description) if is_stream(output.name) else {}
        return _npy_sink(output.destination, description, output.options.order, record)


NPY = _Npy()


class _Header(NamedTuple):
    shape: Shape
    fortran_order: bool
    dtype: DType
    data_offset: int


def _parse_header(start: bytes) -> _Header:
    file = io.BytesIO(start)
    version = npy_format.read_magic(file)[0]
    read = npy_format.read_array_header_1_0 if version == 1 else npy_format.read_array_header_2_0
    header = _Header(*read(file, max_header_size=_LONGEST_HEADER), file.tell())
    if version == 3 and header.dtype.names:  # the same as 2, but in UTF-8
        header.dtype.names = tuple(n.encode("latin-1").decode() for n in header.dtype.names)
    return header


def _read_header(file: IO[bytes], size: int) -> _Header:
    # The bytes are read first, so that no thread waits for another's disk.
    magic = file.read(npy_format.MAGIC_LEN)
    length = file.read(2 if magic.endswith(b"\1\0") else 4)
    start = magic + length + file.read(min(int.from_bytes(length, "little"), _LONGEST_HEADER))
    with damage_reported("the NPY header is damaged"):
        header = parse_in_turn(lambda: _parse_header(start))
    if header.dtype.hasobject:
        raise FormatError("the array holds pickled objects, which are never loaded; save numbers")
    if min(header.shape, default=0) < 0 or header.dtype.shape:
        raise FormatError(f"the NPY header is damaged: shape {header.shape} of {header.dtype}")
    require_bytes(header.data_offset + math.prod(header.shape) * header.dtype.itemsize, size)
    return header


class NpySource(Source):
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.format = NPY
        self._start(_read_header(file, os.fstat(file.fileno()).st_size))
        end = self._header.data_offset + self.description.nbytes
        if os.pread(file.fileno(), len(_RECORD_MARK), end) == _RECORD_MARK:
            file.seek(end + len(_RECORD_MARK))
            with damage_reported("the record of the spectrum is damaged"):
                self.description = with_spectrum(self.description, json.load(file))

    def _start(self, header: _Header) -> None:
        self._header = header
        self.description = Description.bare(header.shape, header.dtype)
        self.grain = (1,) * len(header.shape)
        self._spools = ExitStack()
        self._lock = threading.Lock()
        self._raw: PlainArray | None = None

    def _data_file(self) -> IO[bytes]:
        return self._file

    def _new_spool(self) -> IO[bytes]:
        return self._spools.enter_context(tempfile.TemporaryFile())

    def read(self, box: Box, out: HostArray) -> None:
        shape, fortran, dtype, offset = self._header
        with self._lock:
            if self._raw is None and not fortran:
                self._raw = PlainArray(self._data_file().fileno(), offset, shape, dtype)
            if self._raw is None:
                stored = PlainArray(self._data_file().fileno(), offset, shape[::-1], dtype)
                if box == whole(shape):
                    _transpose(stored, out)
                    return
                # Every slab of a Fortran array is spread over the whole file, so turn it once.
                with file_errors("write a temporary copy (TMPDIR says where)"):
                    turned = PlainArray(self._new_spool().fileno(), 0, shape, out.dtype)
                    _transpose(stored, turned)
                self._raw = turned
        self._raw.read(box, out)

    def close(self) -> None:
        self._spools.close()
        self._file.close()


def _transpose(stored: PlainArray, target: HostArray | PlainArray) -> None:
    # Tiles grow from both ends, so that runs are long in the file and in the target alike.
    tile = [1] * len(stored.shape)
    for axes in range(len(tile)), reversed(range(len(tile))):
        room = math.isqrt(8 * SCRATCH_BYTES // stored.stored.itemsize)
        for axis in axes:
            factor = max(1, min(room, ceil_div(stored.shape[axis], tile[axis])))
            tile[axis] = tile[axis] * factor
            room = room // factor
    for box in tiles(whole(stored.shape), tile):
        data = np.empty(shape_of(box), stored.stored)
        stored.read(box, data)
        if isinstance(target, PlainArray):
            target.write(box[::-1], data.T)
        else:
            target[index_of(box[::-1])] = data.T


@contextmanager
def zip_errors() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeError) as error:
        raise FormatError(f"the NPZ archive is damaged ({error})") from error
    except RuntimeError as error:
        if not re.search(
            "encrypted|compression|not supported|zip file version|flag bit", str(error)
        ):
            raise
        raise FormatError(
            f"the NPZ archive cannot be unpacked ({error}); save it again with numpy.savez"
        ) from error


def load_member(
    archive: zipfile.ZipFile, name: str, in_turn: AbstractContextManager[Any]
) -> HostArray:
    """Return an array of the archive, taking memory only as its bytes really come.

    Some releases of zipfile lose their place if one thread opens a member while another reads.
    """
    entry = archive.getinfo(name)
    with in_turn:
        member = archive.open(name)
    with member:
        with in_turn:
            shape, fortran, dtype, offset = _read_header(member, entry.file_size)
        size = math.prod(shape) * dtype.itemsize
        require_memory(size, f"its array {name}")
        is_large = offset + size == entry.file_size > SCRATCH_BYTES
        data: Any = _unpacked(archive, entry) if is_large else None
        if data is not None:
            data = data[offset:]
        else:
            data = bytearray()
            with in_turn:
                while len(data) < size and (piece := member.read(min(size - len(data), 2**24))):
                    data += piece
                has_more = member.read(1)  # the checksum is only tested at the end
            if has_more:
                raise FormatError(
                    f"the NPZ archive is damaged: {name} holds more than its header says"
                )
    require_bytes(size, len(data))
    array = np.ndarray(shape, dtype, data, order="F" if fortran else "C")
    return array.astype(dtype.newbyteorder("="), copy=False)


def _unpacked(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> HostArray | None:
    """Return a member's bytes, several times as fast as zipfile does.

    None leaves other methods of compression, and all damage, to zipfile.
    """
    with suppress(Exception):
        import imagecodecs

        assert archive.fp
        fd = archive.fp.fileno()
        start = entry.header_offset + _ENTRY_HEADER_BYTES
        start += sum(struct.unpack("<HH", os.pread(fd, 4, start - 4)))  # its name and its extras
        require_bytes(start + entry.compress_size, os.fstat(fd).st_size)
        data = np.empty(entry.compress_size, np.uint8)
        in_parallel(
            lambda at: read_exactly(fd, data[at : at + 2**23].data, start + at),
            range(0, data.size, 2**23),
        )
        codecs: Any = imagecodecs
        if entry.compress_type == zipfile.ZIP_DEFLATED:
            data = codecs.deflate_decode(data, raw=True, out=np.empty(entry.file_size, np.uint8))
        if (len(data), codecs.deflate_crc32(data)) == (entry.file_size, entry.CRC):
            return data
    return None


class NpzSource(NpySource):
    """One array of an archive, unpacked to a temporary file on first use."""

    def __init__(self, file: IO[bytes], found: Format, select: str | None) -> None:
        self._file = file
        self.format = found
        with zip_errors():
            self._archive = zipfile.ZipFile(file)
            members = {
                member.filename.removesuffix(".npy"): member
                for member in self._archive.infolist()
                if member.filename.endswith(".npy")
            }
            if not members:
                raise FormatError("this ZIP archive holds no NPY array")
            key = next(iter(members)) if select is None and len(members) == 1 else select
            contents = {name: self._summary(member) for name, member in members.items()}
            if key not in members:
                raise SeveralArrays(select, contents)
            self._member = members[key]
            require_sane_expansion(self._member.file_size, os.fstat(file.fileno()).st_size)
            with self._archive.open(self._member) as member:
                self._start(_read_header(member, self._member.file_size))
        if len(members) > 1:
            self.contents = contents
            self.selected = key

    def _summary(self, member: zipfile.ZipInfo) -> str:
        try:
            with zip_errors(), self._archive.open(member) as file:
                header = _read_header(file, member.file_size)
        except FormatError:
            return "unreadable"
        return f"{format_shape(header.shape)} {header.dtype}"

    def _data_file(self) -> IO[bytes]:
        with zip_errors(), file_errors("unpack the array (TMPDIR says where)"):
            spool = self._new_spool()
            require_space(spool.fileno(), self._member.file_size)
            with self._archive.open(self._member) as member:
                shutil.copyfileobj(member, spool, SCRATCH_BYTES)
            spool.flush()
        return spool


def _npy_sink(
    destination: Destination, description: Description, order: str, record: dict[str, Any]
) -> Sink:
    if description.dtype.hasobject:
        raise FormatError(
            "one cell is so much longer than the rest that NPY would be huge; write .csv"
        )
    fd = destination.file.fileno()
    shape = description.shape
    header = io.BytesIO()
    is_turned = order == "F" and len(shape) > 1
    descr = npy_format.dtype_to_descr(description.dtype)
    fields = {"descr": descr, "shape": shape, "fortran_order": is_turned}
    npy_format.write_array_header_1_0(header, fields)
    write_exactly(fd, header.getbuffer(), 0)
    stored = destination.samples(
        header.tell(), shape[::-1] if is_turned else shape, description.dtype
    )
    if record:
        ending = _RECORD_MARK + json.dumps(record).encode()
        write_exactly(fd, memoryview(ending), header.tell() + description.nbytes)
    return _FortranSink(stored, destination.folder) if is_turned else stored


class _FortranSink(Sink):
    """An NPY file in Fortran order.

    Every block would be spread over the whole file, so they wait, to be turned once.
    """

    def __init__(self, target: PlainArray, folder: str | None) -> None:
        self._target = target
        self._spool = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._waiting = PlainArray(self._spool.fileno(), 0, target.shape[::-1], target.stored)

    def write(self, box: Box, data: HostArray) -> None:
        self._waiting.write(box, data)

    def finish(self) -> None:
        _transpose(self._waiting, self._target)

    def close(self) -> None:
        self._spool.close()

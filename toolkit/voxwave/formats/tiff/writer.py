"""Writing a TIFF by region. tifffile writes the headers; the pixels go around it."""

import itertools
import math
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import tifffile

from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, ceil_div, index_of, intersect, shape_of, size_of
from voxwave.formats.base import Sink
from voxwave.formats.destination import Destination
from voxwave.formats.raw import RawArray, read_exactly, write_exactly
from voxwave.formats.tiff.dialects import geometry_of, tifffile_options
from voxwave.system.parallel import in_parallel

_COMPRESSION_CODES = {"zlib": 8, "zstd": 50000, "lzw": 5}
_STRIP_BYTES = 2**18
_LONGEST_COMPRESSED_ROW = 2**25


def tiff_sink(destination: Destination, name: str, description: Description, compress: str) -> Sink:
    dtype, shape = description.dtype, description.shape
    if dtype.kind not in "biufc" or dtype.char in "gG":
        raise FormatError(f"a TIFF cannot hold {dtype}; write an NPY file")
    if not description.size or not shape or max(shape[-2:]) >= 2**32:
        raise FormatError(f"a TIFF cannot hold an array of shape {shape}; write an NPY file")
    if dtype.kind == "b":
        description = replace(description, dtype=np.dtype(np.uint8))
    if compress != "none":
        return _CompressedSink(destination, name, description, _COMPRESSION_CODES[compress])
    offset, _ = _write(destination, name, description, description.nbytes, returnoffset=True)
    return RawArray(destination.file.fileno(), offset, shape, description.dtype)


def _write(
    destination: Destination, name: str, description: Description, size: int, **options: Any
) -> Any:
    file_options, page_options = tifffile_options(description, name, size, "data" in options)
    handle = tifffile.FileHandle(destination.file, mode="wb", name="output.tif")
    with tifffile.TiffWriter(handle, **file_options) as writer:
        result = writer.write(**page_options, **options)
    destination.file.flush()
    return result


class _CompressedSink(Sink):
    """Compresses strips as they come, parks them on disk, and puts them in order at the end.

    The file's bytes therefore depend neither on the blocks nor on which thread was first.
    """

    def __init__(self, destination: Destination, name: str, description: Description, code: int):
        self._destination, self._name, self._description, self._code = (
            destination,
            name,
            description,
            code,
        )
        try:
            self._encode = tifffile.TIFF.COMPRESSORS[code]
            self._encode(np.zeros((1, 1), np.uint8))
        except (KeyError, ImportError) as error:
            raise FormatError(
                "this compression needs imagecodecs: pip install imagecodecs"
            ) from error
        # Seen as (planes..., rows, rest of a row...); a 1-D array is one row.
        self._shape = (1, *description.shape)
        self._row_axis = len(self._shape) - 1 - geometry_of(description).row_axes
        row_bytes = math.prod(self._shape[self._row_axis + 1 :]) * description.dtype.itemsize
        if row_bytes > _LONGEST_COMPRESSED_ROW:
            raise FormatError("rows over 32 MiB cannot be compressed; drop --compress")
        self._rows = min(max(1, _STRIP_BYTES // row_bytes), self._shape[self._row_axis])
        grid = (*self._shape[: self._row_axis], ceil_div(self._shape[self._row_axis], self._rows))
        #: The offset and size of each strip among the parked ones.
        self._places = np.zeros((*grid, 2), np.int64)
        self._lock = threading.Lock()
        self._end = 0
        self._parked = tempfile.TemporaryFile(dir=destination.folder)  # noqa: SIM115
        # Strips that a block covers only in part wait, uncompressed, in a sparse file.
        self._waiting_file = tempfile.TemporaryFile(dir=destination.folder)  # noqa: SIM115
        self._waiting = RawArray(self._waiting_file.fileno(), 0, self._shape, description.dtype)
        self._missing: dict[tuple[int, ...], int] = {}

    def write(self, box: Box, data: HostArray) -> None:
        box, data = (range(1), *box), data[None]
        rows = box[self._row_axis]
        strips = range(rows.start // self._rows, (rows.stop - 1) // self._rows + 1)

        def add(cell: tuple[int, ...]) -> None:
            strip = self._strip(cell)
            part = intersect(strip, box)
            values = data[index_of(part, box)]
            if part != strip:
                self._waiting.write(part, values)
                with self._lock:
                    missing = self._missing.pop(cell, size_of(strip)) - values.size
                    if missing:
                        self._missing[cell] = missing
                        return
                values = np.empty(shape_of(strip), self._description.dtype)
                self._waiting.read(strip, values)
            self._park(cell, values)

        in_parallel(add, itertools.product(*box[: self._row_axis], strips))

    def finish(self) -> None:
        options = {"compression": self._code, "rowsperstrip": self._rows, "data": self._in_order()}
        size = self._end + self._places.nbytes
        _write(self._destination, self._name, self._description, size, **options)

    def close(self) -> None:
        self._parked.close()
        self._waiting_file.close()

    def _strip(self, cell: tuple[int, ...]) -> Box:
        *plane, strip = cell
        length, *rest = self._shape[self._row_axis :]
        rows = range(strip * self._rows, min((strip + 1) * self._rows, length))
        return (*(range(i, i + 1) for i in plane), rows, *map(range, rest))

    def _park(self, cell: tuple[int, ...], values: HostArray) -> None:
        plain = np.ascontiguousarray(values, self._description.dtype).reshape(-1).view(np.uint8)
        encoded = self._encode(plain)
        with self._lock:
            offset, self._end = self._end, self._end + len(encoded)
        self._places[cell] = offset, len(encoded)
        write_exactly(self._parked.fileno(), memoryview(encoded), offset)

    def _in_order(self) -> Iterator[bytes]:
        for offset, size in self._places.reshape(-1, 2):
            encoded = bytearray(size)
            read_exactly(self._parked.fileno(), memoryview(encoded), int(offset))
            yield bytes(encoded)

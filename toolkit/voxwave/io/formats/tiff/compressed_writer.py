"""Writing a compressed TIFF: strips are compressed as they come, and put in order as they can be.

The file's bytes therefore depend neither on the blocks nor on which thread was first.
"""

import math
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import (
    Box,
    Shape,
    ceil_div,
    cells,
    index_of,
    intersect,
    shape_of,
    size_of,
    whole,
)
from voxwave.io.formats.tiff.dialect_choice import Target
from voxwave.io.formats.tiff.headers import fits_classic, geometry_of, write_with_tifffile
from voxwave.io.formats.tiff.library import tifffile
from voxwave.io.plain_array import PlainArray, read_exactly, write_exactly
from voxwave.io.publish.destination import Destination
from voxwave.io.sink import Sink
from voxwave.system.parallel import in_parallel

_COMPRESSION_CODES = {"zlib": 8, "zstd": 50000, "lzw": 5}
_STRIP_BYTES = 2**18
_LONGEST_ROW = 2**25
# From this size, the file is put together while strips still come.
_LARGE_BYTES = 2**25


def strip_shape(description: Description) -> Shape:
    """Return the shape of a strip: whole rows of one plane. A 1-D array is one row."""
    shape = description.shape
    rows = len(shape) - 1 - geometry_of(description).row_axes
    if rows < 0:
        return shape
    row_bytes = math.prod(shape[rows + 1 :]) * description.dtype.itemsize
    return (
        *[1] * rows,
        max(min(_STRIP_BYTES // max(row_bytes, 1), shape[rows]), 1),
        *shape[rows + 1 :],
    )


class CompressedSink(Sink):
    is_parallel = True

    def __init__(
        self, destination: Destination, target: Target, description: Description, compress: str
    ):
        self._destination = destination
        self._target = target
        self._description = description
        self._code = _COMPRESSION_CODES[compress]
        self._strip = strip_shape(description)
        try:
            self._encode = tifffile.TIFF.COMPRESSORS[self._code]
            self._encode(np.zeros((1, 1), np.uint8))
        except (KeyError, ImportError) as error:
            raise FormatError(
                "this compression needs imagecodecs: pip install imagecodecs"
            ) from error
        if math.prod(self._strip) * description.dtype.itemsize > _LONGEST_ROW:
            raise FormatError("rows over 32 MiB cannot be compressed; drop --compress")
        self._grid = tuple(map(ceil_div, description.shape, self._strip))
        #: The offset and size of each strip among the parked ones; a size of 0 until it is there.
        self._places = np.zeros((math.prod(self._grid), 2), np.int64)
        self._changed = threading.Condition()
        self._end = 0
        self._is_closed = False
        self._parked = tempfile.TemporaryFile(dir=destination.folder)  # noqa: SIM115
        # Strips that a block covers only in part wait, uncompressed, in a sparse file.
        self._waiting_file = tempfile.TemporaryFile(dir=destination.folder)  # noqa: SIM115
        self._waiting = PlainArray(
            self._waiting_file.fileno(), 0, description.shape, description.dtype
        )
        self._missing: dict[Box, int] = {}
        self._joining: Future[None] | None = None
        # The header says whether the file passes 4 GiB. LZW can grow data by half.
        most = description.nbytes * 3 // 2 + 64 * len(self._places)
        if description.nbytes >= _LARGE_BYTES and fits_classic(description, most):
            thread = ThreadPoolExecutor(1, "voxwave-strips")
            self._joining = thread.submit(self._join, most)
            thread.shutdown(wait=False)

    def write(self, box: Box, data: HostArray) -> None:
        description = self._description

        def add(cell: Box) -> None:
            strip = intersect(cell, whole(description.shape))
            part = intersect(strip, box)
            values = data[index_of(part, box)]
            if part != strip:
                self._waiting.write(part, values)
                with self._changed:
                    missing = self._missing.pop(strip, size_of(strip)) - values.size
                    if missing:
                        self._missing[strip] = missing
                        return
                values = np.empty(shape_of(strip), description.dtype)
                self._waiting.read(strip, values)
            self._park(strip, np.ascontiguousarray(values, description.dtype))

        in_parallel(add, cells(box, self._strip))

    def finish(self) -> None:
        if self._joining:
            self._joining.result()
        else:
            self._join(self._end + self._places.nbytes)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        if self._joining:
            wait([self._joining])
        self._parked.close()
        self._waiting_file.close()

    def _park(self, strip: Box, values: HostArray) -> None:
        encoded = self._encode(values.reshape(-1).view(np.uint8))
        number = 0
        for span, length, count in zip(strip, self._strip, self._grid, strict=True):
            number = number * count + span.start // length
        with self._changed:
            offset = self._end
            self._end += len(encoded)
        write_exactly(self._parked.fileno(), memoryview(encoded), offset)
        with self._changed:
            self._places[number] = offset, len(encoded)
            self._changed.notify()

    def _join(self, size: int) -> None:
        rows = (1, *self._strip)[-1 - geometry_of(self._description).row_axes]
        options = {"compression": self._code, "rowsperstrip": rows, "data": self._in_order()}
        write_with_tifffile(
            self._destination.file, self._target, self._description, size, **options
        )

    def _in_order(self) -> Iterator[bytes]:
        for place in self._places:
            with self._changed:
                while not place[1]:
                    if self._is_closed:
                        raise FormatError("a strip was never written")
                    self._changed.wait()
            offset, size = place.tolist()
            encoded = bytearray(size)
            read_exactly(self._parked.fileno(), memoryview(encoded), offset)
            yield bytes(encoded)

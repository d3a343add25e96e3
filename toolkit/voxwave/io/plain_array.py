"""An uncompressed C-order array somewhere in a file, read and written by region."""

import itertools
import math
import os
import threading
from collections.abc import Iterator

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, Shape, index_of, shape_of, slabs
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.publish.mapping import LEAST_RUN_BYTES, FileMap
from voxwave.io.sink import Sink

# Reading through a gap this small is quicker than another system call.
_SMALL_GAP = 16 * 1024


def read_exactly(fd: int, buffer: memoryview, offset: int) -> None:
    while buffer:
        count = os.preadv(fd, [buffer], offset)
        if not count:
            raise FormatError("the file ends before its data does; it was cut short")
        buffer = buffer[count:]
        offset = offset + count


def write_exactly(fd: int, buffer: memoryview, offset: int) -> None:
    while buffer:
        count = os.pwrite(fd, buffer, offset)
        buffer = buffer[count:]
        offset = offset + count


def require_bytes(promised: int, present: int) -> None:
    if promised > present:
        raise FormatError(
            f"the file is cut short: its header promises {promised} bytes and it holds {present}; "
            "copy or export it again"
        )


class PlainArray(Sink):
    def __init__(
        self, fd: int, offset: int, shape: Shape, stored: DType, mapped: FileMap | None = None
    ) -> None:
        self._mapped = mapped
        self.fd = fd
        self.offset = offset
        self.shape = shape
        self.stored = stored
        self._writing = threading.Lock()
        self.is_parallel = mapped is not None
        self._strides = [math.prod(shape[a + 1 :]) * stored.itemsize for a in range(len(shape))]

    def read(self, box: Box, out: HostArray) -> None:
        wide = self._widened(box)
        if wide == box and out.flags.c_contiguous and out.dtype == self.stored:
            for offset, run in self._runs(box, out):
                read_exactly(self.fd, run, offset)
            return
        for piece in slabs(wide, max(1, SCRATCH_BYTES // self.stored.itemsize)):
            scratch = np.empty(shape_of(piece), self.stored)
            for offset, run in self._runs(piece, scratch):
                read_exactly(self.fd, run, offset)
            kept = tuple(b if b != w else p for b, w, p in zip(box, wide, piece, strict=True))
            out[index_of(kept, box)] = scratch[index_of(kept, piece)]

    def write(self, box: Box, data: HostArray) -> None:
        plain = np.ascontiguousarray(data, self.stored)
        for offset, run in self._runs(box, plain):
            if self._mapped and len(run) >= LEAST_RUN_BYTES:
                self._mapped.write(run, offset)
                continue
            # The kernel takes one writer a file at a time, and lets the others spin.
            with self._writing:
                write_exactly(self.fd, run, offset)

    def _widened(self, box: Box) -> Box:
        """Return the box, grown to whole rows where those are short."""
        return tuple(
            range(length) if axis and self._strides[axis - 1] <= _SMALL_GAP else span
            for axis, (span, length) in enumerate(zip(box, self.shape, strict=True))
        )

    def _runs(self, box: Box, data: HostArray) -> Iterator[tuple[int, memoryview]]:
        """Yield the stretches of the file that the box covers, each with its bytes of ``data``."""
        cut = max((a for a, span in enumerate(box) if len(span) < self.shape[a]), default=0)
        size = math.prod(shape_of(box[cut:])) * self.stored.itemsize
        first = self.offset + (box[cut].start * self._strides[cut] if box else 0)
        memory = data.reshape(-1).view(np.uint8).data
        for number, index in enumerate(itertools.product(*box[:cut])):
            offset = first + sum(
                i * stride for i, stride in zip(index, self._strides, strict=False)
            )
            yield offset, memory[number * size : (number + 1) * size]

"""Writing a TIFF by region. tifffile writes the headers; the pixels go around it."""

import os
from dataclasses import replace

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.metadata import Kind
from voxwave.core.regions import Box
from voxwave.io.formats.tiff.compressed_writer import CompressedSink
from voxwave.io.formats.tiff.dialect_choice import Target, arranged, choose_dialect
from voxwave.io.formats.tiff.headers import write_with_tifffile
from voxwave.io.plain_array import write_exactly
from voxwave.io.publish.destination import Destination
from voxwave.io.sink import Sink

#: The bytes before and after the samples of the last small file. In a batch they tend to repeat,
#: and making them takes longer than the rest of the work.
_last_frame: dict[tuple[Description, Target], tuple[bytes, bytes]] = {}
_SMALL_BYTES = 2**26


def tiff_sink(
    destination: Destination, target: Target, description: Description, compress: str
) -> Sink:
    dtype = description.dtype
    shape = description.shape
    if dtype.kind not in "biufc" or dtype.char in "gG":
        raise FormatError(f"a TIFF cannot hold {dtype}; write an NPY file")
    if not description.size or not shape or max(shape[-2:]) >= 2**32:
        raise FormatError(f"a TIFF cannot hold an array of shape {shape}; write an NPY file")
    if dtype.kind == "b":
        description = replace(description, dtype=np.dtype(np.uint8)).with_metadata(kind=Kind.MASK)
    stored, order = arranged(description, target.dialect)
    _, warnings = choose_dialect(stored, target, needs_bigtiff=False)
    if compress == "none":
        sink = _plain_sink(destination, target, stored)
    else:
        sink = CompressedSink(destination, target, stored, compress)
    if order != tuple(sorted(order)):
        sink = _Reordering(sink, order)
    sink.warnings = tuple(warnings)
    return sink


class _Reordering(Sink):
    def __init__(self, sink: Sink, order: tuple[int, ...]) -> None:
        self._sink = sink
        self._order = order
        self.is_parallel = sink.is_parallel

    def write(self, box: Box, data: HostArray) -> None:
        self._sink.write(tuple(box[axis] for axis in self._order), data.transpose(self._order))

    def finish(self) -> None:
        self._sink.finish()

    def close(self) -> None:
        self._sink.close()


def _plain_sink(destination: Destination, target: Target, description: Description) -> Sink:
    fd = destination.file.fileno()
    key = (description, target)
    size = description.nbytes
    if frame := _last_frame.get(key):
        offset = len(frame[0])
        write_exactly(fd, memoryview(frame[0]), 0)
        write_exactly(fd, memoryview(frame[1]), offset + size)
    else:
        offset, _ = write_with_tifffile(
            destination.file, target, description, size, returnoffset=True
        )
        if size < _SMALL_BYTES and not description.is_listed:
            rest = os.fstat(fd).st_size - offset - size
            _last_frame.clear()
            _last_frame[key] = os.pread(fd, offset, 0), os.pread(fd, rest, offset + size)
    return destination.samples(offset, description.shape, description.dtype)

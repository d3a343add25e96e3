"""Writing a TIFF by region. tifffile writes the headers; the pixels go around it."""

import os
from dataclasses import replace

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.formats.base import Sink
from voxwave.formats.destination import Destination
from voxwave.formats.raw import write_exactly
from voxwave.formats.tiff.compressing import CompressedSink
from voxwave.formats.tiff.dialects import ending_of, write_with_tifffile

#: The bytes before and after the samples of the last small file. In a batch they tend to repeat,
#: and making them takes longer than the rest of the work.
_last_frame: dict[tuple[Description, str], tuple[bytes, bytes]] = {}
_SMALL_BYTES = 2**26


def tiff_sink(destination: Destination, name: str, description: Description, compress: str) -> Sink:
    dtype, shape = description.dtype, description.shape
    if dtype.kind not in "biufc" or dtype.char in "gG":
        raise FormatError(f"a TIFF cannot hold {dtype}; write an NPY file")
    if not description.size or not shape or max(shape[-2:]) >= 2**32:
        raise FormatError(f"a TIFF cannot hold an array of shape {shape}; write an NPY file")
    if dtype.kind == "b":
        description = replace(description, dtype=np.dtype(np.uint8))
    if compress != "none":
        return CompressedSink(destination, name, description, compress)
    fd, key, size = destination.file.fileno(), (description, ending_of(name)), description.nbytes
    if frame := _last_frame.get(key):
        offset = len(frame[0])
        write_exactly(fd, memoryview(frame[0]), 0)
        write_exactly(fd, memoryview(frame[1]), offset + size)
    else:
        offset, _ = write_with_tifffile(
            destination.file, name, description, size, returnoffset=True
        )
        if size < _SMALL_BYTES and not description.metadata.table:
            rest = os.fstat(fd).st_size - offset - size
            _last_frame.clear()
            _last_frame[key] = os.pread(fd, offset, 0), os.pread(fd, rest, offset + size)
    return destination.samples(offset, shape, description.dtype)

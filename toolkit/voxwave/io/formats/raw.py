"""Binary files without a header, as acquisition systems write them."""

import os
from typing import IO

from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box
from voxwave.io.contract import Format, Reading, Source, Writing
from voxwave.io.plain_array import PlainArray
from voxwave.io.raw_layout import RawLayout
from voxwave.io.sink import Sink


class _RawSource(Source):
    def __init__(self, file: IO[bytes], layout: RawLayout) -> None:
        self._file = file
        self.format = RAW
        shape = layout.shape_within(os.fstat(file.fileno()).st_size)
        self._samples = PlainArray(file.fileno(), layout.offset, shape, layout.stored)
        self.description = Description.bare(shape, layout.stored)
        self.grain = (1,) * len(shape)

    def read(self, box: Box, out: HostArray) -> None:
        self._samples.read(box, out)

    def close(self) -> None:
        self._file.close()


class _Raw(Format):
    name = "raw"
    title = "a raw file"
    extensions = (".raw", ".bin")
    in_folders = (*extensions, ".dat")
    # A result has another type or shape, which nothing in such a file would tell.
    needs_layout = True
    is_written_back = False

    def open(self, reading: Reading) -> Source:
        assert reading.options.raw
        return _RawSource(reading.file, reading.options.raw)

    def create(self, output: Writing, description: Description) -> Sink:
        if description.dtype.kind not in "biufc":
            raise FormatError(
                f"a raw file holds numbers, not {description.dtype}; write .npy or .csv"
            )
        return output.destination.samples(0, description.shape, description.dtype.newbyteorder("<"))

    def stand_in(self, result: Description, is_piped: bool) -> str | None:
        return "array"


RAW = _Raw()

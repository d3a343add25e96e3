"""The result of a pass on disk: a raw file for each cell, so that any machine can write one."""

import os

from voxwave.core.description import Description
from voxwave.core.inputs import HostArray, Input
from voxwave.core.regions import Box, Shape, cells, index_of, intersect, whole
from voxwave.io.plain_array import PlainArray
from voxwave.io.sink import Sink


class Scratch(Input, Sink):
    is_parallel = True

    def __init__(self, folder: str, description: Description, cell: Shape) -> None:
        self._folder = folder
        self._cell = tuple(max(length, 1) for length in cell)
        self.description = description
        self.grain = (1,) * len(cell)

    def read(self, box: Box, out: HostArray) -> None:
        self._move(box, out, os.O_RDONLY)

    def write(self, box: Box, data: HostArray) -> None:
        self._move(box, data, os.O_WRONLY | os.O_CREAT)

    def _move(self, box: Box, data: HostArray, flags: int) -> None:
        for cell in cells(box, self._cell):
            cell = intersect(cell, whole(self.description.shape))
            common = intersect(cell, box)
            name = "_".join(["at", *(str(s.start) for s in cell)])
            fd = os.open(os.path.join(self._folder, name), flags, 0o666)
            try:
                stored = PlainArray(fd, 0, tuple(map(len, cell)), self.description.dtype)
                inner = tuple(
                    range(a.start - b.start, a.stop - b.start)
                    for a, b in zip(common, cell, strict=True)
                )
                (stored.read if flags == os.O_RDONLY else stored.write)(
                    inner, data[index_of(common, box)]
                )
            finally:
                os.close(fd)

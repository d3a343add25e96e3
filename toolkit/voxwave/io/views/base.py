"""The base of all views, and those that only rearrange: as a matrix, by a palette, or reversed."""

import math
from dataclasses import replace

import numpy as np

from voxwave.core.coordinates import Axis
from voxwave.core.csr import from_dense
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, index_of, slabs
from voxwave.data.sparse import SparseMatrix
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.contract import Source


class View(Source):
    def __init__(self, base: Source) -> None:
        self.base = base
        self.description = base.description
        self.format = base.format
        self.grain = base.grain
        self.grain_bytes = base.grain_bytes
        self.stamps = base.stamps
        self.contents = base.contents
        self.selected = base.selected
        self.warnings = base.warnings

    def close(self) -> None:
        self.base.close()


class AsMatrix(View):
    """A source that steps get as a sparse matrix: of a dense array, the entries that are not 0."""

    def __init__(self, base: Source) -> None:
        super().__init__(base)
        self.matrix = base.matrix or SparseMatrix._of(from_dense(base.load()))
        self.description = self.matrix._description

    def read(self, box: Box, out: HostArray) -> None:
        self.base.read(box, out)

    def require_unchanged(self) -> None:
        self.base.require_unchanged()


class Paletted(View):
    """A source with colours in place of their indices, on a new last axis."""

    def __init__(self, base: Source, colours: HostArray, nodata_as_nan: bool) -> None:
        super().__init__(base)
        indices = base.description
        metadata = replace(indices.metadata, photometric=None, nodata=None)
        missing = indices.metadata.nodata
        if missing is not None and 0 <= missing < len(colours):
            marker = None if nodata_as_nan else _unused_level(colours, int(missing))
            if marker is None:
                metadata = replace(metadata, nodata=math.nan, stored_dtype=colours.dtype)
                colours = colours.astype(np.float32)
            else:
                metadata = replace(metadata, nodata=marker)
                colours = colours.copy()
            colours[int(missing)] = metadata.nodata
        self._colours = colours
        self.grain = (*base.grain, 3)
        self.description = replace(
            indices,
            shape=(*indices.shape, 3),
            dtype=colours.dtype,
            dimensions=(*indices.dimensions, Axis("S")),
            metadata=metadata,
        )

    def read(self, box: Box, out: HostArray) -> None:
        colours = self._colours[:, box[-1].start : box[-1].stop]
        for piece in slabs(box[:-1], SCRATCH_BYTES):
            out[index_of(piece, box[:-1])] = colours.take(self.base.load(piece), 0, mode="clip")


def _unused_level(colours: HostArray, missing: int) -> int | None:
    """Return a level that no other colour has in any part, so that it can mark missing pixels."""
    levels = np.arange(np.iinfo(colours.dtype).max + 1)
    unused = np.setdiff1d(levels, np.delete(colours, missing, axis=0))
    return int(unused[-1]) if unused.size else None


class Reversed(View):
    """A source with its axes in the opposite order."""

    def __init__(self, base: Source) -> None:
        super().__init__(base)
        self.description = base.description.transposed(range(len(base.grain))[::-1])
        self.grain = base.grain[::-1]
        self.chunks = base.chunks and base.chunks[::-1]

    def read(self, box: Box, out: HostArray) -> None:
        self.base.read(box[::-1], out.T)

"""Sources that present another one differently: without its nodata value, or through a palette."""

import math
from dataclasses import replace

import numpy as np

from voxwave.core.dtypes import result_type
from voxwave.core.regions import Box, index_of, slabs
from voxwave.formats.base import SCRATCH_BYTES, HostArray, Source


class View(Source):
    def __init__(self, base: Source) -> None:
        self.base = base
        self.description, self.format = base.description, base.format
        self.grain, self.grain_bytes = base.grain, base.grain_bytes
        self.contents, self.selected, self.warnings = base.contents, base.selected, base.warnings

    def close(self) -> None:
        self.base.close()


class NodataAsNan(View):
    def __init__(self, base: Source) -> None:
        super().__init__(base)
        stored = base.description
        self._marker = stored.dtype.type(stored.metadata.nodata)
        metadata = replace(
            stored.metadata,
            nodata=math.nan,
            stored_dtype=stored.dtype,
            stored_nodata=stored.metadata.nodata,
        )
        self.description = replace(stored, dtype=result_type(stored.dtype), metadata=metadata)

    def read(self, box: Box, out: HostArray) -> None:
        for piece in slabs(box, SCRATCH_BYTES):
            stored, target = self.base.load(piece), out[index_of(piece, box)]
            target[...] = stored
            target[stored == self._marker] = np.nan


class Paletted(View):
    """Colours in place of their indices, on a new last axis."""

    def __init__(self, base: Source, colours: HostArray) -> None:
        super().__init__(base)
        indices = base.description
        self._colours = colours
        self.grain = (*base.grain, 3)
        self.description = replace(
            indices,
            shape=(*indices.shape, 3),
            dtype=colours.dtype,
            axes=indices.axes + "S",
            spacing=(*indices.spacing, None),
            metadata=replace(indices.metadata, photometric=None, nodata=None),
        )

    def read(self, box: Box, out: HostArray) -> None:
        colours = self._colours[:, box[-1].start : box[-1].stop]
        for piece in slabs(box[:-1], SCRATCH_BYTES):
            out[index_of(piece, box[:-1])] = colours.take(self.base.load(piece), 0, mode="clip")

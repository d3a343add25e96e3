"""``--slice`` and ``--columns``: a part of a source."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voxwave.core.axes import PerAxis
from voxwave.core.cutting import cut_description
from voxwave.core.inputs import HostArray
from voxwave.core.pairing import reordered
from voxwave.core.regions import Box, ceil_div, index_of, pieces, spliced
from voxwave.data.sparse import SparseMatrix
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.contract import Source
from voxwave.io.views.base import View
from voxwave.io.views.cuts import Cut, drops_axis, span_of


class Sliced(View):
    def __init__(self, base: Source, cuts: PerAxis[Cut]) -> None:
        super().__init__(base)
        full = base.description
        chosen = cuts.assign(full.axes)
        self._spans = [
            span_of(chosen.get(axis, (None, None)), full, axis) for axis in range(len(full.shape))
        ]
        self._dropped = tuple(axis for axis, cut in chosen.items() if drops_axis(cut))
        steps = [span.step for span in self._spans]
        self._cell = tuple(ceil_div(g, step) for g, step in zip(base.grain, steps, strict=True))
        self.grain = tuple(n for axis, n in enumerate(self._cell) if axis not in self._dropped)
        self.description = cut_description(full, self._spans, self._dropped)
        if base.matrix and not self._dropped:
            self.matrix = SparseMatrix._of(base.matrix._csr.part(*self._spans))

    def read(self, box: Box, out: HostArray) -> None:
        positions = list(box)
        for axis in self._dropped:
            positions.insert(axis, range(1))
        box = tuple(positions)
        out = np.expand_dims(out, self._dropped)
        stride = tuple(slice(None, None, span.step) for span in self._spans)
        sparseness = math.prod(span.step for span in self._spans)
        if sparseness == 1:
            self.base.read(self._covering(box), out)
            return
        # Small pieces keep the samples that are skipped from filling memory.
        for piece in pieces(box, self._cell, max(1, SCRATCH_BYTES // sparseness)):
            out[index_of(piece, box)] = self.base.load(self._covering(piece))[stride]

    def _covering(self, box: Box) -> Box:
        pairs = zip(self._spans, box, strict=True)
        return tuple(range(span[part.start], span[part.stop - 1] + 1) for span, part in pairs)


class Picked(View):
    """The channels of a sound or an image that ``--columns`` names, in any order."""

    def __init__(self, base: Source, keys: Sequence[str]) -> None:
        super().__init__(base)
        full = base.description
        metadata = base.description.metadata
        is_named = [key in metadata.channel_names or not key.strip().isdecimal() for key in keys]
        self._indices = [
            full.channel(key.strip() if named else int(key))
            for key, named in zip(keys, is_named, strict=True)
        ]
        self._axis = axis = full.channel_axis
        if axis is None:
            return
        picked = reordered(full, {axis: self._indices}).with_metadata(speakers=0)
        if full.axes[axis] == "S":
            picked = replace(picked, metadata=picked.metadata.without_colours())
        self.description = picked

    def read(self, box: Box, out: HostArray) -> None:
        if self._axis is None:
            return self.base.read(box, out)
        for place in box[self._axis]:
            own, part = (
                spliced(box, self._axis, (range(at, at + 1),))
                for at in (self._indices[place], place)
            )
            self.base.read(own, out[index_of(part, box)])
        return None

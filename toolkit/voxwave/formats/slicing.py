"""``--slice``: a part of a source."""

import math
from typing import Any

import numpy as np

from voxwave.core.axes import PerAxis
from voxwave.core.cutting import cut_description
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, ceil_div, index_of, pieces
from voxwave.data.sparse import SparseMatrix
from voxwave.formats.base import SCRATCH_BYTES, Source
from voxwave.formats.views import View

#: An index, which drops its axis; or start, stop and step.
Cut = int | tuple[int | None, ...]


def parse_slice(given: Any) -> PerAxis[Cut]:
    """Read "c=0,z=10:20", or a mapping of axes to indices and slices."""
    cuts = PerAxis.parse("slice", given, _parse_cut)
    if cuts.keys is None:
        raise ParameterError(f"a slice names its axes, as in c=0,z=10:20, not {given}")
    return cuts


def _parse_cut(given: Any) -> Cut:
    parts = [given.start, given.stop, given.step] if isinstance(given, slice) else None
    try:
        cut = tuple(None if p in (None, "") else int(p) for p in parts or str(given).split(":"))
    except ValueError:
        cut = ()
    if len(cut) == 1 and cut[0] is not None:
        return cut[0]
    if len(cut) == 2 or (len(cut) == 3 and (cut[2] is None or cut[2] > 0)):
        return cut
    raise ParameterError(f"{given!r} is not an index, START:STOP, or START:STOP:STEP with STEP > 0")


class Sliced(View):
    def __init__(self, base: Source, cuts: PerAxis[Cut]) -> None:
        super().__init__(base)
        full = base.description
        chosen = cuts.assign(full.axes)
        self._spans = [
            _span(chosen.get(axis, (None, None)), length, full.names[axis])
            for axis, length in enumerate(full.shape)
        ]
        self._dropped = tuple(axis for axis, cut in chosen.items() if isinstance(cut, int))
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
        box, out = tuple(positions), np.expand_dims(out, self._dropped)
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


def _span(cut: Cut, length: int, name: str) -> range:
    if isinstance(cut, int):
        span = range(cut % length, cut % length + 1) if -length <= cut < length else range(0)
    else:
        span = range(length)[slice(*cut)]
    if not span and (length or isinstance(cut, int)):
        raise ShapeError(f"--slice takes nothing from axis {name}, whose indices are 0:{length}")
    return span

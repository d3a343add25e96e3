"""``--slice``: a part of a source, with the metadata that holds for that part."""

import math
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from voxwave.core.axes import PerAxis
from voxwave.core.description import Description, Metadata
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, ceil_div, index_of, pieces
from voxwave.core.units import Quantity
from voxwave.data.sparse import SparseMatrix
from voxwave.formats.base import SCRATCH_BYTES, Source
from voxwave.formats.views import View

T = TypeVar("T")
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
        self.grain = self._kept(list(self._cell))
        spacing = [
            distance and Quantity(distance.value * step, distance.unit)
            for distance, step in zip(full.spacing, steps, strict=True)
        ]
        self.description = replace(
            full,
            shape=self._kept([len(span) for span in self._spans]),
            axes="".join(self._kept(list(full.axes))),
            spacing=self._kept(spacing),
            metadata=self._metadata(full),
        )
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

    def _kept(self, values: list[T]) -> tuple[T, ...]:
        return tuple(value for axis, value in enumerate(values) if axis not in self._dropped)

    def _metadata(self, full: Description) -> Metadata:
        metadata, spans = full.metadata, dict(zip(full.names, self._spans, strict=True))
        if "c" in spans:
            channels = slice(spans["c"].start, spans["c"].stop, spans["c"].step)
            metadata = replace(
                metadata,
                channel_names=metadata.channel_names[channels],
                channel_luts=metadata.channel_luts[channels],
            )
            if len(spans["c"]) < full.shape[full.names.index("c")]:
                metadata = replace(metadata, speakers=0)
        if metadata.table:
            rows = None if 0 in self._dropped else metadata.table.rows(self._spans[0])
            metadata = replace(metadata, table=rows)
        if "s" in spans and len(spans["s"]) < full.shape[full.names.index("s")]:
            metadata = replace(metadata, photometric=1, extra_samples=())
        if metadata.placement:
            is_image = not any(full.names[axis] in "yx" for axis in self._dropped)
            grid = {name: (spans[name].start, spans[name].step) for name in "yx" if is_image}
            moved = metadata.placement.resampled(**grid) if is_image else None
            metadata = replace(metadata, placement=moved)
        for axis, span in enumerate(self._spans):
            if span.start and (step := full.spacing[axis]):
                metadata = metadata.moved(
                    full.names[axis], Quantity(span.start * step.value, step.unit)
                )
        return metadata


def _span(cut: Cut, length: int, name: str) -> range:
    if isinstance(cut, int):
        span = range(cut % length, cut % length + 1) if -length <= cut < length else range(0)
    else:
        span = range(length)[slice(*cut)]
    if not span and (length or isinstance(cut, int)):
        raise ShapeError(f"--slice takes nothing from axis {name}, whose indices are 0:{length}")
    return span

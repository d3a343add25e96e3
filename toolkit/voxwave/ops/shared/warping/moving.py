"""The step that only selects samples: transposing, flips, quarter turns, whole shifts and pads."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold
from voxwave.core.regions import Box, Selection, Shape, as_slice, intersect, shape_of, whole
from voxwave.core.step import BoundStep, Tally
from voxwave.ops.shared.warping.copying import copy_view, fill_view
from voxwave.ops.shared.warping.sides import Side, runs, samples_met

# Beyond this, as when a tiny image is repeated many times, indexing is quicker than copies.
_MOST_COPIES = 512


class Track(NamedTuple):
    """Index i on an axis of the result reads position ``start + step * i`` of an input's axis."""

    axis: int
    start: int = 0
    #: It is 1 or -1.
    step: int = 1

    def positions(self, span: range) -> range:
        """Return those of some indices, in ascending order."""
        low = self.start + (span.start if self.step > 0 else 1 - span.stop)
        return range(low, low + len(span))


class Move(BoundStep):
    keeps_units = True

    def __init__(
        self,
        source: Shape,
        output: Description,
        tracks: Sequence[Track],
        mode: str = "constant",
        fill: float = 0.0,
    ) -> None:
        self.output = output
        self.on_host = not gpu_can_hold(output.dtype)
        self._source = source
        self._tracks = tracks
        self._mode = mode
        self._fill = fill
        self._order = [track.axis for track in tracks]
        self._is_inside = all(
            len(span) == source[track.axis] and track.positions(span).start == 0
            for track, span in zip(tracks, whole(output.shape), strict=True)
        )

    def needs(self, region: Box, which: int = 0) -> Selection:
        positions = zip(self._positions(region), self._source, strict=True)
        return tuple(samples_met(span, length, self._mode) for span, length in positions)

    def share_of_input(self, share: Box) -> Box:
        return intersect(self._positions(share), whole(self._source))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 0

    def cost(self) -> float:
        return 0.5 if self._order == sorted(self._order) else 2.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        block = blocks[0].transpose(self._order)
        if out is None:
            out = array_module(block).empty(shape_of(region), self.output.dtype)
        target = out[(*(slice(None, None, track.step) for track in self._tracks), ...)]
        if self._is_inside and block.shape == out.shape:
            copy_view(target, block)
            return out
        met = self.needs(region)
        sides = [
            Side.of(self._source[axis], met[axis], held)
            for axis, held in zip(self._order, block.shape, strict=True)
        ]
        spans = [track.positions(span) for track, span in zip(self._tracks, region, strict=True)]
        parts = [self._parts(span, side) for span, side in zip(spans, sides, strict=True)]
        if math.prod(map(len, parts)) > _MOST_COPIES and self._mode != "constant":
            for axis, (span, side) in enumerate(zip(spans, sides, strict=True)):
                places = side.places(np.arange(span.start, span.stop), self._mode)
                block = block.take(array_module(block).asarray(places), axis)
            copy_view(target, block)
            return out
        for part in itertools.product(*parts):
            places, origins = zip(*part, strict=True)
            if None in origins:
                fill_view(target[places], self._fill)
            else:
                copy_view(target[places], block[origins])
        return out

    def _positions(self, region: Box) -> Box:
        """Return the positions that a region reads, in the order of the input's axes."""
        pairs = zip(self._tracks, region, strict=True)
        by_axis = {track.axis: track.positions(span) for track, span in pairs}
        return tuple(by_axis[axis] for axis in range(len(by_axis)))

    def _parts(self, positions: range, side: Side) -> list[tuple[slice, slice | None]]:
        """Return where each run of an axis goes, and where in the block it comes from."""
        parts = []
        for run in itertools.islice(runs(positions, side.length, self._mode), _MOST_COPIES + 1):
            count = len(run.positions)
            place = run.positions.start - positions.start
            origin = None
            if run.first is not None:
                first = (run.first - side.origin) % side.length
                origin = as_slice(range(first, first + (run.step * count or 1), run.step or 1))
            parts.append((slice(place, place + count), origin))
        return parts

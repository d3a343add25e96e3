"""What steps that look at a window of neighbours share: their halo, and tiles that hold it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.dtypes import DType
from voxwave.core.regions import Box, Selection, Shape, shape_of
from voxwave.ops.shared.edges.extension import copy_extended, folded


class Reach(NamedTuple):
    """The samples of one axis that a span of outputs needs."""

    #: They are joined in this order in the block.
    pieces: tuple[range, ...]
    #: Where the span starts in the block.
    offset: int


def reach_along(span: range, radius: int, length: int, mode: str) -> Reach:
    """Return the span with its halo. Only ``wrap`` takes samples from the axis's other end."""
    low = span.start - radius
    high = span.stop + radius
    inner = range(max(low, 0), min(high, length))
    if mode != "wrap":
        return Reach((inner,), span.start - inner.start)
    if high - low >= length:
        return Reach((range(length),), span.start)
    pieces = range(length + low, length), inner, range(high - length)
    return Reach(tuple(piece for piece in pieces if piece), radius)


class Halo:
    def __init__(
        self, shape: Shape, before: Sequence[int], after: Sequence[int], mode: str
    ) -> None:
        self.shape = shape
        self.before = before
        self.after = after
        self.mode = mode

    def needs(self, region: Box) -> Selection:
        return tuple(self._reach(axis, span).pieces for axis, span in enumerate(region))

    def starts(self, region: Box) -> Shape:
        """Return where the region lies in its block."""
        return tuple(self._reach(axis, span).offset for axis, span in enumerate(region))

    def grown(self, shape: Shape) -> Shape:
        return tuple(map(sum, zip(shape, self.before, self.after, strict=True)))

    def tile(self, block: Block, starts: Shape, box: Box, fill: float, dtype: DType) -> Block:
        """Return a box of the region, counted from its start, with its halo."""
        xp = array_module(block)
        sides = zip(starts, box, self.before, self.after, strict=True)
        spans = [
            range(at + span.start - low, at + span.stop + high) for at, span, low, high in sides
        ]
        for axis, (span, length) in enumerate(zip(spans, block.shape, strict=True)):
            if max(-span.start, span.stop - length) >= length and self.mode != "constant":
                block = block.take(xp.asarray(folded(np.array(span), length, self.mode)), axis)
                spans[axis] = range(len(span))
        tile = xp.empty(shape_of(tuple(spans)), dtype)
        copy_extended(tile, block, spans, self.mode, fill)
        return tile

    def tile_shape(self, shape: Shape, samples: int) -> Shape:
        """Return a shape of about so many samples, unless it would then be mostly halo."""
        tile = list(shape)
        while math.prod(tile) > samples:
            sides = zip(tile, self.before, self.after, strict=True)
            room = [n / (4 * (low + high) + 1) if n > 1 else 0 for n, low, high in sides]
            if max(room) <= 1:
                break
            if max(room[:-1], default=0) > 1:
                room[-1] /= 16  # long rows keep NumPy's loops efficient
            axis = int(np.argmax(room))
            tile[axis] = math.ceil(tile[axis] / 2)
        return tuple(tile)

    def _reach(self, axis: int, span: range) -> Reach:
        radius = max(self.before[axis], self.after[axis])
        return reach_along(span, radius, self.shape[axis], self.mode)

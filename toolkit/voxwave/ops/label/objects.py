"""What counts as an object, and labelling images that a block holds whole."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.description import Description
from voxwave.core.regions import Box, size_of
from voxwave.core.step import BoundStep, Tally
from voxwave.ops.label.components import Sieve, components


@dataclass(frozen=True, eq=False)
class Rule:
    source: Description
    #: Those along which samples are joined.
    axes: tuple[int, ...]
    connectivity: int
    sieve: Sieve

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The axes that tell images apart come first."""
        return (*(a for a in range(len(self.source.shape)) if a not in self.axes), *self.axes)

    @property
    def is_in_order(self) -> bool:
        return list(self.order) == sorted(self.order)

    @cached_property
    def image_size(self) -> int:
        return math.prod(self.source.shape[axis] for axis in self.axes)

    def labelled(self, block: Block, sieve: Sieve, out: Block | None = None) -> Block:
        """Return the labels as (images, ...). NaN is outside the mask."""
        xp = array_module(block)
        mask = self._objects(block)
        shape = (-1, *(block.shape[axis] for axis in self.axes))
        mask = xp.ascontiguousarray(mask.transpose(self.order)).reshape(shape)
        labels = xp.empty(mask.shape, np.int32) if out is None else out.reshape(shape)
        components(mask, self.connectivity, sieve, labels)
        return labels

    def _objects(self, block: Block) -> Block:
        """Return a mask, or integers of which only equal ones may join."""
        metadata = self.source.metadata
        if block.dtype.kind in "biu":
            return block
        is_inside = (block != 0) & (block == block)
        if block.dtype.kind == "c":
            return is_inside
        # A file's marker of missing samples has turned its integers into floats.
        stored = metadata.stored_dtype
        if metadata.nodata is not None and stored and stored.kind in "iu":
            xp = array_module(block)
            # Only whole numbers can be labels. All others count as one mask.
            is_whole = (abs(block) < 2**53) & (xp.rint(block) == block)
            return xp.where(is_whole, block, is_inside * 2.0**53).astype(np.int64)
        return is_inside

    def restored(self, images: Block, like: Block) -> Block:
        moved = images.reshape([like.shape[axis] for axis in self.order])
        return array_module(images).ascontiguousarray(
            moved.transpose(np.argsort(self.order).tolist())
        )


@dataclass(eq=False)
class WholeImages(BoundStep):
    rule: Rule
    output: Description

    def can_cut(self, axis: int) -> bool:
        return axis not in self.rule.axes

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        # The forest, or the CPU's table of labels; a mask; and copies with the axes in order.
        is_mask = self.rule.source.dtype.kind == "b"
        return (5 + 3 * (not is_mask) + 5 * (not self.rule.is_in_order)) * size_of(region)

    def cost(self) -> float:
        return 12.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        rule = self.rule
        if rule.is_in_order and out is not None:
            rule.labelled(blocks[0], rule.sieve, out)
            return out
        return rule.restored(rule.labelled(blocks[0], rule.sieve), blocks[0])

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
from voxwave.ops.label.components import components


@dataclass(frozen=True, eq=False)
class Rule:
    source: Description
    #: Those along which samples are joined.
    axes: tuple[int, ...]
    connectivity: int
    min_size: int
    clears_border: bool

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The axes that tell images apart come first."""
        return (*(a for a in range(len(self.source.shape)) if a not in self.axes), *self.axes)

    @cached_property
    def image_size(self) -> int:
        return math.prod(self.source.shape[axis] for axis in self.axes)

    def labelled(self, block: Block, out: Block | None = None) -> Block:
        """As (images, ...). NaN is outside the mask."""
        xp = array_module(block)
        mask = block if block.dtype.kind == "b" else (block != 0) & (block == block)
        shape = (-1, *(block.shape[axis] for axis in self.axes))
        mask = xp.ascontiguousarray(mask.transpose(self.order)).reshape(shape)
        labels = xp.empty(mask.shape, np.int32) if out is None else out.reshape(shape)
        components(mask, self.connectivity, labels)
        return labels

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
        return 20 * size_of(region)

    def cost(self) -> float:
        return 12.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        rule, xp = self.rule, array_module(blocks[0])
        is_in_order = list(rule.order) == sorted(rule.order)
        images = rule.labelled(blocks[0], out if is_in_order else None)
        for labels in images if rule.min_size > 1 or rule.clears_border else ():
            is_kept = xp.bincount(labels.ravel()) >= rule.min_size
            is_kept[0] = False
            for axis in range(labels.ndim) if rule.clears_border else ():
                if labels.shape[axis] > 1:
                    is_kept[xp.moveaxis(labels, axis, 0)[:: labels.shape[axis] - 1]] = False
            labels[...] = (xp.cumsum(is_kept, dtype=np.int32) * is_kept)[labels]
        return out if is_in_order and out is not None else rule.restored(images, blocks[0])

"""What counts as an object, and labelling images that a block holds whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.regions import Box, size_of
from voxwave.core.step import BoundStep, Tally
from voxwave.ops.label.components import Sieve, components
from voxwave.ops.label.images import Images


@dataclass(frozen=True, eq=False)
class Rule:
    images: Images
    connectivity: int
    sieve: Sieve

    def labelled(self, block: Block, sieve: Sieve, out: Block | None = None) -> Block:
        """Return the labels of a mask or of integers, with the images along the first axis."""
        mask = self.images.stacked(block)
        labels = array_module(block).empty(mask.shape, np.int32) if out is None else out
        components(mask, self.connectivity, sieve, labels.reshape(mask.shape))
        return labels


@dataclass(eq=False)
class WholeImages(BoundStep):
    COST = 12.0

    rule: Rule
    source_type: DType
    output: Description

    def __post_init__(self) -> None:
        self.on_host = self.rule.images.on_host

    def can_cut(self, axis: int) -> bool:
        return axis not in self.rule.images.axes

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        forest = 5
        masks = 0 if self.source_type.kind == "b" else 3
        reordered = 0 if self.rule.images.is_in_order else 4 + self.source_type.itemsize
        return (forest + masks + reordered) * size_of(region)

    def cost(self) -> float:
        return self.COST

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        rule = self.rule
        if rule.images.is_in_order and out is not None:
            return rule.labelled(blocks[0], rule.sieve, out)
        return rule.images.restored(rule.labelled(blocks[0], rule.sieve), blocks[0].shape)

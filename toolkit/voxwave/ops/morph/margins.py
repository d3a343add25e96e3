"""Halos that end at the array's border, since nothing lies beyond it."""

from collections.abc import Sequence

from voxwave.core.blocks import Block, array_module
from voxwave.core.regions import Box, Shape, index_of, place_in, selection_of


def with_margins(region: Box, margins: Sequence[int], shape: Shape) -> Box:
    return tuple(
        range(max(span.start - margin, 0), min(span.stop + margin, length))
        for span, margin, length in zip(region, margins, shape, strict=True)
    )


def cropped(block: Block, held: Box, region: Box) -> Block:
    """Return a region of the block that holds a larger one."""
    if held == region:
        return block
    part = block[index_of(place_in(region, selection_of(held)))]
    return array_module(block).ascontiguousarray(part)

"""What an array holds: a mask, labels or grey levels."""

from functools import partial

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.chain import Chain, Node
from voxwave.core.metadata import Kind
from voxwave.core.passes import Passes
from voxwave.ops.label.elementwise import FloatsAsLabels, FloatsAsMask, anywhere


def as_integers(node: Node, name_of_labels: str | None = None) -> Node:
    """Return a mask or integers. Floats are a mask, unless they are known to be labels."""
    source = node.description
    if source.dtype.kind in "biu":
        return node
    if name_of_labels:
        return Chain(FloatsAsLabels(source, name_of_labels), node)
    return Chain(FloatsAsMask(source), node)


def is_mask(passes: Passes, node: Node) -> bool:
    """Whether its values tell no objects apart: 0 and 1, or ImageJ's bytes of 0 and 255."""
    source = node.description
    if source.dtype.kind == "b" or source.metadata.kind in (Kind.MASK, Kind.LABELS):
        return source.dtype.kind == "b" or source.metadata.kind is Kind.MASK
    levels = (1, 255) if source.dtype == np.uint8 else (1,)
    return any(not anywhere(passes, partial(_is_other, level), node) for level in levels)


def is_own_relief(passes: Passes, source: Node, relief: Node) -> bool:
    """Whether the input is the grey image that is to be flooded, and so marks no objects."""
    own = source.description
    if own.metadata.kind is Kind.LABELS or own.dtype.kind == "b":
        return False
    if (own.shape, own.dtype) != (relief.description.shape, relief.description.dtype):
        return False
    return not anywhere(passes, _differ, source, relief) and not is_mask(passes, source)


def _is_other(level: int, values: Block) -> Block:
    return (values != 0) & (values != level)


def _differ(first: Block, second: Block) -> Block:
    return (first != second) & (first == first)

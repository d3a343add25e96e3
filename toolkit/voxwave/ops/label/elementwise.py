"""Small steps that work value by value, between the parts of ``label``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.broadcasting import Side
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, gpu_can_hold
from voxwave.core.errors import DTypeError
from voxwave.core.passes import Passes
from voxwave.core.regions import Box, Shape, size_of
from voxwave.core.step import BoundStep, Findings, Reduction, Tally
from voxwave.ops.shared.distance.step import as_objects
from voxwave.ops.shared.expressions.formula import Formula
from voxwave.ops.shared.expressions.terms import Term

MASK = np.dtype(bool)


def _cast_term(node: Node, number: int, dtype: DType) -> Term:
    array = Term("array", node.description.dtype, (), number)
    return array if array.dtype == dtype else Term("cast", dtype, (array,))


def _side(node: Node) -> Side:
    shape = node.description.shape
    return Side(shape, tuple(range(len(shape))))


def cast(node: Node, dtype: DType) -> Node:
    """Return the node in another type. Integers wrap around."""
    return spread_over(node, _side(node), replace(node.description, dtype=dtype))


def spread_over(node: Node, side: Side, output: Description) -> Node:
    """Return the node with the type and the shape of ``output``."""
    own = node.description
    if (own.shape, own.dtype, side) == (output.shape, output.dtype, _side(node)):
        return node
    return Chain(Formula(_cast_term(node, 0, output.dtype), [side], output, {}), node)


def logical(function: str, *nodes: Node) -> Node:
    """Return the mask that one of NumPy's logical functions makes of integers or masks."""
    term = Term(function, MASK, tuple(_cast_term(one, n, MASK) for n, one in enumerate(nodes)))
    output = replace(nodes[0].description, dtype=MASK)
    return Chain(Formula(term, list(map(_side, nodes)), output, {}), *nodes)


@dataclass(eq=False)
class FloatsAsMask(BoundStep):
    """All but 0 and NaN is in the mask."""

    source: Description

    def __post_init__(self) -> None:
        self.output = replace(self.source, dtype=MASK)
        self.on_host = not gpu_can_hold(self.source.dtype)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 2 * size_of(region)

    def cost(self) -> float:
        return 1.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        return as_objects(blocks[0]).view(MASK)


@dataclass(eq=False)
class FloatsAsLabels(BoundStep):
    """Labels that were stored as floats, as ImageJ does, become int32. NaN is background."""

    source: Description
    #: For messages.
    name: str

    def __post_init__(self) -> None:
        self.output = replace(self.source, dtype=np.dtype(np.int32))
        self.on_host = not gpu_can_hold(self.source.dtype)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 28 * size_of(region)

    def cost(self) -> float:
        return 4.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        xp = array_module(blocks[0])
        values = xp.where(blocks[0] == blocks[0], blocks[0], 0).astype(np.float64, copy=False)
        if not ((xp.rint(values) == values) & (abs(values) < 2**31)).all():
            raise DTypeError(
                f"{self.name} must hold labels, which in floats are whole numbers below 2³¹; "
                "make a mask with calc --expr 'x > 0'"
            )
        return values.astype(np.int32)


def anywhere(passes: Passes, condition: Callable[..., Block], *nodes: Node) -> bool:
    """Whether a condition holds for some sample. The function must be one that can be pickled."""
    return bool(passes.reduce(_Anywhere(condition, nodes[0].description.shape), *nodes))


class _Anywhere(Reduction[bool]):
    def __init__(self, condition: Callable[..., Block], shape: Shape) -> None:
        self._condition = condition
        self._shape = shape
        self.output = Description.bare((1,), MASK)

    @property
    def domain(self) -> Shape:
        return self._shape

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 3 * size_of(region)

    def cost(self) -> float:
        return 1.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> bool:
        return bool(self._condition(*blocks).any())

    def merge(self, first: bool, second: bool) -> bool:
        return first or second

    def finish(self, total: bool | None, part: Box, findings: Findings) -> Any:
        return np.array([bool(total)])

"""compare fitted to one input: broadcasting by block, strings, and complex parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.broadcasting import Side
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, gpu_can_hold
from voxwave.core.errors import ShapeError
from voxwave.core.regions import Box, Selection, Shape, selection_of, shape_of, size_of
from voxwave.core.step import NOT_FINITE, BoundStep, Counts, Tally
from voxwave.ops.compare import gpu
from voxwave.ops.shared.relations import cpu
from voxwave.ops.shared.relations.outcomes import EQUAL, in_own_type


class Compared(NamedTuple):
    """An array as it is compared."""

    shape: Shape
    dtype: DType
    #: Whether it holds strings, whose characters' codes make up the last axis.
    is_spelled_out: bool = False


class Condition(NamedTuple):
    outcomes: int
    #: A number; or an ``Operand``, which ``side`` then describes.
    value: Any
    side: Compared | None


@dataclass(eq=False)
class BoundCompare(BoundStep):
    source: Description
    output: Description
    own: Compared
    conditions: tuple[Condition, ...]
    aligns_first_axes: bool
    warns_of_nan: bool

    def __post_init__(self) -> None:
        self.sides = [self.own, *(one.side for one in self.conditions if one.side)]
        self._laid = {side: self._lay(side) for side in self.sides}
        self.on_host = any(
            side.is_spelled_out or not gpu_can_hold(side.dtype) for side in self.sides
        )

    @property
    def counts_not_finite(self) -> bool:
        return self.warns_of_nan and self.source.metadata.nodata is None

    def can_cut(self, axis: int) -> bool:
        return not any(
            side.is_spelled_out and self._laid[side].places[-1] == axis for side in self.sides
        )

    def needs(self, region: Box, which: int = 0) -> Selection:
        side = self.sides[which]
        return selection_of(self._unspelled(side, self._laid[side].part(region)))

    def share_of_input(self, share: Box) -> Box:
        return self._unspelled(self.own, self._laid[self.own].share(share))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        is_copied = self.source.dtype.kind in "cS"
        return size_of(region) * (4 * self.source.dtype.itemsize + 3 if is_copied else 1)

    def cost(self) -> float:
        return 0.05 * self.source.dtype.itemsize * len(self.conditions)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        block = self._aligned(blocks[0], self.own)
        others = iter(blocks[1:])
        xp = array_module(block)
        if out is None:
            out = xp.empty(shape_of(region), bool)
        relate = gpu.relate if on_gpu(block) else cpu.relate
        for number, (outcomes, value, side) in enumerate(self._conditions_in_own_type):
            other = self._aligned(next(others), side) if side else value
            if block.dtype.kind != "c" and not isinstance(other, tuple) and other.dtype.kind != "c":
                relate(block, other, outcomes, out, number > 0)
                continue
            # Complex values are equal where both of their parts are.
            equal = xp.empty_like(out)
            parts = other if isinstance(other, tuple) else [(EQUAL, p) for p in _parts(other)]
            for index, (own, (part_outcomes, part)) in enumerate(
                zip(_parts(block), parts, strict=True)
            ):
                relate(own, part, part_outcomes, equal, index > 0)
            relate(equal, np.True_, outcomes, out, number > 0)
        return out

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            return {}
        return {
            NOT_FINITE: f"{counts[NOT_FINITE]} of the input's samples held NaN or Inf, and "
            "NaN meets no condition but --ne; smooth --nan fill fills them in"
        }

    @cached_property
    def _conditions_in_own_type(self) -> list[Condition]:
        """Return the conditions with numbers in the data's type, by part if that is complex."""
        dtype = self.own.dtype
        real = np.empty(0, dtype).real.dtype
        conditions = []
        for outcomes, value, side in self.conditions:
            if side is None and (dtype.kind == "c" or np.iscomplexobj(value)):
                value = tuple(in_own_type(EQUAL, part, real) for part in (value.real, value.imag))
            elif side is None:
                outcomes, value = in_own_type(outcomes, value, dtype)
            conditions.append(Condition(outcomes, value, side))
        return conditions

    def _lay(self, side: Compared) -> Side:
        count = len(side.shape)
        total = len(self.output.shape)
        first = 0 if self.aligns_first_axes else total - count
        return Side(side.shape, tuple(range(first, first + count)))

    @staticmethod
    def _unspelled(side: Compared, box: Box) -> Box:
        return box[:-1] if side.is_spelled_out else box

    def _aligned(self, block: Block, side: Compared) -> Block:
        """Return the block with as many axes as the output."""
        if side.is_spelled_out:
            block = _codes(block, side.shape[-1])
        elif block.dtype.kind == "S":
            block = np.asarray(np.strings.decode(block, "latin-1"))
        return self._laid[side].view(block, len(self.output.shape))


def _parts(block: Block) -> tuple[Block, Block]:
    if block.dtype.kind == "c":
        return block.real, block.imag
    return block, array_module(block).zeros((1,) * block.ndim, block.dtype)


def _codes(strings: Any, length: int) -> Any:
    if (np.strings.str_len(strings) != length).any():
        raise ShapeError(
            f"--chars needs strings of one length, but not all have {length} characters"
        )
    unit = np.uint32 if strings.dtype.kind == "U" else np.uint8
    return strings.reshape(-1).view(unit).astype(np.uint32).reshape(*strings.shape, length)

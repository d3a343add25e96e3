"""One selection among windows, fitted to an input; and the difference that a top-hat takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, gpu_can_hold
from voxwave.core.regions import Box, Selection, Shape, shape_of
from voxwave.core.step import NOT_FINITE, BoundStep, Counts, Tally
from voxwave.ops.shared.edges.halo import Halo
from voxwave.ops.shared.expressions.cpu import evaluate
from voxwave.ops.shared.expressions.gpu import Compiled
from voxwave.ops.shared.expressions.terms import Term
from voxwave.ops.shared.windows import gpu
from voxwave.ops.shared.windows.cpu import Selector
from voxwave.ops.shared.windows.gpu import median_scratch_bytes

_STEPS_OF_A_LARGE_MEDIAN = 600


@dataclass(eq=False)
class Select(BoundStep):
    output: Description
    #: median, erode or dilate.
    kind: str
    #: On every axis.
    sizes: Shape
    is_ball: bool
    mode: str
    #: Of the data's type.
    fill: Any
    keeps_units = True
    counts_not_finite = True

    def __post_init__(self) -> None:
        # On one axis, a ball is a box.
        self.is_ball &= sum(size > 1 for size in self.sizes) > 1
        # An even window reaches further back; as in SciPy, a dilation's is mirrored.
        sides = [size // 2 for size in self.sizes], [(size - 1) // 2 for size in self.sizes]
        before, after = sides[::-1] if self.kind == "dilate" else sides
        self._halo = Halo(self.output.shape, before, after, self.mode)
        self._starts = lru_cache(maxsize=8)(self._halo.starts)
        self._on_cpu = Selector(
            self.output, self.kind, self.sizes, self.is_ball, self._halo, self.fill
        )
        self.on_host = not gpu_can_hold(self.output.dtype)

    def needs(self, region: Box, which: int = 0) -> Selection:
        return self._halo.needs(region)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        shape = shape_of(region)
        if not gpu:
            return self._on_cpu.scratch_bytes(shape)
        dtype = np.dtype(np.float32) if self.output.dtype.char == "e" else self.output.dtype
        copies = 4 * math.prod(self._halo.grown(shape)) * dtype.itemsize
        if self.kind == "median":
            return copies + median_scratch_bytes(self._halo, shape, dtype)
        return copies

    def cost(self) -> float:
        count = math.prod(self.sizes)
        if self.kind == "median":
            steps = min(count * math.log2(count) * 2, _STEPS_OF_A_LARGE_MEDIAN)
        elif self.is_ball:
            steps = count / max(self.sizes)
        else:
            steps = math.log2(count)
        return 0.5 + 0.06 * steps * self.output.dtype.itemsize

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        starts = self._starts(region)
        out = array_module(block).empty(shape_of(region), block.dtype) if out is None else out
        if math.prod(self.sizes) == 1:
            out[...] = block
        elif on_gpu(block):
            self._on_gpu(block, starts, out)
        else:
            self._on_cpu.fill_in(block, starts, out)
        return out

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            return {}
        return {
            NOT_FINITE: f"{counts[NOT_FINITE]} of the input's samples held NaN or Inf, and a "
            f"window that holds a NaN gives NaN; smooth --nan fill fills them in"
        }

    def _on_gpu(self, block: Block, starts: Shape, out: Block) -> None:
        if block.dtype.char == "e":
            wide = out.astype(np.float32)
            self._on_gpu(block.astype(np.float32), starts, wide)
            out[...] = wide
            return
        if block.dtype.kind == "b":
            block = block.view(np.uint8)
            out = out.view(np.uint8)
        if self.kind == "median":
            gpu.median(block, self._halo, starts, block.dtype.type(self.fill), out)
        else:
            extreme = gpu.ball_extreme if self.is_ball else gpu.box_extreme
            extreme(
                block, self._halo, starts, block.dtype.type(self.fill), self.kind == "dilate", out
            )


@dataclass(eq=False)
class Difference(BoundStep):
    """The first input minus the second, in the type of the output."""

    output: Description
    operand_type: DType
    is_reversed: bool

    def __post_init__(self) -> None:
        dtype = self.output.dtype
        self.on_host = not gpu_can_hold(self.output.dtype)
        order = (1, 0) if self.is_reversed else (0, 1)
        both = tuple(Term("array", self.operand_type, (), number) for number in order)
        if dtype != self.operand_type:
            both = tuple(Term("cast", dtype, (one,)) for one in both)
        if dtype.kind == "b":
            outside = Term("logical_not", dtype, both[1:])
            self._term = Term("logical_and", dtype, (both[0], outside))
        else:
            self._term = Term("subtract", dtype, both)

    @cached_property
    def _compiled(self) -> Compiled:
        return Compiled(self._term)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 0

    def cost(self) -> float:
        return 0.5

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        xp = array_module(blocks[0])
        out = xp.empty(blocks[0].shape, self.output.dtype) if out is None else out
        if on_gpu(out):
            self._compiled.evaluate(blocks, out, False)
        else:
            evaluate(self._term, blocks, out, False)
        return out

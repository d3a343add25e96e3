"""An expression without statistics, as a step whose inputs are the arrays in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.broadcasting import Side
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold
from voxwave.core.regions import Box, Selection, index_of, selection_of, shape_of, size_of
from voxwave.core.step import BoundStep, Counts, Launcher, Tally
from voxwave.ops.shared.expressions import cpu, gpu
from voxwave.ops.shared.expressions.terms import Term

_SPOILED = "spoiled"


@dataclass(eq=False)
class Formula(BoundStep):
    term: Term
    sides: Sequence[Side]
    output: Description
    known_warnings: dict[str, str]

    def __post_init__(self) -> None:
        parts = list(self.term.parts())
        self.on_host = not all(gpu_can_hold(one.dtype) for one in parts)
        # An expression with nan or inf in it makes them on purpose.
        is_meant = any(one.function == "number" and not np.isfinite(one.value) for one in parts)
        self._counts = self.output.dtype.kind in "fc" and bool(self.term.arguments) and not is_meant

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(self.sides[which].part(region))

    def share_of_input(self, share: Box) -> Box:
        return self.sides[0].share(share)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 0 if gpu else cpu.scratch_bytes(self.term, size_of(region))

    def cost(self) -> float:
        return cost_of(self.term)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        arrays = [
            side.view(block, len(region)) for side, block in zip(self.sides, blocks, strict=True)
        ]
        if out is None:
            out = array_module(blocks[0]).empty(shape_of(region), self.output.dtype)
        counts = self._counts and tally.is_thorough and all(tally.share)
        spoiled = self._evaluate(arrays, out, counts)
        if spoiled and tally.share != region:  # the rest is another block's to count
            index = index_of(tally.share, region)
            parts = [array_module(out).broadcast_to(one, out.shape)[index] for one in arrays]
            spoiled = self._evaluate(
                parts, array_module(out).empty(shape_of(tally.share), out.dtype), True
            )
        tally.add(_SPOILED, spoiled)
        return out

    def launcher(self, inputs: Sequence[Description], device: int) -> Launcher | None:
        if any(isinstance(at, range) for side in self.sides for at in side.places):
            return None  # a channel that is picked starts within its array
        count = len(self.output.shape)
        pairs = zip(self.sides, inputs, strict=True)
        arrays = [side.view(_laid_out(one), count) for side, one in pairs]
        starts = [0] * (len(arrays) + 1)
        return partial(self.compiled.launch(arrays, _laid_out(self.output), starts), device)

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[_SPOILED]:
            return self.known_warnings
        return self.known_warnings | {
            _SPOILED: f"{counts[_SPOILED]} finite values became NaN or Inf, as by a division by "
            "0; where(b != 0, a / b, 0) gives them another"
        }

    def _evaluate(self, arrays: Sequence[Block], out: Block, counts: bool) -> int:
        if on_gpu(out):
            return self.compiled.evaluate(arrays, out, counts)
        return cpu.evaluate(self.term, arrays, out, counts)

    @cached_property
    def compiled(self) -> gpu.Compiled:
        return gpu.Compiled(self.term)


def _laid_out(array: Description) -> Block:
    """Return an array with this shape and type in C order, but with no memory to read."""
    shape = array.shape
    strides = [array.dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return np.lib.stride_tricks.as_strided(np.empty(1, array.dtype), shape, strides)


def cost_of(term: Term) -> float:
    return 0.3 + 0.25 * sum(bool(one.arguments) for one in term.parts())

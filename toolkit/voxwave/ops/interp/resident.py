"""Interpolating where knots, samples and queries are all on the GPU, and need no conversion.

The knots and queries are operands, so one binding serves any values of them. The kernels check the
knots as they go, and write nothing unless those rise.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.choices import METHODS
from voxwave.core.description import Description
from voxwave.core.inputs import Operand
from voxwave.core.regions import Box, Selection, spliced
from voxwave.core.step import BoundStep, Step, Tally
from voxwave.ops.interp import gpu
from voxwave.ops.interp.bound import GIVE_NAN, lie_outside
from voxwave.ops.interp.knots import Knots, spelled_position
from voxwave.ops.interp.rule import Rule, Series
from voxwave.ops.interp.step import parse_extrapolation


class NeedsValues(Exception):
    """Only ``Interp``, which looks at the knots and queries first, can do this call."""


def are_resident(x: Any, y: Any, xq: Any) -> bool:
    if not (on_gpu(y) and type(x) is type(y) is type(xq)):
        return False
    return bool(x.dtype.char + xq.dtype.char == "dd" and y.dtype.char in "fd")


@dataclass(frozen=True, kw_only=True)
class Resident(Step):
    knots: Operand
    queries: Operand
    method: str | None
    extrapolation: str | complex
    axis: int | str | None

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.knots, self.queries

    def bind(self, source: Description, *others: Description) -> "_BoundResident":
        knots, queries = others
        method = "linear" if self.method is None else self.method
        rule = Rule(method, *parse_extrapolation(self.extrapolation))
        axis = 0 if self.axis is None else self.axis
        if type(axis) is not int or axis not in range(-len(source.shape), len(source.shape)):
            raise NeedsValues
        axis %= len(source.shape)
        fits = knots.shape == (source.shape[axis],) and knots.size > 1
        is_real = rule.beyond != "fill" or not rule.fill.imag
        is_plain = rule.method in METHODS and rule.beyond != "error" and is_real
        if not (fits and is_plain and source.size and queries.size):
            raise NeedsValues
        output = Description.bare(spliced(source.shape, axis, queries.shape), source.dtype)
        return _BoundResident(output, math.prod(source.shape[:axis]), rule)


@dataclass(eq=False)
class _BoundResident(BoundStep):
    output: Description
    #: The number of places on the axes before the knots'.
    outer: int
    rule: Rule

    def can_cut(self, axis: int) -> bool:
        return False

    def needs(self, region: Box, which: int = 0) -> Selection | None:
        return None

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 0  # only the library binds it, which plans no blocks

    def cost(self) -> float:
        return 0.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        y, x, queries = blocks
        if out is None:
            out = array_module(y).empty(self.output.shape, self.output.dtype)
        series = Series(x, y.reshape(self.outer, len(x), -1))
        results = out.reshape(self.outer, queries.size, -1)
        outside = gpu.evaluate(series, queries.reshape(-1), self.rule, results, True)
        if outside >= gpu.DISORDER:
            raise NeedsValues
        if outside and self.rule.beyond == "nan":
            ends = map(spelled_position, Knots(len(x), x).ends)
            message = lie_outside(outside, queries.size, *ends)
            tally.findings.warnings["outside"] = message + GIVE_NAN
        return out

"""``--repeats``: one sample for each position, before they are interpolated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.description import Description
from voxwave.core.dtypes import result_type
from voxwave.core.metadata import Kind
from voxwave.core.pairing import reordered
from voxwave.core.regions import Box, Selection, joined_shape, selection_of, spliced
from voxwave.core.step import BoundStep, Step, Tally


@dataclass(frozen=True, eq=False)
class Merge(Step):
    axis: int
    #: The indices of the samples, with those of one position together; and where each run starts.
    order: Any
    starts: Any
    rule: str
    #: Whether NaN and Inf are passed over.
    skips_gaps: bool

    def bind(self, source: Description, *others: Description) -> "BoundMerge":
        return BoundMerge(self, source)


class BoundMerge(BoundStep):
    on_host = True
    keeps_units = True

    def __init__(self, step: Merge, source: Description) -> None:
        self._step = step
        self._length = source.shape[step.axis]
        merged = reordered(source, {step.axis: step.order[step.starts]})
        names_objects = source.metadata.kind in (Kind.LABELS, Kind.MASK) and step.rule != "mean"
        self.output = merged if names_objects else replace(merged, dtype=result_type(source.dtype))

    def can_cut(self, axis: int) -> bool:
        return axis != self._step.axis

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(spliced(region, self._step.axis, (range(self._length),)))

    def share_of_input(self, share: Box) -> Box:
        span = share[self._step.axis]
        return tuple(spliced(share, self._step.axis, (range(self._length * (0 in span)),)))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 48 * math.prod(joined_shape(self.needs(region)))

    def cost(self) -> float:
        return 10.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        step = self._step
        values = np.moveaxis(blocks[0], step.axis, -1)[..., step.order]
        is_used = np.isfinite(values) | (not step.skips_gaps)
        if step.rule == "mean":
            sums = np.add.reduceat(
                np.where(is_used, values, 0), step.starts, -1, result_type(values.dtype, "float64")
            )
            with np.errstate(all="ignore"):
                merged = sums / np.add.reduceat(is_used, step.starts, -1, int)
        else:
            # Where none is used, any one stands for them.
            sign = 1 if step.rule == "first" else -1
            ranks = np.arange(self._length) + sign * self._length * ~is_used
            chosen = (np.minimum if sign > 0 else np.maximum).reduceat(ranks, step.starts, -1)
            merged = np.take_along_axis(values, chosen % self._length, -1)
        return np.ascontiguousarray(np.moveaxis(merged, -1, step.axis), self.output.dtype)

"""A recurrence along one axis of an input: a plain step where blocks hold it whole, else a scan."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu, to_host
from voxwave.core.chain import Node
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, gpu_can_hold
from voxwave.core.passes import Passes
from voxwave.core.regions import Box, shape_of, size_of, spliced
from voxwave.core.scan import Scan, scanned
from voxwave.core.step import BoundStep, Counts, Tally
from voxwave.cuda.chunks import around
from voxwave.ops.shared.recursion import cpu, gpu
from voxwave.ops.shared.recursion.recurrence import Entries, Recurrence

# A block with fewer neighbouring lines than this would be read in scraps.
_FEWEST_COLUMNS = 512


def has_whole_lines(passes: Passes, step: BoundStep, axis: int) -> bool:
    """Whether a step that cannot cut an axis gets blocks which fit, and are quick to read."""
    block = passes.block(step)
    if block is None:
        return False
    columns = math.prod(step.domain[axis + 1 :])
    return math.prod(block[axis + 1 :]) >= min(columns, _FEWEST_COLUMNS)


class Recursive(BoundStep):
    def __init__(self, source: Description, dtype: DType, axis: int, recurrence: Recurrence):
        self.source = source
        self.axis = axis
        self.recurrence = recurrence
        self.output = replace(source, dtype=dtype)
        self.on_host = not gpu_can_hold(source.dtype)

    def prepare(self, passes: Passes) -> BoundStep | Node:
        if not self.output.size or has_whole_lines(passes, self, self.axis):
            return self
        return scanned(passes, _InCells(self))

    def can_cut(self, axis: int) -> bool:
        return axis != self.axis

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        parts = 2 if self.output.dtype.kind == "c" else 1
        return self._device_scratch(parts * size_of(region), len(region[self.axis]), gpu)

    def _device_scratch(self, samples: int, count: int, is_on_gpu: bool) -> int:
        lines = samples // max(count, 1)
        if is_on_gpu:
            return gpu.scratch_bytes(self.recurrence, lines, count)
        return cpu.scratch_bytes(samples) + 8 * (self.recurrence.order + 1) * lines

    def cost(self) -> float:
        return (3 + 2 * len(self.recurrence.sections)) * (1 + self.recurrence.is_zero_phase)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        return self.run(blocks[0], 0, region, Entries(), out)[0]

    def run(
        self,
        block: Block,
        first: int,
        region: Box,
        entries: Entries,
        out: Block | None = None,
        is_forward_only: bool = False,
    ) -> tuple[Block, Block]:
        """Return the result from sample ``first`` of a block on, and the last sweep's states."""
        if out is None:
            out = array_module(block).empty(shape_of(region), self.output.dtype)
        lines, results = (as_real_lines(one, self.axis) for one in (block, out))
        if on_gpu(block):
            return out, self._sweeps.run(lines, first, results, entries, is_forward_only)
        return out, cpu.run(self.recurrence, lines, first, results, entries, is_forward_only)

    @cached_property
    def _sweeps(self) -> gpu.Sweeps:
        return gpu.Sweeps(self.recurrence)


def as_real_lines(block: Block, axis: int) -> Block:
    """Return it as (outer, length, inner), with the parts of complex values side by side."""
    lines = block.reshape(around(block.shape, axis))
    return lines.view(f"f{lines.itemsize // 2}") if lines.dtype.kind == "c" else lines


class _InCells(Scan[Any, Entries]):
    """One sweep. A carry is the state in which the sweep leaves a cell that it enters at rest."""

    def __init__(self, step: Recursive, forward: Mapping[Box, Entries] | None = None) -> None:
        """With the entries of the ``forward`` sweep, this is the backward one."""
        self._step = step
        self._forward = forward
        self.output = step.output
        self.on_host = step.on_host
        self.counts_not_finite = step.counts_not_finite

    def warnings(self, counts: Counts) -> dict[str, str]:
        return self._step.warnings(counts)

    def needs(self, region: Box) -> Box:
        axis = self._step.axis
        halo = self._step.recurrence.padding
        span = region[axis]
        grown = range(max(span.start - halo, 0), min(span.stop + halo, self.output.shape[axis]))
        return tuple(spliced(region, axis, (grown,)))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        result = size_of(region) * self.output.dtype.itemsize
        return self._step.scratch_bytes(region, gpu) + 2 * result

    def cost(self) -> float:
        return self._step.cost()

    def held_bytes(self, carry: Any) -> int:
        return int(3 * carry.nbytes)

    def carry(self, block: Block, cell: Box) -> Any:
        entries = Entries() if self._forward is None else self._forward[cell]
        first = self._first(cell)
        return to_host(self._step.run(block, first, cell, entries, None, not self._forward)[1])

    def combine(self, carries: Mapping[Box, Any]) -> Mapping[Box, Entries]:
        axis = self._step.axis
        passing = cache(self._step.recurrence.passing)
        #: By the cells' place on the other axes.
        reached: dict[Box, Any] = {}
        entries = {}
        for cell in reversed(list(carries)) if self._forward else carries:
            lines = spliced(cell, axis, ())
            entry = reached.get(lines)
            entries[cell] = (
                self._forward[cell]._replace(backward=entry) if self._forward else Entries(entry)
            )
            state = reached[lines] = carries[cell].copy()
            if entry is not None:
                with np.errstate(all="ignore"):
                    passed = entry[..., :-1] @ passing(len(cell[axis])).T
                    state[..., :-1] += np.where(state[..., -1:], 0, passed)
        return entries

    def then(self, contexts: Mapping[Box, Entries]) -> "_InCells | None":
        goes_back = self._step.recurrence.is_zero_phase and self._forward is None
        return _InCells(self._step, contexts) if goes_back else None

    def finish(self, block: Block, cell: Box, context: Entries) -> Block:
        return self._step.run(block, self._first(cell), cell, context)[0]

    def _first(self, cell: Box) -> int:
        return min(cell[self._step.axis].start, self._step.recurrence.padding)

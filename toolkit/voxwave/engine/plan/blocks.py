"""Choosing the shape of the blocks.

Starting from the whole output, the axis that is cheapest to cut is halved, again and again.
Of the shapes on the way that fit in memory, the one predicted to finish first is taken.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from voxwave.core.chain import Chain
from voxwave.core.inputs import Input
from voxwave.core.regions import Shape, ceil_div, spliced
from voxwave.core.step import Reduction
from voxwave.engine.plan.demand import cuttable_axes, demand_of
from voxwave.engine.plan.kept import Kept
from voxwave.system.session import cores

# Rough costs in nanoseconds on two cores. More cores share all alike; only proportions matter.
_READ_BYTE = 0.2
_DECODE_BYTE = 2.0
_WRITE_BYTE = 0.35
_READ_CALL = 4e3
_WRITE_CALL = 2e4
_BLOCK = 1e6
_GPU_IN_CORES = 500
# Each further block in flight hides part of the others' reading and writing, not all of it.
_GAIN_PER_WORKER = 0.25
# Blocks with less output than this overlap no better than larger ones.
_SMALL_BLOCK_BYTES = 2**23
_SMALL_FILE_BYTES = 2**26
# How much a halving's saving of memory counts against its cost. The first keeps rows whole,
# which suits files; the second leads to cubes, which suit a tight budget.
_THRIFTS = (0.1, 2.0)


class Plan(NamedTuple):
    block: Shape
    blocks: int
    #: The working memory of one block.
    memory: int
    #: The predicted nanoseconds of all blocks, one after another.
    work: float
    #: What the user should hear before the work begins.
    warning: str | None = None
    #: The output's chunks or strips. A block holds whole ones.
    grain: Shape | None = None


class Planner:
    """Blocks are multiples of ``unit``."""

    def __init__(
        self,
        chain: Chain,
        gpu: bool,
        unit: Shape | None = None,
        writes_chunks: bool = False,
        is_kept: bool = False,
    ) -> None:
        """A result that ``is_kept`` stays in the memory of its device."""
        self._chain = chain
        self._gpu = gpu
        self._domain = chain.step.domain
        self._unit = chain.step.cell or unit or (1,) * len(self._domain)
        self._writes_chunks = writes_chunks
        self._writes = not (is_kept or chain.reduces)
        self.uncut = self.plan(self._domain)
        #: Beyond this, blocks are mostly halo, and more memory is the better answer.
        self.tolerable_work = 8 * self.uncut.work + 1e9

    @cached_property
    def _cuttable(self) -> list[int]:
        return cuttable_axes(self._chain)

    def best(self, budget: int, workers: int, is_one_of_many: bool = False) -> Plan:
        """Return the quickest plan that fits the budget, or else the one that needs the least."""
        itemsize = self._block_itemsize()
        plans = []
        # The files of a batch overlap each other, so cutting one gains nothing.
        small = _SMALL_FILE_BYTES if is_one_of_many else _SMALL_BLOCK_BYTES
        if math.prod(self._domain) * itemsize <= small and self.uncut.memory * workers <= budget:
            return self.uncut
        if self._gpu and self._moves_nothing() and self.uncut.memory <= budget:
            return self.uncut
        for thrift in _THRIFTS:
            for plan in self.halvings(self.uncut.block, thrift):
                plans.append(plan)
                is_small = math.prod(plan.block) * itemsize <= _SMALL_BLOCK_BYTES
                if is_small and plan.memory * workers <= budget:
                    break

        def finish_time(plan: Plan) -> float:
            in_flight = min(workers, plan.blocks, budget // max(plan.memory, 1))
            # The first block's reading and the last one's writing overlap with nothing.
            # And where many cores work on each stage, little is left to hide.
            gain, alone = (_GAIN_PER_WORKER, 0.5) if cores() < 4 else (0.06, 0.12)
            return plan.work * (1 / (1 + gain * (in_flight - 1)) + alone / plan.blocks)

        fitting = [plan for plan in plans if plan.memory <= budget]
        return min(fitting, key=finish_time) if fitting else min(plans, key=lambda p: p.memory)

    def _moves_nothing(self) -> bool:
        """Whether all that it reads and writes is on the GPU, or is too small to matter."""
        return not self._writes and all(
            self._is_at_hand(one) or one.description.nbytes <= _SMALL_BLOCK_BYTES
            for one in self._chain.sources
        )

    def _is_at_hand(self, source: Input) -> bool:
        return isinstance(source, Kept) and source.is_on(self._gpu)

    def _block_itemsize(self) -> int:
        last = self._chain.inputs[0] if isinstance(self._chain.step, Reduction) else self._chain
        return last.description.dtype.itemsize

    def halvings(self, block: Shape, thrift: float = _THRIFTS[-1]) -> Iterator[Plan]:
        """Give this shape of block, then ever smaller ones."""
        plan: Plan | None = self.plan(block)
        while plan:
            yield plan
            block = plan.block
            unit = self._unit
            halves = (
                self.plan(
                    spliced(block, axis, (ceil_div(block[axis], 2 * unit[axis]) * unit[axis],))
                )
                for axis in self._cuttable
                if block[axis] > unit[axis]
            )
            plan = min(halves, key=lambda half: half.work * half.memory**thrift, default=None)

    def plan(self, block: Shape) -> Plan:
        reads, memory, computing = demand_of(self._chain, block, self._gpu)
        work = _BLOCK + computing / (_GPU_IN_CORES if self._gpu else min(cores(), 2))
        work += sum(_reading(one, needed) for one, needed in reads if not self._is_at_hand(one))
        if self._writes:
            work += math.prod(block) * self._chain.description.dtype.itemsize * _WRITE_BYTE
            work += (
                0 if self._writes_chunks else _runs(block, self._domain) * _WRITE_CALL * _crowding()
            )
        blocks = math.prod(map(ceil_div, self._domain, block))
        # The last block on an axis may be a short one.
        return Plan(block, blocks, memory, work * math.prod(self._domain) / math.prod(block))


def _reading(source: Input, needed: Shape) -> float:
    shape = source.description.shape
    itemsize = source.description.dtype.itemsize
    parts = zip(shape, needed, source.grain, strict=True)
    # A block tends to line up with the grain, so that its halo reaches into a cell on each side.
    spans = (min(full, n if n % cell == 0 else (n // cell + 2) * cell) for full, n, cell in parts)
    touched = itemsize * math.prod(spans)
    if math.prod(source.grain) > 1:
        return touched * _DECODE_BYTE
    return touched * _READ_BYTE + _runs(needed, shape) * _READ_CALL * _crowding()


def _crowding() -> float:
    """Many cores share the moving of bytes, but queue for Python's lock at each call."""
    return max(cores() / 2, 1)


def _runs(part: Shape, full: Shape) -> int:
    """Return the number of separate stretches that a part makes in a C-order file."""
    last_cut = max((axis for axis, length in enumerate(part) if length < full[axis]), default=0)
    return math.prod(part[:last_cut])

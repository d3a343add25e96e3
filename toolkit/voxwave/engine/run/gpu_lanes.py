"""The lanes of one GPU: their memory pool, and carrying on when the card runs short."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

from voxwave.core.blocks import Block
from voxwave.core.chain import Chain
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold
from voxwave.core.errors import DeviceError, DTypeError
from voxwave.core.regions import Box, shape_of, tiles
from voxwave.core.step import Findings, Reduction, add_findings
from voxwave.core.units import format_bytes
from voxwave.cuda.runtime import Gpu, first_line, is_out_of_memory, load_cupy
from voxwave.engine.plan.blocks import Plan, Planner
from voxwave.engine.run.lanes import PIECE_BYTES, BlockWork, GpuLane
from voxwave.engine.run.transfers import drop_odd_copiers

# A block that is as small as makes sense waits this long for memory to come free.
_PATIENCE_SECONDS = 10.0
# After this long without a shortage, blocks of the planned size are tried again.
_CAUTION_SECONDS = 1.0


#: By device, for the next call in this process.
_kept_pools: dict[int, tuple[Any, list[GpuLane]]] = {}


def _new_pool() -> tuple[Any, list[GpuLane]]:
    return load_cupy().cuda.MemoryPool(), []


def release_gpu_memory() -> None:
    """Free the GPU's memory, for a process that waits for its next call."""
    for index, (pool, _) in _kept_pools.items():
        with load_cupy().cuda.Device(index):
            pool.free_all_blocks()
            load_cupy().get_default_memory_pool().free_all_blocks()
    drop_odd_copiers(PIECE_BYTES)


class GpuLanes:
    def __init__(self, gpu: Gpu, piece_bytes: int, limit: int | None) -> None:
        self._gpu = gpu
        self._piece_bytes = piece_bytes
        # Memory is pooled by stream, so the lanes are kept with their pool.
        self._pool, self._idle = (
            _new_pool() if limit else _kept_pools.setdefault(gpu.index, _new_pool())
        )
        #: The size of the last block that found no memory, and when that was.
        self._shortage = (0, -_CAUTION_SECONDS)
        if limit:
            with load_cupy().cuda.Device(gpu.index):
                self._pool.set_limit(size=limit)

    def free_memory(self) -> int:
        with load_cupy().cuda.Device(self._gpu.index) as device:
            return int(device.mem_info[0] + self._pool.free_bytes())

    def allocate(self, description: Description) -> Block | None:
        """Return an array that outlives its pass, or None if the card has no room for it."""
        cupy = load_cupy()
        try:
            with cupy.cuda.Device(self._gpu.index), cupy.cuda.using_allocator(self._pool.malloc):
                return cupy.empty(description.shape, description.dtype)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            return None

    def run(self, work: BlockWork, region: Box, plan: Plan) -> list[Findings]:
        """Run a region, in parts if need be."""
        made = () if isinstance(work.chain.step, Reduction) else (work.chain.description,)
        for one in *(source.description for source in work.chain.sources), *made:
            if not gpu_can_hold(one.dtype):
                raise DTypeError(f"a GPU cannot hold {one.dtype}; use --device cpu")
        deadline = None
        while True:
            size, when = self._shortage
            is_short = plan.memory >= size and time.monotonic() < when + _CAUTION_SECONDS
            if is_short and (smaller := _smaller_plan(work.chain, region)):
                return self._run_parts(work, region, smaller)
            findings = work.chain.new_findings()
            try:
                with self._lane() as lane:
                    lane.run(work, region, findings)
                return findings
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if deadline and time.monotonic() > deadline:
                    raise DeviceError(
                        f"the GPU has no memory left for a block of {format_bytes(plan.memory)} "
                        f"({first_line(error)}); wait for other processes, or use --device cpu"
                    ) from error
            # Only now has the failed attempt let go of its arrays.
            self._pool.free_all_blocks()
            self._shortage = (plan.memory, time.monotonic())
            deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
            time.sleep(0.02)

    def _run_parts(self, work: BlockWork, region: Box, plan: Plan) -> list[Findings]:
        step = work.chain.step
        totals = work.chain.new_findings()
        partials = []
        gathering = work._replace(deliver=lambda _, partial: partials.append(partial))
        for part in tiles(region, plan.block):
            add_findings(
                totals, self.run(gathering if isinstance(step, Reduction) else work, part, plan)
            )
        if isinstance(step, Reduction):
            work.deliver(region, reduce(step.merge, partials))
        return totals

    def trim(self, keep: int) -> None:
        """Shrink the pool, which files of many sizes would leave hoarding blocks of each."""
        with load_cupy().cuda.Device(self._gpu.index):
            if self._pool.total_bytes() > keep:
                self._pool.free_all_blocks()

    @contextmanager
    def _lane(self) -> Iterator[GpuLane]:
        with load_cupy().cuda.Device(self._gpu.index):
            try:
                lane = self._idle.pop()
            except IndexError:
                lane = GpuLane(self._gpu, self._pool, self._piece_bytes)
            lane.piece_bytes = self._piece_bytes
            try:
                yield lane
            finally:
                self._idle.append(lane)


def _smaller_plan(chain: Chain, region: Box) -> Plan | None:
    """Plan blocks that take clearly less memory, unless they would be nearly all halo."""
    # Only partial results for the same part of the output can be merged.
    kept = chain.step.kept if isinstance(chain.step, Reduction) else ()
    planner = Planner(chain, True, tuple(len(s) if a in kept else 1 for a, s in enumerate(region)))
    plans = planner.halvings(shape_of(region))
    enough = next(plans).memory * 0.7
    smaller = next((plan for plan in plans if plan.memory <= enough), None)
    return smaller if smaller and smaller.work <= planner.tolerable_work else None

"""The threads that run blocks, and the memory that they share."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait

from voxwave.core.budget import Budget
from voxwave.core.errors import DeviceError
from voxwave.core.host import cores, free_memory
from voxwave.core.regions import Box, size_of, tiles, whole
from voxwave.core.step import Counts
from voxwave.core.units import format_bytes
from voxwave.cuda.runtime import Gpu
from voxwave.engine.gpu_lanes import GpuLanes
from voxwave.engine.lanes import Route, run_on_cpu
from voxwave.engine.pipeline import Pipeline
from voxwave.engine.planning import Plan, Planner
from voxwave.formats.base import Source
from voxwave.formats.cache import SegmentCache

#: Working memory without ``--memory``. With Python, its libraries and the CUDA context,
#: the process then stays under 1.5 GiB.
DEFAULT_MEMORY = 2**30
# Blocks that are nearly all halo may fit, but a refusal serves the user better than that wait.
_HOPELESS_OVERHEAD, _HOPELESS_NANOSECONDS = 1000, 120e9
_SLOW_NANOSECONDS = 10e9
_STAGING_BYTES = 2**23
# Buffers and strips of up to this size are not held against a tiny --memory.
_NEGLIGIBLE_BYTES = 2**23


class Cancelled(Exception):
    """The run was stopped from outside."""


class Workers:
    """Shared by all files of a batch, so that ``memory`` bounds them together."""

    def __init__(self, gpu: Gpu | None, memory: int | None) -> None:
        self.gpu, self._limit = gpu, memory
        self.count = min(max(cores() + 1, 3), 6)
        total = memory or min(DEFAULT_MEMORY, free_memory() // 2)
        self.cache = SegmentCache(max(total // 4, _NEGLIGIBLE_BYTES))
        self._budget = Budget(total * 3 // 4)
        self._threads = ThreadPoolExecutor(self.count, thread_name_prefix="voxwave-lane")
        self._cancelled = threading.Event()
        staging = max(min(_STAGING_BYTES, total // 8 // self.count), 4096)
        self._gpu_lanes = gpu and GpuLanes(gpu, staging, memory and max(memory, _NEGLIGIBLE_BYTES))

    def plan(self, source: Source, pipeline: Pipeline) -> Plan:
        """The blocks for one input, or a refusal that gives the memory it needs."""
        if not pipeline.output.size:
            return Plan(pipeline.output.shape, 0, 0, 0.0)
        decoding = 3 * source.grain_bytes
        if source.grain_bytes > _NEGLIGIBLE_BYTES and decoding > (self._limit or free_memory()):
            raise self._refusal(decoding, "to decode one strip or tile of this file")
        gpu_lanes = None if pipeline.on_host else self._gpu_lanes
        planner = Planner(pipeline, source.grain, gpu_lanes is not None)
        budget = self._budget.capacity
        plan = planner.best(budget, self.count)
        if plan.memory <= budget and plan.work <= planner.tolerable_work:
            return plan
        if not self._limit:
            free = gpu_lanes.free_memory() if gpu_lanes else free_memory()
            budget = max(budget, free * 3 // 4)
            plan = planner.best(budget, 1)
        plans = planner.halvings(pipeline.output.shape)
        enough = min(p.memory for p in plans if p.work <= planner.tolerable_work) * 4 // 3 + 2
        endless = plan.work > max(_HOPELESS_OVERHEAD * planner.uncut.work, _HOPELESS_NANOSECONDS)
        if plan.memory > budget or endless:
            raise self._refusal(enough, "for a block with its halo")
        if plan.work > max(planner.tolerable_work, _SLOW_NANOSECONDS):
            advice = (
                "the blocks that fit are mostly halo, so this will be slow; "
                f"--memory {format_bytes(enough)} or more is much quicker"
            )
            return plan._replace(advice=advice)
        return plan

    def run(self, route: Route, plan: Plan, advance: Callable[[int], None]) -> list[Counts]:
        """Run every block. ``advance`` hears how many output samples each has finished."""
        regions = tiles(whole(route.pipeline.output.shape), plan.block)
        totals, lock, failed = route.pipeline.new_counts(), threading.Lock(), threading.Event()

        # More lanes than the cache has room for would keep evicting each other's strips.
        cache_share = self._budget.capacity * route.source.grain_bytes // self.cache.capacity
        claim = max(plan.memory, cache_share, 1)

        def drain() -> None:
            while not failed.is_set():
                with lock:
                    region = next(regions, None)
                if region is None:
                    return
                try:
                    with self._budget.claim(claim):
                        for part, counts in self._run_block(route, region, plan):
                            with lock:
                                for total, count in zip(totals, counts, strict=True):
                                    total.update(count)
                                advance(size_of(part))
                except BaseException:
                    failed.set()
                    raise

        # A lane that could only wait for memory is better spent on another file.
        lanes = min(self.count, plan.blocks, max(1, self._budget.capacity // claim))
        futures = [self._threads.submit(drain) for _ in range(lanes)]
        wait(futures)
        if self._gpu_lanes:
            self._gpu_lanes.trim(2 * self._budget.capacity)
        for future in futures:
            future.result()
        return totals

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _run_block(
        self, route: Route, region: Box, plan: Plan
    ) -> Iterable[tuple[Box, list[Counts]]]:
        if self._cancelled.is_set():
            raise Cancelled
        if self._gpu_lanes and not route.pipeline.on_host:
            return self._gpu_lanes.run(route, region, plan)
        counts = route.pipeline.new_counts()
        run_on_cpu(route, region, counts)
        return [(region, counts)]

    def _refusal(self, needed: int, purpose: str) -> DeviceError:
        amount = format_bytes(needed)
        remedy = f"give --memory {amount} or more" if self._limit else "that much is not free"
        return DeviceError(f"this job needs {amount} of memory {purpose}; {remedy}")

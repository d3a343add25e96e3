"""The threads that run blocks, and the memory that they share."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from voxwave.core.budget import Budget
from voxwave.core.errors import DeviceError
from voxwave.core.host import cores, free_memory
from voxwave.core.regions import Box, shape_of, size_of, tiles, whole
from voxwave.core.step import Counts
from voxwave.core.units import format_bytes
from voxwave.cuda.runtime import Gpu, first_line, is_out_of_memory, load_cupy
from voxwave.engine.lanes import CpuLane, GpuLane, Route
from voxwave.engine.pipeline import Pipeline
from voxwave.engine.planning import Plan, Planner
from voxwave.formats.base import Source
from voxwave.formats.cache import SegmentCache

#: Working memory without ``--memory``. With Python, its libraries and the CUDA context,
#: the process then stays under 1.5 GiB.
DEFAULT_MEMORY = 2**30
# Without --memory, a plan this many times dearer than one block would be asks for more.
_TOLERABLE_OVERHEAD = 8
# Blocks that are nearly all halo may fit, but a refusal serves the user better than that wait.
_HOPELESS_OVERHEAD, _HOPELESS_NANOSECONDS = 1000, 120e9
_STAGING_BYTES = 2**23
# Buffers and strips of up to this size are not held against a tiny --memory.
_NEGLIGIBLE_BYTES = 2**23
# When the GPU runs short, blocks shrink down to this; then they wait for memory to come free.
_SMALLEST_GPU_BLOCK = 2**20
_GPU_PATIENCE_SECONDS = 10.0


class Cancelled(Exception):
    """The run was stopped from outside."""


class Workers:
    """Shared by all files of a batch, so that ``memory`` bounds them together."""

    def __init__(self, gpu: Gpu | None, memory: int | None) -> None:
        self.gpu, self._limit = gpu, memory
        self.count = min(max(cores() + 1, 3), 6)
        total = memory or min(DEFAULT_MEMORY, free_memory() // 2)
        self.cache = SegmentCache(max(total // 4, _NEGLIGIBLE_BYTES))
        self._staging_bytes = max(min(_STAGING_BYTES, total // 8 // self.count), 4096)
        self._budget = Budget(total * 3 // 4)
        self._threads = ThreadPoolExecutor(self.count, thread_name_prefix="voxwave-lane")
        self._local = threading.local()
        self._cancelled = threading.Event()
        #: The most memory that a block has been able to get on the GPU, once one has failed.
        self._gpu_ceiling: int | None = None
        if gpu:
            self._pool = load_cupy().cuda.MemoryPool()
            if memory:
                with load_cupy().cuda.Device(gpu.index):
                    self._pool.set_limit(size=max(memory, _NEGLIGIBLE_BYTES))

    def plan(self, source: Source, pipeline: Pipeline) -> Plan:
        """The blocks for one input, or a refusal that gives the memory it needs."""
        if not pipeline.output.size:
            return Plan(pipeline.output.shape, 0, 0, 0.0)
        decoding = 3 * source.grain_bytes
        if source.grain_bytes > _NEGLIGIBLE_BYTES and decoding > (self._limit or free_memory()):
            raise self._refusal(decoding, "to decode one strip or tile of this file")
        planner = Planner(pipeline, source.grain, self.gpu is not None)
        budget = self._budget.capacity
        plan = planner.best(budget, self.count)
        tolerable = _TOLERABLE_OVERHEAD * planner.uncut.work + 1e9
        if plan.memory <= budget and plan.work <= tolerable:
            return plan
        if not self._limit:
            budget = max(budget, self._free_memory() * 3 // 4)
            plan = planner.best(budget, 1)
        endless = plan.work > max(_HOPELESS_OVERHEAD * planner.uncut.work, _HOPELESS_NANOSECONDS)
        if plan.memory > budget or endless:
            plans = planner.halvings(pipeline.output.shape)
            useful = [p.memory for p in plans if p.work <= tolerable]
            raise self._refusal(min(useful) * 4 // 3 + 2, "for a block with its halo")
        return plan

    def run(self, route: Route, plan: Plan, advance: Callable[[int], None]) -> list[Counts]:
        """Run every block. ``advance`` hears how many output samples each has finished."""
        regions = tiles(whole(route.pipeline.output.shape), plan.block)
        totals, lock, failed = route.pipeline.new_counts(), threading.Lock(), threading.Event()

        def done(region: Box, counts: list[Counts]) -> None:
            with lock:
                for total, part in zip(totals, counts, strict=True):
                    total.update(part)
            advance(size_of(region))

        def drain() -> None:
            while not failed.is_set():
                with lock:
                    region = next(regions, None)
                if region is None:
                    return
                try:
                    with self._budget.claim(plan.memory):
                        self._run_block(route, region, plan.memory, done)
                except BaseException:
                    failed.set()
                    raise

        # A lane that could only wait for memory is better spent on another file.
        lanes = min(self.count, plan.blocks, max(1, self._budget.capacity // max(plan.memory, 1)))
        futures = [self._threads.submit(drain) for _ in range(lanes)]
        wait(futures)
        for future in futures:
            future.result()
        return totals

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _run_block(
        self, route: Route, region: Box, memory: int, done: Callable[[Box, list[Counts]], None]
    ) -> None:
        deadline = time.monotonic() + _GPU_PATIENCE_SECONDS
        while not self._cancelled.is_set():
            if smaller := self._shrunk(route, region, memory):
                for part in tiles(region, smaller.block):
                    self._run_block(route, part, smaller.memory, done)
                return
            try:
                counts = route.pipeline.new_counts()
                self._lane().run(route, region, counts)
                done(region, counts)
                return
            except Exception as error:
                if not (self.gpu and is_out_of_memory(error)):
                    raise
                if time.monotonic() > deadline:
                    raise DeviceError(
                        f"the GPU has no memory left for a block of {format_bytes(memory)} "
                        f"({first_line(error)}); wait for other processes, or use --device cpu"
                    ) from error
            # Only now has the failed attempt let go of its arrays.
            self._pool.free_all_blocks()
            self._gpu_ceiling = max(
                min(self._gpu_ceiling or memory, memory // 2), _SMALLEST_GPU_BLOCK
            )
            time.sleep(0.02)
        raise Cancelled

    def _shrunk(self, route: Route, region: Box, memory: int) -> Plan | None:
        """Smaller blocks for this region, if the GPU has run short and smaller ones would help."""
        if self._gpu_ceiling is None or memory <= self._gpu_ceiling:
            return None
        plans = Planner(route.pipeline, route.source.grain, True).halvings(shape_of(region))
        first = next(plans)
        return next((plan for plan in plans if plan.memory <= first.memory * 0.7), None)

    def _lane(self) -> CpuLane | GpuLane:
        if not self.gpu:
            return CpuLane()
        if not hasattr(self._local, "lane"):
            self._local.lane = GpuLane(self.gpu, self._pool, self._staging_bytes)
        lane: GpuLane = self._local.lane
        return lane

    def _free_memory(self) -> int:
        return (
            int(load_cupy().cuda.Device(self.gpu.index).mem_info[0]) if self.gpu else free_memory()
        )

    def _refusal(self, needed: int, purpose: str) -> DeviceError:
        amount = format_bytes(needed)
        remedy = f"give --memory {amount} or more" if self._limit else "that much is not free"
        return DeviceError(f"this job needs {amount} of memory {purpose}; {remedy}")

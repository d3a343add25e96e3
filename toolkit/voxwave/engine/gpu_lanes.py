"""The lanes of one GPU: their memory pool, and carrying on when the card runs short."""

import threading
import time
from collections.abc import Iterator

from voxwave.core.errors import DeviceError, DTypeError
from voxwave.core.regions import Box, shape_of, tiles
from voxwave.core.step import Counts
from voxwave.core.units import format_bytes
from voxwave.cuda.runtime import Gpu, can_hold, first_line, is_out_of_memory, load_cupy
from voxwave.engine.lanes import GpuLane, Route
from voxwave.engine.planning import Plan, Planner

# A block that is as small as makes sense waits this long for memory to come free.
_PATIENCE_SECONDS = 10.0
# After this long without a shortage, blocks of the planned size are tried again.
_CAUTION_SECONDS = 1.0


class GpuLanes:
    def __init__(self, gpu: Gpu, staging_bytes: int, limit: int | None) -> None:
        self._gpu, self._staging_bytes = gpu, staging_bytes
        self._pool = load_cupy().cuda.MemoryPool()
        self._local = threading.local()
        #: The size of the last block that found no memory, and when that was.
        self._shortage = (0, -_CAUTION_SECONDS)
        if limit:
            with load_cupy().cuda.Device(gpu.index):
                self._pool.set_limit(size=limit)

    def free_memory(self) -> int:
        with load_cupy().cuda.Device(self._gpu.index) as device:
            return int(device.mem_info[0])

    def run(self, route: Route, region: Box, plan: Plan) -> Iterator[tuple[Box, list[Counts]]]:
        """Run a region, in parts if need be, and give each part's counts."""
        for dtype in route.pipeline.source.dtype, route.pipeline.output.dtype:
            if not can_hold(dtype):
                raise DTypeError(f"a GPU cannot hold {dtype}; use --device cpu")
        deadline = None
        while True:
            size, when = self._shortage
            is_short = plan.memory >= size and time.monotonic() < when + _CAUTION_SECONDS
            if is_short and (smaller := _smaller_plan(route, region)):
                for part in tiles(region, smaller.block):
                    yield from self.run(route, part, smaller)
                return
            counts = route.pipeline.new_counts()
            try:
                self._lane().run(route, region, counts)
                break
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
        yield region, counts

    def trim(self, keep: int) -> None:
        """Files of many sizes would otherwise leave the pool hoarding blocks of each."""
        with load_cupy().cuda.Device(self._gpu.index):
            if self._pool.total_bytes() > keep:
                self._pool.free_all_blocks()

    def _lane(self) -> GpuLane:
        if not hasattr(self._local, "lane"):
            self._local.lane = GpuLane(self._gpu, self._pool, self._staging_bytes)
        lane: GpuLane = self._local.lane
        return lane


def _smaller_plan(route: Route, region: Box) -> Plan | None:
    """Blocks that take clearly less memory, unless they would be nearly all halo."""
    planner = Planner(route.pipeline, route.source.grain, gpu=True)
    plans = planner.halvings(shape_of(region))
    enough = next(plans).memory * 0.7
    smaller = next((plan for plan in plans if plan.memory <= enough), None)
    return smaller if smaller and smaller.work <= planner.tolerable_work else None

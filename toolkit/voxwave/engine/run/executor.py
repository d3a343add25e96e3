"""What runs the blocks of a batch: the contract, and the lanes of this machine."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from voxwave.core.chain import Chain
from voxwave.core.dtypes import gpu_can_hold
from voxwave.core.regions import Box, size_of
from voxwave.core.step import Findings, add_findings
from voxwave.cuda.runtime import Gpu
from voxwave.engine.plan.blocks import Plan
from voxwave.engine.plan.kept import Kept, Room
from voxwave.engine.plan.memory import NEGLIGIBLE_BYTES, USUAL_LANES, Allowance, cache_bytes
from voxwave.engine.run.file_run import FileRun
from voxwave.engine.run.gpu_lanes import GpuLanes
from voxwave.engine.run.lanes import PIECE_BYTES, BlockWork, run_on_cpu
from voxwave.io.sink import Sink
from voxwave.system.budget import Budget
from voxwave.system.host import processor_name
from voxwave.system.session import cores, current_session

T = TypeVar("T")
# More would mostly wait for Python's lock.
_MOST_FILES = 6


class Cancelled(Exception):
    """The run was stopped from outside."""


class Executor(ABC):
    allowance: Allowance
    #: How many inputs are under way together.
    files_at_once: int
    #: Whether sinks are written in other processes, so that this one never sees the blocks.
    is_remote = False
    #: The GPU that this process computes on.
    gpu: Gpu | None = None

    def rooms(self, chain: Chain) -> Sequence[Room]:
        """Return the memories that a chain's result can be kept in, the best first."""
        return ()

    def device(self, chain: Chain | None = None) -> tuple[str, str]:
        """Return the device's kind and its name."""
        return "cpu", processor_name()

    def run_file(self, run: FileRun) -> None:
        """Take an input along the route, in this process or in another."""
        run.process()

    def dismiss(self) -> None:  # noqa: B027
        """Hear that no more inputs will come."""

    @abstractmethod
    def run_blocks(self, run: FileRun, chain: Chain, plan: Plan, sink: Sink) -> list[Findings]:
        """Write each block to the sink, or for a reduction each partial result."""


def in_turns(
    threads: ThreadPoolExecutor, count: int, items: Iterable[T], handle: Callable[[T], None]
) -> None:
    """Have so many threads each take the next item, until none is left or one has failed."""
    remaining = iter(items)
    lock = threading.Lock()
    failed = threading.Event()

    def drain() -> None:
        try:
            while not failed.is_set():
                with lock:
                    item = next(remaining, None)
                if item is None:
                    return
                handle(item)
        except BaseException:
            failed.set()
            raise

    if count == 1:  # changing threads takes as long as a small block
        return drain()
    futures = [threads.submit(drain) for _ in range(count)]
    wait(futures)
    for future in futures:
        future.result()
    return None


class LocalExecutor(Executor):
    """Its lanes serve all files of a batch, so that ``memory`` bounds them together."""

    def __init__(
        self,
        gpu: Gpu | None,
        memory: int | None,
        lanes: int | None = None,
        sharers: int = 1,
        is_batch: bool = False,
    ) -> None:
        """``sharers`` and ``is_batch`` are those of its ``Allowance``."""
        self.gpu = gpu
        self._gpu_lanes = None
        self.files_at_once = lanes or min(max(cores() + 1, USUAL_LANES), _MOST_FILES)
        lanes = lanes or USUAL_LANES
        self.allowance = Allowance(memory, lanes, None, sharers, is_batch)
        self._cached_bytes = cache_bytes(memory) * 2 // 3
        self._threads = current_session().threads(lanes, "lane")
        self._gpu_room = None
        if gpu:
            share = Allowance(memory, lanes).total // 4 // (self.files_at_once + cores())
            piece = max(min(PIECE_BYTES, share), 4096)
            self._gpu_lanes = GpuLanes(gpu, piece, memory and max(memory, NEGLIGIBLE_BYTES))
            self.allowance = replace(self.allowance, gpu_memory=self._gpu_lanes.free_memory)
            self._gpu_room = Room(self.allowance.for_keeping(True), self._gpu_lanes.allocate)
        self._host_room = Room(
            self.allowance.for_keeping(False), lambda of: np.empty(of.shape, of.dtype)
        )
        #: For the blocks on the host, and for those on the GPU.
        self._budgets = [Budget(self.allowance.for_blocks(on_gpu)) for on_gpu in (False, True)]

    def device(self, chain: Chain | None = None) -> tuple[str, str]:
        if self.gpu and not (chain and chain.on_host):
            return "gpu", self.gpu.name
        return super().device()

    def rooms(self, chain: Chain) -> Sequence[Room]:
        ends_on_host = chain.on_host or chain.reduces or not gpu_can_hold(chain.description.dtype)
        if self._gpu_room and not ends_on_host:
            return self._gpu_room, self._host_room
        return (self._host_room,)

    def run_blocks(self, run: FileRun, chain: Chain, plan: Plan, sink: Sink) -> list[Findings]:
        def deliver(box: Box, data: Any) -> None:
            with run.stopwatch.timing("write"):
                sink.write(box, data)

        work = BlockWork(chain, deliver, run.stopwatch, plan.grain, sink.is_parallel)
        if isinstance(sink, Kept) and sink.is_on(self.allowance.uses_gpu(chain)):
            work = work._replace(kept=sink)
        return self.run_regions(work, plan, chain.step.regions(plan.block), run.advance)

    def run_regions(
        self, work: BlockWork, plan: Plan, regions: Iterable[Box], advance: Callable[[int], None]
    ) -> list[Findings]:
        """Run the regions. ``advance`` hears how many samples each block has finished."""
        chain = work.chain
        budget = self._budgets[self.allowance.uses_gpu(work.chain)]
        capacity = budget.capacity
        totals = chain.new_findings()
        lock = threading.Lock()
        gpu = None if chain.on_host else self.gpu
        for step, findings in zip(chain.steps, totals, strict=True):
            findings.report = step.report(gpu.index if gpu else None)
        # More lanes than the cache has room for would keep evicting each other's strips.
        grain_bytes = sum(source.grain_bytes for source in chain.sources)
        claim = max(plan.memory, capacity * grain_bytes // self._cached_bytes, 1)

        def run_block(region: Box) -> None:
            with budget.claim(claim):
                if current_session().cancelled.is_set():
                    raise Cancelled
                if gpu and self._gpu_lanes:
                    findings = self._gpu_lanes.run(work, region, plan)
                else:
                    findings = chain.new_findings()
                    run_on_cpu(work, region, findings)
            with lock:
                add_findings(totals, findings)
                advance(size_of(region))

        # A lane that could only wait for memory is better spent on another file.
        lanes = min(self.allowance.lanes, plan.blocks, max(1, capacity // claim))
        try:
            in_turns(self._threads, lanes, regions, run_block)
        finally:
            if self._gpu_lanes:
                self._gpu_lanes.trim(2 * capacity)
        return totals

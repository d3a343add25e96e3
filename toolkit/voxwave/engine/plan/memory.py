"""The memory that a run may take, and the blocks that fit it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from voxwave.core.chain import Chain
from voxwave.core.errors import DeviceError
from voxwave.core.inputs import Input
from voxwave.core.regions import Shape
from voxwave.core.step import Reduction
from voxwave.core.units import format_bytes
from voxwave.engine.plan.blocks import Plan, Planner
from voxwave.system.host import free_memory

#: Working memory without ``--memory``. With Python, its libraries and the CUDA context,
#: the process then stays under 1.5 GiB.
DEFAULT_MEMORY = 2**30
_MOST_GPU_BYTES = 2**33
#: Buffers and strips of up to this size are not held against a tiny --memory.
NEGLIGIBLE_BYTES = 2**23
#: One lane reads, one computes and one writes. Free cores help each.
USUAL_LANES = 3
# Blocks that are nearly all halo may fit, but a refusal serves the user better than that wait.
_HOPELESS_OVERHEAD = 1000
_HOPELESS_NANOSECONDS = 120e9
_SLOW_NANOSECONDS = 10e9


class TooLittleMemory(DeviceError):
    """A job was refused, and would go further with the ``needed`` bytes."""

    def __init__(self, needed: int, purpose: str, has_limit: bool, other_remedy: str = "") -> None:
        amount = format_bytes(needed)
        remedy = f"give --memory {amount} or more" if has_limit else "that much is not free"
        super().__init__(f"this job needs {amount} of memory {purpose}; {remedy}{other_remedy}")
        self.needed = needed
        self.purpose = purpose
        self.other_remedy = other_remedy


@dataclass(frozen=True)
class Allowance:
    #: ``--memory``.
    limit: int | None
    #: How many blocks can be under way at once.
    lanes: int
    #: Tells the free memory of the GPU, if the blocks go to one.
    gpu_memory: Callable[[], int] | None = None
    #: How many processes have this memory together.
    sharers: int = 1
    #: Whether several inputs are under way together.
    is_batch: bool = False

    @cached_property
    def total(self) -> int:
        return self.limit or min(DEFAULT_MEMORY, free_memory() // 2) // self.sharers

    @cached_property
    def _on_gpu(self) -> int:
        """Blocks on a GPU take no memory of the host, and larger ones have less halo."""
        if self.limit or not self.gpu_memory:
            return self.for_blocks(False)
        free = self.gpu_memory() // self.sharers
        return max(min(free // 8, _MOST_GPU_BYTES), min(DEFAULT_MEMORY * 3 // 4, free // 2))

    def for_keeping(self, gpu: bool) -> int:
        """Return the memory for results that later passes read."""
        if gpu and self.gpu_memory and not self.limit:
            return (self.gpu_memory() // self.sharers - self._on_gpu) // 2
        if self.limit:  # blocks take three quarters, and the host's cache may take the rest
            return self.limit // (4 if gpu else 8)
        return self.total // (2 if self.gpu_memory else 4)

    def block(self, chain: Chain) -> Shape | None:
        """Return the shape of a chain's blocks, or None if they would strain the host's memory.

        A GPU's free memory is there to be used, where that saves a pass.
        """
        try:
            plan = self.plan(chain)
        except DeviceError:
            return None
        is_at_ease = self.uses_gpu(chain) or plan.memory <= self.for_blocks(False)
        return plan.block if is_at_ease else None

    def fits(self, chain: Chain) -> bool:
        try:
            self.plan(chain)
        except DeviceError:
            return False
        return True

    def for_blocks(self, gpu: bool) -> int:
        """Return the memory for blocks. The rest is for decoded strips and chunks."""
        return self._on_gpu if gpu else self.total * 3 // 4

    def uses_gpu(self, chain: Chain) -> bool:
        return self.gpu_memory is not None and not chain.on_host

    def plan(
        self,
        chain: Chain,
        grain: Shape | None = None,
        may_shrink: bool = True,
        is_kept: bool = False,
    ) -> Plan:
        """Return the blocks for a chain, or raise with the memory that it needs.

        They are multiples of the output's ``grain``, which gives way to the memory if it may.
        Without one, they line up with the input's chunks where that fits.
        """
        domain = chain.step.domain
        gpu = self.uses_gpu(chain)
        if 0 in domain:
            return Plan(domain, 0, 0, 0.0, grain=grain)
        if self.limit and not chain.obeys_memory_limit:
            return replace(self, limit=None).plan(chain, grain, may_shrink, is_kept)
        if grain and isinstance(chain.step, Reduction):  # its blocks are no parts of the output
            return self.plan(chain)._replace(grain=grain)
        largest = max(source.grain_bytes for source in chain.sources)
        if largest > NEGLIGIBLE_BYTES and 3 * largest > (self.limit or free_memory()):
            raise self._refusal(3 * largest, "to decode one strip, tile or chunk of this input")

        def planner(unit: Shape | None) -> Planner:
            return Planner(chain, gpu, unit, grain is not None, is_kept)

        unit = grain or chunks_like(chain.sources[0], domain)
        if plan := self._within_budget(planner(unit), gpu):
            return plan._replace(grain=grain)
        if grain and not may_shrink:
            return self._stretched(planner(grain), gpu, "; or give smaller --chunks")._replace(
                grain=grain
            )
        plan = self._within_budget(planner(None), gpu) or self._stretched(planner(None), gpu)
        if grain is None:
            return plan
        grain = tuple(map(min, grain, plan.block))
        block = tuple(
            part if part >= full else part // size * size
            for part, size, full in zip(plan.block, grain, domain, strict=True)
        )
        return planner(grain).plan(block)._replace(warning=plan.warning, grain=grain)

    def _within_budget(self, planner: Planner, gpu: bool) -> Plan | None:
        plan = planner.best(self.for_blocks(gpu), self.lanes, self.is_batch)
        is_good = plan.memory <= self.for_blocks(gpu) and plan.work <= planner.tolerable_work
        return plan if is_good else None

    def _stretched(self, planner: Planner, gpu: bool, remedy: str = "") -> Plan:
        """Plan with more memory than usual if there is no limit, and with more work if need be."""
        budget = self.for_blocks(gpu)
        lanes = self.lanes
        if not self.limit:
            free = self.gpu_memory() // self.sharers if gpu and self.gpu_memory else free_memory()
            budget = max(budget, free * 3 // 4)
            lanes = 1
        plan = planner.best(budget, lanes)
        plans = planner.halvings(planner.uncut.block)
        enough = min(p.memory for p in plans if p.work <= planner.tolerable_work) * 4 // 3 + 2
        endless = plan.work > max(_HOPELESS_OVERHEAD * planner.uncut.work, _HOPELESS_NANOSECONDS)
        if plan.memory > budget or endless:
            raise self._refusal(enough, "for a block with its halo", remedy)
        if plan.work > max(planner.tolerable_work, _SLOW_NANOSECONDS):
            warning = (
                "the blocks that fit are mostly halo, so this will be slow; "
                f"--memory {format_bytes(enough)} or more is much quicker"
            )
            return plan._replace(warning=warning)
        return plan

    def _refusal(self, needed: int, purpose: str, other_remedy: str = "") -> TooLittleMemory:
        return TooLittleMemory(needed, purpose, self.limit is not None, other_remedy)


def chunks_like(source: Input, shape: Shape) -> Shape | None:
    return source.chunks if source.description.shape == shape else None


def cache_bytes(limit: int | None) -> int:
    """Return the memory for decoded strips and chunks."""
    return max(Allowance(limit, 1).total // 4, NEGLIGIBLE_BYTES)

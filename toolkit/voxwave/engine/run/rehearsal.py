"""Going through a job's passes without its data, to learn early what all of them will need.

Only the first block of each pass is made, from zeros, and only to compile its kernels.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.binding import bind_chain
from voxwave.core.blocks import Block
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.evaluation import compute
from voxwave.core.inputs import HostArray, Input, Operand
from voxwave.core.passes import PassRunner, Round, prepared
from voxwave.core.regions import Box, Selection, Shape, joined_shape, whole
from voxwave.core.step import Findings, Reduction, Step
from voxwave.core.units import format_bytes, parse_bytes
from voxwave.cuda.kernels import compiling_ahead
from voxwave.cuda.runtime import Gpu, load_cupy
from voxwave.engine.plan.blocks import Plan
from voxwave.engine.plan.memory import Allowance, TooLittleMemory
from voxwave.system.session import current_session

#: Plans the pass that writes an output: a side result by its name, or for None the main one.
PlanOutput = Callable[[Allowance, Hashable, Chain], Plan]
_MOST_ATTEMPTS = 12


class _Blank(Input):
    def __init__(self, description: Description) -> None:
        self.description = description
        self.grain = (1,) * len(description.shape)

    def read(self, box: Box, out: HostArray) -> None:
        out[...] = 0


class _Rehearsal(PassRunner):
    def __init__(self, allowance: Allowance, plan_output: PlanOutput, computes: bool) -> None:
        self._allowance = allowance
        self._plan_output = plan_output
        self._computes = computes
        self.is_sizing = not computes

    def run(self, bound: Chain) -> None:
        self.give(None, prepared(bound, self))

    def block(self, chain: Chain) -> Shape | None:
        return self._allowance.block(chain)

    def fits(self, chain: Chain) -> bool:
        return self._allowance.fits(chain)

    def reduce(self, chain: Chain) -> Any:
        step = chain.step
        description = chain.description
        partial = self._first_block(chain, self._allowance.plan(chain))
        if isinstance(step, Reduction) and partial is not None and not step.kept:
            with suppress(Exception):  # one block may be too little for it
                return step.finish(partial, whole(description.shape), Findings())
        return np.broadcast_to(np.zeros((), description.dtype), description.shape)

    def keep(self, chain: Chain) -> Input:
        self._first_block(chain, self._allowance.plan(chain))
        return _Blank(chain.description)

    def is_worth_keeping(self, node: Node) -> bool:
        return False  # which takes the most memory

    def give(self, name: Hashable, chain: Chain) -> None:
        self._first_block(chain, self._plan_output(self._allowance, name, chain))

    def checkpoint(self, loop: object, reached: Round) -> Round:
        return reached._replace(is_last=reached.number > 0)

    def _first_block(self, chain: Chain, plan: Plan) -> Any:
        if not self._computes or not plan.blocks or chain.on_host:
            return None
        region = next(iter(chain.step.regions(plan.block)))
        with suppress(Exception):  # a step may not bear zeros, and then compiles in its turn
            return compute(chain, region, _zeros, chain.new_findings())
        return None


def _zeros(source: Input, selection: Selection | None) -> Block:
    shape = source.description.shape if selection is None else joined_shape(selection)
    return load_cupy().zeros(shape, source.description.dtype)


def enough_memory(
    refusal: TooLittleMemory, bound: Chain, allowance: Allowance, plan_output: PlanOutput
) -> TooLittleMemory:
    """Return the refusal with an amount that the job's other passes can do with too."""
    for _ in range(_MOST_ATTEMPTS):
        limit = parse_bytes(format_bytes(refusal.needed))
        try:
            _Rehearsal(replace(allowance, limit=limit), plan_output, computes=False).run(bound)
        except TooLittleMemory as later:
            needed = max(later.needed, limit * 9 // 8)
            refusal = TooLittleMemory(needed, later.purpose, True, later.other_remedy)
            continue
        except Exception:  # the passes that follow depend on the data
            pass
        break
    return refusal


def compile_kernels(
    steps: Sequence[Step],
    source: Input,
    opened: Callable[[Operand], Input],
    allowance: Allowance,
    plan_output: PlanOutput,
    gpu: Gpu,
) -> None:
    """Start compiling, side by side, the kernels that a job will launch."""
    cupy = load_cupy()
    session = current_session()
    pool = cupy.cuda.MemoryPool()

    def zeroed(size: int) -> Any:
        # No kernel runs, so this is what steps find as their results.
        memory = pool.malloc(size)
        memory.memset_async(0, size)
        return memory

    def rehearse() -> None:
        # Steps and matrices keep what their kernels have worked out, so these must be thrown away.
        bound = bind_chain(steps, source, opened)
        if any(one.matrix for one in bound.sources):
            return
        with cupy.cuda.Device(gpu.index), cupy.cuda.Stream(non_blocking=True) as stream:
            with cupy.cuda.using_allocator(zeroed), compiling_ahead():
                _Rehearsal(allowance, plan_output, computes=True).run(bound)
            stream.synchronize()

    # The caller is within a step, whose stream and counters belong to its thread.
    session.threads(1, "rehearsal").submit(rehearse).exception()
    with cupy.cuda.Device(gpu.index):
        pool.free_all_blocks()

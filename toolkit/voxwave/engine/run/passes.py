"""The passes of one input: each is planned, run in blocks, and its result held or kept."""

import os
import weakref
from collections.abc import Hashable
from typing import Any, TypeVar

from voxwave.core.chain import Chain, Node, as_chain
from voxwave.core.inputs import HeldArray, Input
from voxwave.core.passes import PassRunner, Round
from voxwave.core.regions import Shape, shape_of, whole
from voxwave.core.step import Reduction
from voxwave.engine.plan.memory import NEGLIGIBLE_BYTES
from voxwave.engine.run.executor import Executor
from voxwave.engine.run.file_run import FileRun
from voxwave.engine.run.merging import Gathered
from voxwave.io.publish.scratch import Scratch

T = TypeVar("T")
# Writing a byte to scratch and reading it again, on the planner's scale and with a margin.
_SCRATCH_NANOSECONDS = 1.5


class FilePasses(PassRunner):
    def __init__(self, run: FileRun, executor: Executor) -> None:
        self._run = run
        self._executor = executor
        self._allowance = executor.allowance
        #: Where the answers of each loop begin.
        self._loops: dict[object, int] = {}

    def block(self, chain: Chain) -> Shape | None:
        return self._answered(self._allowance.block(chain))

    def fits(self, chain: Chain) -> bool:
        return self._answered(self._allowance.fits(chain))

    def reduce(self, chain: Chain) -> Any:
        return self._answered(self._gathered(chain))

    def keep(self, chain: Chain) -> Input:
        return self._answered(self._kept(chain))

    def is_worth_keeping(self, node: Node) -> bool:
        return self._answered(self._is_worth_keeping(node))

    def give(self, name: Hashable, chain: Chain) -> None:
        self._run.write_side_result(name, chain)
        self._answered(None)

    def checkpoint(self, loop: object, reached: Round) -> Round:
        answers = self._run.answers
        del answers[self._loops.setdefault(loop, len(answers)) :]
        return self._answered(reached)

    def _answered(self, answer: T) -> T:
        # Holding an answer would keep its memory from being freed.
        if self._executor.is_remote:
            self._run.answers.append(answer)
        return answer

    def _is_worth_keeping(self, node: Node) -> bool:
        size = node.description.nbytes
        if not size or isinstance(node, HeldArray) or (isinstance(node, Input) and node.matrix):
            return False
        chain = as_chain(node)
        rooms = [room.has_space(size) for room in self._executor.rooms(chain)]
        if isinstance(node, Input):
            saves_upload = self._allowance.uses_gpu(chain) and rooms[0]
            return saves_upload or (node.grain_bytes > 0 and any(rooms))
        return any(rooms) or self._allowance.plan(chain).work > size * _SCRATCH_NANOSECONDS

    def _kept(self, chain: Chain) -> Input:
        description = chain.description
        for room in self._executor.rooms(chain):
            if kept := room.take(description):
                stays = kept.is_on(self._allowance.uses_gpu(chain))
                self._run.run_pass(chain, self._allowance.plan(chain, is_kept=stays), kept)
                return kept
        if description.nbytes <= NEGLIGIBLE_BYTES // 2:
            return HeldArray(self._gathered(chain), description)
        plan = self._allowance.plan(chain)
        step = chain.step
        cell = plan.block
        if isinstance(step, Reduction):
            cell = shape_of(step.placed(whole(cell)))
        staging = self._run.scratch_space(description.nbytes)
        scratch = Scratch(os.path.dirname(staging.path), description, cell)
        weakref.finalize(scratch, staging.close)
        self._run.run_pass(chain, plan, scratch)
        return scratch

    def _gathered(self, chain: Chain) -> Any:
        gathered = Gathered(chain.description)
        self._run.run_pass(chain, self._allowance.plan(chain), gathered)
        return gathered.values

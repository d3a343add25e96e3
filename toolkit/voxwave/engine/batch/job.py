"""A batch: the same steps on many inputs, with all the settings of a run."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property

from voxwave.core.dtypes import gpu_can_hold
from voxwave.core.errors import VoxwaveError
from voxwave.core.inputs import CHAIN_INPUT, Operand
from voxwave.core.step import Step
from voxwave.engine.batch.joining import inputs_in, name_in_table
from voxwave.engine.batch.open_inputs import Inputs
from voxwave.engine.batch.pairs import FilePair
from voxwave.engine.batch.templates import TemplatedOperand
from voxwave.engine.plan.memory import USUAL_LANES, cache_bytes
from voxwave.engine.run.pictures import Painter
from voxwave.io.opening import known_format
from voxwave.io.publish.replacing import holds_result
from voxwave.io.read_options import ReadOptions
from voxwave.io.write_options import WriteOptions

# How many of the largest inputs are tried for one that can stand for the batch.
_SAMPLE_ATTEMPTS = 3


@dataclass(frozen=True)
class Batch:
    pairs: Sequence[FilePair]
    steps: Sequence[Step]
    reading: ReadOptions
    writing: WriteOptions = field(default_factory=WriteOptions)
    memory: int | None = None
    skip_existing: bool = False
    #: For the pairs that have a preview.
    painter: Painter | None = None
    is_strict: bool = False
    #: What is read in place of each pair's input.
    stand_in: Operand | None = None

    @cached_property
    def inputs(self) -> Inputs:
        """Return the batch's open inputs, which the caller must close."""
        return Inputs(self.steps, self.reading, cache_bytes(self.memory), self.stand_in)

    @property
    def operands(self) -> list[Operand]:
        """Return the operands that all inputs share."""
        named = dict.fromkeys(operand for step in self.steps for operand in step.operands)
        return [
            one for one in named if one != CHAIN_INPUT and not isinstance(one, TemplatedOperand)
        ]

    @property
    def gives_rows(self) -> bool:
        return any(step.gives_rows for step in self.steps)

    @property
    def overlaps_files(self) -> bool:
        """Whether it has inputs enough to keep all lanes busy without cutting any."""
        return len(self.pairs) >= 2 * USUAL_LANES

    def is_skipped(self, pair: FilePair) -> bool:
        if pair.is_joined:  # a table that is made again needs the rows of all inputs
            return self.skip_existing and self._is_complete
        return self.skip_existing and all(map(holds_result, pair.outputs))

    @cached_property
    def _is_complete(self) -> bool:
        """Whether all files of a batch with one table exist, and that table lacks no input."""
        if not all(holds_result(name) for pair in self.pairs for name in pair.outputs):
            return False
        named = inputs_in(self.pairs[0].output, self.inputs.cache)
        return named is None or named >= set(map(name_in_table, self.pairs))

    def core_seconds(self) -> float:
        """Estimate the batch's computing on one core, scaled up from its largest input."""
        pending = [pair for pair in self.pairs if not self.is_skipped(pair)] if self.steps else []
        for pair in sorted(pending, key=FilePair.size, reverse=True)[:_SAMPLE_ATTEMPTS]:
            with (
                suppress(VoxwaveError),
                ExitStack() as cleanup,
            ):  # a bad input is reported when its turn comes
                # Parsing text takes longer than any computing on it alone.
                if not self.operands and pair.files[0].format(known_format(self.reading)).is_text:
                    break
                chain = self.inputs.bind(
                    source := self.inputs.open_early(pair), self.inputs.own_operands(pair, cleanup)
                )
                if chain.on_host or not gpu_can_hold(source.description.dtype):
                    break
                nanoseconds = sum(step.work() for step in chain.steps)
                return (
                    nanoseconds
                    / 1e9
                    * max(sum(map(FilePair.size, pending)), 1)
                    / max(pair.size(), 1)
                )
        return 0.0

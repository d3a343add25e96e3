"""The open inputs of a batch: each pair's own, and the operands that all of them share."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial

from voxwave.core.binding import bind_chain
from voxwave.core.chain import Chain
from voxwave.core.description import Description
from voxwave.core.inputs import Input, Operand
from voxwave.core.step import BoundStep, Pairing, Step
from voxwave.engine.batch.pairs import FilePair
from voxwave.io.cache import SegmentCache
from voxwave.io.opening import open_source
from voxwave.io.read_options import ReadOptions


class _Remembering(Step):
    """The files of a batch tend to be alike, and binding takes as long as a small one's work."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._bind = lru_cache(maxsize=4)(step.bind)
        self.takes_markers = step.takes_markers
        self.mixes_values = step.mixes_values

    def takes_objects(self, which: int) -> bool:
        return self._step.takes_objects(which)

    def pairing(self, operand: int) -> Pairing:
        return self._step.pairing(operand)

    @property
    def operands(self) -> Sequence[Operand]:
        return self._step.operands

    def bind(self, source: Description, *others: Description) -> BoundStep:
        return (self._step.bind if source.is_listed else self._bind)(source, *others)


class Inputs(ExitStack):
    def __init__(
        self,
        steps: Sequence[Step],
        reading: ReadOptions,
        cache_bytes: int,
        stand_in: Operand | None,
    ) -> None:
        super().__init__()
        self.cache = SegmentCache(cache_bytes)
        self._reading = reading
        self._stand_in = stand_in
        self._steps = [_Remembering(step) for step in steps]
        self._shared: dict[Operand, Input] = {}
        self._early: dict[FilePair, Input] = {}
        self._lock = threading.RLock()
        self.callback(self._close_unused)

    def shared(self, operand: Operand) -> Input:
        with self._lock:
            if operand not in self._shared:
                self._shared[operand] = self.enter_context(operand.open(self))
            return self._shared[operand]

    def open_early(self, pair: FilePair) -> Input:
        """Open an input before its turn. It is then not opened again."""
        self._early[pair] = self.open(pair)
        return self._early[pair]

    def open(self, pair: FilePair) -> Input:
        if pair in self._early:
            return self._early.pop(pair)
        if self._stand_in:
            return self.shared(self._stand_in)
        return open_source(pair.input, self._reading, self.cache)

    @contextmanager
    def opened(self, pair: FilePair) -> Iterator[Input]:
        with ExitStack() as cleanup:
            for file in () if self._stand_in else pair.files:
                cleanup.callback(file.close)
            yield cleanup.enter_context(self.open(pair))

    def own_operands(self, pair: FilePair, cleanup: ExitStack) -> dict[Operand, Input]:
        return {key: cleanup.enter_context(file.open(self)) for key, file in pair.operands}

    def bind(self, source: Input, own: dict[Operand, Input]) -> Chain:
        return bind_chain(self._steps, source, partial(self.operand, own))

    def operand(self, own: dict[Operand, Input], name: Operand) -> Input:
        """Return one of a pair's own operands, or else one that all share."""
        return own.get(name) or self.shared(name)

    def _close_unused(self) -> None:
        for pair in list(self._early):
            with self.opened(pair):
                pass

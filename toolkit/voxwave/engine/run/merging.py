"""From the partial results of a reduction to its output."""

import threading
from typing import Any

import numpy as np

from voxwave.core.description import Description
from voxwave.core.limits import require_memory
from voxwave.core.regions import Box, Shape, index_of, whole
from voxwave.core.step import Findings, Reduction
from voxwave.engine.plan.memory import NEGLIGIBLE_BYTES, TooLittleMemory
from voxwave.io.sink import Sink


class Merger(Sink):
    """Takes them in any order, and merges them in that of the regions."""

    def __init__(self, step: Reduction[Any], block: Shape, sink: Sink, limit: int | None) -> None:
        """``limit`` bounds the memory of partial results that pile up."""
        self._step = step
        self._sink = sink
        self._turn = threading.Lock()
        self._limit = limit
        self._held_bytes = 0
        self._regions = iter(() if 0 in step.domain else step.regions(block))
        self._next = next(self._regions, None)
        self._waiting: dict[Box, Any] = {}
        #: The part of the output that is being merged, and its partial result so far.
        self._part = whole(step.output.shape)
        self._total = None
        self.findings = Findings()

    def write(self, box: Box, data: Any) -> None:
        with self._turn:
            self._held_bytes += self._step.held_bytes(data)
            if self._is_over_limit:  # the rest is only counted, so that the refusal is exact
                self._waiting = {}
                self._total = None
                return
            require_memory(self._held_bytes, "collecting the results of all blocks")
            self._waiting[box] = data
            while self._next in self._waiting:
                partial = self._waiting.pop(self._next)
                part = self._step.placed(self._next)
                if self._total is not None and part != self._part:
                    self.finish()
                self._total = (
                    partial if self._total is None else self._step.merge(self._total, partial)
                )
                self._part = part
                self._next = next(self._regions, None)

    @property
    def _is_over_limit(self) -> bool:
        return self._limit is not None and self._held_bytes > max(self._limit, NEGLIGIBLE_BYTES)

    def finish(self) -> None:
        if self._is_over_limit:
            # Other blocks cut the objects a little differently.
            raise TooLittleMemory(self._held_bytes * 9 // 8, "for what its blocks found", True)
        total = self._total
        self._total = None
        self._sink.write(self._part, self._step.finish(total, self._part, self.findings))


class Gathered(Sink):
    """A result that is held whole. What comes in one part need not be an array."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self.values: Any = (
            None if description.size else np.empty(description.shape, description.dtype)
        )
        self._making = threading.Lock()

    def write(self, box: Box, data: Any) -> None:
        if box == whole(self._description.shape):
            self.values = (
                data.copy() if isinstance(data, np.ndarray) else data
            )  # it may be a buffer
            return
        with self._making:
            if self.values is None:
                require_memory(self._description.nbytes, "a result that is held whole")
                self.values = np.empty(self._description.shape, self._description.dtype)
        self.values[index_of(box)] = data

"""The run of one input, as its executor and its passes see it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from voxwave.core.chain import Chain
from voxwave.core.errors import errors_about
from voxwave.engine.batch.job import Batch
from voxwave.engine.batch.pairs import FilePair
from voxwave.engine.plan.blocks import Plan
from voxwave.engine.run.records import FileRecord
from voxwave.engine.run.timings import Stopwatch
from voxwave.io.publish.staging import Staging
from voxwave.io.sink import Sink


class Observer:
    """A listener to work under way, which is called from any thread."""

    def planned(self, pair: FilePair, plan: Plan) -> None: ...

    def advanced(self, pair: FilePair, fraction: float) -> None: ...


class FileRun(ABC):
    def __init__(self, batch: Batch, record: FileRecord, observer: Observer) -> None:
        self.batch = batch
        self.pair = record.pair
        self.record = record
        self.observer = observer
        self.stopwatch = Stopwatch()
        #: What each request for a pass was given. From these, a worker prepares the same steps.
        self.answers: list[Any] = []
        #: The samples that make up the progress; those of passes do not count.
        self._samples = math.inf

    def adopt(self, record: FileRecord) -> None:
        """Take the record of another process, which has taken the input along the route."""
        vars(self.record).update(vars(record), pair=self.pair, status="failed")
        self.stopwatch.add_all(record.seconds)
        if record.plan:
            self.observer.planned(self.pair, record.plan)

    def naming(self) -> AbstractContextManager[None]:
        """Return a context that puts the input's name before each error."""
        if isinstance(self.pair.input, tuple):  # a stack names the file at fault itself
            return nullcontext()
        return errors_about(self.pair.label)

    def advance(self, samples: int) -> None:
        self.observer.advanced(self.pair, samples / self._samples)

    @abstractmethod
    def process(self) -> None:
        """Take the input along the whole route, in this process."""

    @abstractmethod
    def run_pass(self, chain: Chain, plan: Plan, sink: Sink) -> None:
        """Compute all blocks of a chain into a sink."""

    @abstractmethod
    def scratch_space(self, size: int) -> Staging:
        """Return a place for so many bytes, which goes when the run ends."""

    @abstractmethod
    def write_side_result(self, name: Hashable, chain: Chain) -> None:
        """Build one of the files that are published with the main output."""

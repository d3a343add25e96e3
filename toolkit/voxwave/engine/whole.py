"""A batch for a job that takes each input whole: read, upload, compute, download, write."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from voxwave.core.blocks import Block
from voxwave.core.description import Description
from voxwave.core.errors import VoxwaveError, file_errors
from voxwave.core.job import Job, Outcome
from voxwave.core.regions import whole
from voxwave.cuda.kernels import loading_seconds
from voxwave.cuda.runtime import Gpu, load_cupy
from voxwave.engine.batch import Batch, Observer
from voxwave.engine.results import Result
from voxwave.engine.timings import Stopwatch
from voxwave.engine.workers import Workers
from voxwave.formats.cache import SegmentCache
from voxwave.formats.opening import open_source
from voxwave.formats.writing import following_format, open_sink


@dataclass(frozen=True, kw_only=True)
class WholeBatch(Batch):
    job: Job
    #: One input is held at a time, since nothing bounds its size.
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def core_seconds(self) -> float:
        pending = [task for task in self.tasks if not self.is_skipped(task)]
        with suppress(VoxwaveError):  # a bad input is reported when its turn comes
            if (own := self.job.own_input()) is not None:
                return self.job.core_seconds(Description.bare(own.shape, own.dtype)) * len(pending)
            for task in pending[:1]:
                with open_source(task.input, self.reading, SegmentCache()) as source:
                    return self.job.core_seconds(source.description) * len(pending)
        return 0.0

    def _process(
        self, result: Result, workers: Workers, stopwatch: Stopwatch, observer: Observer
    ) -> None:
        with self._turn:
            with stopwatch.timing("read"):
                data, source_format = self._read(result, workers)
            assert result.output
            result.format = result.task.format or following_format(source_format, result.output)
            with ExitStack() as writing:
                sink = writing.enter_context(
                    open_sink(
                        result.task.output, result.format, result.output, self.compress, self.order
                    )
                )
                if workers.gpu:
                    outcome = self._on_gpu(data, workers.gpu, stopwatch)
                else:
                    with stopwatch.timing("compute"):
                        outcome = self.job.run(data)
                with stopwatch.timing("write"):
                    if outcome.result.size:
                        sink.write(whole(result.output.shape), outcome.result)
                    writing.close()
        result.reports = [outcome.report]
        result.warnings += [*outcome.warnings, *sink.warnings]

    def _read(self, result: Result, workers: Workers) -> tuple[Block, str]:
        if (own := self.job.own_input()) is not None:
            result.source = Description.bare(own.shape, own.dtype)
            result.output = self.job.describe(result.source)
            return own, "npy"
        with ExitStack() as reading, file_errors("read it"):
            for file in result.task.files:
                reading.callback(file.close)
            source = reading.enter_context(
                open_source(result.task.input, self.reading, workers.cache)
            )
            result.source, result.warnings = source.description, list(source.warnings)
            result.output = self.job.describe(source.description)
            if table := source.description.metadata.table:
                result.warnings += table.dropped_text("the rows are not kept").values()
            return source.load(whole(source.description.shape)), source.format

    def _on_gpu(self, data: Block, gpu: Gpu, stopwatch: Stopwatch) -> Outcome:
        cupy = load_cupy()

        @contextmanager
        def timing(stage: str) -> Iterator[None]:
            start, stop, loading = cupy.cuda.Event(), cupy.cuda.Event(), loading_seconds()
            start.record()
            yield
            stop.record()
            stop.synchronize()
            loading = loading_seconds() - loading  # compiling is start-up, not computing
            stopwatch.add("startup", loading)
            stopwatch.add(stage, max(cupy.cuda.get_elapsed_time(start, stop) / 1000 - loading, 0.0))

        with cupy.cuda.Device(gpu.index):
            with timing("upload"):
                self.job.upload()
                data = cupy.asarray(data)
            with timing("compute"):
                outcome = self.job.run(data)
            with timing("download"):
                return outcome._replace(result=outcome.result.get())

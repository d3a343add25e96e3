"""Running the same steps on many inputs, in one process, with the files overlapped."""

import os
import time
import traceback
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass

from voxwave.core.errors import DeviceError, VoxwaveError, errors_about
from voxwave.core.host import processor_name
from voxwave.core.step import Step, chain_warnings
from voxwave.cuda.runtime import Gpu, can_hold, first_line, is_cupy_error
from voxwave.engine.lanes import Route
from voxwave.engine.matrices import copy_matrix, require_dense_fit, stays_sparse
from voxwave.engine.pipeline import Pipeline
from voxwave.engine.planning import Plan
from voxwave.engine.results import Result
from voxwave.engine.tasks import Task
from voxwave.engine.timings import Stopwatch
from voxwave.engine.workers import Workers
from voxwave.formats.cache import SegmentCache
from voxwave.formats.destination import is_stream
from voxwave.formats.opening import ReadOptions, open_source
from voxwave.formats.writing import following_format, left_out, open_sink

# How many of the largest inputs are tried for one that can stand for the batch.
_SAMPLE_ATTEMPTS = 3


class Observer:
    """Hears of work under way, from any thread."""

    def planned(self, task: Task, plan: Plan) -> None: ...

    def advanced(self, task: Task, fraction: float) -> None: ...


@dataclass(frozen=True)
class Batch:
    tasks: Sequence[Task]
    steps: Sequence[Step]
    reading: ReadOptions
    compress: str = "none"
    memory: int | None = None
    skip_existing: bool = False
    order: str = "C"

    def is_skipped(self, task: Task) -> bool:
        return self.skip_existing and not is_stream(task.output) and os.path.isfile(task.output)

    def core_seconds(self) -> float:
        """The computing of the whole batch on one core, scaled up from its largest input."""
        pending = [task for task in self.tasks if not self.is_skipped(task)] if self.steps else []
        for task in sorted(pending, key=Task.size, reverse=True)[:_SAMPLE_ATTEMPTS]:
            # A bad input is reported when its turn comes.
            with suppress(VoxwaveError), ExitStack() as opened:
                # Parsing text takes longer than any computing on it.
                if task.files[0].format() in ("text", "mtx"):
                    break
                source = opened.enter_context(open_source(task.input, self.reading, SegmentCache()))
                pipeline = Pipeline(source.description, self.steps)
                if pipeline.on_host or not can_hold(source.description.dtype):
                    break
                nanoseconds = sum(step.cost() * step.output.size for step in pipeline.chain)
                return nanoseconds / 1e9 * sum(map(Task.size, pending)) / max(task.size(), 1)
        return 0.0

    def run(
        self, gpu: Gpu | None, observer: Observer | None = None
    ) -> Generator[Result, None, None]:
        """Each input's result, as it finishes."""
        observer = observer or Observer()
        with closing(Workers(gpu, self.memory)) as workers:
            files = ThreadPoolExecutor(workers.count, thread_name_prefix="voxwave-file")
            try:
                futures = [
                    files.submit(self._result, task, workers, observer) for task in self.tasks
                ]
                for future in as_completed(futures):
                    yield future.result()
            finally:
                workers.cancel()
                files.shutdown(wait=False, cancel_futures=True)

    def _result(self, task: Task, workers: Workers, observer: Observer) -> Result:
        device = ("gpu", workers.gpu.name) if workers.gpu else ("cpu", processor_name())
        result, stopwatch, start = Result(task, *device), Stopwatch(), time.perf_counter()
        if self.is_skipped(task):
            result.status = "skipped"
            return result
        try:
            # A stack names the file at fault itself.
            with (
                nullcontext() if isinstance(task.input, tuple) else errors_about(task.label),
                _device_errors(),
            ):
                self._process(result, workers, stopwatch, observer)
            result.status = "ok"
        except Exception as error:
            result.error = _without_locals(error)
        result.seconds = {**stopwatch.seconds(), "total": time.perf_counter() - start}
        return result

    def _process(
        self,
        result: Result,
        workers: Workers,
        stopwatch: Stopwatch,
        observer: Observer,
    ) -> None:
        task = result.task
        with ExitStack() as reading:
            for file in task.files:
                reading.callback(file.close)
            with stopwatch.timing("read"):
                source = reading.enter_context(open_source(task.input, self.reading, workers.cache))
            result.source = source.description
            pipeline = Pipeline(source.description, self.steps)
            if pipeline.on_host:
                result.device, result.device_name = "cpu", processor_name()
            if source.matrix and stays_sparse(pipeline, task.format or source.format):
                copy_matrix(
                    source.matrix,
                    pipeline,
                    task.format or source.format,
                    self.compress,
                    result,
                    stopwatch,
                )
                return
            if source.matrix:
                require_dense_fit(source.description)
            result.output, result.plan = pipeline.output, workers.plan(source, pipeline)
            observer.planned(task, result.plan)
            format_name = task.format or following_format(source.format, pipeline.output)
            index = workers.gpu.index if workers.gpu and not pipeline.on_host else None
            result.format, result.reports = format_name, [s.report(index) for s in pipeline.chain]
            with ExitStack() as writing:
                with stopwatch.timing("write"):
                    opening = open_sink(
                        task.output, format_name, pipeline.output, self.compress, self.order
                    )
                    route = Route(source, pipeline, writing.enter_context(opening), stopwatch)
                size = pipeline.output.size
                counts = workers.run(
                    route, result.plan, lambda done: observer.advanced(task, done / size)
                )
                with stopwatch.timing("write"):
                    writing.close()
            result.warnings = [
                *source.warnings,
                *chain_warnings(pipeline.chain, counts).values(),
                *route.sink.warnings,
                *left_out(pipeline.output, format_name, is_copy=not self.steps),
            ]


def _without_locals(error: Exception) -> Exception:
    """A traceback holds its frames' blocks, and a result is kept until the batch ends."""
    link: BaseException | None = error
    while link:
        traceback.clear_frames(link.__traceback__)
        link = link.__cause__ or link.__context__
    return error


@contextmanager
def _device_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise DeviceError("the memory ran out; give a smaller --memory") from error
    except Exception as error:
        if is_cupy_error(error):
            message = f"the GPU failed ({first_line(error)}); try voxwave doctor, or --device cpu"
            raise DeviceError(message) from error
        raise

"""Timing the stages of a stream with CUDA events."""

from collections.abc import Iterator
from contextlib import contextmanager

from voxwave.cuda.kernels import loading_seconds
from voxwave.cuda.runtime import load_cupy
from voxwave.engine.run.timings import Stopwatch


class GpuClock:
    """For one thread, and the stream that is current in it."""

    def __init__(self) -> None:
        self._cuda = load_cupy().cuda
        self._start, self._stop = self._cuda.Event(), self._cuda.Event(block=True)
        self._loading = loading_seconds()

    def start(self) -> None:
        self._start.record()

    def stop(self, stage: str, stopwatch: Stopwatch) -> None:
        """Wait for the stream, and book the time since the start."""
        self._stop.record()
        self._stop.synchronize()
        seconds = self._cuda.get_elapsed_time(self._start, self._stop) / 1000
        if loading := loading_seconds() - self._loading:  # compiling is start-up, not computing
            self._loading += loading
            stopwatch.add("startup", loading)
        stopwatch.add(stage, max(seconds - loading, 0.0))

    @contextmanager
    def timing(self, stage: str, stopwatch: Stopwatch) -> Iterator[None]:
        self.start()
        yield
        self.stop(stage, stopwatch)

"""Timing the stages of a stream."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from voxwave.cuda.kernels import loading_seconds
from voxwave.engine.run.timings import Stopwatch


class GpuClock:
    """For one thread, which waits for the stream at the end of each stage.

    CUDA events would tell the same, but each needs a turn on a card that processes share.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.start()

    def start(self) -> None:
        self._started = time.perf_counter()
        self._loading = loading_seconds()

    def stop(self, stage: str, stopwatch: Stopwatch) -> None:
        """Wait for the stream, and book the time since the start."""
        self._stream.synchronize()
        seconds = time.perf_counter() - self._started
        if loading := loading_seconds() - self._loading:  # compiling is start-up, not computing
            stopwatch.add("startup", loading)
        stopwatch.add(stage, max(seconds - loading, 0.0))

    @contextmanager
    def timing(self, stage: str, stopwatch: Stopwatch) -> Iterator[None]:
        self.start()
        yield
        self.stop(stage, stopwatch)

"""A worker's way through one block: read, upload, steps, download, write.

A lane does these in turn. They overlap because several lanes run at once.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType
from voxwave.core.errors import file_errors
from voxwave.core.regions import (
    Box,
    Selection,
    index_of,
    intersect,
    joined_shape,
    parts_of,
    shape_of,
    size_of,
    slabs,
    whole,
)
from voxwave.core.step import Counts, Operand
from voxwave.cuda.kernels import loading_seconds
from voxwave.cuda.pinned import pinned_bytes
from voxwave.cuda.runtime import Gpu, load_cupy
from voxwave.engine.pipeline import Pipeline
from voxwave.engine.timings import Stopwatch
from voxwave.formats.base import HostArray, Sink, Source


class Route(NamedTuple):
    """The two ends of a job, and the steps between them."""

    source: Source
    pipeline: Pipeline
    sink: Sink
    stopwatch: Stopwatch

    def read(self, source: Operand, selection: Selection, window: Box, out: HostArray) -> None:
        """Fill ``out`` with a window of the selection's joined array."""
        with self.stopwatch.timing("read"), file_errors("read it"):
            for box, place in parts_of(selection):
                common = intersect(place, window)
                if size_of(common):
                    wanted = tuple(
                        span[part.start - at.start : part.stop - at.start]
                        for span, at, part in zip(box, place, common, strict=True)
                    )
                    source.read(wanted, out[index_of(common, window)])

    def write(self, box: Box, data: HostArray) -> None:
        with self.stopwatch.timing("write"):
            self.sink.write(box, data)


def run_on_cpu(route: Route, region: Box, counts: list[Counts]) -> None:
    resumed = time.perf_counter()

    def load(source: Operand, selection: Selection) -> Block:
        nonlocal resumed
        route.stopwatch.add("compute", time.perf_counter() - resumed)
        block = np.empty(joined_shape(selection), source.description.dtype)
        route.read(source, selection, whole(block.shape), block)
        resumed = time.perf_counter()
        return block

    result = route.pipeline.compute(region, route.source, load, counts)
    route.stopwatch.add("compute", time.perf_counter() - resumed)
    route.write(region, result)


class GpuLane:
    """A stream and one small pinned buffer, through which blocks pass slab by slab.

    No block is ever whole in host memory, so blocks can be as large as the GPU allows.
    """

    def __init__(self, gpu: Gpu, pool: Any, staging_bytes: int) -> None:
        self._cupy = cupy = load_cupy()
        cupy.cuda.Device(gpu.index).use()
        self._pool = pool
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._staging = pinned_bytes(staging_bytes)
        self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event(block=True)
        self._loading = loading_seconds()

    def run(self, route: Route, region: Box, counts: list[Counts]) -> None:
        def load(source: Operand, selection: Selection) -> Block:
            self._finish("compute", route)
            block = self._cupy.empty(joined_shape(selection), source.description.dtype)
            for slab, staged in self._slabs(whole(block.shape), block.dtype):
                route.read(source, selection, slab, staged)
                with self._timing("upload", route):
                    block[index_of(slab)].set(staged, self._stream)
            self._start.record(self._stream)
            return block

        with self._stream, self._cupy.cuda.using_allocator(self._pool.malloc):
            with self._timing("compute", route):
                result = route.pipeline.compute(region, route.source, load, counts)
            for slab, staged in self._slabs(region, result.dtype):
                with self._timing("download", route):
                    result[index_of(slab, region)].get(self._stream, out=staged, blocking=False)
                route.write(slab, staged)

    def _slabs(self, box: Box, dtype: DType) -> Iterator[tuple[Box, HostArray]]:
        for slab in slabs(box, self._staging.size // dtype.itemsize):
            size = size_of(slab) * dtype.itemsize
            yield slab, self._staging[:size].view(dtype).reshape(shape_of(slab))

    @contextmanager
    def _timing(self, stage: str, route: Route) -> Iterator[None]:
        self._start.record(self._stream)
        yield
        self._finish(stage, route)

    def _finish(self, stage: str, route: Route) -> None:
        """Wait for the stream, and book the time since the start event."""
        self._stop.record(self._stream)
        self._stop.synchronize()
        seconds = self._cupy.cuda.get_elapsed_time(self._start, self._stop) / 1000
        if loading := loading_seconds() - self._loading:  # compiling is start-up, not computing
            self._loading += loading
            route.stopwatch.add("startup", loading)
        route.stopwatch.add(stage, max(seconds - loading, 0.0))

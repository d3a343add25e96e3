"""A thread's way through one block: read, upload, steps, download, write.

A lane does these in turn. They overlap because several lanes run at once.
"""

import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.chain import Chain
from voxwave.core.dtypes import DType
from voxwave.core.errors import file_errors
from voxwave.core.inputs import HostArray, Input
from voxwave.core.regions import (
    Box,
    Selection,
    index_of,
    joined_shape,
    parts_of,
    pieces,
    shape_of,
    size_of,
    slabs,
)
from voxwave.core.step import Findings, Reduction
from voxwave.cuda.pinned import pinned_bytes
from voxwave.cuda.runtime import Gpu, load_cupy
from voxwave.engine.gpu_clock import GpuClock
from voxwave.engine.timings import Stopwatch

#: The inputs that steps need whole, on each device, for as long as they are open.
_kept: WeakKeyDictionary[Input, dict[int | None, Block]] = WeakKeyDictionary()
_keeping = threading.RLock()


class BlockWork(NamedTuple):
    chain: Chain
    #: Takes each part of the result, or the partial result of a region.
    deliver: Callable[[Box, Any], None]
    stopwatch: Stopwatch


def _read(source: Input, box: Box, out: HostArray, stopwatch: Stopwatch) -> None:
    with stopwatch.timing("read"), file_errors("read it"):
        source.read(box, out)


def _whole(source: Input, device: int | None, stopwatch: Stopwatch) -> Any:
    if source.description.entries is not None:
        return source.matrix  # which keeps its own copies
    with _keeping:
        copies = _kept.setdefault(source, {})
        if device not in copies:
            with stopwatch.timing("read"), file_errors("read it"):
                data = source.load()
            copies[device] = data if device is None else load_cupy().asarray(data, blocking=True)
        return copies[device]


def compute_on_cpu(
    chain: Chain, region: Box, findings: list[Findings], stopwatch: Stopwatch
) -> Any:
    resumed = time.perf_counter()

    def load(source: Input, selection: Selection | None) -> Block:
        nonlocal resumed
        stopwatch.add("compute", time.perf_counter() - resumed)
        if selection is None:
            block = _whole(source, None, stopwatch)
        else:
            block = np.empty(joined_shape(selection), source.description.dtype)
            for box, place in parts_of(selection) if block.size else ():
                _read(source, box, block[index_of(place)], stopwatch)
        resumed = time.perf_counter()
        return block

    result = chain.compute(region, load, findings)
    stopwatch.add("compute", time.perf_counter() - resumed)
    return result


class GpuLane:
    """A stream and one small pinned buffer, through which blocks pass slab by slab.

    No block is ever whole in host memory, so blocks can be as large as the GPU allows.
    """

    def __init__(self, gpu: Gpu, pool: Any, staging_bytes: int) -> None:
        self._cupy = cupy = load_cupy()
        cupy.cuda.Device(gpu.index).use()
        self._pool, self._device = pool, gpu.index
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._staging = pinned_bytes(staging_bytes)
        self._clock = GpuClock()

    def run(self, work: BlockWork, region: Box, findings: list[Findings]) -> None:
        clock, (chain, deliver, stopwatch) = self._clock, work

        def load(source: Input, selection: Selection | None) -> Block:
            clock.stop("compute", stopwatch)
            block = self._load(source, selection, stopwatch)
            clock.start()
            return block

        pool = self._pool if chain.obeys_memory_limit else self._cupy.get_default_memory_pool()
        with self._stream, self._cupy.cuda.using_allocator(pool.malloc):
            with clock.timing("compute", stopwatch):
                result = chain.compute(region, load, findings)
            if isinstance(chain.step, Reduction):
                deliver(region, result)
                return
            for slab in slabs(region, self._staging.size // result.itemsize):
                staged = self._staged(slab, result.dtype)
                with clock.timing("download", stopwatch):
                    result[index_of(slab, region)].get(self._stream, out=staged, blocking=False)
                deliver(slab, staged)

    def _load(self, source: Input, selection: Selection | None, stopwatch: Stopwatch) -> Block:
        if selection is None:
            with self._clock.timing("upload", stopwatch):
                if source.description.entries is not None:
                    source.matrix._uploaded(self._cupy, self._device)
                return _whole(source, self._device, stopwatch)
        block = self._cupy.empty(joined_shape(selection), source.description.dtype)
        for box, place in parts_of(selection) if block.size else ():
            for piece in pieces(box, source.grain, self._staging.size // block.itemsize):
                staged = self._staged(piece, block.dtype)
                _read(source, piece, staged, stopwatch)
                with self._clock.timing("upload", stopwatch):
                    self._upload(staged, block[index_of(place)][index_of(piece, box)])
        return block

    def _staged(self, box: Box, dtype: DType) -> HostArray:
        staged: HostArray = self._staging[: size_of(box) * dtype.itemsize].view(dtype)
        return staged.reshape(shape_of(box))

    def _upload(self, staged: HostArray, target: Block) -> None:
        landing = target if target.flags.c_contiguous else self._cupy.empty_like(target, order="C")
        landing.set(staged, self._stream)
        if landing is not target:
            target[...] = landing

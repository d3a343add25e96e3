"""A thread's way through one block: read, upload, steps, download, write.

A lane does these in turn, each with help from the cores that are free. They overlap because several
lanes run at once.
"""

import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.chain import Chain
from voxwave.core.errors import DeviceError, file_errors
from voxwave.core.evaluation import compute
from voxwave.core.inputs import HostArray, Input
from voxwave.core.regions import (
    Box,
    Selection,
    Shape,
    index_of,
    joined_shape,
    parts_of,
    pieces,
)
from voxwave.core.step import Findings, Reduction
from voxwave.cuda.runtime import Gpu, is_out_of_memory, load_cupy
from voxwave.engine.plan.kept import Kept
from voxwave.engine.run.gpu_clock import GpuClock
from voxwave.engine.run.timings import Stopwatch
from voxwave.engine.run.transfers import pinned_copier
from voxwave.system.parallel import in_parallel

PIECE_BYTES = 2**23
#: The inputs that steps need whole, on each device, for as long as they are open.
_kept: WeakKeyDictionary[Input, dict[int | None, Block]] = WeakKeyDictionary()
_keeping = threading.RLock()


class BlockWork(NamedTuple):
    chain: Chain
    #: Takes each part of the result, or the partial result of a region.
    deliver: Callable[[Box, Any], None]
    stopwatch: Stopwatch
    #: The parts of the result that are best delivered whole.
    grain: Shape | None = None
    #: Whether several threads deliver faster than one.
    is_parallel: bool = False
    #: Where the result stays, if it is not to leave the device that computes it.
    kept: Kept | None = None

    def deliver_in_pieces(
        self, region: Box, piece_bytes: int, deliver: Callable[[Box], None]
    ) -> None:
        samples = piece_bytes // self.chain.description.dtype.itemsize
        parts = pieces(region, self.grain or (1,) * len(region), samples)
        if self.is_parallel:
            in_parallel(deliver, parts)
        else:
            for part in parts:
                deliver(part)


def _in_pieces(source: Input, selection: Selection, piece_bytes: int) -> Iterator[tuple[Box, Any]]:
    """Give each piece with its index in the block."""
    samples = max(piece_bytes // source.description.dtype.itemsize, 1)
    for box, place in parts_of(selection):
        origin = tuple(
            range(span.start - at.start, span.stop) for span, at in zip(box, place, strict=True)
        )
        for piece in pieces(box, source.grain, samples) if all(box) else ():
            yield piece, index_of(piece, origin)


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
    chain: Chain, region: Box, findings: list[Findings], stopwatch: Stopwatch, out: Block = None
) -> Any:
    resumed = time.perf_counter()

    def load(source: Input, selection: Selection | None) -> Block:
        nonlocal resumed
        stopwatch.add("compute", time.perf_counter() - resumed)
        if isinstance(source, Kept) and source.is_on(gpu=False):
            block = source.part(selection)
        elif selection is None:
            block = _whole(source, None, stopwatch)
        else:
            block = np.empty(joined_shape(selection), source.description.dtype)
            parts = _in_pieces(source, selection, PIECE_BYTES)
            in_parallel(lambda part: _read(source, part[0], block[part[1]], stopwatch), parts)
        resumed = time.perf_counter()
        return block

    result = compute(chain, region, load, findings, out)
    stopwatch.add("compute", time.perf_counter() - resumed)
    return result


def run_on_cpu(work: BlockWork, region: Box, findings: list[Findings]) -> None:
    compute_into = partial(compute_on_cpu, work.chain, region, findings, work.stopwatch)
    if work.kept:
        work.kept.fill(region, compute_into)
        return
    result = compute_into()
    if isinstance(work.chain.step, Reduction) or not work.is_parallel:
        work.deliver(region, result)
    else:
        work.deliver_in_pieces(
            region, PIECE_BYTES, lambda part: work.deliver(part, result[index_of(part, region)])
        )


class GpuLane:
    """A stream to compute on."""

    def __init__(self, gpu: Gpu, pool: Any, piece_bytes: int) -> None:
        self._cupy = cupy = load_cupy()
        self._pool = pool
        self._device = gpu.index
        self.piece_bytes = piece_bytes
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._clock = GpuClock(self._stream)

    def run(self, work: BlockWork, region: Box, findings: list[Findings]) -> None:
        clock = self._clock
        chain = work.chain
        stopwatch = work.stopwatch

        def load(source: Input, selection: Selection | None) -> Block:
            if isinstance(source, Kept) and source.is_on(gpu=True):
                return source.part(selection)
            # After this wait, other streams may write to the pool's memory.
            clock.stop("compute", stopwatch)
            block = self._load(source, selection, stopwatch)
            clock.start()
            return block

        def download(part: Box) -> None:
            with pinned_copier(self._device, self.piece_bytes) as copier:
                with stopwatch.timing("download"):
                    staged = copier.download(result[index_of(part, region)])
                work.deliver(part, staged)

        pool = self._pool if chain.obeys_memory_limit else self._cupy.get_default_memory_pool()
        with (
            self._stream,
            self._cupy.cuda.using_allocator(pool.malloc),
            clock.timing("compute", stopwatch),
        ):
            if work.kept:
                work.kept.fill(region, partial(compute, chain, region, load, findings))
                return
            result = compute(chain, region, load, findings)
        if isinstance(chain.step, Reduction):
            work.deliver(region, result)
            return
        try:
            work.deliver_in_pieces(region, self.piece_bytes, download)
        except Exception as error:
            if is_out_of_memory(error):  # the block cannot be run again once a part is written
                raise DeviceError("the GPU's memory ran out; wait for other processes") from error
            raise

    def _load(self, source: Input, selection: Selection | None, stopwatch: Stopwatch) -> Block:
        if selection is None:
            with self._clock.timing("upload", stopwatch):
                if source.description.entries is not None:
                    source.matrix._uploaded(self._cupy, self._device)
                return _whole(source, self._device, stopwatch)
        block = self._cupy.empty(joined_shape(selection), source.description.dtype)

        def upload(part: tuple[Box, Any]) -> None:
            with pinned_copier(self._device, self.piece_bytes) as copier:
                staged = copier.staged(target := block[part[1]])
                _read(source, part[0], staged, stopwatch)
                with stopwatch.timing("upload"):
                    copier.upload(staged, target)

        in_parallel(upload, _in_pieces(source, selection, self.piece_bytes))
        return block

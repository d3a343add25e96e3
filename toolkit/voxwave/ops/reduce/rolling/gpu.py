"""The launches of rolling.cu."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType, integer_range
from voxwave.core.regions import Shape, ceil_div, spliced
from voxwave.cuda.chunks import THREADS, WARPS, around, blocks_for, width_of
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.cuda.runtime import load_cupy
from voxwave.ops.reduce.rolling.windows import Windows

# In the order of rolling.cu.
_OPS = ("sum", "mean", "rms", "count", "var", "std", "min", "max")
#: The results that a thread gives: from samples, and from partial results, which are larger.
MOST_STEPS = 16
_MOST_STEPS_OF_STATES = 4
# A core with more whole chunks than this is taken from their totals.
_MOST_CHUNKS_READ = 4


class Job(NamedTuple):
    name: str
    ignores: bool
    #: The result's type.
    real: DType

    @property
    def is_separable(self) -> bool:
        """Whether one axis's finished result can be the next one's input."""
        return self.name in ("min", "max") or (self.name in ("sum", "mean") and not self.ignores)

    @property
    def state(self) -> DType:
        if self.name in ("min", "max"):
            return self.real
        numbers = 3 if self.name in ("var", "std") else 1 if self.is_separable else 2
        return np.dtype((np.void, 8 * numbers))

    @property
    def nothing(self) -> Any:
        if self.real.kind == "f":
            extreme = np.nan if self.ignores else np.inf if self.name == "min" else -np.inf
            return self.real.type(extreme)
        return self.real.type(integer_range(self.real)[self.name == "min"])


@cache
def kernel(
    job: Job, source: DType | None, to_states: bool, is_totals: bool, steps: int, width: int
) -> Kernel:
    """A source of None means partial results."""
    return Kernel.of(
        __file__,
        "rolling",
        INPUT=c_type(job.real if source is None else source),
        REAL=c_type(job.real),
        OP=_OPS.index(job.name),
        IGNORES=int(job.ignores),
        COUNTS=int(not job.is_separable),
        FROM_STATES=int(source is None),
        TO_STATES=int(to_states),
        TOTALS=int(is_totals),
        STEPS=steps,
        WIDTH=width,
        WARPS=WARPS,
    )


class _Lines(NamedTuple):
    """Samples or partial results, as (outer, length, inner)."""

    memory: Block
    shape: Shape
    #: None for partial results.
    dtype: DType | None


def roll(job: Job, block: Block, windows: dict[int, Windows], out: Block) -> None:
    shape = block.shape
    memory = block
    dtype: DType | None = block.dtype
    # The last axis goes first, since only samples are sorted in shared memory.
    axes = sorted(windows, reverse=True)
    for axis in axes:
        source = _Lines(memory, around(shape, axis), dtype)
        shape = spliced(shape, axis, (out.shape[axis],))
        if axis == axes[-1]:
            target = _Lines(out, around(shape, axis), job.real)
        else:
            target = _empty(job, around(shape, axis), job.real if job.is_separable else None)
        _along(job, source, windows[axis].first, windows[axis].size, target)
        memory, _, dtype = target


def _empty(job: Job, shape: Shape, dtype: DType | None) -> _Lines:
    size = (job.state if dtype is None else dtype).itemsize
    return _Lines(load_cupy().empty((*shape, size), np.uint8), shape, dtype)


def _along(job: Job, source: _Lines, first: int, size: int, target: _Lines) -> None:
    most = _MOST_STEPS_OF_STATES if source.dtype is None else MOST_STEPS
    steps = min(1 << size.bit_length() - 1, most)
    outers, count, inner = target.shape
    chunks = ceil_div(count, steps)
    whole_chunks = size // steps - 1
    device = target.memory.device.id
    cores = source
    if has_cores := whole_chunks > _MOST_CHUNKS_READ:
        totals = _empty(job, (outers, chunks + whole_chunks, inner), None)
        sizes = first + steps, steps, totals.shape[1], totals.shape[1]
        launch = _launch(job, source.dtype, source.shape, sizes, steps, True, True, False)
        launch(device, source.memory, totals.memory, source.memory)
        cores = _empty(job, (outers, chunks, inner), None)
        _along(job, totals, 0, whole_chunks, cores)
    to_states = target.dtype is None
    sizes = first, size, count, chunks
    launch = _launch(job, source.dtype, source.shape, sizes, steps, to_states, False, has_cores)
    launch(device, source.memory, target.memory, cores.memory)


@lru_cache(maxsize=256)
def _launch(
    job: Job,
    source: DType | None,
    shape: Shape,
    sizes: Shape,
    steps: int,
    to_states: bool,
    is_totals: bool,
    has_cores: bool,
) -> Launch:
    outers, _, inner = shape
    width = 0 if source is None else width_of(inner)
    nothing = job.nothing.tobytes().ljust(8, b"\0")
    layout = by_value(np.array((*shape, *sizes), np.int64), nothing)
    return Launch(
        kernel(job, source, to_states, is_totals, steps, width),
        blocks_for(outers * sizes[-1], inner, width),
        THREADS,
        0,
        (layout, np.int32(has_cores)),
    )

"""The launches of rolling.cu and short_windows.cu."""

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

# In the order of states.cuh.
_OPS = ("sum", "mean", "rms", "count", "var", "std", "min", "max")
#: The results that a thread gives: from samples, and from partial results, which are larger.
MOST_STEPS = 16
_MOST_STEPS_OF_STATES = 4
# A core with more whole chunks than this is taken from their totals.
_MOST_CHUNKS_READ = 4
# The bytes of a short window's samples and partial results, which lie in a thread's registers.
_SHORT_WINDOW_BYTES = 768
# Of the shortest windows, a thread gives about so many results at once.
_USUAL_SPAN = 24
# A line is marched along in parts, where that is needed to have so many threads.
_MARCHING_THREADS = 2**19
# So that a block's tile fits in the shared memory of any card.
_MOST_STAGED_BYTES = 256
# A shorter part would read too much halo, and a longer one leave the last threads working alone.
_SPANS_OF_A_PART = 2, 16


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
    def macros(self) -> dict[str, Any]:
        return {
            "REAL": c_type(self.real),
            "OP": _OPS.index(self.name),
            "IGNORES": int(self.ignores),
            "COUNTS": int(not self.is_separable),
        }

    def is_short(self, size: int) -> bool:
        held = size * (self.real.itemsize + self.state.itemsize)
        fits = size * max(self.real.itemsize, 4) <= _MOST_STAGED_BYTES
        return self.name != "count" and fits and held <= _SHORT_WINDOW_BYTES

    def layout(self, *sizes: int) -> Any:
        return by_value(np.array(sizes, np.int64), self.nothing.tobytes().ljust(8, b"\0"))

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
        **job.macros,
        FROM_STATES=int(source is None),
        TO_STATES=int(to_states),
        TOTALS=int(is_totals),
        STEPS=steps,
        WIDTH=width,
        WARPS=WARPS,
    )


@cache
def short_kernel(job: Job, source: DType, size: int, span: int, width: int) -> Kernel:
    sizes = {"SIZE": size, "SPAN": span, "WIDTH": width, "THREADS": THREADS[0]}
    return Kernel.of(__file__, "short_windows", INPUT=c_type(source), **job.macros, **sizes)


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
    device = target.memory.device.id
    if source.dtype is not None and target.dtype is not None and job.is_short(size):
        launch = _short_launch(job, source.dtype, source.shape, first, size, target.shape[1])
        launch(device, source.memory, target.memory)
        return
    most = _MOST_STEPS_OF_STATES if source.dtype is None else MOST_STEPS
    steps = min(1 << size.bit_length() - 1, most)
    outers, count, inner = target.shape
    chunks = ceil_div(count, steps)
    whole_chunks = size // steps - 1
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
    return Launch(
        kernel(job, source, to_states, is_totals, steps, width),
        blocks_for(outers * sizes[-1], inner, width),
        THREADS,
        0,
        (job.layout(*shape, *sizes), np.int32(has_cores)),
    )


@lru_cache(maxsize=256)
def _short_launch(
    job: Job, source: DType, shape: Shape, first: int, size: int, count: int
) -> Launch:
    outers, _, inner = shape
    width = width_of(inner)
    span = max(round(_USUAL_SPAN / size), 1) * size
    span -= 1 - span % 2
    lines = 1
    reciprocal = 0
    if width:
        spans = THREADS[0] // width
        parts = ceil_div(count, spans * span)
        with_halo = ceil_div(count + size - 1, span)
        if 2 * with_halo <= spans:
            lines = spans // with_halo
            spans = with_halo
            reciprocal = ceil_div(2**32, spans * span * width)
        blocks = ceil_div(outers, lines) * parts
    else:
        total = ceil_div(count, span)
        fewest, most = _SPANS_OF_A_PART
        parts = ceil_div(total, min(max(total * outers * inner // _MARCHING_THREADS, fewest), most))
        spans = ceil_div(total, parts)
        blocks = ceil_div(outers * parts * inner, THREADS[0])
    layout = job.layout(*shape, first, count, parts, spans, lines, reciprocal)
    return Launch(short_kernel(job, source, size, span, width), blocks, THREADS, 0, (layout,))

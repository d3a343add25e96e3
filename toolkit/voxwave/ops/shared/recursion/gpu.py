"""The launches of a recurrence: sweep.cu or sums.cu twice, with carries.cu between."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape, ceil_div
from voxwave.cuda.chunks import THREADS, WARPS, blocks_for, width_of
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.cuda.runtime import load_cupy
from voxwave.ops.shared.recursion.recurrence import Entries, Recurrence

# In the order of sweep.cu.
CAUSAL, FORWARD, BACKWARD = range(3)
#: The samples that a thread of sweep.cu takes, and those of a warp of sums.cu.
CHUNK = 256
CHUNK_OF_SUMS = 4096
# On shorter lines, a warp of sums.cu would be mostly idle.
_SHORTEST_FOR_SUMS = 256
_FAN = 16
_STEPS = 32


@cache
def sweep_kernel(
    source: DType, real: DType, sections: int, phase: int, skips: bool, width: int
) -> Kernel:
    return Kernel.of(
        __file__,
        "sweep",
        INPUT=c_type(source),
        REAL=c_type(real),
        SECTIONS=sections,
        PHASE=phase,
        SKIPS=int(skips),
        WIDTH=width,
        WARPS=WARPS,
    )


@cache
def sums_kernel(source: DType, real: DType, skips: bool) -> Kernel:
    types = {"INPUT": c_type(source), "REAL": c_type(real)}
    return Kernel.of(__file__, "sums", SKIPS=int(skips), WARPS=WARPS, **types)


@cache
def carries_kernel(order: int) -> Kernel:
    return Kernel.of(__file__, "carries", ORDER=order, FAN=_FAN, THREADS=THREADS[0])


def scratch_bytes(recurrence: Recurrence, lines: int, count: int) -> int:
    return 20 * (recurrence.order + 1) * lines * (ceil_div(count, CHUNK) + 3)


class Sweeps:
    """It keeps the launches and the matrices of the shapes that it has met."""

    def __init__(self, recurrence: Recurrence) -> None:
        self._recurrence = recurrence
        self._plans = lru_cache(maxsize=16)(self._plan)
        self._passing = lru_cache(maxsize=32)(self._uploaded)

    def run(
        self, block: Block, first: int, out: Block, entries: Entries, is_forward_only: bool = False
    ) -> Block:
        """Fill ``out`` from sample ``first`` of the block on. Return the last sweep's states.

        Both arrays are (outer, length, inner).
        """
        cupy = load_cupy()
        device = out.device.id
        outers, count, inner = out.shape
        size = self._recurrence.order + 1
        phases = (FORWARD, BACKWARD) if self._recurrence.is_zero_phase else (CAUSAL,)
        # A buffer that is freed while its kernel is queued is safe: the pool follows the stream.
        held: list[tuple[Block | None, ...]] = []
        for phase, entry in zip(phases[: 1 if is_forward_only else 2], entries, strict=False):
            chunk, launch = self._plans(block.shape, block.dtype, first, count, out.dtype, phase)
            chunks = ceil_div(count, chunk)
            states = cupy.empty((outers, chunks, inner, size))
            exits = cupy.empty((outers, inner, size))
            held.append(
                (None if entry is None else cupy.asarray(entry, blocking=True), states, exits)
            )
            pointers = [_addresses(held[-1]), _addresses(held[0])]
            if chunks > 1:
                launch(False, device, block, out, pointers)
                self._join(states, chunk, device)
            launch(True, device, block, out, pointers)
        return exits

    def _join(self, states: Block, chunk: int, device: int) -> None:
        """Turn the states that the chunks reach from rest into the true ones."""
        outers, chunks, inner, size = states.shape
        groups = load_cupy().empty((outers, ceil_div(chunks, _FAN), inner, size))
        arrays = states, groups, self._passing(chunk, device)
        if chunks > _FAN:
            _carries(states.shape, False)(device, *arrays)
            self._join(groups, chunk * _FAN, device)
        _carries(states.shape, True)(device, *arrays)

    def _uploaded(self, samples: int, device: int) -> Block:
        return load_cupy().asarray(self._recurrence.passing(samples), blocking=True)

    def _plan(
        self, shape: Shape, source: DType, first: int, count: int, real: DType, phase: int
    ) -> tuple[int, Callable[..., None]]:
        recurrence = self._recurrence
        sections = recurrence.sections
        outers, length, inner = shape
        is_by_warps = not len(sections) and inner == 1 and count >= _SHORTEST_FOR_SUMS
        chunk = CHUNK_OF_SUMS if is_by_warps else min(CHUNK, ceil_div(count, _STEPS) * _STEPS)
        chunks = ceil_div(count, chunk)
        sizes = outers, length, inner, first, count, chunk, chunks, recurrence.padding
        arguments = [by_value(np.array(sizes, np.int64))]
        if is_by_warps:
            kernel = sums_kernel(source, real, recurrence.skips)
            blocks = ceil_div(outers * chunks, WARPS)
        else:
            width = width_of(inner)
            kernel = sweep_kernel(source, real, len(sections), phase, recurrence.skips, width)
            blocks = blocks_for(outers * chunks, inner, width)
            coefficients = np.delete(sections, 3, 1) if len(sections) else np.zeros(5)
            arguments.insert(0, by_value(coefficients, recurrence.steady))
        both = [Launch(kernel, blocks, THREADS, 0, (*arguments, np.int32(n))) for n in (0, 1)]

        def launch(writes: bool, device: int, block: Block, out: Block, states: list[Any]) -> None:
            both[writes](device, block, out, *states[: 1 if is_by_warps else 2])

        return chunk, launch


def _addresses(arrays: tuple[Block | None, ...]) -> Any:
    return by_value(np.array([0 if one is None else one.data.ptr for one in arrays], np.uint64))


@lru_cache(maxsize=64)
def _carries(shape: Shape, is_down: bool) -> Launch:
    outers, chunks, inner, size = shape
    threads = outers * ceil_div(chunks, _FAN) * inner
    arguments = (*map(np.int64, shape[:3]), np.int32(is_down))
    return Launch(carries_kernel(size - 1), ceil_div(threads, THREADS[0]), THREADS, 0, arguments)

"""fft on the GPU: a pass for each axis, in one kernel, in a few, or around cuFFT."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType, widen_bfloat16
from voxwave.core.regions import Shape
from voxwave.cuda.counter import lowered_flag
from voxwave.cuda.kernels import Launch
from voxwave.cuda.runtime import describe_gpu, load_cupy
from voxwave.ops.shared.fourier import cufft, launches, tiling
from voxwave.ops.shared.fourier.passes import Pass, make_passes
from voxwave.ops.shared.fourier.radices import Plan
from voxwave.ops.shared.fourier.tapering import as_frames, as_values, tapered
from voxwave.ops.shared.fourier.transform import Transform


class Move(NamedTuple):
    """One trip of the data through memory."""

    #: One of our kernels, or a call of cuFFT with the source and the target.
    action: Launch | Callable[[Block, Block], None]
    result_bytes: int
    in_place: bool


@dataclass(frozen=True)
class Program:
    job: Transform
    moves: list[Move]
    has_pairs: bool
    device: int

    @cached_property
    def first_in_result(self) -> int:
        """Return the first move from which the data can stay in the result's own memory."""
        return max(n for n, move in enumerate(self.moves) if not n or not move.in_place)

    @cached_property
    def _only(self) -> Launch | None:
        """Return the one launch of a program that needs nothing else."""
        action = self.moves[0].action
        is_more = self.job.detrends or self.job.storage.char == "e"
        return (
            action if isinstance(action, Launch) and not (len(self.moves) > 1 or is_more) else None
        )

    def run(self, block: Block, out: Block) -> bool:
        """Fill ``out``. Return whether a value overflows float16, which waits for the GPU."""
        if self._only and block.data.ptr % 16 == out.data.ptr % 16 == 0:
            self._only(self.device, block, out, None, None)
            return False
        cupy = load_cupy()
        job = self.job
        source = block if _holds_pairs(block) else block.copy()
        result = out if _holds_pairs(out) else cupy.empty_like(out)
        means = _means(job, block, self.has_pairs) if job.detrends else None
        overflow = lowered_flag() if job.storage.char == "e" else None
        for number, move in enumerate(self.moves):
            if number >= self.first_in_result:
                target = result
            elif move.in_place and number:
                target = source
            else:
                target = cupy.empty(move.result_bytes, np.uint8)
            if isinstance(move.action, Launch):
                move.action(self.device, source, target, means, overflow and overflow.address)
            else:
                move.action(source, target)
            source = target
        if result is not out:
            out.data.copy_from_device_async(result.data, out.nbytes)
        return bool(overflow and overflow.read())


def _holds_pairs(array: Block) -> bool:
    """Whether two neighbouring parts can be read as one."""
    return array.dtype.kind == "c" or not array.data.ptr % (2 * array.itemsize)


def plan(job: Transform, shape: Shape, dtype: DType, has_pairs: bool, device: int) -> Program:
    gpu = describe_gpu(device)
    moves = []
    part = np.empty(0, dtype).real.dtype if dtype.kind == "c" else dtype
    values = shape[: len(shape) - has_pairs]
    for axis, one in make_passes(job, values, part, has_pairs or dtype.kind == "c"):
        stages = axis.plan
        if stages is None:
            stages = tiling.auto_plan(axis, job, gpu)
        if stages is None:
            moves += _around_cufft(one)
        elif tile := launches.tile_launch(one, stages, gpu.shared_memory):
            moves.append(Move(tile, one.result_bytes, one.fits_in_place))
        else:
            moves += _part_by_part(one, stages, gpu.shared_memory)
    return Program(job, moves, has_pairs, device)


def run_unfused(job: Transform, block: Block, has_pairs: bool, out: Block) -> bool:
    """Transform like ``Program.run``, but with the tapered frames in an array of their own."""
    values = as_values(
        widen_bfloat16(block) if block.dtype.name == "bfloat16" else block, has_pairs, job.real
    )
    if job.framing:
        values = as_frames(values, job.axes[0].axis, *job.framing)
    axes = tuple(replace(one, axis=one.axis + bool(job.framing)) for one in job.axes)
    for one in axes:
        values = values[(slice(None),) * one.axis + (slice(one.taken),)]
    values = load_cupy().ascontiguousarray(tapered(values, job, [one.axis for one in axes]))
    rest = replace(job, axes=axes, window=None, detrends=False, removes_slopes=False, framing=None)
    return _remembered_plan(rest, values.shape, values.dtype, False, block.device.id).run(
        values, out
    )


_remembered_plan = lru_cache(maxsize=8)(plan)


def _part_by_part(whole: Pass, stages: Plan, shared_memory: int) -> list[Move]:
    if not stages:
        return [Move(launches.copy_launch(whole, whole.is_inverse), whole.result_bytes, False)]
    moves = []
    parts = tiling.parts_of_plan(whole, stages, shared_memory)
    span = 1
    for number, part in enumerate(parts):
        one = whole.from_work() if number else whole
        one = one.into_work() if number < len(parts) - 1 else one
        launch = launches.part_launch(one, part, span, whole.is_inverse)
        moves.append(Move(launch, one.result_bytes, False))
        span *= math.prod(part)
    return moves


def _around_cufft(one: Pass) -> list[Move]:
    """Return the call of cuFFT, with a copy before or after it if there is something to fuse."""

    def copy(part: Pass) -> Move:
        return Move(launches.copy_launch(part, False), part.result_bytes, False)

    kind = "C2C"
    before = (True, one.length)
    after = (True, one.length)
    if one.inner == 1 and one.is_forward_real:
        kind = "R2C"
        before = (False, one.length)
        after = (True, one.outlet.results)
    elif one.inner == 1 and one.inlet.is_half:
        kind = "C2R"
        before = (True, one.length // 2 + 1)
        after = (False, one.length)
    reading = one.into_work(*before)
    writing = one.from_work(*after)
    moves = [] if one.inlet == one.from_work(*before).inlet else [copy(reading)]
    size = one.into_work(*after).result_bytes
    moves.append(Move(partial(cufft.execute, one, kind), size, kind == "C2C"))
    if one.outlet != one.into_work(*after).outlet:
        # A copy that moves no value to another place may work where it finds them.
        stays = writing.fits_in_place and not one.outlet.is_shifted
        moves.append(copy(replace(writing, length=after[1]))._replace(in_place=stays))
    return moves


def _means(job: Transform, block: Block, has_pairs: bool) -> Block:
    """Return each transform's mean, for each line of the first pass, as complex128."""
    cupy = load_cupy()
    first = job.axes[0].axis
    if block.dtype.name == "bfloat16":
        block = widen_bfloat16(block)
    shape = list(block.shape)
    strides = list(block.strides)
    for one in job.axes:
        shape[one.axis] = one.taken
    axes = tuple(one.axis for one in job.axes)
    lines = list(block.shape)
    lines[first] = 1
    if job.framing:
        frame, hop = job.framing
        shape.insert(first, (block.shape[first] - frame) // hop + 1)
        strides.insert(first, hop * strides[first])
        lines.insert(first, shape[first])
        axes = (first + 1,)
    samples: Any = cupy.ndarray(shape, block.dtype, block.data, strides)
    wide = np.complex128 if block.dtype.kind == "c" else np.float64
    means = samples.sum(axes, wide, keepdims=True) / math.prod(one.taken for one in job.axes)
    means = cupy.ascontiguousarray(cupy.broadcast_to(means, lines))
    return means if has_pairs else means.astype(np.complex128, copy=False)

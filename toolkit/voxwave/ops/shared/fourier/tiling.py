"""Which plan runs on the GPU, and how tile.cu is laid out for it. Needs no GPU, only its limits."""

import math
from typing import NamedTuple

from voxwave.core.regions import ceil_div
from voxwave.cuda.runtime import Gpu
from voxwave.ops.shared.fourier.passes import Pass
from voxwave.ops.shared.fourier.radices import Plan, fewest_stages
from voxwave.ops.shared.fourier.transform import AxisTransform, Transform

LONGEST_IN_TILE = 4096
# The figures below are the quickest on an H100, from benchmarks/tune_fft.py.
# Up to here a tile has enough lines for neighbouring threads to work on one butterfly of each.
_LONGEST_SHORT = 160
_SHORT_THREADS = 128
_LONG_THREADS = 256
_FEWEST_VALUES_A_THREAD = 8
# A strided tile reads a piece of each row, and wide pieces waste less on misaligned ends.
_STRIDED_LINES = 128
_STRIDED_TILE_BYTES = 80 * 1024
# What a multiprocessor holds on every card.
_RESIDENT_THREADS = 1024
_REGISTERS = 2**16
# The narrowest piece of a row that device memory serves without waste.
_SECTOR_BYTES = 32
# A part of a longer line has so many values at most.
_LONGEST_PART = 512
# The tile of such a part takes so much of each row.
_PART_ROW_BYTES = 128


class Tiling(NamedTuple):
    """A block takes ``lines`` lines, and gives each ``workers`` threads."""

    lines: int
    workers: int
    #: Whether neighbouring threads work on neighbouring lines, rather than within one.
    across: bool
    #: Whether the ends pass through shared memory, to be read and written in the order they lie in.
    stages_in: bool
    stages_out: bool
    min_blocks: int = 1


def has_kernel(length: int) -> bool:
    return length <= LONGEST_IN_TILE and fewest_stages(length) is not None


def auto_plan(one: AxisTransform, job: Transform, gpu: Gpu) -> Plan | None:
    """Return the stages for an axis, or None to leave it to cuFFT."""
    if not has_kernel(one.length):
        return None
    line_bytes = one.length * 2 * job.real.itemsize
    lines = _SECTOR_BYTES // (2 * job.real.itemsize) if one.is_strided else 1
    if lines * line_bytes * 17 // 16 > gpu.shared_memory:
        return None
    if one.is_real and one.length % 2 == 0 and one.length > 2:
        half = fewest_stages(one.length // 2) or ()
        return (2, *half) if job.is_inverse else (*half, 2)
    return fewest_stages(one.length)


def packed_plan(one: Pass, plan: Plan) -> Plan | None:
    """Return the other stages, if the one next to a real signal's spectrum has radix 2.

    They then work on the even and the odd samples together, as one complex line of half the length.
    """
    if len(plan) > 1 and one.inlet.is_half and plan[0] == 2:
        return plan[1:]
    return plan[:-1] if len(plan) > 1 and one.is_forward_real and plan[-1] == 2 else None


def choose_tiling(one: Pass, stages: Plan, is_packed: bool, shared_memory: int) -> Tiling | None:
    """Return the tiling, or None if not even one line fits in shared memory."""
    size = math.prod(stages)
    largest = max(stages)
    line_bytes = size * 2 * one.real.itemsize
    workers = _workers(stages, _LONG_THREADS)
    splits_out = is_packed and not one.is_inverse
    if one.inner > 1:
        lines = _power_of_two(min(_STRIDED_LINES, _STRIDED_TILE_BYTES // line_bytes))
        lines = max(lines, _SECTOR_BYTES // (2 * one.real.itemsize))
        is_light = size <= _LONGEST_SHORT and one.real.itemsize == 4
        while lines * workers > _RESIDENT_THREADS // (1 if is_light else 2):
            workers = ceil_div(workers, 2)
        tiling = Tiling(lines, workers, True, False, splits_out)
    elif size <= _LONGEST_SHORT:
        # Where two radices are nearly alike, a few idle threads beat a second round.
        if largest >= 12 and 4 * largest <= 5 * min(stages):
            workers = size // min(stages)
        lines = _power_of_two(max(16, _SHORT_THREADS // workers))
        tiling = Tiling(lines, workers, True, True, True)
    else:
        tiling = Tiling(max(1, _LONG_THREADS // workers), workers, False, False, splits_out)
    while shared_bytes(one, stages, tiling) > shared_memory:
        if tiling.lines == 1:
            return None
        tiling = tiling._replace(lines=tiling.lines // 2)
    return _with_few_registers(one, stages, tiling)


def parts_of_plan(one: Pass, plan: Plan, shared_memory: int) -> list[Plan]:
    """Cut the plan of a line too long for a tile into the fewest, most even parts that fit."""

    def runs(limit: int) -> list[Plan]:
        found: list[Plan] = [()]
        for radix in plan:
            fits = not found[-1] or math.prod(found[-1]) * radix <= limit
            found[-1:] = [(*found[-1], radix)] if fits else [found[-1], (radix,)]
        return found

    longest = min(_LONGEST_PART, shared_memory // (2 * _PART_ROW_BYTES))
    return min(map(runs, range(max(longest, 2) + 1)), key=len)


def part_tiling(one: Pass, stages: Plan, span: int) -> Tiling:
    workers = _workers(stages, _LONG_THREADS // 8)
    lines = _PART_ROW_BYTES // (2 * one.real.itemsize) * (2 if workers <= 8 else 1)
    return _with_few_registers(
        one,
        stages,
        Tiling(
            lines, workers, True, False, span == one.inner == 1 and math.prod(stages) < one.length
        ),
    )


def _workers(stages: Plan, most: int) -> int:
    size = math.prod(stages)
    workers = size // max(stages)
    while workers > most or (workers > 1 and size < workers * _FEWEST_VALUES_A_THREAD):
        workers = ceil_div(workers, 2)
    return workers


def _with_few_registers(one: Pass, stages: Plan, tiling: Tiling) -> Tiling:
    """Cap the registers, or the compiler takes so many that few loads are in flight."""
    values = max(-(-math.prod(stages) // radix // tiling.workers) * radix for radix in stages)
    for_addresses = 40 if tiling.across or one.inlet.is_half else 28
    registers = 2 * values * one.real.itemsize // 4 + for_addresses
    resident = min(_RESIDENT_THREADS, _REGISTERS // registers)
    return tiling._replace(min_blocks=max(1, min(resident // (tiling.lines * tiling.workers), 16)))


def pitch(one: Pass, stages: Plan, tiling: Tiling) -> int:
    """Return the slots that a line takes in shared memory, with those that keep banks apart."""
    slots = max(
        math.prod(stages), one.length // 2 + 1 if one.inlet.is_half and tiling.stages_in else 0
    )
    if is_padded(one, tiling):
        return slots + slots // 16
    return slots if one.inner > 1 else slots | 1


def is_padded(one: Pass, tiling: Tiling) -> bool:
    """Whether a slot is left empty after every 16."""
    return not tiling.across or (one.inner > 1 and tiling.lines * one.real.itemsize < 64)


def shared_bytes(one: Pass, stages: Plan, tiling: Tiling) -> int:
    is_used = stages[1:] or tiling.stages_in or tiling.stages_out
    return tiling.lines * pitch(one, stages, tiling) * 2 * one.real.itemsize if is_used else 0


def _power_of_two(limit: int) -> int:
    return 1 << max(limit, 1).bit_length() - 1

"""The iteration on the GPU, in kernels that fuse its arithmetic into the transforms.

A convolution of a volume takes four trips through memory: along y, along z and back with the
product between, back along y, and along the rows, where the next one begins.
"""

import itertools
import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType
from voxwave.core.regions import Box, Shape, ceil_div, shape_of
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.cuda.runtime import describe_gpu, load_cupy
from voxwave.ops.deconvolve.rounds import (
    LARGEST_RATIO,
    LEAST_SHARE,
    LEAST_WEIGHT,
    Outcome,
    Problem,
)
from voxwave.ops.shared.fourier.radices import Plan

_RADICES = (16, 15, 14, 12, 10, 9, 8, 7, 6, 5, 4, 3, 2)
# An odd last radix keeps the banks of shared memory apart.
_LAST_RADICES = (3, 5, 7, 9, 15)
_FIRST_ROW_RADIX = 8
# A stage more costs about as much as this share of the length.
_STAGE_COST = 0.06
_COMPLEX_BYTES = 8
_LOADED = ("as it is", "mask", "data")
_FLOAT = np.dtype(np.float32)


class Tuning(NamedTuple):
    #: The threads of a block, and the most that its lines take of shared memory.
    strided_threads: int = 256
    strided_bytes: int = 75 * 1024
    most_lines: int = 32
    row_threads: int = 128
    #: The registers that a thread may take.
    strided_registers: int = 80
    row_registers: int = 96
    update_registers: int = 128


TUNING = Tuning()


@cache
def plan_for(least: int) -> Plan:
    """Return the radices of the quickest transform of at least this length."""
    plans = []
    for count in range(1, 5):
        for first in itertools.combinations_with_replacement(_RADICES, count):
            size = math.prod(first)
            plans += [(*first, last) for last in _LAST_RADICES if size * last >= least]
        if count > 1 and plans:
            break
    return min(
        plans,
        key=lambda plan: (math.prod(plan) * (1 + _STAGE_COST * len(plan)), max(plan)),
        default=(least,),
    )


@cache
def plan_for_rows(least: int) -> Plan:
    """Return a plan of the same length. Its first stage holds the update's values in registers."""
    usual = plan_for(least)
    plans = [
        (*first, last)
        for first in itertools.product(_RADICES, repeat=len(usual) - 1)
        for last in _LAST_RADICES
        if math.prod(first) * last == math.prod(usual)
    ]
    return min(plans, key=lambda plan: (abs(plan[0] - _FIRST_ROW_RADIX), max(plan)), default=usual)


def padded_shape(estimate: Shape) -> Shape:
    return tuple(math.prod(plan_for(length)) for length in estimate)


def takes(problem: Problem, shape: Shape, real: DType, device: int) -> bool:
    """Whether images of this shape suit the kernels: two or three axes, whose lines fit a block."""
    if real != _FLOAT or len(shape) not in (2, 3):
        return False
    longest = max(padded_shape(problem.estimate_shape(shape)))
    return longest * _COMPLEX_BYTES <= describe_gpu(device).shared_memory


def _min_blocks(threads: int, registers: int, shared_bytes: int, shared_memory: int) -> int:
    return max(
        min(2**16 // (registers * threads), shared_memory // shared_bytes, 1024 // threads), 1
    )


def strided_kernel(
    plan: Plan, work: str, inner: int, shared_memory: int
) -> tuple[Kernel, int, int]:
    """Return it with a block's lines and threads."""
    line_bytes = math.prod(plan) * _COMPLEX_BYTES
    # Four values fill the smallest piece that device memory serves.
    lines = min(max(TUNING.strided_bytes // line_bytes, 4), shared_memory // line_bytes)
    lines = math.gcd(1 << lines.bit_length() - 1, inner, TUNING.most_lines)
    workers = _workers(plan, TUNING.strided_threads // lines, max(32 // lines, 1))
    threads = lines * workers
    blocks = _min_blocks(threads, TUNING.strided_registers, lines * line_bytes, shared_memory)
    return _kernel("strided_lines", plan, work, lines, workers, blocks), lines, threads


def rows_kernel(
    plan: Plan, work: str, source: DType, is_traced: bool, shared_memory: int
) -> tuple[Kernel, int, int]:
    """Return it with a block's lines and threads."""
    size = math.prod(plan)
    workers = _workers(plan, max(TUNING.row_threads, min(size // 12, 512)), 16)
    lines = max(TUNING.row_threads // workers, 1)
    if lines * workers % 32:
        lines *= 2
    if lines * size * _COMPLEX_BYTES > shared_memory:
        lines = 1
        workers = ceil_div(workers, 32) * 32
    threads = lines * workers
    registers = TUNING.update_registers if work == "UPDATE" else TUNING.row_registers
    blocks = _min_blocks(threads, registers, lines * size * _COMPLEX_BYTES, shared_memory)
    own: dict[str, str | int] = {"INPUT": c_type(source), "TRACED": int(is_traced)}
    return _kernel("real_rows", plan, work, lines, workers, blocks, **own), lines, threads


def _workers(plan: Plan, about: int, multiple: int) -> int:
    """Return a number of threads for a line that leaves few of them idle in any stage."""
    size = math.prod(plan)

    def steps(workers: int) -> int:
        return sum(ceil_div(size // radix, workers) * radix for radix in plan) * workers

    most = max(min(about * 5 // 4, size // min(plan)), multiple)
    choices = [n for n in range(multiple, most + 1, multiple) if 2 * n >= most] or [multiple]
    return min(choices, key=lambda workers: (steps(workers), -workers))


def _kernel(
    name: str, plan: Plan, work: str, lines: int, workers: int, blocks: int, **own: str | int
) -> Kernel:
    layout = {"LINES": lines, "WORKERS": workers, "MIN_BLOCKS": blocks}
    radices = ", ".join(map(str, plan))
    return Kernel.of(__file__, name, REAL="float", RADICES=radices, WORK=work, **layout, **own)


@cache
def _twiddles(plan: Plan) -> Any:
    roots = []
    length = math.prod(plan)
    for radix in plan[:-1]:
        turns = np.outer(range(1, radix), range(length // radix)).ravel()
        roots.append(np.exp(-2j * np.pi / length * turns))
        length //= radix
    return np.concatenate(roots).astype(np.complex64)


def _in_three(values: Any, first: int) -> Any:
    return (first,) * (3 - len(values)) + tuple(values)


class _Run:
    """The arrays and the launches for some images of one shape."""

    def __init__(self, problem: Problem, images: Block, wanted: Box) -> None:
        cupy = load_cupy()
        self._problem = problem
        self._device = images.data.device_id
        self._shared_memory = describe_gpu(self._device).shared_memory
        estimate = problem.estimate_shape(images.shape[1:])
        self._plans = [*map(plan_for, estimate[:-1]), plan_for_rows(estimate[-1])]
        self._twiddles = [cupy.asarray(_twiddles(plan)) for plan in self._plans]
        self.padded = _in_three(padded_shape(estimate), 1)
        self.estimate = _in_three(estimate, 1)
        self._pitch = ceil_div(self.padded[2] // 2 + 1, 16) * 16
        self._wanted = (
            *_in_three([span.start for span in wanted], 0),
            *_in_three(shape_of(wanted), 1),
            *_in_three(problem.radii, 0),
        )
        self.notes = cupy.zeros(problem.iterations + 1, np.float64)
        self._launches: dict[Any, Launch] = {}

    def new_spectrum(self, count: int) -> Block:
        return load_cupy().empty((count, *self.padded[:2], self._pitch), np.complex64)

    def rows(
        self,
        work: str,
        spectrum: Block,
        image: Block,
        state: Any = (None,) * 4,
        done: int = 0,
        loaded: str = "data",
        is_traced: bool = False,
    ) -> None:
        """``state`` has the weights, the newer and the older estimate, and the result."""
        problem = self._problem
        shape = _in_three(image.shape[1:], 1)
        planes, rows, _ = shape if work in ("LOAD", "RATIO") else self.estimate
        source = _FLOAT if work == "WEIGHTS" else image.dtype
        kernel, lines, threads = self._rows_kernel(work, source, is_traced)
        pairs = len(spectrum) * planes * ceil_div(rows, 2)
        is_last = work == "UPDATE" and done + 1 == problem.iterations
        integers = (pairs, planes, rows, *self.padded[:2], self._pitch, *shape, *self._wanted)
        background = 0 if loaded == "as it is" else problem.background
        momenta = (problem.momentum(done), problem.momentum(done + 1))
        geometry = by_value(
            np.array((*integers, _LOADED.index(loaded), done, is_last), np.int64),
            np.array((background, *momenta, LEAST_WEIGHT, LEAST_SHARE, LARGEST_RATIO), _FLOAT),
        )
        shared_bytes = lines * self.padded[2] * _COMPLEX_BYTES
        launch = Launch(kernel, ceil_div(pairs, lines), (threads,), shared_bytes, (geometry,))
        launch(self._device, spectrum, image, *state, self.notes, self._twiddles[-1])

    def _rows_kernel(self, work: str, source: DType, is_traced: bool) -> tuple[Kernel, int, int]:
        return rows_kernel(self._plans[-1], work, source, is_traced, self._shared_memory)

    def transform(self, spectrum: Block, taken: Shape) -> None:
        """Finish the transform of rows that lie within this shape."""
        if len(self._plans) == 3:
            self._strided(1, "FORWARD", spectrum, None, taken, taken)
        self._strided(0, "FORWARD", spectrum, None, taken, taken)

    def convolve(self, spectrum: Block, transfer: Block, taken: Shape, kept: Shape) -> None:
        """Take the rows within one shape to those within another. To a smaller one, it blurs."""
        if len(self._plans) == 3:
            self._strided(1, "FORWARD", spectrum, None, taken, kept)
        self._strided(0, "PRODUCT", spectrum, transfer, taken, kept)
        if len(self._plans) == 3:
            self._strided(1, "BACKWARD", spectrum, None, taken, kept)

    def _strided(
        self, axis: int, work: str, spectrum: Block, transfer: Block, taken: Shape, kept: Shape
    ) -> None:
        key = (axis, work, len(spectrum), taken, kept)
        if key not in self._launches:
            plan = self._plans[axis]
            inner = self._pitch * (self.padded[1] if len(self._plans) - axis == 3 else 1)
            planes = (kept if work == "BACKWARD" else taken)[0] if axis else 1
            sizes = (inner, planes, self.padded[0] if axis else 1, taken[axis], kept[axis])
            sign = -1 if math.prod(kept) < math.prod(taken) else 1
            geometry = by_value(np.array(sizes, np.int64), np.array((sign, 0), _FLOAT))
            kernel, lines, threads = strided_kernel(plan, work, inner, self._shared_memory)
            blocks = len(spectrum) * planes * inner // lines
            shared_bytes = lines * math.prod(plan) * _COMPLEX_BYTES
            self._launches[key] = Launch(kernel, blocks, (threads,), shared_bytes, (geometry,))
        self._launches[key](self._device, spectrum, transfer, self._twiddles[axis])


def run(
    problem: Problem, images: Block, wanted: Box, out: Block, is_traced: bool, is_thorough: bool
) -> Outcome:
    """Do what ``rounds.run`` does. Unless it is thorough or traced, it does not wait."""
    cupy = load_cupy()
    own = _Run(problem, images, wanted)
    shape = images.shape[1:]
    estimate = problem.estimate_shape(shape)
    transfer = own.new_spectrum(1)
    flipped = np.ascontiguousarray(np.flip(problem.psf)[None] / math.prod(own.padded), _FLOAT)
    own.rows("LOAD", transfer, cupy.asarray(flipped), loaded="as it is")
    own.transform(transfer, problem.psf.shape)

    spectrum = own.new_spectrum(len(images))
    held = (len(images), *own.estimate[:2], own.padded[2])
    weights, newer, older = (cupy.empty(held, _FLOAT) for _ in range(3))
    own.rows("LOAD", spectrum, images, loaded="mask")
    own.convolve(spectrum, transfer, shape, estimate)
    own.rows("WEIGHTS", spectrum, images, (weights, None, None, None))
    own.rows("LOAD", spectrum, images)
    for done in range(problem.iterations):
        if done:
            own.convolve(spectrum, transfer, estimate, shape)
            own.rows("RATIO", spectrum, images, done=done, is_traced=is_traced)
        own.convolve(spectrum, transfer, shape, estimate)
        own.rows("UPDATE", spectrum, images, (weights, newer, older, out), done)
        newer, older = older, newer
    if not is_traced and (not is_thorough or images.dtype.kind in "bu"):
        return Outcome()
    has_negatives, *fits, _ = own.notes.get().tolist()
    return Outcome(bool(has_negatives), tuple(fits) if is_traced else ())

"""The macros, sizes and arguments that the register kernels and the tensor cores' kernel share."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape, ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, by_value
from voxwave.ops.shared.separable.stage import Stage

#: The kernels index within a row, and count rows, in 32 bits.
LONGEST_AXIS = 2**28
_REACH_STEP = 4
# The float32 samples in a sector of device memory.
_SECTOR = 8


class Weighing(NamedTuple):
    """What the kernels need to work around missing samples (see weighted.py)."""

    #: The sum of all taps.
    gain: float
    #: Whether missing samples stay missing.
    keeps_gaps: bool


def filter_kernel(name: str, source: DType, real: DType, **macros: int) -> Kernel:
    return Kernel.of(__file__, name, INPUT=c_type(source), REAL=c_type(real), **macros)


def is_filled(stage: Stage) -> int:
    return int(stage.mode in ("constant", "normalize"))


def reach_of(stage: Stage) -> int:
    return round_up(max(stage.radius, 1), _REACH_STEP)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def divisor(value: int) -> Any:
    """Return the bytes of ``Divisor`` in common.cuh."""
    shift = 31 + (value - 1).bit_length()
    return by_value(np.array([value, ceil_div(2**shift, value), shift], np.uint32))


def padded(shape: Shape) -> Shape:
    """Return the shape of a result between two kernels, which move its rows as vectors."""
    return shape if shape[-1] % 4 == 0 else (*shape[:-1], round_up(shape[-1], _SECTOR))


def padding(shape: Shape, written: Shape, axis: int) -> Any:
    """Return the bytes of ``Padding`` in common.cuh, for the axes after ``axis``."""
    if shape[-1] == written[-1]:
        inner = math.prod(shape[axis + 1 :])
        return by_value(divisor(inner), np.uint32(inner))
    return by_value(divisor(written[-1]), np.uint32(shape[-1]))

"""The macros, sizes and arguments that the register kernels and the tensor cores' kernel share."""

from typing import Any

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, by_value
from voxwave.ops.shared.separable.stage import Stage

#: The kernels index within a row, and count rows, in 32 bits.
LONGEST_AXIS = 2**28
_REACH_STEP = 4


def filter_kernel(name: str, source: DType, real: DType, **macros: int) -> Kernel:
    return Kernel.of(__file__, name, INPUT=c_type(source), REAL=c_type(real), **macros)


def is_filled(stage: Stage) -> int:
    return int(stage.mode in ("constant", "normalize"))


def reach_of(stage: Stage) -> int:
    return round_up(max(stage.radius, 1), _REACH_STEP)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def walk_depth(steps: int, overhead: float, walkers: int, slots: int) -> int:
    """Return the length of stretch to cut walks into, where ``slots`` blocks run at once."""

    def duration(depth: int) -> float:
        return ceil_div(walkers * ceil_div(steps, depth), slots) * (depth + overhead)

    cuts = (*range(1, 65), *(waves * slots // walkers or 1 for waves in (1, 2, 4)))
    return min((ceil_div(steps, count) for count in cuts), key=duration)


def divisor(value: int) -> Any:
    """Return the bytes of ``Divisor`` in common.cuh."""
    shift = 31 + (value - 1).bit_length()
    return by_value(np.array([value, ceil_div(2**shift, value), shift], np.uint32))

"""compare on the GPU: one launch of relate.cu for each condition."""

from functools import cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, on_gpu
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.elements import c_type, merged_axes
from voxwave.cuda.kernels import Kernel, Launch, by_value

_THREADS = 256
_PACKS = 4


def relate(first: Block, second: Any, outcomes: int, out: Block, narrows: bool) -> None:
    """Fill ``out`` as ``relations.cpu.relate`` does. ``second`` may be a NumPy scalar."""
    arrays = [first, second] if on_gpu(second) else [first]
    width = 16 // max(first.itemsize, second.itemsize)
    is_flat = all(
        one.shape == out.shape
        and one.flags.c_contiguous
        and not one.data.ptr % (width * one.itemsize)
        for one in (*arrays, out)
    )
    axes = [(1, 0, 0)] if is_flat else merged_axes(out.shape, first, arrays[-1])
    strides = by_value(np.array(axes, np.int64))
    width, dimensions = (width, 0) if is_flat else (1, len(axes))
    chosen = kernel(first.dtype, second.dtype, len(arrays) == 1, width, dimensions)
    arguments = (np.int64(out.size), strides, np.int32(outcomes), np.int32(narrows))
    blocks = ceil_div(out.size, _THREADS * _PACKS * width)
    Launch(chosen, blocks, (_THREADS,), 0, arguments)(out.device.id, first, second, out)


@cache
def kernel(first: DType, second: DType, is_scalar: bool, width: int, dimensions: int) -> Kernel:
    macros: dict[str, str | int] = {
        "FIRST": c_type(first),
        "SECOND": c_type(second),
        "SCALAR": int(is_scalar),
        "WIDTH": width,
        "DIMENSIONS": dimensions,
        "THREADS": _THREADS,
        "PACKS": _PACKS,
    }
    return Kernel.of(__file__, "relate", **macros)

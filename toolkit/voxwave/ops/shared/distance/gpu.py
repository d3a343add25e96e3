"""Launches for one axis of a distance map."""

from functools import cache

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch

#: Places in a line are counted in 32 bits.
LONGEST = 2**31 - 2**12
_THREADS = 128


@cache
def rows_kernel(objects: DType) -> Kernel:
    return Kernel.of(__file__, "edge_rows", OBJECT=c_type(objects), THREADS=_THREADS)


@cache
def columns_kernel(objects: DType | None, has_squares: bool) -> Kernel:
    return Kernel.of(
        __file__,
        "envelope",
        OBJECT="bool" if objects is None else c_type(objects),
        HAS_OBJECTS=int(objects is not None),
        HAS_SQUARES=int(has_squares),
        THREADS=_THREADS,
    )


def along_axis(
    objects: Block | None, squares: Block | None, weight: float, scale: float, out: Block
) -> None:
    """The arrays have three axes, and the lines lie along the middle one."""
    cupy = array_module(out)
    outer, length, inner = out.shape
    numbers = np.int32(length), np.float64(weight), np.float64(scale)
    if objects is not None and squares is None and inner == 1:
        blocks = ceil_div(outer, _THREADS // 32)
        kernel = rows_kernel(objects.dtype)
        launch = Launch(kernel, blocks, (_THREADS,), 0, (np.int64(outer), *numbers))
        launch(out.device.id, objects, cupy.empty((outer, ceil_div(length, 1024)), np.int32), out)
        return
    kernel = columns_kernel(None if objects is None else objects.dtype, squares is not None)
    sizes = np.int64(outer * inner), np.int64(inner)
    launch = Launch(kernel, ceil_div(outer * inner, _THREADS), (_THREADS,), 0, (*sizes, *numbers))
    given = (out if one is None else one for one in (objects, squares))
    launch(out.device.id, *given, cupy.empty(out.shape, np.int32), out)

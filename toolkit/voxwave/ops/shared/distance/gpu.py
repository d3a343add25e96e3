"""Launches for one axis of a distance map."""

from functools import cache

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch

#: Places in a line are counted in 32 bits.
LONGEST = 2**31 - 2**13
_THREADS = 128
#: How many samples of a line a thread searches for.
_EACH = 8
#: The search goes at least the first far. Beyond the second, float32 cannot square an offset.
_REACHES = 64, 4000
#: An envelope takes about as long as a search of this reach, divided by the number of lines.
_REACH_TIMES_LINES = 2**21
#: A first search, from places so far apart on each line, spares the second most far lines.
_PROBES_APART = 256
_FEWEST_PROBED = 2**22


@cache
def rows_kernel(objects: DType) -> Kernel:
    return Kernel.of(__file__, "edge_rows", OBJECT=c_type(objects), THREADS=_THREADS)


@cache
def columns_kernels(objects: DType | None, has_squares: bool) -> tuple[Kernel, Kernel]:
    """Return the search for near edges, and the envelope for the lines that it leaves."""
    macros: dict[str, str | int] = {
        "OBJECT": "bool" if objects is None else c_type(objects),
        "HAS_OBJECTS": int(objects is not None),
        "HAS_SQUARES": int(has_squares),
        "THREADS": _THREADS,
    }
    return (
        Kernel.of(__file__, "search_nearby", EACH=_EACH, **macros),
        Kernel.of(__file__, "envelope", **macros),
    )


def along_axis(
    objects: Block | None, squares: Block | None, weight: float, scale: float, out: Block
) -> None:
    """The arrays have three axes, and the lines lie along the middle one."""
    if objects is not None and squares is None and out.shape[2] == 1:
        _along_rows(objects, weight, scale, out)
    else:
        _along_columns(objects, squares, weight, scale, out)


def _along_rows(objects: Block, weight: float, scale: float, out: Block) -> None:
    rows, length, _ = out.shape
    numbers = np.int64(rows), np.int32(length), np.float64(weight), np.float64(scale)
    blocks = ceil_div(rows, _THREADS // 32)
    ahead = array_module(out).empty((rows, ceil_div(length, 1024)), np.int32)
    launch = Launch(rows_kernel(objects.dtype), blocks, (_THREADS,), 0, numbers)
    launch(out.device.id, objects, ahead, out)


def _along_columns(
    objects: Block | None, squares: Block | None, weight: float, scale: float, out: Block
) -> None:
    cupy = array_module(out)
    outer, length, inner = out.shape
    lines = outer * inner
    search, envelope = columns_kernels(
        None if objects is None else objects.dtype, squares is not None
    )
    given = [out if one is None else one for one in (objects, squares)]
    sizes = np.int64(lines), np.int64(inner), np.int32(length)
    reach = min(max(_REACH_TIMES_LINES // lines, _REACHES[0]), _REACHES[1])
    is_far = cupy.zeros(lines, np.uint8)

    can_be_far = length > reach
    # A probe's time is mostly its launch, unless the array is large.
    is_probed = can_be_far and out.size >= _FEWEST_PROBED
    for apart in (_PROBES_APART, _EACH) if is_probed else (_EACH,):
        blocks = ceil_div(lines, 32) * ceil_div(length, _THREADS // 32 * apart)
        numbers = np.int32(apart), np.int32(reach), np.float32(weight), np.float64(scale)
        launch = Launch(search, blocks, (_THREADS,), 0, (*sizes, *numbers))
        launch(out.device.id, *given, is_far, out)
    if can_be_far:
        arguments = (*sizes, np.float64(weight), np.float64(scale))
        launch = Launch(envelope, ceil_div(lines, _THREADS), (_THREADS,), 0, arguments)
        launch(out.device.id, *given, is_far, cupy.empty(out.shape, np.int32), out)

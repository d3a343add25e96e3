"""Launches for extremes and medians. Masks come as bytes, and float16 as float32."""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.choices import MODES
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape, ceil_div, spliced, whole
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.cuda.runtime import describe_gpu, load_cupy
from voxwave.ops.shared.edges.halo import Halo
from voxwave.ops.shared.windows import ball_gpu, ranks_gpu, tiles
from voxwave.ops.shared.windows.network import median_network
from voxwave.ops.shared.windows.tiling import layout_of

# Beyond these, ranks.cu is quicker than a network. Its windows share only their sorted rows.
_MOST_IN_NETWORK = 63
_MOST_IN_PAIRED_NETWORK = 81
_MOST_IN_ROW = 33
_THREADS = 128
_WARPS = 4
_ROUNDS = 18
# With more shared memory, too few blocks of spans.cu would run at once.
_STAGED_BYTES = 2**15


@cache
def kernel(name: str, dtype: DType, **macros: str | int) -> Kernel:
    return Kernel.of(__file__, name, VALUE=c_type(dtype), THREADS=_THREADS, **macros)


def box_extreme(
    block: Block, halo: Halo, starts: Shape, fill: Any, is_maximum: bool, out: Block
) -> None:
    alignment = math.gcd(16, block.data.ptr, out.data.ptr)
    steps = _box_launches(halo, starts, block.shape, out.shape, block.dtype, alignment, is_maximum)
    for launch, shape in steps:
        target = out if launch is steps[-1][0] else load_cupy().empty(shape, block.dtype)
        launch(block.data.device_id, block, target, fill)
        block = target


@lru_cache(maxsize=64)
def _box_launches(
    halo: Halo,
    starts: Shape,
    shape: Shape,
    result: Shape,
    dtype: DType,
    alignment: int,
    is_maximum: bool,
) -> list[tuple[Launch, Shape]]:
    """Return a launch for each axis, with the shape that it leaves."""
    found = []
    mode = np.int32(MODES.index(halo.mode))
    is_paired = _is_paired(dtype)
    for axis, size in enumerate(halo.grown((1,) * len(shape))):
        if size == 1:
            continue
        outer = math.prod(shape[:axis])
        inner = math.prod(shape[axis + 1 :])
        length = shape[axis]
        outputs = result[axis]
        offset = starts[axis] - halo.before[axis]
        if inner == 1 and size <= 16 * _ROUNDS:
            each = (32 * _ROUNDS - size + 1) // 32 * 32
            pieces = ceil_div(outer, 1 + is_paired) * ceil_div(outputs, each)
            layout = {"ROUNDS": _ROUNDS, "WARPS": _WARPS, "PAIRED": int(is_paired)}
            chosen = kernel("rows", dtype, IS_MAXIMUM=int(is_maximum), **layout)
            sizes = map(np.int64, (pieces, outer, length, outputs, offset))
            numbers = (*sizes, np.int32(each), np.int32(size), mode)
            launch = Launch(chosen, ceil_div(pieces, _WARPS), (32 * _WARPS,), 0, numbers)
        else:
            room = _STAGED_BYTES // (size * _THREADS)
            is_staged = room >= max(dtype.itemsize, 4)
            widest = min(alignment, 1 << room.bit_length() - 1) if is_staged else alignment
            width = math.gcd(widest // dtype.itemsize, inner)
            threads = outer * ceil_div(outputs, size) * inner // width
            chosen = kernel(
                "spans", dtype, IS_MAXIMUM=int(is_maximum), WIDTH=width, STAGED=int(is_staged)
            )
            sizes = map(np.int64, (threads, length, inner // width, outputs, offset, size))
            launch = Launch(
                chosen,
                ceil_div(threads, _THREADS),
                (_THREADS,),
                size * _THREADS * width * dtype.itemsize if is_staged else 0,
                (*sizes, mode),
            )
        shape = spliced(shape, axis, (outputs,))
        found.append((launch, shape))
    return found


def _is_paired(dtype: DType) -> bool:
    """Whether one instruction compares two values."""
    return dtype.kind == "u" and dtype.itemsize <= 2


def network_rows(count: int, dtype: DType) -> int:
    return 8 if count <= 27 and dtype.itemsize <= 4 else 2


@cache
def network_kernel(dtype: DType, sizes: Shape, fills: bool) -> tuple[Kernel, int]:
    """Return the kernel, and how many rows a thread makes."""
    count = math.prod(sizes)
    is_paired = _is_paired(dtype)
    width = sizes[0] * sizes[2]
    rows = network_rows(count, dtype)
    gates, medians = median_network(sizes[1], width, rows)

    def wire(number: int) -> str:
        return f"w{number}" if number in gates else f"IN({number})"

    lines = [
        f"const Wire w{n} = {'HIGH' if high else 'LOW'}({wire(a)}, {wire(b)});"
        for n, (high, a, b) in gates.items()
    ]
    window = {f"SIZE_{name}": size for name, size in zip("ZYX", sizes, strict=True)}
    chosen = kernel(
        "network",
        dtype,
        **window,
        GATES=" ".join(lines),
        MEDIANS=", ".join(map(wire, medians)),
        ROWS=rows,
        PAIRED=int(is_paired),
        FILLS=int(fills),
    )
    return chosen, rows * (1 + is_paired)


def _suits_network(sizes: Shape, shape: Shape, dtype: DType) -> bool:
    axes = [axis for axis, size in enumerate(sizes) if size > 1] or [0]
    last = axes[-1]
    count = math.prod(sizes)
    most = _MOST_IN_PAIRED_NETWORK if _is_paired(dtype) else _MOST_IN_NETWORK
    is_small = count <= most and count // (sizes[last - 1] if last else 1) <= _MOST_IN_ROW
    return is_small and last - axes[0] < 3 and math.prod(shape[max(last - 1, 0) :]) < 2**31


def median_scratch_bytes(halo: Halo, shape: Shape, dtype: DType) -> int:
    """Return the most that the median of a region of this shape takes beside its blocks."""
    sizes = halo.grown((1,) * len(shape))
    if _suits_network(sizes, shape, dtype):
        return 0
    return ranks_gpu.scratch_bytes(sizes, shape, dtype)


@lru_cache(maxsize=64)
def _network_launch(
    halo: Halo, starts: Shape, shape: Shape, result: Shape, dtype: DType
) -> Launch | None:
    sizes = halo.grown((1,) * len(shape))
    if not _suits_network(sizes, shape, dtype):
        return None
    last = max(axis for axis, size in enumerate(sizes) if size > 1)

    def of_three(values: Any, missing: int) -> Shape:
        return tuple(values[axis] if axis >= 0 else missing for axis in range(last - 2, last + 1))

    chosen, tall = network_kernel(dtype, of_three(sizes, 1), halo.mode == "constant")
    inner = math.prod(shape[last + 1 :])
    outputs = of_three(result, 1)
    across = ceil_div(outputs[2] * inner, _THREADS)
    groups = ceil_div(outputs[1], tall)
    layout = (*of_three(shape, 1), *outputs, *of_three(np.subtract(starts, halo.before), 0))
    layout += (inner, across, groups, MODES.index(halo.mode))
    blocks = math.prod(result[: max(last - 1, 0)]) * groups * across
    return Launch(chosen, blocks, (_THREADS,), 0, (by_value(np.array(layout, np.int32)),))


def median(block: Block, halo: Halo, starts: Shape, fill: Any, out: Block) -> None:
    device = block.data.device_id
    if network := _network_launch(halo, starts, block.shape, out.shape, block.dtype):
        network(device, block, out, fill)
    else:
        ranks_gpu.median(block, layout_of(halo, starts, block.shape, out.shape), fill, out)


def ball_extreme(
    block: Block, halo: Halo, starts: Shape, fill: Any, is_maximum: bool, out: Block
) -> None:
    device = block.data.device_id
    layout = layout_of(halo, starts, block.shape, out.shape)
    if launch := ball_gpu.plan(layout, block.dtype, is_maximum, describe_gpu(device)):
        launch(device, block, out, fill)
        return
    tile = halo.tile(block, starts, whole(out.shape), fill, block.dtype)
    out[...] = tiles.ball_extreme(tile, halo.grown((1,) * block.ndim), is_maximum)

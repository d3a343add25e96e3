"""Launches for a box's extreme and a median. Masks come as bytes, and float16 as float32."""

import math
from functools import cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.choices import MODES
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape, ceil_div, spliced, whole
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.cuda.runtime import load_cupy
from voxwave.ops.filters.halo import Halo
from voxwave.ops.morph.network import MOST_IN_NETWORK, median_gates

_THREADS, _WARPS, _ROUNDS = 128, 4, 18


@cache
def kernel(name: str, dtype: DType, **macros: str | int) -> Kernel:
    return Kernel.of(__file__, name, VALUE=c_type(dtype), THREADS=_THREADS, **macros)


def box_extreme(
    block: Block, halo: Halo, starts: Shape, fill: Any, is_maximum: bool, out: Block
) -> None:
    sizes, device, mode = (
        halo.grown((1,) * block.ndim),
        block.device.id,
        np.int32(MODES.index(halo.mode)),
    )
    axes = [axis for axis, size in enumerate(sizes) if size > 1]
    for axis in axes:
        length, outputs, size = block.shape[axis], out.shape[axis], sizes[axis]
        target = (
            out
            if axis == axes[-1]
            else load_cupy().empty(spliced(block.shape, axis, (outputs,)), block.dtype)
        )
        outer, inner, offset = (
            math.prod(block.shape[:axis]),
            math.prod(block.shape[axis + 1 :]),
            starts[axis] - halo.before[axis],
        )
        if inner == 1 and size <= 16 * _ROUNDS:
            each = (32 * _ROUNDS - size + 1) // 32 * 32
            pieces = outer * ceil_div(outputs, each)
            chosen = kernel(
                "rows", block.dtype, IS_MAXIMUM=int(is_maximum), ROUNDS=_ROUNDS, WARPS=_WARPS
            )
            numbers = (
                *map(np.int64, (pieces, length, outputs, offset)),
                np.int32(each),
                np.int32(size),
            )
            launch = Launch(
                chosen, ceil_div(pieces, _WARPS), (32 * _WARPS,), 0, (*numbers, mode, fill)
            )
        else:
            width = math.gcd(
                16 // block.itemsize,
                inner,
                *(one.data.ptr // one.itemsize for one in (block, target)),
            )
            threads = outer * ceil_div(outputs, size) * inner // width
            chosen = kernel("spans", block.dtype, IS_MAXIMUM=int(is_maximum), WIDTH=width)
            lengths = map(np.int64, (threads, length, inner // width, outputs, offset, size))
            launch = Launch(
                chosen, ceil_div(threads, _THREADS), (_THREADS,), 0, (*lengths, mode, fill)
            )
        launch(device, block, target)
        block = target


@cache
def network_kernel(dtype: DType, sizes: Shape, fills: bool) -> tuple[Kernel, int]:
    """And how many rows a thread makes."""
    count, is_paired = math.prod(sizes), dtype.kind == "u" and dtype.itemsize <= 2
    gates = median_gates(count, [size for size in sizes if size > 1][-1])

    def wire(number: int) -> str:
        return f"IN({number})" if number < count else f"w{number}"

    lines = (
        f"const Wire w{n} = {'HIGH' if high else 'LOW'}({wire(a)}, {wire(b)});"
        for n, (high, a, b) in gates.items()
    )
    rows = 4 if count <= 27 else 1
    window = {f"SIZE_{name}": size for name, size in zip("ZYX", sizes, strict=True)}
    chosen = kernel(
        "network",
        dtype,
        **window,
        GATES=" ".join(lines),
        RESULT=wire(max(gates)),
        ROWS=rows,
        PAIRED=int(is_paired),
        FILLS=int(fills),
    )
    return chosen, rows * (1 + is_paired)


def median(block: Block, halo: Halo, starts: Shape, fill: Any, out: Block) -> None:
    sizes, device = halo.grown((1,) * block.ndim), block.device.id
    axes = [axis for axis, size in enumerate(sizes) if size > 1]
    last = axes[-1]

    def of_three(values: Any, missing: int) -> Shape:
        return tuple(values[axis] if axis >= 0 else missing for axis in range(last - 2, last + 1))

    if (
        math.prod(sizes) <= MOST_IN_NETWORK
        and last - axes[0] < 3
        and math.prod(block.shape[max(last - 1, 0) :]) < 2**31
    ):
        chosen, tall = network_kernel(block.dtype, of_three(sizes, 1), halo.mode == "constant")
        inner, outputs = math.prod(block.shape[last + 1 :]), of_three(out.shape, 1)
        across, groups = ceil_div(outputs[2] * inner, _THREADS), ceil_div(outputs[1], tall)
        offsets = of_three(np.subtract(starts, halo.before), 0)
        layout = np.array(
            [
                *of_three(block.shape, 1),
                *outputs,
                *offsets,
                inner,
                across,
                groups,
                MODES.index(halo.mode),
            ],
            np.int32,
        )
        blocks = math.prod(out.shape[: max(last - 1, 0)]) * groups * across
        Launch(chosen, blocks, (_THREADS,), 0, (by_value(layout), fill))(device, block, out)
        return
    tile = halo.tile(block, starts, whole(out.shape), fill, block.dtype)
    strides = np.array(tile.strides, np.int64) // tile.itemsize
    places = np.random.default_rng(0).permutation(
        strides @ np.indices(sizes).reshape(len(sizes), -1)
    )
    arguments = (
        by_value(np.array(out.shape, np.int64), strides),
        np.int32(len(places)),
        np.int64(out.size),
    )
    launch = Launch(
        kernel("search", block.dtype, DIMENSIONS=out.ndim),
        ceil_div(out.size, _THREADS),
        (_THREADS,),
        0,
        arguments,
    )
    launch(device, tile, out, load_cupy().asarray(places))

"""Copying between views with any strides, in tiles that suit both, on either device."""

import math
from functools import lru_cache

import numpy as np

from voxwave.core.blocks import Block, on_gpu
from voxwave.core.regions import Box, Shape, ceil_div, index_of, slabs, tiles, whole
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.system.parallel import in_parallel

_THREADS = 256
_SIDE = 64
# On the CPU: the samples of a tile, and its side where it is transposed.
_TILE = 2**18
_CPU_SIDE = 128
_FILL_BYTES = 16


def copy_view(target: Block, source: Block) -> None:
    """Copy a view of the target's shape and type, in which an axis of one sample is repeated."""
    if on_gpu(target):
        strides = tuple(
            stride if length > 1 else 0
            for length, stride in zip(source.shape, source.strides, strict=True)
        )
        launch = _launch(target.shape, strides, target.strides, target.itemsize, b"")
        launch(target.data.device_id, source, target)
        return
    source = np.broadcast_to(source, target.shape)

    def copy(box: Box) -> None:
        target[index_of(box)] = source[index_of(box)]

    in_parallel(copy, _cpu_tiles(target, source))


def fill_view(target: Block, value: float) -> None:
    if not on_gpu(target):
        target[...] = value
        return
    fill = np.array(value).astype(target.dtype).tobytes()
    launch = _launch(target.shape, (0,) * target.ndim, target.strides, target.itemsize, fill)
    launch(target.data.device_id, None, target)


def _cpu_tiles(target: Block, source: Block) -> list[Box]:
    everything = whole(target.shape)
    long = [axis for axis, length in enumerate(target.shape) if length > 1]
    if target.size <= _TILE or len(long) < 2:
        return list(slabs(everything, _TILE))
    read = min(long, key=lambda axis: abs(source.strides[axis]) or math.inf)
    written = min(long, key=lambda axis: abs(target.strides[axis]))
    if read == written:
        return list(slabs(everything, _TILE))
    tile = [1] * target.ndim
    for axis in read, written:
        tile[axis] = min(target.shape[axis], _CPU_SIDE)
    for axis in read, *reversed(long):
        tile[axis] = min(target.shape[axis], tile[axis] * max(_TILE // math.prod(tile), 1))
    return list(tiles(everything, tile))


def kernel(itemsize: int, rank: int, down: int, across: int, is_turned: bool) -> Kernel:
    return Kernel.of(
        __file__,
        "strided",
        ITEM_SIZE=itemsize,
        RANK=rank,
        DOWN=down,
        ACROSS=across,
        TURNED=int(is_turned),
        THREADS=_THREADS,
    )


@lru_cache(maxsize=256)
def _launch(shape: Shape, source: Shape, target: Shape, itemsize: int, fill: bytes) -> Launch:
    """The strides are in bytes."""
    axes: list[tuple[int, int, int]] = []
    for length, read, written in zip(shape, source, target, strict=True):
        one = (length, read // itemsize, written // itemsize)
        if axes and axes[-1][1:] == (length * one[1], length * one[2]):
            axes[-1] = (axes[-1][0] * length, *one[1:])
        elif length > 1:
            axes.append(one)
    # Two ranks serve nearly all copies, so that few kernels are compiled.
    axes = [(1, 0, 0)] * (3 - len(axes)) + axes
    quickest = min(range(len(axes)), key=lambda axis: abs(axes[axis][1]) or math.inf)
    is_turned = quickest != len(axes) - 1 and axes[-1][1] != 0
    if is_turned:
        axes.insert(-1, axes.pop(quickest))
    samples = _SIDE**2 // (1 if itemsize <= 4 else 4)
    side = math.isqrt(samples)
    if axes[-1][0] <= 8:
        across = 4
    elif axes[-2][0] <= (8 if is_turned else 1):
        across = samples // (4 if is_turned else 1)
    else:
        across = side if is_turned else 2 * side
    down = samples // across
    lengths, reads, writes = zip(*axes, strict=True)
    counts = (*lengths[:-2], ceil_div(lengths[-2], down), ceil_div(lengths[-1], across))
    arguments = (
        by_value(np.array([lengths, counts, reads, writes], np.int64)),
        by_value(fill.ljust(_FILL_BYTES, b"\0")),
    )
    chosen = kernel(itemsize, len(axes), down, across, is_turned)
    return Launch(chosen, math.prod(counts), (_THREADS,), 0, arguments)

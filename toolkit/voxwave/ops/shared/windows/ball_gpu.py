"""The launch of ball.cu."""

import math
from functools import lru_cache

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape, ceil_div, spliced
from voxwave.cuda.kernels import Kernel, Launch
from voxwave.cuda.runtime import Gpu
from voxwave.ops.shared.windows.tiles import ball_depths
from voxwave.ops.shared.windows.tiling import Layout, extents_of, strides_of, tiled_kernel

_THREADS = 128
_THREADS_FOR_A_VOLUME = 256
# The outputs under way lie in registers, and the places of a slice in constant memory.
_MOST_DEPTH = 301
_MOST_IN_SLICE = 16000
# So many blocks for each multiprocessor keep them all busy until the end.
_BLOCKS_EACH = 10


def _is_paired(dtype: DType) -> bool:
    return dtype.itemsize <= 2


def _tile(layout: Layout, march: int) -> Shape:
    """Return a tile of one output a thread, with a warp's worth of a row and little halo."""
    sizes = spliced(layout.sizes, march, (1,))
    is_volume = sum(size > 1 for size in sizes) > 1
    tile = [1] * len(sizes)
    spanned = [axis for axis, size in enumerate(sizes) if size > 1]
    while sizes[-1] == 1 and tile[-1] < min(layout.outputs[-1], 32):
        tile[-1] *= 2
    while math.prod(tile[spanned[-1] :]) < 32:
        tile[spanned[-1]] *= 2
    while math.prod(tile) < (_THREADS_FOR_A_VOLUME if is_volume else _THREADS):
        tile[max(spanned, key=lambda axis: (sizes[axis] - 1) / tile[axis])] *= 2
    return tuple(tile)


def _slice_shape(sizes: Shape, tile: Shape, march: int) -> Shape:
    return extents_of(tile, spliced(sizes, march, (1,)))


@lru_cache(maxsize=16)
def kernel(dtype: DType, sizes: Shape, tile: Shape, march: int) -> Kernel:
    depths = ball_depths(sizes, march)
    strides = strides_of(_slice_shape(sizes, tile, march))
    rings = [np.argwhere(depths == depth) @ strides for depth in range(sizes[march], 0, -2)]
    return tiled_kernel(
        "ball",
        dtype,
        sizes,
        tile,
        THREADS=math.prod(tile),
        MARCH=march,
        PAIRED=int(_is_paired(dtype)),
        PLACES=", ".join(map(str, np.concatenate(rings))),
        ENDS=", ".join(map(str, np.cumsum([0, *map(len, rings)]))),
    )


@lru_cache(maxsize=64)
def plan(layout: Layout, dtype: DType, is_maximum: bool, gpu: Gpu) -> Launch | None:
    """Return the launch for a ball on two axes or more, or None if the ball is too large."""
    sizes = layout.sizes
    spanned = [axis for axis, size in enumerate(sizes) if size > 1]
    # Of two equal axes the later one is taken, since a stack tends to have few planes.
    march = max(spanned[:-1], key=lambda axis: (sizes[axis], axis))
    tile = _tile(layout, march)
    shared_bytes = 2 * math.prod(_slice_shape(sizes, tile, march)) * max(dtype.itemsize, 4)
    depth = sizes[march]
    is_too_large = depth > _MOST_DEPTH or math.prod(sizes) // depth > _MOST_IN_SLICE
    if is_too_large or shared_bytes > gpu.shared_memory:
        return None
    halves = 1 + _is_paired(dtype)
    length = layout.outputs[march]
    across = math.prod(layout.tile_counts(spliced(tile, march, (length,))))
    # Each run starts with a ball's depth of steps that give nothing.
    runs = min(
        ceil_div(_BLOCKS_EACH * gpu.multiprocessors, across), ceil_div(length, halves * depth)
    )
    run_length = min(ceil_div(length, runs * halves), 2**20)
    covered = spliced(tile, march, (run_length * halves,))
    # Reversed keys turn the least into the greatest.
    flip = np.dtype(f"u{dtype.itemsize}").type(256**dtype.itemsize - 1 if is_maximum else 0)
    return Launch(
        kernel(dtype, sizes, tile, march),
        math.prod(layout.tile_counts(covered)),
        (math.prod(tile),),
        shared_bytes,
        (layout.argument(covered), np.int32(run_length), flip),
    )

"""The launch of ranks.cu, for a median that is too large for a network."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape, ceil_div, spliced
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Launch
from voxwave.cuda.runtime import Gpu, describe_gpu, load_cupy
from voxwave.ops.shared.windows.tiling import Layout, extents_of, tiled_kernel

_EACH = 4
_FEWEST_OUTPUTS = 256
_MOST_OUTPUTS = 4096
_DIGITS = 256
_MASK_BYTES = 2**15
# Scratch space for tiles that shared memory cannot hold, in multiples of the result.
_SCRATCH_SHARE = 32
_MOST_BLOCKS = 160

# Cycles of a multiprocessor for each sample of a tile: to load it, to sort it by one byte, to mark
# it in 32 rows, and to count it for one output.
_LOAD_CYCLES = 0.3
_SORT_CYCLES = 0.6
_MARK_CYCLES = 0.15
_COUNT_CYCLES = 0.002
# And for each tile, whatever its size.
_TILE_CYCLES = 1500
_SLOWDOWN_IN_SCRATCH = 4
_THREADS_TO_HIDE_LATENCY = 768


class Tiling(NamedTuple):
    dtype: DType
    sizes: Shape
    tile: Shape

    @property
    def threads(self) -> int:
        return math.prod(self.tile) // _EACH

    @property
    def samples(self) -> int:
        return ceil_div(math.prod(extents_of(self.tile, self.sizes)), 128) * 128

    @property
    def place_type(self) -> DType:
        return np.dtype("u2" if self.samples <= 2**16 else "u4")

    @property
    def sample_bytes(self) -> int:
        return self.samples * (self.dtype.itemsize + 2 * self.place_type.itemsize)

    @property
    def rows(self) -> int:
        return sum(length for length, size in zip(self.tile, self.sizes, strict=True) if size > 1)

    @property
    def stage(self) -> int:
        """Words in a row of masks."""
        return next((n for n in (32, 16) if 4 * (n + 4) * self.rows <= _MASK_BYTES), 8)

    @property
    def table_bytes(self) -> int:
        return 4 * max((self.stage + 4) * self.rows, _DIGITS * (self.threads // 32 + 1))

    def is_shared(self, gpu: Gpu) -> bool:
        return self.table_bytes + self.sample_bytes <= gpu.shared_memory

    def shared_bytes(self, gpu: Gpu) -> int:
        return self.table_bytes + self.sample_bytes * self.is_shared(gpu)

    def cycles(self, gpu: Gpu) -> float:
        """Return roughly what one tile takes."""
        sorting = _LOAD_CYCLES + _SORT_CYCLES * self.dtype.itemsize
        sorting *= 1 if self.is_shared(gpu) else _SLOWDOWN_IN_SCRATCH
        counting = _MARK_CYCLES * ceil_div(self.rows, 32) + _COUNT_CYCLES * math.prod(self.tile)
        resident = gpu.shared_memory // self.shared_bytes(gpu) * self.threads
        busy = _TILE_CYCLES + self.samples * (sorting + counting)
        return busy * max(_THREADS_TO_HIDE_LATENCY / resident, 1)


def _tiles(sizes: Shape, outputs: Shape) -> Iterator[Shape]:
    """Yield ever larger tiles, each doubled on the axis where that leaves the least halo."""
    tile = (1,) * len(sizes)

    def samples(candidate: Shape) -> int:
        counts = map(ceil_div, outputs, candidate)
        return math.prod(counts) * math.prod(extents_of(candidate, sizes))

    spanned = [axis for axis, size in enumerate(sizes) if size > 1][::-1]
    while math.prod(tile) < _MOST_OUTPUTS:
        # A thread's outputs need one axis that is long enough.
        axes = [tile.index(max(tile))] if 1 < max(tile) < _EACH else spanned
        tile = min((spliced(tile, axis, (2 * tile[axis],)) for axis in axes), key=samples)
        if math.prod(tile) >= _FEWEST_OUTPUTS:
            yield tile


def _rounded(outputs: Shape) -> Shape:
    """Return lengths that are powers of two, so that the blocks of one file share a kernel."""
    return tuple(1 << (length - 1).bit_length() for length in outputs)


def scratch_bytes(sizes: Shape, outputs: Shape, dtype: DType) -> int:
    """Return the most that a launch takes beside its input and its result, on any card."""
    *_, largest = (Tiling(dtype, sizes, tile) for tile in _tiles(sizes, _rounded(outputs)))
    share = _SCRATCH_SHARE * math.prod(outputs) * dtype.itemsize
    return max(min(share, _MOST_BLOCKS * largest.sample_bytes), largest.sample_bytes)


@lru_cache(maxsize=64)
def plan(layout: Layout, dtype: DType, gpu: Gpu) -> tuple[Launch, int]:
    """Return the launch, and the bytes of scratch space that it needs."""
    rounded = _rounded(layout.outputs)
    tilings = [Tiling(dtype, layout.sizes, tile) for tile in _tiles(layout.sizes, rounded)]
    tiling = min(
        (one for one in tilings if one.table_bytes <= gpu.shared_memory),
        key=lambda one: one.cycles(gpu) * math.prod(map(ceil_div, rounded, one.tile)),
    )
    kernel = tiled_kernel(
        "ranks",
        dtype,
        layout.sizes,
        tiling.tile,
        THREADS=tiling.threads,
        EACH=_EACH,
        LEAD=next(axis for axis, length in enumerate(tiling.tile) if length >= _EACH),
        STAGE=tiling.stage,
        PLACE=c_type(tiling.place_type),
        TABLE_BYTES=tiling.table_bytes,
        IS_SHARED=int(tiling.is_shared(gpu)),
    )
    blocks = tiles = math.prod(layout.tile_counts(tiling.tile))
    scratch = 0
    if not tiling.is_shared(gpu):
        room = _SCRATCH_SHARE * math.prod(layout.outputs) * dtype.itemsize // tiling.sample_bytes
        blocks = min(tiles, max(room, 1), gpu.multiprocessors, _MOST_BLOCKS)
        scratch = blocks * tiling.sample_bytes
    arguments = (layout.argument(tiling.tile), np.uint32(tiles))
    return Launch(kernel, blocks, (tiling.threads,), tiling.shared_bytes(gpu), arguments), scratch


def median(block: Block, layout: Layout, fill: Any, out: Block) -> None:
    device = block.data.device_id
    launch, scratch = plan(layout, block.dtype, describe_gpu(device))
    launch(device, block, out, load_cupy().empty(scratch, np.uint8) if scratch else out, fill)

"""align's measurements on the GPU. cpu.py says what each function gives."""

import math
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape, ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.cuda.runtime import load_cupy
from voxwave.ops.align.cpu import APART, ARMS

_THREADS = 256
_EACH = 16
_ROWS = 64
_SUMMIT_FIELDS = 13
RELIEF = Kernel.of(__file__, "relief", ARMS=ARMS, EACH=_EACH, THREADS=_THREADS)
SQUASH = Kernel.of(__file__, "by_image", SQUASHES=1, THREADS=_THREADS)
CORRELATE = Kernel.of(__file__, "by_image", SQUASHES=0, THREADS=_THREADS)
SUMMITS = Kernel.of(__file__, "summits", APART=APART, THREADS=_THREADS)


def bins_kernel(source: DType) -> Kernel:
    return Kernel.of(__file__, "bins", INPUT=c_type(source), THREADS=_THREADS)


def overlap_kernel(dims: int) -> Kernel:
    return Kernel.of(__file__, "overlap", DIMS=dims, ROWS=_ROWS, THREADS=_THREADS)


def _run(kernel: Kernel, blocks: int, first: Block, *arguments: Any) -> None:
    Launch(kernel, blocks, (_THREADS,), 0, arguments)(first.data.device_id, first)


def _extent(shape: Any) -> Any:
    return by_value(np.array(shape, np.int32))


def binned(images: Block, bins: Shape) -> Block:
    count, layers, *full = images.shape
    shape = [length // size for length, size in zip(full, bins, strict=True)]
    result = load_cupy().empty((count, *shape), np.float32)
    sizes = (*map(np.int64, full), _extent(shape), _extent(bins), np.int32(layers))
    blocks = count * ceil_div(math.prod(shape), _THREADS)
    _run(bins_kernel(images.dtype), blocks, images, result, *sizes)
    return result


def relief(images: Block, step: int) -> tuple[Block, Any]:
    cupy = load_cupy()
    tiles = ceil_div(math.prod(images.shape[1:]), _EACH * _THREADS)
    result = cupy.empty(images.shape, np.float32)
    sums = cupy.empty((len(images), tiles, 3), np.float64)
    sizes = (_extent(images.shape[1:]), np.int32(step))
    _run(RELIEF, len(images) * tiles, images, result, sums, *sizes)
    return result, sums.get().sum(1)


def squash(images: Block, factors: Any) -> None:
    _by_image(SQUASH, images, load_cupy().asarray(factors.astype(np.float32)), 1)


def correlate(spectra: Block, references: Block) -> None:
    _by_image(CORRELATE, spectra, references, _stride(references))


def _by_image(kernel: Kernel, images: Block, other: Block, stride: int) -> None:
    size = math.prod(images.shape[1:])
    blocks = len(images) * ceil_div(size, _THREADS)
    _run(kernel, blocks, images, other, np.int32(size), np.int32(stride))


def _stride(references: Block) -> int:
    """One reference serves all frames."""
    return math.prod(references.shape[1:]) if len(references) > 1 else 0


def summits(surfaces: Block, image: Shape, reach: Shape, limit: Shape) -> Any:
    results = load_cupy().empty((len(surfaces), _SUMMIT_FIELDS), np.float64)
    extents = map(_extent, (surfaces.shape[1:], image, reach, limit))
    _run(SUMMITS, len(surfaces), surfaces, results, *extents)
    return results.get()


def overlap_sums(frames: Block, references: Block, probes: Block, placings: Any, dims: int) -> Any:
    cupy = load_cupy()
    depth, height, width = frames.shape[1:]
    tiles = (depth, ceil_div(height, _ROWS * _THREADS // 32), ceil_div(width, 32))
    count = (2 + dims) * (3 + dims) + dims + 7
    sums = cupy.empty((len(placings), math.prod(tiles), count), np.float64)
    arrays = (references, probes, cupy.asarray(placings.view(np.uint8)), sums)
    sizes = (_extent(frames.shape[1:]), _extent(tiles), np.int32(_stride(references)))
    _run(overlap_kernel(dims), len(placings) * math.prod(tiles), frames, *arrays, *sizes)
    return np.einsum("ftk->fk", sums.get())

"""Separable filters on the CPU: OpenCV's sepFilter2D on cache-sized tiles, on all cores.

Most tiles are extended here and not by OpenCV, which lacks ``wrap`` and a constant other than
zero. The same copy converts the type. Tiles also keep images within OpenCV's 32-bit sizes.
"""

import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType
from voxwave.core.host import cores, in_parallel
from voxwave.core.regions import Box, Shape, index_of, tiles, whole
from voxwave.ops.filters.extension import copy_extended
from voxwave.ops.filters.folding import Taps
from voxwave.ops.filters.stage import Pass, Stage
from voxwave.ops.filters.sweep import sweep

_TILE_SAMPLES = 300_000
# An axis followed by at most this many samples is filtered along rows, with those as channels.
_MOST_CHANNELS = 16
# OpenCV rounds differently in the scalar tail of a row. Rows padded to whole vectors have no
# tail, so a sample's bits do not depend on where the tile, or the block, was cut.
_VECTOR = 16
# Beyond this radius, filtering the halo of both axes at once costs more than a second pass.
_LONGEST_FUSED = 32
_IDENTITY = np.ones(1)
_BORDERS = {
    "reflect": cv2.BORDER_REFLECT,
    "mirror": cv2.BORDER_REFLECT_101,
    "nearest": cv2.BORDER_REPLICATE,
}


class _Term(NamedTuple):
    """An array shaped (planes, rows, columns, channels), and the taps down and across it."""

    source: Block
    fill: float
    down: Taps
    across: Taps


class _Workspace(threading.local):
    """A thread's tiles. Fresh ones would cost more in page faults than filtering them does."""

    memory = np.empty(0, np.uint8)

    def arrays(self, shape: Shape, dtype: DType) -> Block:
        size = 3 * math.prod(shape) * dtype.itemsize
        if self.memory.size < size:
            self.memory = np.empty(size, np.uint8)
        return self.memory[:size].view(dtype).reshape(3, *shape)


_workspace = _Workspace()


def convolve(block: Block, passes: Sequence[Pass], out: Block) -> None:
    """Filter ``block`` into ``out``, whose type is the one to compute in."""
    fuse = len(passes) > 1 and _can_fuse(passes[-2].stage, passes[-1].stage)
    smooth, total = block, None
    for one in passes[:-2] if fuse else passes:
        target = out if one == passes[-1] else None
        smooth, total = sweep(_correlate, smooth, total, one, out.dtype, target)
    if fuse:
        _filter_planes(smooth, total, passes[-2], passes[-1], out)


def scratch_bytes(padded_shape: Shape, real: DType) -> int:
    """Each core holds a tile and two results."""
    return 3 * real.itemsize * min(math.prod(padded_shape), 2 * _TILE_SAMPLES * cores())


def _can_fuse(down: Stage, across: Stage) -> bool:
    return (
        across.axis == down.axis + 1
        and across.inner <= _MOST_CHANNELS
        and down.mode != "normalize"
        and max(down.radius, across.radius) <= _LONGEST_FUSED
    )


def _filter_planes(smooth: Block, total: Block, down: Pass, across: Pass, out: Block) -> None:
    y, x = down.stage, across.stage

    def planes(array: Block) -> Block:
        return array.reshape(
            math.prod(array.shape[: y.axis]), *array.shape[y.axis : x.axis + 1], -1
        )

    if y.curvature is None or x.curvature is None:
        terms = [_Term(planes(smooth), down.smooth_fill, y.taps, x.taps)]
    else:
        terms = [_Term(planes(smooth), down.smooth_fill, y.curvature, x.taps)]
        terms.append(terms[0]._replace(down=y.taps, across=x.curvature))
        if total is not None:
            terms.append(_Term(planes(total), down.total_fill, y.taps, x.taps))
    _sum_terms(terms, (down.offset, across.offset), y.mode, planes(out), add=False)


def _correlate(source: Block, one: Pass, taps: Taps, fill: float, out: Block, add: bool) -> None:
    stage = one.stage
    outer, length = math.prod(source.shape[: stage.axis]), source.shape[stage.axis]
    if stage.inner <= _MOST_CHANNELS:
        term = _Term(source.reshape(outer, 1, length, -1), fill, _IDENTITY, taps)
        _sum_terms([term], (0, one.offset), stage.mode, out.reshape(outer, 1, one.outputs, -1), add)
    else:
        term = _Term(source.reshape(outer, length, -1, 1), fill, taps, _IDENTITY)
        _sum_terms([term], (one.offset, 0), stage.mode, out.reshape(outer, one.outputs, -1, 1), add)


def _sum_terms(
    terms: Sequence[_Term], offsets: tuple[int, int], mode: str, out: Block, add: bool
) -> None:
    radii = len(terms[0].down) // 2, len(terms[0].across) // 2
    kernels = [(term.across.astype(out.dtype), term.down.astype(out.dtype)) for term in terms]
    tile_shape = _tile_shape(out.shape, radii)
    # A tile that spans the filtered axes needs no halo, and so no copy, if OpenCV has the mode.
    direct = (
        mode in _BORDERS
        and tile_shape[0] == 1
        and all(term.source.dtype == out.dtype for term in terms)
        and terms[0].source.shape == out.shape
        and out.strides[1] < 2**31
        and all(tile_shape[axis] >= out.shape[axis] or not radii[axis - 1] for axis in (1, 2))
    )

    def filter_directly(box: Box) -> None:
        index = (box[0].start, *index_of(box[1:]))
        target = out[index]
        addend = _workspace.arrays(target.shape, out.dtype)[0]
        for number, (term, kernel) in enumerate(zip(terms, kernels, strict=True)):
            result = addend if add or number else target
            cv2.sepFilter2D(term.source[index], -1, *kernel, result, borderType=_BORDERS[mode])
            if result is addend:
                target += addend

    def filter_copy(box: Box) -> None:
        rows, columns = (
            range(offset + span.start - radius, offset + span.stop + radius)
            for span, offset, radius in zip(box[1:3], offsets, radii, strict=True)
        )
        # An odd number of vectors also keeps rows from competing for the same cache sets.
        width = (-(-len(columns) // _VECTOR) | 1) * _VECTOR
        buffers = _workspace.arrays((len(box[0]), len(rows), width, len(box[3])), out.dtype)
        tile, result, addend = buffers
        # Each plane has its own halo, so a stack of small ones passes as one tall image.
        images = buffers.reshape(3, -1, width, len(box[3]))
        tile[:, :, len(columns) :] = 0
        for number, (term, kernel) in enumerate(zip(terms, kernels, strict=True)):
            if not number or term.source is not terms[number - 1].source:
                spans = (box[0], rows, columns, box[3])
                copy_extended(tile[:, :, : len(columns)], term.source, spans, mode, term.fill)
            cv2.sepFilter2D(images[0], -1, *kernel, images[2 if number else 1])
            if number:
                result += addend
        kept = result[:, radii[0] :, radii[1] :][:, : len(box[1]), : len(box[2])]
        if add:
            out[index_of(box)] += kept
        else:
            out[index_of(box)] = kept

    def filter_tile(box: Box) -> None:
        with np.errstate(all="ignore"):
            (filter_directly if direct and len(box[2]) % _VECTOR == 0 else filter_copy)(box)

    in_parallel(filter_tile, tiles(whole(out.shape), tile_shape))


def _tile_shape(shape: Shape, radii: tuple[int, int]) -> Shape:
    _, rows, columns, channels = shape

    def even(length: int, most: int, multiple: int) -> int:
        part = math.ceil(length / math.ceil(length / max(most, 1)))
        return min(length, math.ceil(part / multiple) * multiple)

    # OpenCV keeps a kernel's height of rows in a ring, which should stay in the nearest caches.
    widest = max(36000 // ((2 * radii[0] + 1) * channels), 512, 8 * radii[1])
    if not radii[1]:
        widest = max(min(widest, _TILE_SAMPLES // rows), 256)
    columns = even(columns, widest if rows > 1 else _TILE_SAMPLES // channels, _VECTOR)
    row_samples = (columns + 2 * radii[1]) * channels
    rows = even(rows, max(_TILE_SAMPLES * 9 // 8 // row_samples, 2 * radii[0]), 1)
    planes = _TILE_SAMPLES // ((row_samples + 2 * _VECTOR * channels) * (rows + 2 * radii[0]))
    return max(1, planes), rows, columns, channels

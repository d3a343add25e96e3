"""Separable filters on the CPU: OpenCV's sepFilter2D on cache-sized tiles, on all cores.

OpenCV reads a tile where it lies if it has the mode and the type. Other tiles are copied first,
which extends and converts them: OpenCV lacks ``wrap`` and a constant other than zero. Tiles also
keep images within its 32-bit sizes. A large image goes in panels, or whole to OpenCV's threads.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import cv2
import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType
from voxwave.core.regions import Box, Shape, ceil_div, index_of, intersect, shape_of, tiles, whole
from voxwave.ops.shared.edges.extension import copy_extended
from voxwave.ops.shared.edges.folding import Taps
from voxwave.ops.shared.separable.stage import Pass, Stage
from voxwave.ops.shared.separable.sweep import sweep
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

RING_SAMPLES = 2**18
# An axis followed by at most this many samples is filtered along rows, with those as channels.
_MOST_CHANNELS = 16
# OpenCV rounds differently in the scalar tail of a row. Rows padded to whole vectors have no
# tail, so a sample's bits do not depend on where the tile, or the block, was cut.
_VECTOR = 16
_ALIASING_WIDTH = 1024
TALLEST_PANEL = 2048
# Images of these many pixels, OpenCV spreads over its own threads from version 5 on.
_THREADED_PIXELS = range(2**20, 2**27) if cv2.getVersionMajor() >= 5 else range(0)
# Beyond this radius, filtering the halo of both axes at once costs more than a second pass.
_LONGEST_FUSED = 32
_IDENTITY = np.ones(1)
_DEPTHS = {4: cv2.CV_32F, 8: cv2.CV_64F}
_BORDERS = {
    "reflect": cv2.BORDER_REFLECT,
    "mirror": cv2.BORDER_REFLECT_101,
    "nearest": cv2.BORDER_REPLICATE,
}
_spare_memory: list[Block] = []


class _Term(NamedTuple):
    """An array shaped (planes, rows, columns, channels), and the taps down and across it."""

    source: Block
    fill: float
    down: Taps
    across: Taps


@contextmanager
def _workspace(count: int, shape: Shape, dtype: DType) -> Iterator[Block]:
    """Lend arrays for one tile. Fresh ones would cost more in page faults than the filter does."""
    size = count * math.prod(shape) * dtype.itemsize
    try:
        memory = _spare_memory.pop()
    except IndexError:
        memory = None
    if memory is None or memory.size < size:
        memory = np.empty(size, np.uint8)
    yield memory[:size].view(dtype).reshape(count, *shape)
    _spare_memory.append(memory)


def convolve(block: Block, passes: Sequence[Pass], out: Block) -> None:
    """Filter ``block`` into ``out``, whose type is the one to compute in."""
    fuse = len(passes) > 1 and _can_fuse(passes[-2].stage, passes[-1].stage)
    smooth = block
    total = None
    for one in passes[:-2] if fuse else passes:
        target = out if one == passes[-1] else None
        length = smooth.shape[one.stage.axis]
        # OpenCV filters the halo too. Keeping a thin one for now spares copying all the rest.
        if target is None and not one.stage.axis and length <= 1.15 * one.outputs:
            both = sweep(
                _correlate, smooth, total, one._replace(offset=0, outputs=length), out.dtype, None
            )
            kept = slice(one.offset, one.offset + one.outputs)
            smooth, total = (None if array is None else array[kept] for array in both)
        else:
            smooth, total = sweep(_correlate, smooth, total, one, out.dtype, target)
    if fuse:
        _filter_planes(smooth, total, passes[-2], passes[-1], out)


def scratch_bytes(padded_shape: Shape, real: DType, laplacian: bool) -> int:
    """Each core holds a tile, its result, a Laplacian's next term, and OpenCV's ring of rows."""
    tiles = min(math.prod(padded_shape), tile_samples() * 5 // 4 * cores())
    rings = 2 * min(math.prod(padded_shape), RING_SAMPLES * cores())
    # One core's ring is too small to hold against a tight budget; those of many are not.
    return ((2 + laplacian) * tiles + max(rings - 2 * RING_SAMPLES, 0)) * real.itemsize


def _can_fuse(down: Stage, across: Stage) -> bool:
    return (
        across.axis == down.axis + 1
        and across.inner <= _MOST_CHANNELS
        and down.mode != "normalize"
        and max(down.radius, across.radius) <= _LONGEST_FUSED
    )


def _filter_planes(smooth: Block, total: Block, down: Pass, across: Pass, out: Block) -> None:
    y = down.stage
    x = across.stage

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
    outer = math.prod(source.shape[: stage.axis])
    length = source.shape[stage.axis]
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
    depth = _DEPTHS[out.itemsize]
    count = min(len(terms), 2)
    _, height, width, _ = terms[0].source.shape
    # OpenCV converts integers in its pass across, which is exact only where that does nothing.
    readable = (out.dtype,) if radii[1] else (out.dtype, np.uint8, np.uint16, np.int16)
    needs_no_copy = mode in _BORDERS and all(
        term.source.dtype in readable and term.source.strides[1] < 2**31 for term in terms
    )

    def filter_images(images: Iterable[Block], result: Block, addend: Block) -> None:
        for number, (image, kernel) in enumerate(zip(images, kernels, strict=True)):
            border = _BORDERS.get(mode, cv2.BORDER_REPLICATE)
            cv2.sepFilter2D(image, depth, *kernel, addend if number else result, borderType=border)
            if number:
                result += addend

    def store(box: Box, result: Block, top: int, left: int) -> None:
        kept = result[:, top : top + len(box[1]), left : left + len(box[2])]
        if add:
            out[index_of(box)] += kept
        else:
            out[index_of(box)] = kept

    def filter_view(box: Box, held: Box, halo: Box) -> None:
        """Filter a view of the block. Where the halo leaves it, OpenCV's own border is right."""
        images = (term.source[index_of(held)][0] for term in terms)
        with _workspace(count, shape_of(held), out.dtype) as buffers:
            if shape_of(held) == shape_of(box) and not add and out.strides[1] < 2**31:
                filter_images(images, out[index_of(box)][0], buffers[-1, 0])
                return
            filter_images(images, buffers[0, 0], buffers[-1, 0])
            top, left = (halo[a].start + radii[a - 1] - held[a].start for a in (1, 2))
            store(box, buffers[0], top, left)

    def filter_copy(box: Box, halo: Box) -> None:
        planes, rows, columns, channels = shape_of(halo)
        # An odd number of vectors also keeps rows from competing for the same cache sets.
        padded = (ceil_div(columns, _VECTOR) | 1) * _VECTOR
        with _workspace(count + 1, (planes, rows, padded, channels), out.dtype) as buffers:
            # Each plane has its own halo, so a stack of small ones passes as one tall image.
            tall = buffers.reshape(count + 1, -1, padded, channels)
            buffers[0, :, :, columns:] = 0

            def images() -> Iterator[Block]:
                for number, term in enumerate(terms):
                    if not number or term.source is not terms[number - 1].source:
                        copy_extended(
                            buffers[0, :, :, :columns], term.source, halo, mode, term.fill
                        )
                    yield tall[0]

            filter_images(images(), tall[1], tall[-1])
            store(box, buffers[1], *radii)

    def filter_tile(box: Box) -> None:
        rows, columns = (
            range(offset + span.start - radius, offset + span.stop + radius)
            for span, offset, radius in zip(box[1:3], offsets, radii, strict=True)
        )
        halo = (box[0], rows, columns, box[3])
        held = intersect(halo, (box[0], range(height), range(width), box[3]))
        with np.errstate(all="ignore"):
            if needs_no_copy and len(box[0]) == 1 and _suits_opencv(len(held[2]), radii[0]):
                filter_view(box, held, halo)
            else:
                filter_copy(box, halo)

    def filter_panel(box: Box, is_threaded: bool = False) -> None:
        """Filter straight into the result, as if there were no halo. The rim is then redone."""
        plane, rows, columns, channels = box
        wide = len(columns) // _VECTOR * _VECTOR
        wide -= 0 if is_threaded or _suits_opencv(wide, radii[0]) else _VECTOR
        top = offsets[0] + rows.start
        left = offsets[1] + columns.start
        image = terms[0].source[plane[0], top : top + len(rows), left : left + wide]
        filter_images([image], out[index_of((plane, rows, columns[:wide], channels))][0], None)
        above = radii[0] if top else 0
        before = radii[1] if left else 0
        below = len(rows) - (radii[0] if top + len(rows) < height else 0)
        after = wide - (radii[1] if left + wide < width else 0)
        rim = [(rows[:above], columns), (rows[below:], columns)]
        rim += [(rows[above:below], columns[:before]), (rows[above:below], columns[after:])]
        for down, across in filter(all, rim):
            for part in tiles((plane, down, across, channels), _rim_shape(across, tile, radii)):
                filter_tile(part)

    tile = _tile_shape(out.shape, radii)
    is_direct = needs_no_copy and len(terms) == 1 and not add and out.strides[1] < 2**31
    if is_direct and _is_threaded(out.shape, radii):
        for plane in tiles(whole(out.shape), (1, *out.shape[1:])):
            filter_panel(plane, is_threaded=True)
    elif is_direct and (panel := panel_shape(out.shape, tile, radii)):
        in_parallel(filter_panel, tiles(whole(out.shape), panel))
    else:
        in_parallel(filter_tile, tiles(whole(out.shape), tile))


def _suits_opencv(width: int, radius_down: int) -> bool:
    """Whether rows are whole vectors that, in a tall ring, do not compete for cache sets.

    With many cores, the copy that avoids those costs more than it saves.
    """
    competes = width % _ALIASING_WIDTH == 0 and radius_down >= 8 and cores() <= 4
    return width % _VECTOR == 0 and not competes


def _is_threaded(shape: Shape, radii: tuple[int, int]) -> bool:
    """Whether OpenCV would use our cores for a whole plane. Our threads would only compete."""
    is_large = math.prod(shape[1:3]) in _THREADED_PIXELS and _has_thin_rim(shape[1:3], radii)
    return is_large and 1 < cv2.getNumThreads() <= cores()


def _has_thin_rim(sides: Shape, radii: tuple[int, int]) -> bool:
    return all(0 < 32 * radius <= side for radius, side in zip(radii, sides, strict=True))


def tile_samples() -> int:
    """Return a tile's size. Small ones suit the caches, but leave many cores waiting for Python."""
    return 170_000 * min(max(cores(), 2), 7)


def _tile_shape(shape: Shape, radii: tuple[int, int]) -> Shape:
    _, rows, columns, channels = shape
    samples = tile_samples() // channels

    # OpenCV keeps a kernel's height of rows in a ring, which should stay in the nearest caches.
    widest = RING_SAMPLES // ((2 * radii[0] + 1) * channels)
    if not radii[1]:
        widest = min(widest, samples // (rows + 2 * radii[0]))
    columns = _even(columns, max(widest, 256, 8 * radii[1]), _VECTOR)
    row_samples = columns + 2 * radii[1]
    rows = _even(rows, max(samples // row_samples, 2 * radii[0]), 1)
    planes = samples // ((row_samples + 2 * _VECTOR) * (rows + 2 * radii[0]))
    # Only small planes gain from being stacked, which takes a copy.
    return planes if planes >= 4 else 1, rows, columns, channels


def panel_shape(shape: Shape, tile: Shape, radii: tuple[int, int]) -> Shape | None:
    """Return the shape of parts so tall and wide that their rims cost less than a copy would."""
    planes, rows, columns, channels = shape
    tall = _even(rows, min(TALLEST_PANEL, ceil_div(planes * rows, 2 * cores())), 1)
    # The last panel of each axis is the smallest.
    least = (rows - 1) % tall + 1, (columns - 1) % tile[2] + 1
    is_large = _has_thin_rim(least, radii) and tall >= 2 * tile[1]
    return (1, tall, tile[2], channels) if is_large else None


def _rim_shape(columns: range, tile: Shape, radii: tuple[int, int]) -> Shape:
    """Return a shape that, with its halo and padding, has no more samples than a tile."""
    rows = tile[1] * tile[2] // (len(columns) + 2 * radii[1] + 2 * _VECTOR)
    return 1, max(rows, radii[0]), len(columns), tile[3]


def _even(length: int, most: int, multiple: int) -> int:
    part = math.ceil(length / math.ceil(length / max(most, 1)))
    return min(length, math.ceil(part / multiple) * multiple)

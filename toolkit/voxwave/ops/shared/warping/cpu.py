"""Interpolation on the CPU, in tiles that stay in the cache.

A tile's samples are first copied into a small box, with the edges extended. Every tap is then the
same flat index into that box, plus a constant. Images that share a warp share its weights.
Large jobs go through the loops of loops.py, which take a while to load.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.regions import Box, Shape, index_of, shape_of, slabs, tiles, whole
from voxwave.ops.shared.warping.sides import Side
from voxwave.ops.shared.warping.warp import EDGE_TOLERANCE, Warp, first_tap, spline_weights
from voxwave.system.parallel import in_parallel

_POINTS = 2**15
_SAMPLES = 2**16
_LARGEST_BOX = 2**18
_MARGIN = 0.01
# So many groups of images use one tile's weights.
_GROUPS_A_TASK = 32
#: From so many samples on, loading the compiled loops pays.
FEWEST_COMPILED = 2**19
#: The most that one thread takes.
TILE_BYTES = 128 * _SAMPLES


def resample(
    warp: Warp, block: Any, sides: Sequence[Side], region: Box, out: Any, job_size: int
) -> None:
    kind: type[_Translated | _Scattered | _Looped] = _Scattered
    if warp.is_translation:
        kind = _Translated
    elif job_size >= FEWEST_COMPILED and len(warp.axes) in (2, 3) and out.itemsize <= 8:
        kind = _Looped
    still = [axis for axis in range(out.ndim) if axis not in warp.axes]
    source = block.transpose(*still, *warp.axes)
    target = out.transpose(*still, *warp.axes)
    plane = tuple(region[axis] for axis in warp.axes)
    most = _POINTS if kind is _Scattered else _SAMPLES
    tile = _tile_shape(warp, shape_of(plane), most)
    tasks = []
    for images, offset in _offsets(warp, region, still, target.shape[: len(still)]):
        groups = list(slabs(images, _SAMPLES // math.prod(tile)))
        for first in range(0, len(groups), _GROUPS_A_TASK):
            some = groups[first : first + _GROUPS_A_TASK]
            tasks += [(box, offset, some) for box in tiles(plane, tile)]

    def run(task: tuple[Box, Any, list[Box]]) -> None:
        box, offset, groups = task
        own = kind(warp, sides, box, offset, out.dtype)
        for group in groups:
            images = tuple(slice(span.start, span.stop) for span in group)
            place = target[(*images, *index_of(box, plane))]
            if own.is_outside:
                place[...] = warp.fill
                continue
            with np.errstate(all="ignore"):
                place[...] = own.values(_staged(source[images], own.taps, sides, warp, out.dtype))
            if own.outside is not None:
                np.copyto(place, warp.fill, "unsafe", own.outside)

    in_parallel(run, tasks)


def at_points(block: Any, sides: Sequence[Side], points: Any, order: int, dtype: DType) -> Any:
    """Return (images, points) of a block whose last axes the points lie in, at (points, axes)."""
    images = block.reshape(-1, math.prod(side.held for side in sides))
    result = np.empty((len(images), len(points)), dtype)
    count = max(_SAMPLES // len(images), 1)

    def run(start: int) -> None:
        firsts, fractions = first_tap(points[start : start + count].T, order)
        places = [
            [side.places(first + tap, "mirror") for tap in range(order + 1)]
            for side, first in zip(sides, firsts, strict=True)
        ]

        def sample(taps: Shape) -> Any:
            own = [of_axis[tap] for of_axis, tap in zip(places, taps, strict=True)]
            flat = np.ravel_multi_index(own, [side.held for side in sides])
            return images.take(flat, 1).astype(dtype, copy=False)

        with np.errstate(all="ignore"):
            weights = [_weights(one, order, dtype) for one in fractions]
            result[:, start : start + count] = _mixed(sample, weights, order)

    in_parallel(run, range(0, len(points), count))
    return result


def _offsets(warp: Warp, region: Box, still: list[int], shape: Shape) -> list[tuple[Box, Any]]:
    """Return each set of images that have one offset, with that offset."""
    if warp.drift is None:
        return [(whole(shape), warp.offset)]
    drift = warp.drift_in(region).squeeze(warp.axes)
    tile = [1 if varies > 1 else n for varies, n in zip(drift.shape[:-1], shape, strict=True)]
    return [
        (images, warp.offset + drift[tuple(span.start for span in images)])
        for images in tiles(whole(shape), tile)
    ]


def _tile_shape(warp: Warp, shape: Shape, most: int) -> Shape:
    tile = np.array(shape)
    while (tile > 1).any():
        box = np.prod(abs(warp.matrix) @ (tile - 1) + warp.order + 2)
        if np.prod(tile, dtype=float) <= most and box <= _LARGEST_BOX:
            break
        # Long rows keep NumPy's loops efficient.
        lengths = tile - 1.0
        lengths[-1] /= 16 if warp.is_translation else 2
        axis = lengths.argmax()
        tile[axis] = (tile[axis] + 1) // 2
    return tuple(tile.tolist())


def _staged(images: Any, taps: Box, sides: Sequence[Side], warp: Warp, dtype: DType) -> Any:
    """Return the samples at these positions of the last axes, as a new array."""
    cuts = []
    takes = {}
    for axis, (span, side) in enumerate(zip(taps, sides, strict=True), -len(sides)):
        start = span.start - side.origin
        if 0 <= start <= side.held - len(span) and span.stop <= side.length:
            cuts.append(slice(start, start + len(span)))
        else:
            places = side.places(np.arange(span.start, span.stop), warp.tap_mode)
            cuts.append(slice(places.min(), places.max() + 1))
            takes[axis] = places - places.min()
    box = images[(..., *cuts)]
    for axis, places in takes.items():
        box = box[(..., places, *[slice(None)] * (-1 - axis))]
    return np.array(box, dtype, order="C")


def _is_outside(positions: Any, side: Side) -> Any:
    return (positions < -EDGE_TOLERANCE) | (positions > side.length - 1 + EDGE_TOLERANCE)


def _weights(fraction: Any, order: int, dtype: DType) -> Any:
    """Return a spline's four weights; or the fraction, and where it is 0 if it is anywhere."""
    if order == 0:
        return None
    fraction = fraction.astype(dtype)
    if order == 3:
        return spline_weights(fraction)
    is_whole = fraction == 0
    return fraction, is_whole if is_whole.any() else None


def _mixed(sample: Callable[[Shape], Any], weights: list[Any], order: int, taps: Shape = ()) -> Any:
    """Return the weighted sum over all taps. ``sample`` gives a new array for a tap an axis."""
    if len(taps) == len(weights):
        return sample(taps)
    own = weights[len(taps)]
    total = _mixed(sample, weights, order, (*taps, 0))
    if order == 1:
        fraction, is_whole = own
        rise = _mixed(sample, weights, order, (*taps, 1))
        rise -= total
        rise *= fraction
        if is_whole is not None:  # a position on a sample ignores a NaN beside it
            np.copyto(rise, 0, where=is_whole)
        total += rise
    elif order == 3:
        total *= own[0]
        for tap in range(1, 4):
            part = _mixed(sample, weights, order, (*taps, tap))
            part *= own[tap]
            total += part
    return total


class _Scattered:
    """A tile under any matrix."""

    def __init__(self, warp: Warp, sides: Sequence[Side], box: Box, offset: Any, dtype: DType):
        self._order = warp.order
        self._weights = []
        grid = np.ix_(*(np.arange(span.start, span.stop, dtype=float) for span in box))
        outside = np.zeros((), bool)
        taps = []
        flat = np.zeros((), np.intp)
        for row, start, side in zip(warp.matrix, offset, sides, strict=True):
            terms = (factor * along for factor, along in zip(row, grid, strict=True) if factor)
            positions = sum(terms, np.full((1,) * len(box), start))
            ends = np.array([positions.min(), positions.max()])
            if warp.mode == "constant" and _is_outside(ends, side).any():
                outside = outside | _is_outside(positions, side)
            first, fraction = first_tap(positions, warp.order)
            low, high = first_tap(ends, warp.order)[0].tolist()
            taps.append(range(low, high + warp.order + 1))
            flat = flat * len(taps[-1]) + (first - low)
            self._weights.append(_weights(fraction, warp.order, dtype))
        self.taps = tuple(taps)
        self.is_outside = bool(outside.all())
        self.outside = outside if outside.any() else None
        self._flat = np.broadcast_to(flat, shape_of(box))[None]

    def values(self, staged: Any) -> Any:
        rank = len(self.taps)
        size = math.prod(staged.shape[-rank:])
        count = staged.size // size
        if count > len(self._flat):
            self._flat = self._flat[0] + size * np.arange(count).reshape(-1, *[1] * rank)
        indices = self._flat[:count]
        samples = staged.reshape(-1)
        strides = [stride // staged.itemsize for stride in staged.strides[-rank:]]

        def sample(taps: Shape) -> Any:
            skipped = sum(tap * stride for tap, stride in zip(taps, strides, strict=True))
            return samples[skipped:].take(indices, mode="wrap")

        values = _mixed(sample, self._weights, self._order)
        return values.reshape(*staged.shape[:-rank], *indices.shape[1:])


class _Looped:
    """The same for two or three axes, in compiled loops."""

    outside = None

    def __init__(self, warp: Warp, sides: Sequence[Side], box: Box, offset: Any, dtype: DType):
        self._warp = warp
        self._shape = shape_of(box)
        flat = 3 - len(box)
        self._matrix = np.zeros((3, 4))
        self._matrix[flat:, flat:] = np.column_stack([warp.matrix, offset])
        self._first = (*[0] * flat, *(span.start for span in box))
        terms = warp.matrix[:, :, None] * [(span.start, span.stop - 1) for span in box]
        lows = terms.min(2).sum(1) + offset
        highs = terms.max(2).sum(1) + offset
        self._bounds = np.tile([-np.inf, np.inf], (3, 1))
        if warp.mode == "constant":
            ends = [(-EDGE_TOLERANCE, side.length - 1 + EDGE_TOLERANCE) for side in sides]
            self._bounds[flat:] = ends
        # The margin allows for sums that the loops round in another order.
        lows = np.maximum(lows - _MARGIN, self._bounds[flat:, 0])
        highs = np.minimum(highs + _MARGIN, self._bounds[flat:, 1])
        self.is_outside = bool((lows > highs).any())
        firsts, lasts = (first_tap(end, warp.order)[0].tolist() for end in (lows, highs))
        self.taps = tuple(
            range(first, last + warp.order + 1) for first, last in zip(firsts, lasts, strict=True)
        )
        self._corner = (*[0] * flat, *firsts)

    def values(self, staged: Any) -> Any:
        from voxwave.ops.shared.warping import loops

        rank = len(self._shape)
        flat = (1,) * (3 - rank)
        box = staged.reshape(-1, *flat, *staged.shape[-rank:])
        out = np.full((len(box), *flat, *self._shape), self._warp.fill, staged.dtype)
        matrix, bounds = (tuple(map(tuple, one.tolist())) for one in (self._matrix, self._bounds))
        placing = (self._corner, matrix, self._first, bounds)
        if self._warp.order:
            loops.mixed(box, *placing, out, self._warp.order == 3)
        else:
            bits = f"u{out.itemsize}"
            loops.nearest(box.view(bits), *placing, out.view(bits))
        return out.reshape(*staged.shape[:-rank], *self._shape)


class _Translated:
    """A tile that is only shifted, so that each axis has one set of weights."""

    def __init__(self, warp: Warp, sides: Sequence[Side], box: Box, offset: Any, dtype: DType):
        self._order = warp.order
        self._shape = shape_of(box)
        firsts, fractions = first_tap(offset, warp.order)
        self._weights = [_weights(fraction, warp.order, dtype) for fraction in fractions]
        self.taps = tuple(
            range(span.start + first, span.stop + first + warp.order)
            for span, first in zip(box, firsts.tolist(), strict=True)
        )
        outside = np.zeros((), bool)
        grid = np.ix_(*(np.arange(span.start, span.stop) for span in box))
        for along, start, side in zip(grid, offset, sides, strict=True):
            if warp.mode == "constant" and (own := _is_outside(along + start, side)).any():
                outside = outside | own
        self.is_outside = bool(outside.all())
        self.outside = outside if outside.any() else None

    def values(self, staged: Any) -> Any:
        values = staged
        for axis in range(-len(self._shape), 0):
            rest = [slice(None)] * (-1 - axis)
            parts = [
                values[(..., slice(tap, tap + self._shape[axis]), *rest)]
                for tap in range(self._order + 1)
            ]
            weights = self._weights[axis]
            values = parts[0]
            if self._order == 3:
                values = values * weights[0]
                for part, weight in zip(parts[1:], weights[1:], strict=True):
                    values += part * weight
            elif self._order == 1 and weights[0]:
                values = parts[1] - parts[0]
                values *= weights[0]
                values += parts[0]
        return values

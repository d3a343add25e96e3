"""The launches of slices.cu and gather.cu. Needs no GPU."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.choices import MODES
from voxwave.core.dtypes import DType
from voxwave.core.regions import Box, Shape, ceil_div, shape_of
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.ops.shared.warping.sides import Side
from voxwave.ops.shared.warping.warp import Warp

_THREADS = 256
_SIDE = 32
_BANKS = 32
# The samples that a thread may bring into shared memory for each slice. Each is a kernel.
_LOADS = (7, 10)
#: The most slices that a block takes, and the fewest blocks that are left by that.
_DEPTH = 64
_FEWEST_BLOCKS = 2048


class _Axis(NamedTuple):
    """An axis of the result, as gather.cu walks it."""

    length: int
    start: int
    source_stride: int
    table_stride: int
    #: Its column of the matrix.
    column: tuple[float, ...]

    @property
    def moves(self) -> bool:
        return bool(self.table_stride or any(self.column))


def kernel(name: str, source: DType, target: DType, order: int, **macros: str | int) -> Kernel:
    if order == 0:  # bits are copied, whatever they mean
        source = target = np.dtype(f"u{source.itemsize}")
    types = {"INPUT": c_type(source), "OUTPUT": c_type(target)}
    return Kernel.of(__file__, name, **types, ORDER=order, THREADS=_THREADS, **macros)


def slices_launch(
    warp: Warp, held: Shape, sides: Sequence[Side], region: Box, source: DType, target: DType
) -> Launch | None:
    """Return the launch for many slices that are warped alike, if the warp is of that kind."""
    if len(warp.axes) != 2 or warp.drift is not None or warp.axes[1] != len(held) - 1:
        return None
    rows, columns = (
        math.floor(n + 0.01) + warp.order + 2 for n in abs(warp.matrix).sum(1) * (_SIDE - 1)
    )
    loads = next((count for count in _LOADS if rows * columns <= count * _THREADS), None)
    if loads is None or abs(np.linalg.det(warp.matrix)) < 1e-4:
        return None
    pitches = range(columns, min(columns + 8, loads * _THREADS // rows) + 1)
    pitch = min(pitches, key=lambda pitch: _bank_conflicts(warp.matrix[:, 1], pitch))
    first, last = warp.axes
    shape = shape_of(region)
    middle = math.prod(shape[first + 1 : last])
    count = math.prod(shape[:first]) * middle
    lengths = (shape[first], shape[last])
    tiles = [ceil_div(length, _SIDE) for length in lengths]
    depth = min(_DEPTH, max(count * math.prod(tiles) // _FEWEST_BLOCKS, 1))
    integers = (
        *(*lengths, region[first].start, region[last].start, *tiles, count, middle, depth),
        *(math.prod(held[first:]), held[last]),
        *(math.prod(shape[first:]), shape[last], middle * shape[last]),
        *(rows, pitch, *sides[0], middle * held[last], *sides[1], 1),
    )
    reals = np.concatenate([warp.matrix.ravel(), warp.offset, np.linalg.inv(warp.matrix).ravel()])
    index = "int" if math.prod(held[first:]) < 2**31 else "long long"
    chosen = kernel("slices", source, target, warp.order, INDEX=index, LOADS=loads, SIDE=_SIDE)
    arguments = (by_value(np.array(integers, np.int64), reals), *_edge(warp, target))
    return Launch(chosen, math.prod(tiles) * ceil_div(count, depth), (_THREADS,), 0, arguments)


def _bank_conflicts(direction: Any, pitch: int) -> int:
    """Return how many rounds shared memory takes to serve a few rows of a tile."""
    rounds = 0
    for start in (0.1, 0.3), (0.4, 0.9), (0.8, 0.6):
        rows, columns = np.floor(np.outer(direction, range(_SIDE)) + np.c_[list(start)]).astype(int)
        slots = np.array(list(set((rows * pitch + columns).tolist())))
        rounds += int(np.bincount(slots % _BANKS).max())
    return rounds


def gather_launch(
    warp: Warp, held: Shape, sides: Sequence[Side], region: Box, source: DType, target: DType
) -> Launch:
    """Its table is the region's drift."""
    strides = _strides(held)
    rank = len(warp.axes)
    table = (1,) * len(held) if warp.drift is None else warp.drift_in(region).shape[:-1]
    axes = []
    for axis, (span, stride) in enumerate(zip(region, _strides(table), strict=True)):
        if axis in warp.axes:
            column = tuple(warp.matrix[:, warp.axes.index(axis)])
            axes.append(_Axis(len(span), span.start, 0, 0, column))
        elif len(span) > 1:
            in_table = stride * rank if table[axis] > 1 else 0
            axes.append(_Axis(len(span), 0, strides[axis], in_table, (0.0,) * rank))
    placed = [(*side, strides[axis]) for side, axis in zip(sides, warp.axes, strict=True)]
    return _gather(warp, axes, placed, source, target)


def points_launch(
    images: int, sides: Sequence[Side], points: int, order: int, source: DType, target: DType
) -> Launch:
    """The block is (images, ...), the result (images, points), and the table has the positions."""
    rank = len(sides)
    image, *strides = _strides((images, *(side.held for side in sides)))
    still = (0.0,) * rank
    axes = [_Axis(images, 0, image, 0, still), _Axis(points, 0, 0, rank, still)]
    placed = [(*side, stride) for side, stride in zip(sides, strides, strict=True)]
    warp = Warp((), None, np.zeros(rank), order, "mirror", 0.0)
    return _gather(warp, axes, placed, source, target)


def _gather(
    warp: Warp, axes: list[_Axis], sides: Sequence[Shape], source: DType, target: DType
) -> Launch:
    lengths = [axis.length for axis in axes]
    loop = max(
        range(len(axes)),
        key=lambda a: (
            not axes[a].moves and lengths[a] > 1,
            min(lengths[a], 16),
            a < len(axes) - 1,
            a,
        ),
    )
    each = 4 if axes[loop].moves else 8
    # A warp lies along the last axis, and the block's other threads make the tile compact.
    bits = [0] * len(axes)
    rounds = [each if axis == loop else 1 for axis in range(len(axes))]
    for _ in range(_THREADS.bit_length() - 1):
        extents = [count << own for count, own in zip(rounds, bits, strict=True)]
        short = [axis for axis, extent in enumerate(extents) if extent < lengths[axis]]
        in_warp = short and sum(bits) < 5
        ranked = sorted(short, key=lambda a: (not any(axes[a].column), extents[a], -a))
        bits[short[-1] if in_warp else (ranked or [0])[0]] += 1
    tiles = [ceil_div(n, count << own) for n, count, own in zip(lengths, rounds, bits, strict=True)]
    _, starts, reads, in_table, columns = zip(*axes, strict=True)
    integers = [lengths, starts, tiles, bits, reads, _strides(tuple(lengths)), in_table]
    geometry = by_value(
        np.array(integers, np.int64),
        np.array(sides, np.int64),
        np.array(columns, float).T,
        np.array(warp.offset, float),
    )
    layout = {"DIMS": len(sides), "RANK": len(axes), "LOOP": loop, "EACH": each}
    chosen = kernel(
        "gather", source, target, warp.order, LOOP_MOVES=int(axes[loop].moves), **layout
    )
    return Launch(chosen, math.prod(tiles), (_THREADS,), 0, (geometry, *_edge(warp, target)))


def _strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _edge(warp: Warp, target: DType) -> tuple[Any, Any]:
    fill = np.array([warp.fill]).astype(target)
    if warp.order == 0:
        fill = fill.view(f"u{target.itemsize}")
    return np.int32(MODES.index(warp.mode)), fill[0]

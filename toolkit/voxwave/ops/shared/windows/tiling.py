"""What the launches of ranks.cu and ball.cu share: the host's side of tiling.cuh."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.choices import MODES
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape, ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, by_value
from voxwave.ops.shared.edges.halo import Halo


class Layout(NamedTuple):
    """A block and its result. Neighbouring axes that the window does not span are joined."""

    sizes: Shape
    lengths: Shape
    outputs: Shape
    #: Where the window of the first output starts.
    offsets: Shape
    mode: str

    def tile_counts(self, tile: Shape) -> Shape:
        return tuple(map(ceil_div, self.outputs, tile))

    def argument(self, tile: Shape) -> Any:
        strides = map(strides_of, (self.lengths, self.outputs))
        rows = (self.lengths, self.outputs, self.offsets, *strides, self.tile_counts(tile))
        return by_value(np.array(rows, np.int64), np.int64(MODES.index(self.mode)))


def layout_of(halo: Halo, starts: Shape, shape: Shape, result: Shape) -> Layout:
    axes: list[tuple[int, int, int, int]] = []
    for axis, size in enumerate(halo.grown((1,) * len(shape))):
        if size > 1:
            axes.append((size, shape[axis], result[axis], starts[axis] - halo.before[axis]))
        else:
            length = shape[axis] * (axes.pop()[1] if axes and axes[-1][0] == 1 else 1)
            axes.append((1, length, length, 0))
    # With an axis in front in any case, an image and a stack of them share their kernel.
    if axes[0][0] > 1:
        axes.insert(0, (1, 1, 1, 0))
    sizes, lengths, outputs, offsets = zip(*axes, strict=True)
    return Layout(sizes, lengths, outputs, offsets, halo.mode)


def strides_of(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def extents_of(tile: Shape, sizes: Shape) -> Shape:
    """Return the shape of a tile with its halo."""
    return tuple(length + size - 1 for length, size in zip(tile, sizes, strict=True))


def tiled_kernel(name: str, dtype: DType, sizes: Shape, tile: Shape, **macros: str | int) -> Kernel:
    return Kernel.of(
        __file__,
        name,
        VALUE=c_type(dtype),
        KEY=c_type(np.dtype(f"u{dtype.itemsize}")),
        DIMENSIONS=len(sizes),
        SIZES=", ".join(map(str, sizes)),
        TILE=", ".join(map(str, tile)),
        **macros,
    )

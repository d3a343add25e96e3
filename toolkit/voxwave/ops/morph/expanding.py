"""expand and ring: the background goes to the nearest label within a distance.

Each axis in turn gives every sample the least pair of squared distance and label along its line.
So a tie goes to the smallest label, wherever the blocks are cut.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, gpu_can_hold
from voxwave.core.regions import Box, Selection, ceil_div, selection_of, shape_of, size_of
from voxwave.core.step import BoundStep, Tally
from voxwave.core.units import Quantity
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch
from voxwave.ops.morph.margins import cropped, with_margins

_THREADS = 256
#: How many samples of a line a thread takes, and how many of a contiguous one.
_EACH = 8
_EACH_OF_A_ROW = 2
#: A label at just the distance is within it, however the squares were rounded.
_ROUNDING = 1 + 2**-22


class Search(NamedTuple):
    axis: int
    #: How many samples it looks to either side.
    reach: int
    #: The square of the axis's step, in units of the finest.
    weight: float


class Expand(BoundStep):
    def __init__(
        self, source: Description, axes: Sequence[int], distance: Quantity, is_ring: bool
    ) -> None:
        self.output = source
        self.on_host = not gpu_can_hold(source.dtype)
        self._is_ring = is_ring
        steps = {axis: source.step_in(distance, axis) for axis in reversed(axes)}
        finest = min(steps.values())
        samples = min(distance.value / finest, 1e18)
        self._limit = np.float32(samples**2 * _ROUNDING)
        self._reaches = [0] * len(source.shape)
        self._searches = []
        for axis, step in steps.items():
            reach = math.floor(samples * finest / step * _ROUNDING)
            self._reaches[axis] = max(min(reach, source.shape[axis] - 1), 0)
            self._searches.append(Search(axis, self._reaches[axis], (step / finest) ** 2))

    @property
    def keeps_units(self) -> bool:
        return True

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(with_margins(region, self._reaches, self.output.shape))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        held = with_margins(region, self._reaches, self.output.shape)
        return size_of(held) * (10 + 3 * max(self.output.dtype.itemsize, 2))

    def cost(self) -> float:
        return sum(2.0 + 0.5 * reach for reach in self._reaches)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        xp = array_module(block)
        if not block.size:
            return xp.empty(shape_of(region), block.dtype)
        given = _comparable(block)
        if on_gpu(block):
            is_direct = out is not None and (out.shape, out.dtype) == (given.shape, given.dtype)
            grown = self._on_gpu(given, out if is_direct else None)
        else:
            from voxwave.ops.morph.expanding_cpu import expanded  # Numba is slow to import

            grown = expanded(given, self._searches, self._limit, self._is_ring)
        grown = cropped(grown, with_margins(region, self._reaches, self.output.shape), region)
        return (
            grown.view(bool) if block.dtype.kind == "b" else grown.astype(block.dtype, copy=False)
        )

    def _on_gpu(self, given: Block, out: Block | None) -> Block:
        cupy = array_module(given)
        labels = squares = given
        for search in self._searches:
            is_first, is_last = search is self._searches[0], search is self._searches[-1]
            length, inner = given.shape[search.axis], math.prod(given.shape[search.axis + 1 :])
            each = _EACH_OF_A_ROW if inner == 1 else _EACH
            threads = given.size // length * ceil_div(length, each)
            is_wide = given.size >= 2**30
            index = np.int64 if is_wide else np.int32
            sizes = map(index, (threads, length, inner, search.reach))
            launch = Launch(
                kernel(given.dtype, each, is_first, is_last, is_wide),
                ceil_div(threads, _THREADS),
                (_THREADS,),
                0,
                (*sizes, np.float32(search.weight), self._limit, np.int32(self._is_ring)),
            )
            nearest = out if is_last and out is not None else cupy.empty(given.shape, given.dtype)
            least = nearest if is_last else cupy.empty(given.shape, np.float32)
            launch(given.device.id, labels, squares, nearest, least)
            labels, squares = nearest, least
        return labels


def _comparable(block: Block) -> Block:
    """Return the values in a type that both devices compare."""
    if block.dtype.kind == "b":
        return block.view(np.uint8)
    if block.dtype.kind in "iu":
        return block
    return block.astype(np.float32 if block.dtype.itemsize <= 4 else np.float64, copy=False)


@cache
def kernel(dtype: DType, each: int, is_first: bool, is_last: bool, is_wide: bool) -> Kernel:
    return Kernel.of(
        __file__,
        "nearest_label",
        LABEL=c_type(dtype),
        INDEX="long long" if is_wide else "int",
        EACH=each,
        IS_FIRST=int(is_first),
        IS_LAST=int(is_last),
        THREADS=_THREADS,
    )

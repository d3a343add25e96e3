"""skeleton: objects are peeled from each side in turn, until no sample can go.

A sample goes if it is simple, so that no piece, tunnel or cavity appears or vanishes with it, and
is not the end of a line. Samples whose indices have the same parities never touch, so each such
subfield is peeled at once, and the result depends on no order of threads or blocks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, gpu_can_hold
from voxwave.core.errors import ShapeError
from voxwave.core.passes import Composite, Passes, State
from voxwave.core.regions import Box, Selection, Shape, ceil_div, selection_of, shape_of, size_of
from voxwave.core.step import BoundStep, Findings, Reduction, Tally
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch
from voxwave.ops.morph.margins import cropped, with_margins
from voxwave.ops.shared.distance.step import as_objects

_THREADS = 128
#: In a cube of 27 samples in C order, the neighbour on each side, from the last axis to the first.
_SIDES = (12, 14, 10, 16, 4, 22)


class Skeleton(Composite):
    def __init__(self, source: Description, axes: tuple[int, ...]) -> None:
        if len(axes) > 3:
            raise ShapeError(
                f"a skeleton spans at most 3 axes, not {len(axes)}; choose with --axes"
            )
        self.output = source
        if source.dtype.kind not in "biu":
            metadata = replace(source.metadata.without_colours(), nodata=None, encoding=None)
            self.output = replace(source, dtype=np.dtype(bool), metadata=metadata)
        self.on_host = not gpu_can_hold(source.dtype)
        self._whole = _Thin(self.output, axes, self.on_host, is_one_round=False)

    @property
    def keeps_units(self) -> bool:
        return self.output.dtype.kind != "b"

    def cost(self) -> float:
        return self._whole.cost()

    def prepare(self, passes: Passes) -> BoundStep | Node:
        if passes.block(self._whole) is not None:
            return self._whole
        one_round = replace(self._whole, is_one_round=True)

        def peel(state: State) -> State:
            thinner = passes.kept(Chain(one_round, state[0]))
            left = int(passes.reduce(_Count(self.output.shape), thinner))
            return thinner, left, left == state[1]

        last = passes.iterate((*passes.inputs, -1, False), peel, lambda _, state: state[2])
        result: Node = last[0]
        return result


@dataclass(eq=False)
class _Thin(BoundStep):
    """All rounds on whole images, or one round on any part."""

    output: Description
    axes: tuple[int, ...]
    on_host: bool = False
    is_one_round: bool = False

    @property
    def keeps_units(self) -> bool:
        return True

    def can_cut(self, axis: int) -> bool:
        return self.is_one_round or axis not in self.axes

    def _held(self, region: Box) -> Box:
        # On each side, a change travels a sample whenever the subfields' parity on an axis turns.
        margins = [0] * len(region)
        for place, axis in enumerate(self.axes):
            margins[axis] = 2 * len(self.axes) * 2 ** (place + 1)
        return with_margins(region, margins, self.output.shape)

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(self._held(region))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return size_of(self._held(region)) * (3 * self.output.dtype.itemsize + (3 if gpu else 12))

    def cost(self) -> float:
        return 10.0 if self.is_one_round else 40.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        xp = array_module(blocks[0])
        if not blocks[0].size:
            return xp.empty(shape_of(region), self.output.dtype)
        held, count = self._held(region), len(self.axes)
        last = tuple(range(-count, 0))
        work = xp.moveaxis(as_objects(blocks[0]), self.axes, last).copy(order="C")
        images = work.reshape(-1, *(1, 1, *work.shape[-count:])[-3:])
        # A subfield's number holds the parities of its samples' indices in the whole array.
        origin = sum(held[axis].start % 2 << bit for bit, axis in enumerate(self.axes[::-1]))
        subfields = tuple(number ^ origin for number in range(2**count))
        if on_gpu(work):
            _on_gpu(images, _SIDES[: 2 * count], subfields, self.is_one_round)
        else:
            from voxwave.ops.morph.skeleton_cpu import thin  # Numba is slow to import

            thin(images, _SIDES[: 2 * count], subfields, self.is_one_round)
        result = xp.ascontiguousarray(xp.moveaxis(work, last, self.axes))
        return cropped(result, held, region).view(self.output.dtype)


class _Count(Reduction[int]):
    """The samples that are left."""

    def __init__(self, shape: Shape) -> None:
        self.output = Description.bare((), np.dtype(np.int64))
        self._shape = shape

    @property
    def domain(self) -> Shape:
        return self._shape

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return size_of(region)

    def cost(self) -> float:
        return 0.3

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> int:
        return int(array_module(blocks[0]).count_nonzero(blocks[0]))

    def merge(self, first: int, second: int) -> int:
        return first + second

    def finish(self, total: int | None, part: Box, findings: Findings) -> Block:
        return np.array(total or 0, np.int64)


@cache
def kernel(dtype: DType, marks: bool) -> Kernel:
    return Kernel.of(__file__, "peel", OBJECT=c_type(dtype), MARKS=int(marks), THREADS=_THREADS)


def _on_gpu(images: Block, sides: Sequence[int], subfields: Sequence[int], is_once: bool) -> None:
    cupy = array_module(images)
    # A thread takes a cell of 2 × 2 × 2 samples, which holds one of each subfield.
    cells = len(images) * math.prod(ceil_div(length, 2) for length in images.shape[1:])
    sizes = tuple(map(np.int64, (cells, *images.shape[1:])))
    phases = [(True, side) for side in sides], [(False, subfield) for subfield in subfields]
    markings, removals = (
        [
            Launch(
                kernel(images.dtype, marks),
                ceil_div(cells, _THREADS),
                (_THREADS,),
                0,
                (*sizes, np.int32(which)),
            )
            for marks, which in phase
        ]
        for phase in phases
    )
    marked = cupy.empty(cells, np.uint8)
    while True:
        has_changed = cupy.zeros(1, np.int32)
        for marking in markings:
            for launch in marking, *removals:
                launch(images.device.id, images, marked, has_changed)
        if is_once or not has_changed.get()[0]:
            return

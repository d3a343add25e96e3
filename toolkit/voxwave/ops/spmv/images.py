"""spmv on each image of a stack, flattened. The other axes are streamed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from voxwave.core.axes import AxisKey
from voxwave.core.blocks import Block, array_module
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold
from voxwave.core.regions import (
    Box,
    Shape,
    size_of,
)
from voxwave.core.step import NOT_FINITE, Counts, Step, Tally
from voxwave.ops.shared.sparse.images import OverImages
from voxwave.ops.shared.sparse.product import NANOSECONDS_AN_ENTRY, Product
from voxwave.ops.spmv.iteration import Iteration


@dataclass(frozen=True)
class MultiplyImages(Step):
    product: Product
    iteration: Iteration
    axes: tuple[AxisKey, ...]
    #: Of each result; empty for the image's own, or else a vector.
    shape: Shape

    def bind(self, source: Description, *others: Description) -> "BoundImages":
        return BoundImages(self, source, *others)


class BoundImages(OverImages):
    counts_not_finite = True

    def __init__(
        self,
        step: MultiplyImages,
        source: Description,
        A: Description,
        y: Description | None = None,
    ) -> None:
        self._step = step
        self._entries = A.entries or 0
        matrix = step.product.shape(A)
        dtype = step.product.result_dtype(A, source.dtype, y.dtype if y else None)
        super().__init__(source, step.axes, step.shape, matrix, dtype)
        step.iteration.check(matrix, matrix[:1])
        if y:
            self.take_like_result(y, "y")
        self.on_host = not all(gpu_can_hold(one.dtype) for one in (source, A, y) if one)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        samples = math.prod(len(span) for (span,) in self.needs(region) or ())
        return (samples + 3 * size_of(region)) * self.output.dtype.itemsize

    def cost(self) -> float:
        nanoseconds = self._step.iteration.limit * self._entries * NANOSECONDS_AN_ENTRY / 3
        return 2 + nanoseconds / max(math.prod(self.result_shape), 1)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        x, A, *added = blocks
        step = self._step
        x = self.as_columns(x, self.output.dtype)
        y = self.result_as_columns(added[0], region, x.dtype) if added else None
        result = array_module(x).empty((math.prod(self.result_shape), x.shape[1]), x.dtype)
        step.iteration.run(lambda x, to: step.product.apply(A, x, y, to), x, result)
        return self.as_images(result, region)

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            return {}
        return {
            NOT_FINITE: f"{counts[NOT_FINITE]} of the input's samples held NaN or Inf, which "
            f"spread to the results that they add to"
        }

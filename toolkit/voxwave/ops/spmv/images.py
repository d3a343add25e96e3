"""spmv on each image of a stack, flattened. The other axes are streamed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from voxwave.core.axes import UNLABELLED, AxisKey, chosen_axes
from voxwave.core.blocks import Block, array_module
from voxwave.core.broadcasting import require_same_grid
from voxwave.core.columns import Columns
from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold
from voxwave.core.errors import ShapeError
from voxwave.core.regions import (
    Box,
    Selection,
    Shape,
    format_shape,
    selection_of,
    shape_of,
    size_of,
    whole,
)
from voxwave.core.step import NOT_FINITE, BoundStep, Counts, Step, Tally
from voxwave.ops.spmv.iteration import Iteration
from voxwave.ops.spmv.product import Product
from voxwave.ops.spmv.vectors import NANOSECONDS_AN_ENTRY


@dataclass(frozen=True)
class MultiplyImages(Step):
    product: Product
    iteration: Iteration
    axes: tuple[AxisKey, ...]
    #: Of each result; empty for the image's own, or else a vector.
    shape: Shape

    def bind(self, source: Description, *others: Description) -> "BoundImages":
        return BoundImages(self, source, *others)


class BoundImages(BoundStep):
    counts_not_finite = True

    def __init__(
        self,
        step: MultiplyImages,
        source: Description,
        A: Description,
        y: Description | None = None,
    ) -> None:
        self._step = step
        self._source = source
        self._entries = A.entries or 0
        self._axes = chosen_axes(step.axes, source.axes)
        rows, columns = step.product.shape(A)
        image = tuple(source.shape[a] for a in self._axes)
        if math.prod(image) != columns:
            raise ShapeError(
                f"the matrix takes {columns} values, but each image is {format_shape(image)}, "
                f"which makes {math.prod(image)}"
            )
        self._shape = step.shape or (image if rows == columns else (rows,))
        if math.prod(self._shape) != rows:
            raise ShapeError(
                f"the matrix gives {rows} values, which do not fill --shape "
                f"{format_shape(self._shape)}"
            )
        step.iteration.check((rows, columns), (rows,))
        count = len(self._shape)
        #: The axes of the output that the results lie on.
        self._made = (
            self._axes if count == len(image) else [*range(self._axes[0], self._axes[0] + count)]
        )
        self.output = replace(
            self._described(image),
            dtype=step.product.result_dtype(A, source.dtype, y.dtype if y else None),
        )
        if y and y.shape not in (self._shape, self.output.shape):
            raise ShapeError(
                f"y has shape {y.shape}; it needs that of one result, {self._shape}, or of all, "
                f"{self.output.shape}"
            )
        self._y_is_one = bool(y and y.shape == self._shape)
        if y:
            places = self._made if self._y_is_one else range(len(y.shape))
            require_same_grid(self.output, y, places, "y")
        self.on_host = not all(gpu_can_hold(one.dtype) for one in (source, A, y) if one)

    def can_cut(self, axis: int) -> bool:
        return axis not in self._made

    def needs(self, region: Box, which: int = 0) -> Selection | None:
        if which:
            return None if which == 1 or self._y_is_one else selection_of(region)
        kept = (span for axis, span in enumerate(region) if axis not in self._made)
        return tuple(
            (full if axis in self._axes else next(kept),)
            for axis, full in enumerate(whole(self._source.shape))
        )

    def share_of_input(self, share: Box) -> Box:
        is_first = all(share) and not any(share[axis][0] for axis in self._made)
        return tuple(span if is_first else span[:0] for (span,) in self.needs(share) or ())

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        samples = math.prod(len(span) for (span,) in self.needs(region) or ())
        return (samples + 3 * size_of(region)) * self.output.dtype.itemsize

    def cost(self) -> float:
        nanoseconds = self._step.iteration.limit * self._entries * NANOSECONDS_AN_ENTRY / 3
        return 2 + nanoseconds / max(math.prod(self._shape), 1)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        x, A, *added = blocks
        step = self._step
        xp = array_module(blocks[0])
        front = range(len(self._made))
        others = tuple(n for axis, n in enumerate(shape_of(region)) if axis not in self._made)

        def as_columns(block: Block) -> Block:
            return step.product.operand(block, self.output.dtype).reshape(-1, math.prod(others))

        x = as_columns(xp.moveaxis(x, self._axes, range(len(self._axes))))
        y = None
        if added:
            first = (
                added[0].reshape(self._shape + (1,) * len(others))
                if self._y_is_one
                else xp.moveaxis(added[0], self._made, front)
            )
            y = as_columns(xp.broadcast_to(first, self._shape + others))
        result = xp.empty((math.prod(self._shape), x.shape[1]), x.dtype)
        step.iteration.run(lambda x, to: step.product.apply(A, x, y, to), x, result)
        return xp.ascontiguousarray(
            xp.moveaxis(result.reshape(self._shape + others), front, self._made)
        )

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            return {}
        return {
            NOT_FINITE: f"{counts[NOT_FINITE]} of the input's samples held NaN or Inf, which "
            f"spread to the results that they add to"
        }

    def _described(self, image: Shape) -> Description:
        """A result of the image's own shape is taken to lie on the same grid."""
        source = self._source
        if self._shape == image:
            return source
        names = {source.names[axis] for axis in self._axes}
        own = (
            [source.axes[axis] for axis in self._axes]
            if self._made is self._axes
            else [UNLABELLED] * len(self._shape)
        )
        axes = [
            one
            for axis, one in enumerate(zip(source.shape, source.dimensions, strict=True))
            if axis not in self._axes
        ]
        for axis, length, label in zip(self._made, self._shape, own, strict=True):
            axes.insert(axis, (length, Axis(label)))
        shape, dimensions = zip(*axes, strict=True)
        metadata = source.metadata.without_channels() if "c" in names else source.metadata
        metadata = metadata.without_colours() if "s" in names else metadata
        table = (
            metadata.table and len(shape) <= 2 and (Columns() if "t" in names else metadata.table)
        )
        return Description(shape, source.dtype, dimensions, replace(metadata, table=table or None))

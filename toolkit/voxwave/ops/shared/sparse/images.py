"""Taking each image of a stack as one vector, flattened. The other axes are streamed."""

import math
from dataclasses import replace

import numpy as np

from voxwave.core.axes import UNLABELLED, AxisKey, chosen_axes
from voxwave.core.blocks import Block, array_module
from voxwave.core.broadcasting import require_same_grid
from voxwave.core.columns import Columns
from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import ShapeError
from voxwave.core.regions import Box, Selection, Shape, format_shape, selection_of, shape_of, whole
from voxwave.core.step import BoundStep


class OverImages(BoundStep):
    """Its inputs are the stack, the matrix, and maybe an operand that is shaped like results."""

    def __init__(
        self,
        source: Description,
        axes: tuple[AxisKey, ...],
        shape: Shape,
        lengths: Shape,
        dtype: DType,
    ) -> None:
        """``lengths`` are those of a result and of an image, flattened.

        ``shape`` is that of each result; empty for the image's own, or else a vector.
        """
        self._source = source
        self._axes = chosen_axes(axes, source.axes)
        given, taken = lengths
        image = tuple(source.shape[a] for a in self._axes)
        if math.prod(image) != taken:
            raise ShapeError(
                f"the matrix takes {taken} values, but each image is {format_shape(image)}, "
                f"which makes {math.prod(image)}"
            )
        self.result_shape = shape or (image if given == taken else (given,))
        if math.prod(self.result_shape) != given:
            raise ShapeError(
                f"the matrix gives {given} values, which do not fill --shape "
                f"{format_shape(self.result_shape)}"
            )
        count = len(self.result_shape)
        #: The axes of the output that the results lie on.
        self._made = (
            self._axes if count == len(image) else [*range(self._axes[0], self._axes[0] + count)]
        )
        self.output = replace(self._described(image), dtype=dtype)
        self._is_operand_one = False

    def take_like_result(self, operand: Description, name: str) -> None:
        """Accept the third input, which has the shape of one result or of all."""
        if operand.shape not in (self.result_shape, self.output.shape):
            raise ShapeError(
                f"{name} has shape {operand.shape}; it needs that of one result, "
                f"{self.result_shape}, or of all, {self.output.shape}"
            )
        self._is_operand_one = operand.shape == self.result_shape
        places = self._made if self._is_operand_one else range(len(operand.shape))
        require_same_grid(self.output, operand, places, name)

    def can_cut(self, axis: int) -> bool:
        return axis not in self._made

    def needs(self, region: Box, which: int = 0) -> Selection | None:
        if which:
            return None if which == 1 or self._is_operand_one else selection_of(region)
        kept = (span for axis, span in enumerate(region) if axis not in self._made)
        return tuple(
            (full if axis in self._axes else next(kept),)
            for axis, full in enumerate(whole(self._source.shape))
        )

    def share_of_input(self, share: Box) -> Box:
        is_first = all(share) and not any(share[axis][0] for axis in self._made)
        return tuple(span if is_first else span[:0] for (span,) in self.needs(share) or ())

    def as_columns(self, images: Block, dtype: DType) -> Block:
        """Return a block of the stack with an image in each column."""
        count = len(self._axes)
        moved = array_module(images).moveaxis(images, self._axes, range(count))
        return _flattened(moved, count, dtype)

    def result_as_columns(self, operand: Block, region: Box, dtype: DType) -> Block:
        """Return a block of the third input with a column for each image of the region."""
        xp = array_module(operand)
        others = self._others(region)
        first = (
            operand.reshape(self.result_shape + (1,) * len(others))
            if self._is_operand_one
            else xp.moveaxis(operand, self._made, range(len(self._made)))
        )
        return _flattened(
            xp.broadcast_to(first, self.result_shape + others), len(self._made), dtype
        )

    def as_images(self, columns: Block, region: Box) -> Block:
        """Return the region of the output, from a column for each of its results."""
        xp = array_module(columns)
        results = columns.reshape(self.result_shape + self._others(region))
        return xp.ascontiguousarray(xp.moveaxis(results, range(len(self._made)), self._made))

    def _others(self, region: Box) -> Shape:
        return tuple(n for axis, n in enumerate(shape_of(region)) if axis not in self._made)

    def _described(self, image: Shape) -> Description:
        """A result of the image's own shape is taken to lie on the same grid."""
        source = self._source
        if self.result_shape == image:
            return source
        names = {source.names[axis] for axis in self._axes}
        own = (
            [source.axes[axis] for axis in self._axes]
            if self._made is self._axes
            else [UNLABELLED] * len(self.result_shape)
        )
        axes = [
            one
            for axis, one in enumerate(zip(source.shape, source.dimensions, strict=True))
            if axis not in self._axes
        ]
        for axis, length, label in zip(self._made, self.result_shape, own, strict=True):
            axes.insert(axis, (length, Axis(label)))
        shape, dimensions = zip(*axes, strict=True)
        metadata = source.metadata.without_channels() if "c" in names else source.metadata
        metadata = metadata.without_colours() if "s" in names else metadata
        table = (
            metadata.table and len(shape) <= 2 and (Columns() if "t" in names else metadata.table)
        )
        return Description(shape, source.dtype, dimensions, replace(metadata, table=table or None))


def _flattened(block: Block, count: int, dtype: DType) -> Block:
    """Return a matrix whose rows run over the first ``count`` axes."""
    shape = math.prod(block.shape[:count]), math.prod(block.shape[count:])
    with np.errstate(over="ignore"):
        return array_module(block).ascontiguousarray(block, dtype).reshape(shape)

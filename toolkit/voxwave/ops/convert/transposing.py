"""The step that puts an array's axes in another order."""

from dataclasses import dataclass, replace

from voxwave.core.axes import find_axes
from voxwave.core.description import Description
from voxwave.core.errors import ShapeError
from voxwave.core.step import BoundStep
from voxwave.ops.shared.options import AxisKeys, StepWithOptions
from voxwave.ops.shared.warping.moving import Move, Track


@dataclass(frozen=True, kw_only=True)
class Transpose(StepWithOptions):
    transpose: AxisKeys
    #: The axes that the result's file stores in this order, however the result has them.
    stored_order: str = ""
    takes_markers = True

    def bind(self, source: Description, *others: Description) -> BoundStep:
        order = find_axes(self.transpose, source.axes)
        if len(order) != len(source.shape):
            example = source.names.upper() if len(set(source.names)) == len(source.names) else ""
            example = example[::-1] or ",".join(map(str, reversed(range(len(source.shape)))))
            raise ShapeError(
                f"--transpose must name each of the axes {source.axes} once, as in {example}"
            )
        output = source.transposed(order)
        stored, before, after = (
            [letter for letter in axes if letter in self.stored_order and letter in source.axes]
            for axes in (self.stored_order, source.axes, output.axes)
        )
        if after not in (stored, before):
            raise ShapeError(
                f"this format always has the axes in the order {self.stored_order}, so --transpose "
                "would change nothing; write .tif or .npy, or to swap rows and columns, give "
                "affine --flip x --rotate 90deg"
            )
        table = source.metadata.table
        if table and order[0] != 0:
            if table.text:
                raise ShapeError(
                    "a table's columns of text cannot become rows; leave them out with --columns"
                )
            output = replace(output, metadata=replace(output.metadata, table=None))
        return Move(source.shape, output, [Track(axis) for axis in order])

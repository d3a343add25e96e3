"""The label step: its parameters, the way that suits one input, and the type of its numbers."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from voxwave.core.axes import AxisKey, chosen_axes, parse_axes
from voxwave.core.blocks import to_host
from voxwave.core.chain import Chain, Passes, Planned
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold, require_numbers
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.inputs import HeldArray, Input
from voxwave.core.step import Step
from voxwave.core.units import whole_number
from voxwave.ops.cast import cast_steps
from voxwave.ops.label.components import MOST_GPU_AXES, MOST_SAMPLES
from voxwave.ops.label.joining import Pieces, Renumber, Survey
from voxwave.ops.label.objects import Rule, WholeImages
from voxwave.ops.reduce.along import Along
from voxwave.ops.reduce.bound import Sums
from voxwave.ops.reduce.statistics import Statistic


def label_step(*, connectivity: Any, min_size: Any, clear_border: bool, axes: Any) -> "Label":
    joins, least = whole_number(connectivity, 1, 20), whole_number(min_size, 0, 2**62)
    if joins is None or least is None:
        raise ParameterError("connectivity must be a whole number from 1, and min-size one from 0")
    return Label(joins, least, bool(clear_border), parse_axes(axes))


@dataclass(frozen=True)
class Label(Step):
    connectivity: int
    min_size: int
    clears_border: bool
    axes: tuple[AxisKey, ...] | None
    #: Whether its numbers are uint16 where they fit, which only the work can tell.
    narrows: bool = False

    def as_last(self) -> Self:
        return replace(self, narrows=True)

    def bind(self, source: Description, *others: Description) -> "BoundLabel":
        require_numbers(source.dtype)
        axes = tuple(chosen_axes(self.axes, source.axes))
        source.require_no_mixing(axes, self.axes is not None)
        if self.connectivity > len(axes):
            raise ShapeError(
                f"connectivity may be at most the number of axes, which is {len(axes)}"
            )
        return BoundLabel(
            Rule(source, axes, self.connectivity, self.min_size, self.clears_border), self.narrows
        )


class BoundLabel(Planned):
    def __init__(self, rule: Rule, narrows: bool) -> None:
        self._rule, self._narrows, source = rule, narrows, rule.source
        metadata = replace(
            source.metadata.without_colours(),
            nodata=None,
            encoding=None,
            channel_luts=(),
            holds_labels=True,
        )
        self.output = replace(source, dtype=np.dtype(np.int32), metadata=metadata)
        self._whole, self._pieces = WholeImages(rule, self.output), Pieces(rule)
        is_too_much = len(rule.axes) > MOST_GPU_AXES or rule.image_size > MOST_SAMPLES
        self._pieces.on_host = len(rule.axes) > MOST_GPU_AXES or not gpu_can_hold(source.dtype)
        self.on_host = self._whole.on_host = is_too_much or self._pieces.on_host

    def cost(self) -> float:
        return self._whole.cost()

    def prepare(self, passes: Passes) -> Input | Chain:
        if not self.output.size:
            return HeldArray(np.empty(self.output.shape, np.int32), self.output)
        if passes.block(self._whole) is None:
            pieces = passes.spill(self._pieces)
            table = passes.reduce(Survey(self._rule), pieces)
            if (count := table.numbers.max()) >= 2**31:
                raise ShapeError(
                    f"an image has {count} objects, more than int32 can number; give --min-size"
                )
            dtype = np.dtype("u2" if self._narrows and count < 2**16 else "i4")
            return Chain(Renumber(table, replace(self.output, dtype=dtype)), pieces)
        chain = Chain(self._whole, *passes.inputs)
        if not self._narrows:
            return chain
        labels, along = (
            passes.kept(chain),
            Along(self.output, tuple(range(len(self.output.shape))), False),
        )
        if (
            to_host(
                passes.reduce(
                    Sums(along, (Statistic("max"),), along.described(self.output.dtype)), labels
                )
            )
            >= 2**16
        ):
            return labels
        return Chain(cast_steps("uint16")[0].bind(self.output), labels)

"""The label step: its parameters, and the way that suits one input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from voxwave.core.axes import chosen_axes
from voxwave.core.chain import Node
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold, require_numbers
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.inputs import HeldArray
from voxwave.core.metadata import Kind
from voxwave.core.passes import Composite, Passes
from voxwave.core.scan import scanned
from voxwave.core.step import BoundStep, Step
from voxwave.core.units import whole_number
from voxwave.ops.label.components import MOST_GPU_AXES, MOST_SAMPLES, Sieve
from voxwave.ops.label.joining import Joining
from voxwave.ops.label.narrowing import Narrow
from voxwave.ops.label.objects import Rule, WholeImages
from voxwave.ops.shared.options import AxisKeys, Flag, Parser, StepWithOptions


def _whole_number(least: int, most: int) -> Parser:
    def parse(_: str, given: Any) -> int:
        number = whole_number(given, least, most)
        if number is None:
            raise ParameterError(
                "connectivity must be a whole number from 1, and min-size one from 0"
            )
        return number

    return parse


@dataclass(frozen=True, kw_only=True)
class Label(StepWithOptions):
    connectivity: Annotated[int, _whole_number(1, 20)]
    min_size: Annotated[int, _whole_number(0, 2**62)]
    clear_border: Flag
    axes: AxisKeys | None

    @property
    def before_writing(self) -> Sequence[Step]:
        return (Narrow(),)

    def bind(self, source: Description, *others: Description) -> "BoundLabel":
        require_numbers(source.dtype)
        axes = tuple(chosen_axes(self.axes, source.axes))
        source.require_no_mixing(axes, self.axes is not None)
        if self.connectivity > len(axes):
            raise ShapeError(
                f"connectivity may be at most the number of axes, which is {len(axes)}"
            )
        sieve = Sieve(self.min_size, self.clear_border)
        return BoundLabel(Rule(source, axes, self.connectivity, sieve))


class BoundLabel(Composite):
    gives = Kind.LABELS

    def __init__(self, rule: Rule) -> None:
        source = rule.source
        metadata = replace(
            source.metadata.without_colours(),
            nodata=None,
            encoding=None,
            channel_luts=(),
        )
        self.output = replace(source, dtype=np.dtype(np.int32), metadata=metadata)
        self.on_host = len(rule.axes) > MOST_GPU_AXES or not gpu_can_hold(source.dtype)
        self._whole = WholeImages(rule, self.output)
        self._whole.on_host = self.on_host
        self._joining = Joining(rule, self.output, self.on_host)

    def cost(self) -> float:
        return self._whole.cost()

    def prepare(self, passes: Passes) -> BoundStep | Node:
        if not self.output.size:
            return HeldArray(np.empty(self.output.shape, np.int32), self.output)
        if self._whole.rule.image_size <= MOST_SAMPLES and passes.block(self._whole) is not None:
            return self._whole
        return scanned(passes, self._joining)

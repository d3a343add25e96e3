"""Labels are written as uint16 where they fit, which only the work can tell."""

from dataclasses import dataclass

import numpy as np

from voxwave.core.blocks import Block, to_host
from voxwave.core.chain import Node
from voxwave.core.description import Description
from voxwave.core.passes import Composite, Passes
from voxwave.core.step import Step
from voxwave.ops.label.elementwise import anywhere, cast
from voxwave.ops.shared.statistics.names import Statistic
from voxwave.ops.shared.statistics.reduced_axes import ReducedAxes
from voxwave.ops.shared.statistics.steps import Sums

_NARROW = np.dtype(np.uint16)


@dataclass(frozen=True)
class Narrow(Step):
    may_be_negative: bool = False

    def bind(self, source: Description, *others: Description) -> "_BoundNarrow":
        return _BoundNarrow(source, self.may_be_negative)


class _BoundNarrow(Composite):
    keeps_units = True
    picture = None

    def __init__(self, source: Description, may_be_negative: bool) -> None:
        self.output = source
        self._may_be_negative = may_be_negative
        along = ReducedAxes(source, tuple(range(len(source.shape))), ignores=False)
        self._highest = Sums(along, (Statistic("max"),), along.described(source.dtype))

    def cost(self) -> float:
        return 1.0

    def prepare(self, passes: Passes) -> Node:
        if not self.output.size:
            return passes.inputs[0]
        labels = passes.reread(passes.inputs[0])
        if to_host(passes.reduce(self._highest, labels)) > np.iinfo(_NARROW).max:
            return labels
        if self._may_be_negative and anywhere(passes, _is_negative, labels):
            return labels
        return cast(labels, _NARROW)


def _is_negative(labels: Block) -> Block:
    return labels < 0

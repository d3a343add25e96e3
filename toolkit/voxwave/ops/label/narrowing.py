"""Labels are written as uint16 where they fit, which only the work can tell."""

from dataclasses import dataclass, replace

import numpy as np

from voxwave.core.blocks import to_host
from voxwave.core.broadcasting import Side
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.passes import Composite, Passes
from voxwave.core.step import Step
from voxwave.ops.shared.expressions.formula import Formula
from voxwave.ops.shared.expressions.terms import Term
from voxwave.ops.shared.statistics.names import Statistic
from voxwave.ops.shared.statistics.reduced_axes import ReducedAxes
from voxwave.ops.shared.statistics.steps import Sums

_NARROW = np.dtype(np.uint16)


@dataclass(frozen=True)
class Narrow(Step):
    def bind(self, source: Description, *others: Description) -> "_BoundNarrow":
        return _BoundNarrow(source)


class _BoundNarrow(Composite):
    keeps_units = True
    picture = None

    def __init__(self, source: Description) -> None:
        self.output = source
        axes = tuple(range(len(source.shape)))
        along = ReducedAxes(source, axes, ignores=False)
        self._highest = Sums(along, (Statistic("max"),), along.described(source.dtype))
        term = Term("cast", _NARROW, (Term("array", source.dtype, (), 0),))
        self._cast = Formula(term, [Side(source.shape, axes)], replace(source, dtype=_NARROW), {})

    def cost(self) -> float:
        return 1.0

    def prepare(self, passes: Passes) -> Node:
        if not self.output.size:
            return passes.inputs[0]
        labels = passes.reread(passes.inputs[0])
        if to_host(passes.reduce(self._highest, labels)) > np.iinfo(_NARROW).max:
            return labels
        return Chain(self._cast, labels)

"""``--step`` and ``--num`` for several axes, which are resampled one after the other."""

from dataclasses import dataclass, replace

from voxwave.core.axes import PerAxis, chosen_axes
from voxwave.core.description import Description
from voxwave.core.errors import ShapeError
from voxwave.core.passes import InTurn
from voxwave.core.step import Step
from voxwave.core.units import Quantity
from voxwave.ops.interp.one_axis import OneAxis

FINEST = "finest"


@dataclass(frozen=True)
class MultipleAxes(Step):
    each: OneAxis
    #: Steps or counts, by axis; None for the finest spacing on all signal axes.
    grids: PerAxis[Quantity] | PerAxis[int] | None

    def bind(self, source: Description, *others: Description) -> InTurn:
        grids = self.grids.assign(source.axes) if self.grids else self._finest(source)
        steps = [
            replace(self.each, axis=axis, step=grid)
            if isinstance(grid, Quantity)
            else replace(self.each, axis=axis, num=grid)
            for axis, grid in grids.items()
        ]
        return InTurn(steps, source)

    def _finest(self, source: Description) -> dict[int, Quantity]:
        axes = [axis for axis in chosen_axes(None, source.axes) if source.shape[axis] > 1]
        known = {axis: step for axis in axes if (step := source.distance(axis))}
        if len(known) < len(axes) or len({step.measures for step in known.values()}) != 1:
            raise ShapeError(
                "--step finest needs a spacing of one kind on each signal axis; give --spacing"
            )
        unit = known[axes[0]].unit
        finest = min(known.values(), key=lambda step: step.to(unit))
        coarser = [axis for axis in axes if known[axis].to(finest.unit) != finest.value]
        return dict.fromkeys(coarser or axes[:1], finest)

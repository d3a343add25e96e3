"""Closing a grid that goes around the globe, so that its last longitude meets its first."""

import math
from dataclasses import dataclass, replace

import numpy as np

from voxwave.core.columns import Column
from voxwave.core.description import Description
from voxwave.core.regions import spliced
from voxwave.core.step import BoundStep, Step
from voxwave.ops.interp.places import longitudes
from voxwave.ops.shared.warping.moving import Move, Track


def is_global(source: Description, axis: int) -> bool:
    """Whether one more step along the axis would come back to its first longitude."""
    degrees = longitudes(source, axis)
    if degrees is None or len(degrees) < 3:
        return False
    span = abs(float(degrees[-1]) - float(degrees[0]))
    return math.isclose(360 - span, span / (len(degrees) - 1), rel_tol=0.01)


@dataclass(frozen=True)
class CloseSeam(Step):
    """It repeats the first longitude after the last."""

    axis: int

    def bind(self, source: Description, *others: Description) -> BoundStep:
        axis = self.axis
        output = replace(source, shape=spliced(source.shape, axis, (source.shape[axis] + 1,)))
        if isinstance(listed := source.dimensions[axis].coordinate, Column):
            degrees = listed.values
            again = degrees[:1].astype(np.result_type(degrees, np.int16))
            again += 360 if degrees[-1] > degrees[0] else -360
            output = output.with_coordinate(axis, replace(listed, values=np.append(degrees, again)))
        return Move(source.shape, output, list(map(Track, range(len(source.shape)))), "wrap")

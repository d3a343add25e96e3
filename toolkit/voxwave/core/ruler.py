"""An axis's positions as plain numbers, for operations that measure along it."""

from typing import Any, NamedTuple, Self

import numpy as np

from voxwave.core.coordinates import Grid
from voxwave.core.description import Description
from voxwave.core.errors import ShapeError
from voxwave.core.regions import as_slice


class Ruler(NamedTuple):
    """Dates and times count in seconds from the first. Without a coordinate, samples count."""

    start: float = 0.0
    step: float = 1.0
    #: Each sample's distance from ``start``, if the axis lists them. Then ``step`` is not used.
    listed: Any = None
    unit: str = ""

    @classmethod
    def of(cls, source: Description, axis: int) -> Self:
        dimension = source.dimensions[axis]
        own = dimension.coordinate
        if own is None:
            return cls()
        if step := own.assumed_step:
            is_own = not isinstance(own, Grid) and own.unit == step.unit and len(own.values)
            start = float(own.values[0]) if is_own and not isinstance(own, Grid) else 0.0
            return cls(start, step.value * dimension.direction, None, step.unit)
        if isinstance(own, Grid):
            return cls(own.start, own.step, None, own.unit)
        if own.values.dtype.kind not in "biufmM" or not len(own.values):
            return cls()
        if not np.isfinite(own.offsets).all():
            raise ShapeError(
                f"the coordinate {own.label} has gaps; fill them in, or count rows with "
                "--coordinate none"
            )
        if own.holds_times:
            return cls(0.0, 1.0, own.offsets, "s")
        return cls(float(own.values[0]), 1.0, own.offsets, own.unit)

    def positions(self, span: range, xp: Any = np) -> Any:
        if self.listed is not None:
            return xp.asarray(self.start + self.listed[as_slice(span)])
        return self.start + self.step * xp.arange(span.start, span.stop, dtype=np.float64)

    def steps(self, span: range) -> Any:
        """Return the distances between the listed samples of a span."""
        return np.diff(self.listed[as_slice(span)])

    def offsets(self, indices: Any) -> Any:
        """Return the distances from ``start`` at indices, which may have fractions."""
        if self.listed is None:
            return self.step * indices
        return np.interp(indices, np.arange(len(self.listed)), self.listed)

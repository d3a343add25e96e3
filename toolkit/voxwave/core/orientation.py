"""How the axes of a volume lie in space, which may be at an angle, as a scanner's do."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from voxwave.core.coordinates import Grid

Vector = tuple[float, ...]
# Files hold directions in single precision, some as a rotation's quaternion.
_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Orientation:
    """A grid's reference. A sample lies at the sum of its positions, each times its direction."""

    #: A vector of length 1 for each of three axes. Its largest component is positive.
    directions: tuple[Vector, ...]
    #: Which of them the grid runs along.
    axis: int
    #: NIfTI's number for the space, such as a scanner's or an atlas's.
    space: int
    #: The start and step along each direction, which place a result that lacks one of the axes.
    starts: Vector
    steps: Vector
    unit: str

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Orientation):
            return False
        ours = self.directions[self.axis]
        return bool(np.allclose(ours, other.directions[other.axis], 0, _TOLERANCE))

    def __hash__(self) -> int:
        return hash(Orientation)

    def __str__(self) -> str:
        components = (f"{round(one, 3) + 0.0:g}" for one in self.directions[self.axis])
        return f"the direction ({', '.join(components)})"

    def grid(self, axis: int) -> Grid:
        return Grid(self.steps[axis], self.unit, self.starts[axis], replace(self, axis=axis))

    def through(self, dropped: Grid) -> Self:
        """Return it for the slice at the start of another axis's grid."""
        if not isinstance(dropped.reference, Orientation):
            return self
        starts = list(self.starts)
        starts[dropped.reference.axis] = dropped.start
        return replace(self, starts=tuple(starts))

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """Fields that are malformed raise TypeError, ValueError or LookupError."""
        vectors = np.array([*fields["directions"], fields["starts"], fields["steps"]], float)
        is_valid = fields["axis"] in range(3) and fields["unit"] in ("m", "mm", "um")
        if vectors.shape != (5, 3) or not np.isfinite(vectors).all() or not is_valid:
            raise ValueError("no orientation")
        *directions, starts, steps = map(tuple, vectors.tolist())
        axis = int(fields["axis"])
        return cls(tuple(directions), axis, int(fields["space"]), starts, steps, fields["unit"])

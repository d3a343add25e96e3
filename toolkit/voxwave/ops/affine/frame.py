"""Composing moves into one matrix, together with the grid that they end on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.coordinates import Grid
from voxwave.core.cutting import cut_description
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.regions import spliced, whole
from voxwave.core.units import Quantity

# Sines and units leave whole numbers off by less than this.
_ROUNDING = 1e-10
# Beyond this, float64 holds no fraction of a sample.
_FARTHEST = 1e12


def snapped(values: Any) -> Any:
    """Return the values, with those that only rounding keeps from a whole number made whole."""
    if not (abs(values) < _FARTHEST).all():
        raise ParameterError(f"the image would move by over {_FARTHEST:g} samples")
    nearest = np.rint(values) + 0.0
    return np.where(abs(values - nearest) <= _ROUNDING, nearest, values)


class Frame:
    """The grid that the moves so far have led to. Each method adds a move."""

    def __init__(self, source: Description) -> None:
        self._source = source
        self.grid = source
        #: It takes the grid's indices, and a last 1, to positions in the source.
        self.pull = np.eye(len(source.shape) + 1)

    def deskew(self, scan: int, tilted: int, degrees: float) -> None:
        """Lay the scan along ``tilted``, and the height over the coverslip along ``scan``."""
        step, pixel = self._steps(scan, tilted, "--deskew", may_be_unknown=False)
        angle = math.radians(degrees)
        stride = math.copysign(step / pixel, angle)
        push = np.array([[0, -math.sin(angle)], [stride, math.cos(angle)]])
        axes = [scan, tilted]
        ends = np.array([self.grid.shape[axis] - 1 for axis in axes])
        lengths = np.floor(abs(push) @ ends + 1e-6).astype(int) + 1
        pull = np.linalg.inv(push)
        self._add(axes, pull, pull @ (np.minimum(push, 0) @ ends))
        spacing = Grid.of(self.grid.distance(tilted))
        for axis, length in zip(axes, lengths.tolist(), strict=True):
            self._resize(axis, length)
            self.grid = self.grid.with_coordinate(axis, spacing)

    def transform(self, axes: Sequence[int], matrix: Any, offset: Any) -> None:
        """Add a matrix as SciPy takes it. Where it scales an axis, the spacing follows."""
        self.require_places(axes, "--matrix")
        self._add(axes, matrix, offset)
        steps = [self.grid.distance(axis) for axis in axes]
        for own, (axis, column) in enumerate(zip(axes, matrix.T, strict=True)):
            step = steps[own]
            sizes = [
                one.to(step.unit) / step.value
                if one and step and one.measures == step.measures
                else 1
                for one in steps
            ]
            ratio = float(np.linalg.norm(column * sizes))
            # Matrices are often saved with few digits.
            if ratio and abs(ratio - 1) > 1e-3:
                self._regrid(axis, 0, ratio, self.grid.shape[axis])

    def flip(self, axis: int) -> None:
        length = self.grid.shape[axis]
        self._add([axis], -1, length - 1)
        spans = spliced(whole(self.grid.shape), axis, (range(length)[::-1],))
        self.grid = cut_description(self.grid, spans, ())

    def rotate(self, down: int, across: int, degrees: float) -> None:
        """Turn anticlockwise about the centre, as a picture with these two axes is shown."""
        axes = [down, across]
        self.require_places(axes, "--rotate")
        angle = math.radians(degrees % 360)
        cosine, sine = snapped(np.array([math.cos(angle), math.sin(angle)]))
        pull = np.array([[cosine, sine], [-sine, cosine]])
        centre = self._centre(axes)
        if cosine == 0:
            self._swap(down, across)
        elif sine:
            steps = np.array(self._steps(down, across, "--rotate", may_be_unknown=True))
            pull *= steps / steps[:, None]
        self._add(axes, pull, centre - pull @ self._centre(axes))

    def shift(self, lengths: Mapping[int, Quantity]) -> None:
        moved = [axis for axis, length in lengths.items() if length.value]
        self.require_places(moved, "--shift")
        for axis in moved:
            self._add([axis], 1, -lengths[axis].value / self.grid.step_in(lengths[axis], axis))

    def fit(self, drift: Any) -> None:
        """Resize the grid to the moved image. ``drift`` has a row of offsets for each image."""
        rank = len(self.grid.shape)
        if abs(np.linalg.det(self.pull)) < 1e-12:
            raise ParameterError("--matrix has no inverse, so --fit cannot find the result's size")
        push = np.linalg.inv(self.pull)[:rank]
        shape = np.array(self._source.shape)
        centres = ((shape - 1) / 2 - drift) @ push[:, :rank].T + push[:, rank]
        extents = abs(push[:, :rank]) @ shape
        for axis in range(rank):
            # The length of one image is that of ``scipy.ndimage.rotate``.
            length = max(int(extents[axis] + 0.5), 1)
            first, last = (snapped(end(centres[:, axis]) - (length - 1) / 2) for end in (min, max))
            if first != last:  # whole steps keep an image that does not drift on its samples
                first, last = np.floor(first), np.ceil(last)
            length += int(last - first)
            if first or length != self.grid.shape[axis]:
                self._add([axis], 1, first)
                self._regrid(axis, float(first), 1, length)

    def pad(self, axis: int, before: int, after: int) -> None:
        if before or after:
            self.require_places([axis], "--pad")
            self._add([axis], 1, -before)
            self._regrid(axis, -before, 1, self.grid.shape[axis] + before + after)

    def require_places(self, axes: Sequence[int], option: str) -> None:
        for axis in axes:
            if self.grid.axes[axis] in "CS":
                raise ShapeError(
                    f"axis {self.grid.names[axis]} holds channels, which {option} would mix up; "
                    "if it does not, relabel it with --layout"
                )
        table = self.grid.metadata.table
        if table and table.text and 0 in axes:
            raise ShapeError(
                f"{option} cannot move a table's columns of text; leave them out with --columns"
            )
        self.grid.require_even(axes)

    def _add(self, axes: Sequence[int], pull: Any, offset: Any) -> None:
        move = np.eye(len(self.pull))
        move[np.ix_(axes, axes)] = pull
        move[list(axes), -1] = offset
        self.pull = self.pull @ move

    def _centre(self, axes: Sequence[int]) -> Any:
        return np.array([(self.grid.shape[axis] - 1) / 2 for axis in axes])

    def _steps(self, first: int, second: int, option: str, may_be_unknown: bool) -> list[float]:
        """Return the spacings of two axes in one unit."""
        self.require_places([first, second], option)
        one = self.grid.distance(first)
        other = self.grid.distance(second)
        if one and other and one.measures == other.measures:
            return [one.value, other.to(one.unit)]
        if may_be_unknown and not (one or other):
            grids = [self.grid.dimensions[axis].coordinate for axis in (first, second)]
            return [abs(grid.step) if isinstance(grid, Grid) else 1.0 for grid in grids]
        names = self.grid.names[first], self.grid.names[second]
        raise ParameterError(
            f"{option} needs the spacing of {names[0]} and {names[1]} as lengths, for the angle "
            f"to be true; give it, as in --spacing {names[0]}=0.4um,{names[1]}=0.1um"
        )

    def _swap(self, down: int, across: int) -> None:
        """Give each of two axes the other's length and spacing, about the same centre."""
        before = self.grid
        for axis, other in (down, across), (across, down):
            own = before.distance(axis)
            new = before.distance(other)
            length = before.shape[other]
            if own and new and own.measures == new.measures:
                ratio = new.to(own.unit) / own.value
                start = (before.shape[axis] - 1 - ratio * (length - 1)) / 2
                coordinate = before.dimensions[axis].coordinate
                is_placed = not isinstance(coordinate, Grid) or coordinate.reference is not None
                self._regrid(axis, start if is_placed else 0, ratio, length)
            else:
                self._resize(axis, length)
                self.grid = self.grid.with_coordinate(axis, Grid.of(new))

    def _regrid(self, axis: int, start: float, step: float, length: int) -> None:
        changed = self.grid.dimensions[axis].resampled(start, step, length)
        self.grid = self.grid.with_coordinate(axis, changed.coordinate)
        self._resize(axis, length)

    def _resize(self, axis: int, length: int) -> None:
        self.grid = replace(self.grid, shape=spliced(self.grid.shape, axis, (length,)))

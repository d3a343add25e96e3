"""An axis, and where its samples lie: nowhere known, on an even grid, or at listed values."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from voxwave.core.axes import UNLABELLED
from voxwave.core.columns import Column
from voxwave.core.units import Quantity

#: The reference of a microscope's positions, where its file gives them.
STAGE = "stage"
#: That of a grid which only counts a file's samples, and so shows which of them a result has.
INDICES = "indices"


@dataclass(frozen=True)
class Grid:
    """Even steps, as an image's file gives them. Options count distances from its first sample."""

    #: It is negative where positions fall, as on a map's y axis.
    step: float
    #: Empty for a map whose pixels have no known size.
    unit: str
    #: The position of the first sample's centre.
    start: float = 0.0
    #: What the positions are measured from: ``STAGE``, or a format's own value for a map's system.
    #: Without one, they count from wherever the file began, and say nothing about another file.
    reference: Hashable = None
    #: The step that operations go by while the samples stay in place: a map's under ``--spacing``,
    #: or the nominal interval of a recording.
    assumed_step: Quantity | None = None

    @property
    def is_on_map(self) -> bool:
        return self.reference not in (None, STAGE, INDICES)

    @classmethod
    def of(cls, spacing: Quantity | None) -> Self | None:
        return cls(spacing.value, spacing.unit) if spacing else None

    def resampled(self, start: float, step: float) -> Self:
        """Return the grid of samples that are taken from an index on, in steps of indices."""
        if step < 0 and self.reference is None:  # a mirror image is a new picture
            return replace(self, step=abs(self.step * step), start=0.0)
        assumed = self.assumed_step
        assumed = assumed and Quantity(assumed.value * abs(step), assumed.unit)
        start = self.start + start * self.step
        return replace(self, step=self.step * step, start=start, assumed_step=assumed)

    def at(self, indices: Any) -> Any:
        return self.start + np.asarray(indices) * self.step


#: Options mean positions in a listed coordinate.
Coordinate = Grid | Column


@dataclass(frozen=True)
class Axis:
    #: One upper-case letter.
    letter: str = UNLABELLED
    coordinate: Coordinate | None = None
    #: What its file calls it, if it has a name there.
    name: str = ""

    @property
    def spacing(self) -> Quantity | None:
        """Return the distance between its samples, if they are even and it has a unit."""
        own = self.coordinate
        if isinstance(own, Grid):
            return own.assumed_step or (Quantity(abs(own.step), own.unit) if own.unit else None)
        if own is None:
            return None
        has_unit = own.holds_times or own.unit
        return own.assumed_step or (own.spacing if has_unit and own.is_even else None)

    @property
    def direction(self) -> int:
        """It is -1 where positions fall along the axis, and otherwise 1."""
        own = self.coordinate
        step = own.step if isinstance(own, Grid) else own and own.mean_step
        return -1 if step and step < 0 else 1

    def with_coordinate(self, coordinate: Coordinate | None) -> Self:
        return replace(self, coordinate=coordinate)

    def cut(self, span: range) -> Self:
        """Return the axis of the samples at these indices."""
        own = self.coordinate
        if isinstance(own, Grid):
            return self.with_coordinate(own.resampled(span.start, span.step))
        return self.with_coordinate(own and own.rows(span))

    def resampled(self, start: float, step: float, count: int) -> Self:
        """Return the axis of so many samples, from an index on, in steps of indices."""
        own = self.coordinate
        if isinstance(own, Grid):
            return self.with_coordinate(own.resampled(start, step))
        return self.at(start + step * np.arange(count))

    def at(self, indices: Any) -> Self:
        """Return the axis of samples at any indices, which may have fractions."""
        own = self.coordinate
        if isinstance(own, Grid):
            listed = Column("", own.at(indices), unit=own.unit)
            return self.with_coordinate(listed if own.unit else None)
        return self.with_coordinate(own and own.between_rows(indices))

    def positions(self, length: int) -> Column | None:
        """Return where each of its samples lies, if that is known."""
        own = self.coordinate
        if isinstance(own, Grid):
            return Column(self.name, own.at(np.arange(length)), unit=own.unit) if own.unit else None
        return own

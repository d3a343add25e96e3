"""Auxiliary coordinates, cell bounds and a map's projection, for as long as they hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxwave.core.columns import Column
from voxwave.core.coordinates import Axis, Grid
from voxwave.core.description import Description
from voxwave.data.cf.variables import Variable


@dataclass(frozen=True, eq=False)
class Companions:
    """What a dataset hands on to the dataset of its result, as ``Metadata.extras``."""

    #: The axes as they were read, each with its length.
    axes: tuple[tuple[Axis, int], ...]
    auxiliary: tuple[Variable, ...]
    #: Each with the name of the coordinate whose cells it bounds.
    bounds: tuple[tuple[str, Variable], ...]
    projections: tuple[Variable, ...]
    #: The attribute that names the projections.
    grid_mapping: str

    def auxiliary_of(self, result: Description) -> Iterator[Variable]:
        # A single value, such as one file's date, says nothing of a stack of files.
        is_stack = not {one.name for one in result.dimensions} <= {one.name for one, _ in self.axes}
        for variable in self.auxiliary:
            if (variable.dimensions or not is_stack) and (part := self._part(variable, result)):
                yield part

    def bounds_of(self, coordinate: str, result: Description) -> Variable | None:
        own = dict(self.bounds).get(coordinate)
        # The middle of three joined cells lies on a sample too, but its bounds are others.
        return own and self._part(own, result, needs_neighbours=True)

    def projections_of(self, result: Description) -> list[Variable]:
        """Return the projections if the result still has positions on the map."""
        on_map = [(axis, length) for axis, length in self.axes if axis.letter in "YX"]
        present = {one.name: one for one in result.dimensions}
        are_alike = [_is_alike(one, present[one.name]) for one, _ in on_map if one.name in present]
        if not are_alike or not all(are_alike):
            return []
        is_whole = all(
            np.array_equal(self._indices(axis.name, result), np.arange(length))
            for axis, length in on_map
        )
        # GDAL repeats the positions in this attribute.
        stale = () if is_whole else ("GeoTransform",)
        return [
            one._replace(attributes=tuple(pair for pair in one.attributes if pair[0] not in stale))
            for one in self.projections
        ]

    def _part(
        self, variable: Variable, result: Description, needs_neighbours: bool = False
    ) -> Variable | None:
        values = variable.values
        for place, name in enumerate(variable.dimensions):
            if all(name != axis.name for axis, _ in self.axes):
                continue
            if (indices := self._indices(name, result)) is None:
                return None
            is_thinned = (np.abs(np.diff(indices)) != 1).any()
            is_lone = len(indices) == 1 < values.shape[place]
            if needs_neighbours and (is_thinned or is_lone):
                return None
            values = values.take(indices, place)
        return variable._replace(values=values)

    def _indices(self, name: str, result: Description) -> Any:
        """Return which of an axis's samples the result has, or None if it has others."""
        before, length = next(pair for pair in self.axes if pair[0].name == name)
        pairs = zip(result.dimensions, result.shape, strict=True)
        after, count = next((pair for pair in pairs if pair[0].name == name), (None, 0))
        if after is None or not _is_alike(before, after):
            return None
        own = before.coordinate
        other = after.coordinate
        if isinstance(own, Column) and isinstance(other, Column):
            known = own.values
            wanted = other.values
        elif isinstance(own, Grid) and isinstance(other, Grid):
            known = own.at(np.arange(length))
            wanted = other.at(np.arange(count))
        else:
            known = np.arange(length)
            wanted = np.arange(count)
            return wanted if count == length else None
        if np.array_equal(known, wanted):
            return np.arange(length)
        places = {value: index for index, value in enumerate(known.tolist())}
        found = [places.get(value) for value in wanted.tolist()]
        return None if None in found or len(places) < length else np.array(found, np.intp)


def _is_alike(before: Axis, after: Axis) -> bool:
    """Return whether the positions of both measure the same thing."""
    own = before.coordinate
    other = after.coordinate
    if isinstance(own, Column) and isinstance(other, Column):
        return (own.name, own.unit, own.calendar) == (other.name, other.unit, other.calendar)
    if isinstance(own, Grid) and isinstance(other, Grid):
        return (own.unit, own.reference) == (other.unit, other.reference)
    return own is None and other is None

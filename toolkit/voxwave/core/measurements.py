"""Tables whose columns are in the unit of the input's spacing."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.columns import Column, Columns
from voxwave.core.coordinates import Grid
from voxwave.core.description import Description
from voxwave.core.units import canonical_unit


class Position(NamedTuple):
    """A column whose name ends in its unit, such as ``centroid_y_um``."""

    stem: str
    unit: str

    @property
    def name(self) -> str:
        return f"{self.stem}_{self.unit}"


class SizeUnit(NamedTuple):
    """The unit in the column ``unit``: a power of a unit, or samples if that is empty."""

    unit: str = ""
    power: int = 1

    def __str__(self) -> str:
        if not self.unit:
            return "samples"
        return self.unit if self.power == 1 else f"{self.unit}^{self.power}"


@dataclass(frozen=True, eq=False)
class Measurements(Columns):
    """It says which series have such a unit, so that the tables of a batch can agree on one."""

    positions: tuple[Position, ...] = ()
    size_unit: SizeUnit | None = None
    #: The series that are in a power of that unit's length, each with its power.
    powers: tuple[tuple[str, int], ...] = ()
    #: For a spectrum: what its frequencies count cycles in. It is empty for samples.
    cycles_in: str | None = None
    #: Dates or names along an axis, each with the name of the series that holds its index.
    listed: tuple[tuple[str, Column], ...] = ()
    #: The series that are distances along an axis, and its unit, which is empty for samples.
    lengths: tuple[str, ...] = ()
    length_unit: str = ""
    #: Columns of text that are left out, since all rows would have this one cell in them.
    implied: tuple[tuple[str, str], ...] = ()


class Places:
    """The columns that say where rows lie along the axes of an array."""

    def __init__(self, source: Description) -> None:
        for axis, one in enumerate(source.dimensions):
            if one.coordinate and one.coordinate.assumed_step and not source.metadata.table:
                source = source.with_coordinate(axis, Grid.of(one.spacing))
        self._source = source

    def position(self, axis: int, prefix: str = "") -> Position | None:
        """Return the column for an axis whose positions are numbers."""
        own = self._source.dimensions[axis].coordinate
        stem = self._source.column_names[axis]
        if isinstance(own, Grid):
            return Position(prefix + stem, own.unit) if own.unit else None
        if own is None or own.calendar or own.values.dtype.kind not in "iuf":
            return None
        spelled = re.sub(r"\W+", "_", str(dict(own.attributes).get("units", ""))).strip("_")
        return Position(prefix + stem, own.unit or spelled or "position")

    def at(self, axis: int, indices: Any) -> Any:
        """Return what that column holds for these indices, which may have fractions."""
        own = self._source.dimensions[axis].coordinate
        if isinstance(own, Grid):
            return own.at(indices)
        assert own
        return np.interp(indices, np.arange(len(own.values)), own.values.astype(float))

    def from_first(self, axis: int, indices: Any) -> Any:
        """Return positions as ``at`` does, but on an image's grid from the first sample."""
        own = self._source.dimensions[axis].coordinate
        return indices * abs(own.step) if isinstance(own, Grid) else self.at(axis, indices)

    def in_the_world(self, axes: Iterable[int], prefix: str = "") -> dict[int, Position]:
        """Return further columns for spatial grids, where distances are not their positions."""
        source = self._source
        grids = {
            axis: own
            for axis in axes
            if isinstance(own := source.dimensions[axis].coordinate, Grid) and own.unit
            if source.names[axis] in "zyx"
        }
        if not any(grid.start or grid.step < 0 for grid in grids.values()):
            return {}
        return {
            axis: Position(f"{prefix}{source.names[axis]}_world", grid.unit)
            for axis, grid in grids.items()
        }

    def columns(self, indices: Mapping[int, Any]) -> dict[str, Any]:
        """Return the index on each of these axes, with its position beside it."""
        columns = {}
        for axis, index in indices.items():
            columns[self._source.column_names[axis]] = index
            if position := self.position(axis):
                columns[position.name] = self.at(axis, index)
        return columns

    def measurements(
        self,
        axes: Collection[int],
        more: Iterable[Position] = (),
        unit: str = "",
        powers: Collection[tuple[str, int]] = (),
    ) -> Measurements:
        """Describe the ``columns`` of these axes, further positions, and sizes in ``unit``."""
        positions = [*filter(None, map(self.position, axes)), *more]
        listed = []
        for axis in axes:
            if (own := self._source.coordinate(axis)) and not self.position(axis):
                index = self._source.column_names[axis]
                is_named = own.name and own.name.lower() != index
                usual = "time" if own.calendar or own.holds_times else f"{index}_name"
                listed.append(
                    (index, replace(own.as_dates(), name=own.name if is_named else usual))
                )
        known = tuple(one for one in positions if canonical_unit(one.unit) == one.unit)
        size = SizeUnit(unit, max(power for _, power in powers) if unit else 1) if powers else None
        return Measurements(
            positions=known, size_unit=size, powers=tuple(powers), listed=tuple(listed)
        )


def with_rows(table: Description, rows: Any) -> Description:
    """Return the description once its rows are known. Sizes get a last column ``unit``."""
    columns = table.metadata.table
    names = table.metadata.channel_names
    if isinstance(columns, Measurements) and (columns.listed or columns.size_unit is not None):
        text: list[Column] = []
        for index, listed in columns.listed:
            series = names.index(index)
            values = listed.values[rows[:, series].astype(np.intp)]
            text.append(replace(listed, values=values, place=series + 1 + len(text)))
        if columns.size_unit is not None:
            units = np.broadcast_to(np.array(str(columns.size_unit)), rows.shape[:1])
            text.append(Column("unit", units, place=rows.shape[1] + len(text)))
        columns = replace(columns, text=tuple(text))
    return replace(table, shape=rows.shape, metadata=replace(table.metadata, table=columns))

"""A table of points, and the indices of an array at which they lie."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from voxwave.core.columns import LONGITUDES, Column
from voxwave.core.coordinates import Grid
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.units import Quantity, canonical_unit
from voxwave.data.tabulating import columns_of, unit_after_name

# ``reduce --by`` names its columns so.
_PREFIXES = ("", "centroid_")
_LATITUDES = ("lat", "latitude")
# ImageJ's results start with a column without a name, or have one of these.
_OF_IMAGEJ = {"", "Area", "Mean", "Slice"}
# As in "°E" and "degrees_north". West and south would turn the sign.
_BEARING = re.compile(r"(?i)(°|deg(?:rees?)?)[_ ]?(?:e|east|n|north)")
_WORLD = "world_"
_PIXELS = "px"
# A position in units may miss a sample by so much through rounding alone.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Points:
    columns: tuple[Column, ...]

    @classmethod
    def of(cls, values: Any, description: Description) -> Self:
        """Take a table, or an array with a row for each point."""
        if values.ndim not in (1, 2) or values.dtype.kind not in "biufM":
            raise ParameterError("--points must be a table of numbers, with a row for each point")
        if not description.metadata.table:
            description = Description.bare(values.shape, values.dtype)
        return cls(tuple(columns_of(values, description)))

    def named_for(self, source: Description) -> Self:
        """Give columns without a header the names of the last signal axes."""
        if any(column.name for column in self.columns):
            return self
        axes = source.signal_axes(None)
        if not 0 < len(self.columns) <= len(axes):
            raise ShapeError(
                f"--points has {len(self.columns)} columns and no header, but the axes are "
                f"{source.axes}; give it a row for each point, and a header such as y,x"
            )
        names = (source.column_names[axis] for axis in axes[-len(self.columns) :])
        pairs = zip(self.columns, names, strict=True)
        return replace(self, columns=tuple(replace(one, name=name) for one, name in pairs))

    def indices_in(self, source: Description) -> dict[int, Any]:
        """Return the points' indices, with fractions, along each axis that a column names."""
        indices = {}
        for axis in range(len(source.shape)):
            if found := _columns_for(self.columns, source, axis):
                own = _indices(found, source, axis)
                nearest = np.rint(own)
                with np.errstate(invalid="ignore"):
                    indices[axis] = np.where(abs(own - nearest) < _ROUNDING, nearest, own)
        if not indices:
            raise ShapeError(
                f"--points has no column that is named after one of the axes {source.axes}, such "
                f"as {source.column_names[-1]} or {source.column_names[-1]}_um; rename the "
                "columns, or relabel the axes with --layout"
            )
        self._require_clear(source, indices)
        return indices

    def _require_clear(self, source: Description, indices: dict[int, Any]) -> None:
        """Refuse columns that would be passed over, or be taken in another unit than is meant."""
        names = [column.name.strip() for column in self.columns]
        taken = {source.column_names[axis]: axis for axis in indices}
        for letter, other in "xy", "yx":
            if letter not in taken and other in taken and letter in source.column_names:
                usual = _geographic(source, source.column_names.index(letter))
                like = [rf"{letter}(pos|coord|[^a-z]).*", rf".*[^a-z]{letter}"]
                like += [rf"(.*[^a-z])?{one}([^a-z].*)?|.*{usual[-1]}.*" for one in usual]
                pattern = re.compile("|".join(like), re.IGNORECASE)
                if odd := next(filter(pattern.fullmatch, names), None):
                    raise ShapeError(
                        f"--points has a column for {other}, but none for {letter}; if that is "
                        f"{odd}, name it {letter} or as in {letter}_um, and else delete it"
                    )
        grid = source.dimensions[taken["x"]].coordinate if "x" in taken else None
        is_calibrated = isinstance(grid, Grid) and grid.unit and not grid.is_on_map
        if is_calibrated and {"X", "Y"} <= set(names) and _OF_IMAGEJ & set(names):
            raise ShapeError(
                "in a table from ImageJ, X and Y may be pixels or lengths; name them x and y, or "
                "as in x_um and y_um"
            )


def require_one_axis(names: tuple[str, ...], source: Description) -> None:
    """Refuse a table of points as ``--at``, which would take its first column alone."""
    columns = tuple(Column(name, None) for name in names)
    named = [
        name for axis, name in enumerate(source.column_names) if _columns_for(columns, source, axis)
    ]
    if len(named) > 1 and not source.metadata.table:
        raise ShapeError(
            f"--at takes positions along one axis, but its table has columns for "
            f"{', '.join(named)}; to sample at those points, give it as --points, or else take one "
            "column of it with convert --columns"
        )


def _columns_for(columns: tuple[Column, ...], source: Description, axis: int) -> dict[str, Column]:
    """Return the columns that name an axis, by what follows its name: nothing, or a unit."""
    stems = {source.column_names[axis], _own_name(source, axis), *_geographic(source, axis)} - {""}
    for prefix in _PREFIXES:
        found: dict[str, Column] = {}
        for column in columns:
            name = column.name.strip()
            for stem in (prefix + one for one in stems):
                rest = name[len(stem) :]
                if name[: len(stem)].lower() != stem or rest[:1].isalnum():
                    continue
                rest = rest.strip("_ ()[]")
                rest = "deg" if _BEARING.fullmatch(rest) else rest
                if (unit := unit_after_name(rest.removeprefix(_WORLD))) is not None:
                    found.setdefault(rest if unit or not rest else _PIXELS, column)
        if found:
            return found
    return {}


def _geographic(source: Description, axis: int) -> tuple[str, ...]:
    """Return the usual names of an axis of longitudes or of latitudes, and none for another."""
    grid = source.dimensions[axis].coordinate
    if isinstance(grid, Grid) and grid.is_on_map and grid.unit == "deg":
        return {"X": LONGITUDES, "Y": _LATITUDES}.get(source.axes[axis], ())
    return next((one for one in (LONGITUDES, _LATITUDES) if _own_name(source, axis) in one), ())


def longitudes(source: Description, axis: int) -> Any:
    """Return those of an axis's samples, or None if it is no axis of longitudes."""
    if _geographic(source, axis) != LONGITUDES:
        return None
    knots = source.dimensions[axis].positions(source.shape[axis])
    return knots.values if knots and knots.values.dtype.kind in "iuf" else None


def within_a_turn(degrees: Any, source: Description, axis: int) -> Any:
    """A longitude of −20 lies on a grid that counts it as 340. Other positions stay as they are."""
    if (knots := longitudes(source, axis)) is None or degrees.dtype.kind not in "iuf":
        return degrees
    west, east = float(knots.min()), float(knots.max())
    with np.errstate(invalid="ignore"):
        turned = west + (degrees.astype(float) - west) % 360
    is_turned = ((degrees < west) | (degrees > east)) & (turned <= east)
    return np.where(is_turned, turned, degrees) if is_turned.any() else degrees


def _own_name(source: Description, axis: int) -> str:
    listed = source.coordinate(axis)
    return (source.dimensions[axis].name or (listed.name if listed else "")).strip().lower()


def _indices(found: dict[str, Column], source: Description, axis: int) -> Any:
    """Our own tables have the index beside a position, and the index is the exact one."""
    spelled = min(found, key=len)
    column = found[spelled]
    listed = source.coordinate(axis)
    if column.holds_times:
        return _among_dates(column, listed, source.names[axis])
    if column.values.dtype.kind not in "biuf":
        if axis != source.channel_axis:
            raise ParameterError(f"in --points, the column {column.label} holds text")
        return np.array([source.channel(str(name)) for name in column.values], float)
    values = column.values.astype(float)
    grid = source.dimensions[axis].coordinate
    name = column.name.strip().lower()
    geographic = _geographic(source, axis)
    if spelled == _PIXELS:
        return values
    if spelled:
        unit = Quantity(1, canonical_unit(spelled.removeprefix(_WORLD)) or "")
        if listed and listed.unit:
            values = within_a_turn(values * _in_unit(unit, listed.unit, column), source, axis)
            return _among(values, listed.values, column)
        is_world = spelled.startswith(_WORLD) or name.startswith(geographic)
        if isinstance(grid, Grid) and grid.unit and is_world:
            values = within_a_turn(values * _in_unit(unit, grid.unit, column), source, axis)
            return (values - grid.start) / grid.step
        return values / source.step_in(unit, axis)
    if len(found) > 1 or name.startswith(_PREFIXES[1]):
        return values
    if listed and (geographic or name == _own_name(source, axis)):
        return _among(within_a_turn(values, source, axis), listed.values, column)
    if isinstance(grid, Grid) and (grid.is_on_map or name != source.column_names[axis]):
        return (within_a_turn(values, source, axis) - grid.start) / grid.step
    return values


def _in_unit(given: Quantity, unit: str, column: Column) -> float:
    if given.measures != Quantity(1, unit).measures:
        raise ParameterError(f"in --points, {column.label} does not fit an axis in {unit}")
    return given.to(unit)


def _among_dates(column: Column, listed: Column | None, name: str) -> Any:
    dates = listed.as_dates().values if listed else None
    if dates is None or dates.dtype.kind != column.values.dtype.kind:
        raise ParameterError(
            f"in --points, {column.label} holds dates, but axis {name} has no ordinary dates; "
            f"give its indices in a column {name}"
        )
    second = np.timedelta64(1, "s")
    return _among((column.values - dates[0]) / second, (dates - dates[0]) / second, column)


def _among(positions: Any, knots: Any, column: Column) -> Any:
    """Return indices that lie on lines between the knots, and one beyond an end for the rest."""
    if knots.dtype.kind not in "iuf":
        raise ParameterError(f"in --points, {column.label} holds numbers, but its axis does not")
    # A coordinate in float32 is meant to hold the short decimals that users type.
    knots = knots.astype(str).astype(float) if knots.dtype == np.float32 else knots.astype(float)
    sign = -1 if knots[0] > knots[-1] else 1
    if not (np.diff(sign * knots) > 0).all():
        raise ShapeError(
            f"the input's positions along {column.label} are not in order; first resample it with "
            "interp --step"
        )
    return np.interp(sign * positions, sign * knots, np.arange(len(knots)), -1, len(knots))

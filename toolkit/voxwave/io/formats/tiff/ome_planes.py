"""OME's record of each plane: when it was taken, and where the stage stood."""

import math
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from voxwave.core.columns import Column
from voxwave.core.coordinates import STAGE, Axis, Coordinate, Grid
from voxwave.core.description import Description
from voxwave.core.units import Quantity
from voxwave.io.formats.tiff import ome

_FIELDS = {"t": "DeltaT", "z": "PositionZ", "y": "PositionY", "x": "PositionX"}
# In steps, how far the last frame may lie from where the nominal step puts it.
_JITTER = 0.03
# By this share, the real step may differ from a nominal one that operations still go by.
_CLOCK_ERROR = 0.01


def with_planes(description: Description, pixels: Element) -> Description:
    planes = pixels.findall("{*}Plane")
    for axis, name in enumerate(description.names):
        if not planes or name not in _FIELDS or description.axes[axis] != name.upper():
            continue
        count = description.shape[axis] if name in "tz" else 1
        recorded = _recorded(planes, name, count, description.spacing[axis])
        own = description.dimensions[axis]
        if recorded and name == "t":
            description = description.with_coordinate(axis, _times(own, recorded))
        elif recorded and isinstance(own.coordinate, Grid) and not own.coordinate.is_on_map:
            description = description.with_coordinate(axis, _on_stage(own.coordinate, recorded))
    return description


def _recorded(planes: list[Element], name: str, count: int, step: Quantity | None) -> Column | None:
    """Return what the first plane at each index says, in the unit of the axis's step."""
    field = _FIELDS[name]
    measures = "time" if name == "t" else "length"
    first: dict[str, Element] = {}
    for plane in sorted(planes, key=_place):
        if field in plane.attrib:
            first.setdefault(plane.get(f"The{name.upper()}", "0"), plane)
    values = []
    unit = step.unit if step else ""
    for index in range(count):
        found = first.get(str(index))
        if found is None:
            return None
        # Without a unit, a position is in a frame of the microscope's own, whose size is unknown.
        size = ome.quantity(1, found.get(f"{field}Unit", "s" if name == "t" else ""), measures)
        try:
            value = float(found.attrib[field])
        except ValueError:
            return None
        if size is None or not math.isfinite(value) or (step and step.measures != measures):
            return None
        unit = unit or size.unit
        values.append(Quantity(value * size.value, size.unit).to(unit))
    return Column("", np.array(values), unit=unit)


def _place(plane: Element) -> list[tuple[int, str]]:
    """Return a key that sorts planes by their indices, which are digits."""
    indices = (plane.get(key, "0") for key in ("TheT", "TheZ", "TheC"))
    return [(len(index), index) for index in indices]


def _times(axis: Axis, times: Column) -> Coordinate | None:
    values = times.values
    nominal = axis.spacing
    if not times.mean_step or (np.diff(values) <= 0).any():  # placeholders
        return axis.coordinate
    if not times.is_even:
        return replace(times, assumed_step=nominal)
    start = float(values[0])
    measured = times.mean_step
    last = len(values) - 1
    # Each file counts from its own start, so the times say nothing about another file.
    if nominal and abs(measured / nominal.value - 1) * last <= _JITTER:
        return Grid(nominal.value, times.unit, start)
    # Digits that only the jitter gives would set like recordings apart.
    jitter = np.abs(values - start - measured * np.arange(len(values))).max()
    rounded = [float(f"{measured:.{digits}g}") for digits in range(1, 13)]
    step = next((one for one in rounded if abs(one - measured) * last <= 2 * jitter), rounded[-1])
    is_near = nominal and abs(step / nominal.value - 1) <= _CLOCK_ERROR
    return Grid(step, times.unit, start, assumed_step=nominal if is_near else None)


def _on_stage(grid: Grid, positions: Column) -> Grid:
    is_falling = positions.is_even and (positions.mean_step or 0) < -abs(grid.step) / 2
    return Grid(
        -grid.step if is_falling else grid.step, grid.unit, positions.values[0].item(), STAGE
    )


def plane_fields(description: Description) -> dict[str, list[Any]]:
    """Return the value of each field for each plane, as tifffile takes them."""
    outer = [axis for axis, name in enumerate(description.names) if name in "tzc"]
    lengths = [description.shape[axis] for axis in outer]
    fields: dict[str, list[Any]] = {}
    for axis, name in enumerate(description.names):
        positions = _to_record(description.dimensions[axis], name, description.shape[axis])
        if positions is None:
            continue
        factor, unit = ome.spelled(Quantity(1, positions.unit))
        indices = np.zeros(lengths, int)
        if axis in outer:
            indices = np.indices(lengths)[outer.index(axis)]
        fields[_FIELDS[name]] = (positions.values[indices.ravel()] * factor).tolist()
        fields[f"{_FIELDS[name]}Unit"] = [unit] * indices.size
    return fields


def _to_record(axis: Axis, name: str, length: int) -> Column | None:
    """Return the positions that OME has a place for, unless the spacing says as much."""
    own = axis.coordinate
    positions = axis.positions(length)
    if name not in _FIELDS or positions is None or not positions.unit or positions.calendar:
        return None
    if Quantity(1, positions.unit).measures != ("time" if name == "t" else "length"):
        return None
    if isinstance(own, Grid):
        says_more = own.reference == STAGE or (name == "t" and own != Grid.of(axis.spacing))
        return positions if says_more else None
    return positions if name in "tz" else None

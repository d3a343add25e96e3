"""An axis as a part of the record, and how much of that holds beside what the format says."""

import base64
import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from voxwave.core.calendars import Calendar
from voxwave.core.columns import Column
from voxwave.core.coordinates import INDICES, STAGE, Axis, Coordinate, Grid
from voxwave.core.limits import LONGEST_TRANSFORM
from voxwave.core.orientation import Orientation
from voxwave.core.units import Quantity, canonical_unit, parse_spacing
from voxwave.core.zones import NamedZone, ObservedZone, Zone, named_zone
from voxwave.data.cf.variables import handed_on
from voxwave.data.cf.writing import coordinate_variable
from voxwave.io.formats.tiff.placement import MapReference

#: Of a longer listed coordinate, a record keeps only the ends, and those only if it is even.
MOST_RECORDED = 2**17


def axis_record(axis: Axis, with_spacing: bool, with_values: bool) -> dict[str, Any]:
    """Return what the format cannot say, which may include the spacing and listed positions."""
    record: dict[str, Any] = {"name": axis.name} if axis.name else {}
    own = axis.coordinate
    if isinstance(own, Column):
        if not with_values or len(own.values) <= MOST_RECORDED or own.is_even:
            record["column"] = _column_record(own, with_values)
    elif own and own.reference != INDICES and (with_spacing or own != Grid.of(axis.spacing)):
        record["grid"] = _grid_record(own)
    return record


def axis_records_in(record: dict[str, Any]) -> list[dict[str, Any]]:
    if "spacing" not in record:
        return record.get("coordinates") or [{}] * len(record["axes"])
    # Earlier releases recorded only the spacing.
    steps = (text and parse_spacing(text) for text in record["spacing"])
    return [{"grid": {"step": one.value, "unit": one.unit}} if one else {} for one in steps]


def recorded_axis(letter: str, record: dict[str, Any]) -> Axis:
    """Return an axis of which nothing is known but its record."""
    own: Coordinate | None = None
    if "grid" in record:
        own = _grid(record["grid"])
    elif "column" in record:
        own = _column(record["column"], _values(record["column"]))
    return Axis(letter, own, str(record.get("name", "")))


def restored_axis(found: Axis, length: int, record: dict[str, Any], is_cut: bool) -> Axis:
    own = found.coordinate
    if "grid" in record:
        own = _restored_grid(found, length, record["grid"], is_cut)
    elif "column" in record:
        own = _restored_column(found, length, record["column"], is_cut)
    return Axis(found.letter, own, str(record.get("name", "")))


def _grid_record(grid: Grid) -> dict[str, Any]:
    own = grid.reference
    reference: Any = STAGE if own == STAGE else None
    if isinstance(own, MapReference | Orientation):
        reference = own.as_json()
    return vars(grid) | {"reference": reference}


def _grid(record: dict[str, Any]) -> Grid:
    own = record.get("reference")
    assumed = record.get("assumed_step")
    reference = own and STAGE
    if isinstance(own, dict):
        reference = (Orientation if "directions" in own else MapReference).from_json(own)
    step = float(record["step"])
    start = float(record.get("start", 0))
    if not step or not math.isfinite(step + start):
        raise ValueError("no grid")
    assumed = parse_spacing(tuple(assumed)) if assumed else None
    return Grid(step, _unit(record["unit"]), start, reference, assumed)


def _restored_grid(
    found: Axis, length: int, record: dict[str, Any], is_cut: bool
) -> Coordinate | None:
    own = found.coordinate
    grid = _grid(record)
    if own is None:
        return None if is_cut else grid
    if isinstance(own, Column):
        if (
            own.unit != grid.unit
            or own.calendar
            or own.values.dtype.kind not in "iuf"
            or not length
        ):
            return own if length else grid
        if "start" not in record and own.values[0]:
            grid = replace(grid, start=float(own.values[0]), reference=STAGE)
        near = 1e-6 * abs(grid.step)
        if np.allclose(own.values, grid.at(np.arange(length)), 0, near):
            return grid
        if not (grid.is_on_map and own.is_even and own.mean_step):
            return own
        # A part of a map is still on it.
        part = replace(grid, start=float(own.values[0]), step=own.mean_step, assumed_step=None)
        return part if np.allclose(own.values, part.at(np.arange(length)), 0, near) else own
    if own.is_on_map:
        # Earlier releases recorded only the spacing, which the user may have given.
        step = grid.assumed_step if "start" in record else Axis(coordinate=grid).spacing
        is_other = step and not is_cut and not _is_same_step(found.spacing, step)
        return replace(own, assumed_step=step) if is_other else own
    if is_cut or not _is_same_step(found.spacing, Axis(coordinate=grid).spacing):
        return own if grid.reference == STAGE else replace(own, reference=None)
    if not own.start:
        return grid
    is_moved = grid.is_on_map or abs(
        Quantity(own.start, own.unit).to(grid.unit) - grid.start
    ) > 1e-3 * abs(grid.step)
    return own if is_moved else grid


def _column_record(column: Column, with_values: bool) -> dict[str, Any]:
    zone = column.zone
    values = column.values
    record = {
        "name": column.name,
        "place": column.place,
        "unit": column.unit,
        "utc_offset": column.utc_offset,
        "zone": asdict(zone) if isinstance(zone, NamedZone | ObservedZone) else None,
        "assumed_step": column.assumed_step,
        "attributes": dict(column.attributes),
        "calendar": column.calendar,
        "dtype": values.dtype.str if values.dtype.kind in "biufmM" else None,
    }
    if not with_values:
        record["stored"] = dict(coordinate_variable(column, "").attributes)
    elif record["dtype"]:
        kept = values if len(values) <= MOST_RECORDED else values[[0, -1]]
        record["values"] = base64.b64encode(kept.tobytes()).decode()
        record["count"] = len(values)
    else:
        record["values"] = values.astype(str).tolist()
    return record


def _restored_column(
    found: Axis, length: int, record: dict[str, Any], is_cut: bool
) -> Coordinate | None:
    own = found.coordinate
    dtype = np.dtype(record["dtype"] or str)
    if dtype.kind not in "biufmMU":
        raise ValueError("no coordinate")
    if isinstance(own, Column):
        return _with_our_types(own, record, dtype, is_cut) if "stored" in record else own
    if is_cut or "values" not in record:
        return own
    values = _values(record)
    if values.shape != (length,):
        raise ValueError("another length")
    column = _column(record, values)
    is_same = _is_same_step(found.spacing, column.assumed_step or column.spacing)
    # A format may have been given any usual step for positions that are uneven.
    return column if own is None or is_same or length < 2 or not column.is_even else own


def _values(record: dict[str, Any]) -> Any:
    if not record["dtype"]:
        return np.array(record["values"], str)
    values = np.frombuffer(base64.b64decode(record["values"]), record["dtype"])
    if (count := record["count"]) == len(values):
        return values
    if not 0 < count <= LONGEST_TRANSFORM:
        raise ValueError("no length")
    is_float = values.dtype.kind == "f"
    first, last = values.astype(float if is_float else np.int64)
    offsets = np.linspace(0, last - first, count, dtype=np.longdouble)
    numbers = first + (offsets if is_float else np.rint(offsets).astype(np.int64))
    return numbers.astype(values.dtype)


def _with_our_types(own: Column, record: dict[str, Any], dtype: Any, is_cut: bool) -> Column:
    """Return a dataset's coordinate as it was before CF's numbers stood in for dates."""
    stored = dict(handed_on(record["stored"]))
    values = own.values
    if dtype.kind in "mM" and values.dtype.kind in "mM":
        values = values.astype(dtype)
    elif dict(own.attributes) != stored:
        return own
    elif dtype.kind in "mM":
        if values.dtype.kind != "i":
            return own
        counted = canonical_unit(stored["units"].split()[0])
        values = values.astype(f"{dtype.kind}8[{'D' if counted == 'd' else counted}]").astype(dtype)
    column = _column(record, values)
    return replace(column, assumed_step=None) if is_cut else column


def _column(record: dict[str, Any], values: Any) -> Column:
    step = record["assumed_step"]
    calendar = record["calendar"]
    offset = record["utc_offset"]
    return Column(
        str(record["name"]),
        values,
        int(record["place"]),
        _unit(record["unit"]),
        utc_offset=None if offset is None else int(offset),
        zone=_zone(record["zone"]),
        calendar=Calendar(*map(str, calendar)) if calendar else None,
        assumed_step=parse_spacing(tuple(step)) if step else None,
        attributes=handed_on(record["attributes"]),
    )


def _zone(record: Any) -> Zone | None:
    if not record or "name" in record:
        return named_zone(record["name"]) if record else None
    changes, minutes = (tuple(map(int, record[key])) for key in ("changes", "minutes"))
    return ObservedZone(changes, minutes) if len(minutes) == len(changes) + 1 else None


def _unit(recorded: Any) -> str:
    if recorded and canonical_unit(recorded) != recorded:
        raise ValueError("an unknown unit")
    return str(recorded or "")


def _is_same_step(first: Quantity | None, second: Quantity | None) -> bool:
    if first is None or second is None or first.measures != second.measures:
        return False
    return math.isclose(first.to(second.unit), second.value, rel_tol=1e-4)

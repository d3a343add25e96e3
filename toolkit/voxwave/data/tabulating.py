"""Sorting a table's columns into series, a coordinate and text."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxwave.core.columns import FREQUENCY, Column, Columns, compact_dates
from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.errors import DTypeError, ShapeError
from voxwave.core.keys import keys_among
from voxwave.core.metadata import Metadata
from voxwave.core.units import canonical_unit, unit_in_name

#: The endings of the two columns that hold a complex series.
COMPLEX_PARTS = ("real", "imag")
_COORDINATE_NAMES = {"time", "t", "x", "date", "year", "datetime", "timestamp", "lag", FREQUENCY}
_SAMPLES = ("", "px", "pix", "pixel", "pixels", "voxel", "voxels", "samples")
_NAME_AND_UNIT = re.compile(r"(.+?)\s*(?:\((.*)\)|\[(.*)\]|[_/]\s*([^_/]+))")


@dataclass(frozen=True)
class Tabulation:
    #: The names or numbers of the columns to read; None for all.
    columns: tuple[str, ...] | None = None
    #: A column's name or number, or "none". It overrules ``first_column``.
    coordinate: str | None = None
    #: When the first column is the coordinate. "declared": if it holds dates or is named like
    #: one. "monotonic": also if it rises or falls strictly. Or "always", or "never".
    first_column: str = "monotonic"


def name_and_unit(header: str) -> tuple[str, str]:
    """Return ("time", "ms") for "Time (ms)", "time [ms]", "time/ms" or "time_ms"."""
    match = _NAME_AND_UNIT.fullmatch(header.strip())
    unit = match and canonical_unit(match[2] or match[3] or match[4] or "")
    is_bracketed = match and match[4] is None
    return (match[1] if match and (unit or is_bracketed) else header).strip().lower(), unit or ""


def unit_after_name(rest: str) -> str | None:
    """Return "um" for "_um" or " (µm)", "" for pixels or nothing, and None for other words."""
    spelled = rest.strip("_-./ ()[]")
    return "" if spelled.lower() in _SAMPLES else canonical_unit(spelled) or None


def names_a_coordinate(header: str) -> bool:
    return name_and_unit(header)[0] in _COORDINATE_NAMES


def tabulate(columns: Sequence[Column], rules: Tabulation) -> tuple[Any, Description, list[str]]:
    """Return the series as one array, its description, and warnings."""
    if not columns or any(c.values.shape != (len(columns[0].values),) for c in columns):
        raise ShapeError("a table needs one or more columns, each 1-D and of the same length")
    chosen = [_find(key, columns) for key in rules.columns or ()] or list(columns)
    taken, warnings = _choose_coordinate(columns, chosen, rules)
    order = chosen if taken is None or taken in chosen else [taken, *chosen]
    others = [replace(c, place=place) for place, c in enumerate(order) if c is not taken]
    coordinate = taken and _as_coordinate(replace(taken, place=order.index(taken)))
    series = [column for column in others if column.values.dtype.kind in "biufc"] or others
    if not series:
        raise ShapeError(f"there is no column beside the coordinate {order[0].label}")
    names, data = _joined(series)
    text = sorted(set(others) - set(series), key=lambda column: column.place)
    table = Columns(text=tuple(text))
    names = names if any(column.name for column in order) else ()
    metadata = Metadata(channel_names=names, table=table, utc_offset=series[0].utc_offset)
    dimensions = (Axis("T", coordinate), Axis("C"))[: data.ndim]
    return data, Description(data.shape, data.dtype, dimensions, metadata), warnings


def columns_of(data: Any, description: Description) -> list[Column]:
    """Return the columns that ``tabulate`` would make this of. ``data`` is on the host."""
    metadata = description.metadata
    series = data.T if data.ndim > 1 else [data]
    names = metadata.channel_names or [""] * len(series)
    columns = [
        Column(name, values, utc_offset=metadata.utc_offset)
        for name, values in zip(names, series, strict=True)
    ]
    table = metadata.table or Columns()
    coordinate = description.coordinate(0)
    for column in sorted(
        filter(None, (coordinate and coordinate.as_dates(), *table.text)), key=lambda one: one.place
    ):
        columns.insert(column.place, column)
    return columns


def _find(key: str, columns: Sequence[Column]) -> Column:
    for found in (
        [column for column in columns if column.name == key],
        [column for column in columns if column.name.casefold() == key.strip().casefold()],
        [column for column in columns if str(column.place) == key.strip()],
        [column for column in columns if name_and_unit(column.name)[0] == key.strip().lower()],
    ):
        if len(found) > 1:
            raise ShapeError(f"several columns are named {key!r}; give a number, counted from 0")
        if found:
            return found[0]
    labels = ", ".join(column.label for column in columns[:20]) + (
        ", ..." if len(columns) > 20 else ""
    )
    raise ShapeError(f"there is no column {key!r}; the columns are {labels}")


def _choose_coordinate(
    columns: Sequence[Column], chosen: list[Column], rules: Tabulation
) -> tuple[Column | None, list[str]]:
    if rules.coordinate is not None:
        return None if rules.coordinate == "none" else _find(rules.coordinate, columns), []
    if rules.first_column == "never":
        return None, []
    first = columns[0]
    dated = [one for one in columns[1:] if one.holds_times][:1] if only_labels(first.values) else []
    for column in chosen[0], first, *dated:
        if chosen != [column] and is_declared_coordinate(column):
            return column, []
    if chosen == [first] or rules.first_column == "declared":
        return None, []
    if rules.first_column != "always" and not is_monotonic(first.values):
        return None, []
    keys = ("index", *keys_among(one.name for one in columns))
    if names_a_coordinate(first.name) or first.name in keys:
        return first, []
    likelier = next((column for column in columns[1:2] if is_declared_coordinate(column)), None)
    other = f"{likelier.name} or " if likelier else ""
    return first, [
        f"column {first.label} is taken as the coordinate; --coordinate "
        f"{shlex.quote(first.name or '0')} confirms that, and --coordinate {other}none overrules it"
    ]


def is_declared_coordinate(column: Column) -> bool:
    """Whether its name or its dates make the column a coordinate."""
    values = column.values
    if values.dtype.kind not in "iuf":
        return column.holds_times
    if _may_be_measured(column.name):
        present = values[np.isfinite(values)]
        return bool((present[1:] >= present[:-1]).all() or (present[1:] <= present[:-1]).all())
    return names_a_coordinate(column.name) or compact_dates(values) is not None


def _may_be_measured(header: str) -> bool:
    """An x may be one of a point's positions, and a T a temperature. Only their order tells."""
    name, unit = name_and_unit(header)
    return name == "x" or (name == "t" and header.strip().startswith("T") and not unit)


def with_row_labels(labels: Any, columns: list[Column], rules: Tabulation) -> list[Column]:
    """Return the columns with an unnamed index of integers, unless it only counts the rows.

    It is the first column where it can be the coordinate, and otherwise text, as the last.
    """
    if np.array_equal(labels, np.arange(len(labels))):
        return columns
    has_coordinate = rules.coordinate not in (None, "index") or any(
        map(is_declared_coordinate, columns[:1])
    )
    may_be_coordinate = rules.coordinate == "index" or (
        rules.first_column in ("monotonic", "always") and is_monotonic(labels)
    )
    if has_coordinate or not may_be_coordinate:
        place = max((column.place + 1 for column in columns), default=0)
        return [*columns, Column("index", labels.astype(str).astype(object), place)]
    return [Column("index", labels), *(replace(one, place=one.place + 1) for one in columns)]


def only_labels(values: Any) -> bool:
    """Whether it is text, the rows' numbers or one ID, so that later dates are the coordinate."""
    kind = values.dtype.kind
    if kind not in "iuf" or not len(values):
        return kind in "OUS"
    steps = np.diff(values)
    return bool((steps == 1).all() or (not steps.any() and values[0] % 1 == 0))


def is_monotonic(values: Any) -> bool:
    if values.dtype.kind not in "iuf" or len(values) < 2:
        return False
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def _as_coordinate(column: Column) -> Column:
    if column.holds_times:
        return column
    if column.values.dtype.kind not in "iuf":
        raise DTypeError(
            f"column {column.label} holds neither numbers nor dates, so it cannot be the "
            "coordinate; give --coordinate NAME or --coordinate none"
        )
    name, unit = name_and_unit(column.name)
    unit = unit or column.unit
    dates = None if unit or name == FREQUENCY else compact_dates(column.values)
    unit = unit or unit_in_name(name) or ""
    return replace(column, unit=unit) if dates is None else replace(column, values=dates)


def _joined(series: list[Column]) -> tuple[tuple[str, ...], Any]:
    names = [column.name for column in series]
    values = [column.values for column in series]
    if values[0].dtype.kind not in "biufc":
        is_dates = all(column.holds_times for column in series) and len(series) <= 1
        data = np.stack(values, axis=1) if is_dates else _joined_text(values)
    else:
        data = np.stack(values, axis=1, dtype=_exact_type(values), casting="unsafe")
        stems = [name.removesuffix(COMPLEX_PARTS[0]).removesuffix("_") for name in names[::2]]
        if data.dtype == np.float64 and names == complex_names(stems):
            names = stems
            data = data.view(np.complex128)
    return tuple(names), data[:, 0] if data.shape[1] == 1 else data


def _joined_text(columns: list[Any]) -> Any:
    """NumPy's strings all take the room of the longest, so very uneven ones stay Python's."""
    cells = np.stack([one if one.dtype.kind == "O" else one.astype(str) for one in columns], axis=1)
    if cells.dtype.kind != "O":
        return cells
    lengths = np.frompyfunc(lambda cell: len(str(cell)), 1, 1)(cells).astype(np.int64)
    is_uneven = lengths.max(initial=0) * lengths.size > 8 * lengths.sum() + 2**22
    return cells if is_uneven else cells.astype(str)


def complex_names(names: Sequence[str]) -> list[str]:
    return [f"{name}_{part}" if name else part for name in names for part in COMPLEX_PARTS]


def _exact_type(values: list[Any]) -> Any:
    """Return float64, unless that would round an integer."""
    common = np.result_type(*values)
    if common.kind == "c" or common == np.longdouble:
        return np.promote_types(common, np.float64)
    integers = (one for one in values if one.dtype.kind in "iu" and one.size)
    if all(max(-int(one.min()), int(one.max())) <= 2**53 for one in integers):
        return np.float64
    return common if common.kind in "iu" else np.longdouble

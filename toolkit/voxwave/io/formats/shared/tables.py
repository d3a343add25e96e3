"""A table as a source, whose columns are held in memory; and as a sink."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import IO, Any

import numpy as np

from voxwave.core.columns import FREQUENCY, Column, Columns
from voxwave.core.coordinates import Grid
from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HeldArray, HostArray
from voxwave.core.regions import Box, as_slice
from voxwave.core.units import Quantity, simplest, unit_in_name
from voxwave.data.tabulating import Tabulation, complex_names, name_and_unit, tabulate
from voxwave.io.contract import Format, Source
from voxwave.io.plain_array import PlainArray
from voxwave.io.sink import Sink
from voxwave.io.views.declared import numbers_among

# In steps: a start this near to a whole number of them is one.
_ROUNDING = 1e-6


class TableSource(HeldArray, Source):
    def __init__(
        self,
        found: Format,
        columns: Sequence[Column],
        rules: Tabulation,
        warnings: Sequence[str],
        missing: Sequence[str] = (),
    ) -> None:
        if marks := numbers_among(missing):
            columns = [_without_marks(column, marks) for column in columns]
        series, description, more_warnings = tabulate(columns, rules)
        super().__init__(series, description)
        self.format = found
        self.warnings = (*warnings, *more_warnings)


def _without_marks(column: Column, marks: Sequence[float]) -> Column:
    values = column.values
    if values.dtype.kind not in "iuf":
        return column
    with np.errstate(over="ignore"):
        found = np.isin(values, np.array(marks, values.dtype if values.dtype.kind == "f" else None))
    return replace(column, values=np.where(found, np.nan, values)) if found.any() else column


def records_as_table(
    source: Source, rules: Tabulation, missing: Sequence[str], encoding: str | None = None
) -> Source:
    """Return a structured array as a table, with a column for each field."""
    with source:
        shape = source.description.shape
        dtype = source.description.dtype
        names = dtype.names or ()
        if len(shape) > 1 or any(dtype[name].shape or dtype[name].kind == "V" for name in names):
            raise FormatError("a structured array must be a table: 1-D, with one value a field")
        records = source.load().reshape(-1)
    columns = [
        Column(name, _as_text(records[name], encoding), place) for place, name in enumerate(names)
    ]
    table = TableSource(source.format, columns, rules, (), missing)
    table.contents = source.contents
    table.selected = source.selected
    return table


def _as_text(values: HostArray, encoding: str | None) -> HostArray:
    """Bytes become strings; other values stay as they are."""
    if values.dtype.kind not in "SO" or not len(values):
        return values.astype(str) if values.dtype.kind == "S" else values
    if not all(isinstance(cell, bytes) for cell in values.tolist()):
        raise FormatError("a field of this table holds neither numbers nor text")
    from voxwave.io.formats.text.decoding import decoded  # slow to import

    joined = b"\0".join(cell.replace(b"\0", b" ") for cell in values.tolist())
    return np.array(decoded(joined, encoding).split("\0"), object)


class _Positions:
    """The positions of evenly spaced rows, worked out for each slice that is asked for."""

    dtype = np.dtype(np.float64)

    def __init__(self, grid: Grid) -> None:
        self._grid = grid

    def __getitem__(self, rows: slice) -> HostArray:
        grid = self._grid
        index = np.arange(rows.start, rows.stop)
        # Dividing whole numbers gives 0.3 where multiplying gives 0.30000000000000004.
        step = simplest(grid.step)
        first = grid.start / grid.step
        if abs(first - round(first)) > _ROUNDING:
            return np.asarray(grid.at(index))
        return (index + float(round(first))) * step.numerator / step.denominator + 0.0


class TextInFile:
    """The values of a long column with few distinct cells. Slices of it are set and read."""

    dtype = np.dtype(object)

    def __init__(self, file: IO[bytes], length: int) -> None:
        self._numbers = PlainArray(file.fileno(), 0, (length,), np.dtype(np.uint32))
        self._number_of: dict[str, int] = {}

    def __setitem__(self, rows: slice, cells: Sequence[str]) -> None:
        """One cell stands for all the rows."""
        known = self._number_of
        numbers = np.empty(rows.stop - rows.start, self._numbers.stored)
        numbers[:] = [known.setdefault(cell, len(known)) for cell in cells]
        self._numbers.write((range(rows.start, rows.stop),), numbers)

    def __getitem__(self, rows: slice) -> HostArray:
        """All rows must be set before any is read."""
        numbers = np.empty(rows.stop - rows.start, self._numbers.stored)
        self._numbers.read((range(rows.start, rows.stop),), numbers)
        return self._distinct[numbers]

    @cached_property
    def _distinct(self) -> HostArray:
        return np.array(list(self._number_of), object)


def row_positions(description: Description) -> Column | None:
    """Return the column that says where each row lies, under a header that names its unit.

    That of a grid has no array, but gives the values for any slice.
    """
    if not description.shape:
        return None
    axis = description.dimensions[0]
    is_table = description.metadata.table is not None
    own = axis.coordinate
    if isinstance(own, Column):
        shown = own.as_dates()
        if is_table:
            return replace(shown, name=shown.name and _with_unit(shown.name, shown))
        name = shown.name or axis.name or ("time" if axis.letter == "T" else description.names[0])
        return replace(shown, name=_with_unit(name, shown), place=0)
    if own is None or not own.unit:
        return None
    is_time = Quantity(1, own.unit).measures == "time"
    has_series = math.prod(description.shape[1:]) == 1 or description.channel_axis == 1
    if not (is_time or axis.letter == "T" or has_series):
        return None  # an image is written as a plain matrix
    return Column(f"{'time' if is_time else 'x'} ({own.unit})", _Positions(own), unit=own.unit)


def _with_unit(name: str, column: Column) -> str:
    unit = column.unit or dict(column.attributes).get("units")
    if not unit or unit == "1" or column.values.dtype.kind not in "iuf":
        return name
    stem, named = name_and_unit(name)
    is_named = unit in (named, unit_in_name(stem)) or name.endswith((f"({unit})", f"_{unit}"))
    # A spectrum's own name says its unit, unless that is Hz.
    is_named = is_named or (stem == FREQUENCY and (unit == "Hz" or name != FREQUENCY))
    return name if is_named else f"{name} ({unit})"


class TableSink(Sink):
    """A table whose series wait in a temporary file, until ``finish`` takes them."""

    def __init__(self, folder: str | None, description: Description) -> None:
        shape = description.shape
        dtype = description.dtype
        if len(shape) > 2 or 0 in shape[1:] or dtype.kind not in "biufcUSOMm":
            raise FormatError(
                f"a table cannot hold {dtype} of shape {shape}; "
                "write an NPY file, or take a part with --slice"
            )
        self.description = description
        self.rows, self.series = (*shape, 1, 1)[:2]
        self._spool = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._waiting = PlainArray(self._spool.fileno(), 0, (self.rows, self.series), dtype)
        #: Python's strings cannot wait in a file.
        self._held = np.empty((self.rows, self.series), dtype) if dtype.hasobject else None
        table = description.metadata.table or Columns()
        #: The columns beside the series, by their places.
        self.carried = [column for column in (row_positions(description), *table.text) if column]
        self.carried.sort(key=lambda column: column.place)

    def write(self, box: Box, data: HostArray) -> None:
        rows, series = (*box, range(1), range(1))[:2]
        data = data.reshape(len(rows), len(series))
        if self._held is None:
            self._waiting.write((rows, series), data)
        else:
            self._held[as_slice(rows), as_slice(series)] = data

    def batches(self, cells: int) -> list[range]:
        length = max(1, cells // (self.series + len(self.carried)))
        return [range(self.rows)[row : row + length] for row in range(0, self.rows, length)]

    def values(self, rows: range) -> HostArray:
        """Return these rows of the series, with a column for each part of a complex one."""
        if self._held is not None:
            return self._held[as_slice(rows)]
        series = np.empty((len(rows), self.series), self.description.dtype)
        if rows:
            self._waiting.read((rows, range(self.series)), series)
        return series.view(series.real.dtype) if series.dtype.kind == "c" else series

    def names(self, is_optional: bool) -> list[str] | None:
        """Return the names of all columns, or None if they are optional and all made up."""
        names = list(self.description.metadata.channel_names)
        is_complex = self.description.dtype.kind == "c"
        if len(names) != self.series:
            if is_optional and not is_complex and not any(column.name for column in self.carried):
                return None
            numbered = [f"series{number}" for number in range(self.series)]
            names = numbered if self.series > 1 else [self.description.metadata.name]
        if is_complex:
            names = complex_names(names)
        elif names == [""]:
            names = ["value"]
        return self.with_carried(names, lambda column: column.name)

    def with_carried(self, series: list[Any], make: Any) -> list[Any]:
        for column in self.carried:
            series.insert(column.place, make(column))
        return series

    def close(self) -> None:
        self._spool.close()

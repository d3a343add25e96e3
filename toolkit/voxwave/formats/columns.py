"""A table as a source, whose columns are held in memory; and as a sink."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.columns import Column, Columns
from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HeldArray, HostArray
from voxwave.core.regions import Box, as_slice
from voxwave.core.units import Quantity
from voxwave.data.tabulating import Tabulation, complex_names, tabulate
from voxwave.formats.base import Format, Sink, Source
from voxwave.formats.declared import numbers_among
from voxwave.formats.raw import RawArray


class TableSource(HeldArray, Source):
    def __init__(
        self,
        found: Format,
        columns: Sequence[Column],
        rules: Tabulation,
        notes: Sequence[str],
        missing: Sequence[str] = (),
    ) -> None:
        if marks := numbers_among(missing):
            columns = [_without_marks(column, marks) for column in columns]
        series, description, more_notes = tabulate(columns, rules)
        super().__init__(series, description)
        self.format, self.warnings = found, (*notes, *more_notes)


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
    """A structured array, with a column for each field."""
    with source:
        shape, dtype = source.description.shape, source.description.dtype
        names = dtype.names or ()
        if len(shape) > 1 or any(dtype[name].shape or dtype[name].kind == "V" for name in names):
            raise FormatError("a structured array must be a table: 1-D, with one value a field")
        records = source.load().reshape(-1)
    columns = [
        Column(name, _as_text(records[name], encoding), place) for place, name in enumerate(names)
    ]
    table = TableSource(source.format, columns, rules, (), missing)
    table.contents, table.selected = source.contents, source.selected
    return table


def _as_text(values: HostArray, encoding: str | None) -> HostArray:
    """Bytes become strings; other values stay as they are."""
    if values.dtype.kind not in "SO" or not len(values):
        return values.astype(str) if values.dtype.kind == "S" else values
    if not all(isinstance(cell, bytes) for cell in values.tolist()):
        raise FormatError("a field of this table holds neither numbers nor text")
    from voxwave.formats.text.records import decoded  # slow to import

    joined = b"\0".join(cell.replace(b"\0", b" ") for cell in values.tolist())
    return np.array(decoded(joined, encoding).split("\0"), object)


class _Positions:
    """Of evenly spaced rows, worked out for each slice that is asked for."""

    dtype = np.dtype(np.float64)

    def __init__(self, step: float) -> None:
        self._step, self._rate = step, round(1 / step)

    def __getitem__(self, rows: slice) -> HostArray:
        index, rate = np.arange(rows.start, rows.stop), self._rate
        return index / rate if rate and 1 / rate == self._step else index * self._step


class TableSink(Sink):
    """The series wait in a temporary file until every block has come. ``finish`` takes them."""

    def __init__(self, folder: str | None, description: Description) -> None:
        shape, dtype = description.shape, description.dtype
        if len(shape) > 2 or 0 in shape[1:] or dtype.kind not in "biufcUSOMm":
            raise FormatError(
                f"a table cannot hold {dtype} of shape {shape}; "
                "write an NPY file, or take a part with --slice"
            )
        self.description, (self.rows, self.series) = description, (*shape, 1, 1)[:2]
        self._spool = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._waiting = RawArray(self._spool.fileno(), 0, (self.rows, self.series), dtype)
        #: Python's strings cannot wait in a file.
        self._held = np.empty((self.rows, self.series), dtype) if dtype.hasobject else None
        table = description.metadata.table or Columns()
        #: The columns beside the series, by their places.
        self.carried = [column for column in (description.coordinate(0), *table.text) if column]
        # The times of a sound are kept as a coordinate; an image's rows need none.
        step = description.spacing[0] if shape else None
        if (
            step
            and not description.coordinate(0)
            and (description.axes[0] == "T" or self.series == 1)
        ):
            self.carried.insert(0, Column(_axis_name(step), _Positions(step.value)))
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
        """With a column for each part of a complex series."""
        if self._held is not None:
            return self._held[as_slice(rows)]
        series = np.empty((len(rows), self.series), self.description.dtype)
        if rows:
            self._waiting.read((rows, range(self.series)), series)
        return series.view(series.real.dtype) if series.dtype.kind == "c" else series

    def names(self, is_optional: bool) -> list[str] | None:
        """Of all columns. With ``is_optional``, None where they would all be made up."""
        names = list(self.description.metadata.channel_names)
        is_complex = self.description.dtype.kind == "c"
        if len(names) != self.series:
            if is_optional and not is_complex and not any(column.name for column in self.carried):
                return None
            numbered = [f"series{number}" for number in range(self.series)]
            names = numbered if self.series > 1 else ["" if is_complex else "value"]
        names = complex_names(names) if is_complex else ["value"] if names == [""] else names
        return self.with_carried(names, lambda column: column.name)

    def with_carried(self, series: list[Any], make: Any) -> list[Any]:
        for column in self.carried:
            series.insert(column.place, make(column))
        return series

    def close(self) -> None:
        self._spool.close()


def _axis_name(step: Quantity) -> str:
    name = "time" if step.measures == "time" else "x"
    return name if step.unit == "s" else f"{name} ({step.unit})"

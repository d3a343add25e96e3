"""Writing a text table. The series wait in a temporary file until every block has come."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from voxwave.core.columns import Column, Columns
from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box
from voxwave.core.units import Quantity
from voxwave.data.tabulating import complex_names
from voxwave.formats.base import Sink
from voxwave.formats.destination import Destination
from voxwave.formats.raw import RawArray
from voxwave.formats.text.numbers import Cells, matches
from voxwave.formats.text.spelled import (
    TEXT,
    clock_cell,
    date_cells,
    in_coarsest_unit,
    joined_lines,
    number_cells,
)
from voxwave.formats.text.spelling import NUMBER
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

_BATCH_CELLS = 2**17
#: Gives the cells of a range of rows.
Spelling = Callable[[range], Cells]


class TextSink(Sink):
    def __init__(self, destination: Destination, description: Description, delimiter: str):
        shape, dtype = description.shape, description.dtype
        if len(shape) > 2 or 0 in shape[1:] or dtype.kind not in "biufcUSMm":
            raise FormatError(
                f"a table cannot hold {dtype} of shape {shape}; "
                "write an NPY file, or take a part with --slice"
            )
        self._file, self._description = destination.file, description
        self._delimiter = delimiter
        self._rows, self._series = (*shape, 1, 1)[:2]
        self._spool = tempfile.TemporaryFile(dir=destination.folder)  # noqa: SIM115
        self._waiting = RawArray(self._spool.fileno(), 0, (self._rows, self._series), dtype)

    def write(self, box: Box, data: HostArray) -> None:
        rows, series = (*box, range(1), range(1))[:2]
        self._waiting.write((rows, series), data.reshape(len(rows), len(series)))

    def finish(self) -> None:
        description, metadata = self._description, self._description.metadata
        table = metadata.table or Columns()
        carried = [
            (column, self._spelling(column)) for column in (table.coordinate, *table.text) if column
        ]
        # The times of a sound are kept as a coordinate; an image's rows need none.
        step = description.spacing[0] if description.shape else None
        if step and not table.coordinate and (description.axes[0] == "T" or self._series == 1):
            carried.insert(0, (Column(_axis_name(step), None), partial(_positions, step)))
        carried.sort(key=lambda pair: pair[0].place)
        self._write_header([column for column, _ in carried])

        def lines(rows: range) -> Any:
            series = np.empty((len(rows), self._series), description.dtype)
            self._waiting.read((rows, range(self._series)), series)
            if series.dtype.kind == "c":
                series = series.view(series.real.dtype)
            # One conversion for all columns, since there may be thousands.
            cells = self._cells(series.T.reshape(-1))
            columns = [
                cells[start : start + len(rows)] for start in range(0, series.size, len(rows))
            ]
            for column, spelling in carried:
                columns.insert(column.place, spelling(rows))
            return joined_lines(columns, self._delimiter)

        length = max(1, _BATCH_CELLS // (self._series + len(carried)))
        batches = [range(self._rows)[row : row + length] for row in range(0, self._rows, length)]
        for start in range(0, len(batches), cores()):
            self._file.writelines(in_parallel(lines, batches[start : start + cores()]))

    def close(self) -> None:
        self._spool.close()

    def _write_header(self, carried: list[Column]) -> None:
        names = list(self._description.metadata.channel_names)
        is_complex = self._description.dtype.kind == "c"
        if len(names) != self._series:
            if not is_complex and not any(column.name for column in carried):
                return
            numbered = [f"series{number}" for number in range(self._series)]
            names = numbered if self._series > 1 else ["" if is_complex else "value"]
        names = complex_names(names) if is_complex else names
        if not is_complex and names == [""]:
            names = ["value"]
        for column in carried:
            names.insert(column.place, column.name)
        cells = self._text(np.array(names, object))
        self._file.write(
            joined_lines([cells[place : place + 1] for place in range(len(names))], self._delimiter)
        )

    def _spelling(self, column: Column) -> Spelling:
        if column.values.dtype.kind != "M":
            return lambda rows: self._cells(column.values[rows.start : rows.stop])
        offset, zone = column.utc_offset, ""
        if offset is not None:
            hours, minutes = divmod(abs(offset), 60)
            zone = f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}" if offset else "Z"
            column = replace(column, values=column.values + np.timedelta64(offset, "m"))
        values = in_coarsest_unit(column.values, allows_days=not zone)
        return lambda rows: date_cells(values[rows.start : rows.stop], zone)

    def _cells(self, values: HostArray) -> Cells:
        kind = values.dtype.kind
        if kind == "M":
            return date_cells(in_coarsest_unit(values, allows_days=True), "")
        if kind == "m":
            stamps = in_coarsest_unit(np.datetime64(0, "s") + values, allows_days=False)
            return pa.array(list(map(clock_cell, stamps, values.astype("m8[h]").tolist())), TEXT)
        return number_cells(values) if kind in "biuf" else self._text(values)

    def _text(self, values: HostArray) -> Cells:
        if values.dtype.kind == "S":
            values = np.strings.decode(values, "latin-1")
        cells = pa.array(values.astype(object), TEXT)
        apostrophe, quote, nothing = (pa.scalar(s, TEXT) for s in ("'", '"', ""))
        # A spreadsheet would run such a cell as a formula.
        formulas = matches(cells, r"(?s)\s*[-=+@].+|[\t\r].*") & ~matches(cells, rf"\s*{NUMBER}\s*")
        cells = pc.if_else(formulas, pc.binary_join_element_wise(apostrophe, cells, nothing), cells)
        lone = self._delimiter == " " or (
            self._series == 1 and not self._description.metadata.table
        )
        special = re.escape(self._delimiter) + ("\t" if self._delimiter == " " else "")
        fragile = matches(cells, rf'(?s).*["\r\n{special}].*' + ("|" if lone else ""))
        quoted = pc.replace_substring(cells, '"', '""')
        return pc.if_else(
            fragile, pc.binary_join_element_wise(quote, quoted, quote, nothing), cells
        )


def _axis_name(step: Quantity) -> str:
    name = "time" if step.measures == "time" else "x"
    return name if step.unit == "s" else f"{name} ({step.unit})"


def _positions(step: Quantity, rows: range) -> Cells:
    index, rate = np.arange(rows.start, rows.stop), round(1 / step.value)
    return number_cells(index / rate if rate and 1 / rate == step.value else index * step.value)

"""Reading a text table. pyarrow splits it into cells, and each column is then given its type."""

import itertools
import os
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from voxwave.core.columns import Column
from voxwave.core.errors import FormatError
from voxwave.core.limits import require_memory
from voxwave.core.units import canonical_unit
from voxwave.data.tabulating import Tabulation, is_monotonic, name_and_unit, names_a_coordinate
from voxwave.formats.base import Source
from voxwave.formats.columns import TableSource
from voxwave.formats.table import UNKNOWN_CONTENT, format_of_extension
from voxwave.formats.text import CSV, TSV, TXT, numbers
from voxwave.formats.text.dates import parse_clock, parse_times
from voxwave.formats.text.layout import Layout, find_layout
from voxwave.formats.text.numbers import BadCell, Cells, as_numpy, matches
from voxwave.formats.text.options import TextOptions
from voxwave.formats.text.records import (
    SPACE,
    UNDIVIDED,
    Record,
    as_utf8,
    offset_of_line,
    records,
    single_spaced,
    unpadded,
)
from voxwave.formats.text.spelling import is_comment
from voxwave.system.parallel import in_parallel

# The text, its cells and their numbers.
_MEMORY_A_BYTE = 4


def open_text(file: IO[bytes], path: str | None, options: TextOptions, rules: Tabulation) -> Source:
    with file:
        require_memory(_MEMORY_A_BYTE * os.fstat(file.fileno()).st_size, "a table of this size")
        text = as_utf8(file.read())
    layout = find_layout(text, options)
    named_as = format_of_extension(path or "")
    # Any prose would pass for a table of words, so the name or the shape must speak for it.
    lines = text.count(b"\n", 0, 2**16)
    if (
        not layout.typed
        and named_as not in (CSV, TSV, TXT)
        and (named_as or lines + layout.width < 3)
    ):
        raise FormatError(f"{UNKNOWN_CONTENT} of numbers")
    if layout.delimiter == SPACE:
        text = single_spaced(text)
    elif layout.is_padded:
        text = unpadded(text, layout.delimiter)
    columns = _Body(text, layout, options).columns(rules)
    found = {"\t": TSV, SPACE: TXT}.get(layout.delimiter, CSV)
    return TableSource(found, columns, rules, layout.notes)


class _Body:
    def __init__(self, text: bytes, layout: Layout, options: TextOptions) -> None:
        self._text, self._layout, self._options = text, layout, options
        self._start = offset_of_line(text, layout.first_line)

    def columns(self, rules: Tabulation) -> list[Column]:
        layout = self._layout
        names = layout.names or [""] * layout.width
        cells = self._without_empty_rows(self._split())
        # A delimiter at the end of each line makes a column with nothing in it.
        kept = [p for p, name in enumerate(names) if name or not _is_empty(cells[p]).all()] or [0]
        # The row of units is not kept, but the coordinate's unit must outlive a pipe.
        unit = canonical_unit(layout.units[0].strip("()[]")) if layout.units else None
        if unit and unit != "s" and not name_and_unit(names[0])[1]:
            names = [f"{names[0]} ({unit})", *names[1:]]
        wanted = {
            key.strip().casefold() for key in (*(rules.columns or ()), rules.coordinate or "")
        }

        def typed(place: int) -> Column:
            name, column = names[kept[place]], cells[kept[place]]
            is_named = bool(wanted & {name.casefold() or None, str(place)})
            may_be_coordinate = is_named or (place == 0 and rules.coordinate is None)
            if rules.columns and not (is_named or may_be_coordinate):
                return Column(name, np.zeros(len(column)), place)  # never looked at
            try:
                return self._column(name, column, place, may_be_coordinate)
            except BadCell as bad:
                cell = column[bad.row].as_py().strip()
                found = (row.line for row in self._rows() if row.cells[kept[place] :][:1] == [cell])
                where = f"line {next(found, '?')}, column {Column(name, None, place).label}"
                raise FormatError(f"{where}: {cell[:60]!r} {bad.problem}") from None

        columns = in_parallel(typed, range(len(kept)))
        if rules.coordinate in (None, columns[0].name) and not rules.columns:
            columns = _with_time_of_day(columns, cells[kept[1]]) if columns[1:] else columns
        is_all_text = all(column.values.dtype.kind == "O" for column in columns)
        if is_all_text and layout.names and self._options.header is None:
            layout.notes.append("the first row is taken as the header; --header none keeps it")
        return columns

    def _column(self, name: str, cells: Cells, place: int, may_be_coordinate: bool) -> Column:
        decimal, layout = self._options.decimal, self._layout
        if not decimal and layout.has_decimal_commas and numbers.has_only_grouping_points(cells):
            decimal = "comma"
        values = None if decimal == "comma" else numbers.plain_numbers(cells)
        if values is None:
            tidy = numbers.without_missing(cells)
            # Other dates are only carried along, so they may stay as they are spelled.
            if may_be_coordinate and (times := parse_times(tidy, self._options.dates)):
                layout.notes += times.notes
                return Column(name, times.values, place, utc_offset=times.utc_offset)
            is_european = layout.delimiter == ";" or layout.has_decimal_commas
            values = numbers.spelled_numbers(tidy, decimal, is_european)
        return Column(name, as_numpy(cells) if values is None else values, place)

    def _rows(self) -> Iterator[Record]:
        found = records(self._text, self._layout.delimiter)
        return itertools.dropwhile(lambda row: row.line < self._layout.first_line, found)

    def _split(self) -> list[Cells]:
        layout, text = self._layout, self._text
        keys = list(map(str, range(layout.width)))
        if not text[self._start : self._start + 2**16].strip() and not text[self._start :].strip():
            return [pa.array([], pa.large_string()) for _ in keys]

        def odd_row(row: Any) -> str:
            is_blank = not row.text.replace(layout.delimiter, "").strip()
            return (
                "skip" if is_blank or is_comment(row.text.split(layout.delimiter)[0]) else "error"
            )

        has_quotes = text.find(b'"', self._start) >= 0
        try:
            table = csv.read_csv(
                pa.BufferReader(pa.py_buffer(text)[self._start :]),
                # Threads could not run the handler while Python exits, and gain little here.
                csv.ReadOptions(
                    use_threads=False, block_size=min(len(text) + 1, 2**30), column_names=keys
                ),
                csv.ParseOptions(
                    delimiter=layout.delimiter,
                    newlines_in_values=has_quotes,
                    invalid_row_handler=odd_row,
                ),
                csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(keys, pa.large_string())
                ),
            )
        except pa.ArrowInvalid as error:
            raise self._ragged(error) from None
        cells = [column.combine_chunks() for column in table.columns]
        # A quote that is left open swallows rows, up to the next one.
        if has_quotes and any(pc.any(pc.match_substring(c, "\n")).as_py() for c in cells):
            deque(records(text, layout.delimiter, strict=True), maxlen=0)
        return cells

    def _ragged(self, error: Exception) -> FormatError:
        width = self._layout.width
        for row in self._rows():
            if len(row.cells) != width and row.filled and not is_comment(row.cells[0]):
                return FormatError(
                    f"line {row.line} has {len(row.cells)} cells, but the table has {width} "
                    "columns; mend it, or give --delimiter or --decimal"
                )
        return FormatError(f"the table cannot be parsed ({error})")

    def _without_empty_rows(self, cells: list[Cells]) -> list[Cells]:
        """Comments go, and so do rows of empty cells, unless they are gaps in a signal."""
        layout, text, first = self._layout, self._text, cells[0]
        dropped = np.zeros(len(first), bool)
        if 0 in layout.typed and any(text.find(mark, self._start) >= 0 for mark in b"#%/"):
            for row in np.flatnonzero(matches(first, r"(?s)\s*(#|%|//).*")):
                dropped[row] = is_comment(first[row].as_py())
        empty = _is_empty(first)
        for column in cells[1:]:
            empty = empty & _is_empty(column) if empty.any() else empty
        if empty.any():
            filled = np.flatnonzero(~empty & ~dropped)
            if layout.width == 1:  # where a row is blank, "" is a missing value
                empty &= as_numpy(pc.binary_length(first)) > 0
            elif len(filled) and not _has_positions(first.take(filled), layout):
                empty[filled[0] : filled[-1]] = False
                if empty[: filled[0]].any():
                    layout.notes.append(
                        "empty rows at the start are skipped; write nan to keep them"
                    )
            dropped |= empty
        if (
            layout.delimiter == UNDIVIDED
            and layout.typed
            and b"\n\n" in text[self._start :].strip()
        ):
            layout.notes.append("blank lines are skipped; write nan for a missing value")
        return [column.filter(~dropped) for column in cells] if dropped.any() else cells


def _with_time_of_day(columns: list[Column], second: Cells) -> list[Column]:
    """Loggers often give the day and the time of day a column each. They become one."""
    days = columns[0].values
    if days.dtype.kind != "M" or columns[1].values.dtype.kind != "O":
        return columns
    clock = parse_clock(numbers.without_missing(second))
    if clock is None or (days != days.astype("M8[D]"))[~np.isnat(days)].any():
        return columns
    return [replace(columns[0], values=days + clock), *columns[2:]]


def _is_empty(cells: Cells) -> Any:
    return as_numpy(pc.binary_length(pc.utf8_trim_whitespace(cells))) == 0


def _has_positions(first_column: Cells, layout: Layout) -> bool:
    """Whether rows are told apart by their first cell, so that an empty row stands for none."""
    values = numbers.plain_numbers(pc.utf8_trim_whitespace(first_column))
    if values is None:
        return True
    is_named = bool(layout.names) and names_a_coordinate(layout.names[0])
    return is_named or is_monotonic(values)

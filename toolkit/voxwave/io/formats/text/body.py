"""The rows of a text table, split into columns of cells."""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from voxwave.core.columns import Column
from voxwave.core.errors import FormatError
from voxwave.data.tabulating import is_declared_coordinate, is_monotonic
from voxwave.io.formats.text import numbers
from voxwave.io.formats.text.footer import end_of_data, summary_rows
from voxwave.io.formats.text.layout import Layout
from voxwave.io.formats.text.numbers import Cells, as_numpy, matches
from voxwave.io.formats.text.records import SPACE, Record, offset_of_line, records
from voxwave.io.formats.text.spelling import NUMBER, is_comment, is_missing, is_value


class Body:
    def __init__(self, text: bytes, layout: Layout, marks: tuple[str, ...]) -> None:
        self._layout = layout
        self._marks = marks
        self._start = offset_of_line(text, layout.first_line)
        self._text = text[: end_of_data(text, self._start, layout, marks)]

    def columns(self) -> list[Cells]:
        cells = self._split()
        for place in (place for place in self._layout.aside if place < len(cells)):
            cells[place] = pa.repeat(pa.scalar("", pa.large_string()), len(cells[0]))
        if self._marks:  # in text, such a word is only a word
            cells = [
                numbers.without_marks(one, self._marks)
                if place in self._layout.typed or self._is_all_marks(one)
                else one
                for place, one in enumerate(cells)
            ]
        cells = self._without_empty_rows(cells)
        length = len(cells[0]) - summary_rows(cells, self._layout)
        return [column[:length] for column in cells]

    def line_of(self, place: int, cell: str) -> int | str:
        return next((row.line for row in self._rows() if row.cells[place:][:1] == [cell]), "?")

    def _is_all_marks(self, cells: Cells) -> bool:
        """Whether every cell marks a gap, or is a number that the first rows did not show."""
        rest = numbers.without_missing(numbers.without_marks(cells, self._marks)).drop_null()
        return bool(matches(rest, NUMBER).all())

    def _rows(self) -> Iterator[Record]:
        found = records(self._text, self._layout.delimiter)
        return itertools.dropwhile(lambda row: row.line < self._layout.first_line, found)

    def _is_comment(self, cells: list[str]) -> bool:
        return cells[0].strip().lower() not in self._marks and is_comment(
            cells, self._layout.delimiter == SPACE
        )

    def _split(self) -> list[Cells]:
        layout = self._layout
        text = self._text
        keys = list(map(str, range(layout.width)))
        if not text[self._start : self._start + 2**16].strip() and not text[self._start :].strip():
            return [pa.array([], pa.large_string()) for _ in keys]

        def odd_row(row: Any) -> str:
            is_blank = not row.text.replace(layout.delimiter, "").strip()
            return (
                "skip"
                if is_blank or self._is_comment(row.text.split(layout.delimiter))
                else "error"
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
                    ignore_empty_lines=not (layout.width == 1 and layout.typed),
                    invalid_row_handler=odd_row,
                ),
                csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(keys, pa.large_string())
                ),
            )
            cells = [column.combine_chunks() for column in table.columns]
        except pa.ArrowInvalid:
            cells = self._split_ragged()
        # A quote that is left open swallows rows, up to the next one.
        if has_quotes and any(pc.any(pc.match_substring(c, "\n")).as_py() for c in cells):
            deque(records(text, layout.delimiter, strict=True), maxlen=0)
        return cells

    def _split_ragged(self) -> list[Cells]:
        """pyarrow cannot fill up a row. One may lack cells of text at its end, but no number."""
        layout = self._layout
        rows = []
        most = max(layout.width, len(layout.names), *(place + 1 for place in layout.aside))
        least = max(layout.typed, default=0 if layout.names else layout.width - 1) + 1
        for row in self._rows():
            cells = row.cells
            is_odd = len(row.cells) != layout.width
            if is_odd and (not row.filled or self._is_comment(cells)):
                continue
            if len(cells) < least or any(cells[most:]):
                raise FormatError(
                    f"line {row.line} has {len(cells)} cells, but the table has {layout.width} "
                    "columns; mend it, or give --delimiter or --decimal, or --header LINE"
                )
            rows.append([*cells, *[""] * (most - len(cells))])
        return [pa.array([row[place] for row in rows], pa.large_string()) for place in range(most)]

    def _without_empty_rows(self, cells: list[Cells]) -> list[Cells]:
        """Comments go, and so do rows of empty cells, unless they are gaps in a signal."""
        layout = self._layout
        text = self._text
        first = cells[0]
        dropped = np.zeros(len(first), bool)
        if layout.typed and any(text.find(mark, self._start) >= 0 for mark in b"#%/"):
            for row in np.flatnonzero(matches(first, r"(?s)\s*(#|%|//).*")):
                own = [column[row].as_py().strip() for column in cells]
                # Text may start with such a sign, so there the other cells decide.
                typed = [own[place] for place in layout.typed]
                is_data = 0 not in layout.typed and any(is_value(c) or is_missing(c) for c in typed)
                dropped[row] = self._is_comment(own) and not is_data
            if layout.width == 1:  # hashes alone are a value too wide, unless they frame a comment
                hashes = matches(first, r"\s*#{3,}\s*")
                worded = np.pad(dropped & ~hashes, 1)
                dropped &= ~hashes | worded[2:] | worded[:-2]
        empty = is_empty(first)
        for column in cells[1:]:
            empty = empty & is_empty(column) if empty.any() else empty
        if empty.any():
            filled = np.flatnonzero(~empty & ~dropped)
            if layout.width == 1:  # where a row is blank, "" is a missing value
                empty &= self._blank_lines_to_skip(empty, dropped)
            elif len(filled) and not _has_positions(first.take(filled), layout):
                empty[0 if layout.names else filled[0] : filled[-1]] = False
            dropped |= empty
        return [column.filter(~dropped) for column in cells] if dropped.any() else cells

    def _blank_lines_to_skip(self, empty: Any, comments: Any) -> Any:
        """In one column of values a blank line is a missing one, unless it only makes room."""
        lines = self._text[self._start :].split(b"\n")[:-1]
        if not self._layout.typed or len(lines) != len(empty):
            return np.zeros(len(empty), bool)
        blank = np.array([not line.strip() for line in lines])
        rows = np.flatnonzero(~blank & ~comments)
        is_double_spaced = len(rows) > 2 and (np.diff(rows) == 2).all()
        if not len(rows) or is_double_spaced:
            return blank
        beside = np.pad(comments, 1)
        makes_room = beside[2:] | beside[:-2]
        makes_room[rows[-1] :] = True
        makes_room[: 0 if self._layout.names else rows[0]] = True
        return blank & makes_room


def is_empty(cells: Cells) -> Any:
    return as_numpy(pc.binary_length(pc.utf8_trim_whitespace(cells))) == 0


def _has_positions(first_column: Cells, layout: Layout) -> bool:
    """Whether rows are told apart by their first cell, so that an empty row stands for none."""
    values = numbers.plain_numbers(pc.utf8_trim_whitespace(first_column))
    if values is None:
        return True
    is_named = bool(layout.names) and is_declared_coordinate(Column(layout.names[0], values))
    return is_named or is_monotonic(values)

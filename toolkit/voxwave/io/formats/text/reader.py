"""Reading a text table. pyarrow splits it into cells, and each column is then given its type."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO

import numpy as np
import pyarrow as pa

from voxwave.core.columns import Column, compact_dates
from voxwave.core.errors import FormatError
from voxwave.core.limits import require_memory
from voxwave.core.units import canonical_unit
from voxwave.data.tabulating import (
    Tabulation,
    is_declared_coordinate,
    is_monotonic,
    name_and_unit,
    names_a_coordinate,
    only_labels,
)
from voxwave.io.contract import Source
from voxwave.io.formats.shared.tables import TableSource
from voxwave.io.formats.text import numbers, time_columns
from voxwave.io.formats.text.body import Body, is_empty
from voxwave.io.formats.text.dates import parse_times
from voxwave.io.formats.text.decoding import as_utf8
from voxwave.io.formats.text.finding import find_layout
from voxwave.io.formats.text.layout import Layout
from voxwave.io.formats.text.numbers import BadCell, Cells, as_numpy
from voxwave.io.formats.text.records import SPACE, single_spaced, unpadded
from voxwave.io.formats.text.row_names import with_row_names_headed
from voxwave.io.formats.text.spelling import NUMBER, is_summary
from voxwave.io.registry import UNKNOWN_CONTENT, format_named, format_of_extension
from voxwave.io.text_options import TextOptions
from voxwave.system.parallel import in_parallel

# The text, its cells and their numbers.
_MEMORY_A_BYTE = 4
_MOST_PREAMBLE_ROWS = 64
_NAMES = ("csv", "tsv", "txt")


def open_text(file: IO[bytes], path: str | None, options: TextOptions, rules: Tabulation) -> Source:
    with file:
        require_memory(_MEMORY_A_BYTE * os.fstat(file.fileno()).st_size, "a table of this size")
        text = as_utf8(file.read(), options.encoding)
    text, options = with_row_names_headed(text, options)
    layout = find_layout(text, options)
    named_as = format_of_extension(path or "")
    # Any prose would pass for a table of words, so the name or the shape must speak for it.
    lines = text.count(b"\n", 0, 2**16)
    may_be_table = named_as.name in _NAMES if named_as else lines + layout.width >= 3
    if not layout.typed and not may_be_table:
        raise FormatError(f"{UNKNOWN_CONTENT}: it is text, but holds no table of numbers")
    if layout.delimiter == SPACE:
        text = single_spaced(text)
    elif layout.is_padded:
        text = unpadded(text, layout.delimiter)
    columns = _Typing(Body(text, layout, options.missing), layout, options, rules).columns()
    found = format_named({"\t": "tsv", SPACE: "txt"}.get(layout.delimiter, "csv"))
    return TableSource(found, columns, rules, layout.warnings, options.missing)


class _Typing:
    def __init__(self, body: Body, layout: Layout, options: TextOptions, rules: Tabulation) -> None:
        self._body = body
        self._layout = layout
        self._options = options
        self._rules = rules
        self._cells = body.columns()
        names = numbers.unescaped(pa.array(layout.names, pa.large_string())).to_pylist()
        self._names: list[str] = [*names, *[""] * len(self._cells)][: len(self._cells)]
        keys = (*(rules.columns or ()), rules.coordinate or "")
        self._wanted = {key.strip().casefold() for key in keys}

    def columns(self) -> list[Column]:
        layout = self._layout
        rules = self._rules
        names = self._names
        cells = self._cells
        # A delimiter at the end of each line makes a column with nothing in it.
        kept = [
            place
            for place, name in enumerate(names)
            if (
                name
                and (place <= max(layout.typed, default=0) or len(layout.names) <= layout.width)
            )
            or self._is_named(place)
            or not is_empty(cells[place]).all()
        ] or [0]
        # The row of units is not kept, but the coordinate's unit must outlive a pipe.
        unit = canonical_unit(layout.units[0].strip("()[]")) if layout.units else None
        may_have_coordinate = rules.coordinate != "none" and rules.first_column != "never"
        parts = time_columns.date_parts(names) if may_have_coordinate else {}
        parts = {} if any(map(self._is_named, parts.values())) else parts
        if unit and unit != "s" and not name_and_unit(names[0])[1] and not parts:
            names[0] = f"{names[0]} ({unit})"
        first, *others = kept
        columns = [self._typed(first, rules.coordinate is None, True)]
        columns += in_parallel(
            lambda place: self._typed(place, False, place in parts.values()), others
        )
        if unit == "s" and not first:
            columns[0] = replace(columns[0], unit=unit)
        if may_have_coordinate:
            columns = self._with_one_time(columns, parts)
            self._refuse_errors_in_coordinate(columns)
        for column in columns:
            is_text = column.values.dtype.kind == "O" and (
                not rules.columns or self._is_named(column.place)
            )
            if not is_text or numbers.holds_identifiers(cells[column.place]):
                continue
            if cause := numbers.why_text(numbers.without_missing(cells[column.place])):
                layout.warnings.append(
                    f"column {column.label} looks numeric, but is read as text, since {cause}"
                )
        is_all_text = all(column.values.dtype.kind == "O" for column in columns)
        if is_all_text and layout.names and self._options.header is None:
            layout.warnings.append("the first row is taken as the header; --header none keeps it")
        return columns

    def _is_named(self, place: int) -> bool:
        name = self._names[place]
        return bool(self._wanted & ({name.casefold(), name_and_unit(name)[0], str(place)} - {""}))

    def _typed(self, place: int, may_be_coordinate: bool, is_needed: bool) -> Column:
        name = self._names[place]
        cells = self._cells[place]
        is_named = self._is_named(place)
        if self._rules.columns and not (is_named or (is_needed and self._rules.coordinate is None)):
            return Column(name, np.zeros(len(cells)), place)  # never looked at
        with self._cell_errors(place):
            return self._column(name, cells, place, may_be_coordinate or is_named)

    @contextmanager
    def _cell_errors(self, place: int) -> Iterator[None]:
        try:
            yield
        except BadCell as bad:
            cell = self._cells[place][bad.row].as_py().strip()
            label = Column(self._names[place], None, place).label
            where = f"line {self._body.line_of(place, cell)}, column {label}"
            advice = self._advice(place, bad, cell)
            raise FormatError(f"{where}: {cell[:60]!r} {bad.problem}{advice}") from None

    def _advice(self, place: int, bad: BadCell, cell: str) -> str:
        """Return the options that would read the table, but none that gives a wrong result."""
        if is_summary(cell) or cell == self._names[place]:  # a total, or a second header
            return ""
        cells = self._cells[place]
        advice = ""
        # A word that starts the last row, and no other, is likely a total's label.
        is_last = not numbers.matches(cells[bad.row :], rf"\s*{NUMBER}\s*").any()
        is_label = is_last and not place and len(self._cells) > 1
        is_label = is_label and cell not in map(str.strip, cells[: bad.row].to_pylist())
        if bad.may_mark_gap and not is_label and not any(map(str.isdigit, cell)):
            advice = f", or if it marks a gap, give --missing={shlex.quote(cell[:60])}"
        is_labelled = self._cells[0][bad.row].as_py().strip()[:1].isalpha()
        is_early = bad.row < min(_MOST_PREAMBLE_ROWS, len(cells) / 2)
        if is_labelled and is_early and 0 in self._layout.typed:
            advice += "; --header LINE starts the table further down"
        return advice

    def _column(self, name: str, cells: Cells, place: int, may_be_coordinate: bool) -> Column:
        decimal = self._options.decimal
        layout = self._layout
        if not decimal and layout.has_decimal_commas and numbers.has_only_grouping_points(cells):
            decimal = "comma"
        values = None if decimal == "comma" else numbers.plain_numbers(cells)
        # Only whole numbers need their digits looked at, which saves time.
        suspects = cells if values is None else cells.filter(values == np.rint(values))
        if numbers.holds_identifiers(suspects) and not self._is_position(name, place):
            return Column(name, as_numpy(numbers.unescaped(cells)), place)
        if values is None:
            tidy = numbers.without_missing(cells)
            # Other dates are only carried along, so they may stay as they are spelled.
            if may_be_coordinate and (found := parse_times(tidy, self._options.dates, name)):
                layout.warnings += found.warnings
                return Column(
                    name, found.values, place, utc_offset=found.utc_offset, zone=found.zone
                )
            values = numbers.spelled_numbers(tidy, decimal, layout.is_european)
        return Column(name, as_numpy(numbers.unescaped(cells)) if values is None else values, place)

    def _is_position(self, name: str, place: int) -> bool:
        """Whether the column is the coordinate, whose digits are numbers even if padded."""
        if (key := self._rules.coordinate) is not None:
            return key.strip().casefold() in (name.casefold(), str(place))
        return not place and len(self._cells) > 1 and names_a_coordinate(name)

    def _with_one_time(self, columns: list[Column], parts: dict[str, int]) -> list[Column]:
        """Loggers spread a row's time over several columns, and not always over the first."""
        by_place = {column.place: column for column in columns}
        may_follow = only_labels(columns[0].values) and not names_a_coordinate(columns[0].name)
        is_first = columns[0].place in parts.values()
        if parts and (is_first or may_follow) and self._rules.coordinate in (None, "date", "time"):
            columns = time_columns.joined_parts(
                columns, {part: by_place[place] for part, place in parts.items()}
            )
        if (
            may_follow
            and self._rules.coordinate is None
            and not any(c.holds_times for c in columns)
        ):
            columns = self._with_later_dates(columns)
        key = self._rules.coordinate
        named = (
            c
            for c in columns
            if c.holds_times and (key is None or self._is_named(c.place) or key == c.name)
        )
        if (time := next(named, None) or self._compact_days(columns[0])) is None:
            return columns
        after = [c for c in columns if c.place > time.place and not self._is_named(c.place)]
        with self._cell_errors(time.place):
            joined, taken = time_columns.joined_rest(
                time, [(c, self._cells[c.place]) for c in after[:4]]
            )
        if joined.values is time.values and not joined.unread_clock:
            return columns
        return [joined if c.place == time.place else c for c in columns if c.place not in taken]

    def _compact_days(self, first: Column) -> Column | None:
        """Days such as 20240229 may be followed by a time of day too."""
        is_chosen = self._rules.coordinate is None or self._is_position(first.name, first.place)
        if not is_chosen or first.values.dtype.kind not in "iu" or name_and_unit(first.name)[1]:
            return None
        days = compact_dates(first.values)
        return None if days is None else replace(first, values=days.astype("M8[us]"))

    def _with_later_dates(self, columns: list[Column]) -> list[Column]:
        for at, column in enumerate(columns[1:], 1):
            if column.place not in self._layout.typed:
                continue
            try:
                with self._cell_errors(column.place):
                    found = parse_times(
                        numbers.without_missing(self._cells[column.place]),
                        self._options.dates,
                        column.name,
                    )
            except FormatError as error:
                if is_monotonic(columns[0].values):  # the rows' numbers would pass for the time
                    raise
                self._layout.warnings.append(f"{error}; until then that column is no coordinate")
                break
            if found and not np.isnat(found.values).any():
                self._layout.warnings += found.warnings
                dated = Column(
                    column.name,
                    found.values,
                    column.place,
                    utc_offset=found.utc_offset,
                    zone=found.zone,
                )
                return [*columns[:at], dated, *columns[at + 1 :]]
        return columns

    def _refuse_errors_in_coordinate(self, columns: list[Column]) -> None:
        key = self._rules.coordinate
        first = columns[0]
        candidates = [c for c in columns if self._is_named(c.place)] if key else [first]
        for column in candidates:
            is_it = key and key.strip().casefold() in (column.name.casefold(), str(column.place))
            if column.values.dtype.kind not in "fMm" or (key and not is_it) or len(columns) <= 1:
                continue
            gaps = np.isnan(column.values)
            if not gaps.any():
                continue
            errors = numbers.spreadsheet_errors(self._cells[column.place])
            if not errors.any():
                continue
            is_declared = key or is_declared_coordinate(first)
            rises = self._rules.first_column != "declared" and is_monotonic(column.values[~gaps])
            if is_declared or rises or self._rules.first_column == "always":
                with self._cell_errors(column.place):
                    raise BadCell(
                        int(errors.argmax()),
                        "is a spreadsheet's error, so the row has no position; mend it, or "
                        "give --coordinate none",
                    )

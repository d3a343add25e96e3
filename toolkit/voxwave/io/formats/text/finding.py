"""Finding a table in text, from its first lines: the delimiter, the header, and the first row."""

import itertools
import re
from collections import Counter

from voxwave.core.errors import FormatError
from voxwave.core.limits import MOST_TABLE_COLUMNS
from voxwave.io.formats.text.delimiters import find_delimiter, first_rows
from voxwave.io.formats.text.header import find_header, take_given_header
from voxwave.io.formats.text.layout import Layout
from voxwave.io.formats.text.records import SPACE, UNDIVIDED, Record, likely_data, numbered_block
from voxwave.io.formats.text.spelling import is_missing, is_value
from voxwave.io.text_options import TextOptions

_HEAD_BYTES = 2**18
# Settings that stand beside the data take no more rows than this.
_MOST_SETTINGS = 64
_SURE_DECIMAL_COMMA = re.compile(r"[-+−]?(0,\d+|\d{4,},\d+|[\d.]+,(\d\d?|\d{4,}))")


def find_layout(text: bytes, options: TextOptions) -> Layout:
    # Whole lines, and enough of them even if they are long.
    head = text[: text.find(b"\n", max(_HEAD_BYTES, 16 * text.find(b"\n"))) + 1 or None]
    declared = re.match(rb'"?sep=([ -~\t])"?\n', head)  # as Excel reads and writes
    if declared:
        head = head[declared.end() - 1 :]
    delimiter = options.delimiter or (declared[1].decode() if declared else None)
    delimiter = delimiter or find_delimiter(head, options)
    rows, comments = first_rows(head, delimiter, options)
    if options.header is None:
        rows = _below_numbered_settings(rows)
    aside, is_doubtful = (
        _settings_columns(rows) if len(rows) > 1 and delimiter != SPACE else ([], False)
    )
    if aside:
        last_width = len(rows[-1].cells)
        cleared = (_without(row, aside, last_width) for row in rows)
        rows = [row for row in cleared if row.filled]
    body = [row for row in likely_data(rows) if row.line > (options.header or 0)]
    widths = Counter(len(row.cells) for row in body or rows)
    if not widths:
        raise FormatError("the file holds no table, only blank lines or comments")
    # In a tie, a row that has lost cells is likelier than one that has gained some.
    layout = Layout(delimiter, max(widths, key=lambda width: (widths[width], width)))
    layout.aside = aside
    if is_doubtful:
        layout.warnings.append(
            f"columns {aside[0]} to {aside[-1]} are taken for settings, and are skipped"
        )
    if layout.width > MOST_TABLE_COLUMNS:
        raise FormatError(
            f"the table has {layout.width} columns, and the limit is {MOST_TABLE_COLUMNS}; "
            "write a signal with one sample a line"
        )
    layout.typed = _typed_columns(body, rows, layout.width)
    numbers = (cell for row in body for cell in layout.typed_cells(row))
    layout.has_decimal_commas = any(map(_SURE_DECIMAL_COMMA.fullmatch, numbers))
    mark = delimiter.encode()
    layout.is_padded = 2 * head.count(mark + b" ") > head.count(mark)
    if options.header:
        take_given_header(layout, sorted([*rows, *comments]), options.header)
    elif options.header is None:
        find_header(layout, rows, comments)
    else:
        data = (row for row in rows if not layout.typed or layout.is_data(row))
        layout.first_line = next(data, rows[0]).line
    if delimiter == UNDIVIDED and layout.has_decimal_commas and not options.decimal:
        layout.warnings.append(
            "the commas are taken as decimal marks; --delimiter , overrules that"
        )
    return layout


def _below_numbered_settings(rows: list[Record]) -> list[Record]:
    """Settings may start with a number too, but their rows are not shaped as the table's."""

    def shape(row: Record) -> list[bool]:
        return [is_value(cell) or is_missing(cell) for cell in row.cells]

    block = numbered_block(rows)
    earlier = [row for row in rows if block and row.line < block[0].line and is_value(row.cells[0])]
    if not earlier or any(
        row.starts_with_values or shape(row) == shape(block[0]) for row in earlier
    ):
        return rows
    return [row for row in rows if row.line > earlier[-1].line]


def _typed_columns(body: list[Record], rows: list[Record], width: int) -> list[int]:
    """Return the columns that hold numbers or dates.

    The later rows tell, which are surely data; or all data does, if those are empty there.
    """

    def filled(some: list[Record], place: int) -> list[str]:
        return [c for row in some for c in row.cells[place : place + 1] if not is_missing(c)]

    def holds_values(cells: list[str]) -> bool:
        return bool(cells) and 2 * sum(map(is_value, cells)) >= len(cells)

    sure = [place for place in range(width) if holds_values(filled(body, place))]
    data = [row for row in rows if not sure or any(holds_values(filled([row], p)) for p in sure)]
    empty = [place for place in range(width) if not filled(body, place)]
    return sorted([*sure, *(place for place in empty if holds_values(filled(data, place)))])


def _settings_columns(rows: list[Record]) -> tuple[list[int], bool]:
    """Return the columns in which an instrument lists its settings, and whether that is in doubt.

    A setting is a label, its value, and perhaps a unit. Such columns could be a table's own
    where nothing sets them apart.
    """
    width = max(len(row.cells) for row in rows)
    found = []
    if width > _MOST_SETTINGS:
        return [], False
    filled = [{n for n, row in enumerate(rows) if any(row.cells[p : p + 1])} for p in range(width)]
    in_use = [place for place in range(width) if len(rows) - 1 in filled[place]]
    for place in range(width - 1):
        own = sorted(filled[place])
        labels = [rows[n].cells[place] for n in own]
        is_labels = own and len(set(labels)) == len(labels) and not any(map(is_value, labels))
        if not is_labels or place in in_use or own[-1] >= _MOST_SETTINGS or place in found:
            continue
        later = [filled[p] and filled[p] <= filled[place] for p in range(place + 1, width)]
        values = list(range(place + 1, place + 1 + len(list(itertools.takewhile(bool, later)))))
        is_apart = bool(values) and any(
            not filled[p] for p in (place - 1, values[-1] + 1) if 0 <= p < width
        )
        # For each of its rows, whether data stands beside it.
        beside = [any(is_value(c) for p in in_use for c in rows[n].cells[p : p + 1]) for n in own]
        has_number = any(is_value(rows[n].cells[p]) for p in values for n in filled[p])
        is_list = values and own[0] in filled[values[0]] and any(beside) and all(beside[1:])
        if is_list and (is_apart or (has_number and beside[0] and len(own) > 1)):
            found += [place, *values]
            if not is_apart and place:
                return found, True
    return found, False


def _without(row: Record, places: list[int], width: int) -> Record:
    cells = ["" if place in places else cell for place, cell in enumerate(row.cells)]
    return row._replace(cells=cells if any(cells[width:]) else cells[:width])

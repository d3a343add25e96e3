"""Finding a table in text, from its first lines: the delimiter, the header, and the first row."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field

from voxwave.core.errors import FormatError
from voxwave.core.limits import MOST_TABLE_COLUMNS
from voxwave.core.units import canonical_unit
from voxwave.data.tabulating import names_a_coordinate
from voxwave.formats.text.delimiters import find_delimiter, first_rows
from voxwave.formats.text.options import TextOptions
from voxwave.formats.text.records import SPACE, UNDIVIDED, Record
from voxwave.formats.text.spelling import is_comment, is_missing, is_value

_HEAD_BYTES = 2**18
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°/^²³µμ].*|[pnumkMG]?(?:V|A|W|Hz|Pa|N|J|g|K|Ω|l|L|T|bar|mol|eV|Ohm)"
    r"|dB\w?|pp[mbt]|deg ?[CF]|[CF]|rad|rpm|counts?|a\.?u\.?|units?|px|pixels?|years?|yr|UTC"
    r"|(?i:yyyy.*|hh:mm.*)"
)
_SURE_DECIMAL_COMMA = re.compile(r"[-+−]?(0,\d+|\d{4,},\d+|[\d.]+,(\d\d?|\d{4,}))")


@dataclass
class Layout:
    delimiter: str
    width: int
    #: The line at which the rows start, counted from 1.
    first_line: int = 1
    #: One a column; empty where there is no header, or no row of units.
    names: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    #: Whether a space follows each delimiter, which is then no part of the text.
    is_padded: bool = False
    #: Whether some number in the first rows can only be read with a decimal comma.
    has_decimal_commas: bool = False
    #: The columns that hold numbers or dates in the first rows.
    typed: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_layout(text: bytes, options: TextOptions) -> Layout:
    # Whole lines, and enough of them even if they are long.
    head = text[: text.find(b"\n", max(_HEAD_BYTES, 16 * text.find(b"\n"))) + 1 or None]
    declared = re.match(rb'"?sep=([ -~\t])"?\n', head)  # as Excel reads and writes
    if declared:
        head = head[declared.end() - 1 :]
    delimiter = options.delimiter or (declared[1].decode() if declared else None)
    delimiter = delimiter or find_delimiter(head, options)
    rows, comments = first_rows(head, delimiter, options)
    body = [row for row in rows if row.line > (options.header or 0)]
    body = body[len(body) // 2 :]
    widths = Counter(len(row.cells) for row in body or rows)
    if not widths:
        raise FormatError("the file holds no table, only blank lines or comments")
    # In a tie, a row that has lost cells is likelier than one that has gained some.
    layout = Layout(delimiter, max(widths, key=lambda width: (widths[width], width)))
    if layout.width > MOST_TABLE_COLUMNS:
        raise FormatError(
            f"the table has {layout.width} columns, and the limit is {MOST_TABLE_COLUMNS}; "
            "write a signal with one sample a line"
        )
    layout.typed = [place for place in range(layout.width) if _holds_values(body, rows, place)]
    numbers = (cell for row in body for cell in _typed_cells(row, layout))
    layout.has_decimal_commas = any(map(_SURE_DECIMAL_COMMA.fullmatch, numbers))
    mark = delimiter.encode()
    layout.is_padded = 2 * head.count(mark + b" ") > head.count(mark)
    if options.header:
        _take_given_header(layout, sorted([*rows, *comments]), options.header)
    elif options.header is None:
        _find_header(layout, rows, comments)
    else:
        data = (row for row in rows if not layout.typed or _is_data(row, layout))
        layout.first_line = next(data, rows[0]).line
    if delimiter == UNDIVIDED and layout.has_decimal_commas and not options.decimal:
        layout.notes.append("the commas are taken as decimal marks; --delimiter , overrules that")
    return layout


def _holds_values(body: list[Record], rows: list[Record], place: int) -> bool:
    """Judged by the later rows, which are surely data; or by all, if those are empty there."""

    def filled(some: list[Record]) -> list[str]:
        return [c for row in some for c in row.cells[place : place + 1] if not is_missing(c)]

    cells = filled(body) or filled(rows)
    return bool(cells) and 2 * sum(map(is_value, cells)) >= len(cells)


def _typed_cells(row: Record, layout: Layout) -> list[str]:
    return [row.cells[place] for place in layout.typed if place < len(row.cells)]


def _is_data(row: Record, layout: Layout) -> bool:
    cells = _typed_cells(row, layout)
    if len(row.cells) != layout.width:
        return all(is_value(cell) or is_missing(cell) for cell in row.cells)
    if row.cells[1:] and row.cells == ["", *map(str, range(layout.width - 1))]:
        return False  # as pandas heads unnamed columns
    if all(map(is_missing, cells)):
        return row.filled > 1 or any(cells)
    words = [not (is_value(cell) or is_missing(cell)) for cell in cells]
    return not words[0] and (is_value(cells[0]) or not any(words))


def _fitted(cells: list[str], layout: Layout) -> list[str] | None:
    """The cells as one name a column, unless they are too many or too few for that."""
    if len(cells) == layout.width - 1 and layout.delimiter == SPACE and 0 not in layout.typed:
        return ["", *cells]  # R leaves its row names without a header
    named = max((place + 1 for place, cell in enumerate(cells) if cell), default=0)
    if named > layout.width or len(cells) <= max(layout.typed, default=0):
        return None
    return [*cells, *[""] * layout.width][: layout.width]


def _find_header(layout: Layout, rows: list[Record], comments: list[Record]) -> None:
    if not layout.typed:
        first = next((row for row in rows if len(row.cells) == layout.width), rows[0])
        if not all(map(is_missing, first.cells)):
            layout.names, layout.first_line = first.cells, first.last_line + 1
        return
    above = list(itertools.takewhile(lambda row: not _is_data(row, layout), rows))
    fitting = [row for row in above if _fitted(row.cells, layout)]
    # Names may be numbers, as wavelengths are; but a line of words alone is the better header.
    wordy = [row for row in fitting if not any(map(is_value, _typed_cells(row, layout)))]
    if not fitting:
        layout.first_line = above[-1].last_line + 1 if above else 1
        start = min((row.line for row in rows[len(above) :]), default=0)
        _do_without_header(layout, above, [one for one in comments if one.line < start])
        return
    *earlier, header = [row for row in fitting if row.line <= (wordy or fitting)[-1].line]
    layout.first_line = header.last_line + 1
    earlier = [row for row in earlier if row.filled >= min(2, layout.width)]
    if earlier and _are_units(header.cells):
        layout.units, header = _fitted(header.cells, layout) or [], earlier.pop()
    elif earlier and earlier[-1].last_line + 1 == header.line:
        layout.notes.append(
            f"line {header.line} is taken as the header, and the lines above it are skipped; "
            "--header LINE overrules that"
        )
    layout.names = _fitted(header.cells, layout) or []
    below = rows[len(above) :][:1]
    if below and layout.width > 1 and all(not cell.strip("-–") for cell in below[0].cells):
        layout.first_line = below[0].last_line + 1  # a rule, or units where there are none


def _are_units(cells: list[str]) -> bool:
    is_unit = (canonical_unit(cell) or _UNIT.fullmatch(cell) for cell in cells if cell)
    return any(is_unit) and not names_a_coordinate(cells[0].removesuffix("year"))


def _do_without_header(layout: Layout, above: list[Record], comments: list[Record]) -> None:
    if above and above[-1].filled > 1:
        line, count = above[-1].line, len(above[-1].cells)
        problem = f"line {line} has {count} names for {layout.width} columns"
        if layout.delimiter != SPACE:
            raise FormatError(f"{problem}; mend it, or skip it with --header none")
        layout.notes.append(f"{problem}, so it is skipped; quote names that hold spaces")
    elif comments:  # numpy.savetxt writes its header as a comment
        names = _uncommented(comments[-1].cells)
        is_prose = layout.delimiter in (SPACE, UNDIVIDED) or any(" " in name for name in names)
        if len(names) == layout.width and not any(map(is_value, names)):
            layout.names = names if not is_prose or names_a_coordinate(names[0]) else []


def _uncommented(cells: list[str]) -> list[str]:
    is_marked = is_comment(cells[0]) and not re.match(r"%\w", cells[0])  # %RH is a name
    first = cells[0].lstrip("#%/ ") if is_marked else cells[0]
    return cells[1:] if cells[0] and not first else [first, *cells[1:]]


def _take_given_header(layout: Layout, rows: list[Record], line: int) -> None:
    header = next((row for row in rows if row.line == line), None)
    names = header and _fitted(_uncommented(header.cells), layout)
    if not header or not names:
        raise FormatError(f"line {line} does not hold a name for each of {layout.width} columns")
    layout.names, layout.first_line = names, header.last_line + 1
    for below in (row for row in rows if row.line > line and layout.typed):
        if any(map(is_value, below.cells)) or _is_data(below, layout):
            break
        layout.units = layout.units or _fitted(below.cells, layout) or []
        layout.first_line = below.last_line + 1

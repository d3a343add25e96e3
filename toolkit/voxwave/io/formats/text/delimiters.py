"""The first rows of a text, and the delimiter that makes a table of them."""

import itertools
import re

from voxwave.core.errors import FormatError
from voxwave.data.tabulating import names_a_coordinate
from voxwave.io.formats.text.records import (
    SPACE,
    UNDIVIDED,
    Record,
    likely_data,
    records,
    single_spaced,
)
from voxwave.io.formats.text.spelling import is_comment, is_missing, is_value
from voxwave.io.text_options import TextOptions

_SAMPLE_ROWS = 400
_SAMPLE_CELLS = 20_000
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?")


def first_rows(
    head: bytes, delimiter: str, options: TextOptions
) -> tuple[list[Record], list[Record]]:
    """Return the first rows that are not empty, and the comments among them."""
    rows: list[Record] = []
    comments = []
    for row in records(single_spaced(head) if delimiter == SPACE else head, delimiter):
        if options.missing:
            row = _without_marks(row, options.missing)
        if is_comment(row.cells, delimiter == SPACE):
            comments.append(row)
        elif row.filled and row.line >= (options.header or 0):
            rows.append(row)
            if len(rows) >= min(_SAMPLE_ROWS, max(8, _SAMPLE_CELLS // len(row.cells))):
                break
    return rows, comments


def _without_marks(row: Record, marks: tuple[str, ...]) -> Record:
    """A name may be spelled like a mark, as MM is, so a row of words is left as it is."""
    cells = ["NA" if cell.lower() in marks else cell for cell in row.cells]
    is_data = any(map(is_value, row.cells)) or all(map(is_missing, cells))
    return row._replace(cells=cells) if is_data else row


def find_delimiter(head: bytes, options: TextOptions) -> str:
    def split(delimiter: str) -> list[Record]:
        try:
            return first_rows(head, delimiter, options)[0]
        except FormatError:  # quotes that make sense only with another delimiter
            return []

    def divides(rows: list[Record]) -> bool:
        body = likely_data(rows)
        return bool(body) and 2 * sum(len(row.cells) > 1 for row in body) >= len(body)

    def body_cells(rows: list[Record]) -> list[str]:
        cells = itertools.chain.from_iterable(row.cells for row in likely_data(rows))
        return [cell for cell in itertools.islice(cells, _SAMPLE_CELLS) if not is_missing(cell)]

    def all_values(rows: list[Record]) -> bool:
        return all(map(is_value, body_cells(rows)))

    def value_signs(rows: list[Record]) -> int:
        return sum(len(cell) for cell in body_cells(rows) if is_value(cell))

    signs = "\t;|" if options.decimal == "comma" else "\t;,|"
    splits = {sign: split(sign) for sign in signs if sign.encode() in head}
    if dividing := [sign for sign, rows in splits.items() if divides(rows)]:
        # Text may hold any of them. The right one leaves the most in cells that are values.
        delimiter = max(dividing, key=lambda sign: value_signs(splits[sign]))
        rows = splits[delimiter]
        if not all_values(rows) and divides(spaced := split(SPACE)):
            is_only_text = not value_signs(rows) and len({len(row.cells) for row in spaced}) == 1
            if all_values(spaced) or (is_only_text and value_signs(spaced)):
                return SPACE
        return (
            UNDIVIDED
            if delimiter == "," and _has_decimal_commas([row.cells for row in rows])
            else delimiter
        )
    if options.decimal == "comma" and all_values(rows := split(",")) and b'"' in head:
        return ","
    spaced = split(SPACE)
    has_columns = divides(spaced) and any(map(is_value, body_cells(spaced)))
    # A date and its time are one value, though a space lies between them.
    is_spaced = has_columns and not all_values(split(UNDIVIDED))
    return SPACE if is_spaced or _is_bare_header(spaced) or _holds_only_nan(spaced) else UNDIVIDED


def _is_bare_header(rows: list[Record]) -> bool:
    return len(rows) == 1 and names_a_coordinate(rows[0].cells[0])


def _holds_only_nan(rows: list[Record]) -> bool:
    """Whether these are columns of NaN, below a header or not. They have no value to go by."""
    if not rows or len(rows[-1].cells) == 1:
        return False
    body = rows[1:] or rows
    return all(cell.lower() in ("nan", "-nan") for row in body for cell in row.cells)


def _has_decimal_commas(rows: list[list[str]]) -> bool:
    """Whether what looks like two columns of integers is one column of decimals."""
    start = next((n for n, row in enumerate(rows) if is_value(row[0])), len(rows))
    lines = [",".join(row) for row in rows[start:] if not is_missing(",".join(row))]
    if not lines or not all(map(_DECIMAL_COMMA.fullmatch, lines)):
        return False
    if start:
        return all(len(row) == 1 for row in rows[:start])
    return any(re.search(r",0\d", line) for line in lines)

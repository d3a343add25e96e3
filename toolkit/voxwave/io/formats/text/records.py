"""A walk through the records of a text, one by one: for its head, and for messages."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from voxwave.core.errors import FormatError
from voxwave.io.formats.text.spelling import is_summary, is_value

SPACE = " "
#: The delimiter of a table with one column: a character that text does not hold.
UNDIVIDED = "\x1f"
_MOST_LEGENDS = 4
_QUOTED_OR_BLANKS = re.compile(rb'("[^"\n]*")|[ \t]+')
_DATE_THEN_CLOCK = re.compile(rb"(\d[-/.]\d{1,2}[-/.]\d{1,4}) (\d{1,2}:\d\d)")


class Record(NamedTuple):
    #: Its first and last line, counted from 1.
    line: int
    last_line: int
    #: Without the blanks around them.
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def starts_with_values(self) -> bool:
        """Whether two values come first. A numbered setting or a legend's entry has one."""
        return all(map(is_value, self.cells[:2]))


def single_spaced(text: bytes) -> bytes:
    """Return columns between any blanks as columns between single spaces."""
    if b'"' in text:
        text = _QUOTED_OR_BLANKS.sub(lambda match: match[1] or b" ", text)
    else:
        text = text.replace(b"\t", b" ")
        while b"  " in text:
            text = text.replace(b"  ", b" ")
    if b":" in text and _DATE_THEN_CLOCK.search(text[: 2**16]):
        text = _DATE_THEN_CLOCK.sub(rb"\1T\2", text)
    return text.replace(b" \n", b"\n").replace(b"\n ", b"\n").lstrip(b" ")


def unpadded(text: bytes, delimiter: str) -> bytes:
    """Return the text without the space after each delimiter, which would hide a quote."""
    mark = delimiter.encode()
    if b'"' not in text:
        return text.replace(mark + b" ", mark)
    escaped = re.escape(mark)
    pattern = rb'(?m)(^|%b) *("(?:[^"]|"")*")|%b +' % (escaped, escaped)
    return re.sub(pattern, lambda match: match[1] + match[2] if match[2] else mark, text)


def records(text: bytes, delimiter: str, strict: bool = False) -> Iterator[Record]:
    """Yield the records that are not blank lines. ``strict`` refuses text after a closing quote."""
    lines = (line.decode(errors="replace") for line in io.BytesIO(text))
    reader = csv.reader(
        lines, delimiter=delimiter, skipinitialspace=delimiter != SPACE, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            if len(cells) > 1 or "".join(cells).strip():
                yield Record(line, reader.line_num, [cell.strip() for cell in cells])
            line = reader.line_num + 1
    except csv.Error:
        raise FormatError(f"line {line} starts a cell that never ends; check its quotes") from None


def likely_data(rows: list[Record]) -> list[Record]:
    """Return rows that are surely data: the later half of the table's own.

    Settings above a short table, or a legend below it, may be longer than the table.
    """
    own = numbered_block(rows) or _above_legends(rows)
    return own[len(own) // 2 :]


def _above_legends(rows: list[Record]) -> list[Record]:
    """A legend follows a blank line, and has no values, or fewer of them in narrower rows."""
    starts = [at for at in range(2, len(rows)) if rows[at].line > rows[at - 1].last_line + 1]
    for start in starts[-_MOST_LEGENDS:]:
        last = rows[start - 1]
        below = rows[start:]
        if any(map(is_value, last.cells)) and _count_values(below) < _count_values(rows[:start]):
            is_narrower = all(len(row.cells) < last.filled for row in below)
            if is_narrower or not _count_values(below):
                return rows[:start]
    return rows


def numbered_block(rows: list[Record]) -> list[Record]:
    """Return the largest run of rows that start with a number or a date, below a row of words."""
    runs = [list(run) for _, run in itertools.groupby(rows, lambda row: is_value(row.cells[0]))]
    blocks = [
        run
        for above, run, below in zip(runs, runs[1:], [*runs[2:], []], strict=False)
        if len(run) > 1
        and is_value(run[0].cells[0])
        and not any(map(is_value, above[-1].cells))
        and len(above[-1].cells) >= run[0].filled
        and not (below and _continues(run[-1], below[0]))
    ]
    best = max(reversed(blocks), key=_count_values, default=[])
    # A few numbers among the settings are not the table, where its own rows start with text.
    later = [row for row in rows if best and row.line > best[-1].line]
    return best if _count_values(best) >= _count_values(later) else []


def _count_values(rows: list[Record]) -> int:
    return sum(is_value(cell) for row in rows for cell in row.cells)


def _continues(row: Record, below: Record) -> bool:
    """Whether the next row is like this one, but for a first cell that is no number."""
    is_alike = len(below.cells) == len(row.cells) and any(map(is_value, below.cells))
    return is_alike and below.line == row.last_line + 1 and not is_summary(below.cells[0])


def offset_of_line(text: bytes, line: int) -> int:
    offset = 0
    for _ in range(line - 1):
        offset = text.find(b"\n", offset) + 1 or len(text)
        if offset == len(text):
            break
    return offset

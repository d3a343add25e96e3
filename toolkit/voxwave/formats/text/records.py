"""A file's text, and a walk through its records one by one: for its head, and for messages."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

import charset_normalizer

from voxwave.core.errors import FormatError
from voxwave.formats.table import UNKNOWN_CONTENT

SPACE = " "
#: The delimiter of a table with one column: a character that text does not hold.
UNDIVIDED = "\x1f"
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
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


def decoded(data: bytes) -> str:
    # Sampling no text leaves the choice to what decodes, and not to what reads like prose.
    found = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if found is None:
        raise FormatError(f"{UNKNOWN_CONTENT}; if it is a text table, give its --encoding")
    return str(found)


def as_utf8(data: bytes) -> bytes:
    """The text with plain newlines, each line ended by one."""
    data = decoded(data).encode()
    if b"\0" in data:
        raise FormatError("the text holds NUL bytes, so the file is damaged or not a table")
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data.removesuffix(b"\x1a") + b"\n"


def single_spaced(text: bytes) -> bytes:
    """Columns between any blanks, as columns between single spaces."""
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
    """Without the space after each delimiter, which would hide a quote."""
    mark = delimiter.encode()
    if b'"' not in text:
        return text.replace(mark + b" ", mark)
    escaped = re.escape(mark)
    pattern = rb'(?m)(^|%b) *("(?:[^"]|"")*")|%b +' % (escaped, escaped)
    return re.sub(pattern, lambda match: match[1] + match[2] if match[2] else mark, text)


def records(text: bytes, delimiter: str, strict: bool = False) -> Iterator[Record]:
    """Those that are not blank lines. ``strict`` refuses text after a closing quote."""
    lines = (line.decode(errors="replace") for line in io.BytesIO(text))
    reader = csv.reader(
        lines, delimiter=delimiter, skipinitialspace=delimiter != SPACE, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            if cells[1:] or "".join(cells).strip():
                yield Record(line, reader.line_num, [cell.strip() for cell in cells])
            line = reader.line_num + 1
    except csv.Error:
        raise FormatError(f"line {line} starts a cell that never ends; check its quotes") from None


def offset_of_line(text: bytes, line: int) -> int:
    offset = 0
    for _ in range(line - 1):
        offset = text.find(b"\n", offset) + 1 or len(text)
        if offset == len(text):
            break
    return offset

"""Tables as R's write.table saves them, whose header has no cell above the names of the rows."""

import itertools
import re
from dataclasses import replace

from voxwave.core.errors import FormatError
from voxwave.io.formats.text.records import SPACE, Record, offset_of_line, records, single_spaced
from voxwave.io.formats.text.spelling import is_comment, is_missing, is_value
from voxwave.io.text_options import TextOptions

_HEAD_BYTES = 2**16
_SAMPLE_ROWS = 50
_SIGNS = "\t;,|"
_QUOTED = re.compile(rb'"[^"]*"')


def with_row_names_headed(text: bytes, options: TextOptions) -> tuple[bytes, TextOptions]:
    """Return such a table with a name for each column, and any other as it is.

    Row names that R merely counted are no data, and are taken out.
    """
    if options.header == 0:
        return text, options
    head = text[: text.find(b"\n", max(_HEAD_BYTES, 4 * text.find(b"\n"))) + 1 or None]
    for delimiter in options.delimiter or _SIGNS + SPACE:
        rows = _first_rows(head, delimiter, options) if delimiter.encode() in head else []
        if len(rows) < 2 or not _lacks_one_name(rows):
            continue
        start, below = (offset_of_line(text, row.line) for row in rows[:2])
        is_quoted = text[start : start + 1] == text[below : below + 1] == b'"'
        # R quotes no numbers, so this is from a program that quotes everything.
        if is_quoted and not re.search(rb"\d", _QUOTED.sub(b"", head[below:])):
            continue
        is_divided = not options.delimiter and _has_other_delimiter(text[start:below], delimiter)
        if is_divided or not _has_row_names(rows, delimiter, is_quoted):
            continue
        mark = delimiter.encode()
        counted = re.compile(rb'(?m)^"(\d+)"' + re.escape(mark))
        body = text[below:]
        numbers = counted.findall(body)
        if numbers == [b"%d" % (n + 1) for n in range(body.strip().count(b"\n") + 1)]:
            text = text[:below] + counted.sub(b"", body)
        else:
            text = text[:start] + b'""' + mark + text[start:]
        return text, replace(options, delimiter=delimiter, header=rows[0].line)
    return text, options


def _first_rows(head: bytes, delimiter: str, options: TextOptions) -> list[Record]:
    rows = (
        row
        for row in records(single_spaced(head) if delimiter == SPACE else head, delimiter, True)
        if row.line >= (options.header or 0) and not is_comment(row.cells, delimiter == SPACE)
    )
    try:
        first = list(itertools.islice(rows, 2))
        return [*first, *itertools.islice(rows, _SAMPLE_ROWS)] if _lacks_one_name(first) else []
    except FormatError:  # quotes that make sense only with another delimiter
        return []


def _has_other_delimiter(header: bytes, delimiter: str) -> bool:
    """Then the cell too many is only a blank or a comma in a cell, as in a name of two words."""
    bare = _QUOTED.sub(b"", header.partition(b"\n")[0])
    return any(sign.encode() in bare for sign in _SIGNS if sign != delimiter)


def _lacks_one_name(rows: list[Record]) -> bool:
    return all(len(row.cells) == len(rows[0].cells) + 1 for row in rows[1:])


def _has_row_names(rows: list[Record], delimiter: str, is_quoted: bool) -> bool:
    """The cell too many may also come from a title, a last delimiter or a decimal comma."""
    names = rows[0].cells
    labels, *columns = zip(*(row.cells for row in rows[1:]), strict=True)
    kinds = [{is_value(cell) for cell in one if not is_missing(cell)} for one in columns]
    is_table = {True} in kinds and any(columns[-1]) and all(names)
    if not is_table or len(set(labels)) < len(labels):
        return False
    is_second_header = not any(is_value(one[0]) or is_missing(one[0]) for one in columns)
    if is_quoted or is_second_header:
        return not is_second_header
    if len(names) < 2 or len(labels) < 2 or any(map(is_value, names)):
        return False
    is_counted = labels == tuple(str(n + 1) for n in range(len(labels)))
    if any(map(is_value, labels)) and (delimiter == SPACE or not is_counted):
        return False
    if delimiter == "," and "." not in "".join(itertools.chain(*columns)):
        return False
    # Only R's quotes tell its row names from a header that lacks its last name.
    raise FormatError(
        f"line {rows[0].line} has {len(names)} names for {len(names) + 1} columns; add one for the "
        "first column if it holds row names, as R's col.names=NA does, and else for the last; "
        "--header none takes the line as a title"
    )

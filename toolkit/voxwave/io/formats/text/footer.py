"""What stands below a table's data and is none: notes, legends and totals."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc

from voxwave.core.errors import FormatError
from voxwave.io.formats.text import numbers
from voxwave.io.formats.text.numbers import BadCell, Cells, as_numpy
from voxwave.io.formats.text.records import SPACE, Record, records
from voxwave.io.formats.text.spelling import is_comment, is_missing, is_summary, is_value

if TYPE_CHECKING:
    from voxwave.io.formats.text.layout import Layout

_TAIL_LINES = 200
_MOST_SUMMARY_ROWS = 8
# Totals are often rounded, or made from values that were rounded afterwards.
_TOLERANCE = 0.005
# Starting at the end of the first word keeps the search through one long word linear.
_REMARK = re.compile(r":\s|^(\W)\1\1|\S\s+(\S+\s+){3}")
_SUM_OR_MEAN = re.compile(r"(?i).*(tot|sum|som|gesamt|итог|всего|合计|合計|mean|av|mittel|moy).*")


def end_of_data(text: bytes, start: int, layout: "Layout", marks: tuple[str, ...]) -> int:
    """Return the offset at which the notes below the rows begin, or the text ends."""
    offsets = [len(text)]
    while offsets[-1] > start and len(offsets) <= _TAIL_LINES:
        offsets.append(max(text.rfind(b"\n", start, offsets[-1] - 1) + 1, start))
    offsets.reverse()
    try:
        tail = records(text[offsets[0] :], layout.delimiter)
        rows = [row for row in tail if row.filled and not is_comment(row.cells)]
    except FormatError:  # the tail starts within quotes, or the body will report the line
        return len(text)
    is_row = [_is_row(row, layout, marks) for row in rows]
    if not layout.typed or not any(is_row):
        return len(text)
    last = max(place for place, holds in enumerate(is_row) if holds)
    # Below a heading, even lines that start with a number belong to a legend.
    for place in range(last, 0, -1):
        if is_row[place] and (rows[place].starts_with_values or _is_whole_row(rows[place], layout)):
            break
        if is_row[place - 1] and not is_row[place] and _is_note(rows[place], layout):
            last = place - 1
    if last + 1 == len(rows):
        return len(text)
    first = rows[last + 1]
    between = text[offsets[rows[last].last_line] : offsets[first.line - 1]]
    is_apart = bool(between) and not between.strip(layout.delimiter.encode() + b" \n")
    # A mark for a gap is short, as MM is.
    is_labelled = layout.width > 1 and bool(re.search(r"[^\W\d]{4}", "".join(first.cells[:2])))
    if _is_note(first, layout) or (is_apart and is_labelled):
        return offsets[first.line - 1]
    return len(text)


def _is_row(row: Record, layout: "Layout", marks: tuple[str, ...]) -> bool:
    """Whether it is data, be it damaged or cut short, and so must not be passed over."""
    first = row.cells[0]
    cells = layout.typed_cells(row)
    if 0 not in layout.typed:
        is_whole = len(cells) == len(layout.typed) and len(row.cells) <= layout.width
        has_gaps = all(is_missing(cell) or cell.lower() in marks for cell in cells)
        # A name may have several words too, and lack its values.
        is_remark = row.filled == 1 and bool(_REMARK.search(first))
        return is_whole and not is_remark and (any(map(is_value, cells)) or has_gaps)
    if is_summary(first):
        return False
    if not first:
        return not is_summary(next(filter(None, row.cells))) and any(map(is_value, cells))
    starts_as_value = bool(re.match(r"[-+.]?\d", first)) and not _is_prose(first)
    return is_value(first) or is_missing(first) or first.lower() in marks or starts_as_value


def _is_whole_row(row: Record, layout: "Layout") -> bool:
    cells = layout.typed_cells(row)
    return len(cells) == len(layout.typed) and all(is_value(c) or is_missing(c) for c in cells)


def _is_prose(cell: str) -> bool:
    return bool(re.search(r"[^\W\d]{2}.*[ :=]|[ :=].*[^\W\d]{3}|^(\W)\1\1", cell))


def _is_note(row: Record, layout: "Layout") -> bool:
    """Whether the row is a note. A lone word may rather be a damaged cell, or mark a gap."""
    label = next(filter(None, row.cells))
    if is_summary(label):
        return True
    has_values = any(map(is_value, layout.typed_cells(row)))
    if 0 not in layout.typed:
        is_short = len(row.cells) < layout.width or row.filled == 1
        is_spaced_prose = layout.delimiter == SPACE and len(row.cells) != layout.width
        return not has_values and ((is_short and _is_prose(label)) or is_spaced_prose)
    if layout.width == 1:
        return _is_prose(label)
    return not has_values or len(row.cells) != layout.width or label.endswith(":")


def summary_rows(cells: list[Cells], layout: "Layout") -> int:
    """Count the last rows that look like data, but hold the sums or means of the rows above.

    A label alone does not tell, since Max may be a name and "total" a category.
    """
    labels = [cell.strip() for cell in cells[0][-_MOST_SUMMARY_ROWS:].to_pylist()]
    length = len(cells[0])
    count = 0
    below: list[tuple[int, str]] = []
    for row, label in zip(range(length - 1, 1, -1), reversed(labels), strict=False):
        is_word = (
            0 in layout.typed and label.isalpha() and not (is_value(label) or is_missing(label))
        )
        if layout.width == 1 or not (is_summary(label) or is_word or not label):
            break
        if as_numpy(pc.equal(pc.utf8_trim_whitespace(cells[0][:row]), label)).any():
            break
        below.append((row, label))
        if any(_sums_up(cells, row, *one, layout) for one in below):
            count = length - row
    return count


def _sums_up(cells: list[Cells], data_rows: int, row: int, label: str, layout: "Layout") -> bool:
    """Without a label that says so, every number of the row must agree, and closely."""
    is_named = is_summary(label)
    if is_named and not _SUM_OR_MEAN.fullmatch(label):
        return False
    agreements = []
    for place in (place for place in layout.typed if place):
        values = _numbers(cells[place], layout)
        if values is None or np.isnan(values[row]):
            continue
        above = values[:data_rows][np.isfinite(values[:data_rows])]
        if len(above) if is_named else np.count_nonzero(above) > 1:
            # Any row may equal the mean by chance.
            expected = [above.sum(), above.mean()] if is_named else [above.sum()]
            tolerance = _TOLERANCE if is_named else 1e-9
            agreements.append(np.isclose(expected, values[row], tolerance, 0).any())
    return any(agreements) and (is_named or all(agreements))


def _numbers(cells: Cells, layout: "Layout") -> Any:
    try:
        values = numbers.spelled_numbers(numbers.without_missing(cells), None, layout.is_european)
    except BadCell:
        return None
    return None if values is None else values.astype(np.float64)

"""A column of cells as numbers."""

import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from voxwave.io.formats.text.spelling import ERROR, FORMULA, MISSING, NUMBER, is_summary

#: A pyarrow array of strings.
Cells = Any
_PLAIN = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity)"
_POINT_GROUPS = r"[-+−]?[1-9]\d{0,2}(\.\d{3})+"
_SAMPLE_CELLS = 4096
_MARKS = {"point": ".", "comma": ","}


class BadCell(Exception):
    """A cell that cannot be read. The reader knows its column and line, and makes the message."""

    def __init__(self, row: int, problem: str, may_mark_gap: bool = False) -> None:
        self.row = row
        self.problem = problem
        self.may_mark_gap = may_mark_gap


def matches(cells: Cells, pattern: str) -> Any:
    """Return which cells the whole pattern matches, as NumPy bools."""
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True)
    return as_numpy(pc.fill_null(found, False))


def as_numpy(array: Any) -> Any:
    return array.to_numpy(zero_copy_only=False)


def without_missing(cells: Cells) -> Cells:
    """Return the cells trimmed, and null where they hold a mark for a missing value."""
    cells = pc.utf8_trim_whitespace(cells)
    missing = as_numpy(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING, cells.type)))
    return pc.if_else(missing | spreadsheet_errors(cells), pa.scalar(None, cells.type), cells)


def spreadsheet_errors(cells: Cells) -> Any:
    return matches(cells, rf"\s*(?:{ERROR})\s*")


def without_marks(cells: Cells, marks: Sequence[str]) -> Cells:
    """Return the cells with "NA" for each of the user's own marks, given in lower case."""
    found = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), pa.array(marks, cells.type))
    return pc.if_else(found, pa.scalar("NA", cells.type), cells)


def holds_identifiers(cells: Cells) -> bool:
    """Whether some cell is digits that no number keeps: with leading zeros, or beyond 64 bits."""
    # Sorting out those that start with a blank or a zero, or are long, is faster than a pattern.
    cells = cells.filter(pc.or_(pc.less(cells, "1"), pc.greater(pc.binary_length(cells), 19)))
    if matches(cells, r"\s*(0\d+|\d{21,})\s*").any():
        return True
    return any(
        int(cell) > 2**64 for cell in cells.filter(matches(cells, r"\s*\d{20}\s*")).to_pylist()
    )


def unescaped(cells: Cells) -> Cells:
    """Return text without the apostrophe that keeps a spreadsheet from running it."""
    is_escaped = matches(cells, f"'{FORMULA}")
    return pc.if_else(is_escaped, pc.utf8_slice_codeunits(cells, 1), cells)


def why_text(cells: Cells) -> str | None:
    """Return why a column that looks numeric is text, with the remedy."""
    sample = cells.drop_null()[:_SAMPLE_CELLS]
    words = sample.filter(~matches(sample, NUMBER))
    distinct = pc.unique(words).to_pylist()
    if 0 < len(distinct) <= 2 and len(words) < len(sample) and not any(map(is_summary, distinct)):
        marks = shlex.quote(",".join(distinct)[:80])
        return f"it holds {distinct[0][:40]!r}; if that marks a gap, give --missing={marks}"
    parts = pc.extract_regex(
        words, rf"(?i)^(?:[<>≤≥~$€£¥]=? ?)?{NUMBER} ?(?P<unit>[^\d\s]{{0,8}})$"
    ).drop_null()
    is_decorated = (
        2 * len(parts) > len(words) and len(pc.unique(pc.struct_field(parts, "unit"))) <= 3
    )
    return (
        f"it holds cells such as {distinct[0][:40]!r}; take away all but the numbers"
        if is_decorated
        else None
    )


def plain_numbers(cells: Cells) -> Any:
    """Return the numbers, if all are spelled as programs write them. Integers stay exact."""
    # The cast takes NaN for a number, and takes long to fail on a whole column.
    try:
        pc.cast(cells[:64], pa.float64())
        values = as_numpy(pc.cast(cells, pa.float64()))
    except pa.ArrowInvalid:
        return None
    is_whole = len(values) and not cells.null_count and (values == np.rint(values)).all()
    if is_whole and not np.signbit(values[values == 0]).any():
        if (np.abs(values) < 2**53).all():
            return values.astype(np.int64)
        for integer in pa.int64(), pa.uint64():
            try:
                return as_numpy(pc.cast(cells, integer))
            except pa.ArrowInvalid:
                continue
    if (np.abs(values) >= 2**53).any():
        return _with_exact_integers(cells, values)
    return values


def _with_exact_integers(cells: Cells, values: Any) -> Any:
    huge = np.flatnonzero((np.abs(values) >= 2**53) & matches(cells, r"[-+]?\d{1,20}"))
    exact = np.array(cells.take(huge).to_pylist(), np.longdouble)
    if (exact == values[huge]).all():
        return values
    wide = values.astype(np.longdouble)
    wide[huge] = exact
    return wide


def spelled_numbers(cells: Cells, decimal: str | None, is_european: bool) -> Any:
    """Return numbers with decimal commas, grouped thousands and the like, or None for text.

    ``cells`` come from ``without_missing``. ``is_european`` settles 1,234 as a decimal.
    """
    present = as_numpy(cells.is_valid())
    if decimal != "comma" and (values := plain_numbers(cells)) is not None:
        return values
    numeric = matches(cells, NUMBER)
    if 2 * numeric.sum() < present.sum():
        return None
    cells = pc.replace_substring_regex(cells, "^([-+−]) +", r"\1")
    mark = _MARKS[decimal or _decimal_mark(cells, is_european)]
    group = "[.'\xa0]" if mark == "," else "[,'\xa0]"
    grouped = matches(cells, rf"[-+−]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{mark}]\d*)?")
    if grouped.any():
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, group, ""), cells)
    stray = matches(cells, f".*{group}.*")
    for old, new in {mark: ".", "−": "-", "∞": "inf", "d": "e", "D": "e"}.items():
        cells = pc.replace_substring(cells, old, new)
    bad = present & (stray | ~matches(cells, _PLAIN))
    if 2 * (bad & ~stray).sum() > present.sum():
        return None  # such as 1.2.3
    if bad.any():
        raise BadCell(int(bad.argmax()), "is not a number; mend it", may_mark_gap=True)
    return plain_numbers(cells)


def has_only_grouping_points(cells: Cells) -> bool:
    """Whether there are points, and each could stand between thousands."""
    pointed = matches(cells, r".*\..*")
    return bool(
        pointed.any() and (pointed == matches(cells, rf"\s*{_POINT_GROUPS}(,\d*)?\s*")).all()
    )


def _decimal_mark(cells: Cells, is_european: bool) -> str:
    commas = matches(cells, r".*,.*")
    if not commas.any():
        return "comma" if matches(cells, r"[-+−]?[1-9]\d{0,2}(\.\d{3}){2,}").any() else "point"
    if matches(cells, r".*,.*\..*|.*,.*,.*").any():
        return "point"
    maybe_thousands = matches(cells, r"[-+−]?[1-9]\d{0,2},\d{3}")
    points = matches(cells, r"[^,]*\.[^,]*") & ~matches(cells, _POINT_GROUPS)
    if points.sum() >= commas.sum():
        return "point"
    if is_european or (commas & ~maybe_thousands).any():
        return "comma"
    if points.any():
        return "point"
    raise BadCell(
        int(commas.argmax()),
        "may hold a decimal comma or a thousands mark; give --decimal comma or --decimal point",
    )

"""Which of the rows above a table's data holds its names, and which its units."""

import itertools
import re

from voxwave.core.errors import FormatError
from voxwave.core.units import canonical_unit
from voxwave.data.tabulating import names_a_coordinate
from voxwave.io.formats.text.layout import Layout
from voxwave.io.formats.text.records import SPACE, UNDIVIDED, Record
from voxwave.io.formats.text.spelling import is_comment, is_missing, is_value

_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°/^²³µμ].*|[pnumkMG]?(?:V|A|W|Hz|Pa|N|J|g|K|Ω|l|L|T|bar|mol|eV|Ohm)"
    r"|dB\w?|pp[mbt]|deg ?[CF]|[CF]|rad|rpm|counts?|a\.?u\.?|units?|px|pixels?|years?|yr|UTC"
    r"|(?i:yyyy.*|hh:mm.*|volts?|amps?|amperes?|watts?|deg ?[cfkt]|celsius|kelvin|percent)"
)
# More rows of words than this begin with settings. A wider table may have one more.
_MOST_HEADER_ROWS = 3


def find_header(layout: Layout, rows: list[Record], comments: list[Record]) -> None:
    if not layout.typed:
        first = next((row for row in rows if len(row.cells) == layout.width), rows[0])
        if not all(map(is_missing, first.cells)):
            layout.names = first.cells
            layout.first_line = first.last_line + 1
        return
    above = list(itertools.takewhile(lambda row: not layout.is_data(row), rows))
    start = min((row.line for row in rows[len(above) :]), default=0)
    remarks = [one for one in comments if one.line < start or not start]
    run = _last_run(layout, above)
    if run and all(_is_title(row, layout) for row in run):
        later = [one for one in remarks if one.line > run[-1].line]
        run = _last_run(layout, _as_names(layout, later)) or run
    if not run or all(_are_units(row.cells) for row in run):
        is_next = bool(run) and any(one.last_line + 1 == run[0].line for one in remarks)
        commented = _last_run(layout, _as_names(layout, remarks)) if is_next or not run else []
        run = commented + run
    if not run:
        _do_without_header(layout, above, start)
        return
    chosen, is_sure = _choose(layout, run)
    header = run[chosen]
    below = run[chosen + 1 :]
    layout.names = _fitted(header.cells, layout) or []
    layout.first_line = run[-1].last_line + 1
    if (
        above
        and above[-1].line > run[-1].line
        and not any(map(is_value, layout.typed_cells(above[-1])))
    ):
        layout.first_line = above[-1].last_line + 1
    layout.units = next((_fitted(r.cells, layout) or [] for r in below if _are_units(r.cells)), [])
    if not is_sure:
        layout.warnings.append(
            f"line {header.line} is taken as the header, and the other lines above the data are "
            "skipped; --header LINE overrules that"
        )
    _warn_of_spare_names(layout, header, rows, below)
    rule = rows[len(above) :][:1]
    if rule and layout.width > 1 and all(not cell.strip("-–") for cell in rule[0].cells):
        layout.first_line = rule[0].last_line + 1  # or units where there are none


def _last_run(layout: Layout, above: list[Record]) -> list[Record]:
    """Return the last rows of words that fit the columns and follow each other."""
    fitting = [row for row in above if _fitted(row.cells, layout)]
    exact = [row for row in fitting if _named(row.cells) <= layout.width]
    # Names may be numbers, as wavelengths are; but a line of words alone is the better header.
    wordy = [row for row in fitting if not any(map(is_value, layout.typed_cells(row)))]
    if not wordy:
        return (exact or fitting)[-1:]
    # What stands above a title or a setting is no rival to the row below those.
    upwards = reversed(above[: above.index(wordy[-1])])
    rivals = itertools.takewhile(lambda row: row in wordy and not _is_title(row, layout), upwards)
    run = [next((row for row in (wordy[-1], *rivals) if row in exact), wordy[-1])]
    run += [row for row in wordy if row.line > run[0].line and _are_units(row.cells)]
    for row in reversed(above[: above.index(run[0])]):
        is_units = _are_units(run[0].cells)
        is_title = _is_title(row, layout)
        is_near = row.last_line + 1 == run[0].line or is_units
        # Channels may be named by numbers, above units that cannot be names.
        may_name = row in wordy or (is_units and row in exact and not _differ(run[0]))
        if not may_name or is_title or not is_near or not (row in exact or is_units):
            break
        run.insert(0, row)
    return run


def _is_title(row: Record, layout: Layout) -> bool:
    return row.filled < min(2, layout.width) and not _are_units(row.cells)


def _differ(row: Record) -> bool:
    names = [cell for cell in row.cells if cell]
    return len(set(names)) == len(names) and not names[0].endswith((":", "="))


def _choose(layout: Layout, run: list[Record]) -> tuple[int, bool]:
    """Return the place of the names in the run, and whether that is sure."""
    places = [place for place, row in enumerate(run) if _differ(row)] or [len(run) - 1]
    places = [place for place in places if not _are_units(run[place].cells)] or places[:1]
    are_settings = layout.width == 1 or len(run) > _MOST_HEADER_ROWS + (layout.width > 2)
    if are_settings:
        places = [place for place in places if place >= len(run) - _MOST_HEADER_ROWS] or places
        if places[-1] == len(run) - 1 and not names_a_coordinate(run[-2:][0].cells[0]):
            places = places[-1:]
    evident = [place for place in places if names_a_coordinate(run[place].cells[0])]
    before_units = [
        place for place in places if any(_are_units(r.cells) for r in run[place + 1 :][:1])
    ]
    if len(evident) > 1 and any(map(_is_unit, run[evident[-1]].cells[1:])):
        evident.pop()  # as in date,°C below Date,Temp
    if evident:
        chosen = evident[-1]
    elif before_units:
        chosen = before_units[0]
    else:
        chosen = places[-1] if are_settings else places[0]
    rest = run[chosen + 1 : chosen + 2]
    if are_settings and layout.width > 1 and not rest:
        return chosen, True
    return chosen, all(_are_units(row.cells) or chosen in evident[:-1] for row in rest) and (
        not chosen or bool(rest)
    )


def _named(cells: list[str]) -> int:
    return max((place + 1 for place, cell in enumerate(cells) if cell), default=0)


def _fitted(cells: list[str], layout: Layout) -> list[str] | None:
    """Return the cells as names, at least one a column; None if they are too few, or prose."""
    is_spaced = layout.delimiter == SPACE
    if len(cells) == layout.width - 1 and is_spaced and 0 not in layout.typed:
        return ["", *cells]  # R leaves its row names without a header
    if (is_spaced and _named(cells) > layout.width) or len(cells) <= max(layout.typed, default=0):
        return None
    return [*cells, *[""] * layout.width][: max(layout.width, _named(cells))]


def _is_unit(cell: str) -> bool:
    return bool(cell and (canonical_unit(cell) or _UNIT.fullmatch(cell)))


def _are_units(cells: list[str]) -> bool:
    if {"mm", "dd"} <= {cell.lower() for cell in cells} or {"year", "month"} <= {
        cell.lower() for cell in cells
    }:
        return False  # the parts of a date
    return any(map(_is_unit, cells)) and not names_a_coordinate(cells[0].removesuffix("year"))


def _warn_of_spare_names(
    layout: Layout, header: Record, rows: list[Record], below: list[Record]
) -> None:
    """Warn of more names than columns.

    That is in order where they head text that some rows have, or settings just under them.
    """
    count = len(layout.names)
    later = [*below, *(row for row in rows if row.line > header.line)]
    if count > layout.width and not any(_named(row.cells) > layout.width for row in later):
        layout.warnings.append(
            f"line {header.line} has {count} names for {layout.width} columns, so they get the "
            "first; --header none skips it"
        )


def _do_without_header(layout: Layout, above: list[Record], start: int) -> None:
    layout.first_line = above[-1].last_line + 1 if above else 1
    if start and 0 in layout.typed:
        layout.first_line = start
    if above and above[-1].filled > 1 and not above[-1].cells[0].endswith((":", "=")):
        line = above[-1].line
        count = len(above[-1].cells)
        problem = f"line {line} has {count} names for {layout.width} columns"
        if layout.delimiter != SPACE:
            raise FormatError(f"{problem}; mend it, or skip it with --header none")
        layout.warnings.append(f"{problem}, so it is skipped; quote names that hold spaces")


def _as_names(layout: Layout, comments: list[Record]) -> list[Record]:
    """Return the last comments, as far as they could be a header such as numpy.savetxt's."""
    found: list[Record] = []
    for comment in reversed(comments):
        names = _uncommented(comment.cells, layout)
        if (
            (len(names) != layout.width and names[:1] != ["#"])
            or any(map(is_value, names))
            or _is_prose(comment, names, layout)
        ):
            break
        found.insert(0, comment._replace(cells=names))
    return found


def _is_prose(comment: Record, names: list[str], layout: Layout) -> bool:
    is_attached = names[0] == comment.cells[0] or not re.match(r"\W+(\s|$)", comment.cells[0])
    if names_a_coordinate(names[0]) or (is_attached and layout.width > 1):
        return False
    if layout.delimiter not in (SPACE, UNDIVIDED):
        # Names may hold spaces too, but a sentence seldom has just one clause for each column.
        may_be_chance = layout.delimiter == "," and layout.width == 2
        if may_be_chance:
            return any(re.search(r"[a-z] [a-z]", name) for name in names)
        return layout.delimiter == "," and names[-1].endswith(".")
    words = [bool(re.fullmatch(r"[A-Z]?[a-z]{2,}[.,:;]?", name)) for name in names]
    return layout.width == 1 or 2 * sum(words) > len(words)


def _uncommented(cells: list[str], layout: Layout) -> list[str]:
    if cells[0] == "#" and layout.delimiter != SPACE and len(cells) >= layout.width:
        return cells  # it heads the rows' numbers
    is_marked = is_comment(cells) and not re.match(r"%\w", cells[0])  # %RH is a name
    first = cells[0].lstrip("#%/ ") if is_marked else cells[0]
    return cells[1:] if cells[0] and not first else [first, *cells[1:]]


def take_given_header(layout: Layout, rows: list[Record], line: int) -> None:
    header = next((row for row in rows if row.line == line), None)
    names = header and _fitted(_uncommented(header.cells, layout), layout)
    if not header or not names:
        raise FormatError(
            f"line {line} does not hold a name for each of {layout.width} columns; "
            "give another, or --header none"
        )
    layout.names = names
    layout.first_line = header.last_line + 1
    for below in (row for row in rows if row.line > line and layout.typed):
        if any(map(is_value, layout.typed_cells(below))) or layout.is_data(below):
            break
        layout.units = layout.units or _fitted(_uncommented(below.cells, layout), layout) or []
        layout.first_line = below.last_line + 1

"""How cells are spelled. The patterns ignore case, and suit both Python's ``re`` and RE2."""

import re
from collections.abc import Sequence

MISSING = (
    *("", "-", "--", "---", "–", "—", ".", "?", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat"),
    *("null", "none", "missing"),
)
#: What a spreadsheet shows in place of a value, in any language; hashes are a cell too narrow.
ERROR = r"#{3,}|#n/?[avdb]|#getting_data|#[^\s,;|#]{2,16}[!?]|err:\d{3}"
#: Where the mark between digits may be a decimal one or group thousands.
NUMBER = r"(?:[-+−] *)?(?:(?:\d[\d.,'\xa0]*|[.,]\d+)(?:[ed][-+−]?\d+)?|inf|infinity|∞)"
#: Text that starts as a spreadsheet's formula does, behind any apostrophes that escape it.
FORMULA = r"(?s:'*(?:\s*[-=+@].+|[\t\r].*))"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_FIELD = rf"\d{{1,4}}|{_MONTH}"
_BETWEEN = r"(?:st|nd|rd|th)?(?:[-/]|[.,] ?| )"
CLOCK = (
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r" ?(?P<half>[ap]m\b)?"
)
_HOURS_AHEAD = {
    "z utc gmt ut wet": 0, "bst west cet met mez": 1, "cest mest mesz eet": 2, "eest msk": 3,
    "jst kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13, "adt": -3, "ast edt": -4,
    "est cdt": -5, "cst mdt": -6, "mst pdt": -7, "pst akdt": -8, "akst": -9, "hst": -10,
}  # fmt: skip
#: How far the zones that are known by their letters are ahead of UTC.
ZONE_MINUTES = {name: 60 * hours for names, hours in _HOURS_AHEAD.items() for name in names.split()}
_ZONE = (
    rf"(?P<zone>(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?|(?:{'|'.join(ZONE_MINUTES)})\b)?"
    r" ?\[?(?P<region>[a-z]+/[a-z0-9_/+-]+)?\]?"
)
DATE = (
    rf"{_WEEKDAY}(?P<first>{_FIELD}){_BETWEEN}(?P<middle>{_FIELD})"
    rf"(?:{_BETWEEN}(?P<last>\d{{1,4}}))?"
    rf"(?:(?:t|,? +){CLOCK} ?{_ZONE})?"
)

_NUMBER, _DATE, _CLOCK, _ERROR = (re.compile(one, re.I) for one in (NUMBER, DATE, CLOCK, ERROR))
_SUMMARY = re.compile(
    r"(?i)(?:(?:grand|sub|overall|column)[ -]?)?(?:total[se]?|totaal|totaux|sum(?:me|a|mary)?|somme"
    r"|gesamt\w*|insgesamt|итого|всего|合计|合計|means?|averages?|avg|mittel(?:wert)?|moyenne|median"
    r"|min(?:imum)?|max(?:imum)?|std|st\.? ?dev|sd|count)(?:[.:]| .*)?"
)
_COMMENT = re.compile(r"\s*(?:#|%|//)")


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING or bool(_ERROR.fullmatch(cell))


def is_date(cell: str) -> bool:
    """Whether the cell is a date, as 10-20, "1 2" and three numbers between spaces are not."""
    match = _DATE.fullmatch(cell)
    if not match:
        return False
    fields = [field for field in match.group("first", "middle", "last") if field]
    has_year = any(len(field) == 4 and field.isdigit() for field in fields)
    if not all(field.isdigit() for field in fields):
        return has_year or len(fields) == 3
    marks = set(cell[match.start("first") : match.end("last" if len(fields) > 2 else "middle")])
    if len(fields) == 2:
        return has_year and bool(marks & set("-/")) and min(map(len, fields)) <= 2
    return bool(marks & set("-/.")) and "," not in marks and (has_year or len(fields[2]) == 2)


def is_clock(cell: str) -> bool:
    return bool(_CLOCK.fullmatch(cell))


def is_value(cell: str) -> bool:
    """Whether the cell is a number, a date or a time of day."""
    return bool(_NUMBER.fullmatch(cell)) or is_date(cell) or is_clock(cell)


def is_summary(cell: str) -> bool:
    """Whether the cell is a label such as "Total" or "Mean"."""
    return bool(_SUMMARY.fullmatch(cell))


def is_comment(cells: Sequence[str], is_spaced: bool = False) -> bool:
    """A row that starts with a spreadsheet's error is data, but a rule of hashes is not."""
    first, *others = (cell.strip() for cell in cells)
    if not _COMMENT.match(first) or not is_missing(first):
        return bool(_COMMENT.match(first))
    if first.strip("#"):
        return False
    is_worded = is_spaced and not all(is_value(cell) or is_missing(cell) for cell in others)
    return is_worded or not any(map(is_value, others))

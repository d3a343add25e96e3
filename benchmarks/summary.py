"""The tables of docs/performance.md and of the README, made from the results alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from areas import AREAS, WHOLE, Line
from reporting import Table
from results import Result

Results = Mapping[str, Result]


class Comparison(NamedTuple):
    line: Line
    ours: str
    theirs: str
    result: Result

    @property
    def speed_up(self) -> float:
        return float(self.theirs) / float(self.ours)


def ratio_text(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 10 else 1 if ratio >= 2 else 2}f}×"


def _times(result: Result, pattern: str, column: str) -> list[str]:
    for row in result.records():
        if re.search(pattern, "|".join(row.values())) and column in row:
            return re.findall(r"\d+\.?\d*", row[column])
    raise LookupError(
        f"{result.benchmark} has no row like {pattern!r} with a column {column!r}: mend areas.py"
    )


def comparisons(lines: Iterable[Line], results: Results) -> list[Comparison]:
    """Leaves out a line whose table is not yet measured, or has words for the peer's time."""
    found = []
    for line in lines:
        if result := results.get(line.table):
            ours = _times(result, line.row, line.column)
            theirs = _times(result, line.peer_row or line.row, line.peer_column or line.column)
            if theirs:
                found.append(Comparison(line, ours[0], theirs[-1], result))
    return found


def _tables(found: list[Comparison], jobs: list[str]) -> str:
    """Each machine gets a table of its own."""
    rows: defaultdict[str, list[list[str]]] = defaultdict(list)
    for job, one in zip(jobs, found, strict=True):
        times = (f"{time} {one.line.unit}" for time in (one.ours, one.theirs))
        rows[one.result.hardware].append([job, *times, one.line.peer, ratio_text(one.speed_up)])
    header = ["job", "voxwave", "peer's time", "peer", "speed-up"]
    return "\n\n".join(
        f"On {hardware}:\n\n{Table('', header, own).markdown()}" for hardware, own in rows.items()
    )


def _sources(used: Iterable[Result]) -> str:
    return "From " + ", ".join(dict.fromkeys(f"`{one.benchmark}`" for one in used)) + "."


def page_tables(results: Results) -> dict[str, str]:
    tables = {"machine": " ".join(_machine(results["machine"]))}
    for name, (_, lines) in AREAS.items():
        found = comparisons(lines, results)
        table = _tables(found, [one.line.job for one in found])
        tables[name] = f"{table}\n\n{_sources(one.result for one in found)}"
    for name in WHOLE:
        one = results[name]
        tables[name] = f"{one.markdown()}\n\nOn {one.hardware}. {_sources([one])}"
    return tables


def _machine(result: Result) -> Iterable[str]:
    return (f"**{part[0].upper()}{part[1:]}:** {what}." for part, what in result.rows)


def readme_tables(results: Results) -> dict[str, str]:
    lines = [line for _, lines in AREAS.values() for line in lines if line.headline]
    found = comparisons(lines, results)
    return {"headlines": _tables(found, [one.line.headline for one in found])}

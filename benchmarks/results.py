"""Reading and writing results.toml, which holds every measured table."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from reporting import Table

PATH = Path(__file__).resolve().with_name("results.toml")
_PREFACE = """\
# Every measured table. `python benchmarks/run.py NAME` rewrites those of a benchmark, and keeps
# their `about`, which is the only thing to edit by hand. docs/performance.md gives the method.
"""


class Result(NamedTuple):
    #: The name to give to run.py.
    benchmark: str
    hardware: str
    #: What was timed, and in which unit.
    about: str
    header: list[str]
    rows: list[list[str]]

    def records(self) -> list[dict[str, str]]:
        """The rows, by heading. An empty first cell stands for the one above it."""
        found, group = [], ""
        for first, *rest in self.rows:
            group = first or group
            found.append(dict(zip(self.header, [group, *rest], strict=True)))
        return found

    def markdown(self) -> str:
        return Table("", self.header, self.rows).markdown()


def load(path: Path = PATH) -> dict[str, Result]:
    tables = tomllib.loads(path.read_text("utf-8"))
    return {name: Result(**fields) for name, fields in tables.items()}


def _spelled(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON's strings and lists are TOML's too


def save(results: Mapping[str, Result], path: Path = PATH) -> None:
    """One row a line, so that a new measurement gives a diff that can be read."""
    parts = [_PREFACE]
    for name, result in results.items():
        fields = result._asdict()
        rows = "".join(f"    {_spelled(row)},\n" for row in fields.pop("rows"))
        lines = "".join(f"{key} = {_spelled(value)}\n" for key, value in fields.items())
        parts.append(f"[{name}]\n{lines}rows = [\n{rows}]\n")
    path.write_text("\n".join(parts), "utf-8")

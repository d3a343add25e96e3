"""Declaring a benchmark, and printing its tables in Markdown, from which run.py takes them."""

import inspect
import math
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import page
from voxwave import DeviceError

_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class Table(NamedTuple):
    #: Its key in results.toml.
    name: str
    header: Sequence[object]
    rows: Iterable[Sequence[object]]

    def markdown(self) -> str:
        header, *rows = (
            "|" + "".join(f" {text} |" if text else " |" for text in map(cell, row))
            for row in (self.header, *self.rows)
        )
        return "\n".join([header, "|" + "---|" * len(self.header), *rows])


def cell(value: object) -> str:
    """A float keeps three digits, and at most three decimals."""
    if not isinstance(value, float):
        return str(value)
    whole_digits = math.floor(math.log10(max(abs(float(f"{value:.3g}")), 0.1))) + 1
    return f"{value:.{max(3 - whole_digits, 0)}f}"


def pair(ours: object, theirs: object) -> str:
    return f"{cell(ours)} / {cell(theirs)}"


def count_text(count: int) -> str:
    """A large power of two is written as one."""
    if count > 2**16 and count.bit_count() == 1:
        return "2" + str(count.bit_length() - 1).translate(_RAISED)
    return str(count)


def shape_text(shape: Sequence[int]) -> str:
    if len(shape) == 3 and len(set(shape)) == 1:
        return f"{shape[0]}³"
    return "×".join(map(count_text, shape))


Device = Literal["cpu", "gpu", "auto"]
Measure = Callable[..., Iterator[Table]]


class Benchmark(NamedTuple):
    measure: Measure
    tables: tuple[str, ...]
    device: Device
    needs: Sequence[str]

    @property
    def script(self) -> Path:
        return Path(inspect.getfile(self.measure))

    @property
    def job(self) -> str:
        return self.measure.__name__

    @property
    def name(self) -> str:
        return f"{self.script.stem}.{self.job}"

    def print_tables(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            arguments = [Path(folder)] if inspect.signature(self.measure).parameters else []
            for table in self.measure(*arguments):
                print(page.marked(table.name, table.markdown()), flush=True)


DECLARED: list[Benchmark] = []


def benchmark(
    *tables: str, device: Device, needs: Sequence[str] = ()
) -> Callable[[Measure], Measure]:
    """Declare a function that yields the tables of these names.

    It is skipped without a GPU if ``device`` is "gpu", and without any module that it ``needs``;
    "auto" uses a GPU where there is one. If it takes an argument, it gets an empty folder.
    """

    def declare(measure: Measure) -> Measure:
        DECLARED.append(Benchmark(measure, tables, device, needs))
        return measure

    return declare


def main() -> None:
    """Run the benchmarks of this script that the command line names, or all of them."""
    jobs = {one.job: one for one in DECLARED if one.measure.__module__ == "__main__"}
    if not jobs.keys() >= set(sys.argv[1:]):
        sys.exit(f"usage: {sys.argv[0]} [{' | '.join(jobs)}]...")
    try:
        for job in sys.argv[1:] or jobs:
            jobs[job].print_tables()
    except DeviceError as error:
        sys.exit(str(error))

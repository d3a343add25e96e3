"""Run benchmarks, keep their tables in results.toml, and bring the docs up to date from that."""

import argparse
import importlib
import importlib.util
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import chart
import machine
import page
import results
import summary
from reporting import DECLARED, Benchmark
from voxwave import DeviceError

FOLDER = Path(__file__).resolve().parent
#: Each page, from the root, and what makes its tables.
PAGES = {"docs/performance.md": summary.page_tables, "README.md": summary.readme_tables}


def discover() -> list[Benchmark]:
    for script in FOLDER.glob("*.py"):
        if "\n@benchmark(" in script.read_text("utf-8"):
            importlib.import_module(script.stem)
    return sorted(DECLARED, key=lambda one: one.script)


def measure(one: Benchmark) -> tuple[dict[str, str], bool]:
    """The tables that it finished, and whether all went well."""
    command, lines = [sys.executable, "-X", "utf8", one.script, one.job], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    printed = page.bodies("".join(lines))
    tables = {name: printed[name] for name in one.tables if name in printed}
    if differing := printed.keys() ^ set(one.tables):
        print(f"missing or undeclared tables: {', '.join(sorted(differing))}", flush=True)
    return tables, process.returncode == 0 and not differing


def store(path: Path, tables: Mapping[str, str], benchmark: str, hardware: str) -> None:
    stored = results.load(path)
    for name, body in tables.items():
        header, *rows = page.cells(body)
        about = stored[name].about if name in stored else ""
        stored[name] = results.Result(benchmark, hardware, about, header, rows)
    results.save(stored, path)


def rerun(benchmarks: Sequence[Benchmark], path: Path) -> bool:
    """Whether none failed. The file is saved after each, so a run cut short keeps its figures."""
    try:
        gpu, no_gpu = machine.find_gpu(), ""
    except DeviceError as error:
        gpu, no_gpu = None, str(error).partition(";")[0]
    outcomes, all_passed, start = {}, True, time.perf_counter()
    for one in benchmarks:
        lacks = [f"{name} is missing" for name in one.needs if not importlib.util.find_spec(name)]
        if one.device == "gpu" and not gpu:
            lacks.append(no_gpu)
        if lacks:
            outcomes[one.name] = f"skipped: {', '.join(lacks)}"
        else:
            began, used = time.perf_counter(), None if one.device == "cpu" else gpu
            tables, passed = measure(one)
            store(path, tables, one.name, machine.hardware(used))
            if tables and used:  # the machine that is described is that of the GPU's figures
                description = {"machine": machine.description(used).markdown()}
                store(path, description, "", machine.hardware(used))
            all_passed &= passed
            seconds = time.perf_counter() - began
            outcomes[one.name] = f"{'' if passed else 'FAILED after '}{seconds:.0f} s"
        print(f"{one.name}: {outcomes[one.name]}\n", flush=True)
    outcomes["in all"] = f"{time.perf_counter() - start:.0f} s"
    print(*(f"{name:20}{outcome}" for name, outcome in outcomes.items()), sep="\n")
    return all_passed


def show(benchmarks: Sequence[Benchmark], stored: summary.Results) -> None:
    for name in (name for one in benchmarks for name in one.tables if name in stored):
        one = stored[name]
        print(f"## {name}\n\n{one.about}\n\n{one.markdown()}\n")
        print(f"From {one.benchmark}, on {one.hardware}.\n")


def update_docs(stored: summary.Results, root: Path = FOLDER.parent) -> None:
    for name, tables in PAGES.items():
        text = page.rewritten((root / name).read_text("utf-8"), tables(stored))
        (root / name).write_text(text, "utf-8")
    chart.draw(stored, root / "docs")


def main(arguments: Sequence[str] | None = None) -> int:
    benchmarks = discover()
    known = ", ".join(one.name for one in benchmarks)
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"benchmarks: {known}")
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a script, or one benchmark of it; default: all"
    )
    parser.add_argument(
        "--results",
        type=Path,
        metavar="FILE",
        help="use this copy of results.toml, made if it is missing, and leave the docs alone",
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--show", action="store_true", help="only print the stored tables")
    instead.add_argument("--docs", action="store_true", help="only bring the docs up to date")
    options = parser.parse_args(arguments)

    chosen = [] if options.names else benchmarks
    for name in options.names:
        named = [one for one in benchmarks if name in (one.name, one.script.stem)]
        if not named:
            parser.error(f"there is no benchmark {name}; choose from {known}")
        chosen += [one for one in named if one not in chosen]
    path = options.results or results.PATH
    if options.show:
        show(chosen, results.load(path))
        return 0
    updates_docs = options.docs or not options.results
    if updates_docs and not importlib.util.find_spec("matplotlib"):
        parser.error("the chart needs matplotlib: install it, or give --results")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(results.PATH, path)

    passed = options.docs or rerun(chosen, path)
    if updates_docs:
        update_docs(results.load(path))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

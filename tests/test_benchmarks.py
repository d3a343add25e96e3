"""The benchmarks' bookkeeping, on made-up figures. Nothing is timed here."""

import importlib
import os
import sys

import pytest

from support import ROOT

sys.path.append(str(ROOT / "benchmarks"))

import page
import reporting
import results
import run
import summary
from areas import AREAS, Line
from results import Result
from voxwave import DeviceError

MADE_UP = {
    "t": Result(
        "made.up",
        "an abacus",
        'Quotes " and \\ survive.',
        ["job", "by", "s", "both", "peer"],
        [["σ²", "ours", "2.00", "4.00 / 1.00", "not installed"], ["", "theirs", "6.00", "", ""]],
    )
}
SCRIPT = """
from reporting import Table, benchmark, main

@benchmark("text", "small", device="cpu")
def fails():
    yield Table("text", ["made up"], [])
    raise AssertionError

@benchmark("tenfold", device="cpu")
def works(folder):
    yield Table("tenfold", ["files"], [[len(list(folder.iterdir()))]])

@benchmark("batch", device="gpu")
def on_gpu():
    yield Table("batch", ["made up"], [])

@benchmark("scaling", device="cpu", needs=["no_such_module"])
def lacking():
    yield Table("scaling", ["made up"], [])

if __name__ == "__main__":
    main()
"""


def test_the_results_hold_only_tables_that_their_benchmark_declares():
    declared = {name: one.name for one in run.discover() for name in one.tables} | {"machine": ""}
    assert {name: one.benchmark for name, one in results.load().items()}.items() <= declared.items()


@pytest.mark.parametrize("name", run.PAGES)
def test_the_docs_show_the_stored_figures(name):
    shown = page.bodies((ROOT / name).read_text("utf-8"))
    assert shown == run.PAGES[name](results.load()), "run make docs"


def test_results_read_back_as_they_were_saved(tmp_path):
    results.save(MADE_UP, tmp_path / "results.toml")
    assert results.load(tmp_path / "results.toml") == MADE_UP


def test_rewriting_changes_only_the_named_table():
    def text(first):
        return f"before\n{page.marked('a', first)}\nbetween\n{page.marked('b', 'kept')}\nafter\n"

    assert page.rewritten(text("old"), {"a": r"new \1"}) == text(r"new \1")
    with pytest.raises(LookupError, match="no marker for c"):
        page.rewritten(text("old"), {"c": "new"})


def test_figures_keep_three_digits():
    values = 1.0, 9.996, 12.34, 1234.5, 0.3814, 0.0554, 0.0, -1.5, 7
    texts = "1.00", "10.0", "12.3", "1234", "0.381", "0.055", "0.000", "-1.50", "7"
    assert tuple(map(reporting.cell, values)) == texts
    shapes = (512, 512, 512), (8192, 16384), (2**26,)
    assert list(map(reporting.shape_text, shapes)) == ["512³", "8192×16384", "2²⁶"]


def test_a_table_reads_back_with_its_groups_filled_in():
    table = MADE_UP["t"]
    assert page.cells(table.markdown()) == [table.header, *table.rows]
    assert [row["job"] for row in table.records()] == ["σ²", "σ²"]


def test_a_speed_up_is_the_time_of_the_peer_over_ours():
    def speed_ups(*place, **peer):
        found = summary.comparisons([Line("", "", "s", *place, **peer)], MADE_UP)
        return [one.speed_up for one in found]

    assert speed_ups("t", "ours", "s", peer_row="theirs") == [3]
    assert speed_ups("t", "ours", "both") == [0.25]
    assert speed_ups("t", "ours", "s", peer_column="peer") == speed_ups("new", "ours") == []
    with pytest.raises(LookupError, match="no row like 'others'"):
        speed_ups("t", "others", "s")


def test_each_machine_has_a_table_of_its_own():
    stored = results.load()
    first = AREAS["cpu"][1][0]
    stored[first.table] = stored[first.table]._replace(hardware="an abacus")
    table = summary.page_tables(stored)["cpu"]
    heading, own, other_heading, others, _ = table.split("\n\n", 4)
    assert heading == "On an abacus:" != other_heading
    assert first.job in own and first.job not in others


def test_the_docs_are_made_from_the_results_alone(tmp_path):
    pytest.importorskip("matplotlib")
    (tmp_path / "docs").mkdir()
    texts = {name: (ROOT / name).read_text("utf-8") for name in run.PAGES}
    for name, text in texts.items():
        blank = page.rewritten(text, dict.fromkeys(page.bodies(text), ""))
        (tmp_path / name).write_text(blank, "utf-8")
    run.update_docs(results.load(), tmp_path)
    assert {name: (tmp_path / name).read_text("utf-8") for name in texts} == texts
    for name in "performance.png", "warm.png":
        assert (tmp_path / "docs" / name).read_bytes().startswith(b"\x89PNG")


def test_stored_tables_are_shown_with_their_hardware(tmp_path, capsys):
    results.save({"text": MADE_UP["t"], "warm": MADE_UP["t"]}, tmp_path / "results.toml")
    assert run.main(["tables", "--show", "--results", str(tmp_path / "results.toml")]) == 0
    shown = capsys.readouterr().out
    assert shown.count(MADE_UP["t"].markdown()) == 1 and "on an abacus" in shown


def test_a_failure_or_a_skip_loses_no_other_table(tmp_path, monkeypatch, capsys):
    def no_gpu():
        raise DeviceError("no driver")

    (tmp_path / "made_up.py").write_text(SCRIPT)
    roots = (str(ROOT / name) for name in ("benchmarks", "toolkit"))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(roots), prepend=os.pathsep)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(reporting, "DECLARED", [])
    monkeypatch.setattr(run.machine, "find_gpu", no_gpu)
    importlib.import_module("made_up")

    path, old = tmp_path / "results.toml", MADE_UP["t"]
    results.save(dict.fromkeys(["tenfold", "batch", "small"], old), path)
    assert not run.rerun(reporting.DECLARED, path)
    hardware = run.machine.hardware(None)
    assert results.load(path) == {
        "text": Result("made_up.fails", hardware, "", ["made up"], []),
        "tenfold": Result("made_up.works", hardware, old.about, ["files"], [["0"]]),
        "batch": old,
        "small": old,
    }
    report = capsys.readouterr().out
    for line in "fails: FAILED", "on_gpu: skipped: no driver", "lacking: skipped: no_such_module":
        assert f"made_up.{line}" in report

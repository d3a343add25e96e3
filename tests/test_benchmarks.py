"""The benchmarks' bookkeeping, on made-up figures. Nothing is timed here."""

import importlib
import os
import sys

import pytest

from support import ROOT

sys.path.append(str(ROOT / "benchmarks"))

import chart
import page
import reporting
import run
from reporting import Table
from voxwave import DeviceError

STACK = Table(
    "files",
    ["job", "voxwave, s", "peer, s"],
    [["TIFF to TIFF", 2.0, 6.0], ["200 stacks", 1.0, 3.0]],
)
DEVICES = Table(
    "devices",
    ["input, MiB", "σ", "`cpu`", "`gpu`"],
    [[1, 2, 0.1, 0.5], ["", 8, 0.2, 0.5], [64, 2, 1.0, 0.6], ["", 8, 2.0, 0.7]],
)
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


@pytest.fixture
def blank(tmp_path):
    """A copy of the page, without its figures."""
    text, copy = run.PAGE.read_text("utf-8"), tmp_path / "page.md"
    copy.write_text(page.rewritten(text, dict.fromkeys(page.bodies(text), "")), "utf-8")
    return copy


def test_the_page_marks_each_table_of_the_benchmarks_once():
    text = run.PAGE.read_text("utf-8")
    declared = ["machine", *(name for one in run.discover() for name in one.tables)]
    assert sorted(page.bodies(text)) == sorted(declared)
    assert text.count("<!-- table") == text.count("<!-- end") == len(declared)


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
    rows = page.records(DEVICES.markdown() + "\n\n*A caption.*")
    assert [row["input, MiB"] for row in rows] == ["1", "1", "64", "64"]
    assert rows[-1]["`gpu`"] == "0.700"


def test_a_speed_up_is_the_time_of_the_peer_over_ours():
    tables = {"t": [{"by": "ours", "s": "2.00", "both": "4.00 / 1.00", "peer": "not installed"}]}
    tables["t"].append({"by": "theirs", "s": "6.00"})
    assert chart.speed_up(chart.Bar("", "t", "^ours", "s", "^theirs"), tables) == 3
    assert chart.speed_up(chart.Bar("", "t", "^ours", "both"), tables) == 0.25
    assert chart.speed_up(chart.Bar("", "t", "^ours", "s", "", "peer"), tables) is None


def test_every_bar_finds_its_cells_on_the_page():
    bodies = page.bodies(run.PAGE.read_text("utf-8"))
    for bars in chart.BARS.values():
        for bar in bars:
            chart.speed_up(bar, {bar.table: page.records(bodies[bar.table])})


def test_the_chart_is_drawn_from_the_page_and_beside_it(blank):
    pytest.importorskip("matplotlib")
    pictures = set()
    for tables in [], [STACK], [DEVICES]:
        run.store(blank, {table.name: table.markdown() for table in tables})
        before = blank.read_bytes()
        assert run.main(["--chart", "--page", str(blank)]) == 0
        assert blank.read_bytes() == before
        pictures.add(blank.with_name("performance.png").read_bytes())
    assert len(pictures) == 3 and all(one.startswith(b"\x89PNG") for one in pictures)


def test_a_failure_or_a_skip_loses_no_other_table(blank, monkeypatch, capsys):
    def no_gpu():
        raise DeviceError("no driver")

    blank.with_name("made_up.py").write_text(SCRIPT)
    roots = (str(ROOT / name) for name in ("benchmarks", "toolkit"))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(roots), prepend=os.pathsep)
    monkeypatch.syspath_prepend(blank.parent)
    monkeypatch.setattr(reporting, "DECLARED", [])
    monkeypatch.setattr(run.machine, "find_gpu", no_gpu)
    importlib.import_module("made_up")

    assert not run.rerun(reporting.DECLARED, blank)
    tables = page.bodies(blank.read_text("utf-8"))
    assert {name for name, body in tables.items() if body} == {"machine", "text", "tenfold"}
    assert tables["tenfold"].startswith("| files |\n|---|\n| 0 |\n\n*Measured on ")
    report = capsys.readouterr().out
    for line in "fails: FAILED", "on_gpu: skipped: no driver", "lacking: skipped: no_such_module":
        assert f"made_up.{line}" in report

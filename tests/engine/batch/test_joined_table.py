"""One table for all inputs of a batch, whose rows wait in a file."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voxwave
from support import ok, refused

pytestmark = pytest.mark.usefixtures("here")
READERS = {"csv": pd.read_csv, "parquet": pd.read_parquet}


def test_memory_does_not_grow_with_the_rows():
    labels = np.arange(1, 2**14 + 1, dtype="u2").reshape(128, 128)
    spacing = {"x": "1um", "y": "1um"}
    peaks = []
    for count in 4, 4, 40:  # the first call imports
        for number in range(count):
            voxwave.write(f"plate/{number:02}.tif", voxwave.Array(labels, "YX", spacing))
        tracemalloc.start()
        ok("reduce plate -o cells.csv --by plate/{name} --op count,centroid,size --memory 8M")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    table = pd.read_csv("cells.csv")
    assert (table["label"] == np.tile(labels.ravel(), 40)).all()
    assert (table["file"] == np.repeat([f"plate/{n:02}.tif" for n in range(40)], 2**14)).all()
    numbers = table.select_dtypes("number").size * 8
    assert peaks[2] - peaks[1] < numbers / 4


@pytest.mark.parametrize("kind", READERS)
def test_inputs_keep_their_order_and_take_the_first_units(kind):
    steps = {"a": "2um", "b": "500nm", "c": "2um", "d": "1mm", "e": "500nm"}
    for count, (name, step) in enumerate(steps.items()):
        labels = np.zeros((4, 6), "u1")
        labels[1:3, :count] = np.arange(1, count + 1)
        voxwave.write(f"plate/{name}.tif", voxwave.Array(labels, "YX", {"x": step, "y": step}))
    ok(f"reduce plate -o cells.{kind} --by plate/{{name}} --op size,centroid")
    table = READERS[kind](f"cells.{kind}")
    assert [Path(name).stem for name in table["file"]] == list("bccdddeeee")
    # The first input has no objects, so it settles the unit of positions but not that of sizes.
    nanometres = np.repeat([500, 2000, 1e6, 500], [1, 2, 3, 4])
    assert set(table["unit"]) == {"nm^2"}
    np.testing.assert_allclose(table["size"], 2 * nanometres**2)
    np.testing.assert_allclose(table["centroid_y_um"], 1.5 * nanometres / 1000)


def write_tables(**texts):
    Path("logs").mkdir(exist_ok=True)
    for name, text in texts.items():
        Path(f"logs/{name}.csv").write_text(text.replace("|", "\n") + "\n")


@pytest.mark.parametrize("kind", READERS)
def test_dates_and_names_that_some_inputs_lack(kind):
    write_tables(
        a="date,v|2024-01-01,0|2024-01-02,5|2024-01-03,0",
        b="time (s),left,right|0,0,0|1,3,0|2,0,4|3,0,0",
        c="date,w|2025-03-01 06:00,0|2025-03-01 06:30,7|2025-03-01 07:00,0",
    )
    ok(f"peaks logs -o peaks.{kind}")
    table = READERS[kind](f"peaks.{kind}")
    assert [Path(name).stem for name in table["file"]] == list("abbc")
    assert list(table["height"]) == [5, 3, 4, 7]
    dates = pd.to_datetime(table["date"]).astype(str).fillna("NaT")
    assert list(dates) == ["2024-01-02 00:00:00", "NaT", "NaT", "2025-03-01 06:30:00"]
    assert list(table["series"]) == ["v", "left", "right", "w"]
    ok(f"reduce logs -o most.{kind} --op max")
    assert list(READERS[kind](f"most.{kind}")["c"]) == ["v", "left", "right", "w"]


@pytest.mark.parametrize(
    "times",
    [
        ("2024-03-31T02:00:0{}+09:00", "2024-03-31T02:00:0{}"),
        ("2024-03-31T02:00:0{}", "2024-03-31T02:00:0{}-05:00"),
        ("2024-03-31T02:00:0{}.000000001", "1660-01-01T00:00:0{}"),
        ("10:00:0{}", "2024-03-31T02:00:0{}"),
    ],
)
def test_times_that_have_no_common_kind_keep_their_own_spelling(times):
    for name, time in zip("ab", times, strict=True):
        write_tables(**{name: "time,v|" + "|".join(f"{time.format(n)},{n % 2}" for n in range(3))})
    ok("peaks logs -o peaks.csv --strict")
    written = pd.read_csv("peaks.csv")["time"]
    for cell, time in zip(written, times, strict=True):
        ours, theirs = pd.Timestamp(cell), pd.Timestamp(time.format(1))
        assert (ours, ours.utcoffset()) == (theirs, theirs.utcoffset())


def test_widths_of_peaks_take_the_first_unit():
    values = [0, 2, 0, 0, 2, 0]
    for name, unit, step in ("a", "s", 0.5), ("b", "ms", 500):
        rows = "|".join(f"{n * step},{v}" for n, v in enumerate(values))
        write_tables(**{name: f"time ({unit}),v|{rows}"})
    ok("peaks logs -o peaks.csv --strict")
    table = pd.read_csv("peaks.csv")
    np.testing.assert_allclose(table["width"], 0.5)
    np.testing.assert_allclose(table["interval"], [np.nan, 1.5] * 2)
    np.save("logs/c.npy", np.array(values, float))
    assert "in s for logs/a.csv but in samples" in refused("peaks logs -o peaks.csv")
    ok("peaks logs -o peaks.csv --spacing 2s")


@pytest.mark.parametrize("line", ["reduce --op mean", "peaks", "interp --join --step 1s"])
def test_a_recording_in_the_folder_is_not_taken_for_an_earlier_result(line):
    write_tables(**{name: f"time (s),{name}|0,1|1,5|2,2" for name in "abc"})
    before = Path("logs/b.csv").read_bytes()
    assert "input" in refused(f"{line} logs -o logs/b.csv", 2)
    assert Path("logs/b.csv").read_bytes() == before
    ok(f"{line} logs -o logs/all.csv")
    first = Path("logs/all.csv").read_bytes()
    ok(f"{line} logs -o logs/all.csv" + " --force" * ("--join" in line))
    assert Path("logs/all.csv").read_bytes() == first


def test_an_earlier_table_without_rows_is_no_input():
    write_tables(a="time (s),v|0,1|1,1|2,1", b="time (s),v|0,1|1,1|2,1")
    for _ in range(2):
        ok("peaks logs -o logs/all.csv")
    assert pd.read_csv("logs/all.csv").empty


def test_a_name_that_is_no_text():
    write_tables(**{"a": "v|1|2", os.fsdecode(b"bad\xff"): "v|3|4"})
    ok("reduce logs -o most.csv --op max")
    assert list(pd.read_csv("most.csv")["file"]) == ["logs/a.csv", r"logs/bad\xff.csv"]
    ok("reduce logs -o most.csv --op min --skip-existing")
    assert "max" in pd.read_csv("most.csv")

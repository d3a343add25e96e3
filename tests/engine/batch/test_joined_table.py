"""One table for all inputs of a batch, whose rows wait in a file."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voxwave
from support import ok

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


@pytest.mark.parametrize("kind", READERS)
def test_dates_and_names_that_some_inputs_lack(kind):
    Path("a.csv").write_text("date,v\n2024-01-01,0\n2024-01-02,5\n2024-01-03,0\n")
    Path("b.csv").write_text("left,right\n0,0\n3,0\n0,4\n0,0\n")
    Path("c.csv").write_text("date,v\n2025-03-01 06:00,0\n2025-03-01 06:30,7\n2025-03-01 07:00,0\n")
    ok(f"peaks a.csv b.csv c.csv -o peaks.{kind}")
    table = READERS[kind](f"peaks.{kind}")
    assert list(table["file"]) == ["a.csv", "b.csv", "b.csv", "c.csv"]
    assert list(table["height"]) == [5, 3, 4, 7]
    dates = pd.to_datetime(table["date"]).astype(str).fillna("NaT")
    assert list(dates) == ["2024-01-02 00:00:00", "NaT", "NaT", "2025-03-01 06:30:00"]
    assert list(table["series"].fillna("")) == ["", "left", "right", ""]

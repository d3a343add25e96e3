"""interp --join, against NumPy's interp."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voxwave
from engine_runs import small_blocks
from support import noise, ok, refused


def logger(name, start, count, columns, seed):
    seconds = np.cumsum(noise(count, "u1", seed) % 20 + 1, dtype=int)
    times = pd.Timestamp(start) + pd.to_timedelta(seconds - seconds[0], "s")
    table = pd.DataFrame(noise((count, len(columns)), "f8", seed), times.rename("time"), columns)
    table.to_csv(name)
    return table


def on_grid(series, grid):
    known, wanted = (one.as_unit("s").asi8 for one in (series.index, grid))
    return np.interp(wanted, known, series, np.nan, np.nan)


def test_loggers_that_start_and_end_apart(device, here):
    a = logger("a.csv", "2026-03-01 12:05", 300, ["temp", "wind"], 0)
    b = logger("b.csv", "2026-03-01 12:00", 200, ["temp"], 1)
    with small_blocks(4):
        said = ok(f"interp a.csv b.csv --step 5s --join -o both.csv --device {device.name}")
    assert "warning" not in said
    both = pd.read_csv("both.csv", index_col="time", parse_dates=True)
    grid = pd.date_range(b.index[0], a.index[-1], freq="5s")
    assert list(both.index) == list(grid) and list(both) == ["a_temp", "wind", "b_temp"]
    expected = np.transpose([on_grid(one, grid) for one in (a.temp, a.wind, b.temp)])
    np.testing.assert_allclose(both, expected, atol=1e-12)
    table = voxwave.interp(None, voxwave.read("a.csv"), join=voxwave.read("b.csv"), step="5s")
    np.testing.assert_allclose(table.data, expected, atol=1e-12)


def test_time_zones_and_a_folder_that_holds_the_result(here):
    Path("a.csv").write_text("time,a\n2026-03-01T12:00+01:00,0\n2026-03-01T14:00+01:00,2\n")
    Path("b.csv").write_text("when;b\n2026-03-01T12:00Z;10,5\n2026-03-01T14:00Z;12,5\n")
    for _ in range(2):
        ok("interp . --step 1h --join -o both.csv --force")
    both = pd.read_csv("both.csv")
    assert pd.Timestamp(both.time[0]) == pd.Timestamp("2026-03-01T11:00Z")
    np.testing.assert_array_equal(
        both.iloc[:, 1:].T, [[0, 1, 2, np.nan], [np.nan, 10.5, 11.5, 12.5]]
    )
    assert "input" in refused("interp a.csv b.csv --step 1h --join -o b.csv", 2)


def test_units_and_rows_out_of_order(here):
    Path("a.csv").write_text("time (s),a\n2,4\n0,0\n1,2\n")
    Path("b.csv").write_text("time (ms),b\n500,1\n3000,6\n")
    ok("interp a.csv b.csv --num 4 --join -o both.csv")
    expected = [[0, 1, 2, 3], [0, 2, 4, np.nan], [np.nan, 2, 4, 6]]
    np.testing.assert_allclose(pd.read_csv("both.csv").T, expected)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("1,1\n2,2", "different kinds"),
        ("2026-03-01T12:00Z,1\n2026-03-01T13:00Z,2", "time zone"),
        ("2026-03-01T12:00,1\n2026-03-01T12:00,2\n2026-03-01T13:00,2", "--repeats"),
    ],
)
def test_refusals(here, rows, words):
    logger("a.csv", "2026-03-01 12:05", 9, ["temp"], 0)
    Path("other.csv").write_text(f"time,b\n{rows}\n")
    said = refused("interp a.csv other.csv --step 1min --join -o both.csv")
    assert words in said and "other" in said

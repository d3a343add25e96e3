"""reduce --window, against pandas and against each window on its own."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import voxwave
from engine_runs import small_blocks
from support import CPU, noise, ok, refused

OPS = {
    "sum": np.sum,
    "mean": np.mean,
    "rms": lambda values: np.sqrt(np.mean(values**2)),
    "count": np.size,
    "std": np.std,
    "min": np.min,
    "max": np.max,
    "median": np.median,
    "p30": lambda values: np.percentile(values, 30),
}


def one_by_one(x, op, sizes, causal, ignores):
    result = np.empty(x.shape)
    before = [size - 1 if causal else size // 2 for size in sizes]
    for place in np.ndindex(x.shape):
        sides = zip(place, before, sizes, strict=True)
        values = x[tuple(slice(max(at - back, 0), at - back + n) for at, back, n in sides)]
        values = values[np.isfinite(values) | (not ignores)].astype(float)
        result[place] = OPS[op](values) if values.size or op in ("sum", "count") else np.nan
    return result


def check(device, x, op, sizes, causal=False, nan="propagate"):
    with warnings.catch_warnings(action="ignore"):
        result = device.run(voxwave.reduce, x, op, window=sizes, causal=causal, nan=nan)
        expected = one_by_one(x, op, sizes, causal, nan == "ignore")
    np.testing.assert_allclose(result, expected, rtol=5e-7, atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "sizes", "op", "nan"),
    [
        ((3, 700), (1, 31), "mean", "propagate"),
        ((1900,), (500,), "mean", "propagate"),
        ((9, 40, 37), (4, 31, 17), "mean", "propagate"),
        ((300, 3), (100, 1), "std", "ignore"),
        ((25, 40), (3, 5), "rms", "ignore"),
        ((25, 40), (1, 20), "max", "ignore"),
        ((2, 4100), (1, 4), "mean", "propagate"),
        ((11, 50, 3), (1, 7, 1), "std", "propagate"),
        ((110, 19), (6, 1), "min", "propagate"),
        ((90,), (2,), "count", "ignore"),
    ],
)
def test_each_window_with_gaps_and_a_spike(device, shape, sizes, op, nan):
    x = noise(shape) + 1000
    check(device, x, op, sizes, False, nan)
    x.flat[5] = np.nan
    x.flat[-3] = 1e30
    check(device, x, op, sizes, True, nan)


@pytest.mark.parametrize("op", OPS)
@given(st.data())
def test_any_small_array(op, data):
    shape = data.draw(st.lists(st.integers(1, 9), min_size=1, max_size=2))
    sizes = [data.draw(st.integers(1, 12)) for _ in shape]
    x = noise(shape, "f8", data.draw(st.integers(0, 9))) + 1e4
    x[noise(shape, seed=99) < data.draw(st.sampled_from([0, 0.2, 0.8]))] = np.nan
    nan = data.draw(st.sampled_from(["ignore", "propagate"]))
    check(CPU, x, op, sizes, data.draw(st.booleans()), nan)


@pytest.mark.parametrize("size", [7, 60])
def test_percentiles_of_short_and_long_windows_with_ties(size):
    x = np.round(9 * noise((2, 200), "f8"))
    x[0, 50:120] = np.nan
    check(CPU, x, "p30", (1, size), False, "ignore")


def test_extremes_keep_the_type(device):
    for x in noise(500, "i8"), noise((50, 17), "i8"):
        result = device.run(voxwave.reduce, x, "min", window=20, axes=0)
        expected = [x[max(i - 10, 0) : i + 10].min(0) for i in range(len(x))]
        np.testing.assert_array_equal(result, expected)


def test_on_an_image_it_is_the_box_filter():
    x = noise((400, 500), "u2")
    result = voxwave.reduce(x, "mean", window=6)
    expected = ndimage.uniform_filter(x.astype(float), 6)
    np.testing.assert_allclose(result[3:-3, 3:-3], expected[3:-3, 3:-3], rtol=1e-6)


@pytest.mark.parametrize("is_even", [True, False])
@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("window", ["7d", "4d", "10"])
def test_a_table_as_in_pandas(here, window, causal, is_even):
    hours = 24 * np.arange(300) if is_even else np.cumsum(noise(300, "u1") % 9 * 6 + 6, dtype=int)
    dates = pd.DatetimeIndex(np.datetime64("2021-03-01T00") + hours, name="time")
    series = pd.Series(noise(300, "f8"), dates, name="level").mask(noise(300, seed=1) < 0.1)
    series.to_csv("in.csv")
    width = int(window) if window.isdigit() else window.upper()
    rolling = series.rolling(width, min_periods=1, center=not causal)
    options = f"--window {window} --nan ignore" + " --causal" * causal
    with small_blocks(5):
        ok(f"reduce in.csv -o out.csv --op mean,max,std,median {options}")
        ok(f"reduce in.csv -o one.csv --op min {options}")
    expected = np.c_[rolling.mean(), rolling.max(), rolling.std(ddof=0), rolling.median()]
    np.testing.assert_allclose(pd.read_csv("out.csv", index_col=0), expected, atol=1e-7)
    pd.testing.assert_series_equal(
        pd.read_csv("one.csv", index_col=0, parse_dates=True).level,
        rolling.min(),
        check_index_type=False,
    )


def test_rms_of_axes_and_objects(device):
    x = noise((6, 8)) - 0.3
    expected = np.sqrt(np.mean(x.astype(float) ** 2, 1))
    np.testing.assert_allclose(device.run(voxwave.reduce, x, "rms", axes=1), expected, rtol=1e-6)
    labels = np.arange(1, 7).repeat(8).reshape(6, 8)
    table = voxwave.reduce(device.put(x), "rms", by=device.put(labels))
    np.testing.assert_allclose(table["rms"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "options", ["mean --window 2.5", "mean --causal", "argmax --window 3", "sum --window 3 --bin 2"]
)
def test_refusals(here, options):
    np.save("in.npy", noise(9))
    assert "window" in refused(f"reduce in.npy -o out.npy --op {options}", 2)

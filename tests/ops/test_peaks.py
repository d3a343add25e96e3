"""peaks, against SciPy's find_peaks."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import find_peaks

import voxwave
from support import do, noise, ok, refused
from voxwave.core.passes import Passes
from voxwave.system.host import free_memory


def by_scipy(x, height=None, prominence=0, min_distance=None, width=0, top=None, dark=False):
    sign = -1 if dark else 1
    limit = height and sign * height
    at, found = find_peaks(sign * x, limit, None, min_distance, prominence, width)
    rows = np.c_[at, x[at], found["prominences"], found["widths"]]
    rows = rows[np.sort(np.argsort(-sign * x[at], kind="stable")[:top])]
    return np.c_[rows, np.diff(rows[:, 0], prepend=np.nan)]


def assert_rows(table, x, options):
    for channel in range(x.shape[1]):
        rows = table.data[table["c"] == channel, 1:]
        np.testing.assert_allclose(rows, by_scipy(x[:, channel], **options), atol=1e-9)


OPTIONS = [
    {},
    {"height": 0.5, "min_distance": 9},
    {"prominence": 0.7, "min_distance": 40, "dark": True},
    {"width": 2.5, "top": 4},
    {"top": 3, "height": 9.0, "dark": True},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_whole_lines(device, options):
    x = np.round(np.cumsum(noise((3000, 2), "f8") - 0.5, 0), 1)
    table = voxwave.peaks(device.put(x), layout="TC", **options)
    assert table.names == ("c", "index", "height", "prominence", "width", "interval")
    assert_rows(table, x, options)


@pytest.mark.filterwarnings("ignore::voxwave.VoxwaveWarning")
@pytest.mark.parametrize("options", OPTIONS, ids=str)
@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(16, 70), st.sampled_from([1, 3, 40]), st.booleans())
def test_lines_in_stretches(options, seed, stretch, longest_flat, has_gaps):
    random = np.random.default_rng(seed)
    x = np.cumsum(random.normal(size=(300, 2)), 0) * random.random() + random.normal(size=(300, 2))
    if "min_distance" not in options and seed % 2:  # SciPy leaves the order of equal rivals open
        x = np.round(x)
    x = x.repeat(random.integers(1, longest_flat + 1, 300), 0)[: 300 + seed % 50]
    x[random.random(x.shape) < 0.01 * has_gaps] = np.nan
    if "min_distance" in options:
        x[1:][np.isnan(x[:-1])] += 1e-3  # the two sides of a gap in a flat would be equal rivals
    answers = iter([None, (stretch, 1)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Passes, "block", lambda *_: next(answers))
        table = voxwave.peaks(x, layout="TC", **options)
    assert_rows(table, x, options)


def test_a_long_file_in_little_memory(device, here):
    x = np.sin(np.arange(100_000) / 300) + noise(100_000, "f8")
    np.save("in.npy", x)
    options = "--min-distance 500 --prominence 1.5 --memory 1M"
    ok(f"peaks in.npy -o out.csv {options} --device {device.name}")
    expected = by_scipy(x, prominence=1.5, min_distance=500)
    np.testing.assert_allclose(pd.read_csv("out.csv"), expected, atol=1e-9)


def test_dates_and_names(here):
    dates = pd.date_range("2024-01-01", periods=7, freq="h", name="time")
    pd.DataFrame({"a": [0, 2, 0, 0, 4, 0, 0], "b": [0, 0, 1, 0, 0, 0, 0]}, dates).to_csv("in.csv")
    ok("peaks in.csv -o out.csv --min-distance 3h")
    table = pd.read_csv("out.csv", parse_dates=["time"])
    assert list(table.series) == ["a", "a", "b"] and list(table.time) == list(dates[[1, 4, 2]])
    np.testing.assert_array_equal(table.interval, [np.nan, 3 * 3600, np.nan])
    np.testing.assert_array_equal(table.width, 3600)


def test_lengths_on_an_uneven_coordinate(here):
    times = [0, 1, 2, 3, 4, 50, 60, 70, 71]
    pd.DataFrame({"time (s)": times, "a": [0, 3, 0, 2, 0, 0, 1, 0, 0]}).to_csv(
        "in.csv", index=False
    )
    for options, expected in ("--min-distance 30s", [1, 60]), ("--width ,5s", [1, 3]):
        ok(f"peaks in.csv -o out.csv {options}")
        assert pd.read_csv("out.csv")["time (s)"].tolist() == expected


def test_equal_peaks_of_a_long_tone():
    x = np.tile(np.int16([0, 5, 9, 5]), 100_000)
    table = voxwave.peaks(x)
    np.testing.assert_array_equal(table["index"], np.arange(2, len(x), 4))
    np.testing.assert_array_equal(table["prominence"], [9] * 99_999 + [4])


def test_the_lines_of_a_spectrum(here):
    times = np.arange(4000) / 1000
    x = sum(
        size * np.sin(2 * np.pi * hertz * times) for hertz, size in ((50, 3), (53, 2), (120, 1))
    )
    voxwave.write("in.wav", voxwave.Array(np.float32(x / 9), "T", {"t": "1kHz"}))
    steps = do("fft --real --spectrum amplitude", "peaks --top 2 --min-distance 10Hz")
    ok(f"chain in.wav -o out.csv {steps}")
    table = pd.read_csv("out.csv")
    np.testing.assert_allclose(table.filter(like="frequency").squeeze(), [50, 120])
    np.testing.assert_allclose(table.height, [3 / 9, 1 / 9], rtol=1e-5)
    assert "abs" in refused(f"chain in.wav -o out.csv {do('fft', 'peaks')}")


def test_no_peaks():
    assert voxwave.peaks([1, 2, 3]).shape == voxwave.peaks(np.zeros(0)).shape == (0, 5)


@pytest.mark.gpu
@pytest.mark.huge
def test_a_peak_beyond_32_bits():
    import cupy

    if free_memory() < 40 * 2**30:
        pytest.skip("needs 40 GiB of memory")
    x = cupy.zeros(2**31 + 99, "u1")
    x[-50] = 8
    assert voxwave.peaks(x, height=1).data[:, :4].tolist() == [[2**31 + 49, 8, 8, 1]]

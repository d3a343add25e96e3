"""Signals as recorders and spreadsheets save them: late, backwards, rounded or by the month."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, signal

import voxwave
from engine_runs import small_blocks
from support import do, noise, ok, refused


def save(name, times, values, order=1, label="time (s)"):
    pd.DataFrame({label: times, "v": values})[::order].to_csv(name, index=False)


def result(command):
    ok(f"{command} -o out.csv --force --strict")
    return pd.read_csv("out.csv")


@pytest.mark.parametrize("op", ["otsu", "li", "triangle"])
def test_a_window_has_no_threshold(op):
    with pytest.raises(voxwave.VoxwaveError, match="--window"):
        voxwave.reduce(np.arange(5.0), op=op, window=3)


@pytest.mark.parametrize("frequency", ["MS", "ME"])
def test_windows_and_distances_in_months(here, frequency):
    dates = pd.date_range("1999-01-01", periods=60, freq=frequency)
    save("in.csv", dates, 1, label="date")
    for window, count in ("1yr", 12), ("12mo", 12), ("1mo", 1), ("0.5yr", 6):
        found = result(f"reduce in.csv --op count --window {window} --causal")
        assert found.v.tolist() == np.minimum(np.arange(1, 61), count).tolist()
    for distance, count in ("1yr", 5), ("12mo", 5), ("13mo", 3):
        save("in.csv", dates, (np.arange(60) % 12 == 3) * np.arange(60), label="date")
        assert len(result(f"peaks in.csv --min-distance {distance}")) == count


def test_months_of_daily_rows(here):
    dates = pd.date_range("2023-12-01", "2024-05-31")
    save("in.csv", dates, 1, label="date")
    starts = dates - pd.DateOffset(months=1)
    expected = np.arange(1, len(dates) + 1) - dates.searchsorted(starts, "right")
    assert result("reduce in.csv --op count --window 1mo --causal").v.tolist() == list(expected)
    save("in.csv", np.arange(9), 1)
    assert "only dates" in refused("reduce in.csv -o no.csv --op sum --window 1mo")


def test_local_days_across_a_change_of_the_clocks(here):
    dates = pd.date_range("2024-03-20", periods=30, tz="Europe/Berlin")
    save("in.csv", dates, (np.arange(30) % 7 == 1) * 1, label="date")
    assert result("reduce in.csv --op count --window 7d --causal").v.max() == 7
    assert len(result("peaks in.csv --min-distance 7d")) == 4


@pytest.mark.parametrize("window", ["3", "3d"])
@pytest.mark.parametrize("days", [range(9), [0, 1, 2, 5, 6, 9, 10, 11, 12]])
def test_a_causal_window_with_the_newest_row_first(device, here, days, window):
    series = pd.Series(noise(9, "f8"), pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"))
    save("in.csv", series.index, series.values, -1, "date")
    expected = series.rolling(3 if window == "3" else "3D", min_periods=1).sum()
    with small_blocks(3):
        found = result(f"reduce in.csv --op sum --window {window} --causal --device {device.name}")
    np.testing.assert_allclose(found.v[::-1], expected)


def test_a_window_along_a_spectrum(here):
    save("in.csv", np.arange(64) / 8, 1)
    steps = do("fft --real --spectrum amplitude", "reduce --op mean --window 1Hz")
    assert "0.125 apart" in refused(f"chain in.csv -o out.csv {steps}")


def test_rows_out_of_order(here):
    save("in.csv", [0, 2, 1, 3, 7, 8], [1, 2, 4, 1, 5, 0])
    for command in "peaks", "calc --expr integral(x)", "calc --expr gradient(x)":
        assert "out of order" in refused(f"{command} in.csv -o out.csv")
    save("in.csv", np.arange(16), np.cos(np.arange(16) * np.pi / 2))
    lines = result("chain in.csv " + do("fft --spectrum magnitude", "peaks --height 1"))
    assert lines.frequency.tolist() == [0.25, -0.25]


@pytest.mark.parametrize(("rate", "start"), [(360, 0), (256, 1.7e9), (512, 0.0004)])
def test_times_rounded_to_milliseconds(here, rate, start):
    x = noise(500, "f8")
    times = np.round(start + np.arange(500) / rate, 3)
    save("in.csv", times, x)
    expected = signal.sosfiltfilt(signal.butter(2, 40, fs=rate, output="sos"), x)
    np.testing.assert_allclose(result("filter in.csv --lowpass 40Hz --design butter:2").v, expected)
    np.testing.assert_allclose(result("fft in.csv --real").frequency, np.arange(251) * rate / 500)
    np.testing.assert_allclose(result("calc in.csv --expr gradient(x)").v, np.gradient(x, 1 / rate))
    save("in.csv", np.delete(times, 250), x[1:])
    assert "unevenly" in refused("fft in.csv -o no.csv")


@pytest.mark.parametrize("spectrum", ["csd", "coherence"])
def test_a_reference_by_default_and_by_its_times(device, here, spectrum):
    x, y = noise((2, 1000), "f8")
    times = np.arange(1000) / 100
    expected = getattr(signal, spectrum)(y, x, 100)[1].real
    save("in.csv", times, x)
    command = f"fft in.csv --reference other.csv --spectrum {spectrum} --device {device.name}"
    for order in 1, -1:
        save("other.csv", times, y, order)
        np.testing.assert_allclose(result(command).iloc[:, 1], expected, atol=1e-12)
    save("other.csv", times + 1, y)
    assert "other positions" in refused(f"{command} -o no.csv")


def test_a_pair_without_the_defaults():
    x, y = noise((2, 600), "f8")
    expected = signal.csd(y, x, window="boxcar", nperseg=64, detrend=False)[1]
    found = voxwave.fft(x, reference=y, spectrum="csd", frame=64, window="kaiser:0", trend="none")
    np.testing.assert_allclose(found, expected, atol=1e-12)
    with pytest.raises(voxwave.VoxwaveError, match="single frame"):
        voxwave.fft(x, reference=y, spectrum="coherence", frame=500)


@pytest.mark.parametrize("orders", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
@pytest.mark.parametrize("is_dated", [False, True])
def test_a_lag_goes_by_the_times(here, orders, is_dated):
    sound = noise(400) - 0.5
    times = np.arange(400) / 100
    if is_dated:
        times = pd.date_range("2024-01-01", periods=400, freq="10ms")
    save("late.csv", times[10:300], sound[:290], orders[0], "time" if is_dated else "time (s)")
    save("early.csv", times[100:], sound[100:], orders[1], "time" if is_dated else "time (s)")
    found = result("chain late.csv " + do("filter --kernel early.csv --lags", "peaks --top 1"))
    assert found["lag (s)"].tolist() == [0.1]


def test_sections_by_their_header(here):
    x = noise(100, "f8")
    np.save("in.npy", x)
    sections = signal.butter(4, 0.2, output="sos")
    named = pd.DataFrame(sections, columns=["b0", "b1", "b2", "a0", "a1", "a2"]).sort_index(axis=1)
    for table in named, pd.DataFrame(sections):
        for index in False, True:
            table.to_csv("sos.csv", index=index)
            ok("filter in.npy -o out.npy --sos sos.csv --force")
            np.testing.assert_allclose(np.load("out.npy"), signal.sosfiltfilt(sections, x))
    np.testing.assert_allclose(voxwave.filter(x, sos=named), signal.sosfiltfilt(sections, x))


@pytest.mark.parametrize(("window", "derivative"), [(101, 1), (10, 3), (10, 0)])
@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_savgol_on_an_offset(device, here, window, derivative, mode):
    x = (1e5 + np.sin(np.arange(400) / 30)).astype(np.float32)
    np.save("in.npy", x)
    theirs = mode.replace("reflect", "interp")
    expected = signal.savgol_filter(x - np.float64(1e5), window, 3, derivative, mode=theirs)
    with small_blocks(3):
        ok(
            f"smooth in.npy -o out.npy --savgol {window},3 --derivative {derivative} "
            f"--mode {mode} --device {device.name}"
        )
    found = np.load("out.npy")
    assert found.dtype == np.float32
    level, error = (0, 1e-8) if derivative else (1e5, 0.04)
    np.testing.assert_allclose(found, expected + level, 0, error)


def test_a_gaussian_slope_on_an_offset(device):
    x = (1e5 + np.sin(np.arange(400) / 30)).astype(np.float32)
    found = device.run(voxwave.smooth, x, sigma=5, derivative=1, kernel="sampled")
    expected = ndimage.gaussian_filter1d(x.astype(float), 5, order=1)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, 0, 1e-7)


def test_an_even_savgol_window():
    x = noise(40, "f8")
    np.testing.assert_allclose(voxwave.smooth(x, savgol="6,2"), signal.savgol_filter(x, 6, 2))


def test_joining_across_midnight(here):
    Path("a.csv").write_text("time,a\n23:58:00,1\n23:59:00,2\n00:00:00,3\n00:01:00,4\n")
    Path("b.csv").write_text("time,b\n00:00:00,3\n00:01:00,4\n")
    for inputs in "a.csv b.csv", "b.csv a.csv":
        both = result(f"interp {inputs} --step 1min --join")
        np.testing.assert_array_equal(both[["a", "b"]].T, [[1, 2, 3, 4], [np.nan, np.nan, 3, 4]])
    Path("b.csv").write_text("time,b\n00:05:00,3\n00:06:00,4\n")
    assert "midnight" in refused("interp a.csv b.csv --step 1min --join -o no.csv")


@pytest.mark.parametrize("options", ["--step 100Hz", "--step 10ms --method sinc"])
def test_joining_lowers_a_rate_without_aliasing(here, options):
    for name, start in ("a", 0), ("b", 0.0043):
        times = start + np.arange(2000) / 1000
        save(f"{name}.csv", times, np.sin(40 * np.pi * times) + np.sin(660 * np.pi * times))
    both = result(f"interp a.csv b.csv {options} --join").to_numpy()[40:-40]
    for column in both.T[1:]:
        np.testing.assert_allclose(column, np.sin(40 * np.pi * both[:, 0]), atol=2e-3)

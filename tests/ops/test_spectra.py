"""Calibrated, averaged and inverted spectra, against SciPy and formulas."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy import signal

import voxwave
from engine_runs import fft_with, run
from support import call_here, noise, shell
from voxwave import Array, ParameterError, Table

PSD = {"real": True, "window": "hann", "detrend": True, "spectrum": "psd", "average": "mean"}


def succeeds(line):
    status, messages = call_here(line)
    assert status == 0, messages
    return messages


@pytest.mark.parametrize("frame", [255, 512, 1024, 2048, 4096])
@pytest.mark.parametrize(("axis", "dtype"), [(0, "i2"), (1, "f4")])
def test_welch(device, frame, axis, dtype):
    x = np.moveaxis(noise((3, 150_001), dtype), 1, axis).copy()
    result = device.run(
        voxwave.fft, x, axes=axis, frame=frame, hop=frame - frame // 2, rate=100, **PSD
    )
    np.testing.assert_allclose(
        result, signal.welch(x.astype("f8"), 100, nperseg=frame, axis=axis)[1], rtol=2e-5
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"average": "median"}, {"average": "median"}),
        ({"trend": "linear"}, {"detrend": "linear"}),
        ({"window": "flattop", "detrend": False}, {"window": "flattop", "detrend": False}),
        ({"window": "kaiser:8.6", "n": 301}, {"window": ("kaiser", 8.6), "nfft": 301}),
        ({"real": False}, {"return_onesided": False}),
    ],
)
def test_welch_in_blocks_and_with_options(device, here, ours, theirs):
    x = noise((2, 30_000), "f8") + np.arange(30_000) / 500
    options, expected = (
        {**PSD, "axes": 1, "frame": 256, **ours},
        signal.welch(x, nperseg=256, **theirs)[1],
    )
    for result in (
        device.run(voxwave.fft, x, **options),
        run(x, [fft_with(**options)], device, memory=2**20)[0],
    ):
        np.testing.assert_allclose(result, expected, rtol=1e-8)


@pytest.mark.parametrize("average", ["mean", "median"])
def test_frames_with_nan_are_left_out_and_counted(device, here, average):
    x = noise(512 * 41)
    x[[0, 512 * 7 + 3]] = np.nan, np.inf
    with warnings.catch_warnings(action="ignore"):
        frames = signal.spectrogram(
            np.where(np.isfinite(x), x, np.nan), window="hann", nperseg=1024, noverlap=512
        )[2]
    result, record = run(x, [fft_with(frame=1024, **PSD | {"average": average})], device)
    assert record.warnings[0].startswith("3 of 40 frames")
    bias = 1 if average == "mean" else sum((-1) ** n / (n + 1) for n in range(37))
    np.testing.assert_allclose(result, getattr(np, f"nan{average}")(frames, 1) / bias, rtol=1e-4)


@pytest.mark.parametrize("window", [None, "hann", "flattop", "kaiser:12"])
def test_a_sine_reads_its_amplitude(device, window):
    x = 2 * np.sin(2 * np.pi * 40 * np.arange(1000) / 1000) + 0.5
    result = device.run(voxwave.fft, x, real=True, window=window, spectrum="amplitude")
    np.testing.assert_allclose(result[[0, 40]], [0.5, 2], rtol=1e-4)


def test_an_images_density_adds_up_to_its_power(device):
    x = noise((30, 41), "f8")
    density = device.run(voxwave.fft, x, real=True, spectrum="psd", spacing="y=2um,x=0.5um")
    assert density.sum() / (30 * 2) / (41 * 0.5) == pytest.approx((x**2).mean())


def test_cycles_a_day(here):
    hours = np.arange(24 * 20)
    table = Table(
        {"date": np.datetime64("2024-01-01T00") + hours, "level": np.sin(hours * np.pi / 6)}
    )
    density = voxwave.fft(table, real=True, spectrum="psd", frequency_unit="d")
    assert density.coordinate_name == "frequency (1/d)"
    expected = signal.periodogram(table.data, 24, detrend=False)
    np.testing.assert_allclose([density.coordinate, density.data], expected, atol=1e-12)
    voxwave.write("f.csv", voxwave.fft(table, real=True, frequency_unit="d"))
    back = voxwave.fft(voxwave.read("f.csv"), real=True, inverse=True, n=len(hours))
    assert back.coordinate_name == "time (d)"
    np.testing.assert_allclose(back.coordinate, hours / 24)


def test_a_sound_gives_a_table_and_a_picture(here):
    voxwave.write("a.wav", Array(x := noise((9000, 2)) - 0.5, "TC", {"t": "8kHz"}))
    succeeds(
        "fft a.wav -o p.csv --real --frame 1024 --window hann --detrend --spectrum psd --average "
        "mean --preview p.png"
    )
    table, (frequencies, density) = (
        voxwave.read("p.csv"),
        signal.welch(x, 8000, nperseg=1024, axis=0),
    )
    np.testing.assert_allclose(table.coordinate, frequencies)
    np.testing.assert_allclose(table.data, density, rtol=1e-4)


@pytest.mark.parametrize("axes", ["X", "CX"])
def test_a_profile_gets_its_frequencies(here, axes):
    voxwave.write("x.tif", Array(x := noise((3, 64)[-len(axes) :], "f8"), axes, {"x": "0.5um"}))
    succeeds("fft x.tif -o f.csv --real --spectrum magnitude")
    table = voxwave.read("f.csv")
    np.testing.assert_allclose(table.coordinate, np.fft.rfftfreq(64, 0.5))
    np.testing.assert_allclose(table.data, abs(np.fft.rfft(x)).T)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("name", ["s.tif", "s.zarr", "s.npy", "s.csv"])
def test_a_spectrogram_is_inverted(device, here, name, channels):
    if (name, channels) == ("s.csv", 2):
        pytest.skip("a table holds the spectrogram of one series")
    x = (noise((20_000, channels)) - 0.5).squeeze()
    voxwave.write("a.wav", Array(x, "TC"[: x.ndim], {"t": "44.1kHz"}))
    frames, run_on = "--frame 256 --hop 100 --window hann", f"--device {device.name} --memory 1M"
    succeeds(f"fft a.wav -o {name} --real {frames}")
    succeeds(f"calc {name} -o half_{name} --expr 'x / 2'")
    given = "" if name in ("s.tif", "s.zarr") else f"{frames} --rate 44100"
    succeeds(f"fft half_{name} -o b.wav --inverse {given} {run_on} --preview b.png")
    back = voxwave.read("b.wav")
    assert (len(back), back.spacing["t"].value) == (19956, 1 / 44100)
    np.testing.assert_allclose(back.data[64:-64], x[64 : len(back) - 64] / 2, atol=1e-5)
    assert abs(back.data).max() < 0.26
    if name == "s.csv":
        assert "--frame" in call_here("fft s.csv -o c.wav --inverse")[1]


def test_a_denoiser_in_a_chain_and_in_pipes(here):
    tone = 0.5 * np.sin(np.arange(16_000) * 0.3)
    voxwave.write(
        "a.wav", Array((tone + (noise(16_000) - 0.5) / 10).astype("f4"), "T", {"t": "8kHz"})
    )
    succeeds(
        "chain a.wav -o b.wav --do 'fft --real --frame 32ms --window hann' "
        """--do 'calc --expr "where(abs(x) > 1, x, 0)"' --do 'fft --inverse'"""
    )
    assert np.std((voxwave.read("b.wav").data - tone)[256:-256]) < 0.01
    shell(
        "voxwave fft a.wav --real --frame 32ms --window hann --format tiff | voxwave calc - "
        "--expr 'where(abs(x) > 1, x, 0)' | voxwave fft - --inverse -o c.wav"
    )
    np.testing.assert_allclose(voxwave.read("c.wav").data, voxwave.read("b.wav").data, atol=1e-6)


def test_frames_that_lose_samples_are_not_inverted():
    with pytest.raises(ParameterError, match="shorter --hop"):
        voxwave.fft(noise((9, 33), "c8"), inverse=True, frame=64, hop=64, window="hann")


def test_rings(device, here):
    x = noise((2, 48, 64), "f8")
    image = Array(device.put(x), "CYX", {"y": "0.5um", "x": "0.25um"})
    table = voxwave.fft(image, radial=True, spectrum="power")
    rings = np.rint(np.hypot(np.fft.fftfreq(48, 0.5)[:, None], np.fft.fftfreq(64, 0.25)) * 24)
    expected = [(abs(np.fft.fft2(x)) ** 2)[:, rings == ring].mean(1) for ring in range(25)]
    np.testing.assert_allclose(table.coordinate, np.arange(25) / 24)
    np.testing.assert_allclose(table.data, expected, rtol=1e-9)
    voxwave.write("x.tif", image)
    succeeds(
        f"fft x.tif -o r.csv --radial --real --spectrum db --device {device.name} --preview r.png"
    )
    assert Path("r.csv").read_text().startswith("frequency (1/um),c0,c1\n")
    np.testing.assert_allclose(voxwave.read("r.csv").data, 10 * np.log10(expected))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"real": True, "window": "hann", "detrend": True, "spectrum": "amplitude"},
        {"real": True, "inverse": True, "n": 127, "shift": True},
    ],
)
def test_axes_that_do_not_fit_together(device, here, options):
    x = noise((40, 60, 64), "c8" if options.get("inverse") else "f4")
    result, expected = (
        run(x, [fft_with(**options)], device, memory=2**17)[0],
        voxwave.fft(x, **options),
    )
    np.testing.assert_allclose(result, expected, atol=2e-6 * abs(expected).max())
    if not options:
        np.testing.assert_allclose(result, np.fft.fftn(x.astype("f8")), atol=2e-6 * x.sum())

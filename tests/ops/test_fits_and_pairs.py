"""smooth --savgol, median --nan, fft --reference and filter --lags, against SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, signal

import voxwave
from engine_runs import small_blocks
from support import do, noise, ok, refused


@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_savgol(device, here, derivative):
    x = noise((60, 2), "f8")
    expected = signal.savgol_filter(x, 11, 3, derivative, axis=0)
    result = device.run(voxwave.smooth, x, savgol=(11, 3), derivative=derivative, layout="TC")
    np.testing.assert_allclose(result, expected, atol=1e-12)
    np.save("in.npy", x)
    with small_blocks(40):
        ok(
            f"smooth in.npy -o out.npy --savgol 5.5s,3 --derivative {derivative} --layout TC "
            f"--spacing t=0.5s --device {device.name}"
        )
    np.testing.assert_allclose(np.load("out.npy"), expected * 2**derivative, atol=1e-12)


def test_savgol_on_an_image_and_with_a_mode():
    x = noise((20, 30), "u1")
    expected = signal.savgol_filter(signal.savgol_filter(x / 1, 5, 2, axis=0), 5, 2, axis=1)
    np.testing.assert_allclose(voxwave.smooth(x, savgol="5,2"), expected, atol=1e-3)
    expected = signal.savgol_filter(x[0] / 1, 7, 2, mode="mirror")
    np.testing.assert_allclose(
        voxwave.smooth(x[0], savgol="7,2", mode="mirror"), expected, atol=1e-3
    )
    for fit in "4.5,2", "5,5", "5", "99,2":
        with pytest.raises(voxwave.VoxwaveError, match="window"):
            voxwave.smooth(x, savgol=fit)


def test_a_median_around_gaps(device):
    x = noise((20, 30))
    x[noise(x.shape, seed=1) < 0.1] = np.nan
    expected = ndimage.generic_filter(x, np.nanmedian, 3)
    np.testing.assert_allclose(device.run(voxwave.median, x, 3, nan="fill"), expected, rtol=1e-6)
    result = device.run(voxwave.median, x, 3, nan="ignore")
    np.testing.assert_allclose(result, expected + 0 * x, rtol=1e-6)


@pytest.mark.parametrize("spectrum", ["csd", "coherence", "transfer"])
def test_spectra_of_a_pair(device, here, spectrum):
    x = noise((3000, 2), "f8")
    x[3:, 0] += x[:-3, 1]
    pair = x[:, 1:], x, 100
    frequencies, csd = signal.csd(*pair, nperseg=64, axis=0)
    expected = {
        "csd": csd,
        "coherence": signal.coherence(*pair, nperseg=64, axis=0)[1],
        "transfer": csd / signal.welch(x[:, 1:], 100, nperseg=64, axis=0)[1],
    }[spectrum]
    options = {"real": True, "frame": 64, "window": "hann", "detrend": True, "spectrum": spectrum}
    for reference in 1, device.put(x[:, 1].copy()):
        result = device.run(voxwave.fft, x, layout="TC", rate=100, reference=reference, **options)
        np.testing.assert_allclose(result, expected, atol=1e-12)
    table = pd.DataFrame(x, pd.Index(np.arange(3000) / 100, name="time (s)"), ["out", "drive"])
    table.to_csv("in.csv")
    table.drive.to_csv("drive.csv")
    for reference in "drive", "drive.csv":
        with small_blocks(8):
            ok(
                f"fft in.csv -o out.csv --reference {reference} --spectrum {spectrum} --real "
                f"--frame 64 --window hann --detrend --device {device.name}"
            )
        result = pd.read_csv("out.csv")
        np.testing.assert_allclose(result.frequency, frequencies)
        np.testing.assert_allclose(result.iloc[:, 1], expected[:, 0].real, atol=1e-12)
    assert "--reference" in refused(f"fft in.csv -o out.csv --spectrum {spectrum} --frame 64", 2)


@pytest.mark.parametrize("taps", [300, 301, 900])
def test_lags(device, here, taps):
    sound = noise(2000) - 0.5
    late, early = sound[:700], sound[25 : 25 + taps]
    result = device.run(voxwave.filter, late, kernel=early, lags=True)
    np.testing.assert_allclose(result, signal.correlate(late, early), atol=1e-4)
    for name, values in ("late", late), ("early", early):
        voxwave.write(f"{name}.wav", voxwave.Array(values, "T", {"t": "1kHz"}))
    steps = do("filter --kernel early.wav --correlate --lags", "peaks --top 1")
    with small_blocks(5):
        ok(f"chain late.wav -o delay.csv {steps} --device {device.name}")
    assert pd.read_csv("delay.csv")["lag (s)"].tolist() == [0.025]

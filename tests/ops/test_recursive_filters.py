"""filter --design, --notch and --sos, against SciPy."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import voxwave
from engine_runs import small_blocks
from support import CPU, noise, ok, refused

BAND = signal.butter(2, [0.02, 0.2], "bandpass", output="sos")
both_phases = pytest.mark.parametrize("causal", [True, False])


def by_scipy(x, sos, axis, causal):
    """Filter each stretch between gaps on its own."""
    padding = 3 * (2 * len(sos) + 1 - min((sos[:, 2] == 0).sum(), (sos[:, 5] == 0).sum()))

    def on_line(line):
        result = np.full(line.shape, np.nan)
        for part in np.ma.clump_unmasked(np.ma.masked_invalid(line)):
            values = line[part]
            if causal:
                result[part] = signal.sosfilt(sos, values)
            else:
                result[part] = signal.sosfiltfilt(sos, values, padlen=min(padding, len(values) - 1))
        return result

    return np.apply_along_axis(on_line, axis, x.astype(float))


def with_gaps(shape, share, seed=0):
    x = noise(shape, seed=seed) + 1
    x[noise(shape, seed=seed + 1) < share] = np.nan
    return x


def check(device, x, axis, causal):
    with warnings.catch_warnings(action="ignore"):
        result = device.run(voxwave.filter, x, sos=BAND, axis=axis, causal=causal)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, by_scipy(x, BAND, axis, causal), rtol=0, atol=1e-6)


@both_phases
@pytest.mark.parametrize(
    ("shape", "axis"), [((2, 70_001), 1), ((2, 1500, 3), 1), ((700, 37), 0), ((40, 9), 1)]
)
def test_lines_in_any_layout_with_and_without_gaps(device, shape, axis, causal):
    check(device, with_gaps(shape, 0), axis, causal)
    x = with_gaps(shape, 0.002)
    # Gaps at the ends of the signal and of the GPU's chunks, and around a lone sample.
    places = [0, 4, 6, 255, 512, shape[axis] - 1]
    np.moveaxis(x, axis, 0)[[at for at in places if at < shape[axis]], 0] = np.inf
    check(device, x, axis, causal)


@pytest.mark.parametrize("order", [1, 4, 5])
def test_the_compiled_loop(monkeypatch, order):
    monkeypatch.setattr("voxwave.ops.shared.recursion.cpu.WORTH_COMPILING", 0)
    x = noise((50_000, 5), "f8")
    sos = signal.butter(order, [0.02, 0.2], "bandpass", output="sos")
    expected = signal.sosfiltfilt(sos, x, 0)
    np.testing.assert_allclose(voxwave.filter(x, sos=sos, axis=0), expected, rtol=0, atol=1e-13)
    check(CPU, with_gaps((900, 3), 0.01), 0, False)


@given(st.integers(1, 90), st.sampled_from([0, 0.05, 0.5, 1]), st.booleans(), st.integers(0, 99))
def test_short_signals(length, share, causal, seed):
    check(CPU, with_gaps((length, 2), share, seed), 0, causal)


@both_phases
@pytest.mark.parametrize("share", [0, 0.01])
@pytest.mark.parametrize("blocks", [7, 150])
def test_blocks_that_cut_the_axis(device, here, monkeypatch, causal, share, blocks):
    x = with_gaps((900, 3), share)
    np.save("in.npy", x)
    np.savetxt("sos.csv", BAND, delimiter=",")
    monkeypatch.setattr("voxwave.ops.shared.recursion.bound.has_whole_lines", lambda *_: False)
    with small_blocks(blocks if device == CPU else 7) as numbers:
        said = ok(
            f"filter in.npy -o out.npy --sos sos.csv --axis 0 --device {device.name} "
            + "--causal" * causal
        )
    assert max(numbers) >= 7
    assert (f"{np.isnan(x).sum()} of the input's samples" in said) == bool(share)
    np.testing.assert_allclose(np.load("out.npy"), by_scipy(x, BAND, 0, causal), rtol=0, atol=1e-6)


@both_phases
def test_a_very_low_edge_on_float32(device, causal):
    x = noise(200_000) + 100
    sos = signal.butter(4, 2e-4, "highpass", output="sos")
    result = device.run(voxwave.filter, x, highpass=1e-4, design="butter:4", causal=causal)
    expected = by_scipy(x, sos, 0, causal)
    np.testing.assert_allclose(result, expected, rtol=2e-7, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "sos"),
    [
        ({"lowpass": "40Hz", "design": "butter:3"}, signal.butter(3, 0.16, output="sos")),
        (
            {"highpass": "5Hz", "design": "cheby1:4:0.5"},
            signal.cheby1(4, 0.5, 0.02, "highpass", output="sos"),
        ),
        (
            {"bandpass": "40Hz,5Hz", "design": "bessel:3"},
            signal.bessel(3, [0.02, 0.16], "bandpass", output="sos"),
        ),
        (
            {"bandstop": "45Hz,55Hz", "design": "ellip:3:1:60"},
            signal.ellip(3, 1, 60, [0.18, 0.22], "bandstop", output="sos"),
        ),
        ({"notch": "50Hz", "quality": 20}, np.concatenate(signal.iirnotch(50, 20, 500))[None]),
        ({"sos": 2 * BAND}, BAND),
    ],
)
def test_designs(options, sos):
    x = noise((2000, 2), "c16")
    result = voxwave.filter(x, layout="TC", spacing={"t": "500Hz"}, **options)
    np.testing.assert_allclose(result, signal.sosfiltfilt(sos, x, axis=0), rtol=0, atol=1e-11)


def test_a_transition_for_each_edge():
    impulse = np.eye(1, 8001, 4000)[0]
    taps = voxwave.filter(impulse, bandpass=(0.01, 0.3), transition=(0.004, 0.1))
    gain = abs(np.fft.rfft(taps, 10_000))
    assert gain[:81].max() < 1e-4 and gain[3500:].max() < 1e-4
    np.testing.assert_allclose(gain[120:2501], 1, atol=1e-3)
    assert 0.6 < gain[2900] < 0.9


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--lowpass 0.1 --design butter", "butter:N"),
        ("--lowpass 0.1 --design ellip:4:60:1", "STOP is the larger"),
        ("--lowpass 0.1 --causal", "--design"),
        ("--lowpass 0.1 --design butter:4 --mode wrap", "--mode"),
        ("--lowpass 0.1 --transition 0.1,0.2", "one for each edge"),
        ("--lowpass 0.1 --quality 3", "--notch"),
        ("--sos in.npy", "rows of b0"),
    ],
)
def test_refusals(here, options, words):
    np.save("in.npy", noise(99))
    assert words in refused(f"filter in.npy -o out.npy {options}", 2)


def test_an_unstable_filter_is_refused():
    with pytest.raises(voxwave.ParameterError, match="unstable"):
        voxwave.filter(noise(99), sos=[1, 0, 0, 1, -2.1, 1])
    summed = voxwave.filter([1.0, 2, 3], sos=[1, 0, 0, 1, -1, 0], causal=True)
    assert summed.tolist() == [1, 3, 6]

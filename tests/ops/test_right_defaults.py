"""With no option given, an operation is right, or stops and names an option that then works."""

import re

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

import voxwave
from support import CPU, SCIPY_MODES, noise, ok, records, refused

pytestmark = pytest.mark.usefixtures("here")


def hat(x, op, size, **options):
    wide = x.astype(float)
    if op == "tophat":
        return wide - ndimage.grey_opening(wide, size, **options)
    return ndimage.grey_closing(wide, size, **options) - wide


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "uint8", "bool"])
@pytest.mark.parametrize("op", ["tophat", "blackhat"])
@pytest.mark.parametrize("mode", ["reflect", "constant"])
def test_a_hat_never_wraps(device, dtype, op, mode):
    x = noise((9, 11), dtype)
    result = device.run(voxwave.morph, x, op, 3, mode=mode)
    expected = hat(x, op, 3, mode=mode)
    np.testing.assert_array_equal(result, expected > 0 if dtype == "bool" else expected)


@given(
    st.sampled_from(["tophat", "blackhat"]),
    st.integers(1, 9),
    st.sampled_from(SCIPY_MODES),
    st.sampled_from([0, 100, 127]),
)
def test_a_hat_of_any_size_is_the_true_difference(op, size, mode, cval):
    x = noise(12, "int8", size)
    result = CPU.run(voxwave.morph, x, op, size, mode=mode, cval=cval)
    np.testing.assert_array_equal(result, hat(x, op, size, mode=mode, cval=cval))


@pytest.mark.parametrize("grid", ["--step 8kHz", "--step 0.125ms", "--step t=8kHz", "--step 6"])
def test_a_lowered_sound_does_not_alias(grid):
    times = np.arange(9600) / 48000
    tones = np.sin(2 * np.pi * 7000 * times) / 2 + np.sin(2 * np.pi * 500 * times) / 4
    scipy.io.wavfile.write("tones.wav", 48000, tones.astype(np.float32))
    ok(f"interp tones.wav -o low.npy {grid} --strict")
    expected = np.sin(2 * np.pi * 500 * times[::6]) / 4
    np.testing.assert_allclose(np.load("low.npy")[50:-50], expected[50:-50], atol=1e-3)


@pytest.mark.parametrize("options", ["", "--nan fill"])
def test_a_table_with_a_gap_is_lowered_to_a_rate_without_aliasing(options):
    times = np.delete(np.arange(3001) / 1000, 2900)
    rows = np.stack([times, np.sin(2 * np.pi * 90 * times)], axis=1)
    np.savetxt("log.csv", rows, "%.6f", ",", header="time (s),a", comments="")
    ok(f"interp log.csv -o low.csv --step 100Hz --strict {options}")
    low = np.loadtxt("low.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(low[:, 0], np.arange(301) / 100, atol=1e-9)
    assert abs(low[40:250, 1]).max() < 1e-3


def test_a_given_method_and_a_plain_step_still_pick_samples():
    x = voxwave.Array(noise(60, "float64"), "T", "1kHz")
    np.testing.assert_array_equal(voxwave.interp(None, x.data, step=3), x.data[::3])
    with pytest.warns(voxwave.VoxwaveWarning, match="alias"):
        picked = voxwave.interp(None, x, step="250Hz", method="linear")
    np.testing.assert_array_equal(picked, x.data[::4])


@pytest.mark.parametrize(
    "job", ["fft --real", "filter --lowpass 0.1", "smooth --sigma 2s", "median --size 3s"]
)
def test_uneven_rows_are_refused_and_both_remedies_work(job):
    times = np.delete(np.arange(900.0), [7, 8, 9])
    rows = np.stack([times, np.cos(times)], axis=1)
    np.savetxt("gap.csv", rows, "%g", ",", header="time (s),a", comments="")
    command, options = job.split(" ", 1)
    message = refused(f"{command} gap.csv -o out.csv {options}")
    resample, spacing = re.search(r"(interp --step \S+),.*(--spacing \S+)", message).groups()
    ok(f"chain gap.csv -o out.csv --do '{resample}' --do '{job}' --strict")
    ok(f"{command} gap.csv -o out.csv {options} {spacing} --strict")


@pytest.mark.parametrize("shape", [(8, 1), (1, 8), (1, 8, 1)])
def test_an_axis_of_one_sample_is_no_signal_axis(shape):
    x = 2 * np.cos(2 * np.pi * np.arange(8) / 8)
    scipy.io.savemat("column.mat", {"x": x.reshape(shape)})
    ok("fft column.mat -o out.npy --real --spectrum amplitude")
    np.testing.assert_allclose(np.load("out.npy").ravel(), [0, 2, 0, 0, 0], atol=1e-12)
    ok("smooth column.mat -o out.npy --sigma 1 --mode constant")
    expected = ndimage.gaussian_filter1d(x, 1, mode="constant")
    np.testing.assert_allclose(np.load("out.npy").ravel(), expected, atol=1e-12)
    ok("interp column.mat -o out.npy --num 15")
    np.testing.assert_allclose(np.load("out.npy").ravel()[::2], x, atol=1e-12)


@pytest.mark.parametrize("frame", [999, 1000, 7])
def test_the_default_hop_is_scipys(device, frame):
    x = noise(20000, "float64")
    options = {"frame": frame, "window": "hann", "spectrum": "psd", "average": "mean"}
    result = device.run(voxwave.fft, x, real=True, **options)
    np.testing.assert_allclose(result, signal.welch(x, nperseg=frame, detrend=False)[1], 1e-9)


@pytest.mark.parametrize(
    "job", ["smooth --sigma 1", "median --size 3", "log --sigma 1", "fft", "label"]
)
def test_what_may_be_colours_is_not_mixed_unasked(job):
    np.save("picture.npy", noise((12, 14, 3), "uint8"))
    command, _, options = job.partition(" ")
    message = refused(f"{command} picture.npy -o out.npy {options}")
    for remedy in re.search(r"(--layout \w+).*(--axes \S+)", message).groups():
        ok(f"{command} picture.npy -o out.npy {options} {remedy} --strict")


def test_a_bare_array_is_filtered_as_scipy_does():
    x = noise((12, 14, 3), "float64")
    np.testing.assert_allclose(voxwave.smooth(x, 1), ndimage.gaussian_filter(x, 1), atol=1e-12)


@pytest.mark.parametrize("options", ["", "--normalize"])
def test_a_tolerance_that_is_missed_writes_nothing(here, options):
    np.save("A.npy", np.diag([1.0, -1.0]))
    assert "--iterations" in refused(f"spmv A.npy --ones -o x.npy --tolerance 1e-6 {options}")
    assert not (here / "x.npy").exists()
    with pytest.raises(voxwave.ConvergenceError):
        voxwave.spmv(np.diag([1.0, -1.0]), np.ones(2), tolerance=1e-6, normalize=bool(options))


@pytest.mark.parametrize(("second", "eigenvalue"), [(-1, None), (0.5, pytest.approx(1))])
def test_only_a_settled_quotient_is_an_eigenvalue(second, eigenvalue):
    np.save("A.npy", np.diag([1.0, second]))
    said = ok("spmv A.npy --ones -o x.npy --normalize --iterations 500 --timings t.json")
    assert "residual" in said
    assert ("eigenvalue" in said) == (eigenvalue is not None)
    assert records("t.json")[0]["eigenvalue"] == eigenvalue


def test_the_sign_of_a_zero_is_not_taken_from_an_earlier_call(device):
    x = device.put(np.full(8, -1, np.float32))
    knots, outside = device.put(np.arange(8.0)), device.put(np.array([9.0]))
    for zero in -0.0, 0.0, -0.0, 0.0:
        dilated = voxwave.morph(x, "dilate", 3, mode="constant", cval=zero)
        filled = voxwave.interp(knots, x, outside, extrapolation=zero)
        assert np.signbit(device.get(dilated)[0]) == np.signbit(zero)
        assert np.signbit(device.get(filled)[0]) == np.signbit(zero)


def test_a_radial_spectrum_takes_no_type_as_in_the_command():
    with pytest.raises(voxwave.ParameterError, match="table"):
        voxwave.fft(noise((8, 8)), radial=True, dtype="uint8")


def test_the_product_of_a_table_is_a_table():
    table = voxwave.Table({"a": [1.0, 2.0], "b": [3.0, 4.0]}, coordinate="none")
    product = voxwave.spmv(np.diag([2.0, 3.0]), table)
    assert product.names == ("a", "b")
    np.testing.assert_array_equal(product["b"], [6, 12])


def test_stacks_that_differ_only_in_a_label_are_not_crossed():
    stack, channels = (voxwave.Array(noise((3, 5, 6)), axes) for axes in ("ZYX", "CYX"))
    with pytest.raises(voxwave.ShapeError, match="--layout"):
        voxwave.calc(stack, "x - other", other=channels)

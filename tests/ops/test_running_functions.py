"""calc's functions along an axis, against NumPy, SciPy and pandas."""

import numpy as np
import pytest
from scipy import integrate, signal

import voxwave
from engine_runs import small_blocks
from support import noise, ok, refused

#: For time along the first axis, in steps of half a second.
EXPECTED = {
    "cumsum(x)": lambda x: np.cumsum(x, 0),
    "integral(x - mean(x))": lambda x: integrate.cumulative_trapezoid(
        x - x.mean(0), dx=0.5, axis=0, initial=0
    ),
    "gradient(x)": lambda x: np.gradient(x, 0.5, axis=0),
    "abs(hilbert(x))": lambda x: abs(signal.hilbert(x, axis=0)),
    "unwrap(9*x)": lambda x: np.unwrap(9 * x, axis=0),
    "x*position('t')": lambda x: x * np.arange(len(x))[:, None] / 2,
    "cumsum(x,'c')/max(cumsum(x))": lambda x: np.cumsum(x, 1) / x.sum(0),
}


@pytest.mark.parametrize("expr", EXPECTED)
def test_whole_and_in_blocks(device, here, monkeypatch, expr):
    x = noise((1000 + len(expr), 3), "f8")
    expected = EXPECTED[expr](x)
    result = device.run(voxwave.calc, x, expr, layout="TC", spacing={"t": "0.5s"})
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-10)
    np.save("in.npy", x)
    monkeypatch.setattr("voxwave.ops.shared.recursion.bound.has_whole_lines", lambda *_: False)
    with small_blocks(9):
        ok(
            f'calc in.npy -o out.npy --layout TC --spacing t=0.5s --expr "{expr}" '
            f"--device {device.name}"
        )
    np.testing.assert_allclose(np.load("out.npy"), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize(("shape", "axis"), [((2, 70_001), 1), ((3, 300), 1), ((5000, 33), 0)])
def test_a_sum_is_kept_in_float64(device, shape, axis):
    x = noise(shape) + 1000
    result = device.run(voxwave.calc, x, f"cumsum(x, {axis})")
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, np.cumsum(x, axis, float), rtol=1e-7)
    x[1, 7] = np.nan
    result = device.run(voxwave.calc, x, f"cumsum(x, {axis})", nan="ignore")
    np.testing.assert_allclose(result, np.nancumsum(x, axis, float) + 0 * x, rtol=1e-7)


def test_an_uneven_coordinate(device, here):
    times = 3 + np.cumsum(noise(50, "f8") + 0.1)
    values = noise(50, "f8", 1)
    np.savetxt("in.csv", np.c_[times, values], delimiter=",", header="time (s),v", comments="")
    for expr, expected in {
        "integral(x)": integrate.cumulative_trapezoid(values, times, initial=0),
        "gradient(x)": np.gradient(values, times),
        "position()": times,
    }.items():
        ok(f"calc in.csv -o out.csv --expr {expr} --device {device.name}")
        result = np.loadtxt("out.csv", delimiter=",", skiprows=1)
        np.testing.assert_allclose(result, np.c_[times, expected], atol=1e-12)
    assert "unevenly" in refused("calc in.csv -o out.csv --expr abs(hilbert(x))")


def test_gaps(device):
    x = np.array([1, 3, np.nan, 5, 7.0])
    with pytest.warns(voxwave.VoxwaveWarning, match="--nan ignore"):
        assert np.isnan(voxwave.calc(x, "integral(x)")[2:]).all()
    result = device.run(voxwave.calc, x, "integral(x)", nan="ignore")
    np.testing.assert_array_equal(result, [0, 2, np.nan, 2, 8])


def test_an_image_needs_its_axis_named():
    with pytest.raises(voxwave.ShapeError, match="last argument"):
        voxwave.calc(noise((5, 6)), "cumsum(x)")


def test_complex_and_whole_numbers(device):
    for x in noise(2500, "c8"), noise(2500, "u1"):
        result = device.run(voxwave.calc, x, "gradient(x)")
        np.testing.assert_allclose(result, np.gradient(x), atol=1e-6)


def test_the_compiled_sum(monkeypatch):
    monkeypatch.setattr("voxwave.ops.shared.recursion.cpu.WORTH_COMPILING", 0)
    x = noise((3, 40_000, 2))
    x[1, 7] = np.nan
    result = voxwave.calc(x, "cumsum(x, 1)", nan="ignore")
    np.testing.assert_allclose(result, np.nancumsum(x, 1, float) + 0 * x, rtol=1e-7)


@pytest.mark.gpu
@pytest.mark.huge
def test_running_along_more_than_2_to_the_31_samples():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 24 * 2**30:
        pytest.skip("needs 24 GiB of GPU memory")
    x = cupy.zeros(2**31 + 99, "f4")
    x[-50] = 8
    tail = x[-200:].get()
    sos = signal.butter(2, [0.2, 0.4], "bandpass", output="sos")
    for function, expected in (
        (lambda: voxwave.calc(x, "cumsum(x)"), np.cumsum(tail)),
        (lambda: voxwave.calc(x, "gradient(x)"), np.gradient(tail)),
        (lambda: voxwave.filter(x, sos=sos), signal.sosfiltfilt(sos, tail)),
        (lambda: voxwave.reduce(x, "sum", window=31), np.convolve(tail, np.ones(31), "same")),
    ):
        np.testing.assert_allclose(function()[-200:].get(), expected, atol=1e-6)
        cupy.get_default_memory_pool().free_all_blocks()

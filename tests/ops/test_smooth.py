import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import reference
import voxwave
from support import ALL_MODES, CPU, SCIPY_MODES, assert_close, noise
from voxwave import ParameterError, VoxwaveWarning


def test_an_integer_impulse_is_not_rounded_away(device):
    x = np.zeros((9, 9), np.uint8)
    x[4, 4] = 1
    result = device.run(voxwave.smooth, x, 1)
    assert result.dtype == np.float32
    assert result[4, 4] == pytest.approx(0.159156, abs=1e-6)


@pytest.mark.parametrize("sigma", [0, 0.01, 1e-200])
def test_a_vanishing_sigma_changes_nothing(device, sigma):
    assert device.run(voxwave.smooth, [1, 2, 3], sigma).tolist() == [1, 2, 3]


@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "sigma"),
    [
        ((5000,), 3),
        ((9000,), 125),
        ((45, 301), 1.5),
        ((19, 37, 41), (1, 2, 2)),
        ((9, 35, 3), (0.7, 1, 0)),
        ((3, 6, 9, 35), (0.5, 1, 0, 1)),
        ((70, 90), (13.3, 9)),
        ((1, 2, 5), 2),
    ],
)
def test_smooth_equals_scipy(device, shape, sigma, dtype, mode):
    x = noise(shape, dtype)
    expected = ndimage.gaussian_filter(x.astype(float), sigma, mode=mode, cval=0.25)
    result = device.run(voxwave.smooth, x, sigma, mode=mode, cval=0.25)
    assert result.dtype == dtype
    assert_close(result, expected)


@given(
    st.lists(st.tuples(st.integers(1, 24), st.floats(0, 12)), min_size=1, max_size=4),
    st.sampled_from(SCIPY_MODES),
    st.floats(0.5, 6),
)
def test_any_shape_sigma_and_truncation_equals_scipy(axes, mode, truncate):
    shape, sigma = zip(*axes, strict=True)
    x, options = noise(shape, "float64"), {"mode": mode, "truncate": truncate, "cval": -1}
    assert_close(voxwave.smooth(x, sigma, **options), ndimage.gaussian_filter(x, sigma, **options))


@pytest.mark.parametrize("shape", [(50,), (7, 40), (12, 33, 35)])
@pytest.mark.parametrize("sigma", [1, 10])
def test_normalize_divides_by_the_weight_inside(device, shape, sigma):
    x = noise(shape)
    blur = [ndimage.gaussian_filter(a, sigma, mode="constant") for a in (x, np.ones(shape))]
    assert_close(device.run(voxwave.smooth, x, sigma, mode="normalize"), blur[0] / blur[1])


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize(("length", "sigma"), [(1, 50), (2, 50), (9, 300), (10, 2e4), (700, 400)])
def test_a_sigma_wider_than_the_array_is_exact(device, length, sigma, mode):
    x, cval = noise((length, 2), "float64"), 2.0 * (mode == "constant")
    result = device.run(voxwave.smooth, x, (sigma, 0), mode=mode, cval=cval)
    assert_close(result, reference.smooth(x, (sigma, 0), mode, cval))


@pytest.mark.parametrize("mode", ["reflect", "wrap", "normalize"])
def test_an_astronomical_sigma_gives_the_mean(mode):
    x = noise((30, 2000), "float64")
    assert_close(voxwave.smooth(x, 1e12, mode=mode), np.full(x.shape, x.mean()))


def test_a_long_kernel_keeps_nan_inf_and_zero_where_they_belong(device):
    x = noise(12000, "float64")
    x[[100, 3000, 3500]], x[6000:9000] = (np.nan, np.inf, -np.inf), 0
    result, expected = unwarned(device, x, 150), ndimage.gaussian_filter(x, 150)
    assert_close(result, expected)
    assert (result[expected == 0] == 0).all()


def unwarned(device, x, *args, **options):
    """Only the CPU counts missing values: on the GPU that would make the caller wait."""
    if device != CPU:
        return device.run(voxwave.smooth, x, *args, **options)
    with pytest.warns(VoxwaveWarning, match="NaN"):
        return voxwave.smooth(x, *args, **options)


@pytest.mark.parametrize(("sigma", "side"), [(1, 9), (0.5, 5), (1.25, 11)])
def test_nan_spreads_exactly_as_far_as_the_kernel(device, sigma, side):
    x = np.ones((21, 21, 33), np.float32)
    x[10, 10, 10] = np.nan
    assert np.isnan(unwarned(device, x, sigma)).sum() == side**3


@pytest.mark.parametrize("mode", ALL_MODES)
def test_ignore_and_fill_compute_from_the_valid_samples(device, mode):
    x = noise((20, 40))
    x[0, 0], x[7, 9], x[8, 30] = np.nan, np.inf, np.nan
    valid, outside = np.isfinite(x), mode == "constant"
    expected = reference.smooth(np.where(valid, x, 0), 1, mode, 3.0 * outside)
    expected /= reference.smooth(valid, 1, mode, 1.0 * outside)
    assert_close(device.run(voxwave.smooth, x, 1, mode=mode, cval=3, nan="fill"), expected, 3)
    expected[~valid] = np.nan
    assert_close(device.run(voxwave.smooth, x, 1, mode=mode, cval=3, nan="ignore"), expected, 3)


def test_fill_warns_of_gaps_too_wide_to_fill():
    x = np.ones(40)
    x[10:25] = np.nan
    with pytest.warns(VoxwaveWarning, match="^7 values"):
        assert np.isnan(voxwave.smooth(x, 1, nan="fill")).sum() == 7


def test_complex_input_is_filtered_part_by_part(device):
    x = noise((20, 40), "complex64")
    result = device.run(voxwave.smooth, x, 1, mode="constant", cval=2)
    assert result.dtype == np.complex64
    assert_close(result, ndimage.gaussian_filter(x, 1, mode="constant", cval=2), 2)


@pytest.mark.parametrize("sigma", [0, 1e-200, 0.05, 0.3, 1, 7.5])
def test_the_derivative_of_a_unit_ramp_is_one(device, sigma):
    ramp = np.tile(np.arange(90.0), (5, 1))
    result = device.run(voxwave.smooth, ramp, sigma, derivative=(0, 1))
    assert_close(result[:, 32:-32], np.ones((5, 26)))


def test_a_physical_derivative_is_per_unit_of_sigma():
    ramp = voxwave.Array(np.arange(60.0), spacing="0.5um")
    assert voxwave.smooth(ramp, "1um", derivative=1).data[30] == pytest.approx(2)
    assert voxwave.smooth(ramp, "1000nm", derivative=1).data[30] == pytest.approx(0.002)
    assert voxwave.smooth(ramp, 2, derivative=1).data[30] == pytest.approx(1)


def test_an_unsmoothed_axis_is_derived_in_the_unit_of_the_others():
    ramp = voxwave.Array(np.tile(np.arange(9.0), (5, 1)), "YX", {"y": (1, "um"), "x": "0.5um"})
    assert voxwave.smooth(ramp, "y=1um", derivative="x=1").data[2, 4] == pytest.approx(2)


@pytest.mark.parametrize("orders", [(0, 1), (2, 0), (1, 2)])
@pytest.mark.parametrize("sigma", [0.6, 2, 90])
def test_sampled_derivatives_equal_scipy(device, orders, sigma):
    x = noise((9, 45), "float64")
    result = device.run(voxwave.smooth, x, sigma, derivative=orders, kernel="sampled")
    assert_close(result, ndimage.gaussian_filter(x, sigma, order=orders))


def test_taps_are_convolved_as_given(device):
    impulse = np.array([0, 0, 1, 0, 0], np.float32)
    assert device.run(voxwave.smooth, impulse, taps=[1, 2, 5]).tolist() == [0, 1, 2, 5, 0]


@pytest.mark.parametrize("mode", SCIPY_MODES)
def test_separable_is_the_convolution_with_the_outer_product(device, mode):
    x, down, across = (
        noise((6, 40), "float64"),
        noise(5, "float64", 1),
        noise(7, "float64", 2) - 0.7,
    )
    result = device.run(voxwave.separable, x, [down, across], mode=mode, cval=2)
    assert_close(result, ndimage.convolve(x, np.outer(down, across), mode=mode, cval=2), 10)


@pytest.mark.parametrize("mode", SCIPY_MODES)
def test_taps_longer_than_the_axis_are_folded(mode):
    x, taps = noise((4, 5), "float64"), noise(31, "float64", 1)
    expected = x @ reference.matrix(taps[::-1], 5, mode).T
    assert_close(voxwave.separable(x, [None, taps], mode=mode), expected, 10)


def test_taps_under_normalize_give_a_weighted_mean(device):
    result = device.run(voxwave.smooth, [3.0, 6, 12], taps=[1, 2, 1], mode="normalize")
    assert_close(result, [4, 6.75, 10])


def test_ignoring_nan_keeps_the_gain_of_the_taps():
    result = voxwave.smooth(np.array([1, 1, np.nan, 1]), taps=[1, 2, 1], nan="ignore")
    assert_close(result, [4, 4, np.nan, 4])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sigma": -1},
        {"sigma": np.nan},
        {"sigma": np.inf},
        {"sigma": 1e20},
        {"sigma": "1parsec"},
        {"sigma": "1um"},
        {"sigma": 1j},
        {"sigma": "x=1,2"},
        {"sigma": 1, "taps": [1]},
        {"sigma": 1, "mode": "edge"},
        {"sigma": 1, "truncate": 0},
        {"sigma": 1, "axes": "xx"},
        {"sigma": 1, "derivative": 3},
        {"sigma": 1, "derivative": 1, "mode": "normalize"},
        {"sigma": 1, "derivative": (0, 1), "nan": "ignore"},
        {"sigma": 0, "derivative": 2, "kernel": "sampled"},
        {"taps": [1, 1]},
        {"taps": []},
        {"taps": [1, np.nan, 1]},
        {"taps": [0.1, 0.2, -0.3], "mode": "normalize"},
        {"taps": [1, -2, 1], "nan": "fill"},
    ],
    ids=str,
)
def test_bad_parameters_are_refused(options):
    with pytest.raises(ParameterError):
        voxwave.smooth(np.ones((5, 5)), **options)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import reference
import voxwave
from support import ALL_MODES, assert_close, noise
from voxwave import Array, ParameterError, VoxwaveWarning


def test_a_bright_integer_impulse_comes_out_negative(device):
    x = np.zeros((9, 9), np.uint16)
    x[4, 4] = 1000
    assert device.run(voxwave.log, x, 1)[4, 4] == pytest.approx(-318.3, abs=0.1)


@pytest.mark.parametrize("sigma", [1, 0.5, 0.3, 0.01, (0, 1), 30])
@pytest.mark.parametrize("mode", ALL_MODES)
def test_a_constant_has_no_laplacian(device, sigma, mode):
    x = np.full((12, 40), 1000, np.float32)
    assert abs(device.run(voxwave.log, x, sigma, mode=mode, cval=1000)).max() < 1e-3


@pytest.mark.parametrize("sigma", [1e-300, 0.02, 0.13, 0.3, 0.5, 1, 2.1, 4, 8])
def test_a_paraboloid_has_laplacian_four(sigma):
    y, x = np.mgrid[-40:41, -40:41]
    np.testing.assert_allclose(voxwave.log(x**2 + y**2, sigma)[33:-33, 33:-33], 4, rtol=0.01)


@pytest.mark.parametrize("sigma", [2, 4])
def test_scale_normalised_blobs_respond_alike_at_any_size(device, sigma):
    y, x = np.mgrid[-40:41, -40:41]
    blob = np.exp(-(x**2 + y**2) / (2 * sigma**2)).astype(np.float32)
    centre = device.run(voxwave.log, blob, sigma, scale_normalize=True)[40, 40]
    assert centre == pytest.approx(-0.5, rel=0.002)


def test_a_tiny_sigma_gives_the_three_point_stencil():
    assert_close(voxwave.log([0.0, 0, 1, 0, 0], 1e-3), [0, 1, -2, 1, 0])


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "sigma"),
    [
        ((300,), 2),
        ((45, 301), 1),
        ((19, 37, 41), (0.4, 2, 2)),
        ((11, 35, 3), (1, 1, 0)),
        ((6, 5, 9, 35), 1),
        ((30, 80), (500, 10)),
    ],
)
def test_log_follows_its_definition(device, shape, sigma, dtype, mode):
    x, cval = noise(shape, dtype), 0.75 * (mode == "constant")
    result = device.run(voxwave.log, x, sigma, mode=mode, cval=cval)
    assert_close(result, reference.log(x, sigma, mode, cval))


@given(
    st.lists(st.tuples(st.integers(1, 20), st.floats(0.2, 9)), min_size=1, max_size=4),
    st.sampled_from(ALL_MODES),
)
def test_any_shape_and_sigma_follows_the_definition(axes, mode):
    shape, sigma = zip(*axes, strict=True)
    x = noise(shape, "float64")
    assert_close(voxwave.log(x, sigma, mode=mode), reference.log(x, sigma, mode))


@pytest.mark.parametrize("mode", ["reflect", "nearest", "normalize"])
def test_a_long_kernel_follows_the_definition(device, mode):
    x = noise((3, 900), "float64")
    result = device.run(voxwave.log, x, (1, 200), mode=mode)
    assert_close(result, reference.log(x, (1, 200), mode))


@pytest.mark.parametrize("sigma", [0.5, 1.7])
def test_the_sampled_kernel_equals_scipy(device, sigma):
    x = noise((11, 20, 37), "float64")
    result = device.run(voxwave.log, x, sigma, kernel="sampled")
    assert_close(result, ndimage.gaussian_laplace(x, sigma), 10)


@pytest.mark.parametrize(("sigma", "expected"), [("1um", 4), ("1000nm", 4e-6), ("1um,1000nm", 4)])
def test_a_physical_sigma_gives_the_laplacian_per_its_unit_squared(sigma, expected):
    y, x = np.mgrid[-30:31, -30:31]
    bowl = Array((0.5 * y) ** 2 + (0.25 * x) ** 2, "YX", {"y": "0.5um", "x": "250nm"})
    assert voxwave.log(bowl, sigma).data[30, 30] == pytest.approx(expected, rel=0.01)


def test_mixing_samples_and_lengths_warns():
    with pytest.warns(VoxwaveWarning, match="different units"):
        voxwave.log(Array(noise((9, 9)), "YX", "0.5um"), "1um,2")


def test_a_short_truncation_warns():
    with pytest.warns(VoxwaveWarning, match="biases"):
        voxwave.log(noise((9, 9)), 1, truncate=3)


@pytest.mark.parametrize("sigma", [0, (0, 0), -1, np.nan])
def test_a_sigma_that_filters_nothing_is_refused(sigma):
    with pytest.raises(ParameterError):
        voxwave.log(np.ones((5, 5)), sigma)

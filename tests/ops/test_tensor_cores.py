"""Wide filters on the tensor cores, against SciPy in float64."""

import warnings
from functools import partial

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

import voxwave
from engine_runs import run
from support import GPU, SCIPY_MODES, assert_close, noise
from voxwave.ops.log.step import Log
from voxwave.ops.smooth.step import Smooth

pytestmark = pytest.mark.gpu

# Fused, fused behind a first axis, down alone, across alone, and one axis after the other.
LAYOUTS = [
    ((75, 140), (4, 3.3)),
    ((50, 37, 131), (3, 1, 9.3)),
    ((3, 150, 68), (0, 17, 0)),
    ((21, 333), (0, 31)),
    ((40, 130, 172), (1, 20, 20)),
    ((70, 33, 67), (9, 2.5, 4)),
    ((5, 90, 133), (0, 13, 0)),
]


def sampled(function, x, sigma, **options):
    axes = [axis for axis, one in enumerate(sigma) if one]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", voxwave.VoxwaveWarning)
        some = [sigma[axis] for axis in axes]
        return GPU.run(function, x, some, axes=axes, kernel="sampled", **options)


def laplacian(x, sigma, **options):
    orders = [2 * row for row, one in zip(np.eye(x.ndim, dtype=int), sigma, strict=True) if one]
    return sum(ndimage.gaussian_filter(x, sigma, order, **options) for order in orders)


@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.parametrize(("shape", "sigma"), LAYOUTS)
def test_they_are_as_accurate_as_float32(shape, sigma, mode):
    x, options = noise(shape), {"mode": mode, "cval": 0.0}
    exact = x.astype("f8")
    smooth = ndimage.gaussian_filter(exact, sigma, **options)
    assert_close(sampled(voxwave.smooth, x, sigma, **options), smooth, 0.2)
    assert_close(sampled(voxwave.log, x, sigma, **options), laplacian(exact, sigma, **options), 0.1)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16"])
@pytest.mark.parametrize(("shape", "sigma"), LAYOUTS)
def test_other_types_and_a_constant_outside(shape, sigma, dtype):
    x, options = noise(shape, dtype), {"mode": "constant", "cval": 3.0}
    exact = x.astype("f8")
    span = max(np.ptp(exact), 3)
    smooth = ndimage.gaussian_filter(exact, sigma, **options)
    assert_close(sampled(voxwave.smooth, x, sigma, **options), smooth, span)
    on_cpu = voxwave.log(x, 5, **options)
    assert_close(GPU.run(voxwave.log, x, 5, **options), on_cpu, span)


@pytest.mark.parametrize("level", [1e-30, 1 / 3, 65535.7, 1e30, 3.39e38, 3.396e38])
@pytest.mark.parametrize(("shape", "sigma"), LAYOUTS)
def test_a_level_of_any_size_is_kept(shape, sigma, level):
    x = np.full(shape, level, "f4")
    np.testing.assert_allclose(sampled(voxwave.smooth, x, sigma), x, rtol=3e-6)


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.finfo("f4").max, 1e36])
@pytest.mark.parametrize(("shape", "sigma"), LAYOUTS)
def test_an_odd_sample_changes_no_bit_beyond_the_radius(shape, sigma, odd):
    x, places = noise(shape), (tuple(side // 3 for side in shape), (-1,) * len(shape))
    plain, marks = sampled(voxwave.smooth, x, sigma), np.zeros(shape)
    for place in places:
        x[place], marks[place] = odd, 1
    result, reached = sampled(voxwave.smooth, x, sigma), ndimage.gaussian_filter(marks, sigma) > 0
    np.testing.assert_array_equal(result[~reached], plain[~reached])
    expected = ndimage.gaussian_filter(x.astype("f8"), sigma)
    np.testing.assert_allclose(result[reached], expected[reached], rtol=1e-5)


@pytest.mark.parametrize("mode", ["reflect", "wrap", "constant"])
@pytest.mark.parametrize("sigma", [(3, 4.2, 5), (1, 17, 17)])
def test_any_blocks_give_the_same_bits(here, mode, sigma):
    x = noise((45, 170, 212))
    x[3, 100, 7], x[40, 9, 200], x[44, 160, 190] = np.nan, 1e30, np.finfo("f4").min
    x[4, 104, 30] = x[20, 50, 60] = -3e38
    options = {"axes": None, "truncate": 4, "kernel": "corrected", "precision": None, "cval": 9}
    step = Log(sigma=sigma, mode=mode, scale_normalize=False, **options)
    expected = GPU.run(voxwave.log, x, sigma, mode=mode, cval=9)
    for block in (7, 170, 212), (45, 19, 212), (23, 75, 41), (45, 170, 100):
        np.testing.assert_array_equal(run(x, [step], GPU, block)[0], expected)


@pytest.mark.parametrize(("shape", "sigma"), [((35, 128), 4), ((35, 131), 4), ((17, 50, 64), 1)])
def test_arrays_off_their_alignment_are_read_and_filled_exactly(shape, sigma):
    x = noise(shape)
    expected = GPU.run(voxwave.smooth, x, sigma)
    for start in range(1, 4):
        source, target = (GPU.put(np.full(x.size + 8, -1, "f4")) for _ in range(2))
        inside = slice(start, start + x.size)
        source[inside] = GPU.put(x.ravel())
        voxwave.smooth(source[inside].reshape(shape), sigma, out=target[inside].reshape(shape))
        before, result, after = np.split(target.get(), [start, start + x.size])
        np.testing.assert_array_equal(result.reshape(shape), expected)
        assert (before == -1).all() and (after == -1).all()


@pytest.mark.parametrize("function", [voxwave.smooth, voxwave.log])
@pytest.mark.parametrize(("shape", "sigma"), LAYOUTS)
def test_a_mask_of_nan_grows_by_the_radius(shape, sigma, function):
    x = noise(shape)
    plain = sampled(function, x, sigma)
    x[np.indices(shape).sum(axis=0) < sum(shape) // 7] = np.nan
    result, reached = sampled(function, x, sigma), np.isnan(ndimage.gaussian_filter(x, sigma))
    assert 0 < reached.mean() < 1
    np.testing.assert_array_equal(result, np.where(reached, np.nan, plain))


@pytest.mark.parametrize("sigma", [3.3, 4])
def test_infinities_keep_their_sign_unless_both_are_in_reach(sigma):
    x = noise((5, 70, 141))
    x[:, :9, :30] = x[1, 60, 100] = np.inf
    x[:, 20:25, 40:] = -np.inf
    x[3, 68, 3] = np.nan
    for order in 0, 1, 2:
        result = sampled(voxwave.smooth, x, (0, sigma, sigma), derivative=order)
        expected = x.astype("f8")
        for axis in 2, 1:
            taps = ndimage.gaussian_filter1d(np.eye(81)[40], sigma, order=order)
            taps = taps[40 - int(4 * sigma + 0.5) :][: 2 * int(4 * sigma + 0.5) + 1]
            padded = np.pad(
                expected.swapaxes(axis, 2), [(0, 0), (0, 0), (len(taps) // 2,) * 2], "symmetric"
            )
            with np.errstate(invalid="ignore"):
                products = sliding_window_view(padded, len(taps), 2) * taps[::-1]
                expected = products.sum(axis=-1).swapaxes(axis, 2)
        assert np.isposinf(expected).any() and np.isneginf(expected).any()
        np.testing.assert_allclose(result, expected, atol=1e-6)


@pytest.mark.parametrize("nan", ["ignore", "fill"])
@pytest.mark.parametrize(
    ("sigma", "mode", "cval"),
    [
        ((4, 4, 4), "reflect", 0),
        ((3.3, 3.5, 3.8), "wrap", 0),
        ((0.7, 1, 6), "constant", 5),
        ((0.9, 1, 6), "constant", np.nan),
    ],
)
def test_missing_samples_get_no_weight(here, sigma, mode, cval, nan):
    x = noise((21, 75, 141))
    x[np.random.default_rng(0).random(x.shape) < 0.5] = np.nan
    x[:, :40, :60] = np.inf
    valid, outside = np.isfinite(x), np.isfinite(cval)
    blurred = partial(ndimage.gaussian_filter, sigma=sigma, mode=mode)
    sums = blurred(np.where(valid, x, 0).astype("f8"), cval=cval if outside else 0)
    with np.errstate(invalid="ignore"):
        expected = sums / blurred(valid.astype("f8"), cval=outside)
    if nan == "ignore":
        expected[~valid] = np.nan
    options = {"mode": mode, "cval": cval, "nan": nan}
    result = sampled(voxwave.smooth, x, sigma, **options)
    np.testing.assert_allclose(result, expected, rtol=1e-5)
    more = {"taps": None, "axes": None, "truncate": 4, "derivative": None, "precision": None}
    step = Smooth(sigma=sigma, kernel="sampled", **more, **options)
    np.testing.assert_array_equal(run(x, [step], GPU, (11, 40, 97))[0], result)


@pytest.mark.parametrize("mode", ["mirror", "wrap", "constant"])
@pytest.mark.parametrize("sigma", [0.8, 2, 4])
@pytest.mark.parametrize("width", [132, 141])
def test_rows_that_share_their_tiles(width, sigma, mode):
    x, options = noise((33, 70, width)), {"mode": mode, "cval": 0.0}
    exact, sigmas = x.astype("f8"), (sigma,) * 3
    smooth = ndimage.gaussian_filter(exact, sigma, **options)
    assert_close(sampled(voxwave.smooth, x, sigmas, **options), smooth, 0.2)
    assert_close(sampled(voxwave.log, x, sigmas, **options), laplacian(exact, sigmas, **options), 1)

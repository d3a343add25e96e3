"""The CPU's quicker routes for large arrays, against SciPy and NumPy."""

import importlib
import warnings

import numpy as np
import pytest
from scipy import ndimage

import voxwave
from voxwave.ops.shared import opencv
from voxwave.ops.shared.statistics.bin_counts import bin_counts


@pytest.fixture
def with_opencv():
    """Once OpenCV is imported, it is used for work of any size."""
    importlib.import_module("cv2")
    assert opencv.is_worth_importing(0)


@pytest.mark.parametrize("mode", ["reflect", "wrap", "constant"])
@pytest.mark.parametrize("side", [3, 4, 5, 9])
@pytest.mark.parametrize("dtype", ["?", "u1", "u2", "i2", "f4"])
def test_a_square_median_of_a_stack(with_opencv, dtype, side, mode):
    x = np.random.default_rng(0).integers(-30000, 30000, (2, 21, 83))
    x = x > 0 if dtype == "?" else x.astype(dtype)
    expected = ndimage.median_filter(x, (1, side, side), mode=mode)
    np.testing.assert_array_equal(voxwave.median(x, (1, side, side), mode=mode), expected)


def test_a_nan_spreads_through_a_square_median(with_opencv):
    x = np.random.default_rng(0).random((20, 80), np.float32)
    expected = ndimage.median_filter(x, 3)
    x[5, 7] = expected[4:7, 6:9] = np.nan
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_array_equal(voxwave.median(x, 3), expected)


@pytest.mark.parametrize("uses_opencv", [False, True])
@pytest.mark.parametrize("bins", [1, 7, 256, 5000])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-3.3, 977.1), (1e4, 1e4 + 20), (-1e38, 2e38)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_samples_on_and_beside_the_edges_are_binned_exactly(dtype, low, high, bins, uses_opencv):
    edges = np.linspace(low, high, bins + 1).astype(dtype)
    beside = np.nextafter(edges[1:], -np.inf), np.nextafter(edges[:-1], np.inf)
    inner = np.random.default_rng(0).uniform(low, high, 2**18).astype(dtype)
    x = np.concatenate([edges, *beside, inner])
    counts = bin_counts(np.append(x, x.dtype.type("nan")), edges.astype(float), uses_opencv)
    np.testing.assert_array_equal(counts, np.histogram(x, edges)[0])


@pytest.mark.parametrize("uses_opencv", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "i4"])
def test_integers_are_binned_exactly(dtype, uses_opencv):
    x = np.random.default_rng(0).integers(0, 3000, 2**19).astype(dtype)
    expected, edges = np.histogram(x.astype(float), 100)
    np.testing.assert_array_equal(bin_counts(x, edges, uses_opencv), expected)


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "wrap", "constant"])
@pytest.mark.parametrize("size", [(9, 9), (11, 11), (27, 27), (3, 41), (21, 5), (7, 19)])
def test_a_ball_made_of_crosses_is_that_ball(with_opencv, mode, size):
    y, x = np.ogrid[-1 : 1 : size[0] * 1j, -1 : 1 : size[1] * 1j]
    ball = y**2 + x**2 <= 1 + 1e-9
    for shape in (400, 171), (12, 70):
        image = np.random.default_rng(0).integers(0, 2**16, shape, "u2")
        for op, reference in ("erode", ndimage.minimum_filter), ("dilate", ndimage.maximum_filter):
            found = voxwave.morph(image, op, size, shape="ball", mode=mode)
            np.testing.assert_array_equal(found, reference(image, footprint=ball, mode=mode))

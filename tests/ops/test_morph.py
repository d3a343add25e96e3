"""median and morph against SciPy."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.morphology import ball

import voxwave
from engine_runs import run
from support import SCIPY_MODES, noise
from voxwave.ops.median.step import Median
from voxwave.ops.morph.step import Morph

PEERS = {
    "erode": ndimage.grey_erosion,
    "dilate": ndimage.grey_dilation,
    "open": ndimage.grey_opening,
    "close": ndimage.grey_closing,
    "tophat": ndimage.white_tophat,
    "blackhat": ndimage.black_tophat,
}


@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.parametrize(
    ("dtype", "size"), [("u2", (1, 3, 3)), ("f4", (3, 2, 1)), ("u1", (5, 6, 5))]
)
def test_median(device, here, mode, dtype, size):
    x = noise((7, 21, 150), dtype)
    expected = ndimage.median_filter(x, size, mode=mode, cval=1)
    step = Median(size=size, axes=None, mode=mode, cval=1)
    for result in (
        device.run(voxwave.median, x, size, mode=mode, cval=1),
        run(x, [step], device, (3, 8, 70))[0],
    ):
        np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "size"), [("?", (3, 3, 3)), ("u2", (1, 5, 5)), ("i2", (1, 1, 130)), ("f8", (4, 1, 1))]
)
def test_median_of_other_types(device, dtype, size):
    x = noise((7, 21, 150), dtype)
    np.testing.assert_array_equal(
        device.run(voxwave.median, x, size), ndimage.median_filter(x, size), strict=True
    )


@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.parametrize(
    ("dtype", "size"), [("u2", (1, 9, 31)), ("f4", (4, 2, 300)), ("?", (2, 1, 3))]
)
def test_a_box(device, here, mode, dtype, size):
    x = noise((6, 40, 1200), dtype)
    for op, peer in PEERS.items():
        expected = peer(x, size, mode=mode, cval=1)
        if op.endswith("hat") and x.dtype.kind != "f":  # SciPy's wraps where it is negative
            true = peer(x.astype("f4"), size, mode=mode, cval=1)
            if x.dtype == bool or mode == "constant":
                expected = true > 0 if x.dtype == bool else true
        np.testing.assert_array_equal(
            device.run(voxwave.morph, x, op, size, mode=mode, cval=1), expected, strict=True
        )
    step = Morph(op=op, shape="box", size=size, axes=None, mode=mode, cval=1)
    np.testing.assert_array_equal(run(x, [step], device, (4, 16, 500))[0], expected)


@pytest.mark.parametrize("op", PEERS)
def test_a_ball(device, op):
    x = noise((12, 20, 30), "i2") // 4
    np.testing.assert_array_equal(
        device.run(voxwave.morph, x, op, 7, shape="ball"), PEERS[op](x, footprint=ball(3))
    )


@given(
    st.lists(st.tuples(st.integers(1, 5), st.integers(1, 13)), min_size=1, max_size=2),
    st.sampled_from(SCIPY_MODES),
)
def test_windows_of_any_size(lengths, mode):
    shape, size = zip(*lengths, strict=True)
    x, inner = noise(shape, "i1"), (slice(7, -7),) * len(shape)
    padded = np.pad(
        x, 7, {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge"}.get(mode, mode)
    )
    np.testing.assert_array_equal(
        voxwave.median(x, size, mode=mode), ndimage.median_filter(padded, size)[inner]
    )
    np.testing.assert_array_equal(
        voxwave.morph(x, "erode", size, mode=mode), ndimage.grey_erosion(padded, size)[inner]
    )


@pytest.mark.parametrize("size", [3, 13])
def test_a_window_that_holds_a_nan_gives_nan(device, size):
    x = noise((40, 50))
    x[20, 30] = np.nan
    with warnings.catch_warnings(action="ignore"):
        for result in (
            device.run(voxwave.median, x, size),
            device.run(voxwave.morph, x, "dilate", size),
        ):
            np.testing.assert_array_equal(
                np.isnan(result), ndimage.maximum_filter(np.isnan(x), size)
            )


def test_a_length_becomes_the_nearest_odd_count():
    x = noise((2, 30, 30))
    result = voxwave.median(x, "1.1um", layout="CYX", spacing="y=0.25um,x=0.4um")
    np.testing.assert_array_equal(result, ndimage.median_filter(x, (1, 5, 3)))

"""What docs/conventions.md says of other libraries, where no other test shows it."""

import numpy as np
import pytest
from scipy import interpolate, ndimage, signal

import voxwave
from support import assert_close, noise
from voxwave import compare, fft, interp, log, smooth

IMAGE = noise((20, 24), "f8")
BYTES = noise((20, 24), "u1")
PADS = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}


@pytest.fixture
def skimage():
    return pytest.importorskip("skimage")


@pytest.mark.parametrize("mode", PADS)
def test_the_modes_under_numpys_names(mode):
    line, taps = IMAGE[0], [1, 2, 3, 4, 5]
    expected = np.convolve(np.pad(line, 2, PADS[mode]), taps, "valid")
    assert_close(smooth(line, taps=taps, mode=mode), expected, 15)


def test_scipy_truncates_and_wraps_integers_where_we_round_once():
    spike = np.array([0, 0, 9, 0, 0], "u1")  # smoothed: 0.53, 2.18, 3.59
    assert ndimage.gaussian_filter(spike, 1).tolist() == [0, 2, 3, 2, 0]
    assert smooth(spike, 1, dtype="same").tolist() == [1, 2, 4, 2, 1]
    assert ndimage.gaussian_laplace(spike, 1)[2] > 250 and log(spike, 1)[2] < 0


def test_scipy_takes_sigmas_in_the_order_of_axes():
    expected = ndimage.gaussian_filter(IMAGE, (1, 2), axes=(1, 0))
    assert_close(smooth(IMAGE, (2, 1), axes=(1, 0)), expected)


def test_scipy_adds_the_smoothed_image_for_a_sigma_of_zero():
    extra = ndimage.gaussian_laplace(IMAGE, (0, 2)) - log(IMAGE, (0, 2), kernel="sampled")
    assert_close(extra, ndimage.gaussian_filter(IMAGE, (0, 2)))


def test_we_extend_the_image_with_cval_once_and_scipy_in_every_pass():
    ours = log(IMAGE, 1, mode="constant", cval=5, kernel="sampled")
    extended = np.pad(IMAGE, 4, constant_values=5)
    assert_close(ours, ndimage.gaussian_laplace(extended, 1)[4:-4, 4:-4], 5)
    assert abs(ours - ndimage.gaussian_laplace(IMAGE, 1, mode="constant", cval=5)).max() > 1


def test_reversed_taps_correlate():
    assert_close(smooth(IMAGE, taps=[4, 2, 1], axes=1), ndimage.correlate1d(IMAGE, [1, 2, 4]), 7)


@pytest.mark.parametrize("sigma", [0.5, 1.1, 1.6, 3])
def test_truncate_can_give_matlabs_radius(sigma):
    radius = int(np.ceil(2 * sigma))
    expected = ndimage.gaussian_filter(IMAGE, sigma, mode="nearest", radius=radius)
    assert_close(smooth(IMAGE, sigma, mode="nearest", truncate=radius / sigma), expected)


def test_narrow_integers_transform_in_single_precision():
    assert (fft(BYTES).dtype, np.fft.fftn(BYTES).dtype) == (np.complex64, np.complex128)


def test_the_window_is_periodic():
    assert_close(fft(np.ones(16), window="hann"), np.fft.fft(np.hanning(17)[:-1]), 16)


def test_scipys_spectrogram_is_ours_turned_and_scaled():
    sound, rate = IMAGE.ravel(), 50
    *_, expected = signal.spectrogram(sound, rate, window="hann", nperseg=32, noverlap=32 - 12)
    ours = fft(sound, real=True, frame=32, hop=12, window="hann", detrend=True, spectrum="power")
    ours[:, 1:-1] *= 2
    assert_close(ours.T / (rate * np.sum(signal.get_window("hann", 32) ** 2)), expected)


def test_each_peer_has_its_own_rule_outside_the_samples():
    x, y, xq = np.arange(20.0), IMAGE[:, 0], [-0.5, 3.3, 19.5]
    assert_close(interp(x, y, xq, extrapolation="clamp"), np.interp(xq, x, y))
    for method, peer in ("spline", "CubicSpline"), ("pchip", "PchipInterpolator"):
        ours = interp(x, y, xq, method=method, extrapolation="extrapolate")
        assert_close(ours, getattr(interpolate, peer)(x, y)(xq))
    with pytest.raises(ValueError, match="below"):
        interpolate.interp1d(x, y)(xq)
    with pytest.raises(voxwave.VoxwaveError):
        interp(x, y, xq, extrapolation="error")


def test_interp1d_takes_the_last_axis_and_its_cubic_is_our_spline():
    x, xq = np.arange(24.0), [0.3, 7.5]
    expected = interpolate.interp1d(x, IMAGE, "cubic")(xq)
    assert_close(interp(x, IMAGE.T, xq, method="spline").T, expected)


@pytest.mark.parametrize(("a", "b"), [(np.float32([0.1]), 0.1), (np.int64([2**53 + 1]), 2.0**53)])
def test_numpy_rounds_before_it_compares(a, b):
    assert (a == b).all() and not compare(a, "eq", b).any()


@pytest.mark.parametrize("mode", PADS)
def test_scikit_image_names_the_modes_as_we_do(skimage, mode):
    expected = skimage.filters.gaussian(BYTES, 2, mode=mode, preserve_range=True)
    assert_close(smooth(BYTES, 2, mode=mode), expected, 255)


def test_scikit_image_repeats_the_edge_and_rescales(skimage):
    assert_close(smooth(BYTES, 2, mode="nearest") / 255, skimage.filters.gaussian(BYTES, 2))


def test_the_laplacian_of_scikit_image_has_the_other_sign(skimage):
    assert_close(log(IMAGE, 0.1), -skimage.filters.laplace(IMAGE), 8)


def test_blob_log_thresholds_half_the_rescaled_height_and_gives_whole_pixels(skimage):
    y, x = np.indices((41, 41))
    spot = (200 * np.exp(-((y - 20.2) ** 2 + (x - 19.8) ** 2) / (2 * 3**2))).round().astype("u1")
    half = 200 / 255 / 2
    assert skimage.feature.blob_log(spot, 2, 4, 3, 0.95 * half).tolist() == [[20, 20, 3]]
    assert not len(skimage.feature.blob_log(spot, 2, 4, 3, 1.05 * half))

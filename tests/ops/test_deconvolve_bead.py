"""deconvolve's cleaning of a measured PSF, against the truth of simulated beads."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

import voxwave
from support import corpus, ok, refused
from voxwave.ops.deconvolve.background import without_background
from voxwave.ops.deconvolve.beads import one_bead

pytestmark = pytest.mark.filterwarnings("ignore:.*lies on a background")

CAMERAS = {
    "offset": lambda counts: counts,
    "subtracted": lambda counts: counts - 100,
    "subtracted wrongly": lambda counts: counts - 101.5,
    "clipped": lambda counts: (counts - 100).clip(0),
    "resampled": lambda counts: ndimage.shift(counts, 0.4, order=1, mode="mirror"),
    "padded": lambda counts: np.pad(counts, 2),
}


def wide_field(planes, side, coma=0.0, tilt=0.0, pixel=0.09):
    """Return the PSF of NA 1.4 at 520 nm, with planes 0.2 µm apart and a peak of 1."""
    v, u = np.ix_(*[np.fft.fftfreq(160, pixel) * 0.52 / 1.4] * 2)
    squares = u**2 + v**2
    z = 0.2 * (np.arange(planes) - planes // 2)[:, None, None]
    phase = z * (7.8 * squares + tilt * u) + coma * (3 * squares - 2) * (u + v / 2)
    light = abs(np.fft.fftshift(np.fft.ifft2((squares < 1) * np.exp(1j * phase)), (1, 2))) ** 2
    crop = slice(80 - side // 2, 81 + side // 2)
    return light[:, crop, crop].squeeze() / light.max()


def confocal(shape):
    return np.exp(-sum((at - at.mean()) ** 2 for at in np.indices(shape)) / 6)


def recorded(photons, seed=0):
    random = np.random.default_rng(seed)
    return np.rint(random.poisson(photons) + random.normal(100, 3, photons.shape))


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize(("planes", "side"), [(15, 25), (25, 45)])
def test_a_dim_bead_keeps_its_wings(camera, planes, side):
    truth = 400 * wide_field(planes, side, coma=0.3)
    kept = [without_background(CAMERAS[camera](recorded(truth, seed))).sum() for seed in range(4)]
    assert np.mean(kept) == pytest.approx(truth.sum(), rel=0.06)


def test_the_true_zeros_of_counted_photons_were_not_clipped():
    truth = 200 * wide_field(21, 41)
    bead = 1.0 * np.random.default_rng(0).poisson(truth + 0.1)
    assert without_background(bead).sum() == pytest.approx(truth.sum(), rel=0.04)


def test_a_dim_bead_takes_the_haze_off():
    psf = wide_field(15, 25)
    spots = ndimage.gaussian_filter(
        1e4 * (np.random.default_rng(1).random((12, 32, 32)) < 0.003), 1
    )
    x = signal.fftconvolve(spots, psf / psf.sum(), "same") + 0.1
    expected = voxwave.deconvolve(x, psf=psf, iterations=10)
    result = voxwave.deconvolve(x, psf=recorded(500 * psf) - 100, iterations=10)
    assert np.linalg.norm(result - expected) < 0.08 * np.linalg.norm(expected)


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("shape", [(11, 13, 13), (21, 49, 49), (49, 49)])
def test_a_bead_without_wings_gains_none(camera, shape):
    truth = 200 * confocal(shape)
    kept = without_background(CAMERAS[camera](recorded(truth))).sum()
    assert kept == pytest.approx(truth.sum(), rel=0.06)


@pytest.mark.parametrize(("peak", "side"), [(300, 7), (3000, 7)])
@pytest.mark.parametrize("offset", [0, 100])
def test_a_bead_that_fills_its_crop_needs_its_offset_given(peak, side, offset):
    truth = peak * confocal((side, side))
    bead = recorded(truth) - 100 + offset
    with pytest.raises(voxwave.ParameterError, match=r"corners.*--psf-background"):
        without_background(bead)
    assert without_background(bead, offset).sum() == pytest.approx(truth.sum(), rel=0.03)


@pytest.mark.parametrize("peak", [1000, 20000])
@pytest.mark.parametrize(
    ("planes", "side", "pixel"), [(15, 7, 0.09), (15, 9, 0.09), (31, 11, 0.09), (15, 11, 0.05)]
)
def test_a_wide_field_bead_whose_rings_fill_its_crop_needs_its_offset(peak, planes, side, pixel):
    truth = peak * wide_field(planes, side, coma=0.3, pixel=pixel)
    with pytest.raises(voxwave.ParameterError, match=r"corners.*--psf-background"):
        without_background(recorded(truth))
    assert without_background(recorded(truth), 100).sum() == pytest.approx(truth.sum(), rel=0.04)


def test_a_real_bead_that_is_dark_far_from_focus_shows_its_offset():
    bead = voxwave.read(corpus("tiff/Bead_Image1_crop.tif"), slice="y=58:106,x=52:104").data
    offset = np.median(bead[0])
    assert without_background(1.0 * bead).sum() == pytest.approx((bead - offset).sum(), rel=0.06)


@given(st.sampled_from([(61,), (31, 31)]), st.integers(0, 20), st.sampled_from([2.0**-12, 2.0**9]))
def test_clipped_noise_is_restored_in_any_unit(shape, seed, unit):
    truth = 1000 * confocal(shape)
    bead = (recorded(truth, seed) - 100).clip(0)
    assert without_background(unit * bead).sum() / unit == pytest.approx(truth.sum(), rel=0.06)


def test_each_psf_has_its_own_offset(here):
    psf = confocal((7, 7))
    x = np.random.default_rng(0).random((2, 20, 20), "f4")
    voxwave.write("in.tif", voxwave.Array(x, "CYX"))
    np.save("a.npy", psf + 3)
    np.save("b.npy", psf + 0.5)
    line = "deconvolve in.tif -o out.tif --strict --psf a.npy --psf b.npy --psf-background"
    ok(f"{line} 3,0.5")
    expected = voxwave.deconvolve(x, psf=psf, axes=(1, 2))
    np.testing.assert_allclose(voxwave.read("out.tif").data, expected, rtol=1e-3, atol=1e-5)
    assert "3 levels for 2 PSFs" in refused(f"{line} 1,2,3")
    assert "for --psf" in refused("deconvolve in.tif -o out.tif --sigma 1 --psf-background 1", 2)


@given(st.lists(st.integers(3, 15), min_size=2, max_size=3), st.sampled_from([1, 3]))
def test_a_random_kernel_is_no_noise(shape, power):
    kernel = np.random.default_rng(shape).random(shape) ** power
    np.testing.assert_array_equal(without_background(kernel), kernel)


@pytest.mark.parametrize("side", [8, 15, 21])
def test_a_drawn_kernel_off_the_middle_is_untouched(side):
    y, x = np.indices((side, side)) - (side - 1) / 2
    radius = np.hypot(y - 0.3, x + 0.7)
    for kernel in np.exp(-radius / 3), 255.0 * (radius <= side / 2):
        np.testing.assert_array_equal(without_background(kernel), kernel)


@pytest.mark.parametrize("peak", [None, 255, 4095, 65535])
@pytest.mark.parametrize(
    ("planes", "side", "pixel"),
    [(1, 15, 0.09), (1, 21, 0.13), (1, 31, 0.04), (1, 63, 0.09), (15, 21, 0.04)],
)
def test_an_asymmetric_psf_without_noise_is_untouched(peak, planes, side, pixel):
    psf = wide_field(planes, side, coma=1, tilt=3, pixel=pixel)
    psf = np.rint(peak * psf) if peak else psf
    np.testing.assert_array_equal(without_background(psf), psf)


def test_a_bead_that_is_too_dim_is_refused(here):
    np.save("in.npy", np.ones((9, 20, 20), "float32"))
    beads = np.array([recorded(40 * wide_field(21, 41), seed) for seed in range(32)])
    np.save("one.npy", beads[0])
    np.save("average.npy", beads.mean(0))
    line = "deconvolve in.npy -o out.npy --iterations 2 --psf"
    message = refused(f"{line} one.npy")
    assert "too dim" in message and "average of several" in message
    ok(f"{line} average.npy")


@pytest.mark.parametrize("height", [0.08, 0.3, 0.45, 0.7, 1.5])
@pytest.mark.parametrize("shape", [(61, 61), (11, 61, 61)])
def test_a_second_bead_is_left_out_however_dim(shape, height):
    bead = 2000 * confocal(shape)
    picture = recorded(bead + height * np.roll(bead, (15, -14), (-2, -1)))
    x = ndimage.gaussian_filter(np.random.default_rng(0).random(shape) ** 20, 1.7)
    with pytest.warns(voxwave.VoxwaveWarning, match="2 bright spots, of which only"):
        result = voxwave.deconvolve(x, psf=picture, psf_background=100, iterations=5)
    expected = voxwave.deconvolve(x, psf=bead, iterations=5)
    assert np.linalg.norm(result - expected) < 0.03 * np.linalg.norm(expected)


@given(st.sampled_from([1, 21]), st.floats(0, 1.5), st.floats(0, 3), st.floats(0.05, 0.15))
def test_the_lobes_of_one_bead_are_no_other_beads(planes, coma, tilt, pixel):
    psf = wide_field(planes, 63, coma, tilt, pixel)
    np.testing.assert_array_equal(one_bead(psf)[0], psf)


@pytest.mark.parametrize(("height", "distance"), [(0.2, 5), (0.3, 8), (0.7, 4), (1, 6)])
def test_a_bead_that_touches_another_is_refused(height, distance):
    bead = 2000 * confocal((41, 41))
    picture = recorded(bead + height * np.roll(bead, distance, 1))
    with pytest.raises(voxwave.ParameterError, match="a shoulder or a second hump"):
        voxwave.deconvolve(np.ones((50, 50)), psf=picture, psf_background=100, iterations=1)
    with warnings.catch_warnings(action="ignore"):
        kept = voxwave.deconvolve(np.ones((50, 50)), psf=(picture - 100).clip(0), psf_background=0)
    np.testing.assert_allclose(kept, 1, rtol=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pixel", [0.04, 0.09, 0.2])
def test_coma_is_no_other_bead(pixel):
    bead = ndimage.shift(3000 * wide_field(15, 45, 1, 2, pixel), (0, 0.3, 0.5), order=1)
    flat = voxwave.deconvolve(np.ones((9, 9, 9)), psf=recorded(bead), psf_background=100)
    np.testing.assert_allclose(flat, 1, rtol=0.01)


@pytest.mark.parametrize("shape", [(25,), (1, 31), (11, 11), (21, 1, 21)])
def test_a_recorded_line_or_small_crop_loses_its_hot_sample(shape):
    bead = 2000 * confocal(shape) ** 2
    picture = recorded(bead)
    picture.flat[picture.size // 2 + 4] += 4000
    x = np.random.default_rng(0).random(shape) ** 4 + 0.1
    with pytest.warns(voxwave.VoxwaveWarning, match="1 hot sample"):
        result = voxwave.deconvolve(x, psf=picture, psf_background=100, iterations=5)
    expected = voxwave.deconvolve(x, psf=bead, iterations=5)
    assert np.linalg.norm(result - expected) < 0.08 * np.linalg.norm(expected)


def test_two_lobes_around_the_middle_are_one_bead():
    lobes = sum(np.roll(confocal((41, 41)), side, 1) for side in (-6, 6))
    with pytest.warns(voxwave.VoxwaveWarning, match="taken together"):
        voxwave.deconvolve(np.ones((50, 50)), psf=lobes, iterations=1)


def test_two_recorded_spots_around_the_middle_are_refused(here):
    np.save("psf.npy", recorded(sum(np.roll(900 * confocal((41, 41)), n, 1) for n in (-6, 6))))
    np.save("in.npy", np.ones((50, 50)))
    line = "deconvolve in.npy -o out.npy --iterations 1 --psf"
    assert "evenly around its middle" in refused(f"{line} psf.npy", 1)
    ok("calc psf.npy -o clean.npy --expr 'maximum(x - 100, 0)'")
    assert "taken together" in ok(f"{line} clean.npy --psf-background 0")


def test_a_real_picture_of_four_beads_keeps_them_all_in_its_result():
    beads = voxwave.read(corpus("tiff/Bead_Image1_crop.tif"), slice="z=10:31")
    with pytest.warns(voxwave.VoxwaveWarning, match="4 bright spots"):
        result = voxwave.deconvolve(beads, psf=beads, background=1, iterations=10)
    before, after = (one.data.max(0).astype(float) for one in (beads, result))
    spots, count = ndimage.label(before > before.max() / 3)
    tops = [ndimage.maximum(one, spots, range(1, count + 1)) for one in (before, after)]
    assert count == 4 and (np.array(tops[1]) > tops[0]).all()


def test_an_offset_without_noise_is_found_inside_padding():
    bead = 200 * confocal((21, 21))
    light = without_background(np.pad(bead + 1000, 3))
    assert light.sum() == pytest.approx(bead.sum(), rel=0.01)


def test_a_hot_pixel_on_the_bead_itself():
    bead = 1000 * confocal((41, 41))
    picture = bead.copy()
    picture[20, 22] += 2000
    x = ndimage.gaussian_filter(np.random.default_rng(0).random((40, 40)) ** 20, 1.7)
    with pytest.warns(voxwave.VoxwaveWarning, match="1 hot sample"):
        result = voxwave.deconvolve(x, psf=picture)
    expected = voxwave.deconvolve(x, psf=bead)
    assert np.linalg.norm(result - expected) < 0.1 * np.linalg.norm(expected)

"""deconvolve, against the iteration written out with SciPy, and against a known truth."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal, special
from scipy.io import savemat

import voxwave
from support import noise, ok, refused
from voxwave import Array, Quantity
from voxwave.ops.deconvolve import psf as psfs
from voxwave.preview.progress import FitView


def by_scipy(data, psf, rounds, accelerates=False):
    valid = np.isfinite(data)
    data, psf = np.where(valid, data, 0).astype(float), psf / psf.sum()
    weights = signal.correlate(valid.astype(float), psf)
    gains = (weights > 1e-4) / np.maximum(weights, 1e-4)
    estimate = guess = gains * signal.correlate(data, psf)
    for done in range(2, rounds + 1):
        ratio = data / np.maximum(signal.convolve(guess, psf, "valid"), 1e-30)
        before, estimate = estimate, guess * gains * signal.correlate(ratio, psf)
        momentum = accelerates * (done - 1) / (done + 2)
        guess = np.maximum(estimate + momentum * (estimate - before), estimate / 4)
    inner = tuple(slice(n // 2, n // 2 + m) for n, m in zip(psf.shape, data.shape, strict=True))
    return np.where(valid, estimate[inner], np.nan)


def lopsided(shape):
    psf = noise(shape, "float64", seed=1)
    psf[tuple(n // 2 for n in shape)] = 3
    return psf


def gaussian(shape, sigma, centre=None):
    centre = [(n - 1) / 2 for n in shape] if centre is None else centre
    grid = np.ix_(*map(np.arange, shape))
    terms = (((i - c) / s) ** 2 for i, c, s in zip(grid, centre, sigma, strict=True))
    return np.exp(-sum(terms) / 2)


def named(data, axes, names):
    return Array._described(data, Array(data, axes)._description.with_metadata(channel_names=names))


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def beads(shape=(40, 100, 100), crop=10):
    """Return a crop of blurred beads under shot noise, the truth there, and the PSF."""
    random = np.random.default_rng(0)
    truth = ndimage.gaussian_filter((random.random(shape) < 4e-4) * 1e5, 1.2) + 2
    psf = gaussian((17, 13, 13), (2.5, 1.5, 1.5))
    blurred = signal.fftconvolve(truth, psf / psf.sum(), "same")
    inner = (slice(crop, -crop),) * 3
    return random.poisson(blurred[inner]).astype("uint16"), truth[inner], psf


@pytest.mark.parametrize(
    ("shape", "size"), [((11, 23, 30), (5, 3, 7)), ((301, 270), (7, 5)), ((99,), (9,))]
)
def test_it_equals_the_iteration(device, shape, size):
    x, psf = noise(shape) + 0.1, lopsided(size)
    x.flat[40] = np.nan
    for rounds, accelerates in (1, True), (4, False), (5, True):
        result = device.run(
            voxwave.deconvolve, x, psf=psf, iterations=rounds, accelerate=accelerates
        )
        expected = by_scipy(x, psf, rounds, accelerates)
        np.testing.assert_allclose(result, expected, rtol=0, atol=2e-4, strict=False)


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(3, 12), st.sampled_from([3, 5])), min_size=1, max_size=3))
def test_any_small_shape(sizes):
    shape, size = zip(*sizes, strict=True)
    x, psf = noise(shape, "float64") + 0.1, lopsided(size)
    result = voxwave.deconvolve(x, psf=psf, iterations=3, accelerate=False)
    np.testing.assert_allclose(result, by_scipy(x, psf, 3), rtol=1e-9)


def test_it_restores_a_crop_of_beads(device):
    x, truth, psf = beads()
    result = device.run(voxwave.deconvolve, x, psf=psf)
    assert error(x, truth) > 0.7 and error(result, truth) < 0.33
    assert result.min() >= 0 and result.sum() == pytest.approx(truth.sum(), rel=0.02)


def test_tiles_agree_with_the_whole(here, device):
    psf = gaussian((13, 13), (2, 2))
    truth = (noise((300, 300)) < 0.003) * 1e4 + 5
    x = np.random.default_rng(0).poisson(signal.fftconvolve(truth, psf / psf.sum(), "valid"))
    x = x.astype("uint16")
    np.save("in.npy", x)
    np.save("psf.npy", psf)
    line = f"deconvolve in.npy --psf psf.npy --device {device.name} -o"
    ok(f"{line} whole.npy")
    assert "tiled" in ok(f"{line} tiles.npy --memory 2M -v")
    assert error(np.load("tiles.npy"), np.load("whole.npy")) < 0.01


def test_each_channel_has_its_own_psf_and_background(device):
    x = noise((11, 2, 23, 30)) + np.reshape([1, 5], (2, 1, 1)).astype("float32")
    kernels = np.stack([lopsided((5, 3, 7)), lopsided((5, 3, 7))[::-1]])
    stack = named(device.put(x), "ZCYX", ("a", "b"))
    psf = named(kernels[::-1], "CZYX", ("b", "a"))
    result = voxwave.deconvolve(stack, psf=psf, iterations=3, background=[0.5, 4.5])
    for channel, level in enumerate([0.5, 4.5]):
        expected = by_scipy(x[:, channel] - level, kernels[channel], 3, True)
        assert error(device.get(result.data)[:, channel], expected) < 1e-4


def test_a_flat_psf_works_plane_by_plane(device):
    x, psf = noise((3, 23, 30)) + 0.1, lopsided((3, 7))
    result = device.run(voxwave.deconvolve, x, psf=psf, iterations=3)
    assert error(result, np.array([by_scipy(plane, psf, 3, True) for plane in x])) < 1e-4


def test_a_psf_is_centred_and_resampled():
    x = Array(noise((40, 50)) + 0.1, "YX", "y=0.2um,x=0.1um")
    expected = voxwave.deconvolve(x, sigma=(2, 3), iterations=5).data
    for psf in [
        7 * gaussian((30, 41), (2, 3), (11, 24)),
        gaussian((20, 30), (2, 3)),
        Array(gaussian((64, 17), (8, 1.5)), "YX", "y=50nm,x=0.2um"),
        Array(gaussian((31, 21), (3, 2)), "XY"),
    ]:
        assert error(voxwave.deconvolve(x, psf=psf, iterations=5).data, expected) < 0.004
    with pytest.warns(voxwave.VoxwaveWarning, match="background of 100"):
        bead = 100 + 900 * gaussian((41, 41), (2, 3))
        assert error(voxwave.deconvolve(x, psf=bead, iterations=5).data, expected) < 0.004


def test_a_hot_pixel_or_another_bead_is_not_the_centre():
    bead = 1000 * gaussian((41, 41), (2, 2))
    x = gaussian((60, 60), (2, 2), (30, 30))
    hot = bead.copy()
    hot[3, 5] = 3000
    with pytest.warns(voxwave.VoxwaveWarning, match="1 hot sample"):
        assert error(voxwave.deconvolve(x, psf=hot), voxwave.deconvolve(x, psf=bead)) < 1e-3
    with pytest.warns(voxwave.VoxwaveWarning, match="2 bright spots"):
        result = voxwave.deconvolve(x, psf=bead + 1200 * gaussian((41, 41), (2, 2), (7, 8)))
    assert error(result, voxwave.deconvolve(x, psf=bead)) < 0.01


def test_a_tight_crop_loses_its_offset():
    bead = 1000 * gaussian((15, 15), (2.5, 2.5))
    x = noise((40, 50)) + 0.1
    with pytest.warns(voxwave.VoxwaveWarning, match="background of 10"):
        result = voxwave.deconvolve(x, psf=bead + 100)
    assert error(result, voxwave.deconvolve(x, psf=bead)) < 0.02


@pytest.mark.parametrize("least", [-np.inf, 0])
def test_the_noise_around_a_bead_is_no_haze(least):
    x, psf = gaussian((16, 40, 40), (2, 3, 3)), gaussian((21, 49, 49), (1.6, 2, 2))
    bead = np.random.default_rng(0).normal(500 * psf, 5).clip(least)
    result = voxwave.deconvolve(x, psf=bead, iterations=5)
    assert error(result, by_scipy(x, psf[4:-4, 16:-16, 16:-16], 5, True)) < 0.02


def computed_psfs():
    y, x = np.indices((49, 49)) - 24
    r = np.hypot(y, x) + 1e-9
    return {
        "dark rings": np.rint(4095 * (2 * special.j1(r / 3) / (r / 3)) ** 2),
        "halo": np.exp(-(r**2) / 8) + 0.02 * np.exp(-(r**2) / 900),
        "annulus": 1.0 * (abs(r - 6) < 1.5)[17:-17, 17:-17],
    }


@pytest.mark.parametrize("name", computed_psfs())
def test_a_computed_psf_is_used_as_it_is(name):
    x, psf = noise((56, 56)) + 0.1, computed_psfs()[name]
    result = voxwave.deconvolve(x, psf=psf, iterations=3)
    assert error(result, by_scipy(x, psf, 3, True)) < 1e-4


@pytest.mark.parametrize("shape", [(17, 21), (18, 20), (25,)])
def test_a_psf_that_is_laid_out_for_an_fft(shape):
    x, sigma = noise((30, 40)[: len(shape)]) + 0.1, (2,) * len(shape)
    psf = np.fft.ifftshift(gaussian(shape, sigma))
    expected = by_scipy(x, gaussian((17,) * len(shape), sigma), 4, True)
    assert error(voxwave.deconvolve(x, psf=psf, iterations=4), expected) < 0.004


def test_a_psf_from_matlab_needs_its_axes_named(here):
    x, psf = noise((9, 12, 12)) + 0.1, lopsided((3, 5, 5))
    np.save("in.npy", x)
    savemat("psf.mat", {"psf": psf.transpose(1, 2, 0)})
    line = "deconvolve in.npy -o out.npy --layout ZYX --iterations 3 --strict --psf"
    ok(refused(f"{line} psf.mat").partition("as with ")[2])
    ok(f"{line} psf.tif")
    assert error(np.load("out.npy"), by_scipy(x, psf, 3, True)) < 1e-4


@pytest.mark.parametrize(("wavelength", "message"), [("0.52nm", "too small"), ("520um", "wider")])
def test_a_wavelength_in_the_wrong_unit_is_refused(wavelength, message):
    x = Array(noise((9, 40, 40)), "ZYX", "z=0.3um,y=0.1um,x=0.1um")
    with pytest.raises(voxwave.ParameterError, match=message):
        voxwave.deconvolve(x, optics=f"na=1.4,wavelength={wavelength},index=1.5")


def test_a_psf_with_no_z_spacing_has_the_inputs(here):
    np.save("in.npy", noise((9, 12, 12)))
    psf = lopsided((5, 3, 3)).astype("float32")
    meaning = {"axes": "ZYX", "unit": "um"}
    tifffile.imwrite("psf.tif", psf, imagej=True, resolution=(10, 10), metadata=meaning)
    line = "deconvolve in.npy -o out.npy --psf psf.tif --layout ZYX --spacing z=0.2um --strict -v"
    assert "5x3x3 samples" in ok(line)


def test_tiles_agree_under_a_streak(here):
    psf = np.eye(9) + np.diag(np.arange(9) == 4) / 10
    truth = (noise((208, 208)) < 0.01) * 1e3 + 5
    np.save("in.npy", signal.fftconvolve(truth, psf, "valid").astype("float32"))
    np.save("psf.npy", psf)
    ok("deconvolve in.npy --psf psf.npy -o whole.npy")
    assert "tiled" in ok("deconvolve in.npy --psf psf.npy -o tiles.npy --memory 1M -v")
    assert error(np.load("tiles.npy"), np.load("whole.npy")) < 0.01


def test_a_background_above_all_values_is_told(here, device):
    np.save("in.npy", noise((23, 30)))
    line = f"deconvolve in.npy --sigma 1 --device {device.name} --background"
    assert "all 0" in ok(f"{line} 70000 -o dark.npy")
    assert "all 0" not in ok(f"{line} 0.5 -o lit.npy")


def test_optics_give_the_airy_pattern_and_the_axial_sinc():
    optics = psfs.parse_optics("na=1.4,wavelength=520nm,index=1.515")
    fine = np.arange(-7 * 41 - 20, 7 * 41 + 21) * 0.1 / 41
    phase = 2 * np.pi * 1.4 / 0.52 * np.hypot(fine[:, None], fine) + 1e-12
    airy = ((special.j1(phase) / phase) ** 2).reshape(15, 41, 15, 41).sum((1, 3))
    psf = psfs.born_and_wolf(optics, [Quantity(0.1, "um")] * 2, [7, 7])
    assert error(psf / psf.sum(), airy / airy.sum()) < 1e-3
    steps = [Quantity(0.1, "um"), Quantity(1, "nm"), Quantity(1, "nm")]
    axial = psfs.born_and_wolf(optics, steps, [15, 0, 0])[:, 0, 0]
    expected = np.sinc(np.arange(-15, 16) * 0.1 * 1.4**2 / (2 * 1.515 * 0.52)) ** 2
    assert error(axial / axial.max(), expected) < 1e-3


def test_the_preview_gets_the_fit_of_each_round(here, device, monkeypatch):
    x, psf = noise((23, 30)) + 0.1, lopsided((3, 7))
    np.save("in.npy", x)
    np.save("psf.npy", psf)
    reported = {}
    monkeypatch.setattr(FitView, "take_reports", lambda view, fields: reported.update(fields))
    monkeypatch.setattr(FitView, "_fields", reported, raising=False)
    options = f"--no-accelerate --preview p.png --device {device.name}"
    ok(f"deconvolve in.npy -o out.npy --psf psf.npy --iterations 6 {options}")
    fits = reported["fits"]
    first = signal.correlate(x, psf) / signal.correlate(np.ones(x.shape), psf)
    blurred = signal.convolve(first, psf / psf.sum(), "valid")
    assert fits[0] == pytest.approx(special.kl_div(x, blurred).mean(), rel=1e-3)
    assert len(fits) == 5 and (np.diff(fits) < 0).all()


def test_sums_that_overflow_are_refused(here, device):
    np.save("in.npy", np.full((23, 30), 1e37, "float32"))
    line = f"deconvolve in.npy -o out.npy --sigma 1 --iterations 3 --device {device.name}"
    assert "--precision float64" in refused(line)
    ok(f"{line} --precision float64")
    np.testing.assert_allclose(np.load("out.npy"), 1e37, rtol=1e-3)


def test_negative_values_are_told(here, device):
    np.save("in.npy", noise((23, 30)) - 0.1)
    assert "--background" in ok(f"deconvolve in.npy -o out.npy --sigma 1 --device {device.name}")
    assert np.load("out.npy").min() >= 0


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("", 2, "exactly one"),
        ("--sigma 1 --iterations 0", 2, "from 1"),
        ("--optics na=1.4,wavelength=520,index=1.5", 2, "520nm"),
        ("--optics na=1.4,wavelength=520nm,index=1", 2, "less than index"),
        ("--optics na=1.4,wavelength=520nm,index=1.5", 1, "--spacing y="),
        ("--psf cube.npy", 1, "does not fit"),
        ("--psf dark.npy", 1, "no value above 0"),
        ("--sigma 1 --background 1,2", 1, "2 backgrounds for 1 channel"),
    ],
)
def test_refusals(here, options, status, message):
    np.save("in.npy", noise((9, 9)))
    np.save("cube.npy", noise((5, 5, 5)))
    np.save("dark.npy", np.zeros((3, 3)))
    assert message in refused(f"deconvolve in.npy -o out.npy {options}", status)


@pytest.mark.gpu
@pytest.mark.huge
def test_indices_beyond_32_bits():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 14 * 2**30:
        pytest.skip("needs 14 GiB of GPU memory")
    plane, psf = noise((1024, 1024), "uint8"), lopsided((3, 7))
    x = cupy.zeros((2050, *plane.shape), np.uint8)
    x[-1] = cupy.asarray(plane)
    result = voxwave.deconvolve(x, psf=psf, iterations=2)[-1].get()
    assert error(result, by_scipy(plane, psf, 2)) < 1e-4
    del x
    cupy.get_default_memory_pool().free_all_blocks()

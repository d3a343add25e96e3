"""Band filters by their response, and kernels against SciPy."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import voxwave
from engine_runs import run
from support import SCIPY_MODES, call_here, noise
from voxwave import Array, ParameterError, Table, VoxwaveWarning
from voxwave.core.choices import BANDS
from voxwave.core.description import Description
from voxwave.ops.filter.step import Filter, Weights


def step(kernel, mode):
    options = dict.fromkeys((*BANDS, "transition", "axes", "precision"))
    return Filter(
        kernel=Weights.of(kernel, Description.bare(kernel.shape, kernel.dtype)),
        correlate=False,
        mode=mode,
        cval=0.7,
        **options,
    )


@given(
    st.sampled_from(BANDS),
    st.floats(0.01, 0.49),
    st.floats(0.01, 0.49),
    st.sampled_from([None, 0.01, 0.4]),
)
def test_the_response(band, first, second, transition):
    edges = sorted([first, second])[: 1 + band.startswith("band")]
    if edges[1:] and edges[1] - edges[0] < 0.003:
        return
    with warnings.catch_warnings(action="ignore"):
        taps = voxwave.filter(np.eye(1, 8001, 4000)[0], **{band: edges}, transition=transition)
    np.testing.assert_allclose(taps, taps[::-1], atol=1e-12)
    width = min(transition or edges[0] / 5, 2 * edges[0], 1 - 2 * edges[-1], *np.diff(edges))
    gain, f = abs(np.fft.rfft(taps, 2**17)), np.fft.rfftfreq(2**17)
    is_passed = (np.searchsorted(edges, f) % 2 == 1) == (band in ("highpass", "bandpass"))
    is_clear = abs(f[:, None] - edges).min(1) >= width / 2
    assert gain[is_clear & ~is_passed].max(initial=0) < 1e-4
    assert abs(gain[is_clear & is_passed] - 1).max(initial=0) < 1e-3
    np.testing.assert_allclose(np.interp(edges, f, gain), 0.5, atol=1e-3)


def test_hum_is_removed_from_each_channel(device, here):
    t = np.arange(40_000)[:, None] / 1000
    clean = 0.3 * np.sin(2 * np.pi * t * [7, 120])
    voxwave.write(
        "a.wav", Array((clean + 0.5 * np.sin(2 * np.pi * 50 * t)).astype("f4"), "TC", {"t": "1kHz"})
    )
    status, messages = call_here(
        f"filter a.wav -o b.wav --bandstop 40Hz,60Hz -v --preview b.png --device {device.name} "
        f"--memory 1M"
    )
    assert (status, " taps, by FFT" in messages) == (0, True), messages
    np.testing.assert_allclose(voxwave.read("b.wav").data[999:-999], clean[999:-999], atol=1e-4)
    assert "500Hz" in call_here("filter a.wav -o c.wav --lowpass 0.6kHz")[1]


def test_periods():
    hours = np.arange(24 * 200)
    slow = np.sin(2 * np.pi * hours / 200)
    table = Table(
        {"date": np.datetime64("2024-01-01T00") + hours, "level": slow + np.sin(hours / 2)}
    )
    np.testing.assert_allclose(
        voxwave.filter(table, lowpass="30h").data[600:-600], slow[600:-600], atol=1e-3
    )
    with pytest.warns(VoxwaveWarning, match="taps and the axis only"):
        voxwave.filter(table[:100], highpass="30h")
    with pytest.raises(ParameterError, match="spacing"):
        voxwave.filter(slow, lowpass="30h")


@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.parametrize(
    ("shape", "size"),
    [((20, 33, 41), (4, 7, 6)), ((50, 61), (3, 2)), ((20_001,), (1000,)), ((9000,), (3501,))],
)
def test_a_kernel_equals_ndimage(device, here, mode, shape, size):
    x, kernel = noise(shape), noise(size, "f8", 1) - 0.3
    bound = 2e-6 * abs(kernel).sum()
    for name in "correlate", "convolve":
        expected = getattr(ndimage, name)(x.astype("f8"), kernel, mode=mode, cval=0.7)
        result = device.run(
            voxwave.filter, x, kernel=kernel, correlate=name == "correlate", mode=mode, cval=0.7
        )
        np.testing.assert_allclose(result, expected, atol=bound)
    if mode == "constant":
        zeros = device.run(voxwave.filter, x, kernel=kernel, mode=mode)
        np.testing.assert_allclose(
            zeros, ndimage.convolve(x.astype("f8"), kernel, mode=mode), atol=bound
        )
    block = tuple(length // 3 + 1 for length in shape)
    np.testing.assert_allclose(run(x, [step(kernel, mode)], device, block)[0], expected, atol=bound)


@given(
    st.lists(st.tuples(st.integers(1, 6), st.integers(1, 15)), min_size=1, max_size=3),
    st.sampled_from(SCIPY_MODES),
)
def test_kernels_of_any_size(lengths, mode):
    shape, size = zip(*lengths, strict=True)
    x, kernel = noise(shape, "f8"), noise(size, "f8", 1)
    theirs = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge"}.get(mode, mode)
    expected = ndimage.convolve(np.pad(x, 8, theirs), kernel)[(slice(8, -8),) * x.ndim]
    np.testing.assert_allclose(voxwave.filter(x, kernel=kernel, mode=mode), expected, atol=1e-11)


@pytest.mark.parametrize(
    ("shape", "size"),
    [((60, 70), (11, 13)), ((60, 70), (3, 3)), ((2, 30_000), (1, 301)), ((30_000, 2), (301, 1))],
)
def test_a_nan_reaches_only_as_far_as_the_kernel(device, shape, size):
    x, kernel = noise(shape), noise(size, "f8", 1) - 0.3
    kernel[0, 0], x.flat[[700, 3000]] = 0, (np.nan, np.inf)
    with warnings.catch_warnings(action="ignore"):
        result = device.run(voxwave.filter, x, kernel=kernel)
    np.testing.assert_allclose(result, ndimage.convolve(x.astype("f8"), kernel), atol=2e-4)


def test_kernels_from_files(device, here):
    x, psf = noise((2, 20, 30), "c16"), noise((9, 9), "f8")
    voxwave.write("x.tif", Array(x, "CYX"))
    voxwave.write("psf.tif", psf)
    (here / "taps.txt").write_text("1 2 4\n")
    for options, kernel in (
        ("--kernel psf.tif", psf[None]),
        ("--kernel taps.txt --axis y", [[[1], [2], [4]]]),
    ):
        assert call_here(f"filter x.tif -o y.npy {options} --device {device.name}") == (0, "")
        np.testing.assert_allclose(np.load("y.npy"), ndimage.convolve(x, kernel))

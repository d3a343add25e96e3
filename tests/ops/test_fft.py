"""fft in the library, against NumPy in long double, SciPy's windows, and cases worked on paper."""

import warnings

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import voxwave
from support import noise
from voxwave import DTypeError, ParameterError, ShapeError, VoxwaveWarning, fft
from voxwave.ops.shared.fourier import stockham

BEYOND = [257, 360, 512, 625, 1000, 1001, 1024, 2187, 2197, 2310, 3375, 4095, 4096, 4097, 6000]


def centred(shape, dtype, seed=0):
    return noise(shape, dtype, seed) - (0.5 + 0.5j if np.dtype(dtype).kind == "c" else 0.5)


def wide(x):
    return x.astype(np.clongdouble if x.dtype.kind == "c" else np.longdouble)


def assert_accurate(actual, expected, slack=1):
    """The documented bound on the relative L2 error."""
    assert actual.shape == expected.shape
    bound = {4: 6e-7, 8: 2e-15}[actual.real.itemsize] * slack
    assert np.linalg.norm((actual - expected).ravel()) <= bound * np.linalg.norm(expected.ravel())


@pytest.mark.parametrize("length", [*range(1, 257), *BEYOND])
def test_every_length_in_each_kind_and_precision(device, length):
    for real, complex_ in ("f4", "c8"), ("f8", "c16"):
        z, x = centred((5, length), complex_), centred((5, length), real)
        half = z[:, : length // 2 + 1]
        results = [
            (device.run(fft, z, axes=-1), np.fft.fft(wide(z))),
            (device.run(fft, z, axes=-1, inverse=True), np.fft.ifft(wide(z))),
            (device.run(fft, x, axes=-1, real=True), np.fft.rfft(wide(x))),
            (
                device.run(fft, half, axes=-1, real=True, inverse=True, n=length),
                np.fft.irfft(wide(half), length),
            ),
        ]
        assert [actual.dtype for actual, _ in results] == [complex_] * 3 + [real]
        for actual, expected in results:
            assert_accurate(actual, expected)


@pytest.mark.parametrize("length", [*range(1, 257), 1001, 4096])
def test_the_numpy_stages_at_every_length(length):
    for dtype in "c8", "c16":
        z = centred((3, length), dtype)
        if any(length % p == 0 for p in range(17, length + 1) if all(p % q for q in range(2, p))):
            with pytest.raises(ParameterError, match="auto"):
                fft(z, axes=1, radix=4)
        else:
            assert_accurate(fft(z, axes=1, radix=4), np.fft.fft(wide(z)))


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize(
    ("length", "radix"),
    [
        *[(radix * radix, radix) for radix in range(2, 17)],
        (120, "4,5,6"),
        (120, (2, 6, 5, 2)),
        (4096, 2),
        (48000, (16, 15, 10, 10, 2)),
        (2**14, 4),
    ],
)
def test_a_given_plan(device, length, radix, dtype):
    z, options = centred((3, length), dtype), {"axes": 1, "radix": radix}
    spectrum = device.run(fft, z.real, real=True, **options)
    assert_accurate(spectrum, np.fft.rfft(wide(z.real)))
    again = device.run(fft, spectrum, real=True, inverse=True, n=length, **options)
    assert_accurate(again, np.fft.irfft(wide(spectrum), length))
    assert_accurate(device.run(fft, z.T, axes=0, radix=radix, inverse=True), np.fft.ifft(wide(z)).T)


def test_the_given_stages_are_the_ones_that_run(monkeypatch):
    seen, original = [], stockham.roots_of_unity
    monkeypatch.setattr(stockham, "roots_of_unity", lambda k, n: seen.append(n) or original(k, n))
    fft(noise((128, 120)), radix={"y": 4, "x": (4, 5, 6)})
    assert seen[1::2] == [4, 5, 6, 4, 4, 4, 2]


@pytest.mark.parametrize(
    "shape", [(300, 20), (20, 300), (7, 34, 19), (3, 19, 40), (1024, 5), (4096, 9), (1, 6, 1)]
)
def test_several_axes(device, shape):
    x, axes = centred(shape, "f4"), range(len(shape))
    assert_accurate(device.run(fft, x), np.fft.fftn(wide(x)))
    for chosen in tuple(axes), tuple(axes)[::-1]:
        spectrum = device.run(fft, x, axes=chosen, real=True)
        assert_accurate(spectrum, np.fft.rfftn(wide(x), axes=chosen))
        n = shape[chosen[-1]]
        assert_accurate(device.run(fft, spectrum, axes=chosen, real=True, inverse=True, n=n), x, 2)


@given(
    st.sampled_from([(6, 10), (9, 17), (19, 5), (2, 200)]),
    st.sampled_from([None, (8, 12), (5, 19), (7, 4)]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["backward", "ortho", "forward", "none"]),
)
def test_lengths_norms_and_shifts(device, shape, n, inverse, real, shift, norm):
    x = centred(shape, "f8" if real and not inverse else "c16")
    rolled = ((0,) if real else (0, 1)) if shift else ()
    options = {"inverse": inverse, "real": real, "shift": shift, "norm": norm, "n": n}
    if norm == "none":
        norm = "forward" if inverse else "backward"
    function = getattr(np.fft, "i" * inverse + "r" * real + "fftn")
    expected = np.fft.ifftshift(x, rolled) if inverse and rolled else x
    expected = function(wide(expected), n, (0, 1), norm)
    expected = np.fft.fftshift(expected, rolled) if rolled and not inverse else expected
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_accurate(device.run(fft, x, **options), expected)
    assert not caught


@pytest.mark.parametrize("length", [12, 15, 19, 600])
@pytest.mark.parametrize("real", [False, True])
def test_spectra(device, length, real):
    x = centred((4, length), "f4")
    z = (np.fft.rfft if real else np.fft.fft)(x.astype("f8"))

    def spectrum(kind):
        result = device.run(fft, x, axes=1, real=real, spectrum=kind)
        assert result.dtype == np.float32
        return result

    assert_accurate(spectrum("magnitude"), abs(z))
    assert_accurate(spectrum("power"), abs(z) ** 2, 2)
    np.testing.assert_allclose(spectrum("db"), 20 * np.log10(abs(z)), atol=2e-3)
    np.testing.assert_allclose(np.exp(1j * spectrum("phase")), z / abs(z), atol=2e-4)


def test_a_magnitude_outlasts_its_square(device):
    x = np.array([[3e30, 4e30j], [3e-30, 4e-30j], [0, 0]], "c8")
    result = device.run(fft, x, axes=1, spectrum="magnitude")[:, 0]
    np.testing.assert_allclose(result, [5e30, 5e-30, 0], rtol=1e-6)
    assert device.run(fft, x, axes=1, spectrum="db")[2, 0] == -np.inf


@pytest.mark.parametrize("window", ["hann", "hamming", "blackman"])
@pytest.mark.parametrize(("n", "real"), [(None, False), ((16, 30), True), ((8, 17), True)])
def test_the_mean_goes_first_then_the_window_then_the_padding(device, window, n, real):
    x = noise((3, 10, 22), "f4") + 1e5
    kept = x[:, : n[0], : n[1]].astype("f8") if n else x.astype("f8")
    kept -= kept.mean((1, 2), keepdims=True)
    kept *= np.outer(*(signal.get_window(window, length) for length in kept.shape[1:]))
    result = device.run(fft, x, axes="yx", n=n, real=real, window=window, detrend=True)
    assert_accurate(result, (np.fft.rfftn if real else np.fft.fftn)(kept, n, (1, 2)))


@pytest.mark.parametrize(
    ("frame", "hop", "n"), [(32, None, None), (15, 4, 20), (19, 40, None), (400, 7, None)]
)
@pytest.mark.parametrize("shape", [(501,), (2, 501, 3)])
@pytest.mark.parametrize("dtype", ["i2", "c8"])
def test_frames(device, shape, frame, hop, n, dtype):
    x, axis, real = noise(shape, dtype), len(shape) // 2, dtype == "i2"
    starts = range(0, 501 - frame + 1, hop or frame // 2)
    frames = wide(np.stack([x.take(range(s, s + frame), axis) for s in starts], axis))
    frames -= frames.mean(axis + 1, keepdims=True)
    options = {"frame": frame, "hop": hop, "n": n, "real": real, "detrend": True}
    expected = (np.fft.rfft if real else np.fft.fft)(frames, n, axis + 1)
    assert_accurate(device.run(fft, x, axes=axis, **options), expected)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "u2", "f2", "i4", "u8"])
def test_the_type_rule(device, dtype):
    x = noise((6, 20), dtype)
    result = device.run(fft, x, real=True)
    assert result.dtype == ("c8" if x.itemsize <= 2 else "c16")
    assert_accurate(result, np.fft.rfftn(wide(x)))
    assert device.run(fft, x, precision="float64").dtype == "c16"


@pytest.mark.parametrize("storage", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(33, 24), (5, 1000), (3, 19), (60, 7)])
def test_half_storage(device, storage, shape):
    pairs = centred((*shape, 2), "f4").astype(storage)
    values = pairs.astype("f8") @ [1, 1j]
    options = {"interleaved": True, "storage": storage.__name__}
    bound = float(ml_dtypes.finfo(storage).eps)

    def check(actual, expected):
        assert actual.dtype == storage
        actual = (
            actual.astype("f8") @ [1, 1j] if expected.dtype.kind == "c" else actual.astype("f8")
        )
        assert np.linalg.norm(actual - expected) < bound * np.linalg.norm(expected)

    check(device.run(fft, pairs, **options), np.fft.fftn(values))
    check(device.run(fft, pairs[..., 0], real=True, **options), np.fft.rfftn(values.real))
    n = 2 * shape[1] - 2
    inverse = device.run(fft, pairs, real=True, inverse=True, n=n, norm="ortho", **options)
    check(inverse, np.fft.irfftn(values, norm="ortho"))


def test_float16_overflows_only_in_storage_and_says_so(device):
    ones = np.ones((256, 256), "f2")
    result = device.run(fft, ones)
    assert result.dtype == np.complex64 and result[0, 0] == 65536
    with pytest.warns(VoxwaveWarning, match="overflow"):
        result = device.run(fft, ones, real=True, interleaved=True, storage="float16")
    assert result[0, 0, 0] == np.inf
    assert device.run(fft, ones, real=True, interleaved=True, storage="bfloat16")[0, 0, 0] == 65536


def test_small_round_trips(device):
    x = np.array([-9.0, 1, 3])
    np.testing.assert_allclose(device.run(fft, device.run(fft, x), inverse=True), x)
    for signal_ in x, np.array([5.0]):
        half = device.run(fft, signal_, real=True)
        back = device.run(fft, half, real=True, inverse=True, n=len(signal_))
        np.testing.assert_allclose(back, signal_)


@pytest.mark.parametrize("length", [131, 65537])
def test_an_impulse_of_prime_length(device, length):
    np.testing.assert_allclose(device.run(fft, np.eye(1, length)[0]), np.ones(length), atol=1e-12)


@pytest.mark.parametrize("shape", [(9,), (18,), (6, 18), (19, 9)])
def test_a_spectrum_is_left_untouched(device, shape):
    original = noise(shape, "c8")
    spectrum, n = device.put(original.copy()), 2 * shape[-1] - 2
    first, second = (device.get(fft(spectrum, real=True, inverse=True, n=n)) for _ in range(2))
    assert (first == second).all() and (device.get(spectrum) == original).all()


@pytest.mark.parametrize("length", [8, 15, 512])
def test_a_bad_line_leaves_its_neighbours_alone(device, length):
    x = centred((40, length), "f4")
    x[3] *= 1e20
    x[6, 2] = np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", VoxwaveWarning)
        result = device.run(fft, x, axes=1, real=True)
    kept = [row for row in range(40) if row not in (3, 6)]
    assert_accurate(result[kept], np.fft.rfft(wide(x[kept])))


def test_strides_on_either_side_leave_the_gaps_untouched(device):
    z, buffer = centred((6, 50), "c8"), device.put(np.full((7, 64), 9, "c8"))
    fft(device.put(z)[::2, 1:41:2], axes=1, out=buffer[::3, 2:62:3])
    result = device.get(buffer)
    assert_accurate(result[::3, 2:62:3], np.fft.fft(wide(z[::2, 1:41:2])))
    result[::3, 2:62:3] = 9
    assert (result == 9).all()


def test_pairs_at_an_odd_offset_and_in_place(device):
    flat = centred(49, "f4")
    expected = np.fft.fft(wide(flat[1:]).reshape(24, 2) @ np.array([1, 1j]))
    source, target = device.put(flat.copy()), device.put(np.zeros(50, "f4"))
    for out in target[1:-1].reshape(24, 2), source[1:].reshape(24, 2):
        fft(source[1:].reshape(24, 2), interleaved=True, out=out)
        assert_accurate(device.get(out).copy().view("c8")[:, 0], expected)
    assert not device.get(target)[[0, -1]].any()


def test_an_empty_batch(device):
    assert device.run(fft, np.zeros((0, 8)), axes=1, real=True).shape == (0, 5)


def test_channels_are_not_mixed():
    x = noise((2, 6, 8))
    assert_accurate(fft(voxwave.Array(x, "CYX")).data, np.fft.fft2(wide(x)))


@pytest.mark.parametrize(
    ("shape", "options", "error", "message"),
    [
        ((120,), {"radix": "4,5"}, ParameterError, "multiply to 20.*120 = 2 × 2 × 2 × 3 × 5.*auto"),
        ((120,), {"radix": (4, 5, 3), "real": True}, ParameterError, "multiply to 60"),
        ((97,), {"radix": 4}, ParameterError, "97, a prime.*auto"),
        ((34,), {"radix": "17,2"}, ParameterError, "2 to 16"),
        ((8,), {"n": 0}, ParameterError, "from 1"),
        ((8,), {"hop": 2}, ParameterError, "--frame"),
        ((8,), {"storage": "float16"}, ParameterError, "--interleaved"),
        ((8,), {"inverse": True, "window": "hann"}, ParameterError, "--inverse"),
        ((8,), {"frame": 9}, ShapeError, "longer"),
        ((8, 8), {"frame": 4}, ShapeError, "--axes"),
        ((8, 3), {"interleaved": True}, ShapeError, "last axis of 2"),
        ((0,), {}, ShapeError, "length 0"),
        ((1,), {"real": True, "inverse": True}, ShapeError, "-n"),
        ((), {}, ShapeError, "single value"),
    ],
)
def test_bad_arguments(shape, options, error, message):
    with pytest.raises(error, match=message):
        fft(np.zeros(shape), **options)


def test_real_refuses_complex_input():
    with pytest.raises(DTypeError, match="real input"):
        fft(np.zeros(4, complex), real=True)


def test_lengths_go_with_the_axes_as_they_are_named():
    x = centred((4, 6), "f8")
    assert_accurate(fft(x, axes=(1, 0), n=(8, 16)), np.fft.fftn(wide(x), (8, 16), (1, 0)))


def test_decibels_fit_float16_where_their_values_do_not(device):
    options = {"real": True, "interleaved": True, "storage": "float16", "spectrum": "db"}
    result = device.run(fft, np.full((8, 256), 300, "f4"), **options)
    assert result[0, 0] == pytest.approx(20 * np.log10(300 * 2048), abs=0.1)


def test_more_bins_make_a_finer_spacing():
    """Only without a record, which a length of another value would contradict."""
    spectrum = voxwave.Array(np.fft.rfft(noise(8)), "X", "2um")
    signals = [fft(spectrum, inverse=True, real=True, n=n) for n in (8, 9, 16)]
    assert [one.spacing["x"].value for one in signals] == [2, 2, 1]


@pytest.mark.parametrize("bad", [np.nan, np.inf, complex(0, np.nan)])
@pytest.mark.parametrize(
    "options", [{}, {"inverse": True}, {"shift": True}, {"window": "hann"}, {"radix": "3,5"}]
)
def test_a_sample_that_is_not_finite_is_reported_wherever_it_stands(bad, options):
    for place in range(15):
        x = np.ones((3, 15), np.complex64)
        x[2, place] = bad
        with pytest.warns(voxwave.VoxwaveWarning, match="1 of the input's samples held NaN"):
            voxwave.fft(x, axes=1, **options)

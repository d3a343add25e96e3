"""The rules that all library functions follow: arrays, types, axes and out=."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage

import voxwave
from support import CPU, GPU, assert_close, environment, noise
from voxwave import Array, DTypeError, ParameterError, ShapeError, VoxwaveWarning
from voxwave.ops.log.step import Log
from voxwave.ops.shared.cast import cast_steps


def expected(x, sigma=1):
    return ndimage.gaussian_filter(np.asarray(x, float), sigma)


def test_importing_voxwave_loads_nothing_and_every_public_name_exists():
    code = "import sys, voxwave; assert 'numpy' not in sys.modules; from voxwave import *"
    assert subprocess.run([sys.executable, "-c", code], env=environment()).returncode == 0


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f2", "f4", ">u2", "i4", "u8", ">f8", "g"])
def test_narrow_types_give_float32_and_wide_ones_float64(dtype):
    x = noise((6, 7), dtype)
    result = voxwave.smooth(x, 1)
    assert result.dtype == ("f8" if dtype in ("i4", "u8", ">f8", "g") else "f4")
    assert_close(result, expected(x), 2 * float(x.max()))


def test_precision_overrules_the_type_rule(device):
    x = noise((6, 40), "uint16")
    assert_close(device.run(voxwave.smooth, x, 1, precision="float64"), expected(x), 65535)
    assert device.run(voxwave.smooth, x.astype(float), 1, precision=np.float32).dtype == "f4"


@pytest.mark.parametrize("view", [np.s_[::-1, ::2], np.s_[1:, 3:], np.s_[:, 5]], ids=str)
def test_strided_input_is_read_right_and_left_unchanged(device, view):
    x = noise((20, 41))
    placed = device.put(x.copy())
    assert_close(device.get(voxwave.smooth(placed.T[view], 1)), expected(x.T[view]))
    np.testing.assert_array_equal(device.get(placed), x)


def test_unaligned_and_read_only_input_works():
    x = noise((9, 32))
    assert_close(voxwave.smooth(np.ndarray(x.shape, "f4", b"." + x.tobytes(), 1), 1), expected(x))


@pytest.mark.parametrize("shape", [(0,), (3, 0, 2)])
@pytest.mark.parametrize("function", [voxwave.smooth, voxwave.log])
def test_empty_stays_empty(device, function, shape):
    result = device.run(function, np.zeros(shape, np.uint8), 1)
    assert (result.shape, result.dtype) == (shape, np.float32)


def test_a_scalar_is_its_own_smoothing(device):
    assert device.run(voxwave.smooth, np.float32(3), 1, nan="fill", dtype="u1") == 3


def test_out_may_be_strided_and_its_gaps_are_left_alone(device):
    x, wide = noise((9, 40)), device.put(np.full((9, 80), 7, np.float32))
    out = wide[:, ::2]
    assert voxwave.smooth(device.put(x), 1, out=out) is out
    assert_close(device.get(wide)[:, ::2], expected(x))
    assert (device.get(wide)[:, 1::2] == 7).all()


def test_out_may_be_the_input(device):
    x = noise((300, 1024))
    placed = device.put(x.copy())
    assert_close(device.get(voxwave.smooth(placed, 1, out=placed)), expected(x))


@pytest.mark.parametrize(
    ("out", "error"),
    [
        (np.empty((2, 3), "f4"), ShapeError),
        (np.empty((3, 3), "u1"), DTypeError),
        (np.broadcast_to(np.float32(0), (3, 3)), ParameterError),
        ([0] * 9, ParameterError),
    ],
)
def test_an_unfit_out_is_refused(out, error):
    with pytest.raises(error):
        voxwave.smooth(np.ones((3, 3), "f4"), 1, out=out)


def test_text_and_ragged_lists_are_refused():
    with pytest.raises(DTypeError):
        voxwave.smooth(["a", "b"], 1)
    with pytest.raises(ShapeError):
        voxwave.smooth([[1], [1, 2]], 1)


def test_masked_samples_are_missing():
    x = np.ma.masked_equal([1, 1, 999, 1, 1], 999)
    assert_close(voxwave.smooth(x, 1, nan="fill"), np.ones(5))


@pytest.mark.parametrize("axes", ["CYX", "TYX", "MYX"])
def test_channels_times_and_positions_are_not_mixed_unless_named(axes):
    planes = Array(np.stack([np.zeros((5, 5)), np.ones((5, 5))]), axes)
    assert_close(voxwave.smooth(planes, 1).data, planes.data)
    assert_close(voxwave.smooth(planes, {axes[0]: 1}).data, expected(planes, (1, 0, 0)))


@pytest.mark.parametrize(
    ("options", "sigmas"),
    [
        ({"sigma": "1,2,3"}, (0, 1, 2, 3)),
        ({"sigma": np.array([1, 2, 0, 1])}, (1, 2, 0, 1)),
        ({"sigma": "x=2,z=1"}, (0, 1, 0, 2)),
        ({"sigma": 1, "axes": "yx"}, (0, 0, 1, 1)),
        ({"sigma": (1, 2), "axes": "-1,0"}, (1, 0, 0, 2)),
        ({"sigma": "1um"}, (0, 0.5, 2, 2)),
        ({"sigma": "t=500ms,x=1e3nm"}, (0.25, 0, 0, 2)),
    ],
    ids=str,
)
def test_sigma_finds_its_axes_and_the_metadata_is_kept(options, sigmas):
    x = Array(noise((4, 5, 6, 7)), "TZYX", "t=2s,z=2um,y=0.5um,x=0.5µm")
    result = voxwave.smooth(x, **options)
    assert_close(result.data, expected(x, sigmas))
    assert (result.axes, result.spacing) == ("TZYX", x.spacing)


def test_the_last_three_unlabelled_axes_are_z_y_x():
    x = noise((4, 5, 6, 7))
    assert_close(voxwave.smooth(x, "z=1um", spacing="z=2um"), expected(x, (0, 0.5, 0, 0)))


@pytest.mark.parametrize("options", [{"axes": "c"}, {"axes": 2}, {"layout": "ZYX"}], ids=str)
def test_axes_that_are_not_there_are_refused(options):
    with pytest.raises(ShapeError):
        voxwave.smooth(np.ones((5, 5)), 1, **options)


def test_an_unlabelled_colour_axis_is_pointed_out():
    with pytest.raises(ShapeError, match="--layout YXS"):
        voxwave.smooth(Array(noise((5, 5, 3))), 1)


@pytest.mark.parametrize(
    ("values", "dtype", "result", "warning"),
    [
        ([-0.6, 0.5, 1.5, 254.6, 255.6, np.inf], "uint8", [0, 0, 2, 255, 255, 255], "^3 .*clipped"),
        ([2.0**63, -(2.0**63), -1e30], "int64", [2**63 - 1, -(2**63), -(2**63)], "^2 .*clipped"),
        ([1e6, -1e6, np.inf], "float16", [65504, -65504, np.inf], "^2 .*clipped"),
        ([np.nan, 3], "int16", [0, 3], "^1 .*NaN"),
        ([0.4, 0.6, 7], "bool", [False, True, True], "^1 .*clipped"),
    ],
)
def test_dtype_rounds_clips_and_says_so(device, values, dtype, result, warning):
    with pytest.warns(VoxwaveWarning) as caught:
        converted = device.run(voxwave.smooth, values, 0, dtype=dtype)
    assert (converted.dtype, converted.tolist()) == (dtype, result)
    assert re.search(warning, str(caught[-1].message))


def test_dtype_same_rounds_once_at_the_end(device):
    x = noise((9, 40), "uint8")
    result = device.run(voxwave.smooth, x, 1, dtype="same")
    assert result.dtype == np.uint8
    assert abs(result - expected(x)).max() <= 0.5001


def test_dtype_will_not_drop_an_imaginary_part():
    with pytest.raises(DTypeError):
        voxwave.smooth([1j, 2], 1, dtype="float32")


def test_steps_are_picklable_values():
    options = {"axes": "yx", "mode": "wrap", "cval": 0, "precision": None, "truncate": 4}
    steps = [Log(sigma="1um", kernel="sampled", scale_normalize=True, **options)]
    steps += cast_steps("uint8")
    assert set(pickle.loads(pickle.dumps(steps))) == set(steps)


@pytest.mark.gpu
def test_one_operand_on_the_gpu_brings_the_rest_there():
    x, taps = noise((9, 40)), np.array([1.0, 2, 1])
    out = GPU.put(np.empty_like(x))
    assert_close(voxwave.smooth(x, 1, out=out).get(), expected(x))
    assert_close(
        GPU.get(voxwave.separable(x, GPU.put(taps))), CPU.run(voxwave.separable, x, taps), 16
    )
    assert_close(GPU.get(voxwave.smooth(Array(GPU.put(x), "YX"), 1).data), expected(x))


@pytest.mark.gpu
def test_dlpack_arrays_stay_on_the_gpu_and_on_the_current_stream():
    import cupy

    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    x = noise((64, 300, 300))
    with cupy.cuda.Stream(non_blocking=True):
        result = voxwave.smooth(Foreign(cupy.asarray(x) * 2), 1).get()
    assert_close(result, 2 * expected(x))


@pytest.mark.gpu
def test_a_repeated_call_is_as_right_as_the_first():
    import cupy

    x = noise((6, 40, 64))
    matrix = voxwave.SparseMatrix(
        np.arange(65), np.arange(64)[::-1], np.full(64, 2, "f4"), (64, 64)
    )
    calls = [
        (lambda x, **out: voxwave.smooth(x, 1, **out), x),
        (lambda x, **out: voxwave.median(x, 3, **out), x),
        (lambda x, **out: voxwave.fft(x, axes=2, **out), x.astype("c8")),
        (lambda x, **out: voxwave.spmv(matrix, x, alpha=3, **out), x[0, 0]),
        (lambda x, **out: voxwave.spmv(matrix, x, beta=2, y=x + 1, **out), x[0].T.copy()),
        (lambda x, **out: voxwave.spmv(matrix, x, transpose=True, **out), x[0, 0].astype("f8")),
    ]
    for call, values in calls:
        for factor in 1, 2, 3:
            given, expected = cupy.asarray(factor * values), call(factor * values)
            strided = cupy.repeat(given, 2, -1)[..., ::2]
            results = call(given), call(strided), call(given, out=strided), call(given, out=given)
            for result in results:
                np.testing.assert_allclose(result.get(), expected, atol=1e-4)
        with pytest.raises(voxwave.ShapeError):
            call(given, out=cupy.empty(7, given.dtype))


@pytest.mark.gpu
def test_repeated_expressions_and_statistics_read_their_new_arrays():
    for factor in 1, 2, 3:
        x, plane, row = (factor * noise(shape) for shape in ((6, 40, 1001), (40, 1001), (6, 1, 1)))
        on_gpu = [GPU.put(one) for one in (x, plane, row)]
        result = voxwave.calc(on_gpu[0], "b - x * a", a=on_gpu[1], b=on_gpu[2])
        np.testing.assert_allclose(result.get(), row - x * plane, atol=1e-5)
        for other, values in (on_gpu[1], plane), (GPU.put(x[::-1]), x[::-1]):
            assert (voxwave.compare(on_gpu[0], "le", other).get() == (x <= values)).all()
        for op, axes in ("max", 0), ("mean", 2), ("std", None), ("sum", (0, 2)):
            result = voxwave.reduce(on_gpu[0], op, axes=axes)
            np.testing.assert_allclose(result.get(), getattr(np, op)(x.astype("f8"), axes), 1e-6)

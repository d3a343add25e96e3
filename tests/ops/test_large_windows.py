"""Medians that are too large for a network, and balls, against sorting each window."""

import importlib
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import voxwave
from engine_runs import run
from support import CPU, SCIPY_MODES
from voxwave.ops.median.step import Median
from voxwave.ops.morph.step import Morph
from voxwave.ops.shared.windows import cpu, medians

PADDINGS = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge"}


@pytest.fixture(autouse=True, scope="module")
def with_imports():
    """Once these are imported, they are used for work of any size."""
    for module in "cv2", "voxwave.ops.shared.windows.ranks_cpu":
        importlib.import_module(module)


def samples(shape, dtype):
    """Return values from all of a type's range, with a flat part and a ramp."""
    random, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind == "f":
        x = (random.normal(size=shape) * 10 ** random.uniform(-3, 3, shape)).astype(dtype)
        x.flat[::97], x.flat[::89] = np.inf, -np.inf
    elif dtype.kind == "b":
        x = random.random(shape) < 0.5
    else:
        x = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    flat, fifth = x.reshape(-1), x.size // 5
    flat[:fifth].sort()
    flat[x.size - fifth :] = flat[-1]
    return x


def windows_of(x, size, mode):
    sides = [(n // 2, (n - 1) // 2) for n in size]
    fill = {"constant_values": 1} if mode == "constant" else {}
    padded = np.pad(x, sides, PADDINGS.get(mode, mode), **fill)
    return np.lib.stride_tricks.sliding_window_view(padded, size)


def true_median(x, size, mode="reflect"):
    rows = np.sort(windows_of(x, size, mode).reshape(*x.shape, -1))
    return np.where(np.isnan(rows[..., -1]), rows[..., -1], rows[..., rows.shape[-1] // 2])


def true_extreme(x, op, size, mode="reflect"):
    places = np.moveaxis(np.indices(size), 0, -1) - np.array(size) // 2
    ball = np.sum((places / np.maximum(np.array(size) // 2, 1)) ** 2, -1) <= 1 + 1e-9
    return (np.min if op == "erode" else np.max)(windows_of(x, size, mode)[..., ball], -1)


def assert_same(result, expected):
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("mode", SCIPY_MODES)
def test_edges_and_blocks(device, here, mode):
    x, size = samples((2, 70, 101), "u2"), (1, 15, 15)
    expected = true_median(x, size, mode)
    assert_same(device.run(voxwave.median, x, size, mode=mode, cval=1), expected)
    step = Median(size=size, axes=None, mode=mode, cval=1)
    assert_same(run(x, [step], device, (1, 35, 60))[0], expected)
    for op in "erode", "dilate":
        expected = true_extreme(x, op, size, mode)
        assert_same(
            device.run(voxwave.morph, x, op, size, shape="ball", mode=mode, cval=1), expected
        )
        step = Morph(op=op, shape="ball", size=size, axes=None, mode=mode, cval=1)
        assert_same(run(x, [step], device, (1, 35, 60))[0], expected)


@pytest.mark.parametrize(
    ("dtype", "shape", "size"),
    [
        ("u1", (40, 70), (31, 31)),
        ("?", (40, 70), (12, 14)),
        ("i2", (9, 20, 35), (7, 6, 9)),
        ("f2", (20, 33, 3), (13, 13, 1)),
        ("f4", (37, 41), (51, 51)),
        ("f8", (2100,), (301,)),
        ("i8", (300, 3), (140, 1)),
        ("u8", (2100,), (301,)),
        ("u4", (4, 5, 2, 6, 7), (3, 2, 1, 3, 3)),
        ("u2", (3, 4, 5), (41, 41, 41)),
    ],
)
def test_median(device, dtype, shape, size):
    x = samples(shape, dtype)
    with warnings.catch_warnings(action="ignore"):
        assert_same(device.run(voxwave.median, x, size), true_median(x, size))


@pytest.mark.parametrize(
    ("dtype", "shape", "size"),
    [
        ("u1", (40, 150), (31, 31)),
        ("?", (40, 70), (3, 3)),
        ("i2", (12, 20, 35), (9, 9, 9)),
        ("f2", (20, 33, 3), (5, 13, 1)),
        ("f4", (37, 41), (51, 51)),
        ("f8", (12, 3, 35), (7, 1, 5)),
        ("i8", (6, 5, 6, 7), (5, 3, 3, 3)),
        ("u2", (3, 50), (1, 7)),
        ("u2", (4, 9, 35), (21, 21, 21)),
        ("u2", (9, 10), (513, 3)),
    ],
)
def test_ball(device, dtype, shape, size):
    x = samples(shape, dtype)
    with warnings.catch_warnings(action="ignore"):
        for op in "erode", "dilate":
            result = device.run(voxwave.morph, x, op, size, shape="ball")
            assert_same(result, true_extreme(x, op, size))


@pytest.mark.parametrize("share", [0.002, 0.7])
def test_nan_spreads_and_the_tiniest_values_keep_their_order(device, share):
    x, size = samples((60, 70), "f4") * np.float32(1e-41), (13, 13)
    x[:30][np.random.default_rng(1).random((30, 70)) < share] = np.nan
    x[-1, -1] = -np.nan
    with warnings.catch_warnings(action="ignore"):
        assert_same(device.run(voxwave.median, x, size), true_median(x, size))
        for op in "erode", "dilate":
            result = device.run(voxwave.morph, x, op, size, shape="ball")
            assert_same(result, true_extreme(x, op, size))


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(0, 6)), min_size=2, max_size=3),
    st.sampled_from(SCIPY_MODES),
    st.sampled_from(["u1", "i2"]),
)
def test_any_shape(axes, mode, dtype):
    shape, size = tuple(n for n, _ in axes), tuple(2 * radius + 1 for _, radius in axes)
    x = samples(shape, dtype)
    assert_same(voxwave.median(x, size, mode=mode, cval=1), true_median(x, size, mode))
    result = voxwave.morph(x, "erode", size, shape="ball", mode=mode, cval=1)
    assert_same(result, true_extreme(x, "erode", size, mode))


@pytest.mark.parametrize("size", [(1, 9, 9), (3, 7, 7), (200, 1, 1)])
def test_small_jobs_need_no_compiler(size):
    x = samples((4, 12, 13), "i2")
    tile = np.pad(x, [(n // 2, (n - 1) // 2) for n in size], "symmetric")
    assert_same(medians.by_numpy(tile, size, x.shape), true_median(x, size))


@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.parametrize("dtype", ["?", "u2", "f4"])
def test_bands_that_opencv_filters_in_place(here, monkeypatch, mode, dtype):
    monkeypatch.setattr(cpu, "_SMALLEST_BAND", 1)
    monkeypatch.setattr(cpu, "cores", lambda: 4)
    x, edges = samples((2, 60, 150), dtype), {"mode": mode, "cval": 1}
    with warnings.catch_warnings(action="ignore"):
        for size in (1, 3, 3), (1, 5, 5):
            expected = ndimage.median_filter(x, size, **edges)
            assert_same(voxwave.median(x, size, **edges), expected)
        size = (1, 5, 9)
        expected = ndimage.grey_dilation(x, size, **edges)
        assert_same(voxwave.morph(x, "dilate", size, **edges), expected)
        if dtype == "f4":
            x[1, 7, 9] = np.nan
        expected = true_extreme(x, "erode", size, mode)
        assert_same(voxwave.morph(x, "erode", size, shape="ball", **edges), expected)
        step = Morph(op="erode", shape="ball", size=size, axes=None, **edges)
        assert_same(run(x, [step], CPU, (1, 30, 75))[0], expected)


@pytest.mark.gpu
@pytest.mark.huge
def test_indices_beyond_32_bits():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 10 * 2**30:
        pytest.skip("needs 10 GiB of GPU memory")
    x = cupy.zeros((1300, 1300, 1300), np.uint8)
    corner = samples((20, 40, 40), "u1")
    x[-20:, -40:, -40:] = cupy.asarray(corner)
    last = (slice(-5, None), slice(-20, None), slice(-20, None))
    for size in (1, 3, 3), (1, 15, 15), (7, 7, 7):
        assert_same(voxwave.median(x, size)[last].get(), true_median(corner, size)[last])
        result = voxwave.morph(x, "dilate", size, shape="ball")[last].get()
        assert_same(result, true_extreme(corner, "dilate", size)[last])
        result = voxwave.morph(x, "dilate", size)[last].get()
        assert_same(result, ndimage.grey_dilation(corner, size)[last])
    del x
    cupy.get_default_memory_pool().free_all_blocks()

"""Each GPU kernel against the CPU path, on odd sizes."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import voxwave
from engine_runs import run
from support import ALL_MODES, GPU, SCIPY_MODES, assert_close, noise
from voxwave.cuda.elements import C_TYPES
from voxwave.cuda.runtime import Gpu, describe_gpu
from voxwave.ops.log.step import Log
from voxwave.ops.shared import calling
from voxwave.ops.shared.separable import gpu, launches, tensor_cores
from voxwave.ops.shared.separable.schedule import rounds_of
from voxwave.ops.shared.separable.stage import Stage, plan_passes

FILTERS = [voxwave.smooth, voxwave.log]


@pytest.fixture
def force(monkeypatch):
    """Take kernels away, so that the next in line has to do the work."""

    def without(*names):
        monkeypatch.setattr(tensor_cores, "CAPABILITIES", ())
        for name in names:
            monkeypatch.setattr(launches, name, lambda *_: None)
        calling.forget_bindings()

    yield without
    calling.forget_bindings()


@pytest.mark.gpu
@pytest.mark.parametrize("function", FILTERS)
@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("sigma", [0.7, (2.6, 1.3, 3.4), 8])
def test_every_kernel_matches_the_cpu_and_smooths_to_the_same_bits(force, function, mode, sigma):
    x, options = noise((37, 70, 263)), {"mode": mode, "cval": 0.5}
    force("volume_launch")
    fused = GPU.run(function, x, sigma, **options)
    assert_close(fused, function(x, sigma, **options))
    for name in ("plane_launch", "column_launch"):
        force(name)
        result = GPU.run(function, x, sigma, **options)
        assert_close(result, fused, span=0.1 * (function is voxwave.log))


@pytest.mark.gpu
@pytest.mark.parametrize("function", FILTERS)
@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.parametrize("sigma", [0.3, 1, (1.3, 0.5, 2), (0.7, 1.7, 1.4), (1.6, 3.7, 2.8)])
def test_the_single_pass_matches_the_cpu_and_spreads_nan_as_far(force, function, mode, sigma):
    force("plane_launch", "column_launch", "line_launches")
    x, options = noise((2, 67, 2, 53, 135)), {"mode": mode, "cval": 0.5, "axes": (1, 3, 4)}
    x[1, 30, 1, 25, 70] = np.nan
    with pytest.warns(voxwave.VoxwaveWarning):
        assert_close(GPU.run(function, x, sigma, **options), function(x, sigma, **options), 4)


@pytest.mark.gpu
@pytest.mark.parametrize("sigma", [1, 2, 4, (3, 17, 17)])
def test_taps_that_are_not_symmetric_keep_their_direction(sigma):
    x = noise((40, 72, 132))
    expected = ndimage.gaussian_filter(x.astype("f8"), sigma, order=1)
    result = GPU.run(voxwave.smooth, x, sigma, derivative=1, kernel="sampled")
    assert_close(result, expected, 0.01)


@pytest.mark.gpu
@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float64"])
def test_the_single_pass_copies_aligned_rows_of_any_type(mode, dtype):
    x, options = noise((35, 53, 132), dtype), {"mode": mode, "cval": 0.5, "precision": "float32"}
    for function, sigma in (voxwave.smooth, 2), (voxwave.log, (1, 0.7, 2.3)):
        assert_close(GPU.run(function, x, sigma, **options), function(x, sigma, **options), x.max())


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["reflect", "wrap", "constant"])
@pytest.mark.parametrize(("dtype", "sigma"), [("u2", (1.5, 2, 1)), ("f4", (1, 0.7, 1))])
def test_the_single_pass_gives_the_same_bits_for_any_blocks(here, dtype, sigma, mode):
    x = noise((45, 70, 132), dtype)
    options = {"axes": None, "truncate": 4, "kernel": "corrected", "precision": None, "cval": 9}
    step = Log(sigma=sigma, mode=mode, scale_normalize=False, **options)
    expected = GPU.run(voxwave.log, x, sigma, mode=mode, cval=9)
    for block in (7, 70, 132), (45, 9, 132), (23, 35, 22), (45, 70, 64):
        np.testing.assert_array_equal(run(x, [step], GPU, block)[0], expected)


@pytest.mark.gpu
@pytest.mark.parametrize("code", C_TYPES)
@pytest.mark.parametrize("shape", [(300,), (9, 45), (9, 10, 45), (17, 48, 49)])
def test_every_type_is_converted_in_the_first_kernel(code, shape):
    x = noise(shape, code)
    assert_close(GPU.run(voxwave.smooth, x, 1), voxwave.smooth(x, 1), float(x.max()) * 2)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("sigma", [1, 3])
@pytest.mark.parametrize("width", [1, 2, 7, 255, 256, 257, 258, 515])
def test_any_alignment_of_the_output_is_filled_and_not_overrun(width, sigma, dtype):
    x = noise((35, width), dtype)
    for start in range(4):
        buffer = GPU.put(np.full(x.size + 8, -1, dtype))
        voxwave.smooth(GPU.put(x), sigma, out=buffer[start : start + x.size].reshape(x.shape))
        before, result, after = np.split(buffer.get(), [start, start + x.size])
        assert_close(result.reshape(x.shape), voxwave.smooth(x, sigma))
        assert (before == -1).all() and (after == -1).all()


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "sigma"), [("float32", 8), ("float64", 4)])
def test_tiles_shrink_to_the_shared_memory_of_a_small_card(monkeypatch, force, dtype, sigma):
    small = replace(describe_gpu(0), shared_memory=24 * 1024)
    monkeypatch.setattr(gpu, "describe_gpu", lambda _: small)
    force()
    x = noise((35, 40, 300), dtype)
    assert_close(GPU.run(voxwave.log, x, sigma), voxwave.log(x, sigma))


@pytest.mark.gpu
def test_nearby_sigmas_share_their_kernels(launched):
    x = noise((40, 40, 40))
    GPU.run(voxwave.smooth, x, 2)
    first = set(launched)
    for sigma in (1.2, 1.5, 1.77, 2.1):
        assert_close(GPU.run(voxwave.smooth, x, sigma), voxwave.smooth(x, sigma))
    assert set(launched) == first


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize("sigma", [1, (3, 1, 1), (1, 0, 9)])
def test_indices_beyond_32_bits(sigma):
    import cupy

    if cupy.cuda.Device().mem_info[0] < 22 * 2**30:
        pytest.skip("needs 22 GiB of GPU memory")
    x = cupy.zeros((1300, 1300, 1300), np.uint8)
    x[-3, -4, -5] = 200
    corner = (slice(-90, None),) * 3
    expected = voxwave.smooth(x[corner].get(), sigma)
    assert_close(voxwave.smooth(x, sigma)[corner].get(), expected, 200)
    del x
    cupy.get_default_memory_pool().free_all_blocks()


@pytest.mark.parametrize("real", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(10**6,), (4096, 3), (4096, 4096), (600,)])
def test_lines_of_any_radius_fit_every_card(shape, real):
    real = np.dtype(real)
    for radius in range(0, 513, 8):
        stage = Stage(shape, 0, "reflect", np.ones(2 * radius + 1))
        (one,) = plan_passes([stage], tuple(map(range, shape)), 0.0)
        turing = Gpu(0, "", (7, 5), 0, 64 * 1024, 1, 1024)
        for launch in launches.line_launches(
            one, [(stage.taps, 0)], shape, (real, real), False, turing
        ):
            assert launch.shared_bytes <= 56 * 1024 and 0 < np.prod(launch.threads) <= 1024


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["uint16", "float64"])
@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((9001,), 0),
        ((131, 777), 1),
        ((777, 131), 0),
        ((777, 9), 0),
        ((70, 333, 3), 1),
        ((40, 200), 0),
    ],
)
def test_long_kernels_match_the_cpu_in_every_layout(shape, axis, mode, dtype):
    x, options = noise(shape, dtype), {"mode": mode, "cval": 0.5, "axes": axis}
    for function, sigma in (voxwave.smooth, 9.3), (voxwave.log, 16.5), (voxwave.smooth, 77):
        assert_close(GPU.run(function, x, sigma, **options), function(x, sigma, **options), x.max())


@pytest.mark.gpu
def test_long_kernels_spread_nan_no_further_and_give_the_same_bits_for_any_blocks(here):
    x = noise((300, 420))
    x[150, 200] = np.nan
    options = {"axes": None, "truncate": 4, "kernel": "corrected", "precision": None, "cval": 0}
    step = Log(sigma=(9.2, 35), mode="wrap", scale_normalize=False, **options)
    expected = GPU.run(voxwave.log, x, (9.2, 35), mode="wrap")
    assert np.isnan(expected).sum() == 75 * 281
    for block in (7, 420), (300, 5), (131, 33):
        np.testing.assert_array_equal(run(x, [step], GPU, block)[0], expected)


@given(st.integers(1, 5000), st.integers(1, 3000), st.integers(1, 600))
def test_rounds_take_every_walk_and_are_no_slower_than_whole_walks(walks, steps, slots):
    rounds = rounds_of(walks, steps, 12, slots)
    assert sum(one.walks for one in rounds) == walks and len(rounds) <= 4
    assert all(one.walks > 0 and 0 < one.depth <= steps for one in rounds)
    waves = [math.ceil(count * math.ceil(steps / depth) / slots) for count, depth in rounds]
    duration = sum(count * (one.depth + 12) for count, one in zip(waves, rounds, strict=True))
    assert duration <= math.ceil(walks / slots) * (steps + 12)

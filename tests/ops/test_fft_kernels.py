"""Each way of transforming on the GPU, forced in turn; and what only a GPU can get wrong."""

from dataclasses import replace

import numpy as np
import pytest

from support import GPU, noise
from voxwave import fft
from voxwave.cuda.runtime import describe_gpu
from voxwave.ops.shared import calling
from voxwave.ops.shared.fourier import gpu, launches, tiling

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["tile", "stages", "cufft", "small card"])
def strategy(request, monkeypatch):
    if request.param == "stages":
        monkeypatch.setattr(launches, "tile_launch", lambda *_: None)
    if request.param == "cufft":
        monkeypatch.setattr(tiling, "auto_plan", lambda *_: None)
    if request.param == "small card":
        small = replace(describe_gpu(0), shared_memory=4096)
        monkeypatch.setattr(gpu, "describe_gpu", lambda _: small)
    calling.forget_bindings()
    yield
    calling.forget_bindings()


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("c8", {"shift": True, "norm": "ortho"}),
        ("c8", {"inverse": True, "shift": True, "n": (8, 30, 64)}),
        ("u2", {"real": True, "window": "hann", "detrend": True, "spectrum": "magnitude"}),
        ("f4", {"real": True, "axes": (2, 1)}),
        ("c16", {"real": True, "inverse": True, "n": 99, "spectrum": "power"}),
        ("c8", {"real": True, "inverse": True, "n": 36, "axes": 1}),
        ("f4", {"axes": 1, "frame": 12, "hop": 5, "shift": True}),
        ("f4", {"axes": 2, "frame": 24, "real": True, "interleaved": True}),
    ],
)
def test_every_strategy_matches_the_cpu(strategy, dtype, options):
    x = noise((7, 30, 54), dtype)
    actual, expected = GPU.run(fft, x, **options), fft(x, **options)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert np.linalg.norm(actual - expected) < 1e-6 * np.linalg.norm(expected)


def test_the_given_stages_are_the_ones_that_are_compiled(launched):
    GPU.run(fft, noise(120, "c8"), radix="5,3,8")
    GPU.run(fft, noise(13 * 11 * 7 * 9, "c8"), radix="7,13,9,11")
    radices = [dict(kernel.macros)["RADICES"] for kernel in launched]
    assert radices == ["5, 3, 8", "7, 13", "9, 11"]


def test_a_plan_for_a_million_samples():
    z = noise(2**20, "c8") - (0.5 + 0.5j)
    expected = np.fft.fft(z.astype("c16"))
    assert np.linalg.norm(GPU.run(fft, z, radix=16) - expected) < 6e-7 * np.linalg.norm(expected)


def test_twenty_sizes_leave_little_memory_behind():
    import cupy

    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        for length in range(1, 21):
            fft(cupy.zeros((length, 2**17), "c8"), axes=1)
    assert pool.used_bytes() < 5 * 20 * 2**20


@pytest.mark.huge
@pytest.mark.parametrize(("length", "axis"), [(16, 1), (16, 0), (17, 1)])
def test_indices_beyond_32_bits(length, axis):
    import cupy

    if cupy.cuda.Device().mem_info[0] < 70 * 2**30:
        pytest.skip("needs 70 GiB of GPU memory")
    x = cupy.zeros((2**27 + 3, length)[:: 1 if axis else -1], "u1")
    x[-1, -1] = 3
    result = fft(x, axes=axis, real=True, spectrum="magnitude")
    result = result if axis else result.T
    np.testing.assert_allclose(result[-2:].get(), np.outer([0, 3], np.ones(9)), rtol=1e-6)
    del x, result
    cupy.get_default_memory_pool().free_all_blocks()

"""Each GPU kernel against the CPU path, on odd sizes; and that every variant compiles."""

from dataclasses import replace

import numpy as np
import pytest

import voxwave
from support import ALL_MODES, GPU, ROOT, assert_close, noise
from voxwave.cuda.kernels import COMPILE_OPTIONS
from voxwave.cuda.runtime import describe_gpu
from voxwave.ops import calling
from voxwave.ops.filters import gpu, launches
from voxwave.ops.filters.stage import Stage, plan_passes

FILTERS = [voxwave.smooth, voxwave.log]
TURING_SHARED_MEMORY = 64 * 1024


@pytest.fixture
def force(monkeypatch):
    """Take kernels away, so that the next in line has to do the work."""

    def without(*names):
        for name in names:
            monkeypatch.setattr(launches, name, lambda *_: None)
        calling._bind.cache_clear()

    yield without
    calling._bind.cache_clear()


@pytest.mark.gpu
@pytest.mark.parametrize("function", FILTERS)
@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("sigma", [0.7, (2.6, 1.3, 3.4), 8])
def test_every_kernel_matches_the_cpu_and_gives_the_same_bits(force, function, mode, sigma):
    x, options = noise((37, 70, 263)), {"mode": mode, "cval": 0.5}
    fused = GPU.run(function, x, sigma, **options)
    assert_close(fused, function(x, sigma, **options))
    for name in ("plane_launch", "column_launch"):
        force(name)
        np.testing.assert_array_equal(GPU.run(function, x, sigma, **options), fused)


@pytest.mark.gpu
@pytest.mark.parametrize("code", launches.C_TYPES)
@pytest.mark.parametrize("shape", [(300,), (9, 45), (9, 10, 45)])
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
def test_nearby_sigmas_share_their_kernels():
    from voxwave.cuda import kernels

    x = noise((40, 40, 40))
    GPU.run(voxwave.smooth, x, 2)
    loaded = len(kernels._loaded)
    for sigma in (1.2, 1.5, 1.77, 2.1):
        assert_close(GPU.run(voxwave.smooth, x, sigma), voxwave.smooth(x, sigma))
    assert len(kernels._loaded) == loaded


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize("sigma", [1, (1, 0, 9)])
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


def launches_for(source, real, radius, laplacian, mode):
    shape, taps = (99, 99, 999), np.ones(2 * radius + 1)
    stages = [Stage(shape, axis, mode, taps, taps if laplacian else None) for axis in range(3)]
    z, y, x = plan_passes(stages, tuple(map(range, shape)), 0.0)
    source, real = np.dtype(source), np.dtype(real)
    return [
        launches.column_launch(z, shape, source, real),
        launches.plane_launch(y, x, shape, source, real, source != real, TURING_SHARED_MEMORY),
        launches.line_launch(x, shape, source, real, 0.0, False),
    ]


VARIANTS = [
    *[(code, "f4", 3, False, "reflect") for code in launches.C_TYPES],
    ("f4", "f4", 32, False, "constant"),
    ("f4", "f4", 32, True, "reflect"),
    ("u2", "f4", 8, True, "normalize"),
    ("f8", "f8", 16, True, "normalize"),
    ("f2", "f8", 4, False, "wrap"),
]


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_every_kernel_compiles_for_the_oldest_card(variant):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    options = [option.encode() for option in (*COMPILE_OPTIONS, "-arch=sm_75", "-ftz=true")]
    for launch in launches_for(*variant):
        assert launch.shared_bytes < TURING_SHARED_MEMORY
        _, program = nvrtc.nvrtcCreateProgram(launch.kernel.source().encode(), b"k.cu", 0, [], [])
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
        nvrtc.nvrtcGetProgramLog(program, log)
        nvrtc.nvrtcDestroyProgram(program)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()


@pytest.mark.parametrize("real", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(10**6,), (4096, 3), (4096, 4096), (600,)])
def test_lines_of_any_radius_fit_every_card(shape, real):
    real = np.dtype(real)
    for radius in range(0, 513, 8):
        stage = Stage(shape, 0, "reflect", np.ones(2 * radius + 1))
        (one,) = plan_passes([stage], tuple(map(range, shape)), 0.0)
        launch = launches.line_launch(one, shape, real, real, 0.0, False)
        assert launch.shared_bytes <= 48 * 1024 and 0 < np.prod(launch.threads) <= 1024


def test_no_template_escapes_the_compile_test():
    compiled = {launch.kernel.template.name for launch in launches_for(*VARIANTS[0])}
    assert compiled == {path.name for path in (ROOT / "toolkit").rglob("*.cu")}

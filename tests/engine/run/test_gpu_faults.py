"""What the real command does when the GPU is missing, broken or taken."""

import os
from pathlib import Path

import numpy as np
import pytest

import voxwave
from support import assert_close, environment, noise, records, voxwave_command
from voxwave.cuda import driver

pytestmark = pytest.mark.usefixtures("here")
# Enough work for auto to want a GPU.
HEAVY = "log in.npy -o out.npy --sigma 30 --timings t"


@pytest.mark.skipif(driver.cuda_version() is not None, reason="there is a driver")
def test_without_a_driver_gpu_fails_and_auto_says_nothing():
    np.save("in.npy", noise((9, 9)))
    said = voxwave_command(f"{HEAVY} --device gpu", status=1).stderr
    assert "no NVIDIA driver" in said and not os.path.exists("out.npy")
    assert not voxwave_command(HEAVY).stderr
    assert [record["error"] for record in records("t")] == ["DeviceError", None]


@pytest.mark.gpu
def test_without_nvrtc_gpu_fails_and_auto_says_why_it_takes_the_cpu(here):
    Path("sitecustomize.py").write_text(
        "import cupy.cuda.compiler as compiler\n"
        "def fail(*_, **__):\n"
        "    raise RuntimeError('CuPy failed to load libnvrtc.so')\n"
        "compiler.compile_using_nvrtc = fail\n"
    )
    np.save("in.npy", noise((200, 400, 400), "u1"))
    paths = os.pathsep.join([str(here), environment()["PYTHONPATH"]])
    broken = {"PYTHONPATH": paths, "CUPY_CACHE_DIR": str(here / "empty")}
    said = voxwave_command(f"{HEAVY} --device gpu", status=1, env=broken).stderr
    assert "libnvrtc" in said and "pip install" in said and not os.path.exists("out.npy")
    assert "using the CPU" in voxwave_command(HEAVY, env=broken).stderr
    assert records("t")[1]["device"] == "cpu"


@pytest.mark.gpu
@pytest.mark.huge
def test_with_nearly_all_memory_taken_by_another_process():
    import cupy

    x = noise((400, 512, 512), "u2")
    np.save("in.npy", x)
    cupy.get_default_memory_pool().free_all_blocks()
    taken = cupy.cuda.Memory(cupy.cuda.Device().mem_info[0] - 800 * 2**20)
    voxwave_command("smooth in.npy -o out.npy --sigma 2 --device gpu")
    del taken
    assert_close(np.load("out.npy", "r")[-40:], voxwave.smooth(x[-60:], 2)[-40:], 2**16)

"""Choosing the device for a batch, and the rule behind ``--device auto``."""

from collections.abc import Callable
from typing import NamedTuple

from voxwave.core.errors import DeviceError
from voxwave.cuda import driver
from voxwave.cuda.request import DeviceRequest
from voxwave.cuda.runtime import Gpu, open_gpu
from voxwave.system.session import cores

#: What the GPU must save to be worth starting: importing CuPy, the context, and their teardown.
GPU_STARTUP_SECONDS = 0.4
#: Measured from file to file, many cores do the work of about this many: halos, memory
#: bandwidth and the threads that read and write take the rest.
USEFUL_CORES = 4


class DeviceChoice(NamedTuple):
    gpu: Gpu | None
    reason: str
    warning: str | None = None


def choose_device(request: DeviceRequest, core_seconds: Callable[[], float]) -> DeviceChoice:
    """``core_seconds`` estimates the whole job's computing on one core; only ``auto`` asks."""
    if request.kind != "auto":
        return DeviceChoice(open_gpu(request.number) if request.kind == "gpu" else None, "as asked")
    if driver.cuda_version() is None:
        return DeviceChoice(None, "there is no NVIDIA driver")
    seconds = core_seconds() / min(cores(), USEFUL_CORES)
    reason = (
        f"the CPU would compute for about {seconds:.2g} s, "
        f"and starting a GPU takes about {GPU_STARTUP_SECONDS:g} s"
    )
    if seconds <= GPU_STARTUP_SECONDS:
        return DeviceChoice(None, reason)
    try:
        return DeviceChoice(open_gpu(), reason)
    except DeviceError as error:
        if not driver.gpu_is_there():
            return DeviceChoice(None, "the driver shows no GPU")
        return DeviceChoice(None, "the GPU is unusable", f"using the CPU, because {error}")

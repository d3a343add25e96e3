"""Choosing the device for a batch, and the rule behind ``--device auto``."""

from collections.abc import Callable
from typing import NamedTuple

from voxwave.core.errors import DeviceError
from voxwave.cuda import driver
from voxwave.cuda.request import DeviceRequest
from voxwave.cuda.runtime import Gpu, open_gpu
from voxwave.system.session import cores

#: What the GPU must save to be worth starting: importing CuPy, the context, and their teardown.
GPU_STARTUP_SECONDS = 0.3
#: The same in a warm server, where only the copies and the launches are left.
WARM_GPU_SECONDS = 0.005
#: What each file adds to that, where the CPU would share them among more processes than a GPU.
GPU_SECONDS_A_FILE = 0.002
#: Measured from file to file, many cores do the work of about this many: halos, memory
#: bandwidth and the threads that read and write take the rest.
USEFUL_CORES = 6


class DeviceChoice(NamedTuple):
    gpu: Gpu | None
    reason: str
    warning: str | None = None


def weigh_devices(
    request: DeviceRequest,
    core_seconds: Callable[[], float],
    processes: int = 0,
    is_warm: bool = False,
    files: int = 1,
) -> tuple[bool, str]:
    """Return whether to try a GPU, and why.

    ``core_seconds`` estimates the whole job's computing on one core; only ``auto`` asks. On the
    CPU, so many ``processes`` would share its ``files``.
    """
    if request.kind != "auto":
        return request.kind == "gpu", "as asked"
    if driver.cuda_version() is None:
        return False, "there is no NVIDIA driver"
    seconds = core_seconds() / max(min(cores(), USEFUL_CORES), processes)
    least = WARM_GPU_SECONDS if is_warm else GPU_STARTUP_SECONDS
    least += GPU_SECONDS_A_FILE * files if processes else 0
    cost = "using a warm GPU" if is_warm else "starting a GPU"
    reason = (
        f"the CPU would compute for about {seconds:.2g} s, and {cost} takes about {least:.2g} s"
    )
    return seconds > least, reason


def open_device(request: DeviceRequest, wants_gpu: bool, reason: str) -> DeviceChoice:
    """Open the device that was asked for. Only ``auto`` falls back to the CPU."""
    if not wants_gpu:
        return DeviceChoice(None, reason)
    try:
        return DeviceChoice(open_gpu(request.number), reason)
    except DeviceError as error:
        if request.kind == "gpu":
            raise
        if not driver.gpu_is_there():
            return DeviceChoice(None, "the driver shows no GPU")
        return DeviceChoice(None, "the GPU is unusable", f"using the CPU, because {error}")

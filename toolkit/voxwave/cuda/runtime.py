"""Loading CuPy and opening a GPU, with the exact fix when either fails."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from voxwave.core.errors import DeviceError
from voxwave.cuda import driver
from voxwave.cuda.compiling import Compiler
from voxwave.system.extras import install_advice

_opened: set[int] = set()
_OLDEST_CAPABILITY = (7, 5)
_PROBE = 'extern "C" __global__ void probe() {}'


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    capability: tuple[int, int]
    memory: int
    #: The most shared memory that one block can ask for, in bytes.
    shared_memory: int
    multiprocessors: int
    #: The most threads that one of them holds.
    resident_threads: int


def _install_command() -> str:
    return install_advice(driver.fitting_extra() or "cuda13")


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _private_temporary_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"voxwave-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    # Cached kernels are code: never load them from a folder that others can write to.
    if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o22:
        return folder
    return Path(tempfile.mkdtemp(prefix="voxwave-kernels-"))


def kernel_cache() -> Path:
    """Return the folder of CuPy's kernel cache, or a stand-in if that cannot be written."""
    usual = Path(os.environ.get("CUPY_CACHE_DIR") or os.path.expanduser(driver.USUAL_KERNEL_CACHE))
    return usual if _is_writable(usual) else _private_temporary_folder()


@cache
def load_cupy() -> Any:
    try:
        if "cupy" not in sys.modules:
            os.environ["CUPY_CACHE_DIR"] = str(kernel_cache())
        import cupy
    except (ImportError, OSError, RuntimeError) as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        cause = "is not installed" if missing else f"does not load ({first_line(error)})"
        raise DeviceError(f"CuPy {cause}; {_install_command()}") from error
    return cupy


def first_line(error: BaseException) -> str:
    lines = (line.strip(" =") for line in str(error).splitlines())
    return next(filter(None, lines), type(error).__name__)


@cache
def describe_gpu(index: int) -> Gpu:
    properties = load_cupy().cuda.runtime.getDeviceProperties(index)
    return Gpu(
        index,
        properties["name"].decode(),
        (properties["major"], properties["minor"]),
        properties["totalGlobalMem"],
        properties["sharedMemPerBlockOptin"],
        properties["multiProcessorCount"],
        properties["maxThreadsPerMultiProcessor"],
    )


@cache
def compiler_for(index: int) -> Compiler:
    capability = "".join(map(str, describe_gpu(index).capability))
    return Compiler(load_cupy(), kernel_cache() / "voxwave", capability)


def contexts_work() -> bool:
    """Whether CUDA still works. After some errors, a context fails at everything."""
    try:
        for index in _opened:
            load_cupy().cuda.Device(index).synchronize()
    except Exception:
        return False
    return True


def open_gpu(index: int = 0) -> Gpu:
    """Return the GPU, once a kernel has been compiled for it and has run there."""
    version = driver.cuda_version()
    if version is None:
        raise DeviceError("no NVIDIA driver was found; install one, or use --device cpu")
    if driver.fitting_extra() is None:
        raise DeviceError(
            f"the NVIDIA driver supports only CUDA {version[0]}.{version[1]}; "
            "update it to version 525 or later"
        )
    driver.start_context(index)
    cupy = load_cupy()
    try:
        count = cupy.cuda.runtime.getDeviceCount()
        if index >= count:
            raise DeviceError(f"there is no GPU {index}; this machine has {count}, counted from 0")
        gpu = describe_gpu(index)
        if gpu.capability < _OLDEST_CAPABILITY:
            raise DeviceError(f"{gpu.name} is older than compute capability 7.5; use --device cpu")
        with cupy.cuda.Device(index) as device:
            compiler_for(index).load("probe", _PROBE)((1,), (1,), ())
            device.synchronize()
        _opened.add(index)
    except DeviceError:
        raise
    except Exception as error:
        cause = first_line(error)
        raise DeviceError(f"the GPU cannot be used ({cause}); {_remedy(cause)}") from error
    return gpu


def _remedy(cause: str) -> str:
    cause = cause.lower()
    if "nodevice" in cause or "no_device" in cause:
        return "check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu"
    if "memory" in cause or "unavailable" in cause:
        return "other processes hold it (see nvidia-smi); wait for them, or use --device cpu"
    return f"remove other CuPy builds, then {_install_command()}"


def is_cupy_error(error: BaseException) -> bool:
    return type(error).__module__.startswith("cupy")


def is_out_of_memory(error: BaseException) -> bool:
    """CuPy's pool raises a MemoryError; the driver, the runtime and cuFFT raise their own."""
    codes = ("OUT_OF_MEMORY", "MemoryAllocation", "ALLOC_FAILED")
    return is_cupy_error(error) and (
        isinstance(error, MemoryError) or any(code in str(error) for code in codes)
    )


@contextmanager
def device_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise DeviceError("the memory ran out; give a smaller --memory") from error
    except Exception as error:
        if is_cupy_error(error):
            message = f"the GPU failed ({first_line(error)}); try voxwave doctor, or --device cpu"
            raise DeviceError(message) from error
        raise

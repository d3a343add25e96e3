"""What the NVIDIA driver says, asked through ctypes: much quicker than importing CuPy.

Run as a script, this prints the extra that fits the driver, or nothing. It must therefore
import only the standard library.
"""

import ctypes
import os
import sys
import threading
from functools import cache

USUAL_KERNEL_CACHE = "~/.cupy/kernel_cache"
_NO_DEVICE = 100


@cache
def _library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def cuda_version() -> tuple[int, int] | None:
    """Return the newest CUDA version that the driver supports, or None without a driver."""
    library = _library()
    version = ctypes.c_int()
    if library is None or library.cuDriverGetVersion(ctypes.byref(version)):
        return None
    return version.value // 1000, version.value % 1000 // 10


def fitting_extra() -> str | None:
    version = cuda_version()
    return None if version is None or version[0] < 12 else f"cuda{min(version[0], 13)}"


def gpu_is_there() -> bool:
    """Whether a driver is installed and has a card to show us, usable or not."""
    library = _library()
    return library is not None and library.cuInit(0) != _NO_DEVICE


def device_count() -> int:
    library = _library()
    count = ctypes.c_int()
    if library is None or library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count)):
        return 0
    return count.value


@cache
def start_context(index: int) -> None:
    """Create CuPy's context in the background: that takes about as long as the imports do."""
    # The driver reads the environment as it starts, and adding a variable meanwhile can crash it.
    # So those that our imports set are added now, and any other has to wait.
    os.environ.setdefault("CUPY_CACHE_DIR", os.path.expanduser(USUAL_KERNEL_CACHE))
    os.environ.setdefault("OPENBLAS_MAIN_FREE", "1")
    os.environ.setdefault("LD_LIBRARY_PATH", "")
    starting = threading.Thread(target=_create_context, args=(index,), daemon=True)

    def hold_new_variables(event: str, arguments: tuple[bytes, ...]) -> None:
        if event == "os.putenv" and os.fsdecode(arguments[0]) not in os.environ:
            starting.join()

    starting.start()
    sys.addaudithook(hold_new_variables)


def is_started() -> bool:
    return bool(start_context.cache_info().currsize and _library())


def _create_context(index: int) -> None:
    # Failures are left for CuPy to meet and explain.
    library = _library()
    device = ctypes.c_int()
    context = ctypes.c_void_p()
    if library and not library.cuInit(0) and not library.cuDeviceGet(ctypes.byref(device), index):
        library.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)


if __name__ == "__main__":
    print(fitting_extra() or "")

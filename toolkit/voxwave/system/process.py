"""Settings for a process that is there to run batches. A library call never changes them."""

import os
import sys
from contextlib import suppress


def keep_libraries_to_one_thread() -> None:
    """Keep libraries from starting a thread for every core, which our own already use."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    if opencv := sys.modules.get("cv2"):
        opencv.setNumThreads(1)


def keep_gpu_queues_few() -> None:
    """Halve the time to open and close a GPU, most of which goes into queues that stay idle."""
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def keep_pandas_out() -> None:
    """Keep PyArrow from importing pandas, which takes longer than most jobs."""
    sys.meta_path.insert(0, _NoPandas())


def keep_failed_frees_quiet() -> None:
    """Once a GPU has failed, CuPy prints a traceback for all that it frees. One error says it."""

    def hook(unraisable: "sys.UnraisableHookArgs") -> None:
        if not unraisable.exc_type.__module__.startswith("cupy"):
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = hook


def reuse_freed_memory() -> None:
    """Have each block take the memory that the last one freed, on whichever thread.

    glibc would keep a heap for each thread, and map large arrays afresh. Faulting those pages in
    takes as long as filtering them.
    """
    trim_threshold = -1
    mmap_max = -4
    arena_max = -8
    for parameter, value in (arena_max, 1), (mmap_max, 0), (trim_threshold, 2**30):
        _glibc("mallopt", parameter, value)


def resident_bytes() -> int:
    with open("/proc/self/statm", "rb") as counts:
        return int(counts.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def return_freed_memory() -> None:
    _glibc("malloc_trim", 0)


def _glibc(function: str, *arguments: int) -> None:
    import ctypes  # slow for --help

    with suppress(AttributeError):  # another C library
        getattr(ctypes.CDLL(None), function)(*arguments)

"""Timing, shared by the benchmarks."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from typing import Any, NamedTuple

from voxwave.cuda.runtime import load_cupy, open_gpu
from voxwave.system.session import cores

VOXWAVE = [sys.executable, "-m", "voxwave_cli"]
# Reports the wall time and the peak memory of its child. A child inherits its parent's peak,
# so the parent has to be this small.
_PROBE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
_REHEARSAL_BYTES = 6 * 2**30


def gpu_milliseconds(function: Callable[[], object], repeats: int = 25, idle: bool = True) -> float:
    """The median time between events around each call, after a warm-up.

    Each starts on an idle GPU, so the time that Python takes to reach the first kernel counts too.
    Without ``idle`` they are queued back to back, which suits a floor or a bare kernel.
    """
    cuda = load_cupy().cuda
    for _ in range(2):
        function()
    events = [(cuda.Event(), cuda.Event()) for _ in range(repeats)]
    for start, stop in events:
        if idle:
            cuda.Device().synchronize()
        start.record()
        function()
        stop.record()
    cuda.Device().synchronize()
    return float(statistics.median(cuda.get_elapsed_time(*pair) for pair in events))


@cache
def _copy_rate() -> float:
    """Bytes read and written in a millisecond by a device-to-device copy of 512 MiB."""
    cupy = load_cupy()
    source = cupy.random.default_rng(0).random(2**27, dtype="float32")
    target = cupy.empty_like(source)
    copy = partial(target.data.copy_from_device_async, source.data, source.nbytes)
    return 2 * source.nbytes / gpu_milliseconds(copy, idle=False)


def floor_milliseconds(*arrays: Any) -> float:
    """The time to read or write each of these once, at the speed of a copy."""
    return float(sum(array.nbytes for array in arrays) / _copy_rate())


def host_microseconds(function: Callable[[], object], repeats: int = 300) -> float:
    """The median time that a call keeps Python busy, when it need not wait for the GPU."""
    device, times = load_cupy().cuda.Device(), []
    for _ in range(repeats):
        device.synchronize()
        times.append(wall_seconds(function, 1))
    return 1e6 * statistics.median(times)


def wall_seconds(function: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def wall_milliseconds(function: Callable[[], object], repeats: int = 5) -> float:
    return 1000 * wall_seconds(function, repeats)


class Usage(NamedTuple):
    seconds: float
    #: The peak of host memory.
    mebibytes: int


def process_usage(command: Sequence[object]) -> Usage:
    report = subprocess.check_output([sys.executable, "-c", _PROBE, *map(str, command)])
    seconds, mebibytes = map(float, report.split())
    return Usage(seconds, round(mebibytes))


def rehearse(calls: Iterable[Callable[[], object]]) -> None:
    """Fill the kernel cache on all cores, by making these picklable calls in other processes.

    Results and errors are dropped: the timed run makes the same calls, with the GPU to itself.
    """
    workers = max(1, min(cores(), open_gpu().memory // _REHEARSAL_BYTES))
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        for call in calls:
            pool.submit(_rehearse_one, call)


def _rehearse_one(call: Callable[[], object]) -> None:
    open_gpu()
    try:
        call()
    finally:
        load_cupy().get_default_memory_pool().free_all_blocks()

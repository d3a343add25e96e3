"""Timing and table printing, shared by the benchmarks."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

from voxwave.cuda.runtime import load_cupy


def gpu_milliseconds(
    function: Callable[[], object], repeats: int = 25, idle: bool = False
) -> float:
    """The median time between events around each call, after a warm-up.

    Calls are queued back to back, as in a loop over images. With ``idle`` each starts on an
    idle GPU instead, so the time that Python takes to reach the first kernel counts too.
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
    return 2 * source.nbytes / gpu_milliseconds(copy)


def floor_milliseconds(*arrays: Any) -> float:
    """The time to read or write each of these once, at the speed of a copy."""
    return float(sum(array.nbytes for array in arrays) / _copy_rate())


def wall_seconds(function: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def print_table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, ready for docs/performance.md."""
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (_cell(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"

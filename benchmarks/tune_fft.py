"""Time other tilings of tile.cu beside the chosen one: `python benchmarks/tune_fft.py [n ...]`."""

import itertools
import math
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import voxwave
from fft import KINDS, Case, batch_case, check
from measuring import floor_milliseconds, gpu_milliseconds
from voxwave.cuda.kernels import COMPILE_OPTIONS, Kernel
from voxwave.cuda.runtime import load_cupy, open_gpu
from voxwave.ops.shared import calling
from voxwave.ops.shared.fourier import launches, tiling
from voxwave.ops.shared.fourier.tiling import Tiling


def candidates(one: Any, stages: Any, is_packed: bool, chosen: Tiling) -> Iterator[Tiling]:
    size, splits_out = math.prod(stages), is_packed and not one.is_inverse
    layouts = [(False, False, splits_out), (False, False, True), (False, True, True)]
    layouts += [(True, True, True)] * (size <= 256)
    if one.inner > 1:
        layouts = [(True, False, splits_out)]
    most = size // max(stages)
    for (across, *staged), threads, resident, workers in itertools.product(
        layouts, (128, 256, 512, 1024), (1024, 1536), {most, -(-most // 2) if size > 256 else most}
    ):
        lines = threads // workers
        lines = 2 ** int(math.log2(lines)) if across and lines else lines
        if lines >= (4 if one.inner > 1 else 16 if across else 1) and (threads < 512 or across):
            blocks = max(1, resident // (lines * workers))
            yield Tiling(lines, workers, across, staged[0], staged[1], blocks)
    yield chosen._replace(min_blocks=1)


@contextmanager
def forced(name: str, result: Any) -> Iterator[None]:
    calling.forget_bindings()
    with patch.object(tiling, name, lambda *_: result):
        yield
    calling.forget_bindings()


def compile_kernel(kernel: Kernel) -> None:
    """Into CuPy's cache on disk."""
    load_cupy().RawKernel(kernel.source(), kernel.name, COMPILE_OPTIONS).compile()


def tune(label: str, case: Case, threads: ThreadPoolExecutor) -> None:
    calling.forget_bindings()
    with patch.object(launches, "tile_launch", wraps=launches.tile_launch) as spy:
        out = voxwave.fft(case.x, **case.options)
    if not spy.call_args:
        return
    one, plan, shared_memory = spy.call_args.args
    stages = tiling.packed_plan(one, plan) or plan
    chosen = tiling.choose_tiling(one, stages, stages != plan, shared_memory)
    fitting = {}
    for candidate in chosen, *candidates(one, stages, stages != plan, chosen):
        with forced("choose_tiling", candidate):
            launch = launches.tile_launch(one, plan, shared_memory)
        if launch.shared_bytes <= shared_memory:
            fitting[candidate] = launch.kernel
    list(threads.map(compile_kernel, fitting.values()))

    def timed() -> float:
        time = gpu_milliseconds(partial(voxwave.fft, case.x, out=out, **case.options), 7)
        check(case, out)
        return time / floor_milliseconds(case.x, out)

    times = {}
    for candidate in fitting:
        with forced("choose_tiling", candidate):
            times[candidate] = timed()
    with forced("auto_plan", None):
        print(f"{label} {stages}: chosen {times[chosen]:.3f}, cuFFT {timed():.3f}")
    for candidate in sorted(times, key=times.__getitem__):
        print(f"    {times[candidate]:.3f}", *map(int, candidate), flush=True)


if __name__ == "__main__":
    print(open_gpu().name, "; multiples of the floor, then", *Tiling._fields)
    with ThreadPoolExecutor() as pool:
        for kind in KINDS[0], *KINDS[2:6], KINDS[7]:
            for length in map(int, sys.argv[1:] or (8, 20, 48, 120, 256, 1000, 4096)):
                tune(f"{kind} {length}", batch_case(kind, length), pool)

"""Time every tiling of the two register kernels, to fill the tables in filters/launches.py.

Arguments such as plane-smooth-4 or column-log-32 limit the run to those kernels and reaches.
"""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest.mock import patch

import numpy as np

from measuring import gpu_milliseconds
from voxwave.core.regions import whole
from voxwave.cuda.kernels import COMPILE_OPTIONS, Launch
from voxwave.cuda.runtime import load_cupy, open_gpu
from voxwave.ops.filters import launches
from voxwave.ops.filters.launches import Tiling
from voxwave.ops.filters.stage import Stage, plan_passes

SHAPES = (512, 512, 512), (500, 517, 509), (1, 8192, 16384)
REAL = np.dtype("float32")
SHOWN = 6


def tilings(kernel: str, reach: int, laplacian: bool) -> list[Tiling]:
    """Those whose registers and shared memory can fit a multiprocessor."""
    fused, found = kernel == "plane", []
    all_rows = (8, 16, 24, 32) if reach <= 8 else (16, 32) if laplacian else (16, 32, 48)
    runs = (4,) if not fused else (4, 8) if reach < 32 else (8, 16)
    for rows, width, run in itertools.product(all_rows, (128, 256, 512), runs):
        warps = -(-(width + 2 * reach * fused) // 32)
        shared = rows * (warps * 32 + 12) * 4 * (1 + laplacian) * fused + 2048
        fewest = (2 + laplacian) * rows + 16
        caps = [cap for cap in (40, 64, 96, 128, 168) if cap >= fewest][:3]
        counts = {min(2048 // (cap * warps), 227 * 1024 // shared) for cap in caps}
        found += [Tiling(rows, width, count, run) for count in sorted(counts) if count]
    return found


def launch(kernel: str, tiling: Tiling, reach: int, laplacian: bool, shape: Any) -> Launch:
    taps = np.full(2 * reach + 1, 1 / (2 * reach + 1))
    stages = [Stage(shape, axis, "reflect", taps, taps if laplacian else None) for axis in range(3)]
    z, y, x = plan_passes(stages, whole(shape), 0.0)
    with patch.object(launches, f"{kernel}_tiling", return_value=tiling):
        if kernel == "column":
            found = launches.column_launch(z, shape, REAL, REAL)
        else:
            found = launches.plane_launch(y, x, shape, REAL, REAL, False, GPU.shared_memory)
    assert found
    return found


def main(names: list[str]) -> None:
    cupy = load_cupy()
    arrays = [cupy.random.default_rng(seed).random(2**27, dtype=REAL) for seed in range(3)]
    floor = gpu_milliseconds(lambda: arrays[2].data.copy_from_device_async(arrays[1].data, 2**29))
    print(f"{GPU.name}; multiples of {floor:.3f} ms on {SHAPES}")

    def compile_kernel(one: Launch) -> None:
        cupy.RawKernel(one.kernel.source(), one.kernel.name, COMPILE_OPTIONS).compile()

    for kernel, laplacian, reach in itertools.product(
        ("column", "plane"), (False, True), (4, 8, 16, 32)
    ):
        name = f"{kernel}-{'log' if laplacian else 'smooth'}-{reach}"
        if names and name not in names:
            continue
        shapes = SHAPES[: 2 if kernel == "column" else 3]
        trials = {
            tiling: [launch(kernel, tiling, reach, laplacian, shape) for shape in shapes]
            for tiling in tilings(kernel, reach, laplacian)
        }
        with ThreadPoolExecutor() as pool:
            list(pool.map(compile_kernel, [first for first, *_ in trials.values()]))
        times = {
            tiling: [gpu_milliseconds(lambda f=f: f(0, *arrays), 5) / floor for f in trial]
            for tiling, trial in trials.items()
        }
        print(name)
        for tiling in sorted(times, key=lambda tiling: sum(times[tiling]))[:SHOWN]:
            print("   ", tuple(tiling), *(f"{time:.2f}" for time in times[tiling]), flush=True)


if __name__ == "__main__":
    GPU = open_gpu()
    main(sys.argv[1:])

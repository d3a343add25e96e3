"""Time every tiling of the filters' kernels, to fill the tables in tilings.py and tensor_cores.py.

Arguments such as volume-smooth-4, tensor-yx, line-x or column limit the run to those kernels.
"""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from measuring import gpu_milliseconds
from voxwave.core.regions import whole
from voxwave.cuda.kernels import COMPILE_OPTIONS, Kernel, Launch
from voxwave.cuda.runtime import load_cupy, open_gpu
from voxwave.ops.shared.separable import launches, tensor_cores
from voxwave.ops.shared.separable.stage import Stage, plan_passes
from voxwave.ops.shared.separable.tensor_cores import TensorTiling
from voxwave.ops.shared.separable.tilings import LineTiling, Tiling, VolumeTiling

SHAPES = (512, 512, 512), (500, 517, 509), (1, 8192, 16384)
REAL = np.dtype("float32")
SHOWN = 5


def tilings(kernel: str, reach: int, laplacian: bool) -> list[Tiling]:
    """Those whose registers and shared memory can fit a multiprocessor."""
    fused, found = kernel == "plane", []
    all_rows = (8, 16, 24, 32) if reach <= 8 else (16, 24, 32) if laplacian else (16, 32, 48)
    runs = (4,) if not fused else (4, 8) if reach < 32 else (8, 16)
    for rows, width, run in itertools.product(all_rows, (128, 256, 512), runs):
        warps = -(-(width + 2 * reach * fused) // 32)
        shared = rows * (warps * 32 + 12) * 4 * (1 + laplacian) * fused + 2048
        fewest = (2 + laplacian) * rows + 16
        caps = [cap for cap in (40, 64, 96, 128, 168) if cap >= fewest][:3]
        counts = {min(2048 // (cap * warps), 227 * 1024 // shared) for cap in caps}
        found += [Tiling(rows, width, count, run) for count in sorted(counts) if count]
    return found


def volume_tilings(reach: int, laplacian: bool) -> list[VolumeTiling]:
    found = []
    for height, width, rows in itertools.product((8, 16, 32), (32, 64, 128), (8, 16)):
        threads, pitch = height * width // 4, width + 2 * reach
        if not 128 <= threads <= 512 or height % rows or height // rows * pitch > threads:
            continue
        resident = (512, 768, 1024) if reach == 4 else (384, 512)
        counts = {total // threads for total in resident} - {0}
        for count, (stages, ahead) in itertools.product(counts, ((2, 1), (2, 2), (2, 3), (3, 0))):
            rows_held = stages * (height + 2 * reach) + (3 + 2 * laplacian) * height
            if count * (4 * rows_held * pitch + 1024) < GPU.shared_memory:
                found.append(VolumeTiling(height, width, rows, count, stages, ahead))
    return found


def tensor_trials(axes: str, reach: int, laplacian: bool) -> dict[Any, list[Launch]]:
    trials: dict[Any, list[Launch]] = {}
    taps = np.full(2 * reach + 1, 1 / (2 * reach + 1))
    is_twins, axes = axes == "twins", axes.replace("twins", "z")
    for patches, warps, resident, stages in itertools.product(
        (1, 2, 4), (4, 8), (8, 12, 16), (2, 3, 4)
    ):
        sums = 0 if axes == "x" else (reach + 8) * patches
        tiles = stages * (1 + laplacian) * (16 * patches * warps + 2 * reach * ("x" in axes))
        if (
            resident % warps
            or sums + 50 + 20 * laplacian > 2048 // resident
            or resident // warps * (64 * (tiles + 16 * patches * warps) + 9000) > GPU.shared_memory
        ):
            continue
        tiling = TensorTiling(patches, warps, resident // warps, stages)
        trials[tiling] = []
        for shape in SHAPES[:2]:
            curvature = taps if laplacian or is_twins else None
            each = [Stage(shape, "zyx".index(axis), "reflect", taps, curvature) for axis in axes]
            passes = plan_passes(each, whole(shape), 0.0)
            with patch.object(tensor_cores, "tensor_tiling", return_value=tiling):
                if len(passes) == 2:
                    found = tensor_cores.plane_launch(*passes, shape, REAL, False, GPU)
                elif is_twins:
                    found = tensor_cores.column_launch(passes[0], shape, REAL, GPU)
                else:
                    terms = [(taps, 0)] * (1 + laplacian)
                    found = tensor_cores.axis_launch(passes[0], terms, shape, REAL, GPU)
            trials[tiling].append(found)
    return trials


def launch(kernel: str, tiling: Any, reach: int, laplacian: bool, shape: Any) -> Launch:
    taps = np.full(2 * reach + 1, 1 / (2 * reach + 1))
    stages = [Stage(shape, axis, "reflect", taps, taps if laplacian else None) for axis in range(3)]
    z, y, x = plan_passes(stages, whole(shape), 0.0)
    with patch.object(launches, f"{kernel}_tiling", return_value=tiling):
        if kernel == "column":
            found = launches.column_launch(z, shape, REAL, REAL, True)
        elif kernel == "volume":
            found = launches.volume_launch((z, y, x), shape, REAL, REAL, True, GPU)
        else:
            found = launches.plane_launch(y, x, shape, REAL, REAL, False, GPU)
    assert found
    return found


def line_trials(axis: int) -> dict[Any, list[Launch]]:
    """At σ = 9, 16 and 32."""
    trials, shape = {}, SHAPES[0]
    for run, chunk, warps, threads in itertools.product(
        (16, 32), (8, 16, 32), (4, 8, 16), (512, 768, 1024)
    ):
        tiling = LineTiling(run, chunk, warps, threads // (32 * warps))
        with patch.object(launches, "line_tiling", return_value=tiling):
            trials[tiling] = []
            for taps in np.ones(73) / 73, np.ones(129) / 129, np.ones(257) / 257:
                (one,) = plan_passes([Stage(shape, axis, "reflect", taps)], whole(shape), 0.0)
                trials[tiling] += launches.line_launches(
                    one, [(taps, 0)], shape, (REAL, REAL), False, GPU
                )
    return trials


def main(names: list[str]) -> None:
    cupy = load_cupy()
    arrays = [cupy.random.default_rng(seed).random(2**27, dtype=REAL) for seed in range(3)]
    floor = gpu_milliseconds(
        lambda: arrays[2].data.copy_from_device_async(arrays[1].data, 2**29), idle=False
    )
    print(f"{GPU.name}; multiples of {floor:.3f} ms on {SHAPES}")

    def compile_kernel(kernel: Kernel) -> None:
        cupy.RawKernel(kernel.source(), kernel.name, COMPILE_OPTIONS).compile()

    def race(name: str, trials: dict[Any, list[Launch]], count: int) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(compile_kernel, {f.kernel for fs in trials.values() for f in fs}))
        times = {
            tiling: [
                gpu_milliseconds(partial(f, 0, *arrays[:count]), 5, False) / floor for f in trial
            ]
            for tiling, trial in trials.items()
        }
        print(name)
        for tiling in sorted(times, key=lambda tiling: sum(times[tiling]))[:SHOWN]:
            print("   ", tuple(tiling), *(f"{time:.2f}" for time in times[tiling]), flush=True)

    wanted = tuple(names or [""])
    for axis, letter in enumerate("zyx"):
        if f"line-{letter}".startswith(wanted):
            race(f"line-{letter}", line_trials(axis), 3)
    for axes, laplacian, reach in itertools.product(
        ("z", "twins", "x", "yx"), (False, True), (12, 16, 32, 40, 64, 128)
    ):
        name = f"tensor-{axes}-{'log' if laplacian else 'smooth'}-{reach}"
        is_used = reach <= 64 if axes == "yx" else not (axes == "twins" and laplacian)
        if name.startswith(wanted) and is_used:
            race(name, tensor_trials(axes, reach, laplacian), 3)
    for kernel, laplacian, reach in itertools.product(
        ("volume", "column", "plane"), (False, True), (4, 8, 16, 32)
    ):
        name = f"{kernel}-{'log' if laplacian else 'smooth'}-{reach}"
        is_volume = kernel == "volume"
        if not name.startswith(wanted) or (is_volume and reach > 8):
            continue
        shapes = SHAPES[: 3 if kernel == "plane" else 2]
        tried = volume_tilings(reach, laplacian) if is_volume else tilings(kernel, reach, laplacian)
        trials = {
            tiling: [launch(kernel, tiling, reach, laplacian, shape) for shape in shapes]
            for tiling in tried
        }
        race(name, trials, 3 - is_volume)


if __name__ == "__main__":
    GPU = open_gpu()
    main(sys.argv[1:])

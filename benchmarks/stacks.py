"""Inputs for the benchmarks of whole commands, and timing those in turns."""

import os
import shutil
import statistics
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

import voxwave
from measuring import VOXWAVE, Usage, process_usage

PEER = [sys.executable, str(Path(__file__).with_name("peer_script.py"))]
STACK, SMALL = (512, 1024, 1024), (32, 256, 256)


def run_afresh(command: Sequence[object], output: Path) -> Usage:
    shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
    return process_usage(command)


def measure(
    commands: Sequence[Sequence[object]], output: Path, repeats: int, warm_up: bool = True
) -> list[Usage]:
    """Each one's median time and largest memory. They take turns, so that drift hits all alike.

    The output that remains is the last command's.
    """
    repeats = int(os.environ.get("BENCHMARK_REPEATS", repeats))
    rounds = [[run_afresh(one, output) for one in commands] for _ in range(warm_up + repeats)]
    return [
        Usage(statistics.median(run.seconds for run in runs), max(run.mebibytes for run in runs))
        for runs in zip(*rounds[warm_up:], strict=True)
    ]


def make_stack(path: Path, shape: tuple[int, ...], **options: object) -> Path:
    """Shot noise on a smooth background, in uint16, which compresses as a camera's data does.

    Beyond 64 planes they repeat, which no part of the work can exploit.
    """
    y, x = np.ogrid[: shape[1], : shape[2]]

    def plane(z: int) -> np.ndarray:
        mean = 300 + 200 * np.sin(y / 90 + z / 10) * np.cos(x / 70)
        return np.random.default_rng(z).poisson(mean).astype("u2")

    with ThreadPoolExecutor() as threads:
        planes = list(threads.map(plane, range(min(shape[0], 64))))
    pages = (planes[z % len(planes)] for z in range(shape[0]))
    data = np.stack(list(pages)) if options else pages
    options |= {"bigtiff": np.prod(shape) > 2**30, "maxworkers": os.cpu_count()}
    tifffile.imwrite(path, data, shape=shape, dtype="u2", **options)
    os.sync()  # or the kernel would write it out during a measurement
    return path


def make_batch(folder: Path, files: int = 200) -> Path:
    """Gives the first of them."""
    folder.mkdir()
    first = make_stack(folder / "0.tif", SMALL)
    for number in range(1, files):
        shutil.copy(first, folder / f"{number}.tif")
    os.sync()
    return first


def corner(path: Path, side: int) -> np.ndarray:
    return voxwave.read(path, slice=dict.fromkeys("zyx", slice(-side, None))).data.astype(float)


def check(source: Path, result: Path, sigma: float, tolerance: float = 0.01) -> None:
    side, radius = int(16 * sigma), int(4 * sigma + 0.5)
    error = abs(corner(result, side) - ndimage.gaussian_filter(corner(source, side), sigma))
    assert error[radius:, radius:, radius:].max(initial=0) < tolerance


def smooth(source: Path, target: object, device: str = "auto", sigma: float = 2) -> list[object]:
    return [*VOXWAVE, "smooth", source, "-o", target, "--sigma", sigma, "--device", device]

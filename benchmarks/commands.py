"""Whole processes, from file to file: `python benchmarks/commands.py [JOB...]`.

The jobs are stack, tenfold, batch, small and auto. All but small need a GPU. Files go to the
temporary folder (set TMPDIR), which needs 32 GiB for tenfold. Inputs are in the page cache.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from scipy import ndimage

from measuring import print_table

VOXWAVE = [sys.executable, "-m", "voxwave_cli"]
PEER = [sys.executable, str(Path(__file__).with_name("peer_script.py"))]
STACK, SMALL = (512, 1024, 1024), (32, 256, 256)
# Reports the wall time and the peak memory of its child. A child inherits its parent's peak,
# so the parent has to be this small.
PROBE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Measurement(NamedTuple):
    seconds: float
    mebibytes: float


def measure(
    command: list[object], output: Path, repeats: int = 3, warm_up: bool = True
) -> Measurement:
    """The median time and the largest memory. Every run writes a fresh output."""
    runs = []
    for _ in range(repeats + warm_up):
        shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
        report = subprocess.check_output([sys.executable, "-c", PROBE, *map(str, command)])
        runs.append(tuple(map(float, report.split())))
    times, memories = zip(*runs[warm_up:], strict=True)
    return Measurement(statistics.median(times), max(memories))


def make_stack(path: Path, shape: tuple[int, ...]) -> Path:
    """Random uint16. Beyond 64 planes they repeat, which no part of the work can exploit."""
    planes = np.random.default_rng(0).integers(0, 2**16, (min(shape[0], 64), *shape[1:]), "u2")
    pages = (planes[z % len(planes)] for z in range(shape[0]))
    tifffile.imwrite(path, pages, shape=shape, dtype="u2", bigtiff=np.prod(shape) > 2**30)
    with open(path) as file:  # or the kernel would write it out during a measurement
        os.fsync(file.fileno())
    return path


def check(source: Path, result: Path, sigma: float) -> None:
    side, radius = int(16 * sigma), int(4 * sigma + 0.5)
    corner = (slice(-side, None),) * 3
    expected = ndimage.gaussian_filter(tifffile.memmap(source, mode="r")[corner] * 1.0, sigma)
    error = abs(tifffile.memmap(result, mode="r")[corner] - expected)[radius:, radius:, radius:]
    assert not error.size or error.max() < 1e-5 * 2**16


def smooth(
    source: Path, output: Path, *options: object, sigma: float = 2, **runs: int
) -> Measurement:
    target = f"{output}/" if source.is_dir() else output
    measured = measure(
        [*VOXWAVE, "smooth", source, "-o", target, "--sigma", sigma, *options], output, **runs
    )
    check(*((source / "0.tif", output / "0.tif") if source.is_dir() else (source, output)), sigma)
    return measured


def write_floor(path: Path, size: int) -> float:
    """The time to put this many bytes into a fresh file."""
    path.unlink(missing_ok=True)
    chunk, start = os.urandom(2**23), time.perf_counter()
    with open(path, "wb", buffering=0) as file:
        for _ in range(size // len(chunk)):
            file.write(chunk)
    return time.perf_counter() - start


def stack(folder: Path) -> None:
    source, output = make_stack(folder / "in.tif", STACK), folder / "out.tif"
    peer = measure([*PEER, "cupy", source, output, 2], output)
    rows = [["CuPy script", *peer, 1.0]]
    for device in ("auto", "gpu", "cpu"):
        ours = smooth(source, output, "--device", device)
        rows.append([f"voxwave, {device}", *ours, peer.seconds / ours.seconds])
    rows.append(["writing the output alone", write_floor(output, 4 * np.prod(STACK)), "", ""])
    print_table("1 GiB of uint16 to float32, σ = 2", ["by", "s", "peak MiB", "speed-up"], rows)


def tenfold(folder: Path) -> None:
    rows = []
    for factor in (1, 10):
        shape = (factor * STACK[0], *STACK[1:])
        source, output = make_stack(folder / "in.tif", shape), folder / "out.tif"
        ours = smooth(source, output, repeats=1)
        rows.append([f"{factor} GiB", *ours, write_floor(output, 4 * np.prod(shape))])
    print_table("Growth with size", ["input", "s", "peak MiB", "writing the output alone, s"], rows)


def batch(folder: Path, files: int = 200, sampled: int = 10) -> None:
    (folder / "in").mkdir()
    first = make_stack(folder / "in" / "0.tif", SMALL)
    for number in range(1, files):
        shutil.copy(first, folder / "in" / f"{number}.tif")
    one = measure([*PEER, "cupy", first, folder / "one.tif", 2], folder / "one.tif", sampled)
    rows: list[list[object]] = [
        [f"CuPy script: {files} × its median of {sampled}", files * one.seconds, 1.0]
    ]
    for device in ("auto", "gpu", "cpu"):
        ours = smooth(folder / "in", folder / "out", "--device", device)
        rows.append([f"voxwave, {device}", ours.seconds, files * one.seconds / ours.seconds])
    print_table(f"{files} stacks of 4 MB", ["by", "s", "speed-up"], rows)


def small(folder: Path) -> None:
    source, output = make_stack(folder / "in.tif", SMALL), folder / "out.tif"
    rows = [
        ["4 MB stack: voxwave", smooth(source, output, repeats=7).seconds],
        [
            "4 MB stack: SciPy script",
            measure([*PEER, "scipy", source, output, 2], output, 7).seconds,
        ],
        ["voxwave --help", measure([*VOXWAVE, "--help"], output, 15).seconds],
        [
            'python -c "import click"',
            measure([sys.executable, "-c", "import click"], output, 15).seconds,
        ],
    ]
    print_table("Small jobs", ["job", "s"], rows)


def auto(folder: Path) -> None:
    rows = []
    for shape in (8, 256, 256), (128, 512, 512), (128, 1024, 1024), STACK, (1024, 1024, 1024):
        source, output = make_stack(folder / "in.tif", shape), folder / "out.tif"
        for sigma in (1, 3, 8):
            cpu, gpu, chosen = (
                smooth(
                    source,
                    output,
                    "--device",
                    device,
                    sigma=sigma,
                    repeats=1,
                    warm_up=shape[1] < 1024,
                ).seconds
                for device in ("cpu", "gpu", "auto")
            )
            best = min(cpu, gpu)
            rows.append(
                [
                    int(np.prod(shape)) // 2**19,
                    sigma,
                    cpu,
                    gpu,
                    chosen,
                    chosen / best,
                    chosen - best,
                ]
            )
    header = ["MiB", "σ", "cpu, s", "gpu, s", "auto, s", "auto / best", "auto − best, s"]
    print_table("--device auto", header, rows)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (stack, tenfold, batch, small, auto)}
    for name in sys.argv[1:] or jobs:
        with tempfile.TemporaryDirectory() as scratch:
            jobs[name](Path(scratch))

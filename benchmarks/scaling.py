"""Each command at a usual size and at ten times that: `python benchmarks/scaling.py [DEVICE]`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import voxwave
from measuring import print_table
from voxwave.core.host import cores

JOBS = {
    "stack.npy": (
        "interp --step 0.5 -o out.npy",
        "fft --axes yx --real --spectrum magnitude -o out.npy",
        "compare --gt 99 -o out.npy",
    ),
    "sound.wav": (
        "interp --step 44.1kHz --method spline -o out.wav",
        "fft --real --frame 1024 --window hann --spectrum db -o out.npy",
    ),
    "table.csv": ("smooth --sigma 2 -o out.csv",),
    "matrix.mtx": ("spmv --ones -o out.npy",),
}
# A child inherits its parent's peak memory, so a small process starts it.
PROBE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def make(name: str, scale: int) -> None:
    random = np.random.default_rng(0)
    if name == "stack.npy":
        np.save(name, random.integers(0, 4096, (128 * scale, 512, 512), np.uint16))
    elif name == "sound.wav":
        samples = random.integers(-9999, 9999, (48_000 * 120 * scale, 2), np.int16)
        voxwave.write(name, voxwave.Array(samples, "TC", "48kHz"))
    elif name == "table.csv":
        rows = 500_000 * scale
        voxwave.write(name, voxwave.Table({"t": np.arange(rows), "v": random.random(rows)}))
    else:
        rows = 100_000 * scale
        entries = random.integers(0, rows, 16 * rows), random.random(16 * rows)
        voxwave.write(name, voxwave.SparseMatrix(np.arange(rows + 1) * 16, *entries, (rows, rows)))


def measure(job: str, name: str, device: str) -> list[float]:
    command, *options = job.split()
    line = [sys.executable, "-m", "voxwave_cli", command, name, *options, "-qq", "--device", device]
    answer = subprocess.check_output([sys.executable, "-c", PROBE, *line])
    os.remove(options[-1])
    return list(map(float, answer.split()))


def main(device: str) -> None:
    rows = []
    for name, jobs in JOBS.items():
        found: dict[str, list[list[float]]] = {job: [] for job in jobs}
        for scale in 1, 10:
            make(name, scale)
            for job in jobs:
                best = min(measure(job, name, device) for _ in range(2))
                found[job].append([Path(name).stat().st_size / 2**20, *best])
        for job, sizes in found.items():
            pairs = (
                f"{small:.4g} → {large:.4g}"
                for small, large in zip(*np.round(sizes, 2), strict=True)
            )
            rows.append([f"`{job.partition(' -o')[0]}`", name, *pairs])
    header = ["job", "input", "its MiB", "s", "peak memory, MiB"]
    print_table(f"--device {device}, {cores()} cores; the better of two runs", header, rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(sys.argv[1] if sys.argv[1:] else "auto")

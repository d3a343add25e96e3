"""Jobs on a Dask cluster: `python benchmarks/cluster.py [cpu | job | growth | gpu]`.

The scheduler and the workers are real processes, on loopback. Files go to the temporary folder
(set TMPDIR), which needs 24 GiB.
"""

import math
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

import voxwave
from jobs import make_plate, one_call
from measuring import VOXWAVE, process_usage
from reporting import Table, benchmark, main

SHAPE, CHUNKS = (512, 1024, 1024), (64, 128, 128)
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
PEER = """
import sys, dask.array, dask_image.ndfilters, distributed, zarr
address, source, target, *block = sys.argv[1:]
with distributed.Client(address):
    stored = zarr.open_array(source)
    x = dask.array.from_zarr(stored, chunks=tuple(map(int, block))).astype("float32")
    like = {"shape": x.shape, "chunks": stored.chunks, "compressors": None}
    out = zarr.create_array(target, dtype="f4", **like)
    dask_image.ndfilters.gaussian_filter(x, 2).store(out, lock=False)
"""


def make_volume(path: Path, planes: int) -> Path:
    """Random uint16, uncompressed. The layers of chunks are links to one, to save room."""
    import zarr

    array = zarr.create_array(
        path, shape=(planes, *SHAPE[1:]), chunks=CHUNKS, dtype="u2", compressors=None
    )
    array[: CHUNKS[0]] = np.random.default_rng(0).integers(0, 2**16, (CHUNKS[0], *SHAPE[1:]), "u2")
    for layer in range(1, planes // CHUNKS[0]):
        shutil.copytree(path / "c/0", path / f"c/{layer}", copy_function=os.link)
    return path


def check(source: Path, result: Path) -> None:
    corner = "z=-80:,y=-150:,x=-150:"
    expected = ndimage.gaussian_filter(voxwave.read(source, slice=corner).data * 1.0, 2)
    assert abs(voxwave.read(result, slice=corner).data - expected)[8:, 8:, 8:].max() < 1e-5 * 2**16


@contextmanager
def cluster(folder: Path, cores: Sequence[set[int]], threads: int = 1) -> Iterator[Any]:
    """A client, with a worker that is held to each set of cores."""
    from distributed import Client

    with ExitStack() as cleanup:

        def start(*arguments: object, **options: Any) -> None:
            command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK]
            process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **options)
            cleanup.enter_context(process)
            cleanup.callback(process.kill)

        (file := folder / "scheduler.json").unlink(missing_ok=True)
        start("scheduler", "--port", 0, "--scheduler-file", file)
        client = cleanup.enter_context(Client(scheduler_file=file, timeout=60))
        for allowed in cores:
            options = ["--no-nanny", "--nthreads", threads, "--memory-limit", 0]
            pin = partial(os.sched_setaffinity, 0, allowed)
            start("worker", client.scheduler.address, *options, preexec_fn=pin)
        client.wait_for_workers(len(cores), 60)
        yield client


def seconds(command: Sequence[object], output: Path, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        shutil.rmtree(output, ignore_errors=True)
        times.append(process_usage(command).seconds)
    return statistics.median(times)


def smoothed(client: Any, source: Path, device: str, repeats: int) -> list[Any]:
    """Seconds, millions of voxels a second, and the highest peak memory of a worker so far."""
    output = source.with_name("out.zarr")
    line = [*VOXWAVE, "smooth", source, "-o", output, "--sigma", 2, "--device", device]
    line += ["--scheduler", client.scheduler.address]
    seconds([*line, "--slice", "z=:128"], output, 1)  # the workers import, and compile
    taken = seconds(line, output, repeats)
    check(source, output)
    shutil.rmtree(output)
    status = client.run(lambda: Path("/proc/self/status").read_text()).values()
    peak = max(int(text.split("VmHWM:")[1].split()[0]) for text in status) // 1024
    planes = len(list(source.glob("c/*"))) * CHUNKS[0]
    return [taken, planes * math.prod(SHAPE[1:]) / taken / 1e6, peak]


def plate_row(client: Any, plate: Path, device: str, repeats: int) -> list[Any]:
    """The job of jobs.py, from a plate to its labels and one table, checked against a local run."""
    out, local = plate.with_name("out"), plate.with_name("local")
    line = [*one_call(plate, out), "--device", device, "--scheduler", client.scheduler.address]
    seconds(line, out, 1)  # the workers import, and compile
    taken = seconds(line, out, repeats)
    alone = seconds([*one_call(plate, local), "--device", device], local, 1)
    assert (out / "cells.csv").read_bytes() == (local / "cells.csv").read_bytes()
    images = len(os.listdir(plate))
    return [f"{images} images of 2048²", len(client.nthreads()), taken, images / taken, alone]


JOB_HEADER = [
    "a plate to a table of cells",
    "workers",
    "s",
    "images a second",
    "no cluster, s",
]
HEADER = ["s", "million voxels a second", "a worker's peak memory, MiB"]


def two_cores() -> list[set[int]]:
    usable = sorted(os.sched_getaffinity(0))
    return [{usable[0]}, {usable[len(usable) // 2]}]


def sizes(client: Any, folder: Path, device: str, factors: Sequence[int]) -> list[list[Any]]:
    sources = {n: make_volume(folder / f"{n}.zarr", n * SHAPE[0]) for n in factors}
    return [[f"{n} GiB", *smoothed(client, source, device, 1)] for n, source in sources.items()]


@benchmark("cluster-cpu", device="cpu", needs=["zarr", "distributed", "dask_image"])
def cpu(folder: Path) -> Iterator[Table]:
    source, output = make_volume(folder / "in.zarr", SHAPE[0]), folder / "out.zarr"
    with cluster(folder, two_cores()[:1]) as client:
        rows = [["voxwave", 1, *smoothed(client, source, "cpu", 3)[:2]]]
    with cluster(folder, two_cores()) as client:
        rows.append(["voxwave", 2, *smoothed(client, source, "cpu", 3)[:2]])
        peer = [sys.executable, "-c", PEER, client.scheduler.address, source, output]
        blocks = (128, 256, 256), (256, 512, 512)
        taken = min(seconds([*peer, *block], output, 1) for block in blocks)
        check(source, output)
        rows.append(["dask-image", 2, taken, math.prod(SHAPE) / taken / 1e6])
    yield Table("cluster-cpu", ["by", "workers", *HEADER[:2]], rows)


@benchmark("cluster-job-cpu", device="cpu", needs=["distributed"])
def job(folder: Path) -> Iterator[Table]:
    plate = make_plate(folder / "plate", 24)
    rows = []
    for count in 1, 2:
        with cluster(folder, two_cores()[:count]) as client:
            rows.append(plate_row(client, plate, "cpu", 1))
    yield Table("cluster-job-cpu", JOB_HEADER, rows)


@benchmark("cluster-growth", device="cpu", needs=["zarr", "distributed"])
def growth(folder: Path) -> Iterator[Table]:
    with cluster(folder, two_cores()) as client:
        yield Table("cluster-growth", ["input", *HEADER], sizes(client, folder, "cpu", (1, 10)))


@benchmark("cluster-gpu", "cluster-job-gpu", device="gpu", needs=["zarr", "distributed"])
def gpu(folder: Path) -> Iterator[Table]:
    with cluster(folder, [os.sched_getaffinity(0)], threads=2) as client:
        yield Table("cluster-gpu", ["input", *HEADER], sizes(client, folder, "gpu", (1, 4)))
        row = plate_row(client, make_plate(folder / "plate", 96), "gpu", 1)
        yield Table("cluster-job-gpu", JOB_HEADER, [row])


if __name__ == "__main__":
    main()

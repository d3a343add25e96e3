"""Whole processes, from file to file: `python benchmarks/commands.py [JOB...]`.

The jobs are files, tenfold, small and devices. All but small need a GPU. Files go to the temporary
folder (set TMPDIR), which needs 32 GiB for tenfold. Inputs are in the page cache.
"""

import filecmp
import math
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from measuring import VOXWAVE
from reporting import Table, benchmark, main
from stacks import PEER, SMALL, STACK, check, corner, make_batch, make_stack, measure, smooth

SIZES = (8, 256, 256), (128, 512, 512), (128, 1024, 1024), STACK, (1024, 1024, 1024)


def write_floor(path: Path, size: int) -> float:
    """The time to put this many bytes into a fresh file."""
    path.unlink(missing_ok=True)
    chunk, start = os.urandom(2**23), time.perf_counter()
    with open(path, "wb", buffering=0) as file:
        for _ in range(size // len(chunk)):
            file.write(chunk)
    return time.perf_counter() - start


def row(
    job: str, peer: str, theirs: Sequence[object], ours: Sequence[object], output: Path
) -> list[object]:
    other, own = measure([theirs, ours], output, 3)
    return [job, own.seconds, own.mebibytes, other.seconds, other.seconds / own.seconds, peer]


def tiff_rows(folder: Path, source: Path) -> Iterator[list[object]]:
    output = folder / "out.tif"
    for job, codec in ("TIFF to TIFF", None), ("from LZW", "lzw"), ("from deflate", "zlib"):
        stack = make_stack(folder / "packed.tif", STACK, compression=codec) if codec else source
        yield row(
            job,
            "tifffile and CuPy",
            [*PEER, "cupy", stack, output, 2],
            smooth(stack, output),
            output,
        )
        check(source, output, 2)
    ours = [*smooth(source, output), "--dtype", "same", "--compress", "zstd"]
    peer = "tifffile, compressing the input alone"
    yield row(
        "`--dtype same --compress zstd`", peer, [*PEER, "compress", source, output], ours, output
    )
    check(source, output, 2, 0.51)
    ours = [*VOXWAVE, "interp", source, "-o", output, "--axis", "z", "--num", 1024]
    yield row("`interp --axis z --num 1024`", "our `smooth`", smooth(source, output), ours, output)
    last, before = corner(source, 2)[::-1]
    assert abs(corner(output, 2)[0] - last - (before - last) * 511 / 1023).max() < 0.01


def store_row(folder: Path, source: Path) -> list[object]:
    store, output = folder / "in.zarr", folder / "out.zarr"
    options = ["--chunks", "64,128,128", "--compress", "zstd"]
    subprocess.run([*VOXWAVE, "convert", source, "-o", store, *options], check=True)
    os.sync()
    theirs = [*PEER, "store", store, output, 2]
    result = row(
        "Zarr (zstd) to Zarr", "tensorstore and CuPy", theirs, smooth(store, output), output
    )
    check(source, output, 2)
    return result


def pipe_row(folder: Path, source: Path) -> list[object]:
    middle, filed, piped = (folder / f"{name}.tif" for name in ("middle", "filed", "piped"))
    first, second = (
        [*VOXWAVE, "smooth", "--sigma", "1", str(source)],
        [*VOXWAVE, "log", "--sigma", "2"],
    )
    parts = [
        *measure([[*first, "-o", middle]], middle, 3),
        *measure([[*second, middle, "-o", filed]], filed, 3),
        *measure([["sh", "-c", f"cat {shlex.quote(str(middle))} | cat"]], piped, 3),
    ]
    line = f"{shlex.join(first)} | {shlex.join(second)} - > {shlex.quote(str(piped))}"
    [ours], theirs = measure([["sh", "-c", line]], piped, 3), sum(one.seconds for one in parts)
    assert filecmp.cmp(filed, piped, shallow=False)
    for path in middle, filed, piped:
        path.unlink()
    peer = "both on files, and `cat` through a pipe"
    return ["`smooth` piped to `log`", *ours, theirs, theirs / ours.seconds, peer]


def batch_row(folder: Path) -> list[object]:
    first, output = make_batch(folder / "batch"), folder / "results"
    theirs, ours = [*PEER, "loop", first.parent, output, 2], smooth(first.parent, f"{output}/")
    result = row("200 stacks of 4 MB", "one CuPy script that loops", theirs, ours, output)
    check(first, output / "199.tif", 2)
    return result


def spmv_row(folder: Path, side: int = 160) -> list[object]:
    files = matrix, vector, output = [folder / name for name in ("A.npz", "x.npy", "y.npy")]
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    A = sparse.kronsum(sparse.kronsum(line, line), line, format="csr")
    sparse.save_npz(matrix, A, compressed=False)
    np.save(vector, x := np.random.default_rng(0).random(side**3))
    os.sync()
    ours = [*VOXWAVE, "spmv", matrix, vector, "-o", output]
    result = row(
        "`spmv`, a stencil on 160³, from NPZ", "SciPy", [*PEER, "spmv", *files], ours, output
    )
    assert abs(np.load(output) - A @ x).max() < 1e-12
    return result


@benchmark("files", device="gpu", needs=["tensorstore"])
def files(folder: Path) -> Iterator[Table]:
    source = make_stack(folder / "in.tif", STACK)
    rows = [*tiff_rows(folder, source), store_row(folder, source), pipe_row(folder, source)]
    header = ["job", "voxwave, s", "its memory, MiB", "peer, s", "speed-up", "the peer"]
    yield Table("files", header, [*rows, batch_row(folder), spmv_row(folder)])


@benchmark("tenfold", device="gpu")
def tenfold(folder: Path) -> Iterator[Table]:
    rows = []
    for factor in (1, 10):
        shape = (factor * STACK[0], *STACK[1:])
        source, output = make_stack(folder / "in.tif", shape), folder / "out.tif"
        [ours] = measure([smooth(source, output)], output, 1)
        check(source, output, 2)
        rows.append([f"{factor} GiB", *ours, write_floor(output, 4 * math.prod(shape))])
    header = ["input", "s", "peak host memory, MiB", "writing the output alone, s"]
    yield Table("tenfold", header, rows)


@benchmark("small", device="auto")
def small(folder: Path) -> Iterator[Table]:
    source, output = make_stack(folder / "in.tif", SMALL), folder / "out.tif"
    peer, ours = measure([[*PEER, "scipy", source, output, 2], smooth(source, output)], output, 5)
    check(source, output, 2)
    usage, bare = measure([[*VOXWAVE, "--help"], [sys.executable, "-c", "import click"]], output, 9)
    rows = [
        ["one stack", ours.seconds, peer.seconds, "the SciPy script"],
        ["`voxwave --help`", usage.seconds, bare.seconds, '`python -c "import click"`'],
    ]
    yield Table("small", ["job", "voxwave, s", "peer, s", "the peer"], rows)


@benchmark("devices", device="gpu")
def devices(folder: Path) -> Iterator[Table]:
    rows, choices = [], ("cpu", "gpu", "auto")
    for shape in SIZES:
        source, output = make_stack(folder / "in.tif", shape), folder / "out.tif"
        for sigma in (2, 8):
            row: list[object] = [math.prod(shape) // 2**19 if sigma == 2 else "", sigma]
            for device in choices:
                # The larger stacks reuse the kernels that these compile.
                warm_up = shape in SIZES[: 3 if device == "gpu" else 1]
                command = smooth(source, output, device, sigma)
                row.append(measure([command], output, 1, warm_up)[0].seconds)
                check(source, output, sigma)
            rows.append(row)
    yield Table("devices", ["input, MiB", "σ", *(f"`{device}`" for device in choices)], rows)


if __name__ == "__main__":
    main()

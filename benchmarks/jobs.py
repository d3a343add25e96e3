"""Whole jobs, each beside the script that it replaces: `python benchmarks/jobs.py [JOB...]`.

Files go to the temporary folder (set TMPDIR), which needs 8 GiB, and 35 GiB for tenfold.
"""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tifffile
from scipy import signal

import voxwave
from measuring import VOXWAVE, process_usage
from reporting import Table, benchmark, main
from stacks import measure

SCRIPT = [sys.executable, Path(__file__).with_name("job_scripts.py")]
STEPS = [
    "median --size y=3,x=3",
    "morph --op tophat --size y=51,x=51",
    "smooth --sigma 2",
    'calc --expr "x > otsu(x)"',
    "label --min-size 50",
]
MEASURES = "count,mean,centroid"
IMAGE = (2048, 2048)
VOLUME = (512, 1024, 1024)
HEADER = ["job", "voxwave, s", "its memory, MiB", "peer, s", "speed-up", "the peer"]


def nuclei(shape: tuple[int, ...], count: int, radii: tuple[int, int], seed: int) -> np.ndarray:
    """Return round nuclei on an uneven background, with noise and hot pixels."""
    random = np.random.default_rng(seed)
    y, x = np.ogrid[: shape[-2], : shape[-1]]
    background = 300 + 100 * np.sin(y / 290) * np.cos(x / 370)
    planes = random.poisson(background, (min(8, int(np.prod(shape[:-2]))), *shape[-2:]))
    planes[random.random(planes.shape) < 1e-4] = 9000
    image = np.resize(planes.astype("u2"), shape)
    for _ in range(count):
        radius = random.integers(*radii)
        offsets = np.ogrid[(slice(-radius, radius + 1),) * len(shape)]
        corner = [random.integers(0, length - 2 * radius) for length in shape]
        box = tuple(slice(start, start + 2 * radius + 1) for start in corner)
        is_inside = sum(offset**2 for offset in offsets) <= radius**2
        image[box] += is_inside * np.uint16(random.integers(900, 1500))
    return image


def make_plate(folder: Path, images: int) -> Path:
    """Beyond 12 images they repeat, which no part of the work can exploit."""
    folder.mkdir()
    with ThreadPoolExecutor() as threads:
        distinct = list(threads.map(lambda n: nuclei(IMAGE, 740, (10, 18), n), range(12)))
        names = [folder / f"{number:04}.tif" for number in range(images)]
        list(threads.map(tifffile.imwrite, names[:384], distinct * 32))
    for number, name in enumerate(names[384:]):  # to spare the disk
        os.link(names[number % 384], name)
    os.sync()  # or the kernel would write it out during a measurement
    return folder


def make_volume(folder: Path, repeats: int = 1) -> Path:
    folder.mkdir()
    volume = nuclei(VOLUME, 5000, (10, 16), 0)
    planes = (plane for _ in range(repeats) for plane in volume)
    shape = (repeats * VOLUME[0], *VOLUME[1:])
    tifffile.imwrite(folder / "0000.tif", planes, shape=shape, dtype="u2", bigtiff=repeats > 1)
    os.sync()
    return folder


def chain(source: Path, output: object, *more: str) -> list[object]:
    steps = [word for step in (*STEPS, *more) for word in ("--do", step)]
    return [*VOXWAVE, "chain", source, "-o", output, *steps]


def one_call(source: Path, out: Path) -> list[object]:
    last = f"save {out}/labels/{{name}}", f"reduce --of input --op {MEASURES}"
    return chain(source, out / "cells.csv", *last)


def two_calls(source: Path, out: Path) -> list[object]:
    by = ["--by", f"{out}/labels/{{name}}", "--op", MEASURES]
    calls = (
        chain(source, f"{out}/labels/"),
        [*VOXWAVE, "reduce", source, "-o", out / "cells.csv", *by],
    )
    return ["sh", "-c", " && ".join(shlex.join(map(str, call)) for call in calls)]


def check_labels(ours: Path, theirs: Path) -> None:
    """The two sides round their smoothing differently, which moves a few samples on the edges."""
    assert sorted(os.listdir(ours)) == sorted(os.listdir(theirs))
    for name in sorted(os.listdir(ours))[:: max(len(os.listdir(ours)) // 4, 1)]:
        own, other = tifffile.imread(ours / name), tifffile.imread(theirs / name)
        assert np.count_nonzero((own > 0) != (other > 0)) < 1e-3 * np.count_nonzero(other)
        assert abs(int(own.max()) - int(other.max())) <= 2e-3 * other.max()


def check_table(ours: Path, theirs: Path) -> None:
    import pandas

    own, other = pandas.read_csv(ours), pandas.read_csv(theirs)
    last = max(name for name in other.columns if name.startswith("centroid"))
    for name, their_name in (
        ("count", "num_pixels"),
        ("mean", "intensity_mean"),
        ("centroid_x", last),
    ):
        np.testing.assert_allclose(own[name].sum(), other[their_name].sum(), rtol=2e-3)


def cell_rows(job: str, source: Path) -> Iterator[list[object]]:
    out, theirs = source.with_name("out"), source.with_name("theirs")
    script = [*SCRIPT, "cells_on_gpu", source, theirs / "labels", theirs / "cells.csv"]
    [peer] = measure([script], theirs, 2)
    for way, command in ("one call", one_call), ("two calls", two_calls):
        [own] = measure([command(source, out)], out, 3)
        check_labels(out / "labels", theirs / "labels")
        check_table(out / "cells.csv", theirs / "cells.csv")
        ratio = peer.seconds / own.seconds
        yield [f"{job}, {way}", *own, peer.seconds, ratio, "tifffile, CuPy, cuCIM and pandas"]
    for folder in source, out, theirs:
        shutil.rmtree(folder)


def array_row(job: str, ours: Sequence[object], theirs: Sequence[object], output: Path, edge: int):
    """Both write ``output``. Results are compared but for so many rows at the start."""
    rows = f"0={edge}:{edge + 64}"
    [peer] = measure([theirs], output, 2)
    expected = voxwave.read(output, slice=rows).data
    [own] = measure([ours], output, 3)
    error = abs(voxwave.read(output, slice=rows).data - expected).max()
    assert error < 2e-3 * abs(expected).max()
    output.unlink()
    return [job, *own, peer.seconds, peer.seconds / own.seconds, "CuPy"]


def rise_row(folder: Path) -> list[object]:
    source, output = folder / "movie.tif", folder / "rise.tif"
    movie = np.random.default_rng(0).integers(200, 2000, (2048, 512, 512), "u2")
    tifffile.imwrite(source, movie, imagej=True, metadata={"axes": "TYX"})
    os.sync()
    ours = [*VOXWAVE, "calc", source, "-o", output, "--expr", 'x / percentile(x, 10, "t") - 1']
    theirs = [*SCRIPT, "rise_on_gpu", source, output]
    return array_row("ΔF/F of 2048 frames of 512²", ours, theirs, output, 0)


def band_row(folder: Path) -> list[object]:
    source, taps, output = folder / "probe.bin", folder / "taps.npy", folder / "band.npy"
    np.random.default_rng(0).integers(-500, 500, (2**20, 384), "i2").tofile(source)
    count, beta = signal.kaiserord(94, 60 / 15000)
    window = "kaiser", beta
    np.save(taps, signal.firwin(count | 1, [300, 6000], window=window, pass_zero=False, fs=30000))
    os.sync()
    layout = ["--raw", "int16,-1,384", "--layout", "TC", "--spacing", "t=30kHz"]
    ours = [*VOXWAVE, "filter", source, "-o", output, *layout, "--bandpass", "300Hz,6kHz"]
    theirs = [*SCRIPT, "band_on_gpu", source, output, 384, taps]
    return array_row("a band filter, 384 channels × 2²⁰, raw int16", ours, theirs, output, count)


@benchmark("jobs", device="gpu", needs=["cucim", "pandas"])
def gpu(folder: Path) -> Iterator[Table]:
    rows = [
        *cell_rows("a plate of 384 images of 2048²", make_plate(folder / "plate", 384)),
        *cell_rows("a volume of 512×1024×1024", make_volume(folder / "volume")),
        rise_row(folder),
        band_row(folder),
    ]
    yield Table("jobs", HEADER, rows)


@benchmark("first-call", device="gpu")
def first_call(folder: Path) -> Iterator[Table]:
    source = make_plate(folder / "plate", 1) / "0000.tif"
    seconds = []
    for attempt in range(3):
        for output in "first.tif", "again.tif":
            cache = f"CUPY_CACHE_DIR={folder}/cache{attempt}"
            command = [
                "env",
                cache,
                *chain(source, folder / f"{attempt}{output}"),
                "--device",
                "gpu",
            ]
            seconds.append(process_usage(command).seconds)
    process_usage([*SCRIPT, "labels_on_cpu", source.parent, folder / "theirs"])
    (folder / "ours").mkdir()
    (folder / "0first.tif").rename(folder / "ours" / source.name)
    check_labels(folder / "ours", folder / "theirs")
    row = ["the chain on one image", *(float(np.median(seconds[n::2])) for n in (0, 1))]
    yield Table("first-call", ["job", "with an empty kernel cache, s", "again, s"], [row])


@benchmark("jobs-tenfold", device="gpu")
def tenfold(folder: Path) -> Iterator[Table]:
    rows, out = [], folder / "out"
    plates = [(f"{384 * n:,} images of 2048²", make_plate, 384 * n) for n in (1, 10)]
    # From the second on, a volume is labelled in parts, which loads more libraries.
    volumes = [(f"a volume of {512 * n}×1024×1024", make_volume, n) for n in (1, 5, 10)]
    for job, make, size in *plates, *volumes:
        source = make(folder / "source", size)
        [own] = measure([one_call(source, out)], out, 1)
        table = voxwave.read(out / "cells.csv", coordinate="none")
        labels = voxwave.read(out / "labels" / "0000.tif", slice="0=0:64").data
        sizes = np.bincount(labels.ravel())[1:]
        # The objects of this part are those of the table, whole or cut.
        assert (sizes <= table["count"][: len(sizes)]).all() and sizes[0] == table["count"][0]
        rows.append([job, *own])
        shutil.rmtree(source)
        shutil.rmtree(out)
    yield Table("jobs-tenfold", ["as one call", "s", "peak host memory, MiB"], rows)


@benchmark("jobs-cpu", device="cpu")
def cpu(folder: Path) -> Iterator[Table]:
    source, out, theirs = make_plate(folder / "plate", 12), folder / "out", folder / "theirs"
    [peer] = measure([[*SCRIPT, "labels_on_cpu", source, theirs]], theirs, 5)
    [own] = measure([[*chain(source, f"{out}/"), "--device", "cpu"]], out, 5)
    check_labels(out, theirs)
    row = ["the chain on 12 images", *own, peer.seconds, peer.seconds / own.seconds, "OpenCV"]
    yield Table("jobs-cpu", HEADER, [row])


if __name__ == "__main__":
    main()

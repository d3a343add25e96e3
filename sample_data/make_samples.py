"""Make the sample files beside this script. They are synthetic, and the same on every run."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray
from scipy import sparse
from scipy.io import mmwrite, wavfile

HERE = Path(__file__).parent
random = np.random.default_rng(2026)
#: The uneven light on each well of the plate.
LIGHT = np.fromfunction(
    lambda y, x: np.exp(-((y - 70) ** 2 + (x - 90) ** 2) / (2 * 110**2)), (160, 160)
)
PLATE_FIELDS = {"imagej": True, "resolution": (2, 2), "compression": "zlib", "predictor": True}


def blobs(shape: tuple[int, ...], sigma: tuple[float, ...], count: int) -> NDArray[np.float64]:
    """Gaussian blobs of height about 1, at random places."""
    grid, image = np.indices(shape, sparse=True), np.zeros(shape)
    for _ in range(count):
        centre = random.uniform(0.1, 0.9, len(shape)) * shape
        distance = sum(((i - c) / s) ** 2 for i, c, s in zip(grid, centre, sigma, strict=True))
        image += random.uniform(0.6, 1.4) * np.exp(-distance / 2)
    return image


def photons(expected: NDArray[np.float64]) -> NDArray[np.uint16]:
    return random.poisson(expected).astype(np.uint16)


def main() -> None:
    beads = photons(40 + 300 * blobs((24, 128, 128), (1.2, 3, 3), 40))
    fields = {"axes": "ZYX", "unit": "um", "spacing": 0.25}
    tifffile.imwrite(HERE / "beads.tif", beads, imagej=True, resolution=(10, 10), metadata=fields)

    nuclei, spots = blobs((96, 96), (7, 7), 5), blobs((96, 96), (1.5, 1.5), 30)
    cells = photons(np.array([[20 + 200 * nuclei, 20 + 400 * spots * 0.7**t] for t in range(4)]))
    fields = {
        "axes": "TCYX",
        "PhysicalSizeX": 0.2,
        "PhysicalSizeY": 0.2,
        "TimeIncrement": 30,
        "Channel": {"Name": ["nuclei", "spots"]},
        "UUID": "00000000-0000-4000-8000-000000000000",
    }
    tifffile.imwrite(HERE / "cells.ome.tif", cells, metadata=fields)

    terrain = (500 * blobs((120, 160), (20, 20), 12)).astype(np.float32)
    terrain[random.random(terrain.shape) < 0.02] = np.nan
    np.save(HERE / "terrain_with_gaps.npy", terrain)

    (HERE / "planes").mkdir(exist_ok=True)
    for number, plane in enumerate(beads[:12, :64, :64], start=1):
        tifffile.imwrite(HERE / "planes" / f"plane{number}.tif", plane, metadata=None)

    signals(HERE / "signals")
    matrices(HERE / "matrices")
    dark = camera(HERE / "camera")
    for count in 1, 2, 3:
        well(HERE / "plate" / f"A0{count}.tif", apart(), count, dark)
    calcium(HERE / "movies")
    hum(HERE / "signals")
    links(HERE / "matrices")
    well(HERE / "plate" / "A04.tif", touching(), 4, dark)


def matrices(folder: Path) -> None:
    """The five-point stiffness of a membrane of 24 × 25 nodes, and a push on it."""
    folder.mkdir(exist_ok=True)
    lines = [sparse.diags([-1.0, 2, -1], [-1, 0, 1], (length, length)) for length in (25, 24)]
    mmwrite(folder / "membrane.mtx", sparse.kronsum(*lines), symmetry="symmetric")
    np.save(folder / "load.npy", blobs((24, 25), (4, 4), 1).ravel())


def signals(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    # A tide gauge that reports about every 90 minutes for a month, and sometimes not at all.
    minutes = np.cumsum(random.integers(60, 120, 480))
    level = 1.2 * np.sin(2 * np.pi * minutes / 745.2) + 0.4 * np.sin(2 * np.pi * minutes / 1436.1)
    levels = [f"{value:.3f}" for value in level + random.normal(0, 0.03, level.size)]
    for row in random.choice(np.arange(1, level.size - 1), 12):
        levels[row] = ""
    times = np.datetime64("2026-03-01T00:00:00") + minutes.astype("m8[m]")
    rows = "".join(f"{time},{value}\n" for time, value in zip(times, levels, strict=True))
    (folder / "gauge.csv").write_text("time,level\n" + rows)

    # One second: a sweep from 200 to 3000 Hz over a steady 440 Hz.
    t = np.arange(8000) / 8000
    sound = 0.5 * np.sin(2 * np.pi * (200 + 1400 * t) * t) + 0.25 * np.sin(2 * np.pi * 440 * t)
    wavfile.write(folder / "chirp.wav", 8000, np.rint(sound * 32767).astype(np.int16))


def camera(folder: Path) -> NDArray[np.uint16]:
    """The dark frame and the flat field of the plate's camera. It returns the first."""
    folder.mkdir(exist_ok=True)
    dark = random.integers(98, 103, LIGHT.shape, np.uint16)
    dark[random.random(LIGHT.shape) < 0.001] = 900  # hot pixels
    for name, frame in ("dark", dark), ("flat", dark + np.rint(2000 * LIGHT).astype(np.uint16)):
        tifffile.imwrite(folder / f"{name}.tif", frame, metadata={"unit": "um"}, **PLATE_FIELDS)
    return dark


def apart() -> Iterator[NDArray[np.float64]]:
    """Twelve centres on a loose grid, so that no nuclei touch."""
    for place in random.permutation(16)[:12]:
        yield 23 + 38 * np.array(divmod(place, 4)) + random.uniform(-5, 5, 2)


def touching() -> Iterator[NDArray[np.float64]]:
    """Twelve centres: a bent row of three, three pairs, and three on their own."""
    clumps = [
        [(24, 26), (33, 44), (52, 49)],
        [(36, 103), (27, 121)],
        [(122, 26), (125, 46)],
        [(84, 98), (99, 112)],
        [(84, 50)],
        [(136, 90)],
        [(66, 138)],
    ]
    yield from np.concatenate(clumps, dtype=float)


def well(
    path: Path, centres: Iterator[NDArray[np.float64]], count: int, dark: NDArray[np.uint16]
) -> None:
    """A nucleus at each centre, with so many spots in it."""
    path.parent.mkdir(exist_ok=True)
    y, x = np.indices(LIGHT.shape)
    nuclei, spots = np.zeros((2, *y.shape))
    for row, column in centres:
        radii, turn = random.uniform(9, 12, 2), random.uniform(0, 2 * np.pi)
        distance = np.hypot((y - row) / radii[0], (x - column) / radii[1])
        nuclei += random.uniform(0.8, 1.2) / (1 + distance**12)
        for angle in turn + 2 * np.pi * np.arange(count) / count:
            offset = np.hypot(y - row - 4.5 * np.sin(angle), x - column - 4.5 * np.cos(angle))
            spots += np.exp(-((offset / 1.5) ** 2) / 2)
    image = dark + photons(LIGHT * np.array([40 + 300 * nuclei, 20 + 400 * spots]))
    labels = {"axes": "CYX", "unit": "um", "Labels": ["nuclei", "spots"]}
    tifffile.imwrite(path, image, metadata=labels, **PLATE_FIELDS)


def calcium(folder: Path) -> None:
    """Three neurons. Each doubles its brightness once, at 1, 2 and 3 s, and then fades."""
    folder.mkdir(exist_ok=True)
    frame, y, x = np.indices((50, 32, 32), sparse=True)
    movie = np.full((50, 32, 32), 20.0)
    for start, row, column in (10, 8, 9), (20, 12, 23), (30, 23, 14):
        activity = np.where(frame >= start, np.exp((start - frame) / 4), 0)
        movie += 800 * (1 + activity) / (1 + (np.hypot(y - row, x - column) / 4) ** 12)
    fields = {"imagej": True, "compression": "zlib", "metadata": {"axes": "TYX", "finterval": 0.1}}
    tifffile.imwrite(folder / "calcium.tif", photons(movie), **fields)


def hum(folder: Path) -> None:
    """Four seconds of a chord of 440 and 660 Hz, with mains hum at 50 Hz, and hiss."""
    t = np.arange(16000) / 4000
    tones = {440: 0.3, 660: 0.15, 50: 0.2}
    sound = sum(height * np.sin(2 * np.pi * hertz * t) for hertz, height in tones.items())
    sound += random.normal(0, 0.02, t.size)
    wavfile.write(folder / "hum.wav", 4000, np.rint(sound * 32767).astype(np.int16))


def links(folder: Path) -> None:
    """A web of 100 pages. Column j shares 1 among the 4 pages that page j links to."""
    appeal = 1 / np.arange(1, 101)
    targets = [random.choice(100, 4, replace=False, p=appeal / appeal.sum()) for _ in range(100)]
    places = np.concatenate(targets), np.repeat(np.arange(100), 4)
    mmwrite(folder / "links.mtx", sparse.coo_array((np.full(400, 0.25), places), (100, 100)))


if __name__ == "__main__":
    main()

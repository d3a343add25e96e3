"""spots on planted Gaussian spots: `python benchmarks/spots.py [gpu | cpu]`."""

import itertools
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

import voxwave
from measuring import gpu_milliseconds, wall_seconds
from reporting import Table, benchmark, main, shape_text
from voxwave.cuda.runtime import load_cupy, open_gpu

NOISE, HEIGHT, BACKGROUND = 10, 50, 100
SIGMA = (1, 2, 2)


def planted(xp: Any, shape: tuple[int, ...], sigma: tuple[float, ...], pitch: int) -> Any:
    """A noisy uint16 image with a spot near the middle of each cell of a grid, and the centres."""
    grid = np.meshgrid(*(np.arange(pitch / 2, n, pitch) for n in shape), indexing="ij")
    middles = np.stack(grid, axis=-1).reshape(-1, len(shape))
    centres = middles + np.random.default_rng(0).uniform(-pitch / 6, pitch / 6, middles.shape)
    image = xp.random.default_rng(0).standard_normal(shape, dtype="float32") * NOISE + BACKGROUND
    index, patches = [], np.array(float(HEIGHT))
    for axis, width in enumerate(sigma):
        reach, form = int(4 * width), [-1 if a == axis else 1 for a in range(len(shape))]
        middle = centres[:, axis].reshape(-1, *[1] * len(shape))
        near = middle.round().astype(int) + np.arange(-reach, reach + 1).reshape(form)
        index.append(near % shape[axis])
        patches = patches * np.exp(-0.5 * ((near - middle) / width) ** 2)
    image[tuple(map(xp.asarray, index))] += xp.asarray(patches.astype("float32"))
    return xp.rint(image).astype("uint16"), centres


def quality(found: Any, centres: Any) -> tuple[float, float, float]:
    """Recall, precision, and the RMS error of the spots that lie within 2 samples of a centre."""
    distances = KDTree(found).query(centres)[0]
    hits = distances[distances < 2]
    return len(hits) / len(centres), len(hits) / len(found), float(np.sqrt(np.mean(hits**2)))


def positions(table: voxwave.Spots) -> Any:
    return np.column_stack([table[name] for name in "zyx" if name in table.names])


@benchmark("spots-gpu", device="gpu")
def gpu() -> Iterator[Table]:
    open_gpu()
    cupy, rows = load_cupy(), []
    for shape, sigma, pitch in (
        ((512,) * 3, SIGMA, 64),
        ((512,) * 3, (2, 2, 2), 64),
        ((512,) * 3, (2, 2, 2), 32),
        ((512,) * 3, (4, 4, 4), 64),
        ((8192, 16384), (3, 3), 512),
    ):
        x, centres = planted(cupy, shape, sigma, pitch)
        x = x.astype("float32")
        assert min(quality(positions(voxwave.spots(x, sigma)), centres)[:2]) > 0.9
        # Neither can start before the other has ended, since spots waits for its list.
        log = partial(voxwave.log, x, sigma, out=cupy.empty_like(x))
        ours, own = (gpu_milliseconds(f) for f in (partial(voxwave.spots, x, sigma), log))
        rows.append(
            [shape_text(shape), ",".join(map(str, sigma)), len(centres), ours, own, ours / own]
        )
    yield Table("spots-gpu", ["float32", "σ", "spots", "`spots`", "`log`", "ratio"], rows)


@benchmark("spots-cpu", "spots-quality", device="cpu", needs=["skimage"])
def cpu() -> Iterator[Table]:
    from skimage.feature import blob_log

    rows = []
    for shape, sigma, scales in (
        ((64, 256, 256), SIGMA, 1),
        ((64, 256, 256), SIGMA, 4),
        ((2048, 2048), (3, 3), 1),
        ((2048, 2048), (3, 3), 4),
    ):
        x, centres = planted(np, shape, sigma, 32)
        x, largest = x.astype("float32"), tuple(s * (1 + (scales > 1)) for s in sigma)
        ours = partial(voxwave.spots, x, sigma, max_sigma=largest, scales=scales)
        assert min(quality(positions(ours()), centres)[:2]) > 0.98
        # Its threshold is on its own scale, and this one finds the same spots.
        limit = {"threshold": 0.28 * HEIGHT, "log_scale": True}
        peer = partial(blob_log, x, sigma, largest, scales, **limit)
        blobs: list[Any] = []
        own, other = wall_seconds(ours), wall_seconds(lambda b=blobs, f=peer: b.append(f()), 1)
        assert quality(blobs[0][:, : len(shape)], centres)[0] > 0.8
        rows.append([shape_text(shape), scales, own, other, other / own])
    yield Table("spots-cpu", ["float32", "scales", "voxwave", "`blob_log`", "speed-up"], rows)

    x, centres = planted(np, (96, 480, 480), SIGMA, 24)
    noise = np.random.default_rng(1).normal(BACKGROUND, NOISE, x.shape).round().astype("uint16")
    found = quality(positions(voxwave.spots(x, SIGMA)), centres)
    header = ["planted", "recall", "precision", "RMS error, voxels", "found in pure noise"]
    yield Table("spots-quality", header, [[len(centres), *found, len(voxwave.spots(noise, SIGMA))]])


@benchmark("spots-thresholds", device="cpu", needs=["bigfish", "skimage"])
def thresholds() -> Iterator[Table]:
    from bigfish.detection import detect_spots
    from skimage.filters import threshold_otsu

    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from simulated import KINDS, scene, score

    def by_otsu(x: Any, sigma: Any) -> Any:
        """TrackMate's Auto button: Otsu's threshold on the qualities of all peaks."""
        peaks = voxwave.spots(x, sigma, threshold=0)
        return positions(peaks)[peaks["response"] > threshold_otsu(peaks["response"])]

    ways = {
        "voxwave": lambda x, sigma: positions(voxwave.spots(x, sigma)),
        "big-FISH": lambda x, sigma: detect_spots(x, log_kernel_size=sigma, minimum_distance=sigma),
        "Otsu on the peaks": by_otsu,
    }
    rows = []
    for axes, kind in itertools.product((2, 3), KINDS):
        # Other seeds than those that the threshold was tuned on.
        scenes, row = [scene(kind, seed, axes) for seed in range(1000, 1010)], [f"{kind}, {axes}-D"]
        for way in ways.values():
            found = [(way(x, sigma), centres, sigma) for x, sigma, centres in scenes]
            false = f"{np.mean([len(one[0]) for one in found]):.0f} false"
            row.append(
                false
                if kind == "edges"
                else "{:.2f} / {:.2f}".format(*np.mean([score(*one) for one in found], 0))
            )
        rows.append(row)
    yield Table("spots-thresholds", ["recall / precision", *ways], rows)


if __name__ == "__main__":
    main()

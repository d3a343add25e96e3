"""median and a ball's erosion over window sizes: `python benchmarks/windows.py [gpu | cpu]`."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

import voxwave
from measuring import floor_milliseconds, gpu_milliseconds, wall_milliseconds
from reporting import Table, benchmark, main
from voxwave.cuda.runtime import load_cupy, open_gpu

TYPES = ("uint8", "uint16", "float32")
OPERATIONS = {
    "median": voxwave.median,
    "ball": lambda x, size, out=None: voxwave.morph(x, "erode", size, shape="ball", out=out),
}
PLANAR = [(1, side, side) for side in (5, 7, 9, 11, 15, 21, 27, 31)]
LARGER = [(1, 51, 51), (5, 5, 5), (9, 9, 9), (15, 15, 15)]
# No length is a whole number of any tile.
VOLUME = (487, 533, 521)


def name_of(size):
    return "×".join(map(str, size))


def ball(size):
    offsets = np.ogrid[tuple(slice(-(n // 2), n // 2 + 1) for n in size)]
    return sum((at / max(n // 2, 1)) ** 2 for at, n in zip(offsets, size, strict=True)) <= 1 + 1e-9


def contents(shape, dtype):
    """Noise over 12 bits, and slopes with a little of it, where neighbours' medians differ most."""
    y, x = np.indices(shape[-2:])
    noise = np.random.default_rng(0).random(shape, np.float32)
    slopes = 0.5 + 0.45 * np.sin(x / 40) * np.cos(y / 55) + 0.01 * noise
    return [(one * (256 if dtype == "uint8" else 4096)).astype(dtype) for one in (noise, slopes)]


def check(operation, x, size, result):
    """Compare a few windows, spread over the volume, with their sorted samples."""
    for corner in np.random.default_rng(0).integers(0, np.subtract(x.shape, size), (8, 3)).tolist():
        window = x[tuple(slice(at, at + n) for at, n in zip(corner, size, strict=True))].get()
        expected = np.median(window) if operation == "median" else window[ball(size)].min()
        assert (
            result[tuple(at + n // 2 for at, n in zip(corner, size, strict=True))].get() == expected
        )


@benchmark("windows-gpu", "windows-peers", device="gpu")
def gpu() -> Iterator[Table]:
    open_gpu()
    from cupyx.scipy import ndimage

    cupy = load_cupy()
    volumes = {
        dtype: [
            cupy.resize(cupy.asarray(one), VOLUME) for one in contents((17, *VOLUME[1:]), dtype)
        ]
        for dtype in TYPES
    }

    def floors(operation, x, size):
        out = OPERATIONS[operation](x, size)
        check(operation, x, size, out)
        time = gpu_milliseconds(partial(OPERATIONS[operation], x, size, out=out), 3)
        return time / floor_milliseconds(x, out)

    columns = list(itertools.product(OPERATIONS, TYPES))
    found = {
        size: [max(floors(op, x, size) for x in volumes[dtype]) for op, dtype in columns]
        for size in PLANAR + LARGER
    }
    rows = [[name_of(size), *times] for size, times in found.items()]
    worst = np.max([found[size] for size in PLANAR], 0).tolist()
    rows.append([f"the worst up to {name_of(PLANAR[-1])}", *worst])
    yield Table("windows-gpu", ["window", *(f"{op}, {dtype}" for op, dtype in columns)], rows)

    x, rows = volumes["uint16"][0][:32], []
    for operation, size, theirs in (
        ("median", (1, 15, 15), partial(ndimage.median_filter, x, (1, 15, 15))),
        ("ball", (1, 31, 31), partial(ndimage.grey_erosion, x, footprint=ball((1, 31, 31)))),
    ):
        out = OPERATIONS[operation](x, size)
        assert (out == theirs()).all()
        times = gpu_milliseconds(partial(OPERATIONS[operation], x, size, out=out))
        rows.append([f"{operation} {name_of(size)}", times, gpu_milliseconds(theirs, 1)])
    yield Table("windows-peers", [f"{name_of(x.shape)} uint16, in ms", "voxwave", "CuPy"], rows)


def cpu_peer(operation, x, side):
    """Return the quickest of OpenCV, scikit-image and SciPy that takes this case, and its name."""
    import cv2
    from scipy import ndimage
    from skimage.filters import rank

    if operation == "ball":
        return "OpenCV", partial(cv2.erode, x, ball((side, side)).astype("u1"))
    if x.dtype == "uint8" or side <= 5:
        return "OpenCV", partial(cv2.medianBlur, x, side)
    if x.dtype == "uint16":
        return "scikit-image", partial(rank.median, x, np.ones((side, side), bool))
    return "SciPy", partial(ndimage.median_filter, x, side)


@benchmark("windows-cpu", device="cpu", needs=["skimage"])
def cpu() -> Iterator[Table]:
    voxwave.median(contents((2048, 2048), "uint16")[0], 31)  # so large that it loads Numba
    rows = []
    for operation, dtype, side in itertools.product(OPERATIONS, TYPES, (51, 31, 15, 9, 5)):
        if (operation, dtype) == ("median", "float32") and side > 15:  # SciPy would take minutes
            continue
        # OpenCV alone is quick enough for a whole camera's frame.
        is_slow = operation == "median" and dtype != "uint8" and side > 5
        x, _ = contents((512, 512) if is_slow else (2048, 2048), dtype)
        ours = partial(OPERATIONS[operation], x, side)
        name, theirs = cpu_peer(operation, x, side)
        inner = (slice(side, -side),) * 2
        assert (ours()[inner] == theirs()[inner]).all()
        own = wall_milliseconds(ours, 5)
        other = wall_milliseconds(theirs, 5 if name == "OpenCV" else 1)
        rows.append(
            [f"{operation} {side}×{side} of {len(x)}² {dtype}", own, other, other / own, name]
        )
    case, *worst = min(rows, key=lambda row: row[3])
    rows.append([f"the worst: {case}", *worst])
    yield Table("windows-cpu", ["job", "voxwave, ms", "peer, ms", "speed-up", "the peer"], rows)


if __name__ == "__main__":
    main()

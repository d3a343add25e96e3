"""smooth and log on arrays in memory: `python benchmarks/filters.py gpu` or `... cpu`."""

import importlib.util
import math
import statistics
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy import ndimage

import voxwave
from measuring import floor_milliseconds, gpu_milliseconds, rehearse, wall_milliseconds
from reporting import Table, benchmark, cell, main, shape_text
from voxwave.cuda.runtime import load_cupy, open_gpu
from voxwave.system.session import cores

SIGMAS, WIDE, CONFOCAL = (1, 2, 4, 8), (9, 16, 32), (2, 10, 10)
CUBE, IMAGE, ODD = (512, 512, 512), (8192, 16384), (500, 517, 509)
SWEPT = {"smooth": (1, 2, 4, 8), "log": (1, 2, 4, 8)}
PEERS = {"smooth": "gaussian_filter", "log": "gaussian_laplace"}


class Case(NamedTuple):
    name: str
    shape: tuple[int, ...]
    mode: str = "reflect"
    dtype: str = "float32"

    def __str__(self) -> str:
        mode = f", `{self.mode}`" * (self.mode != "reflect")
        dtype = f", {self.dtype} input" * (self.dtype != "float32")
        signal = ", in 1-D" * (len(self.shape) == 1)
        return f"{self.name} {shape_text(self.shape)}{mode}{dtype}{signal}"


MAIN = Case("smooth", CUBE), Case("log", CUBE), Case("smooth", IMAGE)
OTHERS = (
    *(Case("smooth", CUBE, mode) for mode in ("wrap", "constant", "normalize")),
    Case("log", CUBE, "normalize"),
    Case("smooth", ODD),
    Case("log", ODD),
    Case("smooth", (8191, 16381)),
    Case("log", IMAGE),
    *(Case("smooth", CUBE, dtype=dtype) for dtype in ("uint8", "uint16", "float64")),
    Case("smooth", (2**27,)),
)
ON_CPU = (
    Case("smooth", (128, 512, 512)),
    Case("log", (128, 512, 512)),
    Case("smooth", (8192, 8192)),
    Case("smooth", (512, 512)),
)


def check(name: str, x: Any, out: Any, sigma: Any, mode: str) -> None:
    """Compare the far corner with the CPU path, which the tests hold to SciPy and to formulas."""
    function, radius = getattr(voxwave, name), int(4 * np.max(sigma) + 0.5)
    out.fill(np.nan)
    function(x, sigma, mode=mode, out=out)
    assert not load_cupy().isnan(out).any()
    side = 2 * radius + 24
    crop = x[(slice(-side, None),) * x.ndim].get()
    kept = (slice(radius, -radius if mode == "wrap" else None),) * x.ndim
    result = out[(slice(-side, None),) * x.ndim].get()
    error = abs(result - function(crop, sigma, mode=mode))[kept].max()
    assert error < 1e-5 * crop.max(), (name, sigma, mode, error)


def gpu_peers(name: str, x: Any, sigma: Any, out: Any) -> dict[str, list[Callable[[], object]]]:
    """Each peer's ways to do the same. It is given the quickest."""
    from cupyx.scipy import ndimage as cupy_ndimage

    ways = {"CuPy": [partial(getattr(cupy_ndimage, PEERS[name]), x, sigma, output=out)]}
    if importlib.util.find_spec("cucim"):
        from cucim.skimage import filters
        from cucim.skimage._vendored import ndimage as vendored

        # Only its private module has a Laplacian of Gaussian, or uses shared memory on volumes.
        private = partial(getattr(vendored, PEERS[name]), x, sigma, output=out)
        public = partial(filters.gaussian, x, sigma, mode="reflect", preserve_range=True, out=out)
        ways["cuCIM"] = [public if name == "smooth" else private]
        if x.ndim == 3:
            ways["cuCIM"].append(partial(private, algorithm="shared_memory"))
        # Where a kernel is too wide for shared memory, it falls back by itself.
        warnings.filterwarnings("ignore", "Inadequate resources")
    return ways


def gpu_peer_milliseconds(name: str, x: Any, sigma: Any, out: Any) -> dict[str, float]:
    expected, times = getattr(voxwave, name)(x, sigma, kernel="sampled"), {}
    for peer, calls in gpu_peers(name, x, sigma, out).items():
        right = []
        for call in calls:
            out.fill(np.nan)
            call()
            if (error := float(abs(out - expected).max())) < 1e-5 * 255:
                right.append(call)
            else:
                print(f"left out: a way of {peer} errs by {error} at σ = {sigma}", file=sys.stderr)
        times[peer] = min((gpu_milliseconds(call, 3) for call in right), default=np.inf)
    return times


def measure(case: Case, sigma: Any, peers: bool = False) -> tuple[float, dict[str, float]]:
    """The floor in milliseconds, a copy of the result; and each time, as a multiple of it."""
    cupy = load_cupy()
    x = (cupy.random.default_rng(0).random(case.shape, dtype="float32") * 255).astype(case.dtype)
    out = cupy.empty(case.shape, "float64" if case.dtype == "float64" else "float32")
    copy = cupy.empty_like(out)
    check(case.name, x, out, sigma, case.mode)
    floor = gpu_milliseconds(
        partial(copy.data.copy_from_device_async, out.data, out.nbytes), idle=False
    )
    ours = partial(getattr(voxwave, case.name), x, sigma, mode=case.mode, out=out)
    times = {"voxwave": gpu_milliseconds(ours)}
    if peers:
        times |= gpu_peer_milliseconds(case.name, x, sigma, out)
    return floor, {who: time / floor for who, time in times.items()}


def headings(sigmas: Sequence[float]) -> list[str]:
    return [f"σ = {sigma}" for sigma in sigmas]


@benchmark("filters-gpu", "filters-others", "filters-wide", "filters-confocal", device="gpu")
def gpu() -> Iterator[Table]:
    open_gpu()
    groups = (MAIN, SIGMAS, True), (MAIN, WIDE, False), (OTHERS, SIGMAS, False)
    rehearse(
        partial(measure, case, sigma, peers)
        for cases, sigmas, peers in groups
        for case in cases
        for sigma in sigmas
    )
    for name, cases, sigmas in ("filters-others", OTHERS, SIGMAS), ("filters-wide", MAIN, WIDE):
        rows = [[case, *(measure(case, s)[1]["voxwave"] for s in sigmas)] for case in cases]
        yield Table(name, ["case", *headings(sigmas)], rows)
    rows = [[case, *measure(case, CONFOCAL, True)[1].values()] for case in MAIN[:2]]
    yield Table(
        "filters-confocal", ["σ = 2,10,10", "voxwave", "CuPy", "cuCIM"][: len(rows[0])], rows
    )

    rows = []
    for case in MAIN:
        floors, columns = zip(*(measure(case, sigma, True) for sigma in SIGMAS), strict=True)
        for who in columns[0]:
            rows.append([case if who == "voxwave" else "", who, *(one[who] for one in columns)])
        if "cuCIM" not in columns[0]:
            rows.append(["", "cuCIM", *["not installed"] * len(SIGMAS)])
    header = [f"float32; the floor is {cell(floors[0])} ms", "by", *headings(SIGMAS)]
    yield Table("filters-gpu", header, rows)


def random_shapes(count: int = 20, seed: int = 0) -> list[tuple[int, ...]]:
    """Volumes of about 2²⁷ samples, with sides from 256 to 1,024."""
    random, shapes = np.random.default_rng(seed), []
    while len(shapes) < count:
        y, x = (int(side) for side in 2 ** random.uniform(8, 10, 2))
        if 256 <= (z := round(2**27 / (y * x))) <= 1024:
            shapes.append((z, y, x))
    return shapes


def swept(name: str, sigmas: Sequence[float], shapes: Sequence[tuple[int, ...]]) -> list[float]:
    """The time for each σ on its shape, as a multiple of the floor."""
    cupy, size = load_cupy(), max(map(math.prod, shapes))
    noise = cupy.random.default_rng(0).random(size, dtype="float32")
    space, times = cupy.empty_like(noise), []
    for sigma, shape in zip(sigmas, shapes, strict=True):
        x, out = (one[: math.prod(shape)].reshape(shape) for one in (noise, space))
        check(name, x, out, sigma, "reflect")
        ours = partial(getattr(voxwave, name), x, sigma, out=out)
        times.append(gpu_milliseconds(ours, 9) / floor_milliseconds(x, out))
    return times


def sweep_rows() -> Iterator[list[object]]:
    shapes = random_shapes()
    for name, sigmas in SWEPT.items():
        for sigma in sigmas:
            times = swept(name, [sigma] * len(shapes), shapes)
            worst, shape = max(zip(times, shapes, strict=True))
            yield [
                f"{name}, σ = {sigma}",
                statistics.geometric_mean(times),
                worst,
                shape_text(shape),
            ]
    sigmas = np.geomspace(0.5, 8, len(shapes)).round(2).tolist()
    for name in SWEPT:
        times = swept(name, sigmas, shapes)
        worst, sigma, shape = max(zip(times, sigmas, shapes, strict=True))
        where = f"{shape_text(shape)}, σ = {sigma}"
        yield [f"{name}, σ from 0.5 to 8", statistics.geometric_mean(times), worst, where]


def with_gaps(gap: float, is_scattered: bool, nan: str, sigma: float) -> float:
    """The time to smooth a volume of which half is missing, as a multiple of the floor."""
    cupy = load_cupy()
    random = cupy.random.default_rng(0)
    x, out = random.random(CUBE, dtype="float32"), cupy.empty(CUBE, "float32")
    if is_scattered:
        x = cupy.where(random.random(CUBE, dtype="float32") < 0.5, np.float32(gap), x)
    else:
        x[..., : CUBE[2] // 2] = gap
    ours = partial(voxwave.smooth, x, sigma, nan=nan, out=out)
    radius = int(4 * sigma + 0.5)
    middle = tuple(slice(side // 2 - 2 * radius - 4, side // 2 + 2 * radius + 4) for side in CUBE)
    with warnings.catch_warnings(action="ignore"):
        expected = voxwave.smooth(x[middle].get(), sigma, nan=nan)
    inner = (slice(radius, -radius),) * 3
    np.testing.assert_allclose(ours()[middle].get()[inner], expected[inner], atol=1e-5)
    return gpu_milliseconds(ours, 9) / floor_milliseconds(x, out)


@benchmark("filters-sweep", "filters-gaps", device="gpu")
def sweep() -> Iterator[Table]:
    open_gpu()
    header = ["20 random shapes", "geometric mean", "worst", "the worst case"]
    yield Table("filters-sweep", header, list(sweep_rows()))
    rows = []
    for nan, gap in ("ignore", np.nan), ("propagate", np.nan), ("propagate", np.inf):
        for is_scattered in False, True:
            kind = "NaN" if np.isnan(gap) else "Inf"
            where = "at random" if is_scattered else "on one side"
            times = (with_gaps(gap, is_scattered, nan, sigma) for sigma in SIGMAS)
            rows.append([f"half {kind} {where}, `{nan}`", *times])
    yield Table("filters-gaps", ["smooth 512³", *headings(SIGMAS)], rows)


def opencv_milliseconds(x: Any, sigma: Any, expected: Any) -> float:
    """The quicker of its two functions, with our radius and border."""
    cv2.setNumThreads(cores())
    size, out, times = 2 * int(4 * sigma + 0.5) + 1, np.empty_like(x), []
    taps = cv2.getGaussianKernel(size, sigma, cv2.CV_32F)
    for call in (
        partial(cv2.GaussianBlur, x, (size, size), sigma, out, borderType=cv2.BORDER_REFLECT),
        partial(cv2.sepFilter2D, x, -1, taps, taps, out, borderType=cv2.BORDER_REFLECT),
    ):
        out.fill(np.nan)
        call()
        assert abs(out - expected).max() < 1e-5
        times.append(wall_milliseconds(call, 9))
    return min(times)


@benchmark("filters-cpu", device="cpu")
def cpu() -> Iterator[Table]:
    rows = []
    for case in ON_CPU:
        x = np.random.default_rng(0).random(case.shape, np.float32)
        out, expected = np.empty_like(x), np.empty_like(x)
        ours = partial(getattr(voxwave, case.name), x, 2, out=out)
        theirs = partial(getattr(ndimage, PEERS[case.name]), x, 2, output=expected)
        theirs()
        assert abs(ours(kernel="sampled") - expected).max() < 1e-5
        times = map(wall_milliseconds, (partial(np.copyto, out, x), ours, theirs), (5, 9, 1))
        opencv = opencv_milliseconds(x, 2, expected) if x.ndim == 2 else "no 3-D filter"
        rows.append([case, *times, opencv])
    yield Table("filters-cpu", ["case", "one copy", "voxwave", "SciPy", "OpenCV"], rows)


if __name__ == "__main__":
    main()

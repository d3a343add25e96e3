"""affine, align and deconvolve, each beside its peer: `python benchmarks/geometry.py`."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import voxwave
from geometry_peers import fourier_shifts, kept_transforms
from measuring import (
    VOXWAVE,
    floor_milliseconds,
    gpu_milliseconds,
    process_usage,
    wall_milliseconds,
)
from reporting import Table, benchmark, main, shape_text
from voxwave.cuda.runtime import load_cupy, open_gpu
from voxwave.ops.convert.transposing import Transpose
from voxwave.ops.shared.calling import call

STACK = (128, 1024, 1024)
PLANES = {"z": (1, 2), "y": (0, 2), "x": (0, 1)}
ORDERS = {"linear": 1, "cubic": 3}


def wide_psf(side):
    """A narrow peak on a wide skirt, so that all of its samples count."""
    z, y, x = np.ix_(*[np.arange(side) - side // 2] * 3)
    squares = (z / 2) ** 2 + y**2 + x**2
    psf = np.exp(-squares / 8) + 1e-3 * np.exp(-squares / (side**2 / 16))
    return (psf / psf.sum()).astype("float32")


def error(actual, expected):
    return float((((actual - expected) ** 2).sum() / (expected**2).sum()) ** 0.5)


@benchmark("affine-gpu", device="gpu")
def affine_gpu() -> Iterator[Table]:
    open_gpu()
    from cupyx.scipy import ndimage

    cupy, rows = load_cupy(), []
    x = cupy.random.default_rng(0).random((512,) * 3, dtype="float32")
    out, theirs = cupy.empty_like(x), cupy.empty_like(x)
    floor = floor_milliseconds(x, out)

    def add(name, ours, peer):
        ours(), peer()
        assert float((abs(out - theirs) > 1e-3).mean()) < 1e-4
        rows.append([name, gpu_milliseconds(ours, 9) / floor, gpu_milliseconds(peer, 3) / floor])

    for method, order in ORDERS.items():
        for about, axes in PLANES.items():
            ours = partial(voxwave.affine, x, rotate=31, axes=axes, method=method, out=out)
            peer = partial(ndimage.rotate, x, 31, axes, False, theirs, order)
            add(f"{method}, about {about}", ours, peer)
    for order in (2, 1, 0), (0, 2, 1), (1, 0, 2):
        ours = partial(call, Transpose, x, {"transpose": order, "out": out})
        name = "transpose to " + "".join("ZYX"[axis] for axis in order)
        add(name, ours, partial(cupy.copyto, theirs, x.transpose(order)))
    yield Table("affine-gpu", ["512³", "voxwave", "CuPy"], rows)


@benchmark("affine-cpu", device="cpu")
def affine_cpu() -> Iterator[Table]:
    from scipy import ndimage

    rows = []
    tilted = np.array(
        [[0.93, 0.11, -0.05, 0.717], [-0.21, 1.02, 0.31, -4.331], [0.1, -0.28, 0.87, 5.113]]
    )
    for method, order in ORDERS.items():
        for shape, about in (
            ((2048, 2048), ""),
            ((160,) * 3, "z"),
            ((160,) * 3, "y"),
            ((128,) * 3, None),
        ):
            x = np.random.default_rng(0).random(shape, np.float32)
            if about is None:
                ours = partial(voxwave.affine, x, matrix=tilted, method=method)
                peer = partial(ndimage.affine_transform, x, tilted, order=order)
            else:
                axes = PLANES.get(about, (0, 1))
                ours = partial(voxwave.affine, x, rotate=31, axes=axes, method=method)
                peer = partial(ndimage.rotate, x, 31, axes, False, order=order)
            assert (abs(ours() - peer()) > 1e-4).mean() < 1e-4
            how = {None: ", any matrix", "": ""}.get(about, f", about {about}")
            times = (wall_milliseconds(one, 3) for one in (ours, peer))
            rows.append([f"{method}, {shape_text(shape)}{how}", *times])
    yield Table("affine-cpu", ["", "voxwave", "SciPy"], rows)


def movie(count, side, light=1.0):
    """Return noisy crops of one scene, and the shifts that lay them on the first."""
    from scipy import ndimage

    random = np.random.default_rng(0)
    size = 2 * side + 80
    fine = ndimage.gaussian_filter((random.random((size, size)) < 1e-3) * 3e4, 6) + 10
    starts = random.integers(0, 80, (min(count, 32), 2))
    frames = [random.poisson(light * fine[y::2, x::2][:side, :side]) for y, x in starts]
    which = np.arange(count) % len(frames)
    return np.array(frames, np.float32)[which], (starts - starts[0])[which] / 2


def rms(shifts, truth):
    return float(np.sqrt(np.mean((np.array(shifts) - truth) ** 2)))


def our_shifts(x, **options):
    table = voxwave.align(x, shifts=True, **options)[1]
    return np.column_stack([table["shift_y"], table["shift_x"]])


@benchmark("align-gpu", device="gpu", needs=["cucim"])
def align_gpu() -> Iterator[Table]:
    open_gpu()
    from cucim.skimage.registration import phase_cross_correlation

    cupy = load_cupy()
    frames, truth = movie(512, 512)
    x = cupy.asarray(frames)
    ours = partial(our_shifts, x, out=cupy.empty_like(x))
    assert rms(ours(), truth) < 0.1

    def by_cucim():
        found = (phase_cross_correlation(x[0], one, upsample_factor=20)[0] for one in x)
        return [[float(value) for value in shift] for shift in found]

    noisy = cupy.asarray(movie(512, 512, light=0.03)[0])
    ways = {
        "voxwave, with the shifts applied": (ours, 9),
        "the same in 3% of the light": (partial(our_shifts, noisy, out=cupy.empty_like(x)), 9),
        "cuCIM": (by_cucim, 1),
        "whole pixels by CuPy's FFT": (partial(fourier_shifts, x), 5),
    }
    rows = [[name, rms(way(), truth), wall_milliseconds(way, n)] for name, (way, n) in ways.items()]
    yield Table("align-gpu", ["512 frames of 512²", "RMS error", "ms"], rows)


@benchmark("align-cpu", device="cpu", needs=["skimage"])
def align_cpu() -> Iterator[Table]:
    from skimage.registration import phase_cross_correlation

    x, truth = movie(32, 512)
    assert rms(our_shifts(x), truth) < 0.1
    ways = {
        "voxwave, with the shifts applied": partial(our_shifts, x),
        "scikit-image": lambda: [
            phase_cross_correlation(x[0], one, upsample_factor=20)[0] for one in x
        ],
    }
    rows = [[name, rms(way(), truth), wall_milliseconds(way, 3)] for name, way in ways.items()]
    yield Table("align-cpu", ["32 frames of 512²", "RMS error", "ms"], rows)


def blurred_beads(xp, shape, psf):
    random = xp.random.default_rng(0)
    truth = (random.random(shape, dtype="float32") < 1e-4) * xp.float32(1e5) + xp.float32(10)
    blurred = voxwave.filter(truth, kernel=psf, mode="reflect")
    noise = random.standard_normal(shape, dtype="float32") * xp.sqrt(abs(blurred))
    return xp.rint(blurred + noise).clip(0, 65535).astype("uint16")


@benchmark("deconvolve-gpu", device="gpu")
def deconvolve_gpu() -> Iterator[Table]:
    open_gpu()
    cupy, psf, rows = load_cupy(), wide_psf(63), []
    for shape in STACK, (60, 700, 900):
        x = blurred_beads(cupy, shape, psf)
        ours = partial(voxwave.deconvolve, x, psf=psf, out=cupy.empty(shape, "float32"))
        peer = partial(kept_transforms, x, psf)
        assert error(ours(iterations=4, accelerate=False), peer(iterations=4)) < 1e-3
        rows.append([shape_text(shape)])
        for way in ours, peer:
            few, many = (gpu_milliseconds(partial(way, iterations=n), 1) for n in (4, 12))
            rows[-1].append((many - few) / 8)
    yield Table("deconvolve-gpu", ["a round, PSF 63³", "voxwave", "CuPy, kept transforms"], rows)


@benchmark("deconvolve-files", device="gpu")
def deconvolve_files(folder: Path) -> Iterator[Table]:
    open_gpu()
    cupy, psf = load_cupy(), wide_psf(63)
    x = blurred_beads(cupy, STACK, psf)
    plain = voxwave.deconvolve(x, psf=psf, iterations=50, accelerate=False)
    assert error(voxwave.deconvolve(x, psf=psf), plain) < 0.1
    voxwave.write(folder / "in.tif", voxwave.Array(x.get(), "ZYX"))
    voxwave.write(folder / "psf.tif", voxwave.Array(psf, "ZYX"))
    files = [folder / "in.tif", folder / "psf.tif"]
    script = Path(__file__).with_name("geometry_peers.py")
    commands = {
        "voxwave, 20 rounds": [*VOXWAVE, "deconvolve", files[0], "--psf", files[1], "-o"],
        "a CuPy script, 50 rounds": [sys.executable, script, *files],
    }
    rows = []
    for name, command in commands.items():
        times = []
        for _ in range(3):
            times.append(process_usage([*command, folder / "out.tif"]).seconds)
            (folder / "out.tif").unlink()
        rows.append([name, sorted(times)[1]])
    yield Table("deconvolve-files", [shape_text(STACK), "seconds"], rows)


@benchmark("deconvolve-cpu", device="cpu", needs=["skimage"])
def deconvolve_cpu() -> Iterator[Table]:
    from skimage.restoration import richardson_lucy

    psf, rows = wide_psf(21), []
    for shape in (32, 128, 128), (21, 150, 190):
        x = blurred_beads(np, shape, psf)
        ours = partial(voxwave.deconvolve, x, psf=psf)
        peer = partial(richardson_lucy, x.astype("float32"), psf, 50, clip=False)
        assert error(ours(), ours(iterations=50, accelerate=False)) < 0.1
        rows.append([shape_text(shape), wall_milliseconds(ours, 3), wall_milliseconds(peer, 1)])
    yield Table("deconvolve-cpu", ["PSF 21³", "voxwave, 20 rounds", "scikit-image, 50"], rows)


if __name__ == "__main__":
    main()

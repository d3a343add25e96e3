"""smooth and log on arrays in memory: `python benchmarks/filters.py gpu` or `... cpu`."""

import sys
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

import voxwave
from measuring import gpu_milliseconds, print_table, wall_seconds
from voxwave.core.choices import MODES
from voxwave.core.host import cores
from voxwave.cuda.runtime import load_cupy, open_gpu

SIGMAS = (1, 2, 4, 8)
CUBE, IMAGE, ODD = (512, 512, 512), (8192, 16384), (500, 517, 509)
PEERS = {"smooth": "gaussian_filter", "log": "gaussian_laplace"}


def check(name: str, x: Any, out: Any, sigma: float, mode: str) -> None:
    """Compare the far corner with the CPU path, which the tests hold to SciPy and to formulas."""
    function, radius = getattr(voxwave, name), int(4 * sigma + 0.5)
    out.fill(np.nan)
    function(x, sigma, mode=mode, out=out)
    assert not load_cupy().isnan(out).any()
    side = 2 * radius + 24
    crop = x[(slice(-side, None),) * x.ndim].get()
    kept = (slice(radius, -radius if mode == "wrap" else None),) * x.ndim
    result = out[(slice(-side, None),) * x.ndim].get()
    error = abs(result - function(crop, sigma, mode=mode))[kept].max()
    assert error < 1e-5 * crop.max(), (name, sigma, mode, error)


def gpu_rows(name: str, shape: tuple[int, ...], peers: bool, **cases: Any) -> list[list[object]]:
    cupy = load_cupy()
    from cupyx.scipy import ndimage as cupy_ndimage

    dtype, modes = cases.get("dtype", "float32"), cases.get("modes", ["reflect"])
    sigmas = cases.get("sigmas", SIGMAS)
    x = (cupy.random.default_rng(0).random(shape, dtype="float32") * 255).astype(dtype)
    out = cupy.empty(shape, "float64" if dtype == "float64" else "float32")
    copy = cupy.empty_like(out)
    floor = gpu_milliseconds(lambda: copy.data.copy_from_device_async(out.data, out.nbytes))
    label, rows = f"{name} {'×'.join(map(str, shape))} {dtype}", []
    function = getattr(voxwave, name)

    def add(who: str, call: Any, **timing: Any) -> None:
        times = [gpu_milliseconds(partial(call, x, sigma), **timing) for sigma in sigmas]
        rows.append([label, who, floor, *(time / floor for time in times)])

    for mode in modes:
        for sigma in sigmas:
            check(name, x, out, sigma, mode)
        add(f"voxwave, {mode}", partial(function, mode=mode, out=out))
    if peers:
        add("voxwave, from an idle GPU", partial(function, out=out), idle=True)
        add("CuPy", partial(getattr(cupy_ndimage, PEERS[name]), output=out), repeats=3)
    return rows


def on_gpu() -> None:
    title = f"{open_gpu().name}: time as a multiple of the floor, a device copy of the result"
    header = ["case", "by", "floor, ms"]
    columns = [*header, *(f"σ = {sigma}" for sigma in SIGMAS)]
    main = [("smooth", CUBE), ("log", CUBE), ("smooth", IMAGE)]
    print_table(title, columns, [row for case in main for row in gpu_rows(*case, peers=True)])

    rows = [row for case in main for row in gpu_rows(*case, peers=False, modes=MODES[1:])]
    for name in PEERS:
        rows += gpu_rows(name, ODD, False, modes=["reflect", "constant", "normalize"])
    rows += gpu_rows("smooth", (8191, 16381), False) + gpu_rows("log", IMAGE, False)
    for dtype in ("uint8", "uint16", "float64"):
        rows += gpu_rows("smooth", CUBE, False, dtype=dtype)
    rows += gpu_rows("smooth", (2**27,), False)
    print_table("Other modes, shapes and types", columns, rows)

    wide = (9, 13, 16, 32)
    rows = [row for case in main for row in gpu_rows(*case, peers=False, sigmas=wide)]
    print_table("Wide kernels", [*header, *(f"σ = {sigma}" for sigma in wide)], rows)


def on_cpu() -> None:
    x = np.random.default_rng(0).random((128, 512, 512), np.float32)
    out, expected, rows = np.empty_like(x), np.empty_like(x), []
    for name, peer in PEERS.items():
        ours, theirs = getattr(voxwave, name), partial(getattr(ndimage, peer), output=expected)
        theirs(x, 2)
        assert abs(ours(x, 2, kernel="sampled", out=out) - expected).max() < 1e-5
        own, scipy = (
            wall_seconds(partial(ours, x, 2, out=out), 9),
            wall_seconds(partial(theirs, x, 2), 3),
        )
        rows.append([name, wall_seconds(partial(np.copyto, out, x)), own, scipy, scipy / own])
    title = f"128×512×512 float32, σ = 2, {cores()} cores, in seconds"
    print_table(title, ["case", "floor", "voxwave", "scipy.ndimage", "speed-up"], rows)


if __name__ == "__main__":
    {"gpu": on_gpu, "cpu": on_cpu}[sys.argv[1] if sys.argv[1:] else "gpu"]()

"""Welch's method, filters and sinc resampling: `python benchmarks/signals.py [gpu | cpu]`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import voxwave
from measuring import floor_milliseconds, gpu_milliseconds, wall_milliseconds
from reporting import Table, benchmark, main
from voxwave.cuda.runtime import load_cupy, open_gpu

WELCH = {"real": True, "frame": 1024, "window": "hann", "detrend": True, "average": "mean"}


def cases(xp, signal, length, side):
    """Each with its input, our call, and the peer's name and call. Ours is checked first."""
    random = xp.random.default_rng(0)
    x, volume = random.random((8, length), dtype="f4"), random.random((side,) * 3, dtype="f4")
    taps, psf = (np.random.default_rng(0).random(n, "f4") / np.prod(n) for n in (1001, (31,) * 3))
    ours = partial(voxwave.fft, x, axes=1, spectrum="psd", **WELCH)
    theirs = partial(signal.welch, x, nperseg=1024)
    assert xp.allclose(ours(), theirs()[1], rtol=1e-3)
    yield "Welch, frames of 1024", x, ours, "welch", theirs
    ours = partial(voxwave.filter, x, kernel=taps, mode="constant")
    theirs = partial(signal.oaconvolve, x, xp.asarray(taps)[None], "same", axes=1)
    assert xp.allclose(ours(), theirs(), atol=1e-5)
    yield "1001 taps", x, ours, "oaconvolve", theirs
    ours = partial(voxwave.interp, None, x, axis=1, step=160 / 147, method="sinc")
    x[0] = xp.sin(xp.arange(length) / 9)
    assert xp.allclose(ours()[0, 99:999], xp.sin(xp.arange(99, 999) * 160 / 147 / 9), atol=1e-3)
    yield (
        "48 kHz to 44.1 kHz",
        x,
        ours,
        "resample_poly",
        partial(signal.resample_poly, x, 147, 160, 1),
    )
    ours = partial(voxwave.filter, volume, kernel=psf, mode="constant")
    theirs = partial(signal.fftconvolve, volume, xp.asarray(psf), "same")
    assert xp.allclose(ours(), theirs(), atol=1e-5)
    yield f"a 31³ kernel on {side}³", volume, ours, "fftconvolve", theirs


@benchmark("signals-gpu", device="gpu")
def gpu() -> Iterator[Table]:
    open_gpu()
    from cupyx.scipy import signal

    rows = []
    for case, x, ours, peer, theirs in cases(load_cupy(), signal, 2**24, 512):
        floor = floor_milliseconds(x, out := ours())
        rows.append(
            [
                case,
                gpu_milliseconds(partial(ours, out=out)) / floor,
                gpu_milliseconds(theirs, 3) / floor,
                f"`{peer}`",
            ]
        )
    yield Table("signals-gpu", ["8 channels of 2²⁴ float32", "voxwave", "CuPy", "by"], rows)


@benchmark("signals-cpu", device="cpu", needs=["soxr"])
def cpu() -> Iterator[Table]:
    import scipy.fft
    import soxr
    from scipy import signal

    rows = []
    for case, x, ours, peer, theirs in cases(np, signal, 2**21, 256):
        with scipy.fft.set_workers(-1):
            other = wall_milliseconds(theirs, 3)
        rows.append([case, wall_milliseconds(ours, 3), other, f"`{peer}`"])
        if peer == "resample_poly":
            rows.append(
                ["", "", wall_milliseconds(partial(soxr.resample, x.T, 48_000, 44_100), 3), "soxr"]
            )
    yield Table("signals-cpu", ["8 channels of 2²¹ float32", "voxwave", "peer", "the peer"], rows)


if __name__ == "__main__":
    main()

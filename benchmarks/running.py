"""Recursive filters, sums and rolling windows: `python benchmarks/running.py [gpu | cpu]`."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

import voxwave
from measuring import floor_milliseconds, gpu_milliseconds, wall_milliseconds
from reporting import Table, benchmark, main
from voxwave.cuda.runtime import load_cupy, open_gpu

BAND = {"bandpass": (0.01, 0.1), "design": "butter:4"}


def cases(xp, signal, ndimage, power, side):
    """Each with its input, our call, and the peer's name and call. Ours is checked first."""
    import scipy.ndimage
    import scipy.signal

    def host(array):
        return array if xp is np else array.get()

    random = xp.random.default_rng(0)
    rows = random.random((8, 2**power), dtype="f4")
    columns = random.random((2 ** (power - 6), 384), dtype="f4")
    sos = scipy.signal.butter(4, (0.02, 0.2), "bandpass", output="sos")
    layouts = ("8 long rows", rows, 1), ("384 columns", columns, 0)
    for peer, way in ("sosfilt", "causal"), ("sosfiltfilt", "forwards and back"):
        for layout, x, axis in layouts:
            ours = partial(voxwave.filter, x, axis=axis, causal=peer == "sosfilt", **BAND)
            line = np.s_[-1] if axis else np.s_[:, -1]
            expected = getattr(scipy.signal, peer)(sos, host(x[line]))
            assert np.allclose(host(ours()[line]), expected, atol=1e-6)
            theirs = partial(getattr(signal, peer), xp.asarray(sos, "f4"), x, axis)
            yield f"a band pass, {way}, {layout}", x, ours, peer, theirs
    for layout, x, axis in layouts:
        ours = partial(voxwave.calc, x, f"cumsum(x, {axis})")
        line = np.s_[-1] if axis else np.s_[:, -1]
        assert np.allclose(host(ours()[line]), np.cumsum(host(x[line]), dtype=float), rtol=1e-6)
        yield f"`cumsum`, {layout}", x, ours, "cumsum", partial(xp.cumsum, x, axis)
    volume = random.random((side,) * 3, dtype="f4")
    for size in 31, 3, 8, 101:
        ours = partial(voxwave.reduce, volume, "mean", window=size)
        expected = scipy.ndimage.uniform_filter(host(volume[:128, :128, :128]), size)
        inside = (slice(52, 76),) * 3
        assert np.allclose(host(ours()[inside]), expected[inside], atol=1e-6)
        theirs = partial(ndimage.uniform_filter, volume, size)
        yield f"a box mean of {size}³ on {side}³", volume, ours, "uniform_filter", theirs


@benchmark("running-gpu", device="gpu")
def gpu() -> Iterator[Table]:
    open_gpu()
    from cupyx.scipy import ndimage, signal

    rows = []
    for case, x, ours, peer, theirs in cases(load_cupy(), signal, ndimage, 24, 512):
        floor = floor_milliseconds(x, out := ours())
        times = gpu_milliseconds(partial(ours, out=out)), gpu_milliseconds(theirs, 3)
        rows.append([case, *(time / floor for time in times), f"`{peer}`"])
    yield Table("running-gpu", ["about 2²⁷ float32", "voxwave", "CuPy", "by"], rows)


def cases_of_one_signal():
    import pandas as pd
    from scipy import ndimage, signal

    x = np.random.default_rng(0).random(2**22, "f4")
    for op, size in ("mean", 11), ("max", 1001), ("std", 1001), ("median", 5), ("median", 1001):
        ours = partial(voxwave.reduce, x, op, window=size)
        rolling = pd.Series(x).rolling(size, min_periods=1, center=True)
        theirs = partial(rolling.std, ddof=0) if op == "std" else getattr(rolling, op)
        assert np.allclose(ours(), theirs(), atol=1e-5)
        yield f"a rolling {op} of {size} on 2²²", x, ours, "pandas", theirs
    smooth = ndimage.uniform_filter1d(x, 50)
    ours = partial(voxwave.peaks, smooth, prominence=0.1)
    theirs = partial(signal.find_peaks, smooth, prominence=0.1)
    assert np.array_equal(ours()["index"], theirs()[0])
    yield "`peaks` by prominence on 2²²", x, ours, "find_peaks", theirs
    ours = partial(voxwave.smooth, x, savgol=(11, 3))
    theirs = partial(signal.savgol_filter, x, 11, 3)
    assert np.allclose(ours(), theirs(), atol=1e-5)
    yield "`--savgol 11,3` on 2²²", x, ours, "savgol_filter", theirs
    frames = {"real": True, "frame": 4096, "window": "hann", "detrend": True}
    ours = partial(voxwave.fft, x, reference=smooth, spectrum="coherence", **frames)
    theirs = partial(signal.coherence, smooth, x, nperseg=4096)
    assert np.allclose(ours(), theirs()[1], atol=1e-4)
    yield "coherence in frames of 4096 on 2²²", x, ours, "coherence", theirs


@benchmark("running-cpu", device="cpu", needs=["pandas"])
def cpu() -> Iterator[Table]:
    from scipy import ndimage, signal

    rows = [
        [case, wall_milliseconds(ours), wall_milliseconds(theirs), f"`{peer}`"]
        for case, _, ours, peer, theirs in chain(
            cases(np, signal, ndimage, 21, 256), cases_of_one_signal()
        )
    ]
    yield Table("running-cpu", ["float32; 2²⁴ unless stated", "voxwave", "peer", "the peer"], rows)


if __name__ == "__main__":
    main()

"""Runs every kernel at awkward sizes, for compute-sanitizer: `make sanitize`."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import scipy.sparse

import voxwave
from planted import planted
from support import ROOT, noise
from voxwave.cuda import kernels
from voxwave.cuda.runtime import describe_gpu, load_cupy
from voxwave.ops.shared.separable import tensor_cores
from voxwave.ops.shared.sparse import gpu as sparse


def filters(put):
    for mode, dtype in ("reflect", "f4"), ("constant", "u1"):
        for width in 59, 71, 72:
            x = put(noise((33, 49, width), dtype))
            for sigma in (0.7, 8) if width < 64 else (1.8, 8):
                voxwave.smooth(x, sigma, mode=mode)
                voxwave.log(x, sigma, mode=mode)
    x = put(noise((70, 131, 132)))
    x[3, 4, 5] = np.nan
    x[60, 100, 130] = np.inf
    voxwave.log(x[:5, :, :131].copy(), (1, 13, 13))
    for sigma in 3.3, (0, 1, 1):
        voxwave.smooth(x[:20, :70, :131].copy(), sigma, nan="ignore")
    for sigma in 1, (2, 4, 4), (3, 30, 17):
        voxwave.log(x, sigma, mode="wrap")
    voxwave.log(put(noise((33, 49, 71))), 5, mode="normalize")
    voxwave.smooth(put(noise((33, 71))), 1, dtype="uint8")
    voxwave.log(put(noise((131, 301))), 40, mode="constant")
    voxwave.log(put(noise((5, 131, 3), "f8")), (1, 11, 1), mode="normalize")


def spots(put):
    x = planted((13, 37, 51), [(0, 0, 50), (6, 18, 20)], 2, 999) + noise((13, 37, 51))
    voxwave.spots(put(x.clip(0, 255).astype("u1")), 1, max_sigma=2)
    voxwave.spots(put(x), 1, axes="yx", dark=True, threshold=0)
    voxwave.spots(put(x[0, :3, :1]), 1)


def transforms(put):
    voxwave.fft(put(noise((7, 143))), real=True, spectrum="db", shift=True, window="hann")
    voxwave.fft(put(noise((5, 31), "c16")), real=True, inverse=True, n=60, axes=1)
    voxwave.fft(put(noise((3, 4374), "c8")), axes=1, radix=3)
    voxwave.fft(put(noise((97, 3))), axes=0, spectrum="phase")


def resampling(put):
    for method, count in ("linear", 2), ("pchip", 1001), ("spline", 5003):
        x, queries = put(np.arange(count) ** 1.1), put(noise(777, "f8") * count * 3 - 5)
        voxwave.interp(x, put(noise(count, "f8")), queries, method=method)
        voxwave.interp(x, put(noise((count, 37))), queries, method=method)
        voxwave.interp(x**9, x, put(noise(30_011, "f8")), method=method)
        voxwave.interp(-x, x, -queries, method=method, extrapolation="clamp")
    voxwave.interp(None, put(noise((3, 301))), axis=1, num=99, method="spline")
    a = put(noise((33, 1001)))
    for other in 0.5, a, put(noise(1001, "u1")):
        voxwave.compare(a, "le", other)


def statistics(put):
    for shape in (7, 33, 12), (3, 9001, 1), (1, 70_001, 3):
        x = put(noise(shape))
        voxwave.calc(x, "(x - a) * b > otsu(x)", a=x[0], b=x[..., :1])
        voxwave.calc(x, "x + 1")
        for op in "argmax", "std", "p30":
            voxwave.reduce(x, op, axes=1)


def signals(put):
    for shape, axis in ((2, 70_001), 1), ((9001, 3), 0), ((1, 600), 1):
        x = put(noise(shape))
        voxwave.fft(x, axes=axis, real=True, frame=512, hop=201, average="mean", detrend=True)
        for taps in 5, 1001:
            voxwave.filter(x, kernel=noise(taps), axis=axis)
        voxwave.calc(x, f"cumsum(x, {axis}) + gradient(x, {axis})")
        voxwave.reduce(x, "mean", window=201, axes=axis)
        voxwave.reduce(x, "std", window=6)
        voxwave.reduce(x, "mean", window=31)
        x[0, 1] = np.nan
        voxwave.filter(x, lowpass=0.1, design="butter:4", axis=axis)
        x[0, 1] = 0
        for step in 0.7, 160 / 147, 33:
            voxwave.interp(None, x, axis=axis, step=step, method="sinc")


def windows(put):
    for dtype, mode in ("u2", "reflect"), ("f4", "constant"):
        x = put(noise((5, 67, 101), dtype))
        for size in (1, 15, 15), (5, 7, 9):
            voxwave.median(x, size, mode=mode)
            voxwave.morph(x, "open", size, shape="ball", mode=mode)
    # No shared memory holds this window.
    voxwave.median(put(noise((2, 3, 5), "u1")), 41)


def objects(put):
    x = put(noise((5, 19, 601), "u2"))
    for size in (1, 3, 3), (3, 7, 7):
        voxwave.median(x, size)
        voxwave.morph(x, "open", size, mode="wrap")
    for mask in x > 40_000, x[:, :, :3] > 9:
        voxwave.reduce(
            x[:, :, : mask.shape[2]], "std,argmax,bbox", by=voxwave.label(mask, connectivity=3)
        )
        labels = voxwave.label(mask, min_size=3, clear_border=True)
        for objects in mask, labels:
            voxwave.morph(objects, "distance")
            voxwave.morph(objects, "ring", distance=3)
            voxwave.morph(objects, "skeleton")
        voxwave.reduce(labels, "mean,max,centroid,bbox", of=x[:, :, : mask.shape[2]])
    voxwave.morph(put(noise((4100, 37)) > 0.001), "distance")  # long lines take the envelope
    for part in x[:, :, :70], x[0, :, :70]:
        voxwave.label(part > 15_000, split_depth=0.1, fill_holes=True)
        voxwave.label(part > 15_000, seeds=part // 65_000, relief=part // 30_000)
    # The table of tallies grows for these labels.
    voxwave.reduce(put(noise((7, 33), "i1")), "sum,min", by=put(noise((7, 33), "u2")))


def geometry(put):
    x = put(noise((5, 37, 67), "u2"))
    for method in "nearest", "linear", "cubic":
        for axes in (1, 2), (0, 1):
            voxwave.affine(x, rotate=31, axes=axes, method=method, fit=True)
    voxwave.interp(None, x, points=[[0, 0, 0], [4, 36, 66]], method="spline")
    voxwave.affine(x, rotate=90, axes=(0, 2), pad=3)
    for shape in (3, 131, 67), (2, 7, 19, 35):
        voxwave.align(put(np.broadcast_to(noise(shape[1:], "u2"), shape).copy()))
    for image in x, x[0]:
        voxwave.deconvolve(image, sigma=1, iterations=3)


def products(put):
    random = np.random.default_rng(0)
    offsets = np.cumsum([0, 0, 5001, 1, *random.integers(0, 70, 9001), 0])
    small = replace(describe_gpu(0), shared_memory=9 * 1024)
    for width, dtype in (3001, "c8"), (70_001, "f4"), (999_983, "f8"):
        arrays = noise(offsets[-1], dtype), random.integers(0, width, offsets[-1]), offsets
        matrix = voxwave.SparseMatrix(scipy.sparse.csr_array(arrays, (len(offsets) - 1, width)))
        with patch.multiple(sparse, FEWEST_PAGED=1, describe_gpu=lambda _: small):
            for shape in (width,), (width, 3):
                voxwave.spmv(matrix, put(noise(shape, dtype)))
    bands = [-np.ones(3000), 3 + noise(3001, "f8"), -np.ones(3000)]
    matrix = voxwave.SparseMatrix(scipy.sparse.diags_array(bands, offsets=[-1, 0, 1]))
    for shape, method in ((3001,), "cg"), ((3001, 3), "cg"), ((3001, 7), "lsmr"):
        voxwave.solve(matrix, put(noise(shape, "f8")), method=method)


if __name__ == "__main__":
    cupy = load_cupy()
    cupy.cuda.set_allocator(None)  # a pool would hide where each array ends
    launched = set()
    launch = kernels.Launch.__call__

    def noting(self, *arguments):
        launched.add(self.kernel)
        launch(self, *arguments)

    kernels.Launch.__call__ = noting
    for run in filters, spots, transforms, resampling, statistics, signals, objects, products:
        run(cupy.asarray)
    geometry(cupy.asarray)
    windows(cupy.asarray)
    cupy.cuda.Device().synchronize()
    missed = set((ROOT / "toolkit").rglob("*.cu")) - {one.template for one in launched}
    if describe_gpu(0).capability not in tensor_cores.CAPABILITIES:
        missed = {
            template for template in missed if not template.match("separable/tensor_cores.cu")
        }
    assert not missed, missed
    print(len(launched), "kernels ran")

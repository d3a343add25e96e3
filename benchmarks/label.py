"""label on masks of any density, and its options: `python benchmarks/label.py [gpu | cpu]`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import voxwave
from measuring import floor_milliseconds, gpu_milliseconds, wall_milliseconds
from reporting import Table, benchmark, main, shape_text
from voxwave.cuda.runtime import load_cupy, open_gpu


def blobs(noise, percent):
    """A mask of which so much is objects. At a tenth, they have some thousands of samples each."""
    smooth = voxwave.smooth(noise, 4)
    return smooth > voxwave.reduce(smooth, f"p{100 - percent}")


def split_by_script(mask):
    """The usual script, with a marker for each peak that is one sample above its pass."""
    from scipy import ndimage
    from skimage import morphology, segmentation

    distance = ndimage.distance_transform_edt(mask)
    lowered = morphology.reconstruction(distance - 1.0002, distance)
    peaks = morphology.local_maxima(np.where(mask, lowered, -2))
    markers = ndimage.label(peaks, np.ones((3,) * mask.ndim))[0]
    return segmentation.watershed(-distance, markers, mask=mask)


def split_by_quick_script(mask):
    """The quickest script, from scikit-image's gallery. It finds more peaks than there are."""
    from scipy import ndimage
    from skimage import feature, segmentation

    distance = ndimage.distance_transform_edt(mask)
    peaks = feature.peak_local_max(distance, min_distance=3, exclude_border=False)
    markers = np.zeros(mask.shape, np.int32)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-distance, markers, mask=mask)


@benchmark("label-gpu", "label-split-gpu", device="gpu")
def gpu() -> Iterator[Table]:
    open_gpu()
    from cupyx.scipy import ndimage

    random = load_cupy().random.default_rng(0)
    rows = []
    for shape in (512, 512, 512), (487, 533, 521):
        noise = random.integers(0, 4096, shape, "u2")
        masks = {f"{percent}% blobs": blobs(noise, percent) for percent in (10, 17, 30, 50, 90)}
        masks |= {f"{percent}% noise": noise < 40.96 * percent for percent in (31, 50)}
        for name, mask in masks.items():
            out = voxwave.label(mask)
            assert (out == ndimage.label(mask)[0]).all()
            ours = gpu_milliseconds(partial(voxwave.label, mask, out=out))
            theirs = gpu_milliseconds(partial(ndimage.label, mask, output=out), 3)
            floor = floor_milliseconds(mask, out)
            rows.append([f"label {shape_text(shape)}, {name}", ours / floor, theirs / floor])
    yield Table("label-gpu", ["× the floor", "voxwave", "CuPy"], rows)

    mask = blobs(random.integers(0, 4096, (512,) * 3, "u2"), 10)
    mask[1::16, 1::16, 1::16] = False
    out = voxwave.label(mask, fill_holes=True)
    assert (out == ndimage.label(ndimage.binary_fill_holes(mask))[0]).all()
    floor = floor_milliseconds(mask, out)
    ours = gpu_milliseconds(partial(voxwave.label, mask, fill_holes=True, out=out))
    theirs = gpu_milliseconds(lambda: ndimage.label(ndimage.binary_fill_holes(mask), output=out), 3)
    rows = [["`label --fill-holes`", ours, ours / floor, theirs]]
    mask = out > 0
    part = mask[:64, :96, :96].copy()
    on_cpu = voxwave.label(part.get(), split=True)
    assert (voxwave.label(part, split=True).get() == on_cpu).all()
    ours = gpu_milliseconds(partial(voxwave.label, mask, split=True, out=out))
    rows.append(["`label --split`", ours, ours / floor, ""])
    header = ["512³, a tenth of it objects", "voxwave, ms", "× the floor", "CuPy, ms"]
    yield Table("label-split-gpu", header, rows)


@benchmark("label-split-cpu", device="cpu", needs=["skimage"])
def cpu() -> Iterator[Table]:
    rows = []
    for shape in (2048, 2048), (32, 512, 512):
        mask = blobs(np.random.default_rng(0).integers(0, 4096, shape, "u2"), 10)
        ours = partial(voxwave.label, mask, split=True)
        # The script loses the specks that touch a larger object only by a corner.
        assert abs(ours().max() / split_by_script(mask).max() - 1) < 0.1
        scripts = (partial(script, mask) for script in (split_by_quick_script, split_by_script))
        times = wall_milliseconds(ours), *(wall_milliseconds(script, 1) for script in scripts)
        rows.append([f"`label --split` {shape_text(shape)}", *times])
    header = ["in ms", "voxwave", "SciPy and scikit-image", "the same with a depth"]
    yield Table("label-split-cpu", header, rows)


if __name__ == "__main__":
    main()

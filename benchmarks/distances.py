"""morph's distance, expand and skeleton: `python benchmarks/distances.py [gpu | cpu]`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import voxwave
from measuring import floor_milliseconds, gpu_milliseconds, wall_milliseconds
from reporting import Table, benchmark, main, shape_text
from voxwave.cuda.runtime import load_cupy, open_gpu


def blobs(noise, percentile=90):
    """A mask of what lies above a percentile, in objects of some thousands of samples or more."""
    smooth = voxwave.smooth(noise, 4)
    return smooth > voxwave.reduce(smooth, f"p{percentile}")


def check_expansion(ours, theirs):
    """The peers settle ties in their own ways."""
    assert ((ours != 0) == (theirs != 0)).all()
    assert (ours != theirs).mean() < 0.01


@benchmark("distances-gpu", device="gpu", needs=["cucim"])
def gpu() -> Iterator[Table]:
    open_gpu()
    from cucim.skimage.segmentation import expand_labels
    from cupyx.scipy import ndimage

    cupy = load_cupy()
    noise = cupy.random.default_rng(0).integers(0, 4096, (512,) * 3, "u2")
    squares = (cupy.arange(512, dtype="f4") - 256) ** 2
    rows = []

    def add(case, x, ours, theirs, out):
        times = gpu_milliseconds(partial(ours, out=out)), gpu_milliseconds(theirs, 3)
        rows.append([case, *(time / floor_milliseconds(x, out) for time in times)])

    for content, mask in (
        ("a tenth objects", blobs(noise, 90)),
        ("nine tenths objects", blobs(noise, 10)),
        ("one ball of radius 200", squares[:, None, None] + squares[:, None] + squares < 200**2),
    ):
        ours = partial(voxwave.morph, mask, "distance")
        theirs = partial(ndimage.distance_transform_edt, mask, float64_distances=False)
        out = ours()
        assert abs(out - theirs()).max() < 1e-4
        add(f"distance, {content} (CuPy)", mask, ours, theirs, out)
    labels = voxwave.label(blobs(noise))
    ours = partial(voxwave.morph, labels, "expand", distance=5)
    theirs = partial(expand_labels, labels, 5)
    out = ours()
    check_expansion(out, theirs())
    add("expand by 5 (cuCIM)", labels, ours, theirs, out)
    yield Table("distances-gpu", ["512³", "voxwave", "peer"], rows)


@benchmark("distances-cpu", device="cpu", needs=["skimage"])
def cpu() -> Iterator[Table]:
    from scipy import ndimage
    from skimage.measure import euler_number
    from skimage.morphology import skeletonize
    from skimage.segmentation import expand_labels

    mask = blobs(np.random.default_rng(0).integers(0, 4096, (64, 256, 256), "u2"))
    labels, rows = voxwave.label(mask), []
    for case, ours, theirs, check in (
        (
            "distance (SciPy)",
            partial(voxwave.morph, mask, "distance"),
            partial(ndimage.distance_transform_edt, mask),
            partial(np.testing.assert_allclose, rtol=1e-6),
        ),
        (
            "expand by 5 (scikit-image)",
            partial(voxwave.morph, labels, "expand", distance=5),
            partial(expand_labels, labels, 5),
            check_expansion,
        ),
        (
            "skeleton (scikit-image)",
            partial(voxwave.morph, mask, "skeleton"),
            partial(skeletonize, mask),
            lambda thin, _: np.testing.assert_equal(euler_number(thin), euler_number(mask)),
        ),
    ):
        check(ours(), theirs())
        rows.append([case, wall_milliseconds(ours), wall_milliseconds(theirs, 1)])
    yield Table("distances-cpu", [shape_text(mask.shape), "voxwave", "peer"], rows)


if __name__ == "__main__":
    main()

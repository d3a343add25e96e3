"""median, morph, label and reduce --by: `python benchmarks/objects.py [gpu | cpu]`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import voxwave
from measuring import floor_milliseconds, gpu_milliseconds, wall_milliseconds
from reporting import Table, benchmark, main, shape_text
from voxwave.cuda.runtime import load_cupy, open_gpu


def blobs(x):
    """A mask of which about a tenth is objects, some thousands of samples each."""
    smooth = voxwave.smooth(x, 4)
    return smooth > voxwave.reduce(smooth, "p90")


def cases(x, ndimage):
    for size in (1, 3, 3), (1, 5, 5), (3, 3, 3):
        yield (
            f"median {'×'.join(map(str, size))}",
            x,
            partial(voxwave.median, x, size),
            partial(ndimage.median_filter, x, size),
        )
    size, mask = (1, 31, 31), blobs(x)
    yield (
        "top-hat 1×31×31",
        x,
        partial(voxwave.morph, x, "tophat", size),
        partial(ndimage.white_tophat, x, size),
    )
    yield "label", mask, partial(voxwave.label, mask), lambda: ndimage.label(mask)[0]


def cucim_calls(x, mask):
    """In the order of ``cases``."""
    from cucim.skimage import filters, measure, morphology

    for size in (1, 3, 3), (1, 5, 5), (3, 3, 3):
        yield partial(filters.median, x, size, mode="reflect")
    yield partial(morphology.white_tophat, x, (1, 31, 31), mode="reflect")
    yield partial(measure.label, mask, connectivity=1)


@benchmark("objects-gpu", "objects-measured", device="gpu", needs=["cucim"])
def gpu() -> Iterator[Table]:
    open_gpu()
    from cucim.skimage.measure import regionprops_table
    from cupyx.scipy import ndimage

    volume, rows = load_cupy().random.default_rng(0).integers(0, 4096, (512,) * 3, "u2"), []
    others = cucim_calls(volume, blobs(volume))
    for (case, x, ours, theirs), cucim in zip(cases(volume, ndimage), others, strict=True):
        out = ours()
        assert (out == theirs()).all() and (out == cucim()).all()
        times = (
            gpu_milliseconds(partial(ours, out=out)),
            *(gpu_milliseconds(f, 3) for f in (theirs, cucim)),
        )
        rows.append([case, *(time / floor_milliseconds(x, out) for time in times)])
    yield Table("objects-gpu", ["512³ uint16", "voxwave", "CuPy", "cuCIM"], rows)

    labels, rows = voxwave.label(blobs(volume)), []
    for ops, properties in (
        ("count,mean,centroid", ("area", "intensity_mean", "centroid")),
        ("mean,std,max,bbox", ("intensity_mean", "intensity_std", "intensity_max", "bbox")),
    ):
        ours = partial(voxwave.reduce, volume, ops, by=labels)
        theirs = partial(regionprops_table, labels, volume, properties)
        assert np.allclose(ours()["mean"], theirs()["intensity_mean"].get(), rtol=1e-4)
        rows.append(
            [
                f"`reduce --by`, {ops}",
                len(ours()),
                gpu_milliseconds(ours, 5),
                gpu_milliseconds(theirs, 5),
            ]
        )
    yield Table("objects-measured", ["512³ uint16, in ms", "objects", "voxwave", "cuCIM"], rows)


@benchmark("objects-cpu", device="cpu", needs=["skimage"])
def cpu() -> Iterator[Table]:
    from scipy import ndimage
    from skimage.measure import regionprops_table

    volume, rows = np.random.default_rng(0).integers(0, 4096, (32, 512, 512), "u2"), []
    for case, _, ours, theirs in cases(volume, ndimage):
        assert (ours() == theirs()).all()
        rows.append([case, wall_milliseconds(ours), wall_milliseconds(theirs, 1)])
    labels = voxwave.label(blobs(volume))
    ours = partial(voxwave.reduce, volume, "count,mean,centroid", by=labels)
    theirs = partial(regionprops_table, labels, volume, ("area", "intensity_mean", "centroid"))
    assert np.allclose(ours()["mean"], theirs()["intensity_mean"])
    rows.append(["`reduce --by`", wall_milliseconds(ours), wall_milliseconds(theirs, 3)])
    yield Table("objects-cpu", [f"{shape_text(volume.shape)} uint16", "voxwave", "peer"], rows)


if __name__ == "__main__":
    main()

"""The shapes of objects, against regionprops_table: `python benchmarks/shapes.py`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import voxwave
from measuring import wall_milliseconds
from reporting import Table, benchmark, main, shape_text

MOMENTS = {"size": "area", "major": "axis_major_length", "minor": "axis_minor_length"}
HULLS = {"feret": "feret_diameter_max", "solidity": "solidity"}
FLAT = {"perimeter": "perimeter_crofton", "orientation": "orientation"}


def objects(shape, sigma):
    """Labels of which about a fifth or a tenth is objects. None is flat, which the peer refuses."""
    field = voxwave.smooth(np.random.default_rng(0).random(shape, "f4"), sigma)
    mask = field > np.percentile(field, 80 if len(shape) == 2 else 90)
    return voxwave.label(mask, min_size=30 if len(shape) == 2 else 200)


def check(name, ours, theirs):
    if name == "perimeter":  # the peer's has 4 directions, and ours has 12
        np.testing.assert_allclose(ours, theirs, rtol=0.06)
    else:
        # Angles that differ by pi are one axis.
        apart = np.sin(ours - theirs) if name == "orientation" else ours - theirs
        np.testing.assert_allclose(apart, 0, atol=1e-6, err_msg=name)


@benchmark("shapes-cpu", device="cpu", needs=["skimage"])
def cpu() -> Iterator[Table]:
    from skimage.measure import regionprops_table

    rows = []
    for shape, sigma, kind, names in (
        ((1024, 1024), 6, "all shapes", MOMENTS | FLAT | HULLS),
        ((2048, 2048), 6, "no hulls", MOMENTS | FLAT),
        ((1024, 1024), 20, "all shapes, large objects", MOMENTS | FLAT | HULLS),
        ((32, 96, 96), 2, "all shapes", MOMENTS | HULLS),
        ((64, 256, 256), 3, "no hulls", MOMENTS),
    ):
        labels = objects(shape, sigma)
        ours = partial(voxwave.reduce, labels, [*names], by=labels)
        theirs = partial(regionprops_table, labels, properties=[*names.values()])
        found, expected = ours(), theirs()
        for name, their_name in names.items():
            check(name, found[name], expected[their_name])
        times = wall_milliseconds(ours), wall_milliseconds(theirs, 1)
        rows.append([f"{shape_text(shape)}, {kind}", len(found), *times])
    yield Table("shapes-cpu", ["labels", "objects", "voxwave", "peer"], rows)


if __name__ == "__main__":
    main()

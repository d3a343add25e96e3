"""label against SciPy, and the measures of its objects against NumPy."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import voxwave
from engine_runs import run
from planted import planted
from support import call_here, noise, ok
from voxwave import Array
from voxwave.core.regions import ceil_div
from voxwave.engine.plan.memory import Allowance
from voxwave.ops.label.objects import WholeImages
from voxwave.ops.label.step import Label


def expected(mask, connectivity=1, min_size=1, clears=False):
    structure = ndimage.generate_binary_structure(mask.ndim, connectivity)
    labels = ndimage.label(mask, structure)[0]
    if clears:  # an axis of one sample has no border
        for axis in np.flatnonzero(np.array(mask.shape) > 1):
            labels[np.isin(labels, labels.take([0, -1], axis))] = 0
    return ndimage.label(
        (np.bincount(labels.ravel()) >= min_size)[labels] & (labels > 0), structure
    )[0]


@pytest.mark.parametrize(("connectivity", "density"), [(1, 0.3), (1, 0.9), (2, 0.13), (3, 0.09)])
@pytest.mark.parametrize("shape", [(20, 33, 70), (50, 64, 1), (9, 90, 7)])
def test_objects_are_numbered_as_in_scipy(device, connectivity, density, shape):
    mask = noise(shape) < density
    np.testing.assert_array_equal(
        device.run(voxwave.label, mask, connectivity=connectivity),
        expected(mask, connectivity),
        strict=True,
    )


@pytest.mark.parametrize("memory", [None, 2**19])
@pytest.mark.parametrize(("connectivity", "min_size", "clears"), [(1, 1, False), (2, 5, True)])
def test_across_blocks_and_for_each_channel(device, here, memory, connectivity, min_size, clears):
    mask = noise((30, 2, 50, 60)) < 0.3 / connectivity**1.3
    step = Label(connectivity=connectivity, min_size=min_size, clear_border=clears, axes=(0, 2, 3))
    wanted = np.stack([expected(mask[:, c], connectivity, min_size, clears) for c in range(2)], 1)
    np.testing.assert_array_equal(run(mask, [step], device, memory=memory)[0], wanted)


@given(st.lists(st.integers(1, 7), min_size=1, max_size=4), st.integers(1, 4))
def test_any_number_of_axes(shape, connectivity):
    mask, connectivity = noise(shape) < 0.3, min(connectivity, len(shape))
    np.testing.assert_array_equal(
        voxwave.label(mask * 2.5, connectivity=connectivity), expected(mask, connectivity)
    )


@st.composite
def shapes_with_cells(draw):
    shape = draw(st.lists(st.integers(1, 8), min_size=1, max_size=4))
    return shape, tuple(draw(st.integers(ceil_div(length, 3), length)) for length in shape)


@settings(max_examples=100)
@given(
    shapes_with_cells(),
    st.integers(1, 4),
    st.sampled_from([0.15, 0.35, 0.6, 1]),
    st.sampled_from([1, 1, 2, 6]),
    st.booleans(),
    st.booleans(),
)
def test_pieces_in_any_cells_are_joined(
    device, here, shapes, connectivity, density, min_size, clears, has_images
):
    shape, cell = shapes
    mask = noise(shape) < density
    if has_images := has_images and len(shape) > 1:  # they lie along the second axis
        axes, images = (0, *range(2, len(shape))), list(np.moveaxis(mask, 1, 0))
    else:
        axes, images = tuple(range(len(shape))), [mask]
    connectivity = min(connectivity, len(axes))
    step = Label(connectivity=connectivity, min_size=min_size, clear_border=clears, axes=axes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Allowance, "block", lambda _, of: None if isinstance(of.step, WholeImages) else cell
        )
        labels = run(mask, [step], device)[0]
    wanted = [expected(image, connectivity, min_size, clears) for image in images]
    np.testing.assert_array_equal(labels, np.stack(wanted, 1) if has_images else wanted[0])
    whole = device.run(
        voxwave.label,
        mask,
        connectivity=connectivity,
        min_size=min_size,
        clear_border=clears,
        axes=axes,
    )
    np.testing.assert_array_equal(whole, labels)


@pytest.mark.parametrize("options", ["", "--memory 2M"])
@pytest.mark.parametrize(("side", "dtype"), [(510, "u2"), (512, "i4")])
def test_the_type_holds_every_number(here, side, dtype, options):
    mask = np.zeros((side, side), bool)
    mask[::2, ::2] = True
    voxwave.write("mask.tif", Array(mask, "YX", {"y": "1um", "x": "1um"}))
    assert call_here(f"label mask.tif -o labels.tif {options}") == (0, "")
    np.testing.assert_array_equal(
        tifffile.imread("labels.tif"), expected(mask).astype(dtype), strict=True
    )


@pytest.mark.parametrize("options", ["", "--memory 256K"])
def test_the_measures_of_objects(device, here, options):
    x, labels = (
        noise((2, 60, 70)) + 1e4,
        np.uint64([0, 7, 3_000_000, 12])[noise((60, 70), "u1") % 4],
    )
    labels[:20, :30] = 5
    x[0, 3, 3] = np.nan
    voxwave.write("x.tif", Array(x, "CYX", {"y": "2um", "x": "0.5um"}))
    np.save("labels.npy", labels)
    ops = "count,mean,std,min,argmax,median,p90,centroid,bbox,size"
    assert call_here(
        f"reduce x.tif -o t.csv --by labels.npy --op {ops} --nan ignore --preview t.png --device "
        f"{device.name} {options}"
    ) == (0, "")
    table = voxwave.read("t.csv", coordinate="none")
    assert table["label"].tolist() == [5, 7, 12, 3_000_000] * 2
    for row in table.data:
        own = dict(zip(table.names, row, strict=True))
        inside = labels == own["label"]
        values, (ys, xs) = (
            np.where(inside, x[int(own["c"])], np.nan).astype(float),
            np.nonzero(inside),
        )
        wanted = {
            **{
                op: getattr(np, f"nan{op}")(values)
                for op in ("mean", "std", "min", "argmax", "median")
            },
            "count": np.isfinite(values).sum(),
            "p90": np.nanpercentile(values, 90),
            "centroid_x": xs.mean(),
            "centroid_y_um": 2 * ys.mean(),
            "bbox_y_start": ys.min(),
            "bbox_x_stop": xs.max() + 1,
            "size": inside.sum(),
        }
        assert {name: own[name] for name in wanted} == pytest.approx(wanted, rel=1e-9)


def test_from_a_plate_to_one_table(device, here):
    y, x = np.ogrid[:200, :220]
    for name, count in ("a", 2), ("b", 3):
        cells = sum(500 * (np.hypot(y - 50 * n, x - 55 * n) < 15) for n in range(1, count + 1))
        image = (np.stack([cells + 2 * x, cells // 5]) + noise((2, 200, 220), "u1") // 8).astype(
            "u2"
        )
        image[0, 7, 7] = 60_000
        voxwave.write(f"plate/{name}.tif", Array(image, "CYX"))
    steps = (
        "median --size y=3,x=3",
        "morph --op tophat --size y=51,x=51",
        "smooth --sigma 2",
        'calc --expr "x > otsu(x)"',
        "label --min-size 50",
    )
    chain = " ".join(f"--do '{step}'" for step in steps)
    assert call_here(
        f"chain plate -o 'labels/{{stem}}.tif' --slice c=0 {chain} --device {device.name} "
        f"--preview p/"
    ) == (0, "")
    assert call_here(
        "reduce plate -o cells.csv --by 'labels/{stem}.tif' --op count,mean,max,centroid"
    ) == (0, "")
    table = voxwave.read("cells.csv", coordinate="none")
    assert table["label"].tolist() == [1, 2, 1, 2, 1, 2, 3, 1, 2, 3]
    np.testing.assert_allclose(table["centroid_y"], 50 * table["label"], atol=0.5)
    assert voxwave.reduce(noise((3, 3)), "mean,size", by=np.zeros((3, 3), int)).shape == (0, 3)


def test_spots_get_their_labels_and_their_place_in_the_world(device, here):
    image = np.stack([planted((40, 50), [(12, 15), (30, 40)], 2, height) for height in (100, 20)])
    labels = np.zeros((40, 50), "u2")
    labels[:20] = 9
    voxwave.write("whole.zarr", Array(image, "CYX", {"y": "2um", "x": "2um"}))
    voxwave.write("x.zarr", voxwave.read("whole.zarr", slice="x=5:"))
    voxwave.write("x_labels.tif", labels[:, 5:])
    line = f"spots x.zarr -o s.csv --sigma 2 --labels '{{stem}}_labels.tif' --device {device.name}"
    assert call_here(f"{line} --threshold 50,10 --preview s.png") == (0, "")
    table = voxwave.read("s.csv", coordinate="none")
    assert table["label"].tolist() == [9, 0, 9, 0]
    np.testing.assert_allclose(table["x_world_um"], [30, 80] * 2, atol=0.01)
    found = voxwave.spots(device.put(image), 2, threshold=[50, 30], labels=labels, layout="CYX")
    assert (found["c"].tolist(), found["label"].tolist()) == ([0, 0], [9, 0])


@pytest.mark.parametrize(("sigma", "message"), [(2, "too few"), ("y=2,x=2", "leaves out z")])
def test_spots_doubt_the_depth(sigma, message):
    with pytest.warns(voxwave.VoxwaveWarning, match=message):
        voxwave.spots(Array(noise((5, 30, 30)), "ZYX"), sigma)


@pytest.mark.parametrize(
    ("shape", "connectivity"), [((70,), 1), ((33, 45), 1), ((33, 64), 2), ((6, 9, 37), 3)]
)
def test_integers_join_only_where_they_are_equal(device, shape, connectivity, here):
    measure = pytest.importorskip("skimage.measure")
    values = np.random.default_rng(1).integers(-1, 3, shape).astype("i2").repeat(2, axis=-1)
    expected = measure.label(values, connectivity=connectivity)
    found = voxwave.label(device.put(values), connectivity=connectivity)
    np.testing.assert_array_equal(device.get(found), expected)
    np.save("x.npy", values)
    line = f"label x.npy --connectivity {connectivity} --device {device.name}"
    ok(f"{line} -o cut.npy --memory {values.size * 10 + 20000}")
    np.testing.assert_array_equal(np.load("cut.npy"), expected)
    ok(f"{line} -o marked.npy --missing 2")
    without = measure.label(values * (values != 2), connectivity=connectivity)
    np.testing.assert_array_equal(np.load("marked.npy"), without)

"""Splitting, seeds, holes, sizes and kept numbers, against geometry, SciPy and scikit-image."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import voxwave
from support import call_here, corpus, noise, ok
from voxwave import Array


def balls(shape, centres, radius, spacing=1):
    """The mask, and the number of the nearest centre at each sample."""
    places = np.moveaxis(np.indices(shape), 0, -1) * spacing
    distances = np.stack([np.linalg.norm(places - centre, axis=-1) for centre in centres])
    return distances.min(0) < radius, distances.argmin(0) + 1


def blobs(shape, sigma, share=0.4):
    field = ndimage.gaussian_filter(noise(shape), sigma)
    return field > np.quantile(field, 1 - share)


def overlaps(found, wanted):
    """For each wanted object, its best intersection over union with a found one."""
    both = np.zeros((wanted.max() + 1, found.max() + 1))
    np.add.at(both, (wanted, found), 1)
    either = both.sum(0) + both.sum(1, keepdims=True) - both
    return (both / np.maximum(either, 1))[1:, 1:].max(1)


@pytest.mark.parametrize("angle", [0, 20, 45, 90])
def test_two_discs_are_cut_at_their_neck(device, angle):
    step = 20 * np.array([np.sin(np.radians(angle)), np.cos(np.radians(angle))])
    mask, nearest = balls((70, 90), [(22, 50), np.add((22, 50), step)], 13)
    found = device.run(voxwave.label, mask, split=True)
    assert found.max() == 2
    np.testing.assert_array_equal(found > 0, mask)
    assert overlaps(found, nearest * mask).min() > 0.9
    # The neck is 13 - sqrt(13² - 10²) = 4.7 narrower.
    assert device.run(voxwave.label, mask, split_depth=3.5).max() == 2
    assert device.run(voxwave.label, mask, split_depth=6).max() == 1


def test_balls_are_split_in_physical_space(device):
    spacing = np.array([1.0, 0.25, 0.25])
    centres = [(6, 6, 6), (13, 6, 6), (6, 7, 13)]
    mask, nearest = balls((20, 52, 76), centres, 5, spacing)
    image = Array(device.put(mask), "ZYX", {"z": "1um", "y": "250nm", "x": "0.25um"})
    found = device.get(voxwave.label(image, split=True).data)
    assert found.max() == 3
    assert overlaps(found, nearest * mask).min() > 0.85
    assert voxwave.label(image, split_depth="2500nm").data.max() == 1


@settings(max_examples=60)
@given(st.floats(0, 180), st.floats(2, 9), st.floats(0, 1), st.sampled_from(["bar", "oval", "arc"]))
def test_long_and_bent_objects_stay_whole(angle, half, shift, kind):
    place = (np.indices((110, 110)).T - 55 - shift) @ [1, 1j] * np.exp(1j * np.radians(angle))
    mask = {
        "bar": (abs(place.real) < 45) & (abs(place.imag) < half),
        "oval": np.hypot(place.real / 45, place.imag / (half + 1)) < 1,
        "arc": (abs(abs(place) - 35) < half) & (place.real > -20),
    }[kind]
    assert voxwave.label(mask, split=True, connectivity=2).max() == 1


@pytest.mark.parametrize("step", [3, 5])
@pytest.mark.parametrize("tilt", [10, 20, 30])
def test_a_tilted_band_in_thick_planes_stays_whole(device, step, tilt):
    z, y, x = np.ogrid[-36:36:step, -32:32, -60:60]
    place = (x + 1j * z) * np.exp(1j * np.radians(tilt))
    mask = (np.hypot(place.imag / 11, y / 28) < 1) & (abs(place.real) < 50)
    spacing = f"z={step}um,y=1um,x=1um"
    assert device.run(voxwave.label, mask, split=True, layout="ZYX", spacing=spacing).max() == 1


@pytest.mark.parametrize("name", ["labels.tif", "labels.zarr"])
def test_labels_of_planes_are_measured_by_plane(here, name):
    mask = np.zeros((2, 20, 20), bool)
    mask[0, 2:8, 2:8] = mask[1, 5:13, 5:13] = True
    voxwave.write("x.tif", Array(mask, "ZYX"))
    ok(f"label x.tif -o {name} --axes yx")
    ok(f"reduce x.tif -o apart.csv --by {name} --op count")
    ok(f"reduce x.tif -o joined.csv --by {name} --op count --axes zyx")
    assert voxwave.read("apart.csv", coordinate="none")["count"].tolist() == [36, 64]
    assert voxwave.read("joined.csv", coordinate="none")["count"].tolist() == [100]


def test_real_clumps_of_nuclei_are_split(device):
    mask = tifffile.imread(corpus("more/touching_nuclei_mask.tif"))
    wanted = tifffile.imread(corpus("more/touching_nuclei_labels.tif"))
    found = device.run(voxwave.label, mask, split=True)
    assert found.max() == 10
    assert (overlaps(found, wanted) > 0.8).sum() >= 9


@pytest.mark.parametrize(("shape", "connectivity"), [((70, 150), 1), ((18, 35, 40), 3)])
def test_a_flood_equals_that_of_scikit_image(device, shape, connectivity):
    segmentation = pytest.importorskip("skimage.segmentation")
    # With no two values equal and a seed in every pit, there is one answer.
    ranks = ndimage.gaussian_filter(noise(shape, "f8"), 3).ravel().argsort().argsort()
    mask = blobs(shape, 2, 0.8)
    relief = np.where(mask, ranks.reshape(shape), ranks.size).astype("f4")
    around = ndimage.generate_binary_structure(len(shape), connectivity)
    pits = mask & (relief == ndimage.minimum_filter(relief, footprint=around))
    seeds = np.zeros(shape, "i4")
    seeds[pits] = 7 * np.arange(pits.sum(), 0, -1)
    wanted = segmentation.watershed(relief, seeds, connectivity, mask=mask)
    options = {"relief": device.put(relief), "connectivity": connectivity}
    found = device.run(voxwave.label, mask, seeds=device.put(seeds), **options)
    np.testing.assert_array_equal(found, wanted)
    basins = device.run(voxwave.label, mask, split_depth=0, **options)
    if connectivity == len(shape):
        assert overlaps(basins, wanted // 7).min() == 1


@pytest.mark.parametrize("other", [(10, 51), (51, 51), (33, 51)])
def test_a_plateau_is_shared_evenly(device, other):
    _, nearest = balls((62, 62), [(10, 10), other], 0)
    seeds = np.zeros((62, 62), "i2")
    seeds[10, 10], seeds[other] = 1, 2
    found = device.run(voxwave.label, np.ones((62, 62), bool), seeds=device.put(seeds))
    assert (found != nearest).mean() < 0.03


def test_seeds_meet_at_a_neck_and_else_halfway(device):
    y, x = np.indices((50, 80))
    mask = (np.hypot(y - 25, x - 22) < 20) | (np.hypot(y - 25, x - 50) < 11)
    seeds = np.zeros(mask.shape, "u2")
    seeds[25, 4], seeds[25, 23], seeds[25, 50] = 4, 5, 6
    found = device.run(voxwave.label, mask, seeds=device.put(seeds))
    # The circles cross at x = 22 + (28² + 20² - 11²) / (2 · 28) = 41.
    wanted = np.select([x <= 13, x < 41], [4, 5], 6) * mask
    assert (found != wanted).sum() < 0.03 * mask.sum()
    seeds[25, 50] = 0
    assert (device.run(voxwave.label, mask, seeds=device.put(seeds))[mask & (x > 41)] == 5).all()


@pytest.mark.parametrize("relief", ["input", "wall.npy"])
def test_a_grey_input_that_is_its_own_relief_is_flooded_whole(device, here, relief):
    wall = noise((20, 40), "u1") // 8
    wall[:, 29] = 200
    seeds = np.zeros(wall.shape, "u1")
    seeds[9, 3], seeds[9, 35] = 2, 3
    np.save("wall.npy", wall)
    np.save("seeds.npy", seeds)
    ok(f"label wall.npy -o x.npy --seeds seeds.npy --relief {relief} --device {device.name}")
    found = np.load("x.npy")
    assert (found[:, :29] == 2).all()
    assert (found[:, 30:] == 3).all()


@pytest.mark.huge
@pytest.mark.gpu
def test_indices_beyond_32_bits():
    cupy = pytest.importorskip("cupy")
    if cupy.cuda.Device().mem_info[0] < 70 * 2**30:
        pytest.skip("needs 70 GiB of GPU memory")
    pair, nearest = balls((32, 48), [(15, 13), (15, 33)], 12)
    mask = cupy.zeros((2**16 + 64, 2**15), bool)
    mask[:32, :48] = mask[-32:, -48:] = cupy.asarray(pair)
    found = voxwave.label(mask, split=True)
    assert int(found.max()) == 4
    assert overlaps(found[-32:, -48:].get(), nearest * pair).min() > 0.9


def test_a_thin_slanted_membrane_holds(device):
    y, x = np.indices((40, 40))
    seeds = np.zeros((40, 40), "u8")
    seeds[5, 7], seeds[39, 0] = 2**40, 3
    relief = device.put((y == x).astype("u1"))
    found = device.run(voxwave.label, y >= 0, seeds=device.put(seeds), relief=relief)
    assert found.dtype == np.uint64
    assert (found[y < x] == 2**40).all()
    assert (found[y > x] == 3).all()


def test_seeds_keep_their_numbers_and_leave_the_rest(device, here):
    mask = np.zeros((2, 9, 30), bool)
    mask[:, 1:4, 1:29] = mask[:, 6:8, 3:9] = True
    seeds = np.zeros((9, 30), "f4")
    seeds[2, 1], seeds[2, 28], seeds[0, 0] = 70_000, -1, 5
    voxwave.write("mask.tif", Array(mask, "TYX"))
    tifffile.imwrite("seeds.tif", seeds)
    ok(f"label mask.tif -o grown.tif --seeds seeds.tif --device {device.name}")
    wanted = np.zeros(mask.shape, "i4")
    wanted[:, 1:4, 1:15], wanted[:, 1:4, 15:29] = 70_000, -1
    np.testing.assert_array_equal(tifffile.imread("grown.tif"), wanted, strict=True)
    tifffile.imwrite("marks.tif", np.uint8(255) * (seeds != 0))
    ok(f"label mask.tif -o marked.tif --seeds marks.tif --device {device.name}")
    assert np.unique(tifffile.imread("marked.tif")).tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    ("shape", "memory", "options"),
    [
        ((150, 170), "600K", "--split-depth 0.5 --fill-holes --min-size 9 --max-size 700"),
        ((150, 170), "600K", "--seeds seeds.npy --relief relief.npy --min-size 40 --clear-border"),
        ((90, 100), "400K", "--seeds seeds.npy"),
        ((24, 2, 30, 36), "1M", "--split-depth 0.3 --axes 0,2,3 --connectivity 2"),
        ((150, 170), "400K", "--keep-ids --fill-holes --max-size 900 --clear-border"),
    ],
)
def test_blocks_and_devices_do_not_matter(device, here, shape, memory, options):
    mask = blobs(shape, 2.5, 0.6)
    np.save("x.npy", ndimage.label(mask)[0] if "--keep-ids" in options else mask)
    np.save("seeds.npy", (noise(shape, "u2") > 65_200) * noise(shape, "u1").astype("u2"))
    np.save("relief.npy", blobs(shape, 1.5).astype("u1"))
    ok(f"label x.npy -o whole.npy {options} --device cpu")
    ok(f"label x.npy -o one.npy {options} --device {device.name}")
    ok(f"label x.npy -o cut.npy {options} --device {device.name} --memory {memory}")
    assert len(np.unique(np.load("whole.npy"))) > 5
    for name in "one.npy", "cut.npy":
        np.testing.assert_array_equal(np.load(name), np.load("whole.npy"), strict=True)


@pytest.mark.parametrize("shape", [(50,), (40, 70), (9, 20, 33)])
@pytest.mark.parametrize("value", [True, np.uint8(255), np.float32(0.5)])
def test_holes_are_filled_as_in_scipy(device, shape, value):
    mask = noise(shape) < 0.25 * len(shape)
    wanted = ndimage.label(ndimage.binary_fill_holes(mask))[0]
    np.testing.assert_array_equal(device.run(voxwave.label, mask * value, fill_holes=True), wanted)


def test_a_gap_between_objects_is_no_hole(device):
    labels = np.zeros((7, 14), "i2")
    labels[1:6, 1:7], labels[1:6, 7:13] = 9, -4
    wanted = labels.copy()
    labels[3, 2:4] = labels[2:4, 10] = labels[3, 6:8] = wanted[3, 6:8] = 0
    found = device.run(voxwave.label, labels, fill_holes=True, keep_ids=True)
    np.testing.assert_array_equal(found, wanted)


def test_holes_are_filled_before_splitting_and_sizes_apply_after():
    mask, _ = balls((40, 70), [(20, 20), (20, 42)], 14)
    mask[18:23, 18:23] = False
    assert voxwave.label(mask, split=True, fill_holes=True, max_size=700).max() == 2
    assert voxwave.label(mask, split=True, fill_holes=True, min_size=700).max() == 0


@pytest.mark.parametrize("dtype", ["u2", "f4", "i8"])
def test_kept_numbers_name_objects_even_in_pieces(device, dtype):
    labels = np.kron(noise((2, 9, 12), "u1") % 70, np.ones((2, 3), "u1"))
    wanted = labels.copy()
    for image in wanted:
        sizes = np.bincount(image.ravel())[image]
        border = np.concatenate([image[[0, -1]].ravel(), image[:, [0, -1]].ravel()])
        image[(sizes < 12) | (sizes > 18) | np.isin(image, border)] = 0
    options = {"min_size": 12, "max_size": 18, "clear_border": True, "layout": "TYX"}
    found = device.run(voxwave.label, labels.astype(dtype), keep_ids=True, **options)
    assert wanted.any()
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("size", ["0.12um2", "0.12 µm²", "120000nm^2", "12", "12px", 12])
def test_sizes_take_units(device, size):
    mask = np.arange(20) < np.array([11, 0, 12, 0, 13])[:, None]
    options = {"spacing": "0.1um", "min_size": size, "max_size": size}
    np.testing.assert_array_equal(
        device.run(voxwave.label, mask, **options).sum(1), [0, 0, 12, 0, 0]
    )


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("--min-size 20um2", "--spacing"),
        ("--min-size 20um2 --spacing 1um", "20um3"),
        ("--max-size large", "20um2"),
        ("--min-size 9 --max-size 3", "above"),
        ("--split-depth 1um", "--spacing"),
        ("--split --seeds x.npy", "--seeds"),
        ("--relief x.npy", "--split-depth"),
        ("--seeds x.npy", "whole numbers"),
        ("--keep-ids", "whole numbers"),
    ],
)
def test_refusals_name_their_remedy(here, options, remedy):
    np.save("x.npy", noise((5, 6, 7)))
    status, message = call_here(f"label x.npy -o y.npy {options}")
    assert status != 0
    assert remedy in message

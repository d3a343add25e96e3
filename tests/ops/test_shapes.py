"""The shapes of objects against scikit-image and formulas, for any blocks and units."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

import voxwave
from engine_runs import small_blocks
from support import ok, refused
from voxwave import Array
from voxwave.core.choices import SHAPE_MEASURES

FLAT = "perimeter,circularity,major,minor,orientation,feret,solidity,length"
SOLID = "surface,sphericity,major,minor,feret,solidity,length"
IN_SKIMAGE = {
    "size": "area",
    "major": "axis_major_length",
    "minor": "axis_minor_length",
    "feret": "feret_diameter_max",
    "solidity": "solidity",
}


def touching(shape):
    """Return objects that touch each other and the edges, with holes and in several parts."""
    field = ndimage.gaussian_filter(np.random.default_rng(2).normal(size=shape), 2)
    numbers = ndimage.label(field > 0)[0]
    return np.where(numbers, 2 * (numbers % 5) + 1 + (field > field.std()), 0).astype("i4")


def ball(radius, spacing):
    """Its centre lies off the grid, as a real object's does."""
    axes = [(np.arange(2 * radius / step + 4) - 1.3) * step - radius for step in spacing]
    return sum(along**2 for along in np.ix_(*axes)) <= radius**2


def measured(labels, ops, spacing=None, put=np.asarray):
    if spacing:
        names = "zyx"[-len(spacing) :]
        spacing = {name: f"{step}um" for name, step in zip(names, spacing, strict=True)}
    return voxwave.reduce(put(labels), ops, by=put(labels), spacing=spacing)


def assert_as_skimage(table, labels, spacing, names):
    measure = pytest.importorskip("skimage.measure")
    theirs = measure.regionprops_table(labels, properties=names.values(), spacing=spacing)
    for ours, name in names.items():
        np.testing.assert_allclose(table[ours], theirs[name], rtol=1e-9, atol=1e-6, err_msg=ours)


@pytest.mark.parametrize("spacing", [(1, 1), (0.7, 0.2), (1, 1, 1), (2, 0.5, 0.3)])
def test_moments_and_hulls_are_those_of_scikit_image(device, spacing):
    labels = touching((70, 90) if len(spacing) == 2 else (12, 20, 24))
    labels[np.bincount(labels.ravel())[labels] < 30] = 0  # scikit-image fails on flat specks
    names = IN_SKIMAGE | ({"orientation": "orientation"} if len(spacing) == 2 else {})
    assert_as_skimage(measured(labels, [*names], spacing, device.put), labels, spacing, names)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(arrays("u1", array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 4)))
def test_specks_and_lines_are_measured_as_by_scikit_image(labels):
    assert_as_skimage(measured(labels, [*IN_SKIMAGE]), labels, None, IN_SKIMAGE)


def test_thin_objects_have_the_perimeter_of_scikit_image():
    labels = 3 * np.eye(30, dtype="u1")
    labels[0, 9] = 1
    labels[-1, :20] = labels[-9:, 0] = 2
    names = {"perimeter": "perimeter_crofton"}
    assert_as_skimage(measured(labels, [*names]), labels, None, names)


@pytest.mark.parametrize("centre", [(0, 0), (0, 0.5), (0.5, 0.5), (0.3, 0.8), (0.1, 0.25)])
def test_the_perimeter_of_a_disc_is_within_two_percent(centre):
    y, x = np.ogrid[-21:22, -21:22]
    radii = np.arange(8, 21)
    discs = [(y - centre[0]) ** 2 + (x - centre[1]) ** 2 <= radius**2 for radius in radii]
    labels = np.hstack([number * disc for number, disc in enumerate(discs, 1)])
    assert measured(labels, "perimeter")["perimeter"] == pytest.approx(2 * np.pi * radii, rel=0.02)


@pytest.mark.parametrize("spacing", [(1, 1), (1, 0.4), (1, 1, 1), (1.5, 0.5, 0.5)])
@pytest.mark.parametrize("radius", [8, 13, 30])
def test_discs_and_balls(spacing, radius):
    is_flat = len(spacing) == 2
    ops = "perimeter,circularity" if is_flat else "surface,sphericity"
    boundary, roundness = (measured(ball(radius, spacing), ops, spacing)[n] for n in ops.split(","))
    expected = 2 * math.pi * radius if is_flat else 4 * math.pi * radius**2
    assert boundary == pytest.approx([expected], rel=0.02)
    assert roundness == pytest.approx([1], rel=0.04)


@pytest.mark.parametrize("spacing", [(1, 1), (1, 0.5), (0.5, 1)])
@pytest.mark.parametrize("degrees", [0, 25, 90, -60])
def test_an_ellipse_at_any_angle(spacing, degrees):
    y, x = np.ix_(*(np.arange(-45.2, 45, step) for step in spacing))
    angle = math.radians(degrees)
    along, across = y * np.cos(angle) + x * np.sin(angle), x * np.cos(angle) - y * np.sin(angle)
    table = measured((along / 40) ** 2 + (across / 24) ** 2 <= 1, FLAT, spacing)
    ramanujan = math.pi * (3 * 64 - math.sqrt((3 * 40 + 24) * (40 + 3 * 24)))
    assert table["perimeter"] == pytest.approx([ramanujan], rel=0.01)
    for name, expected in {"major": 80, "minor": 48, "feret": 80}.items():
        assert table[name] == pytest.approx([expected], rel=0.02)
    assert np.sin(table["orientation"] - angle) == pytest.approx([0], abs=0.01)


def test_the_surface_of_a_spheroid_on_anisotropic_voxels():
    # These are the samples of a ball, drawn out to twice its length along z.
    table = measured(ball(15, (1, 0.8, 0.6)), "surface", (2, 0.8, 0.6))
    eccentricity = math.sqrt(0.75)
    expected = 2 * math.pi * 15**2 * (1 + 2 * math.asin(eccentricity) / eccentricity)
    assert table["surface"] == pytest.approx([expected], rel=0.05)


def test_flat_objects_in_a_volume_have_hulls():
    labels = np.zeros((4, 6, 9), "u1")
    labels[0, 0, 0] = 1
    labels[1, 2, 1:8] = 2
    labels[3, 1:4, 2:7] = 3
    table = measured(labels, "solidity,feret,minor", (2, 1, 1))
    assert table["solidity"].tolist() == [1, 1, 1]
    assert table["feret"] == pytest.approx([2, 7, math.hypot(5, 2)])
    assert table["minor"].tolist() == [0, 0, 0]


def test_the_length_of_a_skeleton_cuts_no_corners(device):
    labels = np.zeros((5, 9, 9), "u1")
    labels[0, 0, :] = labels[0, :4, 8] = 1
    labels[0, range(2, 7), range(5, 0, -1)] = 2
    labels[range(1, 5), range(4), range(7, 3, -1)] = 3
    labels[4, 8, 8] = 4
    found = measured(labels, "length", (5, 3, 4), device.put)["length"]
    assert found == pytest.approx([8 * 4 + 3 * 3, 4 * 5, 3 * math.sqrt(50), 0])
    assert measured(labels[0], "length", (3, 4), device.put)["length"] == pytest.approx([41, 20])


@pytest.mark.parametrize(("shape", "ops"), [((40, 50), FLAT), ((9, 14, 17), SOLID)])
@pytest.mark.parametrize("line", ["x.npy --by labels.npy", "labels.npy --of x.npy"])
@pytest.mark.parametrize("more", ["size,centroid,bbox", "mean,size,centroid,bbox"])
def test_blocks_change_no_digit(device, here, shape, ops, line, more):
    labels = touching(shape)
    np.save("labels.npy", labels)
    np.save("x.npy", labels + 1)
    with small_blocks(40):
        ok(f"reduce {line} -o t.csv --op {more},{ops} --device {device.name} --strict")
    plain = voxwave.reduce(labels + 1, more, by=labels).data
    expected = np.hstack([plain, measured(labels, ops).data[:, 1:]])
    rows = np.loadtxt("t.csv", delimiter=",", skiprows=1, usecols=range(expected.shape[1]))
    np.testing.assert_array_equal(rows, expected)


def test_planes_and_channels_are_measured_apart(here):
    labels = touching((3, 20, 30))
    voxwave.write("labels.tif", Array(labels, "ZYX"))
    voxwave.write("x.tif", Array(np.ones((3, 2, 20, 30), "u1"), "ZCYX"))
    with small_blocks(30):
        ok("reduce x.tif -o t.csv --by labels.tif --axes yx --op perimeter,feret")
    planes = [measured(plane, "perimeter,feret").data for plane in labels for _ in range(2)]
    rows = np.loadtxt("t.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4))
    np.testing.assert_array_equal(rows, np.vstack(planes))


def test_a_stack_of_one_plane_is_an_image():
    labels = touching((20, 30))
    table = measured(labels[None], f"centroid,{FLAT}")
    np.testing.assert_array_equal(table["centroid_y"], measured(labels, "centroid")["centroid_y"])
    np.testing.assert_array_equal(table.data[:, 4:], measured(labels, FLAT).data[:, 1:])


@pytest.mark.parametrize(
    ("ops", "unit"), [(f"size,{SOLID}", "um^3"), (SOLID, "um^2"), ("feret,solidity", "um")]
)
def test_a_batch_comes_to_one_unit(here, ops, unit):
    labels = ball(4, (1, 1, 1)).astype("u1")
    for name, step in ("a", "0.5um"), ("b", "500nm"):
        voxwave.write(f"in/{name}.tif", Array(labels, "ZYX", dict.fromkeys("zyx", step)))
    ok(f"reduce in -o t.csv --of input --op {ops}")
    first, second = (line.split(",") for line in (here / "t.csv").read_text().splitlines()[1:])
    assert first[-1] == second[-1] == unit
    np.testing.assert_allclose(np.double(second[1:-1]), np.double(first[1:-1]), rtol=1e-12)


@pytest.mark.gpu
@pytest.mark.huge
def test_indices_beyond_32_bits():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 32 * 2**30:
        pytest.skip("needs 32 GiB of GPU memory")
    small = np.pad(ball(6, (1, 1, 1)), 1).astype("u1")
    labels = cupy.zeros((1300, 1300, 1300), np.uint8)
    labels[tuple(slice(-n, None) for n in small.shape)] = cupy.asarray(small)
    found = voxwave.reduce(labels, SOLID, by=labels)
    np.testing.assert_array_equal(found.data, measured(small, SOLID).data)
    del labels
    cupy.get_default_memory_pool().free_all_blocks()


def test_what_cannot_be_measured_is_refused(here):
    voxwave.write("stack.tif", Array(np.ones((3, 4, 5), "u1"), "ZYX", {"y": "1um", "x": "1um"}))
    np.save("halves.npy", np.full((4, 5), 0.5))
    line = "reduce stack.tif -o t.csv --of input --op"
    assert "ask for surface" in refused(f"{line} perimeter")
    assert "ask for perimeter" in refused(f"{line} surface --axes yx")
    assert "2 or 3 axes" in refused(f"{line} feret --axes x")
    assert "z=unknown" in refused(f"{line} sphericity")
    ok(f"{line} sphericity --spacing z=2um")
    assert "whole numbers" in refused("reduce halves.npy -o u.csv --of input --op major")
    assert "--by" in refused("reduce stack.tif -o u.csv --op feret", 2)
    message = refused(f"{line} roundness", 2)
    assert all(name in message for name in (*SHAPE_MEASURES, "mean", "centroid"))

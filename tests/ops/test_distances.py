"""morph's distance, expand, ring and skeleton, against SciPy and scikit-image."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from skimage.measure import euler_number

import voxwave
from engine_runs import run, small_blocks
from support import CPU, ok
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.engine.run.passes import FilePasses
from voxwave.ops.morph.step import Morph
from voxwave.ops.shared.distance import gpu as distance_on_gpu

GDAL_NODATA = 42113
SMALL = arrays("u1", array_shapes(max_dims=3, max_side=7), elements=st.integers(0, 2))


def step(op, **options):
    defaults = {"size": None, "axes": None, "shape": "box", "mode": "reflect", "cval": 0}
    return Morph(op=op, **defaults | options)


def blobs(shape, dtype="u1", background=0.3, sigma=3):
    """Two labels, which touch."""
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), sigma)
    return np.digitize(smooth, np.quantile(smooth, [background, (1 + background) / 2])).astype(
        dtype
    )


def names(x):
    return np.unique(x[x != 0])


def distances(x, spacing=None):
    result = np.zeros(x.shape)
    for name in names(x):
        result += (
            np.inf if (x == name).all() else ndimage.distance_transform_edt(x == name, spacing)
        )
    return result.astype("f4")


def expansion(x, distance, spacing=None):
    result, least = np.zeros_like(x), np.full(x.shape, distance + 1e-6)
    for name in names(x):
        way = ndimage.distance_transform_edt(x != name, spacing)
        result[way < least - 1e-9] = name
        least = np.minimum(least, way)
    return result


def topology(mask):
    """The numbers of pieces and of parts of the background, and Euler's number."""
    mask = np.pad(np.atleast_2d(mask), 1)
    pieces = ndimage.label(mask, np.ones((3,) * mask.ndim))[1]
    return pieces, ndimage.label(~mask)[1], euler_number(mask, mask.ndim)


@pytest.mark.parametrize("dtype", ["?", "u1"])
@pytest.mark.parametrize(("shape", "sigma"), [((9, 21, 70), 3), ((3, 3500), 400), ((40, 1), 2)])
def test_distance(device, dtype, shape, sigma):
    x = blobs(shape, dtype, sigma=sigma)
    result = device.run(voxwave.morph, x, "distance")
    np.testing.assert_array_equal(result, distances(x), strict=True)


def test_distance_with_a_spacing_has_the_same_bits_on_both_devices(device):
    x, options = blobs((9, 30, 41)), {"layout": "ZYX", "spacing": "z=0.7um,y=130nm,x=0.11um"}
    result = device.run(voxwave.morph, x, "distance", **options)
    np.testing.assert_allclose(result, distances(x, (0.7, 0.13, 0.11)), rtol=3e-7)
    np.testing.assert_array_equal(result, voxwave.morph(x, "distance", **options))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["?", "u1"])
@pytest.mark.parametrize("axes", ["zyx", "zy"])
@pytest.mark.parametrize("reach", [0, 4])
def test_lines_with_far_edges_have_the_same_bits(monkeypatch, dtype, axes, reach):
    import cupy

    monkeypatch.setattr(distance_on_gpu, "_REACHES", (reach, reach))
    monkeypatch.setattr(distance_on_gpu, "_PROBES_APART", 32)
    monkeypatch.setattr(distance_on_gpu, "_FEWEST_PROBED", 0)
    x = blobs((29, 50, 41), dtype, background=0.03)
    options = {"layout": "ZYX", "spacing": "z=0.17um,y=130nm,x=0.11um", "axes": axes}
    result = voxwave.morph(cupy.asarray(x), "distance", **options).get()
    np.testing.assert_array_equal(result, voxwave.morph(x, "distance", **options))


def test_distance_of_floats_along_chosen_axes(device):
    x = np.array([[0.5, 1], [2, 1], [np.nan, 1], [3, 1]], "f4")
    result = device.run(voxwave.morph, x, "distance", axes=0)
    assert result.T.tolist() == [[2, 1, 0, 1], [np.inf] * 4]


@pytest.mark.parametrize("dtype", ["?", "u1"])
def test_distance_beyond_memory(device, here, dtype):
    x = blobs((60, 90, 70), dtype)
    np.testing.assert_array_equal(run(x, [step("distance")], device, memory=2**21)[0], distances(x))


@pytest.mark.parametrize("dtype", ["?", "u1"])
@pytest.mark.parametrize("distance", [0, 2.5, 5, 1000])
def test_expand_and_ring(device, here, dtype, distance):
    x = blobs((9, 21, 70), dtype, background=0.97, sigma=1)
    expected = expansion(x, distance)
    result = device.run(voxwave.morph, x, "expand", distance=distance)
    np.testing.assert_array_equal(result, expected, strict=True)
    ring, _ = run(x, [step("ring", distance=distance)], device, (4, 9, 30))
    np.testing.assert_array_equal(ring, expected * (x == 0), strict=True)


def test_the_rings_of_new_labels_are_written_as_narrow_as_those(here):
    x = blobs((30, 41), "?", background=0.9)
    np.save("x.npy", x)
    ok("chain x.npy -o rings.npy --do label --do 'morph --op ring --distance 2' --do 'save b.npy'")
    expected = expansion(ndimage.label(x)[0].astype("u2"), 2) * ~x
    for name in "rings.npy", "b.npy":
        np.testing.assert_array_equal(np.load(name), expected, strict=True)


def test_expand_by_a_length(device):
    x = blobs((9, 30, 41), background=0.99, sigma=1)
    options = {"distance": "600nm", "layout": "ZYX", "spacing": "z=0.3um,y=0.1um,x=0.1um"}
    result = device.run(voxwave.morph, x, "expand", **options)
    np.testing.assert_array_equal(result, expansion(x, 0.6, (0.3, 0.1, 0.1)))


def test_expand_takes_nan_as_background(device):
    x = np.array([np.nan, np.nan, -2, 0, 1.5, 0, 0], "f4")
    assert device.run(voxwave.morph, x, "expand", distance=1).tolist() == [
        0,
        -2,
        -2,
        -2,
        1.5,
        1.5,
        0,
    ]


@pytest.mark.parametrize(
    ("dtype", "marker", "before"),
    [("u1", 0, ""), ("u1", 255, "--do 'save copy.npy'"), ("i4", -1, "--do 'convert --dtype same'")],
)
def test_labels_with_missing_samples_stay_apart(device, here, dtype, marker, before):
    x = blobs((20, 31), dtype)
    marked = np.where(x, x, marker).astype(dtype)
    tifffile.imwrite("x.tif", marked, extratags=[(GDAL_NODATA, "s", 0, str(marker))])
    ok(f"chain x.tif -o d.npy {before} --do 'morph --op distance' --device {device.name}")
    np.testing.assert_array_equal(np.load("d.npy"), distances(x))
    labels = voxwave.read("x.tif")
    grown = voxwave.morph(labels, "expand", distance=2).data
    np.testing.assert_array_equal(grown, expansion(x, 2), strict=True)
    # What is computed from them is no longer whole numbers, and so is one mask.
    for computed in labels / 4, voxwave.calc(labels, "x / 4"):
        np.testing.assert_array_equal(voxwave.morph(computed, "distance").data, distances(x != 0))


@pytest.mark.parametrize("shape", [(61, 90), (15, 22, 31)])
def test_a_skeleton_is_thin_and_keeps_each_labels_topology(device, shape):
    x = blobs(shape, background=0.6, sigma=2)
    result = device.run(voxwave.morph, x, "skeleton")
    np.testing.assert_array_equal(result, voxwave.morph(x, "skeleton"), strict=True)
    assert ((result == x) | (result == 0)).all()
    for name in names(x):
        own = result == name
        assert topology(own) == topology(x == name)
        padded = np.pad(own, 1)
        for place in np.argwhere(own)[::5]:
            around = padded[tuple(slice(start, start + 3) for start in place)].copy()
            before = topology(around)
            around[(1,) * x.ndim] = False
            assert around.sum() <= 1 or topology(around) != before


@pytest.mark.parametrize("across", [(7,), (7, 7), (4, 6)])
def test_the_skeleton_of_a_bar_is_its_axis(device, across):
    bar = np.pad(np.ones((*across, 40), bool), 2)
    *others, along = np.nonzero(device.run(voxwave.morph, bar, "skeleton"))
    assert 32 <= len(along) == len(set(along))
    for places, width in zip(others, across, strict=True):
        assert np.abs(places - (width + 3) / 2).max() <= 0.5


@pytest.mark.parametrize("shape", [(75, 101), (61, 9, 11), (9, 11, 121)])
def test_a_skeleton_in_parts_equals_one_of_the_whole(device, here, monkeypatch, shape):
    x = blobs(shape, sigma=2)
    monkeypatch.setattr(FilePasses, "block", lambda *_: None)
    with small_blocks(4) as numbers:
        result, _ = run(x, [step("skeleton")], device)
    assert len(numbers) > 3
    np.testing.assert_array_equal(result, voxwave.morph(x, "skeleton"), strict=True)


def test_a_skeleton_of_each_plane(device):
    x = blobs((20, 3, 31))
    planes = [voxwave.morph(x[:, n], "skeleton") for n in range(3)]
    result = device.run(voxwave.morph, x, "skeleton", axes=(0, 2))
    np.testing.assert_array_equal(result, np.stack(planes, 1))


@settings(max_examples=60, deadline=None)
@given(SMALL, st.sampled_from([1, 1.5, 3]))
def test_any_small_labels(x, distance):
    np.testing.assert_array_equal(CPU.run(voxwave.morph, x, "distance"), distances(x))
    grown = CPU.run(voxwave.morph, x, "expand", distance=distance)
    np.testing.assert_array_equal(grown, expansion(x, distance))
    thin = CPU.run(voxwave.morph, x, "skeleton")
    for name in names(x):
        assert topology(thin == name) == topology(x == name)


@pytest.mark.parametrize(
    ("op", "options", "message"),
    [
        ("expand", {}, "needs --distance"),
        ("expand", {"distance": -1}, "not negative"),
        ("ring", {"distance": "2um"}, "--spacing"),
        ("open", {}, "needs --size"),
        ("open", {"size": 3, "distance": 1}, "for expand and ring"),
        ("skeleton", {"mode": "wrap"}, "has no window"),
        ("skeleton", {}, "at most 3 axes"),
        ("distance", {"layout": "TZYX", "spacing": "y=1um,x=1um"}, "--spacing z=1um"),
        ("distance", {"layout": "TZYX", "spacing": "t=1s,x=1um", "axes": "tx"}, "no distance"),
    ],
)
def test_refusals(op, options, message):
    with pytest.raises((ParameterError, ShapeError), match=message):
        voxwave.morph(np.ones((2, 2, 2, 2), bool), op, **options)


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize(("op", "distance"), [("distance", None), ("ring", 2), ("skeleton", None)])
def test_indices_beyond_32_bits(op, distance):
    import cupy

    if cupy.cuda.Device().mem_info[0] < 40 * 2**30:
        pytest.skip("needs 40 GiB of GPU memory")
    corner = np.pad(blobs((14, 14, 14)), 3)
    x = cupy.zeros((1300, 1300, 1300), np.uint8)
    x[-20:, -20:, -20:] = cupy.asarray(corner)
    result = voxwave.morph(x, op, distance=distance)[-20:, -20:, -20:].get()
    np.testing.assert_array_equal(result, voxwave.morph(corner, op, distance=distance))
    del x
    cupy.get_default_memory_pool().free_all_blocks()

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import filters

import voxwave
from support import command_here

PEERS = {name: getattr(filters, f"threshold_{name}") for name in ("otsu", "li", "triangle")}


def cells(seed=0):
    """Three channels: a few bright objects, many of them, and dark ones on a bright ground."""
    random = np.random.default_rng(seed)
    shape = (3, 40, 50)
    is_object = random.random(shape) < np.reshape([0.05, 0.3, 0.9], (3, 1, 1))
    return random.normal(60, 9, shape) + is_object * random.uniform(30, 120, shape)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4", "f8"])
@pytest.mark.parametrize("name", PEERS)
def test_each_is_that_of_scikit_image(device, name, dtype):
    x = (cells() - (100 if dtype[0] in "if" else 0)).astype(dtype)
    expected = np.array([PEERS[name](one) for one in x])
    found = voxwave.reduce(device.put(x), name, layout="CYX")
    np.testing.assert_allclose(device.get(found), expected, atol=1e-4)
    masks = voxwave.calc(device.put(x), f"x > {name}(x)", layout="CYX")
    np.testing.assert_array_equal(device.get(masks), x > expected[:, None, None])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(-40, 40), min_size=1, max_size=60), st.sampled_from(list(PEERS)))
def test_on_any_integers(values, name):
    x = np.array(values)
    assert voxwave.reduce(x, name) == pytest.approx(PEERS[name](x))


@pytest.mark.parametrize("seed", range(5))
def test_li_stops_where_scikit_image_does(device, seed):
    x = cells(seed)[seed % 3]
    for values in np.rint(x), np.rint(x) / 255, (x * 5000).astype("i4"):
        found = device.get(voxwave.reduce(device.put(values), "li"))
        assert found == pytest.approx(filters.threshold_li(values), rel=1e-7)


@pytest.mark.parametrize("name", PEERS)
def test_missing_values_are_left_out_and_a_flat_image_gives_its_value(device, name):
    x = cells()
    x[0, 0, :3] = np.nan, np.inf, -np.inf
    x[1] = 7
    x[2] = np.nan
    found = voxwave.reduce(device.put(x), name, layout="CYX", nan="ignore")
    expected = PEERS[name](x[0][np.isfinite(x[0])]), 7, np.nan
    np.testing.assert_allclose(device.get(found), expected)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_table_logs_them_whatever_the_blocks(device, here, dtype):
    x = np.tile(cells(), (1, 20, 20)).astype(dtype)
    voxwave.write("x.tif", voxwave.Array(x, "CYX"))
    options = f"--op li,mean,otsu,median,triangle --memory 4M --device {device.name}"
    command_here(f"reduce x.tif -o t.csv {options}")
    table = np.genfromtxt(Path("t.csv"), delimiter=",", names=True)
    for name, peer in (PEERS | {"mean": np.mean, "median": np.median}).items():
        np.testing.assert_allclose(table[name], [peer(one[:40, :50]) for one in x], rtol=1e-5)


@pytest.mark.parametrize("options", [{"bin": 2}, {"by": np.ones((4, 4), int)}])
def test_objects_and_bins_have_none(options):
    with pytest.raises(voxwave.ParameterError, match="thresholds of whole axes"):
        voxwave.reduce(np.ones((4, 4)), "mean,li", **options)

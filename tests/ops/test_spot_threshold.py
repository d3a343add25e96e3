"""The automatic threshold, on images that a camera could have taken."""

import numpy as np
import pytest
from scipy import ndimage

import voxwave
from engine_runs import run
from planted import errors, normal, planted, positions, scattered
from simulated import KINDS, scene, score
from support import case, corpus
from voxwave.ops.spots.step import FindSpots


def found(device, x, sigma, **options):
    return positions(voxwave.spots(device.put(np.asarray(x)), sigma, **options))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "edges"])
@pytest.mark.parametrize("axes", [2, 3])
def test_nine_in_ten_are_found_and_nine_in_ten_are_true(device, kind, axes):
    scenes = [scene(kind, seed, axes) for seed in (100, 101)]
    scores = [score(found(device, x, sigma), centres, sigma) for x, sigma, centres in scenes]
    assert (np.mean(scores, axis=0) >= 0.9).all()


@pytest.mark.parametrize("dark", [False, True])
@pytest.mark.parametrize("blur", [0, 2])
def test_the_rim_of_a_bright_disc_holds_no_spots(device, dark, blur):
    y, x = np.ogrid[-100:100, -100:100]
    light = 20 + ndimage.gaussian_filter(1000.0 * (np.hypot(y, x) < 60), blur)
    image = np.random.default_rng(0).poisson(light).astype("u2")
    assert len(found(device, image, 1.5, dark=dark)) == 0


def test_a_spot_on_a_fibre_is_found_and_the_fibre_is_not(device):
    y, x = np.ogrid[:120, :120]
    fibre = 300 * np.exp(-(((y - 60 - 0.2 * (x - 60)) / 1.5) ** 2) / 2)
    image = 50 + fibre + planted((120, 120), [(60, 60)], 1.5, 300) + 5 * normal((120, 120))
    assert found(device, image, 1.5) == pytest.approx(np.array([[60, 60]]), abs=0.3)


def test_a_dim_spot_beside_a_bright_one_stays(device):
    centres = [(40, 30), (40, 39), (40, 75)]
    image = planted((80, 100), centres, 1.5, [2000, 200, 20]) + normal((80, 100))
    spots = found(device, image, 1.5)
    assert len(spots) == 3 and errors(spots, centres).max() < 0.3


@pytest.mark.parametrize("height", [100, 1000, 10**5])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_field_that_is_all_spots_is_not_its_own_noise(device, height, sign):
    centres = scattered((140, 140), (7, 7))
    image = sign * (planted((140, 140), centres, 1.5, height) + 5 * normal((140, 140)))
    assert min(score(found(device, image, 1.5, dark=sign < 0), centres, 1.5)) >= 0.97


@pytest.mark.parametrize("kind", ["glowing", "dense", "edges"])
def test_the_blocks_change_nothing(here, device, kind):
    x, _, _ = scene(kind, 0)
    unset = dict.fromkeys(["max_sigma", "scales", "min_distance", "labels", "axes", "precision"])
    rows, _ = run(
        x, [FindSpots(sigma=0.9, threshold="auto", dark=False, **unset)], device, (50, 61)
    )
    np.testing.assert_array_equal(rows, voxwave.spots(device.put(x), 0.9).data)


@pytest.mark.parametrize(("name", "least"), [("glowing_cell", 0.9), ("dense_spots", 0.97)])
def test_the_spots_of_known_images(device, name, least):
    centres = np.loadtxt(case(f"{name}_truth.csv"), delimiter=",", skiprows=1)
    image = voxwave.read(case(f"{name}.tif"))
    assert min(score(found(device, image, 1.5), centres, 1.5)) >= least


@pytest.mark.parametrize("sigma", ["0.1um", "0.3um,0.07um,0.07um", "0.2um,0.05um,0.05um"])
def test_four_beads_are_four_spots(device, sigma):
    stack = voxwave.read(corpus("tiff/Bead_Image1_crop.tif"))
    assert (
        len(voxwave.spots(voxwave.Array(device.put(stack.data), "ZYX", stack.spacing), sigma)) == 4
    )

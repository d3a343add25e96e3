"""align, where something stays in place or changes while the scene moves."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import voxwave
from movies import crops, drift, dust, found, lit, misplaced, rms, scene
from planted import planted
from support import noise


def test_hot_pixels_do_not_hold_a_frame_in_place():
    truth = drift(4, 10)
    x = crops(scene((130, 130)), truth, 12)
    x[:, [10, 50, 90], [33, 100, 70]] = 3000
    assert rms(voxwave.align(x, shifts=True)[1].data[:, 1:3] - truth) < 0.25


@pytest.mark.parametrize("to", ["first", "mean"])
@pytest.mark.parametrize("still", ["bar", "border", "pixels", "columns"])
def test_what_stays_in_place_does_not_pull(device, still, to):
    truth = drift(4, 4)
    x = crops(scene((170, 170)), truth, 5) + np.float32(200)
    if still == "bar":
        x[:, 130:136, 20:80] = 2000
    elif still == "border":
        x[:, :30] = x[:, :, :30] = 0
    else:
        x += np.random.default_rng(3).normal(0, 20, x.shape[1 + (still == "columns") :])
    shifts = found(device, x, to=to)[1]
    assert rms(shifts - shifts[0] - truth) < 0.1


def test_many_hot_pixels_cost_no_precision():
    random = np.random.default_rng(0)
    scene = ndimage.gaussian_filter(random.random((160, 160)), 4)
    scene = 20 + 200 * (scene - scene.min()) / np.ptp(scene)
    drift = np.array([[0, 0], [1.3, -0.6], [-2.4, 0.7], [0.6, 3.2]])
    movie = random.poisson([ndimage.shift(scene, one)[16:-16, 16:-16] for one in drift])
    movie[:, *random.integers(0, 128, (2, 30))] = random.integers(1000, 9000, 30)
    _, table = voxwave.align(movie.astype("u2"), layout="TYX", shifts=True)
    np.testing.assert_allclose(np.c_[table["shift_y"], table["shift_x"]], -drift, atol=0.1)


@pytest.mark.parametrize(
    ("to", "count", "most"), [("first", 2, 6), ("first", 4, 1.5), ("mean", 4, 6), ("file", 2, 6)]
)
def test_dust_does_not_pull(device, to, count, most):
    truth = drift(count, most)
    x = lit(truth, dust(), ground=900)
    shifts = found(device, x, to=device.put(x[0]) if to == "file" else to)[1]
    assert rms(shifts - shifts[0] - truth) < 0.06


def test_dust_on_volumes():
    truth = drift(3, [1, 4, 4], 3)
    x = crops(scene((14, 110, 110), sigma=1.5) + 500, truth, (2, 5, 5))
    x = x * (1 - planted((100, 100), [(20, 30), (70, 60), (40, 80)], 2.5, 0.6))
    assert rms(voxwave.align(x, layout="TZYX", shifts=True)[1].data[:, 1:4] - truth) < 0.06


def test_uneven_light_does_not_pull_a_soft_scene(device):
    truth = drift(4, 8)
    y, x = np.ogrid[-1:1:128j, -1:1:128j]
    glow = 1500 * np.exp(-((y - 0.3) ** 2 + (x + 0.2) ** 2) / 0.15)
    frames = lit(truth, 5 * np.exp(-(y * y + x * x)), glow, sigma=8)
    assert rms(found(device, frames)[1] - truth) < 0.07


def test_stripes_do_not_pull_a_soft_scene(device):
    truth = drift(4, 4)
    stripes = np.random.default_rng(3).normal(500, 60, (2, 128))
    x = lit(truth, 2, stripes[0] + stripes[1, :, None], sigma=6)
    assert rms(found(device, x)[1] - truth) < 0.07


@pytest.mark.parametrize("most", [0, 0.2])
def test_a_cell_that_crawls_is_no_drift(most):
    truth = drift(4, most)
    cell = [planted((128, 128), [(40 + 2 * t, 60 - t)], 2, 150) for t in range(4)]
    table = voxwave.align(lit(truth, glow=np.array(cell)), shifts=True)[1]
    assert rms(table.data[:, 1:3] - truth) < 0.05 and not table["flagged"].any()


@pytest.mark.filterwarnings("ignore:.*only roughly")
@pytest.mark.parametrize("to", ["first", "mean", "previous"])
@pytest.mark.parametrize("most", [0, 6])
def test_a_flash_that_pulls_one_frame_flags_it(device, most, to):
    truth = drift(14, most)
    flashes = np.zeros((14, 128, 128))
    flashes[4] = planted((128, 128), 128 * noise((8, 2), "float64", seed=6), 4, 1200)
    _, shifts, table = found(device, lit(truth, glow=flashes), to=to)
    off = abs(shifts - shifts[0] - truth).max(1)
    assert table["flagged"][4]
    assert np.delete(off, 4).max() < 0.15
    assert not most or np.count_nonzero(table["flagged"]) == 1


@pytest.mark.filterwarnings("ignore:.*only roughly")
def test_the_small_pulls_of_a_crawling_cell_do_not_add_up():
    cell = [planted((128, 128), [(40 + 0.3 * t, 60)], 4, 250) for t in range(30)]
    table = voxwave.align(lit(drift(30, 0), glow=np.array(cell)), to="previous", shifts=True)[1]
    assert (misplaced(table, 0) <= np.maximum(0.1, 2 * table["error"])).all()


def test_cells_that_only_brighten_raise_no_doubt():
    movie = voxwave.read(Path(__file__).parents[2] / "sample_data/movies/calcium.tif")
    table = voxwave.align(movie, shifts=True)[1]
    assert rms([table["shift_y"], table["shift_x"]]) < 0.05 and not table["flagged"].any()


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize("seed", [4, 5])
def test_the_seams_of_a_thin_mean_do_not_pull_unnoticed(count, seed):
    random = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(random.normal(size=(6, 60, 60)), 2, mode="wrap")
    starts = random.integers(0, 7, (count, 2))
    masks = [field[:, y : y + 48, x : x + 48] > field.std() / 2 for y, x in starts]
    # Each frame numbers its objects anew, so the mean differs from all of them.
    x = np.array([ndimage.label(mask)[0] for mask in masks], "float32")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", voxwave.VoxwaveWarning)
        table = voxwave.align(x, layout="TZYX", to="mean", shifts=True)[1]
    assert ((abs(table["shift_z"]) < 0.3) | (table["flagged"] > 0)).all()


@pytest.mark.parametrize("sigma", [1.5, 2.5])
def test_errors_tell_the_scatter_of_smoothed_frames(sigma):
    truth = drift(12, 5)
    frames = ndimage.gaussian_filter(lit(truth, 0.15).astype("float32"), (0, sigma, sigma))
    table = voxwave.align(frames, shifts=True)[1]
    # Half of the variance is the reference's, which all frames share.
    scatter = 2**0.5 * rms((table.data[:, 1:3] - truth)[1:].std(0))
    assert 0.6 < scatter / rms(table["error"][1:]) < 1.5


@pytest.mark.parametrize("pattern", [0, 15])
def test_errors_do_not_add_up_where_the_scene_lasts(pattern):
    truth = np.outer(range(30), [0.15, -0.1])
    glow = np.random.default_rng(3).normal(100, pattern, (128, 128))
    x = lit(truth, 1 if pattern else 0.3, glow)
    table = voxwave.align(x, to="previous", shifts=True)[1]
    assert rms(table.data[:, 1:3] - truth) < 0.08 and not table["flagged"].any()


def test_a_glow_that_drowns_the_scene_is_flagged():
    y, x = np.ogrid[-1:1:128j, -1:1:128j]
    glow = 6000 * np.exp(-((y - 0.3) ** 2 + (x + 0.2) ** 2) / 0.15)
    with pytest.warns(voxwave.VoxwaveWarning, match="3 of 4 frames"):
        voxwave.align(lit(drift(4, 8), 5 * np.exp(-(y * y + x * x)), glow, sigma=8))


def dusty(image, truth):
    """Return frames of a faint image of 148² on a bright ground, behind dust."""
    frames = [ndimage.shift(image, -one, mode="nearest")[10:-10, 10:-10] for one in truth]
    return np.random.default_rng(1).poisson((1000 + np.array(frames)) * dust()).astype("uint16")


@pytest.mark.parametrize("to", ["first", "mean"])
@pytest.mark.parametrize(("faint", "most"), [("cell", 0.5), ("texture", 3)])
def test_a_faint_motion_between_specks_is_flagged(faint, most, to):
    if faint == "cell":
        image = planted((148, 148), [(70, 80)], 5, 250)
    else:  # it has a sixth of the noise's size
        image = 35 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(148, 148)), 2)
    truth = drift(8, most)
    with pytest.warns(voxwave.VoxwaveWarning, match="only roughly"):
        table = voxwave.align(dusty(image, truth), to=to, shifts=True)[1]
    assert table["flagged"][1:].all()
    table = voxwave.align(dusty(image, 0 * truth), to=to, shifts=True)[1]
    assert rms(misplaced(table, 0)) < 0.1 and not table["flagged"].any()


def test_dark_specks_may_be_the_scene():
    truth = drift(8, 0.5)
    table = voxwave.align(crops(1000 - scene((140, 140)), truth, 6), shifts=True)[1]
    assert rms(misplaced(table, truth)) < 0.1 and not table["flagged"].any()


def test_no_frame_is_moved_by_a_guess():
    x = lit(drift(12, 0), 0.03, 20, sigma=7)
    with pytest.warns(voxwave.VoxwaveWarning, match="could not be matched"):
        table = voxwave.align(x, shifts=True)[1]
    assert misplaced(table, 0).max() < 1


def test_a_channel_that_fades_raises_no_doubt():
    cells = voxwave.read(Path(__file__).parents[2] / "sample_data/cells.ome.tif")
    table = voxwave.align(cells, shifts=True)[1]
    assert rms([table["shift_y"], table["shift_x"]]) < 0.05 and not table["flagged"].any()


@pytest.mark.filterwarnings("ignore:.*only roughly")
def test_errors_hold_for_a_soft_scene_under_vignetting(device):
    truth = drift(12, 1)
    y, x = np.ogrid[-1:1:128j, -1:1:128j]
    frames = lit(truth, 0.5 * np.exp(-(y * y + x * x) / 2), sigma=7, ground=800)
    _, shifts, table = found(device, frames)
    assert rms((shifts - truth)[1:]) < 1.3 * rms(table["error"][1:])


def cells(places, blur=0.8, heights=1, side=128):
    """Return the light of round cells, 10 samples wide."""
    y, x = np.ogrid[:side, :side]
    discs = [1 / (1 + np.exp((np.hypot(y - a, x - b) - 5) / blur)) for a, b in places]
    return 30 + 300 * np.tensordot(np.broadcast_to(heights, len(discs)), discs, 1)


def assert_right_or_flagged(frames, truth=0, **options):
    with warnings.catch_warnings(action="ignore", category=voxwave.VoxwaveWarning):
        table = voxwave.align(np.float32(frames), shifts=True, **options)[1]
    assert (misplaced(table, truth)[table["flagged"] == 0] < 0.2).all()
    return table


@pytest.mark.parametrize("to", ["first", "previous"])
def test_half_a_frame_is_not_laid_on_another_cell(to):
    image = cells([(60, 30), (80, 100), (25, 45)], heights=[1.5, 0.7, 1])
    x = np.float32(np.random.default_rng(0).poisson([image] * 6))
    x[3, :, :64] = np.nan
    assert misplaced(assert_right_or_flagged(x, to=to), 0).max() < 0.3


@pytest.mark.parametrize("to", ["first", "previous"])
def test_a_jolt_of_the_stage_is_followed(to):
    truth = np.zeros((6, 2))
    truth[3] = 14, -11.5
    table = voxwave.align(crops(scene((160, 160)), truth, 16), to=to, shifts=True)[1]
    assert misplaced(table, truth).max() < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_still_cells_are_not_taken_for_dust(seed):
    places = 10 + 108 * noise((4, 2), "float64", seed=seed)
    frames = [cells(places + np.outer([1, 0, 0, 0], [0.25 * t, 0])) for t in range(12)]
    table = assert_right_or_flagged(np.random.default_rng(0).poisson(frames))
    assert misplaced(table, 0).max() < 1.5


@pytest.mark.parametrize("change", ["focus", "bleaching"])
def test_a_scene_that_changes_all_over(change):
    places, rates = 128 * noise((25, 2), "float64"), 2 * noise((25,), "float64", seed=1)
    truth = drift(6, 4)
    frames = [
        cells(
            places - shift,
            *((0.8 + 1.5 * t, 1) if change == "focus" else (0.8, np.exp(-rates * t))),
        )
        for shift, t in zip(truth, np.linspace(0, 1, 6), strict=True)
    ]
    assert_right_or_flagged(np.random.default_rng(0).poisson(frames), truth)


@pytest.mark.filterwarnings("ignore:.*only roughly")
@pytest.mark.parametrize("width", [10, 25])
def test_a_jolt_of_a_soft_scene_is_followed(width):
    frames = [100 + planted((200, 200), [(100, 95 + shift)], width, 3000) for shift in (0, 10)]
    table = voxwave.align(np.random.default_rng(0).poisson(frames), shifts=True)[1]
    assert table["shift_x"][1] == pytest.approx(-10, abs=0.5)


@pytest.mark.parametrize("shape", [(400,), (3, 200), (12, 20, 20)])
def test_a_small_frame_that_fits_badly_is_flagged(shape):
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 2)
    x = image / image.std() + np.random.default_rng(1).normal(0, 0.02, (6, *shape))
    x[3] += planted(shape, [np.array(shape) / 2], 3, 4)
    with pytest.warns(voxwave.VoxwaveWarning, match="1 of 6 frames"):
        table = voxwave.align(np.float32(x), layout="T" + "ZYX"[-len(shape) :], shifts=True)[1]
    assert np.flatnonzero(table["flagged"]).tolist() == [3]

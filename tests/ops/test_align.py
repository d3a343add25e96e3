"""align, on crops of one scene at known places."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import ndimage

import voxwave
from engine_runs import small_blocks
from planted import planted
from support import corpus, noise, ok, refused
from voxwave import Array


def scene(shape, seed=0, sigma=2.5):
    """Blobs on a dim ground, which are not periodic in any crop."""
    blobs = ndimage.gaussian_filter((noise(shape, seed=seed) < 0.004) * 1.0, sigma)
    return 20 + 300 * blobs / blobs.max()


def crops(image, shifts, margin):
    """Return noisy frames that these shifts lay on the middle of the image."""
    inner = tuple(slice(n, -n) for n in np.broadcast_to(margin, image.ndim))
    frames = [ndimage.shift(image, np.negative(one), mode="nearest")[inner] for one in shifts]
    return np.random.default_rng(1).poisson(np.clip(frames, 0, None)).astype("uint16")


def drift(count, most, rank=2):
    shifts = (2 * noise((count, rank), "float64", seed=2) - 1) * most
    shifts[0] = 0
    return shifts


def found(device, x, **options):
    result, table = voxwave.align(device.put(x), shifts=True, **options)
    shifts = np.column_stack([table[name] for name in table.names if name.startswith("shift")])
    return device.get(result), shifts, table


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize("to", ["first", "previous", "mean"])
def test_shifts_are_found_and_applied(device, to):
    truth = drift(5, 12)
    x = crops(scene((130, 330)), truth, 15)
    result, shifts, table = found(device, x, to=to)
    assert rms(shifts - (truth - truth.mean(0) if to == "mean" else truth)) < 0.05
    assert not table["flagged"].any() and table["quality"].min() > 0.8
    expected = [
        ndimage.shift(frame.astype(float), one, order=1, cval=np.nan)
        for frame, one in zip(x, shifts, strict=True)
    ]
    np.testing.assert_allclose(result, expected, atol=1e-3)


def test_volumes(device):
    truth = drift(3, [2, 5, 5], 3)
    x = crops(scene((20, 60, 70), sigma=1.5), truth, (3, 6, 6))
    assert rms(found(device, x)[1] - truth) < 0.05


@settings(max_examples=5)
@example(0, 0, 0.25)
@given(st.floats(-30, 30), st.floats(-30, 30), st.floats(0.2, 5))
def test_any_shift_under_uneven_light(y, x, gain):
    frames = crops(scene((160, 170)), [(0, 0), (y, x)], 32).astype(float)
    frames[1] *= gain
    frames += 3 * np.arange(frames.shape[2]) + 1000
    table = voxwave.align(frames, shifts=True)[1]
    np.testing.assert_allclose([table["shift_y"][1], table["shift_x"][1]], [y, x], atol=0.15)


@pytest.mark.parametrize("to", ["first", "previous", "mean"])
def test_frames_that_match_nothing_take_their_neighbours_shift(device, to):
    truth = np.outer(range(9), [0.7, -1.1])
    x = crops(scene((120, 130)), truth, 12).astype("float32")
    x[2] = 7
    x[4] = np.random.default_rng(0).poisson(50, x.shape[1:])
    x[6] = crops(scene((120, 130), seed=5), [0], 12)[0]
    x[7, 20:50, 30:60] = np.nan
    with pytest.warns(voxwave.VoxwaveWarning, match=r"3 of 9 frames .*t?=2,4,6"):
        _, shifts, table = found(device, x, to=to)
    assert np.flatnonzero(table["flagged"]).tolist() == [2, 4, 6]
    assert rms(shifts - shifts[0] - truth) < 0.07


def test_large_soft_shapes_under_noise(device):
    truth = drift(4, 10)
    ground = ndimage.gaussian_filter((noise((150, 150)) < 0.002) * 1.0, 7)
    x = crops(10 + 150 * ground / ground.max(), truth, 11)
    assert rms(found(device, x)[1] - truth) < 0.1


def test_a_few_beads_on_noise():
    beads = np.array([(130, 40), (280, 290), (100, 322), (250, 150)])
    frames = [300 + planted((300, 400), beads - [0, shift], 1.5, 250) for shift in (0, 2.4, 9)]
    table = voxwave.align(np.random.default_rng(0).poisson(frames), shifts=True)[1]
    np.testing.assert_allclose(table["shift_x"], [0, 2.4, 9], atol=0.25)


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


def test_no_frame_matches_its_own_share_of_the_mean():
    far = crops(scene((200, 200)), np.outer([-1, 0, 1], [30, 0]), 35)
    for x in far, np.random.default_rng(0).poisson(20, (5, 64, 64)):
        with pytest.warns(voxwave.VoxwaveWarning, match=f"{len(x)} of {len(x)} frames"):
            voxwave.align(x, to="mean", max_shift=20)


def test_one_image_is_laid_on_another(here):
    for name, image in zip("ab", crops(scene((320, 320)), [(0, 0), (2.5, -4)], 8), strict=True):
        voxwave.write(f"{name}.tif", Array(image, "YX"))
    ok("align b.tif -o out.tif --to a.tif --shifts s.csv --preview p.png --strict")
    row = np.genfromtxt("s.csv", delimiter=",", names=True)
    np.testing.assert_allclose([row["shift_y"], row["shift_x"]], [2.5, -4], atol=0.05)
    ok("affine b.tif -o again.tif --shifts s.csv")
    np.testing.assert_array_equal(voxwave.read("out.tif").data, voxwave.read("again.tif").data)
    assert "binned by 2" in ok("align b.tif -o small.tif --to a.tif --memory 5M --device cpu")


def test_a_shift_beyond_the_limit_is_flagged():
    x = crops(scene((160, 170)), [(0, 0), (25, 3), (4, 4)], 30)
    with pytest.warns(voxwave.VoxwaveWarning, match="--max-shift"):
        table = voxwave.align(x, max_shift=10, shifts=True)[1]
    assert table["flagged"].tolist() == [0, 1, 0]


def test_the_command_and_its_table(here, device):
    truth = drift(4, 6)
    nuclei = crops(scene((100, 110)), truth, 8)
    x = np.stack([noise(nuclei.shape, "uint16"), nuclei], 1)
    voxwave.write("in.tif", Array(x, "TCYX", "t=2s,y=0.5um,x=0.25um"))
    voxwave.write("to.tif", Array(x[1], "CYX"))
    on = f"--device {device.name}"
    with small_blocks(3):
        ok(f"align in.tif -o a.tif --using c=1 --to to.tif --shifts s.csv --preview p.png {on}")
    table = voxwave.read("s.csv", coordinate="none")
    names = "t,t_s,shift_y,shift_x,shift_y_um,shift_x_um,quality,error,flagged"
    assert ",".join(table.names) == names
    assert rms(table.data[:, 2:4] - (truth - truth[1])) < 0.05
    np.testing.assert_allclose(table.data[:, 4:6], table.data[:, 2:4] * [0.5, 0.25])
    ok(f"affine in.tif -o b.tif --shifts s.csv {on}")
    np.testing.assert_array_equal(voxwave.read("a.tif").data, voxwave.read("b.tif").data)


def test_channels_and_planes_can_be_the_frames():
    truth = drift(3, 5)
    x = crops(scene((100, 110)), truth, 8)
    for layout in "CYX", "ZYX":
        table = voxwave.align(x, layout=layout, along=layout[0], shifts=True)[1]
        assert rms(table.data[:, 1:3] - truth) < 0.05


def test_real_cells_under_shot_noise():
    image = voxwave.read(corpus("more/cell.png")).data[200:560, 250:550].astype(float)
    truth = drift(6, 15)
    table = voxwave.align(crops(image, truth, 20), shifts=True)[1]
    assert rms(table.data[:, 1:3] - truth) < 0.1
    nuclei = voxwave.read(corpus("tiff/mitotic_plate_calibrated.tiff")).data[3].astype(float)
    table = voxwave.align(crops(nuclei, truth, 20), shifts=True)[1]
    assert rms(table.data[:, 1:3] - truth) < 0.05


def test_a_far_shift_is_found_and_a_mirror_image_is_flagged():
    sections = voxwave.read(corpus("more/two_sections.tif"))
    first, second = sections.data
    table = voxwave.align(np.stack([first[:, :-95], first[:, 95:]]), shifts=True)[1]
    np.testing.assert_allclose(table.data[1, 1:3], [0, 95], atol=0.01)
    # Phase correlation puts these two 95 pixels apart, but no shift lays one on the other.
    assert (second == first[:, ::-1]).all()
    with pytest.warns(voxwave.VoxwaveWarning, match="1 of 2 frames"):
        voxwave.align(sections)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--layout ZCYX", 1, "--along z"),
        ("--using 1", 2, "c=DAPI"),
        ("--using c=5", 1, "no channel 5"),
        ("--using x=0", 1, "is shifted"),
        ("--max-shift 0", 1, "nothing can shift"),
        ("--to small.npy", 1, "a frame is 20x30"),
    ],
)
def test_refusals(here, options, status, message):
    voxwave.write("in.tif", Array(noise((3, 2, 20, 30)), "TCYX"))
    np.save("small.npy", noise((20, 20)))
    assert message in refused(f"align in.tif -o out.tif {options}", status)


@pytest.mark.gpu
@pytest.mark.huge
def test_indices_beyond_32_bits():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 28 * 2**30:
        pytest.skip("needs 28 GiB of GPU memory")
    first, last = crops(scene((540, 540)) / 2, [(0, 0), (3.5, -7)], 14).astype("uint8")
    x = cupy.empty((8200, 512, 512), np.uint8)
    x[:] = cupy.asarray(first)
    x[-1] = cupy.asarray(last)
    result, table = voxwave.align(x, shifts=True)
    np.testing.assert_allclose(table.data[-1, 1:3], [3.5, -7], atol=0.05)
    expected = ndimage.shift(last.astype(float), table.data[-1, 1:3], order=1, cval=np.nan)
    np.testing.assert_allclose(result[-1].get(), expected, atol=1e-3)
    del result
    del x
    cupy.get_default_memory_pool().free_all_blocks()


def test_many_hot_pixels_cost_no_precision():
    random = np.random.default_rng(0)
    scene = ndimage.gaussian_filter(random.random((160, 160)), 4)
    scene = 20 + 200 * (scene - scene.min()) / np.ptp(scene)
    drift = np.array([[0, 0], [1.3, -0.6], [-2.4, 0.7], [0.6, 3.2]])
    movie = random.poisson([ndimage.shift(scene, one)[16:-16, 16:-16] for one in drift])
    movie[:, *random.integers(0, 128, (2, 30))] = random.integers(1000, 9000, 30)
    _, table = voxwave.align(movie.astype("u2"), layout="TYX", shifts=True)
    np.testing.assert_allclose(np.c_[table["shift_y"], table["shift_x"]], -drift, atol=0.1)


def lit(truth, light=1.0, glow=0.0, sigma=2.5, ground=0):
    """Return noisy frames of 128², under a light and with a glow that stay in place."""
    image = scene((148, 148), sigma=sigma) + ground
    frames = [ndimage.shift(image, -one, mode="nearest")[10:-10, 10:-10] for one in truth]
    return np.random.default_rng(1).poisson(np.multiply(frames, light) + glow).astype("uint16")


def dust():
    return 1 - planted((128, 128), 128 * noise((6, 2), "float64", seed=4), 2.5, 0.5)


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


def test_errors_tell_the_scatter_of_smoothed_frames():
    truth = drift(12, 5)
    frames = ndimage.gaussian_filter(lit(truth, 0.15).astype("float32"), (0, 1.5, 1.5))
    table = voxwave.align(frames, shifts=True)[1]
    # Half of the variance is the reference's, which all frames share.
    scatter = 2**0.5 * rms((table.data[:, 1:3] - truth)[1:].std(0))
    assert 0.6 < scatter / rms(table["error"][1:]) < 1.5


def test_errors_tell_the_scatter(device):
    truth = drift(12, 5)
    _, shifts, table = found(device, lit(truth, 0.15))
    assert 0.6 < rms((shifts - truth)[1:]) / rms(table["error"][1:]) < 1.3


def test_rough_shifts_are_applied_and_flagged(here, device):
    truth = drift(4, 8)
    voxwave.write("in.tif", Array(lit(truth, 0.05, sigma=6), "TYX"))
    command = f"align in.tif -o out.tif --shifts s.csv --device {device.name}"
    assert "3 of 4 frames could be placed only roughly" in ok(command)
    table = voxwave.read("s.csv", coordinate="none")
    assert table["flagged"].tolist() == [0, 2, 2, 2]
    assert (abs(table.data[:, 1:3] - truth).max(1) <= 3 * table["error"]).all()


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


def misplaced(table, truth):
    return abs(table.data[:, 1:3] - truth).max(1)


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


def test_a_folder_of_shifts_holds_tables(here):
    scene = ndimage.gaussian_filter(np.random.default_rng(0).random((70, 70), "f4"), 2)
    for name in "ab":
        voxwave.write(f"in/{name}.tif", voxwave.Array(np.stack([scene[3:], scene[:-3]]), "TYX"))
    assert "give --shifts DIR/" in refused("align in -o steady/ --shifts all.csv", 2)
    ok("align in -o steady/ --shifts shifts/")
    assert voxwave.read("shifts/b.csv")["shift_y"] == pytest.approx([0, -3], abs=0.02)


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


def test_errors_of_a_line_tell_its_scatter(device):
    random = np.random.default_rng(0)
    line = ndimage.gaussian_filter(random.normal(size=1040), 3)
    truth = drift(40, 3, 1)
    frames = [ndimage.shift(line / line.std(), -one)[20:-20] for one in truth]
    x = np.float32(frames + random.normal(0, 0.1, (40, 1000)))
    _, shifts, table = found(device, x, layout="TX")
    assert 0.5 < 2**0.5 * (shifts - truth)[1:].std() / rms(table["error"][1:]) < 1.5


def test_an_axis_of_one_sample_changes_nothing():
    x = lit(drift(4, 6), dust(), ground=900)
    thick = voxwave.align(x[:, None], layout="TZYX", axes="zyx")
    np.testing.assert_array_equal(thick[:, 0], voxwave.align(x))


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

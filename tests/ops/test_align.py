"""align, on crops of one scene at known places."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import ndimage

import voxwave
from engine_runs import small_blocks
from movies import crops, drift, dust, found, lit, rms, scene
from planted import planted
from support import corpus, noise, ok, refused
from voxwave import Array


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


def test_a_folder_of_shifts_holds_tables(here):
    scene = ndimage.gaussian_filter(np.random.default_rng(0).random((70, 70), "f4"), 2)
    for name in "ab":
        voxwave.write(f"in/{name}.tif", voxwave.Array(np.stack([scene[3:], scene[:-3]]), "TYX"))
    assert "give --shifts DIR/" in refused("align in -o steady/ --shifts all.csv", 2)
    ok("align in -o steady/ --shifts shifts/")
    assert voxwave.read("shifts/b.csv")["shift_y"] == pytest.approx([0, -3], abs=0.02)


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

"""ND2, CZI and LIF, against their libraries and against files whose content is known."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import voxwave
from support import corpus, info, noise, ok, refused
from vendor_files import write_czi, write_lif, write_nd2
from voxwave import FormatError, VoxwaveWarning

nd2 = pytest.importorskip("nd2")
czi = pytest.importorskip("pylibCZIrw.czi")
liffile = pytest.importorskip("liffile")
pytestmark = pytest.mark.usefixtures("here")


def steps(image):
    return {name: pytest.approx(step.value) for name, step in image.spacing.items()}


def coordinate(path, letter, options=""):
    return next(one for one in info(path, options)["dimensions"] if one["axis"] == letter)


def test_a_public_nd2_file():
    path = corpus("more/cluster.nd2")
    image = voxwave.read(path)
    assert_array_equal(image.data, nd2.imread(path))
    assert (image.axes, image.channel_names) == ("TZCYX", ("5-FAM/pH 9.0", "FM 4-64/2% CHAPS"))
    assert steps(image) == {"t": 10.647547, "z": 0.5, "y": 0.167808983, "x": 0.167808983}


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("names", ["a", "abc"])
def test_nd2_is_read_by_region_and_its_positions_never_mix(compress, names):
    frames = noise((6, 7, 9, len(names)), "u2")
    write_nd2("a.nd2", frames, {"P": 3, "Z": 2}, frames.shape[1:], names, compress=compress)
    expected = nd2.imread("a.nd2")
    image = voxwave.read("a.nd2")
    assert image.axes == ("PZYX" if names == "a" else "PZCYX")
    assert_array_equal(image.data, expected)
    part = voxwave.read("a.nd2", slice="p=1:,y=2:5,x=3:8")
    assert_array_equal(part.data, expected[1:, ..., 2:5, 3:8])
    ok("smooth a.nd2 --sigma 1 -o s.tif")
    sigmas = [int(letter in "ZYX") for letter in image.axes]
    smoothed = voxwave.read("s.tif")
    assert (smoothed.axes, smoothed.spacing) == (image.axes, image.spacing)
    assert_allclose(smoothed.data, ndimage.gaussian_filter(expected.astype(float), sigmas), 1e-4)


def test_nd2_colours_come_red_first():
    frames = noise((1, 4, 5, 3), "u2")
    write_nd2("a.nd2", frames, {}, frames.shape[1:])
    image = voxwave.read("a.nd2")
    assert image.axes == "YXS"
    assert_array_equal(image.data, frames[0, ..., ::-1])
    assert_array_equal(voxwave.read("a.nd2", slice="s=0").data, frames[0, ..., 2])


@pytest.mark.parametrize(
    ("times", "last", "is_even"), [(None, 4, True), ([1, 4, 7], 7, True), ([0, 2, 9], 9, False)]
)
def test_nd2_times_are_those_that_were_measured(times, last, is_even):
    write_nd2("a.nd2", noise((3, 4, 4, 1), "u2"), {"T": 3}, (4, 4, 1), times=times)
    found = coordinate("a.nd2", "t")
    assert (found["last"], found["even"]) == (last, is_even)


def test_an_acquisition_that_stopped_early_ends_at_its_last_whole_step():
    frames = noise((5, 4, 4, 1), "u2")
    write_nd2("a.nd2", frames, {"T": 4, "Z": 2}, (4, 4, 1), times=[0, 1, 3, 4, 6])
    with pytest.warns(VoxwaveWarning, match="stopped early"):
        image = voxwave.read("a.nd2")
    assert_array_equal(image.data, frames[:4].reshape(2, 2, 4, 4))
    assert steps(image)["t"] == 3


def test_a_missing_plane_is_never_taken_for_zeros():
    plane = np.full((4, 4, 1), 6, "u2")
    write_nd2("a.nd2", [plane, None, plane], {"Z": 3}, plane.shape)
    write_czi("a.czi", [(plane, {"plane": {"Z": z}}) for z in (5, 7)])
    for name in "a.nd2", "a.czi":
        assert "z=1" in refused(f"reduce {name} --op mean -o m.csv")
        assert voxwave.read(name, slice="z=2:").data.mean() == 6
        ok(f"reduce {name} --op mean --missing 0 -o m.csv")
        assert voxwave.read("m.csv")["mean"] == 6


def test_a_public_mosaic_is_one_image():
    image = voxwave.read(corpus("more/mosaic_test.czi"))
    assert (image.axes, image.data.shape, image.data.sum()) == ("YX", (624, 1756), 7101695274)
    assert (steps(image), image.channel_names) == ({"y": 1.0833333, "x": 1.0833333}, ("EGFP",))


@pytest.mark.parametrize("compress", [False, True])
def test_czi_tiles_are_joined_and_read_by_region(compress):
    data = noise((2, 3, 2, 10, 24), "u2")
    tiles = [
        (
            data[t, z, c, :, x : x + 12],
            {"plane": {"T": t, "Z": z, "C": c}, "location": (x - 50, 7)},
        )
        for t, z, c in np.ndindex(2, 3, 2)
        for x in (0, 12)
    ]
    write_czi("a.czi", tiles, compress)
    image = voxwave.read("a.czi")
    assert (image.axes, image.channel_names) == ("TZCYX", ("DAPI", "GFP"))
    assert steps(image) == {"z": 2, "y": 0.5, "x": 0.5}
    assert_array_equal(image.data, data)
    assert_array_equal(voxwave.read("a.czi", slice="c=1,y=3:,x=9:15").data, data[:, :, 1, 3:, 9:15])


def test_czi_scenes_are_selected_even_where_they_overlap():
    first = noise((6, 8), "u1")
    second = noise((5, 9, 3), "u1")
    write_czi("a.czi", [(first, {"scene": 0}), (second, {"scene": 1, "location": (2, 2)})])
    assert "--select: 0 (6x8); 1 (5x9x3)" in refused("convert a.czi -o a.npy")
    assert_array_equal(voxwave.read("a.czi", select=0).data, first)
    assert_array_equal(voxwave.read("a.czi", select=1).data, second[..., ::-1])


def test_czi_channels_of_different_types_keep_their_values():
    planes = noise((4, 5), "u1"), noise((4, 5), "u2")
    write_czi("a.czi", [(plane, {"plane": {"C": c}}) for c, plane in enumerate(planes)])
    assert_array_equal(voxwave.read("a.czi").data, np.stack(planes), strict=True)


def test_a_public_lif_file_with_tiles_inside_time_and_a_falling_z():
    path = corpus("more/PR2729_frameOrderCombinedScanTypes.lif")
    image = voxwave.read(path)
    assert_array_equal(image.data, liffile.imread(path))
    assert (image.axes, image.channel_names) == ("TMZCYX", ("Green", "Red"))
    assert steps(image) == {"t": 8.271, "z": 6.227615, "y": 3.968254, "x": 3.968254}
    ok(f"smooth {path} --sigma 5um -o s.tif")
    for name in path, "s.tif":
        z = coordinate(name, "z")
        assert_allclose([z["first"], z["last"]], [-0.02035168, -12.47558168])


def test_lif_images_are_selected_by_number_or_name_even_where_names_repeat():
    arrays = noise((3, 2, 4, 5), "u2"), noise((4, 6, 3), "u1"), noise((2, 4, 5), "u1")
    write_lif("a.lif", list(zip("aba", ("ZCYX", "YXS", "TYX"), arrays, strict=True)))
    with pytest.raises(FormatError, match=r"--select: 0 \(a, 3x2x4x5 uint16\); 1 .*; 2 \(a"):
        voxwave.read("a.lif", select="a")
    assert_array_equal(
        voxwave.read("a.lif", select=0, slice="c=1,x=2:").data, arrays[0][:, 1, :, 2:]
    )
    assert_array_equal(voxwave.read("a.lif", select="b").data, arrays[1][..., ::-1])
    assert_array_equal(voxwave.read("a.lif", select="b", slice="s=0").data, arrays[1][..., 2])
    assert steps(voxwave.read("a.lif", select=2)) == {"t": 3, "y": 0.5, "x": 0.5}


def test_a_lif_channel_with_a_unit_is_scaled():
    data = noise((4, 5), "u1")
    write_lif("a.lif", [("height", "YX", data)])
    before = 'Unit="" NameOfMeasuredQuantity="" Min="0" Max="255"'
    after = 'Unit="m" NameOfMeasuredQuantity="" Min="1" Max="52"'
    content = Path("a.lif").read_bytes()
    Path("a.lif").write_bytes(
        content.replace(*(one.encode("utf-16-le") for one in (before, after)))
    )
    assert_allclose(voxwave.read("a.lif").data, 1 + data / 5, 1e-6)

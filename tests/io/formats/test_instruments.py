"""TIFFs as instruments write them, and as viewers need them."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
import tifffile

import voxwave
from support import call_here, case, noise
from voxwave import Array, FormatError, VoxwaveWarning

pytestmark = pytest.mark.usefixtures("here")
IMAGE = noise((16, 32), "u1")


def spacing(name, **options):
    return {
        axis: step.to("s" if axis == "t" else "um")
        for axis, step in voxwave.read(name, **options).spacing.items()
    }


def tag(number, text):
    return {"extratags": [(number, "s", 0, text, True)]}


@pytest.mark.parametrize(
    "record",
    [
        tag(34682, "[Scan]\r\nPixelWidth=2.5e-7\r\nPixelHeight=2.5e-7\r\n"),
        tag(
            34683,
            '<Root><pixelWidth unit="m">2.5E-7</pixelWidth>'
            '<pixelHeight unit="m">2.5E-7</pixelHeight></Root>',
        ),
        tag(
            34118,
            "0\r\nAP_PIXEL_SIZE\r\nPixel Size = 7 nm\r\n"
            "AP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 250 nm\r\n",
        ),
        tag(34118, "0\r\nAP_WIDTH\r\nWidth = 8 um\r\n"),
        {
            "description": "Aperio Image Library v12\r\n32x16|AppMag = 40|MPP = 0.2500",
            "tile": (16, 16),
        },
        {"description": "# Pixel_size 0.25e-6 m x 0.25e-6 m\r\n", "software": "TVX TIFF v 1.3 "},
        {
            "software": "MetaSeries",
            "description": "<MetaData><PlaneInfo>"
            '<prop id="spatial-calibration-x" type="float" value="0.25"/>'
            '<prop id="spatial-calibration-y" type="float" value="0.25"/>'
            '<prop id="spatial-calibration-units" type="string" value="um"/>'
            "</PlaneInfo></MetaData>",
        },
        {
            "software": "Ventana",
            **tag(700, '<iScan ScanRes="0.25"/>'),
            "description": "level=0",
            "tile": (16, 16),
        },
    ],
)
@pytest.mark.filterwarnings("ignore:.*stitched")
def test_an_instruments_record_outranks_the_resolution(record):
    tifffile.imwrite("a.tif", IMAGE, resolution=(64, 64), metadata=None, **record)
    assert spacing("a.tif") == {"y": 0.25, "x": 0.25}


def test_the_files_of_known_instruments():
    assert spacing(case("fei_sem.tif")) == {"y": 0.005, "x": 0.005}
    assert spacing(case("metamorph.stk")) == {"z": 0.5, "y": 0.16, "x": 0.16}
    assert spacing(case("imagej_negative_spacing.tif"))["z"] == 0.5
    with pytest.warns(VoxwaveWarning, match="no z spacing"):
        assert spacing(case("imagej_no_spacing.tif"))["z"] == 1
    assert spacing(case("imagej_no_spacing.tif"), spacing="z=2um")["z"] == 2
    volumes = voxwave.read(case("scanimage.tif"))
    assert (volumes.axes, volumes.shape, str(volumes.spacing["z"])) == ("TZYX", (2, 3, 8, 8), "5um")
    assert voxwave.smooth(volumes, 1).data[:, 1, 4, 4] == pytest.approx([0, 100])


@pytest.mark.parametrize(
    ("name", "select", "microns"),
    [("sis_second_page.tif", 1, 0.0005), ("navcam.tif", None, 250), ("dm_export.tif", None, 0.25)],
)
def test_records_in_unusual_places(name, select, microns):
    assert spacing(case(name), select=select) == pytest.approx({"y": microns, "x": microns})


def fei(size):
    return tag(34682, f"[Scan]\r\nPixelWidth={size}e-6\r\n")


@pytest.mark.parametrize(
    ("small", "large", "expected"),
    [
        (fei(2), fei(1), [2, 1]),
        (fei(2), {}, [None, 2]),
        (fei(1), fei(1), [None, 1]),
        ({}, fei(1), [None, 1]),
    ],
)
def test_each_image_has_its_own_record_and_a_thumbnail_none(small, large, expected):
    with tifffile.TiffWriter("a.tif") as tiff:
        tiff.write(IMAGE[:8, :8], metadata=None, **small)
        tiff.write(IMAGE, metadata=None, **large)
    assert [spacing("a.tif", select=index).get("x") for index in (0, 1)] == expected


def test_a_navigation_cameras_data_bar_is_not_in_its_field_of_view():
    record = "[IRBeam]\r\nHFW=0.008\r\nVFW=0.003\r\n[Image]\r\nResolutionX=32\r\nResolutionY=12\r\n"
    tifffile.imwrite("a.tif", IMAGE, metadata=None, **tag(34682, record))
    assert spacing("a.tif") == {"y": 250, "x": 250}


@pytest.mark.parametrize(
    ("units", "axes", "expected"),
    [
        (["nm", "nm", "s"], "TYX", {"t": 3, "y": 0.002, "x": 0.001}),
        (["nm", "nm", "nm"], "ZYX", {"z": 0.003, "y": 0.002, "x": 0.001}),
        (["1/nm", "1/nm", "eV"], "IYX", {}),
    ],
)
def test_a_stack_from_digital_micrograph(units, axes, expected):
    tags = [(65003 + index, "s", 0, unit, False) for index, unit in enumerate(units)]
    tags += [(65009 + index, "d", 1, index + 1.0, False) for index in range(3)]
    tifffile.imwrite("a.tif", [IMAGE, IMAGE], metadata=None, extratags=tags)
    assert voxwave.read("a.tif").axes == axes
    assert spacing("a.tif") == pytest.approx(expected)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_digital_micrographs_intensities_are_scaled_or_refused(dtype):
    def write(origin, scale):
        tags = [(65024, "d", 1, origin, False), (65025, "d", 1, scale, False)]
        tifffile.imwrite("a.tif", IMAGE.astype(dtype), metadata=None, extratags=tags)

    write(0.0, 1.0)
    assert voxwave.read("a.tif").data.dtype == dtype
    write(0.0, 0.25)
    assert call_here("convert a.tif -o b.tif") == (0, "")
    for name in "a.tif", "b.tif":
        np.testing.assert_array_equal(voxwave.read(name).data, IMAGE / 4)
    write(100.0, 0.25)
    with pytest.raises(FormatError, match="--no-unscale"):
        voxwave.read("a.tif")
    assert call_here("convert a.tif -o c.npy --no-unscale") == (0, "")
    np.testing.assert_array_equal(np.load("c.npy"), IMAGE)


def test_a_streak_image_is_time_by_wavelength():
    found = voxwave.read(case("streak.tif")).spacing
    assert (found["y"].to("ps"), found["x"].to("nm")) == (2, 0.5)


def test_a_streak_cameras_uneven_sweep_keeps_its_times():
    times = (100 + 2 * np.arange(16) + 0.01 * np.arange(16) ** 2).astype("<f4")
    text = (
        '[Application],Software="HPD-TA"\r\n[Scaling],ScalingXType=1,ScalingXScale=0.5,'
        'ScalingXUnit="nm",ScalingYType=2,ScalingYUnit="ps",ScalingYScalingFile="#0002000,0016"'
    )
    tifffile.imwrite("a.tif", IMAGE, metadata=None, description=text, software="HPD-TA")
    Path("a.tif").write_bytes(Path("a.tif").read_bytes().ljust(2000) + times.tobytes())
    status, message = call_here("fft a.tif -o b.tif --axes y")
    assert status and "unevenly spaced" in message
    assert call_here("smooth a.tif -o b.tif --sigma 1") == (0, "")
    image = voxwave.read("b.tif")
    assert image.spacing["x"].to("nm") == pytest.approx(0.5)
    pytest.importorskip("xarray")
    np.testing.assert_array_equal(image.to_xarray()["y"], times)


def test_a_grey_among_the_colours_for_annotation_leaves_a_palette_grey():
    palette = np.tile(np.arange(256, dtype="u2") * 257, (3, 1))
    palette[:, 9] = 65535, 0, 0
    palette[:, 63] = 128 * 257
    tifffile.imwrite("a.tif", IMAGE, colormap=palette, photometric="palette")
    np.testing.assert_array_equal(voxwave.read("a.tif").data, IMAGE)


def test_a_spacing_that_voxwave_left_out_stays_unknown():
    voxwave.write("a.tif", Array(noise((3, 4, 5)), "ZYX", "y=1um,x=1um"), dialect="imagej")
    assert spacing("a.tif") == {"y": 1, "x": 1}


def scanimage(count, **settings):
    text = "\n".join(f"SI.{key.replace('_', '.')} = {value}" for key, value in settings.items())
    frames = np.arange(count, dtype="i2")[:, None, None] + np.zeros((4, 6), "i2")
    tifffile.imwrite("a.tif", frames, software=text, metadata=None, photometric="minisblack")
    found = voxwave.read("a.tif")
    return found.axes, found.data[..., 0, 0].tolist()


def test_scanimages_frames_are_sorted_into_channels_and_volumes():
    fast = {
        "hFastZ_enable": "true",
        "hStackManager_numSlices": 2,
        "hFastZ_numDiscardFlybackFrames": 1,
    }
    expected = [[[0, 1], [2, 3]], [[6, 7], [8, 9]]]
    assert scanimage(12, hChannels_channelSave="[1;2]", **fast) == ("TZCYX", expected)
    with pytest.warns(VoxwaveWarning, match="last 1 frames"):
        assert scanimage(7, hChannels_channelSave=1, **fast) == ("TZYX", [[0, 1], [3, 4]])
    assert scanimage(3, hChannels_channelSave=1, hStackManager_numSlices=1) == ("TYX", [0, 1, 2])


def test_planes_that_were_appended_are_a_stack_and_can_still_be_selected():
    planes = noise((5, 6, 8), "u2")
    for plane in planes:
        tifffile.imwrite("a.tif", plane, append=True)
    np.testing.assert_array_equal(voxwave.read("a.tif").data, planes)
    np.testing.assert_array_equal(voxwave.read("a.tif", select=3).data, planes[3])


@pytest.mark.parametrize(
    ("unit", "metres"), [("Mm", 1e6), ("mm", 1e-3), ("dm", 0.1), ("Pm", 1e15), ("pm", 1e-12)]
)
def test_omes_units_are_case_sensitive(unit, metres):
    tifffile.imwrite("a.ome.tif", IMAGE, metadata={"PhysicalSizeX": 1, "PhysicalSizeXUnit": unit})
    assert voxwave.read("a.ome.tif").spacing["x"].to("m") == metres


def test_a_small_ome_file_cannot_ask_for_millions_of_planes():
    text = tifffile.OmeXml()
    text.addimage("uint8", IMAGE.shape, (1, 1, 1, *IMAGE.shape, 1), axes="YX")
    text = (
        text.tostring()
        .replace('SizeZ="1"', 'SizeZ="400000000"')
        .replace('PlaneCount="1"', 'PlaneCount="400000000"')
    )
    tifffile.imwrite("a.tif", IMAGE, description=text, metadata=None)
    with pytest.raises(FormatError, match="400000000 planes"):
        voxwave.read("a.tif")


@pytest.mark.parametrize("axes", ["CZYX", "TCZYX", "ZYXC", "XYZ", "QQQQ"])
@pytest.mark.parametrize("compress", ["none", "zlib"])
def test_imagejs_dialect_reorders_the_axes(axes, compress):
    values = noise((2, 3, 4, 5, 6)[: len(axes)], "u2")
    np.save("a.npy", values)
    line = f"convert a.npy -o a.tif --layout {axes} --dialect imagej --compress {compress}"
    assert call_here(line) == (0, "")
    axes = axes.replace("QQQQ", "TZYX")
    with tifffile.TiffFile("a.tif") as tiff:
        assert tiff.is_imagej and tiff.series[0].axes == "".join(a for a in "TZCYX" if a in axes)
        np.testing.assert_array_equal(
            tiff.asarray(), values.transpose([axes.index(a) for a in tiff.series[0].axes])
        )


def test_a_dialect_that_cannot_hold_the_data_fails_and_a_name_warns():
    for dialect, dtype in ("imagej", "f8"), ("ome", "i8"):
        with pytest.raises(FormatError, match="--dtype"):
            voxwave.write("a.tif", IMAGE.astype(dtype), dialect=dialect)
    assert not Path("a.tif").exists()
    with pytest.warns(VoxwaveWarning, match="plain TIFF despite its name"):
        voxwave.write("a.ome.tif", IMAGE.astype("i8"))
    with pytest.warns(VoxwaveWarning, match="--dialect imagej"):
        voxwave.write("a.tif", Array(noise((2, 3, 4, 5)), "CZYX", "1um"))
    with pytest.raises(voxwave.ParameterError):
        voxwave.write("a.npy", IMAGE, dialect="ome")


def test_float_colours_become_channels_for_imagej():
    tifffile.imwrite("a.tif", noise((8, 9, 3), "u1"))
    _, messages = call_here("smooth a.tif -o b.tif --sigma 1")
    assert "--dtype same" in messages and "--dialect imagej" in messages
    assert call_here("smooth a.tif -o c.tif --sigma 1 --dialect imagej") == (0, "")
    with tifffile.TiffFile("c.tif") as tiff:
        assert (tiff.series[0].axes, tiff.imagej_metadata["mode"]) == ("CYX", "composite")
        assert [lut[:, -1].tolist() for lut in tiff.imagej_metadata["LUTs"]] == (
            255 * np.eye(3)
        ).tolist()
        np.testing.assert_array_equal(np.moveaxis(tiff.asarray(), 0, -1), tifffile.imread("b.tif"))


def test_colours_survive_every_dialect_and_a_range_lasts_while_it_holds():
    ramp = np.arange(256, dtype="u1")
    luts = [np.array([ramp, 0 * ramp, ramp]), np.array([0 * ramp, ramp, ramp])]
    fields = {"axes": "CYX", "LUTs": luts, "Ranges": (5, 50, 7, 70), "mode": "composite"}
    tifffile.imwrite("a.tif", noise((2, 20, 20), "u2"), imagej=True, metadata=fields)

    def channels(name):
        return json.loads(Path(name, "zarr.json").read_text())["attributes"]["ome"]["omero"][
            "channels"
        ]

    for line in (
        "smooth a.tif -o b.zarr --sigma 1",
        "convert b.zarr -o c.ome.tif",
        "convert c.ome.tif -o d.tif --dialect imagej",
        "convert b.zarr -o e.tif --dialect imagej --columns 1,0",
        "log a.tif -o f.zarr --sigma 1",
    ):
        assert call_here(line) == (0, "")
    assert [(c["color"], c["window"]["end"]) for c in channels("b.zarr")] == [
        ("FF00FF", 50),
        ("00FFFF", 70),
    ]
    assert f'Color="{0xFF00FFFF - 2**32}"' in tifffile.tiffcomment("c.ome.tif")
    with tifffile.TiffFile("d.tif") as tiff, tifffile.TiffFile("e.tif") as other:
        np.testing.assert_array_equal(tiff.imagej_metadata["LUTs"], luts)
        assert other.imagej_metadata["Ranges"] == (7, 70, 5, 50)
    assert channels("f.zarr")[0]["window"]["start"] == voxwave.read("f.zarr").data[0].min() < 0


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_the_colour_of_a_single_channel_is_kept(dtype):
    palette = np.array([[0], [256], [0]], "u2") * np.arange(256, dtype="u2")
    with warnings.catch_warnings(action="error"):
        tifffile.imwrite("a.tif", IMAGE.astype(dtype), imagej=True, colormap=palette)
    assert call_here("smooth a.tif -o b.tif --sigma 1") == (0, "")
    with tifffile.TiffFile("b.tif") as tiff:
        np.testing.assert_array_equal(tiff.pages[0].colormap, palette)


def test_years_are_written_in_a_unit_that_ome_has():
    voxwave.write("a.ome.tif", Array(noise((2, 4, 5)), "TYX", "t=2yr"))
    assert 'TimeIncrementUnit="d"' in tifffile.tiffcomment("a.ome.tif")
    assert voxwave.read("a.ome.tif").spacing["t"].to("yr") == 2

"""What a TIFF's resolution, palette, masks and calibration mean, against GDAL where it knows."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile

import voxwave
from support import call_here, noise
from voxwave import Array, FormatError

pytestmark = [
    pytest.mark.usefixtures("here"),
    pytest.mark.filterwarnings("ignore:Dataset has no geotransform"),
]


@pytest.mark.parametrize(
    ("dots", "unit", "microns"),
    [
        *((dots, "inch", None) for dots in (64, 93, 110, 300, 299.9994, 600, 1200, 2400)),
        *((dots, "centimeter", None) for dots in (37.8, 118.11, 236.22, 944.88)),
        (25400, "inch", 1),
        (2540, "inch", 10),
        (317.5, "inch", 80),
        (100, "centimeter", 100),
        (1890, "centimeter", 1e4 / 1890),
    ],
)
def test_the_resolution_of_a_screen_or_printer_is_no_spacing(dots, unit, microns):
    tifffile.imwrite("a.tif", noise((5, 6), "u1"), resolution=(dots, dots), resolutionunit=unit)
    found = {name: step.to("um") for name, step in voxwave.read("a.tif").spacing.items()}
    assert found == pytest.approx(dict.fromkeys("yx", microns) if microns else {})


def test_a_printers_resolution_stays_none_through_imagej():
    fields = {"unit": "inch"}
    tifffile.imwrite("a.tif", noise((5, 6)), imagej=True, resolution=(300, 300), metadata=fields)
    assert voxwave.read("a.tif").spacing == {}


def test_our_own_spacing_stays_though_it_is_a_printers():
    voxwave.write("a.tif", Array(noise((5, 6)), "YX", "254um"))
    assert voxwave.read("a.tif").spacing["x"] == (254, "um")


def paletted(indices, levels, coloured):
    palette = np.tile(np.array(levels, "u2") * 257, (3, 1))
    palette[1:, coloured], palette[0, coloured] = 0, 65535
    tifffile.imwrite("a.tif", indices, photometric="palette", colormap=palette, metadata=None)
    return (palette.T // 257)[indices]


@pytest.mark.parametrize("coloured", [[], [9], [0, 255], range(1, 17)])
def test_a_grey_palette_with_colours_for_annotation_is_grey(coloured):
    indices = np.arange(256, dtype="u1").reshape(16, 16)
    paletted(indices, range(256), coloured)
    np.testing.assert_array_equal(voxwave.read("a.tif").data, indices, strict=True)


@pytest.mark.parametrize(
    ("levels", "coloured"),
    [([0] * 256, [1, 2]), (range(256), [0, 1, 2]), (np.arange(256) * 37 % 256, [])],
    ids=["padded with black", "padded with greys", "greys in no order"],
)
def test_indices_that_are_no_brightnesses_are_looked_up(levels, coloured):
    colours = paletted(np.arange(12, dtype="u1").reshape(3, 4) % 4, levels, coloured)
    np.testing.assert_array_equal(voxwave.read("a.tif").data, colours)


def raster(bands, **options):
    rasterio = pytest.importorskip("rasterio")
    shape = {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2]}
    return rasterio.open("a.tif", "w", "GTiff", dtype=bands.dtype, **shape, **options)


def assert_reads_as_gdal():
    with pytest.importorskip("rasterio").open("a.tif") as file:
        wanted = file.read(masked=True).astype(float).filled(np.nan)
        wanted = wanted * np.reshape(file.scales, (-1, 1, 1)) + np.reshape(file.offsets, (-1, 1, 1))
    assert np.isnan(wanted).any()
    found = voxwave.read("a.tif", unscale=True)
    values = np.moveaxis(found.data, -1, 0) if found.axes.endswith("S") else found.data
    np.testing.assert_allclose(values.reshape(wanted.shape), wanted, rtol=1e-6)


@pytest.mark.parametrize(("count", "interleave"), [(1, "band"), (3, "pixel"), (3, "band")])
def test_a_mask_beside_a_raster(count, interleave):
    bands, rasterio = noise((count, 5, 6), "u1"), pytest.importorskip("rasterio")
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), raster(bands, interleave=interleave) as file:
        file.write(bands)
        file.write_mask(noise((5, 6)) > 0.3)
    assert Path("a.tif.msk").exists()
    assert_reads_as_gdal()


def test_a_mask_for_each_band():
    bands, masks = noise((5, 6, 3), "u1"), noise((3, 5, 6), seed=1) > 0.3
    tifffile.imwrite("a.tif", bands)
    tifffile.imwrite("a.tif.msk", masks * np.uint8(255), photometric="rgb", planarconfig="separate")
    wanted = np.where(np.moveaxis(masks, 0, -1), bands, np.nan)
    np.testing.assert_array_equal(voxwave.read("a.tif", slice="y=1:").data, wanted[1:])


def test_a_mask_of_another_file_is_never_applied():
    tifffile.imwrite("a.tif", noise((5, 6), "u1"))
    tifffile.imwrite("a.tif.msk", np.ones((6, 6), "u1"))
    with pytest.raises(FormatError, match=r"a\.tif\.msk.*earlier file"):
        voxwave.read("a.tif")
    with pytest.raises(FormatError, match=r"a\.tif\.msk.*earlier file"):
        voxwave.write("a.tif", noise((6, 6)))


def test_a_marker_and_a_scale_beside_a_raster():
    tifffile.imwrite("a.tif", np.array([[1, 7], [3, 4]], "i2"))
    band = "<NoDataValue>7.0E+00</NoDataValue><Offset>-5</Offset><Scale>0.5</Scale>"
    Path("a.tif.aux.xml").write_text(
        f'<PAMDataset><PAMRasterBand band="1">{band}</PAMRasterBand></PAMDataset>'
    )
    assert_reads_as_gdal()


def test_a_colour_that_marks_missing_pixels():
    bands = np.array([[[1, 1, 9]], [[2, 0, 9]], [[3, 3, 9]]], "u1")
    with raster(bands) as file:
        file.write(bands)
        file.update_tags(NODATA_VALUES="1 2 3")
    assert_reads_as_gdal()


@pytest.mark.parametrize(
    "options",
    [
        {"description": "ImageJ=1.54\ncf=4\nc0=3\nc1=0.5\n"},
        {"description": "ImageJ=1.54\ncf=0\nc0=3\n"},
        {"extratags": [(42112, "s", 0, '<Item name="SCALE" role="scale">nan</Item>')]},
    ],
)
def test_a_calibration_that_cannot_be_applied_is_an_error(options):
    tifffile.imwrite("a.tif", np.array([[0, 4]], "u2"), metadata=None, **options)
    for command in "convert", "calc --expr x":
        status, messages = call_here(f"{command} a.tif -o b.npy")
        assert status == 1 and "--no-unscale" in messages
        assert call_here(f"{command} a.tif -o b.npy --no-unscale") == (0, "")
        assert np.load("b.npy").tolist() == [[0, 4]]


def test_planes_behind_an_imagej_header_are_not_passed_over():
    planes = noise((5, 6, 7), "u1")
    with tifffile.TiffWriter("a.tif") as file:
        header = "ImageJ=1.54\nimages=2\nslices=2\n"
        file.write(planes[:2], description=header, metadata=None, photometric="minisblack")
        file.write(planes[2:], metadata=None, photometric="minisblack")
    with pytest.raises(FormatError, match="select"):
        voxwave.read("a.tif")
    np.testing.assert_array_equal(voxwave.read("a.tif", select=0).data, planes[:2])
    np.testing.assert_array_equal(voxwave.read("a.tif", select=1).data, planes)


def test_the_notes_of_a_plane_are_not_its_name():
    labels = {"Labels": ["scan\n0010,0010 Patient's Name: Ada"]}
    tifffile.imwrite("a.tif", noise((5, 6), "u1"), imagej=True, metadata=labels)
    assert "Ada" not in json.dumps(voxwave.read("a.tif").channel_names)


def test_a_stack_keeps_a_spacing_that_is_spelled_in_two_units():
    for name, step in ("a1", "0.5um"), ("a2", "500nm"):
        voxwave.write(f"{name}.tif", Array(noise((5, 6)), "YX", step))
    assert call_here("convert a1.tif a2.tif --stack -o b.tif") == (0, "")
    assert voxwave.read("b.tif").spacing["x"] == (0.5, "um")

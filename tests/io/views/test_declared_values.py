"""What a file declares about its values is honoured, or said."""

import json
import os
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr

import voxwave
from support import call_here, case, corpus, info, noise
from voxwave import FormatError, ShapeError

pytestmark = pytest.mark.usefixtures("here")
STORED = np.array([[0, 100], [200, 300]], "i2")


def scaled_tiff(name, values=STORED, bands=((0.1, -5),), **options):
    items = "".join(
        f'<Item name="X" sample="{n}" role="scale">{a}</Item>'
        f'<Item name="X" role="offset" sample="{n}">{b}</Item>'
        for n, (a, b) in enumerate(bands)
    )
    tags = [
        (42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>", True),
        *options.pop("tags", ()),
    ]
    tifffile.imwrite(name, values, extratags=tags, **options)


def test_a_scale_is_applied_unless_it_is_declined():
    scaled_tiff("a.tif", tags=[(42113, "s", 0, "300", True)])
    np.testing.assert_array_equal(voxwave.read("a.tif").data, [[-5, 5], [15, np.nan]])
    stored = [[0, 100], [200, np.nan]]
    np.testing.assert_array_equal(voxwave.read("a.tif", unscale=False).data, stored)
    assert call_here("convert a.tif -o a.npy") == (0, "")
    np.testing.assert_array_equal(np.load("a.npy"), [[-5, 5], [15, np.nan]])
    assert call_here("convert a.tif -o a.npy --no-unscale") == (0, "")
    np.testing.assert_array_equal(np.load("a.npy"), stored)


@pytest.mark.parametrize("ending", ["tif", "ome.tif", "zarr", "h5", "nc"])
@pytest.mark.parametrize(
    ("line", "stays_packed"),
    [
        ("convert", True),
        ("convert --no-unscale", True),
        ("convert --dtype same", True),
        ("convert --unscale", False),
        ("convert --dtype int16", False),
        ("smooth --sigma 0 --dtype same", False),
    ],
)
def test_only_a_plain_copy_stays_packed(ending, line, stays_packed):
    scaled_tiff("a.tif")
    assert call_here(f"{line} a.tif -o b.{ending}") == (0, "")
    meant = 0.1 * STORED - 5
    np.testing.assert_allclose(voxwave.read(f"b.{ending}").data, meant)
    stored = voxwave.read(f"b.{ending}", unscale=False).data
    np.testing.assert_allclose(stored, STORED if stays_packed else meant)


def test_a_mask_of_stored_values_has_no_scale():
    scaled_tiff("a.tif")
    assert call_here("convert a.tif -o b.h5 --no-unscale --dtype bool")[0] == 0
    assert "scaling" not in info("b.h5")


def test_operands_and_the_files_of_a_stack_have_their_own_scales():
    scaled_tiff("a.tif")
    scaled_tiff("b.tif", bands=[(2, 0)])
    assert call_here("calc a.tif --with y=b.tif --expr x+y -o sum.npy") == (0, "")
    np.testing.assert_allclose(np.load("sum.npy"), 2.1 * STORED - 5)
    assert call_here("convert a.tif b.tif --stack -o c.tif") == (0, "")
    np.testing.assert_allclose(voxwave.read("c.tif").data, [0.1 * STORED - 5, 2 * STORED])


@pytest.mark.parametrize("output", ["b.tif", "b.h5", "b.zarr", "b.npy", "b.tif --layout YXZ"])
def test_a_copy_keeps_what_the_scales_of_bands_mean(output):
    scaled_tiff("a.tif", np.ones((2, 4, 3), "u1"), [(1, 0), (2, 0), (3, 1)], photometric="rgb")
    assert call_here(f"convert a.tif -o {output}")[0] == 0
    assert np.unique(voxwave.read(output.split()[0]).data).tolist() == [1, 2, 4]


@pytest.mark.parametrize("scale", [[1, 2], "unknown", "NaN"])
def test_a_scale_that_cannot_be_applied_is_refused(scale):
    zarr.create_array("a.zarr", data=STORED, attributes={"scale_factor": scale})
    with pytest.raises(FormatError, match="--no-unscale"):
        voxwave.read("a.zarr")
    np.testing.assert_array_equal(voxwave.read("a.zarr", unscale=False).data, STORED)
    assert info("a.zarr")["shape"] == [2, 2]


def test_a_valid_range_in_unpacked_units_is_applied():
    attributes = {"scale_factor": -0.1, "add_offset": 300.0, "valid_range": [280.0, 290.0]}
    zarr.create_array("a.zarr", data=STORED, attributes=attributes)
    np.testing.assert_allclose(voxwave.read("a.zarr").data, [[np.nan, 290], [280, np.nan]])


def test_each_band_has_its_own_scale():
    scaled_tiff("a.tif", np.ones((2, 4, 3), "u1"), [(1, 0), (2, 0), (3, 1)], photometric="rgb")
    assert voxwave.read("a.tif", unscale=True).data[0, 0].tolist() == [1, 2, 4]
    call_here("convert a.tif -o b.tif --slice s=2")
    assert voxwave.read("b.tif", unscale=True).data[0, 0] == 4


def test_imagejs_calibration():
    def written(values, text):
        tifffile.imwrite(
            "a.tif", np.array([values], "u2"), description=f"ImageJ=1.54f\n{text}", metadata=None
        )
        return "a.tif"

    signed = voxwave.read(written([31768, 32767, 33268], "cf=0\nc0=-32768.0\nc1=1.0"))
    assert (signed.dtype, signed.data.tolist()) == (np.int16, [[-1000, -1, 500]])
    assert voxwave.read(written([0, 4], "cf=0\nc0=3\nc1=0.5"), unscale=True).data.tolist() == [
        [3, 5]
    ]
    with pytest.raises(FormatError, match="curve"):
        voxwave.read(written([0, 4], "cf=4\nc0=3\nc1=0.5"), unscale=True)


@pytest.mark.parametrize(
    ("version", "fill", "attributes", "missing"),
    [
        (3, 0, {"_FillValue": "AAAAAICHw8A="}, [-9999]),
        (3, 0, {"_FillValue": -9999, "missing_value": [7, 8]}, [-9999, 7]),
        (2, -9999, {"_ARRAY_DIMENSIONS": ["x"]}, [-9999]),
        (2, 0, {"_ARRAY_DIMENSIONS": ["x"]}, [0]),
        (2, 0, {}, []),
        (3, 0, {"valid_range": [0, 10]}, [-9999, 20]),
    ],
)
def test_the_conventions_for_missing_values(version, fill, attributes, missing):
    values = np.array([0, -9999, 7, 20], "f4")
    options = {"zarr_format": version, "fill_value": fill, "attributes": attributes}
    zarr.create_array("a.zarr", data=values, **options)
    np.testing.assert_array_equal(
        voxwave.read("a.zarr").data, np.where(np.isin(values, missing), np.nan, values)
    )


@pytest.mark.parametrize(
    ("name", "level"), [("xarray_missing.zarr", 20), ("geotiff_mask.tif", 100)]
)
def test_missing_values_and_masks_do_not_leak(name, level):
    assert call_here(f"smooth {case(name)} -o a.npy --sigma 1") == (0, "")
    result = np.load("a.npy")
    assert np.isnan(result).any() and result[~np.isnan(result)] == pytest.approx(level)


@pytest.mark.parametrize("ending", ["npy", "tif", "h5", "mat", "parquet", "zarr"])
@pytest.mark.filterwarnings("ignore:.*plain Zarr")
def test_missing_marks_values_in_any_format(ending):
    voxwave.write(f"a.{ending}", np.array([[5, -999], [9999, 5]], "i2"))
    assert call_here(f"smooth a.{ending} -o b.npy --sigma 1 --nan ignore --missing=-999,9999") == (
        0,
        "",
    )
    np.testing.assert_allclose(np.load("b.npy"), [[5, np.nan], [np.nan, 5]], rtol=1e-6)


def test_only_one_axis_can_be_time():
    np.save("a.npy", noise((100, 16)))
    with pytest.raises(ShapeError, match="--layout TC"):
        voxwave.smooth(voxwave.read("a.npy", spacing="30kHz"), "0.1ms")
    assert call_here("smooth a.npy -o b.npy --spacing 30kHz --sigma 0.1ms --layout TC") == (0, "")


def test_a_sound_that_would_round_to_silence_is_said():
    call_here(f"convert {corpus('wav/sine_1khz.wav')} -o a.csv")
    status, messages = call_here("convert a.csv -o a.wav --dtype int16")
    assert status == 0 and "-1, 0 or 1" in messages and "x * 32767" in messages


@pytest.mark.parametrize("command", ["smooth --sigma 1", "filter --lowpass 0.2 --axis 1"])
def test_a_sum_beyond_the_type_is_right_or_said(device, command):
    np.save("a.npy", np.full((20, 20), 3e38, "f4"))
    _, messages = call_here(f"{command} a.npy -o b.npy --device {device.name}")
    assert np.allclose(np.load("b.npy"), 3e38, 1e-2) or "--precision float64" in messages


def wav(code, samples, size=None):
    fields = struct.pack("<HHIIHH", code, 1, 8000, 8000, 1, 8)
    size = len(samples) if size is None else size
    body = b"WAVEfmt " + struct.pack("<I", 16) + fields + b"data" + struct.pack("<I", size)
    Path("a.wav").write_bytes(
        b"RIFF" + struct.pack("<I", min(size + 36, 2**32 - 1)) + body + samples
    )
    return "a.wav"


@pytest.mark.parametrize("code", [6, 7])
def test_companded_sound_is_libsndfiles(code):
    import soundfile

    name = wav(code, bytes(range(256)))
    np.testing.assert_array_equal(voxwave.read(name).data, soundfile.read(name)[0])


@pytest.mark.parametrize("size", [0x7FFFF000, 0x7FFFFFFF, 0x7FFFFFDB, 0xFFFFFFFF])
def test_sound_goes_on_beyond_a_placeholder_size(size):
    os.truncate(wav(1, b"", size), 44 + 2**32 + 100)
    assert len(voxwave.read("a.wav", slice=f"t={2**32}:").data) == 100


def test_ome_zarr_of_a_newer_version_is_read_and_of_an_unknown_one_refused():
    image = voxwave.read(case("ome_0_6.zarr"))
    assert (image.axes, str(image.spacing["x"])) == ("CYX", "0.5um")
    voxwave.write("a.zarr", image)
    document = json.loads(Path("a.zarr/zarr.json").read_text())
    document["attributes"]["ome"]["version"] = "0.9"
    Path("a.zarr/zarr.json").write_text(json.dumps(document))
    with pytest.raises(FormatError, match=r"0\.9"):
        voxwave.read("a.zarr")


def test_an_archive_too_large_for_the_memory_is_not_called_damaged(monkeypatch):
    import scipy.sparse

    scipy.sparse.save_npz("a.npz", scipy.sparse.eye_array(9, format="csr"))
    monkeypatch.setattr("voxwave.core.limits._SURELY_FREE_BYTES", 40)
    monkeypatch.setattr("voxwave.core.limits.free_memory", lambda: 40)
    with pytest.raises(voxwave.DeviceError, match="is free"):
        voxwave.read("a.npz")


@pytest.mark.parametrize("ending", ["npy", "csv", "mat", "parquet"])
def test_a_marker_that_the_output_cannot_declare_becomes_nan(ending):
    np.save("a.npy", np.array([1, -999, 3], "i2"))
    assert call_here(f"convert a.npy -o b.{ending} --missing=-999") == (0, "")
    marked = voxwave.calc(voxwave.read("a.npy", missing=[-999]), "x", dtype="int16")
    voxwave.write(f"c.{ending}", marked)
    for name in "bc":
        found = voxwave.read(f"{name}.{ending}", coordinate="none")
        np.testing.assert_array_equal(np.ravel(found.data), [1, np.nan, 3])


def test_integers_that_cannot_declare_their_missing_samples_are_refused():
    np.save("a.npy", np.array([1, -999, 3], "i2"))
    status, messages = call_here("convert a.npy -o b.npy --missing=-999 --dtype int16")
    assert status == 1 and "--dtype float" in messages and not os.path.exists("b.npy")
    assert call_here("convert a.npy -o b.npy --missing=-998 --dtype int16") == (0, "")
    assert np.load("b.npy").tolist() == [1, -999, 3]
    line = "calc a.npy -o b.npy --missing=-999 --dtype same --expr 'where(isnan(x), -999, x)'"
    assert call_here(line) == (0, "")
    assert np.load("b.npy").tolist() == [1, -999, 3]
    status, messages = call_here(f"convert a.npy -o {os.devnull} --missing=-999 --dtype same")
    assert status == 1 and "--dtype float" in messages


@pytest.mark.parametrize("ending", ["tif", "npy"])
def test_a_copy_keeps_the_missing_pixels_behind_a_palette(ending):
    colours = np.zeros((3, 256), "u2")
    colours[0, 1] = colours[1, 2] = 65535
    nodata = [(42113, "s", 0, "2", True)]
    tifffile.imwrite("a.tif", np.array([[0, 1, 2]], "u1"), colormap=colours, extratags=nodata)
    assert call_here(f"convert a.tif -o b.{ending}")[0] == 0
    expected = [[[0, 0, 0], [255, 0, 0], [np.nan] * 3]]
    np.testing.assert_array_equal(voxwave.read(f"b.{ending}").data, expected)


def test_a_pyramid_takes_no_mean_of_a_marker():
    np.save("a.npy", np.array([[2, 4, 6, -999], [2, 4, 6, 8]], "i2"))
    assert call_here("convert a.npy -o a.zarr --missing=-999 --levels 2 --downsample mean")[0] == 0
    np.testing.assert_array_equal(voxwave.read("a.zarr", select=1).data, [[3, np.nan]])


def test_missing_cannot_name_an_entry_of_a_sparse_matrix():
    voxwave.write("a.npz", np.array([[0, -999.0], [1, 0]]))
    with pytest.raises(voxwave.ParameterError, match="leave --missing out"):
        voxwave.read("a.npz", missing=[-999])


def test_labels_take_neither_the_scale_nor_the_missing_values_of_the_image():
    image = np.zeros((4, 9), "u2")
    image[1, [1, 4, 7]] = 5, 6, 7
    calibration = {"cf": 0, "c0": -1000, "c1": 2}
    tifffile.imwrite("a.tif", image, imagej=True, metadata=calibration)
    assert call_here("label a.tif -o labels.tif --no-unscale")[0] == 0
    assert "scaling" not in info("labels.tif")
    line = "reduce a.tif -o cells.csv --by labels.tif --op max --unscale --missing 2"
    assert call_here(line)[0] == 0
    cells = np.genfromtxt("cells.csv", delimiter=",", names=True)
    assert (cells["label"].tolist(), cells["max"].tolist()) == ([1, 2, 3], [-990, -988, -986])


@pytest.mark.parametrize("name", ["max", "median", "mean", "sum"])
def test_statistics_are_of_the_calibrated_values(name):
    stored = noise((5, 6, 8), "u2")
    fields = {"axes": "ZYX", "cf": 0, "c0": -1000, "c1": 2}
    tifffile.imwrite("a.tif", stored, imagej=True, metadata=fields)
    assert call_here(f"reduce --op {name} --axes z a.tif -o b.tif") == (0, "")
    expected = getattr(np, name)(2.0 * stored - 1000, axis=0)
    np.testing.assert_allclose(tifffile.imread("b.tif"), expected, rtol=1e-6)
    assert "scaling" not in info("b.tif")

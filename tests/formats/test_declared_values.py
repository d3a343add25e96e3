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
from voxwave import FormatError, ShapeError, VoxwaveWarning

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


def test_a_scale_is_applied_on_request_and_named_otherwise():
    scaled_tiff("a.tif", tags=[(42113, "s", 0, "300", True)])
    with pytest.warns(VoxwaveWarning, match="0.1.*-5.*--unscale"):
        np.testing.assert_array_equal(voxwave.read("a.tif").data, [[0, 100], [200, np.nan]])
    assert call_here("convert a.tif -o a.npy --unscale") == (0, "")
    np.testing.assert_array_equal(np.load("a.npy"), [[-5, 5], [15, np.nan]])


@pytest.mark.parametrize("ending", ["tif", "ome.tif", "zarr", "h5"])
def test_a_scale_is_carried_while_it_holds(ending):
    scaled_tiff("a.tif")
    for line, expected in ("smooth --sigma 0", 0.1 * STORED - 5), ("calc --expr 2*x", 2 * STORED):
        assert call_here(f"{line} a.tif -o b.{ending}")[0] == 0
        np.testing.assert_allclose(voxwave.read(f"b.{ending}", unscale=True).data, expected)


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
        (2, 0, {"_ARRAY_DIMENSIONS": ["x"]}, []),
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
def test_a_marker_that_the_output_cannot_declare_is_said(ending):
    np.save("a.npy", np.array([1, -999, 3], "i2"))
    status, messages = call_here(f"convert a.npy -o b.{ending} --missing=-999")
    assert status == 0 and "written as -999" in messages and "calc --expr x" in messages
    assert call_here(f"calc a.npy -o c.{ending} --missing=-999 --expr x")[0] == 0
    found = voxwave.read(f"c.{ending}", coordinate="none")
    np.testing.assert_array_equal(np.ravel(found.data), [1, np.nan, 3])


def test_labels_take_neither_the_scale_nor_the_missing_values_of_the_image():
    image = np.zeros((4, 9), "u2")
    image[1, [1, 4, 7]] = 5, 6, 7
    calibration = {"cf": 0, "c0": -1000, "c1": 2}
    tifffile.imwrite("a.tif", image, imagej=True, metadata=calibration)
    assert call_here("label a.tif -o labels.tif")[0] == 0
    assert "scaling" not in info("labels.tif")
    line = "reduce a.tif -o cells.csv --by labels.tif --op max --unscale --missing 2"
    assert call_here(line)[0] == 0
    cells = np.genfromtxt("cells.csv", delimiter=",", names=True)
    assert (cells["label"].tolist(), cells["max"].tolist()) == ([1, 2, 3], [-990, -988, -986])


@pytest.mark.parametrize(
    ("line", "holds"),
    [
        ("reduce --op max --axes z", True),
        ("reduce --op median --axes z", True),
        ("reduce --op mean --bin y=2,x=2", True),
        ("reduce --op sum --axes z", False),
        ("reduce --op std --bin y=2,x=2", False),
        ("calc --expr x-mean(x)", False),
    ],
)
def test_a_scale_outlasts_the_statistics_that_it_holds_for(line, holds):
    fields = {"axes": "ZYX", "cf": 0, "c0": -1000, "c1": 2}
    tifffile.imwrite("a.tif", noise((5, 6, 8), "u2"), imagej=True, metadata=fields)
    assert call_here(f"{line} a.tif -o b.tif")[0] == 0
    assert info("b.tif").get("scaling") == ([{"scale": 2, "offset": -1000}] if holds else None)

"""Every command that applies, on every public file; and the files of particular microscopes."""

import warnings
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import voxwave
from specimens import micromanager_stack
from support import CORPUS, noise, records, shell
from voxwave import FormatError

pytestmark = pytest.mark.usefixtures("here")
NEED_A_CHOICE = ("multiseries", "disk-matlab")
#: The options, and the same through the library.
COMMANDS = {
    "smooth --sigma 1": lambda x: voxwave.smooth(x, 1),
    "log --sigma 1": lambda x: voxwave.log(x, 1),
    "fft --spectrum magnitude": lambda x: voxwave.fft(x, spectrum="magnitude"),
    "interp --num 7": lambda x: voxwave.interp(None, x, num=7),
    "compare --gt 1": lambda x: voxwave.compare(x, "gt", 1),
}


@pytest.mark.parametrize("line", COMMANDS)
def test_the_command_equals_the_library_on_every_array(device, line):
    paths = [
        path
        for folder in ("tiff", "npy", "csv", "wav")
        for path in sorted(CORPUS.glob(f"{folder}/*"))
        if not path.name.startswith((*NEED_A_CHOICE, "sparse"))
    ]
    if not paths:
        pytest.skip("the corpus of public files is absent")
    Path("list").write_text("\n".join(map(str, paths)))
    options = f"--from-list list -o 'out/{{name}}.npy' --device {device.name} --timings t"
    shell(f"voxwave {line} {options} || true")
    for record in records("t"):
        if "imagecodecs" in (record["message"] or ""):
            continue
        if "may hold colours" in (record["message"] or ""):
            picture = voxwave.read(record["input"])
            assert picture.dtype == np.uint8 and picture.shape[2:] in ((3,), (4,))
            with pytest.raises(voxwave.ShapeError, match="--layout"):
                COMMANDS[line](picture)
            continue
        assert record["status"] == "ok", record["message"]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = COMMANDS[line](voxwave.read(record["input"])).data
        scale = abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
        found, is_finite = np.load(record["output"]), np.isfinite(expected)
        assert (np.isfinite(found) == is_finite).all(), record["input"]
        error = abs(found[is_finite].astype(float) - expected[is_finite]).max(initial=0)
        assert error <= 1e-3 * scale, record["input"]


def test_micromanager_positions_are_a_batch_and_its_own_record_gives_the_spacing(here):
    planes = noise((2, 3, 4, 2, 6, 7), "u2")
    settings = {"PixelSize_um": 0.325, "z-step_um": -2, "Interval_ms": 500, "ChNames": ["a", "b"]}
    for position in range(3):
        micromanager_stack(here / f"run_MMStack_Pos{position}.tif", planes, settings, [position])
    stack = voxwave.read("run_MMStack_Pos1.tif")
    assert (stack.axes, stack.channel_names) == ("TRZCYX", ("a", "b"))
    steps = {"t": (500, "ms"), "z": (2, "um"), "y": (0.325, "um"), "x": (0.325, "um")}
    voxwave.write("out.tif", voxwave.smooth(stack, 1))
    result = voxwave.read("out.tif")
    assert (result.axes, result.spacing) == (stack.axes, steps)
    expected = ndimage.gaussian_filter(planes.astype(float), (0, 0, 1, 0, 1, 1))
    np.testing.assert_allclose(result.data, expected, rtol=1e-5)
    Path("run_MMStack_Pos2.tif").unlink()
    with pytest.raises(FormatError, match="missing"):
        voxwave.read("run_MMStack_Pos1.tif")


def test_an_uncalibrated_micromanager_file_has_no_spacing(here):
    settings = {"z-step_um": 0, "Interval_ms": 0}
    micromanager_stack(here / "a_MMStack.tif", noise((2, 1, 3, 1, 6, 7), "u2"), settings)
    assert voxwave.read("a_MMStack.tif").spacing == {}


def test_microns_beside_a_resolution_per_centimetre_are_read_as_imagej_reads_them():
    description = tifffile.imagej_description((6, 7), unit="um")
    options = {"resolution": (40000, 40000), "resolutionunit": "centimeter", "metadata": None}
    tifffile.imwrite("a.tif", noise((6, 7), "u1"), description=description, **options)
    assert voxwave.read("a.tif").spacing["x"] == (0.25, "um")


def with_nodata(data, text, **options):
    tifffile.imwrite("a.tif", data, extratags=[(42113, "s", 0, text)], **options)
    return voxwave.read("a.tif").data


@pytest.mark.parametrize("text", ["-3.40282306073709653e+38", "-3.40282e+38", "-3.402824e+38"])
def test_nodata_at_the_end_of_float32_however_it_is_rounded(text):
    data = np.array([[-3.402823e38, np.finfo("f4").min, -3.4e38, 1]], "f4")
    assert np.isnan(with_nodata(data, text)).tolist() == [[True, True, False, False]]


def test_nodata_of_64_bits_and_behind_a_palette():
    data = np.array([[2**64 - 1, 2**64 - 2]], "u8")
    assert np.isnan(with_nodata(data, str(2**64 - 1))).tolist() == [[True, False]]
    colours = np.stack([np.arange(256) * 257, np.zeros(256), np.zeros(256)]).astype("u2")
    found = with_nodata(np.array([[0, 7]], "u1"), "0", colormap=colours)
    np.testing.assert_array_equal(found, [[[np.nan] * 3, [7, 0, 0]]])


def test_a_meaning_that_is_not_kept_gets_a_warning():
    tifffile.imwrite("a.tif", noise((5, 6, 3), "u1"), photometric="icclab")
    with pytest.warns(voxwave.VoxwaveWarning, match="CIELab"):
        voxwave.read("a.tif")


def test_a_scale_that_names_no_band_is_applied():
    scale = [(42112, "s", 0, '<Item name="SCALE" role="scale">0.01</Item>')]
    tifffile.imwrite("a.tif", np.full((5, 6), 200, "u1"), extratags=scale)
    np.testing.assert_allclose(voxwave.read("a.tif").data, 2)


@pytest.mark.filterwarnings("ignore:Stored array in format")
def test_structured_arrays_with_any_names_and_bytes():
    fields = [("Δ温度", "f4"), ("note", "S4"), *((f"column_{n}", "u1") for n in range(600))]
    table = np.zeros(2, fields)
    table["note"] = [b"caf\xe9", b"x"]
    np.save("a.npy", table)
    with pytest.raises(FormatError, match="--encoding"):
        voxwave.read("a.npy")
    found = voxwave.read("a.npy", encoding="latin-1")
    assert (found.names[0], found.shape, found["note"][0]) == ("Δ温度", (2, 601), "café")

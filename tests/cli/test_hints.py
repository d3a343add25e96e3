"""A hint names an option that the user can give, and that then works."""

import ast
import re
import shutil

import click
import numpy as np
import pytest
import tifffile

import voxwave
from support import ROOT, noise, ok, refused
from voxwave_cli.main import cli

pytestmark = pytest.mark.usefixtures("here")
MATRIX = ROOT / "sample_data/matrices/membrane.mtx"


def test_the_channels_of_a_colour_image():
    tifffile.imwrite("rgb.tif", image := noise((8, 9, 3), "u1"), photometric="rgb")
    assert "write s in place of c" in refused("convert rgb.tif -o out.npy --slice c=2")
    for colour in 2, "blue":
        ok(f"convert rgb.tif -o out.npy --slice s={colour}")
        np.testing.assert_array_equal(np.load("out.npy"), image[..., 2])
    for cuts in "c=1,0", "y=0:4,s=1,0,x=2":
        assert "give --columns 1,0\n" in refused(f"convert rgb.tif -o out.npy --slice {cuts}", 2)
    ok("convert rgb.tif -o out.npy --columns 1,0")
    np.testing.assert_array_equal(np.load("out.npy"), image[..., [1, 0]])


def test_an_axis_without_a_letter():
    np.save("a.npy", np.arange(6))
    assert "by its number, 0, or" in refused("convert a.npy -o out.npy --slice t=2:4")
    for options in "--slice 0=2:4", "--layout t --slice t=2:4":
        ok(f"convert a.npy -o out.npy {options}")
        assert np.load("out.npy").tolist() == [2, 3]


@pytest.mark.parametrize("command", ["spmv", "solve"])
def test_a_shape_for_one_vector(command):
    line = f"{command} {MATRIX} --ones -o out.npy --shape 24,25"
    assert "--axes 0 for a vector" in refused(line, 2)
    ok(f"{line} --axes 0")
    assert np.load("out.npy").shape == (24, 25)


def test_the_flag_that_was_given_is_the_one_to_leave_out():
    np.save("A.npy", np.ones((2, 3)))
    np.save("x.npy", np.ones(3))
    assert "without --adjoint" in refused("spmv A.npy x.npy -o out.npy --adjoint")


@pytest.mark.parametrize("band", ["8Hz..13Hz", "8Hz:13Hz", "0.008kHz..0.013kHz", "8..13"])
def test_a_band_of_our_own_spectrum(band):
    ok(
        f"fft {ROOT}/sample_data/signals/hum.wav -o psd.csv --real --frame 1s --spectrum psd "
        "--average mean"
    )
    ok(f"convert psd.csv -o band.csv --slice t={band} --strict")
    assert np.loadtxt("band.csv", delimiter=",", skiprows=1)[:, 0].tolist() == [8, 9, 10, 11, 12]


def test_every_option_that_a_message_names_exists():
    context = click.Context(cli)
    options = {}
    for name in cli.list_commands(context):
        command = cli.get_command(context, name)
        commands = [command, *getattr(command, "commands", {}).values()]
        parameters = [one for each in commands for one in each.get_params(context)]
        options[name] = {flag for one in parameters for flag in one.opts + one.secondary_opts}
    every = set().union(*options.values())
    unknown = []
    for path in (ROOT / "toolkit").rglob("*.py"):
        text = path.read_text("utf-8")
        nodes = ast.walk(ast.parse(text)) if " --" in text else ()
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                for word, flag in re.findall(r"(\w+) (--[a-z][a-z-]*[a-z])\b(?!-)", node.value):
                    if flag not in options.get(word, every):
                        unknown.append(f"{path.name}: {word} {flag}")
    assert unknown == ["tree.py: h5repack --merge"]


def test_regridding_a_field_with_levels():
    xarray = pytest.importorskip("xarray")

    def save(name, levels, unit, step):
        lat, lon = np.arange(0, 13.0, step), np.arange(0, 25.0, step)
        places = {
            "level": ("level", levels, {"units": unit, "axis": "Z"}),
            "lat": ("lat", lat, {"units": "degrees_north"}),
            "lon": ("lon", lon, {"units": "degrees_east"}),
        }
        values = np.add.outer(levels, np.add.outer(2 * lat, lon))
        xarray.DataArray(values, places, tuple(places), "u").to_netcdf(name, engine="scipy")
        return values

    save("fine.nc", [200.0, 500, 850], "hPa", 1)
    expected = save("coarse.nc", [200.0, 500, 850], "hPa", 3)
    save("surface.nc", [0.0], "m", 3)
    assert "as in --step y=3deg,x=3deg" in refused("interp fine.nc -o out.npy --step 3deg")
    said = refused("interp fine.nc -o out.npy --step y=3deg,x=3deg --strict")
    assert "--method linear accepts it" in said
    for grid in "--step y=3deg,x=3deg", "--like surface.nc":
        ok(f"interp fine.nc -o out.npy {grid} --strict --method linear")
        np.testing.assert_allclose(np.load("out.npy"), expected)


def test_a_signal_without_a_rate():
    np.save("a.npy", np.sin(np.arange(500) * 2 * np.pi / 50))
    line = "peaks a.npy -o peaks.csv --min-distance 100ms"
    assert "--layout T" in refused(f"{line} --spacing t=250Hz")
    assert "--spacing t=250Hz" in refused(f"{line} --layout T")
    ok(f"{line} --layout T --spacing t=250Hz")
    ok("reduce peaks.csv -o median.csv --columns interval --op median --nan ignore --strict")
    np.testing.assert_allclose(np.loadtxt("median.csv", skiprows=1), 0.2, atol=0.005)


def test_a_guessed_coordinate_can_be_confirmed():
    np.savetxt("a.csv", [[1, 5], [2, 3], [4, 4]], delimiter=",", header="my clock,a", comments="")
    line = "convert a.csv -o out.csv --strict"
    assert "--coordinate 'my clock' confirms" in refused(line)
    ok(f"{line} --coordinate 'my clock'")
    assert np.loadtxt("out.csv", delimiter=",", skiprows=1)[:, 1].tolist() == [5, 3, 4]


def test_a_psf_of_several_beads():
    y, x = np.indices((31, 61))
    beads = sum(np.exp(-((y - 15) ** 2 + (x - at) ** 2) / 4) for at in (15, 45))
    np.save("beads.npy", beads)
    line = "deconvolve beads.npy -o out.npy --iterations 10 --strict --psf"
    assert "2 bright spots" in refused(f"{line} beads.npy")
    ok("convert beads.npy -o bead.npy --slice x=0:31")
    ok(f"{line} bead.npy")
    assert np.load("out.npy")[15, 15] > beads[15, 15]


def test_the_tolerance_holds_for_the_type_that_is_written():
    line = f"solve {MATRIX} --ones -o out.npy --dtype float32"
    assert "a wider --dtype, or --tolerance" in refused(f"{line} --tolerance 1e-8")
    ok(f"{line} --tolerance 1e-4")
    assert np.load("out.npy").dtype == np.float32
    ok(f"{line} --tolerance 1e-8 --dtype float64")


@pytest.mark.parametrize(
    ("wrong", "hint", "right"),
    [
        ("convert a.tif --slice z=1,3", "z=1:4", "convert a.tif --slice z=1:4"),
        ("convert a.tif --slice z=6", "0 to 5", "convert a.tif --slice z=5"),
        ("smooth a.tif --sigma 2 um", "as in 2um", "smooth a.tif --sigma 2um --spacing 1um"),
        ("smooth a.tif --sigma 2px", "none for samples", "smooth a.tif --sigma 2"),
        (
            "smooth a.tif --sigma 2um",
            "--spacing z=1um,y=1um,x=1um,",
            "smooth a.tif --sigma 2um --spacing z=1um,y=1um,x=1um",
        ),
        (
            "chain a.tif --do median --size 3",
            "--do 'median --size",
            "chain a.tif --do 'median --size 3'",
        ),
        ("align a.tif --along z --to frist", "first, ", "align a.tif --along z --to first"),
        ("filter a.wav --bandpass 50-200Hz", "5Hz,20Hz", "filter a.wav --bandpass 50Hz,200Hz"),
        ("convert a.wav --slice t=50Hz..200Hz", "--bandpass", "filter a.wav --bandpass 50Hz,200Hz"),
    ],
)
def test_slips_of_the_hand(wrong, hint, right):
    voxwave.write("a.tif", voxwave.Array(np.stack([noise((40, 50))] * 6), "ZYX"))
    shutil.copy(ROOT / "sample_data/signals/hum.wav", "a.wav")
    status = 1 if hint in ("0 to 5", "--bandpass") or "--spacing" in hint else 2
    assert hint in refused(f"{wrong} -o out.npy", status)
    ok(f"{right} -o out.npy")


def test_one_frequency_of_a_spectrum():
    ok(f"fft {ROOT}/sample_data/signals/hum.wav -o all.csv --real --spectrum amplitude")
    ok("convert all.csv -o one.npy --slice t=440.1Hz")
    assert np.load("one.npy").item() == pytest.approx(0.3, abs=0.01)

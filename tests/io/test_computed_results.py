"""What changes in a file once its values are computed: sound is float, and notes may go."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy.io import wavfile

import voxwave
from support import call_here, noise, shell
from voxwave import Array, FormatError

pytestmark = pytest.mark.usefixtures("here")
LOUD = np.tile(np.array([30000, -30000], "i2").repeat(20), 5)
THRICE = 3 * (LOUD / 2**15)


@pytest.fixture
def sound(here):
    wavfile.write("in.wav", 8000, LOUD)


@pytest.mark.usefixtures("sound")
@pytest.mark.parametrize(
    "command",
    [
        "calc in.wav --expr 'x * 3'",
        "calc in.wav --expr 'x * 3 * max(x) / max(x)'",
        "smooth in.wav --taps 3",
        "filter in.wav --kernel three.npy",
        "chain in.wav --do 'calc --expr x --dtype same' --do 'calc --expr 3*x'",
        "calc in.npy --spacing 8kHz --expr 'x * 3.0'",
        "calc in.npy --spacing 8kHz --expr 'x * 3.0' --dtype float32",
    ],
)
def test_computed_sound_is_float_at_its_own_level(command):
    np.save("in.npy", LOUD)
    np.save("three.npy", [3.0])
    assert call_here(f"{command} -o out.wav")[0] == 0
    np.testing.assert_allclose(
        wavfile.read("out.wav")[1], THRICE.astype("f4"), rtol=1e-6, strict=True
    )


@pytest.mark.usefixtures("sound")
@pytest.mark.filterwarnings("ignore:.*when played")
def test_so_it_is_in_the_library():
    read = voxwave.read("in.wav")
    for louder in voxwave.smooth(read, taps=[3]), read * 3:
        voxwave.write("out.wav", louder)
        np.testing.assert_allclose(wavfile.read("out.wav")[1], THRICE, rtol=1e-6)
    read.data *= 3
    with pytest.raises(FormatError, match="200 samples are beyond full scale"):
        voxwave.write("out.wav", read)


@pytest.mark.usefixtures("sound")
def test_it_stays_float_through_another_format():
    assert call_here("calc in.wav --expr 'x * 3' -o a.zarr")[0] == 0
    assert call_here("convert a.zarr -o out.wav")[0] == 0
    np.testing.assert_allclose(wavfile.read("out.wav")[1], THRICE, rtol=1e-6)


@pytest.mark.usefixtures("sound")
def test_a_pipe_clips_nothing_though_it_starts_with_flac():
    pytest.importorskip("soundfile")
    assert call_here("convert in.wav -o in.flac") == (0, "")
    shell("voxwave calc in.flac --expr 'x * 4' | voxwave calc - --expr 'x / 4' -o out.wav")
    np.testing.assert_array_equal(wavfile.read("out.wav")[1], LOUD / 2**15)


@pytest.mark.usefixtures("sound")
def test_flac_takes_computed_sound_that_it_can_hold():
    soundfile = pytest.importorskip("soundfile")
    assert call_here("calc in.wav --expr 'x / 7' -o out.flac --strict") == (0, "")
    np.testing.assert_allclose(soundfile.read("out.flac")[0], LOUD / 2**15 / 7, atol=2**-23)
    for expression in "x * 3", "sqrt(x)":
        status, messages = call_here(f"calc in.wav --expr '{expression}' -o bad.flac")
        assert (status, Path("bad.flac").exists()) == (1, False)
        assert "write .wav" in messages
    assert call_here("calc in.wav --expr 'x * 3 / max(abs(x * 3))' -o out.flac") == (0, "")
    with pytest.raises(FormatError, match="loudest sample"):
        voxwave.write("bad.flac", Array(noise(99) * 1e-9, "T", "8kHz"))


def test_a_rate_is_not_rounded_audibly():
    with pytest.raises(FormatError, match="interp --step 3Hz"):
        voxwave.write("a.wav", Array(noise(9), "T", "2.5Hz"))


@pytest.fixture
def named_image(here):
    image = noise((3, 8, 9), "u2")
    tifffile.imwrite("a.tif", image, imagej=True, metadata={"axes": "ZYX", "Info": "Lovelace"})


def names_the_person():
    return "Lovelace".encode("utf-16-le") in Path("b.tif").read_bytes()


@pytest.mark.usefixtures("named_image")
@pytest.mark.parametrize(
    ("command", "is_kept"),
    [
        ("convert --dtype float32", True),
        ("smooth --sigma 1", True),
        ("median --size 3", True),
        ("morph --op open --size 3", True),
        ("reduce --op median --axes z", True),
        ("convert --dtype bool", False),
        ("compare --gt 9", False),
        ("calc --expr 'x > otsu(x)'", False),
        ("label", False),
        ("chain --do 'compare --gt 9' --do 'morph --op open --size 3'", False),
        ("chain --do 'calc --expr x>9' --do label", False),
        ("reduce --op argmax --axes z --dtype uint16", False),
        ("fft --spectrum magnitude", False),
        ("log --sigma 1", False),
    ],
)
def test_imagejs_info_stays_only_with_the_measured_values(command, is_kept):
    assert call_here(f"{command} a.tif -o b.tif")[0] == 0
    assert names_the_person() == is_kept


@pytest.mark.usefixtures("named_image")
def test_nor_do_the_librarys_masks_get_it():
    image = voxwave.read("a.tif")
    for result, is_kept in (image[1:], True), (image > 9, False):
        voxwave.write("b.tif", result)
        assert names_the_person() == is_kept

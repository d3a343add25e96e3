"""WAV, against SciPy and Python's own wave module."""

import struct
import wave
from pathlib import Path

import numpy as np
import pytest
from scipy.io import wavfile

import voxwave
from support import command_here, corpus, noise
from voxwave import FormatError, VoxwaveWarning
from voxwave.core.description import Description
from voxwave.core.metadata import Metadata
from voxwave.core.units import Quantity
from voxwave.io.formats.wav.writer import WavSink

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "f4", "f8"])
@pytest.mark.parametrize("shape", [(101,), (101, 2), (0,), (50, 6)])
def test_sound_is_read_at_full_scale_1_and_written_back_unchanged(dtype, shape):
    stored = noise(shape, dtype)
    wavfile.write("in.wav", 44100, stored)
    sound = voxwave.read("in.wav")
    offset, scale = {"u1": (128, 128), "i2": (0, 2**15), "i4": (0, 2**31)}.get(dtype, (0, 1))
    np.testing.assert_array_equal(sound.data, (stored.astype(float) - offset) / scale)
    assert sound.spacing["t"] == (1 / 44100, "s")
    voxwave.write("out.wav", sound)
    rate, again = wavfile.read("out.wav")
    assert rate == 44100
    np.testing.assert_array_equal(again, stored, strict=True)


def test_24_bits():
    samples = [0, 1, -1, 2**23 - 1, -(2**23), 5]
    frames = b"".join(value.to_bytes(3, "little", signed=True) for value in samples)
    with wave.open("in.wav", "wb") as file:
        file.setparams((2, 3, 8000, 0, "NONE", ""))
        file.writeframes(frames)
    sound = voxwave.read("in.wav")
    assert (sound.data.ravel() * 2**23).tolist() == samples
    voxwave.write("out.wav", sound)
    assert Path("out.wav").read_bytes() == Path("in.wav").read_bytes()


def test_big_endian_with_other_chunks_and_an_open_size():
    header = b"RIFX\0\0\0\0WAVELIST\0\0\0\3abc\0fmt " + struct.pack(
        ">IHHIIHH", 16, 1, 1, 8, 16, 2, 16
    )
    for size in 4, 0xFFFFFFFF, 0:
        Path("in.wav").write_bytes(header + b"data" + struct.pack(">Ihh", size, 16384, -8192))
        assert voxwave.read("in.wav").data.tolist() == [0.5, -0.25]


def test_beyond_4_gb_it_is_rf64():
    frames = 2**31 + 3
    sound = Description.labelled(
        (frames,), np.dtype("i2"), "T", (Quantity(1 / 8000, "s"),), Metadata()
    )
    with open("big.wav", "w+b") as file:  # All but the last sample is a hole.
        sink = WavSink(file.fileno(), sound)
        sink.write((range(frames - 1, frames),), np.array([16384], "i2"))
        sink.finish()
        assert file.read(4) == b"RF64"
    assert wavfile.read("big.wav", mmap=True)[1][-1] == 16384
    assert voxwave.read("big.wav", slice="t=-2:").data.tolist() == [0, 0.5]


@pytest.mark.parametrize("length", [20, 40, 100])
def test_a_file_that_is_cut_short_is_an_error(length):
    wavfile.write("in.wav", 8000, noise(100, "i2"))
    Path("in.wav").write_bytes(Path("in.wav").read_bytes()[:length])
    with pytest.raises(FormatError, match="cut short"):
        voxwave.read("in.wav")


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("", np.float32(0.25)),
        ("--dtype same", np.int16(8192)),
        ("--dtype uint8", np.uint8(160)),
        ("--dtype int32", np.int32(2**29)),
        ("--dtype float32", np.float32(0.25)),
    ],
)
def test_the_level_survives_filtering_and_any_type(option, expected):
    wavfile.write("in.wav", 8000, np.tile(np.array([8192, 0], "i2"), (40, 1)))
    assert not command_here(f"smooth in.wav -o out.wav --sigma 0.5ms {option}").stderr
    result = wavfile.read("out.wav")[1]
    assert result.dtype == expected.dtype
    np.testing.assert_allclose(result[:, 0], expected, rtol=1e-6)


def test_clipping_that_is_asked_for_warns_and_never_wraps():
    wavfile.write("in.wav", 8000, np.full(9, 30000, "i2"))
    louder = voxwave.smooth(voxwave.read("in.wav"), taps=[1, 1, 1], dtype="same")
    with pytest.warns(VoxwaveWarning, match="9 samples.*were clipped"):
        voxwave.write("out.wav", louder)
    assert (wavfile.read("out.wav")[1] == 32767).all()


def test_sound_survives_a_table_and_needs_a_rate():
    stored = noise((99, 2), "i2")
    wavfile.write("in.wav", 44100, stored)
    voxwave.write("sound.csv", voxwave.read("in.wav"))
    voxwave.write("out.wav", voxwave.read("sound.csv"))
    rate, samples = wavfile.read("out.wav")
    assert rate == 44100 and (samples * 2**15 == stored).all()
    with pytest.raises(FormatError, match="sample rate"):
        voxwave.write("bare.wav", stored)
    voxwave.write("bare.wav", voxwave.Array(stored, "TC", "8kHz"))
    np.testing.assert_array_equal(wavfile.read("bare.wav")[1], stored, strict=True)


@pytest.mark.parametrize("name", ["7_jackson_0", "sine_1khz", "voice-note"])
def test_public_recordings(name):
    rate, stored = wavfile.read(corpus(f"wav/{name}.wav"))
    sound = voxwave.read(corpus(f"wav/{name}.wav"))
    assert (sound.data * 2**15 == stored).all() and sound.spacing["t"].value == 1 / rate


def test_24_bits_in_the_low_bytes_of_four():
    with pytest.warns(VoxwaveWarning, match="low bits"):
        sound = voxwave.read(corpus("wav/waveformatextensible-24bit-4byte-48kHz-stereo.wav"))
    assert (sound.data * 2**23).tolist() == [[-96, 23052], [8388607, -8360672]]
    voxwave.write("out.wav", sound)
    assert wavfile.read("out.wav")[1][0, 0] == -96 * 256

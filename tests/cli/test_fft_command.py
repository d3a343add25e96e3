"""fft as a step of the engine, and as a real command."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

import voxwave
from engine_runs import fft_with, interp_with, run
from support import ROOT, command_here, corpus, info, noise, records, shell, voxwave_command

pytestmark = pytest.mark.usefixtures("here")
BEADS = ROOT / "sample_data" / "beads.tif"


def table(name="out.csv"):
    header = Path(name).read_text().split("\n")[0].split(",")
    return dict(zip(header, np.loadtxt(name, delimiter=",", skiprows=1).T, strict=True))


@given(st.sampled_from([4, 12, 30]), st.integers(1, 9))
def test_a_spectrogram_in_any_blocks(device, hop, frames):
    x = noise((3, 200), "f8")
    x[1, [5, 77, 199]] = np.nan
    steps = [fft_with(axes=1, frame=12, hop=hop, real=True, window="hann")]
    whole, first = run(x, steps)
    cut, second = run(x, steps, device, (2, frames, 7))
    np.testing.assert_allclose(cut, whole, atol=1e-13)
    assert first.warnings == second.warnings != []


def test_only_the_batch_is_cut_to_fit_the_memory(device):
    x = noise((300, 40, 30), "f4")
    out, result = run(x, [fft_with(axes="yx")], device, memory=2**21)
    assert result.plan.blocks > 1 and result.plan.block[1:] == (40, 30)
    np.testing.assert_allclose(out, np.fft.fft2(x), atol=1e-3)


def test_a_later_step_may_want_only_part_of_a_spectrum(device):
    x = noise((40, 64), "f8")
    steps = [fft_with(axes=1, spectrum="magnitude"), interp_with(at=np.array([7.0, 9]))]
    out, _ = run(x, steps, device, (16, 2))
    np.testing.assert_allclose(out, abs(np.fft.fft(x))[:, [7, 9]])


@pytest.mark.parametrize("options", ["", "--shift", "--interleaved --real"])
def test_a_pipe_there_and_back_restores_the_image(device, options):
    shell(
        f"voxwave fft {BEADS} {options} | voxwave fft - --inverse {options} > out.tif",
        VOXWAVE_DEVICE=device.name,
    )
    np.testing.assert_allclose(tifffile.imread("out.tif"), tifffile.imread(BEADS), atol=1e-3)
    assert [info("out.tif")[key] for key in ("axes", "spacing")] == ["ZYX", info(BEADS)["spacing"]]


def test_the_plan_is_shown_and_recorded(device):
    np.save("in.npy", noise((128, 120)))
    line = f"fft in.npy -o out.tif -v --device {device.name}"
    said = command_here(f"{line} --radix y=4 --radix x=4,5,6 --timings t.jsonl").stderr
    assert "4,4,4,2" in said and "4,5,6" in said and "--spectrum magnitude --shift" in said
    command_here(f"{line} -n 128,97 --timings t.jsonl")
    given, chosen = (record["plan"] for record in records("t.jsonl"))
    assert given == [[4, 4, 4, 2], [4, 5, 6]]
    assert chosen == [[16, 8] if device.name == "gpu" else None, None]
    command_here(f"{line} --axes x --radix 4,5,6 --timings t.csv")
    with open("t.csv", newline="") as file:
        assert next(csv.DictReader(file))["plan"] == "[[4, 5, 6]]"


@pytest.mark.parametrize(
    ("first", "cells", "option", "rate"),
    [
        ("t", np.arange(10) / 4, "", 4),
        ("t", np.arange(10) / 4, "--rate 2kHz", 2000),
        ("time (ms)", np.arange(10) * 2, "", 0.5),
        ("date", np.datetime64("2024-01-01") + np.arange(10), "", 1 / 86400),
        ("w", [0] * 10, "--columns v", 1),
    ],
)
def test_the_first_column_is_frequency(first, cells, option, rate):
    values = noise(10, "f8")
    rows = "".join(f"{cell},{value}\n" for cell, value in zip(cells, values, strict=True))
    Path("in.csv").write_text(f"{first},v\n{rows}")
    said = command_here(f"fft in.csv -o out.csv {option}").stderr
    found, name = table(), "frequency (1/ms)" if "ms" in first else "frequency"
    assert list(found) == [name, "v_real", "v_imag"] and not said
    np.testing.assert_allclose(found[name], np.fft.fftfreq(10, 1 / rate))
    np.testing.assert_allclose(found["v_real"] + 1j * found["v_imag"], np.fft.fft(values))


@pytest.mark.parametrize(
    ("there", "back"),
    [
        ("--real", "--real -n 9"),
        ("--real", "-n 9"),
        ("--real", "--rate 10"),
        ("", "--real"),
        ("--shift", "--shift"),
        ("--shift", ""),
    ],
)
def test_a_table_is_read_back(there, back):
    voxwave.write("in.csv", voxwave.Table({"t": np.arange(9) / 10, "a": noise(9), "b": range(9)}))
    said = shell(f"voxwave fft in.csv {there} | voxwave fft - --inverse {back} > out.csv").stderr
    before, after = voxwave.read("in.csv"), voxwave.read("out.csv")
    np.testing.assert_allclose(after.data, before.data, atol=1e-14)
    assert (after.coordinate == before.coordinate).all() and after.names == ("a", "b") and not said


@pytest.mark.parametrize(
    ("there", "back", "remedy"),
    [
        ("--real", "", "give -n 4, or -n 5"),
        ("", "--shift", "leave --shift out"),
        ("", "--slice t=1:", "keep all its rows"),
        ("--spectrum power", "", "no phase"),
    ],
)
def test_a_table_shows_when_an_option_is_missing(there, back, remedy):
    voxwave_command(f"fft - -o s.csv {there}", input=b"t,v\n0,1\n1,5\n2,3\n3,0\n")
    assert remedy in command_here(f"fft s.csv --inverse -o out.csv {back}", status=1).stderr


def test_sound_comes_back_at_its_rate_and_level():
    stored = noise((1001, 2), "i2") // 2
    wavfile.write("in.wav", 44100, stored)
    shell("voxwave fft in.wav | voxwave fft - --inverse --real -o out.wav --dtype float32")
    rate, samples = wavfile.read("out.wav")
    assert rate == 44100
    np.testing.assert_allclose(samples, stored / 2**15, atol=1e-6)


def test_a_spectrogram_as_a_table():
    wavfile.write("in.wav", 100, np.cos(2 * np.pi * 25 * np.arange(24) / 100))
    shell("voxwave fft in.wav --frame 80ms --real --spectrum magnitude > out.csv")
    found = table()
    assert list(found) == ["time (s)", "0", "12.5", "25", "37.5", "50"]
    np.testing.assert_allclose([found["time (s)"], found["25"]], [np.arange(1, 6) * 0.04, [4] * 5])


def test_gaps_and_uneven_rows_name_their_remedy():
    table = b"t,v\n0,1\n1,\n3,3\n4,0\n"
    assert "interp --step" in voxwave_command("fft - -o out.csv", input=table, status=1).stderr
    said = voxwave_command("fft - -o out.csv --spacing t=1s", input=table).stderr
    assert "interp --nan fill" in said


@pytest.mark.parametrize(("storage", "dtype"), [("float16", "f2"), ("bfloat16", "f4")])
def test_half_storage_gives_files_that_numpy_reads(device, storage, dtype):
    pairs = noise((5, 12, 2))
    np.save("in.npy", pairs)
    command_here(
        f"fft in.npy -o out.npy --axes -1 --interleaved --storage {storage} --device {device.name}"
    )
    out = np.load("out.npy")
    assert out.dtype == dtype and (dtype == "f2" or not (out.view("u4") & 0xFFFF).any())
    np.testing.assert_allclose(out @ [1, 1j], np.fft.fft(pairs @ [1, 1j]), atol=0.05)


@pytest.mark.parametrize(
    ("name", "period", "tolerance"),
    [("wav/sine_1khz.wav", 1e-3, 1e-9), ("csv/sunspots.csv", 11, 0.1)],
)
def test_public_signals_peak_where_they_are_known_to(name, period, tolerance):
    command_here("fft -o out.csv --real --detrend --spectrum power", corpus(name))
    frequency, power = table().values()
    assert 1 / frequency[power.argmax()] == pytest.approx(period, abs=tolerance)

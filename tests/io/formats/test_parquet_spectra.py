"""A spectrum in Parquet keeps what its inverse needs."""

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet
from scipy.io import wavfile

import voxwave
from support import call_here, noise

pytestmark = pytest.mark.usefixtures("here")


def run(line):
    assert call_here(line) == (0, "")


def spectrum_of_log(length=9, options="--real"):
    log = pd.DataFrame(
        {"time": 3 + np.arange(length) / 4, "a": noise(length), "b": np.arange(length) % 3.0}
    )
    log.to_csv("log.csv", index=False)
    run(f"fft log.csv {options} -o spectrum.parquet")
    return log


@pytest.mark.parametrize("length", [8, 9, 5001])
@pytest.mark.parametrize("options", ["--real", "--real --norm ortho", "--shift"])
def test_the_inverse_needs_no_options(length, options):
    log = spectrum_of_log(length, options)
    run("fft spectrum.parquet --inverse -o back.csv")
    back = pd.read_csv("back.csv")
    columns = list(log) if "--real" in options else ["time", "a_real", "b_real"]
    np.testing.assert_allclose(back[columns], log, atol=1e-6)


def test_the_record_outlives_a_calc_and_a_choice_of_columns():
    log = spectrum_of_log()
    run("calc spectrum.parquet --expr '2 * x' -o twice.parquet")
    run("fft twice.parquet --inverse --columns b_real,b_imag -o back.csv")
    np.testing.assert_allclose(pd.read_csv("back.csv"), log[["time", "b"]] * [1, 2], atol=1e-6)


def test_a_sound_comes_back_at_its_rate():
    sound = noise(99, "f4")
    wavfile.write("in.wav", 44100, sound)
    run("fft in.wav --real -o spectrum.parquet")
    run("fft spectrum.parquet --inverse -o back.wav")
    rate, back = wavfile.read("back.wav")
    assert rate == 44100
    np.testing.assert_allclose(back, sound, atol=1e-6)


@pytest.mark.parametrize("options", ["--real", "--real --interleaved --axes 0 --slice 1=0"])
def test_a_plain_array_comes_back(options):
    image = noise((6, 7))
    np.save("in.npy", image)
    run(f"fft in.npy {options} -o spectrum.parquet")
    run("fft spectrum.parquet --inverse -o back.npy")
    expected = image[:, 0] if "--slice" in options else image
    np.testing.assert_allclose(np.load("back.npy"), expected, atol=1e-6)


def test_rows_that_another_program_sorted_are_taken_by_their_frequencies():
    log = spectrum_of_log(options="")
    table = parquet.read_table("spectrum.parquet")
    parquet.write_table(table.sort_by(table.column_names[0]), "sorted.parquet")
    assert b"voxwave" in parquet.read_schema("sorted.parquet").metadata
    np.testing.assert_allclose(
        voxwave.fft(voxwave.read("sorted.parquet"), inverse=True).data, log[["a", "b"]], atol=1e-6
    )


def test_rows_that_another_program_dropped_are_not_inverted():
    spectrum_of_log()
    parquet.write_table(parquet.read_table("spectrum.parquet")[:3], "cut.parquet")
    assert call_here("fft cut.parquet --inverse -o back.csv")[0]

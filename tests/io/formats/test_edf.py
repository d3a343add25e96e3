"""EDF and BDF, against edfio."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import voxwave
from support import corpus, info, noise, ok, refused
from vendor_files import write_edf

edfio = pytest.importorskip("edfio")
pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def signals():
    values = 100 * noise((2, 500), "f8")
    write_edf("a.edf", [("Fz", 50, "uV", values[0]), ("Temp", 50, "degC", values[1])])
    return np.stack([signal.data for signal in edfio.read_edf("a.edf", False).signals], 1)


def patch(old, new):
    Path("a.edf").write_bytes(Path("a.edf").read_bytes().replace(old, new, 1))


def test_the_rates_of_a_public_file_are_groups_to_select():
    path = corpus("more/short_psg.edf")
    expected = [signal.data for signal in edfio.read_edf(path).signals]
    assert "--select: 100Hz (EEG Fpz-Cz" in refused(f"convert {path} -o a.npy")
    fast = voxwave.read(path, select="100Hz")
    assert (fast.axes, fast.spacing["t"], info(path)["unit"]) == ("TC", (0.01, "s"), "uV")
    assert_allclose(fast.data.T, expected[:3], 1e-6)
    assert_allclose(voxwave.read(path, select="1Hz").data.T, expected[3:], 1e-6, 1e-9)
    assert_allclose(voxwave.read(path, select="Temp rectal").data, expected[5], 1e-6)
    assert_allclose(voxwave.read(path, columns="EEG Pz-Oz").data[:, 0], expected[1], 1e-6)
    assert voxwave.read(path, select="EEG Fpz-Cz", unscale=False).data.sum() == 46710


def test_signals_are_read_by_region_in_their_own_units(signals, monkeypatch):
    monkeypatch.setattr("voxwave.io.formats.edf.reader._BYTES_A_CALL", 500)
    assert_allclose(voxwave.read("a.edf", slice="t=37:461").data, signals[37:461], 1e-6)
    assert info("a.edf")["units"] == ["uV", "degC"]
    ok("convert a.edf -o a.csv")
    assert_allclose(voxwave.read("a.csv")["Temp"], signals[:, 1], 1e-6)


def test_a_result_goes_to_a_format_that_keeps_names_and_the_rate(signals):
    ok("convert a.edf -o out/")
    result = voxwave.read("out/a.h5")
    assert (result.channel_names, result.spacing["t"]) == (("Fz", "Temp"), (0.02, "s"))
    assert_allclose(result.data, signals, 1e-6)


def test_a_recording_that_was_never_closed_with_a_micro_sign(signals):
    patch(b"10      1       ", b"-1      1       ")
    patch(b"uV", b"\xb5V")
    found = voxwave.read("a.edf", select="Fz")
    assert info("a.edf", "--select Fz")["unit"] == "µV"
    assert_allclose(found.data, signals[:, 0], 1e-6)


def test_a_recording_with_gaps_is_not_taken_as_even(signals):
    patch(b"EDF+C", b"EDF+D")
    assert_allclose(voxwave.read("a.edf").data, signals, 1e-6)
    patch(b"+9\x14\x14\0", b"+99\x14\x14")
    assert "--spacing t=50Hz" in refused("convert a.edf -o a.npy")
    ok("convert a.edf -o a.npy --spacing t=50Hz")


def test_bdf_has_24_bits():
    values = noise(64, "f8")
    edfio.Bdf([edfio.BdfSignal(values, 32)]).write("a.bdf")
    assert_allclose(voxwave.read("a.bdf").data, values, atol=2**-23)


def test_a_table_that_starts_with_a_zero_and_blanks_is_no_edf():
    Path("a.txt").write_text("0       1\n" * 40)
    assert voxwave.read("a.txt", coordinate="none").data.shape == (40, 2)

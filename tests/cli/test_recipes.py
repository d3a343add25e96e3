"""Each recipe of docs/recipes.md is run, and must find what make_samples.py planted."""

import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import io, ndimage

import voxwave
from support import ROOT

#: The blocks of code under each heading.
RECIPES = {
    section.partition("\n")[0]: re.findall(r"^```\w+\n(.*?)^```", section, re.MULTILINE | re.DOTALL)
    for section in (ROOT / "docs/recipes.md").read_text().split("\n## ")[1:]
}
WELLS = "A01", "A02", "A03", "A04"
TESTED = []


def recipe(title):
    """Gives the test that recipe's blocks of code."""
    TESTED.append(title)
    return pytest.mark.parametrize("code", [RECIPES[title]], ids=[""])


def rows(path):
    """NumPy renames the column file to file_."""
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")


def amplitudes(path):
    """For each whole hertz, over the middle second of a sound like hum.wav."""
    return abs(np.fft.rfft(voxwave.read(path).data[6000:10000])) / 2000


def assert_wells_are_clean():
    for well in WELLS:
        expected = voxwave.median(voxwave.read(f"sample_data/plate/{well}.tif"), 3)
        np.testing.assert_array_equal(tifffile.imread(f"clean/{well}.tif"), expected.data)


def test_every_recipe_has_a_test():
    assert sorted(TESTED) == sorted(RECIPES)


@recipe("Find a heart rate in an ECG")
def test_a_beat_every_800_milliseconds(bash, code):
    bash(*code)
    np.testing.assert_allclose(rows("rate.csv")["interval"][1:4], 75, atol=0.5)


@recipe("Take a bearing's envelope spectrum")
def test_the_fault_and_its_harmonics(bash, code):
    bash(*code)
    np.testing.assert_allclose(rows("faults.csv")["frequency"], [87, 174, 261])


@recipe("Find the delay between two microphones")
def test_the_delay_of_40_samples(bash, code):
    bash(*code)
    assert rows("delay.csv")["lag_s"] == 40 / 8000


@recipe("Correct a flat field")
def test_the_background_becomes_even(bash, code):
    def spread(folder):
        spots = tifffile.imread(f"{folder}/A01.tif")[1]
        return np.ptp(np.median(spots.reshape(4, 40, 4, 40), axis=(1, 3)))

    bash(*code)
    assert spread("even") < spread("sample_data/plate") / 5


@recipe("Project a stack")
def test_the_projection_and_its_depth(bash, code):
    bash(*code)
    stack = tifffile.imread("sample_data/beads.tif")
    np.testing.assert_array_equal(tifffile.imread("projection.tif"), stack.max(0))
    np.testing.assert_array_equal(tifffile.imread("depth.tif"), stack.argmax(0))


@recipe("Make voxels isotropic")
def test_voxels_become_cubes(bash, code):
    bash(*code)
    stack = voxwave.read("isotropic.tif")
    assert [stack.spacing[axis].value for axis in "zyx"] == pytest.approx([0.1] * 3)
    assert stack.data.shape == (58, 128, 128) and stack.data.dtype == np.uint16


@recipe("Measure ΔF/F")
def test_each_neuron_doubles_at_its_own_frame(bash, code):
    bash(*code)
    traces = rows("traces.csv")["mean"].reshape(50, 3)
    assert traces.argmax(0).tolist() == [10, 20, 30]
    assert traces.max(0) == pytest.approx([1, 1, 1], abs=0.1)


@recipe("Count spots in cells")
def test_each_nucleus_has_the_spots_of_its_well(bash, code):
    bash(*code)
    spots = rows("spots.csv")
    for count, well in enumerate(WELLS, start=1):
        labels = spots["label"][spots["file_"] == f"sample_data/plate/{well}.tif"]
        assert np.bincount(labels).tolist() == [0] + [count] * 12


@recipe("Compare each nucleus with its ring")
def test_the_ratios_are_those_of_the_means(bash, code):
    bash(*code)
    ratios = rows("ratios.csv")["mean"].reshape(len(WELLS), 12)
    signal = tifffile.imread("sample_data/plate/A04.tif")[1] - 100.0
    inside, around = (
        ndimage.mean(signal, tifffile.imread(f"{folder}/A04.tif"), range(1, 13))
        for folder in ("nuclei", "rings")
    )
    np.testing.assert_allclose(ratios[-1], inside / around, rtol=1e-5)
    # Each well has one more spot in a nucleus than the well before.
    assert (np.diff(ratios.mean(axis=1)) > 0.3).all()


@recipe("Threshold locally")
def test_a_local_threshold_finds_every_nucleus(bash, code):
    bash(*code)
    assert [tifffile.imread(f"local/{well}.tif").max() for well in WELLS] == [12] * len(WELLS)


@recipe("Measure colocalisation")
def test_the_spots_lie_in_the_nuclei(bash, code):
    bash(*code)
    wells = (tifffile.imread(f"sample_data/plate/{well}.tif") for well in WELLS)
    clean = (ndimage.median_filter(well, (1, 3, 3)).reshape(2, -1) for well in wells)
    expected = [np.corrcoef(channels)[0, 1] for channels in clean]
    assert rows("pearson.csv")["mean"] == pytest.approx(expected, rel=1e-5)
    assert rows("manders.csv")["mean"] == pytest.approx([1] * len(WELLS))


@recipe("Prepare a large volume for a viewer")
def test_the_pyramid_has_three_levels(bash, code):
    bash(*code)
    assert voxwave.read("beads.zarr", select="2").data.shape == (24, 32, 32)


@recipe("Remove mains hum")
def test_the_hum_goes_and_the_chord_stays(bash, code):
    bash(*code)
    assert amplitudes("no_hum.wav")[[50, 440, 660]] == pytest.approx([0, 0.3, 0.15], abs=0.002)


@recipe("Remove hiss")
def test_the_hiss_goes_and_the_tones_stay(bash, code):
    bash(*code)
    before, after = amplitudes("sample_data/signals/hum.wav"), amplitudes("no_hiss.wav")
    assert after[[50, 440, 660]] == pytest.approx([0.2, 0.3, 0.15], abs=0.005)
    assert after[800:].mean() < before[800:].mean() / 5


@recipe("Find the tides")
def test_the_two_tides_have_their_frequencies_and_heights(bash, code):
    bash(*code)
    frequency, height = np.loadtxt("tides.csv", delimiter=",", skiprows=1).T
    for band, cycles, metres in (frequency > 1.5, 1.93, 1.2), (frequency < 1.5, 1.0, 0.4):
        assert frequency[band][height[band].argmax()] == pytest.approx(cycles, abs=0.035)
        assert height[band].max() == pytest.approx(metres, rel=0.1)


@recipe("Rank pages")
def test_the_ranks_solve_their_equation(bash, code):
    bash(*code)
    links = io.mmread("sample_data/matrices/links.mtx").toarray()
    expected = np.linalg.solve(np.eye(100) - 0.85 * links, np.full(100, 0.15))
    np.testing.assert_allclose(np.loadtxt("ranks.csv"), expected, rtol=1e-6)


@recipe("Solve a Poisson problem")
def test_the_membrane_sags_and_rings(bash, code):
    bash(*code)
    sag = np.pad(tifffile.imread("sag.tif"), 1)
    pull = 4 * sag[1:-1, 1:-1] - sag[2:, 1:-1] - sag[:-2, 1:-1] - sag[1:-1, 2:] - sag[1:-1, :-2]
    np.testing.assert_allclose(pull.ravel(), np.load("sample_data/matrices/load.npy"), atol=1e-10)
    along = [2 - 2 * np.cos(np.pi * np.arange(1, n + 1) / (n + 1)) for n in (24, 25)]
    np.testing.assert_allclose(rows("tones.csv")["value"], np.sort(np.add.outer(*along), None)[:4])
    assert tifffile.imread("modes.tif").shape == (4, 24, 25)


@recipe("Regrid a NetCDF field")
def test_the_field_lies_on_the_new_grid(bash, code):
    xarray = pytest.importorskip("xarray")
    exec(code[0], {})
    bash(code[1])
    for name, error in ("coarse.nc", 0.01), ("nearest.nc", 0.9):
        tas = xarray.load_dataarray(name)
        expected = 250 + 50 * np.cos(np.radians(tas.lat)) + np.sin(np.radians(tas.lon))
        assert tas.shape == (37, 72)
        np.testing.assert_allclose(tas, expected, atol=error)


@recipe("Reconstruct CT slices")
def test_the_slices_come_back(bash, code):
    exec(code[0], {})
    bash(code[1])
    expected = tifffile.imread("sample_data/beads.tif")[:, :48, :48].astype(float)
    error = np.linalg.norm(tifffile.imread("slices.tif") - expected)
    assert error < 0.2 * np.linalg.norm(expected - expected.mean())


@recipe("Use it in Snakemake")
def test_snakemake_makes_every_well(bash, code):
    pytest.importorskip("snakemake")
    Path("Snakefile").write_text(code[0])
    bash(f"export XDG_CACHE_HOME=$PWD/cache; {code[1]}")
    assert_wells_are_clean()


@recipe("Use it in a Slurm array")
def test_the_tasks_of_an_array_share_the_wells(bash, code):
    Path("clean.sh").write_text(code[0])
    for task, made in (0, 2), (1, 4):
        bash(f"SLURM_ARRAY_TASK_COUNT=2 SLURM_ARRAY_TASK_ID={task} bash -eo pipefail clean.sh")
        assert len(list(Path("clean").iterdir())) == made
    assert_wells_are_clean()


@recipe("Remove drift")
def test_nuclei_that_stand_still_are_left_in_place(bash, code):
    bash(code[0])
    shifts = rows("shifts.csv")
    assert np.hypot(shifts["shift_y"], shifts["shift_x"]).max() < 0.1
    assert not shifts["flagged"].any()
    masks = tifffile.imread("mask.tif") > 0
    assert masks[0].any() and (masks != masks[0]).mean() < 0.03


@recipe("Deconvolve a stack")
def test_beads_get_brighter_where_they_are(bash, code):
    bash(code[0])
    light = tifffile.imread("sample_data/beads.tif") - 40.0
    sharp = tifffile.imread("sharp.tif")
    assert sharp.min() >= 0 and sharp.max() > 1.5 * light.max()
    # Light that the optics spread beyond these few planes is given back too.
    assert sharp.sum() > light.sum()
    # Smoothed, the background is within a few counts of 0, so these samples all lie on beads.
    assert ndimage.gaussian_filter(light, 1)[sharp > 2 * light.max()].min() > 20


@recipe("Deskew a light sheet")
def test_the_sheet_stands_at_its_angle(bash, code):
    bash(code[0])
    level = voxwave.read("level.tif")
    angle = np.radians(31.5)
    extent = 12.7 * np.sin(angle), 12.7, 5.75 + 12.7 * np.cos(angle)
    np.testing.assert_allclose((np.array(level.shape) - 1) * 0.1, extent, atol=0.1)
    assert level.dtype == np.uint16

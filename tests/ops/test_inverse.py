"""A spectrum knows what inverts it, wherever it has been."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import signal

import voxwave
from support import call_here, noise, shell

pytestmark = pytest.mark.usefixtures("here")
SPACING = {"y": "0.5um", "x": "0.25um"}
OPTIONS = [
    {"shift": True},
    {"norm": "ortho"},
    {"norm": "forward", "real": True, "shift": True},
    {"real": True},
    {"real": True, "axes": "xy"},
    {"axes": "y", "shift": True},
    {"n": (8, 11), "real": True},
    {"real": True, "interleaved": True},
]


def image():
    return voxwave.Array(noise((7, 9), "f8"), "YX", SPACING)


def runs(line):
    status, said = call_here(line)
    assert not status, said


def assert_is_the_image(found):
    np.testing.assert_allclose(found.data[:7, :9], image().data, atol=1e-12)
    np.testing.assert_allclose(found.data[7:], 0, atol=1e-12)
    assert found.spacing == image().spacing


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("name", [None, "s.tif", "s.zarr", "s.h5"])
def test_a_bare_inverse_gives_the_signal(options, name):
    spectrum = voxwave.fft(image(), **options)
    if name:
        pytest.importorskip({"s.zarr": "zarr", "s.h5": "h5py"}.get(name, "tifffile"))
        voxwave.write(name, spectrum)
        spectrum = voxwave.read(name)
    assert_is_the_image(voxwave.fft(2 * spectrum, inverse=True) / 2)


def test_through_a_chain_with_a_gain():
    voxwave.write("x.tif", image())
    runs(
        "chain x.tif -o y.tif --do 'fft --real --shift --norm ortho' --do 'calc --expr \"3 * x\"' "
        "--do 'fft --inverse'"
    )
    assert_is_the_image(voxwave.read("y.tif") / 3)


def test_npy_keeps_the_record_in_a_pipe_and_numpy_still_reads_it():
    np.save("x.npy", x := noise((7, 9), "f8"))
    shell("voxwave fft x.npy --real --norm ortho | tee s | voxwave fft - --inverse > y.npy")
    np.testing.assert_allclose(np.load("y.npy"), x, atol=1e-12)
    piped = np.load(io.BytesIO(Path("s").read_bytes()))
    np.testing.assert_allclose(piped, np.fft.rfft2(x, norm="ortho"), atol=1e-12)


def test_pairs_come_back_as_pairs():
    pairs = voxwave.Array(noise((5, 6, 2), "f8"))
    back = voxwave.fft(voxwave.fft(pairs, interleaved=True, shift=True), inverse=True)
    np.testing.assert_allclose(back.data, pairs.data, atol=1e-12)


def test_axes_transformed_in_turn_make_one_spectrum():
    both = voxwave.fft(voxwave.fft(image(), axes="x", real=True), axes="y", shift=True)
    assert_is_the_image(voxwave.fft(both, inverse=True))
    assert_is_the_image(voxwave.fft(voxwave.fft(both, inverse=True, axes="y"), inverse=True))
    with pytest.raises(voxwave.ParameterError, match="must come after"):
        voxwave.fft(both, inverse=True, axes="x")


@pytest.mark.parametrize("back", [{"shift": True}, {"norm": "forward"}, {"n": 8}, {"axes": "y"}])
def test_options_that_contradict_the_record_are_refused(back):
    spectrum = voxwave.fft(image(), axes="x", norm="ortho")
    with pytest.raises(voxwave.ParameterError, match=r"leave -.* out"):
        voxwave.fft(spectrum, inverse=True, **back)


def test_only_a_part_with_all_its_bins_is_inverted():
    stack = voxwave.Array(noise((3, 7, 9), "f8"), "TYX")
    spectra = voxwave.fft(stack, real=True, shift=True)
    np.testing.assert_allclose(voxwave.fft(spectra[1], inverse=True).data, stack.data[1])
    mean = voxwave.reduce(spectra, op="mean", axes="t")
    np.testing.assert_allclose(voxwave.fft(mean, inverse=True).data, stack.data.mean(0))
    for part in spectra[:, 1:], spectra[:, ::-1], spectra[:, 0], spectra[..., :3]:
        with pytest.raises(voxwave.ShapeError, match="has been cut"):
            voxwave.fft(part, inverse=True)


def test_without_a_record_a_real_inverse_needs_the_length():
    half = np.fft.rfft2(image().data)
    np.testing.assert_allclose(voxwave.fft(half, inverse=True, real=True), np.fft.irfft2(half))
    with pytest.raises(voxwave.ParameterError, match="give -n 8, or -n 9"):
        voxwave.fft(voxwave.Array(half), inverse=True, real=True)


@pytest.mark.parametrize("name", [None, "s.tif", "s.zarr"])
def test_a_spectrum_without_phases_is_refused(name):
    power = voxwave.fft(image(), spectrum="power")
    if name:
        pytest.importorskip("zarr")
        voxwave.write(name, power)
        power = voxwave.read(name)
    for spectrum in power, abs(voxwave.fft(image())):
        with pytest.raises(voxwave.DTypeError, match="no phase"):
            voxwave.fft(spectrum, inverse=True)


def test_two_columns_of_magnitudes_are_no_pairs():
    table = voxwave.Table({"frequency": [0, 1, -2, -1], "left": noise(4), "right": noise(4)})
    with pytest.raises(voxwave.DTypeError, match="no phase"):
        voxwave.fft(table, inverse=True)


def test_a_whole_spectrum_without_a_record_hands_on_its_spacing():
    spectrum = voxwave.Array(np.fft.fft2(image().data), "YX", SPACING)
    assert_is_the_image(voxwave.fft(spectrum, inverse=True, real=True, n=9))


def test_the_remedy_for_missing_phases_gives_the_autocorrelation():
    voxwave.write("x.tif", image())
    runs(
        "chain x.tif -o y.tif --do 'fft --spectrum power --shift' "
        "--do 'calc --expr \"x + 0j\"' --do 'fft --inverse'"
    )
    expected = np.fft.ifft2(abs(np.fft.fft2(image().data)) ** 2)
    np.testing.assert_allclose(voxwave.read("y.tif").data, expected, atol=1e-12)


@pytest.mark.parametrize("other", [{"shift": True}, {"norm": "ortho"}])
def test_spectra_that_were_made_differently_are_not_combined(other):
    with pytest.raises(voxwave.ShapeError, match=f"same --{next(iter(other))}"):
        voxwave.fft(image()) * voxwave.fft(image(), **other)


def test_a_stack_of_spectra_is_inverted_if_they_are_alike():
    for name, shift in ("a", True), ("b", True), ("c", False):
        voxwave.write(f"{name}.tif", voxwave.fft(image(), real=True, shift=shift))
    runs("convert a.tif b.tif --stack -o s.tif")
    runs("fft s.tif --inverse -o y.tif")
    assert_is_the_image(voxwave.read("y.tif")[1])
    assert "same --shift" in call_here("convert a.tif c.tif --stack -o z.tif")[1]


@pytest.mark.parametrize("norm", ["ortho", "forward"])
def test_a_table_names_its_unit_and_norm(norm):
    table = voxwave.Table({"t (ms)": 2.0 * np.arange(9), "a": noise(9, "f8")})
    voxwave.write("s.csv", voxwave.fft(table, norm=norm, shift=True))
    assert Path("s.csv").read_text().startswith(f"frequency (1/ms {norm}),")
    back = voxwave.fft(voxwave.read("s.csv"), inverse=True)
    np.testing.assert_allclose(back.data, table.data, atol=1e-12)
    assert back.coordinate_name == "time (ms)" and (back.coordinate == table.coordinate).all()


@pytest.mark.parametrize("rows", [9, 140_001])
def test_a_table_gets_its_dates_back(rows):
    dates = np.datetime64("2024-03-01T00:00") + 10 * np.arange(rows)
    table = voxwave.Table({"when": dates, "a": noise(rows, "f8")})
    voxwave.write("s.tif", voxwave.fft(table, real=True))
    back = voxwave.fft(voxwave.read("s.tif"), inverse=True)
    assert back.coordinate_name == "when" and (back.coordinate == dates).all()


def test_a_falling_axis_gives_a_wave_its_true_frequency():
    x = np.arange(16.0)[::-1]
    wave = voxwave.Table({"x (m)": x, "a": np.cos(2 * np.pi * x / 4 + 1)})
    spectrum = voxwave.fft(wave)
    expected = np.exp(-2j * np.pi * np.outer(spectrum.coordinate, x - x[0])) @ wave.data
    np.testing.assert_allclose(spectrum.data, expected, atol=1e-12)
    amplitudes = voxwave.fft(wave, real=True, spectrum="amplitude")
    assert amplitudes.coordinate[amplitudes.data.argmax()] == 0.25


def test_a_part_of_a_spectrogram_keeps_its_times():
    table = voxwave.Table({"t (s)": 100 + np.arange(64) / 4, "a": noise(64, "f8")})
    frames = voxwave.fft(table, frame=8, real=True)
    np.testing.assert_array_equal(frames.coordinate, table.coordinate[4:61:4])
    back = voxwave.fft(frames[2:6], inverse=True)
    np.testing.assert_allclose(back.data, table.data[8:28], atol=1e-12)
    np.testing.assert_array_equal(back.coordinate, table.coordinate[8:28])


def test_a_spectrogram_names_the_unit_of_its_frequencies():
    table = voxwave.Table({"t (ms)": np.arange(16) / 2, "a": noise(16, "f8")})
    frames = voxwave.fft(table, frame=4, real=True, spectrum="power")
    assert frames.names == ("0 (1/ms)", "0.5 (1/ms)", "1 (1/ms)")


def test_a_spectrogram_of_the_first_release_is_inverted():
    x = noise(64, "f8")
    frames = np.lib.stride_tricks.sliding_window_view(x, 8)[::4] * signal.get_window("hamming", 8)
    made = {"axis": 0, "frame": 8, "hop": 4, "length": 8, "window": "hamming"}
    record = {"version": 1, "spacing": [[0.04, "s"], None], "channel_names": []}
    record["frames"] = made | {"norm": "ortho", "is_shifted": False}
    text = json.dumps({"shape": [15, 5], "axes": "TC", "voxwave": record})
    tifffile.imwrite("s.tif", np.fft.rfft(frames, norm="ortho"), description=text, metadata=None)
    back = voxwave.fft(voxwave.read("s.tif"), inverse=True)
    np.testing.assert_allclose(back.data[1:], x[1:], atol=1e-12)  # the first fades in
    assert back.spacing["t"].value == 0.01


def test_labels_have_no_spectrum():
    with pytest.raises(voxwave.DTypeError, match="labels"):
        voxwave.fft(voxwave.label(image() > 0.5))


@pytest.mark.parametrize("axes", ["t", "y", "yx"])
def test_a_netcdf_variable_gets_its_coordinates_back(axes):
    xarray = pytest.importorskip("xarray")
    coordinates = {
        "time": np.datetime64("2020-01-01", "ns") + np.arange(5) * np.timedelta64(6, "h"),
        "lat": ("lat", np.arange(60.0, -1, -10), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(9.0), {"units": "degrees_east"}),
    }
    wind = xarray.DataArray(noise((5, 7, 9), "f8"), coordinates, list(coordinates), name="wind")
    wind.to_netcdf("x.nc")
    runs(f"fft x.nc -o s.tif --real --axes {axes}")
    runs("fft s.tif -o y.nc --inverse")
    xarray.testing.assert_allclose(xarray.load_dataarray("y.nc"), wind)


def test_a_map_comes_back_to_its_place():
    rasterio = pytest.importorskip("rasterio")
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
    with rasterio.open("x.tif", "w", "GTiff", 9, 7, 1, dtype="float64", **place) as file:
        file.write(image().data, 1)
    runs("fft x.tif -o s.tif --real")
    runs("fft s.tif -o y.tif --inverse")
    with rasterio.open("y.tif") as file:
        assert (file.crs, file.transform) == (place["crs"], place["transform"])

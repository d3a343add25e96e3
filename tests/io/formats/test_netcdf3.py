"""NetCDF-3, as NetCDF's own library writes it and as xarray reads it."""

import errno
import os
import random
from pathlib import Path

import numpy as np
import pytest

import voxwave
from engine_runs import small_blocks
from support import case, corpus, noise, ok, refused, shell
from voxwave import FormatError, VoxwaveError

netCDF4 = pytest.importorskip("netCDF4")
xr = pytest.importorskip("xarray")
pytest.importorskip("h5py")

pytestmark = pytest.mark.usefixtures("here")


def write(name, variables, /, kind="NETCDF3_CLASSIC", has_records=True, **attributes):
    """Write variables of one shape."""
    shape = next(iter(variables.values())).shape
    with netCDF4.Dataset(name, "w", format=kind) as file:
        names = ["time", "y", "x"][: len(shape)]
        for one, length in zip(names, shape, strict=True):
            file.createDimension(one, None if has_records and one == "time" else length)
        file.setncatts(attributes)
        for key, values in variables.items():
            variable = file.createVariable(key, values.dtype, names)
            variable[...] = values
            variable.setncatts(attributes)


def weather():
    coordinates = {
        "time": xr.date_range("2024-01-01", periods=3),
        "lat": ("lat", [50.0, 40, 30, 20], {"units": "degrees_north"}),
        "lon": ("lon", np.arange(5.0), {"units": "degrees_east"}),
        "höhe": (("lat", "lon"), noise((4, 5))),
    }
    values = 280 + noise((3, 4, 5))
    values[0, 0, 0] = np.nan
    return xr.Dataset({"wärme": (("time", "lat", "lon"), values, {"units": "°C"})}, coordinates)


def test_the_cases():
    assert voxwave.read(case("classic.nc")).data.mean() == 5.5
    path = corpus("more/reduced.nc")
    expected = xr.load_dataset(path)["sst"]
    xr.testing.assert_allclose(voxwave.read(path, select="sst").to_xarray(), expected)


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET"])
@pytest.mark.parametrize("shape", [(7,), (5, 3, 3), (1, 3, 3), (3, 101, 103)])
@pytest.mark.parametrize("has_records", [False, True])
@pytest.mark.parametrize("types", [["i2"], ["i1"], ["i1", "f8", "i2", "f4", "i4"]])
def test_every_layout_is_read_by_region(kind, shape, has_records, types):
    variables = {one: (noise(shape, seed=n) * 100).astype(one) for n, one in enumerate(types)}
    write("a.nc", variables, kind, has_records)
    cut = ",".join(f"{'tyx'[axis]}=1:" for axis, length in enumerate(shape) if length > 1)
    part = tuple(slice(1 if length > 1 else 0, None) for length in shape)
    for name, values in variables.items():
        np.testing.assert_array_equal(voxwave.read("a.nc", select=name).data, values, strict=True)
    with small_blocks(4):
        ok(f"convert a.nc --select {name} --slice {cut} -o a.npy")
    np.testing.assert_array_equal(np.load("a.npy"), values[part])


def test_a_folder_is_written_as_netcdf4_with_the_same_meaning():
    os.mkdir("in")
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -999}
    settings = {"unlimited_dims": ["time"], "encoding": {"wärme": packing}}
    weather().to_netcdf("in/a.nc", format="NETCDF3_CLASSIC", **settings)
    assert ok("convert in -o out/") == ""
    with netCDF4.Dataset("out/a.nc") as file:
        assert file.data_model == "NETCDF4"
    written = xr.load_dataset("out/a.nc")
    xr.testing.assert_equal(written, xr.load_dataset("in/a.nc"))
    assert written["wärme"].units == "°C"
    shell("cat in/a.nc | voxwave convert - -o piped.npy")
    np.testing.assert_allclose(np.load("piped.npy"), weather()["wärme"], atol=0.006)


def test_unwritten_samples_are_missing():
    write("a.nc", {"a": np.ma.array([1, 2, 3], "i2", mask=[0, 1, 0])})
    np.testing.assert_array_equal(voxwave.read("a.nc").data, [1, np.nan, 3])


def test_a_variable_without_records_is_empty():
    write("a.nc", {"a": np.zeros((0, 3), "f4")})
    assert voxwave.read("a.nc").shape == (0, 3)


def test_attributes_may_have_any_name():
    names = ("data", "dimensions", "variables", "mode", "fp", "shape", "close", "filename")
    write("a.nc", {"a": np.arange(3.0)}, **dict.fromkeys(names, "w"))
    assert voxwave.read("a.nc").data.tolist() == [0, 1, 2]


def test_several_variables_are_asked_about_and_not_replaced():
    write("a.nc", {"u": np.arange(3.0), "v": np.arange(3.0)})
    assert "--select: u (3 float64); v" in refused("convert a.nc -o b.npy")
    np.save("b.npy", np.arange(3))
    assert "holds u, v, which would be lost" in refused("convert b.npy -o a.nc", 2)


def test_cdf5_is_refused_by_name_and_not_replaced():
    write("a.nc", {"u": np.arange(3.0)}, "NETCDF3_64BIT_DATA")
    message = refused("convert a.nc -o b.npy")
    assert "CDF-5" in message and "nccopy" in message
    np.save("b.npy", np.arange(3))
    assert "CDF-5" in refused("convert b.npy -o a.nc", 2)


@pytest.mark.parametrize("has_records", [False, True])
def test_a_file_that_is_cut_anywhere_is_called_so(has_records):
    write("a.nc", {"a": noise((3, 4))}, has_records=has_records)
    content = Path("a.nc").read_bytes()
    for length in range(4, len(content)):
        Path("a.nc").write_bytes(content[:length])
        with pytest.raises(FormatError, match="damaged or cut short"):
            voxwave.read("a.nc")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_header_gives_a_result_or_a_clean_error():
    weather().to_netcdf("a.nc", format="NETCDF3_CLASSIC", unlimited_dims=["time"])
    content = Path("a.nc").read_bytes()
    chance = random.Random(0)
    errors = 0
    for at in range(4, 600, 4):
        word = chance.choice([b"\xff" * 4, b"\x7f\xff\xff\xff", bytes(4), b"\0\0\0\1"])
        Path("a.nc").write_bytes(content[:at] + word + content[at + 4 :])
        try:
            assert voxwave.read("a.nc").data.nbytes < 2 * len(content)
        except VoxwaveError:
            errors += 1
    assert errors


@pytest.mark.parametrize("fault", [SystemError(), MemoryError(), OSError(errno.EIO, "I/O error")])
def test_a_fault_of_the_machine_is_no_damage(monkeypatch, fault):
    def fail(*arguments, **keywords):
        raise fault

    write("a.nc", {"a": np.arange(3.0)})
    monkeypatch.setattr("mmap.mmap", fail)
    with pytest.raises(type(fault)) as caught:
        voxwave.read("a.nc")
    assert "damaged" not in str(caught.value)

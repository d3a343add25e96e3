"""An output does not take other arrays with the file or store that it replaces."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile

import voxwave
from support import call_here, noise

h5py = pytest.importorskip("h5py")
zarr = pytest.importorskip("zarr")
IMAGE = noise((8, 8))


@pytest.fixture(autouse=True)
def files(here):
    tifffile.imwrite("in.tif", IMAGE, imagej=True, resolution=(2, 2), metadata={"unit": "um"})


def snapshot(name):
    paths = sorted(Path(name).rglob("*")) or [Path(name)]
    return {path: path.read_bytes() for path in paths if path.is_file()}


def add_array(name, path, **options):
    zarr.open_group(name, mode="a", **options).create_array(path, shape=(8, 8), dtype="f4")[:] = 1


def ours(name, options=""):
    assert call_here(f"convert in.tif -o {name} {options}")[0] == 0


def hdf5_with_groups(name, **options):
    with h5py.File(name, "w", **options) as file:
        file["raw"] = IMAGE
        file["deep/down/precious"] = ["a", "b"]


def our_hdf5_added_to(name):
    ours(name)
    with h5py.File(name, "a") as file:
        file["precious"] = np.arange(8)


def netcdf(name, variables=("wind", "precious"), **options):
    xarray = pytest.importorskip("xarray")
    pytest.importorskip("netCDF4")
    places = {"y": np.arange(8.0), "x": np.arange(8.0), "height": 2.0}
    data = xarray.Dataset(dict.fromkeys(variables, (("y", "x"), IMAGE)), places)
    if name.endswith(".zarr"):
        data.to_zarr(name, consolidated=False, **options)
    else:
        data.to_netcdf(name, **options)


def matlab_73(name):
    with h5py.File(name, "w", userblock_size=512) as file:
        for key in "raw", "precious":
            file.create_dataset(key, data=IMAGE).attrs["MATLAB_class"] = np.bytes_("single")
    with open(name, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def sparse_added_to(name):
    scipy.sparse.save_npz(name, scipy.sparse.csr_array(IMAGE))
    np.savez(name, **dict(np.load(name)), precious=IMAGE)


def group(name, **options):
    add_array(name, "raw", **options)
    add_array(name, "a/b/c/d/e/precious", **options)


def plate(name):
    add_array(name, "precious/1/0/0")
    zarr.open_group(name).attrs["ome"] = {"plate": {"wells": [{"path": "precious/1"}]}}


def our_image_with_labels(name):
    ours(name, "--levels 2")
    add_array(name, "labels/precious/0")


def our_image_with_notes(name):
    ours(name)
    Path(name, "precious.txt").write_text("notes")


SEVERAL = [
    ("a.h5", hdf5_with_groups),
    ("misnamed.npy", hdf5_with_groups),
    ("a.nc", our_hdf5_added_to),
    ("a.nc", netcdf),
    ("a.nc", lambda name: netcdf(name, format="NETCDF3_CLASSIC")),
    ("a.h5", lambda name: hdf5_with_groups(name, userblock_size=2**14)),
    ("a.mat", lambda name: scipy.io.savemat(name, {"raw": IMAGE, "precious": "text"})),
    ("a.mat", lambda name: scipy.io.savemat(name, {"raw": IMAGE, "precious": 1}, format="4")),
    ("a.mat", lambda name: scipy.io.savemat(name, {"precious": {"a": IMAGE, "b": IMAGE}})),
    ("a.mat", matlab_73),
    ("a.npz", lambda name: np.savez(name, data=IMAGE, precious=IMAGE)),
    ("a.npz", sparse_added_to),
    ("a.zarr", group),
    ("a.zarr", lambda name: group(name, zarr_format=2)),
    ("a.zarr", netcdf),
    ("a.zarr", plate),
    ("a.zarr", our_image_with_labels),
    ("a.zarr", our_image_with_notes),
]


@pytest.mark.parametrize(("name", "make"), SEVERAL)
def test_other_arrays_are_named_and_go_only_by_force(name, make):
    make(name)
    before = snapshot(name)
    status, said = call_here(f"convert in.tif -o {name}")
    assert status == 2 and "precious" in said and "--force" in said
    with pytest.raises(voxwave.ParameterError, match="precious"):
        voxwave.write(name, IMAGE)
    for option in "", "--force":
        status, said = call_here(f"convert {name} --select raw -o {name} {option}")
        assert status == 2 and "precious" in said and "--force" not in said
    assert call_here(f"convert in.tif -o {name} --skip-existing")[0] == 0
    assert snapshot(name) == before
    ours(name, "--force")
    assert snapshot(name) != before


def one_dataset(name):
    with h5py.File(name, "w") as file:
        file["deep/raw"] = IMAGE


@pytest.mark.parametrize(
    ("name", "make"),
    [
        *((f"a.{ending}", ours) for ending in ("h5", "nc", "mat", "npz", "zarr", "ome.tif")),
        ("a.zarr", lambda name: ours(name, "--levels 3")),
        ("a.zarr", lambda name: voxwave.write(name, voxwave.Array(noise((2, 8, 8)), axes="ZYX"))),
        ("a.zarr", lambda name: zarr.save_array(name, IMAGE, zarr_format=2)),
        ("a.zarr", lambda name: zarr.save_array(name, IMAGE)),
        ("a.zarr", lambda name: netcdf(name, ["wind"])),
        ("a.nc", lambda name: netcdf(name, ["wind"])),
        ("a.nc", lambda name: netcdf(name, ["wind"], format="NETCDF3_64BIT")),
        ("a.h5", one_dataset),
        ("a.h5", lambda name: Path(name).touch()),
        ("a.npz", lambda name: scipy.sparse.save_npz(name, scipy.sparse.coo_array(IMAGE))),
        ("a.tif", lambda name: Path(name).write_bytes(b"II*\0cut short")),
    ],
)
def test_one_array_or_an_earlier_result_is_replaced(name, make):
    make(name)
    assert call_here(f"calc in.tif --expr 'x + 1' -o {name}")[0] == 0
    result = voxwave.read(name)
    np.testing.assert_array_equal(result.to_dense() if name == "a.npz" else result, IMAGE + 1)


def test_series_of_a_tiff_count_but_planes_written_one_by_one_do_not():
    for name, second in ("series.tif", IMAGE[:4]), ("planes.tif", IMAGE):
        tifffile.imwrite(name, IMAGE)
        tifffile.imwrite(name, second, append=True)
    status, said = call_here("convert in.tif -o series.tif")
    assert status == 2 and "series 1" in said
    ours("planes.tif")


def test_the_images_of_an_ome_tiff_count():
    with tifffile.TiffWriter("a.ome.tif") as tiff:
        tiff.write(IMAGE)
        tiff.write(IMAGE)
    status, said = call_here("convert in.tif -o a.ome.tif")
    assert status == 2 and "series 1" in said


def test_a_file_that_cannot_be_listed_needs_force():
    hdf5_with_groups("a.h5")
    os.truncate("a.h5", 1000)
    with pytest.raises(voxwave.ParameterError, match="cannot be read"):
        voxwave.write("a.h5", IMAGE)
    voxwave.write("a.h5", IMAGE, force=True)
    np.testing.assert_array_equal(voxwave.read("a.h5"), IMAGE)


def test_a_batch_is_refused_before_any_of_it_is_written():
    np.save("last.npy", IMAGE)
    hdf5_with_groups("last.h5")
    assert call_here("convert in.tif last.npy -o {stem}.h5")[0] == 2
    assert not os.path.exists("in.h5")


def test_an_empty_output_is_not_skipped():
    Path("out.npy").touch()
    ours("out.npy", "--skip-existing")
    np.testing.assert_array_equal(np.load("out.npy"), IMAGE)

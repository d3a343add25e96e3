"""HDF5 and Zarr that pass between voxwave and NetCDF's libraries, xarray or h5py."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

import voxwave
from support import call_here, info, noise
from voxwave import Array, FileError, FormatError

h5py = pytest.importorskip("h5py")
zarr = pytest.importorskip("zarr")
netCDF4 = pytest.importorskip("netCDF4")
xr = pytest.importorskip("xarray")

pytestmark = [
    pytest.mark.usefixtures("here"),
    pytest.mark.filterwarnings("ignore:.*(plain Zarr|onsolidated metadata)"),
]
PACKED = np.arange(16, dtype="i2").reshape(4, 4)


def netcdf(name, values, **attributes):
    with netCDF4.Dataset(name, "w") as file:
        axes = [file.createDimension(f"d{n}", length) for n, length in enumerate(values.shape)]
        variable = file.createVariable("v", values.dtype, axes)
        variable[...] = values
        variable.setncatts(attributes)


def opened(name):
    engine = {"engine": "zarr", "consolidated": False} if name.endswith("zarr") else {}
    return xr.load_dataset(name, **engine)


def saved(dataset, name):
    dataset = dataset.drop_encoding()
    if name.endswith("zarr"):
        dataset.to_zarr(name, consolidated=False)
    else:
        dataset.to_netcdf(name)
    return voxwave.read(name)


def spacing_of(array):
    return {name: str(step) for name, step in array.spacing.items()}


@pytest.mark.parametrize("ending", ["nc", "zarr"])
def test_what_xarray_unpacked_is_not_scaled_or_masked_again(ending):
    netcdf("a.nc", PACKED, scale_factor=0.5, add_offset=1.0, missing_value=np.int16(3))
    assert call_here(f"convert a.nc -o b.{ending}") == (0, "")
    expected = np.where(PACKED == 3, np.nan, 0.5 * PACKED + 1)
    assert 3 in expected
    np.testing.assert_array_equal(saved(opened(f"b.{ending}"), f"c.{ending}").data, expected)


def test_the_scale_in_an_earlier_record_yields_to_the_attributes():
    record = {"axes": "QQ", "shape": [4, 4], "scalings": [[2, 0]], "nodata": "3.0"}
    netcdf("a.nc", PACKED, voxwave=json.dumps(record))
    np.testing.assert_array_equal(voxwave.read("a.nc").data, PACKED)


@pytest.mark.parametrize("ending", ["nc", "zarr"])
def test_axes_follow_what_xarray_did(ending):
    values = noise((4, 4, 4))
    voxwave.write(f"a.{ending}", Array(values, axes="ZYX", spacing="z=3um,y=2um,x=1um"))
    ours = opened(f"a.{ending}")

    turned = saved(ours.transpose("x", "z", "y"), f"turned.{ending}")
    assert (turned.axes, spacing_of(turned)) == ("XZY", {"x": "1um", "z": "3um", "y": "2um"})
    np.testing.assert_array_equal(turned.data, values.transpose(2, 0, 1))

    plane = saved(ours.isel(y=1, drop=True), f"plane.{ending}")
    assert (plane.axes, spacing_of(plane)) == ("ZX", {"z": "3um", "x": "1um"})

    regridded = ours.assign_coords(x=("x", 5.0 * np.arange(4), {"units": "um"}), y=np.arange(4))
    assert spacing_of(saved(regridded, f"grid.{ending}")) == {"z": "3um", "x": "5um"}
    sparser = saved(regridded.isel(x=slice(None, None, 2)), f"sparser.{ending}")
    assert spacing_of(sparser)["x"] == "10um"


def test_the_names_of_channels_follow_their_coordinate():
    fields = {"axes": "CYX", "Channel": {"Name": ["a", "b", "c"]}}
    tifffile.imwrite("a.ome.tif", noise((3, 4, 4)), photometric="minisblack", metadata=fields)
    assert call_here("convert a.ome.tif -o a.nc") == (0, "")
    assert tuple(saved(opened("a.nc").isel(x=slice(2)), "b.nc").channel_names) == ("a", "b", "c")
    assert saved(opened("a.nc").isel(c=slice(1, 3)), "c.nc").channel_names == ("b", "c")
    assert saved(opened("a.nc").isel(c=[2, 0, 1]), "d.nc").channel_names == ("c", "a", "b")


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_what_netcdf_left_unwritten_is_missing(dtype):
    netcdf("a.nc", np.ma.array([10, 0, 10], dtype=dtype, mask=[0, 1, 0]))
    np.testing.assert_array_equal(voxwave.read("a.nc").data, [10, np.nan, 10])
    netcdf("b.nc", np.array([1, 2, 3], dtype))
    assert voxwave.read("b.nc").dtype == dtype
    assert call_here("convert a.nc b.nc --stack -o c.npy") == (0, "")
    np.testing.assert_array_equal(np.load("c.npy"), [[10, np.nan, 10], [1, 2, 3]])


def test_bytes_have_no_default_fill():
    netcdf("a.nc", np.array([0, 255], "u1"))
    assert voxwave.read("a.nc").data.tolist() == [0, 255]


@pytest.mark.parametrize("fill", [0, None])
def test_a_fill_of_0_in_zarr_2_counts_if_xarray_was_given_it(fill):
    dataset = xr.Dataset({"v": ("x", np.array([0, 4], "i2"))})
    dataset.to_zarr("a.zarr", zarr_format=2, encoding={"v": {"_FillValue": fill}})
    np.testing.assert_array_equal(voxwave.read("a.zarr").data, [np.nan if fill == 0 else 0, 4])


@pytest.mark.parametrize("how", ["record", "number", "property"])
def test_the_fill_of_a_compound_dataset(how):
    records = np.array([(5, -9999), (-9999, 2.5), (0, 0)], [("a", "i4"), ("b", "f4")])
    fill = np.array((-9999, -9999), records.dtype)
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset(
            "t", data=records, fillvalue=fill if how == "property" else None
        )
        if how != "property":
            dataset.attrs["_FillValue"] = fill if how == "record" else -9999
    found = voxwave.read("a.h5", coordinate="none").data
    np.testing.assert_array_equal(found, [[5, np.nan], [np.nan, 2.5], [0, 0]])


def test_complex_samples_have_a_fill_and_a_scale_too():
    with h5py.File("a.h5", "w") as file:
        file["z"] = np.array([1 + 2j, -9999 - 9999j], "c8")
        file["z"].attrs.update({"_FillValue": np.complex64(-9999 - 9999j), "scale_factor": 2})
    np.testing.assert_array_equal(voxwave.read("a.h5").data, [2 + 4j, np.nan])


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_netcdf_masks_none_of_our_values(dtype):
    ends = np.finfo(dtype) if dtype[0] == "f" else np.iinfo(dtype)
    values = np.array([netCDF4.default_fillvals[dtype], ends.min, ends.max, 0], dtype)
    voxwave.write("a.nc", values)
    with netCDF4.Dataset("a.nc") as file:
        assert file["data"][:].tolist() == values.tolist()
    found = voxwave.read("a.nc")
    assert (found.dtype, found.data.tolist()) == (dtype, values.tolist())


@pytest.mark.parametrize("compress", ["none", "zlib"])
@pytest.mark.parametrize("dtype", ["i2", "u2"])
def test_netcdf_masks_nothing_where_every_value_occurs(dtype, compress):
    values = np.arange(2**16).astype(dtype).reshape(256, 256)
    voxwave.write("a.nc", values, compress=compress, chunks=(100, 100))
    with netCDF4.Dataset("a.nc") as file:
        assert file["data"][:].tolist() == values.tolist()
    np.testing.assert_array_equal(voxwave.read("a.nc").data, values)


@pytest.mark.parametrize("is_swmr", [False, True])
def test_a_file_that_a_writer_holds_is_refused(is_swmr):
    script = (
        "import h5py; file = h5py.File('a.h5', 'w', libver='latest'); file['x'] = [1.0, 2.0]\n"
        f"if {is_swmr}: file.swmr_mode = True\n"
        "file.flush(); print(flush=True); input(); file.close()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as writer:
        writer.stdout.readline()
        status, messages = call_here("reduce a.h5 --op mean -o a.csv")
        writer.communicate(b"\n")
    assert status == 1 and "open for writing" in messages and "damaged" not in messages
    assert voxwave.read("a.h5").data.tolist() == [1, 2]


def test_a_writer_in_this_process_counts_and_a_reader_does_not():
    with h5py.File("a.h5", "w") as file:
        file["x"] = [1.0, 2.0]
        file.flush()
        with pytest.raises(FileError, match="open for writing"):
            voxwave.read("a.h5")
    with h5py.File("a.h5"):
        assert voxwave.read("a.h5").data.tolist() == [1, 2]


def test_chunks_of_one_row_are_read_in_groups_and_not_copied():
    values = noise((5000, 4))
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=(1, 4))
    np.testing.assert_array_equal(voxwave.read("a.h5", slice="y=3:4001").data, values[3:4001])
    assert call_here("convert a.h5 -o b.h5") == (0, "")
    assert info("b.h5")["chunks"] == [5000, 4]


def chunk_files(store):
    return sorted(path for path in Path(store).rglob("[0-9]") if path.is_file())


def as_in_the_first_release(store):
    for path in Path(store).rglob("zarr.json"):
        document = json.loads(path.read_text())
        document["attributes"].get("voxwave", {}).pop("shape", None)
        path.write_text(json.dumps(document, sort_keys=True))


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("compress", ["none", "zstd"])
@pytest.mark.parametrize("shape", [(8, 8), (8,)])
def test_a_store_of_ours_that_lost_a_chunk_is_refused(shape, compress, is_old):
    voxwave.write("a.zarr", noise(shape), chunks=(4,) * len(shape), compress=compress)
    if is_old:
        as_in_the_first_release("a.zarr")
    np.testing.assert_array_equal(voxwave.read("a.zarr").data, noise(shape))
    chunk_files("a.zarr")[-1].unlink()
    with pytest.raises(FormatError, match=r"chunk c/1.* is missing"):
        voxwave.read("a.zarr")


def test_a_copy_of_our_store_may_leave_out_empty_chunks():
    voxwave.write("a.zarr", np.zeros((8, 8), "u2"), chunks=(4, 4))
    assert not saved(opened("a.zarr"), "b.zarr").data.any()
    assert not chunk_files("b.zarr")


@pytest.mark.parametrize("compress", ["zlib", "zstd"])
def test_a_flipped_bit_in_a_compressed_chunk_is_noticed(compress):
    voxwave.write("a.zarr", noise((32, 32)), compress=compress)
    np.testing.assert_array_equal(zarr.open("a.zarr")["0"][:], noise((32, 32)))
    (chunk,) = chunk_files("a.zarr")
    data = bytearray(chunk.read_bytes())
    data[len(data) // 2] ^= 1
    chunk.write_bytes(data)
    with pytest.raises(FormatError, match="damaged"):
        voxwave.read("a.zarr")

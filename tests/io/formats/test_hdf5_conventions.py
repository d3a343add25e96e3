"""Imaris, BigDataViewer, NWB and NeXus files, and the rarer kinds of valid HDF5."""

import ctypes
import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import voxwave
from engine_runs import small_blocks
from support import case, environment, noise, ok, refused
from voxwave import FormatError

h5py = pytest.importorskip("h5py")

from hdf5_files import (  # noqa: E402
    small_files,
    write_bigdataviewer,
    write_imaris,
    write_nexus,
    write_nwb,
)

pytestmark = pytest.mark.usefixtures("here")
VOLUME = "DataSet/ResolutionLevel 0/TimePoint {}/Channel 0"


def spacing_of(array):
    return {name: str(step) for name, step in array.spacing.items()}


def positions(array, name):
    pytest.importorskip("xarray")
    return array.to_xarray()[name].values.tolist()


@pytest.mark.parametrize(
    ("name", "axes", "shape", "ends", "spacing"),
    [
        ("padded.ims", "ZYX", (5, 10, 12), (100, 100), {"z": "2um", "y": "0.5um", "x": "0.5um"}),
        ("bdv.h5", "ZYX", (4, 8, 8), (100, 40000), {}),
        ("series.nwb", "TC", (50, 2), (0, 0.001), {"t": "0.001s"}),
        ("scan.nxs", "YX", (12, 16), None, {"y": "1um", "x": "1um"}),
    ],
)
def test_the_cases(name, axes, shape, ends, spacing):
    array = voxwave.read(case(name))
    assert (array.axes, array.shape, spacing_of(array)) == (axes, shape, spacing)
    if ends:
        assert (array.data.min(), array.data.max()) == pytest.approx(ends)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((12, 11, 5, 9, 10), "TCZYX"),
        ((1, 2, 1, 9, 10), "CYX"),
        ((3, 1, 1, 9, 10), "TYX"),
        ((1, 1, 1, 9, 10), "YX"),
    ],
)
def test_imaris_is_read_whole_and_by_blocks_without_padding(shape, axes):
    data = noise(shape, "u2")
    write_imaris("a.ims", data, levels=2, compression="gzip")
    array = voxwave.read("a.ims")
    assert array.axes == axes
    np.testing.assert_array_equal(array.data, data.squeeze())
    with small_blocks():
        ok("calc a.ims --expr x+1 -o a.npy")
    np.testing.assert_array_equal(np.load("a.npy"), data.squeeze() + 1.0)


def test_imaris_keeps_its_channels_times_and_position():
    data = noise((3, 2, 5, 8, 12), "u2")
    write_imaris("a.ims", data, levels=2, seconds=[1, 3.5, 6])
    array = voxwave.read("a.ims")
    assert array.channel_names == ("dye 0", "dye 1")
    assert spacing_of(array) == {"t": "2.5s", "z": "2um", "y": "0.5um", "x": "0.5um"}
    assert positions(array, "x")[:2] == [10.25, 10.75]
    coarse = voxwave.read("a.ims", select="DataSet/ResolutionLevel 1")
    np.testing.assert_array_equal(coarse.data, data[..., ::2, ::2])
    assert spacing_of(coarse)["x"] == "1um"
    one = voxwave.read("a.ims", select=f"{VOLUME.format(2)}/Data")
    np.testing.assert_array_equal(one.data, data[2, 0])
    write_imaris("a.ims", data, seconds=[1, 2, 9])
    assert positions(voxwave.read("a.ims"), "t") == [0, 1, 8]


@pytest.mark.parametrize("ending", ["ome.tif", "zarr", "h5"])
def test_imaris_converts_with_its_meaning(ending):
    data = noise((2, 2, 3, 9, 10), "u2")
    write_imaris("a.ims", data, seconds=[0, 2])
    assert ok(f"convert a.ims -o b.{ending}") == ""
    before = voxwave.read("a.ims")
    after = voxwave.read(f"b.{ending}")
    assert (after.axes, after.channel_names) == (before.axes, before.channel_names)
    assert spacing_of(after) == spacing_of(before)
    np.testing.assert_array_equal(after.data, data)


@pytest.mark.parametrize(
    ("size", "message"), [("99", "is damaged"), ("x", "is damaged"), ("4", "give one's path")]
)
def test_an_imaris_volume_of_a_wrong_size_is_refused(size, message):
    write_imaris("a.ims", noise((2, 1, 3, 5, 6), "u2"))
    with h5py.File("a.ims", "a") as file:
        file[VOLUME.format(1)].attrs["ImageSizeX"] = size
    assert message in refused("convert a.ims -o a.npy")
    assert not os.path.exists("a.npy")


def test_a_lost_imaris_volume_is_named():
    write_imaris("a.ims", noise((2, 1, 3, 5, 6), "u2"))
    with h5py.File("a.ims", "a") as file:
        del file[VOLUME.format(1)]
    assert "TimePoint 1/Channel 0/Data is missing" in refused("convert a.ims -o a.npy")


def test_bigdataviewer_is_unsigned_and_has_the_spacing_of_its_xml():
    data = (noise((3, 4, 6, 8)) * 65535).astype("u2")
    write_bigdataviewer("a.h5", [data, data[:1, :2]])
    assert "--select: s00 (3 volumes" in refused("convert a.h5 -o a.npy")
    Path("a.xml").write_text(
        "<SpimData><SequenceDescription><ViewSetups><ViewSetup><id>0</id><voxelSize>"
        "<unit>micron</unit><size>0.25 0.5 3</size>"
        "</voxelSize></ViewSetup></ViewSetups></SequenceDescription></SpimData>"
    )
    array = voxwave.read("a.h5", select="s00")
    assert (array.axes, array.dtype) == ("TZYX", "u2")
    assert spacing_of(array) == {"z": "3um", "y": "0.5um", "x": "0.25um"}
    np.testing.assert_array_equal(array.data, data)
    assert spacing_of(voxwave.read("a.h5", select="s00/1"))["x"] == "0.5um"
    other = voxwave.read("a.h5", select="t00000/s01/0/cells")
    assert not other.spacing
    np.testing.assert_array_equal(other.data, data[0, :2])


def test_bigdataviewer_stays_signed_where_it_says_so():
    write_bigdataviewer("a.h5", [np.full((1, 2, 2, 2), 65535, "u2")])
    with h5py.File("a.h5", "a") as file:
        file["s00"].attrs["dataType"] = "int16"
    assert voxwave.read("a.h5").data.max() == -1


def test_nwb_is_scaled_channel_by_channel():
    data = np.arange(20, dtype="i2").reshape(10, 2)
    gains = {"channel_conversion": [1.0, 3.0]}
    write_nwb("a.nwb", data, beside=gains, conversion=np.float32(1e-3), offset=2.0, unit="volts")
    array = voxwave.read("a.nwb")
    np.testing.assert_allclose(array.data, data * [1e-3, 3e-3] + 2, 1e-6)
    assert positions(array, "time")[:2] == [5, 5.001]
    assert array.to_xarray().attrs["units"] == "volts"
    np.testing.assert_array_equal(voxwave.read("a.nwb", unscale=False).data, data)
    assert voxwave.read("a.nwb", select="acquisition/probe/electrodes").data.tolist() == [0, 1]


def test_an_nwb_series_beside_other_data_is_asked_about():
    write_nwb("a.nwb", np.arange(4))
    with h5py.File("a.nwb", "a") as file:
        file["processing/ophys/mean"] = noise((3, 4))
    assert "--select: acquisition/probe/data" in refused("convert a.nwb -o a.npy")


def test_an_nwb_scale_that_cannot_be_applied_is_named():
    write_nwb("a.nwb", np.arange(4), conversion=np.nan)
    assert "conversion" in refused("convert a.nwb -o a.npy")
    ok("convert a.nwb -o a.npy --no-unscale")


def test_nwb_frames_have_their_timestamps_and_spacing():
    beside = {"timestamps": [0.5, 1, 4]}
    write_nwb("a.nwb", noise((3, 4, 5)), "TwoPhotonSeries", beside)
    array = voxwave.read("a.nwb")
    assert (array.axes, positions(array, "time")) == ("TXY", [0.5, 1, 4])
    assert array.spacing["y"].to("um") == pytest.approx(2)


def test_nexus_reads_the_default_group_and_asks_without_one():
    data = noise((3, 4, 5))
    fields = {
        "energy": ([7.0, 8, 10], {"units": "eV"}),
        "sample_x": (np.arange(4) * 2.0, {"units": "μm"}),
        "sample_y": (np.arange(5) * 3.0, {"units": "mm"}),
    }
    write_nexus("a.nxs", data[0], {}, "entry/monitor", signal="counts")
    write_nexus("a.nxs", data, fields, signal="counts", axes=list(fields))
    assert "entry/scan/counts" in refused("convert a.nxs -o a.npy")
    with h5py.File("a.nxs", "a") as file:
        file.attrs["default"] = "entry"
        file["entry"].attrs["default"] = "scan"
    array = voxwave.read("a.nxs")
    assert (array.axes, spacing_of(array)) == ("EXY", {"x": "2um", "y": "3mm"})
    assert positions(array, "energy") == [7, 8, 10]
    np.testing.assert_array_equal(array.data, data)


@pytest.mark.parametrize(
    ("on_signal", "on_axis"), [({"axes": "flight"}, {}), ({}, {"axis": "1", "primary": 1})]
)
def test_older_nexus_marks_its_fields_and_may_list_the_edges_of_bins(on_signal, on_axis):
    fields = {
        "counts": (None, {"signal": "1", **on_signal}),
        "flight": ([0, 2, 4, 6], {"units": "microseconds", **on_axis}),
        "scaling_factor": (2.0, {}),
        "offset": (1.0, {}),
    }
    write_nexus("a.nxs", [1, 2, 3], fields)
    array = voxwave.read("a.nxs")
    assert (array.axes, array.data.tolist()) == ("T", [4, 6, 8])
    assert positions(array, "flight") == [1, 3, 5]


def test_a_nexus_signal_in_another_file_is_named_and_no_other_field_is_taken():
    link = h5py.ExternalLink("frames.h5", "data")
    write_nexus("a.nxs", link, {"angle": (np.arange(4.0), {})}, signal="counts")
    assert "frames.h5" in refused("convert a.nxs -o a.npy")


def test_a_file_that_is_cut_short_is_called_so():
    for path in small_files(Path()):
        assert voxwave.read(path).data.size
        path.write_bytes(path.read_bytes()[:-300])
        with pytest.raises(FormatError, match="damaged or cut short"):
            voxwave.read(path)


@pytest.mark.parametrize("plugin", ["Blosc", "LZ4", "Zstd", "Bitshuffle"])
def test_a_plugin_is_loaded_where_a_filter_needs_it(plugin):
    plugins = pytest.importorskip("hdf5plugin")
    plugins.register(force=True)  # netCDF4 offers plugins that are built for its own library.
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", data=np.arange(4096) // 64, **getattr(plugins, plugin)())
    voxwave.write("plain.h5", np.arange(4))
    script = """
import sys, voxwave
voxwave.read("plain.h5")
print("hdf5plugin" in sys.modules)
sys.modules["hdf5plugin"] = None
try:
    voxwave.read("a.h5")
except voxwave.FormatError as error:
    print("[formats]" in str(error))
del sys.modules["hdf5plugin"]
print(voxwave.read("a.h5").data.mean())
"""
    env = {key: value for key, value in environment().items() if key != "HDF5_PLUGIN_PATH"}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env)
    assert done.stdout.split() == ["False", "True", "31.5"], done.stderr


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("unlimited", [(None, None), (300, None), (None, 500)])
def test_unlimited_axes_and_unwritten_chunks(unlimited, compression):
    data = noise((300, 500))
    data[:128, 128:256] = 7
    with h5py.File("a.h5", "w", libver="latest") as file:
        settings = {"maxshape": unlimited, "compression": compression, "fillvalue": 7}
        stored = file.create_dataset("a", data.shape, "f4", chunks=(128, 128), **settings)
        for part in np.s_[128:], np.s_[:128, :128], np.s_[:128, 256:]:
            stored[part] = data[part]
    np.testing.assert_array_equal(voxwave.read("a.h5").data, data)


def test_threads_read_written_and_unwritten_chunks_side_by_side():
    data = np.full((1024, 1024), 7, "f4")
    with h5py.File("a.h5", "w") as file:
        stored = file.create_dataset("a", data.shape, "f4", chunks=(128, 128), fillvalue=7)
        for start in range(0, 1024, 256):
            stored[:, start : start + 128] = data[:, start : start + 128] = noise((1024, 128))
    for _ in range(100):
        assert np.array_equal(voxwave.read("a.h5").data, data)


def test_a_dataset_may_have_no_chunk_at_all():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", (256, 256), "f4", chunks=(128, 128), fillvalue=7)
    np.testing.assert_array_equal(voxwave.read("a.h5").data, np.full((256, 256), 7))


@pytest.mark.parametrize("size", [2**16 - 4, 2**16 + 4, 2**24])
def test_a_chunk_that_unpacks_to_another_size_is_damage(size):
    with h5py.File("a.h5", "w") as file:
        stored = file.create_dataset("a", (128, 128), "f4", chunks=(128, 128), compression="gzip")
        stored.id.write_direct_chunk((0, 0), zlib.compress(bytes(size)))
    assert "damaged" in refused("convert a.h5 -o a.npy")


def test_edge_chunks_may_be_unfiltered():
    data = noise((200, 300))
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_chunk((128, 128))
    settings.set_shuffle()
    settings.set_deflate(1)
    # h5py has no word for this option of its library.
    assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(settings.id), 2) == 0
    with h5py.File("a.h5", "w", libver="latest") as file:
        space = h5py.h5s.create_simple(data.shape)
        h5py.h5d.create(file.id, b"a", h5py.h5t.NATIVE_FLOAT, space, settings)
        stored = file["a"]
        stored[...] = data
        assert len(stored.id.read_direct_chunk((128, 256))[1]) == 4 * 128 * 128
    np.testing.assert_array_equal(voxwave.read("a.h5").data, data)


@pytest.mark.parametrize("chunks", [None, (128, 128)])
@pytest.mark.parametrize("filler", [b"\0", b"1,2\n", b"\xfe"])
@pytest.mark.parametrize("is_prepended", [False, True])
def test_a_signature_may_lie_further_on(chunks, filler, is_prepended):
    data = noise((200, 300))
    block = filler * (2**15 // len(filler))
    with h5py.File("a.h5", "w", userblock_size=0 if is_prepended else len(block)) as file:
        file.create_dataset("a", data=data, chunks=chunks)
    content = Path("a.h5").read_bytes()
    Path("a.h5").write_bytes(block + content[0 if is_prepended else len(block) :])
    np.testing.assert_array_equal(voxwave.read("a.h5").data, data)


@pytest.mark.parametrize("chunks", [None, (2,)])
def test_elements_that_are_arrays_add_their_axes(chunks):
    data = noise((5, 3, 4))
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", (5,), np.dtype(("f4", (3, 4))), chunks=chunks)[...] = data
    ok("convert a.h5 --slice z=1:4,y=1:,x=2: -o a.npy")
    np.testing.assert_array_equal(np.load("a.npy"), data[1:4, 1:, 2:])


def test_names_need_not_be_utf8():
    with h5py.File("a.h5", "w") as file:
        file.create_group(b"gr\xf6\xdfe")[b"\xb5m"] = np.arange(3)
        file["version"] = 2
    assert voxwave.read("a.h5").data.tolist() == [0, 1, 2]
    for ending in "h5", "zarr", "tif":
        ok(f"convert a.h5 -o b.{ending}")

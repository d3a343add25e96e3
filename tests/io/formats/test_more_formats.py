"""HDF5, MATLAB, Parquet, FLAC and files without a header, against their own libraries."""

import resource
import struct
import zlib
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import soundfile
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import voxwave
from support import call_here, info, noise, shell, voxwave_command
from voxwave import Array, FormatError, ParameterError, VoxwaveWarning

pytestmark = pytest.mark.usefixtures("here")
VOLUME = noise((5, 150, 260), "u2")
TYPES = ["bool", "int8", "uint16", "int64", "float32", "float64", "complex64"]


@given(
    st.sampled_from(TYPES),
    st.lists(st.integers(1, 5), min_size=2, max_size=4),
    st.sampled_from(["h5", "mat"]),
    st.sampled_from(["none", "zlib"]),
)
def test_an_array_comes_back_whole(dtype, shape, ending, compress):
    values = noise(shape, dtype)
    voxwave.write(f"a.{ending}", values, compress=compress)
    back = voxwave.read(f"a.{ending}").data
    assert back.dtype == values.dtype and np.array_equal(back, values)


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"dtype": ">u2"},
        {"chunks": (2, 128, 256)},
        {"chunks": (2, 128, 256), "compression": "gzip", "shuffle": True},
        {"chunks": (1, 7, 9), "compression": "lzf", "fletcher32": True},
    ],
)
@pytest.mark.parametrize("block", [0, 1024])
def test_hdf5_is_read_by_region(storage, block):
    with h5py.File("a.h5", "w", userblock_size=block) as file:
        file.create_dataset("run/raw", data=VOLUME, **storage)
        file["run/rate"] = 5.0
    np.testing.assert_array_equal(voxwave.read("a.h5").data, VOLUME)
    part = voxwave.read("a.h5", select="/run/raw", slice="z=1:4,y=100:140,x=250:")
    np.testing.assert_array_equal(part.data, VOLUME[1:4, 100:140, 250:])


def test_netcdfs_dimensions_and_packing():
    with h5py.File("a.nc", "w") as file:
        data = file.create_dataset("air", data=np.array([[[1, -9], [3, 4]]] * 3, "i2"))
        data.attrs.update(scale_factor=0.5, add_offset=10.0, _FillValue=np.int16(-9))
        axes = {
            "time": ([0, 6, 12], "hours since 2000-01-01"),
            "lat": ([50, 49.5], "degrees_north"),
            "lon": ([1, 3], "degrees_east"),
        }
        for axis, (name, (positions, units)) in enumerate(axes.items()):
            file[name] = positions
            file[name].attrs["units"] = units
            file[name].make_scale(name)
            data.dims[axis].attach_scale(file[name])
    air = voxwave.read("a.nc", unscale=True)
    assert (air.axes, *map(str, air.spacing.values())) == ("TYX", "6h", "0.5deg", "2deg")
    np.testing.assert_array_equal(air.data[0], [[10.5, np.nan], [11.5, 12]])


@pytest.mark.parametrize("options", ["", "--compress zlib --chunks 1,2,64,50 --memory 64M"])
def test_hdf5_keeps_labels_spacing_and_names(options):
    values = np.stack([VOLUME, VOLUME // 2])
    fields = {"axes": "CZYX", "PhysicalSizeZ": 2, "Channel": {"Name": ["a", "b"]}}
    tifffile.imwrite("a.ome.tif", values, metadata=fields)
    assert call_here(f"convert a.ome.tif -o a.h5 {options}") == (0, "")
    with h5py.File("a.h5") as file:
        assert file["data"].chunks and [one.label for one in file["data"].dims] == list("czyx")
        assert file["data"].dims[1][0][:].tolist() == [0, 2, 4, 6, 8]
        np.testing.assert_array_equal(file["data"], values)
    facts, before = info("a.h5"), info("a.ome.tif")
    assert all(facts[key] == before[key] for key in ("axes", "spacing", "channel_names"))


def test_several_datasets_need_a_choice_and_records_are_a_table():
    with h5py.File("a.h5", "w") as file:
        file["a"], file["link"] = [1, 2], h5py.SoftLink("a")
        file["b"] = np.array(
            [(0, 5, "x"), (1, 6, "é")], [("t", "f8"), ("v", "i2"), ("s", h5py.string_dtype())]
        )
    with pytest.raises(FormatError, match=r"--select: a .*; b"):
        voxwave.read("a.h5")
    assert voxwave.read("a.h5", select="link").data.tolist() == [1, 2]
    table = voxwave.read("a.h5", select="b")
    assert (table["v"].tolist(), table["s"].tolist()) == ([5, 6], ["x", "é"])


@pytest.mark.parametrize("select", ["link", "link/data", "soft", "stored", "virtual"])
def test_hdf5_never_reads_another_file(select):
    voxwave.write("other.h5", np.arange(4))
    with h5py.File("a.h5", "w") as file:
        file["link"], file["soft"] = h5py.ExternalLink("other.h5", "/"), h5py.SoftLink("/link/data")
        file.create_dataset("stored", (4,), "u1", external=[("other.h5", 0, 4)])
        layout = h5py.VirtualLayout((4,), "i8")
        layout[:] = h5py.VirtualSource("other.h5", "data", (4,))
        file.create_virtual_dataset("virtual", layout)
    with pytest.raises(FormatError, match=r"another file, 'other\.h5'"):
        voxwave.read("a.h5", select=select)


def test_a_small_hdf5_file_cannot_promise_a_huge_array():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", (2**20, 2**20), "f4", chunks=(64, 64))
    with pytest.raises(FormatError, match="over the limit"):
        voxwave.read("a.h5")


@pytest.mark.parametrize("version", ["4", "5"])
def test_matlabs_arrays_and_matrices(version):
    values, matrix = noise((3, 5), "c16"), scipy.sparse.random_array((6, 4), density=0.4, rng=0)
    scipy.io.savemat("a.mat", {"x": values, "fs": 5.0, "note": "text"}, format=version)
    np.testing.assert_array_equal(voxwave.read("a.mat").data, values)
    scipy.io.savemat("b.mat", {"A": matrix, "b": np.ones((4, 1))}, format=version)
    assert call_here("spmv b.mat b.mat --select b -o y.npy") == (0, "")
    np.testing.assert_allclose(np.load("y.npy").ravel(), matrix.sum(axis=1))
    assert call_here("convert b.mat --select A -o c.mat") == (0, "")
    assert (scipy.io.loadmat("c.mat")["data"] != matrix).nnz == 0


def test_the_fields_of_a_struct_can_be_selected():
    scipy.io.savemat(
        "a.mat", {"run": {"name": "x", "inner": {"v": [[1j, 2]], "w": [[True, False]]}}}
    )
    assert voxwave.read("a.mat", select="run.inner.v").data.tolist() == [[1j, 2]]
    assert voxwave.read("a.mat", select="run/inner/w").dtype == bool


def test_matlab_7_3_is_in_matlabs_own_shape():
    values, matrix = (
        noise((3, 4, 5), "c16"),
        scipy.sparse.random_array((6, 4), density=0.4, rng=0, format="csc"),
    )
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        file["x"] = np.ascontiguousarray(values.T).view([("real", "f8"), ("imag", "f8")])
        file["A/data"], file["A/ir"], file["A/jc"] = (
            matrix.data,
            *(a.astype("u8") for a in (matrix.indices, matrix.indptr)),
        )
        file["x"].attrs["MATLAB_class"] = file["A"].attrs["MATLAB_class"] = np.bytes_("double")
        file["A"].attrs["MATLAB_sparse"] = np.uint64(6)
    with open("a.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    np.testing.assert_array_equal(voxwave.read("a.mat", select="x", slice="z=1:").data, values[1:])
    np.testing.assert_array_equal(voxwave.read("a.mat", select="A").to_dense(), matrix.toarray())


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata"])
def test_parquet_keeps_dates_text_and_gaps(zone):
    times = pd.date_range("2024-01-01", periods=3, freq="h", tz=zone, name="when")
    frame = pd.DataFrame(
        {"v": pd.array([1, None, 3], "Int64"), "site": pd.Categorical(["=a", "b", "é"])}, times
    )
    frame.to_parquet("a.parquet")
    assert call_here("convert a.parquet -o b.parquet --compress zstd") == (0, "")
    back = pd.read_parquet("b.parquet")
    assert list(back.columns) == ["when", "v", "site"] and list(back["when"]) == list(times)
    assert back["when"][0].utcoffset() == times[0].utcoffset() and list(back["site"]) == [
        "=a",
        "b",
        "é",
    ]
    np.testing.assert_array_equal(back["v"], [1, np.nan, 3])


def test_parquet_takes_a_spectrum_and_no_rows_and_says_what_it_leaves_out():
    spectrum = voxwave.fft(voxwave.Table({"t": np.arange(8), "v": noise(8)}), real=True)
    for table in spectrum, spectrum[:0]:
        voxwave.write("a.parquet", table)
        np.testing.assert_array_equal(voxwave.read("a.parquet").data, table.data)
    pd.DataFrame({"v": [1, 2], "lists": [[1], [2]]}).to_parquet("a.parquet")
    with pytest.warns(VoxwaveWarning, match="'lists' holds list"):
        assert voxwave.read("a.parquet").data.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("raw", "stored"), [("int16,-1,16", "<i2"), (">u2,5,-1", ">u2"), ("float32be,5,16", ">f4")]
)
def test_a_file_without_a_header(raw, stored):
    values = noise((5, 16), stored)
    Path("a.dat").write_bytes(b"RIFF" + values.tobytes())
    np.testing.assert_array_equal(voxwave.read("a.dat", raw=raw, offset=4).data, values)
    shell(f"cat a.dat | voxwave convert - --raw '{raw}' --offset 4 --format raw > b.bin")
    assert Path("b.bin").read_bytes() == values.astype(values.dtype.newbyteorder("<")).tobytes()
    assert call_here(f"convert . -o out/ --raw '{raw}' --offset 4")[0] == 1
    np.testing.assert_array_equal(np.load("out/a.npy"), values)
    for offset in 0, 6, 999:
        with pytest.raises(FormatError, match="--offset"):
            voxwave.read("a.dat", raw=raw, offset=offset)


@pytest.mark.parametrize(
    "options",
    [{"raw": "int,4"}, {"raw": "u2,-1,-1"}, {"raw": "u2,0"}, {"raw": "U3"}, {"offset": 4}],
)
def test_a_layout_that_makes_no_sense_is_refused(options):
    with pytest.raises(ParameterError):
        voxwave.read("a.dat", **options)


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24"])
def test_flac_keeps_every_sample(subtype):
    soundfile.write("a.flac", noise((200_000, 2)) - 0.5, 44_100, subtype)
    expected = soundfile.read("a.flac")[0]
    np.testing.assert_array_equal(
        voxwave.read("a.flac", slice="t=150000:").data, expected[150_000:]
    )
    shell("cat a.flac | voxwave convert - | cat > b.flac")
    assert (soundfile.info("b.flac").subtype, soundfile.info("b.flac").samplerate) == (
        subtype,
        44_100,
    )
    np.testing.assert_array_equal(soundfile.read("b.flac")[0], expected)


@pytest.mark.parametrize("tag", [b"", b"ID3\4\0\0\0\0\1\2" + bytes(130)], ids=["plain", "tagged"])
@pytest.mark.parametrize("bits", [4, 12, 20])
def test_a_flac_of_an_unusual_depth_is_not_called_damaged(bits, tag):
    soundfile.write("a.flac", np.zeros(16), 8000, "PCM_16")
    content = bytearray(Path("a.flac").read_bytes())
    content[20:22] = ((bits - 1) << 4).to_bytes(2, "big")
    Path("a.flac").write_bytes(tag + content)
    with pytest.raises(FormatError, match=f"has {bits} bits a sample"):
        voxwave.read("a.flac")


def test_floats_are_rounded_for_flac_with_a_warning():
    with pytest.warns(VoxwaveWarning, match="24 bits"):
        voxwave.write("a.flac", Array(values := noise(99) - 0.5, "T", "8kHz"))
    np.testing.assert_allclose(soundfile.read("a.flac")[0], values, atol=2**-24)


ENDINGS = ["h5", "mat", "parquet", "flac"]


def sound(name):
    voxwave.write(name, Array(noise((60_000, 2), "i2"), "TC", "8kHz"))
    return Path(name)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("share", [0.001, 0.5, 0.99])
def test_a_file_that_is_cut_short_is_an_error(ending, share):
    data = sound(f"a.{ending}").read_bytes()
    Path(f"a.{ending}").write_bytes(data[: int(share * len(data))])
    with pytest.raises(FormatError):
        voxwave.read(f"a.{ending}")


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_full_disk_keeps_the_old_file_and_two_runs_give_the_same_bytes(ending):
    old = sound(f"a.{ending}").read_bytes()
    assert sound(f"b.{ending}").read_bytes() == old
    sound("c.wav")
    limit = (min(len(old), 240_000) - 999,) * 2
    done = voxwave_command(
        f"convert c.wav -o a.{ending}",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
    )
    assert "cannot write" in done.stderr and Path(f"a.{ending}").read_bytes() == old


@pytest.mark.parametrize(
    ("start", "advice"),
    [
        (b"II*\0".ljust(128, b"\0") + b"DICM\2\0", "DICOM.*dcm2niix"),
        (b"\x08\0\5\0\x0a\0\0\0ISO_IR 100", "DICOM.*dcm2niix"),
        (b"\t\r\nics_version\t1.0\r\n", "ICS.*bioformats2raw"),
        (b"TDSm\x0e\0\0\0", "TDMS.*npTDMS"),
        (b"\x5c\1\0\0" + b"\3\0" * 170 + b"ni1\0", "NIfTI or Analyze pair.*nib-convert"),
        (b"\0\0\0\x0cjP  ", "old Nikon ND2.*bioformats2raw"),
    ],
)
def test_a_format_that_is_not_read_names_its_converter(start, advice):
    Path("a.bin").write_bytes(start + bytes(99))
    with pytest.raises(FormatError, match=advice):
        voxwave.read("a.bin")


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(("place", "value"), [(177, 0xE8), (176, 14), (176, 8), (145, 8)])
def test_a_wrong_tag_in_a_matlab_file_is_an_error_and_no_crash(place, value, is_packed):
    """The type of the values; and the flag that promises imaginary parts."""
    scipy.io.savemat("a.mat", {"data": np.ones((3, 2))})
    stored = bytearray(Path("a.mat").read_bytes())
    stored[place] = value
    variables = bytes(stored[128:])
    if is_packed:
        packed = zlib.compress(variables)
        variables = struct.pack("<2I", 15, len(packed)) + packed
    Path("a.mat").write_bytes(stored[:128] + variables * 2)
    with pytest.raises(FormatError, match="damaged"):
        voxwave.read("a.mat")

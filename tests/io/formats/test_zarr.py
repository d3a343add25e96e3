import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import voxwave
from support import (
    COMMAND,
    ROOT,
    assert_close,
    command_here,
    environment,
    info,
    noise,
)
from voxwave.io.formats.zarr import reader
from voxwave.io.publish import staging

zarr = pytest.importorskip("zarr")
BEADS = ROOT / "sample_data/beads.tif"
BIG_ENDIAN = {"name": "bytes", "configuration": {"endian": "big"}}


def store(name, x, **options):
    zarr.create_array(name, data=x, **options)


def ome_axes(name):
    (image,) = zarr.open_group(name).attrs["ome"]["multiscales"]
    return image["axes"], image["datasets"][0]["coordinateTransformations"]


@pytest.mark.parametrize(
    "options",
    [
        {"zarr_format": 2, "chunks": (7, 16, 9), "order": "F"},
        {"zarr_format": 2, "chunks": (1, 50, 70), "compressors": {"id": "blosc"}},
        {"zarr_format": 2, "chunks": (9, 20, 30), "compressors": None},
        {"zarr_format": 3, "chunks": (9, 20, 30), "compressors": None, "serializer": BIG_ENDIAN},
        {"zarr_format": 3, "chunks": (64, 8, 128), "compressors": None},
        {"zarr_format": 3, "chunks": (4, 8, 8), "shards": (8, 32, 32)},
    ],
)
def test_plain_arrays_are_filtered_by_block(here, device, options):
    x = noise((20, 50, 70), "u2")
    store("a.zarr", x, **options)
    command_here(f"smooth a.zarr/ -o b.zarr --sigma 1 --memory 1M --device {device.name}")
    assert_close(zarr.open("b.zarr")["0"][:], ndimage.gaussian_filter(x * 1.0, 1), 2**16)


@pytest.mark.parametrize("cores", [1, 16])
def test_parts_of_raw_chunks_are_read_either_way(here, monkeypatch, cores):
    monkeypatch.setattr(reader, "cores", lambda: cores)
    store("a.zarr", x := noise((9, 20, 30), "i2"), chunks=(4, 8, 16), compressors=None)
    np.testing.assert_array_equal(
        voxwave.read("a.zarr", slice="z=1:,y=3:18,x=5:").data, x[1:, 3:18, 5:]
    )


@pytest.mark.gpu
def test_chunks_larger_than_the_staging_buffer_reach_the_gpu(here):
    x = noise((70, 200, 300))
    store("a.zarr", x, chunks=(32, 64, 128))
    command_here("smooth a.zarr -o b.zarr --sigma 1 --mode wrap --memory 40M --device gpu")
    assert_close(zarr.open("b.zarr")["0"][:], ndimage.gaussian_filter(x, 1, mode="wrap"))


@given(
    st.sampled_from(["YX", "ZYX", "TZCYX", "YXS", "CYXS", "XY", "QQQ", "QQQQ", "TC", "Q", ""]),
    st.sampled_from(["?", "u1", ">i2", "f2", "f8", "c8"]),
    st.sampled_from(["none", "zlib", "zstd"]),
    st.data(),
)
@pytest.mark.filterwarnings("ignore:.*plain Zarr array")
def test_what_is_written_is_read_back(here, axes, dtype, compress, data):
    shape, chunks = (data.draw(st.tuples(*[st.integers(least, 4)] * len(axes))) for least in (0, 1))
    spacing = {name.lower(): {"T": "2min"}.get(name, "0.3um") for name in axes if name in "TYX"}
    array = voxwave.Array(noise(shape, dtype), axes, spacing)
    voxwave.write("a.zarr", array, compress=compress, chunks=dict(enumerate(chunks)) or None)
    back = voxwave.read("a.zarr")
    assert (back.axes, back.spacing) == (axes, array.spacing)
    np.testing.assert_array_equal(back.data, array.data)
    assert os.listdir() == ["a.zarr"]


def test_ome_zarr_reads_our_output_in_its_own_order(here):
    reading, io = pytest.importorskip("ome_zarr.reader"), pytest.importorskip("ome_zarr.io")
    x = noise((2, 5, 3, 20, 30), "u2")
    fields = {"axes": "TZCYX", "PhysicalSizeZ": 0.5, "PhysicalSizeY": 0.2, "PhysicalSizeX": 0.1}
    fields |= {"TimeIncrement": 30, "Channel": {"Name": ["a", "b", "c"]}}
    tifffile.imwrite("a.ome.tif", x, photometric="minisblack", metadata=fields)
    command_here("convert a.ome.tif -o a.zarr --chunks z=2,y=8 --compress zstd")
    node = next(reading.Reader(io.parse_url("a.zarr"))())
    np.testing.assert_array_equal(node.data[0].compute(), x.transpose(0, 2, 1, 3, 4))
    assert node.data[0].chunksize == (1, 1, 2, 8, 30)
    assert [(axis["name"], axis.get("unit")) for axis in node.metadata["axes"]] == [
        ("t", "second"),
        ("c", None),
        *((name, "micrometer") for name in "zyx"),
    ]
    assert node.metadata["coordinateTransformations"][0][0]["scale"] == [30, 1, 0.5, 0.2, 0.1]
    assert node.metadata["channel_names"] == ["a", "b", "c"]
    pytest.importorskip("ome_zarr_models.v05.image").Image.from_zarr(zarr.open_group("a.zarr"))
    Path("b.tif").write_bytes(command_here("convert a.zarr").stdout)
    before, after = info("a.ome.tif"), info("b.tif")
    assert after == before | {"file": "b.tif"}


@pytest.mark.parametrize("version", ["V04", "V05"])
def test_we_read_ome_zarrs_output_and_its_levels(here, version):
    writer, formats = pytest.importorskip("ome_zarr.writer"), pytest.importorskip("ome_zarr.format")
    x = noise((2, 6, 32, 32))
    group = zarr.open_group("a.zarr", mode="w", zarr_format=2 if version == "V04" else 3)
    writer.write_image(
        x,
        group,
        fmt=getattr(formats, f"Format{version}")(),
        axes="czyx",
        scale={"c": 1, "z": 2, "y": 0.5, "x": 0.5},
        axes_units=dict.fromkeys("zyx", "micrometer"),
        scale_factors=[2],
    )
    command_here("smooth a.zarr -o b.npy --sigma 1um")
    assert_close(np.load("b.npy"), ndimage.gaussian_filter(x, (0, 0.5, 2, 2)))
    for coarse in voxwave.read("a.zarr", select=1), voxwave.read("a.zarr/s1"):
        assert (coarse.shape, coarse.axes) == ((2, 6, 16, 16), "CZYX")
        assert coarse.spacing["x"] == (1, "um")


def test_channels_keep_their_colours_and_sound_its_encoding(here):
    command_here("convert -o a.zarr", ROOT / "sample_data/cells.ome.tif")
    channels = [{"label": "a", "color": "0000FF"}, {"label": "b", "color": "FF8000"}]
    edit("a.zarr/zarr.json", lambda d: d["attributes"]["ome"].update(omero={"channels": channels}))
    voxwave.write("b.zarr", voxwave.read("a.zarr"))
    written = zarr.open_group("b.zarr").attrs["ome"]["omero"]["channels"]
    assert [one["color"] for one in written] == ["0000FF", "FF8000"]
    command_here("convert -o c.zarr", ROOT / "sample_data/signals/chirp.wav")
    command_here("convert c.zarr -o c.wav")
    assert Path("c.wav").read_bytes() == (ROOT / "sample_data/signals/chirp.wav").read_bytes()


def test_an_image_keeps_its_place(here):
    command_here("convert -o a.zarr --slice z=4:,x=10:", BEADS)
    command_here("interp a.zarr -o b.zarr --axis z --at 0.5um,1um,1.5um --slice x=5::2")
    scale, shift = ome_axes("b.zarr")[1]
    assert scale["scale"] == pytest.approx([0.5, 0.1, 0.2])
    assert shift["translation"] == pytest.approx([1.5, 0, 1.5])


def test_named_dimensions_keep_channels_apart_and_a_missing_chunk_is_the_fill(here):
    array = zarr.create_array(
        "a.zarr", shape=(2, 8, 8), chunks=(1, 8, 8), dtype="f4", fill_value=7, dimension_names="cyx"
    )
    array[0] = 1
    command_here("smooth a.zarr -o b.npy --sigma 2")
    assert_close(np.load("b.npy"), array[:])


def test_a_group_of_several_arrays_needs_a_choice(here):
    group = zarr.open_group("a.zarr", mode="w")
    group.create_array("raw/one", data=np.ones(3))
    assert voxwave.read("a.zarr").shape == (3,)
    group.create_array("two", data=np.ones(4))
    assert "raw/one (3 float64)" in command_here("convert a.zarr -o b.npy", status=1).stderr
    assert voxwave.read("a.zarr", select="two").shape == (4,)
    assert list(info("a.zarr")["series"]) == ["raw/one", "two"]


@pytest.mark.parametrize(
    "line",
    [
        "fft --axes yx --real --memory 4M",
        "interp --axis z --step 0.1um",
        "compare --gt mean.zarr",
        "chain --do 'smooth --sigma 1' --do 'log --sigma 1 --dtype int16'",
    ],
)
def test_every_array_command_gives_what_it_gives_for_a_tiff(here, line):
    voxwave.write("a.zarr", voxwave.read(BEADS), chunks=(16, 40, 50))
    voxwave.write("mean.zarr", voxwave.read(BEADS).data.mean(axis=0))
    command_here(f"{line} -o b.npy", BEADS)
    command_here(f"{line} a.zarr -o b.zarr")
    np.testing.assert_array_equal(voxwave.read("b.zarr").data, np.load("b.npy"))


def test_blocks_line_up_with_the_chunks(here):
    done = command_here("smooth -o a.zarr --sigma 1 --chunks 5,30,50 --memory 2M -v", BEADS)
    block = done.stderr.partition("blocks of ")[2].partition(",")[0].split("x")
    for length, chunk, full in zip(map(int, block), (5, 30, 50), (24, 128, 128), strict=True):
        assert length == full or length % chunk == 0
    assert info("a.zarr")["chunks"] == [5, 30, 50]
    for options in (
        "-o b.tif --chunks 8",
        "-o b.zarr --chunks 0",
        "--format zarr",
        "-o b.zarr --compress lzw",
    ):
        command_here(f"convert {options}", BEADS, status=2)


def test_a_folder_of_stores_is_a_batch(here):
    for name in "ab":
        voxwave.write(f"in/{name}.zarr", noise((9, 9)))
    command_here("log in -o out/ --sigma 1")
    assert sorted(os.listdir("out")) == ["a.zarr", "b.zarr"]
    assert "2 skipped" in command_here("log in -o out --sigma 1 --skip-existing -v").stderr


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_store_is_replaced_whole(here, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(staging, "_exchange", lambda *_: False)
    store("old.zarr", np.ones((9, 9)), zarr_format=2, chunks=(2, 2))
    os.symlink("old.zarr", "a.zarr")
    voxwave.write("a.zarr", np.zeros((2, 2)))
    assert sorted(os.listdir("old.zarr")) == ["0", "zarr.json"] and os.path.islink("a.zarr")
    assert sorted(os.listdir()) == ["a.zarr", "old.zarr"]


@pytest.mark.parametrize("content", [[], ["thesis.txt"], ["zarr.json"]])
def test_a_folder_that_is_no_store_is_never_replaced(here, content):
    os.mkdir("a.zarr")
    for name in content:
        Path("a.zarr", name).write_text("{}")
    done = command_here("convert -o a.zarr --force", BEADS, status=1)
    assert "no Zarr store" in done.stderr
    assert os.listdir("a.zarr") == content and os.listdir() == ["a.zarr"]


def test_a_store_that_holds_the_input_needs_force(here):
    voxwave.write("a.zarr", x := noise((9, 9)))
    command_here("smooth --sigma 1 a.zarr -o a.zarr/0 --format zarr", status=2)
    for line in "a.zarr -o a.zarr/", "a.zarr/0 -o a.zarr", f"{BEADS} -o a.zarr --timings a.zarr/t":
        command_here(f"smooth --sigma 1 {line}", status=2)
    command_here("smooth --sigma 1 a.zarr -o a.zarr --force")
    assert_close(voxwave.read("a.zarr").data, ndimage.gaussian_filter(x, 1))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_leaves_the_old_store(here, number):
    zarr.create_array("big.zarr", shape=(512, 512, 512), chunks=(32, 128, 128), dtype="u1")
    voxwave.write("out/a.zarr", np.ones((2, 2)))
    line = [*COMMAND, "log", "big.zarr", "-o", "out/a.zarr", "--sigma", "3", "--device", "cpu"]
    with subprocess.Popen([*line, "--memory", "64M"], env=environment()) as process:
        while process.poll() is None and not list(Path("out").glob(".*/*/new/a.zarr/0/c/*")):
            time.sleep(0.005)
        process.send_signal(number)
    assert process.returncode in (130, -9) and voxwave.read("out/a.zarr").shape == (2, 2)
    if number == signal.SIGKILL:
        voxwave.write("out/a.zarr", np.ones((2, 2)))
    assert os.listdir("out") == ["a.zarr"]


def edit(path, change):
    document = json.loads(Path(path).read_text())
    change(document)
    Path(path).write_text(json.dumps(document))


def image(document):
    return document["attributes"]["ome"]["multiscales"][0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda: os.truncate("a.zarr/0/c/1/0", 9),
        lambda: os.truncate("a.zarr/zarr.json", 9),
        lambda: os.remove("a.zarr/zarr.json"),
        lambda: (os.remove("a.zarr/0/c/1/0"), os.symlink("gone", "a.zarr/0/c/1/0")),
        lambda: os.remove("a.zarr/0/zarr.json"),
        lambda: edit("a.zarr/0/zarr.json", lambda d: d.update(shape=[-1, 3])),
        lambda: edit("a.zarr/0/zarr.json", lambda d: d.update(shape=[2**40, 2**40])),
        lambda: edit("a.zarr/0/zarr.json", lambda d: d.update(data_type="what")),
        lambda: edit(
            "a.zarr/0/zarr.json", lambda d: d["codecs"].append({"name": "numcodecs.pickle"})
        ),
        lambda: edit(
            "a.zarr/0/zarr.json",
            lambda d: d["chunk_grid"]["configuration"].update(chunk_shape=[2**20] * 2),
        ),
        lambda: edit("a.zarr/zarr.json", lambda d: image(d)["axes"].pop()),
        lambda: edit("a.zarr/zarr.json", lambda d: image(d)["datasets"][0].update(path="../x")),
    ],
)
@pytest.mark.parametrize("compress", ["none", "zstd"])
def test_damage_is_an_error(here, damage, compress):
    voxwave.write("a.zarr", noise((8, 8)), chunks=4, compress=compress)
    damage()
    with pytest.raises(voxwave.VoxwaveError, match=r"^a\.zarr: "):
        voxwave.read("a.zarr")


@pytest.mark.parametrize(
    "options", ["--levels auto --compress zstd", "--levels 3 --chunks y=75,x=33 --memory 1M"]
)
def test_a_pyramid(here, options):
    x = noise((2, 301, 600), "u2")
    voxwave.write("x.tif", voxwave.Array(x, "CYX", {"y": "1um", "x": "2um"}))
    command_here(f"convert x.tif -o x.zarr {options}")
    command_here(f"chain x.tif -o labels.zarr --do 'compare --gt 50000' --do label {options}")
    image, labels = zarr.open_group("x.zarr"), zarr.open_group("labels.zarr")
    datasets = image.attrs["ome"]["multiscales"][0]["datasets"]
    assert [one["path"] for one in datasets] == ["0", "1", "2"]
    assert [list(one.values())[1] for one in datasets[2]["coordinateTransformations"]] == [
        [1, 4, 8],
        [0, 1.5, 3],
    ]
    np.testing.assert_array_equal(
        image["1"][:, :150], np.rint(x[:, :300].reshape(2, 150, 2, 300, 2).mean((2, 4)))
    )
    np.testing.assert_array_equal(labels["2"][:], labels["0"][:, ::4, ::4])
    np.testing.assert_array_equal(voxwave.read("x.zarr").data, x)

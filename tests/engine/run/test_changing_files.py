"""Inputs that change under a run, outputs that are tampered with, and names that collide."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

import voxwave
from engine_runs import run_batch
from support import call_here, noise, shell
from voxwave.engine.run.file_run import FileRun
from voxwave.io.cache import SegmentCache
from voxwave.io.input_file import InputFile
from voxwave.io.opening import open_source
from voxwave.io.operands import FileOperand
from voxwave.io.read_options import ReadOptions
from voxwave.ops.compare.step import Compare

pytestmark = pytest.mark.usefixtures("here")
X = noise((64, 128, 128))


@pytest.fixture
def midway(monkeypatch):
    """Does something once, after the first block."""
    actions = []
    monkeypatch.setattr(FileRun, "advance", lambda *_: actions and actions.pop()())
    return actions.append


def remove(name):
    shutil.rmtree(name) if os.path.isdir(name) else os.remove(name)


@pytest.mark.parametrize("name", ["a.zarr", "a.tif", "a.npy"])
@pytest.mark.parametrize("change", [remove, lambda name: voxwave.write(name, X + 1)])
@pytest.mark.parametrize("is_operand", [False, True])
def test_an_input_that_is_removed_or_replaced_is_an_error(midway, name, change, is_operand):
    voxwave.write(name, X)
    np.save("main.npy", X)
    Path("out.npy").write_text("old")
    midway(lambda: change(name))
    conditions = [("eq", FileOperand(InputFile(name), ReadOptions()))]
    steps = [Compare(conditions=conditions, broadcast="numpy", chars=False)] if is_operand else []
    record = run_batch("main.npy" if is_operand else name, "out.npy", steps, memory=2**21)
    assert isinstance(record.error, voxwave.FileError) and f"{name}: it was" in str(record.error)
    assert Path("out.npy").read_text() == "old"


@pytest.mark.parametrize("compress", ["none", "zstd"])
def test_chunks_that_vanish_are_not_taken_for_empty_ones(midway, compress):
    voxwave.write("a.zarr", X, chunks=(4, 128, 128), compress=compress)
    midway(lambda: remove("a.zarr/0/c/15"))
    assert "removed or changed" in str(run_batch("a.zarr", "b.npy", [], memory=2**20).error)


@pytest.mark.parametrize(
    "pattern", [".*.d/*", ".*.d/*/new/*/*", ".*.d/*/new/*/0/c/*", ".*.d/*/new/*/zarr.json"]
)
def test_a_store_whose_hidden_folder_was_emptied_is_not_published(midway, pattern):
    np.save("a.npy", X)
    voxwave.write("b.zarr", np.ones((2, 2)))
    midway(lambda: [remove(path) for path in Path().glob(pattern)])
    assert isinstance(run_batch("a.npy", "b.zarr", [], memory=2**21).error, voxwave.FileError)
    assert voxwave.read("b.zarr").shape == (2, 2)


def test_another_file_of_an_ome_set_is_an_input_too():
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1">'
        f'<UUID FileName="z{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in (0, 1)
    )
    sizes = 'SizeX="4" SizeY="3" SizeZ="2" SizeC="1" SizeT="1" Type="uint8" DimensionOrder="XYZCT"'
    for z in 0, 1:
        xml = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{z}"><Image ID="Image:0">'
            f"<Pixels {sizes}>{planes}</Pixels></Image></OME>"
        )
        tifffile.imwrite(f"z{z}.ome.tif", np.full((3, 4), z, "u1"), description=xml, metadata=None)
    status, said = call_here("convert z0.ome.tif -o z1.ome.tif")
    assert status == 2 and "--force" in said
    assert call_here("convert z0.ome.tif -o z1.ome.tif --force") == (0, "")
    assert tifffile.imread("z1.ome.tif").shape == (2, 3, 4)


def test_the_list_of_inputs_is_not_overwritten():
    np.save("a.npy", np.ones(3))
    Path("list.csv").write_text("a.npy\n")
    for options in "-o b.npy --timings list.csv", "-o list.csv":
        assert call_here(f"convert --from-list list.csv {options}")[0] == 2
    assert Path("list.csv").read_text() == "a.npy\n"


def test_a_fifo_in_a_folder_is_skipped_with_a_warning():
    os.mkdir("in")
    np.save("in/a.npy", np.ones(3))
    os.mkfifo("in/b.npy")
    status, said = call_here("convert in -o out/")
    assert status == 0 and "warning: in/b.npy: skipped" in said and os.listdir("out") == ["a.npy"]


@pytest.mark.parametrize("compress", ["none", "zstd"])
def test_a_chunk_that_changes_after_it_was_read(here, compress):
    pytest.importorskip("zarr")
    voxwave.write("in.zarr", np.ones((8, 8), "u1"), chunks=(4, 8), compress=compress)
    with open_source(InputFile("in.zarr"), ReadOptions(), SegmentCache()) as source:
        source.load()
        source.require_unchanged()
        next(path for path in here.rglob("c/0/0")).write_bytes(b"other")
        with pytest.raises(voxwave.FileError, match="changed"):
            source.require_unchanged()


def test_calls_that_share_a_redirection_lose_nothing(here):
    np.save("in.npy", np.ones(2**22))
    shell("(voxwave convert in.npy -o - & voxwave convert in.npy -o - & wait) > both")
    assert (here / "both").stat().st_size == 2 * (here / "in.npy").stat().st_size

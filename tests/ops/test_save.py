"""The step ``save``: its file gets every promise of an output."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import tifffile
from scipy import ndimage

import voxwave
from engine_runs import small_blocks
from support import do, noise, ok, records, refused
from voxwave import Array

X = noise((3, 40, 50), "u2")
MEDIAN = ndimage.median_filter(X, 3)
FIND = ('calc --expr "x > 50000"', "label")
MEASURE = "reduce --of input --op count,mean"


@pytest.fixture(autouse=True)
def inputs(here):
    voxwave.write("x.tif", Array(X, "ZYX", {"z": "2um", "y": "1um", "x": "1um"}))
    for number, name in enumerate("abc"):
        voxwave.write(f"plate/{name}.tif", Array(X[number], "YX"))


def new_files():
    """Return the files that have been made, hidden ones too."""
    found = {str(path) for path in Path().rglob("*") if path.is_file()}
    return sorted(found - {"x.tif", "plate/a.tif", "plate/b.tif", "plate/c.tif"})


@pytest.mark.parametrize("blocks", [1, 12])
def test_it_writes_the_result_so_far_and_passes_it_on(device, blocks):
    steps = do("median --size 3", "save mid.tif", 'calc --expr "x + 1"')
    with small_blocks(blocks):
        assert ok(f"chain x.tif -o out.tif {steps} --device {device.name}") == ""
    np.testing.assert_array_equal(tifffile.imread("mid.tif"), MEDIAN, strict=True)
    np.testing.assert_array_equal(tifffile.imread("out.tif"), MEDIAN + 1.0)
    ok("median x.tif -o alone.tif --size 3")
    assert Path("mid.tif").read_bytes() == Path("alone.tif").read_bytes()


def test_it_may_be_the_first_step_the_last_and_the_only_one(device):
    steps = do("save first.npy", "median --size 3", "save second.npy", "save last.npy")
    ok(f"chain x.tif -o out.npy {steps} --device {device.name}")
    ok(f"chain x.tif -o copy.npy --do 'save only.npy' --device {device.name}")
    for names, expected in ("first copy only", X), ("second last out", MEDIAN):
        for name in names.split():
            np.testing.assert_array_equal(np.load(f"{name}.npy"), expected, strict=True)


def test_a_result_that_no_later_step_uses_is_saved(device):
    steps = do("median --size 3", "save mid.npy", 'calc --expr "input * 2"')
    ok(f"chain x.tif -o out.npy {steps} --device {device.name}")
    np.testing.assert_array_equal(np.load("mid.npy"), MEDIAN)
    np.testing.assert_array_equal(np.load("out.npy"), X * 2.0)


@pytest.mark.parametrize("options", ["", "--memory 64K"])
def test_labels_are_saved_as_label_writes_them(device, options):
    steps = do(*FIND, "save a.tif", "save b.tif", "save wide.npy --dtype int64")
    ok(f"chain x.tif -o out.tif {steps} --device {device.name} {options}")
    expected = ndimage.label(X > 50000)[0]
    for name in "a.tif", "b.tif", "out.tif":
        np.testing.assert_array_equal(tifffile.imread(name), expected.astype("u2"), strict=True)
    np.testing.assert_array_equal(np.load("wide.npy"), expected.astype("i8"), strict=True)


def test_a_type_changes_only_what_is_saved(device):
    steps = do('calc --expr "x / 4"', "save same.npy --dtype same", "save bytes.npy --dtype uint8")
    said = ok(f"chain x.tif -o out.npy {steps} --device {device.name}")
    assert f"{(X / 4 >= 255.5).sum()} values" in said
    np.testing.assert_array_equal(np.load("same.npy"), np.rint(X / 4).astype("u2"), strict=True)
    np.testing.assert_array_equal(np.load("bytes.npy"), np.rint(X / 4).clip(0, 255))
    np.testing.assert_array_equal(np.load("out.npy"), X / 4)


def test_it_takes_its_own_options_for_outputs(device):
    zarr = pytest.importorskip("zarr")
    steps = do("save a.tif --compress zstd", "save b.zarr --chunks 1,16,32", "save c --format npy")
    ok(f"chain x.tif -o out.tif {steps} --compress zlib --memory 64K --device {device.name}")
    for name, compression in ("a.tif", "ZSTD"), ("out.tif", "ADOBE_DEFLATE"):
        with tifffile.TiffFile(name) as file:
            assert file.pages[0].compression.name == compression
            np.testing.assert_array_equal(file.asarray(), X)
    assert zarr.open("b.zarr")["0"].chunks == (1, 16, 32)
    np.testing.assert_array_equal(zarr.open("b.zarr")["0"], X)
    assert voxwave.read("b.zarr").spacing["z"] == (2, "um")
    np.testing.assert_array_equal(np.load("c"), X)


def test_a_table_is_saved_with_its_coordinate():
    Path("t.csv").write_text("time (s),a\n0,1\n1,5\n2,3\n")
    ok(f"chain t.csv -o out.csv {do('calc --expr x*2', 'save twice.csv', 'reduce --op max')}")
    twice = voxwave.read("twice.csv")
    assert (twice.coordinate.tolist(), twice["a"].tolist()) == ([0, 1, 2], [2, 10, 6])


def test_missing_samples_stay_missing():
    np.save("gaps.npy", np.int16([1, -999, 3]))
    ok(f"chain gaps.npy -o out.npy --missing=-999 {do('save a.npy', 'save a.tif', 'convert')}")
    for name in "a.npy", "a.tif", "out.npy":
        np.testing.assert_array_equal(voxwave.read(name).data, [1, np.nan, 3])


@pytest.mark.parametrize("name", ["labels/", "labels/{name}", "labels/{stem}.tif"])
def test_one_call_does_what_two_do(device, name):
    steps = do(*FIND, f"save {name}", MEASURE)
    ok(f"chain plate -o one.csv {steps} --device {device.name} --strict")
    ok(f"chain plate -o apart/ {do(*FIND)}")
    ok("reduce plate -o two.csv --by 'apart/{name}' --op count,mean")
    assert Path("one.csv").read_text() == Path("two.csv").read_text()
    for file in "a.tif", "b.tif", "c.tif":
        assert Path("labels", file).read_bytes() == Path("apart", file).read_bytes()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x.tif -o out.tif --do 'save out.tif'", "both be written"),
        ("x.tif -o out.tif --do 'save a.tif' --do 'save ./a.tif'", "both be written"),
        ("x.tif -o out.tif --do 'save a.tif' --do 'save a.tif'", "both be written"),
        ("plate -o out/ --do 'save a.tif'", "both be written"),
        ("x.tif -o out.tif --do 'save x.tif'", "--force"),
        ("plate -o out/ --do 'save plate/'", "--force"),
        ("x.tif -o out.tif --do 'save plate/a.tif' --do 'compare --gt plate/a.tif'", "input"),
        ("x.tif -o out.zarr --do 'save out.zarr/a.tif'", "lies in the output"),
        ("x.tif -o out.tif --do 'save t.csv' --timings t.csv", "--timings"),
        ("x.tif -o out.tif --do 'save -'", "save needs a file"),
        ("x.tif -o out.tif --do 'save a.npy --compress zstd'", "cannot be compressed"),
        ("x.tif -o out.tif --do 'save a.xyz'", "a.xyz"),
        ("x.tif -o out.tif --do save", "FILE"),
        ("x.tif -o out.csv --do 'spots --sigma 2' --do 'save a.csv'", "must be the last"),
    ],
)
def test_what_cannot_be_saved_is_refused_before_any_work(line, message):
    assert message in refused(f"chain {line}", 2)
    assert not new_files()


def test_only_force_replaces_the_input_or_a_file_of_several_arrays(device):
    scipy.io.savemat("both.mat", {"a": X, "b": X})
    assert "--force" in refused("chain x.tif -o out.npy --do 'save both.mat'", 2)
    steps = do("median --size 3", "save x.tif", "save both.mat", 'calc --expr "input - x"')
    ok(f"chain x.tif -o out.npy {steps} --force --device {device.name}")
    np.testing.assert_array_equal(tifffile.imread("x.tif"), MEDIAN)
    np.testing.assert_array_equal(np.load("out.npy"), X.astype("f4") - MEDIAN)


def statuses(line):
    ok(f"{line} --skip-existing --timings t.jsonl")
    found = sorted((record["input"], record["status"]) for record in records("t.jsonl"))
    os.remove("t.jsonl")
    return [status for _, status in found]


@pytest.mark.parametrize("table", ["all.csv", "all.parquet"])
def test_a_table_that_lacks_an_input_is_not_done(table):
    line = f"reduce plate -o {table} --op mean,max"
    os.rename("plate/c.tif", "c.tif")
    assert statuses(line) == ["ok"] * 2
    assert statuses(line) == ["skipped"] * 2
    os.rename("c.tif", "plate/c.tif")
    assert statuses(line) == ["ok"] * 3
    assert statuses(line) == ["skipped"] * 3


def test_the_table_of_one_input_is_not_that_of_a_batch():
    ok("reduce plate/a.tif -o all.csv --op mean,max")
    assert statuses("reduce plate -o all.csv --op mean,max") == ["ok"] * 3


def test_an_input_is_skipped_only_if_all_its_outputs_exist():
    line = f"chain plate -o out/ {do('median --size 3', 'save mid/', 'smooth --sigma 1')}"
    assert statuses(line) == ["ok"] * 3
    os.remove("mid/a.tif")
    os.remove("out/c.tif")
    assert statuses(line) == ["ok", "skipped", "ok"]
    Path("mid/b.tif").write_bytes(b"")
    assert statuses(line) == ["skipped", "ok", "skipped"]
    assert len(new_files()) == 6


@pytest.mark.parametrize("lost", ["labels/b.tif", "cells.csv"])
def test_a_batchs_table_is_made_again_with_all_rows(lost):
    line = f"chain plate -o cells.csv {do(*FIND, 'save labels/', MEASURE)}"
    assert statuses(line) == ["ok"] * 3
    before = {name: Path(name).read_bytes() for name in new_files()}
    assert statuses(line) == ["skipped"] * 3
    os.remove(lost)
    assert statuses(line) == ["ok"] * 3
    assert {name: Path(name).read_bytes() for name in new_files()} == before


@pytest.mark.parametrize("name", ["mid.tif", "mid.zarr"])
@pytest.mark.parametrize(
    "rest",
    [
        "-o out.tif --do 'calc --expr log(-x-1)' --strict",
        "-o out.csv --do 'calc --expr x/7' --do 'reduce --of input --op mean'",
        "-o out.tif --do 'save late.tif --dtype uint8' --strict",
    ],
)
def test_nothing_is_published_if_a_later_step_fails(device, name, rest):
    Path("old.npy").write_text("old")
    steps = do("median --size 3", f"save {name}", "save old.npy")
    refused(f"chain x.tif {steps} {rest} --device {device.name}")
    assert new_files() == ["old.npy"] and Path("old.npy").read_text() == "old"


def test_a_file_that_cannot_be_saved_is_named_and_stops_the_output():
    assert "x.tif/mid.tif" in refused("chain x.tif -o out.tif --do 'save x.tif/mid.tif'")
    assert not new_files()


def test_the_good_inputs_of_a_batch_are_saved_though_its_table_is_not():
    Path("plate/b.tif").write_bytes(Path("plate/b.tif").read_bytes()[:999])
    refused(f"chain plate -o cells.csv {do(*FIND, 'save labels/', MEASURE)}")
    assert new_files() == ["labels/a.tif", "labels/c.tif"]


def test_a_preview_shows_the_last_result():
    steps = do(*FIND, "save labels.tif")
    ok(f"chain x.tif -o out.tif {steps} --preview a.png")
    ok(f"chain x.tif -o out.csv {steps} {do(MEASURE)} --preview b.png")
    assert new_files() == ["a.png", "b.png", "labels.tif", "out.csv", "out.tif"]


def test_a_tilde_in_quotes_is_the_home_folder(here, monkeypatch):
    monkeypatch.setenv("HOME", str(here / "home"))
    ok(f"chain x.tif -o '~/{{stem}}.npy' {do('median --size 3', 'save ~/saved.tif')}")
    ok(f"chain x.tif -o less.npy {do('calc --expr x-m --with m=~/saved.tif')}")
    np.testing.assert_array_equal(np.load("home/x.npy"), MEDIAN)
    np.testing.assert_array_equal(np.load("less.npy"), X.astype(float) - MEDIAN)


def test_the_spacing_that_a_misfit_of_labels_suggests_works():
    voxwave.write("labels.tif", Array(np.ones(X.shape, "u1"), "ZYX", "z=4um,y=1um,x=1um"))
    line = "reduce labels.tif -o out.csv --of x.tif --op mean"
    ok(f"{line} {refused(line).partition('as they are with ')[2]}")
    assert voxwave.read("out.csv")["mean"] == pytest.approx(X.mean())

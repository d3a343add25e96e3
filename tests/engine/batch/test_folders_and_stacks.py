"""Which files a batch takes, in which order, and the units of its one table."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest

import voxwave
from support import call_here
from voxwave import Array
from voxwave.io.views.stack_order import stack_order

pytestmark = pytest.mark.usefixtures("here")


def columns(path):
    with open(path, newline="") as file:
        names, *rows = csv.reader(file)
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def numbers(cells):
    return [float(cell) for cell in cells]


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("c.dcm", bytes(128) + b"DICM\2\0"),
        ("c.ICS", b"\t\nics_version\t2.0\n"),
        ("c.tdms", b"TDSm\x0e\0\0\0"),
        ("c.nc", b"CDF\x05"),
    ],
)
def test_a_folder_stands_for_every_known_format(name, start):
    for readable in "a.tif", "b.h5":
        voxwave.write(f"in/{readable}", np.ones((2, 5), "f4"))
    Path("in", name).write_bytes(start + bytes(64))
    Path("in/README").write_text("notes")
    status, messages = call_here("convert in -o out/")
    assert (status, sorted(os.listdir("out"))) == (1, ["a.tif", "b.h5"])
    assert f"in/{name}: this is" in messages
    assert "README" not in messages


@pytest.mark.parametrize("inputs", ["in", "--from-list names"])
def test_a_table_for_a_folder_or_a_list_of_one_names_its_file(inputs):
    voxwave.write("in/a.npy", np.arange(4.0))
    Path("names").write_text("in/a.npy\n")
    assert call_here(f"reduce {inputs} --op min,max -o t.csv") == (0, "")
    assert columns("t.csv") == {"file": ["in/a.npy"], "min": ["0"], "max": ["3"]}


def test_the_bins_of_joined_sounds_keep_their_times():
    voxwave.write("in/a.wav", Array(np.zeros(300, "f4"), "T", spacing={"t": "1ms"}))
    assert call_here("reduce in --op min,max --bin 100ms -o t.csv") == (0, "")
    assert numbers(columns("t.csv")["time (s)"]) == [0, 0.1, 0.2]


@pytest.mark.parametrize(
    "stems",
    [
        "p1 p2 p10",
        "z-1 z-0.5 z0.25 z0.5 z1 z10",
        "z-1 z+0 z+2",
        "z_-10 z_-2 z_-0.5",
        "-2 -1.5 -1",
        "img-1 img-2 img-10",
        "img--2 img--1 img-0 img-1",
        "t1_z-1 t1_z2 t2_z-1 t10_z-1",
        "day2/a day10/a",
        "0,25um 0,5um 1um",
        "s1.1 s1.2 s1.10 s2.1",
        "z0.10 z0.25 z1.00",
        "2024.1.9 2024.1.10 2024.2.1",
        "2024-01-31 2024-02-01",
        "c1e-05 c0.001 c0.5",
        "t1700000000000000001 t1700000000000000002",
    ],
)
def test_names_that_differ_only_in_numbers_sort_by_value(stems):
    names = [f"{stem}.tif" for stem in stems.split()]
    assert stack_order(sorted(names)) == stack_order(names[::-1]) == names


@pytest.mark.parametrize(
    ("inputs", "wanted"),
    [
        ("in/dna.npy in/mts2.npy in/actin.npy", [1, 2, 0]),
        ("in", [0, 1, 2, 3]),
        ("in/mts10.npy in/mts2.npy", [2, 3]),
        ("more in", [4, 0, 1, 2, 3]),
    ],
)
def test_the_order_of_a_stack(inputs, wanted):
    for value, name in enumerate(["in/actin", "in/dna", "in/mts2", "in/mts10", "more/a"]):
        voxwave.write(f"{name}.npy", np.full(2, value))
    assert call_here(f"convert {inputs} --stack -o all.npy") == (0, "")
    assert np.load("all.npy")[:, 0].tolist() == wanted


def square(name, step, shape=(12, 12)):
    """An image that is its own label image: one object of 3 × 3 samples about (5, 5)."""
    image = np.zeros(shape, "u1")
    image[..., 4:7, 4:7] = 1
    axes = "ZYX"[-len(shape) :]
    spacing = step and dict.fromkeys(axes.lower(), step)
    voxwave.write(f"in/{name}.ome.tif", Array(image, axes, spacing=spacing))


MEASURE = "reduce in --by 'in/{name}' -o t.csv --op"


def test_sizes_and_centroids_of_a_batch_have_one_unit():
    square("a", "0.5um")
    square("b", "250nm")
    assert call_here(f"{MEASURE} size,centroid") == (0, "")
    table = columns("t.csv")
    assert numbers(table["size"]) == pytest.approx([9 * 0.5**2, 9 * 0.25**2])
    assert table["unit"] == ["um^2", "um^2"]
    assert numbers(table["centroid_x_um"]) == pytest.approx([2.5, 1.25])
    assert "centroid_x_nm" not in table


@pytest.mark.parametrize(
    ("step", "shape", "unit"), [(None, (12, 12), "samples"), ("1um", (2, 12, 12), "um^3")]
)
def test_sizes_of_different_kinds_share_no_table(step, shape, unit):
    square("a", "0.5um")
    square("b", step, shape)
    status, messages = call_here(f"{MEASURE} size")
    assert (status, os.path.exists("t.csv")) == (1, False)
    assert f"in um^2 for in/a.ome.tif but in {unit} for in/b.ome.tif" in messages
    assert call_here(f"{MEASURE} count") == (0, "")
    assert call_here("reduce in --by 'in/{name}' -o each/ --op size") == (0, "")
    assert columns("each/b.ome.csv")["unit"] == [unit]


def test_the_library_names_the_unit_of_sizes():
    image = Array(np.ones((2, 3), "u1"), "YX", spacing={"y": "500nm", "x": "2um"})
    table = voxwave.reduce(image, "size", by=image)
    assert (table["size"].tolist(), table["unit"].tolist()) == ([6], ["um^2"])


def test_the_rings_of_a_batch_have_one_unit():
    square("a", "0.5um")
    square("b", "500nm")
    status, messages = call_here("fft in --radial -o t.csv")
    assert status == 1 and "--frequency-unit um" in messages
    assert call_here("fft in --radial -o t.csv --frequency-unit um") == (0, "")
    assert numbers(columns("t.csv")["frequency (1/um)"]) == pytest.approx(
        [ring / 6 for ring in range(7)] * 2
    )


def test_an_image_without_objects_does_not_set_the_unit():
    voxwave.write("in/a.tif", np.zeros((12, 12), "u1"))
    square("b", "2nm")
    assert call_here(f"{MEASURE} size") == (0, "")
    assert (columns("t.csv")["size"], columns("t.csv")["unit"]) == (["36"], ["nm^2"])


def test_the_spots_of_a_batch_have_one_unit():
    square("a", "0.5um")
    square("b", "250nm")
    assert call_here("spots in -o t.csv --sigma 1.5 --threshold 0.3 --slice x=1:") == (0, "")
    table = columns("t.csv")
    assert numbers(table["y_um"]) == pytest.approx([2.5, 1.25], abs=0.01)
    assert numbers(table["x_world_um"]) == pytest.approx([2.5, 1.25], abs=0.03)
    assert not [name for name in table if name.endswith("_nm")]

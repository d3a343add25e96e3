"""reduce --by and --of against NumPy, with the labels and the types that the GPU tallies."""

import numpy as np
import pytest

import voxwave
from engine_runs import small_blocks
from support import do, noise, ok, refused
from voxwave import Array

OPS = "count,sum,mean,min,max,centroid,bbox"
NUMBERS = {
    "few": np.uint8([0, 1, 2, 255]),
    "a mask": np.array([False, True]),
    "negative": np.int16([0, -1, 5, -32768]),
    "at the table's end": np.int32([0, 3, 16383, 16384]),
    "many": np.uint16([0, 1, 20_000, 65535]),
    "at the limit": np.uint32([0, 2**20 - 1, 2**20]),
    "huge": np.int64([0, 7, 2**20 + 5, 2**40]),
}


def labels_in_runs(shape, numbers):
    """Return runs of 1 to 70 samples, which go on across the ends of rows."""
    random, size = np.random.default_rng(1), np.prod(shape)
    lengths = random.choice([1, 1, 2, 5, 31, 70], size)
    return np.repeat(random.choice(numbers, size), lengths)[:size].reshape(shape)


def measured(values, labels):
    """Return the rows for OPS."""
    rows = []
    for number in np.unique(labels[labels != 0]):
        own, places = values[labels == number].astype(float), np.nonzero(labels == number)
        rows.append(
            [
                *(number, own.size, own.sum(), own.mean(), own.min(), own.max()),
                *(along.mean() for along in places),
                *(along.min() for along in places),
                *(along.max() + 1 for along in places),
            ]
        )
    return np.array(rows, float)


@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "uint16", "int32", "uint32"])
@pytest.mark.parametrize("shape", [(4099,), (37, 45), (301, 1), (5, 13, 64), (3, 4, 5, 33)])
def test_values_of_any_integer_type_and_shape(device, dtype, shape):
    values, labels = noise(shape, dtype), labels_in_runs(shape, np.arange(9, dtype="i4"))
    table = voxwave.reduce(device.put(values), OPS, by=device.put(labels))
    np.testing.assert_allclose(table.data, measured(values, labels), rtol=1e-14)


@pytest.mark.parametrize("kind", NUMBERS)
def test_labels_of_any_size_and_sign(device, kind):
    values, labels = noise((61, 47), "i2"), labels_in_runs((61, 47), NUMBERS[kind])
    by = voxwave.reduce(device.put(values), OPS, by=device.put(labels))
    of = voxwave.reduce(device.put(labels), OPS, of=device.put(values))
    np.testing.assert_allclose(by.data, measured(values, labels), rtol=1e-14)
    np.testing.assert_array_equal(of.data, by.data)
    assert of.names == by.names


@pytest.mark.parametrize("kind", ["few", "negative", "huge"])
@pytest.mark.parametrize("line", ["x.npy --by labels.npy", "labels.npy --of x.npy"])
def test_objects_that_blocks_cut(device, here, kind, line):
    values, labels = noise((9, 30, 41), "i2"), labels_in_runs((9, 30, 41), NUMBERS[kind])
    np.save("x.npy", values)
    np.save("labels.npy", labels)
    with small_blocks(30):
        ok(f"reduce {line} -o t.csv --op {OPS} --device {device.name} --strict")
    rows = np.loadtxt("t.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(rows, measured(values, labels), rtol=1e-14)


@pytest.mark.parametrize("blocks", [1, 8])
def test_one_label_image_measures_all_channels_of_another_file(device, here, blocks):
    values, labels = noise((2, 20, 30), "u2"), labels_in_runs((20, 30), NUMBERS["few"])
    voxwave.write("raw/a.tif", Array(values, "CYX", {"y": "2um", "x": "2um"}))
    voxwave.write("labels/a.tif", Array(labels, "YX"))
    options = f"--op size,mean,median,centroid --device {device.name}"
    with small_blocks(blocks):
        ok(f"reduce labels/a.tif -o of.csv --of 'raw/{{name}}' {options}")
    ok(f"reduce raw/a.tif -o by.csv --by 'labels/{{name}}' {options}")
    assert (here / "of.csv").read_text() == (here / "by.csv").read_text()
    means = [channel[labels == number].mean() for channel in values for number in (1, 2, 255)]
    np.testing.assert_allclose(voxwave.read("of.csv", coordinate="none")["mean"], means)


def test_of_input_measures_the_chains_input_without_its_missing_samples(device, here):
    np.save("x.npy", np.int16([5, 7, -9, 0, 0, 0, 0, 0, 4, 4]))
    steps = do('calc --expr "x != 0"', "label", "reduce --of input --op count,mean")
    ok(f"chain x.npy -o t.csv --missing=-9 {steps} --device {device.name}")
    rows = np.loadtxt("t.csv", delimiter=",", skiprows=1)
    assert rows.tolist() == [[1, 2, 6], [2, 2, 4]]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--op mean --by x.npy --of x.npy", 2, "not both"),
        ("--op mean --of x.npy --bin 2", 2, "neither"),
        ("--op mean --of missing.npy", 1, "missing.npy"),
        ("--op mean --of input", 1, "whole numbers"),
    ],
)
def test_what_cannot_be_measured_is_refused(here, options, status, message):
    np.save("x.npy", noise((5, 6)))
    assert message in refused(f"reduce x.npy -o t.csv {options}", status)


@pytest.mark.parametrize("shape", [(300_001,), (900, 1101), (5, 290, 333)])
def test_integers_are_measured_across_slabs_as_scipy_does(shape):
    from scipy import ndimage

    random = np.random.default_rng(0)
    size = int(np.prod(shape))
    labels = np.resize(random.integers(-2, 1500, size).repeat(random.integers(1, 9, size)), shape)
    values = random.integers(-(2**31), 2**31, shape, "i4")
    table = voxwave.reduce(
        values, op="count,sum,min,max,centroid", by=labels, axes=range(len(shape))
    )
    names = np.setdiff1d(labels, 0)
    np.testing.assert_array_equal(table["label"], names)
    for column, measure in (
        ("sum", ndimage.sum_labels),
        ("min", ndimage.minimum),
        ("max", ndimage.maximum),
    ):
        np.testing.assert_array_equal(table[column], measure(values.astype(float), labels, names))
    centres = np.array(ndimage.center_of_mass(np.ones(shape), labels, names))
    found = [table[name] for name in table.names if name.startswith("centroid")]
    np.testing.assert_allclose(np.transpose(found), centres)

"""The --memory that a refusal suggests is enough for the whole job."""

import re

import numpy as np
import pytest
import tifffile

import voxwave
from planted import planted
from support import do, noise, ok, refused

pytestmark = pytest.mark.usefixtures("here")


def with_suggested_memory(line, too_little="16B"):
    (amount,) = re.findall(r"give --memory (\S+) or more", refused(f"{line} --memory {too_little}"))
    ok(f"{line} --memory {amount}")


def same_result(line, output):
    with_suggested_memory(f"{line} -o tight/{output}")
    ok(f"{line} -o ample/{output}")
    tight, ample = (voxwave.read(f"{folder}/{output}").data for folder in ("tight", "ample"))
    np.testing.assert_allclose(tight, ample, rtol=0, atol=1e-5 * float(np.abs(ample).max()))


@pytest.mark.parametrize(
    "steps",
    [
        ["smooth --sigma 9"],
        ["log --sigma 4 --mode wrap"],
        ["median --size 7"],
        ["morph --op tophat --size 21"],
        ["fft --real --spectrum power"],
        ["filter --lowpass 0.1 --axis x"],
        ["interp --num y=70,x=333 --method spline"],
        ['calc --expr "x > otsu(x)"'],
        ["reduce --op median --axes y"],
        ["smooth --sigma 3", 'calc --expr "x > otsu(x)"', "label --min-size 5"],
        ["median --size 3", 'calc --expr "x / median(x)"', "smooth --sigma 12"],
        ["median --size 3", "save mid.tif --compress zstd", "fft --spectrum magnitude"],
        ["smooth --sigma 2", "reduce --op mean --bin 2", "morph --op open --size 25"],
    ],
    ids=" ".join,
)
def test_for_each_pass_of_a_job(device, steps):
    np.save("x.npy", noise((50, 70), "u2"))
    same_result(f"chain x.npy {do(*steps)} --device {device.name}", "out.npy")


@pytest.mark.parametrize("job", ["spots --sigma 2", "fft --radial"])
def test_for_a_table(device, job):
    np.save("x.npy", planted((40, 50), [(12, 15), (30, 40)], 2, 99) + noise((40, 50)))
    with_suggested_memory(f"{job} x.npy -o tight.csv --device {device.name}")
    ok(f"{job} x.npy -o ample.csv --device {device.name}")
    tight, ample = (voxwave.read(name, coordinate="none") for name in ("tight.csv", "ample.csv"))
    np.testing.assert_allclose(tight.data, ample.data, rtol=1e-4)


@pytest.mark.parametrize(
    "output", ["out.tif --compress zlib", "out.zarr", "out.zarr --chunks 128,128 --levels 2"]
)
def test_for_an_output_in_strips_or_chunks(device, output):
    x = noise((300, 400), "u2")
    np.save("x.npy", x)
    with_suggested_memory(f"smooth x.npy --sigma 3 --device {device.name} -o {output}")
    expected = voxwave.smooth(x, 3)
    np.testing.assert_allclose(voxwave.read(output.split()[0]).data, expected, rtol=1e-5)


@pytest.mark.parametrize("job", ["convert", "smooth --sigma 40", "fft --real --spectrum power"])
def test_for_an_input_of_one_compressed_strip(device, job):
    x = np.tile(noise((1, 1500)), (1500, 1))
    tifffile.imwrite("x.tif", x, compression="zstd", rowsperstrip=1500)
    same_result(f"{job} x.tif --device {device.name}", "out.npy")


def test_for_the_rows_of_many_objects(device):
    labels = np.arange(1, 400**2 + 1, dtype="i4").reshape(400, 400)
    np.save("x.npy", labels)
    line = f"reduce x.npy -o t.npy --by x.npy --op mean,centroid --device {device.name}"
    with_suggested_memory(line, "8M")
    np.testing.assert_array_equal(np.load("t.npy")[:, 1], labels.ravel())


def test_for_the_pieces_of_many_objects(device):
    mask = np.indices((700, 700)).sum(axis=0) % 2 == 0
    np.save("x.npy", mask)
    with_suggested_memory(f"label x.npy -o labels.npy --device {device.name}", "1M")
    np.testing.assert_array_equal(np.load("labels.npy"), mask * mask.cumsum().reshape(mask.shape))

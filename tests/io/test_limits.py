"""Past a limit there is a clear refusal, under a cap of 2 GiB, and nothing is written."""

import gzip
import os
import resource
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy.io import wavfile

import voxwave
from support import ROOT, environment, noise, voxwave_command

pytestmark = pytest.mark.usefixtures("here")
BANNER = "%%MatrixMarket matrix coordinate real general\n"


def npy_header(name, shape):
    with open(name, "wb") as file:
        fields = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, fields)


def swollen_tiff(name, compression):
    """One small strip, under a header that makes it 60000 × 60000."""
    tifffile.imwrite(name, np.zeros((8, 8), "u1"), compression=compression, metadata=None)
    with tifffile.TiffFile(name, mode="r+") as file:
        for tag in "ImageWidth", "ImageLength", "RowsPerStrip":
            file.pages[0].tags[tag].overwrite(60000)


@pytest.fixture
def inputs():
    np.save("a.npy", noise(50))
    Path("a.csv").write_text("t,v\n0,1\n1,2\n")
    wavfile.write("a.wav", 8000, noise(50))
    np.save("deep.npy", np.zeros((1,) * 21))
    npy_header("promise.npy", (10**6, 10**6))
    npy_header("hollow.npy", (0, 2**40, 2**40))
    with zipfile.ZipFile("promise.npz", "w") as archive:
        archive.write("promise.npy")
    for compression in None, "zlib":
        swollen_tiff(f"{compression}.tif", compression)
    Path("long.wav").write_bytes(
        Path("a.wav").read_bytes().replace(struct.pack("<I", 200), b"\0\0\0\x70")
    )
    Path("wide.csv").write_text("1," * 70_000 + "1\n")
    Path("tall.mtx").write_text(f"{BANNER}2000000000 1 0\n")
    Path("wide.mtx").write_text(f"{BANNER}1 100000000000 0\n")
    Path("many.mtx").write_text(f"{BANNER}9 9 90000000000\n1 1 1\n")
    Path("blank.gz").write_bytes(
        gzip.compress(f"{BANNER}1 1 1\n".encode()) + gzip.compress(b"\n" * 2**22) * 999
    )
    return set(os.listdir())


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("smooth a.npy --sigma 1e15", 1, "the most"),
        ("interp a.npy --num 10000000000", 2, "4294967296"),
        ("interp a.npy --step 1e-9", 1, "limit"),
        ("interp a.csv --num 2000000000", 1, "memory"),
        ("fft a.npy -n 10000000000", 2, "2147483647"),
        ("fft a.npy -n 2000000000", 1, "memory"),
        ("fft a.wav -n 2000000000", 1, "memory"),
        ("fft a.wav --frame 8 -n 2000000000", 1, "memory"),
        ("convert deep.npy", 1, "21 axes"),
        ("convert promise.npy", 1, "cut short"),
        ("convert promise.npz", 1, "cut short"),
        ("convert hollow.npy", 1, "limit"),
        ("convert None.tif", 1, "cut short"),
        ("convert zlib.tif", 1, "cut short"),
        ("convert long.wav", 1, "cut short"),
        ("convert wide.csv", 1, "65536"),
        ("spmv tall.mtx --ones", 1, "memory"),
        ("spmv wide.mtx --ones", 1, "ones needs"),
        ("spmv many.mtx --ones", 1, "cut short"),
        ("spmv blank.gz --ones", 1, "too long"),
    ],
)
def test_a_refusal(inputs, line, status, message):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))

    done = voxwave_command(f"{line} -o out.npy --device cpu", status=status, preexec_fn=cap)
    assert message in done.stderr and "unexpected" not in done.stderr
    assert set(os.listdir()) == inputs


def test_an_output_larger_than_its_disk_is_refused_before_any_work():
    np.save("column.npy", np.zeros((2**23, 1), "u1"))
    np.save("row.npy", np.zeros(2**24, "u1"))
    said = voxwave_command("compare column.npy --le row.npy -o out.npy", status=1).stderr
    assert "it needs 128T" in said and len(os.listdir()) == 2


def test_the_library_refuses_a_result_that_cannot_fit():
    with pytest.raises(voxwave.DeviceError, match="memory"):
        voxwave.compare(np.zeros((2**22, 1), "u1"), "le", np.zeros(2**22, "u1"))
    with pytest.raises(voxwave.DeviceError, match="memory"):
        voxwave.SparseMatrix([0, 0], [], [], (1, 2**61)).to_dense()


def test_mutated_files_give_a_result_or_a_clean_error():
    line = [sys.executable, ROOT / "tests" / "fuzzing.py", "600"]
    done = subprocess.run(line, env=environment(), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "0 of 600 cases failed\n"), done.stderr

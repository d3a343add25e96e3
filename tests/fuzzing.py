"""Mutated files must give a result or a clean error: `python tests/fuzzing.py CASES [SEED]`.

It runs under a cap of 2 GiB, so a huge allocation shows. Failing files are kept, and named.
"""

import faulthandler
import gzip
import random
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import scipy.io
import scipy.sparse
import tifffile

import hdf5_files
import voxwave
from engine_runs import run_batch
from specimens import micromanager_stack
from support import CORPUS, ROOT, noise
from vendor_files import small_files

PATIENCE_SECONDS = 5
EXTREMES = [b"\0", b"\xff", b"\x7f", b"\xff" * 4, b"\0" * 4, b"\xff\xff\xff\x7f", b"\0\0\0\x10"]
WORDS = [b"-1", b"0", b"99999999999", b"1e999", b"nan", b'"', b"\n", b",", b" ", b"#", b"%", b":"]


def samples(folder):
    """Small files of every kind; and the public ones that are small, where they are present."""
    image = noise((3, 20, 24), "u2")
    fields = {"axes": "ZYX", "unit": "um", "spacing": 2}
    tifffile.imwrite(folder / "imagej.tif", image, imagej=True, metadata=fields)
    tifffile.imwrite(folder / "ome.tif", image, ome=True, compression="zlib", metadata=fields)
    tifffile.imwrite(
        folder / "tiles.tif", image[0], tile=(16, 16), compression="zlib", bigtiff=True
    )
    voxwave.write(folder / "plain.tif", voxwave.Array(image, "QYX", "1um"))
    micromanager_stack(folder / "a_MMStack.tif", image[None, None, :, None], {})
    voxwave.write(folder / "grey.png", voxwave.Array(image[0], "YX", "1um"))
    (folder / "colours.jpg").write_bytes(imagecodecs.jpeg8_encode(noise((20, 24, 3), "u1")))
    np.save(folder / "array.npy", image.T)
    np.save(folder / "records.npy", np.zeros(4, [("t", "f8"), ("a", "i2"), ("s", "U2")]))
    np.savez_compressed(folder / "array.npz", image)
    matrix = scipy.sparse.csr_array(noise((4, 6)) * (noise((4, 6), seed=1) < 0.5))
    for kind in "csr", "csc", "coo", "bsr", "dia":
        scipy.sparse.save_npz(folder / f"{kind}.npz", matrix.asformat(kind), compressed=False)
    voxwave.write(folder / "matrix.mtx", matrix)
    (folder / "matrix.gz").write_bytes(gzip.compress((folder / "matrix.mtx").read_bytes()))
    voxwave.write(folder / "sound.wav", voxwave.Array(noise((50, 2), "i2"), "TC", "8kHz"))
    for ending in "h5", "mat", "parquet", "flac":
        sound = voxwave.Array(noise((50, 2), "i2"), "TC", "8kHz")
        voxwave.write(folder / f"sound.{ending}", sound)
    hdf5_files.small_files(folder)
    with scipy.io.netcdf_file(folder / "classic.nc", "w") as classic:
        classic.createDimension("time", None)
        classic.createDimension("x", 24)
        classic.createVariable("time", "f8", ["time"])[:] = np.arange(20)
        classic.createVariable("v", "i2", ["time", "x"])[:] = image[0].view("i2")
    voxwave.write(folder / "matrix.mat", matrix, compress="zlib")
    scipy.io.savemat(folder / "struct.mat", {"s": {"A": matrix, "name": "x"}})
    (folder / "parts.txt").write_text("#YY MM DD hh tz v\n24 1 2 3 EST 4\n24 1 2 4 EDT MM\n")
    (folder / "dates.csv").write_text(
        'Log\nDate;Time;v;s\n13.01.2024;10:00:00;1,5;"a"\n14.01.2024;11:00:00;;b\n'
    )
    (folder / "zones.txt").write_text("t v\n2024-01-01T00:00+01:00 1\n2024-01-02T00:00Z 2e3\n")
    gauge = (ROOT / "sample_data/signals/gauge.csv").read_text()
    (folder / "gauge.csv").write_text("".join(gauge.splitlines(True)[:9]))
    small_files(folder)
    public = (path for path in sorted(CORPUS.glob("*/*")) if path.stat().st_size < 60_000)
    return [(path.suffix, path.read_bytes()) for path in (*sorted(folder.iterdir()), *public)]


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5])):
        # Headers lie at the start, and for TIFF and ZIP at the end too.
        reach = chance.choice([64, 300, len(data)])
        at = chance.randrange(min(reach, len(data)) or 1)
        at = at if chance.random() < 0.7 else len(data) - at
        kind = chance.randrange(10)
        if kind < 3:
            junk = chance.choice(EXTREMES)
            data[at : at + len(junk)] = junk
        elif kind < 6:
            data[at : at + 1] = [chance.randrange(256)]
        elif kind < 8:
            data[at : at + chance.randrange(4)] = chance.choice(WORDS)
        else:
            del data[at : None if kind == 8 else at + chance.randrange(1, 40)]
    return bytes(data)


def fault(path):
    """What is wrong with the way that this file is met, if anything."""
    start, target = time.perf_counter(), str(path.with_name("out.npy"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    errors = [run_batch(path, target, []).error]
    try:
        ending = {".gz": ".mtx", ".nd2": ".tif", ".czi": ".tif", ".lif": ".tif", ".edf": ".h5"}
        copy = path.with_name(f"copy{ending.get(path.suffix, path.suffix)}")
        voxwave.write(copy, voxwave.read(path))
    except Exception as error:
        errors.append(error)
    for error in filter(None, errors):
        if not isinstance(error, voxwave.VoxwaveError):
            return repr(error)[:200]
    if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 > 2**30 + peak:
        return "took over 1 GiB"
    return "too slow" if time.perf_counter() - start > PATIENCE_SECONDS else None


def main(cases, seed=0):
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    chance, failures = random.Random(seed), 0
    with tempfile.TemporaryDirectory() as scratch:
        originals = samples(Path(scratch))
        for _ in range(cases):
            suffix, data = chance.choice(originals)
            path = Path(scratch, f"case{suffix}")
            path.write_bytes(mutated(data, chance))
            faulthandler.dump_traceback_later(6 * PATIENCE_SECONDS, exit=True)
            if problem := fault(path):
                with tempfile.NamedTemporaryFile(suffix=suffix, delete=False) as kept:
                    kept.write(path.read_bytes())
                print(kept.name, problem, flush=True)
                failures += 1
    print(f"{failures} of {cases} cases failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

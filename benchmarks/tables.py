"""Text tables of a million rows, from file to file: `python benchmarks/tables.py`."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import voxwave
from measuring import print_table, wall_seconds
from voxwave.core.host import cores

ROWS = 10**6
PEER = """
import sys, numpy, scipy.ndimage
table = numpy.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
table[:, 1:] = scipy.ndimage.gaussian_filter1d(table[:, 1:], 2, axis=0)
numpy.savetxt(sys.argv[2], table, "%.17g", ",", header="t,a,b", comments="")
"""


def main(folder: Path) -> None:
    a, b = np.random.default_rng(0).random((2, ROWS))
    seconds, dates = np.arange(ROWS) / 1000, np.datetime64("2026-01-01T00:00:00") + np.arange(ROWS)
    source, target, rows = folder / "in.csv", folder / "out.csv", []
    for case, times in ("seconds", seconds), ("ISO dates", dates):
        voxwave.write(source, voxwave.Table({"t": times, "a": a, "b": b}))
        line = [sys.executable, "-m", "voxwave_cli", "smooth", source, "-o", target, "--sigma", "2"]
        ours = wall_seconds(partial(subprocess.run, line, check=True), 3)
        assert np.allclose(voxwave.read(target)["b"], voxwave.smooth(b, 2))
        script = partial(subprocess.run, [sys.executable, "-c", PEER, source, target], check=True)
        theirs = wall_seconds(script, 1) if times is seconds else "cannot"
        rows.append([case, wall_seconds(partial(voxwave.read, source), 3), ours, theirs])
    title = f"A coordinate and two series of 17 digits, {cores()} cores, in seconds"
    print_table(title, ["coordinate", "voxwave.read", "voxwave smooth", "a NumPy script"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

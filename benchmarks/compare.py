"""compare on arrays in memory: `python benchmarks/compare.py gpu` or `... cpu`."""

import sys
from functools import partial

import numpy as np

import voxwave
from measuring import floor_milliseconds, gpu_milliseconds, print_table, wall_seconds
from voxwave.core.host import cores
from voxwave.cuda.runtime import load_cupy, open_gpu


def on_gpu() -> None:
    name, cupy, rows = open_gpu().name, load_cupy(), []
    a, b = cupy.random.default_rng(0).random((2, 2**14, 2**14), dtype="float32")
    out = cupy.empty(a.shape, bool)
    for case, other, read in ("a scalar", 0.5, []), ("an array", b, [b]), ("a row", b[0], []):
        assert (voxwave.compare(a, "le", other, out=out) == (a <= other)).all()
        floor = floor_milliseconds(a, out, *read)
        ours = gpu_milliseconds(partial(voxwave.compare, a, "le", other, out=out))
        theirs = gpu_milliseconds(partial(cupy.less_equal, a, other, out=out))
        rows.append([case, floor, ours / floor, theirs / floor])
    title = f"{name}: 2^28 float32, time as a multiple of the floor"
    print_table(title, ["with", "floor, ms", "voxwave", "cupy.less_equal"], rows)


def on_cpu() -> None:
    a, b = np.random.default_rng(0).random((2, 2**26), np.float32)
    out, rows = np.empty(a.shape, bool), []
    for case, other in ("a scalar", 0.5), ("an array", b):
        assert (voxwave.compare(a, "le", other, out=out) == (a <= other)).all()
        ours = wall_seconds(partial(voxwave.compare, a, "le", other, out=out), 9)
        rows.append([case, ours, wall_seconds(partial(np.less_equal, a, other, out=out), 9)])
    title = f"2^26 float32, {cores()} cores, in seconds"
    print_table(title, ["with", "voxwave", "numpy.less_equal"], rows)


if __name__ == "__main__":
    {"gpu": on_gpu, "cpu": on_cpu}[sys.argv[1] if sys.argv[1:] else "gpu"]()

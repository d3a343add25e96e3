"""calc and reduce: `python benchmarks/calc.py [gpu | cpu | files]`."""

import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import voxwave
from measuring import VOXWAVE, floor_milliseconds, gpu_milliseconds, wall_milliseconds
from reporting import Table, benchmark, main, shape_text
from stacks import STACK, make_stack, measure
from voxwave.cuda.runtime import load_cupy, open_gpu

FLAT_FIELD = "(x - d) / (f - d)"
AXES = {"the first axis": 0, "the last axis": 2, "all": None}
CASES = [
    *((op, over) for op in ("max", "mean", "std") for over in AXES),
    ("median", "the first axis"),
    ("p99.5", "all"),
]


def peer_of(xp, x, op, axis):
    return (
        partial(xp.percentile, x, float(op[1:]), axis)
        if op[0] == "p"
        else partial(getattr(xp, op), x, axis)
    )


@benchmark("calc-gpu", device="gpu")
def gpu() -> Iterator[Table]:
    open_gpu()
    cupy = load_cupy()
    x = cupy.random.default_rng(0).random((512, 512, 512), dtype="float32")
    d, f, out = x[0] / 10, x[1] + 1, cupy.empty_like(x)

    def theirs():
        return cupy.divide(x - d, f - d, out=out)

    ours, floor = (
        partial(voxwave.calc, x, FLAT_FIELD, d=d, f=f, out=out),
        floor_milliseconds(x, out),
    )
    assert (ours().copy() == theirs()).all()
    rows = [
        [
            f"`{FLAT_FIELD}`, d and f planes",
            gpu_milliseconds(ours) / floor,
            gpu_milliseconds(theirs) / floor,
        ]
    ]
    for op, over in CASES:
        out, peer = voxwave.reduce(x, op, axes=AXES[over]), peer_of(cupy, x, op, AXES[over])
        assert cupy.allclose(out, peer_of(cupy, x.astype(float), op, AXES[over])(), rtol=1e-6)
        own, floor = (
            partial(voxwave.reduce, x, op, axes=AXES[over], out=out),
            floor_milliseconds(x, out),
        )
        rows.append(
            [
                f"`{op}` over {over}",
                gpu_milliseconds(own) / floor,
                gpu_milliseconds(peer, 3) / floor,
            ]
        )
    yield Table("calc-gpu", ["512³ float32", "voxwave", "CuPy"], rows)


@benchmark("calc-cpu", device="cpu", needs=["numexpr"])
def cpu() -> Iterator[Table]:
    import numexpr

    x = np.random.default_rng(0).random((256, 512, 512), np.float32)
    arrays, rows = {"d": x[0] / 10, "f": x[1] + 1}, []
    for expr in FLAT_FIELD, "sqrt(x * x + f * f)", "where(x > d, log(x + f), d)":
        ours = partial(voxwave.calc, x, expr, **arrays, out=np.empty_like(x))
        theirs = partial(numexpr.evaluate, expr, {"x": x, **arrays}, out=np.empty_like(x))
        assert np.allclose(ours(), theirs(), rtol=1e-5, atol=1e-6)
        rows.append([f"`{expr}`", wall_milliseconds(ours), wall_milliseconds(theirs), "numexpr"])
    for op, over in CASES:
        ours, theirs = (
            partial(voxwave.reduce, x, op, axes=AXES[over]),
            peer_of(np, x, op, AXES[over]),
        )
        assert np.allclose(ours(), theirs(), rtol=1e-4)
        rows.append(
            [
                f"`{op}` over {over}",
                wall_milliseconds(ours, 3),
                wall_milliseconds(theirs, 3),
                "NumPy",
            ]
        )
    yield Table("calc-cpu", [f"{shape_text(x.shape)} float32", "voxwave", "peer", "the peer"], rows)


@benchmark("calc-files", device="auto")
def files(folder: Path) -> Iterator[Table]:
    source, output = make_stack(folder / "in.tif", STACK), folder / "out.tif"
    plane = make_stack(folder / "plane.tif", (1, *STACK[1:]))
    jobs = {
        "convert --dtype float32": [],
        "calc --expr '(x - d) / 7'": ["--with", f"d={plane}"],
        "convert": [],
        "reduce --op max --axes z": [],
        "reduce --op std": ["--format", "csv"],
        "reduce --op median --axes z": [],
        "reduce --op p99.5": ["--format", "csv"],
    }
    commands = [
        [*VOXWAVE, *shlex.split(job), *more, source, "-o", output] for job, more in jobs.items()
    ]
    rows = [
        [f"`{job}`", *usage] for job, usage in zip(jobs, measure(commands, output, 3), strict=True)
    ]
    yield Table("calc-files", ["a uint16 TIFF of 1 GiB", "s", "peak memory, MiB"], rows)


if __name__ == "__main__":
    main()

"""solve on the 7-point stencil: `python benchmarks/solve.py [gpu|cpu|command_gpu|command_cpu]`."""

import statistics
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import voxwave
from measuring import VOXWAVE, gpu_milliseconds, process_usage, wall_milliseconds
from reporting import Table, benchmark, main
from spmv import stencil
from voxwave.cuda.runtime import load_cupy, open_gpu

SCRIPT = [sys.executable, Path(__file__).with_name("solve_script.py")]


def poisson(xp: Any, side: int) -> tuple[Any, Any, Any]:
    """The values, columns and offsets of the negative Laplacian on a cube."""
    rows = side**3
    cells = stencil(xp, side, 7)
    columns = cells % rows
    offsets = xp.searchsorted(cells, xp.arange(rows + 1) * rows).astype(np.int32)
    return xp.where(cells // rows == columns, 6.0, -1.0), columns.astype(np.int32), offsets


def peer_call(linalg: Any, method: str, matrix: Any, b: Any, rounds: int) -> Any:
    if method == "cg":
        return lambda: linalg.cg(matrix, b, rtol=0, maxiter=rounds)[0]
    # A stored transpose is the peer's quickest.
    turned = matrix.T.tocsr()
    operator = linalg.LinearOperator(
        matrix.shape, matvec=matrix.dot, rmatvec=turned.dot, dtype=matrix.dtype
    )
    return lambda: linalg.lsmr(operator, b, atol=0, btol=0, conlim=0, maxiter=rounds)[0]


@benchmark("solve-gpu", device="gpu")
def gpu() -> Iterator[Table]:
    open_gpu()
    cupy = load_cupy()
    from cupyx.scipy.sparse import csr_matrix, linalg

    rows = []
    for method, side, rounds in ("cg", 256, 100), ("cg", 64, 200), ("lsmr", 256, 50):
        arrays = poisson(cupy, side)
        shape = (side**3,) * 2
        matrix = voxwave.SparseMatrix(*arrays[::-1], shape)
        b = cupy.random.default_rng(0).standard_normal(side**3)
        out = cupy.empty_like(b)
        ours = partial(voxwave.solve, matrix, b, method=method, iterations=rounds, out=out)
        theirs = peer_call(linalg, method, csr_matrix(arrays, shape), b, rounds)
        assert float(abs(ours() - theirs()).max()) < 1e-6 * float(abs(out).max())
        times = (gpu_milliseconds(call, 3) / rounds for call in (ours, theirs))
        product = gpu_milliseconds(partial(voxwave.spmv, matrix, b, out=out))
        rows.append([f"{method.upper()} on {side}³", *times, product])
    yield Table("solve-gpu", ["a round", "voxwave", "CuPy", "our product alone"], rows)


@benchmark("solve-cpu", device="cpu")
def cpu() -> Iterator[Table]:
    rows = []
    for method, side, rounds in ("cg", 128, 20), ("cg", 64, 50), ("lsmr", 64, 30):
        peer = scipy.sparse.csr_array(poisson(np, side), (side**3,) * 2)
        b = np.random.default_rng(0).standard_normal(side**3)
        ours = partial(
            voxwave.solve, voxwave.SparseMatrix(peer), b, method=method, iterations=rounds
        )
        theirs = peer_call(scipy.sparse.linalg, method, peer, b, rounds)
        assert np.allclose(ours(), theirs(), rtol=0, atol=1e-6)
        turns = [[wall_milliseconds(call, 1) / rounds for call in (ours, theirs)] for _ in range(5)]
        rows.append(
            [f"{method.upper()} on {side}³", *map(statistics.median, zip(*turns, strict=True))]
        )
    yield Table("solve-cpu", ["a round", "voxwave", "SciPy"], rows)


def whole_commands(folder: Path, xp: Any, side: int, calls: dict[str, list[Any]]) -> list[Any]:
    """Time each call, which ends in the names of the matrix, of b and of x, after a warm-up."""
    times = []
    for length in 24, side:
        arrays = tuple(one if xp is np else one.get() for one in poisson(xp, length))
        matrix = scipy.sparse.csr_array(arrays, (length**3,) * 2)
        b = np.random.default_rng(0).standard_normal(length**3)
        scipy.sparse.save_npz(folder / "A.npz", matrix, compressed=False)
        np.save(folder / "b.npy", b)
        times = []
        for name, call in calls.items():
            output = folder / f"{name}{length}.npy"
            files = [folder / "A.npz", folder / "b.npy", *(["-o"] if name == "ours" else [])]
            times.append(process_usage([*call, *files, output]).seconds)
            assert np.linalg.norm(b - matrix @ np.load(output)) < 1.1e-8 * np.linalg.norm(b)
    return [f"{side}³", *times]


@benchmark("solve-command-gpu", device="gpu")
def command_gpu(folder: Path) -> Iterator[Table]:
    open_gpu()
    calls = {"ours": [*VOXWAVE, "solve", "-q", "--device", "gpu"], "cupy": [*SCRIPT, "cupy"]}
    row = whole_commands(folder, load_cupy(), 200, calls)
    yield Table("solve-command-gpu", ["unknowns", "voxwave", "a CuPy script"], [row])


@benchmark("solve-command-cpu", device="cpu")
def command_cpu(folder: Path) -> Iterator[Table]:
    calls = {"ours": [*VOXWAVE, "solve", "-q", "--device", "cpu"], "scipy": [*SCRIPT, "scipy"]}
    row = whole_commands(folder, np, 100, calls)
    yield Table("solve-command-cpu", ["unknowns", "voxwave", "a SciPy script"], [row])


if __name__ == "__main__":
    main()

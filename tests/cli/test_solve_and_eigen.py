"""solve and eigen from file to file."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sparse

from engine_runs import small_blocks
from sparse_systems import laplacian, normal, residual, scattered
from support import corpus, environment, ok, refused

pytestmark = pytest.mark.usefixtures("here")


def public(name):
    path = corpus(f"mtx/{name}.mtx")
    return path, sparse.csr_array(scipy.io.mmread(path))


@pytest.mark.parametrize(
    "name", ["1138_bus", "bcsstk13", "cryg2500", "mahindas", "skew_int32", "eye3_complex"]
)
def test_public_systems_are_solved(name):
    path, A = public(name)
    np.save("b.npy", b := A @ normal(A.shape[1]))
    ok(f"solve {path} b.npy -o x.npy")
    assert residual(A, np.load("x.npy"), b) < 1e-8


@pytest.mark.parametrize("name", ["zenios", "karate", "array_skew-symmetric"])
def test_public_singular_matrices_leave_nothing(name):
    assert "singular" in refused(f"solve {public(name)[0]} --ones -o x.npy")
    assert not os.listdir()


def test_the_suggested_tolerance_is_met():
    path, A = public("cryg2500")
    line = f"solve {path} --ones -o x.npy"
    tolerance = refused(line).split("--tolerance ")[1].split(",")[0]
    ok(f"{line} --tolerance {tolerance}")
    assert residual(A, np.load("x.npy"), np.ones(2500)) < float(tolerance)


def test_the_lowest_values_of_a_power_network():
    path, A = public("1138_bus")
    ok(f"eigen {path} -o values.csv --which smallest")
    values = np.loadtxt("values.csv", delimiter=",", skiprows=1)[:, 0]
    np.testing.assert_allclose(values, np.linalg.eigvalsh(A.toarray())[:6], rtol=1e-7)


def test_the_worst_residual_of_all_blocks_is_reported(device):
    A = laplacian(5, 6)
    sparse.save_npz("A.npz", A)
    b = np.zeros((12, 30))
    b[1] = normal(30)
    np.save("b.npy", b)
    with small_blocks(12) as numbers:
        said = ok(
            f"solve A.npz b.npy -o x.npy --axes 1 --iterations 3 -v --timings t.jsonl "
            f"--device {device.name}"
        )
    assert max(numbers) > 1
    record = json.loads(Path("t.jsonl").read_text())
    assert record["residual"] == pytest.approx(residual(A, np.load("x.npy")[1], b[1]))
    assert f"residual {record['residual']:.2g}, by 3 iterations of cg" in said
    assert "method: cg (the matrix is symmetric)" in said


def test_tables_in_and_out_with_a_start():
    Path("A.csv").write_text("2,1\n0,4\n")
    Path("b.csv").write_text("left,right\n4,2\n8,0\n")
    ok("solve A.csv b.csv -o x.csv")
    assert Path("x.csv").read_text().startswith("left,right\n")
    np.testing.assert_allclose(np.loadtxt("x.csv", delimiter=",", skiprows=1), [[1, 1], [2, 0]])
    assert "by 0 iterations" in ok("solve A.csv b.csv -o y.csv --start x.csv --method gmres")


def test_values_and_vectors_are_written_together_or_not_at_all(device):
    sparse.save_npz("A.npz", A := laplacian(30, 30))
    sparse.save_npz("B.npz", scattered("general"))
    options = f"--count 3 --device {device.name} --vectors"
    assert "symmetric" in refused(f"eigen B.npz -o values.csv {options} v.npy")
    assert sorted(os.listdir()) == ["A.npz", "B.npz"]
    ok(f"eigen A.npz -o values.csv {options} v.npy")
    table = np.genfromtxt("values.csv", delimiter=",", names=True)
    assert table.dtype.names == ("value", "residual")
    np.testing.assert_allclose(A @ np.load("v.npy"), np.load("v.npy") * table["value"], atol=1e-9)


def test_previews():
    pytest.importorskip("matplotlib")
    sparse.save_npz("A.npz", laplacian(8, 9))
    np.save("b.npy", normal(3, 8, 9))
    ok("solve A.npz b.npy -o x.npy --axes 1,2 --iterations 5 --preview solve.png")
    ok("eigen A.npz -o values.csv --preview eigen.png")
    assert all(Path(name).read_bytes()[1:4] == b"PNG" for name in ("solve.png", "eigen.png"))


def test_a_terminal_sees_the_residual_until_ctrl_c():
    sparse.save_npz("A.npz", laplacian(100_000))
    ours, theirs = pty.openpty()
    line = "-m voxwave_cli solve A.npz --ones -o x.npy --iterations 99999 --device cpu"
    variables = environment() | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([sys.executable, *line.split()], stderr=theirs, env=variables) as process:
        os.close(theirs)
        seen = b""
        while b", residual " not in seen:
            seen += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
    os.close(ours)
    assert b"cg, iteration" in seen
    assert (process.returncode, os.listdir()) == (130, ["A.npz"])

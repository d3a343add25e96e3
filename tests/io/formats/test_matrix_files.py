"""Matrix Market and sparse NPZ, against SciPy; and spmv, convert and info on them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile

import voxwave
from support import CORPUS, command_here, corpus, info, noise, records, shell
from voxwave import FormatError
from voxwave.io.formats.sparse import market_body

pytestmark = pytest.mark.usefixtures("here")
SYMMETRIC = "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 2\n2 1 3\n"


def market(kind, body):
    Path("A.mtx").write_text(f"%%MatrixMarket matrix {kind}\n{body}")
    return voxwave.read("A.mtx")


def dense_of(matrix):
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("path", sorted(CORPUS.glob("mtx/*")), ids=lambda path: path.name)
def test_public_matrices_are_read_and_written_as_scipy_reads_them(path):
    matrix, expected = voxwave.read(path), dense_of(scipy.io.mmread(path))
    np.testing.assert_array_equal(matrix.to_dense(), expected)
    voxwave.write("out.mtx", matrix)
    voxwave.write("out.npz", matrix, compress="zlib")
    for again in scipy.io.mmread("out.mtx"), scipy.sparse.load_npz("out.npz"):
        np.testing.assert_array_equal(again.toarray(), expected)
        assert again.nnz == matrix.nnz


@pytest.mark.parametrize(
    "data",
    [
        SYMMETRIC.upper().replace("\n", "\r\n").encode("utf-8-sig"),
        SYMMETRIC.replace("\n", "\r").encode(),
        SYMMETRIC.encode("utf-16"),
        gzip.compress(SYMMETRIC.encode(), mtime=0),
        SYMMETRIC.replace("2 1 3\n", "1 2 3").encode(),
        SYMMETRIC.replace("2 1 3", "% late\n\n \t+2  1\t+0.3D+01  % why").encode(),
    ],
)
def test_every_spelling_gives_the_clean_matrix(data):
    Path("A").write_bytes(data)
    assert voxwave.read("A").to_dense().tolist() == [[2, 3], [3, 0]]


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("array real symmetric", "2 2\n1\n2\n3\n", [[1, 2], [2, 3]]),
        ("array complex hermitian", "2 2\n1 0\n2 1\n3 0\n", [[1, 2 - 1j], [2 + 1j, 3]]),
        ("array integer general", "2 3\n1\n2\n3\n4\n5\n6\n", [[1, 3, 5], [2, 4, 6]]),
        ("coordinate pattern skew-symmetric", "2 2 1\n2 1\n", [[0, -1], [1, 0]]),
        ("coordinate real general", "1 2 3\n1 2 1.5D+02\n1 1 -inf\n1 2 1\n", [[-np.inf, 151]]),
        ("coordinate real symmetric", "3 3 2\n2 1 4\n2 3 5\n", [[0, 4, 0], [4, 0, 5], [0, 5, 0]]),
        ("coordinate real general", "0 3 0\n", np.zeros((0, 3))),
    ],
)
def test_kinds(kind, body, expected):
    np.testing.assert_array_equal(market(kind, body).to_dense(), expected)


@pytest.mark.parametrize(
    ("kind", "body", "message"),
    [
        ("coordinate real symmetric", "2 2 2\n1 2 3\n2 1 3\n", r"both \(2,1\) and \(1,2\)"),
        ("coordinate real symmetric", "2 3 0\n", "square"),
        ("coordinate real skew-symmetric", "2 2 1\n1 1 3\n", "must be 0"),
        ("coordinate complex hermitian", "2 2 1\n1 1 3 1\n", "must be real"),
        ("coordinate real general", "2 2 3\n1 1 3\n", "promises 3 entries and it holds 1"),
        ("coordinate real general", "2 2 1\n1 1 3\n2 2 3\n", "holds more"),
        ("coordinate real general", "2 2 1\n3 1 3\n", "row 3"),
        ("coordinate real general", "2 2 1\n1 0 3\n", "column 0"),
        ("coordinate real general", "% c\n2 2 2\n1 1 1\n\n1 1 1,5\n", "line 6: '1,5'"),
        ("coordinate real general", "2 2 1\n1 1 1.5.2\n", "line 3"),
        ("coordinate real general", "2 2 1\n1 1 1.5-3\n", "line 3"),
        ("coordinate real general", "2 2 1\n1 1 3 4\n", "line 3 has 4 numbers"),
        ("coordinate real general", "2 2 1\n1 1\n", "line 3 has 2 numbers"),
        ("coordinate real general", "2 2 1\n0x1 1 3\n", "line 3"),
        ("coordinate real general", "2 2 1\n4294967297 1 3\n", "line 3.*out of range"),
        ("coordinate integer general", "2 2 1\n1 1 1.5\n", "not a whole number"),
        ("coordinate real general", "2 2\n", "rows, columns and entries"),
        ("coordinate real general", "% only\n", "ends before"),
        ("array real general", "99999999 99999999\n1\n", "cut short"),
        ("coordinate real banded", "2 2 0\n", "banner"),
    ],
)
def test_what_other_readers_let_pass_is_an_error(kind, body, message):
    with pytest.raises(FormatError, match=message):
        market(kind, body)


def test_a_file_of_many_pieces(monkeypatch):
    monkeypatch.setattr(market_body, "_PIECE_BYTES", 100)
    expected = scipy.sparse.random_array((40, 30), density=0.3, rng=0)
    scipy.io.mmwrite("A.mtx", expected)
    np.testing.assert_array_equal(voxwave.read("A.mtx").to_dense(), expected.toarray())
    lines = Path("A.mtx").read_text().splitlines()
    Path("A.mtx").write_text("\n".join([*lines[:299], "1 1 x", *lines[300:]]))
    with pytest.raises(FormatError, match="line 300:"):
        voxwave.read("A.mtx")


def test_many_entries_in_no_order_keep_their_order_within_a_row():
    rows = np.random.default_rng(0).integers(0, 999, 2**20)
    values = np.arange(2.0**20)
    matrix = voxwave.SparseMatrix(scipy.sparse.coo_array((values, (rows, rows)), (1000, 1000)))
    np.testing.assert_array_equal(matrix.values, np.argsort(rows, kind="stable"))


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "bsr", "dia"])
def test_every_format_of_scipy(kind):
    dense = noise((6, 8)) * (noise((6, 8), seed=1) < 0.4)
    matrix = scipy.sparse.csr_array(dense)
    scipy.sparse.save_npz("A.npz", matrix.tobsr((2, 4)) if kind == "bsr" else matrix.asformat(kind))
    np.testing.assert_array_equal(voxwave.read("A.npz").to_dense(), dense, strict=True)


def test_an_archive_from_python_2():
    assert voxwave.read(corpus("npy/sparse_csc_py2.npz")).to_dense().tolist() == [[0]]


def test_bare_arrays_to_every_form():
    np.savez(
        "A.npz", indptr=[1, 4, 4, 6], indices=[3, 1, 3, 4, 2], data=[1, 2, 7, -4, 5], shape=[3, 4]
    )
    assert "--index-base 1" in command_here("convert A.npz -o A.npy", status=1).stderr
    for options in "A.npy --order F", "A.tif --duplicates last", "A.mtx", "B.npz --dtype float32":
        command_here(f"convert A.npz --index-base 1 -o {options}")
    summed = [[2, 0, 8, 0], [0] * 4, [0, 5, 0, -4]]
    assert np.load("A.npy").tolist() == summed and np.load("A.npy").flags.f_contiguous
    assert tifffile.imread("A.tif")[0].tolist() == [2, 0, 7, 0]
    again = scipy.sparse.load_npz("B.npz")
    assert again.dtype == "f4" and again.toarray().tolist() == summed
    assert scipy.io.mmread("A.mtx").toarray().tolist() == summed
    facts = info("A.mtx")
    assert (facts["shape"], facts["entries"]) == ([3, 4], 5)
    assert facts["row_lengths"] == {"min": 0, "median": 2, "mean": 5 / 3, "max": 3, "empty": 1}


def test_dense_arrays_become_matrix_files():
    dense = noise((3, 4), "c16") * np.eye(3, 4)
    np.save("A.npy", dense)
    shell("voxwave convert A.npy -o A.mtx; voxwave convert A.npy -o A.npz")
    np.testing.assert_array_equal(scipy.io.mmread("A.mtx"), dense)
    assert scipy.sparse.load_npz("A.npz").nnz == 3


def test_a_huge_matrix_stays_sparse_or_is_refused():
    market("coordinate real general", "3000000 3000000 1\n7 9 1\n")
    assert command_here("convert A.mtx").stdout.endswith(b"1\n7 9 1\n")
    assert "limit" in command_here("convert A.mtx -o A.npy", status=1).stderr


def test_vectors_share_one_matrix_from_a_pipe(device):
    Path("A.mtx").write_text(SYMMETRIC)
    np.save("a.npy", np.array([[1], [1]], "i1"))
    np.save("y.npy", [10.0, 20])
    Path("b.csv").write_text("x\n1\n0\n")
    np.save("bad.npy", np.ones(3))
    said = shell(
        "gzip -c A.mtx | voxwave spmv - a.npy b.csv bad.npy -o out/ --alpha 2 --y y.npy "
        "--timings t",
        status=1,
        VOXWAVE_DEVICE=device.name,
    ).stderr
    assert np.load("out/a.npy").tolist() == [[20], [26]] and "bad.npy: the matrix is 2x2" in said
    assert Path("out/b.csv").read_text() == "x\n14\n26\n"
    found = sorted((r["input"], r["status"], r["device"]) for r in records("t"))
    assert found == [
        (n, s, device.name) for n, s in (("a.npy", "ok"), ("b.csv", "ok"), ("bad.npy", "failed"))
    ]


def test_a_dense_integer_matrix_and_columns(device):
    np.save("A.npy", np.full((3, 2), 100, "i1"))
    np.save("x.npy", np.ones((4, 3), "i1"))
    command_here(
        f"spmv A.npy x.npy -o out.npy --transpose --transpose-x --order F --device {device.name}"
    )
    out = np.load("out.npy")
    assert out.dtype == "f4" and out.flags.f_contiguous and out.tolist() == [[300] * 4] * 2


def test_power_iteration_reports_its_eigenvalue(device):
    path = corpus("mtx/karate.mtx")
    line = "spmv --ones -o v.npy --normalize --iterations 500 --tolerance 1e-9 -v --timings t"
    said = command_here(f"{line} --device {device.name}", path).stderr
    values, vectors = np.linalg.eigh(scipy.io.mmread(path).toarray())
    (record,) = records("t")
    assert record["eigenvalue"] == pytest.approx(values[-1]) and 10 < record["iterations"] < 100
    assert "eigenvalue 6.7256" in said and f"{record['iterations']} iterations" in said
    np.testing.assert_allclose(np.load("v.npy"), abs(vectors[:, -1]), atol=1e-8)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("A.mtx", 2, "--ones"),
        ("A.mtx x.npy --ones", 2, "--ones"),
        ("A.mtx --ones --beta 2", 2, "--y"),
        ("A.mtx --ones --tolerance -1", 2, "negative"),
        ("A.mtx --ones --iterations 0", 2, "from 1"),
        ("- -", 2, "only once"),
        ("A.mtx --ones --y out.npy", 2, "--force"),
        ("A.mtx --ones --y x.npy", 1, "y has shape"),
        ("x.npy --ones", 1, "two axes"),
        ("bad.npz --ones", 1, "column 7"),
    ],
)
def test_errors_leave_the_old_output(line, status, message):
    Path("A.mtx").write_text(SYMMETRIC)
    np.save("x.npy", np.ones(3))
    np.save("out.npy", 7)
    np.savez("bad.npz", indptr=[0, 1, 1], indices=[7], data=[1.0], shape=[2, 2], format="csr")
    assert message in command_here(f"spmv {line} -o out.npy", status=status).stderr
    assert np.load("out.npy") == 7


@pytest.mark.parametrize(("old", "new"), [(b"format.npy", b"formet.npy"), (b"'<f8'", b"'<f4'")])
def test_damage_to_an_archive_never_gives_another_matrix(old, new):
    matrix = scipy.sparse.csc_array(noise((60, 60), "f8"))
    scipy.sparse.save_npz("A.npz", matrix, compressed=False)
    before, _, after = Path("A.npz").read_bytes().rpartition(old)
    Path("A.npz").write_bytes(before + new + after)
    with pytest.raises(FormatError, match="damaged"):
        voxwave.read("A.npz")


def test_sums_are_converted_and_integers_stay_exact():
    market("coordinate integer general", "1 2 3\n1 1 9007199254740993\n1 2 100\n1 2 100\n")
    same, small = (command_here(f"convert A.mtx --dtype {name}") for name in ("same", "int8"))
    assert same.stdout.endswith(b"integer general\n1 2 2\n1 1 9007199254740993\n1 2 200\n")
    assert small.stdout.endswith(b"1 1 127\n1 2 127\n") and "clipped" in small.stderr


def test_a_slice_stays_sparse():
    dense = noise((9, 8)) * (noise((9, 8), seed=1) < 0.5)
    voxwave.write("A.npz", dense)
    part = voxwave.read("A.npz", slice="0=1:8:3,1=2::2")
    np.testing.assert_array_equal(part.to_dense(), dense[1:8:3, 2::2])


def test_a_vector_in_matrix_market():
    vector = market("array real general", "2 1\n1\n2\n")
    assert voxwave.spmv(np.eye(2), vector, y=vector).tolist() == [[2], [4]]


@pytest.mark.parametrize("compressed", [False, True])
def test_large_members_are_read_and_their_damage_is_seen(here, compressed):
    matrix = scipy.sparse.random_array((2000, 2000), density=0.05, format="csr", random_state=0)
    scipy.sparse.save_npz("a.npz", matrix, compressed=compressed)
    np.testing.assert_array_equal(voxwave.read("a.npz").values, matrix.data)
    data = bytearray(Path("a.npz").read_bytes())
    data[-(10**6)] ^= 1
    Path("a.npz").write_bytes(data)
    with pytest.raises(voxwave.FormatError, match="damaged"):
        voxwave.read("a.npz")

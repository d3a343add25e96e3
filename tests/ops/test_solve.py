"""solve in the library, against NumPy's and SciPy's solvers."""

import numpy as np
import pytest
import scipy.sparse as sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import linalg

import voxwave
from sparse_systems import laplacian, normal, penalised, residual, scattered
from voxwave import ConvergenceError, ParameterError, ShapeError, SparseMatrix
from voxwave.core.blocks import to_host
from voxwave.ops.shared.sparse import gpu as products
from voxwave.ops.solve import gpu, solver, symmetric

WAYS = [
    ("cg", "definite"),
    ("minres", "indefinite"),
    ("bicgstab", "general"),
    ("gmres", "general"),
    ("lsmr", "general"),
    ("lsmr", "tall"),
    ("direct", "general"),
    ("direct", "tall"),
    ("direct", "wide"),
]


def solved(device, A, b, **options):
    return to_host(voxwave.solve(A, device.put(b), **options))


@pytest.fixture
def no_factors(monkeypatch):
    """Have auto treat each matrix as one that is too large to factorise."""
    monkeypatch.setattr(solver, "is_cheap_to_factorise", lambda _: False)
    monkeypatch.setattr(solver, "factors_fit", lambda _: False)


@pytest.mark.parametrize(("method", "kind"), WAYS)
@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_each_method_agrees_with_numpy(device, method, kind, dtype):
    A = scattered(kind, dtype=dtype)
    for columns, precondition in ((), "jacobi"), ((3,), "jacobi"), ((3,), "none"):
        b = normal(A.shape[0], *columns)
        options = {"method": method, "precondition": precondition, "tolerance": 1e-11}
        x = solved(device, A, b, **options)
        np.testing.assert_allclose(x, np.linalg.lstsq(A.toarray(), b)[0], rtol=0, atol=1e-10)
    assert solved(device, A, b, **options).tobytes() == x.tobytes()


def test_iterations_alone_are_those_of_scipy(device):
    A = laplacian(9, 8, 7)
    b = normal(A.shape[0])
    expected = {
        "cg": linalg.cg(A, b, rtol=0, maxiter=7)[0],
        "minres": linalg.minres(A, b, rtol=0, maxiter=7)[0],
        "bicgstab": linalg.bicgstab(A, b, rtol=0, maxiter=7)[0],
        "gmres": linalg.gmres(A, b, rtol=0, restart=7, maxiter=1)[0],
        "lsmr": linalg.lsmr(A, b, atol=0, btol=0, maxiter=7)[0],
    }
    for method, x in expected.items():
        np.testing.assert_allclose(solved(device, A, b, method=method, iterations=7), x, atol=1e-12)


@pytest.mark.parametrize("method", ["cg", "minres", "bicgstab", "gmres", "lsmr"])
def test_columns_end_on_their_own(device, method):
    A = sparse.block_diag([2 * sparse.eye_array(3), scattered("definite", 40)], format="csr")
    b = normal(43, 35) * np.logspace(-200, 200, 35)
    b[:, 1] = 0
    b[3:, 2] = 0
    expected = np.linalg.solve(A.toarray(), b)
    for options in {}, {"iterations": 150}:
        x = solved(device, A, b, method=method, **options)
        assert (abs(x - expected).max(axis=0) <= 1e-7 * abs(expected).max(axis=0)).all()


@pytest.mark.parametrize(("dtype", "precondition"), [("f8", "none"), ("c16", "jacobi")])
def test_the_compiled_rounds_on_the_cpu(monkeypatch, dtype, precondition):
    monkeypatch.setattr(symmetric, "FEWEST_COMPILED_ENTRIES", 0)
    monkeypatch.setattr("voxwave.ops.solve.cpu_gradients._PIECE_ROWS", 50)
    A = scattered("definite", dtype=dtype)
    b = normal(A.shape[0]).astype(dtype)
    inverse = sparse.diags_array(1 / A.diagonal()) if precondition == "jacobi" else None
    options = {"method": "cg", "precondition": precondition}
    expected = linalg.cg(A, b, rtol=0, maxiter=4, M=inverse)[0]
    np.testing.assert_allclose(voxwave.solve(A, b, iterations=4, **options), expected, atol=1e-13)
    assert residual(-A, voxwave.solve(-A, b, **options), b) < 1e-8
    with pytest.raises(ConvergenceError, match="not definite"):
        voxwave.solve(scattered("indefinite", dtype=dtype), b, **options)


@pytest.mark.gpu
@pytest.mark.parametrize("most_terms", [0, 4096])
def test_the_fused_product_with_split_and_coded_rows(monkeypatch, most_terms):
    import cupy

    monkeypatch.setattr(gpu, "MOST_PRODUCT_TERMS", most_terms)
    monkeypatch.setattr(products, "FEWEST_PAGED", 1)
    A = laplacian(50, 60).tolil()
    A[7, :] = A[:, 7] = 1e-3
    A[7, 7] = 4
    A = A.tocsr()
    b = normal(3000)
    x = voxwave.solve(A, cupy.asarray(b), method="cg", iterations=70, precondition="none").get()
    np.testing.assert_allclose(x, linalg.cg(A, b, rtol=0, maxiter=70)[0], atol=1e-7)


@pytest.mark.parametrize("kind", ["definite", "indefinite", "general", "tall", "wide"])
def test_auto_iterates_by_shape_and_symmetry(device, no_factors, kind):
    A = scattered(kind)
    b = normal(A.shape[0])
    expected = np.linalg.lstsq(A.toarray(), b)[0]
    np.testing.assert_allclose(solved(device, A, b), expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize("method", ["direct", "lsmr"])
@pytest.mark.parametrize("kind", ["tall", "wide", "general"])
def test_damping_does_not_depend_on_the_start(device, method, kind):
    A = scattered(kind, 41)
    b = normal(A.shape[0])
    expected = np.linalg.solve((A.T @ A).toarray() + 81 * np.eye(A.shape[1]), A.T @ b)
    for start in None, normal(A.shape[1]):
        x = solved(device, A, b, method=method, damp=9, start=start, tolerance=1e-11)
        np.testing.assert_allclose(x, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("method", ["cg", "minres", "bicgstab", "gmres"])
@pytest.mark.parametrize("penalty", [1e12, 1e30])
def test_a_penalty_does_not_hide_the_other_rows(device, method, penalty):
    A, _ = penalised(8, penalty)
    x = 2 + np.sin(np.arange(64))
    for options in {}, {"iterations": 200}:
        np.testing.assert_allclose(solved(device, A, A @ x, method=method, **options), x, atol=1e-6)


def test_a_penalty_in_least_squares():
    A = sparse.vstack([penalised(8, 1e12)[0], laplacian(8, 8)])
    x = 2 + np.sin(np.arange(64))
    np.testing.assert_allclose(voxwave.solve(A, A @ x, method="lsmr"), x, atol=1e-6)


def test_iterations_alone_do_not_end_worse_than_they_began():
    A = sparse.csr_array(np.random.default_rng(0).standard_normal((60, 60)))
    b = np.ones(60)
    assert residual(A, linalg.bicgstab(A, b, rtol=0, maxiter=20)[0], b) > 1
    assert residual(A, voxwave.solve(A, b, iterations=20, precondition="none"), b) < 1
    half = A[:, :30]
    with pytest.raises(ConvergenceError, match="singular"):
        voxwave.solve(half @ half.T, b, iterations=200)


def test_float32(device):
    A = laplacian(12, 12).astype("f4")
    b = normal(144).astype("f4")
    for options, bound in ({}, 1e-6), ({"precision": "float32"}, 1e-4), ({"iterations": 99}, 1e-5):
        x = solved(device, A, b, method="cg", **options)
        assert x.dtype == np.float32
        assert residual(A, x.astype("f8"), b) < bound
    with pytest.raises(ConvergenceError, match=r"rounding x to float32.*--precision float64"):
        solved(device, A, b, tolerance=1e-10)
    assert residual(A, solved(device, A, b, tolerance=1e-10, precision="float64"), b) < 1e-10


def test_each_image_of_a_stack(device):
    A = scattered("tall", 12)
    stack = normal(5, 4, 6)
    expected = np.linalg.lstsq(A.toarray(), stack.reshape(5, 24).T)[0].T.reshape(5, 3, 4)
    options = {"axes": (1, 2), "shape": (3, 4)}
    np.testing.assert_allclose(solved(device, A, stack, **options), expected, atol=1e-12)
    again = solved(device, A, stack, start=expected, iterations=1, **options)
    np.testing.assert_allclose(again, expected, atol=1e-12)


def test_wrong_answers_are_refused(device):
    b = normal(120)
    with pytest.raises(ConvergenceError, match=r"after 2 iterations; give more --iterations"):
        solved(device, laplacian(120), b, method="cg", iterations=2, tolerance=1e-8)
    with pytest.raises(ConvergenceError, match=r"not definite; give --method auto"):
        solved(device, scattered("indefinite"), b, method="cg")
    with pytest.raises(ParameterError, match="symmetric"):
        solved(device, scattered("general"), b, method="cg", iterations=5)
    with pytest.raises(ParameterError, match="right-hand side holds NaN"):
        solved(device, laplacian(120), np.where(b > 2, np.nan, b))
    for method in "auto", "cg":
        with pytest.raises(ParameterError, match="matrix holds NaN"):
            solved(device, laplacian(120) * np.nan, b, method=method)


@pytest.mark.parametrize("method", ["auto", "direct", "cg", "gmres"])
def test_a_singular_matrix_fails_even_where_b_fits(method):
    A = laplacian(9, 11) / 3
    A = A - sparse.diags_array(A.sum(axis=1))
    b = A @ normal(99)
    with pytest.raises(ConvergenceError, match=r"singular.*--method lsmr"):
        voxwave.solve(A, b, method=method)
    shortest = np.linalg.lstsq(A.toarray(), b + 1)[0]
    np.testing.assert_allclose(voxwave.solve(A, b + 1, method="lsmr"), shortest, atol=1e-5)


def test_least_squares_without_full_rank_gives_the_shortest_x():
    A = scattered("tall", 30)
    A = sparse.hstack([A, A[:, :4] * 0.3])
    for matrix in A, A.T:
        b = normal(matrix.shape[0])
        expected = np.linalg.lstsq(matrix.toarray(), b)[0]
        np.testing.assert_allclose(voxwave.solve(matrix, b), expected, atol=1e-7)


@given(
    st.sampled_from(["definite", "indefinite", "general", "tall"]),
    st.integers(1, 40),
    st.sampled_from(["f8", "c16"]),
    st.integers(0, 99),
)
def test_auto_is_blind_to_the_scales_of_columns(kind, length, dtype, seed):
    A = scattered(kind, length, dtype, seed)
    scales = 10 ** (4 * normal(length, seed=seed))
    b = normal(A.shape[0], seed=seed)
    x = voxwave.solve(A @ sparse.diags_array(scales), b)
    np.testing.assert_allclose(x * scales, np.linalg.lstsq(A.toarray(), b)[0], atol=1e-8)


def test_shapes_and_options_are_checked():
    A = SparseMatrix(scattered("tall", 6))
    with pytest.raises(ShapeError, match=r"needs 12 rows.*--axes 1,2"):
        voxwave.solve(A, normal(5, 3, 4))
    with pytest.raises(ShapeError, match="square"):
        voxwave.solve(A, normal(12), method="gmres")
    with pytest.raises(ShapeError, match="--start has shape"):
        voxwave.solve(A, normal(12), start=normal(12))
    with pytest.raises(ParameterError, match="--damp"):
        voxwave.solve(A, normal(12), method="cg", damp=1)
    assert voxwave.solve(A, np.empty((12, 0))).shape == (6, 0)


@pytest.mark.gpu
@pytest.mark.huge
def test_more_values_than_32_bits_count():
    import cupy

    length = 2**26 + 5
    index = cupy.arange(length + 1, dtype="i4")
    A = SparseMatrix(index, index[:-1], cupy.full(length, 4, "f4"), (length, length))
    x = voxwave.solve(A, cupy.ones((length, 32), "f4"), method="cg", iterations=1)
    # Reducing each row first gives the whole card work.
    assert float(x.min(axis=1).min()) == float(x.max(axis=1).max()) == 0.25

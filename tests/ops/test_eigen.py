"""eigen in the library, against numpy.linalg.eigvalsh."""

import numpy as np
import pytest
import scipy.sparse as sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import voxwave
from sparse_systems import laplacian, penalised, scattered
from voxwave import ConvergenceError, ParameterError, ShapeError, SparseMatrix
from voxwave.ops.eigen import search

_RING = sparse.diags_array([1.0, 1, 1, 1], offsets=[-149, -1, 1, 149], shape=(150, 150))
MATRICES = {
    "cube": laplacian(6, 6, 6),
    "copies": sparse.block_diag([scattered("indefinite", 30)] * 5),
    "complex copies": sparse.block_diag([scattered("indefinite", 50, "c16")] * 3),
    "singular ring": 2 * sparse.eye_array(150) - _RING,
    "two values": sparse.diags_array(np.repeat([1.0, -3.0], 70)),
}


@pytest.fixture(params=["lapack", "factors", "products"])
def way(request, monkeypatch):
    """Send small matrices each of the ways that large ones take, with no dense one to fall on."""
    if request.param != "lapack":
        monkeypatch.setattr(search, "DENSE_ROWS", 0)
        monkeypatch.setattr(search, "_MOST_DENSE_ROWS", 0)
    if request.param == "products":
        monkeypatch.setattr(search, "is_cheap_to_factorise", lambda _: False)
        monkeypatch.setattr(search, "factors_fit", lambda _: False)


def on(device, A):
    A = sparse.csr_array(A)
    return SparseMatrix(*map(device.put, (A.indptr, A.indices, A.data)), A.shape)


def assert_pairs(A, table, vectors, expected):
    values, residuals = table.data.T
    bound = 1e-10 * abs(A.toarray()).max()
    np.testing.assert_allclose(values, expected, rtol=0, atol=bound)
    np.testing.assert_allclose(vectors.conj().T @ vectors, np.eye(len(values)), atol=1e-10)
    true = np.linalg.norm(A @ vectors - vectors * values, axis=0)
    np.testing.assert_allclose(residuals, true, rtol=0.01, atol=bound / 1e3)
    assert true.max() < bound


@pytest.mark.parametrize("name", MATRICES)
def test_both_ends_with_repeated_values(device, way, name):
    A = MATRICES[name]
    values = np.linalg.eigvalsh(A.toarray())
    for which, expected in ("largest", values[::-1]), ("smallest", values):
        table, vectors = voxwave.eigen(on(device, A), count=7, which=which, vectors=True)
        assert_pairs(A, table, device.get(vectors), expected[:7])
    assert voxwave.eigen(on(device, A), count=7, which=which).data.tobytes() == table.data.tobytes()


@pytest.mark.parametrize("way", ["lapack", "factors"], indirect=True)
@pytest.mark.parametrize("name", MATRICES)
def test_near_any_value_or_an_eigenvalue_itself(way, name):
    A = MATRICES[name]
    values = np.linalg.eigvalsh(A.toarray())
    for near in 0.0, 1.37, values[40], 1e9:
        expected = values[np.argsort(abs(values - near) if near < 1e9 else -values)[:7]]
        assert_pairs(A, *voxwave.eigen(A, count=7, near=near, vectors=True), expected)


@pytest.mark.parametrize("way", ["factors", "products"], indirect=True)
@settings(max_examples=12)
@given(st.integers(1, 9), st.integers(1, 6), st.integers(-30, 30), st.integers(0, 99))
def test_any_count_copies_and_scale(way, count, copies, exponent, seed):
    A = sparse.block_diag([scattered("indefinite", 90 // copies, seed=seed)] * copies)
    A = A * 10.0**exponent
    expected = np.linalg.eigvalsh(A.toarray())[:count]
    assert_pairs(A, *voxwave.eigen(A, count=count, which="smallest", vectors=True), expected)


@pytest.mark.parametrize("way", ["products"], indirect=True)
def test_it_fails_rather_than_guess(way, monkeypatch):
    monkeypatch.setattr(search, "_MOST_PRODUCTS", 50)
    with pytest.raises(ConvergenceError, match="not converged after 50 products"):
        voxwave.eigen(laplacian(500))


@pytest.mark.parametrize(("side", "penalty"), [(5, 1e20), (20, 1e15), (28, 1e30)])
def test_a_penalty_does_not_swamp_the_small_values(device, side, penalty):
    A, _ = penalised(side, penalty)
    line = 2 - 2 * np.cos(np.pi * np.arange(1, side - 1) / (side - 1))
    expected = np.sort(np.add.outer(line, line).ravel())[:3]
    for options in {"which": "smallest"}, {"near": 0}:
        values = voxwave.eigen(on(device, A), count=3, **options).data[:, 0]
        np.testing.assert_allclose(values, expected, rtol=1e-10)


@pytest.mark.parametrize(("dtype", "penalty"), [("f8", 1e20), ("f4", 1e9)])
def test_a_penalty_does_not_hide_a_lack_of_symmetry(dtype, penalty):
    A = penalised(6, penalty)[0].astype(dtype).tolil()
    voxwave.eigen(A.tocsr())
    A[14, 15] = -1.5
    with pytest.raises(ParameterError, match="neither symmetric"):
        voxwave.eigen(A.tocsr())


def test_vectors_as_images():
    table, modes = voxwave.eigen(
        laplacian(5, 8), count=2, which="smallest", vectors=True, shape=(5, 8), axes="yx"
    )
    assert (table.names, modes.axes[1:]) == (("value", "residual"), "YX")
    first = np.outer(*(np.sin(np.pi * np.arange(1, n + 1) / (n + 1)) for n in (5, 8)))
    np.testing.assert_allclose(modes.data[0], first / np.linalg.norm(first), atol=1e-12)


def test_what_is_refused():
    with pytest.raises(ParameterError, match="neither symmetric nor Hermitian"):
        voxwave.eigen(scattered("general"))
    with pytest.raises(ParameterError, match="neither symmetric nor Hermitian"):
        voxwave.eigen(laplacian(9) * (1 + 1j))
    with pytest.raises(ParameterError, match="NaN"):
        voxwave.eigen(laplacian(9) * np.nan)
    with pytest.raises(ShapeError, match="square"):
        voxwave.eigen(scattered("tall"))
    with pytest.raises(ShapeError, match="has 3 eigenvalues"):
        voxwave.eigen(laplacian(3), count=4)
    assert voxwave.eigen(np.zeros((3, 3))).data.tolist() == [[0, 0]] * 3

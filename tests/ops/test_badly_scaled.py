"""Matrices with a few huge rows, as the penalty for fixed values in finite elements gives them."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import voxwave
from voxwave import ConvergenceError, ParameterError, SparseMatrix


def with_penalty(side, penalty):
    """A Poisson matrix whose first row of points is fixed, and which points those are."""
    line = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    is_fixed = np.arange(side**2) < side
    return (sparse.kronsum(line, line) + sparse.diags_array(penalty * is_fixed)).tocsr(), is_fixed


@pytest.mark.parametrize("method", ["auto", "cg", "bicgstab"])
def test_huge_rows_do_not_hide_the_others(device, method):
    A, is_fixed = with_penalty(30, 1e12)
    b = np.where(is_fixed, 3e12, 1.0)
    x = device.get(voxwave.solve(SparseMatrix(A), device.put(b), method=method))
    np.testing.assert_allclose(x, spsolve(A, b), rtol=1e-5)


@pytest.mark.parametrize("side", [20, 28])
@pytest.mark.parametrize("penalty", [1e6, 1e15, 1e20])
def test_small_eigenvalues_are_right_or_refused(side, penalty):
    A, is_fixed = with_penalty(side, penalty)
    expected = np.linalg.eigvalsh(A[~is_fixed][:, ~is_fixed].toarray())[:2]
    try:
        found = voxwave.eigen(SparseMatrix(A), count=2, which="smallest")
    except ConvergenceError:
        assert penalty > 1e6
    else:
        np.testing.assert_allclose(found["value"], expected, rtol=1e-4)


@pytest.mark.parametrize(("dtype", "huge"), [("f8", 1e20), ("f4", 1e9)])
def test_one_huge_entry_hides_no_asymmetry(dtype, huge):
    A = sparse.diags_array([-1, 2, -0.5], offsets=[-1, 0, 1], shape=(50, 50)).tolil()
    A[0, 0] = huge
    with pytest.raises(ParameterError, match="symmetric"):
        voxwave.eigen(SparseMatrix(A.tocsr().astype(dtype)), count=2, which="smallest")

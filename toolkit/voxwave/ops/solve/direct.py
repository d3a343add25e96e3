"""Solving by factors. Least squares takes those of the augmented system, which stays sparse."""

from typing import Any

import numpy as np

from voxwave.core.blocks import Block, to_host
from voxwave.data.sparse import SparseMatrix
from voxwave.ops.shared.sparse.factors import Factors, Singular, as_scipy
from voxwave.ops.solve.system import System
from voxwave.system.session import current_session

# The identity beside the matrix is this small against its entries, so that the pivots come from
# the matrix. A larger one would square the condition number, as the normal equations do.
_IDENTITY = 1e-3


def improve(system: System, x: Block, r: Block) -> None:
    """Add the solution for a residual to x. Doing so again refines it."""
    factors = _factors(system)
    if factors is None:
        raise Singular
    residual = to_host(r)
    beside = np.zeros((system.unknowns, residual.shape[1]))
    if system.equations == system.unknowns:
        step = factors.solve(residual)
    elif system.equations > system.unknowns:
        step = factors.solve(np.concatenate([residual, beside]))[system.equations :]
    else:
        step = factors.solve(np.concatenate([beside, residual]))[: system.unknowns]
    system.space.combine(x, (1, x), (1, system.space.put(step)))


def is_singular(system: System) -> bool:
    return _factors(system) is None


def _factors(system: System) -> Factors | None:
    A = system.matrix
    return A._remembered(("factors", system.damp), lambda: _factorise(A, system.damp))


def _factorise(A: SparseMatrix, damp: float) -> Factors | None:
    """Return None for a singular matrix, so that no input of a batch tries it again."""
    from scipy import sparse  # slow to import

    current_session().on_round("factorising", 0.0)
    matrix = as_scipy(A)
    if damp:
        matrix = sparse.vstack([matrix, damp * sparse.eye_array(A.shape[1])], format="csr")
    try:
        if matrix.shape[0] == matrix.shape[1]:
            return Factors(matrix)
        return Factors(_augmented(matrix if matrix.shape[0] > matrix.shape[1] else matrix.conj().T))
    except Singular:
        return None


def _augmented(tall: Any) -> Any:
    from scipy import sparse

    # Balancing cannot find the scale of the identity, so it is that of the weakest column.
    weakest = abs(tall).max(axis=0).toarray().min()
    identity = _IDENTITY * weakest * sparse.eye_array(tall.shape[0])
    return sparse.block_array([[identity, tall], [tall.conj().T, None]])

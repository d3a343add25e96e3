"""Matrices for the tests of solve and eigen."""

import numpy as np
import scipy.sparse as sparse


def laplacian(*sides):
    """Return the negative Laplacian on a grid, with zeros beyond its edges."""
    matrix = None
    for side in sides:
        line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
        matrix = line if matrix is None else sparse.kronsum(line, matrix)
    return sparse.csr_array(matrix)


def scattered(kind, length=120, dtype="f8", seed=0):
    """Return a well-conditioned matrix: definite, indefinite, general, tall or wide."""
    random = np.random.default_rng(seed)
    off = sparse.random_array((length, length), density=min(4 / length, 1), rng=random, dtype=dtype)
    sizes = random.uniform(15, 40, length)
    if kind == "indefinite":
        sizes *= random.choice([-1, 1], length)
    diagonal = sparse.diags_array(sizes)
    if kind in ("tall", "wide"):
        matrix = (sparse.vstack if kind == "tall" else sparse.hstack)([5 * off, diagonal])
    else:
        matrix = off + diagonal + (0 * off if kind == "general" else off.conj().T)
    return sparse.csr_array(matrix, dtype=dtype)


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape)


def residual(A, x, b):
    return np.max(np.linalg.norm(b - A @ x, axis=0) / np.linalg.norm(b, axis=0))


def penalised(side, penalty):
    """Return a square's Laplacian with a penalty that pins its border, and which rows have it."""
    is_border = np.pad(np.zeros((side - 2,) * 2, bool), 1, constant_values=True).ravel()
    A = laplacian(side, side) + sparse.diags_array(penalty * is_border)
    return sparse.csr_array(A), is_border

"""Conjugate gradients for one long vector on the CPU: three compiled passes in a round."""

from collections.abc import Callable
from typing import Any

import numpy as np

from voxwave.core.csr import Csr
from voxwave.ops.shared.jit import compiled
from voxwave.system.parallel import in_parallel

# It does not depend on the number of cores, so neither does the order of a sum.
_PIECE_ROWS = 2**16


class Gradients:
    """The passes are those of gradients.cu."""

    def __init__(self, matrix: Csr, vectors: tuple[Any, ...], weights: Any, rho: float) -> None:
        """``vectors`` are x, r, p and q."""
        # Unsigned indices spare the loop a test for negative ones.
        self._offsets, self._columns = (one.view(f"u{one.itemsize}") for one in matrix[:2])
        self._values = matrix.values
        self._vectors = [one.reshape(-1) for one in vectors]
        self._weights = weights
        self._rho = np.float64(rho)
        self._alpha = np.float64(0)
        rows = matrix.shape[0]
        self._pieces = [slice(first, first + _PIECE_ROWS) for first in range(0, rows, _PIECE_ROWS)]

    def advance(self) -> float:
        """Return ‖r‖ after one more round, or NaN if the matrix has proved indefinite."""
        x, r, p, q = self._vectors
        real = x.real.dtype.type

        def multiply(piece: slice) -> float:
            offsets = self._offsets[piece.start : piece.stop + 1]
            return _multiply(offsets, self._columns, self._values, p, p[piece], q[piece])

        alpha = self._rho / np.sum(in_parallel(multiply, self._pieces))
        if not (np.isfinite(alpha) and alpha != 0 and alpha * self._alpha >= 0):
            return np.nan
        rho, square = np.sum(self._in_pieces(_step, (r, q), real(alpha)), axis=0)
        self._in_pieces(_turn, (x, r, p), real(alpha), real(rho / self._rho))
        self._rho = rho
        self._alpha = alpha
        return float(np.sqrt(square))

    def _in_pieces(self, loop: Callable[..., Any], vectors: tuple[Any, ...], *factors: Any) -> Any:
        def run(piece: slice) -> Any:
            weights = None if self._weights is None else self._weights[piece]
            return loop(*(one[piece] for one in vectors), weights, *factors)

        return in_parallel(run, self._pieces)


@compiled
def _real_dot(first: Any, second: Any) -> Any:
    """Return the real part of conj(first)·second, in float64."""
    real = np.float64(first.real) * second.real
    if isinstance(first, (np.float32, np.float64)):
        return real
    return real + np.float64(first.imag) * second.imag


@compiled
def _multiply(offsets: Any, columns: Any, values: Any, p: Any, own: Any, q: Any) -> float:
    """Set these rows of q to A·p, and return their share of pᴴ·q. ``own`` is p in these rows."""
    curvature = 0.0
    for row in range(len(q)):
        total = q.dtype.type(0)
        for entry in range(offsets[row], offsets[row + 1]):
            total += values[entry] * p[columns[entry]]
        q[row] = total
        curvature += _real_dot(own[row], total)
    return curvature


@compiled
def _step(r: Any, q: Any, weights: Any, alpha: float) -> tuple[float, float]:
    """Subtract alpha·q from r, and return rᴴ·(weights·r) and rᴴ·r."""
    rho = 0.0
    square = 0.0
    for i in range(len(r)):
        value = r[i] - alpha * q[i]
        r[i] = value
        term = _real_dot(value, value)
        square += term
        rho += term if weights is None else weights[i].real * term
    return rho, square


@compiled
def _turn(x: Any, r: Any, p: Any, weights: Any, alpha: float, beta: float) -> None:
    for i in range(len(x)):
        x[i] += alpha * p[i]
        p[i] = beta * p[i] + (r[i] if weights is None else weights[i].real * r[i])

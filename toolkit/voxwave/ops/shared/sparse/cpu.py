"""Products on the CPU: SciPy's own loop, on parts of rows of equal work, on all cores."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from voxwave.core.csr import Csr
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

# Less work than this is not worth handing to a thread; more would leave the cache.
_LEAST_WORK = 2**17
_MOST_WORK = 2**21


class Multiplier:
    def __init__(self, matrix: Csr) -> None:
        self.matrix = matrix
        rows = matrix.shape[0]
        work = matrix.offsets + np.arange(rows + 1)
        each = min(max(int(work[-1]) // cores() + 1, _LEAST_WORK), _MOST_WORK)
        edges = np.unique([*np.searchsorted(work, np.arange(0, work[-1], each)), rows])
        self._parts = [
            (slice(start, stop), _as_scipy(matrix.rows(range(start, stop))))
            for start, stop in pairwise(edges.tolist())
        ]
        self._is_real = matrix.values.dtype.kind == "f"

    def multiply(self, x: Any, width: int, alpha: complex, beta: complex, y: Any, out: Any) -> None:
        if self._is_real and x.dtype.kind == "c":  # its parts are twice as many real columns
            x = x.reshape(len(x), width).view(x.real.dtype)

        def run(part: tuple[slice, Any]) -> None:
            rows, matrix = part
            with np.errstate(all="ignore"):
                sums = (matrix @ x).view(out.dtype).reshape(out[rows].shape)
                if y is None:
                    out[rows] = _scaled(sums, alpha)
                else:
                    np.add(_scaled(sums, alpha), _scaled(y[rows], beta), out=out[rows])

        in_parallel(run, self._parts)

    def survey_rows(self) -> tuple[Any, Any]:
        """Return the diagonal, and the squared length of each row."""

        def survey(part: tuple[slice, Any]) -> tuple[Any, Any]:
            rows, matrix = part
            diagonal = np.zeros(matrix.shape[0], matrix.dtype)
            found = matrix.diagonal(rows.start)
            diagonal[: len(found)] = found
            squares = np.zeros(len(diagonal))
            is_filled = np.diff(matrix.indptr) > 0
            with np.errstate(all="ignore"):
                terms = np.square(abs(matrix.data), dtype=np.float64)
                squares[is_filled] = np.add.reduceat(terms, matrix.indptr[:-1][is_filled])
            return diagonal, squares

        diagonals, squares = zip(*in_parallel(survey, self._parts), strict=True)
        return np.concatenate(diagonals), np.concatenate(squares)


def _scaled(values: Any, factor: complex) -> Any:
    if factor == 1:
        return values
    if values.dtype.kind == "c" and not factor.imag:
        return (values.view(values.real.dtype) * factor).view(values.dtype)
    return values * factor


def _as_scipy(part: Csr) -> Any:
    """Wrap the arrays for SciPy, whose constructor would copy small views of large arrays."""
    matrix = csr_array(part.shape, dtype=part.values.dtype)
    common = np.promote_types(part.offsets.dtype, part.columns.dtype)
    matrix.indptr, matrix.indices = (a.astype(common, copy=False) for a in part[:2])
    matrix.data = part.values
    return matrix

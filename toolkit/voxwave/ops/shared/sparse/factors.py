"""LU factors by SciPy's SuperLU, on the host, and a guess at what they would cost."""

import threading
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import to_host
from voxwave.core.dtypes import result_type
from voxwave.core.errors import ConvergenceError, ParameterError
from voxwave.data.sparse import SparseMatrix
from voxwave.system.host import free_memory

# Even dense factors of so many rows take only seconds.
ALWAYS_CHEAP_ROWS = 2500
# Ordering more entries than this takes as long as many iterations.
_MOST_ORDERED = 2**22
# The work grows as the cube of the widest front. This is that of a plane of 600² points.
_WIDEST_CHEAP_FRONT = 600
_BYTES_AN_ENTRY = 24
_BALANCING_ROUNDS = 8
# Refining a solution changes it by about the condition number times the rounding.
_SINGULAR_CHANGE = 0.05


class Singular(ConvergenceError):
    """The matrix has no inverse, as far as float64 can tell."""


def as_scipy(A: SparseMatrix) -> Any:
    """Return a copy on the host, in double precision and without duplicates or stored zeros."""
    from scipy.sparse import csr_array  # slow to import

    offsets, columns, values, shape = A._csr.moved(to_host)
    wide = values.astype(result_type(values.dtype, "float64"))
    if not np.isfinite(wide).all():
        raise ParameterError("the matrix holds NaN or Inf; voxwave info counts them")
    matrix = csr_array((wide, columns.copy(), offsets.copy()), shape)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def is_cheap_to_factorise(A: SparseMatrix) -> bool:
    if sum(A.shape) <= 2 * ALWAYS_CHEAP_ROWS:
        return True
    is_like_a_line = A.nnz <= 3 * max(A.shape)
    if A.nnz > _MOST_ORDERED and not is_like_a_line:
        return False
    return _fill(A).front <= _WIDEST_CHEAP_FRONT and factors_fit(A)


def factors_fit(A: SparseMatrix) -> bool:
    """Return whether factors are likely to fit in memory, and in SuperLU's 32-bit indices."""
    entries = _fill(A).entries
    return entries < 2**30 and entries * _BYTES_AN_ENTRY < free_memory()


class _Fill(NamedTuple):
    front: int
    entries: int


def _fill(A: SparseMatrix) -> _Fill:
    return A._remembered("fill", lambda: _guess_fill(A))


def _guess_fill(A: SparseMatrix) -> _Fill:
    """Guess from the band that Cuthill and McKee's order leaves. SuperLU's order does better."""
    from scipy.sparse import block_array, csr_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    offsets, columns, _, shape = A._csr._replace(values=None).moved(to_host)
    graph = csr_array((np.ones(len(columns), bool), columns, offsets), shape)
    graph = (
        graph + graph.T if shape[0] == shape[1] else block_array([[None, graph], [graph.T, None]])
    )
    graph = graph.tocsr()
    # Dense rows are eliminated last, and then widen the front by one each.
    is_sparse = np.diff(graph.indptr) <= 10 * np.sqrt(graph.shape[0])
    dense = int((~is_sparse).sum())
    if dense:
        graph = graph[is_sparse][:, is_sparse]
    widths = np.full(graph.shape[0], dense)
    if graph.nnz:
        place = np.empty(len(widths), graph.indices.dtype)
        place[reverse_cuthill_mckee(graph, symmetric_mode=True)] = np.arange(len(widths))
        is_filled = np.diff(graph.indptr) > 0
        first = np.minimum.reduceat(place[graph.indices], graph.indptr[:-1][is_filled])
        widths[is_filled] += np.maximum(place[is_filled] - first, 0)
    front = int(widths.max(initial=dense))
    within_band = 2 * int(widths.sum()) + dense**2
    return _Fill(front, A.nnz + min(within_band, 20 * front**2 + 30 * A.nnz))


class Factors:
    """The factors of a square SciPy matrix, whose rows and columns are first balanced."""

    def __init__(self, matrix: Any) -> None:
        from scipy.sparse.csgraph import structural_rank
        from scipy.sparse.linalg import splu

        matrix = matrix.tocsc(copy=True)
        matrix.eliminate_zeros()
        diagonal = abs(matrix.diagonal())
        # SuperLU does not always survive a matrix whose very pattern is singular.
        if not diagonal.all() and structural_rank(matrix) < matrix.shape[0]:
            raise Singular
        pattern = matrix.astype(bool)
        has_good_pivots = (diagonal >= abs(matrix).max(axis=0).toarray().ravel()).all()
        is_symmetric = has_good_pivots and not (pattern != pattern.T).nnz
        self._is_real = matrix.dtype.kind == "f"
        self._rows, self._columns = _balance(matrix)
        self._lock = threading.Lock()
        try:
            self._lu = splu(matrix, **(symmetric_order(0.01) if is_symmetric else {}))
        except RuntimeError:
            raise Singular from None
        if not self._is_stable(matrix):
            raise Singular

    def solve(self, b: Any) -> Any:
        """Return the solution for each column, in double precision."""
        if self._is_real and b.dtype.kind == "c":
            return self.solve(b.real) + 1j * self.solve(b.imag)
        with self._lock:
            return self._columns * self._lu.solve(self._rows * b)

    def _is_stable(self, balanced: Any) -> bool:
        """Rounding leaves a singular matrix a tiny pivot, and then refining settles on nothing."""
        b = np.random.default_rng(0).normal(size=(balanced.shape[0], 3))
        with np.errstate(all="ignore"):
            x = self._lu.solve(b)
            change = self._lu.solve(b - balanced @ x)
            return bool((abs(change).max(0) < _SINGULAR_CHANGE * abs(x).max(0)).all())


def symmetric_order(threshold: float) -> dict[str, Any]:
    """Return SuperLU's options for pivots on the diagonal, which halve the factors of a mesh."""
    return {
        "permc_spec": "MMD_AT_PLUS_A",
        "diag_pivot_thresh": threshold,
        "options": {"SymmetricMode": True},
    }


def _balance(matrix: Any) -> tuple[Any, Any]:
    """Scale a CSC matrix in place by Ruiz's method, in powers of two. Return the two scales."""
    length = matrix.shape[0]
    counts = np.diff(matrix.indptr)
    rows = np.ones(length)
    columns = np.ones(length)
    for _ in range(_BALANCING_ROUNDS):
        sizes = abs(matrix.data)
        of_rows = np.zeros(length)
        np.maximum.at(of_rows, matrix.indices, sizes)
        of_columns = np.maximum.reduceat(sizes, matrix.indptr[:-1])
        by_row, by_column = (np.exp2(-np.round(np.log2(one) / 2)) for one in (of_rows, of_columns))
        if (by_row == 1).all() and (by_column == 1).all():
            break
        matrix.data *= by_row[matrix.indices]
        matrix.data *= np.repeat(by_column, counts)
        rows *= by_row
        columns *= by_column
    return rows[:, None], columns[:, None]

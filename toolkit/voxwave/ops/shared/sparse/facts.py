"""What solvers ask about a matrix. Each answer costs about one product, and the matrix keeps it."""

from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import to_host
from voxwave.core.dtypes import DType, result_type
from voxwave.core.errors import ParameterError
from voxwave.cuda.runtime import load_cupy
from voxwave.data.sparse import SparseMatrix
from voxwave.ops.shared.sparse.product import multiplier

# So many roundings of a product may pass for a difference between the two triangles.
_SYMMETRY_ROUNDINGS = 200
# Rows whose lengths lie within this ratio are of one scale.
_WIDEST_EVEN_RANGE = 100


class Rows(NamedTuple):
    diagonal: Any
    #: The Euclidean length of each.
    lengths: Any
    #: The least and the greatest of those that are not 0.
    shortest: float
    longest: float

    @property
    def is_graded(self) -> bool:
        """Whether some rows drown the others in any norm, as those of a penalty method do."""
        return self.longest > _WIDEST_EVEN_RANGE * self.shortest


def rows_of(A: SparseMatrix, device: int | None, dtype: DType, adjoint: bool = False) -> Rows:
    """Survey the rows, or with ``adjoint`` the columns, as products of this type see them."""
    chosen = multiplier(A, device, dtype, adjoint, adjoint)

    def survey() -> Rows:
        diagonal, squares = chosen.survey_rows()
        if not np.isfinite(squares.max()):
            raise ParameterError(
                "the matrix holds NaN or Inf, or values too large to compute with; "
                "voxwave info shows their range"
            )
        lengths = np.sqrt(squares, out=squares)
        longest = float(lengths.max())
        return Rows(
            diagonal, lengths, float(lengths.min(where=lengths > 0, initial=longest)), longest
        )

    return A._remembered(("rows", chosen), survey)


def product_of(A: SparseMatrix, device: int | None, x: Any) -> Any:
    """Return A·x, for vectors on the host, computed on a device."""
    xp = np if device is None else load_cupy()
    out = xp.empty((A.shape[0], *x.shape[1:]), x.dtype)
    given = xp.asarray(np.ascontiguousarray(x))
    multiplier(A, device, x.dtype).multiply(given, x.size // len(x), 1.0, 0.0, None, out)
    return to_host(out)


def is_hermitian(A: SparseMatrix, device: int | None, dtype: DType) -> bool:
    """Return whether y·(A·x) equals (A·y)·x for random vectors, to the matrix's own precision."""
    dtype = result_type(A.dtype, "float32" if dtype.char in "fF" else "float64")

    def probe() -> bool:
        # One draw serves both, since drawing takes longer than a product on a GPU.
        drawn = np.random.default_rng(0).random(A.shape[0] + 1) - 0.5
        rows = rows_of(A, device, dtype)
        x = drawn[1:]
        y = drawn[:-1]
        if rows.is_graded:  # scaling both sides keeps the symmetry, and gives each row a say
            scales = np.maximum(rows.lengths, rows.shortest) ** -0.5
            x = x * scales
            y = y * scales
        x = x.astype(dtype, copy=False)
        y = y.astype(dtype, copy=False)
        wide = np.result_type(dtype, np.float64)
        Ax = product_of(A, device, x)
        Ay = product_of(A, device, y)
        difference = np.multiply(y, Ax, dtype=wide) - np.multiply(Ay.conj(), x, dtype=wide)
        terms = abs(Ax) * scales if rows.is_graded else abs(Ax)
        size = np.sqrt(np.square(terms, dtype=np.float64).sum())
        rounding = max(float(np.finfo(one).eps) for one in (dtype, A.dtype))
        # A matrix in float32 has few digits to spare.
        allowed = _SYMMETRY_ROUNDINGS if rounding < 1e-10 else 4
        return bool(abs(difference.sum()) <= allowed * rounding * size)

    return A.shape[0] == A.shape[1] and A._remembered(("hermitian", device, dtype), probe)

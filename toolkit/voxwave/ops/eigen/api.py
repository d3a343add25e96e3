"""The public eigen function."""

from typing import Any

from voxwave.data.sparse import as_sparse
from voxwave.ops.eigen.step import Eigen
from voxwave.ops.shared.calling import call

_VECTORS = "vectors"


def eigen(
    A: Any,
    *,
    count: int | None = None,
    which: str | None = None,
    near: float | None = None,
    vectors: bool = False,
    axes: str | None = None,
    shape: Any = None,
    precision: Any = None,
) -> Any:
    """Return a ``Table`` of eigenvalues, with the columns ``value`` and ``residual``.

    Args:
        A: A symmetric or Hermitian ``SparseMatrix``, or anything that makes one. One on a GPU is
            multiplied there.
        count: How many, repeated ones included; 6 by default.
        which: largest or smallest, with regard to sign. The default is largest.
        near: Find those that are nearest to this value instead.
        vectors: Return the table and an array, with a unit vector in each column.
        axes: Letters for the axes of ``shape``. The vectors are then an ``Array``.
        shape: Give the vectors as a stack of images of this shape.
        precision: float32 or float64, the type of the vectors.

    Raises:
        ConvergenceError: The values could not be found to about 11 digits of the matrix's norm.
    """
    found: dict[Any, Any] = {}
    options = locals() | {"vectors": _VECTORS if vectors else None}
    table = call(Eigen, as_sparse(A), options, found=found)
    if not vectors:
        return table
    return table, found[_VECTORS] if axes else found[_VECTORS].data

"""The public solve function."""

from typing import Any

from voxwave.data.sparse import as_sparse
from voxwave.ops.shared.calling import argument, call
from voxwave.ops.shared.sparse.options import as_floats, matrix_argument
from voxwave.ops.solve.step import Solve


def solve(
    A: Any,
    b: Any,
    *,
    method: str = "auto",
    tolerance: float | None = None,
    iterations: int | None = None,
    start: Any = None,
    damp: float | None = None,
    precondition: str | None = None,
    axes: Any = None,
    shape: Any = None,
    precision: Any = None,
    out: Any = None,
) -> Any:
    """Return the x with A·x = b, or the one that fits best, with the same bits in every run.

    Args:
        A: A ``SparseMatrix``, which keeps its factors for the next call. Anything that makes one
            works too. If it is not square, x is the least-squares solution.
        b: A vector, or a dense matrix with one in each column. Not integers.
        method: auto, direct, cg, minres, bicgstab, gmres or lsmr.
        tolerance: The largest ‖b − A·x‖ / ‖b‖; 1e-8 by default.
        iterations: The most rounds. Without ``tolerance``, just so many are run.
        start: The x to start from.
        damp: Minimise ‖b − A·x‖² + damp²·‖x‖².
        precondition: jacobi or none. By default it is jacobi, but for lsmr only where needed.
        axes: Solve for each image of ``b`` over these axes, flattened.
        shape: The shape of each of those solutions.
        precision: float32 or float64, to overrule the type that is computed in.
        out: An array of the result's shape and type to write into. It may be ``b`` or ``start``.

    Raises:
        ConvergenceError: The tolerance is not met, or the matrix is singular.
    """
    A = as_sparse(A)
    if axes is None and shape is None:
        b = as_floats("b", b)
    matrix = matrix_argument(A)
    start, block = (None, None) if start is None else argument(2, start)
    return call(Solve, b, locals(), (A, block))

"""The public spmv function."""

from typing import Any

from voxwave.core.blocks import array_module, as_block
from voxwave.core.choices import ORDERS, check_choice
from voxwave.data.array import Array
from voxwave.data.sparse import as_sparse
from voxwave.ops.shared.calling import argument, call
from voxwave.ops.shared.sparse.options import as_floats, matrix_argument
from voxwave.ops.spmv.step import Spmv


def spmv(
    A: Any,
    x: Any,
    *,
    alpha: complex = 1,
    beta: complex | None = None,
    y: Any = None,
    transpose: bool = False,
    adjoint: bool = False,
    transpose_x: bool = False,
    adjoint_x: bool = False,
    order: str = "C",
    iterations: int | None = None,
    normalize: bool = False,
    tolerance: float | None = None,
    axes: Any = None,
    shape: Any = None,
    precision: Any = None,
    out: Any = None,
) -> Any:
    """Return α·op(A)·op(x) + β·y, with the same bits in every run.

    Args:
        A: A ``SparseMatrix``. Anything that makes one works too, but is analysed in every call.
        x: A vector, or a dense matrix with a vector in each column. Not integers.
        alpha: The factor of the product.
        beta: The factor of ``y``; 1 by default. A NaN in ``y`` survives a ``beta`` of 0.
        y: Of the result's shape, where (n, 1) pairs with (n,). Zero if it is not given.
        transpose: Use Aᵀ. It is built once, and kept with ``A``.
        adjoint: Use the conjugate of Aᵀ.
        transpose_x: Use xᵀ.
        adjoint_x: Use the conjugate of xᵀ.
        order: C or F, the memory order of a 2-D result.
        iterations: Apply all that this many times, each result being the next ``x``.
        normalize: Scale to length 1 before and after each product: power iteration.
        tolerance: Stop once x changes by at most this much of its length; with ``normalize``,
            once ‖A·x − λ·x‖ is at most this much of ‖A·x‖. Not reaching it is an error.
        axes: Multiply each image of ``x`` over these axes, flattened.
        shape: The shape of each of those results.
        precision: float32 or float64, to overrule the type that is computed in.
        out: An array of the result's shape and type to write into. It may be ``y`` or ``x``.
    """
    check_choice("order", order, ORDERS)
    A = as_sparse(A)
    is_stack = axes is not None or shape is not None
    if not is_stack:
        x = as_floats("x", x)
        y = None if y is None else as_floats("y", y)
    matrix = matrix_argument(A)
    y, block = (None, None) if y is None else argument(2, y)
    given_out = out
    if out is not None and not is_stack:
        out = _shaped_like_product(out, x)
    result = call(Spmv, x, locals(), (A, block))
    if out is not None:
        return result if isinstance(x, Array) else given_out
    if order == "F" and not is_stack:
        data = result.data if isinstance(result, Array) else result
        data = array_module(data).asfortranarray(data)
        return result._like(data, result._description) if isinstance(result, Array) else data
    return result


def _shaped_like_product(out: Any, x: Any) -> Any:
    """Return ``out`` as a view in which (n, 1) pairs with (n,)."""
    if getattr(out, "ndim", x.ndim) == x.ndim:
        return out
    block = as_block(out.data if isinstance(out, Array) else out)
    if block.ndim == 1:
        return block[:, None]
    return block[:, 0] if block.shape[1:] == (1,) else block

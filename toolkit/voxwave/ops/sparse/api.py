"""The public spmv function."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from voxwave.core.blocks import Block, array_module, as_block, common_gpu, on_gpu
from voxwave.core.choices import ORDERS, check_choice
from voxwave.core.description import Description
from voxwave.core.errors import DTypeError
from voxwave.core.inputs import HeldArray
from voxwave.data.array import Array
from voxwave.data.sparse import SparseMatrix, as_sparse
from voxwave.data.table import container
from voxwave.ops.calling import argument, call
from voxwave.ops.operands import as_output, as_plain, is_plain, overlap
from voxwave.ops.repeating import Repeat
from voxwave.ops.sparse.images import images_step
from voxwave.ops.sparse.iteration import Iteration
from voxwave.ops.sparse.product import is_same_vector, make_product
from voxwave.ops.sparse.step import described_product

_MOST_REPEATS = 8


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
    """α·op(A)·op(x) + β·y, with the same bits in every run.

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
    # A solver's loop asks for the same plain product again and again.
    repeats: dict[Any, Repeat] | None = (
        A._remembered("repeats", dict) if type(A) is SparseMatrix else None
    )
    key = None
    is_plain_product = y is iterations is tolerance is axes is shape is precision is beta is None
    if (
        repeats is not None
        and is_plain_product
        and on_gpu(x)
        and type(alpha) in (int, float)
        and alpha
    ):
        key = (
            x.shape,
            x.dtype,
            alpha,
            transpose,
            adjoint,
            transpose_x,
            adjoint_x,
            normalize,
            order,
        )
        if key in repeats and (again := repeats[key](x, out)) is not None:
            return again
    check_choice("order", order, ORDERS)
    iteration = Iteration.parse(iterations, normalize, tolerance)
    A = as_sparse(A)
    product = make_product(alpha, beta, transpose, adjoint, transpose_x, adjoint_x, precision)
    if axes is not None or shape is not None:
        matrix = HeldArray(None, replace(Description.bare(A.shape, A.dtype), entries=A.nnz))
        matrix.matrix, (added, block) = A, (None, None) if y is None else argument(1, y)
        options = {
            "matrix": matrix,
            "y": added,
            "product": product,
            "iteration": iteration,
            "axes": axes,
            "shape": shape,
        }
        return call(images_step, options, x, out, None, None, None, [block, A._csr.values])
    described = x._describe(x.data) if isinstance(x, Array) else None
    out = out.data if isinstance(out, Array) else out
    x, y = _floats("x", x), None if y is None else _floats("y", y)
    shape = product.result_shape(A, x.shape, None if y is None else y.shape)
    dtype = product.result_dtype(A, x.dtype, None if y is None else y.dtype)
    iteration.check(product.shape(A), shape)
    target = None
    if out is not None:
        given = tuple(getattr(out, "shape", shape))
        expected = Description.bare(given if is_same_vector(given, shape) else shape, dtype)
        target = as_output(out, expected)

    device = common_gpu([A._csr.values, x, y, target])
    with device or nullcontext():
        gpu = device is not None
        x = product.operand(_moved(x, gpu, dtype), dtype)
        xp = array_module(x)
        y = None if y is None else xp.ascontiguousarray(_moved(y, gpu, dtype), dtype).reshape(shape)
        is_direct = isinstance(target, xp.ndarray) and is_plain(target) and not overlap(target, x)
        if is_direct and y is not None and overlap(target, y):
            is_direct = iteration.is_single and _address(target) == _address(y)
        result = (
            target.reshape(shape) if target is not None and is_direct else xp.empty(shape, dtype)
        )
        iteration.run(lambda x, to: product.apply(A, x, y, to), x, result)
        if target is None:
            result = xp.asfortranarray(result) if order == "F" else result
        elif not is_direct:
            target[...] = as_plain(result, on_gpu(target)).reshape(target.shape)
    is_as_given = not (transpose_x or adjoint_x or normalize) and order == "C"
    if (
        key
        and repeats is not None
        and is_as_given
        and key[1] == dtype
        and result.size
        and len(repeats) < _MOST_REPEATS
    ):
        multiply = product.on(A, device.id, shape, dtype)
        repeats[key] = Repeat(
            Description.bare(shape, dtype),
            device.id,
            partial(_again, multiply, partial(xp.empty, shape, dtype)),
        )
    if described:
        output = described_product(described, product, shape, dtype)
        return container(result if target is None else target.reshape(shape), output)
    return result if out is None else out


def _again(
    multiply: Callable[..., None], empty: Callable[[], Block], x: Block, out: Block | None
) -> Block:
    multiply(x, None, out := empty() if out is None else out)
    return out


def _floats(name: str, given: Any) -> Block:
    if isinstance(given, SparseMatrix) or hasattr(given, "tocoo"):  # as a vector in Matrix Market
        return as_sparse(given).to_dense()
    block = as_block(given.data if isinstance(given, Array) else given)
    if block.dtype.kind not in "fc":
        raise DTypeError(
            f"{name} must hold floats, not {block.dtype}, whose products could overflow or be "
            f"mistaken for indices; convert it, as in {name}.astype('float32')"
        )
    return block


def _moved(block: Block, gpu: bool, dtype: Any) -> Block:
    """In its own memory order, so that a transposed x in F order needs no copy."""
    if not on_gpu(block) and block.dtype.char in "gG":
        block = block.astype(dtype)
    return as_plain(block.T, gpu).T if block.flags.f_contiguous else as_plain(block, gpu)


def _address(block: Block) -> int:
    return int(block.data.ptr if on_gpu(block) else block.ctypes.data)

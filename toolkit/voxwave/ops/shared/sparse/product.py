"""α·op(A)·x + β·y: its parameters, the shape and type of its result, and one evaluation."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu, to_host
from voxwave.core.columns import Columns
from voxwave.core.csr import Csr
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, result_type
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.limits import require_memory
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Shape
from voxwave.cuda.runtime import load_cupy
from voxwave.data.sparse import SparseMatrix
from voxwave.ops.shared.sparse import gpu

NANOSECONDS_AN_ENTRY = 1.5


def parse_factor(name: str, given: Any) -> complex:
    """A real factor stays a float, so that it turns no infinity into NaN."""
    try:
        factor = complex(given)
    except (TypeError, ValueError):
        raise ParameterError(f"{name} must be a number, not {given!r}") from None
    return factor if factor.imag else factor.real


class Matrix(Protocol):
    """A ``SparseMatrix``, or the description of one."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...


@dataclass(frozen=True)
class Product:
    alpha: complex = 1.0
    beta: complex = 1.0
    transposes: bool = False
    conjugates: bool = False
    transposes_x: bool = False
    conjugates_x: bool = False
    precision: str | None = None

    def shape(self, A: Matrix) -> Shape:
        """Return the shape of op(A)."""
        return A.shape[::-1] if self.transposes else A.shape

    def result_shape(self, A: Matrix, x: Shape, y: Shape | None) -> Shape:
        rows, columns = self.shape(A)
        used = x[::-1] if self.transposes_x else x
        if len(x) not in (1, 2) or used[0] != columns:
            matrix = "transposed matrix" if self.transposes else "matrix"
            remedy = ""
            if len(x) == 2 and used[1] == columns:
                remedy = _other_way(self.transposes_x, self.conjugates_x) + "-x"
            elif len(x) in (1, 2) and used[0] == rows:
                remedy = _other_way(self.transposes, self.conjugates)
            raise ShapeError(
                f"the {matrix} is {rows}x{columns}, so x needs {columns} rows, "
                f"but it has shape {used}{remedy}"
            )
        shape = (rows, *used[1:])
        if len(shape) == 2 and shape[1] >= 2**31:
            raise ShapeError(f"x has {shape[1]} columns; at most {2**31 - 1} are supported")
        require_memory(4 * math.prod(shape), "the product")
        if y is not None and not is_same_vector(y, shape):
            raise ShapeError(f"y has shape {y}, but the product has {shape}; nothing is broadcast")
        return shape

    def result_dtype(self, A: Matrix, x: DType, y: DType | None) -> DType:
        types = [A.dtype, x, *([] if y is None else [y])]
        if self.alpha.imag or (self.beta.imag and y is not None):
            types.append(np.dtype(np.complex64))
        dtype: DType = np.result_type(*(result_type(one, self.precision) for one in types))
        return dtype

    def operand(self, x: Block, dtype: DType) -> Block:
        """Return op(x), in C order and in the result's type."""
        if x.dtype == dtype and x.flags.c_contiguous and not self.transposes_x:
            return x
        x = x.T if self.transposes_x else x
        with np.errstate(over="ignore"):
            x = array_module(x).ascontiguousarray(x, dtype)
        return x.conj() if self.conjugates_x and dtype.kind == "c" else x

    def apply(self, A: SparseMatrix, x: Block, y: Block | None, out: Block) -> None:
        """All are C-contiguous, of one type and on one device. ``out`` may be ``y``, not ``x``."""
        if out.size:
            self.on(A, x.device.id if on_gpu(x) else None, out.shape, out.dtype)(x, y, out)

    def on(
        self, A: SparseMatrix, device: int | None, shape: Shape, dtype: DType
    ) -> Callable[..., None]:
        """Return ``apply`` for results of one shape and type."""
        chosen = multiplier(A, device, dtype, self.transposes, self.conjugates)
        width = math.prod(shape[1:])
        return lambda x, y, out: chosen.multiply(x, width, self.alpha, self.beta, y, out)


def _other_way(transposes: bool, conjugates: bool) -> str:
    option = "--adjoint" if conjugates else "--transpose"
    return f"; try it {'without' if transposes else 'with'} {option}"


def multiplier(
    A: SparseMatrix,
    device: int | None,
    dtype: DType,
    transposes: bool = False,
    conjugates: bool = False,
) -> Any:
    """Return the ``Multiplier`` of a device for vectors of this type. The matrix keeps it."""
    precision = "float32" if dtype.char in "fF" else "float64"
    key = (device, precision, transposes, conjugates and A.dtype.kind == "c")
    return A._remembered(("product", *key), partial(_analyse, A, *key))


def _analyse(
    A: SparseMatrix, device: int | None, precision: str, transposes: bool, conjugates: bool
) -> Any:
    csr = A._csr.moved(to_host) if device is None else A._uploaded(load_cupy(), device)
    if transposes:
        csr = A._remembered(("transpose", device), csr.transposed)
    with np.errstate(over="ignore"):
        values = csr.values.astype(result_type(csr.values.dtype, precision), copy=False)
    csr = csr._replace(values=values.conj() if conjugates else values)
    if device is not None:
        return gpu.Multiplier(_settled(csr), device)
    from voxwave.ops.shared.sparse import cpu  # SciPy is slow to import

    return cpu.Multiplier(csr)


def described_product(x: Description, product: Product, shape: Shape, dtype: DType) -> Description:
    """Return the description of a product, which keeps only the names of a table's columns."""
    metadata = Metadata(stored_dtype=x.metadata.stored_dtype)
    if x.metadata.table:
        names = () if product.transposes_x else x.metadata.channel_names
        metadata = replace(metadata, channel_names=names, table=Columns())
    return replace(Description.bare(shape, dtype), metadata=metadata)


def is_same_vector(first: Shape, second: Shape) -> bool:
    """Only (n, 1) pairs with (n,)."""
    return first == second or (*first, 1) == second or first == (*second, 1)


def _settled(csr: Csr) -> Csr:
    """What is kept may next be used on another stream."""
    load_cupy().cuda.get_current_stream().synchronize()
    return csr

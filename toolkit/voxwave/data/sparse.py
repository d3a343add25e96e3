"""The library's container for a sparse matrix."""

import threading
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import Any, Self, TypeVar

from voxwave.core.blocks import Block, array_module, as_block, common_gpu, on_gpu
from voxwave.core.choices import DUPLICATES, ORDERS, check_choice
from voxwave.core.csr import (
    Coordinates,
    Csr,
    checked_coordinates,
    checked_csr,
    from_coordinates,
    from_dense,
)
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, gpu_can_hold, result_type
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.limits import require_memory
from voxwave.data.array import Array
from voxwave.data.duplicates import scatter, survivors

T = TypeVar("T")


class SparseMatrix:
    """A matrix in compressed sparse rows, on the host or on a GPU.

    Give the three arrays and the shape; or one SciPy or CuPy sparse matrix, or a dense array.
    ``base`` is 1 if both ``indptr`` and ``indices`` count from 1. The arrays are checked and
    copied, and must not be changed afterwards: what a product needs is worked out once, and kept.
    """

    def __init__(
        self, indptr: Any, indices: Any = None, values: Any = None, shape: Any = None, base: int = 0
    ) -> None:
        if base not in (0, 1):
            raise ParameterError(f"base must be 0 or 1, not {base!r}")
        if indices is None and values is None and shape is None and not base:
            self._hold(_from_matrix(indptr), 0)
        elif indices is None or values is None or shape is None:
            raise ParameterError("give indptr, indices, values and shape, or else one matrix")
        else:
            self._hold(_from_arrays(checked_csr, (indptr, indices, values), shape, base), int(base))

    @classmethod
    def _of(cls, entries: Csr | Coordinates, base: int = 0) -> Self:
        matrix = cls.__new__(cls)
        matrix._hold(entries, base)
        return matrix

    def _hold(self, entries: Csr | Coordinates, base: int) -> None:
        #: Their values have the type that they were stored in.
        self._entries = entries
        self._base = base
        self._derived: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    @property
    def _csr(self) -> Csr:
        """A file's entries are sorted into rows when those are first needed."""
        if isinstance(self._entries, Coordinates):
            with self._lock:
                if isinstance(self._entries, Coordinates):
                    self._entries = from_coordinates(*self._entries)
        return self._entries

    def _remembered(self, key: Hashable, make: Callable[[], T]) -> T:
        """What operations work out from the matrix is kept with it."""
        if key not in self._derived:
            with self._lock:
                if key not in self._derived:
                    self._derived[key] = make()
        found: T = self._derived[key]
        return found

    def _uploaded(self, cupy: Any, device: int) -> Csr:
        def upload() -> Csr:
            csr = self._csr
            values = csr.values if gpu_can_hold(csr.values.dtype) else self.values
            moved = csr._replace(values=values).moved(cupy.asarray)
            cupy.cuda.get_current_stream().synchronize()  # it may next be used on another
            return moved

        return self._remembered(("upload", device), upload)

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseMatrix._of, (self._entries, self._base)

    @property
    def shape(self) -> tuple[int, int]:
        return self._entries.shape

    @property
    def nnz(self) -> int:
        """This is the number of stored entries, with duplicates and explicit zeros."""
        return len(self._entries.values)

    @cached_property
    def dtype(self) -> DType:
        """Integers are converted by the type rule."""
        return result_type(self._entries.values.dtype)

    @cached_property
    def _description(self) -> Description:
        return replace(Description.bare(self.shape, self.dtype), entries=self.nnz)

    @property
    def base(self) -> int:
        return self._base

    @cached_property
    def indptr(self) -> Block:
        return _read_only(self._csr.offsets + 1 if self._base else self._csr.offsets)

    @cached_property
    def indices(self) -> Block:
        return _read_only(self._csr.columns + 1 if self._base else self._csr.columns)

    @cached_property
    def values(self) -> Block:
        return _read_only(self._csr.values.astype(self.dtype, copy=False))

    @cached_property
    def T(self) -> "SparseMatrix":
        """The transpose is built once, and then kept."""
        with common_gpu([self._csr.values]) or nullcontext():
            return SparseMatrix._of(self._csr.transposed(), self._base)

    def __matmul__(self, x: Any) -> Any:
        block = as_block(x.data if isinstance(x, Array) else x)
        # Operations lie above this layer, so it asks for the public function as a user would.
        spmv = import_module("voxwave").spmv
        return spmv(self, block.astype(result_type(block.dtype), copy=False))

    def to_dense(self, *, order: str = "C", duplicates: str = "sum") -> Block:
        """Return it dense, on its device. Entries in a cell add up, or with "last" overwrite."""
        check_choice("order", order, ORDERS)
        check_choice("duplicates", duplicates, DUPLICATES)
        if not on_gpu(self.values):
            require_memory(self.shape[0] * self.shape[1] * self.dtype.itemsize, "the dense matrix")
        with common_gpu([self._csr.values]) or nullcontext():
            dense = array_module(self.values).empty(self.shape, self.dtype, order)
            scatter(self._csr._replace(values=self.values), duplicates, range(self.shape[1]), dense)
        return dense

    def to_dense_backward(self, grad: Any, *, duplicates: str = "sum") -> Block:
        """Return the gradient of each stored value, in stored order, from that of ``to_dense``."""
        check_choice("duplicates", duplicates, DUPLICATES)
        grad = as_block(grad)
        if grad.shape != self.shape:
            raise ShapeError(f"grad has shape {grad.shape}, but the matrix has {self.shape}")
        with common_gpu([self._csr.values, grad]) or nullcontext():
            xp = array_module(grad if on_gpu(grad) else self._csr.values)
            csr = self._csr.moved(xp.asarray)
            if not self.nnz:
                return xp.empty(0, result_type(grad.dtype))
            result = xp.asarray(grad)[csr.entry_rows(), csr.columns].astype(result_type(grad.dtype))
            if duplicates == "last":
                result[~survivors(csr)] = 0
        return result

    def __repr__(self) -> str:
        return f"SparseMatrix({self.shape} {self.dtype}, nnz={self.nnz})"


def _read_only(array: Block) -> Block:
    if not on_gpu(array):
        array = array.view()
        array.flags.writeable = False
    return array


def _from_arrays(check: Callable[..., Csr], given: tuple[Any, ...], *rest: Any) -> Csr:
    """``check`` gets copies, all on one device."""
    arrays = list(map(as_block, given))
    with common_gpu(arrays) or nullcontext():
        xp = array_module(next(filter(on_gpu, arrays), arrays[0]))
        return check(*(xp.array(a, a.dtype.newbyteorder("=")) for a in arrays), *rest)


def _from_matrix(matrix: Any) -> Csr:
    if isinstance(matrix, SparseMatrix):
        return matrix._csr
    if not hasattr(matrix, "tocoo"):
        dense = as_block(getattr(matrix, "data", matrix) if hasattr(matrix, "axes") else matrix)
        return _from_arrays(from_dense, (dense,))
    if matrix.format == "csr":
        return _from_arrays(checked_csr, _compressed(matrix), matrix.shape, 0)
    if matrix.format == "csc":
        return _from_arrays(
            lambda *a: checked_csr(*a).transposed(), _compressed(matrix), matrix.shape[::-1], 0
        )
    coo = matrix.tocoo()
    return _from_arrays(checked_coordinates, (coo.row, coo.col, coo.data), coo.shape)


def _compressed(matrix: Any) -> tuple[Any, ...]:
    """SciPy may keep unused room after the entries."""
    return matrix.indptr, matrix.indices[: matrix.nnz], matrix.data[: matrix.nnz]


def as_sparse(matrix: Any) -> SparseMatrix:
    return matrix if isinstance(matrix, SparseMatrix) else SparseMatrix(matrix)

"""Compressed sparse rows: checking them, and making them from other forms. NumPy or CuPy."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.errors import DTypeError, FormatError, ShapeError
from voxwave.core.limits import require_memory


class Csr(NamedTuple):
    """Checked, and counted from 0. Columns may be in any order, and may repeat."""

    offsets: Block
    columns: Block
    values: Block
    shape: tuple[int, int]

    def moved(self, move: Callable[[Block], Block]) -> "Csr":
        """Return the matrix on another device."""
        return Csr(move(self.offsets), move(self.columns), move(self.values), self.shape)

    def entry_rows(self, entries: Block | None = None) -> Block:
        """Return the row of each of these entries, or of all."""
        xp = array_module(self.values)
        if entries is None and xp is np:
            rows = np.arange(self.shape[0], dtype=index_type(self.shape[0]))
            return np.repeat(rows, np.diff(self.offsets))
        entries = xp.arange(len(self.values)) if entries is None else entries
        rows = xp.searchsorted(self.offsets.astype(np.int64), entries, "right") - 1
        return rows.astype(index_type(self.shape[0]))

    def transposed(self) -> "Csr":
        """Return the transpose. Entries keep their order, so sums over them repeat exactly."""
        offsets, order = _grouped(self.columns, self.shape[1])
        rows = self.entry_rows(order) if on_gpu(order) else self.entry_rows()[order]
        return Csr(offsets, rows, self.values[order], self.shape[::-1])

    def part(self, rows: range, columns: range) -> "Csr":
        """Return these rows and columns. Either range may have a step."""
        spanned = self.rows(range(rows.start, rows[-1] + 1 if rows else rows.start))
        row, off_row = np.divmod(spanned.entry_rows(), rows.step)
        column, off_column = np.divmod(
            spanned.columns.astype(np.int64) - columns.start, columns.step
        )
        kept = (off_row == 0) & (off_column == 0) & (column >= 0) & (column < len(columns))
        return from_coordinates(
            row[kept], column[kept], spanned.values[kept], (len(rows), len(columns))
        )

    def rows(self, span: range) -> "Csr":
        offsets = self.offsets[span.start : span.stop + 1]
        kept = slice(int(offsets[0]), int(offsets[-1]))
        shape = (len(span), self.shape[1])
        return Csr(offsets - offsets[0], self.columns[kept], self.values[kept], shape)


class Coordinates(NamedTuple):
    """Checked entries in any order."""

    rows: Block
    columns: Block
    values: Block
    shape: tuple[int, int]


def index_type(largest: int) -> Any:
    return np.int32 if largest < 2**31 - 1 else np.int64


def checked_shape(shape: Any) -> tuple[int, int]:
    try:
        rows, columns = map(operator.index, shape)
    except (TypeError, ValueError):
        rows = columns = -1
    if not (0 <= rows < 2**62 and 0 <= columns < 2**62):
        raise ShapeError(f"a matrix's shape is two whole numbers, not {shape}")
    return rows, columns


def checked_csr(offsets: Block, columns: Block, values: Block, shape: Any, base: int) -> Csr:
    rows, width = shape = checked_shape(shape)
    _check_arrays(values, indptr=offsets, indices=columns)
    if len(offsets) != rows + 1:
        raise ShapeError(f"indptr has {len(offsets)} offsets, but {rows} rows need {rows + 1}")
    if len(columns) != len(values):
        raise ShapeError(f"there are {len(columns)} indices for {len(values)} values")
    first = int(offsets[0])
    last = int(offsets[-1])
    if first != base:
        hint = f"; if it counts from {first}, give --index-base {first} to spmv, solve or convert"
        remedy = hint if first in (0, 1) else ""
        raise FormatError(f"indptr starts at {first}, not at {base}{remedy}")
    if (falls := offsets[1:] < offsets[:-1]).any():
        raise FormatError(f"indptr falls after its offset {int(falls.argmax())}; it must not")
    if last - base != len(values):
        raise FormatError(f"indptr promises {last - base} entries, but there are {len(values)}")
    check_range(columns, width, base, "column")
    offsets = offsets.astype(index_type(len(values) + 1), copy=False)
    columns = columns.astype(index_type(width + 1), copy=False)
    if base:
        offsets = offsets - 1
        columns = columns - 1
    return Csr(offsets, columns, values, shape)


def _check_arrays(values: Block, **indices: Block) -> None:
    if values.dtype.kind not in "biufc":
        raise DTypeError(f"a matrix holds numbers, not {values.dtype}")
    for name, array in {"values": values, **indices}.items():
        if array.ndim != 1:
            raise ShapeError(f"{name} must have one axis, not shape {array.shape}")
        if array is not values and array.size and array.dtype.kind not in "iu":
            raise DTypeError(f"{name} must be integers, not {array.dtype}")


def check_range(indices: Block, length: int, base: int, name: str) -> None:
    if indices.size and not base <= int(indices.min()) <= int(indices.max()) < length + base:
        wrong = int(indices.min()) if int(indices.min()) < base else int(indices.max())
        raise FormatError(
            f"an entry lies in {name} {wrong}, but the matrix has {length} {name}s, "
            f"counted from {base}"
        )


def checked_coordinates(rows: Block, columns: Block, values: Block, shape: Any) -> Csr:
    shape = checked_shape(shape)
    _check_arrays(values, row=rows, col=columns)
    if not len(rows) == len(columns) == len(values):
        raise ShapeError(f"{len(rows)} rows and {len(columns)} columns for {len(values)} values")
    check_range(rows, shape[0], 0, "row")
    check_range(columns, shape[1], 0, "column")
    return from_coordinates(rows, columns, values, shape)


def from_coordinates(rows: Block, columns: Block, values: Block, shape: tuple[int, int]) -> Csr:
    """Build a matrix from indices that are in range. A row's entries keep their order."""
    columns = columns.astype(index_type(shape[1]), copy=False)
    offsets, order = _grouped(rows.astype(index_type(shape[0]), copy=False), shape[0])
    return Csr(offsets, columns[order], values[order], shape)


def from_dense(matrix: Block) -> Csr:
    if matrix.ndim != 2:
        raise ShapeError(f"a matrix has two axes, but this has shape {matrix.shape}")
    _check_arrays(matrix.reshape(-1)[:0])
    rows, columns = array_module(matrix).nonzero(matrix)
    return from_coordinates(rows, columns, matrix[rows, columns], matrix.shape)


def require_room_for_rows(count: int) -> None:
    """Refuse too many rows: even empty ones take memory, so a tiny file can ask for any amount."""
    require_memory(24 * count, f"a matrix of {count} rows")


def _grouped(keys: Block, count: int) -> tuple[Block, Any]:
    """Return where each key starts once they are sorted, and the stable order that sorts them."""
    xp = array_module(keys)
    offset_type = index_type(len(keys))
    require_room_for_rows(count)
    if xp is not np:
        order = xp.argsort(keys) if len(keys) else xp.arange(0)
        starts = xp.searchsorted(keys[order], xp.arange(count + 1, dtype=keys.dtype))
        return starts.astype(offset_type), order
    if (keys[1:] >= keys[:-1]).all():
        starts = np.searchsorted(keys, np.arange(count + 1, dtype=keys.dtype))
        return starts.astype(offset_type), slice(None)
    if len(keys) < 2**20:
        order = np.argsort(keys, kind="stable")
        return _grouped(keys[order], count)[0], order
    from scipy.sparse import csc_array  # slow to import

    # Turning a matrix with one entry a column into rows is a counting sort.
    entries = (np.empty(len(keys), np.int8), keys, np.arange(len(keys) + 1, dtype=offset_type))
    turned = csc_array(entries, (count, len(keys))).tocsr()
    return turned.indptr.astype(offset_type, copy=False), turned.indices

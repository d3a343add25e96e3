"""Writing Matrix Market and SciPy's NPZ: a sparse matrix as it is, or a dense result."""

from collections.abc import Callable
from typing import IO, Any

import numpy as np

from voxwave.core.csr import Csr
from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_memory
from voxwave.core.regions import Box, Shape, index_of
from voxwave.io.contract import Format
from voxwave.io.sink import Sink
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

_BATCH_LINES = 2**16


def write_market(file: IO[bytes], matrix: Csr) -> None:
    rows = matrix.entry_rows()
    columns = matrix.columns
    sizes = (*matrix.shape, len(rows))
    values = matrix.values
    _write_market(file, "coordinate", sizes, values, lambda at: [rows[at] + 1, columns[at] + 1])


def write_dense_market(file: IO[bytes], array: HostArray) -> None:
    _write_market(file, "array", (*array.shape, 1)[:2], array.ravel("F"), lambda _: [])


class DenseMatrixSink(Sink):
    """An array held in memory, since one format goes by columns and the other counts first."""

    def __init__(
        self, of: Format, description: Description, ranks: Shape, store: Callable[[Any], None]
    ) -> None:
        shape = description.shape
        dtype = description.dtype
        if dtype.kind not in "biufc" or len(shape) not in ranks:
            raise FormatError(
                f"{of.name.upper()} is written for matrices, not for {dtype} of shape {shape}; "
                "write an NPY file"
            )
        require_memory(2 * description.nbytes, f"writing it as {of.name.upper()}")
        self._array = np.empty(shape, dtype, "F")
        self._store = store

    def write(self, box: Box, data: HostArray) -> None:
        self._array[index_of(box)] = data

    def finish(self) -> None:
        self._store(self._array)


def _write_market(
    file: IO[bytes],
    layout: str,
    sizes: tuple[int, ...],
    values: Any,
    places: Callable[[slice], list[Any]],
) -> None:
    from voxwave.io.formats.text.formatting import joined_lines, number_cells

    field = {"c": "complex", "f": "real"}.get(values.dtype.kind, "integer")
    if values.dtype == np.uint64:
        field = "unsigned-integer"
    header = f"%%MatrixMarket matrix {layout} {field} general\n{' '.join(map(str, sizes))}\n"
    file.write(header.encode())

    def lines(start: int) -> Any:
        part = slice(start, start + _BATCH_LINES)
        numbers = [values[part].real, values[part].imag] if field == "complex" else [values[part]]
        return joined_lines([number_cells(column) for column in (*places(part), *numbers)], " ")

    starts = range(0, len(values), _BATCH_LINES)
    for first in range(0, len(starts), cores()):
        file.writelines(in_parallel(lines, starts[first : first + cores()]))

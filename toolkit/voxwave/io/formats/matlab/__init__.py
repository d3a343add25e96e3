"""MATLAB's files. Arrays keep the shape that they have in MATLAB."""

import struct
from typing import IO, Any

from voxwave.core.csr import Csr
from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.io.contract import Format, Reading, Source, Writing
from voxwave.io.formats.sparse.writer import DenseMatrixSink
from voxwave.io.sink import Sink

# MATLAB refuses a larger variable in a file before 7.3.
_MOST_BYTES = 2**31 - 2**10


def _starts_as_header(start: bytes) -> bool:
    """Whether it starts as MATLAB's header does, even if it ends before the version there."""
    titles = (b"MATLAB 5.0 MAT-file", b"MATLAB 7.3 MAT-file")
    return len(start) >= 3 and any(title.startswith(start[: len(title)]) for title in titles)


def _is_level_4(start: bytes) -> bool:
    """Such a file has no signature, but starts with a type, two lengths, a flag, and a name."""
    for order, machine in ("<", 0), (">", 1000):
        kind, rows, columns, is_complex, length = struct.unpack(f"{order}5i", start[:20].ljust(20))
        is_type = 0 <= kind - machine <= 52 and kind % 10 <= 2
        if is_type and min(rows, columns) >= 0 and is_complex in (0, 1) and 1 < length <= 64:
            name = start[20 : 20 + length]
            return name.endswith(b"\0") and name[:-1].decode("latin-1").isidentifier()
    return False


class _Matlab(Format):
    name = "mat"
    title = "a MATLAB file"
    extensions = (".mat",)
    compressions = ("zlib",)
    holds_sparse = True
    holds_series = True

    def recognises(self, start: bytes) -> bool:
        has_version = start[124:128] in (b"\0\1IM", b"\1\0MI", b"\0\2IM", b"\2\0MI")
        return has_version or _starts_as_header(start) or _is_level_4(start)

    def open(self, reading: Reading) -> Source:
        from voxwave.io.formats.matlab.reader import open_matlab

        return open_matlab(reading, self)

    def create(self, output: Writing, description: Description) -> Sink:
        _require_fit(description.nbytes)
        file = output.destination.file
        compress = output.options.compress
        ranks = (len(description.shape),)
        return DenseMatrixSink(self, description, ranks, lambda x: _save(file, x, compress))

    def write_sparse(self, file: IO[bytes], matrix: Csr, compress: str) -> None:
        from scipy.sparse import csr_array

        _require_fit(12 * len(matrix.values) + 4 * max(matrix.shape))
        # MATLAB's sparse matrices are of doubles, or logical.
        kind = {"c": complex, "b": bool}.get(matrix.values.dtype.kind, float)
        arrays = matrix.values.astype(kind), matrix.columns, matrix.offsets
        stored = csr_array(arrays, matrix.shape).tocsc()
        stored.sum_duplicates()
        _save(file, stored, compress)

    def several_arrays(self, path: str) -> list[str]:
        from voxwave.io.formats.matlab.reader import several_variables

        return several_variables(path)

    def least_bytes(self, description: Description) -> int:
        return 0


def _require_fit(size: int) -> None:
    if size > _MOST_BYTES:
        raise FormatError("a MATLAB file holds under 2 GiB; write .h5, which MATLAB's h5read opens")


def _save(file: IO[bytes], values: Any, compress: str) -> None:
    from scipy.io import savemat

    if values.dtype.char in "gG":
        raise FormatError("MATLAB has no long doubles; give --dtype float64")
    values = values.astype("f4") if values.dtype.char == "e" else values
    savemat(file, {"data": values}, do_compression=compress != "none", oned_as="column")
    file.seek(0)
    file.write(b"MATLAB 5.0 MAT-file, written by voxwave".ljust(116))  # in place of a date


MAT = _Matlab()

"""The formats of sparse matrices: Matrix Market, and NPZ, which may hold plain arrays instead."""

import zipfile
from typing import IO

from voxwave.core.csr import Csr, from_dense
from voxwave.core.description import Description
from voxwave.io.contract import Format, Reading, Source, Writing
from voxwave.io.formats.npy import NpzSource
from voxwave.io.formats.sparse.archives import read_archive, write_archive
from voxwave.io.formats.sparse.market_signature import GZIP, is_matrix_market
from voxwave.io.formats.sparse.source import SparseSource
from voxwave.io.formats.sparse.writer import DenseMatrixSink, write_dense_market, write_market
from voxwave.io.sink import Sink

_SPARSE_PARTS = {"format", "shape", "_is_array", "data"}
_SPARSE_PARTS |= {"indices", "indptr", "row", "col", "coords", "offsets"}


class _Matrices(Format):
    holds_sparse = True

    def least_bytes(self, description: Description) -> int:
        return 0


class _MatrixMarket(_Matrices):
    name = "mtx"
    title = "a Matrix Market file"
    extensions = (".mtx",)
    is_text = True

    def recognises(self, start: bytes) -> bool:
        return start.startswith(GZIP) or is_matrix_market(start)

    def open(self, reading: Reading) -> Source:
        from voxwave.io.formats.sparse.market import read_market

        with reading.file as file:
            return SparseSource(self, read_market(file), 0, reading.options.duplicates)

    def create(self, output: Writing, description: Description) -> Sink:
        file = output.destination.file
        return DenseMatrixSink(self, description, (1, 2), lambda x: write_dense_market(file, x))

    def write_sparse(self, file: IO[bytes], matrix: Csr, compress: str) -> None:
        write_market(file, matrix)

    def stand_in(self, result: Description, is_piped: bool) -> str | None:
        return None if len(result.shape) in (1, 2) else "array"


class _Archive(_Matrices):
    name = "npz"
    title = "an NPZ archive"
    extensions = (".npz",)
    compressions = ("zlib",)
    is_written_back = False

    def recognises(self, start: bytes) -> bool:
        return start.startswith((b"PK\3\4", b"PK\5\6"))

    def open(self, reading: Reading) -> Source:
        file = reading.file
        options = reading.options
        if options.select is None and (csr := read_archive(file, options.index_base)):
            with file:
                return SparseSource(self, csr, options.index_base, options.duplicates)
        return NpzSource(file, self, options.select)

    def create(self, output: Writing, description: Description) -> Sink:
        return DenseMatrixSink(
            self, description, (2,), lambda x: output.write_sparse(from_dense(x))
        )

    def write_sparse(self, file: IO[bytes], matrix: Csr, compress: str) -> None:
        write_archive(file, matrix, compress != "none")

    def several_arrays(self, path: str) -> list[str]:
        with zipfile.ZipFile(path) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
        if {"data", "shape", "format"} <= set(names) or {"data", "indices", "indptr"} <= set(names):
            names = ["a sparse matrix", *(name for name in names if name not in _SPARSE_PARTS)]
        return names if len(names) > 1 else []

    def stand_in(self, result: Description, is_piped: bool) -> str | None:
        return "array"


MTX = _MatrixMarket()
NPZ = _Archive()

"""A sparse matrix as a source: whole as a matrix, or by region as the dense array that it means."""

from dataclasses import replace

from voxwave.core.csr import Coordinates, Csr
from voxwave.core.description import Description
from voxwave.core.inputs import HostArray
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Box
from voxwave.data.duplicates import scatter, without_duplicates
from voxwave.data.sparse import SparseMatrix
from voxwave.io.contract import Format, Source


class SparseSource(Source):
    def __init__(
        self, found: Format, entries: Csr | Coordinates, base: int, duplicates: str
    ) -> None:
        matrix = SparseMatrix._of(entries, base)
        # Wherever a matrix goes, its duplicates are summed, so only "last" has to act now.
        if duplicates != "sum":
            matrix = SparseMatrix._of(without_duplicates(matrix._csr, duplicates), base)
        self.matrix: SparseMatrix = matrix
        stored = Metadata(stored_dtype=entries.values.dtype)
        self.format = found
        self.description = replace(Description.bare(matrix.shape, matrix.dtype), metadata=stored)
        self.grain = (1, max(matrix.shape[1], 1))

    def read(self, box: Box, out: HostArray) -> None:
        part = self.matrix._csr.rows(box[0])
        scatter(part._replace(values=part.values.astype(out.dtype, copy=False)), "sum", box[1], out)

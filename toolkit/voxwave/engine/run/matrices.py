"""A sparse input: its stored values alone take the route where they can, or else it is dense."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voxwave.core.binding import bind_chain
from voxwave.core.chain import Chain
from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HeldArray, Input
from voxwave.core.limits import LARGEST_DENSE_MATRIX
from voxwave.core.regions import format_shape
from voxwave.core.step import Step
from voxwave.core.units import format_bytes
from voxwave.data.duplicates import without_duplicates
from voxwave.engine.run.merging import Gathered
from voxwave.io.contract import Format
from voxwave.io.writing import Output


def stays_sparse(source: Input, chain: Chain, chosen: Format) -> bool:
    return bool(source.matrix) and chosen.holds_sparse and all(s.keeps_zeros for s in chain.steps)


def of_stored_values(source: Input, steps: Sequence[Step], result: Description) -> Chain:
    csr = source.matrix._csr
    if result.dtype.kind not in "fc":  # a sum is rounded and clipped, not its terms
        # Long doubles hold each integer exactly, and their sums too.
        values = csr.values if csr.values.dtype.kind in "fc" else csr.values.astype(np.longdouble)
        csr = without_duplicates(csr._replace(values=values), "sum")
    bare = Description.bare(csr.values.shape, csr.values.dtype)
    stored = HeldArray(csr.values, replace(bare, metadata=source.description.metadata))
    stored.matrix = csr
    chain = bind_chain(steps, stored, lambda _: stored)
    chain.on_host = True
    return chain


class MatrixSink(Gathered):
    """For a chain ``of_stored_values``."""

    def __init__(self, output: Output, chain: Chain) -> None:
        super().__init__(chain.description)
        self._output = output
        self._matrix = chain.sources[0].matrix
        self.values = np.empty(chain.description.shape, chain.description.dtype)

    def finish(self) -> None:
        self._output.write_sparse(self._matrix._replace(values=self.values))


def require_dense_fit(matrix: Description) -> None:
    """Refuse a small file that stands for an array which would fill any disk."""
    if matrix.nbytes > LARGEST_DENSE_MATRIX:
        raise FormatError(
            f"as a dense array this {format_shape(matrix.shape)} matrix takes "
            f"{format_bytes(matrix.nbytes)}, over the limit of "
            f"{format_bytes(LARGEST_DENSE_MATRIX)}; write .npz or .mtx, or take a part with --slice"
        )

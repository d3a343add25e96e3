"""The eigen step: a table of eigenvalues, and their vectors as a side result."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from voxwave.core.axes import UNLABELLED
from voxwave.core.blocks import Block, on_gpu
from voxwave.core.chain import Node
from voxwave.core.choices import SPECTRUM_ENDS
from voxwave.core.columns import Columns
from voxwave.core.description import Description
from voxwave.core.dtypes import result_type
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.inputs import HeldArray
from voxwave.core.metadata import Metadata
from voxwave.core.passes import Composite, Passes
from voxwave.core.regions import Box, Selection, format_shape, whole
from voxwave.core.step import BoundStep, Findings, Reduction, Report, Tally
from voxwave.core.units import counted
from voxwave.data.sparse import as_sparse
from voxwave.ops.eigen.search import Pairs, Search
from voxwave.ops.shared.options import Precision, Real, StepWithOptions, one_of
from voxwave.ops.shared.sparse.options import Count, Sizes
from voxwave.ops.shared.sparse.product import NANOSECONDS_AN_ENTRY

_USUAL_COUNT = 6
# A smaller matrix is factorised on the host, or done before a GPU has started.
_FEWEST_GPU_ROWS = 20_000


@dataclass(frozen=True, kw_only=True)
class Eigen(StepWithOptions):
    count: Count | None
    which: Annotated[str, one_of(SPECTRUM_ENDS)] | None
    near: Real | None
    #: The name of the side result, if it is wanted.
    vectors: Hashable | None
    axes: str | None
    shape: Sizes | None
    precision: Precision | None
    takes_matrix = True

    def check(self) -> None:
        if self.near is not None and self.which:
            raise ParameterError("give --which or --near, not both")
        if self.near is not None and not math.isfinite(self.near):
            raise ParameterError(f"--near must be finite, not {self.near}")
        if self.axes is not None and not (
            isinstance(self.axes, str) and len(self.axes) == len(self.shape or ())
        ):
            raise ParameterError(
                "--axes has a letter for each length of --shape, as in --axes yx --shape 64,64"
            )

    @property
    def gives_rows(self) -> bool:
        return True

    @property
    def first_column(self) -> str | None:
        return "never"

    @property
    def side_results(self) -> Sequence[Hashable]:
        return () if self.vectors is None else (self.vectors,)

    def bind(self, source: Description, *others: Description) -> BoundStep:
        if len(source.shape) != 2 or source.shape[0] != source.shape[1] or not source.size:
            raise ShapeError(
                f"eigenvalues need a square matrix, but this is {format_shape(source.shape)}"
            )
        length = source.shape[0]
        count = self.count or min(_USUAL_COUNT, length)
        if count > length:
            raise ShapeError(f"the matrix has {counted(length, 'eigenvalue')}; lower --count")
        if self.shape and math.prod(self.shape) != length:
            raise ShapeError(
                f"a vector has {length} values, which do not fill --shape "
                f"{format_shape(self.shape)}"
            )
        return BoundEigen(self, source, count)


class BoundEigen(Composite):
    picture = "eigenvalues"
    obeys_memory_limit = False

    def __init__(self, step: Eigen, source: Description, count: int) -> None:
        self._step = step
        self._finding = _Find(step, source, count)
        names = Metadata(channel_names=("value", "residual"), table=Columns())
        self.output = Description.labelled((count, 2), np.dtype(np.float64), "TC", metadata=names)
        dtype = result_type(source.dtype, step.precision)
        vectors = Description.bare((source.shape[0], count), dtype)
        if step.shape:
            vectors = Description.bare((count, *step.shape), dtype)
            vectors = vectors.relabelled(step.axes and UNLABELLED + step.axes, None)
        self.side_results = dict.fromkeys(step.side_results, vectors)

    def cost(self) -> float:
        return self._finding.cost() / self.output.size

    def prepare(self, passes: Passes) -> Node:
        # A sparse matrix comes as it is, so this array shows which device the pass is on.
        marker = HeldArray(np.zeros(1))
        pairs: Pairs = passes.reduce(self._finding, *passes.inputs, marker)
        for name, described in self.side_results.items():
            vectors = _with_positive_peaks(pairs.vectors)
            vectors = vectors.T.reshape(described.shape) if self._step.shape else vectors
            passes.give(name, HeldArray(np.ascontiguousarray(vectors, described.dtype), described))
        return HeldArray(np.stack([pairs.values, pairs.residuals], axis=1), self.output)


class _Find(Reduction[tuple[Pairs, Report]]):
    """The one block of this pass does all the work, and its result is the ``Pairs``."""

    obeys_memory_limit = False

    def __init__(self, step: Eigen, source: Description, count: int) -> None:
        self._step = step
        self._source = source
        self._count = count
        self.output = Description.bare((1,), np.dtype(np.float64))
        self.on_host = step.near is not None

    def needs(self, region: Box, which: int = 0) -> Selection | None:
        return None

    def share_of_input(self, share: Box) -> Box:
        return whole(self._source.shape)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        itemsize = result_type(self._source.dtype, "float64").itemsize
        return self._source.shape[0] * (5 * self._count + 40) * itemsize

    def cost(self) -> float:
        length = self._source.shape[0]
        if self.on_host or length < _FEWEST_GPU_ROWS:
            return 0.0
        entries = self._source.entries or self._source.size
        return 2 * math.sqrt(length) * (entries + 40 * length) * NANOSECONDS_AN_ENTRY

    def apply(
        self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None
    ) -> tuple[Pairs, Report]:
        step = self._step
        matrix, marker = blocks
        device = marker.device.id if on_gpu(marker) and not self.on_host else None
        search = Search(as_sparse(matrix), device, self._count, step.which or "largest", step.near)
        with np.errstate(all="ignore"):
            pairs = search.run()
        worst = float(pairs.residuals.max())
        fields = {
            "iterations": search.products,
            "eigenvalue": float(pairs.values[0]),
            "residual": worst,
        }
        summary = f"{counted(self._count, 'eigenvalue')}, with residuals up to {worst:.2g}"
        return pairs, Report(fields, tuple(search.notes), (summary,))

    def merge(
        self, first: tuple[Pairs, Report], second: tuple[Pairs, Report]
    ) -> tuple[Pairs, Report]:
        raise NotImplementedError("there is only one block")

    def finish(self, total: tuple[Pairs, Report] | None, part: Box, findings: Findings) -> Pairs:
        assert total
        pairs, findings.report = total
        return pairs


def _with_positive_peaks(vectors: Any) -> Any:
    """Fix the sign or the phase of each column, which is free, by its first large value."""
    sizes = abs(vectors)
    rows = (sizes > 0.99 * sizes.max(axis=0)).argmax(axis=0)
    peaks = vectors[rows, np.arange(len(rows))]
    return vectors * (abs(peaks) / peaks)

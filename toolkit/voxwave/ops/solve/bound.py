"""solve, fitted to its inputs: columns that are held whole, or the images of a stack."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxwave.core.axes import AxisKey
from voxwave.core.blocks import Block, array_module, on_gpu, to_host
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, gpu_can_hold
from voxwave.core.errors import ConvergenceError, ShapeError
from voxwave.core.regions import Box, Selection, Shape, selection_of, size_of, whole
from voxwave.core.step import BoundStep, Counts, Report, Tally
from voxwave.core.units import counted
from voxwave.data.sparse import SparseMatrix
from voxwave.ops.shared.sparse.images import OverImages
from voxwave.ops.shared.sparse.product import (
    NANOSECONDS_AN_ENTRY,
    Product,
    described_product,
    is_same_vector,
)
from voxwave.ops.solve.cpu import CpuSpace
from voxwave.ops.solve.general import RESTART
from voxwave.ops.solve.gpu import GpuSpace
from voxwave.ops.solve.solver import Outcome, Request, Solver, looser
from voxwave.ops.solve.space import MOST_COLUMNS
from voxwave.ops.solve.system import System

# The vectors that any method but GMRES holds at most.
_VECTORS = 10
# Smaller systems are factorised on the host, or solved before a GPU has started.
_FEWEST_GPU_UNKNOWNS = 5000


@dataclass(frozen=True)
class Task:
    """What both forms of the step do with right-hand sides that stand in columns."""

    request: Request
    damp: float
    matrix: Description
    #: The type that is computed in, and that of the result.
    working: DType
    dtype: DType
    #: Whether the tolerance must still hold once x is rounded to the result's type.
    holds_when_rounded: bool
    #: The type that a later step rounds x to, if any.
    stored: DType | None

    def scratch_bytes(self, columns: int) -> int:
        """This counts a copy of b, of the start and of x, and the vectors of one panel."""
        vectors = _VECTORS + (RESTART if self.request.method == "gmres" else 0)
        length = sum(self.matrix.shape) if self.damp else max(self.matrix.shape)
        return length * (3 * columns + vectors * min(columns, MOST_COLUMNS)) * self.working.itemsize

    def nanoseconds(self) -> float:
        """Return the rough time for one right-hand side, as far as a GPU could save it."""
        request = self.request
        unknowns = self.matrix.shape[1]
        is_small = unknowns < _FEWEST_GPU_UNKNOWNS and request.tolerance is not None
        rounds = request.iterations or math.sqrt(unknowns)
        if request.method == "direct" or (request.method == "auto" and is_small):
            rounds = 2
        return rounds * ((self.matrix.entries or 0) + 6 * unknowns) * NANOSECONDS_AN_ENTRY

    def solve(self, A: SparseMatrix, b: Block, start: Block | None, tally: Tally) -> Block:
        xp = array_module(b)
        if not b.size or not A.shape[1]:
            return xp.zeros((A.shape[1], b.shape[1]), self.dtype)
        panels = []
        reports = []
        with np.errstate(all="ignore"):
            for first in range(0, b.shape[1], MOST_COLUMNS):
                span = slice(first, first + MOST_COLUMNS)
                given = (
                    None if one is None else xp.ascontiguousarray(one[:, span], self.working)
                    for one in (b, start)
                )
                x, report = self._solve_panel(A, *given)
                panels.append(x)
                reports.append(report)
        tally.findings.report = max(reports, key=lambda report: report.rank)
        return panels[0] if len(panels) == 1 else xp.concatenate(panels, axis=1)

    def _solve_panel(self, A: SparseMatrix, b: Block, start: Block | None) -> tuple[Block, Report]:
        width = b.shape[1]
        space = GpuSpace(width, b.dtype, b.device.id) if on_gpu(b) else CpuSpace(width, b.dtype)
        solver = Solver(System(A, space, self.damp), self.request, b, start)
        outcome = solver.solve()
        x = outcome.x.astype(self.dtype, copy=False)
        stored = self.stored or self.dtype
        if stored == self.dtype == self.working:
            return x, _report(outcome, "")
        written = x if stored == self.dtype else space.put(_rounded(to_host(x), stored))
        rounded = replace(outcome, misfit=solver.misfit_of(written.astype(self.working), outcome))
        tolerance = self.request.tolerance or 0.0
        if rounded.error <= tolerance:
            return x, _report(rounded, "")
        is_spoilt = stored == self.dtype and tolerance and not rounded.error < 0.1
        if self.holds_when_rounded or is_spoilt:
            wider = "--precision float64" if stored == self.dtype else "a wider --dtype"
            looser_one = f", or --tolerance {looser(rounded.error)}" if rounded.error < 0.1 else ""
            raise ConvergenceError(
                f"rounding x to {stored} leaves a residual of {rounded.error:.2g}; "
                f"give {wider}{looser_one}"
            )
        before = outcome.misfit.residuals.max()
        return x, _report(rounded, f" ({before:.2g} before rounding to {stored})")


def _rounded(x: Block, dtype: DType) -> Block:
    """Return what ``--dtype`` makes of x, but leave it to that step to refuse complex values."""
    if x.dtype.kind == "c" and dtype.kind != "c":
        return x
    if dtype.kind in "iu":
        return np.rint(x).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return x.astype(dtype)


def _report(outcome: Outcome, remark: str) -> Report:
    watch = outcome.watch
    residual = float(outcome.misfit.residuals.max())
    is_direct = outcome.way.method == "direct"
    how = "factors" if is_direct else f"{counted(watch.rounds, 'iteration')} of {watch.method}"
    if outcome.way.method == "lsmr" and outcome.way.is_weighted:
        how += ", so x may not be the shortest of those that fit"
    name = "least-squares residual" if outcome.is_least_squares else "residual"
    fields = {
        "iterations": 0 if is_direct else watch.rounds,
        "residual": residual,
        "residuals": watch.history,
    }
    details = (*outcome.failures, f"method: {watch.method} ({outcome.way.reason})")
    return Report(fields, details, (f"{name} {residual:.2g}{remark}, by {how}",), True, residual)


class SolveColumns(BoundStep):
    picture = "product"
    obeys_memory_limit = False

    def __init__(self, task: Task, source: Description, start: Description | None) -> None:
        rows, columns = task.matrix.shape
        if len(source.shape) not in (1, 2) or source.shape[0] != rows:
            raise ShapeError(
                f"the matrix is {rows}x{columns}, so b needs {rows} rows, but it has shape "
                f"{source.shape}{_axes_remedy(source.shape, rows)}"
            )
        shape = (columns, *source.shape[1:])
        if start and not is_same_vector(start.shape, shape):
            raise ShapeError(f"--start has shape {start.shape}, but the solution has {shape}")
        self._task = task
        self._source = source
        self.output = described_product(source, Product(), shape, task.dtype)
        self.on_host = not all(gpu_can_hold(d.dtype) for d in (source, task.matrix, start) if d)

    def can_cut(self, axis: int) -> bool:
        return False

    def needs(self, region: Box, which: int = 0) -> Selection | None:
        return None if which else selection_of(whole(self._source.shape))

    def share_of_input(self, share: Box) -> Box:
        is_first = all(span and not span[0] for span in share)
        return tuple(span if is_first else span[:0] for span in whole(self._source.shape))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return self._task.scratch_bytes(math.prod(self.output.shape[1:]))

    def cost(self) -> float:
        return self._task.nanoseconds() / max(self.output.shape[0], 1)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        b, A, *others = blocks
        width = math.prod(self.output.shape[1:])
        start = others[0].reshape(A.shape[1], width) if others else None
        x = self._task.solve(A, b.reshape(len(b), width), start, tally)
        return x.reshape(self.output.shape)

    def warnings(self, counts: Counts) -> dict[str, str]:
        table = self._source.metadata.table
        return table.dropped_text("the rows are not kept") if table else {}


def _axes_remedy(shape: Shape, rows: int) -> str:
    """Return the hint for a b whose last axes hold one right-hand side."""
    for first in range(len(shape)):
        if math.prod(shape[first:]) == rows:
            axes = ",".join(map(str, range(first, len(shape))))
            return f"; --axes {axes} takes those axes as one vector"
    return ""


class SolveImages(OverImages):
    picture = "solution"

    def __init__(
        self,
        task: Task,
        source: Description,
        start: Description | None,
        axes: tuple[AxisKey, ...],
        shape: Shape,
    ) -> None:
        super().__init__(source, axes, shape, task.matrix.shape[::-1], task.dtype)
        if start:
            self.take_like_result(start, "--start")
        self._task = task
        self.on_host = not all(gpu_can_hold(d.dtype) for d in (source, task.matrix, start) if d)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return self._task.scratch_bytes(size_of(region) // max(math.prod(self.result_shape), 1))

    def cost(self) -> float:
        return self._task.nanoseconds() / max(math.prod(self.result_shape), 1)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        images, A, *others = blocks
        dtype = self._task.working
        start = self.result_as_columns(others[0], region, dtype) if others else None
        x = self._task.solve(A, self.as_columns(images, dtype), start, tally)
        return self.as_images(x, region)

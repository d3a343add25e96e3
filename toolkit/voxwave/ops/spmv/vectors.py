"""spmv on a vector or on columns: the main input is x, and the matrix and y are needed whole."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from voxwave.core.blocks import Block, array_module
from voxwave.core.broadcasting import require_same_grid
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold
from voxwave.core.missing import count_not_finite
from voxwave.core.regions import Box, Selection, selection_of, size_of, whole
from voxwave.core.step import NOT_FINITE, BoundStep, Counts, Launcher, Report, Step, Tally
from voxwave.ops.shared.sparse.product import NANOSECONDS_AN_ENTRY, Product, described_product
from voxwave.ops.spmv.iteration import Iteration, Progress

# Uploading an entry takes as long as this many products on a core.
_UPLOAD_PRODUCTS = 4
# Up to this relative residual, a Rayleigh quotient is called an eigenvalue.
_SMALL_RESIDUAL = 1e-3


@dataclass(frozen=True)
class Multiply(Step):
    product: Product
    iteration: Iteration

    def bind(self, source: Description, *others: Description) -> "BoundMultiply":
        A = others[0]
        y = others[1] if len(others) > 1 else None
        shape = self.product.result_shape(A, source.shape, y.shape if y else None)
        self.iteration.check(self.product.shape(A), shape)
        dtype = self.product.result_dtype(A, source.dtype, y.dtype if y else None)
        if y and y.shape == source.shape and not self.product.transposes_x:
            require_same_grid(source, y, range(len(y.shape)), "y")
        table = source.metadata.table
        known_warnings = table.dropped_text("the rows are not kept") if table else {}
        output = described_product(source, self.product, shape, dtype)
        bound = BoundMultiply(source, A, output, self.product, self.iteration, known_warnings)
        bound.on_host = not all(gpu_can_hold(one.dtype) for one in (source, *others))
        return bound


@dataclass(eq=False)
class BoundMultiply(BoundStep):
    source: Description
    matrix: Description
    output: Description
    product: Product
    iteration: Iteration
    known_warnings: dict[str, str]
    picture = "product"
    obeys_memory_limit = False
    counts_not_finite = True

    def can_cut(self, axis: int) -> bool:
        return False

    def needs(self, region: Box, which: int = 0) -> Selection | None:
        return None if which else selection_of(whole(self.source.shape))

    def share_of_input(self, share: Box) -> Box:
        is_first = all(span and not span[0] for span in share)
        return tuple(span if is_first else span[:0] for span in whole(self.source.shape))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        copies = 0 if self.iteration.is_single else 3
        return (self.source.size + copies * size_of(region)) * self.output.dtype.itemsize

    def cost(self) -> float:
        products = self.iteration.limit * math.prod(self.output.shape[1:])
        work = (self.matrix.entries or 0) + self.output.shape[0]
        nanoseconds = max(products - _UPLOAD_PRODUCTS, 0) * work * NANOSECONDS_AN_ENTRY
        return nanoseconds / max(self.output.size, 1)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        x, A, *added = blocks
        shape = self.output.shape
        dtype = self.output.dtype
        product = self.product
        xp = array_module(x)
        y = xp.ascontiguousarray(added[0], dtype).reshape(shape) if added else None
        result = xp.empty(shape, dtype) if out is None else out
        x = product.operand(x, dtype)
        if self.iteration.is_single:
            product.apply(A, x, y, result)
        else:
            progress = self.iteration.run(lambda x, to: product.apply(A, x, y, to), x, result)
            tally.findings.report = _report(progress)
        if tally.is_thorough and all(span and not span[0] for span in tally.share):
            tally.add("spoiled", count_not_finite(result))
        return result

    def launcher(self, inputs: Sequence[Description], device: int) -> Launcher | None:
        product = self.product
        shape = self.output.shape
        dtype = self.output.dtype
        source, _, *added = inputs
        is_converted = any(one.dtype != dtype for one in (source, *added))
        if is_converted or product.transposes_x or not self.iteration.is_single:
            return None

        def launch(x: Block, A: Block, *rest: Block) -> None:
            product.on(A, device, shape, dtype)(x, rest[0] if added else None, rest[-1])

        return launch

    def may_be_spoiled(self, result: Block) -> bool:
        return count_not_finite(result) > 0

    def warnings(self, counts: Counts) -> dict[str, str]:
        samples = counts[NOT_FINITE]
        results = counts["spoiled"]
        if not results:
            return self.known_warnings
        causes = "the matrix or y holds such values, or a sum overflowed"
        message = f"{results} results are NaN or Inf: {causes}"
        if samples:
            message = (
                f"{samples} of the input's samples held NaN or Inf, and so do {results} results; "
                "interp --nan fill or smooth --nan fill fills them in"
            )
        elif self.iteration.limit > 1 and not self.iteration.normalizes:
            message += "; --normalize prevents that"
        return self.known_warnings | {NOT_FINITE: message}

    def report(self, device: int | None) -> Report:
        return _report(Progress(self.iteration.limit))


def _report(progress: Progress) -> Report:
    count = progress.iterations
    value = progress.quotient
    if value is None:
        return Report({"iterations": count}, (), (f"{count} iterations",) if count > 1 else ())
    # JSON has neither complex numbers nor NaN.
    field = [value.real, value.imag] if isinstance(value, complex) else value
    is_settled = progress.residual <= _SMALL_RESIDUAL
    fields = {
        "iterations": count,
        "eigenvalue": field if is_settled else None,
        "residuals": progress.residuals,
    }
    found = f"eigenvalue {value:.12g}" if is_settled else f"not converged: quotient {value:.6g}"
    summary = f"{found}, after {count} iterations, with a residual of {progress.residual:.2g}"
    return Report(fields, (), (summary,), is_result=True)

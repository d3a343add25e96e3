"""spmv as the engine runs it: one matrix, and a vector from each input."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.columns import Columns
from voxwave.core.description import Description, Metadata
from voxwave.core.job import Job, Outcome
from voxwave.core.regions import whole
from voxwave.core.step import BoundStep, Report, Step, Tally, bind_chain
from voxwave.cuda.runtime import load_cupy
from voxwave.ops.missing import count_not_finite
from voxwave.ops.sparse.iteration import Iteration, Progress
from voxwave.ops.sparse.product import Product

_NANOSECONDS_AN_ENTRY = 1.5
# Uploading an entry takes as long as this many products on a core.
_UPLOAD_PRODUCTS = 4


@dataclass(frozen=True)
class ProductJob(Job):
    product: Product
    iteration: Iteration
    y: Any
    uses_ones: bool
    #: For ``--dtype``.
    conversions: tuple[Step, ...]

    def own_input(self) -> Block | None:
        product = self.product
        return np.ones(product.shape[1], product.matrix.dtype) if self.uses_ones else None

    def describe(self, source: Description) -> Description:
        result, chain = self._bind(source)
        result = chain[-1].output if chain else result
        names = () if self.product.transposes_x else source.metadata.channel_names
        is_table = source.metadata.table is not None
        return (
            replace(result, metadata=Metadata(channel_names=names, table=Columns()))
            if is_table
            else result
        )

    def core_seconds(self, source: Description) -> float:
        products = self.iteration.limit * math.prod(self.describe(source).shape[1:])
        work = self.product.matrix.nnz + self.product.shape[0]
        return max(products - _UPLOAD_PRODUCTS, 0) * work * _NANOSECONDS_AN_ENTRY / 1e9

    def upload(self) -> None:
        self.product.uploaded(load_cupy().cuda.runtime.getDevice())

    def run(self, data: Block) -> Outcome:
        xp, (described, chain) = (
            array_module(data),
            self._bind(Description.bare(data.shape, data.dtype)),
        )
        shape, dtype = described.shape, described.dtype
        y = (
            None
            if self.y is None
            else xp.asarray(np.ascontiguousarray(self.y, dtype)).reshape(shape)
        )
        result = xp.empty(shape, dtype)
        progress = self.iteration.run(self.product, self.product.operand(data, dtype), y, result)
        warnings = [progress.warning] if progress.warning else []
        if count := count_not_finite(result):
            warnings.append(
                f"{count} results are NaN or Inf: an input holds such values, or a sum overflowed"
                + "; --normalize prevents that"
                * (self.iteration.limit > 1 and not self.iteration.normalizes)
            )
        for step in chain if result.size else ():
            tally = Tally(whole(shape), Counter())
            result = step.apply(result, tally.share, tally, None)
            warnings += step.warnings(tally.counts).values()
        return Outcome(result, _report(progress), warnings)

    def _bind(self, source: Description) -> tuple[Description, list[BoundStep]]:
        y = self.y
        shape = self.product.result_shape(source.shape, None if y is None else y.shape)
        self.iteration.check(self.product, shape)
        dtype = self.product.result_dtype(source.dtype, None if y is None else y.dtype)
        result = replace(
            Description.bare(shape, dtype), metadata=Metadata(stored_dtype=source.dtype)
        )
        return result, bind_chain(self.conversions, result)


def _report(progress: Progress) -> Report:
    count, value = progress.iterations, progress.eigenvalue
    if value is None:
        return Report({"iterations": count}, (), (f"{count} iterations",) * (count > 1))
    # JSON has neither complex numbers nor NaN.
    field = [value.real, value.imag] if isinstance(value, complex) else value
    fields = {"iterations": count, "eigenvalue": field if np.isfinite(value) else None}
    return Report(fields, (), (f"eigenvalue {value:.12g}, after {count} iterations",))

"""What follows a filter: rounding sums that were kept wide, and fitting the ends."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.dtypes import DType
from voxwave.core.evaluation import gather
from voxwave.core.regions import Box, Selection, selection_of, shape_of, size_of, spliced
from voxwave.core.step import BoundStep, Counts, Tally
from voxwave.ops.shared.separable.bound import BoundFilter


class Finished(BoundStep):
    """It narrows a filter's result to its own type, and replaces the ends."""

    counts_not_finite = True

    def __init__(
        self, inner: BoundFilter, dtype: DType, axis: int, ends: tuple[Any, Any] | None
    ) -> None:
        """``ends`` has the matrices from a window to its polynomial, and on to its results."""
        self._inner = inner
        self._axis = axis
        self._fitting: Any = ends[0] if ends else None
        self._values: Any = ends[1] if ends else ()
        self.output = replace(inner.output, dtype=dtype)
        self._is_narrowed = dtype != inner.output.dtype

    @property
    def keeps_units(self) -> bool:
        return self._inner.keeps_units

    @property
    def is_signed(self) -> bool:
        return self._inner.is_signed

    def may_be_spoiled(self, result: Block) -> bool:
        return self._inner.may_be_spoiled(result)

    def needs(self, region: Box, which: int = 0) -> Selection:
        if self._fitting is None:
            return self._inner.needs(region)
        return selection_of(spliced(region, self._axis, (self._held(region[self._axis]),)))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        lines = size_of(spliced(region, self._axis, ()))
        wide = self._is_narrowed * size_of(region) * self._inner.output.dtype.itemsize
        return self._inner.scratch_bytes(region, gpu) + wide + 48 * lines * len(self._values)

    def cost(self) -> float:
        return self._inner.cost()

    def warnings(self, counts: Counts) -> dict[str, str]:
        return self._inner.warnings(counts)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        xp = array_module(blocks[0])
        reached = blocks[0]
        if self._fitting is not None:
            reached = gather(reached, self.needs(region), self._inner.needs(region))
        if self._is_narrowed:
            out = xp.empty(shape_of(region), self.output.dtype) if out is None else out
            with np.errstate(over="ignore"):
                out[...] = self._inner.apply([reached], region, tally, None)
        else:
            out = self._inner.apply([reached], region, tally, out)
        lines, results = (xp.moveaxis(one, self._axis, -1) for one in (blocks[0], out))
        span = region[self._axis]
        size = len(self._values)
        length = self.domain[self._axis]
        for first, end in (0, range(size // 2)), (length - size, range(length - size // 2, length)):
            if own := range(max(end.start, span.start), min(end.stop, span.stop)):
                window = lines[..., first - self._held(span).start :][..., :size]
                values = self._values[own.start - first : own.stop - first]
                with np.errstate(all="ignore"):
                    results[..., own.start - span.start : own.stop - span.start] = sum(
                        (window * weights).sum(-1, keepdims=True) * shape
                        for weights, shape in zip(
                            xp.asarray(self._fitting), xp.asarray(values.T.copy()), strict=True
                        )
                    )
        return out

    def _held(self, span: range) -> range:
        size = len(self._values)
        length = self.domain[self._axis]
        start = min(max(span.start - size // 2, 0), length - size)
        return range(start, max(min(span.stop + size // 2, length), size))

"""interp fitted to one input: which samples a block needs, gaps, and complex parts."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.regions import (
    Box,
    Selection,
    Shape,
    index_of,
    joined_shape,
    selection_of,
    shape_of,
    size_of,
)
from voxwave.core.step import BoundStep, Counts, Tally
from voxwave.ops.interp import cpu, gpu
from voxwave.ops.interp.queries import Listed
from voxwave.ops.interp.result import Resampling
from voxwave.ops.interp.rule import Rule, Series
from voxwave.ops.missing import count_not_finite, marker_to_nan

# How many places along the axis are tried for the block that needs the most samples.
_PROBES = 64


@dataclass(eq=False)
class BoundInterp(BoundStep):
    source: Description
    output: Description
    axis: int
    resampling: Resampling
    rule: Rule
    fills_gaps: bool
    notes: dict[str, str]
    #: None leaves the counting to the kernel, for queries that are on the GPU.
    _outside: int | None = field(init=False, default=0)

    def __post_init__(self) -> None:
        self._knots, self._queries = self.resampling.knots, self.resampling.queries
        self._count = math.prod(self._queries.shape)
        #: The axis of the output that follows those of the queries.
        self._after = self.axis + len(self._queries.shape)
        listed = self._queries.values if isinstance(self._queries, Listed) else None
        self.on_host = any(x is not None and x.itemsize > 8 for x in (self._knots.values, listed))
        if self.rule.beyond == "nan" and on_gpu(listed):
            self._outside = None
        elif self.rule.beyond in ("nan", "error") and listed is not None:
            self._outside = self._queries.count_outside(*self._knots.ends)
        if self._outside and self.rule.beyond == "error":
            raise ParameterError(f"{self._lie_outside(self._outside)}; see --extrapolation")

    def can_cut(self, axis: int) -> bool:
        return not self.axis < axis < self._after

    def needs(self, region: Box) -> Selection:
        ranks, reach = self._ranks(self._flat(region)), self.rule.reach
        if self._is_local and ranks:
            ranks = range(max(ranks.start - reach, 0), min(ranks.stop + reach, self._knots.count))
        else:
            ranks = range(self._knots.count)
        return selection_of(self._spliced(region, self._knots.indices(ranks)))

    def share_of_input(self, share: Box) -> Box:
        span = self._flat(share)
        if not self._is_local or not span:
            return self._spliced(share, range(self._knots.count if span and not span[0] else 0))
        ranks, rises = self._ranks(span), self._queries.direction > 0
        # The piece at a seam belongs to the block above it.
        if (span.stop < self._count) if rises else span.start:
            ranks = range(ranks.start, ranks.stop - 2)
        return self._spliced(share, self._knots.indices(ranks))

    def hardest_region(self, shape: Shape) -> Box:
        region = super().hardest_region(shape)
        if self._after == self.axis or not self._is_local:
            return region
        full, part = self.output.shape[self.axis], shape[self.axis]
        stride = part * -(-full // (part * _PROBES)) if part else full
        starts = {min(start, full - part) for start in range(0, full, stride)}
        spans = [region[self.axis], *(range(start, start + part) for start in starts)]
        regions = ((*region[: self.axis], span, *region[self.axis + 1 :]) for span in spans)
        return max(regions, key=lambda one: len(self._ranks(self._flat(one))))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        needed = joined_shape(self.needs(region))
        samples, size, results = math.prod(needed), self.output.dtype.itemsize, size_of(region)
        copies = (self.source.dtype != self.output.dtype) + (self.output.dtype.kind == "c")
        copies += self._knots.descends or self._knots.order is not None
        total = samples * (copies * size + 1 + 24 * self.rule.is_cubic)
        total += 32 * needed[self.axis] + 32 * len(self._flat(region))
        if self.fills_gaps:
            total += samples * (3 * size + 28) + results * size
        if self.output.dtype.kind == "c":
            total += results * size // 2
        return total + (0 if gpu else cpu.scratch_bytes(results, samples, self.rule))

    def cost(self) -> float:
        searches = self._count / max(self.output.size, 1)
        search = 10 if self._knots.values is None else 5 * math.log2(self._knots.count)
        slopes = 40 * self.source.size / max(self.output.size, 1)
        return 2 + searches * search + (8 + slopes) * self.rule.is_cubic + 10 * self.fills_gaps

    def apply(
        self, block: Block, region: Box, tally: Tally, out: Block | None, *operands: Block
    ) -> Block:
        xp, dtype = array_module(block), self.output.dtype
        if out is None:
            out = xp.empty(shape_of(region), dtype)
        indices = range(self._knots.count)
        if block.shape[self.axis] < len(indices):
            (indices,) = self.needs(region)[self.axis]
        block = marker_to_nan(block, self.source)
        if tally.is_thorough and block.dtype.kind in "fc" and not self.fills_gaps:
            is_whole = tally.share == region and len(self._flat(region)) == self._count
            held = self._spliced(region, indices)
            shared = held if is_whole and block.shape == self.source.shape else None
            index = index_of(shared or self.share_of_input(tally.share), held)
            tally.counts["not finite"] += count_not_finite(block[index])

        outer = math.prod(block.shape[: self.axis])
        with np.errstate(over="ignore"):
            samples = block.astype(dtype, copy=False).reshape(outer, len(indices), -1)
        samples = self._knots.ascending(samples)
        x = self._knots.beside(block, self._knots.indices(indices))
        queries = self._queries.take(self._flat(region), xp)
        results = out.reshape(outer, len(queries), -1)
        valid = xp.isfinite(samples) if self.fills_gaps else None
        if valid is not None and valid.all():
            valid = None
        if dtype.kind != "c":
            outside = self._evaluate(x, samples, valid, queries, self.rule, results)
        else:
            part = xp.empty(results.shape, results.real.dtype)
            for name in "real", "imag":
                rule = replace(self.rule, fill=getattr(self.rule.fill, name))
                values = xp.ascontiguousarray(getattr(samples, name))
                outside = self._evaluate(x, values, valid, queries, rule, part)
                getattr(results, name)[...] = part
        tally.counts["outside"] += outside
        if valid is not None and self.rule.beyond in ("nan", "error"):
            first, last = self._knots.ends
            unfilled = xp.isnan(results) & ((queries >= first) & (queries <= last))[:, None]
            shared = unfilled.reshape(out.shape)[index_of(tally.share, region)]
            tally.counts["unfilled"] += int(xp.count_nonzero(shared))
        return out

    def warnings(self, counts: Counts) -> dict[str, str]:
        warnings = dict(self.notes)
        if count := self._outside or counts["outside"]:
            warnings["outside"] = (
                f"{self._lie_outside(count)}, and give NaN; --extrapolation has other choices"
            )
        if count := counts["not finite"]:
            warnings["not finite"] = (
                f"{count} of the input's samples held NaN or Inf, which reaches the results "
                "beside them; interp --nan fill interpolates across them"
            )
        if count := counts["unfilled"]:
            warnings["not finite"] = (
                f"{count} values lack a valid sample on one side and stay NaN; "
                "--extrapolation clamp fills them"
            )
        return warnings

    def _lie_outside(self, count: int) -> str:
        first, last = map(self.resampling.shown, self._knots.ends)
        return f"{count} of {self._count} points lie outside the range {first} to {last}"

    def _evaluate(
        self, x: Block, y: Block, valid: Block | None, queries: Block, rule: Rule, out: Block
    ) -> int:
        """Fill ``out``. Gives the number of queries outside, if the kernel is to count them."""
        xp, target = array_module(y), out
        series = Series(x, y, is_indexed=self._knots.values is None)
        if valid is not None:
            series = _without_gaps(series, valid)
            target = xp.empty((len(series.y), len(queries), 1), out.dtype)
        outside = 0
        if on_gpu(y):
            outside = gpu.evaluate(series, queries, rule, target, self._outside is None)
        else:
            cpu.evaluate(series, queries, rule, target, self.source.size == self._knots.count)
        if target is not out:
            out[...] = target.reshape(len(y), -1, len(queries)).transpose(0, 2, 1)
        return outside

    @cached_property
    def _is_local(self) -> bool:
        """Whether neighbouring queries need neighbouring samples, and no others."""
        in_order = self._knots.order is None and self._queries.direction != 0
        return in_order and not self.fills_gaps and self._count > 0

    def _flat(self, region: Box) -> range:
        """The queries of a region."""
        spans = region[self.axis : self.axis + 1] if self._after > self.axis else [range(1)]
        each = math.prod(self._queries.shape[1:])
        return range(spans[0].start * each, spans[0].stop * each)

    def _ranks(self, span: range) -> range:
        """The knots from these queries' lowest piece up to the piece of the next query above.

        That leaves no sample between two blocks unread, so counts do not depend on the blocks.
        """
        if not self._is_local or not span:
            return range(0)
        ends = span.start, min(span.stop, self._count - 1)
        if self._queries.direction < 0:
            ends = span.stop - 1, max(span.start - 1, 0)
        low, high = (self._knots.piece_of(self._queries.at(index)) for index in ends)
        return range(low, high + 2)

    def _spliced(self, region: Box, indices: range) -> Box:
        return (*region[: self.axis], indices, *region[self._after :])


def _without_gaps(series: Series, valid: Block) -> Series:
    xp, knots = array_module(series.y), len(series.x)
    y, valid = (one.transpose(0, 2, 1).reshape(-1, knots) for one in (series.y, valid))
    ranks = xp.ascontiguousarray(xp.cumsum(valid, axis=1, dtype=np.int64))
    front = xp.arange(knots) < ranks[:, -1:]
    own_x, own_y = xp.full(y.shape, np.nan, series.x.dtype), xp.full(y.shape, np.nan, y.dtype)
    own_x[front], own_y[front] = xp.broadcast_to(series.x, y.shape)[valid], y[valid]
    return series._replace(y=own_y[:, :, None], own_x=own_x, ranks=ranks)

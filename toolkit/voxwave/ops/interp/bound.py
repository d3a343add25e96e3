"""interp fitted to one input: which samples a block needs, gaps, and complex parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.missing import count_not_finite
from voxwave.core.regions import (
    Box,
    Selection,
    Shape,
    index_of,
    intersect,
    joined_shape,
    selection_of,
    shape_of,
    size_of,
)
from voxwave.core.step import NOT_FINITE, BoundStep, Counts, Tally
from voxwave.ops.interp import cpu, gpu
from voxwave.ops.interp.queries import Listed
from voxwave.ops.interp.reach import Reach
from voxwave.ops.interp.result import Resampling
from voxwave.ops.interp.rule import Rule, Series

GIVE_NAN = ", and give NaN; --extrapolation has other choices"


def lie_outside(count: int, total: int, first: str, last: str) -> str:
    return f"{count} of {total} points lie outside the range {first} to {last}"


@dataclass(eq=False)
class BoundInterp(BoundStep):
    source: Description
    output: Description
    axis: int
    resampling: Resampling
    rule: Rule
    fills_gaps: bool
    known_warnings: dict[str, str]
    #: On the scale of the knots.
    max_gap: float | None = None
    expects_gaps: bool = False
    #: None leaves the counting to the kernel, for queries that are on the GPU.
    _outside: int | None = field(init=False, default=0)

    picture = "resampled"
    keeps_units = True

    def __post_init__(self) -> None:
        self._knots = self.resampling.knots
        self._queries = self.resampling.queries
        self._count = math.prod(self._queries.shape)
        #: The axis of the output that follows those of the queries.
        self._after = self.axis + len(self._queries.shape)
        self._reach = Reach(
            self._knots, self._queries, None if self.fills_gaps else self.rule.reach
        )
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

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(self._spliced(region, self._reach.needed(self._flat(region))))

    def share_of_input(self, share: Box) -> Box:
        return self._spliced(share, self._reach.share(self._flat(share)))

    def hardest_region(self, shape: Shape) -> Box:
        region = super().hardest_region(shape)
        start = self._reach.hardest_start(len(self._flat(region)))
        if start is None:
            return region
        start //= math.prod(self._queries.shape[1:])
        return (
            *region[: self.axis],
            range(start, start + shape[self.axis]),
            *region[self.axis + 1 :],
        )

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        needed = joined_shape(self.needs(region))
        samples = math.prod(needed)
        size = self.output.dtype.itemsize
        results = size_of(region)
        copies = (self.source.dtype != self.output.dtype) + (self.output.dtype.kind == "c")
        copies += self._knots.descends or self._knots.order is not None
        total = samples * (copies * size + (25 if self.rule.is_cubic else 1))
        total += 32 * needed[self.axis] + 32 * len(self._flat(region))
        if self.fills_gaps:
            total += samples * (3 * size + 28) + results * size
        if self.max_gap is not None:
            total += 48 * (results + samples)
        if self.output.dtype.kind in "biu":
            total += 2 * results * size
        if self.output.dtype.kind == "c":
            total += results * size // 2
        return total + (0 if gpu else cpu.scratch_bytes(results, samples, self.rule))

    def cost(self) -> float:
        searches = self._count / max(self.output.size, 1)
        search = 10 if self._knots.values is None else 5 * math.log2(self._knots.count)
        slopes = 40 * self.source.size / max(self.output.size, 1)
        cubic = 8 + slopes if self.rule.is_cubic else 0
        return (12 if self.fills_gaps else 2) + searches * search + cubic

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        xp = array_module(block)
        dtype = self.output.dtype
        if out is None:
            out = xp.empty(shape_of(region), dtype)
        indices = range(self._knots.count)
        if block.shape[self.axis] < len(indices):
            (indices,) = self.needs(region)[self.axis]
        if tally.is_thorough and all(tally.share) and not self.fills_gaps:
            self._count_not_finite(block, self._spliced(region, indices), tally)
        outer = math.prod(block.shape[: self.axis])
        if dtype.kind in "biu":
            self._select(block.reshape(outer, len(indices), -1), indices, region, tally, out)
            return out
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
        tally.add("outside", outside)
        if valid is not None and self.rule.beyond in ("nan", "error"):
            first, last = self._knots.ends
            unfilled = xp.isnan(results) & ((queries >= first) & (queries <= last))[:, None]
            shared = unfilled.reshape(out.shape)[index_of(tally.share, region)]
            tally.add("unfilled", int(xp.count_nonzero(shared)))
        if self.max_gap is not None:
            xp.copyto(results, dtype.type(np.nan), where=_in_gaps(x, valid, queries, self.max_gap))
        return out

    def warnings(self, counts: Counts) -> dict[str, str]:
        warnings = dict(self.known_warnings)
        if count := self._outside or counts["outside"]:
            warnings["outside"] = self._lie_outside(count) + (
                GIVE_NAN.replace("NaN", "0") if self.output.dtype.kind in "biu" else GIVE_NAN
            )
        if (count := counts[NOT_FINITE]) and not self.expects_gaps:
            warnings[NOT_FINITE] = (
                f"{count} of the samples that were used held NaN or Inf, which reaches the results "
                "beside them; interp --nan fill or smooth --nan fill bridges them, and "
                "interp --nan propagate accepts that"
            )
        if count := counts["unfilled"]:
            warnings[NOT_FINITE] = (
                f"{count} values lack a valid sample on one side and stay NaN; "
                "--extrapolation clamp fills them"
            )
        return warnings

    def _count_not_finite(self, block: Block, held: Box, tally: Tally) -> None:
        """Count NaN and Inf among the share's samples, but only those that reach a result."""
        if block.dtype.kind not in "fc":
            return
        share = self.share_of_input(tally.share)
        samples = block[index_of(intersect(held, share), held)]
        if samples.size and count_not_finite(samples):
            used = self._reach.used(self._flat(tally.share), share[self.axis])
            index = (*[slice(None)] * self.axis, array_module(samples).asarray(used))
            tally.add(NOT_FINITE, count_not_finite(samples[index]))

    def _select(
        self, samples: Block, indices: range, region: Box, tally: Tally, out: Block
    ) -> None:
        """Copy labels or a mask, by interpolating their ranks. What has none is background."""
        xp = array_module(samples)
        samples = self._knots.ascending(samples)
        x = self._knots.beside(samples, self._knots.indices(indices))
        queries = self._queries.take(self._flat(region), xp)
        ranks = xp.arange(len(indices), dtype=np.float64).reshape(1, -1, 1)
        found = xp.empty((1, len(queries), 1))
        rule = replace(self.rule, fill=complex(math.nan))
        tally.add("outside", self._evaluate(x, ranks, None, queries, rule, found))
        is_outside = xp.isnan(found)
        chosen = samples.take(xp.where(is_outside, 0, found).astype(np.intp).ravel(), axis=1)
        fill = out.dtype.type(self.rule.fill.real if self.rule.beyond == "fill" else 0)
        chosen = xp.where(is_outside, fill, chosen)
        if self.max_gap is not None:
            chosen = xp.where(_in_gaps(x, None, queries, self.max_gap), out.dtype.type(0), chosen)
        out[...] = chosen.reshape(out.shape)

    def _lie_outside(self, count: int) -> str:
        return lie_outside(count, self._count, *map(self.resampling.shown, self._knots.ends))

    def _evaluate(
        self, x: Block, y: Block, valid: Block | None, queries: Block, rule: Rule, out: Block
    ) -> int:
        """Fill ``out``. Return the number of queries outside, if the kernel is to count them."""
        xp = array_module(y)
        target = out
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

    def _flat(self, region: Box) -> range:
        """Return the queries of a region."""
        spans = region[self.axis : self.axis + 1] if self._after > self.axis else [range(1)]
        each = math.prod(self._queries.shape[1:])
        return range(spans[0].start * each, spans[0].stop * each)

    def _spliced(self, region: Box, indices: range) -> Box:
        return (*region[: self.axis], indices, *region[self._after :])


def _in_gaps(x: Block, valid: Block | None, queries: Block, longest: float) -> Block:
    """Mark the results between valid samples too far apart, as (outer, queries, inner)."""
    xp = array_module(x)
    valid = xp.ones((1, len(x), 1), bool) if valid is None else valid
    own = _without_gaps(Series(x, xp.empty(valid.shape, np.float32)), valid)
    assert own.own_x is not None and own.ranks is not None
    before = own.ranks[:, xp.maximum(xp.searchsorted(x, queries, "right") - 1, 0)]
    low, high = (
        xp.take_along_axis(own.own_x, rank.clip(0, len(x) - 1), 1) for rank in (before - 1, before)
    )
    # Rounding must not turn a step of just that length into a gap.
    is_long = high - low > longest + 4 * np.finfo(float).eps * (abs(high) + abs(low) + longest)
    inside = is_long & (low < queries) & (queries < high)
    return inside.reshape(len(valid), -1, len(queries)).transpose(0, 2, 1)


def _without_gaps(series: Series, valid: Block) -> Series:
    xp = array_module(series.y)
    knots = len(series.x)
    y, valid = (one.transpose(0, 2, 1).reshape(-1, knots) for one in (series.y, valid))
    ranks = xp.ascontiguousarray(xp.cumsum(valid, axis=1, dtype=np.int64))
    front = xp.arange(knots) < ranks[:, -1:]
    own_x = xp.full(y.shape, np.nan, series.x.dtype)
    own_y = xp.full(y.shape, np.nan, y.dtype)
    own_x[front] = xp.broadcast_to(series.x, y.shape)[valid]
    own_y[front] = y[valid]
    return series._replace(y=own_y[:, :, None], own_x=own_x, ranks=ranks)

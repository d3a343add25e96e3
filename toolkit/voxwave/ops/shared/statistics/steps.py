"""The steps that statistics are made of, and the choice among them.

Where a block can hold the reduced axes whole, a statistic is an ordinary step. Otherwise sums and
extremes are a reduction, and quantiles a few reductions in a row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.chain import Chain, Node
from voxwave.core.choices import THRESHOLDS
from voxwave.core.description import Description
from voxwave.core.errors import ShapeError
from voxwave.core.inputs import HeldArray, Input
from voxwave.core.missing import count_not_finite
from voxwave.core.passes import Passes
from voxwave.core.regions import (
    Box,
    Selection,
    Shape,
    index_of,
    selection_of,
    shape_of,
    size_of,
    whole,
)
from voxwave.core.step import (
    NOT_FINITE,
    BoundStep,
    Counts,
    Findings,
    Launcher,
    Partial,
    Reduction,
    Tally,
)
from voxwave.ops.shared.statistics import cpu, gpu, ranks
from voxwave.ops.shared.statistics.moments import Moments, merged, statistic_of
from voxwave.ops.shared.statistics.names import MOMENTS, Statistic
from voxwave.ops.shared.statistics.reduced_axes import (
    ReducedAxes,
    as_rows,
    compute,
    folded,
    folded_shape,
    in_whole_array,
    moments_of,
    orderable,
)

_MANY_PLACES = 2**16


class Statistical(BoundStep):
    """What all these steps share."""

    along: ReducedAxes

    @property
    def on_host(self) -> bool:  # type: ignore[override]
        return self.along.on_host

    @property
    def counts_not_finite(self) -> bool:
        return not self.along.ignores

    def may_be_spoiled(self, result: Any) -> bool:
        parts = [
            one
            for one in (result.values() if isinstance(result, dict) else [result])
            if one.dtype.kind in "fc"
        ]
        return not parts or any(map(count_not_finite, parts))

    def warnings(self, counts: Counts) -> dict[str, str]:
        table = self.along.source.metadata.table
        warnings = table.skipped_digits() if table else {}
        if not counts[NOT_FINITE]:
            return warnings
        return warnings | {
            NOT_FINITE: f"{counts[NOT_FINITE]} of the input's samples held NaN or Inf, and one "
            "spoils its whole statistic; --nan ignore leaves them out"
        }


@dataclass(eq=False)
class OverWholeAxes(Statistical):
    """One statistic; or several quantiles, on a last axis."""

    along: ReducedAxes
    wanted: tuple[Statistic, ...]
    output: Description

    def can_cut(self, axis: int) -> bool:
        return axis < len(self.along.kept)

    def needs(self, region: Box, which: int = 0) -> Selection:
        spans = dict(zip(self.along.kept, region, strict=False))
        return selection_of(
            tuple(spans.get(a, full) for a, full in enumerate(whole(self.along.source.shape)))
        )

    def share_of_input(self, share: Box) -> Box:
        return tuple(span if all(share) else span[:0] for (span,) in self.needs(share))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return self.along.scratch_bytes(
            tuple(span for (span,) in self.needs(region)), gpu, self.wanted
        )

    def cost(self) -> float:
        return self.along.length * cost_of(self.wanted[0]) / len(self.wanted)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        if out is None:
            out = array_module(blocks[0]).empty(shape_of(region), self.output.dtype)
        compute(blocks[0], self.along.axes, self.wanted, self.along.ignores, out)
        return out

    def launcher(self, inputs: Sequence[Description], device: int) -> Launcher | None:
        (source,) = inputs
        name = self.wanted[0].name
        shape = folded_shape(source.shape, self.along.axes)
        if not shape or name not in MOMENTS or source.dtype.kind == "c":
            return None
        ignores = self.along.ignores
        plan = gpu.statistic_plan(shape, source.dtype, 0, name, ignores, self.output.dtype)
        return partial(plan.run, device) if plan.second else partial(plan.first, device)


def cost_of(statistic: Statistic) -> float:
    return (
        6.0
        if statistic.quantile is not None
        else 0.4 + 0.6 * len(MOMENTS.get(statistic.name, "ab"))
    )


class AlongAxes(Statistical, Reduction[Partial]):
    def __init__(self, along: ReducedAxes, output: Description) -> None:
        self.along = along
        self.output = output
        self.kept = along.kept

    @property
    def domain(self) -> Shape:
        return self.along.source.shape

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return self.along.scratch_bytes(region, gpu)

    def cost(self) -> float:
        return 2.0

    def merge(self, first: Any, second: Any) -> Any:
        first += second
        return first


class Sums(AlongAxes[Moments]):
    """One statistic that is no quantile; or several, on a last axis."""

    def __init__(
        self, along: ReducedAxes, wanted: tuple[Statistic, ...], output: Description
    ) -> None:
        super().__init__(along, output)
        self._names = [one.name for one in wanted]
        self._fields = {field for name in self._names for field in MOMENTS[name]}

    def apply(
        self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None
    ) -> Moments:
        found = moments_of(folded(blocks[0], self.along.axes), self._fields, self.along.ignores)
        for name in {"argmin", "argmax"} & self._fields:
            found[name] = in_whole_array(found[name], region, self.along)
        # Regions of one part may be folded differently.
        return {name: values.reshape(-1) for name, values in found.items()}

    def merge(self, first: Moments, second: Moments) -> Moments:
        return merged(first, second)

    def finish(self, total: Moments | None, part: Box, findings: Findings) -> Any:
        assert total
        with np.errstate(over="ignore"):
            columns = [statistic_of(total, name).astype(self.output.dtype) for name in self._names]
        return np.stack(columns, axis=-1).reshape(shape_of(part))


class _Narrowing(AlongAxes[Any]):
    """One pass of the search in ``ranks.py``."""

    def __init__(
        self, along: ReducedAxes, quantiles: list[float], search: Any | None, shift: int
    ) -> None:
        super().__init__(along, along.described(ranks.SEARCH, 2 * len(quantiles)))
        self._quantiles = quantiles
        self._search = search
        self._shift = shift

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        counts = size_of(self.placed(region)) * 2**ranks.DIGIT_BITS
        return super().scratch_bytes(region, gpu) + 32 * int(counts)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Any:
        rows = orderable(as_rows(blocks[0], self.along.axes))
        device = gpu if on_gpu(blocks[0]) else cpu
        search = self._so_far(self.placed(region))
        entries = self.output.shape[-1]
        return device.digit_counts(rows, search, self._shift, entries, self.along.ignores)

    def finish(self, total: Any, part: Box, findings: Findings) -> Any:
        found = ranks.narrowed(self._so_far(part), total, self._shift, self._quantiles)
        return found.reshape(shape_of(part))

    def may_be_spoiled(self, result: Any) -> bool:
        return bool(result[..., -1].any())

    @property
    def counts_not_finite(self) -> bool:
        return self._search is None and not self.along.ignores

    def _so_far(self, part: Box) -> Any:
        return (
            None
            if self._search is None
            else self._search[index_of(part)].reshape(-1, len(part[-1]))
        )


def statistics_of(
    passes: Passes,
    source: Node,
    along: ReducedAxes,
    wanted: tuple[Statistic, ...],
    output: Description,
) -> Node:
    """Return the node that computes either quantiles alone, or other statistics alone.

    For several, ``output`` has a last axis.
    """
    if not along.length or not output.size:
        values = np.empty(output.shape, output.dtype)
        if output.size:
            values[...] = np.squeeze(
                [0 if one.name in ("count", "sum") else np.nan for one in wanted]
            )
        return HeldArray(values, output)
    within = OverWholeAxes(along, wanted, output)
    quantiles = [one.quantile for one in wanted if one.quantile is not None]
    if not quantiles:
        sums = Sums(along, wanted, output)
        block = None if len(wanted) > 1 else passes.block(sums, source)
        is_whole = block is not None and all(block[a] >= along.source.shape[a] for a in along.axes)
        if block and not is_whole and isinstance(source, Input) and not source.grain_bytes:
            # With many places, merging takes longer than reading the file out of order.
            is_whole = output.size >= _MANY_PLACES and passes.block(within, source) is not None
        return Chain(within if is_whole else sums, source)
    if passes.block(within, source) is not None:
        return Chain(within, source)
    search = None
    dtype = orderable(np.empty(0, along.source.dtype)).dtype
    if len(ranks.digit_shifts(dtype)) > 1:
        source = passes.reread(source)
    for shift in ranks.digit_shifts(dtype):
        search = passes.reduce(_Narrowing(along, quantiles, search, shift), source)
    with np.errstate(over="ignore"):
        values = ranks.quantiles_of(search, dtype, quantiles).astype(output.dtype)
    return HeldArray(values.reshape(output.shape), output)


def ignores_missing(source: Description, nan: str | None) -> bool:
    wanted = nan == "ignore" if nan else source.metadata.nodata is not None
    return wanted and source.dtype.kind in "fc"


def require_samples(along: ReducedAxes, statistics: Sequence[Statistic]) -> None:
    endings = ("min", "max", "histogram", *THRESHOLDS)
    needy = (one for one in statistics if one.name.endswith(endings))
    if not along.length and (first := next(needy, None)):
        raise ShapeError(
            f"there is no {first.name} of no samples: the shape is {along.source.shape}"
        )

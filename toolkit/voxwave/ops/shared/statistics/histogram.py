"""Histograms between each place's least and greatest value."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, on_gpu, to_host
from voxwave.core.chain import Node
from voxwave.core.description import Description
from voxwave.core.passes import Passes
from voxwave.core.regions import Box, index_of, shape_of, size_of
from voxwave.core.step import NOT_FINITE, Counts, Findings, Tally
from voxwave.ops.shared.statistics import cpu, gpu
from voxwave.ops.shared.statistics.names import Statistic
from voxwave.ops.shared.statistics.reduced_axes import ReducedAxes, as_rows, orderable
from voxwave.ops.shared.statistics.steps import AlongAxes, Sums


class Histogram(AlongAxes[Any]):
    """A histogram, with its counts on a last axis. NaN and Inf are left out."""

    def __init__(
        self, along: ReducedAxes, ends: Any, bins: int, output: Description | None = None
    ) -> None:
        super().__init__(along, output or along.described(np.dtype(np.int64), bins))
        self._ends = ends
        self._bins = bins

    def edges(self, part: Box) -> Any:
        """Return a row of edges for each place: NumPy's, which for floats have their precision."""
        low, high = np.nan_to_num(self._ends[index_of(part[: len(self.kept)])].reshape(-1, 2)).T
        margin = np.where(low == high, 0.5, 0)
        dtype = self.along.source.dtype
        with np.errstate(all="ignore"):
            ends = (
                end.astype(dtype if dtype.char in "ef" else float)
                for end in (low - margin, high + margin)
            )
            return np.ascontiguousarray(
                np.linspace(next(ends), next(ends), self._bins + 1, axis=1), float
            )

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return super().scratch_bytes(region, gpu) + 96 * self._bins * size_of(
            self.along.of_kept(region)
        )

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Any:
        rows = orderable(as_rows(blocks[0], self.along.axes))
        counts = (gpu if on_gpu(rows) else cpu).histogram(rows, self.edges(self.placed(region)))
        if tally.is_thorough and not self.along.ignores:
            tally.add(NOT_FINITE, rows.size - int(counts.sum()))
        return counts

    @property
    def counts_not_finite(self) -> bool:
        return False  # they are the samples that no bin holds

    def finish(self, total: Any, part: Box, findings: Findings) -> Any:
        return total.reshape(shape_of(part))

    def warnings(self, counts: Counts) -> dict[str, str]:
        warnings = super().warnings(counts)
        if not counts[NOT_FINITE]:
            return warnings
        return warnings | {
            NOT_FINITE: f"{counts[NOT_FINITE]} of the input's samples held NaN or Inf, and are in "
            f"no bin"
        }


def ends_of(passes: Passes, source: Node, along: ReducedAxes) -> Any:
    """Return each place's least and greatest finite value, on a last axis."""
    finite = replace(along, ignores=along.source.dtype.kind == "f")
    extremes = Sums(
        finite, (Statistic("min"), Statistic("max")), along.described(np.dtype(float), 2)
    )
    return to_host(passes.reduce(extremes, source))


def histogram_of(passes: Passes, source: Node, along: ReducedAxes, bins: int) -> Histogram:
    """Return the step that counts, after a pass for the range. It reads ``source`` again."""
    return Histogram(along, ends_of(passes, source, along), bins)

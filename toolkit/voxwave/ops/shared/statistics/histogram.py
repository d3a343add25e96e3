"""Histograms between each place's least and greatest value, and Otsu's threshold from them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, on_gpu, to_host
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.passes import Passes
from voxwave.core.regions import Box, index_of, shape_of, size_of
from voxwave.core.step import NOT_FINITE, Counts, Findings, Tally
from voxwave.ops.shared.statistics import cpu, gpu
from voxwave.ops.shared.statistics.names import Statistic
from voxwave.ops.shared.statistics.reduced_axes import ReducedAxes, as_rows, orderable
from voxwave.ops.shared.statistics.steps import AlongAxes, Sums

# As in scikit-image, floats get so many bins.
_OTSU_BINS = 256
# Integers get a bin each, up to so many.
_MOST_WHOLE_BINS = 2**16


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


class _Otsu(Histogram):
    is_whole = False

    def edges(self, part: Box) -> Any:
        if not self.is_whole:
            return super().edges(part)
        return self._ends[index_of(part)].reshape(-1, 2)[:, :1] + np.arange(self._bins + 1) - 0.5

    def finish(self, total: Any, part: Box, findings: Findings) -> Any:
        edges = self.edges(part)
        low, high = self._ends[index_of(part)].reshape(-1, 2).T
        # Counted in bins, since an offset would cancel.
        count = np.cumsum(total, 1, float)
        moment = np.cumsum(total * np.arange(self._bins), 1, float)
        rest = count[:, -1:] - count
        with np.errstate(all="ignore"):
            between = count * rest * (moment / count - (moment[:, -1:] - moment) / rest) ** 2
        best = np.nan_to_num(between).argmax(axis=1)
        places = np.arange(len(edges))
        centres = edges[places, best] / 2 + edges[places, best + 1] / 2
        return np.where(low < high, centres, low).astype(self.output.dtype).reshape(shape_of(part))


def _ends(passes: Passes, source: Node, along: ReducedAxes) -> Any:
    finite = replace(along, ignores=along.source.dtype.kind == "f")
    extremes = Sums(
        finite, (Statistic("min"), Statistic("max")), along.described(np.dtype(float), 2)
    )
    return to_host(passes.reduce(extremes, source))


def histogram_of(passes: Passes, source: Node, along: ReducedAxes, bins: int) -> Histogram:
    """Return the step that counts, after a pass for the range. It reads ``source`` again."""
    return Histogram(along, _ends(passes, source, along), bins)


def otsu_of(passes: Passes, source: Node, along: ReducedAxes, output: Description) -> Chain:
    source = passes.reread(source)
    ends = _ends(passes, source, along)
    span = 0 if along.source.dtype.kind == "f" else int((ends[..., 1] - ends[..., 0]).max()) + 1
    if span and passes.runner.is_sizing:  # the true values may need all bins
        span = min(256**along.source.dtype.itemsize, _MOST_WHOLE_BINS)
    step = _Otsu(along, ends, span if 0 < span <= _MOST_WHOLE_BINS else _OTSU_BINS, output)
    step.is_whole = 0 < span <= _MOST_WHOLE_BINS
    return Chain(step, source)

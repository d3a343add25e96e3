"""peaks fitted to one input: one pass where blocks hold whole lines, and otherwise a few."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.passes import Composite, Passes
from voxwave.core.regions import Box, ceil_div
from voxwave.core.step import NOT_FINITE, BoundStep, Counts, Findings, Reduction, Report, Tally
from voxwave.core.units import counted
from voxwave.ops.peaks import finding
from voxwave.ops.peaks.finding import PEAK, Criteria
from voxwave.ops.peaks.lines import Lines, OverStretches, Stretch
from voxwave.ops.peaks.rows import Rows
from voxwave.ops.peaks.walks import Walker
from voxwave.system.parallel import in_parallel


class BoundPeaks(Composite):
    picture = "peaks"

    def __init__(self, source: Description, axis: int, criteria: Criteria) -> None:
        self.lines = Lines(source, axis, criteria.sign, source.shape[axis])
        self.rows = Rows(self.lines)
        self.output = self.rows.table
        self._criteria = criteria

    def cost(self) -> float:
        return 25.0

    def work(self) -> float:
        return self.cost() * self.lines.source.size

    def prepare(self, passes: Passes) -> BoundStep | Node:
        at_once = _InLines(self.lines, self._criteria, self.rows)
        if not self.lines.source.size or passes.block(at_once):
            return at_once
        source = passes.reread(passes.inputs[0])
        block = passes.block(_InStretches(self.lines._replace(stretch=1), self._criteria), source)
        lines = self.lines._replace(stretch=max(block[self.lines.axis] if block else 0, 16))
        peaks = self._across_stretches(passes, source, lines)
        return Chain(_Known(peaks, self.rows), source)

    def _across_stretches(self, passes: Passes, source: Node, lines: Lines) -> Any:
        criteria = self._criteria
        found = passes.reduce(_InStretches(lines, criteria), source)
        extremes = np.empty((math.prod(lines.places), ceil_div(lines.length, lines.stretch), 2))
        for line, start, one in found:
            extremes[line, start // lines.stretch] = one.extremes
        walker = Walker(passes, source, lines, extremes)
        tops = walker.tops(np.concatenate([one.flats for *_, one in found]))
        peaks = _sorted([tops, *(one.peaks for *_, one in found)])
        peaks = np.concatenate(
            [
                one[criteria.spread_out(one["index"], one["height"], "stable")]
                for one in _by_line(peaks)
            ]
        )
        is_open = np.isnan(peaks["prominence"])
        peaks[is_open] = walker.measured(peaks[is_open])
        peaks = peaks[criteria.are_met(peaks)]
        return np.concatenate(
            [one[finding.highest(one["height"], criteria.top)] for one in _by_line(peaks)]
        )


def _by_line(peaks: Any) -> list[Any]:
    return np.split(peaks, np.flatnonzero(np.diff(peaks["line"])) + 1)


def _sorted(parts: Sequence[Any]) -> Any:
    peaks = np.concatenate([np.empty(0, PEAK), *parts])
    return peaks[np.lexsort((peaks["index"], peaks["line"]))]


def _finished(peaks: Any, rows: Rows, findings: Findings) -> Any:
    noun = "peak" if rows.lines.sign > 0 else "trough"
    findings.report = Report({}, (), (counted(len(peaks), noun),))
    return rows.of(peaks)


class _Searching(OverStretches):
    counts_not_finite = True

    def __init__(self, lines: Lines, criteria: Criteria) -> None:
        super().__init__(lines)
        self._criteria = criteria

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[NOT_FINITE] or self.lines.source.metadata.spectrum:
            return {}
        return {
            NOT_FINITE: f"{counts[NOT_FINITE]} of the input's samples held NaN or Inf; no peak "
            "lies beside a NaN, and none is measured across one; interp --nan fill fills them in"
        }


class _InLines(_Searching):
    def __init__(self, lines: Lines, criteria: Criteria, rows: Rows) -> None:
        super().__init__(lines, criteria)
        self._rows = rows
        self.output = rows.table

    def can_cut(self, axis: int) -> bool:
        return axis != self.lines.axis

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Any:
        def search(one: Stretch) -> Any:
            return finding.in_line(one.values(), one.line, self._criteria)

        return in_parallel(search, self.lines.stretches(blocks[0], region))

    def held_bytes(self, partial: list[Any]) -> int:
        return 3 * sum(one.nbytes for one in partial)

    def finish(self, total: list[Any] | None, part: Box, findings: Findings) -> Any:
        parts = sorted(filter(len, total or ()), key=lambda one: one["line"][0])
        peaks = parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, PEAK), *parts])
        return _finished(peaks, self._rows, findings)


class _InStretches(_Searching):
    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Any:
        def search(one: Stretch) -> Any:
            found = finding.in_stretch(one.values(), one.line, one.own, one.start, self._criteria)
            return one.line, one.own.start, found

        return in_parallel(search, self.lines.stretches(blocks[0], region))

    def held_bytes(self, partial: list[Any]) -> int:
        return 3 * sum(one.peaks.nbytes for *_, one in partial)


class _Known(Reduction[bool]):
    """Only a reduction may give a table whose number of rows was not planned.

    It reads one sample of what was searched, so that a preview finds that as its input.
    """

    def __init__(self, peaks: Any, rows: Rows) -> None:
        self._peaks = peaks
        self._rows = rows
        self.output = rows.table

    @property
    def domain(self) -> tuple[int, ...]:
        return (1,) * len(self._rows.lines.source.shape)

    def share_of_input(self, share: Box) -> Box:
        return tuple(range(0) for _ in share)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 0

    def cost(self) -> float:
        return 0.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> bool:
        return True

    def merge(self, first: bool, second: bool) -> bool:
        return True

    def finish(self, total: bool | None, part: Box, findings: Findings) -> Any:
        return _finished(self._peaks, self._rows, findings)

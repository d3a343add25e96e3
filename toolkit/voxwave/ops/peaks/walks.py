"""Measuring the few peaks whose bases or flats lie beyond their own stretch of a line.

Each is a walk from a peak until the signal passes a level. The stretches' extremes tell in which
stretch it ends, so one pass answers all walks.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.chain import Node
from voxwave.core.passes import Passes
from voxwave.core.regions import Box
from voxwave.core.step import Tally
from voxwave.ops.peaks.lines import Lines, OverStretches


class Ends(NamedTuple):
    #: The first sample beyond the level, or a NaN; -1 or the length, if there is none.
    indices: Any
    #: The least value on the way there.
    lowest: Any
    #: Where the signal crosses the level, between that sample and the one before.
    crossings: Any


class _Walks(NamedTuple):
    """Those through one stretch, in one direction and on the signal or on its negative."""

    numbers: Any
    starts: Any
    levels: Any
    direction: int
    sign: int


def _walked(values: Any, starts: Any, levels: Any) -> tuple[Any, Any]:
    """Return each walk's first index with a value above its level, and the least value before."""
    stops = np.full(len(starts), len(values))
    lowest = np.minimum.accumulate(values[::-1])[::-1][starts]
    ends = ~(np.maximum.accumulate(values[::-1])[::-1][starts] <= levels)
    if (first := np.flatnonzero(ends & (starts == 0))).size:
        stops[first] = np.searchsorted(np.maximum.accumulate(values), levels[first], "right")
        lowest[first] = np.minimum.accumulate(np.append(np.inf, values))[stops[first]]
    for one in np.flatnonzero(ends & (starts > 0)).tolist():
        rest = values[starts[one] :]
        reach = 256
        while (is_within := rest[:reach] <= levels[one]).all():
            reach *= 4
        steps = int(np.argmin(is_within))
        stops[one] = starts[one] + steps
        lowest[one] = rest[:steps].min(initial=np.inf)
    return stops, lowest


def _groups(keys: Any) -> list[Any]:
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


class _Walking(OverStretches):
    def __init__(self, lines: Lines, walks: dict[tuple[int, int], list[_Walks]]) -> None:
        """The walks go by their line and the start of their stretch."""
        super().__init__(lines)
        self._walks = walks

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Any:
        found = []
        for stretch in self.lines.stretches(blocks[0], region):
            for walks in self._walks.get((stretch.line, stretch.own.start), ()):
                way = walks.direction
                values = walks.sign * stretch.values()
                own = stretch.own[::way]
                inside = values[stretch.own.start - stretch.start :][: len(own)][::way]
                steps, lowest = _walked(inside, (walks.starts - own[0]) * way, walks.levels)
                stops = own[0] + way * steps
                beyond, before = (
                    values.take(stops - stretch.start - back, mode="clip") for back in (0, way)
                )
                with np.errstate(all="ignore"):
                    excess = np.nan_to_num((beyond - walks.levels) / (beyond - before))
                found.append((walks.numbers, steps < len(own), stops, lowest, stops - way * excess))
        return found


class Walker(NamedTuple):
    passes: Passes
    source: Node
    lines: Lines
    #: For each line and stretch, its greatest and its least value.
    extremes: Any

    def walk(self, peaks: Any, *ways: tuple[int, int, Any]) -> list[Ends]:
        """Each way is a direction, 1 to rise above the levels or -1 to fall below, and those."""
        count = len(peaks)
        size = self.lines.stretch
        stretches = self.extremes.shape[1]
        indices = np.repeat([-1 if way[0] < 0 else self.lines.length for way in ways], count)
        lowest = np.full(len(indices), np.inf)
        asked = defaultdict(list)
        for number, (direction, sign, levels) in enumerate(ways):
            for mine in _groups(peaks["line"]):
                line = int(peaks["line"][mine[0]])
                numbers = number * count + mine
                level = sign * levels[mine]
                # A stretch's highest value comes first, and stops a walk before its lowest counts.
                outline = sign * self.extremes[line, ::direction, ::sign].ravel()
                own = peaks["index"][mine] // size
                following = 2 * (own + 1 if direction > 0 else stretches - own)
                stops, lowest[numbers] = _walked(np.append(outline, np.nan), following, level)
                far = stops // 2 if direction > 0 else stretches - 1 - stops // 2
                entries = np.minimum(
                    far * size + (size - 1) * (direction < 0), self.lines.length - 1
                )
                for stretch, starts in (own, peaks["index"][mine]), (far, entries):
                    for same in _groups(stretch):
                        walks = _Walks(numbers[same], starts[same], level[same], direction, sign)
                        asked[line, int(stretch[same[0]]) * size].append((walks, stretch is own))
        crossings = indices.astype(float)
        # The far ends are filled in first, so that those within a peak's own stretch replace them.
        step = _Walking(
            self.lines,
            {
                key: [
                    one._replace(numbers=one.numbers + len(indices) * is_own) for one, is_own in own
                ]
                for key, own in asked.items()
            },
        )
        answers = self.passes.reduce(step, self.source) if count else []
        for numbers, ends, stops, least, crossing in sorted(answers, key=lambda one: one[0][0]):
            is_own = numbers[0] >= len(indices)
            numbers = numbers % len(indices)
            lowest[numbers] = np.where(ends & is_own, least, np.minimum(lowest[numbers], least))
            indices[numbers[ends]] = stops[ends]
            crossings[numbers[ends]] = crossing[ends]
        parts = (one.reshape(len(ways), count) for one in (indices, lowest, crossings))
        return [Ends(*one) for one in zip(*parts, strict=True)]

    def tops(self, flats: Any) -> Any:
        """Return the middles of the flats that end with a fall."""
        rise, fall = self.walk(flats, (1, 1, flats["height"]), (1, -1, flats["height"]))
        tops = flats.copy()
        tops["index"] = (flats["index"] + fall.indices - 1) // 2
        return tops[fall.indices < rise.indices]

    def measured(self, peaks: Any) -> Any:
        heights = peaks["height"]
        left, right = self.walk(peaks, (-1, 1, heights), (1, 1, heights))
        with np.errstate(all="ignore"):
            peaks["prominence"] = heights - np.maximum(left.lowest, right.lowest)
            # A width ends at a sample that only reaches its level too.
            levels = np.nextafter(heights - peaks["prominence"] / 2, np.inf)
        levels[np.isnan(levels)] = np.inf
        left, right = self.walk(peaks, (-1, -1, levels), (1, -1, levels))
        is_finite = np.isfinite(heights)
        peaks["left"] = np.where(is_finite, left.crossings, peaks["index"])
        peaks["right"] = np.where(is_finite, right.crossings, peaks["index"])
        return peaks

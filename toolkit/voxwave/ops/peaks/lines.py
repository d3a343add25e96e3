"""The lines of an input, cut into stretches; and a pass that collects something from each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block, to_host
from voxwave.core.description import Description
from voxwave.core.regions import Box, Selection, Shape, selection_of, size_of, spliced
from voxwave.core.step import Findings, Reduction
from voxwave.system.session import cores


class Stretch(NamedTuple):
    #: Its line's number, in C order.
    line: int
    own: range
    #: They hold one more on each side, where the line has one.
    samples: Any
    #: The index of the first of those.
    start: int
    sign: int

    def values(self) -> Any:
        values = np.ascontiguousarray(self.samples, np.float64)
        return values if self.sign > 0 else -values


class Lines(NamedTuple):
    source: Description
    axis: int
    #: -1 turns troughs into peaks.
    sign: int
    #: The length of a stretch.
    stretch: int

    @property
    def length(self) -> int:
        return self.source.shape[self.axis]

    @property
    def places(self) -> Shape:
        """This is the shape of the other axes."""
        return tuple(spliced(self.source.shape, self.axis, ()))

    def held(self, span: range) -> range:
        return range(max(span.start - 1, 0), min(span.stop + 1, self.length))

    def stretches(self, block: Block, region: Box) -> Iterator[Stretch]:
        span = region[self.axis]
        others = spliced(region, self.axis, ())
        lines = np.moveaxis(to_host(block), self.axis, -1)
        first = self.held(span).start
        for place in np.ndindex(lines.shape[:-1]):
            line = 0
            for at, own, length in zip(place, others, self.places, strict=True):
                line = line * length + own[at]
            for start in span[:: self.stretch]:
                own = range(start, min(start + self.stretch, span.stop))
                held = self.held(own)
                samples = lines[place][held.start - first : held.stop - first]
                yield Stretch(line, own, samples, held.start, self.sign)


class OverStretches(Reduction[list[Any]]):
    def __init__(self, lines: Lines) -> None:
        self.lines = lines
        self.output = Description.bare((1,), np.dtype(float))
        self.cell = spliced((1,) * len(self.domain), lines.axis, (max(lines.stretch, 1),))

    @property
    def domain(self) -> Shape:
        return self.lines.source.shape

    def needs(self, region: Box, which: int = 0) -> Selection:
        axis = self.lines.axis
        return selection_of(spliced(region, axis, (self.lines.held(region[axis]),)))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 64 * min(size_of(region), cores() * len(region[self.lines.axis]))

    def cost(self) -> float:
        return 25.0

    def merge(self, first: list[Any], second: list[Any]) -> list[Any]:
        first += second
        return first

    def finish(self, total: list[Any] | None, part: Box, findings: Findings) -> Any:
        return total or []

"""The pass that estimates the noise first, where no block holds a whole image."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.description import Description
from voxwave.core.regions import Box, Selection, Shape, selection_of, shape_of, tiles
from voxwave.core.step import Findings, Reduction, Tally
from voxwave.ops.spots import noise
from voxwave.ops.spots.scales import Scales


@dataclass
class _Samples:
    """By image: the parts of those that are incomplete, and the levels of the others."""

    waiting: dict[int, list[Any]]
    levels: dict[int, list[float]]


class NoiseSurvey(Reduction[_Samples]):
    """Gives the level of each image at each scale."""

    def __init__(self, scales: Scales) -> None:
        self.scales, self.lattice = scales, scales.lattice
        shape = (math.prod(scales.images), len(scales.sizes))
        self.output = Description.bare(shape, np.dtype(float))

    @property
    def domain(self) -> Shape:
        return self.scales.source.shape

    def regions(self, block: Shape) -> Iterator[Box]:
        scales, count = self.scales, len(self.scales.searched)
        spans = [
            [range(run[0], run[-1] + 1) for run in runs] for runs in self.lattice.runs[-count:]
        ]
        places = np.argsort((*scales.others, *scales.searched))
        # Image by image, so that few are incomplete at a time.
        for images in tiles(tuple(map(range, scales.images)), scales.moved(block)):
            for patch in itertools.product(*spans):
                yield from tiles(tuple((*images, *patch)[place] for place in places), block)

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(self.scales.grown(self._with_neighbours(region), self.scales.halo))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return self.scales.scratch_bytes(self._with_neighbours(region), 1, gpu)

    def cost(self) -> float:
        return sum(log.cost() for log in self.scales.filters)

    def apply(
        self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None
    ) -> _Samples:
        """An image's samples are a row for each scale, and one of fractions."""
        (block,) = blocks
        scales, covered = self.scales, self._with_neighbours(region)
        held, block = scales.grown(covered, scales.halo), scales.arranged(block)
        pairs = zip(self.lattice.positions, scales.space(region), strict=True)
        positions = [at[(at >= span.start) & (at < span.stop)] for at, span in pairs]
        samples = [
            noise.sample_sizes(response, positions, scales.space(covered))
            for response in (
                scales.response(n, block, held, covered) for n in range(len(scales.sizes))
            )
        ]
        pixels = block.reshape(-1, *shape_of(scales.space(held)))
        samples.append(noise.sample_fractions(pixels, positions, scales.space(held)))
        images = zip(scales.image_numbers(region), np.stack(samples, axis=1), strict=True)
        found = _Samples({image: [part] for image, part in images if part.size}, {})
        return self.merge(_Samples({}, {}), found)

    def merge(self, first: _Samples, second: _Samples) -> _Samples:
        first.levels |= second.levels
        for image, parts in second.waiting.items():
            parts = first.waiting[image] = first.waiting.get(image, []) + parts
            if sum(part.shape[1] for part in parts) == self.lattice.size:
                *sizes, fractional = np.concatenate(first.waiting.pop(image), axis=1)
                pairs = zip(sizes, self.scales.gains, strict=True)
                first.levels[image] = [noise.level(one, fractional, gain) for one, gain in pairs]
        return first

    def finish(self, total: _Samples | None, part: Box, findings: Findings) -> Any:
        assert total
        levels, gains = (
            np.array([row for _, row in sorted(total.levels.items())]),
            self.scales.gains,
        )
        return noise.limited(levels, levels[:, :1], gains / gains[0])

    def _with_neighbours(self, region: Box) -> Box:
        return self.scales.grown(region, [0] * (len(self.scales.searched) - 1) + [1])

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
    """By image: the parts of those that are incomplete, and the noise of the others."""

    waiting: dict[int, list[Any]]
    complete: dict[int, list[Any]]


class NoiseSurvey(Reduction[_Samples]):
    """Gives the noise of each image at each scale, as ``noise_of`` does."""

    def __init__(self, scales: Scales, sign: int) -> None:
        self.scales = scales
        self.lattice = scales.lattice
        self.sign = sign
        shape = (math.prod(scales.images), len(scales.sizes), 2)
        self.output = Description.bare(shape, np.dtype(float))

    @property
    def domain(self) -> Shape:
        return self.scales.source.shape

    def regions(self, block: Shape) -> Iterator[Box]:
        scales = self.scales
        count = len(self.scales.searched)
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
        """An image's samples are a row for each scale; grain; fractions; and their numbers."""
        (block,) = blocks
        scales = self.scales
        covered = self._with_neighbours(region)
        held = scales.grown(covered, scales.halo)
        block = scales.arranged(block)
        pairs = zip(self.lattice.positions, scales.space(region), strict=True)
        inside = [(at >= span.start) & (at < span.stop) for at, span in pairs]
        positions = [at[kept] for at, kept in zip(self.lattice.positions, inside, strict=True)]
        samples = [
            noise.sample_response(response, positions, scales.space(covered), self.sign)
            for response in (
                scales.response(n, block, held, covered) for n in range(len(scales.sizes))
            )
        ]
        pixels = block.reshape(-1, *shape_of(scales.space(held)))
        samples += noise.sample_pixels(pixels, positions, scales.space(held))
        samples.append(np.tile(self.lattice.numbers[np.ix_(*inside)].ravel(), (len(pixels), 1)))
        images = zip(scales.image_numbers(region), np.stack(samples, axis=1), strict=True)
        found = _Samples({image: [part] for image, part in images if part.size}, {})
        return self.merge(_Samples({}, {}), found)

    def merge(self, first: _Samples, second: _Samples) -> _Samples:
        first.complete |= second.complete
        for image, parts in second.waiting.items():
            parts = first.waiting[image] = first.waiting.get(image, []) + parts
            if sum(part.shape[1] for part in parts) == self.lattice.size:
                samples = np.concatenate(first.waiting.pop(image), axis=1)
                first.complete[image] = self._noise(samples[:-1, None, samples[-1].argsort()])
        return first

    def finish(self, total: _Samples | None, part: Box, findings: Findings) -> Any:
        assert total
        found = np.array([row for _, row in sorted(total.complete.items())])
        return noise.limited(
            found, found[:, :1], (self.scales.gains / self.scales.gains[0])[:, None]
        )

    def _noise(self, samples: Any) -> list[Any]:
        scales = self.scales
        *responses, grains, fractions = samples
        tiles = (
            noise.tiles_of(self.lattice, one.astype(scales.real), grains, fractions > 0)
            for one in responses
        )
        return [
            noise.noise_of(*one)[0] for one in zip(tiles, scales.gains, scales.whites, strict=True)
        ]

    def _with_neighbours(self, region: Box) -> Box:
        return self.scales.grown(region, [0] * (len(self.scales.searched) - 1) + [1])

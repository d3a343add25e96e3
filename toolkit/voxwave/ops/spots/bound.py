"""spots fitted to one input: the search of one block, scale by scale."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, on_gpu
from voxwave.core.chain import Chain
from voxwave.core.passes import Passes
from voxwave.core.regions import Box, Selection, Shape, selection_of, shape_of, size_of
from voxwave.core.step import NOT_FINITE, Counts, Findings, Reduction, Tally
from voxwave.ops.spots import cpu, noise, surroundings
from voxwave.ops.spots import gpu as kernels
from voxwave.ops.spots.labels import LabelImage
from voxwave.ops.spots.peaks import Field, Neighbour, Site
from voxwave.ops.spots.plateaus import EXACT, LEAST_WIDTHS, ROUGH
from voxwave.ops.spots.rows import Found, spot_report, spot_rows, table_of
from voxwave.ops.spots.scales import Scales
from voxwave.ops.spots.survey import NoiseSurvey


@dataclass(eq=False)
class BoundSpots(Reduction[list[Found]]):
    scales: Scales
    #: One, or one for each channel.
    threshold: float | tuple[float, ...] | None
    #: As in ``Field``.
    sign: int
    #: The least distance between spots, in samples on each searched axis.
    apart: Any | None
    known_warnings: dict[str, str]
    labels: LabelImage | None = None
    #: The noise of each image at each scale, once a survey has found it.
    surveyed: Any | None = None
    #: Without a survey, even a GPU that runs short of memory must not cut an image.
    needs_whole_images: bool = False

    picture = "spots"
    counts_not_finite = True

    def __post_init__(self) -> None:
        self.output = table_of(self.scales, self.labels is not None)

    @property
    def domain(self) -> Shape:
        return self.scales.source.shape

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(self.scales.grown(region, self._margin))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        size = size_of(region)
        responses = min(len(self.scales.sizes), 3)
        listing = kernels.scratch_bytes(size) if gpu else cpu.scratch_bytes(size)
        return self.scales.scratch_bytes(self._with_neighbours(region), responses, gpu) + listing

    def cost(self) -> float:
        return sum(log.cost() + 0.5 for log in self.scales.filters)

    def can_cut(self, axis: int) -> bool:
        return not (self.needs_whole_images and axis in self.scales.searched)

    def prepare(self, passes: Passes) -> Chain:
        source, *labels = passes.inputs
        step = self
        if self.labels:
            opened = passes.runner.readable(passes.kept(labels[0]))
            step = replace(self, labels=replace(self.labels, opened=opened))
        if self.threshold is not None or 0 in self.domain:
            return Chain(step, source)
        block = passes.block(step, source)
        if block and all(block[axis] >= self.domain[axis] for axis in self.scales.searched):
            return Chain(step._by_whole_images, source)
        source = passes.reread(source)
        surveyed = passes.reduce(NoiseSurvey(self.scales, self.sign), source)
        return Chain(replace(step, surveyed=surveyed), source)

    def merge(self, first: list[Found], second: list[Found]) -> list[Found]:
        first += second
        return first

    def finish(self, total: list[Found] | None, part: Box, findings: Findings) -> Any:
        rows, levels = spot_rows(
            self.scales, total or [], self.apart, self.labels, self.threshold is None
        )
        findings.report = spot_report(self.scales, len(rows), self.threshold, levels)
        return rows

    def apply(
        self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None
    ) -> list[Found]:
        (block,) = blocks
        scales = self.scales
        device = kernels if on_gpu(block) else cpu
        held = scales.grown(region, self._margin)
        covered = self._with_neighbours(region)
        block = scales.arranged(block)
        responses = itertools.chain(
            (scales.response(scale, block, held, covered) for scale in range(len(scales.sizes))),
            [None],
        )
        smaller = None
        response = next(responses)
        first_noise = None
        site = self._site(block, region, covered, held)
        images = scales.image_numbers(region)
        spots = []
        all_levels = np.empty((len(images), len(scales.sizes)))
        for scale, gain in enumerate(scales.gains.tolist()):
            larger = next(responses)
            if self.threshold is not None:
                found_noise = self._given(images)[:, None] * gain
            elif self.surveyed is not None:
                found_noise = self.surveyed[images, scale]
            else:
                tiles = device.tiles(response, site.pixels, scales.lattice, self.sign)
                own = noise.noise_of(tiles, gain, scales.whites[scale])
                first_noise = own if first_noise is None else first_noise
                found_noise = noise.limited(own, first_noise, gain / scales.gains[0])
            sides = self._neighbour(smaller, scale, -1), self._neighbour(larger, scale, 1)
            sigmas = scales.in_space(scales.sigmas[scale].tolist(), 1e-3)
            taps = scales.shape_taps[scale] if self.threshold is None else ()
            field = Field(scale, response, self.sign, gain, found_noise, *sides, sigmas, taps)
            found = device.find_spots(site, field)
            all_levels[:, scale] = field.levels
            if taps:
                found = surroundings.judged(site, field, found)
            found["image"] = images[found["image"]]
            spots.append(found)
            smaller = response
            response = larger
            del field, sides  # or a fourth response would be held
        return [Found(spots, images, all_levels)]

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            return self.known_warnings
        return self.known_warnings | {
            NOT_FINITE: f"{counts[NOT_FINITE]} of the input's samples were missing (NaN or "
            "Inf), and no spot is found within 4 sigma of one; smooth --nan fill fills them"
        }

    @cached_property
    def _reach(self) -> tuple[int, ...]:
        return tuple(radius + 1 for radius in self.scales.halo)

    @cached_property
    def _margin(self) -> tuple[int, ...]:
        least = surroundings.GRAIN_REACH if self.threshold is None else 0
        return (*self._reach[:-2], *(max(radius, least) for radius in self._reach[-2:]))

    @cached_property
    def _by_whole_images(self) -> "BoundSpots":
        return replace(self, needs_whole_images=True)

    def _given(self, images: Any) -> Any:
        if not isinstance(self.threshold, tuple):
            return np.full(len(images), self.threshold)
        axis = self.scales.others.index(self.scales.source.channel_axis or 0)
        return np.take(self.threshold, np.unravel_index(images, self.scales.images)[axis])

    def _with_neighbours(self, region: Box) -> Box:
        return self.scales.grown(region, [1] * len(self.scales.searched))

    def _neighbour(self, response: Block | None, scale: int, step: int) -> Neighbour:
        if response is None:
            return Neighbour(None, 0.0)
        weights = self.scales.weights
        return Neighbour(response, self.sign * float(weights[scale + step] / weights[scale]))

    def _site(self, block: Block, region: Box, covered: Box, held: Box) -> Site:
        scales = self.scales
        inner, outer, whole = map(scales.space, (region, covered, held))
        corner = tuple(span.start for span in outer)

        def widths(kind: int) -> tuple[float, ...]:
            sigmas = scales.in_space(scales.sigmas[0].tolist(), math.inf)
            return tuple(max(3, LEAST_WIDTHS[kind] * sigma) for sigma in sigmas)

        return Site(
            block.reshape(-1, *shape_of(whole)),
            tuple(range(a.start - at, a.stop - at) for a, at in zip(inner, corner, strict=True)),
            tuple(at - span.start for at, span in zip(corner, whole, strict=True)),
            corner,
            scales.shape,
            scales.in_space(self._reach, 0),
            (widths(EXACT), widths(ROUGH)),
        )

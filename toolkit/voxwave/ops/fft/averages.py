"""``--average``: the mean or the median of a spectrogram's frames."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu, to_host
from voxwave.core.chain import Chain, Passes, Planned
from voxwave.core.description import Description
from voxwave.core.inputs import HeldArray, Input
from voxwave.core.regions import (
    Box,
    Selection,
    Shape,
    index_of,
    shape_of,
    size_of,
    spliced,
    tiles,
    whole,
)
from voxwave.core.step import NOT_FINITE, Findings, Reduction, Report, Tally
from voxwave.ops.fft import welch
from voxwave.ops.fft.bound import BoundFft
from voxwave.ops.reduce.along import Along
from voxwave.ops.reduce.bound import statistics_of
from voxwave.ops.reduce.statistics import Statistic
from voxwave.system.parallel import in_parallel

_CPU_TILE, _GPU_TILE = 2**18, 2**24


class _FrameSums(Reduction[Any]):
    """Over the finite frames. After the bins comes one more entry, which counts those."""

    def __init__(self, frames: BoundFft) -> None:
        self._frames, self._axis = frames, frames.transform.axes[0].axis
        self.kept = tuple(
            a for a in range(len(self.domain)) if a not in (self._axis, self._axis + 1)
        )
        self.output = Description.bare(
            (*(self.domain[a] for a in self.kept), self.domain[self._axis + 1] + 1), np.dtype(float)
        )

    @property
    def domain(self) -> Shape:
        return self._frames.output.shape

    def can_cut(self, axis: int) -> bool:
        return self._frames.can_cut(axis)

    def needs(self, region: Box, which: int = 0) -> Selection:
        return self._frames.needs(region)

    def share_of_input(self, share: Box) -> Box:
        return self._frames.share_of_input(share)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return self._frames.scratch_bytes(region, gpu) + 13 * size_of(region)

    def cost(self) -> float:
        return self._frames.cost()

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Any:
        (block,), axis, frames = blocks, self._axis, self._frames
        if on_gpu(block) and welch.takes(frames.transform):
            both = np.concatenate(welch.power_sums(frames.transform, block), axis=1)
            return both.transpose(0, 2, 1).reshape(shape_of(self.placed(region)))
        held, xp = tuple(span for (span,) in frames.needs(region)), array_module(block)

        def of_run(run: Box) -> Any:
            samples = block[index_of(tuple(span for (span,) in frames.needs(run)), held)]
            values = frames.apply([xp.ascontiguousarray(samples)], run, tally, None)
            is_used = xp.isfinite(values).all(axis + 1, keepdims=True)
            sums = (values if is_used.all() else xp.where(is_used, values, 0)).sum(axis, np.float64)
            return np.moveaxis(
                np.concatenate([to_host(sums), to_host(is_used.sum(axis))], axis), axis, -1
            )

        count = max(
            (_GPU_TILE if on_gpu(block) else _CPU_TILE) * len(region[axis]) // size_of(region), 1
        )
        runs = tiles(region, spliced(shape_of(region), axis, (count,)))
        return sum(map(of_run, runs) if on_gpu(block) else in_parallel(of_run, runs))

    def merge(self, first: Any, second: Any) -> Any:
        return first + second

    def finish(self, total: Any, part: Box, findings: Findings) -> Any:
        count = self.domain[self._axis]
        if left_out := int((count - total[..., -1]).sum()):
            findings.counts[NOT_FINITE] += left_out
        return total

    def warnings(self, counts: Counter[str]) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            return self._frames.notes
        frames = self.domain[self._axis] * math.prod(self.output.shape[:-1])
        return self._frames.notes | {
            NOT_FINITE: f"{counts[NOT_FINITE]} of {frames} frames held NaN or Inf, and are left out"
        }

    def report(self, device: int | None) -> Report:
        return self._frames.report(device)


@dataclass(eq=False)
class Averaged(Planned):
    #: It gives powers or magnitudes.
    frames: BoundFft
    #: One transform, whose result is described and calibrated as the average is.
    like: BoundFft
    average: str
    picture = "average"

    def __post_init__(self) -> None:
        self.output, self._sums = self.like.output, _FrameSums(self.frames)

    def cost(self) -> float:
        return self.frames.cost() * self.frames.output.size / max(self.output.size, 1)

    def prepare(self, passes: Passes) -> Input:
        axis, calibration = self.frames.transform.axes[0].axis, self.like.calibration
        if not self.output.size:
            return HeldArray(np.empty(self.output.shape, self.output.dtype), self.output)
        sums = np.moveaxis(passes.reduce(self._sums), -1, axis)
        values, counts = np.split(sums, [sums.shape[axis] - 1], axis)
        with np.errstate(all="ignore"):
            values = values / counts if self.average == "mean" else self._medians(passes, axis)
            if self.average == "median" and calibration and calibration.name == "psd":
                values /= _median_bias(counts)
            if calibration:
                calibration.apply(values, whole(values.shape))
            values = 10 * np.log10(values) if self.like.transform.spectrum == "db" else values
            return HeldArray(np.ascontiguousarray(values, self.output.dtype), self.output)

    def _medians(self, passes: Passes, axis: int) -> Any:
        along = Along(self.frames.output, (axis,), ignores=True)
        spectrogram = passes.kept(Chain(self.frames, *passes.inputs))
        medians = statistics_of(
            passes,
            spectrogram,
            along,
            (Statistic("median", 0.5),),
            along.described(np.dtype(float)),
        )
        return to_host(passes.held(medians))


def _median_bias(counts: Any) -> Any:
    """The median of so many powers of noise, over their mean (Allen et al. 2012, appendix B)."""
    evens = 2.0 * np.arange(1, counts.max() // 2 + 1)
    partial_sums = np.append(1, 1 + np.cumsum(1 / (evens + 1) - 1 / evens))
    return partial_sums[np.maximum(counts - 1, 0).astype(int) // 2]

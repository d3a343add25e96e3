"""``--average``: the mean or the median of a spectrogram's frames."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu, to_host
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.inputs import HeldArray, Input
from voxwave.core.metadata import Kind
from voxwave.core.passes import Composite, Passes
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
from voxwave.core.step import NOT_FINITE, BoundStep, Findings, Reduction, Report, Tally
from voxwave.ops.fft import welch
from voxwave.ops.fft.bound import BoundFft
from voxwave.ops.shared.statistics.names import Statistic
from voxwave.ops.shared.statistics.reduced_axes import ReducedAxes
from voxwave.ops.shared.statistics.steps import statistics_of
from voxwave.system.parallel import in_parallel

_CPU_TILE = 2**18
_GPU_TILE = 2**24


class _FrameSums(Reduction[Any]):
    """Over the finite frames. After the bins comes one more entry, which counts those."""

    def __init__(self, frames: BoundFft) -> None:
        self._frames = frames
        self._axis = frames.transform.axes[0].axis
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
        return np.moveaxis(
            np.concatenate(
                [to_host(one) for one in self.of_block(blocks[0], region, tally)], self._axis
            ),
            self._axis,
            -1,
        )

    def of_block(self, block: Block, region: Box, tally: Tally) -> list[Block]:
        """The sums and the counts, on the block's device."""
        axis = self._axis
        frames = self._frames
        if on_gpu(block) and welch.takes(frames.transform):
            shape = spliced(block.shape, axis, (-1,))
            return [one.reshape(shape) for one in welch.power_sums(frames.transform, block)]
        held = tuple(span for (span,) in frames.needs(region))
        xp = array_module(block)

        def of_run(run: Box) -> Any:
            samples = block[index_of(tuple(span for (span,) in frames.needs(run)), held)]
            values = frames.apply([xp.ascontiguousarray(samples)], run, tally, None)
            is_used = xp.isfinite(values).all(axis + 1, keepdims=True)
            sums = (values if is_used.all() else xp.where(is_used, values, 0)).sum(axis, np.float64)
            return sums, is_used.sum(axis)

        count = max(
            (_GPU_TILE if on_gpu(block) else _CPU_TILE) * len(region[axis]) // size_of(region), 1
        )
        runs = tiles(region, spliced(shape_of(region), axis, (count,)))
        parts = map(of_run, runs) if on_gpu(block) else in_parallel(of_run, runs)
        return [sum(column) for column in zip(*parts, strict=True)]

    def merge(self, first: Any, second: Any) -> Any:
        return first + second

    def finish(self, total: Any, part: Box, findings: Findings) -> Any:
        count = self.domain[self._axis]
        if left_out := int((count - total[..., -1]).sum()):
            findings.counts[NOT_FINITE] += left_out
        return total

    def warnings(self, counts: Counter[str]) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            return self._frames.known_warnings
        frames = self.domain[self._axis] * math.prod(self.output.shape[:-1])
        return self._frames.known_warnings | {
            NOT_FINITE: f"{counts[NOT_FINITE]} of {frames} frames held NaN or Inf, and are left out"
        }

    def report(self, device: int | None) -> Report:
        return self._frames.report(device)


def _shown(averages: Block, like: BoundFft, region: Box) -> Block:
    if like.calibration:
        like.calibration.apply(averages, region)
    xp = array_module(averages)
    return xp.ascontiguousarray(
        10 * xp.log10(averages) if like.transform.spectrum == "db" else averages, like.output.dtype
    )


class _Mean(BoundStep):
    """Where a block holds all frames of its series, nothing need wait for the GPU."""

    def __init__(self, sums: _FrameSums, frames: BoundFft, like: BoundFft) -> None:
        self._sums = sums
        self._like = like
        self.output = like.output
        self._axis = frames.transform.axes[0].axis

    def can_cut(self, axis: int) -> bool:
        return axis != self._axis

    def needs(self, region: Box, which: int = 0) -> Selection:
        return self._sums.needs(self._with_frames(region))

    def share_of_input(self, share: Box) -> Box:
        return self._sums.share_of_input(self._with_frames(share))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return self._sums.scratch_bytes(self._with_frames(region), gpu)

    def cost(self) -> float:
        return self._sums.cost() * self._sums.domain[self._axis]

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        sums, counts = self._sums.of_block(blocks[0], self._with_frames(region), tally)
        if tally.is_thorough and all(tally.share) and not tally.share[self._axis].start:
            tally.add(NOT_FINITE, int((self._sums.domain[self._axis] - counts).sum()))
        with np.errstate(all="ignore"):
            return _shown(sums / counts, self._like, region)

    def warnings(self, counts: Counter[str]) -> dict[str, str]:
        return self._sums.warnings(counts)

    def report(self, device: int | None) -> Report:
        return self._sums.report(device)

    def _with_frames(self, region: Box) -> Box:
        return (*region[: self._axis], range(self._sums.domain[self._axis]), *region[self._axis :])


@dataclass(eq=False)
class Averaged(Composite):
    #: It gives powers or magnitudes.
    frames: BoundFft
    #: One transform, whose result is described and calibrated as the average is.
    like: BoundFft
    average: str
    picture = "average"
    gives = Kind.SPECTRUM

    def __post_init__(self) -> None:
        self.output = self.like.output
        self._sums = _FrameSums(self.frames)
        self._at_once = _Mean(self._sums, self.frames, self.like)

    @property
    def keeps_value_unit(self) -> bool:
        return self.like.keeps_value_unit

    def cost(self) -> float:
        return self.frames.cost() * self.frames.output.size / max(self.output.size, 1)

    def prepare(self, passes: Passes) -> BoundStep | Input:
        axis = self.frames.transform.axes[0].axis
        calibration = self.like.calibration
        if not self.output.size:
            return HeldArray(np.empty(self.output.shape, self.output.dtype), self.output)
        if (
            self.average == "mean"
            and (block := passes.block(self._sums))
            and block[axis] >= self._sums.domain[axis]
        ):
            return self._at_once
        (source,) = passes.inputs
        if self.average == "median":
            source = passes.reread(source)
        sums = np.moveaxis(passes.reduce(self._sums, source), -1, axis)
        values, counts = np.split(sums, [sums.shape[axis] - 1], axis)
        with np.errstate(all="ignore"):
            values = values / counts if self.average == "mean" else self._medians(passes, source)
            if self.average == "median" and calibration and calibration.name == "psd":
                values /= _median_bias(counts)
            return HeldArray(_shown(values, self.like, whole(values.shape)), self.output)

    def _medians(self, passes: Passes, source: Node) -> Any:
        along = ReducedAxes(self.frames.output, (self.frames.transform.axes[0].axis,), ignores=True)
        spectrogram = passes.kept(Chain(self.frames, source))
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

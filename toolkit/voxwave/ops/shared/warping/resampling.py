"""The steps that interpolate an array under a warp."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.chain import Node
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, gpu_can_hold
from voxwave.core.passes import Composite, Passes
from voxwave.core.regions import Box, Selection, Shape, shape_of, size_of
from voxwave.core.step import NOT_FINITE, BoundStep, Counts, Tally
from voxwave.cuda.kernels import Launch
from voxwave.ops.shared.edges.folding import fold
from voxwave.ops.shared.separable.bound import BoundFilter
from voxwave.ops.shared.separable.stage import Stage
from voxwave.ops.shared.warping import cpu, gpu
from voxwave.ops.shared.warping.moving import Move, Track
from voxwave.ops.shared.warping.sides import Side, samples_met
from voxwave.ops.shared.warping.warp import Warp
from voxwave.system.session import cores

_POLE = math.sqrt(3) - 2
# By the bytes of a float: how far a sample weighs in a spline's coefficients, above rounding.
_SPLINE_RADII = {4: 12, 8: 28}
# SciPy repeats the edge so many times before it fits a spline under ``nearest``.
_NEAREST_PADDING = 12


def resampling(source: Description, output: Description, warp: Warp) -> BoundStep:
    return _Spline(source, output, warp) if warp.order == 3 else Resample(source, output, warp)


class Resample(BoundStep):
    keeps_units = True

    def __init__(self, source: Description, output: Description, warp: Warp) -> None:
        self.output = output
        self.on_host = not gpu_can_hold(source.dtype)
        self._source = source
        self._warp = warp
        if output.dtype.kind == "c" and warp.drift is not None:
            self._warp = replace(warp, drift=warp.drift[..., None, :])

    def needs(self, region: Box, which: int = 0) -> Selection:
        warp = self._warp
        spans: list[tuple[range, ...]] = [(span,) for span in region]
        for axis, taps in zip(warp.axes, warp.taps_of(region), strict=True):
            spans[axis] = samples_met(taps, self._source.shape[axis], warp.mode)
        return tuple(spans)

    def share_of_input(self, share: Box) -> Box:
        """Shares may overlap here, since a warp's parts do not tile its input."""
        if not all(share):
            return tuple(span[:0] for span in share)
        return tuple(spans[0] for spans in self.needs(share))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 0 if gpu else min(cpu.TILE_BYTES * cores(), 128 * size_of(region))

    def cost(self) -> float:
        warp = self._warp
        if warp.is_translation:
            return 1.0 + len(warp.axes) * warp.order
        return 4.0 + 2.0 * float((warp.order + 1) ** len(warp.axes))

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        xp = array_module(block)
        if out is None:
            out = xp.empty(shape_of(region), self.output.dtype)
        target = out
        if out.dtype.kind == "c":
            block, target = (one[..., None].view(one.real.dtype) for one in (block, out))
            region = (*region, range(2))
        if not on_gpu(block):
            sides = self._sides(region, block.shape)
            cpu.resample(self._warp, block, sides, region, target, self.output.size)
            return out
        launch = self._launch(region, block.shape, block.dtype, target.dtype)
        arrays = [block, target]
        if self._warp.drift is not None:
            arrays.append(xp.asarray(np.ascontiguousarray(self._warp.drift_in(region))))
        elif launch.kernel.name == "gather":
            arrays.append(None)
        launch(block.data.device_id, *arrays)
        return out

    def _sides(self, region: Box, held: Shape) -> list[Side]:
        met = self.needs(region)
        return [Side.of(self._source.shape[a], met[a], held[a]) for a in self._warp.axes]

    # Planning takes as long as a kernel on a large image.
    @cached_property
    def _launch(self) -> Callable[[Box, Shape, DType, DType], Launch]:
        @lru_cache(maxsize=32)
        def plan(region: Box, held: Shape, source: DType, target: DType) -> Launch:
            job = (self._warp, held, self._sides(region, held), region, source, target)
            return gpu.slices_launch(*job) or gpu.gather_launch(*job)

        return plan


class _Coefficients(BoundFilter):
    """A spline's recursive filter, as taps that end where they fall below rounding."""

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            return {}
        return {
            NOT_FINITE: f"{counts[NOT_FINITE]} of the input's samples held NaN or Inf, which a "
            f"spline spreads over {_SPLINE_RADII[self.real.itemsize] + 2} samples; "
            "--method linear spreads it over one, and smooth --nan fill fills them in"
        }


def spline_coefficients(
    source: Description, dtype: DType, axes: Sequence[int], mode: str
) -> BoundStep:
    real = np.empty(0, dtype).real.dtype
    radius = _SPLINE_RADII[real.itemsize]
    taps: Any = _POLE ** abs(np.arange(-radius, radius + 1))
    taps /= taps.sum()
    shape = source.shape
    stages = tuple(Stage(shape, axis, mode, fold(taps, shape[axis], mode)) for axis in axes)
    return _Coefficients(source, replace(source, dtype=dtype), stages, real, 0.0, "propagate", {})


class _Spline(Composite):
    keeps_units = True

    def __init__(self, source: Description, output: Description, warp: Warp) -> None:
        self.output = output
        self._steps: list[BoundStep] = []
        if warp.mode == "nearest":
            pads = [_NEAREST_PADDING * (axis in warp.axes) for axis in range(len(source.shape))]
            shape = tuple(n + 2 * pad for n, pad in zip(source.shape, pads, strict=True))
            padded = Description.bare(shape, source.dtype)
            tracks = [Track(axis, -pad) for axis, pad in enumerate(pads)]
            self._steps.append(Move(source.shape, padded, tracks, "nearest"))
            source = padded
            warp = replace(warp, offset=warp.offset + _NEAREST_PADDING)
        mode = "reflect" if warp.mode == "nearest" else warp.tap_mode
        coefficients = spline_coefficients(source, output.dtype, warp.axes, mode)
        self._steps += [coefficients, Resample(coefficients.output, output, warp)]
        self.on_host = not gpu_can_hold(source.dtype)

    def cost(self) -> float:
        return sum(step.cost() for step in self._steps)

    def prepare(self, passes: Passes) -> Node:
        node = passes.inputs[0]
        for step in self._steps:
            node = passes.then(step, node)
        return node

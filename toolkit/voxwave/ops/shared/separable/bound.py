"""A separable filter fitted to one input: halos, missing values and complex parts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.missing import count_not_finite, is_moderate, overflow_warning
from voxwave.core.regions import (
    Box,
    Selection,
    index_of,
    joined_shape,
    shape_of,
    size_of,
    whole,
)
from voxwave.core.step import NOT_FINITE, BoundStep, Counts, Launcher, Tally
from voxwave.ops.shared.separable import by_fft, gpu, weighted
from voxwave.ops.shared.separable.kernel_parameters import Weighing, padded
from voxwave.ops.shared.separable.stage import Pass, Stage, plan_passes


@dataclass(frozen=True, eq=False)
class BoundFilter(BoundStep):
    source: Description
    output: Description
    stages: tuple[Stage, ...]
    #: The type to compute in.
    real: DType
    cval: float
    nan: str
    #: What was already worth a warning when the step was bound, by topic.
    known_warnings: dict[str, str]

    @property
    def counts_not_finite(self) -> bool:
        return self.nan == "propagate"

    def may_be_spoiled(self, result: Block) -> bool:
        if self.source.dtype.kind not in "fc":
            return False
        if self._spread is not None and not on_gpu(result):
            axis = self.stages[0].axis
            step = 2 * self._spread + 1
            rows = slice((result.shape[axis] - 1) % step // 2, None, step)
            # Whatever could overflow in the other rows leaves these very large.
            if is_moderate(result[(*[slice(None)] * axis, rows)]):
                return False
        return count_not_finite(result) > 0

    @cached_property
    def _spread(self) -> int | None:
        """Return how far along the first axis each sample surely weighs in, if this is a mean."""
        if not (self.stages and self.keeps_units and self.output.dtype.kind == "f"):
            return None
        if any((s.taps < 0).any() or s.taps[s.radius] < 1e-3 for s in self.stages):
            return None
        taps = self.stages[0].taps
        radius = self.stages[0].radius
        weighs = np.minimum(taps, taps[::-1])[radius:] > 1e-5
        return int(np.argmin(np.append(weighs, False))) - 1

    @property
    def is_signed(self) -> bool:
        return any(
            stage.curvature is not None or abs(stage.taps.sum()) <= 1e-3 * abs(stage.taps).sum()
            for stage in self.stages
        )

    @property
    def keeps_units(self) -> bool:
        gain = math.prod(stage.taps.sum() for stage in self.stages)
        return math.isclose(gain, 1, rel_tol=1e-3) and not self.is_signed

    def needs(self, region: Box, which: int = 0) -> Selection:
        spans: list[tuple[range, ...]] = [(span,) for span in region]
        for stage in self.stages:
            spans[stage.axis] = stage.reach(region[stage.axis]).pieces
        return tuple(spans)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        shape = list(joined_shape(self.needs(region)))
        block = math.prod(shape)
        result = size_of(region)
        size = self.real.itemsize
        with_halos = list(shape_of(region))
        carried = 0
        peak = 0
        tiles = 0
        fused = 0
        for stage in self.stages:
            shape[stage.axis] = outputs = len(region[stage.axis])
            with_halos[stage.axis] += 2 * stage.radius
            # Beside its smooth, a Laplacian has a total and, under normalize, an edge term.
            extra = 0 if stage.curvature is None else 1 + (stage.mode == "normalize")
            is_first_of_volume = gpu and len(self.stages) == 3 and stage is self.stages[0]
            held = padded(tuple(shape)) if is_first_of_volume else shape
            made = (extra + (stage is not self.stages[-1])) * math.prod(held) * size
            if is_first_of_volume and self.nan != "propagate":
                fused = 2 * made
            peak = max(peak, carried + made)
            carried = made
            if stage.radius > by_fft.LONGEST_DIRECT:
                lines = math.prod(shape) // outputs
                tiles = max(tiles, by_fft.scratch_bytes(lines, outputs, stage.radius, gpu))
        if not gpu:
            from voxwave.ops.shared.separable import cpu

            laplacian = any(stage.curvature is not None for stage in self.stages)
            tiles = max(tiles, cpu.scratch_bytes(tuple(with_halos), self.real, laplacian))
        if self.source.dtype.kind == "c":
            peak += block * self.source.dtype.itemsize // 2 + result * size
        if self.nan != "propagate":
            peak += block * (self.source.dtype.itemsize + 1) + result * (size + 2)
        return max(peak, fused) + tiles + (result if self.source.dtype.kind in "fc" else 0)

    def cost(self) -> float:
        total = 0.0
        for stage in self.stages:
            taps = min(len(stage.taps), 2 * by_fft.LONGEST_DIRECT)
            total += (0.8 + 0.08 * taps) * (1 if stage.curvature is None else 2.3)
        parts = self.output.dtype.itemsize / 4
        return total * parts * (1 if self.nan == "propagate" else 3)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        if out is None:
            out = array_module(block).empty(shape_of(region), self.output.dtype)
        if self.nan == "propagate" and block.dtype.kind != "c":
            self._convolve(block, region, self.cval, out)
            return out
        if block.dtype.kind == "c":
            xp = array_module(block)
            valid = self._valid(block)
            part = xp.empty(out.shape, self.real)
            for source, target, cval in (
                (block.real, out.real, self.cval),
                (block.imag, out.imag, 0),
            ):
                self._filter(xp.ascontiguousarray(source), valid, region, cval, part)
                target[...] = part
        elif fused := self._fused(block, region):
            fused(block, out)
        else:
            self._filter(block, self._valid(block), region, self.cval, out)
        if tally.is_thorough and self.nan == "fill" and block.dtype.kind in "fc":
            tally.add("unfilled", count_not_finite(out[index_of(tally.share, region)]))
        return out

    def launcher(self, inputs: Sequence[Description], device: int) -> Launcher | None:
        passes = self._passes(whole(self.output.shape), self.cval)
        if not passes or self.nan != "propagate" or self.source.dtype.kind == "c":
            return None
        plan = self._gpu_plan(passes, self.source.shape, self.source.dtype, self.real, device)
        if plan.volumes:
            return partial(plan.volumes[-1], device)
        return partial(gpu.run, plan, passes, device)

    def warnings(self, counts: Counts) -> dict[str, str]:
        warnings = dict(self.known_warnings)
        if math.isfinite(self.cval):
            warnings |= overflow_warning(counts, self.real)
        if count := counts[NOT_FINITE]:
            warnings[NOT_FINITE] = (
                f"{count} of the input's samples held NaN or Inf, which spreads as far as the "
                "kernel reaches; smooth --nan fill fills them in, --nan ignore works around them"
            )
        if count := counts["unfilled"]:
            warnings[NOT_FINITE] = (
                f"{count} values have no valid sample within reach and stay NaN; "
                "a larger --sigma fills them"
            )
        return warnings

    def _held(self, region: Box) -> Box:
        """Return the region, moved so that ``index_of(box, held)`` finds a box in the block."""
        held = list(region)
        for stage in self.stages:
            span = region[stage.axis]
            held[stage.axis] = range(span.start - stage.reach(span).offset, span.stop)
        return tuple(held)

    def _valid(self, block: Block) -> Block | None:
        if self.nan == "propagate":
            return None
        return weighted.valid_samples(block) if on_gpu(block) else np.isfinite(block)

    def _fused(self, block: Block, region: Box) -> weighted.Fused | None:
        if not on_gpu(block):
            return None
        passes = self._passes(region, self.cval)
        device = block.data.device_id
        return self._fused_plan(passes, block.shape, block.dtype, self.real, self._weighing, device)

    def _filter(self, block: Block, valid: Block, region: Box, cval: float, out: Block) -> None:
        if valid is None:
            self._convolve(block, region, cval, out)
            return
        gpu = on_gpu(block)
        outside_is_valid = math.isfinite(self.cval) and self._mode == "constant"
        weight = array_module(block).empty_like(out)
        zeroed = (
            weighted.zeroed(block, valid) if gpu else np.where(valid, block, block.dtype.type(0))
        )
        self._convolve(zeroed, region, cval if outside_is_valid else 0.0, out)
        self._convolve(valid, region, float(outside_is_valid), weight)
        own = valid[index_of(region, self._held(region))]
        if gpu:
            weighted.divide(out, weight, own, self._weighing)
            return
        with np.errstate(all="ignore"):
            out /= weight
        out *= self._weighing.gain
        if self._weighing.keeps_gaps:
            np.copyto(out, self.real.type(np.nan), where=~own)

    @cached_property
    def _weighing(self) -> Weighing:
        gain = math.prod(math.fsum(stage.taps) for stage in self.stages)
        return Weighing(1.0 if self._mode == "normalize" else gain, self.nan == "ignore")

    @property
    def _mode(self) -> str | None:
        return self.stages[0].mode if self.stages else None

    # Planning takes longer than a kernel on a small image. These caches go with the filter.
    @cached_property
    def _passes(self) -> Callable[[Box, float], tuple[Pass, ...]]:
        return lru_cache(maxsize=32)(partial(plan_passes, self.stages))

    @cached_property
    def _gpu_plan(self) -> gpu.Planner:
        return lru_cache(maxsize=32)(gpu.plan)

    @cached_property
    def _fused_plan(self) -> weighted.Planner:
        return lru_cache(maxsize=32)(weighted.fused)

    def _convolve(self, block: Block, region: Box, cval: float, out: Block) -> None:
        passes = self._passes(region, cval)
        if not passes:
            with np.errstate(over="ignore"):
                out[...] = block
        elif on_gpu(block):
            gpu.convolve(block, passes, out, self._gpu_plan)
        else:
            from voxwave.ops.shared.separable import cpu  # OpenCV is slow to import

            cpu.convolve(block, passes, out)


def bind_stages(
    source: Description,
    output_dtype: DType,
    stages: list[Stage],
    cval: float,
    nan: str,
    known_warnings: dict[str, str],
) -> BoundFilter:
    """Wrap up the stages that a filter step worked out."""
    mode = stages[0].mode if stages else None
    cval = cval if mode == "constant" else 0.0
    if source.dtype.kind not in "fc" and math.isfinite(cval):
        nan = "propagate"  # integers have no missing values to work around
    real = np.empty(0, output_dtype).real.dtype
    output = replace(source, dtype=output_dtype)
    return BoundFilter(source, output, tuple(stages), real, cval, nan, known_warnings)

"""fft fitted to one input: which samples a block needs, and what is worth a warning."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.chain import Chain
from voxwave.core.description import Description
from voxwave.core.dtypes import widen_bfloat16
from voxwave.core.metadata import Kind
from voxwave.core.missing import count_not_finite
from voxwave.core.passes import Passes
from voxwave.core.regions import (
    Box,
    Selection,
    joined_shape,
    selection_of,
    shape_of,
    size_of,
)
from voxwave.core.step import NOT_FINITE, BoundStep, Counts, Report, Tally
from voxwave.cuda.runtime import describe_gpu
from voxwave.ops.calc.step import Calc
from voxwave.ops.fft.calibration import Calibration
from voxwave.ops.shared.fourier import gpu
from voxwave.ops.shared.fourier.radices import fewest_stages
from voxwave.ops.shared.fourier.tiling import LONGEST_IN_TILE, auto_plan, has_kernel
from voxwave.ops.shared.fourier.transform import Transform


@dataclass(eq=False)
class BoundFft(BoundStep):
    source: Description
    output: Description
    transform: Transform
    #: Whether the input, and the output, hold complex values as a last axis of 2.
    has_pairs: bool
    gives_pairs: bool
    known_warnings: dict[str, str]
    calibration: Calibration | None = None
    #: As the user gave it.
    frequency_unit: str | None = None
    #: The input without an axis of pairs, and with the user's rate.
    signal: Description | None = None
    counts_not_finite = True

    def __post_init__(self) -> None:
        self.picture = "plain" if self.transform.is_inverse else "spectrum"
        self.gives = Kind.SPECTRUM if self.output.metadata.spectrum else Kind.MEASUREMENT
        self._axes = {one.axis: one for one in self.transform.axes}
        #: The output's axis of frames, if it has one; that of their bins follows.
        self._frames = self.transform.axes[0].axis if self.transform.framing else None
        storage = self.transform.storage
        self._is_widened = storage.itemsize == 2 and storage != self.output.dtype
        # Planning takes longer than the kernels on a small array.
        self._program = lru_cache(maxsize=16)(partial(gpu.plan, self.transform))

    @property
    def keeps_value_unit(self) -> bool:
        return self.transform.spectrum in ("complex", "magnitude")

    def prepare(self, passes: Passes) -> "BoundFft | Chain":
        """Axes that do not fit in memory together are transformed in turn, through scratch."""
        job = self.transform
        source = passes.inputs[0]
        is_separable = (
            len(job.axes) > 1 and not job.removes_slopes and not (job.detrends and self._is_cropped)
        )
        if not is_separable or passes.fits(self):
            return self
        if job.detrends:
            axes = ",".join(str(one.axis) for one in job.axes)
            centring = Calc(
                expr=f"x - mean(x, '{axes}')", arrays=(), nan="propagate", precision="float64"
            )
            source = passes.then(centring.bind(self.source), source)
        early = replace(
            job, axes=job.axes[:-1], spectrum="complex", storage=job.real, detrends=False
        )
        lengths = {one.axis: job.results(one) for one in early.axes}
        shape = tuple(
            lengths.get(a, n)
            for a, n in enumerate(self.source.shape[: len(self.source.shape) - self.has_pairs])
        )
        between = Description.bare(shape, np.result_type(job.real, np.complex64))
        first = passes.then(
            BoundFft(source.description, between, early, self.has_pairs, False, {}), source
        )
        last = replace(
            self,
            source=between,
            transform=replace(job, axes=job.axes[-1:], detrends=False),
            has_pairs=False,
        )
        return Chain(last, passes.kept(first))

    def may_be_spoiled(self, result: Block) -> bool:
        """Every sample goes into every complex bin, so one bin of each transform tells."""
        if result.dtype.kind != "c" or self.transform.framing:
            return True
        first = tuple(slice(1 if axis in self._axes else None) for axis in range(result.ndim))
        return count_not_finite(result[first]) > 0

    @property
    def _is_cropped(self) -> bool:
        return any(one.taken < self.source.shape[one.axis] for one in self.transform.axes)

    def can_cut(self, axis: int) -> bool:
        if self.gives_pairs and axis == len(self.output.shape) - 1:
            return False
        return axis not in self._axes if self._frames is None else axis != self._frames + 1

    def needs(self, region: Box, which: int = 0) -> Selection:
        box = list(self._batch(region))
        for axis, one in self._axes.items():
            is_rolled = self.transform.is_inverse and self.transform.shifts
            box[axis] = range(self.source.shape[axis] if is_rolled else one.taken)
        if self.transform.framing and self._frames is not None:
            frame, hop = self.transform.framing
            span = region[self._frames]
            # Up to the next frame at least, so that no sample goes uncounted.
            stop = min((span.stop - 1) * hop + max(frame, hop), self.source.shape[self._frames])
            box[self._frames] = range(span.start * hop, stop)
        return selection_of((*box, range(2)) if self.has_pairs else tuple(box))

    def share_of_input(self, share: Box) -> Box:
        box = [span for (span,) in self.needs(share)]
        if self.transform.framing and self._frames is not None:
            stop = share[self._frames].stop
            if stop < self.output.shape[self._frames]:
                box[self._frames] = range(box[self._frames].start, stop * self.transform.framing[1])
        is_first = all(span and (self.can_cut(a) or not span[0]) for a, span in enumerate(share))
        return tuple(span if is_first else span[:0] for span in box)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        transform = self.transform
        needed = math.prod(joined_shape(self.needs(region))) // (1 + self.has_pairs)
        results = size_of(region) // (1 + self.gives_pairs)
        largest = max(needed, results) * 2 * transform.real.itemsize
        if gpu:
            from_library = any(
                not one.plan and not has_kernel(one.length) for one in transform.axes
            )
            is_long = any(one.length > LONGEST_IN_TILE for one in transform.axes)
            # Between axes, between stages, and cuFFT's own, which is most for a large prime.
            copies = (
                min(len(transform.axes) - 1, 2) + (4 if is_long else 0) + (8 if from_library else 0)
            )
            copies += 0 if transform.is_fusable else 3
            return largest * copies + needed * (9 if transform.detrends else 1)
        is_prepared = transform.window or transform.detrends or transform.shifts
        copies = 4 if is_prepared or any(one.plan for one in transform.axes) else 2
        # SciPy's roots and its scratch for a line; a large prime factor takes a padded transform.
        own = max(one.length * (3 if fewest_stages(one.length) else 12) for one in transform.axes)
        return copies * largest + own * 2 * transform.real.itemsize

    def cost(self) -> float:
        stages = sum(
            4 * len(one.plan) if one.plan else 0.5 * math.log2(one.length)
            for one in self.transform.axes
        )
        return (3 + stages) * self.transform.real.itemsize / 4 / (1 + self.gives_pairs)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        job = self.transform
        is_widened = self._is_widened
        dtype = job.storage if is_widened else self.output.dtype
        out = None if is_widened else out
        if on_gpu(block):
            out = array_module(block).empty(shape_of(region), dtype) if out is None else out
            if job.is_fusable:
                program = self._program(
                    block.shape, block.dtype, self.has_pairs, block.data.device_id
                )
                overflows = program.run(block, out)
            else:
                overflows = gpu.run_unfused(job, block, self.has_pairs, out)
        else:
            from voxwave.ops.shared.fourier import cpu  # SciPy is slow to import

            values = cpu.transform(job, block, self.has_pairs)
            shape = shape_of(region)
            is_final = job.spectrum == "complex" and (values.shape, values.dtype) == (shape, dtype)
            if out is None and is_final and values.flags.c_contiguous:
                return values
            out = np.empty(shape, dtype) if out is None else out
            overflows = cpu.store(job, values, out)
        if overflows:
            tally.add("overflow", 1)
        if self.calibration:
            self.calibration.apply(out, region)
        return widen_bfloat16(out) if is_widened else out

    def warnings(self, counts: Counts) -> dict[str, str]:
        warnings = dict(self.known_warnings)
        if count := counts[NOT_FINITE]:
            warnings[NOT_FINITE] = (
                f"{count} of the input's samples held NaN or Inf, and one spoils its whole "
                "transform; first fill them in with interp --nan fill or smooth --nan fill"
            )
        if counts["overflow"]:
            warnings["overflow"] = (
                "values overflow float16, whose largest is 65504, and became Inf or NaN; "
                "use --storage bfloat16, or scale them down with --norm"
            )
        return warnings

    def report(self, device: int | None) -> Report:
        plans = []
        phrases = []
        for axis, one in sorted(self._axes.items()):
            plan = one.plan
            if device is not None and plan is None:
                plan = auto_plan(one, self.transform, describe_gpu(device))
            plans.append(None if plan is None else list(plan))
            stages = "by scipy.fft" if device is None else "by cuFFT"
            if plan is not None:
                stages = f"in stages {','.join(map(str, plan))}" if plan else "needs no stage"
            phrases.append(f"{self.source.names[axis]} of {one.length} {stages}")
        return Report({"plan": plans}, (f"plan: {'; '.join(phrases)}",))

    def _batch(self, region: Box) -> Box:
        """Return a region of the output, with one span for each axis of the input's values."""
        region = region[: len(region) - self.gives_pairs]
        if self._frames is None:
            return region
        return region[: self._frames + 1] + region[self._frames + 2 :]

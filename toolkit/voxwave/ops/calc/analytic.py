"""hilbert: the analytic signal, by a transform of whole lines and its inverse."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.regions import Box, size_of, spliced
from voxwave.core.step import NOT_FINITE, BoundStep, Counts, Tally
from voxwave.ops.shared.fourier import gpu
from voxwave.ops.shared.fourier.radices import fewest_stages
from voxwave.ops.shared.fourier.transform import AxisTransform, Transform


class Analytic(BoundStep):
    counts_not_finite = True

    def __init__(self, source: Description, axis: int, real: DType) -> None:
        source.require_even([axis])
        self.output = replace(source, dtype=np.result_type(real, np.complex64))
        self._axis = axis
        self._length = length = source.shape[axis]
        is_strided = math.prod(source.shape[axis + 1 :]) > 1
        # The inverse pads the one-sided spectrum with zeros.
        forward = AxisTransform(axis, length, length, True, None, 1.0, is_strided)
        inverse = replace(forward, taken=forward.bins, is_real=False, scale=1 / max(length, 1))
        self._forward, self._inverse = (
            Transform((one,), one is inverse, real, real, "complex", False, None, False, None)
            for one in (forward, inverse)
        )
        self._program = lru_cache(maxsize=16)(gpu.plan)

    def can_cut(self, axis: int) -> bool:
        return axis != self._axis

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        # A length with a large prime factor takes a padded transform.
        copies = 5 if fewest_stages(self._length) else 13
        return copies * size_of(region) * self.output.dtype.itemsize

    def cost(self) -> float:
        return 6 + math.log2(self._length + 1)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        spectrum = self._transformed(self._forward, blocks[0], None)
        # These bins stand for their negative twins too.
        spectrum[(*[slice(None)] * self._axis, slice(1, (self._length + 1) // 2))] *= 2
        return self._transformed(self._inverse, spectrum, out)

    def _transformed(self, job: Transform, block: Block, out: Block | None) -> Block:
        if not on_gpu(block):
            from voxwave.ops.shared.fourier import cpu  # SciPy is slow to import

            return np.ascontiguousarray(cpu.transform(job, block, False))
        if out is None:
            shape = spliced(block.shape, self._axis, (job.results(job.axes[0]),))
            out = array_module(block).empty(shape, self.output.dtype)
        self._program(job, block.shape, block.dtype, False, block.device.id).run(block, out)
        return out

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            return {}
        return {
            NOT_FINITE: f"{counts[NOT_FINITE]} samples held NaN or Inf, and one spoils its whole "
            "line in hilbert; first fill them in with interp --nan fill"
        }

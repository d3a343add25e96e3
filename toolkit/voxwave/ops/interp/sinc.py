"""``--method sinc``: an even grid from even samples, through a low pass that nothing aliases in."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, gpu_can_hold
from voxwave.core.regions import (
    Box,
    Selection,
    ceil_div,
    index_of,
    joined_shape,
    selection_of,
    shape_of,
    size_of,
    spliced,
    tiles,
    whole,
)
from voxwave.core.step import NOT_FINITE, BoundStep, Counts, Tally
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch
from voxwave.ops.interp.result import Resampling
from voxwave.ops.shared.edges.extension import folded
from voxwave.ops.shared.fourier.tapering import as_frames
from voxwave.ops.shared.kaiser import kaiser_shape
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

# In cycles a sample of the coarser grid. Going down, the transition ends at its Nyquist frequency.
_TRANSITION = 0.1
_DECIBELS = 86
_THREADS = 256
_PERIODS_A_THREAD = 8
# The CPU multiplies matrices, which are mostly zeros if they make more outputs than this.
_GROUP = 32
_CPU_TILE = 2**19
# With more rows at a time, BLAS would start threads of its own inside ours.
_ROWS = 32


@cache
def kernel(real: DType) -> Kernel:
    return Kernel.of(
        __file__, "sinc", REAL=c_type(real), PERIODS=_PERIODS_A_THREAD, THREADS=_THREADS
    )


@cache
def _window() -> tuple[Any, Any]:
    places = np.linspace(0, 1, 2**13)
    return places, np.i0(kaiser_shape(_TRANSITION, _DECIBELS)[1] * np.sqrt(1 - places**2))


class BoundSinc(BoundStep):
    picture = "resampled"
    keeps_units = True
    counts_not_finite = True

    def __init__(
        self,
        source: Description,
        output: Description,
        axis: int,
        resampling: Resampling,
        step: Fraction,
        known_warnings: dict[str, str],
    ) -> None:
        """``step`` is in samples."""
        self.source = source
        self.output = output
        self.axis = axis
        self.resampling = resampling
        self._step = step
        self._known_warnings = known_warnings
        self.on_host = not gpu_can_hold(source.dtype)
        self._width = kaiser_shape(_TRANSITION, _DECIBELS)[0] * max(float(step), 1)
        self._radius = math.ceil(self._width)
        self._cutoff = (0.5 - _TRANSITION / 2) / float(step) if step > 1 else 0.5
        #: After so many outputs the weights repeat.
        self._period = step.denominator * ceil_div(_GROUP, step.denominator)
        self._real = np.empty(0, output.dtype).real.dtype
        self._weights = lru_cache(maxsize=2)(self._make_weights)
        self._uploaded = lru_cache(maxsize=2)(self._upload)

    def needs(self, region: Box, which: int = 0) -> Selection:
        reach = self._reach(region[self.axis])
        inner = range(
            max(min(reach.start, self._length - 1 - self._radius), 0),
            min(max(reach.stop, self._radius + 1), self._length),
        )
        return selection_of(spliced(region, self.axis, (inner,)))

    def share_of_input(self, share: Box) -> Box:
        span = share[self.axis]
        count = self.output.shape[self.axis]
        ends = (
            self._length if end == count else math.floor(end * self._step)
            for end in (span.start, span.stop)
        )
        return tuple(spliced(share, self.axis, (range(*ends),)))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        samples = math.prod(joined_shape(self.needs(region))) + 4 * self._radius
        tables = 48 * 2 * self._radius * min(self._period, len(region[self.axis]))
        return tables + self.output.dtype.itemsize * (
            3 * samples + size_of(region) + (0 if gpu else 8 * min(samples, _CPU_TILE * cores()))
        )

    def cost(self) -> float:
        return 3 + 0.15 * self._radius

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        xp = array_module(blocks[0])
        span = region[self.axis]
        out = xp.empty(shape_of(region), self.output.dtype) if out is None else out
        held = (
            self.needs(region)[self.axis][0].start if block.shape[self.axis] < self._length else 0
        )
        outer = math.prod(block.shape[: self.axis])
        # The parts of a complex value are two series.
        source = (
            block.astype(out.dtype, copy=False)
            .reshape(outer, block.shape[self.axis], -1)
            .view(self._real)
        )
        target = out.reshape(outer, len(span), -1).view(self._real)
        if on_gpu(block):
            self._on_gpu(source, span, held, target)
        else:
            run = (
                max(
                    _CPU_TILE // self._period // math.ceil(self._step) // min(target.shape[2], 8), 1
                )
                * self._period
            )
            lines = max(_CPU_TILE // math.ceil(min(run, len(span)) * max(float(self._step), 1)), 1)
            boxes = tiles(whole(target.shape), (max(lines // target.shape[2], 1), run, lines))
            in_parallel(
                lambda box: self._on_cpu(
                    source[index_of(box[::2])[0], :, index_of(box)[2]],
                    span[index_of(box)[1]],
                    held,
                    target[index_of(box)],
                ),
                boxes,
            )
        return out

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            return self._known_warnings
        return self._known_warnings | {
            NOT_FINITE: f"{counts[NOT_FINITE]} of the input's samples held NaN or Inf, which "
            f"reaches {self._radius} samples each way; first fill them in with interp --nan fill"
        }

    @property
    def _length(self) -> int:
        return self.source.shape[self.axis]

    def _reach(self, span: range) -> range:
        """Return the samples that the outputs weigh. They may overhang the mirrored axis."""
        return range(
            math.floor(span.start * self._step) - self._radius + 1,
            math.floor((span.stop - 1) * self._step) + self._radius + 1,
        )

    def _make_weights(self, phase: int, count: int) -> tuple[Any, Any]:
        """Return each output's first sample within the outputs' reach, and its weights."""
        p, q = self._step.as_integer_ratio()
        exact = (
            phase * p % q
            + np.arange(count, dtype=np.int64 if p * count + q < 2**63 else object) * p
        )
        distances = (
            np.arange(1 - self._radius, self._radius + 1) - (exact % q / q).astype(float)[:, None]
        )
        weights = np.sinc(2 * self._cutoff * distances) * np.interp(
            abs(distances) / self._width, *_window(), right=0
        )
        return (exact // q).astype(np.int64), (weights / weights.sum(axis=1, keepdims=True)).astype(
            self._real
        )

    def _upload(self, phase: int, count: int, xp: Any, device: int) -> list[Block]:
        return [
            xp.asarray(np.ascontiguousarray(one.T), blocking=True)
            for one in self._weights(phase, count)
        ]

    def _on_gpu(self, source: Block, span: range, held: int, target: Block) -> None:
        count = min(self._period, len(span))
        outer, length, inner = source.shape
        device = source.device.id
        groups = ceil_div(len(span), count * _PERIODS_A_THREAD)
        advance = math.floor(count * self._step)
        sizes = (
            outer * groups * count * inner,
            length,
            inner,
            len(span),
            groups,
            count,
            advance,
            self._reach(span).start - held,
        )
        launch = Launch(
            kernel(self._real),
            ceil_div(sizes[0], _THREADS),
            (_THREADS,),
            0,
            (*map(np.int64, sizes), np.int32(2 * self._radius)),
        )
        launch(
            device,
            source,
            target,
            *self._uploaded(span.start % self._period, count, array_module(source), device),
        )

    def _on_cpu(self, source: Any, span: range, held: int, target: Any) -> None:
        count = min(self._period, len(span))
        taps = 2 * self._radius
        firsts, weights = self._weights(span.start % self._period, count)
        periods = ceil_div(len(span), count)
        advance = max(math.floor(count * self._step), 1)
        start = self._reach(span).start - held
        size = (periods - 1) * advance + int(firsts[-1]) + taps
        length = source.shape[1]
        if start >= 0 and start + size <= length:
            lines = np.ascontiguousarray(source[:, start : start + size].transpose(0, 2, 1))
        else:
            turns = folded(np.arange(start, start + size), length, "mirror")
            lines = np.ascontiguousarray(source[:, turns].transpose(0, 2, 1))
        rows = math.prod(lines.shape[:2]) * periods
        results = np.empty((ceil_div(rows, _ROWS), _ROWS, count), self._real)
        group = _GROUP if np.isfinite(lines).all() else 1  # the zeros would carry a NaN further
        for first in range(0, count, group):
            own = slice(first, first + group)
            places = firsts[own, None] - firsts[first] + np.arange(taps)
            matrix = np.zeros((len(places), places[-1, -1] + 1), self._real)
            np.put_along_axis(
                matrix,
                places,
                weights[own],
                1,
            )
            windows = as_frames(lines[..., firsts[first] :], 2, matrix.shape[1], advance)[
                :, :, :periods
            ]
            stacked = np.empty((len(results) * _ROWS, matrix.shape[1]), self._real)
            stacked[:rows].reshape(windows.shape)[...] = windows
            stacked[rows:] = 0
            with np.errstate(all="ignore"):
                np.matmul(
                    stacked.reshape(len(results), _ROWS, -1), matrix.T.copy(), results[..., own]
                )
        results = results.reshape(-1, count)[:rows]
        target[...] = results.reshape(*lines.shape[:2], -1)[..., : len(span)].transpose(0, 2, 1)

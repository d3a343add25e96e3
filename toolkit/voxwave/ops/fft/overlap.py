"""From the frames of a spectrogram back to their signal, by weighted overlap-add."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.columns import Column, Columns
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.limits import require_memory
from voxwave.core.regions import Box, Selection, ceil_div, selection_of, size_of, spliced
from voxwave.core.step import BoundStep, Step, Tally
from voxwave.core.units import Quantity, simplest
from voxwave.ops.fft.frequencies import multiples
from voxwave.ops.fft.tapering import window_values

# At the two ends, weights below this part of the usual ones fade out. Dividing by them would
# blow up any change that was made to the spectrogram.
_LEAST_WEIGHT = 0.01


@dataclass(frozen=True)
class OverlapAdd(Step):
    #: That of the frames. Their samples lie on the next.
    axis: int
    frame: int
    hop: int
    window: str | None
    #: 1 / ``--rate``.
    period: Quantity | None

    def bind(self, source: Description, *others: Description) -> "BoundOverlapAdd":
        return BoundOverlapAdd(self, source)


class BoundOverlapAdd(BoundStep):
    def __init__(self, step: OverlapAdd, source: Description) -> None:
        self._step, self._count, axis = step, source.shape[step.axis], step.axis
        self._window = window_values(step.window, step.frame)
        steady = np.bincount(np.arange(step.frame) % step.hop, self._window**2)
        if step.hop > step.frame or steady.min() < 1e-10 * steady.max():
            raise ParameterError(
                f"frames of {step.frame} that lie {step.hop} apart lose samples under this window, "
                f"so they cannot be inverted; use a shorter --hop"
            )
        self._least = min(_LEAST_WEIGHT * steady.max(), steady.min())
        length, apart = (self._count - 1) * step.hop + step.frame, source.distance(axis)
        if step.period:
            apart = Quantity(step.period.value * step.hop, step.period.unit)
        period = simplest(apart.value) / step.hop if apart else None
        metadata, spacing = (
            source.metadata,
            apart and period and Quantity(float(period), apart.unit),
        )
        if metadata.table:
            require_memory(16 * length, "a table of so many rows")
            unit = "" if not apart or apart.unit == "s" else apart.unit
            times = (
                Column(
                    f"time ({unit})" if unit else "time",
                    multiples(np.arange(length), period),
                    unit=unit,
                )
                if period
                else None
            )
            metadata = replace(metadata, table=Columns(times))

        def joined(values: Any, new: Any) -> Any:
            return values[:axis] + new + values[axis + 2 :]

        self.output = Description(
            joined(source.shape, (length,)),
            source.dtype,
            joined(source.axes, source.axes[axis]),
            joined(source.spacing, (spacing or None,)),
            metadata,
        )

    def needs(self, region: Box, which: int = 0) -> Selection:
        step, span = self._step, region[self._step.axis]
        frames = range(
            max(ceil_div(span.start - step.frame + 1, step.hop), 0),
            min(ceil_div(span.stop, step.hop), self._count),
        )
        return selection_of(spliced(region, step.axis, (frames, range(step.frame))))

    def share_of_input(self, share: Box) -> Box:
        step, span = self._step, share[self._step.axis]
        frames = range(
            *(min(ceil_div(end, step.hop), self._count) for end in (span.start, span.stop))
        )
        return tuple(spliced(share, step.axis, (frames, range(step.frame))))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        samples = math.prod(len(span) for (span,) in self.needs(region))
        return 3 * samples * self.output.dtype.itemsize + 16 * size_of(region)

    def cost(self) -> float:
        return 2.0 * self._step.frame / self._step.hop

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        step, xp, (frames,) = (
            self._step,
            array_module(blocks[0]),
            self.needs(region)[self._step.axis],
        )
        values = xp.moveaxis(blocks[0], (step.axis, step.axis + 1), (-2, -1))[..., : step.frame]
        window = xp.asarray(self._window, values.real.dtype)
        sums, weights = (
            self._added(values * window),
            self._added(xp.broadcast_to(window**2, values.shape[-2:])),
        )
        start = region[step.axis].start - frames.start * step.hop
        part = slice(start, start + len(region[step.axis]))
        signal = sums[..., part] / xp.maximum(weights[part], window.dtype.type(self._least))
        return xp.ascontiguousarray(xp.moveaxis(signal, -1, step.axis))

    def _added(self, frames: Block) -> Block:
        (*outer, count, frame), hop = frames.shape, self._step.hop
        total = array_module(frames).zeros(
            (*outer, count + ceil_div(frame, hop), hop), frames.dtype
        )
        for number, start in enumerate(range(0, frame, hop)):
            part = frames[..., start : start + hop]
            total[..., number : number + count, : part.shape[-1]] += part
        return total.reshape(*outer, -1)

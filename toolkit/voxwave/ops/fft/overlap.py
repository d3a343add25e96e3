"""From the frames of a spectrogram back to their signal, by weighted overlap-add."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.columns import Columns
from voxwave.core.coordinates import Axis, Grid
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.limits import require_memory
from voxwave.core.pairing import mismatch
from voxwave.core.regions import Box, Selection, ceil_div, selection_of, size_of, spliced
from voxwave.core.spectra import Frames
from voxwave.core.step import BoundStep, Step, Tally
from voxwave.core.units import Quantity, simplest
from voxwave.ops.fft.frequencies import multiples, positions_column
from voxwave.ops.fft.result import restored
from voxwave.ops.shared.fourier.tapering import window_values

# At the two ends, weights below this part of the usual ones fade out. Dividing by them would
# blow up any change that was made to the spectrogram.
_LEAST_WEIGHT = 0.01


@dataclass(frozen=True)
class OverlapAdd(Step):
    #: That of the frames. Their samples lie on the next.
    axis: int
    frames: Frames
    #: 1 / ``--rate``.
    period: Quantity | None
    #: The axis that the frames were cut from, as far as it is known.
    signal: Axis
    gives_table: bool

    def bind(self, source: Description, *others: Description) -> "BoundOverlapAdd":
        return BoundOverlapAdd(self, source)


class BoundOverlapAdd(BoundStep):
    keeps_value_unit = True

    def __init__(self, step: OverlapAdd, source: Description) -> None:
        self._axis = axis = step.axis
        self._count = source.shape[axis]
        frame, hop, window = step.frames
        self._frame = frame
        self._hop = hop
        self._window = window_values(window or None, frame)
        steady = np.bincount(np.arange(frame) % hop, self._window**2)
        if hop > frame or steady.min() < 1e-10 * steady.max():
            raise ParameterError(
                f"frames of {frame} that lie {hop} apart lose samples under this window, "
                f"so they cannot be inverted; use a shorter --hop"
            )
        self._least = min(_LEAST_WEIGHT * steady.max(), steady.min())
        length = (self._count - 1) * hop + frame
        signal = _signal_axis(step, source, length)
        table = Columns() if step.gives_table and len(source.shape) <= 3 else None
        self.output = Description(
            (*source.shape[:axis], length, *source.shape[axis + 2 :]),
            source.dtype,
            (*source.dimensions[:axis], signal, *source.dimensions[axis + 2 :]),
            replace(source.metadata, table=table),
        )

    def needs(self, region: Box, which: int = 0) -> Selection:
        span = region[self._axis]
        frames = range(
            max(ceil_div(span.start - self._frame + 1, self._hop), 0),
            min(ceil_div(span.stop, self._hop), self._count),
        )
        return selection_of(spliced(region, self._axis, (frames, range(self._frame))))

    def share_of_input(self, share: Box) -> Box:
        span = share[self._axis]
        frames = range(
            *(min(ceil_div(end, self._hop), self._count) for end in (span.start, span.stop))
        )
        return tuple(spliced(share, self._axis, (frames, range(self._frame))))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        samples = math.prod(len(span) for (span,) in self.needs(region))
        return 3 * samples * self.output.dtype.itemsize + 16 * size_of(region)

    def cost(self) -> float:
        return 2.0 * self._frame / self._hop

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        xp = array_module(blocks[0])
        (frames,) = self.needs(region)[self._axis]
        values = xp.moveaxis(blocks[0], (self._axis, self._axis + 1), (-2, -1))[..., : self._frame]
        window = xp.asarray(self._window, values.real.dtype)
        sums = self._added(values * window)
        weights = self._added(xp.broadcast_to(window**2, values.shape[-2:]))
        start = region[self._axis].start - frames.start * self._hop
        part = slice(start, start + len(region[self._axis]))
        signal = sums[..., part] / xp.maximum(weights[part], window.dtype.type(self._least))
        return xp.ascontiguousarray(xp.moveaxis(signal, -1, self._axis))

    def _added(self, frames: Block) -> Block:
        *outer, count, frame = frames.shape
        hop = self._hop
        total = array_module(frames).zeros(
            (*outer, count + ceil_div(frame, hop), hop), frames.dtype
        )
        for number, start in enumerate(range(0, frame, hop)):
            part = frames[..., start : start + hop]
            total[..., number : number + count, : part.shape[-1]] += part
        return total.reshape(*outer, -1)


def _signal_axis(step: OverlapAdd, source: Description, length: int) -> Axis:
    """Return the recorded axis, unless the user's rate or the frames' own spacing say otherwise."""
    own = source.dimensions[step.axis]
    recorded = step.signal.spacing
    period = step.period
    if period is None and (apart := own.spacing or source.distance(step.axis)):
        period = Quantity(float(simplest(apart.value) / step.frames.hop), apart.unit)
    if step.signal.coordinate and not step.period:
        is_overruled = (
            period and recorded and mismatch(Axis("T", Grid.of(period)), step.signal, length)
        )
        if not is_overruled:
            return restored(step.signal, Axis(own.letter), length)
    if period and step.gives_table:
        require_memory(16 * length, "a table of so many rows")
        times = multiples(np.arange(length), simplest(period.value))
        return Axis(own.letter, positions_column(times, period.unit))
    return Axis(own.letter, Grid.of(period))

"""``--reference``: the spectra of a pair of signals, from the means of their frames' products."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, to_host
from voxwave.core.broadcasting import require_same_grid
from voxwave.core.chain import Node
from voxwave.core.description import Description
from voxwave.core.errors import ShapeError
from voxwave.core.inputs import HeldArray, Input
from voxwave.core.metadata import Kind
from voxwave.core.pairing import is_same_step
from voxwave.core.passes import Composite, Passes
from voxwave.core.regions import Box, Selection, Shape, selection_of, size_of, spliced, whole
from voxwave.core.step import NOT_FINITE, Counts, Findings, Reduction, Tally
from voxwave.ops.fft.bound import BoundFft


def lined_up(reference: Description, source: Description, axis: int) -> Description:
    """Return a reference with the input's axes, or else with only the one that is transformed."""
    length = source.shape[axis]
    is_alike = reference.shape == source.shape
    if not is_alike and reference.shape != (length,):
        raise ShapeError(
            f"the reference has the shape {reference.shape}, and must be one series of {length} "
            "samples, or have the input's shape; cut it with convert --slice or --columns"
        )
    theirs = reference.spacing[axis if is_alike else 0]
    if theirs and (ours := source.spacing[axis]) and not is_same_step(ours, theirs):
        raise ShapeError(
            f"the reference's samples are {theirs} apart, and the input's {ours}; resample it "
            "with interp --like"
        )
    reference.require_even([axis if is_alike else 0])
    places = range(len(source.shape)) if is_alike else [axis]
    require_same_grid(source, reference, places, "the reference")
    own, other = source.dimensions[axis], reference.dimensions[axis if is_alike else 0]
    if own.coordinate and other.coordinate and own.direction != other.direction:
        raise ShapeError(
            "of the input and the reference, one runs backwards; turn it round with convert "
            "--slice ::-1"
        )
    dimensions = source.dimensions if is_alike else (source.dimensions[axis],)
    return Description(reference.shape, reference.dtype, dimensions)


class _Products(Reduction[Any]):
    """Over the frames that are finite in both: the cross product, both powers, and their count."""

    def __init__(self, frames: Description, axis: int, channel: tuple[int, int] | None) -> None:
        """``channel`` is the reference's axis and index, if it is among the frames themselves."""
        self._shape = frames.shape
        self._axis = axis
        self._channel = channel
        self.is_one_series = False
        self.kept = tuple(a for a in range(len(frames.shape)) if a != axis)
        self.output = Description.bare((*spliced(frames.shape, axis, ()), 4), np.dtype(complex))

    @property
    def domain(self) -> Shape:
        return self._shape

    def can_cut(self, axis: int) -> bool:
        return axis != self._axis + 1

    def needs(self, region: Box, which: int = 0) -> Selection:
        if which and self.is_one_series:
            return selection_of(region[self._axis : self._axis + 2])
        if which and self._channel:
            axis, index = self._channel
            return selection_of(spliced(region, axis, (range(index, index + 1),)))
        return selection_of(region)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 64 * size_of(region)

    def cost(self) -> float:
        return 10.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Any:
        own, other = blocks
        xp = array_module(own)
        if self.is_one_series:
            other = other.reshape(*other.shape, *[1] * (own.ndim - self._axis - 2))
        elif self._channel and other.shape[self._channel[0]] > 1:  # a function is given all
            axis, index = self._channel
            other = other[(*[slice(None)] * axis, slice(index, index + 1))]
        is_used = (xp.isfinite(own) & xp.isfinite(other)).all(self._axis + 1, keepdims=True)
        if not is_used.all():
            own, other = (xp.where(is_used, one, 0) for one in (own, other))
        other = other.reshape((1,) * (own.ndim - other.ndim) + other.shape)
        sums = [
            (other.conj() * own).sum(self._axis, np.complex128),
            *((one.real**2 + one.imag**2).sum(self._axis, np.float64) for one in (other, own)),
            is_used.sum(self._axis),
        ]
        return np.stack(np.broadcast_arrays(*map(to_host, sums)), -1)

    def merge(self, first: Any, second: Any) -> Any:
        return first + second

    def finish(self, total: Any, part: Box, findings: Findings) -> Any:
        used = total[..., -1].real.take(0, self._axis)
        findings.counts[NOT_FINITE] += int((self._shape[self._axis] - used).sum())
        return total

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            return {}
        frames = math.prod(spliced(self._shape, self._axis + 1, ()))
        return {
            NOT_FINITE: f"{counts[NOT_FINITE]} of {frames} frames held NaN or Inf, and are left out"
        }


@dataclass(eq=False)
class CrossSpectrum(Composite):
    #: csd, coherence or transfer.
    name: str
    frames: BoundFft
    #: The reference's frames, or the number of its channel.
    reference: BoundFft | int
    #: One transform that gives a density, and one that is described as the result is.
    density: BoundFft
    like: BoundFft
    gives = Kind.MEASUREMENT

    def __post_init__(self) -> None:
        output = self.like.output
        self.output = output.with_metadata(spectrum=None, encoding=None)
        if output.metadata.channel_names == ("psd",):
            self.output = self.output.with_metadata(channel_names=(self.name,))

    def cost(self) -> float:
        return self.frames.cost() * self.frames.output.size / max(self.output.size, 1)

    def prepare(self, passes: Passes) -> Input:
        if not self.output.size:
            return HeldArray(np.empty(self.output.shape, self.output.dtype), self.output)
        axis = self.frames.transform.axes[0].axis
        frames = other = self._quietly(passes, self.frames, passes.inputs[0])
        channel = None
        if not isinstance(self.reference, int):
            other = self._quietly(passes, self.reference, passes.inputs[1])
        elif (among := self.frames.source.channel_axis) is not None:
            channel = among + (among > axis), self.reference
        step = _Products(frames.description, axis, channel)
        step.is_one_series = len(other.description.shape) < len(frames.description.shape)
        cross, first, second, count = np.moveaxis(passes.reduce(step, frames, other), -1, 0)
        with np.errstate(all="ignore"):
            if self.name == "csd":
                values = cross / count.real
                assert self.density.calibration
                self.density.calibration.apply(values, whole(values.shape))
            elif self.name == "coherence":
                values = abs(cross) ** 2 / (first.real * second.real)
                values[count.real < 2] = np.nan  # that of one frame is always 1
            else:
                values = cross / first.real
        return HeldArray(np.ascontiguousarray(values, self.output.dtype), self.output)

    def _quietly(self, passes: Passes, frames: BoundFft, source: Node) -> Node:
        own = replace(frames)
        own.counts_not_finite = False  # frames with NaN are left out, and spoil nothing
        return passes.then(own, source)

"""The steps that measure shifts: they make a frame of each index, clean frames, and match them."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold
from voxwave.core.regions import (
    Box,
    Selection,
    Shape,
    index_of,
    selection_of,
    shape_of,
    size_of,
    slabs,
    whole,
)
from voxwave.core.step import BoundStep, Tally
from voxwave.ops.align import cpu, gpu
from voxwave.ops.align.matching import FIELDS, match
from voxwave.ops.align.stillness import match_past_pattern
from voxwave.ops.shared.warping.copying import copy_view

_FLOAT = np.dtype(np.float32)
# Frames are matched in groups of up to so many samples, on the CPU and on a GPU.
_GROUP_SAMPLES = {False: 2**22, True: 2**27}
# The bytes that matching takes for each sample of a frame, and of its small copy for the search.
_WORKING_BYTES = 16
_SEARCH_BYTES = 80


class Frames(BoundStep):
    """It gives (count, ...) in float32: binned, and the mean over the axes that are left over."""

    def __init__(
        self,
        source: Description,
        along: int | None,
        axes: Sequence[int],
        chosen: Mapping[int, int],
        bins: Shape,
    ) -> None:
        """``chosen`` has one index for some of the other axes."""
        self.on_host = not gpu_can_hold(source.dtype)
        self._source = source
        self._along = [] if along is None else [along]
        self._axes = axes
        self._chosen = chosen
        self._bins = bins
        self._others = [a for a in range(len(source.shape)) if a != along and a not in axes]
        count = math.prod(source.shape[axis] for axis in self._along)
        shape = (source.shape[axis] // size for axis, size in zip(axes, bins, strict=True))
        self.output = Description.bare((count, *shape), _FLOAT)

    def needs(self, region: Box, which: int = 0) -> Selection:
        spans = dict(enumerate(whole(self._source.shape)))
        spans |= {axis: range(index, index + 1) for axis, index in self._chosen.items()}
        spans |= dict.fromkeys(self._along, region[0])
        for axis, span, size in zip(self._axes, region[1:], self._bins, strict=True):
            spans[axis] = range(span.start * size, span.stop * size)
        return selection_of(tuple(spans.values()))

    def share_of_input(self, share: Box) -> Box:
        return tuple(span if all(share) else span[:0] for (span,) in self.needs(share))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        held = size_of(tuple(span for (span,) in self.needs(region)))
        return held * self._source.dtype.itemsize + (0 if gpu else 8 * held // len(region[0]))

    def cost(self) -> float:
        return float(self._source.size) / max(self.output.size, 1)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        for axis, index in self._chosen.items():
            if block.shape[axis] > 1:  # the library's block is the whole array
                block = block[(*[slice(None)] * axis, slice(index, index + 1))]
        images = block.transpose(*self._along, *self._others, *self._axes)
        if not images.flags.c_contiguous:
            view = images
            images = array_module(block).empty(view.shape, view.dtype)
            copy_view(images, view)
        if images.dtype == _FLOAT and images.size == size_of(region):
            return images.reshape(shape_of(region))
        flat = (1,) * (3 - len(self._axes))
        images = images.reshape(len(region[0]), -1, *flat, *images.shape[-len(self._axes) :])
        binned = gpu.binned if on_gpu(block) else cpu.binned
        return binned(images, flat + self._bins).reshape(shape_of(region))


class Cleaned(BoundStep):
    """It gives each frame times a factor, less a glow. A factor of NaN leaves a sample out."""

    def __init__(self, frames: Description, factor: Any, glow: Any = None) -> None:
        self.output = frames
        self._factor = factor
        self._glow = glow

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 2 * _FLOAT.itemsize * size_of(region[1:])

    def cost(self) -> float:
        return 2.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        xp = array_module(blocks[0])
        result = blocks[0] * xp.asarray(self._factor[index_of(region[1:])], _FLOAT)
        if self._glow is not None:
            result -= xp.asarray(self._glow[index_of(region[1:])], _FLOAT)
        return result


class WithoutStripes(BoundStep):
    """It takes from each frame its own means along some axes, and with them a camera's stripes."""

    def __init__(self, frames: Description, axes: Sequence[int]) -> None:
        """The axes are those of a frame, counted from its last."""
        self.output = frames
        self._axes = axes

    def can_cut(self, axis: int) -> bool:
        return axis == 0

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return _FLOAT.itemsize * size_of(region)

    def cost(self) -> float:
        return 4.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        binned = gpu.binned if on_gpu(block) else cpu.binned
        images = block.reshape(len(block), *[1] * (4 - block.ndim), *block.shape[1:])
        for axis in self._axes:
            bins = [1, 1, 1]
            bins[axis] = images.shape[axis]
            images = images - binned(images[:, None], tuple(bins))
        return images.reshape(block.shape)


class Match(BoundStep):
    """It gives the rows of ``Matches`` for some frames. Its second input has their references."""

    def __init__(
        self,
        frames: Description,
        indices: range,
        limits: Sequence[float],
        to: int,
        follows: bool,
        has_pattern: bool = False,
    ) -> None:
        """``to`` is the first one's reference. With ``follows``, each takes the next."""
        self.output = Description.bare((len(indices), len(limits) + FIELDS), np.dtype(float))
        self._shape = frames.shape
        self._indices = indices
        self._limits = limits
        self._to = to
        self._follows = follows
        self._match = partial(match_past_pattern, is_chained=follows) if has_pattern else match

    def can_cut(self, axis: int) -> bool:
        return axis == 0

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of((self._span(region[0], which), *whole(self._shape[1:])))

    def share_of_input(self, share: Box) -> Box:
        return tuple(span if all(share) else span[:0] for (span,) in self.needs(share))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        size = math.prod(self._shape[1:])
        small = math.prod(max(min(length, 128), length // 4) for length in self._shape[1:])
        count = min(len(region[0]), self._group(gpu))
        return (count if self._follows else 1) * size * _WORKING_BYTES + (
            count + 1
        ) * small * _SEARCH_BYTES

    def cost(self) -> float:
        return 60.0 * math.prod(self._shape[1:]) / self.output.shape[1]

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        def part(span: range, which: int) -> Block:
            held = self._span(region[0], which)
            # The library's blocks are the whole arrays.
            first = held.start if len(blocks[which]) == len(held) else 0
            own = self._span(span, which)
            return blocks[which][own.start - first : own.stop - first]

        rows = [
            self._match(part(span, 0), part(span, 1), self._limits).as_rows()
            for (span,) in slabs(region[:1], self._group(on_gpu(blocks[0])))
        ]
        return array_module(blocks[0]).asarray(np.concatenate(rows))

    def _span(self, rows: range, which: int) -> range:
        if which and not self._follows:
            return range(self._to, self._to + 1)
        first = self._to if which else self._indices.start
        return range(first + rows.start, first + rows.stop)

    def _group(self, gpu: bool) -> int:
        return max(_GROUP_SAMPLES[gpu] // math.prod(self._shape[1:]), 1)

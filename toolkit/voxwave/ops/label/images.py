"""The images in an array: the parts that are labelled each on its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.regions import Box, Shape

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Images:
    shape: Shape
    #: Those along which samples are joined.
    axes: tuple[int, ...]
    on_host: bool

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The axes that tell images apart come first."""
        return (*(a for a in range(len(self.shape)) if a not in self.axes), *self.axes)

    @cached_property
    def long_axes(self) -> tuple[int, ...]:
        """Those along which samples have neighbours. Only they have a border."""
        return tuple(axis for axis in self.axes if self.shape[axis] > 1)

    @property
    def is_in_order(self) -> bool:
        return list(self.order) == sorted(self.order)

    @cached_property
    def size(self) -> int:
        """The samples in one image."""
        return math.prod(self.shape[axis] for axis in self.axes)

    def grown(self, region: Box, halo: int) -> Box:
        """Return the region with a halo, within its images."""
        return tuple(
            range(max(span.start - halo, 0), min(span.stop + halo, self.shape[axis]))
            if axis in self.axes
            else span
            for axis, span in enumerate(region)
        )

    def numbers(self, region: Box) -> Any:
        """Return the number of each image that a region has a part of, in C order."""
        numbers = np.zeros(1, np.int64)
        for axis in self.order[: -len(self.axes)]:
            numbers = np.add.outer(numbers * self.shape[axis], np.array(region[axis])).ravel()
        return numbers

    def stacked(self, block: Block) -> Block:
        """Return a C-contiguous block with the images along its first axis."""
        moved = array_module(block).ascontiguousarray(block.transpose(self.order))
        return moved.reshape(-1, *(block.shape[axis] for axis in self.axes))

    def in_volume(self, values: Sequence[T], filler: T) -> tuple[T, ...]:
        """Return, of a value for each axis, those for the z, y and x of a volume."""
        return (filler, filler, filler, *(values[axis] for axis in self.long_axes))[-3:]

    def as_volumes(self, block: Block) -> Block:
        return self.stacked(block).reshape(-1, *self.in_volume(block.shape, 1))

    def restored(self, stacked: Block, shape: Shape) -> Block:
        """Return stacked images as a block of this shape."""
        moved = stacked.reshape([shape[axis] for axis in self.order])
        return array_module(stacked).ascontiguousarray(
            moved.transpose(np.argsort(self.order).tolist())
        )

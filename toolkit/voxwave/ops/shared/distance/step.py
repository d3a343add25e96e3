"""The distance map as a step: one for each axis, which hands squared distances to the next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold
from voxwave.core.errors import ParameterError
from voxwave.core.metadata import Kind
from voxwave.core.passes import Composite, Passes
from voxwave.core.regions import Box, size_of
from voxwave.core.step import BoundStep, Tally
from voxwave.ops.shared.distance import gpu as on_card

_FLOAT = np.dtype(np.float32)


def long_axes(source: Description, axes: Sequence[int]) -> tuple[int, ...]:
    """Return those of the axes along which samples have neighbours, in order; or else the last."""
    ordered = sorted(axes)
    return tuple([axis for axis in ordered if source.shape[axis] > 1] or ordered[-1:])


def distance_unit(source: Description, axes: Sequence[int]) -> str:
    """Return the unit of distances across these axes, which is empty for samples."""
    measured = long_axes(source, axes)
    source.require_even(measured)
    known = {axis: step for axis in measured if (step := source.distance(axis)) and step.unit}
    if not known:
        return ""
    last = known[max(known)]
    for axis in measured:
        name, other = source.names[axis], source.names[max(known)]
        if axis not in known:
            raise ParameterError(
                f"axis {other} is spaced in {last.unit}, but the spacing of axis {name} is "
                f"unknown; give it, as in --spacing {name}={last}, or leave it out of --axes"
            )
        if known[axis].measures != last.measures:
            raise ParameterError(
                f"no distance spans axis {name} in {known[axis].unit} and axis {other} in "
                f"{last.unit}; leave one out of --axes, or set --spacing"
            )
    return last.unit


def sample_steps(source: Description, axes: Sequence[int]) -> tuple[float, ...]:
    """Return each axis's step in the unit of ``distance_unit``; 1 where there is no spacing."""
    unit = distance_unit(source, axes)
    measured = long_axes(source, axes)
    steps = (source.distance(axis) if unit and axis in measured else None for axis in axes)
    return tuple(step.to(unit) if step else 1.0 for step in steps)


def as_objects(block: Block) -> Block:
    """Return unsigned integers that are 0 in the background, and differ where objects do."""
    if block.dtype.kind not in "biu":
        block = (block != 0) & (block == block)
    return block.view(f"u{block.dtype.itemsize}")


class Distance(Composite):
    """Each sample's distance to the nearest one outside its object, or Inf if there is none.

    In integers each value is an object. Of other types, all but 0 and NaN is one object.
    """

    gives = Kind.MEASUREMENT

    def __init__(self, source: Description, axes: tuple[int, ...]) -> None:
        metadata = replace(
            source.metadata.without_colours().in_other_units(),
            unit=distance_unit(source, axes),
            nodata=None,
            encoding=None,
            channel_luts=(),
        )
        self.output = replace(source, dtype=_FLOAT, metadata=metadata)
        self._axes = long_axes(source, axes)[::-1]
        self._steps = sample_steps(source, self._axes)
        self._has_labels = source.dtype.kind in "iu"
        is_too_long = any(source.shape[axis] > on_card.LONGEST for axis in axes)
        self.on_host = is_too_long or not gpu_can_hold(source.dtype)

    @property
    def keeps_value_unit(self) -> bool:
        return True  # the one that it has set itself

    def cost(self) -> float:
        return _AlongAxis.COST * len(self._axes)

    def prepare(self, passes: Passes) -> Node:
        (source,) = passes.inputs
        finest = min(self._steps)
        inputs: tuple[Node, ...] = (source,)
        uncut: tuple[int, ...] = ()
        for axis, spacing in zip(self._axes, self._steps, strict=True):
            is_last = axis == self._axes[-1]
            step = _AlongAxis(
                self.output,
                axis,
                (*uncut, axis),
                float(np.float32((spacing / finest) ** 2)),
                finest if is_last else 0.0,
                self.on_host,
                is_first=not uncut,
            )
            if uncut and passes.block(step, *inputs) is None:
                step = replace(step, uncut=(axis,))
                inputs = (passes.kept(inputs[0]), *inputs[1:])
            uncut = step.uncut
            # In a mask, the squares tell the background by their zeros.
            inputs = (Chain(step, *inputs), *([source] if self._has_labels else []))
        return inputs[0]


@dataclass(eq=False)
class _AlongAxis(BoundStep):
    """It reads the objects if it is the first, and else the squares so far and any labels."""

    COST = 5.0

    output: Description
    axis: int
    #: Its own axis, and those of the steps before it in the same pass.
    uncut: tuple[int, ...]
    #: The square of its step, in units of the finest.
    weight: float
    #: What the last one multiplies the root by. With 0, the result stays squared.
    scale: float
    on_host: bool = False
    is_first: bool = False

    @property
    def keeps_value_unit(self) -> bool:
        return True

    def can_cut(self, axis: int) -> bool:
        return axis not in self.uncut

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        # A float becomes a mask first. The CPU copies a few lines at a time.
        return size_of(region) * 4 + (
            0 if gpu else min(size_of(region), 64 * len(region[self.axis])) * 24
        )

    def cost(self) -> float:
        return self.COST

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        shape = blocks[0].shape
        if out is None:
            out = array_module(blocks[0]).empty(shape, _FLOAT)
        if not out.size:
            return out
        lines = math.prod(shape[: self.axis]), shape[self.axis], -1
        squares = None if self.is_first else blocks[0].reshape(lines)
        has_objects = self.is_first or len(blocks) > 1
        objects = as_objects(blocks[-1]).reshape(lines) if has_objects else None
        if on_gpu(out):
            on_card.along_axis(objects, squares, self.weight, self.scale, out.reshape(lines))
        else:
            from voxwave.ops.shared.distance import cpu  # Numba is slow to import

            cpu.along_axis(objects, squares, self.weight, self.scale, out.reshape(lines))
        return out

"""Some axes of an input to reduce, and the statistics of a block along them, on either device."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu, to_host
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, gpu_can_hold
from voxwave.core.regions import Box, Shape, shape_of, size_of
from voxwave.ops.shared.statistics import cpu, gpu
from voxwave.ops.shared.statistics.moments import Moments, statistic_of
from voxwave.ops.shared.statistics.names import MOMENTS, Statistic

T = TypeVar("T")
# Along neighbouring axes, these read the block as it lies.
_IN_PLACE = ("min", "max", "sum", "mean")


@dataclass(frozen=True, eq=False)
class ReducedAxes:
    source: Description
    #: In array order.
    axes: tuple[int, ...]
    #: Whether NaN and Inf are left out.
    ignores: bool

    @cached_property
    def kept(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.source.shape)) if axis not in self.axes)

    @cached_property
    def places(self) -> Shape:
        return self.of_kept(self.source.shape)

    @cached_property
    def length(self) -> int:
        return math.prod(self.source.shape[axis] for axis in self.axes)

    @property
    def on_host(self) -> bool:
        return not gpu_can_hold(self.source.dtype)

    def of_kept(self, values: tuple[T, ...]) -> tuple[T, ...]:
        return tuple(values[axis] for axis in self.kept)

    def described(self, dtype: DType, *more: int) -> Description:
        """Describe a result that has ``more`` as further last axes."""
        return Description.bare((*self.places, *more), dtype)

    def scratch_bytes(
        self, region: Box, on_device: bool, wanted: Collection[Statistic] = ()
    ) -> int:
        """Return the memory for a region's copy with its axes in order, and each place's sums."""
        samples = size_of(region)
        places = size_of(self.of_kept(region))
        is_in_place = (
            all(one.name in _IN_PLACE for one in wanted)
            and not self.ignores
            and self.source.dtype.kind != "c"
        )
        if wanted and is_in_place and self.axes and self.axes[-1] - self.axes[0] < len(self.axes):
            return 64 * places + cpu.scratch_bytes(samples, self.source.dtype.itemsize)
        copies = 2 if self.source.dtype.kind == "c" else 1
        return (
            copies * samples * self.source.dtype.itemsize
            + 64 * places
            + (0 if on_device else cpu.scratch_bytes(samples))
        )


def folded_shape(shape: Shape, axes: tuple[int, ...]) -> Shape | None:
    """Return the shape as (outer, reduced, inner), or None if the axes lie apart."""
    long = [axis for axis in axes if shape[axis] > 1] or [len(shape)]
    if not all(axis in axes or shape[axis] == 1 for axis in range(long[0], long[-1])):
        return None
    outer = math.prod(shape[: long[0]])
    inner = math.prod(shape[long[-1] + 1 :])
    return outer, math.prod(shape) // (outer * inner), inner


def folded(block: Block, axes: tuple[int, ...]) -> Block:
    """Return the block as (outer, reduced, inner). Axes that lie apart are copied to the end."""
    shape = folded_shape(block.shape, axes)
    return block.reshape(shape) if shape else as_rows(block, axes)[..., None]


def as_rows(block: Block, axes: tuple[int, ...]) -> Block:
    kept = [axis for axis in range(block.ndim) if axis not in axes]
    moved = array_module(block).ascontiguousarray(block.transpose(*kept, *axes))
    return moved.reshape(math.prod(block.shape[axis] for axis in kept), -1)


def orderable(block: Block) -> Block:
    """Return the block in a type that has keys to order it by, which long doubles lack."""
    return block.astype(np.float64) if block.dtype.char == "g" else block


def moments_of(data: Block, wanted: Collection[str], ignores: bool) -> Moments:
    """Return the moments of ``folded`` data, on the host."""
    if not on_gpu(data):
        return cpu.moments(data, wanted, ignores)
    if data.dtype.kind != "c":
        return gpu.moments(data, wanted, ignores)
    if ignores:
        xp = array_module(data)
        data = xp.where(xp.isfinite(data), data, data.dtype.type(complex(np.nan, np.nan)))
    parts = gpu.moments(data.view(data.real.dtype), wanted, ignores)
    joins: dict[str, Any] = {"count": lambda a, _: a, "sum": _complex, "spread": np.add}
    return {name: joins[name](both[:, ::2], both[:, 1::2]) for name, both in parts.items()}


def _complex(real: Any, imaginary: Any) -> Any:
    return np.stack([real, imaginary], axis=-1).view(np.complex128)[..., 0]


def compute(
    block: Block, axes: tuple[int, ...], wanted: tuple[Statistic, ...], ignores: bool, out: Block
) -> None:
    """Fill ``out`` with one statistic, or with several quantiles on a last axis.

    The block holds the reduced axes whole.
    """
    data = folded(block, axes)
    device = gpu if on_gpu(block) else cpu
    name = wanted[0].name
    places = (data.shape[0], data.shape[2])
    if quantiles := [one.quantile for one in wanted if one.quantile is not None]:
        device.quantiles(orderable(data), quantiles, ignores, out.reshape(*places, len(wanted)))
    elif data.dtype.kind == "c":
        values = statistic_of(moments_of(data, MOMENTS[name], ignores), name)
        with np.errstate(over="ignore"):
            out[...] = array_module(out).asarray(values.astype(out.dtype).reshape(out.shape))
    else:
        device.statistic(data, name, ignores, out.reshape(places))


def in_whole_array(indices: Any, region: Box, along: ReducedAxes) -> Any:
    """Turn flat indices among a region's reduced axes into those among the whole axes."""
    spans = [region[axis] for axis in along.axes]
    places = np.unravel_index(np.maximum(to_host(indices), 0), shape_of(tuple(spans)))
    moved = [at + span.start for at, span in zip(places, spans, strict=True)]
    flat = np.ravel_multi_index(moved, [along.source.shape[axis] for axis in along.axes])
    return np.where(indices < 0, -1, flat)

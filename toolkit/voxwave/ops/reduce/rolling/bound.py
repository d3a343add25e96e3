"""A rolling statistic fitted to one input."""

import math
from collections.abc import Sequence

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.dtypes import DType
from voxwave.core.errors import DTypeError, ShapeError
from voxwave.core.regions import Box, Selection, joined_shape, selection_of, shape_of
from voxwave.core.step import Tally
from voxwave.core.units import Quantity
from voxwave.ops.reduce.rolling import cpu, gpu, quantiles
from voxwave.ops.reduce.rolling.windows import windows_along
from voxwave.ops.shared.statistics.describing import of_statistic
from voxwave.ops.shared.statistics.names import Statistic
from voxwave.ops.shared.statistics.reduced_axes import ReducedAxes
from voxwave.ops.shared.statistics.steps import Statistical
from voxwave.system.session import cores


class Rolling(Statistical):
    def __init__(
        self,
        along: ReducedAxes,
        widths: dict[int, Quantity],
        is_causal: bool,
        statistic: Statistic,
        dtype: DType,
    ) -> None:
        source = along.source
        if source.dtype.kind == "c" and statistic.name not in ("sum", "mean"):
            raise DTypeError("a window of complex values gives only sum and mean; take abs first")
        if statistic.name in ("min", "max") and dtype.itemsize > 8:
            raise DTypeError(
                "a window's extremes would round long doubles; convert --dtype float64"
            )
        if not widths:
            raise ShapeError("a window needs an axis, but the input is a single value")
        self.along = along
        self.statistic = statistic
        self.output = of_statistic(source, set(), statistic, dtype)
        found = {a: windows_along(source, a, width, is_causal) for a, width in widths.items()}
        self._windows = {a: one for a, one in found.items() if one.size > 1} or dict(
            [found.popitem()]
        )
        self._is_uneven = any(one.bounds is not None for one in self._windows.values())
        if self._is_uneven and statistic.quantile is not None and len(self._windows) > 1:
            raise ShapeError(
                f"on an uneven axis, a rolling {statistic.name} takes no other axis; give "
                "--window in samples"
            )

    @property
    def on_host(self) -> bool:  # type: ignore[override]
        return self.along.on_host or self._is_uneven or self.statistic.quantile is not None

    @property
    def keeps_units(self) -> bool:
        return self.statistic.keeps_units

    @property
    def keeps_value_unit(self) -> bool:
        return self.statistic.keeps_value_unit

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(self._held(region))

    def hardest_region(self, shape: tuple[int, ...]) -> Box:
        region = list(super().hardest_region(shape))
        for axis, own in self._windows.items():
            if own.bounds is not None and (count := shape[axis]):
                starts, stops = own.bounds
                start = int(np.argmax(stops[count - 1 :] - starts[: len(starts) - count + 1]))
                region[axis] = range(start, start + count)
        return tuple(region)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        samples = math.prod(joined_shape(self.needs(region))) * (
            1 + (self.output.dtype.kind == "c")
        )
        numbers = 3 if self.statistic.name in ("var", "std") else 2
        between = 8 * numbers * samples * min(len(self._windows) - 1, 2)
        if gpu:
            return between + 4 * numbers * samples
        longest = max(own.size for own in self._windows.values())
        lines = 16 if max(self._windows) + 1 < len(region) or len(self._windows) > 1 else 1
        tile = min(samples, cores() * (2 * cpu.TILE + 6 * lines * longest))
        return between + tile * (200 if self.statistic.quantile is not None else 50 * numbers)

    def cost(self) -> float:
        if self.statistic.quantile is None:
            return len(self._windows) * (30 if self.statistic.name in ("var", "std") else 8)
        sizes = [own.size for own in self._windows.values()]
        return 300 if len(sizes) == 1 else 10 * math.prod(sizes)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        out = array_module(block).empty(shape_of(region), self.output.dtype) if out is None else out
        held = self._held(region)
        windows = {a: own.within(region[a], held[a]) for a, own in self._windows.items()}
        name = self.statistic.name
        ignores = self.along.ignores
        target = out
        if block.dtype.kind == "c":
            block, target = (one[..., None].view(f"f{one.itemsize // 2}") for one in (block, out))
        if self.statistic.quantile is not None:
            quantiles.roll(self.statistic, ignores, block, windows, target)
        elif not on_gpu(block):
            cpu.roll(name, ignores, block, windows, target)
        elif target.dtype == np.float16:  # kernels cannot compare those
            wide = array_module(block).empty(target.shape, np.float32)
            gpu.roll(gpu.Job(name, ignores, wide.dtype), block, windows, wide)
            target[...] = wide
        else:
            gpu.roll(gpu.Job(name, ignores, target.dtype), block, windows, target)
        return out

    def _held(self, region: Box) -> Box:
        return tuple(
            self._windows[axis].reach(span, self.domain[axis]) if axis in self._windows else span
            for axis, span in enumerate(region)
        )

"""``--nan ignore`` and ``fill``: windows that hold NaN or Inf get the median of their others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, to_host
from voxwave.core.missing import count_not_finite
from voxwave.core.regions import Box, Selection, size_of, whole
from voxwave.core.step import BoundStep, Tally
from voxwave.ops.shared.edges.halo import Halo
from voxwave.ops.shared.statistics.names import Statistic
from voxwave.ops.shared.statistics.reduced_axes import compute
from voxwave.ops.shared.windows.bound import Select

_SAMPLES_AT_ONCE = 2**18


@dataclass(eq=False)
class AroundGaps(BoundStep):
    """Gaps are rare as a rule, so their windows are done again on the host."""

    plain: Select
    fills: bool
    keeps_units = True

    def __post_init__(self) -> None:
        sizes = self.plain.sizes
        self.output = self.plain.output
        self.on_host = self.plain.on_host
        sides = [size // 2 for size in sizes], [(size - 1) // 2 for size in sizes]
        self._halo = Halo(self.output.shape, *sides, self.plain.mode)

    def needs(self, region: Box, which: int = 0) -> Selection:
        return self.plain.needs(region)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return self.plain.scratch_bytes(region, gpu) + 40 * size_of(region)

    def cost(self) -> float:
        return self.plain.cost() + 2

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        if not count_not_finite(block):
            return self.plain.apply(blocks, region, tally, out)
        xp = array_module(block)
        block = xp.where(xp.isfinite(block), block, block.dtype.type(np.nan))
        result = to_host(self.plain.apply([block], region, tally, None))
        sizes = self.plain.sizes
        starts = self._halo.starts(region)
        tile = self._halo.tile(
            to_host(block), starts, whole(result.shape), self.plain.fill, block.dtype
        )
        windows = np.lib.stride_tricks.sliding_window_view(tile, sizes)
        is_wanted = np.isnan(result)
        if not self.fills:
            centres: Any = (..., *self._halo.before)
            is_wanted &= ~np.isnan(windows[centres])
        places = np.flatnonzero(is_wanted)
        count = math.prod(sizes)
        step = max(_SAMPLES_AT_ONCE // count, 1)
        for start in range(0, len(places), step):
            index = np.unravel_index(places[start : start + step], result.shape)
            rows = windows[index].reshape(-1, count)
            medians = np.empty(len(rows))
            compute(rows, (1,), (Statistic("median", 0.5),), True, medians)
            result[index] = medians
        return xp.asarray(result)

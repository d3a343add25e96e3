"""Launches for a stage of the watershed. All arrays have the axes images, z, y and x."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.ops.label.watershed.terrain import CORNERS, Stage, Terrain

_THREADS = 256
_FLAT_TILE = (1, 32, 64)
_DEEP_TILE = (8, 16, 16)
#: A round with nothing to do costs far less than asking whether it is needed.
_ROUNDS_A_WAIT = 8


def _tile_macros(tile: tuple[int, int, int]) -> dict[str, int]:
    return {"DEPTH": tile[0], "HEIGHT": tile[1], "WIDTH": tile[2], "THREADS": _THREADS}


@cache
def start_kernel(stage: Stage, objects: DType, seeds: DType | None, is_deep: bool) -> Kernel:
    return Kernel.of(
        __file__,
        "start",
        STAGE=int(stage),
        OBJECT=c_type(objects),
        SEED="int" if seeds is None else c_type(seeds),
        HAS_SEEDS=int(seeds is not None),
        **_tile_macros(_DEEP_TILE if is_deep else _FLAT_TILE),
    )


@cache
def spread_kernel(is_deep: bool) -> Kernel:
    return Kernel.of(__file__, "spread", **_tile_macros(_DEEP_TILE if is_deep else _FLAT_TILE))


@cache
def follow_kernel() -> Kernel:
    return Kernel.of(__file__, "follow", **_tile_macros(_FLAT_TILE))


class Spreading:
    def __init__(
        self, terrain: Terrain, stage: Stage, heights: Block, origin: Sequence[int]
    ) -> None:
        self._terrain = terrain
        self._stage = stage
        self._heights = heights
        self._origin = origin
        self._is_deep = heights.shape[1] > 1
        tile = _DEEP_TILE if self._is_deep else _FLAT_TILE
        self._tiles = list(map(ceil_div, heights.shape[1:], tile))
        self._blocks = len(heights) * math.prod(self._tiles)
        self._rounds = array_module(heights).empty(1 + self._blocks, np.int32)

    def start(
        self, objects: Block, seeds: Block | None, earlier: Block | None, keys: Block, links: Block
    ) -> None:
        seed_type = None if seeds is None else seeds.dtype
        kernel = start_kernel(self._stage, objects.dtype, seed_type, self._is_deep)
        packed = self._packed(self._terrain.steps)
        given = (keys if one is None else one for one in (seeds, earlier))
        launch = Launch(kernel, self._blocks, (_THREADS,), 0, (packed,))
        launch(keys.device.id, objects, self._heights, *given, keys, links, self._rounds)

    def spread(self, keys: Block, links: Block) -> None:
        if self._stage is Stage.NUMBERS:
            _, _, height, width = keys.shape
            sizes = tuple(map(np.int64, (keys.size, width, height * width)))
            blocks = ceil_div(keys.size, math.prod(_FLAT_TILE))
            Launch(follow_kernel(), blocks, (_THREADS,), 0, sizes)(keys.device.id, keys, links)
            return
        packed = self._packed(self._terrain.steps_of(self._stage))
        kernel = spread_kernel(self._is_deep)
        launch = Launch(kernel, self._blocks, (_THREADS,), 0, (packed,))
        done = 0
        while not done or self._rounds[:1].get()[0] > done:
            for number in np.arange(done + 1, done + 1 + _ROUNDS_A_WAIT, dtype=np.int32):
                launch(keys.device.id, keys, links, self._heights, self._rounds, number)
            done += _ROUNDS_A_WAIT

    def _packed(self, steps: Any) -> Any:
        terrain = self._terrain
        moves = terrain.linked(self._stage), terrain.linked_if_flat(self._stage)
        return by_value(
            np.array([self._heights.shape[1:], self._origin, terrain.shape, self._tiles], np.int64),
            steps,
            CORNERS,
            np.array(moves, np.uint32),
            np.array([terrain.sign, terrain.depth, terrain.coarse_depth], np.float32),
            terrain.steep_rises,
        )

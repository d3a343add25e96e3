"""The watershed as a graph: three steps where blocks hold whole images, and else three loops."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.evaluation import gather
from voxwave.core.passes import Passes, State
from voxwave.core.regions import Box, Selection, selection_of, size_of
from voxwave.core.step import BoundStep, Tally
from voxwave.ops.label.elementwise import anywhere
from voxwave.ops.label.images import Images
from voxwave.ops.label.watershed import gpu as on_card
from voxwave.ops.label.watershed.terrain import Stage, Terrain
from voxwave.ops.shared.distance.step import as_objects

_KEYS = np.dtype(np.uint64)
#: Keys cross a block in each round. With a halo wider than most objects, one round does nearly all.
_HALOS = (32, 8, 1)


def watershed(
    passes: Passes,
    images: Images,
    terrain: Terrain,
    objects: Node,
    relief: Node,
    seeds: Node | None = None,
) -> Node:
    """Return a number for each sample's basin, in uint64, and 0 outside the objects.

    The relief is in float32. With seeds, the numbers are theirs.
    """
    inputs: tuple[Node, ...] = (objects, relief) if seeds is None else (objects, relief, seeds)
    terrain = replace(terrain, has_seeds=seeds is not None)
    output = Description.bare(images.shape, _KEYS)
    stages = list(Stage)[1:] if terrain.has_seeds else list(Stage)
    steps = [_Spread(output, images, terrain, stage) for stage in stages]
    earlier: tuple[Node, ...] = ()
    for step in steps[:-1]:
        earlier = (Chain(step, *inputs, *earlier),)
    if passes.block(steps[-1], *inputs, *earlier) is not None:
        return Chain(steps[-1], *inputs, *earlier)
    inputs = tuple(map(passes.kept, inputs))
    keys = _settled(passes, steps[0], inputs)
    for step in steps[1:]:
        keys = _settled(passes, step, (*inputs, keys))
    return keys


def _settled(passes: Passes, step: "_Spread", inputs: tuple[Node, ...]) -> Node:
    """Return the kept keys of one stage."""
    if passes.block(step, *inputs) is not None:
        return passes.kept(Chain(step, *inputs))
    first = passes.kept(Chain(_with_halo(passes, step, inputs), *inputs))
    again = _with_halo(passes, replace(step, goes_on=True), (*inputs, first))

    def one_round(state: State) -> State:
        keys = passes.kept(Chain(again, *inputs, state[0]))
        return keys, anywhere(passes, operator.ne, keys, state[0])

    keys: Node = passes.iterate((first, True), one_round, lambda _, state: not state[1])[0]
    return keys


def _with_halo(passes: Passes, step: "_Spread", inputs: tuple[Node, ...]) -> "_Spread":
    """Return the step with the widest halo that is still small beside its blocks."""
    for halo in _HALOS:
        step = replace(step, halo=halo)
        block = passes.block(step, *inputs)
        if block and all(block[a] >= min(2 * halo, step.domain[a]) for a in step.images.axes):
            break
    return step


@dataclass(eq=False)
class _Spread(BoundStep):
    """It reads the watershed's inputs, any keys of the stage before, and any of its last round."""

    output: Description
    images: Images
    terrain: Terrain
    stage: Stage
    #: None where a block holds whole images.
    halo: int | None = None
    goes_on: bool = False

    def __post_init__(self) -> None:
        self.on_host = self.images.on_host

    def can_cut(self, axis: int) -> bool:
        return self.halo is not None or axis not in self.images.axes

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(self._held(region))

    def _held(self, region: Box) -> Box:
        return self.images.grown(region, self.halo or 0)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        links_and_mask = 6
        heap = 0 if gpu else 16
        keys = 0 if self.halo is None else 8
        reordered = 0 if self.images.is_in_order else 40
        return (links_and_mask + heap + keys + reordered) * size_of(self._held(region))

    def cost(self) -> float:
        return 30.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        xp = array_module(blocks[0])
        held = self._held(region)
        objects, heights, *others = (
            self.images.as_volumes(block) for block in (as_objects(blocks[0]), *blocks[1:])
        )
        last_round = others.pop() if self.goes_on else None
        seeds = others.pop(0) if self.terrain.has_seeds else None
        keys = xp.empty(objects.shape, _KEYS)
        links = xp.empty(objects.shape, np.uint32)
        spans = self.images.in_volume(held, range(1))
        spreading = self._spreading(heights, [span.start for span in spans])
        spreading.start(objects, seeds, others[0] if others else None, keys, links)
        if last_round is not None:
            keys[...] = last_round
        # The halo's outermost layer lacks neighbours, so it only hands on the last round's keys.
        for axis, (span, length) in enumerate(zip(spans, self.terrain.shape, strict=True), 1):
            for end, is_cut in (0, span.start > 0), (-1, span.stop < length):
                if is_cut:
                    face = (*[slice(None)] * axis, end)
                    links[face] = 0
                    if last_round is None:
                        keys[face] = np.iinfo(_KEYS).max
        spreading.spread(keys, links)
        keys = self.images.restored(keys, blocks[0].shape)
        return gather(keys, selection_of(held), selection_of(region))

    def _spreading(self, heights: Block, origin: Sequence[int]) -> Any:
        if on_gpu(heights):
            return on_card.Spreading(self.terrain, self.stage, heights, origin)
        from voxwave.ops.label.watershed import cpu  # Numba is slow to import

        return cpu.Spreading(self.terrain, self.stage, heights, origin)

"""Labelling images that are cut into blocks, in three passes that need not cut them alike.

The first names each piece of an object after its first sample. The second finds the pieces that
touch, and so the objects. The third gives each piece its object's number.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block, array_module, to_host
from voxwave.core.description import Description
from voxwave.core.regions import Box, Selection, Shape, index_of, selection_of, size_of
from voxwave.core.step import BoundStep, Findings, Reduction, Tally
from voxwave.ops.label.objects import Rule


class Pieces(BoundStep):
    """A name is 1 more than an index, in an order that has the images' own axes last."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self.output = Description.bare(
            rule.source.shape, np.dtype("i4" if rule.source.size < 2**31 else "i8")
        )

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 28 * size_of(region)

    def cost(self) -> float:
        return 16.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        rule, xp = self._rule, array_module(blocks[0])
        spans, full = (
            [region[axis] for axis in rule.order],
            [rule.source.shape[axis] for axis in rule.order],
        )
        images = to_host(rule.labelled(blocks[0]))
        named = np.empty(images.shape, self.output.dtype)
        for number, labels in enumerate(images):
            highest = np.maximum.accumulate(labels.ravel())
            firsts = number * labels.size + highest.searchsorted(
                np.arange(1, highest[-1] + 1, dtype=np.int32)
            )
            places = np.unravel_index(firsts, [len(span) for span in spans])
            names = np.ravel_multi_index(
                [at + span.start for at, span in zip(places, spans, strict=True)], full
            )
            named[number] = np.append(0, names + 1).astype(named.dtype)[labels]
        return xp.asarray(rule.restored(named, blocks[0]))


class _Seen(NamedTuple):
    names: Any
    sizes: Any
    #: Pairs of names, in two rows.
    touching: Any
    on_border: Any


class Numbers(NamedTuple):
    """The sorted names, from 0 for the background, and the number of each."""

    names: Any
    numbers: Any


def _runs(values: Any) -> tuple[Any, Any]:
    """Far fewer than the samples: their values and their lengths."""
    flat = values.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    return flat[starts], np.diff(starts, append=len(flat))


class Survey(Reduction[list[_Seen]]):
    on_host = True

    def __init__(self, rule: Rule) -> None:
        self._rule, self.output = rule, Description.bare((1,), np.dtype(np.int64))
        steps = itertools.product(
            *((-1, 0, 1) if a in rule.axes else (0,) for a in range(len(self.domain)))
        )
        self._steps = [
            step
            for step in steps
            if step < (0,) * len(step) and sum(map(abs, step)) <= rule.connectivity
        ]

    @property
    def domain(self) -> Shape:
        return self._rule.source.shape

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(self._grown(region))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 48 * size_of(region)

    def cost(self) -> float:
        return 4.0 + len(self._steps)

    def apply(
        self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None
    ) -> list[_Seen]:
        (block,), held, pairs = blocks, self._grown(region), [np.empty((2, 0), blocks[0].dtype)]
        for step in self._steps:
            here = tuple(
                range(max(own.start, full.start - by), min(own.stop, full.stop - by))
                for own, full, by in zip(region, held, step, strict=True)
            )
            there = tuple(
                range(span.start + by, span.stop + by) for span, by in zip(here, step, strict=True)
            )
            first, second = block[index_of(here, held)], block[index_of(there, held)]
            if all(here) and (differ := (first != second) & (first != 0) & (second != 0)).any():
                pairs.append(np.unique([first[differ], second[differ]], axis=1))
        own = block[index_of(region, held)]
        values, lengths = _runs(own)
        names, which = np.unique(values, return_inverse=True)
        faces = [
            np.unique(own.take(end, axis))
            for axis in self._rule.axes
            for end in (0, -1)
            if self._rule.clears_border
            and self.domain[axis] > 1
            and region[axis][end] == range(self.domain[axis])[end]
        ]
        return [
            _Seen(
                names,
                np.bincount(which, lengths),
                np.concatenate(pairs, 1),
                np.concatenate([names[:0], *faces]),
            )
        ]

    def merge(self, first: list[_Seen], second: list[_Seen]) -> list[_Seen]:
        first += second
        return first

    def finish(self, total: list[_Seen] | None, part: Box, findings: Findings) -> Numbers:
        from scipy.sparse import coo_array, csgraph  # slow to import

        seen = _Seen(*(np.concatenate(parts, -1) for parts in zip(*total or [], strict=True)))
        names = np.union1d(seen.names, seen.names.dtype.type(0))
        edges = names.searchsorted(seen.touching)
        graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), (len(names),) * 2)
        objects = csgraph.connected_components(graph, directed=False)[1]
        firsts = np.unique(objects, return_index=True)[1]
        is_kept = (
            np.bincount(objects[names.searchsorted(seen.names)], seen.sizes, len(firsts))
            >= self._rule.min_size
        )
        is_kept[objects[names.searchsorted(np.append(seen.on_border, 0))]] = False
        kept = np.flatnonzero(is_kept)[np.argsort(firsts[is_kept])]
        images, numbers = (
            (names[firsts[kept]] - 1) // self._rule.image_size,
            np.zeros(len(firsts), np.int64),
        )
        numbers[kept] = np.arange(1, len(kept) + 1) - images.searchsorted(images)
        return Numbers(names, numbers[objects])

    def _grown(self, region: Box) -> Box:
        return tuple(
            range(max(span.start - 1, 0), min(span.stop + 1, self.domain[axis]))
            if axis in self._rule.axes
            else span
            for axis, span in enumerate(region)
        )


@dataclass(eq=False)
class Renumber(BoundStep):
    table: Numbers
    output: Description
    on_host = True

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 48 * size_of(region)

    def cost(self) -> float:
        return 4.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        names, lengths = _runs(blocks[0])
        numbers = self.table.numbers[self.table.names.searchsorted(names)]
        return numbers.astype(self.output.dtype).repeat(lengths).reshape(blocks[0].shape)

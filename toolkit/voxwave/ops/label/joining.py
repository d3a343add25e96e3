"""Labelling images that no block holds, as a scan.

Each cell is labelled with one more layer of samples before it, so any two neighbours lie together
in some cell. Pieces then belong to one object if they share a sample of such a layer.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block, array_module, to_host
from voxwave.core.description import Description
from voxwave.core.errors import ShapeError
from voxwave.core.regions import Box, Shape, ceil_div, index_of, shape_of, size_of, spliced
from voxwave.core.scan import Scan
from voxwave.ops.label.components import MOST_SAMPLES, Sieve
from voxwave.ops.label.objects import Rule
from voxwave.ops.shared.row_runs import RowRuns, slab_samples, slabs_of

_NO_SAMPLE = np.iinfo(np.int64).max


class Pieces(NamedTuple):
    """What a cell tells of its pieces. Each array has an entry for each, from the first."""

    sizes: Any
    #: The flat index of its first sample, in an order that has the images' own axes last.
    firsts: Any
    is_on_border: Any
    #: By axis, the piece of each run in the layer that it shares with the cell before, and after.
    lower: dict[int, Any]
    upper: dict[int, Any]


class Joining(Scan[Pieces, Any]):
    """The context of a cell is the number of each of its pieces' objects, after a 0."""

    def __init__(self, rule: Rule, output: Description) -> None:
        self._rule = rule
        self._images = rule.images
        self.output = output
        self.on_host = rule.images.on_host

    def needs(self, region: Box) -> Box:
        return tuple(
            range(max(span.start - 1, 0), span.stop) if axis in self._images.axes else span
            for axis, span in enumerate(region)
        )

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        samples = size_of(self.needs(region))
        return 16 * samples + 32 * slab_samples(samples, gpu)

    def cost(self) -> float:
        return 16.0

    def cell_within(self, block: Shape) -> Shape:
        cell = [length if axis in self._images.axes else 1 for axis, length in enumerate(block)]
        while math.prod(cell[axis] + 1 for axis in self._images.axes) > MOST_SAMPLES:
            longest = cell.index(max(cell))
            cell[longest] = ceil_div(cell[longest], 2)
        return tuple(cell)

    def carry(self, block: Block, cell: Box) -> Pieces:
        rule = self._rule
        full = self.output.shape
        (labels,) = rule.labelled(block, Sieve())
        count = int(labels.max())
        own = labels[self._own_part(cell)]
        sizes, firsts = _sizes_and_firsts(own, count)
        found = firsts != _NO_SAMPLE  # the others lie only in the shared layer
        places = np.unravel_index(firsts[found], [len(cell[axis]) for axis in self._images.order])
        moved = [at + cell[axis].start for at, axis in zip(places, self._images.order, strict=True)]
        firsts[found] = np.ravel_multi_index(moved, [full[axis] for axis in self._images.order])
        is_on_border = np.zeros(count + 1, bool)
        lower: dict[int, Any] = {}
        upper: dict[int, Any] = {}
        for number, axis in enumerate(self._images.axes):
            ends = (0, cell[axis].start > 0, lower), (-1, cell[axis].stop < full[axis], upper)
            for end, is_shared, layers in ends:
                if is_shared:
                    layers[axis] = _pieces_in_layer(labels, number, end)
                elif rule.sieve.clears_border and full[axis] > 1:
                    is_on_border[_pieces_in_layer(labels, number, end)] = True
        return Pieces(sizes[1:], firsts[1:], is_on_border[1:], lower, upper)

    def held_bytes(self, carry: Pieces) -> int:
        layers = (*carry.lower.values(), *carry.upper.values())
        return 64 * len(carry.sizes) + sum(layer.nbytes for layer in layers)

    def combine(self, carries: Mapping[Box, Pieces]) -> Mapping[Box, Any]:
        counts = [len(pieces.sizes) for pieces in carries.values()]
        starts = dict(zip(carries, np.cumsum([0, *counts]).tolist(), strict=False))
        sizes, firsts, is_on_border = (
            np.concatenate([pieces[field] for pieces in carries.values()]) for field in range(3)
        )
        # One piece speaks for each object, and the others hand it what they know.
        others, speakers = _joined(_touching(carries, starts))
        np.add.at(sizes, speakers, sizes[others])
        np.minimum.at(firsts, speakers, firsts[others])
        is_on_border[speakers[is_on_border[others]]] = True
        is_kept = self._rule.sieve.allows(sizes) & ~is_on_border
        is_kept[others] = False
        kept = np.flatnonzero(is_kept)
        kept = kept[np.argsort(firsts[kept], kind="stable")]
        images = firsts[kept] // self._images.size
        ranks = np.arange(1, len(kept) + 1) - images.searchsorted(images)
        if (most := ranks.max(initial=0)) >= 2**31:
            raise ShapeError(
                f"an image has {most} objects, more than int32 can number; give --min-size"
            )
        numbers = np.zeros(len(sizes), np.int32)
        numbers[kept] = ranks
        numbers[others] = numbers[speakers]
        return {
            cell: np.append(np.int32(0), numbers[start : start + count])
            for (cell, start), count in zip(starts.items(), counts, strict=True)
        }

    def finish(self, block: Block, cell: Box, context: Any) -> Block:
        xp = array_module(block)
        (labels,) = self._rule.labelled(block, Sieve())
        numbers = xp.asarray(context)
        for (slab,) in slabs_of(labels):
            slab[...] = numbers.take(slab)
        return xp.ascontiguousarray(labels[self._own_part(cell)]).reshape(shape_of(cell))

    def _own_part(self, cell: Box) -> Any:
        """Return the index of the cell itself in its labels, which have the image's axes."""
        held = self.needs(cell)
        axes = self._images.axes
        return index_of(tuple(cell[axis] for axis in axes), tuple(held[axis] for axis in axes))


def _sizes_and_firsts(labels: Block, count: int) -> tuple[Any, Any]:
    """Return each label's number of samples and first flat index, by way of its runs."""
    sizes = np.zeros(count + 1, np.int64)
    firsts = np.full(count + 1, _NO_SAMPLE)
    offset = 0
    for (slab,) in slabs_of(labels):
        runs = RowRuns.of(slab)
        np.add.at(sizes, runs.values, runs.lengths)
        np.minimum.at(firsts, runs.values, runs.starts + offset)
        offset += slab.size
    return sizes, firsts


def _pieces_in_layer(labels: Block, axis: int, end: int) -> Any:
    """Return the label of each run. Two cells find the same runs in a shared layer."""
    return RowRuns.of(to_host(labels[(*[slice(None)] * axis, end, ...)])).values


def _touching(carries: Mapping[Box, Pieces], starts: Mapping[Box, int]) -> Any:
    """Return the pairs of pieces that share a sample, in two rows, numbered across all cells."""
    pairs = [np.empty((2, 0), np.int64)]
    ending = {
        (axis, spliced(cell, axis, (cell[axis].stop,))): cell
        for cell, pieces in carries.items()
        for axis in pieces.upper
    }
    for cell, pieces in carries.items():
        for axis, own in pieces.lower.items():
            before = ending[axis, spliced(cell, axis, (cell[axis].start,))]
            # As one number each, the pairs are quick to thin out.
            both = np.unique(own.astype(np.int64) << 32 | carries[before].upper[axis])
            offsets = [[starts[cell] - 1], [starts[before] - 1]]
            pairs.append(np.stack([both >> 32, both & 0xFFFFFFFF]) + offsets)
    return np.concatenate(pairs, axis=1)


def _joined(pairs: Any) -> tuple[Any, Any]:
    """Return the pieces that are joined to an earlier one, and the first of their objects."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    pieces, edges = np.unique(pairs, return_inverse=True)
    if not len(pieces):
        return pieces, pieces
    weights = np.ones(pairs.shape[1], bool)
    graph = coo_array((weights, tuple(edges.reshape(pairs.shape))), (len(pieces),) * 2)
    objects = csgraph.connected_components(graph, directed=False)[1]
    speakers = pieces[np.unique(objects, return_index=True)[1]][objects]
    return pieces[speakers != pieces], speakers[speakers != pieces]

"""Work on objects that have their numbers: one pass learns of each, and a second paints them."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block, array_module, to_host
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.passes import Passes
from voxwave.core.regions import Box, Selection, Shape, index_of, selection_of, size_of, spliced
from voxwave.core.step import BoundStep, Findings, Reduction, Tally
from voxwave.ops.label.components import Sieve
from voxwave.ops.label.elementwise import logical
from voxwave.ops.label.images import Images
from voxwave.ops.label.numbering import numbered
from voxwave.ops.label.objects import Rule
from voxwave.ops.shared.row_runs import RowRuns, slab_samples, slabs_of


class _Rows(NamedTuple):
    """Two facts about each of some objects."""

    numbers: Any
    first: Any
    second: Any


#: For each image by its number: the sorted numbers of its objects, and what each is painted with.
_Paints = Mapping[int, tuple[Any, Any]]


def sifted(passes: Passes, images: Images, sieve: Sieve, labels: Node) -> Node:
    """Return the labels without the objects that are dropped. An object may be in pieces."""
    if not sieve.drops:
        return labels
    labels = passes.reread(labels)
    paints = passes.reduce(_Sizes(images, sieve), labels)
    return Chain(_Paint(images, paints, labels.description), labels, labels)


def without_holes(passes: Passes, images: Images, objects: Node) -> Node:
    """Return a mask or labels in which all background that one object encloses belongs to it."""
    rule = Rule(images, connectivity=1, sieve=Sieve(clears_border=True))
    objects = passes.reread(objects)
    holes = numbered(passes, rule, logical("logical_not", objects))
    if objects.description.dtype.kind == "b":
        return logical("logical_or", objects, holes)
    holes = passes.reread(holes)
    paints = passes.reduce(_Surroundings(images), holes, objects)
    return Chain(_Paint(images, paints, objects.description), holes, objects)


class _Learning(Reduction[dict[int, _Rows]]):
    #: How the two facts of an object's parts are combined.
    combining: tuple[np.ufunc, np.ufunc]
    halo = 0

    def __init__(self, images: Images) -> None:
        self._images = images
        self.on_host = images.on_host
        self.output = Description.bare((1,), np.dtype(np.int64))

    @abstractmethod
    def rows_in(self, images: Sequence[Block], box: Box) -> Iterator[_Rows]:
        """Yield what this part of one image tells, on the host."""

    @abstractmethod
    def paint(self, rows: _Rows) -> Any: ...

    @property
    def domain(self) -> Shape:
        return self._images.shape

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(self._images.grown(region, self.halo))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        samples = size_of(self._images.grown(region, self.halo))
        return (8 if self._images.is_in_order else 24) * samples + 48 * slab_samples(samples, gpu)

    def cost(self) -> float:
        return 4.0

    def apply(
        self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None
    ) -> dict[int, _Rows]:
        box = tuple(region[axis] for axis in self._images.axes)
        stacks = zip(*map(self._images.stacked, blocks), strict=True)
        return {
            image: self._combined([*map(self._combined_one, self.rows_in(parts, box))])
            for image, parts in zip(self._images.numbers(region).tolist(), stacks, strict=True)
        }

    def merge(self, first: dict[int, _Rows], second: dict[int, _Rows]) -> dict[int, _Rows]:
        for image, rows in second.items():
            first[image] = self._combined([first[image], rows]) if image in first else rows
        return first

    def held_bytes(self, partial: dict[int, _Rows]) -> int:
        return sum(48 * len(rows.numbers) for rows in partial.values())

    def finish(self, total: dict[int, _Rows] | None, part: Box, findings: Findings) -> _Paints:
        return {image: (rows.numbers, self.paint(rows)) for image, rows in (total or {}).items()}

    def _combined(self, parts: Sequence[_Rows]) -> _Rows:
        return self._combined_one(_Rows(*map(np.concatenate, zip(*parts, strict=True))))

    def _combined_one(self, rows: _Rows) -> _Rows:
        order = np.argsort(rows.numbers)
        numbers, starts = np.unique(rows.numbers[order], return_index=True)
        pairs = zip(self.combining, rows[1:], strict=True)
        return _Rows(numbers, *(how.reduceat(facts[order], starts) for how, facts in pairs))


class _Sizes(_Learning):
    """Each object's number of samples, and whether it touches the border."""

    combining = np.add, np.logical_or

    def __init__(self, images: Images, sieve: Sieve) -> None:
        super().__init__(images)
        self._sieve = sieve

    def rows_in(self, images: Sequence[Block], box: Box) -> Iterator[_Rows]:
        (labels,) = images
        for (slab,) in slabs_of(labels):
            runs = RowRuns.of(slab)
            yield _Rows(runs.values, runs.lengths, np.zeros(len(runs.values), bool))
        for place, axis in enumerate(self._images.axes):
            length = self._images.shape[axis]
            for end in (0, length - 1) if self._sieve.clears_border and length > 1 else ():
                if end in box[place]:
                    layer = labels[index_of(spliced(box, place, (range(end, end + 1),)), box)]
                    runs = RowRuns.of(layer)
                    yield _Rows(runs.values, 0 * runs.lengths, np.ones(len(runs.values), bool))

    def paint(self, rows: _Rows) -> Any:
        return rows.numbers * (self._sieve.allows(rows.first) & ~rows.second)


class _Surroundings(_Learning):
    """The lowest and the highest label around each hole. It reads the holes and the labels."""

    combining = np.minimum, np.maximum
    halo = 1

    def rows_in(self, images: Sequence[Block], box: Box) -> Iterator[_Rows]:
        holes, labels = images
        for axis in range(holes.ndim):
            lower, upper = ((*[slice(None)] * axis, one) for one in (np.s_[:-1], np.s_[1:]))
            for here, there in (lower, upper), (upper, lower):
                touches = (holes[here] != 0) & (labels[there] != 0)
                around = to_host(labels[there][touches])
                yield _Rows(to_host(holes[here][touches]), around, around)

    def paint(self, rows: _Rows) -> Any:
        # A gap between several objects is no object's hole.
        return rows.first * (rows.first == rows.second)


@dataclass(eq=False)
class _Paint(BoundStep):
    """It reads numbered objects, and what lies where they do not."""

    images: Images
    paints: _Paints
    output: Description

    def __post_init__(self) -> None:
        self.on_host = self.images.on_host

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        samples = size_of(region)
        return (0 if self.images.is_in_order else 24) * samples + 40 * slab_samples(samples, gpu)

    def cost(self) -> float:
        return 4.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        xp = array_module(blocks[0])
        objects = self.images.stacked(blocks[0])
        painted = self.images.stacked(blocks[1]).copy()
        for place, image in enumerate(self.images.numbers(region).tolist()):
            numbers, paints = map(xp.asarray, self.paints[image])
            for own, target in slabs_of(objects[place].reshape(-1), painted[place].reshape(-1)):
                at = xp.flatnonzero(own)
                target[at] = paints[xp.searchsorted(numbers, own[at])]
        return self.images.restored(painted, blocks[0].shape)

"""What one block of a chain reads, and the memory and time that it takes."""

import math
from collections import Counter
from typing import NamedTuple

from voxwave.core.chain import Chain, Node
from voxwave.core.inputs import Input
from voxwave.core.regions import Box, Shape, joined_shape, shape_of, size_of, spliced, whole
from voxwave.core.step import Reduction


class Demand(NamedTuple):
    """These are upper bounds for any block of one shape."""

    reads: list[tuple[Input, Shape]]
    memory: int
    #: The time in the steps, on one CPU core.
    nanoseconds: float


class _Need(NamedTuple):
    """What one block needs of a node."""

    node: Node
    shape: Shape
    #: For a chain: its hardest region, and the shape that it reads of each input.
    region: Box
    reads: list[tuple[Node, Shape]]
    #: Whether it is computed in parts, which are then copied together.
    is_joined: bool


def demand_of(chain: Chain, shape: Shape, gpu: bool) -> Demand:
    """Follow a block through the graph, in which each node is freed after its last reader."""
    needs = _needs(chain, shape)
    unread = Counter(id(one) for need in needs for one, _ in need.reads)
    shapes = {id(need.node): need.shape for need in needs}
    held = 0
    peak = 0
    nanoseconds = 0.0
    for need in needs:
        node = need.node
        if isinstance(node, Input):
            held += _bytes(node, need.shape)
            continue
        step = node.step
        produced = size_of(need.region)
        placed = step.placed(need.region) if isinstance(step, Reduction) else need.region
        result = _bytes(node, shape_of(placed))
        crops = sum(_bytes(one, read) for one, read in need.reads if read != shapes[id(one)])
        working = crops + result * (1 + need.is_joined) + step.scratch_bytes(need.region, gpu)
        peak = max(peak, held + working)
        held += result
        for one, _ in need.reads:
            unread[id(one)] -= 1
            held -= 0 if unread[id(one)] else _bytes(one, shapes[id(one)])
        # Only a step's first pass sees the whole halo.
        seen = math.prod(need.reads[0][1]) if need.reads else produced
        nanoseconds += step.cost() * (seen + 2 * produced) / 3
    reads = [(need.node, need.shape) for need in needs if isinstance(need.node, Input)]
    return Demand(reads, peak, nanoseconds)


def cuttable_axes(chain: Chain) -> list[int]:
    """Return those along which a cut asks no step for part of an axis that it needs whole."""

    def asked_of_whole_axes(shape: Shape) -> list[int]:
        asked = {id(chain): shape}
        lengths = []
        for node in reversed(chain.chains):
            if (own := asked.get(id(node))) is None:
                continue
            lengths += [length for axis, length in enumerate(own) if not node.step.can_cut(axis)]
            for which, one in enumerate(node.inputs):
                if needed := node.step.needs(node.expand_to_whole_axes(whole(own)), which):
                    asked[id(one)] = _larger(joined_shape(needed), asked.get(id(one)))
        return lengths

    shape = chain.step.domain
    uncut = asked_of_whole_axes(shape)
    return [
        axis
        for axis, length in enumerate(shape)
        if length > 1 and asked_of_whole_axes(spliced(shape, axis, (length // 2,))) == uncut
    ]


def _needs(chain: Chain, shape: Shape) -> list[_Need]:
    """Return the need of each node, in the order of the work."""
    asked = {id(chain): shape}
    wrapped: set[int] = set()
    needs = []
    for node in reversed([*chain.upstream, chain]):
        if (own := asked.get(id(node))) is None:
            continue
        if isinstance(node, Input):
            needs.append(_Need(node, own, (), [], False))
            continue
        region = node.expand_to_whole_axes(node.step.hardest_region(own))
        reads = []
        for which, one in enumerate(node.inputs):
            selection = node.step.needs(region, which)
            if selection is None and isinstance(one, Input):
                continue
            read = one.description.shape if selection is None else joined_shape(selection)
            reads.append((one, read))
            asked[id(one)] = _larger(read, asked.get(id(one)))
            if isinstance(one, Chain) and _wraps(node, shape_of(region), which):
                wrapped.add(id(one))
        needs.append(_Need(node, shape_of(region), region, reads, id(node) in wrapped))
    return needs[::-1]


def _wraps(node: Chain, shape: Shape, which: int) -> bool:
    """Whether a region at the corner reads from both ends of an axis."""
    return any(len(spans) > 1 for spans in node.step.needs(whole(shape), which) or ())


def _larger(shape: Shape, other: Shape | None) -> Shape:
    return shape if other is None else tuple(map(max, shape, other))


def _bytes(node: Node, shape: Shape) -> int:
    return math.prod(shape) * node.description.dtype.itemsize

"""Computing a region of a chain. Each node is computed once, for all the steps that read it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from voxwave.core.blocks import Block, array_module
from voxwave.core.chain import Chain, Node
from voxwave.core.inputs import Input
from voxwave.core.missing import count_not_finite
from voxwave.core.regions import (
    Box,
    Selection,
    index_of,
    intersect,
    joined_shape,
    parts_of,
    place_in,
    selection_of,
    union_of,
    whole,
)
from voxwave.core.step import NOT_FINITE, SPOILED, BoundStep, Findings, Tally

#: Brings a selection of an input, or for None all of it, to the device to compute on.
Load = Callable[[Input, Selection | None], Block]


class _Part(NamedTuple):
    """One call of a step's ``apply``. A node has several where a later step wraps around."""

    region: Box
    #: Where it lies in the node's block.
    place: Box
    share: Box
    needs: list[Selection | None]


class _Task(NamedTuple):
    node: Node
    #: What the node's block holds: all that its readers need.
    held: Selection
    parts: list[_Part]


def compute(
    chain: Chain, region: Box, load: Load, findings: Sequence[Findings], out: Block = None
) -> Any:
    """Return one region of the result. ``findings`` has an entry for each step."""
    tasks = _tasks(chain, region)
    unread = Counter(
        id(one)
        for task in tasks
        if isinstance(task.node, Chain)
        for part in task.parts
        for one, needed in zip(task.node.inputs, part.needs, strict=True)
        if needed is not None
    )
    blocks: dict[int, tuple[Selection, Block]] = {}
    own_findings = dict(zip(map(id, chain.chains), findings, strict=True))

    def read(node: Node, needed: Selection | None) -> Block:
        if needed is None:
            assert isinstance(node, Input)
            return load(node, None)
        unread[id(node)] -= 1
        held, block = blocks[id(node)] if unread[id(node)] else blocks.pop(id(node))
        return block if needed == held else gather(block, held, needed)

    def apply(node: Chain, part: _Part, out: Block = None) -> Any:
        inputs = [read(one, needed) for one, needed in zip(node.inputs, part.needs, strict=True)]
        tally = Tally(part.share, own_findings[id(node)])
        return _apply(node.step, inputs, part.region, tally, out, part.needs[0] if inputs else None)

    def block_of(task: _Task) -> Block:
        if isinstance(task.node, Input):
            return load(task.node, task.held)
        if len(task.parts) == 1:
            return apply(task.node, task.parts[0])
        joined = None
        for part in task.parts:
            result = apply(task.node, part)
            if joined is None:
                joined = array_module(result).empty(joined_shape(task.held), result.dtype)
            joined[index_of(part.place)] = result
            del result
        return joined

    for task in tasks[:-1]:
        blocks[id(task.node)] = task.held, block_of(task)
    return apply(chain, tasks[-1].parts[0], out)


def compute_all(
    chain: Chain, load: Load, findings: Sequence[Findings], is_thorough: bool, out: Block = None
) -> Any:
    """Return the whole result, from whole inputs."""
    chains = chain.chains
    last_reader = {id(one): node for node in chains for one in node.inputs}
    blocks: dict[int, Block] = {}
    for node, found in zip(chains, findings, strict=True):
        inputs = [
            load(one, None) if isinstance(one, Input) else blocks[id(one)] for one in node.inputs
        ]
        for one in node.inputs:
            if last_reader[id(one)] is node:
                blocks.pop(id(one), None)
        tally = Tally(node.everything, found, is_thorough)
        target = out if node is chain else None
        blocks[id(node)] = _apply(node.step, inputs, node.everything, tally, target, None)
    return blocks[id(chain)]


def gather(block: Block, held: Selection, needed: Selection) -> Block:
    """Return a part of a block, in C order. It shares the block's memory where it can."""
    xp = array_module(block)
    parts = [(block[index_of(place_in(box, held))], place) for box, place in parts_of(needed)]
    if len(parts) == 1:
        return xp.asarray(parts[0][0], order="C")
    joined = xp.empty(joined_shape(needed), block.dtype)
    for part, place in parts:
        joined[index_of(place)] = part
    return joined


def _tasks(chain: Chain, region: Box) -> list[_Task]:
    """Work out backwards what each node must hold, and return that in the order of the work."""
    asked: defaultdict[int, list[Selection]] = defaultdict(list)
    asked[id(chain)].append(selection_of(region))
    # Each sample is counted once: by the block whose share it is, on the way of the main inputs.
    shares = {id(chain): region}
    tasks = []
    for node in reversed([*chain.upstream, chain]):
        if id(node) not in asked:
            continue
        held = union_of(asked[id(node)])
        if isinstance(node, Input):
            tasks.append(_Task(node, held, []))
            continue
        if node is not chain:
            held = tuple(
                spans if node.step.can_cut(axis) else (node.everything[axis],)
                for axis, spans in enumerate(held)
            )
        share = shares.get(id(node))
        parts = [_part(node, box, place, share) for box, place in parts_of(held)]
        for part in parts:
            for one, needed in zip(node.inputs, part.needs, strict=True):
                if needed is not None:
                    asked[id(one)].append(needed)
        if share is not None and node.inputs:
            counted = next((part for part in parts if all(part.share)), parts[0]).share
            shares.setdefault(id(node.inputs[0]), node.step.share_of_input(counted))
        tasks.append(_Task(node, held, parts))
    return tasks[::-1]


def _part(node: Chain, region: Box, place: Box, share: Box | None) -> _Part:
    needs = [node.step.needs(region, which) for which in range(len(node.inputs))]
    for which, one in enumerate(node.inputs):
        if needs[which] is None and isinstance(one, Chain):
            needs[which] = selection_of(one.everything)
    counted = tuple(span[:0] for span in region) if share is None else intersect(region, share)
    return _Part(region, place, counted, needs)


def _apply(
    step: BoundStep,
    blocks: Sequence[Block],
    region: Box,
    tally: Tally,
    out: Block | None,
    held: Selection | None,
) -> Any:
    """Run a step, and count NaN and Inf for it. ``held`` is what its main block holds."""
    result = step.apply(blocks, region, tally, out)
    is_counted = tally.is_thorough and step.counts_not_finite and all(tally.share)
    if is_counted and step.may_be_spoiled(result):
        tally.add(SPOILED, 1)
        _count_not_finite(step, blocks[0], held, tally)
    return result


def _count_not_finite(step: BoundStep, block: Block, held: Selection | None, tally: Tally) -> None:
    if block.dtype.kind not in "fc":
        return
    share = step.share_of_input(tally.share)
    for box, place in parts_of(held or selection_of(whole(block.shape))):
        samples = block[index_of(place)][index_of(intersect(box, share), box)]
        if samples.size and (count := count_not_finite(samples)):
            tally.add(NOT_FINITE, count)

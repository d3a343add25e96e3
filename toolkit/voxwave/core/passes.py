"""What a step may do before it runs: passes over its inputs, loops, and side results."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

from voxwave.core.blocks import Block
from voxwave.core.chain import Chain, Copy, Node, as_chain, result_of
from voxwave.core.description import Description
from voxwave.core.inputs import HeldArray, Input
from voxwave.core.regions import Box, Shape
from voxwave.core.step import BoundStep, Step, Tally

#: What a loop carries from round to round: nodes, and small values such as numbers.
State = tuple[Any, ...]


class Round(NamedTuple):
    """Where a loop stands."""

    number: int
    #: None before the first round, whose state the loop has itself.
    state: State | None
    is_last: bool


class PassRunner(ABC):
    """Runs whole chains: the engine in blocks, and the library at once."""

    #: Whether it only finds out what memory the passes need, and makes up their results.
    is_sizing = False

    @abstractmethod
    def block(self, chain: Chain) -> Shape | None:
        """Return the shape of the blocks that it would get, or None if none fits at ease."""

    def fits(self, chain: Chain) -> bool:
        """Whether it can run at all, with more than the usual memory if need be."""
        return True

    @abstractmethod
    def reduce(self, chain: Chain) -> Any:
        """Return its result, held whole."""

    @abstractmethod
    def keep(self, chain: Chain) -> Input:
        """Compute it once, into memory or scratch space that is freed with the returned input."""

    def is_worth_keeping(self, node: Node) -> bool:
        """Whether keeping it is cheaper than reading or computing it again."""
        return isinstance(node, Chain)

    def readable(self, one: Input) -> Input:
        """Return the input in a form in which a step can look up a few places itself."""
        return one

    @abstractmethod
    def give(self, name: Hashable, chain: Chain) -> None:
        """Deliver a side result."""

    def checkpoint(self, loop: object, reached: Round) -> Round:
        """Return the round that a loop goes on from. No pass of an earlier round matters again."""
        return reached


class Passes:
    """What one step may ask for. Each pass reads the step's inputs, unless it is given others."""

    def __init__(
        self, runner: PassRunner, inputs: tuple[Node, ...], read_later: Collection[Node] = ()
    ) -> None:
        self.runner = runner
        self.inputs = inputs
        #: The nodes that later steps read. A pass that meets one keeps it, where that pays.
        self._read_later = {id(node): node for node in read_later}
        #: What stands for each of those that a pass has met.
        self._stand_ins: dict[int, Node] = {}

    def block(self, step: BoundStep, *inputs: Node) -> Shape | None:
        """Return the shape of the blocks that a step would get, or None if none fits at ease."""
        return self.runner.block(Chain(step, *inputs or self.inputs))

    def fits(self, step: BoundStep, *inputs: Node) -> bool:
        return self.runner.fits(Chain(step, *inputs or self.inputs))

    def reduce(self, step: BoundStep, *inputs: Node) -> Any:
        """Return the result of a reduction, or of any step whose result is small, held whole."""
        return self.held(Chain(step, *inputs or self.inputs))

    def held(self, node: Node) -> Any:
        """Return the values of a small node."""
        node = self._for_pass(node)
        if isinstance(node, Chain):
            return self.runner.reduce(node)
        return node.block if isinstance(node, HeldArray) else node.load()

    def kept(self, node: Node) -> Input:
        """Return the node as an input, computed once."""
        node = self._for_pass(node)
        return node if isinstance(node, Input) else self.runner.keep(node)

    def reread(self, node: Node) -> Node:
        """Return what to read for a node that several passes read: a kept copy, if that pays."""
        self._read_later[id(node)] = node
        return self._for_pass(node)

    def then(self, step: BoundStep, *inputs: Node) -> Node:
        """Return the result of a step on these nodes, after any passes that it asks for."""
        inputs = tuple(self.kept(one) if _is_partial(one) else one for one in inputs)
        own = Passes(self.runner, inputs)
        own._read_later = self._read_later
        own._stand_ins = self._stand_ins
        result = step.prepare(own) if isinstance(step, Preparing) else step
        return Chain(result, *inputs) if isinstance(result, BoundStep) else result

    def give(self, name: Hashable, node: Node) -> None:
        """Deliver a side result, under one of the names in the step's ``side_results``."""
        self.runner.give(name, as_chain(self._for_pass(node)))

    def iterate(
        self, state: State, body: Callable[[State], State], stop: Callable[[int, State], bool]
    ) -> State:
        """Repeat ``body`` until ``stop`` holds, given the number of rounds and their result.

        The chains in each new state are kept, and the old state is freed. The body may run passes
        of its own. What it reads in every round belongs in its closure, by way of ``reread``.
        """
        # A worker skips to the last round, so no round may be the one that settles these.
        for node in self.inputs:
            self._for_pass(node)
        loop = object()
        settled = set(self._read_later)
        reached = self.runner.checkpoint(loop, Round(0, None, False))
        while not reached.is_last:
            made = body(state if reached.state is None else reached.state)
            state = tuple(self.kept(one) if isinstance(one, Chain) else one for one in made)
            del made
            number = reached.number + 1
            reached = self.runner.checkpoint(loop, Round(number, state, stop(number, state)))
            for key in self._read_later.keys() - settled:  # what the round kept for itself
                del self._read_later[key]
                self._stand_ins.pop(key, None)
        assert reached.state is not None
        return reached.state

    def with_kept(self, nodes: Sequence[Node]) -> list[Node]:
        """Return the nodes, reading whatever has been kept in place of its steps."""
        rebuilt: dict[int, Node] = {}
        return [self._rebuilt(node, rebuilt, may_keep=False) for node in nodes]

    def _for_pass(self, node: Node) -> Node:
        return self._rebuilt(node, {}, may_keep=True)

    def _rebuilt(self, node: Node, rebuilt: dict[int, Node], may_keep: bool) -> Node:
        if known := self._stand_ins.get(id(node)) or rebuilt.get(id(node)):
            return known
        result = node
        if isinstance(node, Chain):
            inputs = [self._rebuilt(one, rebuilt, may_keep) for one in node.inputs]
            if any(new is not old for new, old in zip(inputs, node.inputs, strict=True)):
                result = Chain(node.step, *inputs, description=node.description)
        if may_keep and id(node) in self._read_later:
            if self.runner.is_worth_keeping(result):
                result = self.runner.keep(as_chain(result))
            self._stand_ins[id(node)] = result
        rebuilt[id(node)] = result
        return result


@runtime_checkable
class Preparing(Protocol):
    """A bound step that needs passes before it can run."""

    def prepare(self, passes: Passes) -> BoundStep | Node:
        """Run the passes, and return the step that is ready to run, or the node of its result."""


def _is_partial(node: Node) -> bool:
    """Whether its regions give partial results, which no further step can read."""
    return isinstance(node, Chain) and node.reduces


def prepared(bound: Chain, runner: PassRunner) -> Chain:
    """Run all passes of a bound chain, and return the chain that gives its result."""
    unread = Counter(id(one) for chain in bound.chains for one in chain.inputs)
    #: What stands for each node that is still to be read. Dropping it frees what was kept for it.
    ready: dict[int, Node] = {id(source): source for source in bound.sources}
    for chain in bound.chains:
        _prepare(chain, runner, ready, unread)
    result = ready[id(bound)]
    if isinstance(result, Input):
        result = Chain(Copy(result.description, bound.step.on_host), result)
    return described_like(result, bound.description)


def _prepare(
    chain: Chain, runner: PassRunner, ready: dict[int, Node], unread: Counter[int]
) -> None:
    inputs = [ready[id(one)] for one in chain.inputs]
    for one in chain.inputs:
        unread[id(one)] -= 1
        if not unread[id(one)]:
            del ready[id(one)]
    passes = Passes(runner, (), list(ready.values()))
    ready[id(chain)] = passes.then(chain.step, *inputs)
    ready.update(zip(list(ready), passes.with_kept(list(ready.values())), strict=True))


def described_like(node: Node, planned: Description) -> Chain:
    """Return a chain with the planned meaning, which the parts of a step do not know."""
    chain = as_chain(node)
    if chain.description is planned:
        return chain
    description = replace(planned, dtype=chain.description.dtype)
    return Chain(chain.step, *chain.inputs, description=description)


class Composite(BoundStep):
    """A step that is made of other steps. It never runs itself: ``prepare`` gives their graph."""

    @abstractmethod
    def prepare(self, passes: Passes) -> "BoundStep | Node": ...

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        raise NotImplementedError

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Any:
        raise NotImplementedError


class InTurn(Composite):
    """Steps of one input each, of which each reads the one before."""

    def __init__(self, steps: Sequence[Step], source: Description) -> None:
        self._parts: list[BoundStep] = []
        for step in steps:
            self._parts.append(step.bind(source))
            source = result_of(self._parts[-1])
        self.output = source
        self.on_host = any(part.on_host for part in self._parts)
        self.gives = source.metadata.kind

    @property
    def parts(self) -> Sequence[BoundStep]:
        return [inner for part in self._parts for inner in part.parts]

    @property
    def keeps_units(self) -> bool:
        return all(part.keeps_units for part in self._parts)

    @property
    def keeps_value_unit(self) -> bool:
        return all(part.keeps_value_unit for part in self._parts)

    def cost(self) -> float:
        return sum(part.work() for part in self._parts) / max(self.output.size, 1)

    def work(self) -> float:
        return sum(part.work() for part in self._parts)

    def prepare(self, passes: Passes) -> Node:
        (node,) = passes.inputs
        for part in self._parts:
            node = passes.then(part, node)
        return node

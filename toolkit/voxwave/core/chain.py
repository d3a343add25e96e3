"""Bound steps joined to their inputs, and the one piece of code that runs them."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from voxwave.core.blocks import Block, array_module
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold
from voxwave.core.inputs import CHAIN_INPUT, HeldArray, Input, Operand
from voxwave.core.limits import require_sane_shape
from voxwave.core.missing import MarkerToNan, count_not_finite, has_marker
from voxwave.core.regions import (
    Box,
    Selection,
    Shape,
    index_of,
    intersect,
    joined_shape,
    parts_of,
    selection_of,
    whole,
)
from voxwave.core.step import NOT_FINITE, SPOILED, BoundStep, Findings, Reduction, Step, Tally

#: Brings a selection of an input, or for None all of it, to the device to compute on.
Load = Callable[[Input, Selection | None], Block]
_SMALL_BYTES = 2**22


class Chain:
    """A step, and for each of its inputs an array or the chain that computes it."""

    def __init__(self, step: BoundStep, *inputs: "Input | Chain") -> None:
        self.step, self.inputs, self.description = step, inputs, step.output
        metadata = step.output.metadata.in_other_units()
        if metadata is not step.output.metadata and not step.keeps_units:
            self.description = replace(step.output, metadata=metadata)
        first = inputs[0] if inputs else None
        #: The steps from the main input to this one.
        self.steps: list[BoundStep] = [*(first.steps if isinstance(first, Chain) else ()), step]
        self.everything, self.reduces = whole(step.domain), isinstance(step, Reduction)

    @cached_property
    def sources(self) -> list[Input]:
        """All that it reads, the main input first."""
        return [
            s for one in self.inputs for s in (one.sources if isinstance(one, Chain) else [one])
        ]

    @property
    def obeys_memory_limit(self) -> bool:
        return all(step.obeys_memory_limit for step in self.steps)

    @cached_property
    def on_host(self) -> bool:
        # A table of huge integers and fractions is held in long doubles.
        tables = (one.description for one in self.sources if one.description.metadata.table)
        is_wide = not all(gpu_can_hold(table.dtype) for table in tables)
        return is_wide or any(step.on_host for step in self.steps)

    def new_findings(self) -> list[Findings]:
        return [Findings() for _ in self.steps]

    def prepared(self, runner: "PassRunner") -> "Chain":
        """After all passes. A reduction that a further step reads is one of them."""

        def ready(one: Input | Chain) -> Input | Chain:
            if not isinstance(one, Chain):
                return one
            one = one.prepared(runner)
            return runner.spill(one) if one.reduces else one

        inputs = tuple(map(ready, self.inputs))
        step = self.step.prepare(Passes(runner, inputs))
        if step is self.step and inputs == self.inputs:
            return self
        if isinstance(step, Input):
            chain = Chain(_Copy(step.description), step)
            chain.step.on_host = self.step.on_host
        else:
            chain = step if isinstance(step, Chain) else Chain(step, *inputs)
        return chain._in_units_of(self.description)

    def _in_units_of(self, planned: Description) -> "Chain":
        """The step that was bound knows whether a scale holds; the parts of its work do not."""
        metadata = self.description.metadata.in_units_of(planned.metadata)
        if metadata == self.description.metadata:
            return self
        chain = copy.copy(self)
        chain.description = replace(self.description, metadata=metadata)
        return chain

    def completed(self, region: Box) -> Box:
        """With all of each axis that the step cannot cut, though a later one may want a part."""
        pairs = enumerate(zip(region, self.everything, strict=True))
        return tuple(span if self.step.can_cut(axis) else full for axis, (span, full) in pairs)

    def compute(self, region: Box, load: Load, findings: Sequence[Findings]) -> Any:
        """Pull a region through the steps. ``findings`` has an entry for each."""
        return self._apply(region, region, load, findings, True)

    def compute_all(
        self, load: Load, findings: Sequence[Findings], is_thorough: bool, out: Block = None
    ) -> Any:
        """The same for the whole domain, from whole inputs."""
        return self._apply(None, self.everything, load, findings, is_thorough, out)

    def _apply(
        self,
        region: Box | None,
        share: Box,
        load: Load,
        findings: Sequence[Findings],
        is_thorough: bool,
        out: Block = None,
    ) -> Any:
        step, blocks = self.step, []
        tally = Tally(share, findings[len(self.steps) - 1], is_thorough)
        for which, one in enumerate(self.inputs):
            wanted = None if region is None else step.needs(region, which)
            if not isinstance(one, Chain):
                blocks.append(load(one, wanted))
            elif which:
                blocks.append(one._gather(wanted, None, load, one.new_findings(), is_thorough))
            else:
                blocks.append(
                    one._gather(wanted, step.share_of_input(share), load, findings, is_thorough)
                )
        result = step.apply(blocks, self.everything if region is None else region, tally, out)
        if is_thorough and step.counts_not_finite and all(share) and step.may_be_spoiled(result):
            tally.add(SPOILED, 1)
            _count_not_finite(
                step, blocks[0], None if region is None else step.needs(region), tally
            )
        return result

    def _gather(
        self,
        selection: Selection | None,
        share: Box | None,
        load: Load,
        findings: Sequence[Findings],
        is_thorough: bool,
    ) -> Block:
        if selection is None:
            return self.compute_all(load, findings, is_thorough)
        joined, shape = None, joined_shape(selection)
        # A selection has several parts where a later step wraps around.
        for box, place in parts_of(selection):
            made = self.completed(box)
            counted = tuple(span[:0] for span in box) if share is None else intersect(box, share)
            result = self._apply(made, counted, load, findings, is_thorough)
            if made != box:
                result = result[index_of(box, made)].copy()
            if result.shape == shape:
                return result
            if joined is None:
                joined = array_module(result).empty(shape, result.dtype)
            joined[index_of(place)] = result
            del result
        return joined


def _count_not_finite(step: BoundStep, block: Block, held: Selection | None, tally: Tally) -> None:
    if block.dtype.kind not in "fc":
        return
    share = step.share_of_input(tally.share)
    for box, place in parts_of(held or selection_of(whole(block.shape))):
        samples = block[index_of(place)][index_of(intersect(box, share), box)]
        if samples.size and count_not_finite(samples):
            tally.add(NOT_FINITE, count_not_finite(step.used(samples, tally.share)))


class PassRunner(ABC):
    """Runs whole chains: the engine in blocks, and the library at once."""

    @abstractmethod
    def block(self, chain: Chain) -> Shape | None: ...

    def readable(self, one: Input) -> Input:
        """For a step that looks up a few places itself."""
        return one

    def fits(self, chain: Chain) -> bool:
        """Whether it can run at all, with more than the usual memory if need be."""
        return True

    @abstractmethod
    def reduce(self, chain: Chain) -> Any: ...

    @abstractmethod
    def spill(self, chain: Chain) -> Input: ...


@dataclass(frozen=True)
class Passes:
    """What a step may ask for before it runs. Each reads the step's inputs, unless given others."""

    runner: PassRunner
    inputs: tuple[Input | Chain, ...]

    def block(self, step: BoundStep, *inputs: Input | Chain) -> Shape | None:
        """The shape of the blocks that a step would get; None if none fits the usual memory."""
        return self.runner.block(Chain(step, *inputs or self.inputs))

    def reduce(self, step: BoundStep, *inputs: Input | Chain) -> Any:
        """The result of a reduction, or of any step whose result is small, held whole."""
        return self.runner.reduce(Chain(step, *inputs or self.inputs))

    def held(self, result: Input | Chain) -> Any:
        if isinstance(result, Chain):
            return self.runner.reduce(result)
        return result.block if isinstance(result, HeldArray) else result.load()

    def kept(self, result: Input | Chain) -> Input:
        """Computed once: in memory if it is small, or else in scratch space."""
        if isinstance(result, Input):
            return result
        if result.description.nbytes > _SMALL_BYTES:
            return self.runner.spill(result)
        return HeldArray(self.runner.reduce(result), result.description)

    def spill(self, step: BoundStep, *inputs: Input | Chain) -> Input:
        """The result of any step, kept in scratch space."""
        return self.runner.spill(Chain(step, *inputs or self.inputs))


class Planned(BoundStep):
    """A step that never runs itself, since ``prepare`` gives others in its place."""

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        raise NotImplementedError

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Any:
        raise NotImplementedError


class _Copy(BoundStep):
    keeps_zeros, keeps_units, picture = True, True, None

    def __init__(self, source: Description) -> None:
        self.output = source

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return -math.prod(map(len, region)) * self.output.dtype.itemsize  # its result is its block

    def cost(self) -> float:
        return 0.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        return blocks[0]


def bind_chain(steps: Iterable[Step], source: Input, opened: Callable[[Operand], Input]) -> Chain:
    """Bind each step to the result of the one before, and to its operands."""
    last: Input | Chain = source

    def expanded() -> Iterator[Step]:
        for step in steps:
            yield from step.expanded(last.description)

    for step in expanded():
        inputs: list[Input | Chain] = [
            last,
            *(source if one == CHAIN_INPUT else opened(one) for one in step.operands),
        ]
        for which, one in enumerate(inputs):
            if has_marker(one.description) and not step.takes_markers:
                inputs[which] = Chain(MarkerToNan(_with_stored_type(one.description)), one)
        main, *others = (_as_computed(one.description) for one in inputs)
        main = _with_stored_type(main) if last is source else main
        last = Chain(step.bind(main, *others), *inputs)
        require_sane_shape(last.description.shape)
    return last if isinstance(last, Chain) else Chain(_Copy(source.description), source)


def _as_computed(source: Description) -> Description:
    return replace(source, metadata=source.metadata.as_computed(source.dtype))


def _with_stored_type(source: Description) -> Description:
    if source.metadata.stored_dtype is not None:
        return source
    return replace(source, metadata=replace(source.metadata, stored_dtype=source.dtype))


def warnings_of(results: Iterable[tuple[BoundStep, Findings]]) -> dict[str, str]:
    """On each topic the first step speaks: the later ones echo it."""
    warnings: dict[str, str] = {}
    for step, findings in results:
        for topic, message in (findings.warnings | step.warnings(findings.counts)).items():
            warnings.setdefault(topic, message)
    return warnings

"""A job as a graph: bound steps, each joined to the inputs or the steps that it reads."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from voxwave.core.blocks import Block
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold
from voxwave.core.inputs import Input
from voxwave.core.metadata import Kind
from voxwave.core.regions import Box, whole
from voxwave.core.step import BoundStep, Findings, Reduction, Tally


class Chain:
    """A step, and the node that it reads for each of its inputs."""

    def __init__(
        self, step: BoundStep, *inputs: "Node", description: Description | None = None
    ) -> None:
        self.step = step
        self.inputs = inputs
        self.description = description or result_of(step)
        self.everything = whole(step.domain)
        self.reduces = isinstance(step, Reduction)

    @cached_property
    def upstream(self) -> list["Node"]:
        """Return all nodes that it depends on, each once and after those that it reads."""
        found: dict[int, Node] = {}
        for one in self.inputs:
            if isinstance(one, Chain):
                found |= {id(node): node for node in one.upstream}
            found[id(one)] = one
        return list(found.values())

    @property
    def chains(self) -> list["Chain"]:
        """Return the nodes that are computed, in the order of the work; it is itself the last."""
        return [*(node for node in self.upstream if isinstance(node, Chain)), self]

    @cached_property
    def steps(self) -> list[BoundStep]:
        return [chain.step for chain in self.chains]

    @cached_property
    def sources(self) -> list[Input]:
        """Return all that it reads, the main input first."""
        return [node for node in self.upstream if isinstance(node, Input)]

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
        """Return an empty entry for each of its steps."""
        return [Findings() for _ in self.steps]

    def expand_to_whole_axes(self, region: Box) -> Box:
        """Return the region, grown to full length on each axis that cannot be cut."""
        pairs = enumerate(zip(region, self.everything, strict=True))
        return tuple(span if self.step.can_cut(axis) else full for axis, (span, full) in pairs)


#: An array that is there, or the steps that compute one. Any number of steps may read a node.
Node = Input | Chain


def result_of(step: BoundStep) -> Description:
    """Return a step's output, with only as much of its input's meaning as still holds."""
    output = step.output
    own = metadata = output.metadata
    if not step.keeps_units:
        metadata = own.in_other_units()
        if own.unit and step.keeps_value_unit:
            metadata = replace(metadata, unit=own.unit)
    if own.widened_from is not None and not step.copies_values:
        metadata = replace(metadata, widened_from=None)
    if (kind := step.gives or _kind_of(output, step.keeps_units)) is not own.kind:
        metadata = replace(metadata, kind=kind)
        if kind is not Kind.LABELS:
            metadata = replace(metadata, restarts_along="")
        if kind is not Kind.SPECTRUM:
            metadata = replace(metadata, spectrum=None)
        if kind in (Kind.MASK, Kind.LABELS):
            metadata = replace(metadata.in_other_units(), name="")
    return output if metadata is own else replace(output, metadata=metadata)


def _kind_of(output: Description, keeps_values: bool) -> Kind:
    kind = output.metadata.kind
    if output.dtype.kind == "b":
        return Kind.MASK
    if kind is Kind.SPECTRUM:  # it can still be inverted after a gain was applied
        return kind
    return kind if keeps_values and output.dtype.kind in "iu" else Kind.MEASUREMENT


def as_chain(node: Node) -> Chain:
    """Return the node, or for an input a step that copies it."""
    return node if isinstance(node, Chain) else Chain(Copy(node.description), node)


class Copy(BoundStep):
    copies_values = True
    keeps_zeros = True
    keeps_units = True
    picture = None

    def __init__(self, source: Description, on_host: bool = False) -> None:
        self.output = source
        self.on_host = on_host

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        # Its result is its block, and so takes no memory of its own.
        return -math.prod(map(len, region)) * self.output.dtype.itemsize

    def cost(self) -> float:
        return 0.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        return blocks[0]


def warnings_of(results: Iterable[tuple[BoundStep, Findings]]) -> dict[str, str]:
    """Return the first step's warning on each topic, since the later ones echo it."""
    warnings: dict[str, str] = {}
    for step, findings in results:
        for topic, message in (findings.warnings | step.warnings(findings.counts)).items():
            warnings.setdefault(topic, message)
    return warnings

"""Work in which each part of an array depends on the others through a small carry.

The array is cut into cells. One pass reduces each cell to its carry, the carries are combined on
the host, and a second pass finishes each cell with what the others contribute.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from voxwave.core.blocks import Block, array_module
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.evaluation import gather
from voxwave.core.inputs import Input
from voxwave.core.passes import Passes
from voxwave.core.regions import (
    Box,
    Selection,
    Shape,
    index_of,
    selection_of,
    shape_of,
    tiles,
)
from voxwave.core.step import BoundStep, Counts, Findings, Reduction, Tally

Carry = TypeVar("Carry")
Context = TypeVar("Context")


class Scan(ABC, Generic[Carry, Context]):
    """It has one input. Carries and contexts are on the host, and can be pickled."""

    output: Description
    on_host = False
    #: As that of a step.
    counts_not_finite = False

    def needs(self, region: Box) -> Box:
        """Return the part of the input that a cell, or a group of them, is computed from."""
        return region

    @abstractmethod
    def scratch_bytes(self, region: Box, gpu: bool) -> int: ...

    @abstractmethod
    def cost(self) -> float: ...

    @abstractmethod
    def carry(self, block: Block, cell: Box) -> Carry: ...

    @abstractmethod
    def combine(self, carries: Mapping[Box, Carry]) -> Mapping[Box, Context]:
        """Return what each cell needs to know of the others. The cells come in C order."""

    @abstractmethod
    def finish(self, block: Block, cell: Box, context: Context) -> Block: ...

    def then(self, contexts: Mapping[Box, Context]) -> "Scan[Any, Any] | None":
        """Return a scan of the same cells that builds on these contexts, and finishes instead."""
        return None

    def held_bytes(self, carry: Carry) -> int:
        """Return the memory that a carry takes, with its share of the combining."""
        return 0

    def warnings(self, counts: Counts) -> dict[str, str]:
        return {}

    def cell_within(self, block: Shape) -> Shape:
        """Return the shape of the cells, given the largest block that fits."""
        return block


def scanned(passes: Passes, scan: Scan[Any, Any], source: Node | None = None) -> Input:
    """Run a scan over a node, by default the step's input, and return its result."""
    source = passes.reread(source or passes.inputs[0])
    smallest = (1,) * len(scan.output.shape)
    cell = scan.cell_within(passes.block(_Finish(scan, None, {}), source) or smallest)
    contexts = passes.reduce(_Carries(scan, cell), source)
    while following := scan.then(contexts):
        scan = following
        contexts = passes.reduce(_Carries(scan, cell), source)
    return passes.kept(Chain(_Finish(scan, cell, contexts), source))


class _OverCells(BoundStep):
    def __init__(self, scan: Scan[Any, Any], cell: Shape | None) -> None:
        self._scan = scan
        self.cell = cell
        self.on_host = scan.on_host

    @property
    def domain(self) -> Shape:
        return self._scan.output.shape

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(self._scan.needs(region))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return self._scan.scratch_bytes(region, gpu)

    def cost(self) -> float:
        return self._scan.cost()

    def _cells(self, region: Box) -> list[Box]:
        assert self.cell
        return list(tiles(region, self.cell))

    def _block_of(self, cell: Box, block: Block, region: Box) -> Block:
        return gather(block, self.needs(region), self.needs(cell))


class _Carries(_OverCells, Reduction[dict[Box, Any]]):
    def __init__(self, scan: Scan[Any, Any], cell: Shape) -> None:
        super().__init__(scan, cell)
        self.output = Description.bare((1,), scan.output.dtype)

    def apply(
        self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None
    ) -> dict[Box, Any]:
        return {
            cell: self._scan.carry(self._block_of(cell, blocks[0], region), cell)
            for cell in self._cells(region)
        }

    def merge(self, first: dict[Box, Any], second: dict[Box, Any]) -> dict[Box, Any]:
        first.update(second)
        return first

    def held_bytes(self, partial: dict[Box, Any]) -> int:
        return sum(map(self._scan.held_bytes, partial.values()))

    def finish(self, total: dict[Box, Any] | None, part: Box, findings: Findings) -> Any:
        assert total
        in_order = sorted(total, key=lambda cell: [span.start for span in cell])
        return self._scan.combine({cell: total[cell] for cell in in_order})


class _Finish(_OverCells):
    def __init__(
        self, scan: Scan[Any, Any], cell: Shape | None, contexts: Mapping[Box, Any]
    ) -> None:
        super().__init__(scan, cell)
        self.output = scan.output
        self._contexts = contexts

    @property
    def counts_not_finite(self) -> bool:
        return self._scan.counts_not_finite

    def warnings(self, counts: Counts) -> dict[str, str]:
        return self._scan.warnings(counts)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        cells = self._cells(region)
        if len(cells) == 1:
            return self._scan.finish(blocks[0], region, self._contexts[region])
        if out is None:
            out = array_module(blocks[0]).empty(shape_of(region), self.output.dtype)
        for cell in cells:
            block = self._block_of(cell, blocks[0], region)
            out[index_of(cell, region)] = self._scan.finish(block, cell, self._contexts[cell])
        return out

"""Steps that use each part of the contract. They are here so that a Dask worker can import them."""

from dataclasses import dataclass, replace

import numpy as np

from voxwave.core.blocks import array_module, to_host
from voxwave.core.chain import Chain
from voxwave.core.passes import Composite
from voxwave.core.regions import index_of, selection_of, size_of
from voxwave.core.scan import Scan, scanned
from voxwave.core.step import BoundStep, Reduction, Step


@dataclass(frozen=True)
class Bind(Step):
    make: object
    others: tuple = ()

    @property
    def operands(self):
        return self.others

    def bind(self, source, *others):
        return self.make(source)


class Free:
    def __init__(self, source):
        self.source = self.output = source

    def scratch_bytes(self, region, gpu):
        return 0

    def cost(self):
        return 1.0


class Spread(Free, BoundStep):
    """Each sample becomes the larger of itself and the one above it."""

    def needs(self, region, which=0):
        return selection_of((range(max(region[0].start - 1, 0), region[0].stop), *region[1:]))

    def apply(self, blocks, region, tally, out):
        (block,) = blocks
        result = block.copy()
        result[1:] = array_module(block).maximum(block[1:], block[:-1])
        return result[-len(region[0]) :]


class Total(Free, Reduction):
    def __init__(self, source):
        self.source, self.output = source, source.bare((1,), np.dtype(np.int64))

    @property
    def domain(self):
        return self.source.shape

    def apply(self, blocks, region, tally, out):
        return np.array([int(blocks[0].sum())])

    def merge(self, first, second):
        return first + second

    def finish(self, total, part, findings):
        return total


class RunningMaximum(Free, Composite):
    """A loop that spreads values down the rows until their total stays the same."""

    def prepare(self, passes):
        first = (passes.inputs[0], -1, False)
        result, *_ = passes.iterate(first, lambda state: self.round(passes, state), self.stop)
        return result

    def round(self, passes, state):
        node, before, _ = state
        total = int(passes.reduce(Total(self.source), node)[0])
        return Chain(Spread(self.source), node), total, total == before

    def stop(self, number, state):
        return state[2]


class _RowSums(Scan):
    def __init__(self, source):
        self.output = replace(source, dtype=np.dtype(np.int64))

    def scratch_bytes(self, region, gpu):
        return 8 * size_of(region)

    def cost(self):
        return 1.0

    def carry(self, block, cell):
        return to_host(block.sum(axis=0, dtype=np.int64))

    def combine(self, carries):
        so_far, contexts = np.zeros(self.output.shape[1:], np.int64), {}
        for cell, sums in carries.items():
            contexts[cell] = so_far[index_of(cell[1:])].copy()
            so_far[index_of(cell[1:])] += sums
        return contexts

    def finish(self, block, cell, context):
        return block.cumsum(axis=0, dtype=np.int64) + array_module(block).asarray(context)


class CumulativeSum(Free, Composite):
    """A scan down the rows."""

    def __init__(self, source):
        self.scan = _RowSums(source)
        self.output = self.scan.output

    def prepare(self, passes):
        return scanned(passes, self.scan)

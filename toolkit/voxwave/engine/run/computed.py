"""The result of some steps as an input, computed on the CPU as it is read."""

from functools import lru_cache

from voxwave.core.chain import Chain
from voxwave.core.inputs import HostArray, Input
from voxwave.core.regions import Box, Shape, cells, index_of, intersect, whole
from voxwave.engine.run.lanes import compute_on_cpu
from voxwave.engine.run.timings import Stopwatch


class Computed(Input):
    """It keeps one block, so it is best read in ``pieces`` of its grain."""

    def __init__(self, chain: Chain, block: Shape) -> None:
        self.description = chain.description
        self.grain = block
        self._block = lru_cache(maxsize=1)(
            lambda region: compute_on_cpu(chain, region, chain.new_findings(), Stopwatch())
        )

    def read(self, box: Box, out: HostArray) -> None:
        for cell in cells(box, self.grain):
            region = intersect(cell, whole(self.description.shape))
            common = intersect(region, box)
            out[index_of(common, box)] = self._block(region)[index_of(common, region)]

"""A mask or labels as runs along its rows, which are mostly far fewer than its samples."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu, to_host
from voxwave.core.regions import index_of, slabs, whole

_GPU_SLAB = 2**22
# On a CPU, a slab and its indices should stay in the cache.
_HOST_SLAB = 2**18


class RowRuns(NamedTuple):
    """Stretches of one value along the last axis, in scan order. 0 and NaN make none."""

    values: Any
    #: Flat indices.
    starts: Any
    lengths: Any

    @classmethod
    def of(cls, block: Block) -> Self:
        """Find them on the block's device, and bring only them to the host."""
        xp = array_module(block)
        flat = block.reshape(-1)
        is_first = xp.empty(flat.size, bool)
        xp.not_equal(flat[1:], flat[:-1], out=is_first[1:])
        is_first[:: max(block.shape[-1], 1) if block.ndim else 1] = True
        starts = xp.flatnonzero(is_first)
        values = to_host(flat[starts])
        starts = to_host(starts)
        kept = np.flatnonzero((values != 0) & (values == values))
        lengths = np.append(starts, flat.size)[1:][kept] - starts[kept]
        return cls(values[kept], starts[kept], lengths)


def slab_samples(samples: int, gpu: bool) -> int:
    """Return the size of the largest slab of a block."""
    return min(samples, _GPU_SLAB if gpu else _HOST_SLAB)


def slabs_of(*blocks: Block) -> Iterator[tuple[Block, ...]]:
    """Yield views of the same part of each block, in scan order."""
    first = blocks[0]
    for box in slabs(whole(first.shape), _GPU_SLAB if on_gpu(first) else _HOST_SLAB):
        yield tuple(block[(*index_of(box), ...)] for block in blocks)

"""Runs of equal keys in sorted arrays, and a sum or an extreme of each, on either device."""

from functools import cache, cached_property
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch

_THREADS = 256
# On the GPU, a longer run is taken as several, so that one large object keeps the card busy too.
_LONGEST_ON_GPU = 2**13


@cache
def kernel(join: str, dtype: DType) -> Kernel:
    return Kernel.of(__file__, "runs", VALUE=c_type(dtype), JOIN=join)


class Runs:
    def __init__(self, *keys: Block) -> None:
        self._xp = xp = array_module(keys[0])
        self._is_first = xp.zeros(len(keys[0]), bool)
        self._is_first[:: _LONGEST_ON_GPU if on_gpu(keys[0]) else len(keys[0])] = True
        for key in keys:
            self._is_first[1:] |= key[1:] != key[:-1]
        self.starts = xp.flatnonzero(self._is_first)
        self.lengths = xp.diff(self.starts, append=len(keys[0]))

    def joined(self, join: np.ufunc, values: Block) -> Block:
        """By add, minimum or maximum."""
        if not on_gpu(values):
            return join.reduceat(values, self.starts)
        count = len(self.starts)
        out = self._xp.empty(len(self.starts), values.dtype)
        chosen = kernel(join.__name__, values.dtype)
        sizes = (np.int64(count), np.int64(len(values)))
        launch = Launch(chosen, ceil_div(32 * count, _THREADS), (_THREADS,), 0, sizes)
        launch(values.device.id, self._xp.ascontiguousarray(values), self.starts, out)
        return out

    def spread(self, each: Block) -> Block:
        """A value of each run, at all its places."""
        return each[self._owners] if on_gpu(each) else each.repeat(self.lengths)

    def where_first(self, values: Block, extremes: Block, indices: Block) -> Block:
        """The least of the indices at which each run has its extreme; -1 stands for none."""
        is_it = ((values == self.spread(extremes)) | (values != values)) & (indices >= 0)
        return self.joined(np.minimum, self._xp.where(is_it, indices, -1).view(np.uint64)).view(
            np.int64
        )

    @cached_property
    def _owners(self) -> Any:
        return self._xp.cumsum(self._is_first) - 1

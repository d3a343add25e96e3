"""calc on the CPU: NumPy's own loops on tiles that stay in the cache, on all cores."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.regions import Box, index_of, slabs, whole
from voxwave.ops.calc.functions import FUNCTIONS
from voxwave.ops.calc.program import Term
from voxwave.ops.compare.cpu import relate
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

# A smaller tile would leave the threads waiting for Python's lock.
_TILE = 2**17


def scratch_bytes(term: Term, samples: int) -> int:
    return _values_held(term) * 16 * min(samples, _TILE * cores())


def _values_held(term: Term) -> int:
    return max((n + _values_held(one) for n, one in enumerate(term.arguments, 1)), default=0)


def evaluate(term: Term, arrays: Sequence[Any], out: Any, counts: bool) -> int:
    """The arrays have the axes of ``out``. Gives how many finite values became NaN or Inf."""
    arrays, out = [np.atleast_1d(one) for one in arrays], np.atleast_1d(out)
    spare: dict[int, _Buffers] = {}

    def run(box: Box) -> int:
        index, buffers = index_of(box), spare.setdefault(threading.get_ident(), _Buffers())
        tiles = [
            one[
                tuple(
                    part if n > 1 else slice(None) for part, n in zip(index, one.shape, strict=True)
                )
            ]
            for one in arrays
        ]
        with np.errstate(all="ignore"):
            if (result := buffers.value(term, tiles, 0, target := out[index])) is not target:
                target[...] = result
        if not counts or np.isfinite(target).all():
            return 0
        spoiled = ~np.isfinite(target)
        for tile in tiles:
            spoiled &= np.isfinite(tile)
        return int(np.count_nonzero(spoiled))

    return sum(in_parallel(run, slabs(whole(out.shape), _TILE)))


class _Buffers(dict[tuple[int, DType], Any]):
    """Reused from tile to tile, since fresh memory takes longer than the arithmetic."""

    def __missing__(self, key: tuple[int, DType]) -> Any:
        return self.setdefault(key, np.empty(_TILE, key[1]))

    def value(self, term: Term, tiles: Sequence[Any], slot: int = 0, out: Any = None) -> Any:
        """It may lie in the buffer of this slot, and leaves those of lower ones as they are."""
        if not term.arguments:
            return tiles[term.value] if term.function == "array" else term.value
        values = [self.value(one, tiles, at) for at, one in enumerate(term.arguments, slot)]
        function = FUNCTIONS[term.function].on_cpu if term.function in FUNCTIONS else None
        if function and not isinstance(function, np.ufunc):
            return function(*values)
        common = np.broadcast(*values)
        if out is None or out.shape != common.shape:
            out = self[slot, term.dtype][: common.size].reshape(common.shape)
        if function:
            function(*values, out=out)
        elif term.function == "relate":
            relate(values[0], values[1], term.value, out, False)
        else:
            np.copyto(out, values[0], "unsafe")
        return out

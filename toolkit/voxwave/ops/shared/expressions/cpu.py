"""calc on the CPU: NumPy's own loops on tiles that stay in the cache, on all cores."""

import math
import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.regions import Box, index_of, slabs, whole
from voxwave.ops.shared.expressions.functions import FUNCTIONS
from voxwave.ops.shared.expressions.terms import Term
from voxwave.ops.shared.relations.cpu import relate
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

# A smaller tile would leave the threads waiting for Python's lock.
_TILE = 2**18


def scratch_bytes(term: Term, samples: int) -> int:
    held = _values_held(term) * max(one.dtype.itemsize for one in term.parts())
    return held * min(samples, _TILE * cores())


def _values_held(term: Term) -> int:
    return max((n + _values_held(one) for n, one in enumerate(term.arguments, 1)), default=0)


def evaluate(term: Term, arrays: Sequence[Any], out: Any, counts: bool) -> int:
    """Fill ``out``, whose axes the arrays have. Return how many finite values became NaN or Inf."""
    arrays = [np.atleast_1d(one) for one in arrays]
    out = np.atleast_1d(out)
    given = len(arrays)
    spare = defaultdict[int, _Buffers](_Buffers)
    if out.size > 4 * _TILE:
        term = _hoisted(term, arrays, min(out.size // 8, 16 * _TILE))
    is_tainted = not all(np.isfinite(one).all() for one in arrays[given:])

    def run(box: Box) -> int:
        index = index_of(box)
        faults = []
        tiles = [
            one[
                tuple(
                    part if n > 1 else slice(None) for part, n in zip(index, one.shape, strict=True)
                )
            ]
            for one in arrays
        ]
        with np.errstate(all="call", under="ignore", call=lambda *fault: faults.append(fault)):
            target = out[index]
            result = spare[threading.get_ident()].value(term, tiles, 0, target)
            if result is not target:
                target[...] = result
        if not counts or not (faults or is_tainted):
            return 0
        spoiled = ~np.isfinite(target)
        for tile in tiles[:given]:
            spoiled &= np.isfinite(tile)
        return int(np.count_nonzero(spoiled))

    return sum(in_parallel(run, slabs(whole(out.shape), _TILE)))


def _hoisted(term: Term, arrays: list[Any], most: int) -> Term:
    """Work out once the parts that use only small arrays, and append them to ``arrays``."""
    shapes = [arrays[one.value].shape for one in term.parts() if one.function == "array"]
    if not term.arguments or not shapes:
        return term
    shape = np.broadcast_shapes(*shapes)
    if math.prod(shape) > most:
        return term._replace(arguments=tuple(_hoisted(one, arrays, most) for one in term.arguments))
    own = [one[tuple(slice(n) for n in shape)] for one in arrays]
    values = np.empty(shape, term.dtype)
    evaluate(term, own, values, False)
    arrays.append(values)
    return Term("array", term.dtype, (), len(arrays) - 1)


class _Buffers(dict[tuple[int, DType], Any]):
    """Arrays reused from tile to tile, since fresh memory takes longer than the arithmetic."""

    def __missing__(self, key: tuple[int, DType]) -> Any:
        return self.setdefault(key, np.empty(_TILE, key[1]))

    def value(self, term: Term, tiles: Sequence[Any], slot: int = 0, out: Any = None) -> Any:
        """Return the term's value, perhaps in this slot's buffer. Lower slots stay as they are."""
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

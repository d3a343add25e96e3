"""compare on the CPU: NumPy's own loops, in a type that holds both sides exactly, on all cores."""

from typing import Any

import numpy as np

from voxwave.core.regions import Box, index_of, slabs, whole
from voxwave.ops.shared.relations.outcomes import ALWAYS, NEVER, OUTCOMES
from voxwave.system.parallel import in_parallel

_FUNCTIONS = {
    OUTCOMES["le"]: np.less_equal,
    OUTCOMES["lt"]: np.less,
    OUTCOMES["ge"]: np.greater_equal,
    OUTCOMES["gt"]: np.greater,
    OUTCOMES["eq"]: np.equal,
    OUTCOMES["ne"]: np.not_equal,
}
_TILE = 2**20


def relate(first: Any, second: Any, outcomes: int, out: Any, narrows: bool) -> None:
    """Mark where the outcome is among ``outcomes``. With ``narrows``, ``out`` gains no mark."""
    if outcomes in (NEVER, ALWAYS):
        if outcomes == NEVER or not narrows:
            out[...] = outcomes == ALWAYS
        return
    types = {(one.dtype.kind == "f", one.dtype.itemsize == 8) for one in (first, second)}
    # NumPy would round a 64-bit integer to float64 to meet a float; "g" is long double.
    rounds = (False, True) in types and any(is_float for is_float, _ in types)
    signature = ("g", "g", "?") if rounds else (None, None, "?")
    first, second = (np.broadcast_to(one, out.shape) for one in (first, second))

    def run(box: Box) -> None:
        index = index_of(box)
        with np.errstate(all="ignore"):
            target = None if narrows else out[index]
            result = _FUNCTIONS[outcomes](first[index], second[index], target, signature=signature)
        if narrows:
            out[index] &= result

    in_parallel(run, slabs(whole(out.shape), _TILE))

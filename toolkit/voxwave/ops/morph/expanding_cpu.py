"""An expansion on the CPU, by the operations of ``nearest_label.cu``."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from voxwave.ops.shared.jit import compiled
from voxwave.system.parallel import in_parallel

#: So many results stay in the cache while all their candidates pass.
_PIECE = 2**11
_SAMPLES_A_TASK = 2**18


def expanded(
    labels: Any, searches: Sequence[tuple[int, int, float]], limit: np.float32, is_ring: bool
) -> Any:
    """Each search is an axis, its reach in samples, and the square of its step."""
    shape = labels.shape
    squares = np.full(labels.size, np.inf, np.float32)
    labels = labels.reshape(-1)
    squares[labels != 0] = 0
    if labels.dtype.kind == "f":
        squares[np.isnan(labels)] = np.inf
    for axis, reach, weight in searches:
        # Numba would compile again for an array that can be written.
        labels.flags.writeable = False
        nearest, least = np.empty_like(labels), np.empty_like(squares)
        offsets = np.arange(reach + 1, dtype=np.float32)
        rises = np.float32(weight) * (offsets * offsets)
        sizes = math.prod(shape[axis:]), math.prod(shape[axis + 1 :])
        task = partial(_search, labels, squares, nearest, least, rises, limit, *sizes)
        in_parallel(task, range(0, labels.size, _SAMPLES_A_TASK))
        labels, squares = nearest, least
    if is_ring:
        labels[squares == 0] = 0
    return labels.reshape(shape)


@compiled
def _search(
    labels: Any,
    squares: Any,
    nearest: Any,
    least: Any,
    rises: Any,
    limit: np.float32,
    slab: int,
    stride: int,
    start: int,
) -> None:
    """The arrays are flat. A line's samples lie ``stride`` apart, and stay within one slab."""
    end = min(start + _SAMPLES_A_TASK, len(labels))
    while start < end:
        base = start // slab * slab
        stop = min(start + _PIECE, end, base + slab)
        least[start:stop] = np.inf
        nearest[start:stop] = 0
        for offset in range(1 - len(rises), len(rises)):
            shift = offset * stride
            low, high = max(start, base - shift), min(stop, base + slab - shift)
            if low < high:
                there = slice(low + shift, high + shift)
                rise = rises[abs(offset)]
                _offer(labels[there], squares[there], rise, nearest[low:high], least[low:high])
        names, best = nearest[start:stop], least[start:stop]
        for i in range(len(best)):
            if best[i] > limit:
                names[i], best[i] = 0, np.inf
        start = stop


@compiled
def _offer(labels: Any, squares: Any, rise: np.float32, nearest: Any, least: Any) -> None:
    for i in range(len(labels)):
        label, square, name, best = labels[i], squares[i] + rise, nearest[i], least[i]
        wins = (square < best) | ((square == best) & (label < name))
        nearest[i] = label if wins else name
        least[i] = min(square, best)

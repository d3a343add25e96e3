"""Labelling an image of integers on the CPU, where neighbours join only if they are equal."""

import itertools
from typing import Any

import numpy as np

from voxwave.ops.shared.jit import compiled


def number_equal_values(values: Any, connectivity: int, out: Any) -> int:
    """Number the objects of one C-contiguous image in scan order, and return their count."""
    shape = np.array([length for length in values.shape if length > 1])
    here = (0,) * len(shape)
    moves = np.array(
        [
            move
            for move in itertools.product((-1, 0, 1), repeat=len(shape))
            if move < here and np.count_nonzero(move) <= connectivity
        ]
    )
    strides = values.size // np.cumprod(shape)
    bits = values.reshape(-1).view(f"u{values.itemsize}")
    return _number(bits, shape, moves, moves @ strides, out.reshape(-1))


@compiled
def _root(parents: Any, at: int) -> int:
    while parents[at] != at:
        parents[at] = parents[parents[at]]
        at = parents[at]
    return at


@compiled
def _number(values: Any, shape: Any, moves: Any, offsets: Any, parents: Any) -> int:
    """Each sample points to an earlier one of its object, and then takes that one's number."""
    place = np.zeros(len(shape), np.int64)
    for at in range(len(values)):
        parents[at] = at
        for neighbour in range(len(moves) if values[at] else 0):
            is_inside = True
            for axis in range(len(shape)):
                is_inside &= 0 <= place[axis] + moves[neighbour, axis] < shape[axis]
            if is_inside and values[at + offsets[neighbour]] == values[at]:
                own = _root(parents, at)
                other = _root(parents, at + offsets[neighbour])
                parents[max(own, other)] = min(own, other)
        for axis in range(len(shape) - 1, -1, -1):
            place[axis] += 1
            if place[axis] < shape[axis]:
                break
            place[axis] = 0
    count = 0
    for at in range(len(values)):
        if not values[at]:
            parents[at] = 0
        elif parents[at] == at:
            count += 1
            parents[at] = count
        else:
            parents[at] = parents[parents[at]]
    return count

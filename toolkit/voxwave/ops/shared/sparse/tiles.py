"""Cutting a matrix into tiles of equal work, however its entries are spread over its rows.

A tile is a run of entries. It starts where a row does if one is near; otherwise it splits a row,
whose parts are then joined in a fixed order. No sum is atomic, so every run gives the same bits.
"""

from typing import NamedTuple

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.csr import Csr

# A tile gives up this many entries at most, to start at a row.
_SLACK = 32
# An entry is as much work as 2 ** this many rows.
_ROW_SHIFT = 2


class Tiles(NamedTuple):
    #: For each tile and for the end: its first entry, and the row that that lies in.
    edges: Block
    #: For each row that is split: the row, and the first and the last tile that hold part of it.
    joins: Block
    #: The most tiles that one row is split over.
    most_parts: int

    @property
    def number(self) -> int:
        return len(self.edges) - 1


def cut_into_tiles(matrix: Csr, capacity: int) -> Tiles:
    """None has more than ``capacity`` entries. The matrix must have rows."""
    xp = array_module(matrix.values)
    rows = matrix.shape[0]
    entries = len(matrix.values)
    offsets = matrix.offsets.astype(np.int64)
    work = offsets + (xp.arange(rows + 1) >> _ROW_SHIFT)
    targets = xp.arange(0, entries + (rows >> _ROW_SHIFT) or 1, capacity - _SLACK)
    row = xp.minimum(xp.searchsorted(work, targets, "right") - 1, rows - 1)
    entry = xp.minimum(targets - (row >> _ROW_SHIFT), offsets[row + 1])
    row = row + (entry == offsets[row + 1])
    entry = xp.where(entry - offsets[row] <= _SLACK, offsets[row], entry)
    edges = xp.zeros((len(targets) + 1, 2), np.int64)
    edges[1:-1, 0] = entry[1:]
    edges[1:-1, 1] = row[1:]
    edges[-1, 0] = entries
    edges[-1, 1] = rows

    inside = xp.flatnonzero(edges[:, 0] > offsets[edges[:, 1]])
    split = edges[inside, 1]
    is_first = xp.ones(len(inside), bool)
    is_last = xp.ones(len(inside), bool)
    is_first[1:] = is_last[:-1] = split[1:] != split[:-1]
    joins = xp.stack([split[is_first], inside[is_first] - 1, inside[is_last]], axis=1)
    most = int((joins[:, 2] - joins[:, 1]).max()) + 1 if len(joins) else 1
    return Tiles(edges, xp.ascontiguousarray(joins), most)

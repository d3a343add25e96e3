"""Entries that share a cell: summed or overwritten, in the same way on both devices."""

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.csr import Csr, from_coordinates


def _by_cell(matrix: Csr) -> tuple[Block, Block, Block]:
    """Return the entries' rows, the stable order of their cells, and which repeat the last."""
    xp = array_module(matrix.values)
    rows = matrix.entry_rows()
    if matrix.shape[0] * matrix.shape[1] < 2**63:
        order = xp.argsort(rows.astype(np.int64) * matrix.shape[1] + matrix.columns, kind="stable")
    else:
        order = xp.lexsort(xp.stack([matrix.columns, rows]))
    columns = matrix.columns[order]
    repeats = xp.zeros(len(rows), bool)
    repeats[1:] = (rows[1:] == rows[:-1]) & (columns[1:] == columns[:-1])
    return rows, order, repeats


def survivors(matrix: Csr) -> Block:
    """Return, for each entry, whether it is the last in its cell."""
    xp = array_module(matrix.values)
    _, order, repeats = _by_cell(matrix)
    is_last = xp.ones(len(order), bool)
    is_last[order[:-1]] = ~repeats[1:]
    return is_last


def without_duplicates(matrix: Csr, policy: str) -> Csr:
    if len(matrix.values) < 2:
        return matrix
    xp = array_module(matrix.values)
    rows, order, repeats = _by_cell(matrix)
    if not repeats.any():
        return matrix
    values = matrix.values[order]
    firsts = xp.flatnonzero(~repeats)
    ends = xp.concatenate([firsts[1:], xp.asarray([len(order)])])
    if policy == "last":
        values = values[ends - 1]
    else:
        # Pairwise, so that no atomic sum is needed and a cell of n entries takes log n rounds.
        cell = xp.cumsum(~repeats) - 1
        rank, left = (xp.arange(len(order)) - edge[cell] for edge in (firsts, ends))
        distance = 1
        most = int((ends - firsts).max())
        while distance < most:
            takers = xp.flatnonzero((rank % (2 * distance) == 0) & (-left > distance))
            with np.errstate(all="ignore"):
                values[takers] = values[takers] + values[takers + distance]
            distance *= 2
        values = values[firsts]
    return from_coordinates(rows[firsts], matrix.columns[order[firsts]], values, matrix.shape)


def scatter(matrix: Csr, policy: str, columns: range, out: Block) -> None:
    """Fill ``out`` with these columns of the dense matrix."""
    matrix = without_duplicates(matrix, policy)
    rows = matrix.entry_rows()
    places = matrix.columns
    values = matrix.values
    if len(columns) < matrix.shape[1]:
        kept = (places >= columns.start) & (places < columns.stop)
        rows = rows[kept]
        places = places[kept] - columns.start
        values = values[kept]
    out[...] = 0
    if len(values):
        out[rows, places] = values

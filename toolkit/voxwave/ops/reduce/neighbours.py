"""Perimeters, surfaces and the lengths of skeletons, from counts of neighbours by direction."""

import itertools
import math
from functools import cache
from typing import Any

import numpy as np

from voxwave.ops.reduce.segments import Coverage, Offset, Segments

#: A perimeter also takes these moves along y and x. Without them, a small disc's is 4% off.
_LONG_MOVES = tuple(
    (0, y, side * x) for y, x in ((1, 2), (2, 1), (1, 3), (3, 1)) for side in (1, -1)
)
#: Long moves step over thin parts. These shares of the neighbours' estimate show an object to be
#: thin, and to be thick.
_THIN, _THICK = 0.9, 0.95


@cache
def directions(dimensions: int) -> tuple[Offset, ...]:
    """Return one of each two opposite neighbours: 4 in an image, and 13 in a volume."""
    every = itertools.product((-1, 0, 1) if dimensions == 3 else (0,), (-1, 0, 1), (-1, 0, 1))
    return tuple(offset for offset in every if offset > (0, 0, 0))


def exit_moves(dimensions: int) -> tuple[Offset, ...]:
    """Return the moves that ``exits`` counts, of which the neighbours come first."""
    return directions(dimensions) + (_LONG_MOVES if dimensions == 2 else ())


def exits(own: Segments, coverage: Coverage, firsts: Any, dimensions: int) -> Any:
    """Count, for each object and direction, the samples whose next one is not the object's."""
    starts = coverage.keys(own)
    counts = []
    for offset in exit_moves(dimensions):
        moved = starts + coverage.distance(offset)
        inside = coverage.count_below(moved + own.length) - coverage.count_below(moved)
        counts.append(np.add.reduceat(own.length - inside, firsts))
    return np.stack(counts, axis=1)


def links(own: Segments, coverage: Coverage, firsts: Any, dimensions: int) -> Any:
    """Count the pairs of neighbours, but no diagonal that cuts a corner of the same object."""
    before = np.cumsum(own.length) - own.length
    keys = (coverage.keys(own) - before).repeat(own.length) + np.arange(own.length.sum())

    @cache
    def has_neighbour(offset: Offset) -> Any:
        return coverage.covers(keys + coverage.distance(offset))

    counts = []
    for offset in directions(dimensions):
        is_link = has_neighbour(offset)
        for corner in itertools.product(*({0, move} for move in offset)):
            if any(corner) and corner != offset:
                is_link = is_link & ~has_neighbour(corner)
        counts.append(np.add.reduceat(is_link, before[firsts], dtype=np.int64))
    return np.stack(counts, axis=1)


def length(counts: Any, spacing: tuple[float, ...]) -> Any:
    """Return the length of the ``links``."""
    return (counts * _lengths(directions(len(spacing)), spacing)).sum(axis=1)


def surface(counts: Any, spacing: tuple[float, ...]) -> Any:
    """Return the surface from the ``exits``, by Crofton's formula."""
    return 4 * _mean_width(counts, directions(3), spacing)


def perimeter(counts: Any, spacing: tuple[float, ...]) -> Any:
    """Return the perimeter from the ``exits``, by Crofton's formula."""
    moves = exit_moves(2)
    coarse = math.pi * _mean_width(counts, directions(2), spacing)
    fine = math.pi * _mean_width(counts, moves, spacing)
    thickness = np.interp(fine / coarse, (_THIN, _THICK), (0, 1))
    # A move of length d misses the shorter chords, which are d² / 24r² of those of a disc.
    mean_square = (_shares(moves, spacing) * _lengths(moves, spacing) ** 2).sum()
    missed = np.minimum(mean_square / 24 * (2 * math.pi / fine) ** 2, 1 - _THICK)
    return thickness * fine * (1 + missed) + (1 - thickness) * coarse


def _mean_width(counts: Any, moves: tuple[Offset, ...], spacing: tuple[float, ...]) -> Any:
    """Return the size of a convex object's shadow, averaged over all directions."""
    # Each line of samples stands for a strip, or a tube, of this cross-section.
    sections = math.prod(spacing) / _lengths(moves, spacing)
    return (counts[:, : len(moves)] * (sections * _shares(moves, spacing))).sum(axis=1)


def _vectors(moves: tuple[Offset, ...], spacing: tuple[float, ...]) -> Any:
    return np.array(moves)[:, -len(spacing) :] * spacing


def _lengths(moves: tuple[Offset, ...], spacing: tuple[float, ...]) -> Any:
    return np.linalg.norm(_vectors(moves, spacing), axis=1)


@cache
def _shares(moves: tuple[Offset, ...], spacing: tuple[float, ...]) -> Any:
    """Return the share of all directions in space that lie nearest to each move."""
    vectors = _vectors(moves, spacing)
    if len(spacing) == 2:
        angles = np.arctan2(*vectors.T)  # from 0 to below pi
        gaps = np.diff(np.sort(angles), append=math.pi)
        return (gaps + np.roll(gaps, 1))[angles.argsort().argsort()] / (2 * math.pi)
    from scipy.spatial import SphericalVoronoi

    units = vectors / _lengths(moves, spacing)[:, None]
    areas = SphericalVoronoi(np.vstack([units, -units]), threshold=1e-12).calculate_areas()
    return areas[: len(units)] / (2 * math.pi)

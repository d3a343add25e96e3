"""Perimeters, surfaces and the lengths of skeletons, from counts of neighbours by direction."""

import itertools
import math
from functools import cache
from typing import Any

import numpy as np

from voxwave.ops.reduce.segments import Coverage, Offset, Segments


@cache
def directions(dimensions: int) -> list[Offset]:
    """Return one of each two opposite neighbours: 4 in an image, and 13 in a volume."""
    every = itertools.product((-1, 0, 1) if dimensions == 3 else (0,), (-1, 0, 1), (-1, 0, 1))
    return [offset for offset in every if offset > (0, 0, 0)]


def exits(own: Segments, coverage: Coverage, firsts: Any, dimensions: int) -> Any:
    """Count, for each object and direction, the samples whose next one is not the object's."""
    starts = coverage.keys(own)
    counts = []
    for offset in directions(dimensions):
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
    return (counts * np.linalg.norm(_moves(spacing), axis=1)).sum(axis=1)


def boundary(counts: Any, spacing: tuple[float, ...]) -> Any:
    """Return the perimeter or the surface from the ``exits``, by Crofton's formula."""
    # Each line of samples stands for a strip, or a tube, of this cross-section.
    sections = math.prod(spacing) / np.linalg.norm(_moves(spacing), axis=1)
    factor = math.pi if len(spacing) == 2 else 4
    return factor * (counts * (sections * _shares(spacing))).sum(axis=1)


def _moves(spacing: tuple[float, ...]) -> Any:
    return np.array(directions(len(spacing)))[:, -len(spacing) :] * spacing


@cache
def _shares(spacing: tuple[float, ...]) -> Any:
    """Return the share of all directions in space that lie nearest to each of ours."""
    moves = _moves(spacing)
    if len(spacing) == 2:
        angles = np.arctan2(*moves.T)  # from 0 to below pi
        gaps = np.diff(np.sort(angles), append=math.pi)
        return (gaps + np.roll(gaps, 1))[angles.argsort().argsort()] / (2 * math.pi)
    from scipy.spatial import SphericalVoronoi

    units = moves / np.linalg.norm(moves, axis=1, keepdims=True)
    areas = SphericalVoronoi(np.vstack([units, -units]), threshold=1e-12).calculate_areas()
    return areas[: len(units)] / (2 * math.pi)

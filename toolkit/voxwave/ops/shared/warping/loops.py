"""Compiled loops that interpolate a tile of (images, z, y, x) under any matrix.

The box holds every tap, with its edges extended already. ``bounds`` has the least and the greatest
position on each axis that is not outside. A picture is a box of one plane. All small arguments are
tuples, which stay in registers.
"""

import math
from typing import Any

import numpy as np

from voxwave.ops.shared.jit import compiled


@compiled
def _position(row: Any, z: int, y: int, x: int) -> float:
    own: float = row[3] + row[0] * z + row[1] * y + row[2] * x
    return own


@compiled
def _is_inside(bounds: Any, z: float, y: float, x: float) -> bool:
    deep, down, across = bounds
    return bool(deep[0] <= z <= deep[1] and down[0] <= y <= down[1] and across[0] <= x <= across[1])


@compiled
def _between(first: float, second: float, fraction: float) -> float:
    """A position on a sample ignores a NaN beside it."""
    return first + fraction * (second - first) if fraction else first


@compiled
def _bilinear(box: Any, at: int, pitch: int, down: float, across: float) -> float:
    corners = box[at], box[at + 1], box[at + pitch], box[at + pitch + 1]
    above = _between(corners[0], corners[1], across)
    return _between(above, _between(corners[2], corners[3], across), down)


@compiled
def _spline_weights(t: float) -> tuple[float, float, float, float]:
    rest = 1 - t
    first = rest * rest * rest * (1 / 6)
    second = t * t * (t * 0.5 - 1) + 2 / 3
    last = t * t * t * (1 / 6)
    return first, second, 1 - first - second - last, last


@compiled
def _cubic(box: Any, at: int, weights: Any) -> float:
    # An unsigned index spares the test for one that counts from the end.
    first = np.uint64(at)
    left = weights[0] * box[first] + weights[1] * box[first + np.uint64(1)]
    right = weights[2] * box[first + np.uint64(2)] + weights[3] * box[first + np.uint64(3)]
    return float(left + right)


@compiled
def _bicubic(box: Any, at: int, pitch: int, down: Any, across: Any) -> float:
    above = down[0] * _cubic(box, at, across) + down[1] * _cubic(box, at + pitch, across)
    at += 2 * pitch
    below = down[2] * _cubic(box, at, across) + down[3] * _cubic(box, at + pitch, across)
    return float(above + below)


@compiled
def nearest(box: Any, corner: Any, matrix: Any, first: Any, bounds: Any, out: Any) -> None:
    """Fill the samples of ``out`` that lie inside. Its indices start at ``first``."""
    for k in range(out.shape[1]):
        for j in range(out.shape[2]):
            for i in range(out.shape[3]):
                z = _position(matrix[0], first[0] + k, first[1] + j, first[2] + i)
                y = _position(matrix[1], first[0] + k, first[1] + j, first[2] + i)
                x = _position(matrix[2], first[0] + k, first[1] + j, first[2] + i)
                if not _is_inside(bounds, z, y, x):
                    continue
                plane = math.floor(z + 0.5) - corner[0]
                row = math.floor(y + 0.5) - corner[1]
                column = math.floor(x + 0.5) - corner[2]
                for image in range(len(out)):
                    out[image, k, j, i] = box[image, plane, row, column]


@compiled
def mixed(
    box: Any, corner: Any, matrix: Any, first: Any, bounds: Any, out: Any, is_cubic: bool
) -> None:
    """Do the same with linear weights, or those of a B-spline."""
    images, depth, height, pitch = box.shape
    area = height * pitch
    flat = box.reshape(-1)
    for k in range(out.shape[1]):
        for j in range(out.shape[2]):
            for i in range(out.shape[3]):
                z = _position(matrix[0], first[0] + k, first[1] + j, first[2] + i)
                y = _position(matrix[1], first[0] + k, first[1] + j, first[2] + i)
                x = _position(matrix[2], first[0] + k, first[1] + j, first[2] + i)
                if not _is_inside(bounds, z, y, x):
                    continue
                plane, row, column = math.floor(z), math.floor(y), math.floor(x)
                at = (plane - corner[0]) * area + (row - corner[1]) * pitch + column - corner[2]
                z, y, x = z - plane, y - row, x - column
                if is_cubic:
                    at -= pitch + 1
                    down, across = _spline_weights(y), _spline_weights(x)
                    for image in range(images):
                        if depth == 1:
                            value = _bicubic(flat, at, pitch, down, across)
                        else:
                            value = 0.0
                            for tap, weight in enumerate(_spline_weights(z)):
                                own = at + (tap - 1) * area
                                value += weight * _bicubic(flat, own, pitch, down, across)
                        out[image, k, j, i] = value
                        at += depth * area
                else:
                    for image in range(images):
                        value = _bilinear(flat, at, pitch, y, x)
                        if z:
                            value = _between(value, _bilinear(flat, at + area, pitch, y, x), z)
                        out[image, k, j, i] = value
                        at += depth * area

"""Convex hulls of objects. This imports Numba, so import it only when it is to run.

As in scikit-image, a hull is spanned by the middles of the samples' sides, and what is measured
is the samples whose centres lie in it. Points are rows of z, y and x.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from voxwave.ops.shared.jit import compiled

# A centre that lies on a face is inside. In samples.
_TOLERANCE = 1e-9
# Beyond so many points, Qhull drops the inner ones sooner than all pairs are compared.
_MANY_POINTS = 1000
_SIDES = np.vstack([np.eye(3), -np.eye(3)]) / 2


def measure_hulls(points: Any, owners: Any, spacing: tuple[float, ...]) -> tuple[Any, Any]:
    """Return each owner's number of samples in its hull, and the longest distance across it."""
    order = np.lexsort((*points.T[::-1], owners))
    points = points[order]
    owners = owners[order]
    kept = corners(points, owners)
    points = points[kept]
    bounds = np.searchsorted(owners[kept], np.arange(owners[-1] + 2))
    if len(spacing) == 2:
        return _measure_polygons(points, bounds, np.array([0.0, *spacing]))
    found = [_measure_solid(own, np.array(spacing)) for own in np.split(points, bounds[1:-1])]
    sizes, diameters = np.array(found).T
    return sizes, diameters


def _measure_solid(points: Any, spacing: Any) -> tuple[int, float]:
    from scipy.spatial import ConvexHull, QhullError

    points = points - points.min(axis=0)
    # A corner of the solid is also one of the polygon in its plane of y.
    turned = np.ascontiguousarray(points[np.argsort(points[:, 1], kind="stable")][:, [1, 0, 2]])
    points = turned[corners(turned, np.zeros(len(turned), np.int64))][:, [1, 0, 2]]
    hull = ConvexHull((points[:, None] + _SIDES).reshape(-1, 3))
    heights = hull.points[hull.simplices, 0]
    faces = np.column_stack([hull.equations, heights.min(axis=1), heights.max(axis=1)])
    size, ends = _fill(faces, points.max(axis=0))
    if len(ends) > _MANY_POINTS:
        with suppress(QhullError):  # they lie in one plane
            ends = ends[ConvexHull(ends).vertices]
    return size, _diameter(ends, spacing)


@compiled
def corners(points: Any, owners: Any) -> Any:
    """Return which of the sorted points are corners of their owner's polygon in their plane.

    This is Andrew's monotone chain. Each polygon's corners come in turn around it.
    """
    found = np.empty(2 * len(points), np.int64)
    count = 0
    start = 0
    while start < len(points):
        stop = start + 1
        while stop < len(points):
            if owners[stop] != owners[start] or points[stop, 0] != points[start, 0]:
                break
            stop += 1
        for first, end, move in ((start, stop, 1), (stop - 1, start - 1, -1)):
            base = count
            for new in range(first, end, move):
                while count >= base + 2:
                    a, b = found[count - 2], found[count - 1]
                    left = (points[b, 1] - points[a, 1]) * (points[new, 2] - points[a, 2])
                    if left > (points[b, 2] - points[a, 2]) * (points[new, 1] - points[a, 1]):
                        break
                    count -= 1
                found[count] = new
                count += 1
            count -= 1  # the other side starts with this point
        if stop == start + 1:
            count += 1
        start = stop
    return found[:count]


@compiled
def _measure_polygons(points: Any, bounds: Any, spacing: Any) -> tuple[Any, Any]:
    sizes = np.empty(len(bounds) - 1)
    diameters = np.empty(len(bounds) - 1)
    for number in range(len(sizes)):
        own = points[bounds[number] : bounds[number + 1]].copy()
        last = np.zeros(3, np.int64)
        for axis in range(1, 3):
            lowest = own[:, axis].min()
            for n in range(len(own)):
                own[n, axis] -= lowest
            last[axis] = own[:, axis].max()
        # The hull's sides are parallel to the polygon's, or to those of one sample's diamond.
        faces = np.zeros((len(own) + 4, 6))
        for n in range(len(faces)):
            if n < len(own):
                after = (n + 1) % len(own)
                y, x = own[after, 2] - own[n, 2], own[n, 1] - own[after, 1]
                reach = y * own[n, 1] + x * own[n, 2]
            else:
                y, x = 2 * (n % 2) - 1, 2 * (n // 2 % 2) - 1
                reach = y * own[0, 1] + x * own[0, 2]
                for other in own:
                    reach = max(reach, y * other[1] + x * other[2])
            faces[n, 1] = y
            faces[n, 2] = x
            faces[n, 3] = -reach - max(abs(y), abs(x)) / 2
        sizes[number], ends = _fill(faces, last)
        diameters[number] = _diameter(ends, spacing)
    return sizes, diameters


@compiled
def _fill(faces: Any, last: Any) -> tuple[int, Any]:
    """Count the samples from 0 to ``last`` within all faces, and return their planes' corners.

    A face is its outward normal, its offset, and the lowest and highest z that it touches.
    """
    size = 0
    found = []
    near = np.empty(len(faces), np.int64)
    ends = np.empty((2 * (last[1] + 1), 3), np.int64)
    for z in range(last[0] + 1):
        cutting = 0
        for n in range(len(faces)):
            if faces[n, 4] <= z <= faces[n, 5]:
                near[cutting] = n
                cutting += 1
        count = 0
        for y in range(last[1] + 1):
            low, high = 0.0, float(last[2])
            for n in near[:cutting]:
                room = _TOLERANCE - faces[n, 3] - faces[n, 0] * z - faces[n, 1] * y
                if faces[n, 2] > 0:
                    high = min(high, room / faces[n, 2])
                elif faces[n, 2] < 0:
                    low = max(low, room / faces[n, 2])
                elif room < 0:
                    high = -1.0
            if np.ceil(low) <= high:
                left, right = int(np.ceil(low)), int(high)
                size += right - left + 1
                for x in (left, right):
                    ends[count, 0], ends[count, 1], ends[count, 2] = z, y, x
                    count += 1
        for n in corners(ends[:count], np.zeros(count, np.int64)):
            found.append((z, ends[n, 1], ends[n, 2]))
    return size, np.array(found)


@compiled
def _diameter(points: Any, spacing: Any) -> float:
    """Return the longest distance between the middles of these samples' sides."""
    longest = 0.0
    for a in range(len(points)):
        for b in range(a + 1):
            square = 0.0
            gain = 0.0
            for axis in range(3):
                apart = abs(points[a, axis] - points[b, axis]) * spacing[axis]
                square += apart * apart
                gain = max(gain, (2 * apart + spacing[axis]) * spacing[axis])
            longest = max(longest, square + gain)
    return float(np.sqrt(longest))

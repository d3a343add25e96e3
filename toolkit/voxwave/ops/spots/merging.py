"""From the peaks of all blocks to spots: one for each plateau, and none too near a stronger."""

from typing import Any

import numpy as np

from voxwave.ops.spots.peaks import only
from voxwave.ops.spots.plateaus import EXACT
from voxwave.ops.spots.scales import Scales

# The peaks of one plateau differ in intensity by at most this part of their height.
_LEVEL = 0.25
# Trying all pairs of so many takes less time than a tree.
_FEW = 64
# In σ: a flat top that is narrower is a ridge, and a wider one a bright region with an edge.
_NARROWEST_TOP = 2
_WIDEST_TOP = 14
_ONE_WAY = 0.8
# At d σ from a spot, its rings reach this much of its height over d², in planes and in stacks.
_RINGS = {1: 1.0, 2: 1.0, 3: 2.0}
_NEAREST_RING = 3
_FURTHEST_RING = 24


def merge_plateaus(spots: Any, scales: Scales) -> Any:
    """The strongest peak of a plateau stands for it, and moves to its middle."""
    flat = np.flatnonzero(spots["flatness"])
    flat = flat[np.lexsort((spots["scale"][flat], spots["place"][flat], -spots["response"][flat]))]
    low = spots["plateau"][flat, :, 0]
    high = spots["plateau"][flat, :, 1]
    middle = (low + high) / 2
    radius = (high - low + 1) / 2
    first, second = _pairs(spots["image"][flat], middle / (2 * radius.max(axis=0))).T
    apart = (middle[first] - middle[second]) / (radius[first] + radius[second])
    intensity = spots["intensity"][flat]
    height = spots["response"][flat]
    # A dim spot on the flank of a bright one has that in its rough plateau, but at another level.
    step = np.abs(intensity[first] - intensity[second])
    touch = ((apart**2).sum(axis=1) < 1) & (
        step <= _LEVEL * np.minimum(height[first], height[second])
    )
    if (
        not touch.any()
        and not (spots["flatness"][flat] == EXACT).any()
        and not spots["is_edge"].any()
    ):
        return spots
    from scipy.sparse import coo_array, csgraph  # slow to import

    links = coo_array((touch[touch], (first[touch], second[touch])), (len(flat),) * 2)
    groups = csgraph.connected_components(links, directed=False)[1]
    _, strongest, members = np.unique(groups, return_index=True, return_counts=True)
    start = low[strongest]
    stop = high[strongest]
    chosen = flat[strongest]
    np.minimum.at(start, groups, low)
    np.maximum.at(stop, groups, high)
    if spots["is_edge"].any():
        is_round = np.bincount(groups, spots["is_edge"][flat] == 0) > 0
        is_top = _are_closed(spots[flat], groups, start, stop, scales)
        spots["is_edge"][chosen] = ~(is_round | is_top)
    moves = (members > 1) | (spots["flatness"][chosen] == EXACT)
    spots["position"][chosen[moves]] = (start + stop)[moves] / 2
    spots["place"][chosen[moves]] = np.ravel_multi_index((start + stop)[moves].T // 2, scales.shape)
    kept = spots["flatness"] == 0
    kept[chosen] = True
    return only(spots, kept)


def _are_closed(spots: Any, groups: Any, start: Any, stop: Any, scales: Scales) -> Any:
    """Which plateaus are small, and were followed to their end on every side."""
    count = len(scales.searched)
    places = np.column_stack(np.unravel_index(spots["place"], scales.shape))
    ends = np.stack([start, stop], axis=-1)
    is_end = np.abs(spots["plateau"] - places[..., None]) <= np.c_[scales.in_space(scales.halo, 0),]
    has_end = np.zeros(ends.shape, bool)
    np.logical_or.at(has_end, groups, is_end & (spots["plateau"] == ends[groups]))
    widths = (stop - start + 1)[:, -count:] / scales.sigmas[:, None]
    fits = (widths[0] >= _NARROWEST_TOP) & (widths[-1] <= _WIDEST_TOP)
    # The slopes under the peaks of a ring face each other; those along an edge all face one way.
    slopes = spots["shape"][:, -2:].T
    together = np.hypot(*(np.bincount(groups, slope) for slope in slopes))
    is_ring = together < _ONE_WAY * np.bincount(groups, np.hypot(*slopes))
    is_ring |= np.bincount(groups, spots["flatness"] == EXACT) > 0
    return is_ring & has_end[:, -2:].all(axis=(1, 2)) & fits[:, -2:].all(axis=1)


def without_rings(spots: Any, scales: Scales) -> Any:
    """Drop each spot that the diffraction rings of a far brighter one could account for."""
    heights = spots["response"]
    count = len(scales.searched)
    rings = _RINGS[count] * heights
    outshines = rings > _NEAREST_RING**2 * heights.min(initial=np.inf)
    # Of spots of one size and nearly one height, the nearest matters most.
    kinds = np.floor(np.log2(heights)) * len(scales.sizes) + spots["scale"]
    kept = np.ones(len(spots), bool)
    for kind in np.unique(kinds[outshines]):
        bright = np.flatnonzero(outshines & (kinds == kind))
        dim = np.flatnonzero(kept & (_NEAREST_RING**2 * heights < rings[bright].max()))
        unit = scales.sigmas[spots["scale"][bright[0]]] * _FURTHEST_RING
        tree, asked = (
            _tree(spots["image"][k], spots["position"][k, -count:] / unit) for k in (bright, dim)
        )
        distances, nearest = tree.query(asked.data, distance_upper_bound=1)
        squares = np.maximum(distances * _FURTHEST_RING, _NEAREST_RING) ** 2
        kept[dim] = heights[dim] * squares >= rings[bright.take(nearest, mode="clip")]
    return only(spots, kept)


def thin_out(spots: Any, distance: Any) -> Any:
    """Strongest first, drop each spot within the ellipsoid of these radii around one that stays."""
    if len(spots) < 2 or not distance.any():
        return spots
    order = np.argsort(-spots["response"], kind="stable")
    # Along an axis with a radius of 0, only the same sample is near.
    at = spots["position"]
    points = np.where(distance > 0, at / np.maximum(distance, 1e-9), 2 * np.rint(at))
    tree = _tree(spots["image"], points)
    crowded = tree.query(tree.data, k=[2], distance_upper_bound=1)[0][:, 0] < 1
    kept = np.ones(len(spots), bool)
    for spot in order[crowded[order]].tolist():
        if kept[spot]:
            kept[tree.query_ball_point(tree.data[spot], 1 - 1e-12)] = False
            kept[spot] = True
    return only(spots, kept)


def _tree(images: Any, points: Any) -> Any:
    """Points of different images are at least 2 apart in it."""
    from scipy.spatial import KDTree

    return KDTree(np.column_stack([2.0 * images, points]))


def _pairs(images: Any, points: Any) -> Any:
    """At least those of one image that are less than 1 apart."""
    if len(images) <= _FEW:
        return np.argwhere(np.triu(images[:, None] == images, 1))
    return _tree(images, points).query_pairs(1.0, output_type="ndarray")

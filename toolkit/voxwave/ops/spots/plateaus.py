"""Flat tops, as saturation leaves them.

The response to a plateau wider than σ is a ring with several peaks. So each peak measures the
plateau that it stands on, and those of one plateau are merged later. A plateau is exact, or else
rough, as after smoothing or with noise on top: all that is not clearly lower than the peak.
"""

from typing import Any

import numpy as np

EXACT = 1
ROUGH = 2
#: How much lower a rough plateau may be, as a part of the spot's height.
ROUGHNESS = 0.05
#: In σ, how wide each kind must be on some axis. Anything narrower has no ring.
LEAST_WIDTHS = {EXACT: 2.0, ROUGH: 2.5}
_ROUNDS = 2
_BATCH_SAMPLES = 2**20


def measure_plateaus(pixels: Any, places: Any, bounds: Any, reach: tuple[int, ...]) -> Any:
    """For each place (image, z, y, x), its plateau's first and last index: (places, 3, 2).

    ``bounds`` holds the least and the greatest value on each. Along each axis in turn, a place
    moves to the middle of its run of such values. That ends at the middle of a convex plateau.
    Nothing further than ``reach`` from the start is looked at.
    """
    batch = max(1, _BATCH_SAMPLES // (2 * max(reach) + 1))
    parts = (slice(start, start + batch) for start in range(0, len(places), batch))
    return np.concatenate([_measured(pixels, places[part], bounds[part], reach) for part in parts])


def _measured(pixels: Any, places: Any, bounds: Any, reach: tuple[int, ...]) -> Any:
    images = places[:, :1]
    starts = places[:, 1:]
    at = starts.copy()
    ends = np.stack([starts, starts], axis=-1)
    for axis in [axis for axis in range(3) if reach[axis]] * _ROUNDS:
        line = starts[:, axis, None] + np.arange(-reach[axis], reach[axis] + 1)
        inside = line.clip(0, pixels.shape[1 + axis] - 1)
        values = pixels[(images, *(inside if a == axis else at[:, a, None] for a in range(3)))]
        is_off = ~((values >= bounds[:, :1]) & (values <= bounds[:, 1:]) & (inside == line))
        here = at[:, axis, None]
        first = np.where(is_off & (line < here), line + 1, line[:, :1]).max(axis=1)
        last = np.where(is_off & (line > here), line - 1, line[:, -1:]).min(axis=1)
        ends[:, axis, 0] = first
        ends[:, axis, 1] = last
        at[:, axis] = (first + last) // 2
    return ends

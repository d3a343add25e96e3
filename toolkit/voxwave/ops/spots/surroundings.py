"""What lies around each peak, by which the automatic threshold tells spots from their look-alikes.

A peak is no spot if it is small beside the noise around it, or if it lies on an edge or a ridge.
surroundings.cu measures the same on the GPU.
"""

from typing import Any

import numpy as np

from voxwave.ops.shared.edges.extension import folded
from voxwave.ops.spots import noise
from voxwave.ops.spots.peaks import Field, Site, only

#: The grain is measured this far around a peak, along y and x.
GRAIN_REACH = 5
# Fewer than over a whole image, since an estimate from so few samples is often too high.
_DEVIATIONS = 6.0
# Along its flatter direction, a spot bends like one of at least this share of its height,
_LEAST_BEND = 0.25
# and of this share where the bend alone would not pass the threshold.
_WEAK_BEND = 0.55
# A peak that is less round than this, on a slope of so many times its bend, is a corner or a rim.
_ROUND = 0.8
_STEEP = 1.3
_BATCH_SAMPLES = 2**19
# Where the derivatives of each order along y and x go in a spot's ``shape``.
_ORDERS = (2, 0, 1, 1, 0), (0, 2, 1, 0, 1)


def measure_grain(site: Site, spots: Any) -> None:
    def measured(patches: Any) -> Any:
        return np.sqrt(np.mean(noise.grain(np.moveaxis(patches[:, 0], 0, -1)) ** 2, axis=(0, 1)))

    with np.errstate(all="ignore"):
        spots["grain"] = _of_patches(site, spots, (0, GRAIN_REACH, GRAIN_REACH), measured)


def measure_shape(site: Site, field: Field, spots: Any) -> None:
    z, y, x = field.taps

    def measured(patches: Any) -> Any:
        planes = np.einsum("nzyx,z->nyx", patches, z[0])
        return np.einsum("nyb,ay->nab", np.einsum("nyx,bx->nyb", planes, x), y)[:, *_ORDERS]

    with np.errstate(all="ignore"):
        radii = tuple(taps.shape[1] // 2 for taps in field.taps)
        spots["shape"] = field.sign * _of_patches(site, spots, radii, measured)


def _of_patches(site: Site, spots: Any, radii: tuple[int, ...], measured: Any) -> Any:
    places = np.unravel_index(spots["place"], site.image_shape)
    start = np.subtract(site.corner, site.origin)
    shape = site.pixels.shape
    batch = max(1, _BATCH_SAMPLES // int(np.prod(2 * np.array(radii) + 1)))
    parts = []
    for first in range(0, max(len(spots), 1), batch):
        index = spots["image"][first : first + batch]
        for axis, radius in enumerate(radii):
            near = places[axis][first : first + batch, None] + np.arange(-radius, radius + 1)
            near = folded(near - start[axis], shape[axis + 1], "reflect")
            index = index[..., None] * shape[axis + 1] + np.expand_dims(
                near, (*range(1, axis + 1),)
            )
        parts.append(measured(site.pixels.take(index).astype(np.float64)))
    return np.concatenate(parts)


def local_levels(site: Site, field: Field, spots: Any) -> Any:
    """The least height of each spot."""
    level, per_grain = field.noise.take(spots["image"], axis=0).T
    doubling = np.ones(len(spots))
    # Reflection adds the noise near a border to itself.
    for at, length, sigma in zip(spots["position"].T, site.image_shape, field.sigmas, strict=True):
        inside = (np.minimum(at, length - 1 - at) + 0.5) / sigma
        if len(near := np.flatnonzero(inside < 3)):
            doubling[near] *= 1 + np.exp(-(inside[near] ** 2))
    local = _DEVIATIONS * per_grain * spots["grain"] * np.sqrt(doubling)
    return np.fmax(level, np.where(np.isfinite(local), local, 0)) / field.gain


def judged(site: Site, field: Field, spots: Any) -> Any:
    """Those that stand out of their noise, and are round or else may belong to a flat top.

    ``shape`` holds the Hessian and the gradient of the smoothed image, in heights of a spot.
    """
    levels = local_levels(site, field, spots)
    yy, xx, yx, down, across = spots["shape"].T.copy()
    with np.errstate(all="ignore"):
        mean = (yy + xx) / 2
        apart = np.sqrt((yy - xx) ** 2 / 4 + yx**2)
        flatter = mean - apart
        steeper = mean + apart
        least = np.clip(
            1.25 * levels, *np.multiply.outer((_LEAST_BEND, _WEAK_BEND), spots["response"])
        )
        is_oval = (flatter < _ROUND * steeper) & (apart > levels / 4)
        spots["is_edge"] = (flatter < least) | is_oval & (
            down**2 + across**2 > (_STEEP * flatter) ** 2
        )
    return only(
        spots, (spots["response"] > levels) & ((spots["is_edge"] == 0) | (spots["flatness"] > 0))
    )

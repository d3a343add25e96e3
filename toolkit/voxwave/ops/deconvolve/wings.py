"""The light of a measured bead, told from its noise.

The bead's core stands out of the noise, and is kept as it is. Its wings do not, yet they may hold
most of its light. Their sum still shows, so it is measured in ever thicker shells around the core.
"""

import math
from typing import Any

import numpy as np
from scipy import ndimage, special

# These are standard errors: of a shell that holds light, of any surer find, and of a spot's top.
_SEEN = 2.5
SURE = 4.5
_TOP = 12
#: A ground needs this many samples to be measured.
FEWEST_DARK = 12
# So many also show whether their noise is alike between neighbours.
_MANY_DARK = 200


def distances_from_peak(psf: Any) -> tuple[Any, Any]:
    """Return how far each sample is from the bead's axis, and from its plane of focus."""
    # The least of a few neighbours is no hot pixel.
    calm = ndimage.grey_opening(psf, 2, axes=range(psf.ndim)[-2:])
    peak = np.unravel_index(ndimage.uniform_filter(calm, 3).argmax(), psf.shape)
    grid = np.indices(psf.shape, sparse=True)
    squares = [(at - top) ** 2 for at, top in zip(grid, peak, strict=True)]
    radius, depth = (np.sqrt(sum(part)) for part in (squares[-2:], squares[:-2]))
    return np.broadcast_to(radius, psf.shape), np.broadcast_to(depth, psf.shape)


def core_of(psf: Any, ground: Any) -> Any:
    """Return where the light around each bright spot stands out of the ground's noise."""
    smooth = ndimage.uniform_filter(psf, 3)
    level, high = np.percentile(smooth[ground], [50, 84])
    height, noise = smooth.max() - level, high - level
    parts, _ = ndimage.label(smooth - level > max(SURE * noise, height / 1e6))
    is_top = smooth - level >= np.clip(_TOP * noise, height / 20, height)
    return np.isin(parts, np.unique(parts[is_top])) & (parts > 0)


def darkest(psf: Any, free: Any, radius: Any, depth: Any) -> Any:
    """Return the region, of those beyond some radius, whose mean is most surely the lowest.

    A wide-field PSF is darkest near focus, and a confocal one far from it. A choice among whole
    regions, unlike one among samples, hardly favours those that noise has darkened.
    """
    rings, planes = radius.astype(int), depth.astype(int)
    shape = (planes.max() + 1, rings.max() + 1)
    cells = np.ravel_multi_index((planes[free], rings[free]), shape)
    totals = np.array([np.bincount(cells, one, math.prod(shape)) for one in (None, psf[free])])
    beyond = totals.reshape(2, *shape)[..., ::-1].cumsum(2)[..., ::-1]
    counts, sums = np.stack([beyond.cumsum(1), beyond[:, ::-1].cumsum(1)[:, ::-1]], 1)
    dark = free & (radius >= np.percentile(radius[free], 90))
    # Each choice measures the noise for the next.
    for _ in range(3):
        bounds = (sums + SURE * noise_of(psf, dark) * np.sqrt(counts)) / counts.clip(1)
        bounds[counts < FEWEST_DARK] = np.inf
        is_far, plane, ring = np.unravel_index(bounds.argmin(), bounds.shape)
        dark = free & (rings >= ring) & (planes >= plane if is_far else planes <= plane)
    return dark


def noise_of(psf: Any, dark: Any) -> float:
    """Return what each sample adds to the error of a sum. That is more if they were resampled."""
    variance = psf[dark].var()
    for axis in range(psf.ndim) if psf.ndim > 1 and dark.sum() >= _MANY_DARK else ():
        # Differences across an axis cancel the bead, and keep the noise's correlation along it.
        steps = np.diff(np.where(dark, psf, np.nan), 2, axis - 1).swapaxes(0, axis)
        if (power := np.nansum(steps[1:] ** 2 + steps[:-1] ** 2)) > 0:
            correlation = max(2 * np.nansum(steps[1:] * steps[:-1]) / power, 0)
            variance *= 1 + 2 * correlation + 2 * correlation**4
    return math.sqrt(variance)


def is_clipped(ground: Any) -> bool:
    """Whether negative noise was set to 0. Counts of photons vary less, and have true zeros."""
    if ground.min() != 0 or not ground.any():
        return False
    return bool(ground.var() > 1.2 * ground[ground > 0].min() * ground.mean())


def unclipped(psf: Any, core: Any) -> Any:
    """Give the zeros the mean of the normal noise that they hide, judged by their neighbours."""

    def mean_excess(share: Any) -> Any:
        """Return by how many σ this top share of normal noise exceeds its threshold on average."""
        threshold = special.ndtri(share)
        return threshold + np.exp(-(threshold**2) / 2) / math.sqrt(2 * math.pi) / share

    is_lit = psf > 0
    # What lay below half a count was rounded to 0.
    count = psf[is_lit].min()
    edge = count / 2
    free, lit, excess = (
        ndimage.uniform_filter(1.0 * ~core * one, 5)[~is_lit].clip(1e-9)
        for one in (1, is_lit, (psf - edge).clip(0) / count)
    )
    share = (lit / free).clip(0.01, 0.99)
    restored = psf.copy()
    restored[~is_lit] = edge - count * excess / lit / mean_excess(share) * mean_excess(1 - share)
    return restored


def with_wings(psf: Any, dark: Any, noise: float, is_level_known: bool) -> tuple[Any, float]:
    """Return the core with the smoothed shells that hold light, and their sum's standard error.

    The ground is at 0. Unless its level was known, that was measured in the ``dark`` samples.
    """

    def error_of_sum(region: Any) -> float:
        count = float(region.sum())
        # The error of the ground counts once for each sample of the region.
        of_ground = 0 if is_level_known else (count - 2 * (region & dark).sum()) / dark.sum()
        return noise * math.sqrt(max(count + count * of_ground, 0))

    core = core_of(psf, dark)
    light = (psf * core).clip(0)
    if not core.any():
        return light, math.inf
    distance = ndimage.distance_transform_edt(~core)
    reach = 1
    while (shell := (distance > reach // 2) & (distance <= reach)).any():
        sums, shares = (
            ndimage.uniform_filter(one * shell, reach // 2 * 2 + 1)[shell] for one in (psf, 1.0)
        )
        smooth, total = (sums / shares).clip(0), psf[shell].sum()
        # Clipping adds light, so the shell is scaled back to its own sum.
        if total > 0 and smooth.any():
            light[shell] = smooth * total / smooth.sum()
        if total <= _SEEN * error_of_sum(shell):
            break
        reach *= 2
    # A thin shell says little about the wings, so the doubt always covers a few samples more.
    return light, error_of_sum(distance <= max(reach, 3))

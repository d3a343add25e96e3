"""Taking the camera's offset and its noise off the picture of a bead.

The bead's core stands out of the noise, and is kept as it is. Its wings do not, yet they may hold
most of its light. Their sum still shows, so it is measured in ever thicker shells around the core,
above a ground that is measured where the picture is darkest.
"""

import math
from typing import Any

import numpy as np

from voxwave.core.deferred_warnings import defer_warning
from voxwave.core.errors import ParameterError

# A crop needs this length to have corners, and a ground this many samples to be measured.
_SHORTEST_CROP = 7
_FEWEST_DARK = 12
# So many samples also show whether their noise is alike between neighbours.
_MANY_DARK = 200
# A ground with less than this share of the light is not worth the risk of taking the PSF's own.
_NEGLIGIBLE = 0.01
# These are in standard errors: of a shell that holds light, of any surer find, and of a spot's top.
_SEEN = 2.5
_SURE = 4.5
_TOP = 12
# A bead is refused if the standard error of its light is a larger share than this.
_MOST_DOUBT = 0.06


def without_background(psf: Any) -> Any:
    """Return only the bead's own light. An offset or clipped noise would pass for a wide haze."""
    box = _within_padding(psf)
    light = np.zeros_like(psf)
    light[box] = _own_light(psf[box])
    return light


def _within_padding(psf: Any) -> tuple[slice, ...]:
    """Return the part that was recorded. Zeros that were added around it are not its ground."""
    from scipy import ndimage  # slow to import

    for box in ndimage.find_objects((psf != 0).astype(np.uint8)):
        rim = np.ones(psf[box].shape, bool)
        rim[(slice(1, -1),) * psf.ndim] = False
        # Light that fades to 0 touches its box with single counts, but noise lines it with more.
        if np.isin(psf[box][rim], (0, 1)).mean() < 3 / 4:
            return tuple(box)
    return tuple(slice(length) for length in psf.shape)


def _own_light(psf: Any) -> Any:
    if min(psf.shape[-2:]) < _SHORTEST_CROP or math.prod(psf.shape[-2:]) < 2 * _FEWEST_DARK:
        return _without_flat_ground(psf)
    radius, depth = _distances_from_peak(psf)
    core = _core(psf, radius >= np.median(radius))
    if (~core).sum() < _FEWEST_DARK or _is_drawn(psf):
        return psf.clip(0)
    dark = _darkest(psf, ~core, radius, depth)
    if _shows_no_ground(psf, dark, radius, depth):
        return psf.clip(0)
    noise = _noise(psf, dark)
    if _is_clipped(psf[dark]):
        # Only the samples that were spared tell of faint light.
        noise /= (psf[dark] > 0).mean()
        psf = _unclipped(psf, core)
    level = psf[dark].mean()
    light, doubt = _with_wings(psf - level, dark, noise)
    if not doubt < _MOST_DOUBT * light.sum():
        raise ParameterError(
            "the PSF's bead is too dim to tell its faint wings from the background; use a brighter "
            "bead or the average of several, cut a tighter crop that still has dark corners with "
            "convert --slice, or compute the PSF with --optics or --sigma"
        )
    if level > psf[dark].std():
        _warn_of_background(level)
    return light


def _warn_of_background(level: float) -> None:
    defer_warning(
        f"the PSF lies on a background of {level:.4g}, which was taken off; subtract it with calc "
        "to avoid this warning"
    )


def _without_flat_ground(psf: Any) -> Any:
    """A crop that is too small for corners shows a ground only if most samples lie on it."""
    low, level, high = np.percentile(psf, [5, 50, 75])
    is_flat = low > level / 2 and psf.max() - level > 3 * (high - low)
    if not (is_flat and level > psf.mean() / 5 and min(psf.shape) > 3):
        return psf.clip(0)
    _warn_of_background(level)
    return (psf - level).clip(0)


def _is_drawn(psf: Any) -> bool:
    """Whether it is a plain shape on exact zeros, such as a streak. Noise leaves many specks."""
    from scipy import ndimage

    plane = psf[np.unravel_index(psf.argmax(), psf.shape)[:-2]]
    pieces = ndimage.label(plane > 0, np.ones((3,) * plane.ndim))[1] + ndimage.label(plane == 0)[1]
    return bool((plane == 0).mean() > 0.25 and pieces <= 6)


def _distances_from_peak(psf: Any) -> tuple[Any, Any]:
    """Return how far each sample is from the bead's axis, and from its plane of focus."""
    from scipy import ndimage

    # The least of a few neighbours is no hot pixel.
    calm = ndimage.grey_opening(psf, 2, axes=range(psf.ndim)[-2:])
    peak = np.unravel_index(ndimage.uniform_filter(calm, 3).argmax(), psf.shape)
    grid = np.indices(psf.shape, sparse=True)
    squares = [(at - top) ** 2 for at, top in zip(grid, peak, strict=True)]
    radius, depth = (np.sqrt(sum(part)) for part in (squares[-2:], squares[:-2]))
    return np.broadcast_to(radius, psf.shape), np.broadcast_to(depth, psf.shape)


def _core(psf: Any, ground: Any) -> Any:
    """Return where the light around each bright spot stands out of the ground's noise."""
    from scipy import ndimage

    smooth = ndimage.uniform_filter(psf, 3)
    level, high = np.percentile(smooth[ground], [50, 84])
    height, noise = smooth.max() - level, high - level
    parts, _ = ndimage.label(smooth - level > max(_SURE * noise, height / 1e6))
    is_top = smooth - level >= np.clip(_TOP * noise, height / 20, height)
    return np.isin(parts, np.unique(parts[is_top])) & (parts > 0)


def _darkest(psf: Any, free: Any, radius: Any, depth: Any) -> Any:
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
        bounds = (sums + _SURE * _noise(psf, dark) * np.sqrt(counts)) / counts.clip(1)
        bounds[counts < _FEWEST_DARK] = np.inf
        is_far, plane, ring = np.unravel_index(bounds.argmin(), bounds.shape)
        dark = free & (rings >= ring) & (planes >= plane if is_far else planes <= plane)
    return dark


def _noise(psf: Any, dark: Any) -> float:
    """Return what each sample adds to the error of a sum. That is more if they were resampled."""
    variance = psf[dark].var()
    for axis in range(psf.ndim) if psf.ndim > 1 and dark.sum() >= _MANY_DARK else ():
        # Differences across an axis cancel the bead, and keep the noise's correlation along it.
        steps = np.diff(np.where(dark, psf, np.nan), 2, axis - 1).swapaxes(0, axis)
        if (power := np.nansum(steps[1:] ** 2 + steps[:-1] ** 2)) > 0:
            correlation = max(2 * np.nansum(steps[1:] * steps[:-1]) / power, 0)
            variance *= 1 + 2 * correlation + 2 * correlation**4
    return math.sqrt(variance)


def _shows_no_ground(psf: Any, dark: Any, radius: Any, depth: Any) -> bool:
    """Whether the darkest part holds next to no light, or a tail that has not levelled off."""
    level = psf[dark].mean()
    if abs(psf[dark]).mean() <= _NEGLIGIBLE * psf.mean() or psf.max() - level <= 1e-6 * level:
        return True
    # An offset is flat, and noise around 0 leaves more than a few samples equally dark.
    if dark.sum() < 3 * _FEWEST_DARK and psf.min() >= 0 and psf[dark].std() > level / 4:
        return True
    planes = (depth >= depth[dark].min()) & (depth <= depth[dark].max())
    inwards = psf[planes][np.argsort(-radius[planes], kind="stable")]
    corners, beside = inwards[: inwards.size // 10 * 2].reshape(2, -1)
    # Negative lobes lie below the corners, and are no ground either.
    if level < 0 and corners.mean() - level > _SURE * corners.std():
        return True
    # Wider bands tell more surely that the light rises, and narrow ones how much at the edge.
    outer, inner = inwards[: inwards.size // 4 * 2].reshape(2, -1)
    rises = inner.mean() - outer.mean() > _SURE * psf[dark].std() * math.sqrt(2 / outer.size)
    if rises and beside.mean() - corners.mean() > level / 3 > psf[dark].clip(max=0).std():
        return True
    # Without noise, a ground that is uneven is the PSF's own rings or halo. Noise never mirrors.
    above, spread = np.median(psf) - level, max(corners.std(), psf[dark].std())
    fills_crop = above > (psf.max() - level) / 10
    if any(np.allclose(psf, np.flip(psf, axis), 1e-5, 0) for axis in range(psf.ndim)[-2:]):
        return bool(fills_crop or spread > level / 20)
    is_faint = level < max(4 * above, psf.mean() / 20)
    is_uneven = fills_crop or (is_faint and spread > level / 20)
    return bool(is_uneven and psf.min() >= 0 and _finest_noise(psf) <= spread**2 / 4)


def _finest_noise(psf: Any) -> float:
    """Return the variance, beyond rounding, that shows in detail too fine for optics to pass."""
    window, is_fine = np.ones(()), np.ones((), bool)
    for length in psf.shape[-2:]:
        window = np.multiply.outer(window, np.hanning(length))
        is_fine = np.multiply.outer(is_fine, abs(np.fft.fftfreq(length)) > 0.42)
    spectrum = np.fft.fftn((psf - psf.min()) * window, axes=range(psf.ndim)[-2:])
    rounding = 0.15 if (psf == np.rint(psf)).all() else 0
    return float((abs(spectrum[..., is_fine]) ** 2).mean() / (window**2).sum() - rounding)


def _is_clipped(ground: Any) -> bool:
    """Whether negative noise was set to 0. Counts of photons vary less, and have true zeros."""
    if ground.min() != 0 or not ground.any():
        return False
    return bool(ground.var() > 1.2 * ground[ground > 0].min() * ground.mean())


def _unclipped(psf: Any, core: Any) -> Any:
    """Give the zeros the mean of the normal noise that they hide, judged by their neighbours."""
    from scipy import ndimage, special

    def mean_excess(share: Any) -> Any:
        """Return by how many σ this top share of normal noise exceeds its threshold on average."""
        threshold = special.ndtri(share)
        return threshold + np.exp(-(threshold**2) / 2) / math.sqrt(2 * math.pi) / share

    is_lit = psf > 0
    # What lay below half a count was rounded to 0.
    edge = psf[is_lit].min() / 2
    free, lit, excess = (
        ndimage.uniform_filter(1.0 * ~core * one, 5)[~is_lit].clip(1e-9)
        for one in (1, is_lit, (psf - edge).clip(0))
    )
    share = (lit / free).clip(0.01, 0.99)
    restored = psf.copy()
    restored[~is_lit] = edge - excess / lit / mean_excess(share) * mean_excess(1 - share)
    return restored


def _with_wings(psf: Any, dark: Any, noise: float) -> tuple[Any, float]:
    """Return the core with the smoothed shells that hold light, and their sum's standard error."""
    from scipy import ndimage

    def error_of_sum(region: Any) -> float:
        # The error of the ground counts once for each sample of the region.
        count, shared = float(region.sum()), float((region & dark).sum())
        return noise * math.sqrt(max(count + count * (count - 2 * shared) / dark.sum(), 0))

    core = _core(psf, dark)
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

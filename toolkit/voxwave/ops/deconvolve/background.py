"""Taking the camera's offset and its noise off the picture of a bead."""

import itertools
from typing import Any

import numpy as np

from voxwave.core.deferred_warnings import defer_warning

# A crop this long shows a background, if the light next to its corners is at most so much higher.
_SHORTEST_CROP = 7
_MOST_RISE = 1.25
# Noise shows in so many samples, as so many changes between dark and lit in the average row.
_FEWEST_NOISY = 200
_FEWEST_CHANGES = 2.5
_WING_SIGMA = 3
# A bead's height, over the spread of most samples. A tight crop may pass for a faint bead.
_CLEAR_PEAK = 5
_FAINT_PEAK = 3
# Rounding may part a few samples of a computed PSF from their mirror images.
_MIRRORED_SHARE = 0.95


def without_background(psf: Any) -> Any:
    """A picture of a bead lies on the camera's offset, which would pass for a wide haze."""
    found = _wide_ground(psf, _CLEAR_PEAK) or _ground_in_corners(psf)
    level, noise = found or _wide_ground(psf, _FAINT_PEAK) or (0.0, 0.0)
    is_computed = _is_symmetric(psf)
    # Without noise, a ground that is uneven is the PSF's own halo.
    if not level or (is_computed and noise > level / 10):
        quiet = None if is_computed else _without_noise(psf)
        return psf.clip(0) if quiet is None else quiet
    defer_warning(
        f"the PSF lies on a background of {level:.4g}, which was taken off; subtract it with calc "
        "to choose the level yourself"
    )
    quiet = None if is_computed else _without_noise(psf - level)
    return np.where(psf - level > noise, psf - level, 0) if quiet is None else quiet


def _is_symmetric(psf: Any) -> bool:
    """Whether its planes mirror themselves, as noise never does. Dark rings may look like noise."""
    light = psf - psf.min()
    peak = np.unravel_index(psf.argmax(), psf.shape)
    # The mirror lies on the peak, or halfway to a neighbour.
    for axis, offset in itertools.product(range(psf.ndim)[-2:], (0, 1, -1)):
        lines = np.moveaxis(light, axis, 0)
        before = lines[: peak[axis] + (offset > 0)][::-1]
        after = lines[peak[axis] + (offset >= 0) :]
        if (reach := min(len(before), len(after))) < len(lines) // 4:
            continue
        is_lit = before[:reach] + after[:reach] > 0
        agree = np.isclose(before[:reach], after[:reach], 1e-3, 1e-7 * light.max())[is_lit]
        if agree.sum() > _MIRRORED_SHARE * agree.size:
            return True
    return False


def _without_noise(psf: Any) -> Any:
    """Return only the light that stands out of the noise around 0, or None if there is no noise.

    Once it is clipped, the noise of a wide crop can hold more light than the bead.
    """
    is_dark = psf <= 0
    changes = np.diff(is_dark).sum(-1).mean()
    if psf.size < _FEWEST_NOISY or psf.shape[-1] < _SHORTEST_CROP or changes < _FEWEST_CHANGES:
        return None
    from scipy import ndimage  # slow to import

    # A few samples on from a dark one, the noise no longer depends on that choice.
    smooth = ndimage.gaussian_filter(psf, 1)
    low, ground, high = np.percentile(smooth[np.roll(is_dark, 3, -1)], [16, 50, 84])
    spread = (high - low) / 2
    core = _joined(smooth > ground + 3 * spread, smooth > ground + 12 * spread)
    if not core.any():
        return None
    # Faint wings show only in wider averages. The darkest of those tell the ground.
    shares = ndimage.gaussian_filter(1.0 * ~core, _WING_SIGMA)
    wings = ndimage.gaussian_filter(psf * ~core, _WING_SIGMA) / np.maximum(shares, 1e-9)
    lowest, low = np.percentile(wings[~core], [2.3, 16]) if not core.all() else (0, 0)
    ground = min(2 * low - lowest, ground + spread)
    is_lit = _joined(core | (wings > ground + 3 * (low - lowest)), core)
    return np.where(is_lit, np.where(core, psf, wings) - ground, 0).clip(0)


def _joined(mask: Any, seeds: Any) -> Any:
    """Return the parts of a mask that hold a seed."""
    from scipy import ndimage

    parts, _ = ndimage.label(mask)
    return np.isin(parts, np.unique(parts[seeds]))


def _wide_ground(psf: Any, least_peak: float) -> tuple[float, float] | None:
    """Return the level that most samples lie at, and how far its noise reaches."""
    low, level, high = np.percentile(psf, [5, 50, 75])
    is_flat = low > level / 2 and psf.max() - level > least_peak * (high - low)
    if not (is_flat and level * psf.size > psf.sum() / 5 and min(psf.shape) > 3):
        return None
    # The 5th percentile lies 1.64 σ down.
    return level, 2 * (level - low)


def _ground_in_corners(psf: Any) -> tuple[float, float] | None:
    """In a tight crop, only the corners of the plane in focus show that the light levels off."""
    if psf.ndim < 2 or min(psf.shape[-2:]) < _SHORTEST_CROP:
        return None
    *focus, y, x = np.unravel_index(psf.argmax(), psf.shape)
    plane = psf[tuple(focus)]
    rows, columns = np.indices(plane.shape)
    inwards = plane.ravel()[np.argsort(-np.hypot(rows - y, columns - x), None, "stable")]
    corners, beside = inwards[: plane.size // 10 * 2].reshape(2, -1)
    level = float(np.median(corners))
    is_flat = corners.std() < level / 4 and np.median(beside) < _MOST_RISE * level
    matters = level > min(plane.mean(), psf.mean()) / 10
    if not (is_flat and psf.max() > 2 * level and matters):
        return None
    return level, 2 * corners.std()

"""Taking the camera's offset and its noise off the picture of a bead."""

import math
from typing import Any

import numpy as np

from voxwave.core.deferred_warnings import defer_warning
from voxwave.core.errors import ParameterError
from voxwave.ops.deconvolve.symmetry import is_mirrored

# A crop needs this length, and so many samples in a plane, to have corners.
_SHORTEST_CROP = 7
_SMALLEST_PLANE = 24
# A ground with less than this share of the light is not worth the risk of taking the PSF's own.
_NEGLIGIBLE = 0.01
# A bead is refused if a larger share of its light than this is in doubt.
_MOST_DOUBT = 0.06


def without_background(psf: Any, level: float | None = None) -> Any:
    """Return only the bead's own light. An offset or clipped noise would pass for a wide haze.

    ``level`` is the offset, if it is known.
    """
    if level is not None and psf.min() >= level:
        return psf - level
    # Zeros may be padding around an offset.
    is_faded = abs(psf[psf != 0]).min(initial=np.inf) <= _NEGLIGIBLE * psf.mean()
    if level is None and psf.min() >= 0 and is_faded and is_mirrored(psf):
        return psf
    box = _within_padding(psf)
    light = np.zeros_like(psf)
    light[box] = _own_light(psf[box], level)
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


def _own_light(psf: Any, known: float | None) -> Any:
    from voxwave.ops.deconvolve import ground, wings  # SciPy is slow to import

    if known is not None:
        psf = psf - known
    if min(psf.shape[-2:]) < _SHORTEST_CROP or math.prod(psf.shape[-2:]) < _SMALLEST_PLANE:
        return _without_flat_ground(psf) if known is None else psf.clip(0)
    radius, depth = wings.distances_from_peak(psf)
    core = wings.core_of(psf, radius >= np.median(radius))
    if (~core).sum() < wings.FEWEST_DARK or ground.is_drawn(psf):
        return psf.clip(0)
    dark = wings.darkest(psf, ~core, radius, depth)
    found = ground.Ground(psf, dark, radius, depth)
    is_flat = psf.max() - found.level <= 1e-6 * found.level
    if is_flat or abs(psf[dark]).mean() <= _NEGLIGIBLE * psf.mean():
        return psf.clip(0)
    is_own_light = found.is_own_light()
    if found.is_recorded():
        tail = max(found.doubt, found.rings)
    else:
        tail = 0 if is_own_light else found.rings
    if known is None and tail > _MOST_DOUBT * (psf.mean() - found.level):
        raise ParameterError(
            "the light of the PSF's bead reaches the corners, where it cannot be told from the "
            "camera's offset; cut a wider crop, or give that offset with --psf-background, as 0 if "
            "it was subtracted"
        )
    if is_own_light:
        return psf.clip(0)
    noise = wings.noise_of(psf, dark)
    if wings.is_clipped(psf[dark]):
        # Only the samples that were spared tell of faint light.
        noise /= (psf[dark] > 0).mean()
        psf = wings.unclipped(psf, core)
    level = psf[dark].mean() if known is None else 0
    light, doubt = wings.with_wings(psf - level, dark, noise, known is not None)
    if not doubt < _MOST_DOUBT * light.sum():
        raise ParameterError(
            "the PSF's bead is too dim to tell its faint wings from the background; use a brighter "
            "bead or the average of several, or compute the PSF with --optics or --sigma"
            + ("; giving the camera's offset with --psf-background may do" if known is None else "")
        )
    if abs(level) > psf[dark].std():
        _warn_of_background(level)
    return light


def _warn_of_background(level: float) -> None:
    defer_warning(
        f"the PSF lies on a background of {level:.4g}, which was taken off; --psf-background "
        f"{level:.4g} confirms that, and --psf-background 0 overrules it"
    )


def _without_flat_ground(psf: Any) -> Any:
    """A crop that is too small for corners shows a ground only if most samples lie on it."""
    low, level, high = np.percentile(psf, [5, 50, 75])
    is_flat = low > level / 2 and psf.max() - level > 3 * (high - low)
    if not (is_flat and level > psf.mean() / 5 and min(psf.shape) > 3):
        return psf.clip(0)
    _warn_of_background(level)
    return (psf - level).clip(0)

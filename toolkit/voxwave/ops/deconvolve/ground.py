"""Whether the darkest part of a PSF is a camera's offset, or the PSF's own light."""

import math
from typing import Any

import numpy as np
from scipy import ndimage

from voxwave.ops.deconvolve.symmetry import is_mirrored
from voxwave.ops.deconvolve.wings import FEWEST_DARK, SURE

# Noise changes by 6 times its variance in second differences. A tail changes by less than this.
_SMOOTH = 0.25
# A stack's defocused light leaves the crop if its rim has this share of the mean light.
_LIT_RIM = 0.2
# At a radius r, Airy's rings have this share of a plane's light, times the spot's width over r³.
# That is 1/π³ in focus, and more in the planes beside it.
_RINGS = 0.045


def is_drawn(psf: Any) -> bool:
    """Whether it is a plain shape on exact zeros, such as a streak. Noise leaves many specks."""
    plane = psf[np.unravel_index(psf.argmax(), psf.shape)[:-2]]
    pieces = ndimage.label(plane > 0, np.ones((3,) * plane.ndim))[1] + ndimage.label(plane == 0)[1]
    return bool((plane == 0).mean() > 0.25 and pieces <= 6)


class Ground:
    def __init__(self, psf: Any, dark: Any, radius: Any, depth: Any) -> None:
        """``radius`` and ``depth`` are the distances from the bead's axis, and from its focus."""
        self._psf = psf
        self._dark = psf[dark]
        self._is_dark = dark
        self.level = float(self._dark.mean())
        planes = (depth >= depth[dark].min()) & (depth <= depth[dark].max())
        inwards = psf[planes][np.argsort(-radius[planes], kind="stable")]
        self._corners, beside = inwards[: inwards.size // 10 * 2].reshape(2, -1)
        # Wider bands tell more surely that the light rises, and narrow ones how much at the edge.
        outer, inner = inwards[: inwards.size // 4 * 2].reshape(2, -1)
        rises = inner.mean() - outer.mean() > SURE * self._dark.std() * math.sqrt(2 / outer.size)
        self._is_scant = self._dark.size < 3 * FEWEST_DARK
        step = float(beside.mean() - self._corners.mean())
        self._rise = step if rises else 0.0
        #: How much of the level may be a tail. Few samples cannot show that it has levelled off.
        self.doubt = min(step if self._is_scant else self._rise, psf.min())
        #: How much of it may be the rings of a wide-field PSF, which are too even to show a rise.
        self.rings = min(_missing_rings(psf - self.level, radius, depth), self.level)

    def is_own_light(self) -> bool:
        """Whether it is a tail, a lobe, a halo or a part of a kernel that has no peak."""
        psf = self._psf
        level = self.level
        spread = self._dark.std()
        is_uneven = psf.min() >= 0 and spread > level / 4
        # An offset is flat, and noise around 0 leaves more than a few samples equally dark.
        if is_uneven and (self._is_scant or psf.max() < level + SURE * spread):
            return True
        # Negative lobes lie below the corners.
        if level < 0 and self._corners.mean() - level > SURE * self._corners.std():
            return True
        if self._rise > level / 3 > self._dark.clip(max=0).std():
            return True
        # Without noise, a ground that is uneven is the PSF's own rings or halo.
        above = np.median(psf) - level
        spread = max(self._corners.std(), spread)
        fills_crop = above > (psf.max() - level) / 10
        if is_mirrored(psf) or self._is_smooth():
            return bool(fills_crop or spread > level / 20)
        is_faint = level < max(4 * above, psf.mean() / 20)
        is_uneven = fills_crop or (is_faint and spread > level / 20)
        # Noise that was resampled has no fine detail either, but goes below 0 in many places.
        may_be_exact = psf.min() >= 0 or self._is_scant
        return bool(is_uneven and may_be_exact and _finest_noise(psf) <= spread**2 / 4)

    def is_recorded(self) -> bool:
        """Whether it holds a camera's counts: whole numbers, with noise."""
        psf = self._psf
        if (psf != np.rint(psf)).any() or is_mirrored(psf) or self._is_smooth():
            return False
        return _finest_noise(psf) > 1

    def _is_smooth(self) -> bool:
        dark = np.where(self._is_dark, self._psf, np.nan)
        bends = np.concatenate([np.diff(dark, 2, axis).ravel() for axis in range(dark.ndim)[-2:]])
        bends = bends[np.isfinite(bends)]
        return bool(bends.size and np.mean(bends**2) < _SMOOTH * self._dark.var())


def _missing_rings(light: Any, radius: Any, depth: Any) -> float:
    """Return how much darker the corners are in focus than the bead's rings would make them."""
    rim, corners = np.percentile(radius, [75, 90])
    outer = light[radius >= rim]
    least = max(_LIT_RIM * light.mean(), SURE * outer.std() / math.sqrt(outer.size))
    if not depth.any() or outer.mean() < least:
        return 0.0
    focus = light[depth == 0]
    width = 2 * math.sqrt((focus > focus.max() / 2).sum() / math.pi)
    # Within two widths, the corners hold the spot itself, which tells nothing of its rings.
    seen = focus[radius[depth == 0] >= corners].mean() if corners > 2 * width else 0
    return float(_RINGS * focus.sum() * width / corners**3 - seen)


def _finest_noise(psf: Any) -> float:
    """Return the variance, beyond rounding, that shows in detail too fine for optics to pass."""
    window, is_fine = np.ones(()), np.ones((), bool)
    for length in psf.shape[-2:]:
        window = np.multiply.outer(window, np.hanning(length))
        is_fine = np.multiply.outer(is_fine, abs(np.fft.fftfreq(length)) > 0.42)
    spectrum = np.fft.fftn((psf - psf.min()) * window, axes=range(psf.ndim)[-2:])
    rounding = 0.15 if (psf == np.rint(psf)).all() else 0
    return float((abs(spectrum[..., is_fine]) ** 2).mean() / (window**2).sum() - rounding)

"""Which parts of a few pictures move, and which stay in place as dust does.

All is told by the power of slopes, in the camera's frame, beside that which noise gives.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, special

from voxwave.ops.align.light import moments, smoothed_picture

_SIGMA = 1.5
_WIDER = 3.5
# A power counts if it is so many times that of noise.
_SIGNIFICANT = 4.0
# A part seems still if it changes by less than this share of what is usual for its contrast.
_STILL_SHARE = 0.3
# A part does not fit if alignment leaves this share of its change.
_MISFIT_SHARE = 0.15
# So small a share of the mean change pulls no shift.
_HARMLESS = 0.01
# Beyond this, the misfit is more that of linear interpolation than of the scene.
_MOST_EXCESS = 3
_MARGIN = 1
# Motion between specks is sought between these scales, if this share of a plane is left.
_SOFT, _WIDEST, _LEAST_REST = 2.0, 6.0, 0.1
# A speck is narrow. It is deeper than a multiple of the usual relief, and a share of the deepest.
_SPECK_WIDTH, _SPECK_MARGIN, _SPECK_DEPTH, _SPECK_SHARE = 13, 5, 6, 0.1
# Noise alone passes for motion in this share of movies.
_CHANCE = 1e-3


class Verdict(NamedTuple):
    #: The samples that the shifts do not explain.
    misfit: Any
    #: The numbers of samples that clearly move by the shifts, and that clearly stay.
    moving: int
    staying: int
    #: The share of all clear change that the shifts explain.
    explained: float
    #: What they leave at each sample, as a multiple of the noise.
    ratios: Any


class Parts:
    def __init__(self, pictures: Any) -> None:
        soft = np.array([smoothed_picture(one, _SIGMA) for one in pictures])
        found = np.array([_brightness(one) for one in soft], np.float32)
        level, spread = found.T.reshape(2, -1, *[1] * (soft.ndim - 1))
        self._soft = (soft - level) / spread
        self._variance = _finest_power(pictures / spread)
        mean = self._soft.mean(0)
        self._contrast = _power(mean[None], _SIGMA)
        self._changes = (self._soft - mean) / (len(pictures) - 1) ** 0.5
        self._change = _power(self._changes, _SIGMA)

    def seemingly_still(self) -> Any:
        """Return the samples whose contrast hardly changes. That needs no shifts."""
        contrast = self._contrast
        noise = self._noise(self._change, _SIGMA)
        change = np.where(self._change > 2 * noise, self._change - noise, 0)
        usual = change.sum() / contrast[change > 0].sum()
        is_steady = self._change - noise < _STILL_SHARE * usual * contrast
        return _widened(is_steady & (contrast > _SIGNIFICANT * noise))

    def verdict(self, shifts: Any) -> Verdict:
        laid = np.sort([moved(*pair) for pair in zip(self._soft, shifts, strict=True)], 0)
        count = np.isfinite(laid).sum(0)
        middle = [np.take_along_axis(laid, at[None], 0)[0] for at in ((count - 1) // 2, count // 2)]
        # The median has no ghosts of the dust, and the mean has no more noise than the changes.
        left, rest = (
            (self._soft - [moved(np.where(count > 1, scene, np.nan), -one) for one in shifts])
            / (len(shifts) - 1) ** 0.5
            for scene in (np.mean(middle, 0), np.nansum(laid, 0) / count.astype(np.float32))
        )
        changes = np.where(np.isnan(rest), np.nan, self._changes)
        change, remaining, apart = (_power(one, _SIGMA) for one in (changes, rest, rest - changes))
        noise = self._noise(remaining, _SIGMA)
        # Both powers have nearly the same noise, so their difference tells far more than either.
        chance = np.sqrt(apart * noise / (len(shifts) - 1))
        stays = remaining - change > np.maximum(chance, apart / 2)
        moves = (change - remaining > chance) & (remaining < 2 * noise + change / 2)
        misfit = _widened(self._misfit(change, _power(left, _SIGMA), _SIGMA) | stays)
        if misfit.ndim == 3:  # dust lies on every plane, also where a bright object hides it
            misfit |= misfit.mean(0) > 0.5
        # Faint, soft things show after more smoothing, which must not spread the plain ones.
        misfit |= self._misfit(
            _power(changes, _WIDER, misfit), _power(left, _WIDER, misfit), _WIDER
        )
        changing = moves | (change > _SIGNIFICANT * noise)
        changing &= ~stays
        explained = (change - remaining)[changing].sum() / (change - noise)[changing].sum()
        ratios = remaining / (noise + _HARMLESS * self._contrast)
        return Verdict(misfit, int(moves.sum()), int(stays.sum()), explained, ratios)

    def excess(self, verdict: Verdict, left_out: Any) -> float:
        """Return how many times as large as noise the misfit is, where the scene has contrast."""
        weights = np.where(left_out, 0, self._contrast)
        ratio = (verdict.ratios * weights).sum() / weights.sum()
        return float(min(np.sqrt(np.fmax(ratio, 1)), _MOST_EXCESS))

    def _misfit(self, change: Any, left: Any, sigma: float) -> Any:
        least = _SIGNIFICANT * self._noise(left, sigma) + _HARMLESS * self._change.mean()
        return left > least + _MISFIT_SHARE * change

    def _noise(self, power: Any, sigma: float) -> Any:
        """Noise that is not white shows only in the power itself, most of which is noise."""
        point = np.zeros([min(length, 64) for length in power.shape], np.float32)
        point[tuple(length // 2 for length in point.shape)] = 1
        white = self._variance * _power(smoothed_picture(point, _SIGMA)[None], sigma).sum()
        return np.maximum(white, np.quantile(power.ravel()[::7], 0.25))


def motion_between_specks(planes: Any, shifts: Any) -> float:
    """Return how far the rest still moves after shifts that dark specks may hold, or else 0.

    All its slopes vote together, so it need not be visible in any one plane.
    """
    laid = np.array([*map(moved, (smoothed_picture(one, _SOFT) for one in planes), shifts)])
    mean = laid.mean(0, float)
    is_missing = ~np.isfinite(mean)
    mean[is_missing] = moments(mean)[0]
    relief = smoothed_picture(mean, _WIDEST) - mean
    depth = np.minimum(ndimage.grey_closing(mean, _SPECK_WIDTH) - mean, 2 * relief)
    is_speck = depth > max(_SPECK_DEPTH * np.median(abs(relief)), _SPECK_SHARE * depth.max())
    rest = ~ndimage.binary_dilation(is_speck | is_missing, iterations=_SPECK_MARGIN)
    if rest.mean() < _LEAST_REST:
        return 0.0
    # The probes leave out uneven light, and the changes leave out those of brightness.
    slopes, share = rest * np.gradient(mean), smoothed_picture(rest * 1.0, _WIDEST) + 1e-6
    probes = slopes - [rest * smoothed_picture(one, _WIDEST) / share for one in slopes]
    light = np.linalg.qr(np.vander(mean[rest], 2))[0]
    changes = (laid - mean)[:, rest].T
    changes -= light @ (light.T @ changes)
    pulls = probes[:, rest] @ changes
    # The changes are smoothed noise, so that each pull's variance is theirs times this.
    gains = [4 * np.pi * np.square(_SOFT * smoothed_picture(one, _SOFT)).sum() for one in probes]
    score, freedom = np.mean(pulls**2 / np.outer(gains, changes.var(0))), 2 * (len(laid) - 1)
    if not score * freedom > special.chdtri(freedom, _CHANCE):
        return 0.0
    left = pulls / (probes * slopes).sum((1, 2))[:, None]
    return float(np.sqrt(2 * left.var(1, ddof=1).mean() * (1 - 1 / score)))


def _brightness(picture: Any) -> tuple[float, float]:
    """Return its level, and the size of soft detail, in which noise and glow have little share."""
    soft = smoothed_picture(picture, _SIGMA)
    inner = tuple(slice(length // 12, length - length // 12) for length in soft.shape)
    return moments(soft)[0], moments((soft - smoothed_picture(soft, _WIDER))[inner])[1]


def _finest_power(pictures: Any) -> Any:
    """Return the variance that noise would need to give the pictures' finest detail."""
    for axis in range(1, pictures.ndim)[-2:]:
        pictures = ndimage.correlate1d(pictures, np.array([1, -2, 1]) / 6**0.5, axis)
    return smoothed_picture(np.nan_to_num(np.square(pictures)).mean(0), _WIDER)


def _power(images: Any, sigma: float, left_out: Any = False) -> Any:
    """Return the local power of the slopes, summed over images that are smoothed by _SIGMA."""
    total = np.zeros(images.shape[1:], np.float32)
    for image in images:
        for axis in np.flatnonzero(np.array(image.shape) > 1):
            slopes = np.gradient(image, axis=axis)
            slopes[np.isnan(slopes) | left_out] = 0
            total += np.square(slopes if sigma == _SIGMA else smoothed_picture(slopes, sigma))
    return smoothed_picture(total, 1.5 * sigma)


def moved(image: Any, shift: Any) -> Any:
    """Shift with linear weights. What moves in is missing."""
    for axis, by in enumerate(shift.tolist()):
        places = np.arange(image.shape[axis]) - by
        below = np.floor(places).astype(int)
        before, after = (image.take(below + k, axis, mode="clip") for k in (0, 1))
        image = before + float(-by % 1) * (after - before)
        image.swapaxes(0, axis)[(places < 0) | (places > len(places) - 1)] = np.nan
    return image


def _widened(mask: Any) -> Any:
    return ndimage.maximum_filter(mask, (1, 2 * _MARGIN + 1, 2 * _MARGIN + 1)[-mask.ndim :])

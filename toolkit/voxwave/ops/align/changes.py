"""How far a scene that changes has pulled the matches, as cells that flash or crawl do.

A few pictures are matched again without what has changed, and the two results are compared.
Where that leaves too little, each object gets the same contrast instead, however it has flashed.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from voxwave.ops.align.dust import moved
from voxwave.ops.align.light import smoothed_picture
from voxwave.ops.align.matching import Matches

_ONE = np.float32(1)
_SIGMA = 1.5
# A change passes so many times the usual difference, and what so small a misplacement gives.
_SIGNIFICANT = 7.0
_MISPLACEMENT = 0.5
# Its faint rim reaches so many samples further.
_RIM = 4
# Two results differ by chance up to this multiple of their expected variance.
_CHANCE = 3.0
# With a larger error than this, what is left of the scene cannot vouch for a match.
_USABLE = 0.1
# A rough second match excuses no more variance than this, and none at all leaves this doubt.
_MOST_CHANCE = 0.07**2
_UNCONFIRMED = 0.5
# Contrast is that of detail up to so many samples wide.
_WIDE = 4.0
# A fine match feels noise at about this sigma. Very smooth noise calls for a coarse match.
_PROBED, _COARSE = 2.0, 3.5
# Interpolation alone makes noise seem up to so many times as smooth as it is.
_SMOOTHEST = 1.5
# A difference that is so many times as smooth may be changes all over, of which none stands out.
_EVERYWHERE = 3.0
# Noise that is so many times as smooth has been filtered, by a sigma of a sample or so.
_FILTERED = 4.5


class Changes(NamedTuple):
    #: For each picture, its shift without the changes less that with them.
    pulls: Any
    #: The variance that noise alone gives each of those.
    chance: Any
    #: How many times as large errors are, because the noise is alike between neighbours.
    excess: float

    def pull(self, chosen: Sequence[int]) -> float:
        """Return how far these pictures were pulled along an axis, or 0 if chance explains it."""
        if not chosen:
            return 0.0
        variance, expected = np.square(self.pulls[chosen]).mean(0).max(), self.chance[chosen].mean()
        return float(np.sqrt(variance - expected)) if variance > _CHANCE * expected else 0.0


def changes(pictures: Any, match: Callable[[Any], Matches]) -> Changes:
    """``match`` lays pictures on their first."""
    plain = match(pictures)
    steady = pictures.copy()
    noises = []
    for index in np.flatnonzero(plain.is_found)[1:]:
        laid = moved(pictures[0], -plain.shifts[index])
        is_changed, difference = _compared(pictures[index], laid)
        steady[index][is_changed] = np.nan
        noises.append(np.where(is_changed, np.nan, difference))
    if (excess := _excess(noises, _PROBED)) > _FILTERED:
        excess = max(excess, _excess(noises, _COARSE))
    excess = excess if excess > _SMOOTHEST else 1.0
    free = match(steady)
    is_lost = ~free.is_found | (free.errors > np.maximum(_USABLE, 2 * plain.errors))
    is_lost |= (abs(free.shifts - plain.shifts) > 1).any(1)  # it may have found another cell
    if (is_lost & plain.is_found).any() or excess > _EVERYWHERE:
        even = match(np.array([_with_even_contrast(one) for one in pictures]))
        is_lost |= (excess > _EVERYWHERE) & even.is_found & (even.errors < _USABLE)
        free = Matches.of_rows(np.where(is_lost[:, None], even.as_rows(), free.as_rows()))
    pulls = np.where(free.is_found[:, None], free.shifts - plain.shifts, _UNCONFIRMED)
    # The two share most of their noise, so only the rest of it parts them.
    chance = (excess**2 * (free.errors**2 - plain.errors**2)).clip(0, _MOST_CHANCE)
    return Changes(pulls * plain.is_found[:, None], chance, excess)


def _smoothed_over_gaps(image: Any, sigma: float) -> Any:
    """Missing samples stay missing, and do not spread."""
    is_known = np.isfinite(image)
    if is_known.all():
        return smoothed_picture(image, sigma)
    total, share = (smoothed_picture(np.where(is_known, one, 0), sigma) for one in (image, _ONE))
    return np.where(is_known, total / share, np.nan)


def _median(image: Any) -> float:
    known = image[np.isfinite(image)]
    return float(np.median(known)) if known.size else np.nan


def _with_even_contrast(picture: Any) -> Any:
    detail = picture - _smoothed_over_gaps(picture, _WIDE)
    power = _smoothed_over_gaps(_smoothed_over_gaps(detail, _SIGMA) ** 2, _WIDE)
    return detail / np.sqrt(power + _median(power))


def _compared(picture: Any, reference: Any) -> tuple[Any, Any]:
    """Return where more than the brightness has changed, and the difference of the two."""
    ours, theirs = (_smoothed_over_gaps(one, _SIGMA) for one in (picture, reference))
    our_slopes, their_slopes = (
        np.array([np.gradient(one, axis=axis) for axis in range(one.ndim)])
        for one in (ours, theirs)
    )
    if not (gain := _gain(our_slopes, their_slopes)):
        return np.zeros(picture.shape, bool), picture - reference
    left = ours - gain * theirs
    left = abs(left - _median(left))
    misplaced = _MISPLACEMENT * abs(gain) * np.linalg.norm(their_slopes, axis=0)
    is_changed = left > _SIGNIFICANT * _median(left) + misplaced
    return ndimage.maximum_filter(is_changed, 2 * _RIM + 1), picture - gain * reference


def _gain(ours: Any, theirs: Any) -> float:
    """Return the ratio of most of these slopes, which a few cells that flash do not move."""
    is_known = np.isfinite(ours + theirs) & (theirs != 0)
    if not is_known.any():
        return 0.0
    ours, theirs = ours[is_known], theirs[is_known]
    ratios = ours / theirs
    order = ratios.argsort()
    # The smaller of the two has the say, so that what only one picture shows has none.
    weights = np.cumsum(np.minimum(abs(ours), abs(theirs))[order] ** 2, dtype=float)
    return float(ratios[order[np.searchsorted(weights, weights[-1] / 2)]])


def _excess(noises: Sequence[Any], sigma: float) -> float:
    """Return how many times as soft as white noise these are."""
    if not noises:
        return 1.0
    white = np.random.default_rng(0).standard_normal(noises[0].shape, np.float32)
    ratios = np.divide([_softness(one, sigma) for one in noises], _softness(white, sigma))
    return float(np.median(np.nan_to_num(ratios, posinf=0)))


def _softness(image: Any, sigma: float) -> float:
    """Return its soft detail over its finest."""
    axis = max(image.ndim - 2, 0)
    slopes = (np.diff(one, axis=axis) for one in (_smoothed_over_gaps(image, sigma), image))
    # An even slope is light, and no noise.
    soft, fine = (_median(abs(one - _median(one))) for one in slopes)
    return float(np.divide(soft, fine))

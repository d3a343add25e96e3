"""What to take out of all frames, found by matching a few pictures with and without it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from voxwave.ops.align import cpu
from voxwave.ops.align.dust import Parts, Verdict
from voxwave.ops.align.light import smoothed_picture, uneven_light
from voxwave.ops.align.matching import Matches

_MOST_SAMPLES = 2**17
_ROUNDS = 5
_GROWTH = 1.15
# A first match with a larger error than this, in samples, is no start.
_USABLE = 0.5
# Shifts that differ by less than this, in samples, are the same.
_SAME = 0.025
# Where the light is below this share of that on the scene, there is mostly noise.
_DARK = 0.2
# A motion is sound if it settles. Where frames seemed to stand, it must also explain this share of
# what changes.
_EXPLAINED = 0.6
# It is large if what moves has this share of the size of what stays, and is ignored below the next.
_LEAST_MOVING = 0.2
_RIVAL = 0.06
# Bright things may be left out of the match if they cover less than this share of a picture.
_FEW = 0.1
# One that is only sound or only large leaves a doubt, if it differs by so many errors.
_PLAIN = 3


class Cleaning(NamedTuple):
    #: Frames become frame × factor − glow. The factor is NaN for samples that are left out.
    factor: Any = None
    glow: Any = None
    #: How many times as large as those from noise alone the errors are.
    excess: float = 1.0
    #: How far frames may be misplaced, because another motion may be that of the scene.
    doubt: float = 0.0


class _Fit(NamedTuple):
    matches: Matches
    #: How far the last round has moved them.
    step: float
    factor: Any
    glow: Any
    mask: Any
    verdict: Verdict
    excess: float
    #: Whether in any round more has moved than stayed.
    has_prevailed: bool


def bins_for(shape: Sequence[int]) -> Any:
    bins = np.ones(len(shape), int)
    while math.prod(shape // bins) > _MOST_SAMPLES:
        bins[(shape // bins).argmax()] += 1
    return bins


def binned(picture: Any, bins: Any) -> Any:
    flat = (1,) * (3 - len(bins))
    small = cpu.binned(picture.reshape(1, 1, *flat, *picture.shape), (*flat, *bins.tolist()))
    return small.reshape(small.shape[-len(bins) :])


def cleaning(pictures: Any, match: Callable[[Any], Matches], bins: Any, shape: Any) -> Cleaning:
    """``match`` lays pictures on their first. They are frames of this shape, in these bins."""
    plain = match(pictures)
    starts = [plain]
    # Dust may hold the plain match at 0, which tells nothing of the scene.
    if (still := Parts(pictures).seemingly_still()).any():
        free = match(np.where(still, np.nan, pictures))
        if 2 * (free.is_found & (free.errors < _USABLE)).sum() >= plain.is_found.sum():
            starts.insert(0, free)
    same = _SAME / bins.max()
    doubt = 0.0
    for start in starts:
        if not (fit := _fit(pictures, match, start, same)):
            continue
        found, verdict = fit.matches, fit.verdict
        change = _distance(plain, found)
        error = _rms(found.errors[found.is_found])
        gained = found.is_found.sum() - plain.is_found.sum()
        if gained <= 0 and error < _USABLE and change < max(same, fit.excess * error):
            return Cleaning(
                excess=fit.excess, doubt=0 if verdict.moving > verdict.staying else doubt
            )
        is_sound = gained >= 0 and fit.step < max(same, error, change / 3)
        is_explained = verdict.explained > _EXPLAINED
        is_large = verdict.moving >= _LEAST_MOVING * verdict.staying
        # Dust is dark. Bright things that stay are rather the scene, unless they are few.
        is_few = verdict.moving > verdict.staying and verdict.misfit.mean() < _FEW
        is_large &= is_few or _is_shadow(pictures[0], verdict.misfit)
        is_held = _rms(plain.shifts[plain.is_found]) < _rms(found.shifts[found.is_found]) / 2
        if is_held:
            is_sound &= is_explained or verdict.moving > verdict.staying
        is_rival = is_sound != is_large and change > _PLAIN * min(error, _USABLE)
        # A rough motion that explains next to nothing was fitted to noise.
        is_rival &= error < _USABLE or verdict.explained > _RIVAL
        if is_rival or (fit.has_prevailed and not is_sound and change > _USABLE):
            doubt = min(change, max(shape)) * bins.max()
        if is_sound and is_large:
            left_out = _enlarged(fit.mask.astype(np.float32), bins, shape) > 0.5
            factor, glow = (_enlarged(one, bins, shape) for one in (fit.factor, fit.glow))
            # Where much else changes too, the truth may lie between the two.
            doubt = 0 if is_explained or is_held or gained else change * bins.max() / 2
            return Cleaning(np.where(left_out, np.nan, factor), glow, fit.excess, doubt)
    return Cleaning(doubt=doubt)


def _fit(
    pictures: Any, match: Callable[[Any], Matches], found: Matches, same: float
) -> _Fit | None:
    """Fit the light, leave out what then does not fit, and match again, until the shifts settle."""
    mask = np.zeros(pictures.shape[1:], bool)
    fit = None
    has_prevailed = False
    for _ in range(_ROUNDS):
        if (taken := found.is_found).sum() < 2:
            break
        shifts = found.shifts[taken]
        lights = [uneven_light(np.where(mask, np.nan, pictures[taken]), shifts)]
        # Light is unknown under a mask, which may so feed itself. Then the last light stays.
        for factor, glow in lights + ([(fit.factor, fit.glow)] if fit else []):
            lit = pictures * factor - glow
            parts = Parts(lit[taken])
            verdict = parts.verdict(shifts)
            if verdict.misfit.sum() <= _GROWTH * mask.sum():
                break
        if verdict.moving < _RIVAL * verdict.staying:
            break
        mask = verdict.misfit | _is_dark(pictures[0], factor)
        before, found = found, match(np.where(mask, np.nan, lit))
        step = _distance(before, found)
        if step < math.inf:
            has_prevailed |= verdict.moving > verdict.staying
            excess = parts.excess(verdict, mask)
            fit = _Fit(found, step, factor, glow, mask, verdict, excess, has_prevailed)
        if step < max(same, _rms(found.errors[found.is_found])):
            break
    return fit


def _rms(values: Any) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _distance(one: Matches, other: Matches) -> float:
    both = (one.is_found & other.is_found)[1:]
    return _rms((one.shifts - other.shifts)[1:][both]) if both.any() else math.inf


def _is_shadow(picture: Any, mask: Any) -> bool:
    relief = smoothed_picture(picture, 1.5) - smoothed_picture(picture, 5.0)
    return not np.nansum(relief[mask].astype(float) ** 3) > 0


def _is_dark(picture: Any, factor: Any) -> Any:
    contrast = np.nan_to_num(
        np.square(smoothed_picture(picture, 2.0) - smoothed_picture(picture, 5.0))
    )
    return factor * _DARK > (contrast * factor).sum() / contrast.sum()


def _enlarged(small: Any, bins: Any, shape: Any) -> Any:
    return ndimage.affine_transform(
        small, 1 / bins, 0.5 / bins - 0.5, shape, order=1, mode="nearest"
    )

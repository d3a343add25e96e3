"""What stays in place while the scene moves, and would pull each shift towards 0.

An overlay, such as a scale bar or a blank border, is left out of the match, and so are hot pixels.
A camera's fixed pattern is in every sample, so frames are then matched on other samples than their
references.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.ops.align.matching import Matches, match

_PICTURES = 5
# The first look at a picture with more rows than these takes only some of them.
_ALL_ROWS = 256
_ROW_STEP = 4
# These doublings find runs of 32 samples.
_RUN_STEPS = (1, 2, 4, 8, 16)
# An overlay stands out in every picture along this share of its outline.
_LEAST_OUTLINE = 1 / 3
# Where less than this share of a frame changes, it is a drawing, whose flat parts are the scene.
_LEAST_LIVE = 0.1
# A hot pixel passes its neighbours by so many typical changes, and by this multiple of their light.
_HOT_EXCESS = 10
_HOT_RATIO = 3
# A pattern is sought in differences of this order, which leave next to nothing of a scene.
_ORDER = 4
_PATTERN_SAMPLES = 2**12
_LEAST_CORRELATION = 0.1
_SHORTEST_SPLIT = 48
_STRIPE_EXCESS = 3
# These are in samples: how well the lattices must agree, the pull that is worth mending, and how
# near to 0 a pattern holds a frame.
_AGREEMENT = 1.0
_LEAST_PULL = 0.05
_HELD = 1.5
_IDENTICAL = 0.99


class Stillness(NamedTuple):
    #: Which samples of a frame belong to an overlay, if any do.
    overlay: Any
    has_pattern: bool
    #: The axes along which the pattern has stripes, counted from the last.
    stripes: Sequence[int] = ()


def stillness(picture: Callable[[int], Any], count: int) -> Stillness:
    """Look at a few of so many pictures. Usually the first and the last show that all moves."""
    first = picture(0)
    last = picture(count - 1)
    inner = np.unique(np.linspace(0, count - 1, _PICTURES).astype(int))[1:-1].tolist()
    rows = np.arange(first.size // first.shape[-1])
    if len(rows) > _ALL_ROWS:
        rows = np.append(rows[::_ROW_STEP], rows[-1])
    ours, theirs = (one.reshape(-1, one.shape[-1])[rows] for one in (first, last))
    is_same = ours == theirs
    if inner and is_same.all():
        last = picture(inner[0])
    overlay = None
    may_be_overlaid = _may_be_overlaid(ours, is_same)
    least_excess = _HOT_EXCESS * _typical(abs(ours[::_ROW_STEP] - theirs[::_ROW_STEP]))
    if may_be_overlaid or _may_be_hot(first, last, least_excess):
        lowest = np.minimum(first, last)
        highest = np.maximum(first, last)
        for other in map(picture, inner):
            np.minimum(lowest, other, out=lowest)
            np.maximum(highest, other, out=highest)
        overlay = _overlay(lowest, highest) if may_be_overlaid else None
        if (hot := _hot_pixels(lowest, highest, least_excess)).any():
            overlay = hot if overlay is None else overlay | hot
    if overlay is not None:
        first = np.where(overlay, np.nan, first)
    if not share_a_pattern(first, last):
        return Stillness(overlay, False)
    stripes = [axis for axis in (-2, -1) if first.ndim > 1 and _is_striped(first, last, axis)]
    for axis in stripes:
        first, last = (one - _means(one, axis) for one in (first, last))
    return Stillness(overlay, not stripes or share_a_pattern(first, last), stripes)


def _means(picture: Any, axis: int) -> Any:
    is_known = np.isfinite(picture)
    total = np.where(is_known, picture, 0).sum(axis, keepdims=True)
    return total / is_known.sum(axis, keepdims=True)


def _is_striped(first: Any, last: Any, axis: int) -> bool:
    """Whether most lines along the axis differ from their neighbours as a whole."""
    if min(first.shape[-2:]) < _SHORTEST_SPLIT:
        return False
    fine = np.diff(first + last, _ORDER, -3 - axis)
    by_chance = _typical(abs(fine)) / math.sqrt(first.shape[axis])
    return _typical(abs(_means(fine, axis))) > _STRIPE_EXCESS * by_chance


def _typical(values: Any) -> float:
    """Return the median of a few of them, or 0 if none is finite."""
    some = values.ravel()[:: max(values.size // _PATTERN_SAMPLES, 1)]
    some = some[np.isfinite(some)]
    return float(np.sort(some)[some.size // 2]) if some.size else 0.0


def _may_be_hot(first: Any, last: Any, least_excess: float) -> bool:
    """Without noise it is a drawing, whose single points are the scene."""
    if not least_excess:
        return False
    at = np.flatnonzero(np.diff(first.ravel()) > least_excess)
    return bool((last.ravel()[at + 1] - last.ravel()[at] > least_excess).any())


def _hot_pixels(lowest: Any, highest: Any, least_excess: float) -> Any:
    """Return the samples that tower over their neighbours in every picture, as no spot can."""
    from scipy import ndimage  # slow to import

    ring = np.ones((1, 3, 3)[-lowest.ndim :], bool)
    ring.flat[ring.size // 2] = False
    around = ndimage.maximum_filter(highest, footprint=ring, mode="mirror")
    least = np.maximum(_HOT_RATIO * (around - _typical(highest)), least_excess or np.inf)
    return lowest - around > least


def _may_be_overlaid(first: Any, is_same: Any) -> bool:
    """In dim light many samples are dark in both by chance, but no long run of them is."""
    # This runs on every call, so it takes eight samples a byte.
    same, lit, white = (
        np.packbits(mask, -1)
        for mask in (
            is_same,
            first > np.fmin.reduce(first, None),
            first == np.fmax.reduce(first, None),
        )
    )
    down = same
    for step in _RUN_STEPS:
        down = down[step:] & down[:-step]
    across = same[:, :-3] & same[:, 1:-2] & same[:, 2:-1] & same[:, 3:] == 255
    lit &= same
    lit = lit[:-2] & lit[1:-1] & lit[2:]
    return any(one.any() for one in (down, across, lit & lit >> 1 & lit >> 2, same & white))


def _cores(mask: Any) -> Any:
    """Return which boxes of 3 samples a side lie wholly in the mask."""
    for axis in range(mask.ndim)[-2:]:
        along = mask.swapaxes(0, axis)
        mask = (along[:-2] & along[1:-1] & along[2:]).swapaxes(0, axis)
    return mask


def _overlay(lowest: Any, highest: Any) -> Any:
    """Return the patches and white strokes that never change, and whose outlines stay too."""
    from scipy import ndimage  # slow to import

    is_still = lowest == highest
    if _cores(lowest < highest).sum() <= _LEAST_LIVE * lowest.size:
        return None
    box = np.ones((1, 3, 3)[-lowest.ndim :], bool)
    is_white = is_still & (highest == np.fmax.reduce(highest, None))
    patches, count = ndimage.label(ndimage.binary_opening(is_still, box) | is_white)
    outline, standing = np.zeros((2, count + 1))
    for axis, way in itertools.product(range(lowest.ndim), (1, -1)):
        own, low, high = (one.swapaxes(0, axis)[::way] for one in (patches, lowest, highest))
        is_edge = (own[:-1] > 0) & (own[1:] == 0)
        stands_out = (low[1:] > high[:-1]) | (high[1:] < low[:-1])
        outline += np.bincount(own[:-1][is_edge], minlength=count + 1)
        standing += np.bincount(own[:-1][is_edge & stands_out], minlength=count + 1)
    is_overlay = standing > _LEAST_OUTLINE * outline
    return is_overlay[patches] if is_overlay.any() else None


def share_a_pattern(first: Any, last: Any) -> bool:
    """Whether the finest detail of two pictures is alike in the same places."""
    for axis in _split_axes(first.shape):
        step = math.ceil(first.size / _PATTERN_SAMPLES)
        lines = (one.swapaxes(axis, -1).reshape(-1, one.shape[axis]) for one in (first, last))
        with np.errstate(all="ignore"):
            ours, theirs = (np.diff(one[::step], _ORDER) for one in lines)
            products = ours * theirs
        # Signs are counted, since a pattern is everywhere and a scene's sharp edges are not.
        alike = np.count_nonzero(products > 0)
        unlike = np.count_nonzero(products < 0)
        if alike - unlike > max(_LEAST_CORRELATION * products.size, 6 * math.sqrt(alike + unlike)):
            return True
    return False


def _split_axes(shape: Sequence[int]) -> list[int]:
    return [axis for axis in range(len(shape))[-2:] if shape[axis] >= _SHORTEST_SPLIT]


def match_past_pattern(
    frames: Block, references: Block, limits: Sequence[float], is_chained: bool
) -> Matches:
    """Match even rows and columns with odd ones, which share no pixel, row or column.

    The mean of all such pairs of lattices replaces the plain match where it differs. Along a chain
    of matches even the least pull adds up.
    """
    plain = match(frames, references, limits)
    shape = frames.shape[1:]
    axes = [axis for axis in _split_axes(shape) if limits[axis]]
    steps = np.array([1 + (axis in axes) for axis in range(len(shape))])
    within = ((np.array(limits) + steps - 1) / steps).tolist()

    def lattice(images: Block, starts: Any) -> Block:
        spans = map(slice, starts.tolist(), (shape // steps * steps).tolist(), steps.tolist())
        return array_module(images).ascontiguousarray(images[(slice(None), *spans)])

    shifts = []
    errors = []
    qualities = []
    is_found = np.ones(len(frames), bool)
    for ours in map(np.array, np.ndindex(*steps)):
        theirs = steps - 1 - ours
        own = match(lattice(frames, ours), lattice(references, theirs), within)
        shifts.append(own.shifts * steps + theirs - ours)
        errors.append(own.errors * steps.max())
        qualities.append(own.quality)
        is_found &= own.is_found
    mean = np.mean(shifts, 0)
    is_found &= (abs(shifts - mean) < _AGREEMENT).all((0, 2))
    is_found &= (abs(mean) <= np.add(limits, 0.25)).all(1)
    is_pulled = (abs(mean - plain.shifts) > _LEAST_PULL).any(1)
    is_pulled = is_found & (is_pulled | (is_chained & (plain.quality <= _IDENTICAL)))
    is_free = (abs(plain.shifts) > _HELD).any(1) | (plain.quality > _IDENTICAL)
    plain.shifts[is_pulled] = mean[is_pulled]
    plain.errors[is_pulled] = (np.linalg.norm(errors, axis=0) / len(errors))[is_pulled]
    plain.quality[is_found] = np.mean(qualities, 0)[is_found]
    return plain._replace(is_found=is_found | (plain.is_found & is_free))

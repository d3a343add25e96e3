"""A quick look at whether a shift explains all that differs between two pictures.

It runs on every call, on the host, so it takes few passes over the pictures.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from voxwave.core.regions import ceil_div
from voxwave.ops.align import cpu

# An axis has up to so many bins. Too short a one for the least number is not binned.
_BINS = 64
_LEAST_BINS = 4
# A third difference, which gives as much noise as a sum does.
_FINEST = tuple(tap / 5**0.5 for tap in (1, -3, 3, -1))
# A difference counts if it passes so many standard deviations, and what a misplacement by so many
# samples would give.
_SIGNIFICANT = 6.0
_HARMLESS = 0.05
# Large patches are few, so that fewer standard deviations are no chance.
_PLAIN = 4.0
# The noise of both pictures is at most so many times that of the quieter one.
_UNLIKE = 8
# Dark specks prevail if they skew the curvature by so much, on a scale to 1, along sides this long.
_SPECKED = 0.25
_SHORTEST = 48


def is_misfit(picture: Any, reference: Any, shift: Any) -> bool:
    """Whether they differ by more than noise and brightness, in small bins or in large ones."""
    if picture.shape[-1] < min(_SHORTEST, max(picture.shape)):  # noise is measured along the last
        order = np.argsort(picture.shape)
        picture, reference, shift = (
            picture.transpose(order),
            reference.transpose(order),
            shift[order],
        )
    low = np.maximum(np.ceil(shift), 0)
    lengths = np.array(picture.shape) - np.ceil(abs(shift)).astype(int) - 1
    sizes = np.array([len(_FINEST) * ceil_div(n, len(_FINEST) * _BINS) for n in picture.shape])
    sizes[:-1][lengths[:-1] < _LEAST_BINS * sizes[:-1]] = 1
    counts = lengths // sizes
    if counts[-1] < _LEAST_BINS or counts.min() < 1:
        return False
    ours, theirs = _sums(picture, low - shift, sizes, counts), _sums(reference, low, sizes, counts)
    fields = np.stack([ours[0], theirs[0], ours[1], theirs[1]])
    is_known = np.isfinite(fields).all(0)
    if not is_known.any():
        return True
    fields[:, ~is_known] = 0
    for one in fields[:2]:
        one -= is_known * (one.sum() / np.float32(is_known.sum()))
    gain = np.sqrt(np.vdot(fields[0], fields[0]) / np.vdot(fields[1], fields[1]))
    fields[1] *= gain
    fields[3] *= gain**2
    scene = np.where(is_known, (fields[0] + fields[1]) / 2, np.nan)
    slopes = np.zeros((len(sizes), *scene.shape), np.float32)
    for axis, size in enumerate(sizes.tolist()):
        along = scene.swapaxes(0, axis)
        slopes[axis].swapaxes(0, axis)[1:-1] = (along[2:] - along[:-2]) / (2 * size)
    slopes[np.isnan(slopes)] = 0
    found = (fields[0] - fields[1], _noise(fields[2:]), slopes)
    return _differ(*found) or _disagree(*found)


def has_dark_specks(plane: Any) -> bool:
    """Whether its sharpest detail is small and dark, as dust is."""
    if min(plane.shape) < _SHORTEST:
        return False
    bins = (1, *(max(length // 128, 4) for length in plane.shape))
    small = cpu.binned(plane[None, None, None], bins)[0, 0]
    cubes = (np.diff(small, 2, 0)[:, 1:-1] + np.diff(small, 2, 1)[1:-1]) ** 3
    return bool(np.nansum(cubes) > _SPECKED * np.nansum(abs(cubes)))


def _noise(squares: Any) -> Any:
    """Return the variance of the difference. A hot pixel passes for noise only in one picture."""
    one, other = _by_axis(_neighbours, squares)
    both = np.minimum(one + other, _UNLIKE * np.minimum(one, other))
    return np.maximum(both, 2 * squares.mean())


def _differ(difference: Any, noise: Any, slopes: Any) -> bool:
    fields = np.stack([difference, noise, _HARMLESS * abs(slopes).sum(0)])
    total, variance, harmless = _by_axis(_ALL_RUNS, fields)
    return bool((abs(total) > _SIGNIFICANT * np.sqrt(variance) + harmless).any())


def _disagree(difference: Any, noise: Any, slopes: Any) -> bool:
    """Faint dust shows only in that patches ask for other shifts: one plainly, or many a little."""
    powers = slopes * slopes
    fields = _by_axis(_PATCHES, np.concatenate([slopes * difference, powers * noise, powers]))
    pulls, variances, powers = np.split(fields.astype(float), 3)
    scores = np.nan_to_num(pulls**2 / (variances + (_HARMLESS * powers) ** 2))
    if ((scores - 1) * powers).sum() > _SIGNIFICANT * np.sqrt(2 * np.vdot(powers, powers)):
        return True
    pulls, variances, powers = np.split(_by_axis(_LARGE_PATCHES, fields), 3)
    return bool((abs(pulls) > _PLAIN * np.sqrt(variances) + _HARMLESS / 2 * powers).any())


def _sums(image: Any, starts: Any, sizes: Any, counts: Any) -> tuple[Any, Any]:
    """Return the sums of bins that start between samples, and the variance of their noise.

    That is the square of a sum with changing signs, which leaves next to nothing of a scene.
    """
    for axis, (start, size, count) in enumerate(zip(starts, sizes, counts, strict=True)):
        along = image.swapaxes(0, axis)[int(start) :]
        shape, strides = along.shape[1:], along.strides
        bins = as_strided(along, (count, size + 1, *shape), (size * strides[0], *strides))
        rows = [[1 - start % 1, *[1] * (size - 1), start % 1]]
        if axis == image.ndim - 1:
            rows.append([*_FINEST * (size // len(_FINEST)), 0])
        taps = np.array(rows, np.float32)
        sums = (taps @ bins.reshape(count, size + 1, -1)).reshape(count, -1, *shape)
        image = sums[:, 0].swapaxes(0, axis)
    return image, np.square(sums[:, 1].swapaxes(0, axis))


def _by_axis(matrix: Callable[[int], Any], fields: Any) -> Any:
    """Multiply each axis but the first by the matrix for its length."""
    for _ in fields.shape[1:]:
        fields = fields.transpose(0, *range(2, fields.ndim), 1) @ matrix(fields.shape[1])
    return fields


@lru_cache(maxsize=8)
def _neighbours(length: int) -> Any:
    """It gives the mean of each bin and those beside it."""
    is_near = abs(np.arange(length)[:, None] - np.arange(length)) <= 1
    return (is_near / is_near.sum(0)).astype(np.float32)


@lru_cache(maxsize=32)
def _runs(sizes: tuple[int, ...], length: int) -> Any:
    """It gives the sums of runs of each of these sizes."""
    indices = np.arange(length)
    runs = [indices[:, None] // size == indices[: ceil_div(length, size)] for size in sizes]
    return np.hstack(runs).astype(np.float32)


_ALL_RUNS = partial(_runs, (1, 3, 12))
_PATCHES = partial(_runs, (3,))
_LARGE_PATCHES = partial(_runs, (4,))

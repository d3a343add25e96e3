"""Where frames lie on their references: a search over all lags, which refining.py makes precise.

The search correlates small copies, padded so that nothing wraps around. Their relief leaves out
uneven light, and is levelled off so that one bright object cannot outvote the rest. Large, soft
shapes have little relief beside their noise, so a frame that is not found gets a coarser search.
A last one hardly levels off, for a scene that has nothing but a few bright points.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block, on_gpu
from voxwave.core.regions import Shape, ceil_div
from voxwave.ops.align import cpu, gpu
from voxwave.ops.align.refining import Refinement
from voxwave.ops.align.smoothing import levelled_relief, smoothed_stack
from voxwave.ops.shared.fourier.real import irfftn, quick_length, rfftn

_SEARCH_LENGTH = 128
_WIDEST_BIN = 4
# A second search has bins up to so many times as wide, as long as so many of them are left.
_COARSER = 3
_SHORTEST_COARSE = 24
# Where the relief levels off: usually, and in a search for a few bright points.
_LEVEL = 2.5
_HIGH_LEVEL = 40.0
_SEARCH_SIGMA = 1.0
# How far a peak must pass the highest that chance gives, in standard deviations.
_MARGIN = 0.9
# A match that passes that by less is still compared with those of the other searches.
_SURE = 1.0
# How high another peak may be, beside a match of any quality and beside a very good one.
_RIVAL = 0.8
_CLOSE_RIVAL = 0.95
_VERY_GOOD = 0.9
# A peak beyond the limit that is this much higher shows that the frame has moved further.
_BEYOND = 1.15
#: The numbers in a row of ``Matches`` after the shifts.
FIELDS = 4


class Matches(NamedTuple):
    #: For each frame, the shift that lays it on its reference.
    shifts: Any
    #: The correlation coefficient of the two on their overlap.
    quality: Any
    #: The next highest peak over that of the match.
    rivalry: Any
    #: The standard error of the shift, on its least certain axis.
    errors: Any
    is_found: Any

    def as_rows(self) -> Any:
        return np.column_stack(self).astype(float)

    @classmethod
    def of_rows(cls, rows: Any) -> "Matches":
        quality, rivalry, errors, is_found = rows[:, -FIELDS:].T.copy()
        return cls(rows[:, :-FIELDS].copy(), quality, rivalry, errors, is_found > 0)


def match(frames: Block, references: Block, limits: Sequence[float]) -> Matches:
    """Take (count, ...) of float32, with one reference or one a frame, and each axis's limit."""
    dims = len(limits)
    shape = (1,) * (3 - dims) + frames.shape[1:]
    frames, references = (one.reshape(-1, *shape) for one in (frames, references))
    most = np.array([0.0] * (3 - dims) + list(limits))
    bins = tuple(min(ceil_div(length, _SEARCH_LENGTH), _WIDEST_BIN) for length in shape)
    with np.errstate(all="ignore"):
        matches, strength = _attempt(frames, references, bins, _LEVEL, most, dims, None)
        coarse = tuple(
            size * int(np.clip(length // size // _SHORTEST_COARSE, 1, _COARSER))
            for length, size in zip(shape, bins, strict=True)
        )
        for sizes, level in (coarse, _LEVEL), (bins, _HIGH_LEVEL):
            doubtful = strength < _SURE
            if not doubtful.any() or (sizes, level) == (bins, _LEVEL):
                continue
            again, own = _attempt(frames, references, sizes, level, most, dims, doubtful)
            is_better = own > strength
            for field, values in zip((*matches, strength), (*again, own), strict=True):
                field[is_better] = values[is_better]
    return matches


def _attempt(
    frames: Block, references: Block, bins: Shape, level: float, most: Any, dims: int, retried: Any
) -> tuple[Matches, Any]:
    """Return the matches and their strength. ``retried`` marks the frames of a further attempt."""
    starts, strength, rivalry, levels = _search(frames, references, bins, level, most)
    chosen = np.isfinite(strength) & (rivalry < _CLOSE_RIVAL)
    refinement = Refinement(frames, references, starts, np.add(bins, 1), levels, most > 0, dims)
    offsets, quality, errors = refinement.run(True if retried is None else retried & chosen)
    is_clear = (strength > 0) & (rivalry < _RIVAL)
    is_found = chosen & (is_clear | (quality > _VERY_GOOD))
    is_found &= (abs(offsets) <= most + 0.25).all(1) & (quality > 0)
    if retried is not None:
        is_found &= np.isfinite(errors)
    shifts = -offsets.clip(-most, most)[:, 3 - dims :]
    errors = np.where(np.isfinite(errors), errors, max(bins))  # the search's offset stands
    return Matches(shifts, quality, rivalry, errors, is_found), np.where(
        is_found, strength, -np.inf
    )


def _search(
    frames: Block, references: Block, bins: Shape, level: float, most: Any
) -> tuple[Any, Any, Any, Any]:
    """Return each frame's offset, how far its peak passes chance, its rivalry, and its mean."""
    device: Any = gpu if on_gpu(frames) else cpu

    def small_relief(images: Block) -> tuple[Block, Any]:
        small = device.binned(images[:, None], bins) if max(bins) > 1 else images
        return levelled_relief(small, 1, level)

    theirs, _ = small_relief(references)
    ours, levels = small_relief(frames)
    shape = ours.shape[1:]
    limit = np.minimum(np.ceil(most / bins).astype(int), np.array(shape) - 1)
    reach = np.where(limit > 0, np.maximum(limit, np.array(shape) // 2), 0)
    axes = tuple(axis + 1 for axis, length in enumerate(shape) if length > 1)
    sizes = tuple(quick_length(shape[axis - 1] + int(reach[axis - 1])) for axis in axes)
    spectra = rfftn(ours, sizes, axes)
    device.correlate(spectra, rfftn(smoothed_stack(theirs, _SEARCH_SIGMA), sizes, axes))
    found = device.summits(irfftn(spectra, sizes, axes), shape, reach.tolist(), limit.tolist())
    best, second, anywhere, squares = found[:, :4].T
    lag, before, after = found[:, 4:7], found[:, 7:10], found[:, 10:]
    vertex = np.nan_to_num((after - before) / (4 * best[:, None] - 2 * (before + after)))
    chance = math.sqrt(2 * math.log(np.prod(2 * limit + 1))) + _MARGIN
    strength = best / np.sqrt(squares / np.prod(2 * reach + 1)) - chance
    strength[(anywhere > _BEYOND * best) | ~(best > 0)] = np.nan
    return (lag + vertex.clip(-0.5, 0.5)) * bins, strength, np.nan_to_num(second / best), levels

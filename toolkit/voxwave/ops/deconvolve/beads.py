"""Keeping one bead of a picture, without the others and without hot pixels."""

from typing import Any

import numpy as np

from voxwave.core.deferred_warnings import defer_warning
from voxwave.core.errors import ParameterError
from voxwave.core.units import counted
from voxwave.ops.deconvolve.symmetry import is_mirrored, is_one_spot

# In a picture of beads, no more than this share of the samples is bright.
_MOST_BRIGHT_SHARE = 0.05
# A hot pixel is so many times as bright as its brightest neighbour.
_HOT = 3
# On a bead whose upper half covers so many samples of a plane, it needs only this many times.
_WIDE_TOP, _SPIKE = 12, 1.5
# A bead's own lobes stay below this share of its height, over their squared distance in widths.
_LOBES = 1.2
# Whatever its distance, a spot counts above the second of these shares, and never below the first.
_FAINTEST, _BRIGHT = 0.04, 0.45
# A faint bead's top is at most so many times as large or as small as the brightest one's.
_ALIKE = 4
_MOST_SPOTS = 200
# The sigma, in samples, of the smoothing under which spots are sought.
_CALM = 0.8
# A spot's summit lies above the first share of its height, and its sides differ by up to the next.
_SUMMIT, _LOPSIDED = 0.6, 0.12
_AS_IT_IS = (
    "take off its offset with calc --expr 'maximum(x - OFFSET, 0)', and give --psf-background 0"
)


def without_hot_pixels(psf: Any, is_recorded: bool) -> Any:
    """A lone bright sample beside a spot that holds much light is no part of that spot.

    In a line or a small kernel it may be an echo, unless a camera has recorded it.
    """
    if psf.size > 1 and 1 in psf.shape:
        return without_hot_pixels(psf.squeeze(), is_recorded).reshape(psf.shape)
    if psf.size == 1 or (not is_recorded and (psf.ndim < 2 or _is_kernel(psf))):
        return psf
    peak = _peak(psf)
    beside = psf[(*peak[:-2], *(slice(max(at - 1, 0), at + 2) for at in peak[-2:]))]
    is_spike = (beside > psf.max() / _SPIKE).sum() == 1
    if not is_spike and is_one_spot(psf > psf.max() / 4, peak):
        return psf
    from scipy import ndimage  # slow to import

    neighbours = np.ones((3,) * psf.ndim, bool)
    neighbours[(1,) * psf.ndim] = False
    # A hot pixel is in every plane, so only the neighbours in its own count.
    in_plane = neighbours[(slice(1, 2),) * (psf.ndim - 2)]
    around = ndimage.maximum_filter(psf, footprint=in_plane, mode="mirror")
    smooth = np.minimum(psf, around)
    is_hot = (psf > _HOT * around) & (psf > smooth.max() / 4)
    # A PSF that is sampled coarsely has such a peak of its own.
    top = _peak(ndimage.uniform_filter(smooth, in_plane.shape))[-2:]
    is_hot[(..., *(slice(max(index - 1, 0), index + 2) for index in top))] = False
    if (smooth > smooth.max() / 2).sum(tuple(range(psf.ndim)[-2:])).max() >= _WIDE_TOP:
        is_hot |= psf > _SPIKE * smooth.max()
    if not is_hot.any() or smooth.sum() < psf[is_hot].max() / (_HOT if is_recorded else 1):
        return psf
    defer_warning(
        f"the PSF has {counted(int(is_hot.sum()), 'hot sample')}, whose light was left out"
    )
    return np.where(is_hot, smooth, psf)


def one_bead(psf: Any, is_recorded: bool = False) -> tuple[Any, Any]:
    """Return the bead that is nearest to the middle, and its bright part, to centre it on.

    Lobes that lie evenly around the middle are just one, unless a camera has recorded them.
    """
    if _is_kernel(psf):
        return psf, psf
    peak = _peak(psf)
    if is_one_spot(psf > _least_height(psf, peak), peak):
        return psf, psf
    from scipy import ndimage  # slow to import

    # Noise would break a ring into spots.
    calm = ndimage.gaussian_filter(psf, _CALM)
    spots = _tops(calm, calm > _least_height(calm, _peak(calm)))
    numbers = range(1, spots.max() + 1)
    middle = (np.array(psf.shape) - 1) / 2
    centres = np.array(ndimage.center_of_mass(psf, spots, numbers))
    distances = np.linalg.norm(centres - middle, axis=1)
    chosen = distances.argmin()
    if len(centres) == 1:
        return psf, psf * (spots > 0)
    is_centred = (abs(ndimage.center_of_mass(psf * (spots > 0)) - middle) < 1).all()
    if is_centred and (distances[chosen] > 1 or is_mirrored(psf)):
        if is_recorded:
            raise ParameterError(
                f"the PSF shows {len(centres)} bright spots evenly around its middle; if they are "
                "beads, cut out one with convert --slice; if they are lobes of one PSF, "
                + _AS_IT_IS
            )
        defer_warning(
            f"the PSF shows {len(centres)} bright spots, which are taken together as the image of "
            "one point; if they are beads, cut out one with convert --slice"
        )
        return psf, psf
    defer_warning(
        f"the PSF shows {len(centres)} bright spots, of which only that nearest to the middle "
        "is used; to choose, cut out one with convert --slice"
    )
    grid = np.ix_(*map(np.arange, psf.shape))

    def squared_distances(centre: Any) -> Any:
        return sum((indices - at) ** 2 for indices, at in zip(grid, centre, strict=True))

    own = squared_distances(centres[chosen])
    for centre in centres:
        psf = psf * (own <= squared_distances(centre))
    return psf, psf * (spots == numbers[chosen])


def require_lone_bead(psf: Any) -> None:
    """A bead that touches the brightest cannot be cut off, nor be told from an aberration."""
    from scipy import ndimage  # slow to import

    plane = psf[_peak(psf)[:-2]]
    calm = ndimage.gaussian_filter(plane, _CALM)
    centre = np.array(ndimage.center_of_mass((calm - _SUMMIT * calm.max()).clip(0)))
    excess = plane - ndimage.affine_transform(plane, -np.ones(plane.ndim), 2 * centre, cval=np.nan)
    excess = np.nan_to_num(excess)
    shoulder = ndimage.gaussian_filter(excess, _CALM)
    noise = (excess - shoulder)[calm > calm.max() / 4].std()
    dip = calm.max() - ndimage.map_coordinates(calm, centre[:, None], mode="nearest")[0]
    if max(shoulder.max(), dip) > _LOPSIDED * calm.max() + noise:
        raise ParameterError(
            "the PSF has a shoulder or a second hump; if that is another bead, choose a lone one; "
            f"if it is an aberration, {_AS_IT_IS}"
        )


def _peak(psf: Any) -> tuple[Any, ...]:
    return np.unravel_index(psf.argmax(), psf.shape)


def _is_kernel(psf: Any) -> bool:
    """Whether it is a small or dense kernel, or a flat shape, and so no picture of beads."""
    is_flat = np.count_nonzero(psf) == np.count_nonzero(psf == psf.max())
    return is_flat or bool((psf > psf.max() / 4).mean() > _MOST_BRIGHT_SHARE)


def _least_height(psf: Any, peak: tuple[Any, ...]) -> Any:
    """Return for each place in a plane how high a spot must be, to be no lobe of the brightest."""
    plane = psf[peak[:-2]]
    is_top = plane >= plane.max() / 2
    squares = np.zeros(plane.shape)
    for axis, at in enumerate(np.indices(plane.shape, sparse=True)):
        line = [*peak[-2:]]
        line[axis] = slice(None)
        squares += ((at - peak[-2:][axis]) / is_top[tuple(line)].sum()) ** 2
    return plane.max() * (_LOBES / squares.clip(1)).clip(_FAINTEST, _BRIGHT)


def _tops(psf: Any, is_bright: Any) -> Any:
    """Number the upper half of each spot that stands by itself, from the brightest on."""
    from scipy import ndimage  # slow to import

    is_summit = is_bright & (psf == ndimage.maximum_filter(psf, 3))
    summits = np.argwhere(is_summit)[np.argsort(-psf[is_summit], kind="stable")[:_MOST_SPOTS]]
    spots = np.zeros(psf.shape, np.int32)
    count = usual = 0
    highest = psf.max()
    reach = np.array(psf.shape)
    for summit in summits:
        low = (summit - reach).clip(0)
        box = tuple(map(slice, low, summit + reach + 1))
        height = psf[tuple(summit)]
        parts, _ = ndimage.label(psf[box] >= height / 2, np.ones((3,) * psf.ndim))
        top = parts == parts[tuple(summit - low)]
        size = int(top.sum())
        if not count:
            usual = size
            reach = _ALIKE * (np.ptp(np.nonzero(top), axis=1) + 1)
        # A ring is far larger than a bead, and a speck of noise is smaller.
        is_alike = 1 / _ALIKE <= size / usual <= (_ALIKE if 2 * height < highest else np.inf)
        if is_alike and psf[box][top].max() == height and not spots[box][top].any():
            count += 1
            spots[box][top] = count
    return spots

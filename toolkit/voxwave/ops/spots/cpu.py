"""Peaks on the CPU: the samples over the threshold, thinned out neighbour by neighbour."""

import itertools
import math
import operator
from typing import Any

import numpy as np

from voxwave.core.regions import Box, index_of, slabs, whole
from voxwave.ops.spots import noise, surroundings
from voxwave.ops.spots.peaks import MARGIN, SPOT, Field, Site, only
from voxwave.ops.spots.plateaus import EXACT, ROUGH, ROUGHNESS, measure_plateaus
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

_SLAB_SAMPLES = 2**20
# The nearest first, since they remove the most.
_STEPS = sorted(itertools.product((-1, 0, 1), repeat=3), key=lambda step: sum(map(abs, step)))


def scratch_bytes(samples: int) -> int:
    """Under a threshold of 0, a tenth of a slab may have to be listed."""
    return 12 * min(samples, _SLAB_SAMPLES * cores())


def tiles(response: Any, pixels: Any, lattice: noise.Lattice, sign: int) -> noise.Tiles:
    space = whole(response.shape[1:])

    def of_images(start: int) -> noise.Tiles:
        signed = noise.sample_response(response[start:][:count], lattice.positions, space, sign)
        sampled = noise.sample_pixels(pixels[start:][:count], lattice.positions, space)
        return noise.tiles_of(lattice, signed, *sampled)

    count = max(1, _SLAB_SAMPLES // (32 * lattice.size))
    parts = in_parallel(of_images, list(range(0, len(response), count)))
    return noise.Tiles(*map(np.concatenate, zip(*parts, strict=True)))


def find_spots(site: Site, field: Field) -> Any:
    boxes = slabs((range(len(field.response)), *site.box), _SLAB_SAMPLES)
    return np.concatenate(in_parallel(lambda box: _spots(site, field, _peaks(field, box)), boxes))


def _peaks(field: Field, box: Box) -> Any:
    """Return the peaks' flat indices in the response."""
    shape = field.response.shape
    real = field.response.dtype.type
    response = field.response.reshape(-1)
    strides = (shape[2] * shape[3], shape[3], 1)
    index = _row_peaks(field, box)
    own = field.sign * response[index]
    places = np.unravel_index(index, shape)
    # Two bits an axis: whether there is no neighbour before, and none after.
    lacks: Any = sum(
        ((at == 0) + 2 * (at == length - 1)) << 2 * axis
        for axis, (at, length) in enumerate(zip(places[1:], shape[1:], strict=True))
    )

    steps = [step for step in _STEPS if shape[1] > 1 or not step[0]]
    rivals = [(field.response, float(field.sign), step, step < (0, 0, 0)) for step in steps[1:]]
    for (other, factor), wins_ties in (field.smaller, True), (field.larger, False):
        rivals += [(other, factor, step, wins_ties) for step in steps if other is not None]
    for other, factor, step, wins_ties in rivals:
        if not len(own):
            break
        is_outside = lacks & sum(((n < 0) + 2 * (n > 0)) << 2 * a for a, n in enumerate(step)) != 0
        neighbours = index + sum(map(operator.mul, step, strides))
        with np.errstate(over="ignore"):
            rival = real(factor) * other.take(neighbours, mode="clip")
        kept = np.flatnonzero(is_outside | (own > rival if wins_ties else own >= rival))
        index = index[kept]
        own = own[kept]
        lacks = lacks[kept]
    return index[np.isfinite(own)]


def _spots(site: Site, field: Field, index: Any) -> Any:
    shape = field.response.shape
    pixels = site.pixels
    image, *places = np.unravel_index(index, shape)
    at = np.column_stack(places)
    spots = np.zeros(len(index), SPOT)
    pixel = np.ravel_multi_index((image, *(at + site.origin).T), pixels.shape)

    def response(step: Any) -> Any:
        return field.sign * field.response.take(index + step).astype(np.float64)

    own = response(0)
    intensity = pixels.take(pixel).astype(np.float64)
    rise = np.zeros(len(index))
    steps = []
    for axis in range(3):
        low = at[:, axis] > 0
        high = at[:, axis] < shape[axis + 1] - 1
        stride, step = (math.prod(one[axis + 2 :]) for one in (shape, pixels.shape))
        before = response(-stride * low)
        after = response(stride * high)
        with np.errstate(all="ignore"):
            bend = 2 * own - before - after
            is_bent = low & high & (bend > 0) & np.isfinite(bend)
            offset = np.where(is_bent, (after - before) / (2 * bend), 0)
            rise += np.where(is_bent, (after - before) * offset / 4, 0)
        spots["position"][:, axis] = site.corner[axis] + at[:, axis] + offset
        for exists, way in (low, -step), (high, step):
            steps.append(np.where(exists, pixels.take(pixel + way * exists), np.nan) - intensity)
    summit = np.minimum(own + rise, own / MARGIN)
    spots["image"] = image
    spots["scale"] = field.scale
    spots["intensity"] = intensity
    spots["place"] = np.ravel_multi_index((at + site.corner).T, site.image_shape)
    spots["response"] = summit / field.gain
    kept = (summit > field.levels[image]) & (own > field.rounding * np.abs(spots["intensity"]))
    spots = only(spots, kept)
    rows = np.flatnonzero(kept)
    if field.taps:
        surroundings.measure_grain(site, spots)
        kept = spots["response"] > surroundings.local_levels(site, field, spots)
        spots = only(spots, kept)
        rows = rows[kept]  # the shape costs far more
        surroundings.measure_shape(site, field, spots)
    held = np.column_stack([image, at + site.origin])[rows]
    _note_plateaus(site, field.sign, spots, held, np.abs(steps)[:, rows])
    return spots


def _note_plateaus(site: Site, sign: int, spots: Any, places: Any, steps: Any) -> None:
    """Mark the spots on plateaus. ``steps`` is how much each neighbour differs in intensity."""
    own = spots["intensity"]
    rough = ROUGHNESS * spots["response"]
    for kind, tolerance, bounds, widths in (
        (EXACT, 0, (own, own), site.least_widths[0]),
        (
            ROUGH,
            rough,
            (own + sign * rough, np.full(len(own), -sign * np.inf)),
            site.least_widths[1],
        ),
    ):
        is_level = (steps <= tolerance).sum(axis=0) >= site.axes
        tried = np.flatnonzero(is_level & (spots["flatness"] == 0))
        if len(tried):
            limits = np.sort(np.column_stack(bounds)[tried], axis=1)
            ends = measure_plateaus(site.pixels, places[tried], limits, site.reach)
            spots["flatness"][tried] = kind * (np.diff(ends)[..., 0] + 1 >= widths).any(axis=1)
            spots["plateau"][tried] = ends + np.subtract(site.corner, site.origin)[:, None]


def _row_peaks(field: Field, box: Box) -> Any:
    """Return the indices of the samples over the threshold that no neighbour along x exceeds."""
    part = field.response[index_of(box)]
    shape = field.response.shape
    with np.errstate(over="ignore"):
        level = field.sign * MARGIN * field.levels[index_of(box[:1])].reshape(-1, 1, 1, 1)
        exceeds = np.greater if field.sign > 0 else np.less
        passes = exceeds(part, level.astype(part.dtype))
    # With many candidates, comparing whole rows is quicker than looking each one up.
    if np.count_nonzero(passes) > passes.size // 500:
        rises = exceeds(part[..., 1:], part[..., :-1])
        passes[..., 1:] &= rises
        passes[..., :-1] &= ~rises
    places = np.unravel_index(np.flatnonzero(passes), part.shape)
    moved = [at + span.start for at, span in zip(places, box, strict=True)]
    return np.ravel_multi_index(moved, shape)

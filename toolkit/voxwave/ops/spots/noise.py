"""The noise in each image's response, from which the automatic threshold starts.

The estimate reads a lattice of samples that depends only on the image's shape and on σ, so it is
the same for any blocks. In a large image the lattice is a few patches, which are quick to filter.
It is cut into tiles, each of which gives a few order statistics of two measures:

- the response, which holds noise of any colour, but also the spots;
- the grain, a second difference along both y and x, which spots hardly touch, but which tells the
  noise of the response only if that is white.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from voxwave.core.blocks import Block, to_host
from voxwave.core.regions import Box, Shape, ceil_div

# The threshold, in standard deviations. Reflection doubles the noise along the edges of a volume.
_DEVIATIONS = 8.0
# The median and the lower quartile of the size of normal noise.
_MEDIAN = 0.674489750196
_QUARTILE = 0.318639363964
_MOST_SAMPLES = 2**15
_PATCHES = 4
#: The ranks that a tile gives of its signed response, in hundredths.
RANKS = (5, 50, 95, 99)
# The least threshold for whole numbers. Under it, single counts on a flat ground would be spots.
_LEAST_COUNTS = 0.75
# The median grain of whole numbers says little under this.
_LEAST_GRAIN = 0.5
# A scale that responds this much more than the smallest does so to objects, not to noise.
_MOST_GROWTH = 2.0
# Tiles of even noise differ by less than this factor.
_SCATTER = 1.3
# With more, the little that a spot adds to the grain would hide it.
_MOST_COLOUR = 12.0
# Noise reaches as far down as up. A response that reaches this much further up is crowded.
_SKEW = 1.15
# In a crowd, a spot must have this share of the response's 99th percentile.
_SHARE_OF_CROWD = 0.25


class Tiles(NamedTuple):
    """Each is (images, tiles), over the samples where the response is not flat. As in noise.cu."""

    varying: Any
    flat: Any
    has_fractions: Any
    #: Of the response's size.
    quartile: Any
    median: Any
    #: The median size, as that of white noise.
    grain: Any
    #: The ``RANKS`` of the response, whose spots are positive.
    low: Any
    middle: Any
    high: Any
    top: Any


@dataclass(frozen=True, eq=False)
class Lattice:
    #: For z, y and x: the positions in each patch.
    runs: tuple[list[Any], ...]

    @classmethod
    def of(cls, shape: Shape, sigmas: list[float]) -> Self:
        """``sigmas`` are those of the last axes."""
        count = int(_MOST_SAMPLES ** (1 / max(len(sigmas), 2)) + 1e-9) // _PATCHES * _PATCHES
        padded = [1.0] * (len(shape) - len(sigmas)) + sigmas
        return cls(tuple(_runs(n, s, min(count, n)) for n, s in zip(shape, padded, strict=True)))

    @cached_property
    def positions(self) -> list[Any]:
        return [np.concatenate(runs) for runs in self.runs]

    @cached_property
    def size(self) -> int:
        return math.prod(map(len, self.positions))

    @cached_property
    def numbers(self) -> Any:
        """Of the samples, on the lattice's three axes."""
        return np.arange(self.size).reshape([len(at) for at in self.positions])

    @cached_property
    def tiles(self) -> Any:
        """A row of numbers for each, filled up with -1."""
        lengths = self.numbers.shape
        sides = [min(ceil_div(max(lengths), _PATCHES), max(n, 1)) for n in lengths]
        cuts = [(ceil_div(n, side), side) for n, side in zip(lengths, sides, strict=True)]
        room = [(0, count * side - n) for (count, side), n in zip(cuts, lengths, strict=True)]
        padded = np.pad(self.numbers, room, constant_values=-1).reshape(np.ravel(cuts))
        return padded.transpose(0, 2, 4, 1, 3, 5).reshape(-1, math.prod(sides))


def _runs(length: int, sigma: float, count: int) -> list[Any]:
    stride = max(round(2 * sigma), 1)  # nearer samples would say the same
    if length <= 3 * count * stride:
        return [(2 * np.arange(count) + 1) * length // (2 * count)]
    run = np.arange(count // _PATCHES) * stride
    middles = (2 * np.arange(_PATCHES) + 1) * length // (2 * _PATCHES)
    return [middle - run[-1] // 2 + run for middle in middles]


def sample_response(response: Block, positions: Iterable[Any], within: Box, sign: int) -> Any:
    """For each image, its signed response at these positions: Inf where flat, NaN where missing.

    ``response`` holds ``within``, which has each position's neighbours along x.
    """
    z, y, x = (at - span.start for at, span in zip(positions, within, strict=True))
    beside = np.where(x + 1 < len(within[2]), x + 1, np.maximum(x - 1, 0))
    values, others = np.split(_taken(response, z, y, np.concatenate([x, beside])), 2, axis=-1)
    found = np.where(np.isfinite(values), np.where(values == others, np.inf, sign * values), np.nan)
    return found.reshape(len(found), found[0].size)


def sample_pixels(pixels: Block, positions: Iterable[Any], within: Box) -> tuple[Any, Any]:
    """For each image, the size of its grain at these positions, and which hold no whole number."""
    z, *plane = (at - span.start for at, span in zip(positions, within, strict=True))
    y, x = (
        np.concatenate([at - 1, at, at + 1]).clip(0, len(span) - 1)
        for at, span in zip(plane, within[1:], strict=True)
    )
    around = _taken(pixels, z, y, x).astype(np.float64)
    around = around.reshape(len(pixels), len(z), 3, len(y) // 3, 3, len(x) // 3)
    own = around[:, :, 1, :, 1].reshape(len(pixels), around[0].size // 9)
    return np.abs(grain(np.moveaxis(around, (2, 4), (0, 1)))).reshape(own.shape), own != np.rint(
        own
    )


def grain(values: Any) -> Any:
    """Along the first two axes, scaled so that white noise keeps its size."""
    with np.errstate(all="ignore"):
        rows = (values[:-2] - values[1:-1]) + (values[2:] - values[1:-1])
        return ((rows[:, :-2] - rows[:, 1:-1]) + (rows[:, 2:] - rows[:, 1:-1])) / 6


def _taken(images: Block, *positions: Any) -> Any:
    index = np.ravel_multi_index(np.ix_(*positions), images.shape[1:])
    return to_host(images.reshape(len(images), -1)[:, index])


def tiles_of(lattice: Lattice, response: Any, grains: Any, fractions: Any) -> Tiles:
    """From what the two functions above give for the whole lattice."""
    values = np.where(lattice.tiles < 0, np.nan, response[:, lattice.tiles])
    varies = np.isfinite(values)
    varying = varies.sum(axis=-1)

    def ranked(samples: Any, *hundredths: int) -> list[Any]:
        ordered = np.sort(np.where(varies & np.isfinite(samples), samples, np.inf), axis=-1)
        ranks = (varying[..., None] * np.array(hundredths)) // 100
        return list(np.moveaxis(np.take_along_axis(ordered, ranks, -1), -1, 0).astype(np.float64))

    return Tiles(
        varying,
        np.isinf(values).sum(axis=-1),
        (varies & fractions[:, lattice.tiles]).any(axis=-1),
        *ranked(np.abs(values), 25, 50),
        *ranked(grains[:, lattice.tiles].astype(values.dtype), 50),
        *ranked(values, *RANKS),
    )


def noise_of(tiles: Tiles, gain: float, white: float) -> Any:
    """For each image: its threshold where it is quiet, and the response's noise to a grain of 1.

    ``gain`` is the response to a spot of height 1, and ``white`` that to white noise of size 1.
    """
    # Padding and masks have no noise, and would hide the rest's.
    counts = 2 * tiles.varying > tiles.varying.max(axis=1, keepdims=True)
    count = counts.sum(axis=1)
    is_whole = ~np.any(tiles.has_fractions, axis=1)
    with np.errstate(all="ignore"):
        # In a tile that is mostly flat, half of the rest may well be spots.
        is_sparse = tiles.flat > tiles.varying
        spread = np.where(is_sparse, tiles.quartile / _QUARTILE, tiles.median / _MEDIAN)
        if_white = np.maximum(tiles.grain / _MEDIAN, _LEAST_GRAIN * is_whole[:, None]) * white
        colour = np.where(if_white > 0, spread / if_white, 1)
        skew = (tiles.high - tiles.middle) / (tiles.middle - tiles.low)
        ordered = np.sort(np.where(counts, [spread, if_white, colour, skew, tiles.top], np.inf))
        images = np.arange(len(count))
        usual = ordered[:, images, count // 2]
        quiet = ordered[:, images, count // 8]
        spread, if_white, colour = np.minimum(usual[:3], _SCATTER * quiet[:3])
        is_crowded = (usual[3] > _SKEW) & (colour > _SCATTER)
        crowd = np.maximum(_DEVIATIONS * if_white, _SHARE_OF_CROWD * usual[4])
        level = np.where(is_crowded, np.minimum(crowd, _DEVIATIONS * spread), _DEVIATIONS * spread)
        colour = np.where(is_crowded, level / (_DEVIATIONS * if_white), colour)
    level = np.maximum(level, _LEAST_COUNTS * gain * is_whole)
    found = np.column_stack([level, np.fmax(np.fmin(colour, _MOST_COLOUR), 1) * white])
    return np.where(count[:, None] > 0, found, [0, white])


def limited(noise: Any, first: Any, growth: Any) -> Any:
    """Against that of the smallest scale. ``growth`` is the ratio of the two scales' gains."""
    return np.minimum(noise, first * (_MOST_GROWTH * growth))

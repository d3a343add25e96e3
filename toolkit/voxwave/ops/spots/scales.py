"""The responses of an input: its scale-normalised Laplacian of Gaussian at each size.

They are computed with the searched axes last, and held as (images, z, y, x): an image is one
position on all other axes, and a 2-D one has a z of length 1.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from voxwave.core.axes import PerAxis
from voxwave.core.blocks import Block, array_module
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, real_type
from voxwave.core.regions import Box, Shape, index_of, shape_of, size_of
from voxwave.core.step import Findings, Tally
from voxwave.core.units import Quantity
from voxwave.ops.log.step import Log
from voxwave.ops.shared.separable.bound import BoundFilter
from voxwave.ops.shared.separable.gaussian import gaussian_taps
from voxwave.ops.spots.noise import Lattice

T = TypeVar("T")
_TRUNCATE = 4.0
_SHAPE_TRUNCATE = 3.0
# Beyond this σ, sampling no longer changes a spot's response.
_FINELY_SAMPLED = 16.0


@dataclass(frozen=True, eq=False)
class Scales:
    source: Description
    searched: tuple[int, ...]
    #: In samples: a row for each scale, and a column for each searched axis.
    sigmas: Any
    #: The σ of each scale on the last axis, in the unit that it was given in.
    sizes: tuple[float, ...]
    precision: str | None

    @cached_property
    def real(self) -> DType:
        return real_type(self.source.dtype, self.precision)

    @cached_property
    def others(self) -> tuple[int, ...]:
        """The axes that tell images apart: time, then channel, then the rest."""
        names = self.source.names
        axes = (axis for axis in range(len(names)) if axis not in self.searched)
        return tuple(sorted(axes, key=lambda axis: (names[axis] != "t", names[axis] != "c")))

    @cached_property
    def images(self) -> Shape:
        return tuple(self.source.shape[axis] for axis in self.others)

    @cached_property
    def shape(self) -> Shape:
        """Of one image, with three axes."""
        return self.in_space([self.source.shape[axis] for axis in self.searched], 1)

    @cached_property
    def filters(self) -> list[BoundFilter]:
        moved = Description.bare(self.moved(self.source.shape), self.source.dtype)
        axes = tuple(range(-len(self.searched), 0))
        logs = [
            Log(
                sigma=PerAxis("sigma", tuple(map(Quantity, sigma)), axes),
                truncate=_TRUNCATE,
                kernel="corrected",
                scale_normalize=True,
                axes=None,
                mode="reflect",
                cval=0.0,
                precision=self.real.name,
            ).bind(moved)
            for sigma in self.sigmas.tolist()
        ]
        # The noise leaves out padding and masks, which it knows by an exactly flat response.
        return [
            replace(log, stages=tuple(replace(stage, keeps_flat=True) for stage in log.stages))
            for log in cast(list[BoundFilter], logs)
        ]

    @cached_property
    def gains(self) -> Any:
        """The size of each scale's response to a spot of its own σ and of height 1."""
        return np.array([_gain(sigma) for sigma in self.sigmas.tolist()])

    @cached_property
    def whites(self) -> Any:
        """The size of each scale's response to white noise of size 1."""
        return np.array([_white(sigma) for sigma in self.sigmas.tolist()])

    @cached_property
    def shape_taps(self) -> list[tuple[Any, ...]]:
        """For each scale, and z, y and x: the taps of the derivatives of order 0 to 2, in σ.

        Together they give a spot of height 1 a bend of 1.
        """
        flat = np.array([[1.0], [0.0], [0.0]])
        return [self.in_space(_shape_taps(sigma), flat) for sigma in self.sigmas.tolist()]

    @cached_property
    def weights(self) -> Any:
        """Responses are compared across scales with these factors.

        Without them a 3-D spot would respond most at 0.82 of its σ.
        """
        size = np.exp(np.log(self.sigmas / self.sigmas[0]).mean(axis=1))
        return size ** (len(self.searched) / 2 - 1) / self.gains

    @cached_property
    def lattice(self) -> Lattice:
        return Lattice.of(self.shape, self.sigmas[0].tolist())

    def moved(self, values: tuple[T, ...]) -> tuple[T, ...]:
        """A value for each axis of the input, with those of the searched axes last."""
        return tuple(values[axis] for axis in (*self.others, *self.searched))

    def in_space(self, values: Any, filler: T) -> tuple[T, ...]:
        """The last values, one for each searched axis, filled up to three."""
        count = len(self.searched)
        return (filler,) * (3 - count) + tuple(values[-count:])

    def space(self, box: Box) -> Box:
        """The part of an image that a box of the input covers."""
        return self.in_space(self.moved(box), range(1))

    def grown(self, region: Box, margins: Any) -> Box:
        """A region of the input, wider on the searched axes as far as they go."""
        box = list(region)
        for axis, margin in zip(self.searched, margins, strict=True):
            stop = min(region[axis].stop + margin, self.source.shape[axis])
            box[axis] = range(max(region[axis].start - margin, 0), stop)
        return tuple(box)

    @cached_property
    def halo(self) -> tuple[int, ...]:
        """What the widest scale needs on each searched axis."""
        return tuple(stage.radius for stage in self.filters[-1].stages) or (0,) * len(self.searched)

    def arranged(self, block: Block) -> Block:
        moved = block.transpose((*self.others, *self.searched))
        return array_module(block).ascontiguousarray(moved)

    def response(self, scale: int, block: Block, held: Box, region: Box) -> Block:
        """``block`` is ``arranged`` and holds ``held``. Both boxes are on the input's own axes."""
        log = self.filters[scale]
        box = self.moved(region)
        needed = tuple(span for (span,) in log.needs(box))
        if needed != (moved := self.moved(held)):
            block = array_module(block).ascontiguousarray(block[index_of(needed, moved)])
        result = log.apply([block], box, Tally(box, Findings(), is_thorough=False), None)
        return result.reshape(-1, *self.in_space(shape_of(box), 1))

    def image_numbers(self, region: Box) -> Any:
        """Of the images in a region, in the order in which ``response`` holds them."""
        numbers = np.zeros(1, np.int64)
        for axis, length in zip(self.others, self.images, strict=True):
            numbers = np.add.outer(numbers * length, np.array(region[axis], np.int64)).ravel()
        return numbers

    def scratch_bytes(self, region: Box, responses: int, gpu: bool) -> int:
        block = size_of(self.grown(region, self.halo)) * self.real.itemsize
        is_moved = self.moved(tuple(range(len(region)))) != tuple(range(len(region)))
        copies = is_moved + (len(self.sizes) > 1)
        filtering = self.filters[-1].scratch_bytes(self.moved(region), gpu)
        return copies * block + responses * size_of(region) * self.real.itemsize + filtering


def _taps(sigma: float, truncate: float = _TRUNCATE) -> tuple[Any, Any]:
    """Those of the derivatives of order 0 to 2, in σ; and what each gives at a spot's middle."""
    sigma = max(sigma, 1e-3)
    taps = np.array(gaussian_taps(sigma, truncate, (0, 1, 2), "corrected", 2**20, "reflect"))
    taps *= sigma ** np.arange(3)[:, None]
    spot = np.exp(-0.5 * ((np.arange(taps.shape[1]) - taps.shape[1] // 2) / sigma) ** 2)
    return taps, taps @ spot


def _gain(sigmas: list[float]) -> float:
    middles = np.array([_taps(min(sigma, _FINELY_SAMPLED))[1] for sigma in sigmas])
    return -float(middles[:, 0].prod() * (middles[:, 2] / middles[:, 0]).sum())


def _white(sigmas: list[float]) -> float:
    """The norm of the kernel, which is a sum of one product of taps for each axis."""
    products = np.ones((len(sigmas),) * 2)
    axes = np.arange(len(sigmas))
    for axis, sigma in enumerate(sigmas):
        taps = _taps(min(sigma, _FINELY_SAMPLED))[0][2 * (axes == axis)]
        products *= taps @ taps.T * min(_FINELY_SAMPLED / max(sigma, 1e-3), 1)
    return math.sqrt(products.sum())


def _shape_taps(sigmas: list[float]) -> list[Any]:
    found = []
    for sigma in sigmas:
        taps, (height, _, bend) = _taps(sigma, _SHAPE_TRUNCATE)
        found.append(taps / np.array([height, math.sqrt(-height * bend), -bend])[:, None])
    return found

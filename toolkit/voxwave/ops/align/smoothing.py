"""What is matched of an image: its levelled relief, and the Gaussian that takes its noise out."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, on_gpu
from voxwave.core.description import Description
from voxwave.core.regions import Shape, whole
from voxwave.core.step import BoundStep, Findings, Tally
from voxwave.ops.align import cpu, gpu
from voxwave.ops.shared.edges.folding import fold
from voxwave.ops.shared.separable.bound import bind_stages
from voxwave.ops.shared.separable.stage import Stage

#: An axis this short is hardly smoothed, and cannot spare the samples at its ends.
THIN = 16
_THIN_SIGMA = 0.7
_FLOAT = np.dtype(np.float32)


def levelled_relief(images: Block, step: int, level: float) -> tuple[Block, Any]:
    """Return it with each image's mean. It levels off at so many times its mean size."""
    device: Any = gpu if on_gpu(images) else cpu
    relief, totals = device.relief(images, step)
    counts, sums, sizes = totals.T
    device.squash(relief, np.nan_to_num(counts / sizes / level, posinf=0))
    return relief, np.nan_to_num(sums / counts)


def smoothed_stack(images: Block, sigma: float) -> Block:
    """Smooth (count, z, y, x) along all axes but the first."""
    region = whole(images.shape)
    return _gaussian(images.shape, sigma).apply([images], region, Tally(region, Findings()), None)


@lru_cache(maxsize=16)
def _gaussian(shape: Shape, sigma: float) -> BoundStep:
    radius = 4 * math.ceil(sigma / 1.5)
    stages = []
    for axis, length in enumerate(shape):
        if axis and length > 1:
            own = min(sigma, length / 12) if length > THIN else _THIN_SIGMA
            taps = np.exp(-((np.arange(-radius, radius + 1) / own) ** 2) / 2)
            stages.append(Stage(shape, axis, "reflect", fold(taps / taps.sum(), length, "reflect")))
    return bind_stages(Description.bare(shape, _FLOAT), _FLOAT, stages, 0.0, "propagate", {})

"""The sum of the frames' power spectra in one kernel, for the usual lengths."""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch
from voxwave.cuda.runtime import load_cupy
from voxwave.ops.shared.fourier.tapering import window_values
from voxwave.ops.shared.fourier.transform import Transform, roots_of_unity
from voxwave.ops.shared.statistics.gpu import statistic

# So few are summed in float32; the runs are summed in float64.
_FRAMES_A_RUN = 64
_RESIDENT_THREADS = 640


def takes(job: Transform) -> bool:
    one = job.axes[0]
    is_plain = (
        one.is_real and one.plan is None and not job.removes_slopes and job.spectrum == "power"
    )
    return (
        is_plain
        and job.real == np.float32
        and job.framing is not None
        and one.length == job.framing[0] in (512, 1024, 2048, 4096)
    )


@cache
def kernel(source: DType, size: int, detrends: bool, is_strided: bool) -> Kernel:
    return Kernel.of(
        __file__,
        "welch",
        INPUT=c_type(source),
        REAL="float",
        RESIDENT=_RESIDENT_THREADS,
        SIZE=size,
        DETRENDED=int(detrends),
        STRIDED=int(is_strided),
    )


@lru_cache(maxsize=8)
def _tables(size: int, window: str | None, device: int) -> tuple[Block, Block]:
    roots = roots_of_unity(np.arange(size), size)
    weights = window_values(window, size)
    return load_cupy().asarray(roots.astype("c8"), blocking=True), load_cupy().asarray(
        weights.astype("f4"), blocking=True
    )


def power_sums(job: Transform, block: Block) -> tuple[Any, Any]:
    """Return the sums as (outer, bins, inner), and the frames used as (outer, 1, inner)."""
    assert job.framing
    cupy = load_cupy()
    device = block.device.id
    axis = job.axes[0].axis
    size, hop = job.framing
    outer = math.prod(block.shape[:axis])
    length = block.shape[axis]
    inner = math.prod(block.shape[axis + 1 :])
    frames = (length - size) // hop + 1
    runs = ceil_div(frames, _FRAMES_A_RUN)
    parts = cupy.empty((outer * inner, runs, size + 1), np.float32)
    numbers = (*map(np.int64, (length, inner, frames, hop)), *map(np.int32, (runs, _FRAMES_A_RUN)))
    launch = Launch(
        kernel(block.dtype, size, job.detrends, inner > 1),
        outer * inner * runs,
        (size // 16,),
        0,
        numbers,
    )
    launch(device, block, parts, *_tables(size, job.window, device))
    total = cupy.empty((outer * inner, size + 1), np.float64)
    statistic(parts, "sum", False, total)
    sums = total.reshape(outer, inner, -1).transpose(0, 2, 1)
    folded = sums[:, : size // 2 + 1] + sums[:, size : size // 2 - 1 : -1]
    folded[:, 0] = 2 * sums[:, 0]
    return folded * (job.axes[0].scale ** 2 / 2), sums[:, size:]

"""Correlation by FFT, in float64, for kernels so long that summing their taps would be slow."""

import math
from functools import partial
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.regions import Box, index_of, tiles, whole
from voxwave.ops.shared.edges.extension import copy_extended
from voxwave.ops.shared.edges.folding import Taps
from voxwave.ops.shared.fourier.not_finite import correlate_around_not_finite
from voxwave.ops.shared.separable.stage import Pass
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

#: The largest radius that is summed tap by tap.
LONGEST_DIRECT = 512
_CPU_TILE_SAMPLES = 2**16
_GPU_TILE_SAMPLES = 2**21
# The padded tile, its spectrum, the result, and the masks that missing values need.
_BYTES_PER_SAMPLE = 96


def _tiling(lines: int, outputs: int, radius: int, gpu: bool) -> tuple[int, int, int]:
    """Return the lines and the outputs of a tile, and the length of its transform."""
    samples = _GPU_TILE_SAMPLES if gpu else _CPU_TILE_SAMPLES
    outputs = min(outputs, max(6 * radius, samples - 2 * radius))
    size = 2 ** math.ceil(math.log2(outputs + 2 * radius))
    size = next(
        fast for fast in (size * 5 // 8, size * 3 // 4, size) if fast >= outputs + 2 * radius
    )
    return max(1, min(lines, samples // size)), outputs, size


def scratch_bytes(lines: int, outputs: int, radius: int, gpu: bool) -> int:
    batch, run, size = _tiling(lines, outputs, radius, gpu)
    at_once = 1 if gpu else min(cores(), math.ceil(lines / batch) * math.ceil(outputs / run))
    return at_once * batch * size * _BYTES_PER_SAMPLE


def correlate(source: Block, one: Pass, taps: Taps, fill: float, out: Block, add: bool) -> None:
    xp = array_module(source)
    stage = one.stage
    radius = stage.radius
    outer = math.prod(source.shape[: stage.axis])
    lines_in = source.reshape(outer, source.shape[stage.axis], -1).transpose(0, 2, 1)
    lines_out = out.reshape(outer, one.outputs, -1).transpose(0, 2, 1)
    inner = lines_in.shape[1]
    batch, run, size = _tiling(outer * inner, one.outputs, radius, on_gpu(source))
    if stage.mode == "normalize" and radius == stage.length:
        # The folded tails only meet zeros, but their rounding would swamp the small taps between.
        taps = np.pad(taps[1:-1], 1)
    spectrum, sign_spectrum = (
        xp.fft.rfft(xp.asarray(t[::-1]), size) for t in (taps, np.sign(taps))
    )

    def filter_tile(box: Box) -> None:
        start = one.offset + box[2].start - radius
        spans = (*box[:2], range(start, start + len(box[2]) + 2 * radius))
        tile = xp.empty(tuple(map(len, spans)), np.float64)
        copy_extended(tile, lines_in, spans, stage.mode, fill)
        with np.errstate(all="ignore"):
            result = _correlate_tile(tile, spectrum, sign_spectrum, size, len(taps))
            target = lines_out[index_of(box)]
            target[...] = target + result if add else result

    boxes = tiles(whole(lines_out.shape), (max(1, batch // inner), min(batch, inner), run))
    if on_gpu(source):
        for box in boxes:
            filter_tile(box)
    else:
        in_parallel(filter_tile, boxes)


def _correlate_tile(tile: Block, spectrum: Block, signs: Block, size: int, width: int) -> Block:
    """Correlate a tile without spreading NaN or rounding noise along the whole line."""
    xp = array_module(tile)

    def by_fft(values: Block, weights: Block) -> Any:
        product = xp.fft.rfft(values, size) * weights
        return xp.fft.irfft(product, size)[..., width - 1 : tile.shape[-1]]

    def in_window(mask: Block) -> Any:
        running = xp.cumsum(mask, axis=-1)
        return running[..., width - 1 :] - running[..., : 1 - width] + mask[..., : 1 - width]

    def with_weights(values: Block) -> Any:
        result = by_fft(values, spectrum)
        return result if tile.all() else xp.where(in_window(tile != 0) > 0, result, 0)

    return correlate_around_not_finite(
        tile, with_weights, partial(by_fft, weights=signs), in_window
    )

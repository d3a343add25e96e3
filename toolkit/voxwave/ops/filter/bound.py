"""A correlation fitted to one input: its halo, and the choice of a way to compute it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, gpu_can_hold
from voxwave.core.missing import count_not_finite, overflow_warning
from voxwave.core.regions import (
    Box,
    Selection,
    Shape,
    index_of,
    joined_shape,
    shape_of,
    tiles,
    whole,
)
from voxwave.core.step import NOT_FINITE, BoundStep, Counts, Report, Tally
from voxwave.ops.filter import by_fft, gpu
from voxwave.ops.shared.edges.folding import fold
from voxwave.ops.shared.edges.halo import Halo
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

# With more taps than this that are not 0, transforms are faster than sums.
_MOST_DIRECT = {False: 18, True: 64}
_CPU_TILE = 2**18


class BoundConvolve(BoundStep):
    counts_not_finite = True

    def __init__(
        self,
        source: Description,
        dtype: DType,
        axes: list[int],
        weights: Any,
        mode: str,
        cval: float,
        known_warnings: dict[str, str],
        band: str | None,
    ) -> None:
        """``weights`` has an odd length on each of ``axes``."""
        self.source = source
        self.axes = axes
        self.given = weights
        self.band = band
        self.output = replace(source, dtype=dtype)
        self.on_host = not gpu_can_hold(source.dtype)
        self._mode = mode
        self._cval = cval
        self._known_warnings = known_warnings
        self.picture = "response" if band else "plain"
        for own, axis in enumerate(axes):
            if source.size and weights.shape[own] > source.shape[axis]:
                weights = np.apply_along_axis(fold, own, weights, source.shape[axis], mode)
        lengths = dict(zip(axes, weights.shape, strict=True))
        self._weights = weights.reshape([lengths.get(axis, 1) for axis in range(len(source.shape))])
        self._radii = tuple(length // 2 for length in self._weights.shape)
        self._taps = int(np.count_nonzero(weights))
        self._halo = Halo(source.shape, self._radii, self._radii, mode)
        self._real = np.empty(0, dtype).real.dtype
        self._spectra = by_fft.Spectra(self._weights, self._real)
        self._kernels = gpu.Kernels(self._weights, self._real)

    @property
    def keeps_units(self) -> bool:
        return bool(abs(self.given.sum() - 1) < 1e-3)

    @property
    def keeps_value_unit(self) -> bool:
        return self.keeps_units or self.band is not None

    @property
    def is_signed(self) -> bool:
        return bool(abs(self.given.sum()) < 1e-3 * abs(self.given).sum())

    def gain(self, cycles: Any) -> Any:
        """Return a band's gain at frequencies in cycles a sample."""
        size = max(1 << (8 * len(self.given)).bit_length(), 2**14)
        return abs(np.fft.rfft(self.given, size)[np.rint(cycles * size).astype(int)])

    @property
    def slowest(self) -> float:
        """This is a frequency, in cycles a sample, below which the gain hardly changes."""
        return 0.25 / max(len(self.given), 1024)

    def may_be_spoiled(self, result: Block) -> bool:
        return self.source.dtype.kind in "fc" and count_not_finite(result) > 0

    def needs(self, region: Box, which: int = 0) -> Selection:
        return self._halo.needs(region)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        tile = shape_of(region) if gpu else self._halo.tile_shape(shape_of(region), _CPU_TILE)
        at_once = (
            1 if gpu else min(cores(), math.ceil(math.prod(shape_of(region)) / math.prod(tile)))
        )
        padded = math.prod(self._halo.grown(tile))
        parts = 2 * math.prod(joined_shape(self.needs(region))) * (self.output.dtype.kind == "c")
        return self._real.itemsize * (
            parts + at_once * padded * (3 if self._taps <= _MOST_DIRECT[gpu] else 14)
        )

    def cost(self) -> float:
        return min(1 + 0.7 * self._taps, 6 + 8 * len(self.axes)) * self.output.dtype.itemsize / 4

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        xp = array_module(blocks[0])
        out = xp.empty(shape_of(region), self.output.dtype) if out is None else out
        starts = self._halo.starts(region)
        if block.dtype.kind != "c":
            self._correlate(block, starts, self._cval, out)
            return out
        for source, target, cval in (block.real, out.real, self._cval), (block.imag, out.imag, 0):
            part = xp.empty(out.shape, self._real)
            self._correlate(xp.ascontiguousarray(source), starts, cval, part)
            target[...] = part
        return out

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            overflow = overflow_warning(counts, self._real) if math.isfinite(self._cval) else {}
            return self._known_warnings | overflow
        return self._known_warnings | {
            NOT_FINITE: f"{counts[NOT_FINITE]} of the input's samples held NaN or Inf, which "
            f"spreads as far as the kernel reaches; interp --nan fill fills them in"
        }

    def report(self, device: int | None) -> Report:
        way = "summed directly" if self._taps <= _MOST_DIRECT[device is not None] else "by FFT"
        return Report({}, (f"{self.given.size} taps, {way}",))

    def _correlate(self, block: Block, starts: Shape, cval: float, out: Block) -> None:
        is_direct = self._taps <= _MOST_DIRECT[on_gpu(block)]
        if on_gpu(block) and not is_direct and self._kernels.takes_lines:
            self._kernels.along_lines(block, starts, self._mode, cval, out)
            return

        if (
            self._mode == "constant"
            and not cval
            and block.shape == out.shape
            and not is_direct
            and on_gpu(block)
            and self._radii.count(0) + 1 < block.ndim
        ):
            gpu.copy(self._spectra.correlate(block.astype(self._real, copy=False), False), out)
            return

        def run(box: Box) -> None:
            tile = self._halo.tile(block, starts, box, cval, self._real)
            with np.errstate(all="ignore"):
                if not is_direct and on_gpu(block):
                    gpu.copy(self._spectra.correlate(tile), out)
                elif not is_direct:
                    out[index_of(box)] = self._spectra.correlate(tile)
                elif on_gpu(block):
                    self._kernels.directly(tile, out)
                else:
                    _sum_taps(tile, self._weights.astype(self._real), out[index_of(box)])

        tile_shape = out.shape if on_gpu(block) else self._halo.tile_shape(out.shape, _CPU_TILE)
        in_parallel(run, tiles(whole(out.shape), tile_shape))


def _sum_taps(tile: Any, weights: Any, out: Any) -> None:
    total = np.zeros(out.shape, out.dtype)
    product = np.empty(out.shape, out.dtype)
    for place in np.argwhere(weights):
        part = tile[tuple(slice(at, at + n) for at, n in zip(place, out.shape, strict=True))]
        total += np.multiply(part, weights[tuple(place)], out=product)
    out[...] = total

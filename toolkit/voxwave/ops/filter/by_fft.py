"""Correlating a tile with its halo by FFT, on either device."""

import math
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape, ceil_div
from voxwave.ops.shared.fourier.not_finite import correlate_around_not_finite
from voxwave.ops.shared.fourier.real import irfftn, rfftn
from voxwave.ops.shared.fourier.tapering import as_frames

_SHORTEST_SEGMENT = 1024


class Spectra:
    def __init__(self, weights: Any, real: DType) -> None:
        self._axes = tuple(axis for axis, length in enumerate(weights.shape) if length > 1)
        self._flipped = np.flip(weights)
        self._real = real
        self._witnesses = [
            slice(1 if length > 1 and len(self._axes) > 1 else None) for length in weights.shape
        ]
        # A GPU's is quick to make anew, and as large as its block.
        self._on_host = lru_cache(maxsize=4)(self._host_spectrum)

    def correlate(self, tile: Block, has_halo: bool = True) -> Block:
        """Return the correlation, with each NaN kept to the kernel's reach."""
        xp = array_module(tile)
        product = partial(self._product, has_halo=has_halo)
        result = product(tile, "weights")
        # Each result of a transform depends on all of its samples.
        if math.isfinite(result[tuple(self._witnesses)].sum()):
            return result
        return correlate_around_not_finite(
            tile,
            partial(product, kind="weights"),
            partial(product, kind="signs"),
            lambda mask: xp.rint(product(mask.astype(self._real), "reach")),
        )

    def _kernel(self, kind: str) -> Any:
        signs = np.sign(self._flipped)
        values = {"weights": self._flipped, "signs": signs, "reach": abs(signs)}[kind]
        return (values if len(self._axes) > 1 else values.ravel()).astype(self._real)

    def _host_spectrum(self, kind: str, sizes: Shape) -> Any:
        return rfftn(self._kernel(kind), sizes, self._axes if len(self._axes) > 1 else (-1,))

    def _product(self, tile: Block, kind: str, has_halo: bool) -> Block:
        xp = array_module(tile)
        halos = [length - 1 for length in self._flipped.shape]

        def circular(values: Block, sizes: Shape, axes: Shape) -> Block:
            spectrum = rfftn(values, sizes, axes)
            spectrum *= (
                rfftn(xp.asarray(self._kernel(kind)), sizes, axes)
                if on_gpu(tile)
                else self._on_host(kind, sizes)
            )
            return irfftn(spectrum, sizes, axes)

        if not has_halo:  # the transform's own zeros stand for it
            sizes = tuple(_fast_length(tile.shape[a] + halos[a] // 2 + 1) for a in self._axes)
            inner = (
                slice(halo // 2, halo // 2 + n) for halo, n in zip(halos, tile.shape, strict=True)
            )
            return circular(tile, sizes, self._axes)[tuple(inner)]
        if len(self._axes) > 1:
            result = circular(
                tile, tuple(_fast_length(tile.shape[a]) for a in self._axes), self._axes
            )
            return result[tuple(map(slice, halos, tile.shape))]
        (axis,) = self._axes
        halo = max(halos)
        # A long line is cut into segments that overlap by the halo.
        size = min(
            _fast_length(tile.shape[axis]), max(1 << (6 * halo).bit_length(), _SHORTEST_SEGMENT)
        )
        outputs = tile.shape[axis] - halo
        lines = xp.moveaxis(tile, axis, -1)
        padded = xp.zeros(
            (*lines.shape[:-1], ceil_div(outputs, size - halo) * (size - halo) + halo), tile.dtype
        )
        padded[..., : lines.shape[-1]] = lines
        result = circular(as_frames(padded, tile.ndim - 1, size, size - halo), (size,), (-1,))
        return xp.moveaxis(
            result[..., halo:].reshape(*lines.shape[:-1], -1)[..., :outputs], -1, axis
        )


@lru_cache(maxsize=64)
def _fast_length(least: int) -> int:
    odd_parts: Iterable[int] = (
        3**a * 5**b * 7**c for a in range(4) for b in range(3) for c in range(2)
    )
    return min(odd << max((ceil_div(least, odd) - 1).bit_length(), 1) for odd in odd_parts)

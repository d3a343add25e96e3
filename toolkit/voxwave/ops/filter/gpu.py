"""The launches of direct.cu and segments.cu for one kernel."""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.choices import MODES
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape, ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.cuda.runtime import load_cupy
from voxwave.ops.shared.expressions.gpu import Compiled
from voxwave.ops.shared.expressions.terms import Term
from voxwave.ops.shared.fourier.transform import roots_of_unity

_THREADS = 256
_SEGMENT = 4096


@cache
def direct_kernel(real: DType, dimensions: int, taps: int) -> Kernel:
    return Kernel.of(
        __file__, "direct", REAL=c_type(real), DIMENSIONS=dimensions, TAPS=taps, THREADS=_THREADS
    )


@cache
def segments_kernel(source: DType, is_strided: bool) -> Kernel:
    return Kernel.of(
        __file__,
        "segments",
        INPUT=c_type(source),
        REAL="float",
        SIZE=_SEGMENT,
        STRIDED=int(is_strided),
    )


def copy(source: Block, out: Block) -> None:
    """Copy into ``out``. CuPy takes twice as long over a source with strides."""
    Compiled(Term("array", out.dtype, (), 0)).evaluate(
        [source.astype(out.dtype, copy=False)], out, False
    )


class Kernels:
    def __init__(self, weights: Any, real: DType) -> None:
        """``weights`` has all the axes of a block."""
        self._weights = weights
        self._real = real
        self.takes_lines = (
            real == np.float32 and max(weights.shape) == weights.size <= _SEGMENT * 3 // 4
        )
        self._tables = lru_cache(maxsize=4)(self._uploaded)

    def directly(self, tile: Block, out: Block) -> None:
        """Sum the taps into ``out``. ``tile`` includes its halo."""
        places = np.argwhere(self._weights)
        strides = np.array(tile.strides) // tile.itemsize
        room = max(ceil_div(len(places), 16) * 16, 16)
        offsets = np.zeros(room, np.int64)
        values = np.zeros(room, self._real)
        offsets[: len(places)] = places @ strides
        values[: len(places)] = self._weights[self._weights != 0]
        layout = by_value(np.array(out.shape, np.int64), strides.astype(np.int64), offsets, values)
        arguments = (layout, np.int32(len(places)), np.int64(out.size))
        Launch(
            direct_kernel(self._real, out.ndim, room),
            ceil_div(out.size, _THREADS),
            (_THREADS,),
            0,
            arguments,
        )(out.device.id, tile, out)

    def along_lines(self, block: Block, starts: Shape, mode: str, cval: float, out: Block) -> None:
        taps = self._weights.size
        axis = int(np.argmax(self._weights.shape))
        inner = math.prod(block.shape[axis + 1 :])
        outputs = out.shape[axis]
        pairs = ceil_div(outputs, 2 * (_SEGMENT - taps + 1))
        sizes = (block.shape[axis], inner, outputs, starts[axis] - taps // 2, pairs)
        arguments = (
            *map(np.int64, sizes),
            *map(np.int32, (taps, MODES.index(mode))),
            np.float32(cval),
        )
        launch = Launch(
            segments_kernel(block.dtype, inner > 1),
            out.size // outputs * pairs,
            (_SEGMENT // 16,),
            0,
            arguments,
        )
        launch(out.device.id, block, out, *self._tables(out.device.id))

    def _uploaded(self, device: int) -> list[Block]:
        taps = self._weights.ravel()
        spectrum = np.fft.fft(taps, _SEGMENT).conj() / _SEGMENT
        tables = (
            roots_of_unity(np.arange(_SEGMENT), _SEGMENT).astype("c8"),
            spectrum.astype("c8"),
            taps.astype("f4"),
        )
        return [load_cupy().asarray(one, blocking=True) for one in tables]

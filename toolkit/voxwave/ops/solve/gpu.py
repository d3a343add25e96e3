"""Vector work on the GPU: one kernel for any sum of vectors, and one for conjugate gradients."""

import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.cuda.pinned import fetch
from voxwave.cuda.runtime import describe_gpu, load_cupy
from voxwave.ops.solve.space import MOST_COLUMNS, Scalars, Space

_THREADS = 256
#: As many as its registers hold at once.
BLOCKS_A_MULTIPROCESSOR = 2
# What a block takes in one turn, for the usual types.
_BLOCK_VALUES = 4 * _THREADS
#: The most rounds of conjugate gradients that are queued before the host looks.
MOST_QUEUED = 64
#: Every block adds up the product's terms for itself, unless there are more than this.
MOST_PRODUCT_TERMS = 4096
_CURVE, _STEP, _TURN = map(np.int32, range(3))


class GpuSpace(Space):
    device: int

    def __init__(self, width: int, dtype: DType, device: int) -> None:
        super().__init__(width, dtype)
        self.xp = load_cupy()
        self.device = device
        self._most_blocks = BLOCKS_A_MULTIPROCESSOR * describe_gpu(device).multiprocessors
        self._terms = self.xp.empty(2 * self._most_blocks * width * 8, np.uint8)
        self._launches: dict[int, Launch] = {}

    def launch(self, name: str, length: int, *arguments: Any) -> Launch:
        """Return a launch over vectors of this length."""
        blocks = min(ceil_div(length * self.width, _BLOCK_VALUES), self._most_blocks)
        return Launch(kernel(name, self.dtype), blocks, (_THREADS,), 0, arguments)

    def _combine(
        self,
        out: Block | None,
        terms: Any,
        weights: Block | None,
        partner: Block | None,
        sums: bool,
    ) -> Scalars:
        factors = np.zeros((3, MOST_COLUMNS), self.dtype)
        vectors: list[Any] = [None] * 3
        for number, (factor, one) in enumerate(terms):
            factors[number, : self.width] = factor
            vectors[number] = one
        length = len(vectors[0])
        if length not in self._launches:
            sizes = np.int64(length), np.int32(self.width)
            self._launches[length] = self.launch("combine", length, *sizes)
        launch = self._launches[length]
        left = self._terms if sums else None
        launch(self.device, out, *vectors, weights, partner, left, by_value(factors))
        if not sums:
            return None
        fetched = fetch(self._terms[: 2 * launch.blocks * self.width * 8]).view(np.float64)
        real, imaginary = fetched.reshape(2, -1, self.width).sum(axis=1)
        return real + 1j * imaginary if self.dtype.kind == "c" else real


class Gradients:
    """Rounds of conjugate gradients that never wait for the host. See gradients.cu."""

    def __init__(
        self,
        space: GpuSpace,
        multiplier: Any,
        vectors: tuple[Block, Block, Block, Block],
        weights: Block | None,
        rho: Scalars,
        goal: Scalars,
        is_active: Any,
    ) -> None:
        """``vectors`` are x, r, p and q. A column stops once ‖r‖ is at most its ``goal``."""
        cupy = space.xp
        width = space.width
        _, _, p, q = vectors
        self._device = space.device
        self._width = width
        self._done = 0
        self._launch = space.launch("gradients", len(p))
        blocks = self._launch.blocks
        fused = multiplier.with_dots(p, q) if width == 1 else None
        plain = partial(multiplier.multiply, p, width, 1.0, 0.0, None, q)
        self._multiply: Callable[[], None] = fused[0] if fused else plain
        dots: Any = fused[1] if fused else None
        is_summed_at_once = dots is not None and len(dots) <= MOST_PRODUCT_TERMS
        self._phases = (_STEP, _TURN) if is_summed_at_once else (_CURVE, _STEP, _TURN)
        curvatures = dots if is_summed_at_once else cupy.empty(2 * blocks * width, np.float64)
        states = np.zeros((2, width, 5))
        states[0, :, 0] = rho
        states[0, :, 2] = np.square(goal)
        states[0, :, 4] = is_active
        self._history = cupy.empty(MOST_QUEUED * width * 8, np.uint8)
        squares = cupy.empty(2 * blocks * width, np.float64)
        #: The kernels have only their addresses.
        self._arrays = (
            *vectors,
            weights,
            dots,
            curvatures,
            squares,
            cupy.asarray(states),
            self._history,
        )
        addresses = (0 if one is None else one.data.ptr for one in self._arrays)
        product_terms = 0 if dots is None else len(dots)
        counts = (len(p), product_terms, product_terms if is_summed_at_once else blocks, width)
        self._packed = by_value(struct.pack("14Q", *addresses, *counts))

    def run(self, rounds: int) -> Any:
        """Return ‖r‖ after each round and for each column; NaN where the method broke down."""
        for _ in range(rounds):
            self._multiply()
            for phase in self._phases:
                self._launch(self._device, self._packed, phase)
        history = fetch(self._history).view(np.float64).reshape(MOST_QUEUED, self._width)
        squares = history[np.arange(self._done, self._done + rounds) % MOST_QUEUED]
        self._done += rounds
        return np.sqrt(squares)


@cache
def kernel(name: str, dtype: DType) -> Kernel:
    return Kernel.of(
        __file__,
        name,
        REAL="float" if dtype.char in "fF" else "double",
        COMPLEX_RESULT=int(dtype.kind == "c"),
        THREADS=_THREADS,
        MOST_COLUMNS=MOST_COLUMNS,
        HISTORY=MOST_QUEUED,
    )

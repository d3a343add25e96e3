"""calc on the GPU: one launch of calc.cu, whose source depends on no number and no name."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.counter import NO_COUNTER, Counter, zeroed_counter
from voxwave.cuda.elements import c_type, merged_axes
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.ops.shared.expressions.terms import Term

_THREADS = 256


class Compiled:
    """A term as a C++ expression, and the numbers that it refers to."""

    def __init__(self, term: Term) -> None:
        #: Each starts on a multiple of its size.
        self._numbers = bytearray()
        self._dtype = term.dtype
        self._source = self._spelled(term)
        self._numbers += bytes(16 - len(self._numbers) % 16)

    def evaluate(self, arrays: Sequence[Block], out: Block, counts: bool) -> int:
        """Fill ``out``, and return how many finite values became NaN or Inf."""
        counter = zeroed_counter(out.device.id) if counts else None
        starts = [one.data.ptr for one in (*arrays, out)]
        self.launch(arrays, out, starts, counter)(out.device.id, *arrays, out)
        return counter.read() if counter else 0

    def launch(
        self,
        arrays: Sequence[Block],
        out: Block,
        starts: Sequence[int],
        counter: Counter | None = None,
    ) -> Launch:
        """Return the launch for arrays that are laid out like these, at these addresses."""
        axes = merged_axes(out.shape, *arrays)
        width = _width(axes, [*arrays, out], starts)
        rows = 4 if width * max(one.itemsize for one in (*arrays, out)) > 8 else 8
        packs = out.size // width
        threads = (
            packs // axes[-1][0] * ceil_div(axes[-1][0], rows)
            if len(axes) > 1
            else ceil_div(packs, rows * _THREADS) * _THREADS
        )
        kinds = tuple(
            (one.dtype, axes[0][n] != 0, axes[-1][n] != 0) for n, one in enumerate(arrays, 1)
        )
        table = np.array(axes, np.int64)
        table[0, 0] //= width
        table[0, 1:] *= width
        arguments = (
            by_value(table),
            by_value(np.frombuffer(self._numbers, np.uint8)),
            counter.addresses if counter else NO_COUNTER,
        )
        chosen = self.kernel(kinds, len(axes), width, rows, packs >= 2**31)
        return Launch(chosen, ceil_div(threads, _THREADS), (_THREADS,), 0, arguments)

    def kernel(
        self,
        kinds: tuple[tuple[DType, bool, bool], ...],
        dimensions: int,
        width: int,
        rows: int,
        is_huge: bool,
    ) -> Kernel:
        """Return the kernel for these kinds of arrays.

        A kind is the array's type, and whether it changes along the last and the first axis.
        """
        listed = (
            f"F({n}, {_c_type(dtype)}, {int(last)}, {int(first)})"
            for n, (dtype, last, first) in enumerate(kinds)
        )
        return _kernel(
            EXPRESSION=self._source,
            RESULT=_c_type(self._dtype),
            ARRAYS=len(kinds),
            NUMBER_BYTES=len(self._numbers),
            DIMENSIONS=dimensions,
            WIDTH=width,
            ROWS=rows,
            THREADS=_THREADS,
            INDEX="Unsigned" if is_huge else "unsigned",
            **{"EACH_ARRAY(F)": " ".join(listed)},
        )

    def _spelled(self, term: Term) -> str:
        if term.function == "array":
            return f"value{term.value}"
        if term.function == "number":
            return self._number(term.value)
        arguments = [self._spelled(one) for one in term.arguments]
        if term.function == "relate":
            return f"holds({', '.join(arguments)}, {self._number(np.int32(term.value))})"
        is_cast = term.function == "cast"
        name = f"static_cast<{_c_type(term.dtype)}>" if is_cast else f"f_{term.function}"
        return f"{name}({', '.join(arguments)})"

    def _number(self, value: np.generic) -> str:
        self._numbers += bytes(-len(self._numbers) % value.itemsize) + value.tobytes()
        return f"NUMBER({_c_type(value.dtype)}, {len(self._numbers) - value.itemsize})"


@lru_cache(maxsize=256)
def _kernel(**macros: str | int) -> Kernel:
    return Kernel.of(__file__, "calc", **macros)


def _c_type(dtype: DType) -> str:
    return f"Complex{8 * dtype.itemsize}" if dtype.kind == "c" else c_type(dtype)


def _width(axes: list[tuple[int, ...]], blocks: Sequence[Block], starts: Sequence[int]) -> int:
    """Return how many neighbours along the last axis one instruction loads.

    The last of the blocks is the result.
    """
    length, *steps = axes[0]
    if any(step not in (0, 1) for step in steps):
        return 1
    moving = [n for n, step in enumerate(steps) if step]
    offsets = (axis[1 + n] for axis in axes[1:] for n in moving)
    sizes = {n: blocks[n].itemsize for n in (*moving, -1)}
    firsts = (starts[n] // size for n, size in sizes.items())
    return math.gcd(16 // max(sizes.values()), length, *offsets, *firsts)

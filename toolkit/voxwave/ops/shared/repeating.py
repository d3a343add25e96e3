"""A call on the GPU that is like an earlier one, and so needs none of its decisions made again.

They take longer than a kernel on a small image, and on a large one the GPU waits for them.
"""

from collections.abc import Callable
from typing import Any

from voxwave.core.blocks import Block
from voxwave.core.description import Description
from voxwave.cuda.runtime import load_cupy
from voxwave.data.sparse import SparseMatrix

_ALIGNMENT = 16


class Repeat:
    def __init__(self, output: Description, device: int, fill: Callable[..., Block | None]) -> None:
        """``fill`` takes the input, the place for the result if one is given, and the operands."""
        cupy = load_cupy()
        self._shape = output.shape
        self._dtype = output.dtype
        self._device = device
        self._fill = fill
        self._kind = cupy.ndarray
        self._current = cupy.cuda.runtime.getDevice

    def __call__(self, x: Any, out: Any, *operands: Any) -> Block | None:
        """Return the result, or None unless all arrays are plain, on this GPU, and not ``out``.

        ``x`` and the operands must have the earlier shapes and types.
        """
        if self._current() != self._device:
            return None
        if out is not None and not (
            self._is_plain(out) and out.shape == self._shape and out.dtype == self._dtype
        ):
            return None
        for one in (x, *operands):
            if one is None or type(one) is SparseMatrix:  # which moves itself to the device
                continue
            if not self._is_plain(one):
                return None
            if out is not None and -one.nbytes < one.data.ptr - out.data.ptr < out.nbytes:
                return None
        return self._fill(x, out, *operands)

    def _is_plain(self, array: Any) -> bool:
        if type(array) is not self._kind:
            return False
        memory = array.data
        is_aligned = not memory.ptr % _ALIGNMENT
        return bool(is_aligned and memory.device_id == self._device and array.flags.c_contiguous)

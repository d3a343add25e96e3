"""A call on the GPU that is like an earlier one, and so needs none of its decisions made again.

They take longer than a kernel on a small image, and on a large one the GPU waits for them.
"""

from collections.abc import Callable
from typing import Any

from voxwave.core.blocks import Block
from voxwave.core.description import Description
from voxwave.cuda.runtime import load_cupy

_ALIGNMENT = 16


class Repeat:
    def __init__(
        self, output: Description, device: int, fill: Callable[[Block, Block | None], Block]
    ) -> None:
        """``fill`` takes the input and the place for the result, if one is given."""
        cupy = load_cupy()
        self._shape, self._dtype, self._device, self._fill = (
            output.shape,
            output.dtype,
            device,
            fill,
        )
        self._kind, self._current = cupy.ndarray, cupy.cuda.runtime.getDevice

    def __call__(self, x: Any, out: Any) -> Block | None:
        """The result; or None, unless both arrays are plain, apart, and on the current GPU.

        ``x`` must have the earlier shape and type.
        """
        if not self._is_plain(x) or self._current() != self._device:
            return None
        if out is not None:
            if not self._is_plain(out) or out.shape != self._shape or out.dtype != self._dtype:
                return None
            if -x.nbytes < x.data.ptr - out.data.ptr < out.nbytes:
                return None
        return self._fill(x, out)

    def _is_plain(self, array: Any) -> bool:
        if type(array) is not self._kind:
            return False
        memory = array.data
        is_aligned = not memory.ptr % _ALIGNMENT
        return bool(is_aligned and memory.device_id == self._device and array.flags.c_contiguous)

"""Arrays that may be NumPy's or CuPy's, told apart without importing CuPy."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from voxwave.core.dtypes import result_type
from voxwave.core.errors import DeviceError, ShapeError

#: A NumPy or CuPy array. CuPy ships no types, so this cannot be a union.
Block = Any
# DLPack's device types for CUDA memory and for managed memory.
_DLPACK_CUDA = (2, 13)


def on_gpu(array: object) -> bool:
    # Another thread may be half-way through importing CuPy.
    cupy_array = getattr(sys.modules.get("cupy"), "ndarray", None)
    return cupy_array is not None and isinstance(array, cupy_array)


def array_module(block: Block) -> Any:
    """Return ``numpy`` or ``cupy``, whichever holds the block."""
    return sys.modules["cupy"] if on_gpu(block) else np


def to_host(block: Block) -> Any:
    return block.get() if on_gpu(block) else block


def is_foreign_cuda(x: Any) -> bool:
    return hasattr(x, "__dlpack_device__") and x.__dlpack_device__()[0] in _DLPACK_CUDA


def as_block(x: Any) -> Block:
    """Return a NumPy or CuPy array, which shares the argument's memory where it can."""
    if type(x) is np.ndarray or on_gpu(x):
        return x
    if is_foreign_cuda(x):
        try:
            import cupy
        except ImportError as error:
            raise DeviceError(
                "a CUDA array needs CuPy; voxwave doctor says how to get it"
            ) from error
        return cupy.from_dlpack(x)
    if np.ma.isMaskedArray(x):  # masked samples are missing ones, not whatever lies beneath
        return np.ma.filled(x.astype(result_type(x.dtype)), np.nan)
    try:
        return np.asarray(x)
    except ValueError as error:
        raise ShapeError(f"the input is not a rectangular array: {error}") from None


def common_gpu(operands: Iterable[Any]) -> Any:
    """Return the CuPy device of those operands that are on a GPU, or None if none is."""
    device = None
    for operand in operands:
        if operand is None:
            continue
        if (is_cupy := on_gpu(operand)) or is_foreign_cuda(operand):
            here = (operand if is_cupy else as_block(operand)).device
            if device is not None and here.id != device.id:
                raise DeviceError(
                    f"the operands are on GPUs {device.id} and {here.id}; move them to one"
                )
            device = here
    return device

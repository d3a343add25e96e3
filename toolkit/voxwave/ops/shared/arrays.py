"""The arrays that library functions are given: what they are, and on which device."""

from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, as_block, is_foreign_cuda, on_gpu, to_host
from voxwave.core.description import Description
from voxwave.core.errors import DTypeError, ParameterError, ShapeError
from voxwave.cuda.runtime import load_cupy


def as_exact_block(given: Any) -> Block:
    """Return a block, without rounding the large integers of a list that holds floats too."""
    block = as_block(given)
    is_rounded_list = isinstance(given, list | tuple) and block.dtype == np.float64
    if is_rounded_list and (np.isfinite(block) & (abs(block) >= 2**53)).any():
        wide = np.array(given, np.longdouble)
        return block if np.array_equal(wide, block, equal_nan=True) else wide
    return block


def as_output(out: Any, expected: Description) -> Block:
    if isinstance(out, np.ndarray):
        block = np.asarray(out)
    elif on_gpu(out):
        block = out
    elif is_foreign_cuda(out):
        block = as_block(out)
    else:
        raise ParameterError(f"out must be a NumPy or CUDA array, not {type(out).__name__}")
    if block.shape != expected.shape:
        raise ShapeError(f"out has shape {block.shape}, but the result has {expected.shape}")
    if block.dtype != expected.dtype and block.dtype.newbyteorder("=") != expected.dtype:
        raise DTypeError(
            f"out is {block.dtype}, but the result is {expected.dtype}; "
            f"pass dtype='{block.dtype}' to convert it"
        )
    if isinstance(block, np.ndarray) and not block.flags.writeable:
        raise ParameterError("out is read-only")
    return block


def overlap(block: Block, plain: Block) -> bool:
    """Whether two blocks on one device share memory. One that is not plain is copied anyway."""
    if isinstance(block, np.ndarray):
        return bool(np.may_share_memory(block, plain))
    a = block.data.ptr
    b = plain.data.ptr
    return bool(a < b + plain.nbytes and b < a + block.nbytes)


def is_plain(block: Block) -> bool:
    """Whether kernels can address the block: C order, native byte order, and aligned."""
    flags = block.flags
    aligned = (
        flags.aligned if isinstance(block, np.ndarray) else not block.data.ptr % block.itemsize
    )
    return bool(aligned and flags.c_contiguous and block.dtype.isnative)


def as_plain(block: Block, gpu: bool) -> Block:
    """Return the block in a form that kernels can address, on the GPU or else on the host."""
    if on_gpu(block) == gpu and is_plain(block):
        return block
    block = block if gpu else to_host(block)
    if on_gpu(block) and block.data.ptr % block.itemsize:
        # No kernel may load a misaligned element, so it is copied as bytes.
        block = block[..., None].view(np.uint8).copy().view(block.dtype)[..., 0]
    if not is_plain(block):
        block = array_module(block).array(block, dtype=block.dtype.newbyteorder("="), order="C")
    return load_cupy().asarray(block) if gpu and not on_gpu(block) else block

"""The public compare function."""

from numbers import Number
from typing import Any

import numpy as np

from voxwave.data.array import Array
from voxwave.ops.compare.step import Compare
from voxwave.ops.shared.arrays import as_exact_block
from voxwave.ops.shared.calling import Argument, argument, call

# The usual types come first, since asking the abstract class is slow.
_NUMBERS = (float, int, np.bool_, Number)


def compare(
    a: Any,
    relation: str,
    b: Any,
    *,
    broadcast: str = "numpy",
    chars: bool = False,
    dtype: Any = None,
    layout: str | None = None,
    spacing: Any = None,
    out: Any = None,
) -> Any:
    """Compare by exact value, whatever the two types. NaN satisfies only "ne".

    Args:
        a: A number, a string, a NumPy array, a CUDA array, an ``Array`` or a ``Table``.
        relation: le, lt, ge, gt, eq or ne.
        b: Like ``a``. Strings are compared by code point, and only with strings.
        broadcast: numpy aligns the last axes of the two shapes, and matlab the first.
        chars: Take each string as the codes of its characters, along one more axis.
        dtype: A type for the result, other than bool.
        layout: Labels for the axes of ``a``, such as "TZCYX".
        spacing: Distances between its samples, such as ``{"z": "0.5um"}``.
        out: An array of the result's shape and type to write into.
    """
    if not isinstance(a, Array):
        a = _as_array(a, chars)
    operands = []
    if not isinstance(b, _NUMBERS) or isinstance(b, np.timedelta64):
        block = _as_array(b.data if isinstance(b, Array) else b, chars)
        b = Argument(1, b._describe(block)) if isinstance(b, Array) else argument(1, block)[0]
        operands = [block]
    conditions = ((relation, b),)
    return call(Compare, a, locals(), operands)


def _as_array(given: Any, chars: bool) -> Any:
    block = as_exact_block(given)
    if block.dtype.kind in "OT" and all(isinstance(item, str) for item in block.flat):
        block = np.array(block.tolist(), str).reshape(block.shape)
    if chars and block.dtype.kind in "US":
        length = int(np.strings.str_len(block).max(initial=0))
        # NumPy has no type for the empty string.
        return block.astype((block.dtype.type, length)) if length else np.empty((*block.shape, 0))
    return block

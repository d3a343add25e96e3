"""What NumPy's ufuncs and indices make of arrays with descriptions, on either device."""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, common_gpu, on_gpu
from voxwave.core.broadcasting import aligned, broadcast, with_type
from voxwave.core.cutting import cut_description
from voxwave.core.description import Description
from voxwave.core.errors import VoxwaveWarning


def apply_ufunc(
    ufunc: np.ufunc, operands: Sequence[tuple[Block, Description | None]], options: dict[str, Any]
) -> list[tuple[Block, Description]]:
    """A number has no description. The first array with labels gives the metadata."""
    arrays = [(number, one) for number, (_, one) in enumerate(operands) if one]
    arrays.sort(key=lambda pair: not pair[1].axes.strip("Q"))
    joined = broadcast([(f"operand {number + 1}", one) for number, one in arrays])
    for message in joined.doubts.values():
        warnings.warn(message, VoxwaveWarning, stacklevel=4)
    values = [block for block, _ in operands]
    xp = array_module(next(filter(on_gpu, values), None))
    with common_gpu(values) or nullcontext():
        for (number, _), places in zip(arrays, joined.places, strict=True):
            values[number] = aligned(xp.asarray(values[number]), places, len(joined.result.shape))
        results = (ufunc if xp is np else getattr(xp, ufunc.__name__))(*values, **options)
    blocks = map(xp.asarray, results if isinstance(results, tuple) else [results])
    return [
        (block, with_type(replace(joined.result, shape=block.shape), block.dtype))
        for block in blocks
    ]


def indexed(full: Description, key: Any) -> Description | None:
    """None for a key, such as a mask or a list, after which the axes are no longer a grid."""
    parts = list(key) if isinstance(key, tuple) else [key]
    if not all(
        one is None or one is ... or isinstance(one, slice) or _is_index(one) for one in parts
    ):
        return None
    at = parts.index(...) if ... in parts else len(parts)
    named = sum(one is not None and one is not ... for one in parts)
    parts[at : at + 1] = [slice(None)] * (len(full.shape) - named)
    cuts = [
        range(length)[one]
        for length, one in zip(full.shape, (one for one in parts if one is not None), strict=True)
    ]
    dropped = [axis for axis, cut in enumerate(cuts) if isinstance(cut, int)]
    result = cut_description(
        full, [range(cut, cut + 1) if isinstance(cut, int) else cut for cut in cuts], dropped
    )
    for axis, one in enumerate(one for one in parts if not _is_index(one)):
        if one is None:
            result = replace(
                result,
                shape=(*result.shape[:axis], 1, *result.shape[axis:]),
                axes=f"{result.axes[:axis]}Q{result.axes[axis:]}",
                spacing=(*result.spacing[:axis], None, *result.spacing[axis:]),
                metadata=replace(result.metadata, table=None, placement=None),
            )
    return result


def _is_index(key: Any) -> bool:
    return isinstance(key, int | np.integer) and not isinstance(key, bool)

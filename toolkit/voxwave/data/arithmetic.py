"""What NumPy's ufuncs and indices make of arrays with descriptions, on either device."""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, common_gpu, on_gpu
from voxwave.core.broadcasting import aligned, broadcast, order_for, with_type
from voxwave.core.coordinates import Axis
from voxwave.core.cutting import cut_description
from voxwave.core.description import Description
from voxwave.core.errors import VoxwaveWarning
from voxwave.core.metadata import Kind
from voxwave.core.pairing import reordered, taken
from voxwave.core.step import Pairing


def apply_ufunc(
    ufunc: np.ufunc, operands: Sequence[tuple[Block, Description | None]], options: dict[str, Any]
) -> list[tuple[Block, Description]]:
    """A number has no description. The first array with labels gives the metadata."""
    arrays = [(number, one) for number, (_, one) in enumerate(operands) if one]
    arrays.sort(key=lambda pair: not pair[1].axes.strip("Q"))
    values = [block for block, _ in operands]
    for place, (number, one) in enumerate(arrays[1:], 1):
        if order := order_for(arrays[0][1], one, Pairing.ALL):
            values[number] = taken(values[number], order)
            arrays[place] = number, reordered(one, order)
    joined = broadcast([(f"operand {number + 1}", one) for number, one in arrays])
    for message in joined.warnings.values():
        warnings.warn(message, VoxwaveWarning, stacklevel=4)
    xp = array_module(next(filter(on_gpu, values), None))
    with common_gpu(values) or nullcontext():
        for (number, _), places in zip(arrays, joined.places, strict=True):
            values[number] = aligned(xp.asarray(values[number]), places, len(joined.result.shape))
        results = (ufunc if xp is np else getattr(xp, ufunc.__name__))(*values, **options)
    blocks = map(xp.asarray, results if isinstance(results, tuple) else [results])
    return [(block, _computed(joined.result, block)) for block in blocks]


def _computed(frame: Description, block: Block) -> Description:
    metadata = replace(frame.metadata.in_other_units(), widened_from=None)
    if metadata.kind is not Kind.SPECTRUM or block.dtype.kind == "b":
        metadata = replace(
            metadata, kind=Kind.MASK if block.dtype.kind == "b" else Kind.MEASUREMENT, spectrum=None
        )
    return with_type(replace(frame, shape=block.shape, metadata=metadata), block.dtype)


def indexed(full: Description, key: Any) -> Description | None:
    """Describe what a key selects, or return None if its axes are no grid, as for a mask."""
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
            count = len(result.shape)
            made = result.metadata.spectrum
            made = made and made.moved([a + (a >= axis) for a in range(count)], count + 1)
            result = replace(
                result,
                shape=(*result.shape[:axis], 1, *result.shape[axis:]),
                dimensions=(*result.dimensions[:axis], Axis(), *result.dimensions[axis:]),
                metadata=replace(result.metadata, table=None, spectrum=made),
            )
    return result


def _is_index(key: Any) -> bool:
    return isinstance(key, int | np.integer) and not isinstance(key, bool)

"""Missing samples, as every operation meets them: NaN rather than a marker, and counted."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, result_type
from voxwave.core.regions import Box, index_of, size_of, slabs, whole
from voxwave.core.step import NOT_FINITE, SPOILED, BoundStep, Counts, Tally
from voxwave.system.parallel import in_parallel


def has_marker(source: Description) -> bool:
    """Whether a number stands for missing samples, as after ``--dtype same`` within a chain."""
    return source.metadata.nodata is not None and not math.isnan(source.metadata.nodata)


def marker_to_nan(block: Block, source: Description) -> Block:
    if not has_marker(source):
        return block
    floats = block.astype(result_type(block.dtype))
    marker = block.dtype.type(source.metadata.nodata)
    missing = block == marker
    # The end of float32's range is written with few digits, which the pixels need not share.
    edge = np.finfo(np.float32).max * np.float32(1 - 1e-5)
    if block.dtype == np.float32 and edge <= abs(marker) < np.inf:
        missing = array_module(block).isfinite(block) & (block * np.sign(marker) >= edge)
    array_module(block).copyto(floats, floats.dtype.type(np.nan), where=missing)
    return floats


class MarkerToNan(BoundStep):
    """It goes in front of any step whose input has a marker."""

    picture = None
    keeps_units = True

    def __init__(self, source: Description) -> None:
        self._source = source
        metadata = replace(source.metadata, nodata=math.nan)
        self.output = replace(source, dtype=result_type(source.dtype), metadata=metadata)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 7 * size_of(region)

    def cost(self) -> float:
        return 1.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        return marker_to_nan(blocks[0], self._source)


def has_gaps_in_integers(source: Description) -> bool:
    """Whether the values are integers of which some may be missing, by a marker or as NaN."""
    if source.dtype.kind == "f":
        return source.metadata.widened_from is not None
    return source.dtype.kind in "iu" and has_marker(source)


class MissingToBackground(BoundStep):
    """It goes in front of a step that takes objects, which would see floats as one mask."""

    picture = None
    keeps_units = True

    def __init__(self, source: Description) -> None:
        self._source = source
        dtype = source.metadata.widened_from if source.dtype.kind == "f" else source.dtype
        assert dtype is not None
        metadata = replace(source.metadata, nodata=None, stored_nodata=None)
        self.output = replace(source, dtype=dtype, metadata=metadata)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 9 * size_of(region)

    def cost(self) -> float:
        return 1.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        xp = array_module(block)
        if block.dtype.kind == "f":
            is_missing = xp.isnan(block)
        else:
            is_missing = block == block.dtype.type(self._source.metadata.nodata)
        cleared = xp.where(is_missing, block.dtype.type(0), block)
        return cleared.astype(self.output.dtype, copy=False)


def overflow_warning(counts: Counts, dtype: DType) -> dict[str, str]:
    """Return the warning of a step whose ``may_be_spoiled`` looks at the result."""
    if not counts[SPOILED] or counts[NOT_FINITE]:
        return {}
    return {
        "overflow": f"sums went beyond the range of {dtype}, and became Inf or NaN; "
        "give --precision float64, or --missing if such values mark gaps"
    }


def count_not_finite(values: Block) -> int:
    if on_gpu(values) or values.ndim == 0:
        xp = array_module(values)
        return int(values.size - xp.count_nonzero(xp.isfinite(values)))

    def count_finite(box: Box) -> int:
        return int(np.count_nonzero(np.isfinite(values[index_of(box)])))

    return int(values.size - sum(in_parallel(count_finite, slabs(whole(values.shape), 2**19))))


def is_moderate(values: Block) -> bool:
    """Whether floats on the host are finite, and so small that their squares are too."""

    def holds(box: Box) -> bool:
        part = values[index_of(box)]
        axes = range(values.ndim)
        with np.errstate(all="ignore"):
            return math.isfinite(np.einsum(part, axes, part, axes, []))

    return all(in_parallel(holds, slabs(whole(values.shape), 2**19)))

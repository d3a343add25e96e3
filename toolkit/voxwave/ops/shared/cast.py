"""``--dtype``: one conversion at the end, which rounds and clips and never wraps around."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.description import Description
from voxwave.core.dtypes import (
    DType,
    holds,
    integer_range,
    parse_dtype,
    require_numbers,
    to_full_scale,
)
from voxwave.core.errors import DTypeError
from voxwave.core.regions import Box, ceil_div, index_of, intersect, size_of, slabs
from voxwave.core.step import BoundStep, Counts, Findings, Step, Tally, add_findings
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

# On the CPU, so many samples and their temporaries stay in the cache.
_TILE = 2**18
_THREADS = 256
_EACH = 8
# Topics that only tell whether there were any such values.
_LARGE = "beyond 1"
_FRACTIONS = "fractions"


def cast_steps(dtype: Any) -> list[Step]:
    """Return the step for a type's name or "same", and no step for None."""
    if dtype is None:
        return []
    return [Cast(dtype if str(dtype) == "same" else parse_dtype(dtype).name)]


@dataclass(frozen=True)
class Cast(Step):
    #: A type's name, or "same" for the type that the input was stored in.
    dtype: str
    takes_markers = True

    def bind(self, source: Description, *others: Description) -> "BoundCast":
        target = source.metadata.stored_dtype if self.dtype == "same" else np.dtype(self.dtype)
        assert target is not None
        require_numbers(source.dtype)
        if source.dtype.kind == "c" and target.kind != "c":
            raise DTypeError(f"{target} would drop the imaginary part; choose a complex type")
        metadata = replace(source.metadata, nodata=_nodata_marker(source, target))
        if target.kind == "b":  # a mask is no measurement
            metadata = metadata.in_other_units()
        if metadata.encoding and self.dtype == "same":
            metadata = replace(metadata, encoding=metadata.stored_encoding)
        elif metadata.encoding:
            floats = "f64" if target.itemsize > 4 else "f32"
            metadata = replace(metadata, encoding=floats if target.kind in "fc" else None)
        return BoundCast(source, replace(source, dtype=target, metadata=metadata))


def _nodata_marker(source: Description, target: DType) -> float | None:
    if source.metadata.nodata is None or target.kind == "b":
        return None
    for marker in source.metadata.nodata, source.metadata.stored_nodata, math.nan:
        if marker is not None and holds(target, marker):
            return marker
    low, high = integer_range(target)
    return low or high


@dataclass(frozen=True)
class BoundCast(BoundStep):
    source: Description
    output: Description
    keeps_zeros = True
    keeps_units = True
    picture = None

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        samples = size_of(region) if gpu else min(size_of(region), _TILE * cores())
        return samples * (2 * max(self.source.dtype.itemsize, 4) + 4)

    def cost(self) -> float:
        return 0.0 if self.source.dtype == self.output.dtype else 1.5

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        if block.dtype == self.output.dtype:
            return block
        metadata = self.source.metadata
        is_rounded = block.dtype.char in "fd" and self.output.dtype.kind in "iu"
        is_plain = is_rounded and metadata.nodata is None and not metadata.encoding
        if on_gpu(block) and is_plain and tally.share == region and block.size:
            return _rounded_on_gpu(block, self.output.dtype, tally, out)
        if on_gpu(block) or block.size <= _TILE:
            return self._converted(block, region, tally)
        result = np.empty(block.shape, self.output.dtype) if out is None else out

        def convert(tile: Box) -> Findings:
            own = Tally(intersect(tally.share, tile), Findings())
            index = index_of(tile, region)
            result[index] = self._converted(block[index], tile, own)
            return own.findings

        for findings in in_parallel(convert, slabs(region, _TILE)):
            add_findings([tally.findings], [findings])
        return result

    @property
    def _may_lose_all(self) -> bool:
        """Whether it rounds what was stored as floats, which may be on a scale from -1 to 1."""
        metadata = self.source.metadata
        stored = self.source.metadata.stored_dtype
        is_float = self.source.dtype.kind == "f" and stored is not None and stored.kind == "f"
        return is_float and self.output.dtype.kind in "iu" and not metadata.encoding

    def _converted(self, block: Block, region: Box, tally: Tally) -> Block:
        xp = array_module(block)
        target = self.output.dtype

        def count(topic: str, mask: Block) -> None:
            shared = mask.reshape(block.shape)[index_of(tally.share, region)]
            tally.add(topic, int(xp.count_nonzero(shared)))

        values = block.reshape(-1)
        # Once a larger value has been seen, the rest need not be looked at.
        if self._may_lose_all and not tally.findings.counts[_LARGE]:
            glance = values[:: max(values.size // 64, 1)]
            tally.add(_LARGE, bool((abs(glance) >= 1.5).any() or (abs(values) >= 1.5).any()))
            if not tally.findings.counts[_LARGE]:
                tally.add(_FRACTIONS, bool((abs(values - xp.rint(values)) > 0).any()))
        if self.source.metadata.encoding and target.kind in "iu":
            values = to_full_scale(values, 8 * target.itemsize, target.kind == "u")
        old = self.source.metadata.nodata
        new = self.output.metadata.nodata
        missing = None
        with np.errstate(all="ignore"):
            if old is not None and new is not None:
                missing = xp.isnan(values) if math.isnan(old) else values == block.dtype.type(old)
                values = xp.where(missing, block.dtype.type(0), values)
            if np.can_cast(block.dtype, target):
                result = values.astype(target)
            elif target.kind in "fc":
                result, clipped = _to_float(values, target)
                count("clipped", clipped)
            else:
                if block.dtype.kind == "f":
                    values = xp.rint(values, dtype=np.promote_types(block.dtype, np.float32))
                    low, high = integer_range(target)
                    # As is usual. NaN fails both tests.
                    if (
                        xp is np
                        and missing is None
                        and values.size
                        and max(low, -(2**53))
                        <= float(values.min())
                        <= float(values.max())
                        <= min(high, 2**53)
                    ):
                        return values.astype(target).reshape(block.shape)
                    count("nan", nan := xp.isnan(values))
                    xp.copyto(values, values.dtype.type(0), where=nan)
                result, clipped = _to_integer(values, target)
                count("clipped", clipped)
            if missing is not None:
                count("taken for nodata", (result == target.type(new)) & ~missing)
                xp.copyto(result, target.type(new), where=missing)
        return result.reshape(block.shape)

    def warnings(self, counts: Counts) -> dict[str, str]:
        target = self.output.dtype
        nodata = self.output.metadata.nodata
        effects = {
            "clipped": f"were beyond the range of {target} and were clipped",
            "nan": f"were NaN, which {target} cannot hold, and became 0",
            "taken for nodata": f"became {nodata}, which marks missing data",
        }
        remedy = "float64" if target.kind in "fc" else "float32"
        found = {
            topic: f"{counts[topic]} values {effect}; --dtype {remedy} keeps them"
            for topic, effect in effects.items()
            if counts[topic]
        }
        loses_all = self._may_lose_all and counts[_FRACTIONS] and not counts[_LARGE]
        if loses_all and not self.output.metadata.is_bare:
            found["rounding"] = (
                f"all values round to -1, 0 or 1 in {target}; leave --dtype out, or scale them "
                f"first, as with calc --expr 'x * {integer_range(target)[1]}'"
            )
        return found


def rounding_kernel(source: DType, target: DType) -> Kernel:
    return Kernel.of(
        __file__, "cast", SOURCE=c_type(source), TARGET=c_type(target), THREADS=_THREADS, EACH=_EACH
    )


def _rounded_on_gpu(values: Block, target: DType, tally: Tally, out: Block | None) -> Block:
    cupy = array_module(values)
    low, high = integer_range(target)
    result = cupy.empty(values.shape, target) if out is None else out
    counts = cupy.zeros(4, np.uint64)
    limits = (*map(values.dtype.type, (low, float(high + 1))), *map(target.type, (low, high)))
    blocks = ceil_div(values.size, _THREADS * _EACH)
    arguments = (np.int64(values.size), *limits)
    Launch(rounding_kernel(values.dtype, target), blocks, (_THREADS,), 0, arguments)(
        values.device.id, values, result, counts
    )
    for topic, number in zip(
        ("clipped", "nan", _LARGE, _FRACTIONS), counts.get().tolist(), strict=True
    ):
        tally.add(topic, number)
    return result


def _to_float(values: Block, target: DType) -> tuple[Block, Block]:
    xp = array_module(values)
    result = values.astype(target)
    clipped = xp.isinf(result) & xp.isfinite(values)
    largest = np.finfo(target).max
    for part in (result.real, result.imag) if target.kind == "c" else (result,):
        xp.copyto(part, xp.clip(part, -largest, largest), where=clipped)
    return result, clipped


def _to_integer(whole_numbers: Block, target: DType) -> tuple[Block, Block]:
    xp = array_module(whole_numbers)
    source = whole_numbers.dtype
    low, high = integer_range(target)
    if source.kind == "f":
        # The largest integer may not be a float, but the power of two above it is.
        below = whole_numbers < float(low)
        above = whole_numbers >= float(high + 1)
    else:
        least, most = integer_range(source)
        below = whole_numbers < max(low, least)
        above = whole_numbers > min(high, most)
    result = whole_numbers.astype(target)
    xp.copyto(result, target.type(low), where=below)
    xp.copyto(result, target.type(high), where=above)
    return result, below | above

"""What a file declares about its values, or the user does: missing ones, a scale and an offset."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.dtypes import DType, holds, result_type
from voxwave.core.inputs import HostArray
from voxwave.core.metadata import Scaling
from voxwave.core.missing import marker_to_nan
from voxwave.core.regions import Box, index_of, pieces
from voxwave.core.units import parse_number
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.contract import Source
from voxwave.io.views.base import View

_EVERYTHING = (-math.inf, math.inf)


def numbers_among(words: Sequence[str]) -> list[float]:
    found = (parse_number(word.replace("−", "-")) for word in words)
    return [number for number in found if isinstance(number, int | float)]


def scalings_of(scales: Sequence[float], offsets: Sequence[float]) -> tuple[Scaling, ...]:
    found = tuple(Scaling(float(a), float(b)) for a, b in zip(scales, offsets, strict=True))
    if not np.isfinite(found).all() or set(found) <= {(1, 0)}:
        return ()
    return found if len(set(found)) > 1 else found[:1]


def with_missing(
    source: Source, markers: Sequence[float], valid: tuple[float, float] = _EVERYTHING
) -> Source:
    """Return the source with these values, and those outside the range, as its nodata too."""
    own = source.description
    if own.dtype.kind not in "iuf":
        return source
    given = [own.metadata.nodata, *markers]
    held = (marker for marker in given if marker is not None and holds(own.dtype, marker))
    # NaN is missing wherever anything is.
    found = sorted(dict.fromkeys(held), key=math.isnan)
    if (
        valid == _EVERYTHING
        and len({own.dtype.type(one) for one in found if not math.isnan(one)}) < 2
    ):
        if found:
            source.description = replace(own, metadata=replace(own.metadata, nodata=found[0]))
        return source
    return _Marked(source, found, valid)


class _Converted(View):
    """A source that is converted value by value, a piece at a time."""

    def __init__(self, base: Source, dtype: DType, **metadata: Any) -> None:
        super().__init__(base)
        self.chunks = base.chunks
        own = base.description
        if own.dtype.kind in "iu" and dtype.kind == "f":
            metadata.setdefault("widened_from", own.dtype)
        self.description = replace(own, dtype=dtype, metadata=replace(own.metadata, **metadata))

    def read(self, box: Box, out: HostArray) -> None:
        for piece in pieces(box, self.grain, SCRATCH_BYTES):
            with np.errstate(all="ignore"):
                out[index_of(piece, box)] = self._converted(self.base.load(piece), piece)

    def _converted(self, values: HostArray, box: Box) -> HostArray:
        raise NotImplementedError


class NodataAsNan(_Converted):
    def __init__(self, base: Source) -> None:
        own = base.description
        stored = own.metadata.stored_dtype or own.dtype
        marker = (
            own.metadata.nodata
            if own.metadata.stored_nodata is None
            else own.metadata.stored_nodata
        )
        super().__init__(
            base, result_type(own.dtype), nodata=math.nan, stored_dtype=stored, stored_nodata=marker
        )

    def _converted(self, values: HostArray, box: Box) -> HostArray:
        return np.asarray(marker_to_nan(values, self.base.description))


class ComplexFillAsNan(_Converted):
    """A complex source whose fill is turned into NaN at once, since a marker is a real number."""

    def __init__(self, base: Source, fill: complex) -> None:
        super().__init__(base, base.description.dtype, nodata=math.nan)
        self._fill = base.description.dtype.type(fill)

    def _converted(self, values: HostArray, box: Box) -> HostArray:
        return np.where(values == self._fill, complex(math.nan, math.nan), values)


class Retyped(_Converted):
    """Integers that were stored in the other signedness, and moved by ``shift``."""

    def __init__(self, base: Source, dtype: DType, shift: int) -> None:
        marker = base.description.metadata.nodata
        self._shift = shift
        super().__init__(base, dtype, nodata=None if marker is None else marker - shift)

    def _converted(self, values: HostArray, box: Box) -> HostArray:
        return np.asarray(values - values.dtype.type(self._shift)).astype(self.description.dtype)


class _Marked(_Converted):
    """A source with one marker for all that is missing: the first, or else NaN."""

    def __init__(self, base: Source, markers: Sequence[float], valid: tuple[float, float]) -> None:
        own = base.description
        self._valid = valid
        self._markers = np.array(markers, own.dtype)
        dtype = own.dtype if markers else result_type(own.dtype)
        super().__init__(
            base, dtype, nodata=markers[0] if markers else math.nan, stored_dtype=own.dtype
        )

    def _is_missing(self, values: HostArray, box: Box) -> Any:
        return (
            np.isin(values, self._markers) | (values < self._valid[0]) | (values > self._valid[1])
        )

    def _converted(self, values: HostArray, box: Box) -> HostArray:
        dtype = self.description.dtype
        marker = self.description.metadata.nodata
        return np.where(self._is_missing(values, box), dtype.type(marker), values.astype(dtype))


class Masked(_Marked):
    """A source that is missing wherever a mask is 0. ``axes`` are those that the mask lies on."""

    def __init__(self, base: Source, mask: Source, axes: Sequence[int]) -> None:
        marker = base.description.metadata.nodata
        super().__init__(base, [] if marker is None else [marker], _EVERYTHING)
        self._mask = mask
        self._axes = axes

    def _is_missing(self, values: HostArray, box: Box) -> Any:
        mask = self._mask.load(tuple(box[axis] for axis in self._axes))
        return np.expand_dims(mask == 0, [a for a in range(len(box)) if a not in self._axes])


class Unscaled(_Converted):
    """A source with its scale and offset applied. Its nodata must be NaN already."""

    def __init__(self, base: Source) -> None:
        own = base.description
        self._scalings = np.array(own.metadata.scalings).T
        self._axis = own.channel_axis
        dtype = result_type(own.dtype)
        # An offset far above the step would leave float32 too few digits.
        if (abs(self._scalings[1]) > 2**20 * abs(self._scalings[0])).any():
            dtype = np.promote_types(dtype, np.float64)
        super().__init__(
            base,
            dtype,
            scalings=(),
            channel_ranges=(),
            stored_dtype=dtype,
            stored_nodata=None,
            widened_from=None,
        )

    def _converted(self, values: HostArray, box: Box) -> HostArray:
        scale, offset = self._scalings[:, 0]
        if self._scalings.shape[1] > 1 and self._axis is not None:
            shape = (2, -1, *[1] * (len(box) - self._axis - 1))
            scale, offset = self._scalings[:, box[self._axis]].reshape(shape)
        return np.asarray(values * scale + offset)

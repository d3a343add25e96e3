"""A part of an array, shrunk to a few bins an axis as its blocks pass."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from voxwave.core.inputs import HostArray, Input
from voxwave.core.missing import marker_to_nan
from voxwave.core.regions import Box, Shape, index_of, intersect, pieces, size_of, slabs, whole

_PIECE_SAMPLES = 2**21
_REDUCTIONS = {"mean": np.add, "max": np.fmax, "min": np.fmin}


def magnitude_if_complex(data: HostArray) -> HostArray:
    return np.abs(data) if data.dtype.kind == "c" else data


class Digest:
    """A window of an array, reduced to bins. Samples that are not finite are left out.

    ``bins`` has the greatest number of bins for each axis that is kept. Any other gets one.
    """

    def __init__(
        self,
        window: Box,
        bins: Mapping[int, int],
        reduction: str,
        value: Callable[[HostArray], HostArray] = magnitude_if_complex,
    ) -> None:
        self.window = window
        self._kept = list(bins)
        self._value = value
        self._reduce = _REDUCTIONS[reduction]
        self._lock = threading.Lock()
        #: For each axis, the first index of each bin, and the end.
        self._edges = [_edges(span, bins.get(axis, 1)) for axis, span in enumerate(window)]
        shape = [len(edges) - 1 for edges in self._edges]
        self._values = np.full(shape, 0.0 if reduction == "mean" else np.nan)
        self._counts = np.zeros(shape) if reduction == "mean" else None

    def write(self, box: Box, data: HostArray) -> None:
        common = intersect(box, self.window)
        if not size_of(common):
            return
        for part in slabs(common, _PIECE_SAMPLES):
            with np.errstate(all="ignore"):
                self._add(part, self._value(data[index_of(part, box)]))

    def result(self) -> Any:
        """Return the bins, with the kept axes in the order in which they were given."""
        with np.errstate(all="ignore"):
            values = self._values if self._counts is None else self._values / self._counts
        others = [axis for axis in range(values.ndim) if axis not in self._kept]
        return values.transpose(others + self._kept)[(0,) * len(others)]

    def middles(self, axis: int) -> Any:
        """Return the index in the middle of each bin."""
        return (self._edges[axis][:-1] + self._edges[axis][1:] - 1) // 2

    def _add(self, box: Box, data: HostArray) -> None:
        is_finite = np.isfinite(data)
        missing = np.nan if self._counts is None else 0.0
        arrays = [np.where(is_finite, data.astype(np.float64), missing)]
        if self._counts is not None:
            arrays.append(is_finite.astype(np.float64))
        place = []
        for axis, (span, edges) in enumerate(zip(box, self._edges, strict=True)):
            first, last = np.searchsorted(edges, [span[0], span[-1]], "right") - 1
            place.append(slice(first, last + 1))
            if first == last:
                arrays = [self._reduce.reduce(one, axis, keepdims=True) for one in arrays]
            elif last - first + 1 < len(span):
                starts = np.maximum(edges[first : last + 1] - span.start, 0)
                arrays = [self._reduce.reduceat(one, starts, axis) for one in arrays]
        index: Any = (*place, ...)
        with self._lock:
            for total, part in zip((self._values, self._counts), arrays, strict=False):
                assert total is not None
                self._reduce(total[index], part, out=total[index])


def _edges(span: range, most_bins: int) -> HostArray:
    count = min(most_bins, len(span))
    return span.start + np.arange(count + 1) * len(span) // count


def window_of(shape: Shape, fixed: Mapping[int, int | range]) -> Box:
    """Return all of an array, but for the indices or ranges given for some axes."""
    spans = (fixed.get(axis, span) for axis, span in enumerate(whole(shape)))
    return tuple(range(span, span + 1) if isinstance(span, int) else span for span in spans)


def read_into(digests: Iterable[Digest], source: Input) -> None:
    """Read only the digests' windows, and a window that several share only once."""
    by_window: dict[Box, list[Digest]] = defaultdict(list)
    for digest in digests:
        by_window[digest.window].append(digest)
    for window, sharing in by_window.items():
        for piece in pieces(window, source.grain, _PIECE_SAMPLES):
            data = marker_to_nan(source.load(piece), source.description)
            for digest in sharing:
                digest.write(piece, data)

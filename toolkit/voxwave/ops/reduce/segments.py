"""A block of labels as segments of rows, which are far fewer than its samples."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from voxwave.core.blocks import Block
from voxwave.ops.reduce.groups import require_whole
from voxwave.ops.shared.row_runs import RowRuns

#: A move along z, y and x.
Offset = tuple[int, ...]


class Segments(NamedTuple):
    """Stretches of one label along x, in the order of label, z, y and x. An image has z = 0."""

    label: Any
    z: Any
    y: Any
    x: Any
    length: Any

    @classmethod
    def of(cls, labels: Block, spans: Sequence[range]) -> Self:
        """Find them on the labels' device, and bring only them to the host."""
        _, height, width = map(len, spans)
        runs = RowRuns.of(labels.reshape(-1, width))
        if len(runs.values):
            require_whole(runs.values)
        order = np.argsort(runs.values, kind="stable")
        rows, x = np.divmod(runs.starts[order], width)
        z, y = np.divmod(rows, height)
        places = (at + span.start for at, span in zip((z, y, x), spans, strict=True))
        return cls._make([runs.values[order].astype(np.int64), *places, runs.lengths[order]])

    def within(self, spans: Sequence[range]) -> Self:
        start = np.maximum(self.x, spans[2].start)
        length = np.minimum(self.x + self.length, spans[2].stop) - start
        is_kept = length > 0
        for at, span in zip((self.z, self.y), spans[:2], strict=True):
            is_kept &= (at >= span.start) & (at < span.stop)
        return type(self)(*(one[is_kept] for one in self._replace(x=start, length=length)))


class Coverage:
    """All segments on one line of keys, on which each label has a padded block of its own.

    A neighbour with the same label is then a covered key at a fixed distance.
    """

    def __init__(self, segments: Segments, spans: Sequence[range], reach: int) -> None:
        """No offset that is asked about may go farther than ``reach`` on any axis."""
        self._spans = spans
        self._reach = reach
        self._labels = segments.label[np.append(True, np.diff(segments.label) != 0)]
        # A first segment that covers nothing lies before every key that is asked for.
        self._starts = np.append(-1, self.keys(segments))
        self._lengths = np.append(0, segments.length)

    def keys(self, segments: Segments) -> Any:
        keys = np.searchsorted(self._labels, segments.label)
        for at, span in zip((segments.z, segments.y, segments.x), self._spans, strict=True):
            keys = keys * (len(span) + 2 * self._reach) + (at - span.start + self._reach)
        return keys

    def distance(self, offset: Offset) -> int:
        _, height, width = (len(span) + 2 * self._reach for span in self._spans)
        return (offset[0] * height + offset[1]) * width + offset[2]

    def covers(self, keys: Any) -> Any:
        at = np.searchsorted(self._starts, keys, "right") - 1
        return keys - self._starts[at] < self._lengths[at]

    def count_below(self, keys: Any) -> Any:
        at = np.searchsorted(self._starts, keys, "right") - 1
        return self._before[at] + np.minimum(keys - self._starts[at], self._lengths[at])

    @cached_property
    def _before(self) -> Any:
        return np.cumsum(self._lengths) - self._lengths

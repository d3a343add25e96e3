"""Counting a row of samples into even bins on the CPU, exactly as comparing with the edges does."""

from typing import Any

import numpy as np

from voxwave.ops.shared.statistics import ranks

# More keys would leave fewer samples to compare, but their table would outgrow the cache.
_KEYS = 2**15
# With fewer samples, the table of keys costs more than it saves.
_FEWEST_FOR_KEYS = 2**14
# With fewer keys to a bin, too many samples would share theirs with an edge.
_FEWEST_KEYS_PER_BIN = 16
#: What OpenCV saves in counting one sample.
SECONDS_SAVED = 2e-9


def bin_counts(values: Any, edges: Any, uses_opencv: bool) -> Any:
    """Count the finite ones of at most 2**24 samples, which lie within the edges."""
    if values.dtype.kind == "f":
        is_finite = np.isfinite(values)
        values = values if is_finite.all() else values[is_finite]
    elif values.itemsize <= 2:
        keys = ranks.keys_of(values)
        counts = _key_counts(keys, int(keys.max()) + 1, uses_opencv)
        found = np.flatnonzero(counts)
        return _by_comparing(ranks.values_of(found, values.dtype), edges, counts[found])
    if len(values) >= _FEWEST_FOR_KEYS:
        values = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
        if (counts := _by_keys(values, edges, uses_opencv)) is not None:
            return counts
    return _by_comparing(values, edges)


def _by_comparing(values: Any, edges: Any, weights: Any = None) -> Any:
    bins = len(edges) - 1
    values = values.astype(np.float64, copy=False)
    with np.errstate(all="ignore"):
        guess = (values - edges[0]) * (bins / (edges[-1] - edges[0]))
        index = guess.astype(np.intp).clip(0, bins - 1)
    index -= (values < edges.take(index)) & (index > 0)
    index += (values >= edges.take(index + 1)) & (index < bins - 1)
    return np.bincount(index, weights, bins).astype(np.int64)


def _by_keys(values: Any, edges: Any, uses_opencv: bool) -> Any | None:
    """Round the samples to 16-bit keys, and count those. Return None if the edges do not suit.

    Rounding keeps the order, so only a sample that has the key of an edge is compared with it.
    """
    bins = len(edges) - 1
    per_bin = _KEYS >> bins.bit_length()
    if per_bin < _FEWEST_KEYS_PER_BIN:
        return None
    last = bins * per_bin

    def keys_of(samples: Any) -> Any:
        places = samples - values.dtype.type(edges[0])
        places *= values.dtype.type(last / (edges[-1] - edges[0]))
        places += 0.5
        return places.astype(np.uint16)

    with np.errstate(all="ignore"):
        own_edges = edges.astype(values.dtype)
        are_even = np.array_equal(keys_of(own_edges), np.arange(0, last + 1, per_bin))
        if not are_even or not np.array_equal(own_edges, edges):
            return None
        keys = keys_of(values)
    by_key = _key_counts(keys, last + 1, uses_opencv)
    counts = by_key[:last].reshape(bins, per_bin).sum(axis=1)
    counts[-1] += by_key[last]
    is_near = keys & (per_bin - 1) == 0
    # The outer edges part no bins, and may have most of the samples.
    for outer in 0, last:
        if by_key[outer] > len(keys) // 64:
            is_near &= keys != outer
    near = np.flatnonzero(is_near)
    edge = (keys.take(near) // per_bin).astype(np.intp)
    is_below = values.take(near) < own_edges.take(edge)
    moved = np.bincount(edge, is_below, bins + 1)[1:-1].astype(np.int64)
    counts[1:] -= moved
    counts[:-1] += moved
    return counts


def _key_counts(keys: Any, length: int, uses_opencv: bool) -> Any:
    if not uses_opencv or len(keys) < 8 * length:  # its table is slow to set up
        return np.bincount(keys, minlength=length)
    import cv2  # slow to import

    image = np.ascontiguousarray(keys)[None]
    return cv2.calcHist([image], [0], None, [length], [0, length]).ravel().astype(np.int64)

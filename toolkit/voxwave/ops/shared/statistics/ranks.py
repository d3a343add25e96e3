"""Exact quantiles of data that passes block by block, on the host.

Each value has a key, an unsigned integer in the same order. A pass counts one digit of the keys
that start with the digits found so far, and the counts then tell the next digit of the wanted one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from voxwave.core.dtypes import DType

#: Two histograms of so many bits fit the shared memory of any GPU.
DIGIT_BITS = 12
#: A search is, for each place and for the sample on either side of a quantile: the digits so far,
#: its rank among the keys that start so, and the number of valid samples. Or 0, if one is NaN.
SEARCH = np.dtype([("prefix", np.uint64), ("rank", np.int64), ("count", np.int64)])


def digit_shifts(dtype: DType) -> list[int]:
    """Return where each digit ends, from the highest on."""
    return [
        max(shift, 0) for shift in range(8 * dtype.itemsize - DIGIT_BITS, -DIGIT_BITS, -DIGIT_BITS)
    ]


def keys_of(values: Any) -> Any:
    keys = values.view(f"u{values.itemsize}")
    top = 8 * values.itemsize - 1
    sign = keys.dtype.type(1 << top)
    if values.dtype.kind == "f":
        return keys ^ ((keys.view(f"i{values.itemsize}") >> top).view(keys.dtype) | sign)
    return keys ^ sign if values.dtype.kind == "i" else keys


def values_of(keys: Any, dtype: DType) -> Any:
    keys = keys.astype(f"u{dtype.itemsize}")
    sign = keys.dtype.type(1 << (8 * dtype.itemsize - 1))
    if dtype.kind == "f":
        return np.where(keys & sign, keys ^ sign, ~keys).view(dtype)
    return (keys ^ sign if dtype.kind == "i" else keys).view(dtype)


def ranks_around(count: Any, quantiles: Sequence[float]) -> tuple[Any, Any]:
    """Return each quantile's two ranks, side by side on a last axis, and its place between."""
    last = np.maximum(np.asarray(count)[..., None] - 1, 0)
    position = last * np.asarray(quantiles)
    low = np.floor(position).astype(np.int64)
    pairs = np.stack([low, np.minimum(low + 1, last)], axis=-1)
    return pairs.reshape(*pairs.shape[:-2], 2 * len(quantiles)), position - low


def between(pairs: Any, fraction: Any) -> Any:
    """Interpolate as NumPy does, but with no NaN from an infinite neighbour that has no weight."""
    a = pairs[..., ::2].astype(np.float64)
    b = pairs[..., 1::2].astype(np.float64)
    with np.errstate(all="ignore"):
        mixed = np.where(fraction < 0.5, a + (b - a) * fraction, b - (b - a) * (1 - fraction))
        mixed = np.where(fraction == 0.5, a / 2 + b / 2, mixed)
    return np.where((fraction == 0) | (a == b), a, mixed)


def narrowed(search: Any | None, counts: Any, shift: int, quantiles: Sequence[float]) -> Any:
    """Return the search with one more digit found.

    ``counts`` has, for each entry of the search, one for each digit and lastly that of NaNs.
    """
    below = np.cumsum(counts[..., :-1], axis=-1)
    if search is None:
        search = np.zeros(counts.shape[:-1], SEARCH)
        search["count"] = np.where(counts[..., -1], 0, below[..., -1])
        search["rank"] = ranks_around(search["count"][..., 0], quantiles)[0]
    passed = (below <= search["rank"][..., None]).sum(axis=-1, keepdims=True)
    digit = np.minimum(passed, below.shape[-1] - 1)
    found = search.copy()
    found["prefix"] |= digit[..., 0].astype(np.uint64) << np.uint64(shift)
    skipped = np.take_along_axis(below, digit, -1) - np.take_along_axis(counts, digit, -1)
    found["rank"] -= skipped[..., 0]
    return found


def quantiles_of(search: Any, dtype: DType, quantiles: Sequence[float]) -> Any:
    """Return the quantiles that a finished search has found."""
    count = search["count"][..., 0]
    values = between(values_of(search["prefix"], dtype), ranks_around(count, quantiles)[1])
    return np.where(count[..., None] > 0, values, np.nan)

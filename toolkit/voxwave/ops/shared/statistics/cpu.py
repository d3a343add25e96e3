"""Reductions on the CPU, tile by tile on all cores. Data comes as (outer, reduced, inner).

The tiles depend on the shape alone, so a sum has the same bits on any number of cores.
"""

from collections.abc import Callable, Collection, Sequence
from functools import reduce
from typing import Any

import numpy as np

from voxwave.core.regions import Box, index_of, tiles, whole
from voxwave.ops.shared.opencv import is_worth_importing
from voxwave.ops.shared.statistics import ranks
from voxwave.ops.shared.statistics.bin_counts import SECONDS_SAVED, bin_counts
from voxwave.ops.shared.statistics.moments import Moments, merged, statistic_of
from voxwave.ops.shared.statistics.names import MOMENTS
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

_TILE = 2**20
# A tile has so many rows where it can, to pay for merging it.
_ROWS = 64
# NumPy reduces rows that are shorter than this one by one.
_NARROWEST = 32


def scratch_bytes(samples: int, each: int = 17) -> int:
    """Return the tiles' memory, by default for two float64 copies and a mask."""
    return each * min(samples, _TILE * cores())


def _tile(shape: tuple[int, ...], samples: int = _TILE) -> tuple[int, int, int]:
    inner = min(shape[2], samples // _ROWS)
    rows = max(min(shape[1], samples // inner), 1)
    return max(samples // (rows * inner), 1), rows, inner


def moments(data: Any, wanted: Collection[str], ignores: bool) -> Moments:
    """Return the wanted moments, each as (outer, inner)."""
    has_temporaries = ignores or "spread" in wanted
    outer, rows, inner = _tile(data.shape, _TILE // 2 if has_temporaries else _TILE)
    columns = list(tiles(whole(data.shape), (outer, data.shape[1], inner)))

    def of_tile(box: Box) -> Moments:
        with np.errstate(all="ignore"):
            return _moments(data[index_of(box)], box[1].start, wanted, ignores)

    def of_column(column: Box) -> Moments:
        return reduce(merged, in_parallel(of_tile, tiles(column, (outer, rows, inner))))

    if not has_temporaries and len(columns) >= 8:  # merging would cost more than the cache saves
        rows = data.shape[1]
    parts = in_parallel(of_column, columns)
    found = {name: np.empty(data.shape[::2], part.dtype) for name, part in parts[0].items()}
    for column, part in zip(columns, parts, strict=True):
        for name, values in part.items():
            found[name][index_of(column[::2])] = values
    return found


def _moments(tile: Any, start: int, wanted: Collection[str], ignores: bool) -> Moments:
    if 1 < tile.shape[2] < _NARROWEST < tile.shape[1]:
        tile = np.ascontiguousarray(tile.transpose(0, 2, 1)).transpose(0, 2, 1)
    if ignores and {"min", "max"} <= {*wanted} <= {"count", "min", "max"}:
        # Finite extremes show that nothing is to be left out, without another look.
        plain = _moments(tile, start, wanted, ignores=False)
        if np.isfinite(plain["min"]).all() and np.isfinite(plain["max"]).all():
            return plain
    valid = np.isfinite(tile) if ignores else None
    valid = None if valid is None or valid.all() else valid
    count = np.full(tile.shape[::2], tile.shape[1]) if valid is None else valid.sum(axis=1)
    found: Moments = {"count": count}
    if "sum" in wanted:
        wide = np.dtype(complex if tile.dtype.kind == "c" else float)
        values = tile if valid is None else np.where(valid, tile, 0)
        values = values.astype(wide) if "spread" in wanted else values
        found["sum"] = np.add.reduce(values, 1, wide)
    if "spread" in wanted:
        values -= (found["sum"] / count)[:, None]
        if valid is not None:
            values[~valid] = 0
        values = abs(values) if values.dtype.kind == "c" else values
        found["spread"] = np.einsum("orc,orc->oc", values, values)
    for name, worst in ("min", np.inf), ("max", -np.inf):
        if name in wanted:
            values = tile if valid is None else np.where(valid, tile, tile.dtype.type(worst))
            found[name] = getattr(values, name)(axis=1)
            if f"arg{name}" in wanted:
                found[f"arg{name}"] = np.where(
                    count, getattr(values, f"arg{name}")(axis=1) + start, -1
                )
            if valid is not None:
                found[name][count == 0] = np.nan
    return found


def statistic(data: Any, name: str, ignores: bool, out: Any) -> None:
    with np.errstate(over="ignore"):
        out[...] = statistic_of(moments(data, MOMENTS[name], ignores), name)


def quantiles(data: Any, wanted: Sequence[float], ignores: bool, out: Any) -> None:
    """Fill ``out``, which is (outer, inner, quantiles)."""
    length = data.shape[1]
    if length > 4 * _TILE and data.size == length:  # one sort would leave the other cores idle
        search = None
        rows = data.reshape(1, length)
        for shift in ranks.digit_shifts(data.dtype):
            search = ranks.narrowed(
                search, digit_counts(rows, search, shift, 2 * len(wanted), ignores), shift, wanted
            )
        out[...] = ranks.quantiles_of(search, data.dtype, wanted)
        return
    inner = min(data.shape[2], max(_TILE // 4 // length, 1))

    def of_tile(box: Box) -> None:
        rows = np.array(data[index_of(box)].transpose(0, 2, 1), order="C")
        count: Any = length
        if ignores:
            valid = np.isfinite(rows)
            rows[~valid] = np.nan
            count = valid.sum(axis=-1)
        rows.sort(kind="stable" if rows.itemsize == 1 else None)  # NaN comes last
        pairs, fraction = ranks.ranks_around(count, wanted)
        values = ranks.between(
            np.take_along_axis(rows, pairs, -1) if ignores else rows[..., pairs], fraction
        )
        if rows.dtype.kind == "f" and not ignores:
            values[np.isnan(rows[..., -1])] = np.nan
        with np.errstate(over="ignore"):
            out[index_of(box[::2])] = values

    in_parallel(
        of_tile, tiles(whole(data.shape), (max(_TILE // 4 // (length * inner), 1), length, inner))
    )


def _by_row(rows: Any, counts: Any, count: Callable[[int, Any], Any]) -> Any:
    """Add up what ``count`` makes of each piece of each row."""
    boxes = list(tiles(whole(rows.shape), (1, _TILE // 4)))
    for first in range(0, len(boxes), 16 * cores()):
        some = boxes[first : first + 16 * cores()]
        parts = in_parallel(lambda box: count(box[0].start, rows[index_of(box)][0]), some)
        for box, part in zip(some, parts, strict=True):
            counts[box[0].start] += part
    return counts


def digit_counts(rows: Any, search: Any | None, shift: int, entries: int, ignores: bool) -> Any:
    """Count digits of (places, samples) for ``ranks.narrowed``. The first pass has no search."""
    bins = 2**ranks.DIGIT_BITS
    shifts = ranks.digit_shifts(rows.dtype)
    above = 8 * rows.itemsize if search is None else shifts[shifts.index(shift) - 1]

    def count(place: int, values: Any) -> Any:
        found = np.zeros((entries, bins + 1), np.int64)
        if search is None:
            if values.dtype.kind == "f" and not (valid := np.isfinite(values)).all():
                found[:, -1] = 0 if ignores else np.count_nonzero(np.isnan(values))
                values = values[valid] if ignores else values
            found[:, :-1] = np.bincount(
                (ranks.keys_of(values) >> shift).astype(np.intp), minlength=bins
            )
            return found
        # The first digit holds the exponent, so no key with a prefix that was found is missing.
        keys = ranks.keys_of(values)
        high = keys >> above
        prefixes = search["prefix"][place]
        for prefix in np.unique(prefixes).tolist():
            digits = (keys[high == prefix >> above] >> shift) & ((1 << (above - shift)) - 1)
            found[prefixes == prefix, :-1] = np.bincount(digits.astype(np.intp), minlength=bins)
        return found

    return _by_row(rows, np.zeros((len(rows), entries, bins + 1), np.int64), count)


def histogram(rows: Any, edges: Any) -> Any:
    """Count the finite samples within each place's even ``edges``. The last bin holds its end."""
    uses_opencv = is_worth_importing(rows.size * SECONDS_SAVED / cores())
    counts = np.zeros((len(rows), edges.shape[1] - 1), np.int64)
    return _by_row(
        rows, counts, lambda place, values: bin_counts(values, edges[place], uses_opencv)
    )

"""Sums and extremes for each label: of one block's samples, and of several blocks together."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from voxwave.ops.reduce import ranks
from voxwave.ops.reduce.moments import statistic_of
from voxwave.ops.reduce.statistics import Statistic

#: By name, an array with a value for each group; but ``values`` has their samples, end to end.
Groups = dict[str, Any]
_EXTREMES = {"min": (np.minimum, np.inf), "max": (np.maximum, -np.inf)}


def _starts(*keys: Any) -> Any:
    return np.flatnonzero(np.append(True, np.any([key[1:] != key[:-1] for key in keys], axis=0)))


def _where_first(values: Any, extremes: Any, indices: Any, starts: Any) -> Any:
    each = extremes.repeat(np.diff(starts, append=len(values)))
    is_it = ((values == each) | (values != values)) & (indices >= 0)
    return np.minimum.reduceat(np.where(is_it, indices, -1).view(np.uint64), starts).view(np.int64)


def of_samples(
    image: int,
    labels: Any,
    values: Any,
    indices: Any,
    spans: Sequence[range],
    shape: Sequence[int],
    wanted: Collection[str],
    ignores: bool,
) -> Groups:
    """``indices`` are flat ones within ``spans``, which are a part of ``shape``."""
    order = np.argsort(labels, kind="stable")
    labels, values = labels[order], values[order].astype(float)
    starts, is_valid = _starts(labels), np.isfinite(values) | (not ignores)
    sizes = np.diff(starts, append=len(labels))
    found = {
        "image": np.full(len(starts), image),
        "label": labels[starts].astype(np.int64),
        "size": sizes,
        "count": np.add.reduceat(is_valid, starts, dtype=np.int64),
    }
    with np.errstate(all="ignore"):
        found["sum"] = np.add.reduceat(np.where(is_valid, values, 0), starts)
        if {"std", "var"} & {*wanted}:
            deviations = np.where(
                is_valid, values - (found["sum"] / found["count"]).repeat(sizes), 0
            )
            found["spread"] = np.add.reduceat(deviations**2, starts)
    if {"centroid", "bbox", "argmin", "argmax"} & {*wanted}:
        own = np.unravel_index(indices[order], [len(span) for span in spans])
        places = [at + span.start for at, span in zip(own, spans, strict=True)]
        for number, at in enumerate(places):
            for name, join in ("place", np.add), ("first", np.minimum), ("last", np.maximum):
                found[f"{name}{number}"] = join.reduceat(at, starts)
    for name, (pick, worst) in _EXTREMES.items():
        if name in wanted or f"arg{name}" in wanted:
            found[name] = pick.reduceat(used := np.where(is_valid, values, worst), starts)
        if f"arg{name}" in wanted:
            flat = np.where(is_valid, np.ravel_multi_index(places, shape), -1)
            found[f"arg{name}"] = _where_first(used, found[name], flat, starts)
    return found | ({"values": values[is_valid]} if "values" in wanted else {})


def combined(parts: Sequence[Groups]) -> Groups:
    """One group for each image and label, in that order. ``values`` come sorted in each."""
    every = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    values, order = every.pop("values", None), np.lexsort((every["label"], every["image"]))
    own = {name: column[order] for name, column in every.items()}
    starts, found = _starts(own["image"], own["label"]), {}
    lengths = np.diff(starts, append=len(order))
    joins = {
        "min": np.minimum,
        "max": np.maximum,
        "first": np.minimum,
        "last": np.maximum,
        "image": np.minimum,
        "label": np.minimum,
    }
    with np.errstate(all="ignore"):
        for name, column in own.items():
            found[name] = joins.get(name.rstrip("0123456789"), np.add).reduceat(column, starts)
        if "spread" in own:
            apart = own["sum"] / own["count"] - (found["sum"] / found["count"]).repeat(lengths)
            found["spread"] += np.add.reduceat(
                np.where(own["count"], own["count"] * apart**2, 0), starts
            )
    for name in _EXTREMES.keys() & own.keys():
        if f"arg{name}" in own:
            found[f"arg{name}"] = _where_first(own[name], found[name], own[f"arg{name}"], starts)
        found[name][found["count"] == 0] = np.nan
    if values is not None:
        owners = np.arange(len(starts)).repeat(lengths)[np.argsort(order)].repeat(every["count"])
        found["values"] = values[np.lexsort((values, owners))]
    return found


def statistic_by_group(groups: Groups, statistic: Statistic) -> Any:
    if statistic.quantile is None:
        return statistic_of(groups, statistic.name)
    counts, values = groups["count"], np.append(groups["values"], np.nan)
    ends = np.cumsum(counts)
    pairs, fraction = ranks.ranks_around(counts, [statistic.quantile])
    found = ranks.between(values[(ends - counts)[:, None] + pairs], fraction)[:, 0]
    return np.where((counts == 0) | np.isnan(values[ends - 1]), np.nan, found)

"""Sums and extremes for each label: of one block's samples, and of several blocks together."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from voxwave.core.blocks import array_module, to_host
from voxwave.core.errors import DTypeError
from voxwave.ops.reduce.runs import Runs
from voxwave.ops.shared.statistics import ranks
from voxwave.ops.shared.statistics.moments import statistic_of
from voxwave.ops.shared.statistics.names import Statistic

#: By name, an array with a value for each group; but ``values`` has their samples, end to end.
Groups = dict[str, Any]
_EXTREMES = {"min": (np.minimum, np.inf), "max": (np.maximum, -np.inf)}


def require_whole(labels: Any) -> None:
    is_fractional = labels.dtype.kind == "f" and (labels % 1).any()
    if is_fractional or max(float(labels.max()), -float(labels.min())) >= 2**53:
        raise DTypeError(
            "the labels must be whole numbers below 2**53; voxwave label makes them from a mask"
        )


def fields_for(wanted: Collection[str], axes: int) -> list[str]:
    """Return the sums that ``of_samples`` gives for statistics that need no second look."""
    each_axis = [*["place"] * ("centroid" in wanted), *["first", "last"] * ("bbox" in wanted)]
    extremes = [name for name in _EXTREMES if name in wanted]
    places = [f"{name}{number}" for name in each_axis for number in range(axes)]
    return ["label", "size", "count", "sum", *extremes, *places]


def join_for(field: str) -> np.ufunc:
    """Return what makes an object's field from those of its parts."""
    kind = field.rstrip("0123456789")
    if kind in ("min", "first", "image", "label"):
        return np.minimum
    return np.maximum if kind in ("max", "last") else np.add


def of_samples(
    labels: Any,
    values: Any,
    indices: Any,
    spans: Sequence[range],
    shape: Sequence[int],
    wanted: Collection[str],
    ignores: bool,
) -> Groups:
    """``indices`` are flat ones within ``spans``, which are a part of ``shape``."""
    xp = array_module(labels)
    order = xp.argsort(labels, kind="stable")
    labels = labels[order]
    values = values[order].astype(float)
    runs = Runs(labels)
    is_valid = xp.isfinite(values) if ignores else None

    def valid(samples: Any, otherwise: float) -> Any:
        return samples if is_valid is None else xp.where(is_valid, samples, otherwise)

    found = {
        "label": labels[runs.starts].astype(np.int64),
        "size": runs.lengths,
        "count": runs.lengths
        if is_valid is None
        else runs.joined(np.add, is_valid.astype(np.int64)),
    }
    with np.errstate(all="ignore"):
        found["sum"] = runs.joined(np.add, valid(values, 0))
        if {"std", "var", "rms"} & {*wanted}:
            deviations = valid(values - runs.spread(found["sum"] / found["count"]), 0)
            found["spread"] = runs.joined(np.add, deviations**2)
    if {"centroid", "bbox", "argmin", "argmax"} & {*wanted}:
        rest = indices[order]
        flat = 0
        joins: list[tuple[str, np.ufunc]] = [("place", np.add)] if "centroid" in wanted else []
        joins += [("first", np.minimum), ("last", np.maximum)] if "bbox" in wanted else []
        for number, span in reversed(list(enumerate(spans))):
            rest, at = xp.divmod(rest, len(span))
            at += span.start
            found |= {f"{name}{number}": runs.joined(join, at) for name, join in joins}
            if {"argmin", "argmax"} & {*wanted}:
                flat = flat + at * math.prod(shape[number + 1 :])
    for name, (pick, worst) in _EXTREMES.items():
        if name in wanted or f"arg{name}" in wanted:
            found[name] = runs.joined(pick, used := valid(values, worst))
        if f"arg{name}" in wanted:
            found[f"arg{name}"] = runs.where_first(used, found[name], valid(flat, -1))
    if "values" in wanted:
        found["values"] = values if is_valid is None else values[is_valid]
    return {name: to_host(column) for name, column in found.items()}


def combined(parts: Sequence[Groups]) -> Groups:
    """One group for each image and label, in that order. ``values`` come sorted in each."""
    every = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    values = every.pop("values", None)
    order = np.lexsort((every["label"], every["image"]))
    own = {name: column[order] for name, column in every.items()}
    runs = Runs(own["image"], own["label"])
    found = {}
    with np.errstate(all="ignore"):
        for name, column in own.items():
            found[name] = runs.joined(join_for(name), column)
        if "spread" in own:
            apart = own["sum"] / own["count"] - runs.spread(found["sum"] / found["count"])
            found["spread"] += runs.joined(
                np.add, np.where(own["count"], own["count"] * apart**2, 0)
            )
    for name in _EXTREMES.keys() & own.keys():
        if f"arg{name}" in own:
            found[f"arg{name}"] = runs.where_first(own[name], found[name], own[f"arg{name}"])
        found[name][found["count"] == 0] = np.nan
    if values is not None:
        owners = runs.spread(np.arange(len(runs.starts)))[np.argsort(order)].repeat(every["count"])
        found["values"] = values[np.lexsort((values, owners))]
    return found


def statistic_by_group(groups: Groups, statistic: Statistic) -> Any:
    if statistic.quantile is None:
        return statistic_of(groups, statistic.name)
    counts = groups["count"]
    values = np.append(groups["values"], np.nan)
    ends = np.cumsum(counts)
    pairs, fraction = ranks.ranks_around(counts, [statistic.quantile])
    found = ranks.between(values[(ends - counts)[:, None] + pairs], fraction)[:, 0]
    return np.where((counts == 0) | np.isnan(values[ends - 1]), np.nan, found)

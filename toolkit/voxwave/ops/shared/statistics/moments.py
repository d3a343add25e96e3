"""Partial sums and extremes on the host: merging them, and the statistics that they give.

``spread`` is the sum of squares around a part's own mean, so no offset cancels. Without a valid
sample, an extreme is NaN and its index -1.
"""

from typing import Any

import numpy as np

#: By name, an array with a value for each place.
Moments = dict[str, Any]


def merged(first: Moments, second: Moments) -> Moments:
    a = first["count"]
    b = second["count"]
    both = {"count": a + b}
    with np.errstate(all="ignore"):
        if "sum" in first:
            both["sum"] = first["sum"] + second["sum"]
        if "spread" in first:
            between = abs(second["sum"] / b - first["sum"] / a) ** 2 * (a / (a + b) * b)
            both["spread"] = first["spread"] + second["spread"] + np.where(a * b > 0, between, 0)
        for name, beats in ("min", np.less), ("max", np.greater):
            if name not in first:
                continue
            x = first[name]
            y = second[name]
            arg = f"arg{name}"
            wins = beats(y, x) | ((y != y) & (x == x))
            if arg in first:  # of equals, the first in the whole array
                wins |= ((x == y) | ((x != x) & (y != y))) & (second[arg] < first[arg])
            wins = (wins | (a == 0)) & (b > 0)
            both |= {
                key: np.where(wins, second[key], first[key]) for key in (name, arg) if key in first
            }
    return both


def statistic_of(moments: Moments, name: str) -> Any:
    with np.errstate(all="ignore"):
        if name == "mean":
            return moments["sum"] / moments["count"]
        if name == "rms":
            return np.hypot(statistic_of(moments, "std"), abs(statistic_of(moments, "mean")))
        if name in ("var", "std"):
            variance = moments["spread"] / moments["count"]
            return variance if name == "var" else np.sqrt(variance)
    return moments[name]

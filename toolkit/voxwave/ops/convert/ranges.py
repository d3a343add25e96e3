"""``--range``: the values that are drawn darkest and brightest."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import to_host
from voxwave.core.chain import Node
from voxwave.core.errors import ParameterError
from voxwave.core.inputs import HostArray
from voxwave.core.passes import Passes
from voxwave.ops.shared.statistics.names import Statistic
from voxwave.ops.shared.statistics.reduced_axes import ReducedAxes
from voxwave.ops.shared.statistics.steps import statistics_of


class Limit(NamedTuple):
    value: float
    is_percentile: bool = False


Range = tuple[Limit, Limit]
ALL_VALUES = (Limit(0, True), Limit(100, True))


def parse_ranges(text: str) -> tuple[Range, ...]:
    """Read one pair such as "0.1%,99.9%" or "100,4000", or a pair for each channel."""
    problem = ParameterError(
        "--range takes a low and a higher limit, as in 100,4000 or 0.1%,99.9%, or such a pair for "
        f"each channel; not {text!r}"
    )
    words = [word.strip() for word in text.split(",")]
    try:
        limits = [Limit(float(word.removesuffix("%")), word.endswith("%")) for word in words]
        ranges = tuple(zip(limits[::2], limits[1::2], strict=True))
    except ValueError:
        raise problem from None
    for limit in limits:
        if not (0 <= limit.value <= 100 if limit.is_percentile else math.isfinite(limit.value)):
            raise problem
    for low, high in ranges:
        if low.is_percentile == high.is_percentile and low.value >= high.value:
            raise problem
    return ranges


def limits_of(
    passes: Passes, source: Node, axes: tuple[int, ...], ranges: Sequence[Range]
) -> HostArray:
    """Return the two values for each channel. Percentiles are of the finite values on ``axes``."""
    percents = sorted({one.value for pair in ranges for one in pair if one.is_percentile})
    found: Any = None
    if percents:
        image = source.description
        along = ReducedAxes(image, axes, ignores=image.dtype.kind not in "biu")
        wanted = tuple(Statistic(f"p{percent}", percent / 100) for percent in percents)
        output = along.described(np.dtype(np.float64), len(wanted))
        found = to_host(passes.held(statistics_of(passes, source, along, wanted, output)))
        found = found.reshape(-1, len(wanted))

    def value(limit: Limit, channel: int) -> float:
        if not limit.is_percentile:
            return limit.value
        return float(found[channel, percents.index(limit.value)])

    return np.array([[value(one, number) for one in pair] for number, pair in enumerate(ranges)])


def levels(values: HostArray, low: float, high: float) -> HostArray:
    """Return the level of each value, from 0 to 255. Limits that meet are a threshold."""
    with np.errstate(all="ignore"):
        floats = values.astype(np.float64)
        if not high > low:
            return (floats > low).astype(np.uint8) * np.uint8(255)
        floats -= low
        floats *= 255 / (high - low)
        return np.rint(np.fmin(np.fmax(floats, 0), 255)).astype(np.uint8)

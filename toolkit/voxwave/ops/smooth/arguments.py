"""From the arguments of a function or a command to a filter step."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from voxwave.core.axes import PerAxis, parse_axes
from voxwave.core.blocks import to_host
from voxwave.core.choices import precision_name
from voxwave.core.errors import ParameterError
from voxwave.core.step import Step
from voxwave.core.units import Quantity, parse_real, parse_width
from voxwave.ops.shared.separable.steps import Log, Separable, Smooth


def smooth_step(
    *, sigma: Any, taps: Any, truncate: Any, derivative: Any, kernel: str, **shared: Any
) -> Step:
    if (sigma is None) == (taps is None):
        raise ParameterError("give either --sigma or --taps")
    if taps is not None:
        if derivative is not None:
            raise ParameterError("--derivative needs --sigma; it cannot be combined with --taps")
        return Separable(taps=PerAxis("taps", (_taps(taps),)), **_shared(**shared))
    return Smooth(
        sigma=PerAxis.parse("sigma", sigma, _sigma),
        derivative=None if derivative is None else PerAxis.parse("derivative", derivative, _order),
        truncate=parse_real("truncate", truncate),
        kernel=kernel,
        **_shared(**shared),
    )


def log_step(
    *, sigma: Any, truncate: Any, kernel: str, scale_normalize: bool, **shared: Any
) -> Step:
    return Log(
        sigma=PerAxis.parse("sigma", sigma, _sigma),
        truncate=parse_real("truncate", truncate),
        kernel=kernel,
        scale_normalize=bool(scale_normalize),
        **_shared(nan="propagate", **shared),
    )


def separable_step(*, taps_per_axis: Any, **shared: Any) -> Step:
    def is_number(item: Any) -> bool:
        return hasattr(item, "__float__") and not getattr(item, "ndim", 0)

    if isinstance(taps_per_axis, str) or not hasattr(taps_per_axis, "__iter__"):
        taps_per_axis = [taps_per_axis]
    elif not isinstance(taps_per_axis, Mapping):
        listed = list(to_host(taps_per_axis))
        taps_per_axis = [listed] if all(map(is_number, listed)) else listed
    taps = PerAxis.parse("taps", taps_per_axis, lambda one: None if one is None else _taps(one))
    return Separable(taps=taps, **_shared(**shared))


def _shared(*, axes: Any, mode: str, cval: Any, nan: str | None, precision: Any) -> dict[str, Any]:
    return {
        "axes": parse_axes(axes),
        "mode": mode,
        "cval": parse_real("cval", cval),
        "nan": nan,
        "precision": precision_name(precision),
    }


def _sigma(given: Any) -> Quantity:
    return parse_width("sigma", given)


def _order(given: Any) -> int:
    order = parse_real("derivative", given)
    if order not in (0, 1, 2):
        raise ParameterError(f"a derivative's order must be 0, 1 or 2, not {given}")
    return int(order)


def _taps(given: Any) -> tuple[float, ...]:
    listed = given.split(",") if isinstance(given, str) else to_host(given)
    if not hasattr(listed, "__len__") or np.asarray(listed, dtype=object).ndim != 1:
        raise ParameterError("taps must be a list of numbers, such as 1,2,1")
    if np.iscomplexobj(listed):
        raise ParameterError("taps must be real numbers")
    taps = tuple(parse_real("each tap", tap) for tap in listed)
    if len(taps) % 2 == 0:
        raise ParameterError(
            f"there must be an odd number of taps, to have a centre, not {len(taps)}"
        )
    if not all(map(math.isfinite, taps)):
        raise ParameterError("taps must be finite")
    return taps

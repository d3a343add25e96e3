"""The statistics by name, and what each makes of a type."""

import re
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.choices import EXTENTS, SHAPE_MEASURES, STATISTICS, THRESHOLDS
from voxwave.core.dtypes import DType, real_type, require_numbers, result_type
from voxwave.core.errors import ComplexOrderError, ParameterError

#: The sums and extremes that each is made from, beside the count.
MOMENTS = {
    "min": ("min",),
    "max": ("max",),
    "argmin": ("min", "argmin"),
    "argmax": ("max", "argmax"),
    "count": (),
    **dict.fromkeys(("sum", "mean"), ("sum",)),
    **dict.fromkeys(("std", "var", "rms"), ("sum", "spread")),
}
#: Those of an object's shape.
GEOMETRY = (*EXTENTS, *SHAPE_MEASURES)


class Statistic(NamedTuple):
    name: str
    #: From 0 to 1, for the median and the percentiles.
    quantile: float | None = None

    @property
    def selects(self) -> bool:
        """Whether it is one of the samples, and so is never NaN for integers."""
        return self.name in ("min", "max")

    @property
    def keeps_units(self) -> bool:
        return self.selects or self.quantile is not None or self.name in ("mean", *THRESHOLDS)

    @property
    def keeps_value_unit(self) -> bool:
        return self.keeps_units or self.name in ("std", "sum", "rms")

    @property
    def mixes_values(self) -> bool:
        return self.quantile is not None or self.name in ("sum", "mean", "std", "var", "rms")

    def dtype(self, source: DType, precision: str | None) -> DType:
        require_numbers(source)
        if source.kind == "c" and self.name not in ("sum", "mean", "std", "var", "rms", "count"):
            raise ComplexOrderError(
                f"complex values have no order, so they have no {self.name}; take their abs first"
            )
        if self.selects:
            return source
        if self.name in ("count", "argmin", "argmax"):
            return np.dtype(np.int64)
        return (result_type if self.name in ("sum", "mean") else real_type)(source, precision)


def parse_statistics(given: Any) -> tuple[Statistic, ...]:
    names = given.split(",") if isinstance(given, str) else list(given)
    found = tuple(_statistic(str(name).strip().lower()) for name in names)
    if not found or len(set(found)) < len(found):
        raise ParameterError(f"op must name each statistic once, not {given!r}")
    return found


def _statistic(name: str) -> Statistic:
    if name in (*MOMENTS, *THRESHOLDS, *GEOMETRY, "median"):
        return Statistic(name, 0.5 if name == "median" else None)
    if re.fullmatch(r"p(\d+\.?\d*|\.\d+)", name) and float(name[1:]) <= 100:
        return Statistic(name, float(name[1:]) / 100)
    raise ParameterError(
        f"op must be among {', '.join(STATISTICS)}, with N from 0 to 100, or for objects "
        f"{', '.join(GEOMETRY)}; not {name!r}"
    )

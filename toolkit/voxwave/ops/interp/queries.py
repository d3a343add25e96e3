"""The positions to interpolate at: a list, or an even grid that takes no memory."""

import math
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu, to_host
from voxwave.core.errors import ParameterError
from voxwave.core.limits import MOST_POINTS
from voxwave.core.regions import Shape
from voxwave.ops.interp.knots import Knots
from voxwave.system.parallel import in_parallel

_CHUNK = 2**18


class Queries(ABC):
    """They are counted flat, in C order."""

    shape: Shape

    @abstractmethod
    def take(self, span: range, xp: Any) -> Block:
        """These queries, as an array of that module."""

    @property
    @abstractmethod
    def direction(self) -> int:
        """1 if they never fall, -1 if they never rise, or else 0."""

    @property
    @abstractmethod
    def even_step(self) -> tuple[float, float] | None:
        """The first one and the step, if they are evenly spaced."""

    def count_outside(self, low: Any, high: Any) -> int:
        return 0


@dataclass(frozen=True, eq=False)
class Listed(Queries):
    values: Block
    shape: Shape

    def take(self, span: range, xp: Any) -> Block:
        is_whole = len(span) == len(self.values)
        return xp.asarray(
            self.values if is_whole else self.values[span.start : span.stop : span.step]
        )

    @cached_property
    def direction(self) -> int:
        earlier = self.values[:-1]
        later = self.values[1:]
        if np.isnan(self.values[:1]).any():
            return 0
        return 1 if (later >= earlier).all() else -1 if (later <= earlier).all() else 0

    @cached_property
    def even_step(self) -> tuple[float, float] | None:
        values = self.values
        if on_gpu(values) or len(self.shape) != 1 or len(values) < 2:
            return None
        with np.errstate(all="ignore"):
            step = (values[-1] - values[0]) / (len(values) - 1)
            # The first few settle it for most lists.
            for part in values[:16], values:
                if not step or not (abs(np.diff(part) - step) <= 1e-6 * abs(step)).all():
                    return None
        return float(values[0]), float(step)

    def count_outside(self, low: Any, high: Any) -> int:
        def count(start: int) -> int:
            part = self.values[start : start + _CHUNK]
            return int(np.count_nonzero(part < low) + np.count_nonzero(part > high))

        if on_gpu(self.values):
            return int(((self.values < low) | (self.values > high)).sum())
        return sum(in_parallel(count, range(0, len(self.values), _CHUNK)))


@dataclass(frozen=True, eq=False)
class Grid(Queries):
    """Worked out in ratios of integers, so that three steps of 0.1 end on 0.3 itself."""

    first: np.floating[Any]
    #: No query passes it.
    last: np.floating[Any]
    step: Fraction
    shape: Shape
    #: What is this near to one of the knots is on it.
    tolerance: float
    knots: Block | None

    @classmethod
    def over(cls, knots: Knots, step: Fraction | None, count: int, rounding: float) -> "Grid":
        """By step, or else by count. ``rounding`` is the relative error of the knots."""
        first, last = knots.ends[:: -1 if knots.descends else 1]
        span = abs(_decimal(last) - _decimal(first))
        if span > sys.float_info.max:
            raise ParameterError("the coordinate's range is more than a float64 can hold")
        size = span / max(count - 1, 1) if step is None else step
        tolerance = min(Fraction(rounding * float(max(abs(first), abs(last)))), size / 1000)
        if step is not None:
            count = math.floor((span + tolerance) / step) + 1
        if count > MOST_POINTS:
            raise ParameterError(
                f"--step makes over {MOST_POINTS} points, the limit; give a larger one"
            )
        size = min(size, span) if count < 2 else size
        return cls(
            first, last, size if last > first else -size, (count,), float(tolerance), knots.values
        )

    def take(self, span: range, xp: Any) -> Block:
        home = xp if self.knots is None else array_module(self.knots)
        dtype = np.asarray(self.first).dtype
        start = _decimal(self.first)
        divisor = math.lcm(start.denominator, self.step.denominator)
        offset = int(start * divisor)
        stride = int(self.step * divisor)
        values = home.arange(span.start, span.stop, span.step).astype(dtype)
        if max(abs(offset) + abs(stride) * self.shape[0], divisor) <= 2**53:
            values = (values * float(stride) + float(offset)) / float(divisor)
        else:
            leading = float(self.step)
            step = dtype.type(leading) + float(self.step - Fraction(leading))
            values = values * step + self.first
        values = home.clip(values, *sorted((self.first, self.last)))
        if self.knots is not None and len(values):
            near = self.knots[
                home.minimum(
                    home.searchsorted(self.knots, values - self.tolerance), len(self.knots) - 1
                )
            ]
            values = home.where(abs(near - values) <= self.tolerance, near, values)
        elif len(values):
            values = home.where(abs(self.last - values) <= self.tolerance, self.last, values)
        return to_host(values) if xp is np else xp.asarray(values)

    @property
    def direction(self) -> int:
        return 1 if self.step > 0 else -1

    @property
    def even_step(self) -> tuple[float, float] | None:
        return (float(self.first), float(self.step)) if self.shape[0] > 1 else None


def _decimal(value: Any) -> Fraction:
    """The shortest decimal that reads as this float; a whole number as it is."""
    return Fraction(int(value) if value == int(value) else str(value))

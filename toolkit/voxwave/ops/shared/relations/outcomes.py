"""A relation as the set of outcomes that satisfy it; and any number as one of the data's type."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from voxwave.core.dtypes import DType, integer_range

# As in order.cuh.
LESS = 1
EQUAL = 2
GREATER = 4
UNORDERED = 8
NEVER = 0
ALWAYS = 15
OUTCOMES = {
    "le": LESS | EQUAL,
    "lt": LESS,
    "ge": GREATER | EQUAL,
    "gt": GREATER,
    "eq": EQUAL,
    "ne": LESS | GREATER | UNORDERED,
}


def in_own_type(outcomes: int, number: Any, dtype: DType) -> tuple[int, Any]:
    """Return outcomes and a value of ``dtype`` that select the same elements as the given ones.

    No element lies between a number and its neighbour in the type, so the neighbour can stand in.
    """
    if number != number:
        return ALWAYS if outcomes & UNORDERED else NEVER, dtype.type(0)
    exact = _exact(number)
    if dtype.kind == "f":
        with np.errstate(all="ignore"):
            largest = _exact(np.finfo(dtype).max)
            finite = max(-largest, min(exact, largest))
            neighbour = dtype.type(number if abs(exact) == math.inf else _long_double(finite))
    else:
        low, high = integer_range(dtype)
        neighbour = dtype.type(math.floor(max(low, min(exact, high))))
    if _exact(neighbour) == exact:
        return outcomes, neighbour
    # An element that equals the neighbour lies on the neighbour's side of the number.
    side = LESS if _exact(neighbour) < exact else GREATER
    return outcomes & ~EQUAL | (EQUAL if outcomes & side else 0), neighbour


def _exact(number: Any) -> Any:
    """Return the number as a Fraction, or an infinity as it is."""
    if isinstance(number, np.integer | np.bool_):
        return Fraction(int(number))
    return float(number) if abs(number) == math.inf else Fraction(*number.as_integer_ratio())


def _long_double(ratio: Fraction) -> Any:
    """Round the ratio without overflow on the way, however long its two integers are."""
    shift = 64 - (ratio.numerator.bit_length() - ratio.denominator.bit_length())
    return np.ldexp(np.longdouble(round(ratio * Fraction(2) ** shift)), -shift)

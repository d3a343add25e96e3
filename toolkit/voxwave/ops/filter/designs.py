"""Recursive filters: the sections that ``--design``, ``--notch`` and ``--sos`` mean."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import as_block, to_host
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import ParameterError
from voxwave.core.step import NOT_FINITE, Counts, Report
from voxwave.core.units import counted, parse_real, whole_number
from voxwave.data.array import Array
from voxwave.ops.shared.recursion.bound import Recursive
from voxwave.ops.shared.recursion.recurrence import MOST_SECTIONS, Recurrence

#: What follows each family's order.
_FAMILIES = {"butter": (), "cheby1": ("RIPPLE",), "bessel": (), "ellip": ("RIPPLE", "STOP")}
_MOST_DECIBELS = 300
#: Rows of b0, b1, b2, 1, a1 and a2.
Sections = tuple[tuple[float, ...], ...]


class Design(NamedTuple):
    family: str
    order: int
    #: The ripple in the pass band and the attenuation in the stop band, as far as it has them.
    decibels: tuple[float, ...]

    def sections(self, band: str, cycles: Sequence[float]) -> Any:
        import scipy.signal  # slow to import

        edges = 2 * np.squeeze(cycles)
        design = getattr(scipy.signal, self.family)
        return design(self.order, *self.decibels, edges, band, output="sos")


def parse_design(name: str, given: Any) -> Design:
    if isinstance(given, Design):
        return given
    family, *numbers = str(given).strip().lower().split(":")
    if family not in _FAMILIES or len(numbers) != 1 + len(_FAMILIES[family]):
        forms = ", ".join(":".join((one, "N", *more)) for one, more in _FAMILIES.items())
        raise ParameterError(f"{name} must be one of {forms}, as in butter:4; not {given!r}")
    if (order := whole_number(numbers[0], 1, MOST_SECTIONS)) is None:
        raise ParameterError(f"a filter's order is from 1 to {MOST_SECTIONS}, not {numbers[0]!r}")
    decibels = tuple(parse_real("a ripple", one.removesuffix("db")) for one in numbers[1:])
    if not (np.diff([0, *decibels, _MOST_DECIBELS]) > 0).all():
        raise ParameterError(
            f"RIPPLE and STOP are decibels from 0 to {_MOST_DECIBELS}, and STOP is the larger, "
            f"as in ellip:4:0.5:60; not {given!r}"
        )
    return Design(family, order, decibels)


def parse_quality(name: str, given: Any) -> float:
    if not 0 < (quality := parse_real(name, given)) < math.inf:
        raise ParameterError(f"{name} must be positive and finite, not {given}")
    return quality


def notch_sections(cycles: Sequence[float], quality: float) -> Any:
    from scipy.signal import iirnotch  # slow to import

    if max(cycles) / quality >= 0.5:
        raise ParameterError("the notch would be wider than the whole spectrum; raise --quality")
    return np.array([np.concatenate(iirnotch(2 * one, quality)) for one in cycles])


def parse_sections(name: str, given: Any) -> Sections:
    titles = getattr(given, "columns", ())
    if isinstance(given, Array):
        titles = given._describe(given.data).metadata.channel_names
    values = given.data if isinstance(given, Array) else given
    rows = np.atleast_2d(np.squeeze(to_host(as_block(values))))
    if rows.shape[1:] == (7,) and rows[:, 0].tolist() == list(range(len(rows))):  # pandas' index
        rows, titles = rows[:, 1:], titles[1:]
    # A header of numbers, as pandas writes it, reads as a row. As a section it would be unstable.
    if len(rows) > 1 and rows[0].tolist() in (list(range(6)), list(range(1, 7))):
        rows = rows[1:]
    if rows.ndim != 2 or rows.shape[1] != 6 or not 1 <= len(rows) <= MOST_SECTIONS:
        raise ParameterError(
            f"{name} takes 1 to {MOST_SECTIONS} rows of b0, b1, b2, a0, a1 and a2, and not an "
            f"array of shape {rows.shape}"
        )
    rows = rows[:, _column_order(name, titles)]
    if rows.dtype.kind not in "iuf" or not np.isfinite(rows).all() or not rows[:, 3].all():
        raise ParameterError(f"{name} takes finite real numbers, of which no a0 is 0")
    rows = rows.astype(np.float64)
    return tuple(map(tuple, (rows / rows[:, 3:4]).tolist()))


def _column_order(name: str, titles: Any) -> list[int]:
    """Return the columns of the numerator and then of the denominator, by their names if any."""
    matches = [re.fullmatch(r"\W*([ab])[\W_]*(\d)\W*", str(one).lower()) for one in titles]
    keys = [(one[1] == "a", one[2]) for one in matches if one]
    if not keys:
        return list(range(6))
    if len(set(keys)) != 6 or sum(is_denominator for is_denominator, _ in keys) != 3:
        raise ParameterError(f"the columns of {name} must be named b0, b1, b2, a0, a1 and a2")
    return sorted(range(6), key=keys.__getitem__)


def require_stable(sections: Any, is_causal: bool) -> None:
    """Refuse poles outside the unit circle. One at 1 has no steady state to start a sweep from."""
    first, second = sections[:, 4], sections[:, 5]
    slack = 1e-15
    if not ((abs(second) <= 1 + slack) & (abs(first) <= 1 + second + slack)).all():
        raise ParameterError(
            "the filter is unstable, so its result would grow without bound; each row of --sos "
            "is b0, b1, b2, a0, a1, a2, with all its digits"
        )
    if not is_causal and not (1 + first + second).all():
        raise ParameterError(
            "the filter has a pole at frequency 0, so it cannot run forwards and back; give "
            "--causal, or for so low an edge first lower the rate with interp --method sinc"
        )


class BoundRecursive(Recursive):
    counts_not_finite = True
    picture = "response"

    def __init__(
        self, source: Description, dtype: DType, axis: int, sections: Any, is_causal: bool
    ) -> None:
        super().__init__(source, dtype, axis, Recurrence(sections, not is_causal))
        self.axes = [axis]
        self._steady_gain = float(self.gain(np.zeros(1))[0])

    def gain(self, cycles: Any) -> Any:
        """Return the gain at frequencies in cycles a sample."""
        delays = np.exp(-2j * np.pi * np.outer(range(3), cycles))
        sections = self.recurrence.sections
        with np.errstate(all="ignore"):
            once = abs(np.prod(sections[:, :3] @ delays / (sections[:, 3:] @ delays), 0))
        return once**2 if self.recurrence.is_zero_phase else once

    @property
    def slowest(self) -> float:
        """This is a frequency, in cycles a sample, below which the gain hardly changes."""
        # A section's denominator at frequency 0 is the product of its poles' distances from 1.
        distance = math.sqrt(abs(self.recurrence.sections[:, 3:].sum(1)).min())
        return min(max(distance / 200, 1e-8), 1e-3)

    @property
    def keeps_units(self) -> bool:
        return abs(self._steady_gain - 1) < 1e-3

    @property
    def keeps_value_unit(self) -> bool:
        return math.isfinite(self._steady_gain)

    @property
    def is_signed(self) -> bool:
        return self._steady_gain < 1e-3

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            return {}
        return {
            NOT_FINITE: f"{counts[NOT_FINITE]} of the input's samples held NaN or Inf, and the "
            "stretches between them are filtered one by one; interp --nan fill fills them in"
        }

    def report(self, device: int | None) -> Report:
        way = "forwards and back" if self.recurrence.is_zero_phase else "forwards"
        return Report({}, (f"{counted(len(self.recurrence.sections), 'section')}, {way}",))

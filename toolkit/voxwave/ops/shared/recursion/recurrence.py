"""What is carried from sample to sample, and how it passes through many samples at once."""

import decimal
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

#: A filter's state lies in a thread's registers.
MOST_SECTIONS = 32
# With poles near 1, the powers of a filter's matrix cancel far more digits than float64 has.
_DIGITS = 80


class Entries(NamedTuple):
    """The states with which the sweeps enter a part of the lines. None is a state of rest.

    Each is (outer, inner, order + 1). The last number is 1 where a gap has cut the state off from
    what came before.
    """

    forward: Any = None
    backward: Any = None


@dataclass(eq=False)
class Recurrence:
    #: Rows of b0, b1, b2, 1, a1, a2, as SciPy's. Without any, it is a running sum.
    sections: Any = field(default_factory=lambda: np.empty((0, 6)))
    #: Whether it runs forwards and back.
    is_zero_phase: bool = False
    #: Whether a sum passes over NaN and Inf. A filter always starts anew after them.
    skips: bool = False

    @property
    def order(self) -> int:
        return 2 * len(self.sections) or 1

    @cached_property
    def padding(self) -> int:
        """This is how many samples are mirrored beyond each end, as in SciPy's sosfiltfilt."""
        if not self.is_zero_phase:
            return 0
        unused = min((self.sections[:, column] == 0).sum() for column in (2, 5))
        return 3 * (self.order + 1 - int(unused))

    @cached_property
    def steady(self) -> Any:
        """This is the state under a constant input of 1, which only a zero-phase filter uses."""
        state = np.zeros(self.order)
        if self.is_zero_phase:
            level = 1.0
            for number, (b0, b1, b2, _, a1, a2) in enumerate(self.sections):
                gain = (b0 + b1 + b2) / (1 + a1 + a2)
                state[2 * number : 2 * number + 2] = level * (gain - b0), level * (b2 - a2 * gain)
                level *= gain
        return state

    def passing(self, samples: int) -> Any:
        """Return the matrix that takes a state through so many samples of 0."""
        if not len(self.sections):
            return np.ones((1, 1))
        with decimal.localcontext(decimal.Context(prec=_DIGITS)):
            return np.linalg.matrix_power(self._one_sample(), samples).astype(np.float64)

    def _one_sample(self) -> Any:
        # Each row gives one quantity in terms of the old state.
        old = np.eye(self.order, dtype=int).astype(object)
        new = []
        value = 0 * old[0]
        for number, section in enumerate(self.sections.tolist()):
            b0, b1, b2, _, a1, a2 = map(decimal.Decimal, section)
            result = b0 * value + old[2 * number]
            new += [b1 * value - a1 * result + old[2 * number + 1], b2 * value - a2 * result]
            value = result
        return np.array(new)

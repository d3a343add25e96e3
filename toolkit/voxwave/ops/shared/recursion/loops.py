"""The inner loops of a recurrence, for blocks large enough to repay Numba's start."""

from typing import Any

import numba
import numpy as np

from voxwave.ops.shared.jit import compiled

#: So many sections run together, so that none waits for its own last result.
AT_ONCE = 4


@numba.njit(fastmath={"contract"})  # type: ignore[untyped-decorator]
def _through(section: Any, value: float, state: Any) -> tuple[float, Any]:
    """Return a section's result and its new state, by five fused operations."""
    b0, b1, b2, _, a1, a2 = section
    result = b0 * value + state[0]
    return result, (b1 * value + state[1] - a1 * result, b2 * value - a2 * result)


@compiled
def filter_rows(sections: Any, rows: Any, states: Any) -> None:
    """Change the rows and their states in place. The sections are a tuple of four tuples."""
    for row in range(len(rows)):
        values = rows[row]
        own = states[row]
        a, b, c, d = (own[0], own[1]), (own[2], own[3]), (own[4], own[5]), (own[6], own[7])
        for i in range(len(values)):
            value, a = _through(sections[0], values[i], a)
            value, b = _through(sections[1], value, b)
            value, c = _through(sections[2], value, c)
            values[i], d = _through(sections[3], value, d)
        for at, number in enumerate(a + b + c + d):
            own[at] = number


@compiled
def sum_lines(lines: Any, results: Any, totals: Any, skips: bool) -> None:
    """The lines run along the last of three axes. Their totals are changed in place."""
    for row in range(lines.shape[0]):
        for column in range(lines.shape[1]):
            total = totals[row, column]
            for i in range(lines.shape[2]):
                value = lines[row, column, i]
                if skips and not np.isfinite(value):
                    results[row, column, i] = np.nan
                else:
                    total += value
                    results[row, column, i] = total
            totals[row, column] = total

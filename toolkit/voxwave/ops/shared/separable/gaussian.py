"""Taps of the sampled Gaussian and its derivatives, at any σ.

A σ far wider than the axis has too many taps to list. Only their sums over each folded
position matter, and those have a closed form.
"""

import math

import numpy as np

from voxwave.ops.shared.edges.folding import Comb, Taps, folded_combs

# Beyond this many σ the Gaussian is zero in float64.
_UNDERFLOW_SIGMAS = 39
# At this σ the derivative taps have reached their limits, [-1/2, 0, 1/2] and [1, -2, 1],
# to the last bit; a little below it their formulas would divide zero by zero.
_NARROWEST_DERIVATIVE = 0.1
# B(2j) / (2j)!, for the Euler–Maclaurin formula.
_BERNOULLI = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160)


def gaussian_taps(
    sigma: float, truncate: float, orders: tuple[int, ...], kernel: str, length: int, mode: str
) -> list[Taps]:
    """Return correlation taps for each derivative order, of one radius, folded onto the axis."""
    radius = int(min(truncate, _UNDERFLOW_SIGMAS) * sigma + 0.5)
    if max(orders) == 0 and radius == 0:
        return [np.ones(1)]
    if max(orders) > 0 and kernel == "corrected":
        radius = max(radius, 1)
        sigma = max(sigma, _NARROWEST_DERIVATIVE)

    combs = folded_combs(radius, length, mode)
    weight = _total(0, sigma, radius)

    def moment_taps(power: int) -> Taps:
        """Return normalised Gaussian taps times (offset / σ) ** power."""
        return _comb_sums(power, sigma, combs) / weight

    def taps(order: int) -> Taps:
        if order == 0:
            return moment_taps(0)
        if kernel == "sampled":
            return (
                moment_taps(1) if order == 1 else moment_taps(2) - moment_taps(0)
            ) / sigma**order
        variance = _total(2, sigma, radius) / weight
        if order == 1:
            return moment_taps(1) / (variance * sigma)
        wide = max(int(8 * sigma + 0.5), 1)
        second, fourth = (_total(power, sigma, wide) / _total(0, sigma, wide) for power in (2, 4))
        return (moment_taps(2) - variance * moment_taps(0)) * 2 / ((fourth - second**2) * sigma**2)

    return [taps(order) for order in orders]


def _total(power: int, sigma: float, radius: int) -> float:
    everything = Comb(np.array([-radius]), np.array([2 * radius + 1]), 1, np.ones(1))
    return float(_comb_sums(power, sigma, everything)[0])


def _comb_sums(power: int, sigma: float, comb: Comb) -> Taps:
    """Sum u**power · exp(−u²/2), with u = offset / σ, over the offsets of each comb."""
    step = comb.step / sigma
    dense = (comb.teeth > 64) & (step < 1 / 8)
    count = np.where(dense, 0, comb.teeth)
    longest = int(count.max())
    sums = np.zeros(len(count))
    if dense.any():
        first = comb.first[dense] / sigma
        last = comb.last[dense] / sigma
        sums[dense] = _euler_maclaurin(power, first, last, step)
    batch = max(1, 2**16 // len(sums))
    for start in range(0, longest, batch):
        teeth = np.arange(start, min(start + batch, longest))[:, None]
        u = (comb.first + teeth * comb.step) / sigma
        sums += (u**power * np.exp(-0.5 * u * u) * (teeth < count)).sum(axis=0)
    return comb.share * sums


def _euler_maclaurin(power: int, first: Taps, last: Taps, step: float) -> Taps:
    """Return the combs' sums from their ends alone, exact to rounding for a step under 1/8."""
    from numpy.polynomial import hermite_e

    # In the Hermite basis, differentiating p(u)·exp(−u²/2) shifts p's coefficients up by one
    # and flips their sign; integrating does the reverse and leaves an error function.
    series = hermite_e.poly2herme([0] * power + [1])
    erf = np.vectorize(math.erf, otypes=[float])

    def at_end(u: Taps, side: int) -> Taps:
        polynomial = side * hermite_e.hermeval(u, series) / 2
        polynomial -= hermite_e.hermeval(u, [*series[1:], 0]) / step
        for term, factor in enumerate(_BERNOULLI):
            order = 2 * term + 1
            polynomial -= factor * step**order * hermite_e.hermeval(u, [0] * order + [*series])
        area = series[0] * math.sqrt(math.pi / 2) * erf(u / math.sqrt(2)) / step
        return np.asarray(area + polynomial * np.exp(-0.5 * u * u))

    return at_end(last, 1) - at_end(first, -1)

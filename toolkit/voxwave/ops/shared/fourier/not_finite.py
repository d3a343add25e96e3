"""NaN and Inf in a correlation by FFT, which would spread them over the whole transform."""

from collections.abc import Callable

import numpy as np

from voxwave.core.blocks import Block, array_module


def correlate_around_not_finite(
    tile: Block,
    with_weights: Callable[[Block], Block],
    with_signs: Callable[[Block], Block],
    count_in_reach: Callable[[Block], Block],
) -> Block:
    """Return the correlation with NaN and Inf only where summing the taps would give them.

    The first two functions correlate with the kernel, and with its signs. The third counts, for
    each result, the true samples of a mask that its kernel reaches.
    """
    xp = array_module(tile)
    finite = xp.isfinite(tile)
    result = with_weights(xp.where(finite, tile, 0))
    if finite.all():
        return result
    # Infinities of one sign give an infinity; anything else that is not finite gives NaN.
    hits = count_in_reach(~finite)
    pull = xp.rint(with_signs(xp.where(xp.isinf(tile), xp.sign(tile), 0)))
    spoiled = xp.where(abs(pull) == hits, pull * np.inf, np.nan)
    return xp.where(hits == 0, result, spoiled)

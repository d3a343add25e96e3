"""Factors of A − shift·I, for a shift at a given value or just beyond an end of the spectrum."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from voxwave.ops.eigen.operators import OutOfProducts
from voxwave.ops.shared.sparse.factors import Factors, Singular, symmetric_order
from voxwave.system.session import current_session

#: A shift, and what solves for columns with it.
Inverse = tuple[float, Callable[[Any], Any]]
# These are fractions of ``norms``: the scale of the matrix's shortest rows, and its own.
_NUDGES = (0.0, 1e-13, 1e-11, 1e-9)
_STEPS = (1e-13, 1e-10, 1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1)


def inverse_near(matrix: Any, value: float, norms: tuple[float, float]) -> Inverse:
    """Shift by the value, or by a little more if that is an eigenvalue itself."""
    for nudge in sorted({nudge * norm for nudge in _NUDGES for norm in norms}):
        shift = value + nudge
        with suppress(Singular):
            return shift, Factors(_shifted(matrix, shift)).solve
    raise OutOfProducts("the shifted matrix has no factors")


def inverse_below(matrix: Any, estimate: float, norms: tuple[float, float]) -> Inverse:
    """Shift to just below the smallest eigenvalue, of which ``estimate`` is an upper bound.

    Only there is the shifted matrix positive definite, which its pivots show.
    """
    from scipy.sparse.linalg import splu

    least, norm = norms
    diagonal = matrix.diagonal().real
    gershgorin = float((diagonal + abs(diagonal) - abs(matrix).sum(axis=1)).min())
    surely_below = gershgorin - _STEPS[0] * norm
    # Many matrices are definite or nearly so, with their smallest values crowded around 0.
    guesses = {origin - step * norm for origin in (0.0, estimate) for step in _STEPS}
    guesses = {one for one in guesses if surely_below < one < estimate - _STEPS[3] * norm}
    if least < norm:  # the estimate says nothing at the scale of the short rows
        guesses |= {-step * least for step in (*_STEPS, 1, 10, 100) if -step * least > surely_below}
    for shift in (*sorted(guesses, reverse=True), surely_below):
        with suppress(RuntimeError):
            lu = splu(_shifted(matrix, shift), **symmetric_order(0.0))
            if np.array_equal(lu.perm_r, lu.perm_c) and (lu.U.diagonal().real > 0).all():
                return shift, lu.solve
    raise OutOfProducts("the shifted matrix has no factors")


def _shifted(matrix: Any, shift: float) -> Any:
    from scipy.sparse import eye_array

    current_session().on_round("factorising", 0.0)
    return (matrix - shift * eye_array(matrix.shape[0])).tocsc()

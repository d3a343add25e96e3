"""The stopping rule of an iteration, for each column, and its history."""

import math
import time
from typing import Any

import numpy as np

from voxwave.core.errors import ConvergenceError
from voxwave.ops.solve.space import Scalars
from voxwave.system.session import current_session

_TELLING_SECONDS = 0.1


class Watch:
    """A method notes its relative residuals here, and goes on while any column is active."""

    def __init__(self, method: str, limit: int, patience: int | None, tolerance: float) -> None:
        """The method has stalled after ``patience`` rounds that did not halve its residual."""
        self.method = method
        self.limit = limit
        self._patience = patience or limit
        self._tolerance = tolerance
        #: The worst residual after each round.
        self.history: list[float] = []
        self.has_broken_down = False
        self._best = math.inf
        self._best_round = 0
        self._told = time.perf_counter()

    def begin(self, sizes: Scalars, goal: float, is_active: Any) -> None:
        """Start or restart. Residuals are relative to ``sizes``, the lengths of b."""
        self.sizes = sizes
        self.goal = goal
        self.is_active = is_active.copy()

    def aim_deeper(self) -> None:
        """Forget the best residual, which proved to say too little about some rows."""
        self._best = math.inf
        self._best_round = self.rounds

    @property
    def rounds(self) -> int:
        return len(self.history)

    @property
    def has_stalled(self) -> bool:
        return self.rounds - self._best_round > self._patience

    @property
    def goes_on(self) -> bool:
        return self.rounds < self.limit and not self.has_stalled and bool(self.is_active.any())

    def ratio(self, above: Scalars, below: Scalars) -> Scalars:
        """Divide, but give 0 for a column that has stopped or would break down."""
        return np.where(self.is_active & (below != 0), above / below, 0)

    def note(self, lengths: Scalars, slopes: Scalars | None = None) -> None:
        """End a round with ‖r‖. In least squares, a small slope ends a column too."""
        residuals = lengths / self.sizes
        self.note_all((residuals if slopes is None else np.fmin(residuals, slopes))[None])

    def note_all(self, residuals: Any) -> None:
        """End several rounds, each with a row of relative residuals. NaN is a breakdown."""
        goes_on = np.logical_and.accumulate((residuals > self.goal) & (residuals < np.inf))
        was_active = np.concatenate([self.is_active[None], goes_on[:-1] & self.is_active])
        worst = np.where(was_active, residuals, 0).max(axis=1)[was_active.any(axis=1)]
        self.is_active &= goes_on[-1]
        for residual in worst.tolist():
            self.history.append(residual)
            self.has_broken_down |= not math.isfinite(residual)
            if residual < self._best / 2:
                self._best = residual
                self._best_round = self.rounds
        if self.has_broken_down:
            self.is_active[:] = False
        elif time.perf_counter() > self._told + _TELLING_SECONDS:
            self._tell()

    def _tell(self) -> None:
        session = current_session()
        if session.cancelled.is_set():
            raise ConvergenceError("the call was stopped")
        self._told = time.perf_counter()
        fraction = self.rounds / self.limit
        if 0 < self._tolerance < 1 and 0 < self._best < math.inf:
            fraction = max(fraction, math.log(self._best) / math.log(self._tolerance))
        state = f"{self.method}, iteration {self.rounds}, residual {self.history[-1]:.1e}"
        session.on_round(state, min(fraction, 1.0))

"""Choosing methods, and running each until the true residual meets the tolerance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block, to_host
from voxwave.core.errors import ConvergenceError, ParameterError
from voxwave.core.units import counted
from voxwave.ops.shared.sparse.factors import (
    ALWAYS_CHEAP_ROWS,
    Singular,
    factors_fit,
    is_cheap_to_factorise,
)
from voxwave.ops.solve import direct
from voxwave.ops.solve.general import bicgstab, gmres
from voxwave.ops.solve.lsmr import lsmr
from voxwave.ops.solve.space import Scalars
from voxwave.ops.solve.symmetric import cg, minres
from voxwave.ops.solve.system import Misfit, System
from voxwave.ops.solve.watch import Watch

_ITERATIVE = {"cg": cg, "minres": minres, "bicgstab": bicgstab, "gmres": gmres, "lsmr": lsmr}
# A method's own residual drifts from the true one, so it aims a little lower.
_AIM = 0.9
_MOST_REFINEMENTS = 8
# So many restarts in a row may bring no gain.
_MOST_IDLE_RESTARTS = 3
# Beyond this ratio between the lengths of columns, LSMR gets nowhere without scaling them.
_WIDEST_COLUMN_RANGE = 1e4
# Outside this range, squares of b and of its residuals would leave that of the type.
_SAFE_SIZES = (1e-12, 1e12)
# Without a tolerance, a method that makes the residual grow so much has diverged.
_MOST_GROWTH = 1e5
_SINGULAR = (
    "the matrix is singular, so there is no one solution; --method lsmr finds an x that fits best"
)


@dataclass(frozen=True)
class Request:
    method: str
    #: None asks for just ``iterations`` rounds.
    tolerance: float | None
    iterations: int | None
    #: None leaves it to the method.
    precondition: str | None


class Way(NamedTuple):
    method: str
    reason: str
    is_weighted: bool = False
    #: Whether it goes on through a long stall, since no better way is left.
    is_patient: bool = False


@dataclass
class Outcome:
    x: Block
    misfit: Misfit
    way: Way
    watch: Watch
    is_least_squares: bool
    #: The residual of each column at the start.
    first_residuals: Scalars
    #: What was tried before, and how it ended.
    failures: list[str] = field(default_factory=list)

    @property
    def error(self) -> float:
        return float(np.nan_to_num(self.misfit.errors.max(), nan=math.inf, posinf=math.inf))

    @property
    def growth(self) -> float:
        """Return the largest factor by which a residual that is not near 0 has grown."""
        return float((self.misfit.residuals / np.maximum(self.first_residuals, 1)).max())


class Solver:
    """It solves for the columns of one b."""

    def __init__(self, system: System, request: Request, b: Block, start: Block | None) -> None:
        space = system.space
        self._system = system
        self._request = request
        sizes = space.norm(b)
        self._scales = None
        if not ((sizes > _SAFE_SIZES[0]) & (sizes < _SAFE_SIZES[1])).all():
            self._scales = _scales_of(to_host(b))
            b = space.combine(space.empty(len(b)), (1 / self._scales, b))
            sizes = space.norm(b)
        if start is not None:
            if not np.isfinite(space.norm(start)).all():
                raise ParameterError("--start holds NaN or Inf; leave it out to start from zeros")
            # Where b is zero, so is the solution.
            factors = (sizes > 0) / (1 if self._scales is None else self._scales)
            start = space.combine(space.empty(len(start)), (factors, start))
        self._b = b
        self._start = start
        self._sizes = np.where(sizes > 0, sizes, 1)

    def solve(self) -> Outcome:
        """Return the first outcome that is good enough, or raise with the best one's fate."""
        failed: list[Outcome] = []
        notes = []
        for way in self._ways():
            try:
                outcome = self._run(way)
            except Singular:
                if self._is_square or self._request.method == "direct":
                    raise ConvergenceError(_SINGULAR) from None
                notes.append("direct found no full rank")
                continue
            if self._is_good(outcome):
                outcome.failures = notes
                if self._scales is not None:
                    self._system.space.combine(outcome.x, (self._scales, outcome.x))
                return outcome
            outcome.x = None
            failed.append(outcome)
            notes.append(_fate(outcome))
            if way.method == "direct" and self._is_square:  # no iteration does better
                break
        best = min(failed, key=lambda one: one.error)
        raise ConvergenceError(f"{'; '.join(notes)}; {self._remedy(best)}")

    def misfit_of(self, x: Block, outcome: Outcome) -> Misfit:
        """Judge a solution that has been changed since, as by rounding."""
        space = self._system.space
        if self._scales is not None:
            x = space.combine(space.empty(len(x)), (1 / self._scales, x))
        return self._judge(x, space.empty(self._system.equations), outcome.way)

    @cached_property
    def _weighted_sizes(self) -> Scalars | None:
        weights = self._system.row_weights
        if weights is None:
            return None
        sizes = self._system.space.norm(self._b, weights)
        return np.where(sizes > 0, sizes, 1)

    @property
    def _is_least_squares(self) -> bool:
        return not self._is_square or self._request.method == "lsmr"

    @property
    def _is_square(self) -> bool:
        return self._system.equations == self._system.unknowns

    def _ways(self) -> Iterator[Way]:
        system = self._system
        request = self._request
        method = request.method
        is_exact = request.tolerance is not None
        is_weighted = request.precondition != "none"
        may_factorise = method == "auto" and is_exact
        if method == "direct":
            yield Way(method, "as asked")
            return
        if is_cheap := may_factorise and is_cheap_to_factorise(system.matrix):
            yield Way("direct", "its factors are cheap")
        if method == "lsmr" or not self._is_square:
            yield from self._least_squares_ways("as asked" if method == "lsmr" else "least squares")
        elif system.is_plainly_singular and is_exact:
            raise ConvergenceError(_SINGULAR)
        elif method != "auto":
            if method in ("cg", "minres") and not system.is_hermitian:
                raise ParameterError(
                    f"{method} needs a symmetric or Hermitian matrix, which this is not; "
                    "give --method auto, or bicgstab"
                )
            yield Way(method, "as asked", is_weighted)
        elif system.is_hermitian:
            yield Way("cg", "the matrix is symmetric", is_weighted)
            yield Way("minres", "the matrix is symmetric", is_weighted)
        else:
            yield Way("bicgstab", "the matrix is not symmetric", is_weighted)
            yield Way("gmres", "the matrix is not symmetric", is_weighted)
        if may_factorise and not is_cheap and factors_fit(system.matrix):
            yield Way("direct", "no iteration got there")
        elif may_factorise and self._is_square:
            if not request.iterations:
                again = "minres" if system.is_hermitian else "bicgstab"
                yield Way(again, "the factors would not fit", is_weighted, is_patient=True)
            yield Way("lsmr", "no other iteration got there")
        elif method == "auto" and self._is_square:
            yield Way("lsmr", "no other iteration lowered the residual")

    def _least_squares_ways(self, reason: str) -> Iterator[Way]:
        """Scaled columns give another x where several fit equally well, so they come second."""
        system = self._system
        request = self._request
        if request.precondition or request.tolerance is None or system.equations < system.unknowns:
            yield Way("lsmr", reason, request.precondition == "jacobi")
            return
        lengths = system.column_lengths
        if lengths.max() <= _WIDEST_COLUMN_RANGE * lengths.min(where=lengths > 0, initial=np.inf):
            yield Way("lsmr", reason)
        if request.iterations is None or lengths.max() > _WIDEST_COLUMN_RANGE * lengths.min():
            yield Way("lsmr", reason, is_weighted=True)

    def _run(self, way: Way) -> Outcome:
        """Restart the method from the true residual, for as long as that gains anything."""
        system = self._system
        space = system.space
        tolerance = self._request.tolerance
        watch = self._watch(way)
        r = space.empty(system.equations)
        x = space.zeros(system.unknowns) if self._start is None else space.copy(self._start)
        misfit = self._judge(x, r, way)
        outcome = Outcome(x, misfit, way, watch, self._is_least_squares, misfit.residuals)
        rounding = float(np.finfo(space.dtype).eps)
        # Without a tolerance, rounds end only where there is nothing left to gain.
        enough = rounding**1.5 if tolerance is None else tolerance
        goal = _AIM * enough
        best = math.inf
        idle = 0
        while idle < _MOST_IDLE_RESTARTS or tolerance is None:
            watch.begin(self._sizes, goal, ~(outcome.misfit.errors <= enough))
            is_first_direct = way.method == "direct" and not watch.rounds
            if not (watch.goes_on or is_first_direct) or watch.has_broken_down:
                break
            if way.method == "direct":
                direct.improve(system, x, r)
            else:
                _ITERATIVE[way.method](system, x, r, self._weights(way), watch)
            outcome.misfit = self._judge(x, r, way)
            if way.method == "direct":
                watch.history.append(outcome.error)
            elif not watch.is_active.any():  # it believes that it has arrived
                is_graded = self._weighted_sizes is not None
                if tolerance is None and not (is_graded and outcome.error > rounding**0.75):
                    break
                shortfall = min(enough / (outcome.error or 1), 1)
                if is_graded:  # it may have seen little but the longest rows
                    goal = min(goal, watch.history[-1] or goal) * shortfall
                    watch.aim_deeper()
                else:
                    goal *= max(shortfall, 1e-3)
            idle = 0 if outcome.error < 0.999 * best else idle + 1
            best = min(best, outcome.error)
        return outcome

    def _judge(self, x: Block, r: Block, way: Way) -> Misfit:
        self._system.residual(self._b, x, r)
        tolerance = self._request.tolerance if self._is_least_squares else None
        # Factors come from balanced rows, so they have neglected none.
        weighted_sizes = None if way.method == "direct" else self._weighted_sizes
        if weighted_sizes is not None and self._request.tolerance:
            excused = self._system.weighted_rounding(x) / self._request.tolerance
            weighted_sizes = np.maximum(weighted_sizes, excused)
        return self._system.misfit(r, self._sizes, tolerance, weighted_sizes)

    def _watch(self, way: Way) -> Watch:
        request = self._request
        length = min(self._system.matrix.shape)
        limit = request.iterations or max(10 * length, 10_000)
        # News crosses a plane's mesh in some √n rounds. With factors to fall on, less is waited.
        has_way_out = request.method == "auto" and self._is_square and not way.is_patient
        patience = 200 + 4 * math.isqrt(length) if has_way_out else 10_000 + length // 10
        if way.method == "direct":
            limit = _MOST_REFINEMENTS
        title = f"{way.method} with jacobi" if self._weights(way) is not None else way.method
        return Watch(title, limit, None if request.iterations else patience, request.tolerance or 0)

    def _weights(self, way: Way) -> Block | None:
        if not way.is_weighted:
            return None
        if way.method == "lsmr":
            return self._system.column_weights
        return self._system.jacobi_weights(is_positive=way.method in ("cg", "minres"))

    def _is_good(self, outcome: Outcome) -> bool:
        request = self._request
        if request.tolerance is not None:
            return outcome.error <= request.tolerance
        if not math.isfinite(outcome.error) or outcome.watch.has_broken_down:
            return False
        if outcome.growth <= 1 or outcome.way.method == "lsmr":
            return True
        if self._system.unknowns <= ALWAYS_CHEAP_ROWS and direct.is_singular(self._system):
            raise ConvergenceError(_SINGULAR)
        # Conjugate gradients lower the error of x, even while the residual rises.
        may_rise = outcome.way.method == "cg" or request.method != "auto"
        return may_rise and outcome.growth < _MOST_GROWTH

    def _remedy(self, best: Outcome) -> str:
        request = self._request
        remedies = []
        if best.way.method != "direct":
            if best.watch.rounds >= best.watch.limit or best.watch.has_stalled:
                remedies.append("more --iterations")
            if request.method != "auto":
                remedies.append("--method auto")
            elif not factors_fit(self._system.matrix):
                remedies.append("--method direct on a machine with more memory")
        if self._system.space.dtype.char in "fF":
            remedies.append("--precision float64")
        if request.tolerance is not None and best.error < 0.3:
            remedies.append(f"--tolerance {looser(best.error)}")
        if best.way.method == "direct":
            remedies.append("--damp L, which keeps x short")
            cause = "rounding leaves that much, as the matrix is nearly singular or badly scaled; "
            return f"{cause}give {', or '.join(remedies)}"
        return f"give {', or '.join(remedies or ['--method direct'])}"


def looser(error: float) -> str:
    """Return a round tolerance that such an error meets."""
    return f"{error * 2:.0e}"


def _fate(outcome: Outcome) -> str:
    watch = outcome.watch
    if outcome.way.method == "direct":
        return f"direct leaves a residual of {outcome.error:.2g}"
    rounds = counted(watch.rounds, "iteration")
    if watch.has_broken_down:
        cause = ", as the matrix is not definite" if outcome.way.method == "cg" else ""
        return f"{watch.method} broke down after {rounds}{cause}"
    return f"{watch.method} leaves a residual of {outcome.error:.2g} after {rounds}"


def _scales_of(b: Any) -> Scalars:
    """Return a power of two near the largest value of each column."""
    largest = abs(b).max(axis=0).astype(np.float64)
    if not np.isfinite(largest).all():
        raise ParameterError(
            "the right-hand side holds NaN or Inf; interp --nan fill or smooth --nan fill fills "
            "them in"
        )
    most = np.finfo(b.dtype).maxexp - 2
    return np.ldexp(1.0, np.clip(np.frexp(largest)[1], -most, most))

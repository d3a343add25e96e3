"""Finding the wanted eigenvalues of a Hermitian matrix, with every copy of a repeated one.

Lanczos's method sees one direction of each eigenspace, and further ones only by the luck of
rounding. So what it finds is locked, and it searches again until the rest holds nothing better.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.dtypes import result_type
from voxwave.core.errors import ConvergenceError, ParameterError
from voxwave.core.limits import require_memory
from voxwave.data.sparse import SparseMatrix
from voxwave.ops.eigen.operators import Inverted, Operator, OutOfProducts, Shifted
from voxwave.ops.eigen.shifts import inverse_below, inverse_near
from voxwave.ops.shared.sparse.factors import as_scipy, factors_fit, is_cheap_to_factorise
from voxwave.ops.shared.sparse.facts import is_hermitian, product_of, rows_of

#: LAPACK finds all eigenvalues of so many rows sooner than Lanczos finds a few.
DENSE_ROWS = 600
# It is the last resort up to this many.
_MOST_DENSE_ROWS = 10_000
# These are fractions of the matrix's norm: what Lanczos aims for, and what a result must meet.
_AIM = 1e-12
_ENOUGH = 2e-11
# The search of the rest stops at the first of these that shows it to be worse by a margin.
_REST_TOLERANCES = (1e-4, 1e-8, _AIM)
_MARGIN = 100
# A residual must also be small beside its own value, or beside the shortest row.
_MOST_DOUBT = 1e-3
_MOST_PRODUCTS = 100_000
_MOST_SOLUTIONS = 3000
_POWER_ROUNDS = 8


class Pairs(NamedTuple):
    """Eigenvalues with their unit vectors as columns, the most wanted first."""

    values: Any
    vectors: Any
    #: ‖A·v − value·v‖.
    residuals: Any

    def taken(self, index: Any) -> "Pairs":
        return Pairs(self.values[index], self.vectors[:, index], self.residuals[index])


class Search:
    def __init__(
        self, A: SparseMatrix, device: int | None, count: int, which: str, near: float | None
    ) -> None:
        self._A = A
        self._device = device
        self._count = count
        self._sign = 1.0 if which == "largest" else -1.0
        self._near = near
        self._length = A.shape[0]
        self._dtype = result_type(A.dtype, "float64")
        #: What was tried, for ``-v``.
        self.notes: list[str] = []
        self.products = 0

    def run(self) -> Pairs:
        lengths = rows_of(self._A, self._device, self._dtype).lengths
        if not is_hermitian(self._A, self._device, self._dtype):
            raise ParameterError("the matrix is neither symmetric nor Hermitian, as eigen needs")
        found = self._found(float(lengths.max()))
        shortest = float(lengths.min(where=lengths > 0, initial=np.inf))
        if (found.residuals > _MOST_DOUBT * np.maximum(abs(found.values), shortest)).any():
            raise ConvergenceError(
                f"the lengths of the rows range from {shortest:.2g} to {lengths.max():.2g}, so "
                f"rounding leaves these values in doubt by {found.residuals.max():.2g}; if the "
                "long rows are a penalty for fixed values, take them and their columns out"
            )
        return found

    def _found(self, longest_row: float) -> Pairs:
        if not longest_row:
            zeros = np.zeros(self._count)
            return Pairs(zeros, np.eye(self._length, self._count, dtype=self._dtype), zeros)
        if self._length > max(DENSE_ROWS, 8 * self._count):
            self._norm = max(longest_row, self._power_estimate())
            for make in self._operators():
                try:
                    return self._by_lanczos(make())
                except OutOfProducts as error:
                    self.notes.append(str(error))
            if self._length > _MOST_DENSE_ROWS:
                raise ConvergenceError(
                    f"{'; '.join(self.notes)}; the values lie too close together, so give another "
                    "--count, or --near with a value close to them"
                )
        return self._by_lapack()

    def _rank(self, values: Any) -> Any:
        """Return a number that is the lower, the more a value is wanted."""
        return -self._sign * values if self._near is None else abs(values - self._near)

    def _operators(self) -> Iterator[Callable[[], Operator]]:
        if self._near is not None:
            yield self._inverted_near
        elif is_cheap_to_factorise(self._A):
            yield self._inverted_at_end
            yield self._shifted
        else:
            yield self._shifted
            if factors_fit(self._A):
                yield self._inverted_at_end

    @cached_property
    def _matrix(self) -> Any:
        return as_scipy(self._A)

    def _shifted(self) -> Operator:
        factor = self._sign / self._norm
        return Shifted(self._A, self._device, self._dtype, factor, _MOST_PRODUCTS)

    def _inverted_near(self) -> Operator:
        assert self._near is not None
        # Far outside the spectrum, the inverse would hardly tell the values apart.
        if abs(self._near) > abs(self._matrix).sum(axis=1).max():
            self._sign = float(np.sign(self._near))
            self._near = None
            return self._inverted_at_end()
        return self._inverted(*inverse_near(self._matrix, self._near, self._norm))

    def _inverted_at_end(self) -> Operator:
        rough = Shifted(self._A, None, self._dtype, self._sign / self._norm, _MOST_PRODUCTS)
        (gain,), _ = rough.dominant(1, 1e-4)
        shift, solve = inverse_below(
            -self._sign * self._matrix, (2 - gain) * self._norm, self._norm
        )
        return self._inverted(-self._sign * shift, solve)

    def _inverted(self, shift: float, solve: Callable[[Any], Any]) -> Operator:
        limit = _MOST_SOLUTIONS + 100 * self._count
        return Inverted(solve, shift, self._norm, self._length, self._dtype, limit)

    def _power_estimate(self) -> float:
        """Return a lower bound of the norm that is well above half of it."""
        x = np.random.default_rng(0).standard_normal(self._length).astype(self._dtype)
        for _ in range(_POWER_ROUNDS):
            x = product_of(self._A, self._device, x / (np.linalg.norm(x) or 1))
        return float(np.linalg.norm(x))

    def _by_lanczos(self, operator: Operator) -> Pairs:
        count = self._count
        # The two triangles of a matrix in float32 may differ in their last digit.
        enough = max(_ENOUGH, 4 * float(np.finfo(self._A.dtype).eps)) * self._norm
        locked = np.empty((self._length, 0), self._dtype)
        more = operator.dominant(count, _AIM)[1]
        for attempt in range(2 * count + 4):
            found = self._pairs_within(np.concatenate([locked, more], axis=1))
            found = found.taken(found.residuals <= enough)
            locked = found.vectors
            operator.lock(locked)
            if len(found.values) < count:
                more = operator.dominant(count - len(found.values), _AIM)[1]
                continue
            more = self._overlooked(operator, float(found.values[count - 1]))
            if more is None:
                self.notes.append(f"method: {operator.title}")
                self.products = operator.products
                return found.taken(slice(count))
            if attempt > 1 and count > 1:  # it repeats often, so ask for several copies at once
                more = np.concatenate([more, operator.dominant(count, _AIM)[1]], axis=1)
        raise OutOfProducts(f"{operator.title} keeps finding other values")

    def _overlooked(self, operator: Operator, last: float) -> Any:
        """Return a vector outside the locked ones that beats the last value, or None."""
        start = None
        for tolerance in _REST_TOLERANCES:
            (gain,), vector = operator.dominant(1, tolerance, start)
            if gain * (1 + _MARGIN * tolerance) < operator.gain(np.float64(last)):
                return None
            start = vector[:, 0]
        best = self._pairs_within(vector)
        doubt = min(best.residuals[0], _ENOUGH * self._norm) + 1e-14 * self._norm
        return vector if self._rank(best.values[0]) < self._rank(last) - doubt else None

    def _pairs_within(self, vectors: Any) -> Pairs:
        """Return the best pairs in the span of these columns, by Rayleigh and Ritz's method."""
        for _ in range(2):  # the first round leaves rounding, if the columns were nearly dependent
            weights, turn = np.linalg.eigh(vectors.conj().T @ vectors)
            is_kept = weights > 1e-4
            vectors = vectors @ (turn[:, is_kept] / np.sqrt(weights[is_kept]))
        images = product_of(self._A, self._device, vectors)
        values, turn = np.linalg.eigh(vectors.conj().T @ images)
        return self._in_order(values, vectors @ turn, images @ turn)

    def _in_order(self, values: Any, vectors: Any, images: Any) -> Pairs:
        pairs = Pairs(values, vectors, np.linalg.norm(images - vectors * values, axis=0))
        return pairs.taken(np.argsort(self._rank(values), kind="stable"))

    def _by_lapack(self) -> Pairs:
        require_memory(4 * self._length**2 * self._dtype.itemsize, "finding so many eigenvalues")
        values, vectors = np.linalg.eigh(self._matrix.toarray())
        wanted = np.argsort(self._rank(values), kind="stable")[: self._count]
        self.notes.append("method: LAPACK, on the dense matrix")
        return self._in_order(values[wanted], vectors[:, wanted], self._matrix @ vectors[:, wanted])

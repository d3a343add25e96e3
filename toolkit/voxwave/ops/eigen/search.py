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
# For a vector that lies in short rows, no more than this multiple of their length counts as norm.
_WIDEST_SCALE = 1e4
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
        rows = self._rows = rows_of(self._A, self._device, self._dtype)
        if not is_hermitian(self._A, self._device, self._dtype):
            raise ParameterError(
                "the matrix is neither symmetric nor Hermitian, and eigen takes no other"
            )
        if not rows.longest:
            zeros = np.zeros(self._count)
            return Pairs(zeros, np.eye(self._length, self._count, dtype=self._dtype), zeros)
        self._norm = max(rows.longest, self._power_estimate())
        self._is_graded = self._norm > _WIDEST_SCALE * rows.shortest
        self._norms = (rows.shortest if self._is_graded else self._norm, self._norm)
        is_small = self._length <= max(DENSE_ROWS, 8 * self._count)
        if is_small and (pairs := self._by_lapack()):
            return pairs
        for make in self._operators() if self._count + 2 < self._length else ():
            try:
                return self._by_lanczos(make())
            except OutOfProducts as error:
                self.notes.append(str(error))
        if not is_small and self._length <= _MOST_DENSE_ROWS and (pairs := self._by_lapack()):
            return pairs
        remedy = (
            "the values lie too close together, so give another --count, or --near with a value "
            "close to them"
        )
        if self._is_graded:
            remedy = (
                f"the lengths of the rows range from {rows.shortest:.2g} to {rows.longest:.2g}; if "
                "the long ones are a penalty for fixed values, take them and their columns out"
            )
        raise ConvergenceError("; ".join([*self.notes, remedy]))

    def _scales(self, pairs: Pairs) -> Any:
        """Return the matrix's norm as each pair feels it. A penalty in other rows is no excuse."""
        if not self._is_graded:
            return np.full(len(pairs.values), self._norm)
        lengths = np.maximum(self._rows.lengths, self._rows.shortest)
        own = 1 / np.linalg.norm(pairs.vectors / lengths[:, None], axis=0)
        return np.minimum(self._norm, _WIDEST_SCALE * np.maximum(own, abs(pairs.values)))

    def _are_accurate(self, pairs: Pairs) -> Any:
        # The two triangles of a matrix in float32 may differ in their last digit.
        enough = max(_ENOUGH, 4 * float(np.finfo(self._A.dtype).eps))
        return pairs.residuals <= enough * self._scales(pairs)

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
        return self._inverted(*inverse_near(self._matrix, self._near, self._norms))

    def _inverted_at_end(self) -> Operator:
        rough = Shifted(self._A, None, self._dtype, self._sign / self._norm, _MOST_PRODUCTS)
        (gain,), _ = rough.dominant(1, 1e-4)
        shift, solve = inverse_below(
            -self._sign * self._matrix, (2 - gain) * self._norm, self._norms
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
        locked = np.empty((self._length, 0), self._dtype)
        more = operator.dominant(count, _AIM)[1]
        for attempt in range(2 * count + 4):
            more = operator.purified(more) if self._is_graded else more
            found = self._pairs_within(np.concatenate([locked, more], axis=1))
            found = found.taken(self._are_accurate(found))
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
        best = self._pairs_within(operator.purified(vector) if self._is_graded else vector)
        (scale,) = self._scales(best)
        doubt = min(best.residuals[0], _ENOUGH * scale) + 1e-14 * scale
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

    def _by_lapack(self) -> Pairs | None:
        """Return None if rounding in the longest rows has swamped the wanted values."""
        require_memory(4 * self._length**2 * self._dtype.itemsize, "finding so many eigenvalues")
        values, vectors = np.linalg.eigh(self._matrix.toarray())
        order = np.argsort(self._rank(values), kind="stable")
        # A swamped value may seem to be unwanted, so then all are checked.
        order = order if self._is_graded else order[: self._count]
        pairs = self._in_order(values[order], vectors[:, order], self._matrix @ vectors[:, order])
        ranks = self._rank(pairs.values)
        rivals = pairs.taken(ranks - pairs.residuals <= ranks[self._count - 1])
        if not self._are_accurate(rivals).all():
            self.notes.append(f"LAPACK leaves a residual of {rivals.residuals.max():.2g}")
            return None
        self.notes.append("method: LAPACK, on the dense matrix")
        return pairs.taken(slice(self._count))

"""The operator that the methods work with, and how far an x is from solving it."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block
from voxwave.data.sparse import SparseMatrix
from voxwave.ops.shared.sparse.facts import is_hermitian, rows_of
from voxwave.ops.shared.sparse.product import multiplier
from voxwave.ops.solve.space import Scalars, Space

# Rounding is allowed for in rows of up to so many times the length of the shortest.
_WIDEST_EXCUSE = 1e6
_ROUNDINGS = 100


class Misfit(NamedTuple):
    """These have a value for each column."""

    #: ‖b − A·x‖ / ‖b‖.
    residuals: Scalars
    #: What is held against the tolerance: that, or the same with rows of length 1 if it is more,
    #: or in least squares the slope if it is less.
    errors: Scalars


class System:
    """A matrix. With damping, damp·I stands below it, and zeros below each b."""

    def __init__(self, A: SparseMatrix, space: Space, damp: float) -> None:
        self.matrix = A
        self.space = space
        self.damp = damp
        self.unknowns = A.shape[1]
        self.equations = A.shape[0] + (self.unknowns if damp else 0)
        self._where = (space.device, space.dtype)

    @cached_property
    def multiplier(self) -> Any:
        return multiplier(self.matrix, *self._where)

    @cached_property
    def _adjoint(self) -> Any:
        return multiplier(self.matrix, *self._where, transposes=True, conjugates=True)

    @property
    def is_hermitian(self) -> bool:
        return is_hermitian(self.matrix, *self._where)

    def multiply(self, x: Block, out: Block) -> Block:
        rows = self.matrix.shape[0]
        self.multiplier.multiply(x, self.space.width, 1.0, 0.0, None, out[:rows])
        if self.damp:
            self.space.combine(out[rows:], (self.damp, x))
        return out

    def multiply_adjoint(self, y: Block, out: Block) -> Block:
        rows = self.matrix.shape[0]
        below = y[rows:] if self.damp else None
        self._adjoint.multiply(y[:rows], self.space.width, 1.0, self.damp, below, out)
        return out

    def residual(self, b: Block, x: Block, out: Block) -> Block:
        """Set ``out`` to b − A·x, where b lacks the zeros of damping."""
        self.multiplier.multiply(x, self.space.width, -1.0, 1.0, b, out[: len(b)])
        if self.damp:
            self.space.combine(out[len(b) :], (-self.damp, x))
        return out

    def misfit(
        self, r: Block, sizes: Scalars, tolerance: float | None, weighted_sizes: Scalars | None
    ) -> Misfit:
        """Judge a residual. With a tolerance, that is as one of least squares.

        Given the lengths of b under ``row_weights``, r must be small under those too.
        """
        space = self.space
        lengths = space.norm(r)
        residuals = (space.norm(r[: self.matrix.shape[0]]) if self.damp else lengths) / sizes
        errors = lengths / sizes
        if weighted_sizes is not None:
            errors = np.maximum(errors, space.norm(r, self.row_weights) / weighted_sizes)
        if tolerance is None:
            return Misfit(residuals, errors)
        # The slope is the root mean square of the cosines between r and the columns. It is 0 at
        # the minimum, whatever their scales, apart from what rounding puts into a small r.
        gradient = self.multiply_adjoint(r, space.empty(self.unknowns))
        slopes = space.norm(gradient, self.column_weights) / np.sqrt(self.unknowns)
        if weighted_sizes is not None:  # the rounding of a penalty would excuse any slope
            sizes = np.minimum(sizes, _WIDEST_EXCUSE * weighted_sizes)
        rounding = 4 * float(np.finfo(space.dtype).eps) * sizes
        slopes = np.maximum(slopes - rounding, np.minimum(slopes, tolerance * lengths)) / lengths
        return Misfit(residuals, np.fmin(errors, slopes))

    @cached_property
    def column_lengths(self) -> Any:
        lengths = rows_of(self.matrix, *self._where, adjoint=True).lengths
        return np.hypot(lengths, self.damp) if self.damp else lengths

    @cached_property
    def column_weights(self) -> Block:
        """Return what scales each column to length 1."""
        return self._kept(("columns", self.damp), lambda: _inverse(self.column_lengths))

    @cached_property
    def row_weights(self) -> Block | None:
        """Return what scales each row to length 1, or None if they are of one scale anyway."""
        rows = rows_of(self.matrix, *self._where)
        if self.damp or not rows.is_graded:
            return None
        return self._kept(("row weights",), lambda: _inverse(rows.lengths / rows.shortest))

    def weighted_rounding(self, x: Block) -> Scalars:
        """Return what rounding alone may leave of a residual under ``row_weights``."""
        shortest = rows_of(self.matrix, *self._where).shortest
        return _ROUNDINGS * float(np.finfo(self.space.dtype).eps) * shortest * self.space.norm(x)

    @cached_property
    def frobenius_norm(self) -> float:
        """Return the root of the sum of all squares."""

        def find() -> float:
            return float(np.sqrt(np.square(self.column_lengths).sum()))

        return self.matrix._remembered(("frobenius", self.damp, *self._where), find)

    def jacobi_weights(self, is_positive: bool) -> Block | None:
        """Return 1 over the diagonal, or over a row's length where that is 0; None if all agree."""

        def find() -> Any:
            diagonal, lengths, *_ = rows_of(self.matrix, *self._where)
            if (diagonal == diagonal[0]).all() and diagonal[0]:
                return None
            return _inverse(np.where(diagonal, abs(diagonal) if is_positive else diagonal, lengths))

        return self._kept(("jacobi", is_positive), find)

    @property
    def is_plainly_singular(self) -> bool:
        """Whether a row is empty, or all add up to 0 as those of a graph's Laplacian do."""

        def find() -> bool:
            lengths = rows_of(self.matrix, *self._where).lengths
            if not lengths.all():
                return True
            space = self.space
            ones = space.put(np.ones((self.unknowns, space.width)))
            sums = self.multiply(ones, space.empty(self.equations))
            rounding = max(float(np.finfo(one).eps) for one in (space.dtype, self.matrix.dtype))
            size = space.norm(sums, space.put(1 / lengths))[0]
            return bool(size <= 2 * rounding * np.sqrt(self.unknowns))

        return self.matrix._remembered(("singular", *self._where), find)

    def _kept(self, key: tuple[Any, ...], find: Any) -> Block | None:
        def put() -> Block | None:
            values = find()
            if values is None:
                return None
            weights = self.space.put(values)
            if self.space.device is not None:  # the next call may use another stream
                self.space.xp.cuda.get_current_stream().synchronize()
            return weights

        return self.matrix._remembered((*key, *self._where), put)


def _inverse(values: Any) -> Any:
    return 1 / np.where(values, values, 1)

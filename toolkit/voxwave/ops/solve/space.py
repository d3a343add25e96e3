"""The vector work of the solvers, as each device offers it.

Vectors are the columns of a matrix in C order, one for each right-hand side. A scalar is therefore
a NumPy array with a value for each column. Sums are in float64, and in a fixed order.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType

#: More right-hand sides than this gain nothing from sharing a product.
MOST_COLUMNS = 32
Scalars = Any
#: A factor, for all columns or for each, and the vectors that it multiplies.
Term = tuple[Scalars, Block]


class Space(ABC):
    xp: Any
    device: int | None = None

    def __init__(self, width: int, dtype: DType) -> None:
        self.width = width
        self.dtype = dtype

    def empty(self, length: int) -> Block:
        return self.xp.empty((length, self.width), self.dtype)

    def zeros(self, length: int) -> Block:
        return self.xp.zeros((length, self.width), self.dtype)

    def put(self, values: Any) -> Block:
        """Return values of the host on the device, in the vectors' type."""
        return self.xp.asarray(np.ascontiguousarray(values, self.dtype))

    def combine(self, out: Block, *terms: Term, weights: Block | None = None) -> Block:
        """Set ``out`` to the sum of up to three terms, with each row times its weight.

        ``out`` may be the vectors of the first term, but of no other.
        """
        self._combine(out, terms, weights, None, False)
        return out

    def combine_and_dot(
        self, out: Block, *terms: Term, partner: Block, weights: Block | None = None
    ) -> Scalars:
        """Do the same, and return partnerᴴ·out."""
        return self._combine(out, terms, weights, None if partner is out else partner, True)

    def combine_and_norm(self, out: Block, *terms: Term, weights: Block | None = None) -> Scalars:
        """Do the same, and return the length of ``out``."""
        return np.sqrt(self._combine(out, terms, weights, None, True).real)

    def dot(self, x: Block, y: Block) -> Scalars:
        return self._combine(None, [(1, y)], None, x, True)

    def norm(self, x: Block, weights: Block | None = None) -> Scalars:
        return np.sqrt(self._combine(None, [(1, x)], weights, None, True).real)

    def copy(self, x: Block) -> Block:
        return self.combine(self.empty(len(x)), (1, x))

    @abstractmethod
    def _combine(
        self,
        out: Block | None,
        terms: Any,
        weights: Block | None,
        partner: Block | None,
        sums: bool,
    ) -> Scalars:
        """Without ``out`` there is one term, of factor 1. A missing partner is the result."""

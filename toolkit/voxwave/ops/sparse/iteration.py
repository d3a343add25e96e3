"""Applying a product again and again, and power iteration. The data never leaves its device."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.regions import Shape
from voxwave.ops.sparse.product import Product

# Where a tolerance is given without a limit.
_DEFAULT_LIMIT = 1000


class Progress(NamedTuple):
    iterations: int
    eigenvalue: complex | None = None
    warning: str | None = None


@dataclass(frozen=True)
class Iteration:
    limit: int
    normalizes: bool
    tolerance: float | None

    @classmethod
    def parse(cls, iterations: Any, normalize: bool, tolerance: Any) -> Self:
        if iterations is None:
            iterations = 1 if tolerance is None else _DEFAULT_LIMIT
        if not hasattr(iterations, "__index__") or iterations < 1:
            raise ParameterError(f"iterations must be a whole number from 1, not {iterations!r}")
        if tolerance is not None:
            if not normalize:
                raise ParameterError("--tolerance stops a power iteration, so it needs --normalize")
            if not (hasattr(tolerance, "__float__") and 0 <= tolerance < math.inf):
                raise ParameterError(f"tolerance must be finite and not negative, not {tolerance}")
        return cls(int(iterations), bool(normalize), tolerance)

    @property
    def is_single(self) -> bool:
        return self.limit == 1 and not self.normalizes

    def check(self, product: Product, result: Shape) -> None:
        rows, columns = product.shape
        if (self.limit > 1 or self.normalizes) and rows != columns:
            raise ShapeError(f"iterating needs a square matrix, but this is {rows}x{columns}")
        if self.normalizes and math.prod(result[1:]) != 1:
            raise ShapeError(f"--normalize takes one vector, not {result[1]} of them")

    def run(self, product: Product, x: Block, y: Block | None, out: Block) -> Progress:
        """As ``Product.apply``, but ``out`` may be ``y`` only if ``is_single``."""
        if self.normalizes:
            with np.errstate(all="ignore"):
                return self._power(product, x, y, out)
        spare = array_module(out).empty_like(out) if self.limit > 1 else None
        for left in reversed(range(self.limit)):
            target = spare if left % 2 else out
            product.apply(x, y, target)
            x = target
        return Progress(self.limit)

    def _power(self, product: Product, x: Block, y: Block | None, out: Block) -> Progress:
        xp = array_module(out)
        image, count, residual = xp.empty_like(out), 0, math.inf
        _normalise(x, out)
        while count < self.limit and not residual <= (self.tolerance or -1):
            product.apply(out, y, image)
            count += 1
            if self.tolerance is not None or count == self.limit:
                eigenvalue = (out.conj() * image).sum(dtype=np.result_type(out.dtype, np.float64))
            if self.tolerance is not None:
                size = _norm(image - out * eigenvalue.astype(out.dtype))
                residual = float(xp.where(size == 0, size, size / abs(eigenvalue)))
            _normalise(image, out)
            if math.isnan(residual):
                break
        warning = None
        if not float(_norm(out)):
            warning = "the vector became zero; start from another, which the matrix does not cancel"
        elif self.tolerance is not None and not residual <= self.tolerance:
            warning = (
                f"after {count} iterations the relative residual is still {residual:.3g}; "
                "give more --iterations, or a larger --tolerance"
            )
        return Progress(count, eigenvalue.item(), warning)


def _norm(vector: Block) -> Block:
    """Without waiting for a GPU, and without overflow in the squares."""
    xp, sizes = array_module(vector), abs(vector)
    if not sizes.size:
        return sizes.sum()
    largest = sizes.max()
    sizes /= xp.where(largest > 0, largest, xp.ones_like(largest))
    sizes *= sizes
    return largest * xp.sqrt(sizes.sum(dtype=np.float64)).astype(sizes.dtype)


def _normalise(vector: Block, out: Block) -> None:
    xp, norm = array_module(vector), _norm(vector)
    xp.divide(vector, xp.where(norm > 0, norm, xp.ones_like(norm)), out=out)

"""Applying a product again and again, and power iteration. The data never leaves its device."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.errors import ConvergenceError, ShapeError
from voxwave.core.regions import Shape

#: Takes x, and the place for the product.
Multiply = Callable[[Block, Block], None]


class Progress(NamedTuple):
    iterations: int
    #: Of a power iteration: the Rayleigh quotient, and how far it is from being an eigenvalue.
    quotient: complex | None = None
    residual: float = math.nan
    #: The relative residual after each step of a power iteration, where it was computed.
    residuals: tuple[float, ...] = ()


@dataclass(frozen=True)
class Iteration:
    limit: int
    normalizes: bool
    tolerance: float | None
    #: Whether to compute the residuals even without a tolerance.
    is_traced: bool = False

    @property
    def is_single(self) -> bool:
        return self.limit == 1 and not self.normalizes and self.tolerance is None

    def check(self, matrix: Shape, result: Shape) -> None:
        rows, columns = matrix
        if not self.is_single and rows != columns:
            raise ShapeError(f"iterating needs a square matrix, but this is {rows}x{columns}")
        if self.normalizes and math.prod(result[1:]) != 1:
            raise ShapeError(f"--normalize takes one vector, not {result[1]} of them")

    def run(self, multiply: Multiply, x: Block, out: Block) -> Progress:
        """``out`` is not ``x``, and may be the product's y only if ``is_single``."""
        with np.errstate(all="ignore"):
            if self.normalizes:
                return self._power(multiply, x, out)
            if self.tolerance is not None:
                return self._until_settled(multiply, x, out, self.tolerance)
        spare = array_module(out).empty_like(out) if self.limit > 1 else None
        for left in reversed(range(self.limit)):
            target = spare if left % 2 else out
            multiply(x, target)
            x = target
        return Progress(self.limit)

    def _until_settled(
        self, multiply: Multiply, x: Block, out: Block, tolerance: float
    ) -> Progress:
        xp = array_module(out)
        places = (out, xp.empty_like(out))
        changes = [math.inf]
        while len(changes) <= self.limit and changes[-1] > tolerance:  # NaN ends it too
            multiply(x, target := places[len(changes) % 2])
            size = _norm(target - x.reshape(target.shape))
            changes.append(float(xp.where(size == 0, size, size / _norm(target))))
            x = target
        out[...] = x
        count = len(changes) - 1
        if not changes[-1] <= tolerance:
            raise ConvergenceError(
                f"after {count} iterations x still changes by {changes[-1]:.3g} of its length; "
                "give more --iterations, or a larger --tolerance"
            )
        return Progress(count, residuals=tuple(changes[1:]))

    def _power(self, multiply: Multiply, x: Block, out: Block) -> Progress:
        xp = array_module(out)
        image = xp.empty_like(out)
        count = 0
        residual = math.inf
        is_watched = self.is_traced or self.tolerance is not None
        residuals = []
        _normalise(x, out)
        while count < self.limit and (self.tolerance is None or residual > self.tolerance):
            multiply(out, image)
            count += 1
            if is_watched or count == self.limit:
                eigenvalue = (out.conj() * image).sum(dtype=np.result_type(out.dtype, np.float64))
                size = _norm(image - out * eigenvalue.astype(out.dtype))
                residual = float(xp.where(size == 0, size, size / _norm(image)))
            if self.is_traced:
                residuals.append(residual)
            _normalise(image, out)
        if not float(_norm(out)):
            raise ConvergenceError(
                "the vector became zero; start from another, which the matrix does not cancel"
            )
        if self.tolerance is not None and not residual <= self.tolerance:
            raise ConvergenceError(
                f"after {count} iterations the relative residual is still {residual:.3g}; "
                "give more --iterations, or a larger --tolerance"
            )
        return Progress(count, eigenvalue.item(), residual, tuple(residuals))


def _scaled_down(vector: Block) -> tuple[Block, Block]:
    """Return its real numbers over the largest, so that no square leaves the type's range."""
    xp = array_module(vector)
    parts = vector.reshape(-1).view(vector.real.dtype)
    largest = abs(parts).max() if parts.size else parts.sum()
    return parts / xp.where(largest > 0, largest, xp.ones_like(largest)), largest


def _length(parts: Block) -> Block:
    return array_module(parts).sqrt((parts * parts).sum(dtype=np.float64))


def _norm(vector: Block) -> Block:
    """Return the norm as an array, so that nothing waits for a GPU."""
    parts, largest = _scaled_down(vector)
    return largest * _length(parts)


def _normalise(vector: Block, out: Block) -> None:
    xp = array_module(vector)
    parts, _ = _scaled_down(vector)
    length = xp.maximum(_length(parts), 1).astype(parts.dtype)  # it is less only for zeros
    xp.divide(parts, length, out=out.reshape(-1).view(parts.dtype))

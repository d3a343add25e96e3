"""Operators whose dominant eigenvectors are the wanted ones, and the libraries' Lanczos on them."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, to_host
from voxwave.core.dtypes import DType
from voxwave.core.errors import ConvergenceError
from voxwave.cuda.runtime import load_cupy
from voxwave.data.sparse import SparseMatrix
from voxwave.ops.shared.sparse.product import multiplier
from voxwave.system.session import current_session

_FEWEST_LANCZOS_VECTORS = 32
_TELLING_SECONDS = 0.1


class OutOfProducts(ConvergenceError):
    """An operator has been applied as often as it may be."""


class Operator(ABC):
    """It is Hermitian, and maps the vectors that are locked to 0."""

    xp: Any = np
    #: How it works, for ``-v`` and the progress bar.
    title: str

    def __init__(self, length: int, dtype: DType, limit: int) -> None:
        self.length = length
        self.dtype = dtype
        self.products = 0
        self._limit = limit
        self._locked: Block | None = None
        self._random = np.random.default_rng(0)
        self._told = time.perf_counter()

    @abstractmethod
    def gain(self, values: Any) -> Any:
        """Return the size of its own eigenvalues, for these of the matrix."""

    @abstractmethod
    def _apply(self, x: Block) -> Block: ...

    def purified(self, vectors: Any) -> Any:
        """Return these columns with no more error in any entry than that entry can bear."""
        return vectors

    def lock(self, vectors: Any) -> None:
        """Hide these orthonormal columns, so that a search finds others."""
        self._locked = self.xp.asarray(np.ascontiguousarray(vectors.T)) if vectors.size else None

    def dominant(self, count: int, tolerance: float, start: Any = None) -> tuple[Any, Any]:
        """Return the sizes of its largest eigenvalues, and their vectors as columns on the host."""
        if start is None:
            start = self._random.standard_normal(self.length).astype(self.dtype)
        size = min(max(2 * count + 1, count + _FEWEST_LANCZOS_VECTORS), self.length - 1)
        found = None if self.xp is np else self._by_cupy(count, size, tolerance, start)
        values, vectors = found or self._by_arpack(count, size, tolerance, start)
        return abs(values), vectors

    def _multiply(self, x: Block) -> Block:
        self.products += 1
        if self.products > self._limit:
            raise OutOfProducts(f"{self.title} has not converged after {self._limit} products")
        if time.perf_counter() > self._told + _TELLING_SECONDS:
            self._told = time.perf_counter()
            if current_session().cancelled.is_set():
                raise ConvergenceError("the call was stopped")
            current_session().on_round(f"{self.title}, product {self.products}", 0.0)
        return self._without_locked(self._apply(self.xp.ascontiguousarray(x).reshape(-1)))

    def _without_locked(self, x: Block) -> Block:
        if self._locked is None:
            return x
        return x - (self._locked @ x.conj()).conj() @ self._locked

    def _by_cupy(self, count: int, size: int, tolerance: float, start: Any) -> Any:
        """Return None if it broke down, as it does where few eigenvalues are distinct."""
        from cupyx.scipy.sparse.linalg import LinearOperator, eigsh

        xp = self.xp
        operator = LinearOperator((self.length,) * 2, matvec=self._multiply, dtype=self.dtype)
        with suppress(np.linalg.LinAlgError):
            values, vectors = eigsh(
                operator, count, v0=xp.asarray(start), ncv=size, maxiter=self._limit, tol=tolerance
            )
            values = to_host(values)
            images = np.stack([to_host(self._multiply(one)) for one in vectors.T], axis=1)
            vectors = to_host(vectors)
            residuals = np.linalg.norm(images - vectors * values, axis=0)
            if (residuals <= 5 * tolerance * np.linalg.norm(vectors, axis=0)).all():
                return values, vectors
        return None

    def _by_arpack(self, count: int, size: int, tolerance: float, start: Any) -> Any:
        from scipy.sparse import linalg  # slow to import

        operator = linalg.LinearOperator(
            (self.length,) * 2,
            matvec=lambda x: to_host(self._multiply(self.xp.asarray(x))),
            dtype=self.dtype,
        )
        # eigsh hands a complex operator to eigs too, but without the seed of its restarts.
        search = linalg.eigs if self.dtype.kind == "c" else linalg.eigsh
        try:
            return search(
                operator, count, v0=start, ncv=size, maxiter=self._limit, tol=tolerance, rng=0
            )
        except linalg.ArpackError:
            raise OutOfProducts(f"{self.title} broke down") from None


class Shifted(Operator):
    """2·I ± A/norm, on the matrix's device. Its eigenvalues are positive, and about 1 to 3."""

    title = "Lanczos"

    def __init__(
        self, A: SparseMatrix, device: int | None, dtype: DType, factor: float, limit: int
    ) -> None:
        super().__init__(A.shape[0], dtype, limit)
        self.xp = np if device is None else load_cupy()
        self._multiplier = multiplier(A, device, dtype)
        self._factor = factor

    def gain(self, values: Any) -> Any:
        return 2 + self._factor * values

    def _apply(self, x: Block) -> Block:
        out = self.xp.empty_like(x)
        self._multiplier.multiply(x, 1, self._factor, 2.0, x, out)
        return out


class Inverted(Operator):
    """norm·(A − shift·I)⁻¹, by factors on the host."""

    def __init__(
        self,
        solve: Callable[[Any], Any],
        shift: float,
        norm: float,
        length: int,
        dtype: DType,
        limit: int,
    ) -> None:
        super().__init__(length, dtype, limit)
        self.title = f"Lanczos on the inverse, shifted by {shift:.6g}"
        self._solve = solve
        self._shift = shift
        self._norm = norm

    def gain(self, values: Any) -> Any:
        return self._norm / abs(values - self._shift)

    def purified(self, vectors: Any) -> Any:
        # Lanczos leaves the same rounding in all entries, and a long row would magnify it.
        images = np.stack([self._multiply(one) for one in vectors.T], axis=1)
        return images / np.linalg.norm(images, axis=0)

    def _apply(self, x: Block) -> Block:
        # What is left of a locked vector would be magnified far beyond the rest.
        return self._norm * self._solve(self._without_locked(x)[:, None])[:, 0]

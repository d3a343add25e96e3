"""The methods for any square matrix. Weights apply on the right, so the residual stays b − A·x."""

import numpy as np

from voxwave.core.blocks import Block
from voxwave.ops.solve.space import Scalars
from voxwave.ops.solve.system import System
from voxwave.ops.solve.watch import Watch

#: The vectors that GMRES keeps before it starts afresh.
RESTART = 40
# BiCGSTAB is given up once its residual has grown this much, since rounding grows with it.
_MOST_GROWTH = 1e10


def bicgstab(system: System, x: Block, r: Block, weights: Block | None, watch: Watch) -> None:
    """Van der Vorst's method. It returns early, for a fresh start, where a divisor vanishes."""
    space = system.space
    ratio = watch.ratio
    shadow = space.copy(r)
    p = space.copy(r)
    v = space.empty(len(x))
    t = space.empty(len(x))
    spares = [None if weights is None else space.empty(len(x)) for _ in range(2)]

    def weighted(vectors: Block, spare: Block | None) -> Block:
        return vectors if spare is None else space.combine(spare, (1, vectors), weights=weights)

    rho = space.dot(shadow, r)
    while watch.goes_on:
        y = weighted(p, spares[0])
        alpha = ratio(rho, space.dot(shadow, system.multiply(y, v)))
        z = weighted(space.combine(r, (1, r), (-alpha, v)), spares[1])
        omega = ratio(space.dot(system.multiply(z, t), r), space.dot(t, t))
        space.combine(x, (1, x), (alpha, y), (omega, z))
        lengths = space.combine_and_norm(r, (1, r), (-omega, t))
        watch.note(np.where(lengths < _MOST_GROWTH * watch.sizes, lengths, np.nan))
        before = rho
        rho = space.dot(shadow, r)
        beta = ratio(rho * alpha, before * omega)
        if (watch.is_active & (beta == 0)).any():
            return
        space.combine(p, (beta, p), (-beta * omega, v), (1, r))


def gmres(system: System, x: Block, r: Block, weights: Block | None, watch: Watch) -> None:
    """One cycle of Saad and Schultz's method, by modified Gram-Schmidt and plane rotations."""
    space = system.space
    ratio = watch.ratio
    wide = np.result_type(space.dtype, np.float64)
    triangle = np.zeros((RESTART + 1, RESTART, space.width), wide)
    target = np.zeros((RESTART + 1, space.width), wide)
    rotations: list[tuple[Scalars, Scalars]] = []
    spare = space.empty(len(x))
    target[0] = length = space.norm(r)
    basis = [r]
    while watch.goes_on and (step := len(basis) - 1) < RESTART:
        last = space.combine(basis[-1], (ratio(1, length), basis[-1]))
        if weights is not None:
            last = space.combine(spare, (1, last), weights=weights)
        w = system.multiply(last, space.empty(len(x)))
        column = triangle[:, step]
        column[0] = space.dot(basis[0], w)
        for i, partner in enumerate([*basis[1:], w]):
            column[i + 1] = space.combine_and_dot(
                w, (1, w), (-column[i], basis[i]), partner=partner
            )
        length = np.sqrt(column[step + 1].real)
        basis.append(w)
        for i, (cosine, sine) in enumerate(rotations):
            above = cosine.conj() * column[i] + sine * column[i + 1]
            column[i + 1] = cosine * column[i + 1] - sine * column[i]
            column[i] = above
        pivot = np.hypot(abs(column[step]), length)
        cosine = ratio(column[step], pivot)
        sine = ratio(length, pivot)
        rotations.append((cosine, sine))
        column[step] = pivot
        target[step + 1] = -sine * target[step]
        target[step] *= cosine.conj()
        watch.note(np.where(pivot != 0, abs(target[step + 1]), np.nan))

    spare = space.zeros(len(x))
    for i in reversed(range(len(rotations))):
        factor = np.where(triangle[i, i] != 0, target[i] / triangle[i, i], 0)
        target[:i] -= triangle[:i, i] * factor
        space.combine(spare, (1, spare), (factor, basis[i]))
    if weights is not None:
        space.combine(spare, (1, spare), weights=weights)
    space.combine(x, (1, x), (1, spare))

"""The methods for Hermitian matrices: conjugate gradients, and MINRES where it is indefinite.

Like all methods, each improves x from its residual r, which it may overwrite, until the watch
stops it. ``weights`` are those of the preconditioner, or None.
"""

import numpy as np

from voxwave.core.blocks import Block
from voxwave.ops.solve.gpu import MOST_QUEUED, GpuSpace, Gradients
from voxwave.ops.solve.system import System
from voxwave.ops.solve.watch import Watch

# The entries that a GPU multiplies between two looks of the host: some milliseconds of work.
_QUEUED_ENTRIES = 2**30
#: Compiled loops on the CPU repay the loading of Numba from so many entries.
FEWEST_COMPILED_ENTRIES = 2**20


def cg(system: System, x: Block, r: Block, weights: Block | None, watch: Watch) -> None:
    space = system.space
    p = space.empty(len(x))
    q = space.empty(len(x))
    rho = space.combine_and_dot(p, (1, r), weights=weights, partner=r).real
    if isinstance(space, GpuSpace):
        goals = watch.goal * watch.sizes
        vectors = (x, r, p, q)
        rounds = Gradients(space, system.multiplier, vectors, weights, rho, goals, watch.is_active)
        queued = min(_QUEUED_ENTRIES // (system.matrix.nnz * space.width + 1) + 1, MOST_QUEUED)
        while watch.goes_on:
            watch.note_all(rounds.run(min(queued, watch.limit - watch.rounds)) / watch.sizes)
        return
    if space.width == 1 and system.matrix.nnz >= FEWEST_COMPILED_ENTRIES:
        from voxwave.ops.solve import cpu_gradients  # Numba is slow to import

        loops = cpu_gradients.Gradients(system.multiplier.matrix, (x, r, p, q), weights, rho[0])
        while watch.goes_on:
            watch.note(loops.advance())
        return
    alpha = np.zeros(space.width)
    while watch.goes_on:
        earlier = alpha
        alpha = watch.ratio(rho, space.dot(p, system.multiply(p, q)).real)
        is_definite = (alpha != 0) & (alpha * earlier >= 0)
        lengths = space.combine_and_norm(r, (1, r), (-alpha, q))
        before = rho
        if weights is None:
            z = r
            rho = np.square(lengths)
        else:
            z = q
            rho = space.combine_and_dot(z, (1, r), weights=weights, partner=r).real
        space.combine(x, (1, x), (alpha, p))
        space.combine(p, (watch.ratio(rho, before), p), (1, z))
        watch.note(np.where(is_definite, lengths, np.nan))


def minres(system: System, x: Block, r: Block, weights: Block | None, watch: Watch) -> None:
    """Paige and Saunders's method. The Lanczos vectors u and z = weights·u are not normalised."""
    space = system.space
    ratio = watch.ratio
    u = space.copy(r)
    z = space.empty(len(x))
    image = space.empty(len(x))
    u_before, w, w_before = (space.zeros(len(x)) for _ in range(3))
    beta = np.sqrt(space.combine_and_dot(z, (1, u), weights=weights, partner=u).real)
    phi_bar = beta
    beta_before = delta_bar = epsilon = sine = np.zeros(space.width)
    cosine = -np.ones(space.width)
    while watch.goes_on:
        scale = ratio(1, beta)
        alpha = space.dot(z, system.multiply(z, image)).real * scale**2
        space.combine(
            u_before, (-ratio(beta, beta_before), u_before), (scale, image), (-alpha * scale, u)
        )
        u, u_before = u_before, u
        beta_before = beta
        beta = np.sqrt(space.combine_and_dot(image, (1, u), weights=weights, partner=u).real)

        # The last rotation is applied to the new column, and the next one found.
        delta = cosine * delta_bar + sine * alpha
        gamma_bar = sine * delta_bar - cosine * alpha
        epsilon_before = epsilon
        epsilon = sine * beta
        delta_bar = -cosine * beta
        inverse = ratio(1, np.hypot(gamma_bar, beta))
        cosine = gamma_bar * inverse
        sine = beta * inverse
        phi = cosine * phi_bar
        phi_bar = sine * phi_bar

        space.combine(
            w_before,
            (-epsilon_before * inverse, w_before),
            (-delta * inverse, w),
            (scale * inverse, z),
        )
        w, w_before = w_before, w
        z, image = image, z
        space.combine(x, (1, x), (phi, w))
        # With weights, phi_bar is the residual in another norm than the tolerance's.
        lengths = (
            phi_bar
            if weights is None
            else space.combine_and_norm(r, (sine**2, r), (-phi * inverse, u))
        )
        watch.note(np.where(inverse != 0, lengths, np.nan))

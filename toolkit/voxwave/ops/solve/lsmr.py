"""Least squares by LSMR, in the symbols of Fong and Saunders (2011)."""

import numpy as np

from voxwave.core.blocks import Block
from voxwave.ops.solve.space import Scalars
from voxwave.ops.solve.system import System
from voxwave.ops.solve.watch import Watch


def lsmr(system: System, x: Block, r: Block, weights: Block | None, watch: Watch) -> None:
    """``weights`` scale the columns.

    The vectors u and v keep their lengths beta and alpha, which saves a pass over each.
    """
    space = system.space
    ratio = watch.ratio
    u = r
    v = space.empty(len(x))
    h_bar = space.zeros(len(x))
    image = space.empty(max(len(u), len(v)))
    spare = None if weights is None else space.empty(len(x))
    norm = system.frobenius_norm if weights is None else np.sqrt(len(x))

    def weighted_v() -> Block:
        return v if spare is None else space.combine(spare, (1, v), weights=weights)

    def adjoint_of_u() -> Block:
        result = system.multiply_adjoint(u, image[: len(v)])
        return result if weights is None else space.combine(result, (1, result), weights=weights)

    beta = space.norm(u)
    alpha = space.combine_and_norm(v, (ratio(1, beta), adjoint_of_u()))
    z = weighted_v()
    h = space.combine(space.empty(len(x)), (ratio(1, alpha), z))
    residual = _ResidualLength(beta)
    zeta_bar = alpha * beta
    alpha_bar = alpha
    rho = rho_bar = c_bar = np.ones(space.width)
    s_bar = np.zeros(space.width)
    product = system.multiply(z, image[: len(u)])
    while watch.goes_on:
        beta = space.combine_and_norm(u, (-ratio(alpha, beta), u), (ratio(1, alpha), product))
        alpha = space.combine_and_norm(
            v, (-ratio(beta, alpha), v), (ratio(1, beta), adjoint_of_u())
        )
        z = weighted_v()
        if watch.rounds + 1 < watch.limit:  # a GPU multiplies while the host finds the scalars
            system.multiply(z, product)

        before = rho * rho_bar
        rho = np.hypot(alpha_bar, beta)
        inverse = ratio(1, rho)
        c = alpha_bar * inverse
        s = beta * inverse
        theta = s * alpha
        alpha_bar = c * alpha
        theta_bar = s_bar * rho
        rho_bar = np.hypot(c_bar * rho, theta)
        inverse_bar = ratio(1, rho_bar)
        c_bar = c_bar * rho * inverse_bar
        s_bar = theta * inverse_bar
        zeta = c_bar * zeta_bar
        zeta_bar = -s_bar * zeta_bar

        space.combine(h_bar, (-ratio(theta_bar * rho, before), h_bar), (1, h))
        space.combine(x, (1, x), (zeta * inverse * inverse_bar, h_bar))
        space.combine(h, (-theta * inverse, h), (ratio(1, alpha), z))
        lengths = residual.advance(c, s, theta_bar, rho_bar, zeta)
        watch.note(lengths, np.where(zeta_bar == 0, 0, abs(zeta_bar) / (norm * lengths)))


class _ResidualLength:
    """The recurrence for ‖r‖, which needs no vector."""

    def __init__(self, beta: Scalars) -> None:
        self._beta_ddot = beta
        self._rho_dot = np.ones_like(beta)
        self._beta_dot = self._theta_tilde = self._tau_tilde = self._zeta = np.zeros_like(beta)

    def advance(
        self, c: Scalars, s: Scalars, theta_bar: Scalars, rho_bar: Scalars, zeta: Scalars
    ) -> Scalars:
        beta_hat = c * self._beta_ddot
        self._beta_ddot = -s * self._beta_ddot
        rho_tilde = np.hypot(self._rho_dot, theta_bar)
        c_tilde = self._rho_dot / rho_tilde
        s_tilde = theta_bar / rho_tilde
        self._tau_tilde = (self._zeta - self._theta_tilde * self._tau_tilde) / rho_tilde
        self._theta_tilde = s_tilde * rho_bar
        self._rho_dot = c_tilde * rho_bar
        self._beta_dot = c_tilde * beta_hat - s_tilde * self._beta_dot
        self._zeta = zeta
        tau_dot = (zeta - self._theta_tilde * self._tau_tilde) / self._rho_dot
        return np.hypot(self._beta_dot - tau_dot, self._beta_ddot)

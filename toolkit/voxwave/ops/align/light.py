"""Uneven light that stays in place: a smooth gain and a smooth glow, fitted to aligned pictures."""

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

# Both fields are sums of bumps, of which so many lie along each of the last two axes.
_BUMPS = 12
_SHORTEST = 32
_POINTS = 2000
_LEAST_POINTS = 40
_SIGMA = 2.0
# What is expected of a bump: in the gain's logarithm, and in the picture's standard deviations.
_GAIN_SPREAD = 0.15
_GLOW_SPREAD = 0.5
_NO_SPREAD = 1e-9
# A weight of the gain's logarithm beyond this shows that the fit has failed.
_WILDEST = 5
_ROUNDS = 3
# This is a share of the picture's variance.
_LEAST_NOISE = 1e-6
_RUN = 8
_ALIKE = 0.2
# A fit is used if it leaves less than this share of the slow differences.
_LEFT_SHARE = 0.3
# The gain is used if it leaves less than this share of what the glow alone does.
_LEFT_BY_GAIN = 0.6


class _Pair(NamedTuple):
    """A picture and the first one, at the same points of the scene."""

    #: The bumps at each point's place in the two.
    here: Any
    there: Any
    gain: float
    #: Their mean with its slopes, and their difference.
    both: Any
    difference: Any

    def equations(self, logarithm: Any, glow: Any) -> Any:
        """Return what each weight would explain, near these weights, and last what is to explain.

        A change of the shift, the gain or the evened offset is taken out of all columns.
        """
        middle = (self.here + self.there) / 2
        light = np.exp(middle @ logarithm)
        glows = self.here - self.gain * self.there
        scene = self.both[0] - (self.here + self.gain * self.there) @ glow / 2
        offset = light * np.mean((self.difference - glows @ glow) / light)
        gains = (self.here - self.there) * scene[:, None] + middle * offset[:, None]
        terms = np.column_stack([gains, glows, self.difference + offset * np.log(light)])
        free = np.linalg.qr(np.vstack([scene, *self.both[1:], light]).T)[0]
        return terms - free @ (free.T @ terms)


def smoothed_picture(image: Any, sigma: float) -> Any:
    """Missing samples spread, since a mean of the others would not lie where its sample does."""
    sigmas = [min(sigma, length / 16) for length in image.shape]
    return ndimage.gaussian_filter(image, sigmas, mode="reflect", truncate=2.5)


def moments(image: Any) -> tuple[float, float]:
    """Return the mean and the standard deviation of the finite samples, or harmless stand-ins."""
    values = image[np.isfinite(image)]
    if not values.size:
        return 0.0, 1.0
    return float(values.mean(dtype=float)), float(values.std(dtype=float)) or 1.0


def uneven_light(pictures: Any, shifts: Any) -> tuple[Any, Any]:
    """Return the factor and the glow for which picture × factor − glow only moves.

    The shifts lay the pictures on the first. Each gets a correction and a brightness of its own in
    the fit, so their errors are not taken for light. What the pictures do not show stays even.
    """
    shape = pictures.shape[1:]
    soft = [smoothed_picture(one, _SIGMA) for one in pictures]
    step = max((soft[0].size / _POINTS) ** (1 / len(shape)), 1)
    grid = np.meshgrid(*(np.arange(min(2, n // 4), n, step) for n in shape), indexing="ij")
    points = np.reshape(grid, (len(shape), -1)).round()
    slopes = [np.gradient(one) if one.ndim > 1 else [np.gradient(one)] for one in soft]
    level, spread = moments(pictures[0])
    last = np.array(shape)[:, None] - 1
    margin = np.minimum(2 * _SIGMA, last // 8)

    def sampled(index: int, at: Any) -> Any:
        fields = [soft[index], *slopes[index]]
        values = np.array([ndimage.map_coordinates(one, at, float, order=1) for one in fields])
        values[0] -= level
        values[:, ((at < margin) | (at > last - margin)).any(0)] = np.nan
        return values / spread

    theirs = sampled(0, points)
    pairs = []
    for index in range(1, len(pictures)):
        places = points - shifts[index][:, None]
        ours = sampled(index, places)
        is_known = np.isfinite(ours + theirs).all(0)
        if is_known.sum() < _LEAST_POINTS:
            continue
        own, its = ours[:, is_known], theirs[:, is_known]
        gain = np.sqrt(own[1:].var(1).sum() / its[1:].var(1).sum())  # a glow has little slope
        if not 0 < gain < np.inf:
            continue
        both = (own + gain * its) / 2
        here, there = (_bumps_at(at[:, is_known], shape) for at in (places, points))
        pairs.append(_Pair(here.T, there.T, gain, both, own[0] - gain * its[0]))
    if not pairs or not (weights := _fitted(pairs)).any():
        return np.ones(shape, np.float32), np.zeros(shape, np.float32)
    logarithm, glow = (_field(part, shape) for part in weights)
    factor = np.exp(-logarithm)
    glow = (level + spread * glow) * factor - level
    return factor.astype(np.float32), glow.astype(np.float32)


def _fitted(pairs: list[_Pair]) -> Any:
    """Return the weights of the gain's logarithm and of the glow. Each must earn its place.

    Either would also explain a little of what a living scene changes.
    """
    none = np.zeros((2, pairs[0].here.shape[1]))
    equations = [pair.equations(*none) for pair in pairs]
    before = _slow_noise(np.concatenate([terms[:, -1] for terms in equations]))
    glow, after_glow = _solved(equations, _NO_SPREAD)
    both, after = glow, np.inf
    # A lone pair of unlike brightness cannot tell a gain from a glow.
    is_told = len(pairs) > 1 or abs(np.log(pairs[0].gain)) < _ALIKE
    for _ in range(_ROUNDS * int(is_told)):  # the gain acts on what the glow leaves of the scene
        both, after = _solved([pair.equations(*both) for pair in pairs], _GAIN_SPREAD)
        if not abs(both[0]).max() < _WILDEST:
            after = np.inf
            break
    if after > _LEFT_BY_GAIN * after_glow:
        both, after = glow, after_glow
    return both if after < _LEFT_SHARE * before else none


def _solved(equations: list[Any], gain_spread: float) -> tuple[Any, float]:
    """Return the likeliest weights, and the noise that they leave."""
    products = np.sum([terms.T @ terms for terms in equations], 0)
    spreads = np.repeat([gain_spread, _GLOW_SPREAD], len(products) // 2)
    noise = _LEAST_NOISE
    for _ in range(_ROUNDS):
        ridge = np.diag(noise / spreads**2)
        weights = np.linalg.solve(products[:-1, :-1] + ridge, products[:-1, -1])
        noise = _slow_noise(np.concatenate([terms @ np.append(weights, -1) for terms in equations]))
    return weights.reshape(2, -1), noise


def _slow_noise(left: Any) -> float:
    """A scene that changes leaves neighbours alike, and so tells less than as much white noise."""
    runs = left[: len(left) // _RUN * _RUN].reshape(-1, _RUN).sum(1)
    slow = np.mean(runs**2) / _RUN
    return max(float(slow**2 / (np.mean(left**2) + _LEAST_NOISE)), _LEAST_NOISE)


def _bumps(places: Any, length: int) -> Any:
    if length < _SHORTEST:
        return np.ones((1, len(places)))
    distances = places * (_BUMPS - 2) / length - 0.5 - np.arange(-1, _BUMPS - 1)[:, None]
    return np.exp(-(distances**2) / 2)


def _bumps_at(points: Any, shape: Any) -> Any:
    across = _bumps(points[-1], shape[-1])
    if len(shape) == 1:
        return across
    return (_bumps(points[-2], shape[-2])[:, None] * across).reshape(-1, points.shape[1])


def _field(weights: Any, shape: Any) -> Any:
    *down, across = (_bumps(np.arange(length), length) for length in shape[-2:])
    rows = weights.reshape(-1, len(across)) @ across
    return np.broadcast_to(down[0].T @ rows if down else rows[0], shape)

"""The filters as dense float64 matrices, written straight from their definitions."""

import numpy as np

_PADDING = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}


def gaussian(sigma, radius):
    offsets = np.arange(-radius, radius + 1.0)
    taps = np.exp(-0.5 * (offsets / sigma) ** 2)
    return offsets, taps / taps.sum()


def second_derivative(sigma, truncate=4):
    """The Gaussian taps g, and d = g·(i² − m₂)·2 / (M₄ − M₂²)."""
    i, g = gaussian(sigma, max(int(truncate * sigma + 0.5), 1))
    j, wide = gaussian(sigma, max(int(8 * sigma + 0.5), 1))
    return g, g * (i**2 - g @ i**2) * 2 / (wide @ j**4 - (wide @ j**2) ** 2)


def matrix(taps, length, mode, window=None):
    """Correlation along an axis. Under normalize, the outside is the mean weighted by `window`."""
    radius = len(taps) // 2
    if mode in _PADDING:
        sources = np.pad(np.arange(length), radius, _PADDING[mode])
    else:
        sources = np.pad(np.arange(length), radius, constant_values=length)
    rows = [np.bincount(sources[p : p + len(taps)], taps, length + 1) for p in range(length)]
    inside, outside = np.split(np.array(rows), [length], axis=1)
    if mode != "normalize":
        return inside
    mean = matrix(taps if window is None else window, length, "constant")
    return inside + outside * mean / mean.sum(axis=1, keepdims=True)


def along_axes(x, matrices):
    result = np.asarray(x, np.float64)
    for axis, one in matrices.items():
        result = np.moveaxis(np.tensordot(one, result, (1, axis)), 0, axis)
    return result


def smooth(x, sigmas, mode="reflect", cval=0.0):
    matrices = {
        axis: matrix(gaussian(sigma, int(4 * sigma + 0.5))[1], x.shape[axis], mode)
        for axis, sigma in enumerate(np.broadcast_to(sigmas, x.ndim))
        if sigma
    }
    return along_axes(x.astype(np.float64) - cval, matrices) + cval


def log(x, sigmas, mode="reflect", cval=0.0):
    # Taking cval off the extended image leaves its Laplacian as it is, and zeros outside.
    sigmas = np.broadcast_to(sigmas, x.ndim)
    taps = {axis: second_derivative(sigma) for axis, sigma in enumerate(sigmas) if sigma}
    return sum(
        along_axes(
            x.astype(np.float64) - cval,
            {a: matrix(d if a == term else g, x.shape[a], mode, g) for a, (g, d) in taps.items()},
        )
        for term in taps
    )

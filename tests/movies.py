"""Frames of one scene at known places, for the tests of align."""

import numpy as np
from scipy import ndimage

import voxwave
from planted import planted
from support import noise


def scene(shape, seed=0, sigma=2.5):
    """Blobs on a dim ground, which are not periodic in any crop."""
    blobs = ndimage.gaussian_filter((noise(shape, seed=seed) < 0.004) * 1.0, sigma)
    return 20 + 300 * blobs / blobs.max()


def crops(image, shifts, margin):
    """Return noisy frames that these shifts lay on the middle of the image."""
    inner = tuple(slice(n, -n) for n in np.broadcast_to(margin, image.ndim))
    frames = [ndimage.shift(image, np.negative(one), mode="nearest")[inner] for one in shifts]
    return np.random.default_rng(1).poisson(np.clip(frames, 0, None)).astype("uint16")


def drift(count, most, rank=2):
    shifts = (2 * noise((count, rank), "float64", seed=2) - 1) * most
    shifts[0] = 0
    return shifts


def found(device, x, **options):
    result, table = voxwave.align(device.put(x), shifts=True, **options)
    shifts = np.column_stack([table[name] for name in table.names if name.startswith("shift")])
    return device.get(result), shifts, table


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def lit(truth, light=1.0, glow=0.0, sigma=2.5, ground=0):
    """Return noisy frames of 128², under a light and with a glow that stay in place."""
    image = scene((148, 148), sigma=sigma) + ground
    frames = [ndimage.shift(image, -one, mode="nearest")[10:-10, 10:-10] for one in truth]
    return np.random.default_rng(1).poisson(np.multiply(frames, light) + glow).astype("uint16")


def dust():
    return 1 - planted((128, 128), 128 * noise((6, 2), "float64", seed=4), 2.5, 0.5)


def misplaced(table, truth):
    return abs(table.data[:, 1:3] - truth).max(1)

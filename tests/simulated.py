"""Simulated camera images of spots, of the kinds that defeat a plain threshold."""

import numpy as np
from scipy import ndimage, special
from scipy.spatial import KDTree

from planted import planted


def scene(kind, seed, axes=2):
    """An image, the σ of its spots, and their centres."""
    random = np.random.default_rng(seed)
    shape = (24, 128, 128) if axes == 3 else (int(random.choice([192, 256, 400])),) * 2
    sigma = np.array([random.uniform(1, 1.6), *[random.uniform(1.1, 2.4)] * 2])[-axes:]
    light, centres = KINDS[kind](random, shape, sigma)
    counts = random.poisson(light) * random.choice([0.5, 1, 2, 4]) + random.normal(100, 2, shape)
    if kind == "smoothed":
        counts = ndimage.gaussian_filter(counts, random.uniform(0.5, 1))
    return counts.round().clip(0, 65535).astype("uint16"), tuple(sigma), centres


def score(found, centres, sigma):
    """Recall and precision. A spot counts if it lies within 1.5 σ of a centre."""
    if not len(centres) or not len(found):
        return float(not len(centres)), float(not len(found))
    hits = np.count_nonzero(KDTree(found / sigma).query(centres / sigma)[0] < 1.5)
    return hits / len(centres), min(hits / len(found), 1)


def _apart(random, allowed, sigma, count, distance):
    """Random centres in a mask, at least so many σ from each other, and 2 from the border."""
    places = np.argwhere(allowed)
    tried = places[random.integers(len(places), size=20 * count)] + random.uniform(-0.5, 0.5)
    tried = tried[((tried > 2 * sigma) & (tried < np.array(allowed.shape) - 1 - 2 * sigma)).all(1)]
    kept = tried[:1]
    for one in tried:
        if len(kept) < count and np.linalg.norm((kept - one) / sigma, axis=1).min() > distance:
            kept = np.vstack([kept, one])
    return kept


def _lit(random, ground, centres, sigma, ratios):
    """With spots of so many times the shot noise of the ground under them."""
    noise = np.sqrt(ground[tuple(centres.round().astype(int).T)] + 4)
    heights = noise * random.uniform(*ratios, len(centres))
    return ground + planted(ground.shape, centres, sigma, heights), centres


def _cell(random, shape, blur):
    radii = random.uniform(0.2, 0.47, len(shape)) * shape
    grid = np.ogrid[tuple(slice(-n // 2, n // 2) for n in shape)]
    inside = sum((at / radius) ** 2 for at, radius in zip(grid, radii, strict=True)) < 1
    waves = ndimage.gaussian_filter(random.normal(size=shape), 12)
    glow = random.uniform(200, 3000) * np.exp(0.1 * waves / waves.std())
    return random.uniform(0, 20) + ndimage.gaussian_filter(inside * glow, blur), inside


def _even(random, shape, sigma):
    centres = _apart(random, np.ones(shape), sigma, 60, 5)
    return _lit(random, np.full(shape, random.uniform(5, 500)), centres, sigma, (9, 30))


def _glowing(random, shape, sigma):
    ground, inside = _cell(random, shape, sigma * random.uniform(1, 2))
    centres = _apart(random, ndimage.binary_erosion(inside, iterations=4), sigma, 50, 4.5)
    return _lit(random, ground, centres, sigma, (8, 20))


def _everywhere(random, shape, sigma):
    ground, inside = _cell(random, shape, sigma)
    rim = ndimage.binary_dilation(inside, iterations=8) ^ ndimage.binary_erosion(
        inside, iterations=4
    )
    return _lit(random, ground, _apart(random, ~rim, sigma, 60, 6), sigma, (10, 20))


def _ramp(random, shape, sigma):
    ground = np.broadcast_to(np.geomspace(10, random.uniform(500, 5000), shape[-1]), shape)
    return _lit(random, ground, _apart(random, np.ones(shape), sigma, 60, 5), sigma, (10, 20))


def _dense(random, shape, sigma):
    count = int(np.prod(shape / sigma) / random.uniform(4.5, 7) ** len(shape))
    centres = _apart(random, np.ones(shape), sigma, min(count, 1500), 3.8)
    low = random.uniform(12, 100)
    ratios = low, low * random.uniform(1, 2)
    return _lit(random, np.full(shape, random.uniform(10, 200)), centres, sigma, ratios)


def _rings(random, shape, sigma):
    """Bright beads, through a lens: an Airy disc in the plane, and a squared sinc along z."""
    centres, light = _apart(random, np.ones(shape), sigma, 6, 16), np.full(shape, 10.0)
    for centre in centres:
        *z, y, x = (
            (at - c) / s
            for at, c, s in zip(np.ogrid[*map(slice, shape)], centre, sigma, strict=True)
        )
        radius = 1.35 * np.hypot(y, x) + 1e-9
        along = np.sinc(0.37 * z[0]) ** 2 if z else 1
        light += random.uniform(3000, 12000) * (2 * special.j1(radius) / radius) ** 2 * along
    return light, centres


def _edges(random, shape, sigma):
    """No spots: a cell with a sharp rim, a box and a fibre."""
    ground, _ = _cell(random, shape, sigma * 0.7)
    *_, y, x = np.ogrid[*map(slice, shape)]
    box = np.broadcast_to((y > 20) & (y < 75) & (x > 15) & (x < 70), shape)
    turn = random.uniform(0.6, 1)
    across = (y * np.cos(turn) + x * np.sin(turn) - 1.25 * shape[-1]) / sigma[-1]
    others = 500 * ndimage.gaussian_filter(box * 1.0, sigma) + 300 * np.exp(-(across**2) / 2)
    return ground + others, np.zeros((0, len(shape)))


KINDS = {
    "even": _even,
    "smoothed": _even,
    "glowing": _glowing,
    "everywhere": _everywhere,
    "ramp": _ramp,
    "dense": _dense,
    "rings": _rings,
    "edges": _edges,
}

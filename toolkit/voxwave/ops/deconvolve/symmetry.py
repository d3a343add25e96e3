"""Quick looks at a PSF, which spare one that was computed the search for a camera's faults."""

from typing import Any

import numpy as np


def is_mirrored(psf: Any) -> bool:
    """Whether its planes mirror themselves, as noise never does."""
    return any(np.allclose(psf, np.flip(psf, axis), 1e-5, 0) for axis in range(psf.ndim)[-2:])


def is_one_spot(is_bright: Any, peak: tuple[Any, ...]) -> bool:
    """Whether bright samples lead from each one straight to the peak, which is not alone."""
    places = np.nonzero(is_bright)
    nearer = tuple(at - np.sign(at - top) for at, top in zip(places, peak, strict=True))
    return bool(is_bright[nearer].all() and is_bright[peak[:-2]].sum() > 1)

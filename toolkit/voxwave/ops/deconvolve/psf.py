"""Point-spread functions: one that was given, fitted to an image, and those that are computed.

Each function returns an array of odd lengths, whose centre is its middle sample.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.errors import ParameterError
from voxwave.core.units import Quantity, parse_quantity
from voxwave.ops.deconvolve.background import without_background
from voxwave.ops.deconvolve.beads import one_bead, require_lone_bead, without_hot_pixels

_OPTICS_USAGE = "--optics takes na, wavelength and index, as in na=1.4,wavelength=520nm,index=1.515"
# A centre this near to a sample is taken to be on it, which spares the PSF a resampling.
_CENTRED = 0.1
# How far a computed PSF reaches: in σ; in radii of the Airy disc; and along z in first minima.
_SIGMAS = 4
_AIRY_RADII = 8
_AXIAL_MINIMA = 5
# The work grows with the square of these, and only a wrong unit makes so many.
_MOST_FRINGES = 600


class Optics(NamedTuple):
    aperture: float
    #: That of the emitted light in a vacuum, in µm.
    wavelength: float
    #: The index of the immersion medium.
    refraction: float


def parse_optics(given: Any) -> Optics:
    if isinstance(given, Optics):
        return given
    try:
        pairs = (
            given.items()
            if isinstance(given, Mapping)
            else (part.split("=") for part in given.split(","))
        )
        values = {name.strip().lower(): parse_quantity(value) for name, value in pairs}
        aperture, wavelength, index = (values.pop(name) for name in ("na", "wavelength", "index"))
    except (AttributeError, KeyError, ValueError):
        raise ParameterError(_OPTICS_USAGE) from None
    if values or aperture.unit or index.unit or wavelength.measures != "length":
        raise ParameterError(_OPTICS_USAGE)
    if not (0 < aperture.value < index.value < math.inf and 0 < wavelength.value < math.inf):
        raise ParameterError(
            "in --optics, all must be positive, and na must be less than index, which is 1 for "
            "air, 1.33 for water and 1.515 for oil"
        )
    return Optics(aperture.value, wavelength.to("um"), index.value)


def gaussian(sigmas: Sequence[float], radii: Sequence[int]) -> Any:
    """Return the weights that ``smooth`` has, within these radii."""
    psf = np.ones(())
    for sigma, most in zip(sigmas, radii, strict=True):
        radius = min(int(_SIGMAS * sigma + 0.5), most)
        offsets = np.arange(-radius, radius + 1) / (sigma or 1)
        psf = np.multiply.outer(psf, np.exp(-(offsets**2) / 2))
    return psf


def born_and_wolf(optics: Optics, steps: Sequence[Quantity], radii: Sequence[int]) -> Any:
    """Return a wide-field PSF on (y, x) or (z, y, x), integrated over each pixel."""
    from scipy.special import j0  # slow to import

    *axial, dy, dx = (step.to("um") for step in steps)
    aperture, wavelength, index = optics
    airy = 0.61 * wavelength / aperture
    depths: Any = np.zeros(1)
    if axial:
        first_minimum = 2 * index * wavelength / aperture**2
        depths = axial[0] * np.arange(
            min(math.ceil(_AXIAL_MINIMA * first_minimum / axial[0]), radii[0]) + 1
        )
    reach = depths[-1] * aperture / index + _AIRY_RADII * airy
    pixels = [
        min(math.ceil(reach / step), most) for step, most in zip((dy, dx), radii[-2:], strict=True)
    ]
    farthest = min(
        math.hypot(*((n + 1) * d for n, d in zip(pixels, (dy, dx), strict=True))), 2 * reach
    )
    wavenumber = 2 * math.pi / wavelength
    defocus = wavenumber * aperture**2 / (2 * index) * depths
    if max(farthest / airy, defocus[-1]) > _MOST_FRINGES:
        raise ParameterError(
            f"--optics give a spot of {airy:.3g}um, far too small for planes {axial[0]:g}um apart; "
            "check the units of the wavelength and of --spacing, or take each plane with --axes yx"
        )
    distances = np.arange(0, farthest + airy, airy / 64)
    lateral = wavenumber * aperture * distances
    nodes, weights = np.polynomial.legendre.leggauss(int(lateral[-1] / 2 + defocus[-1]) + 24)
    pupil = (nodes + 1) / 2
    phases = np.exp(-1j * np.outer(defocus, pupil**2)) * pupil * weights
    profiles = abs(phases @ j0(np.outer(pupil, lateral))) ** 2

    def within_pixels(count: int, step: float) -> tuple[Any, Any]:
        # A pixel that is wider than the whole PSF need only be sampled where the light is.
        width = min(step, 2 * reach)
        nodes, weights = np.polynomial.legendre.leggauss(math.ceil(4 * width / airy) + 2)
        return np.arange(count + 1)[:, None] * step + nodes * width / 2, weights

    (ys, along_y), (xs, along_x) = map(within_pixels, pixels, (dy, dx))
    radius = np.hypot(ys[:, None, :, None], xs[None, :, None, :])
    octant = np.array(
        [np.interp(radius, distances, one, right=0) @ along_x @ along_y for one in profiles]
    )
    psf = np.pad(octant, [(length - 1, 0) for length in octant.shape], "reflect")
    return psf if axial else psf[0]


def fitted(
    values: Any, background: float | None, ratios: Sequence[float], radii: Sequence[int]
) -> Any:
    """Centre a given PSF, and resample it to pixels that are so many times as wide as its own."""
    given = _unwrapped(values)
    psf = without_background(given, background)
    if not psf.max() > 0:
        raise ParameterError("the PSF has no value above 0")
    is_recorded = not np.array_equal(psf, given)
    psf, spot = one_bead(without_hot_pixels(psf, is_recorded), is_recorded)
    if is_recorded:
        require_lone_bead(psf)
    for axis, (centre, ratio, most) in enumerate(zip(_centre(spot), ratios, radii, strict=True)):
        length = psf.shape[axis]
        radius = min(math.ceil((max(centre, length - 1 - centre) + 0.5) / ratio - 0.5 - 1e-6), most)
        edges = centre + 0.5 + ratio * (np.arange(-radius, radius + 2) - 0.5)
        if ratio == 1 and centre == int(centre):
            widths = [(radius, radius) if own == axis else (0, 0) for own in range(psf.ndim)]
            psf = np.pad(psf, widths).take(range(int(centre), int(centre) + 2 * radius + 1), axis)
            continue
        from scipy.interpolate import CubicSpline  # slow to import

        # The light up to each edge of a pixel, so that none is lost between coarse samples.
        sums = np.insert(psf.cumsum(axis), 0, 0, axis)
        light = CubicSpline(np.arange(length + 1), sums, axis)(edges.clip(0, length))
        psf = np.diff(light, axis=axis).clip(0)
    return psf


def trimmed(psf: Any) -> Any:
    """Return it without borders that hold next to no light, and with a sum of 1."""
    for axis in range(psf.ndim):
        light = np.moveaxis(psf, axis, 0).reshape(psf.shape[axis], -1).sum(1)
        cut = int(((light + light[::-1]).cumsum() <= 1e-7 * light.sum()).sum())
        psf = psf.take(range(cut, len(light) - cut), axis)
    return psf / psf.sum()


def _unwrapped(psf: Any) -> Any:
    """A PSF that was laid out for an FFT has its peak in a corner, and goes on in the others."""
    peak = np.unravel_index(psf.argmax(), psf.shape)
    axes = []
    for axis, length in enumerate(psf.shape):
        line = psf[(*peak[:axis], slice(None), *peak[axis + 1 :])]
        if length > 3 and peak[axis] in (0, length - 1):
            line = (line[::-1] if peak[axis] else line) - line.min()
            goes_on = max(line[0] / 100, line[1] / 2) < line[-1] < 100 * line[1]
            # A ring or an aperture that fills its crop also has light at both ends.
            middle = psf.take(length // 2, axis).max() - psf.min()
            if goes_on and line[-1] > 4 * middle:
                axes.append(axis)
    return np.fft.fftshift(psf, axes) if axes else psf


def _centre(psf: Any) -> list[float]:
    """Return the middle sample if it is the one peak, or else the brightest part's centre."""
    middle = tuple(length // 2 for length in psf.shape)
    if (psf >= psf[middle] * (1 - 1e-6)).sum() == 1:
        return [float(index) for index in middle]
    top = (psf - psf.max() / 2).clip(0)
    places = np.nonzero(top)
    centre = [float(np.average(along, weights=top[places])) for along in places]
    return [float(round(one)) if abs(one - round(one)) < _CENTRED else one for one in centre]

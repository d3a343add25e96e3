"""The public deconvolve function."""

from collections.abc import Sequence
from typing import Any

from voxwave.core.blocks import to_host
from voxwave.ops.deconvolve.step import Deconvolve, GivenPsf
from voxwave.ops.shared.calling import argument, call
from voxwave.ops.shared.signatures import Axes, Lengths


def deconvolve(
    x: Any,
    *,
    psf: Any = None,
    sigma: Lengths | None = None,
    optics: Any = None,
    iterations: int = 20,
    accelerate: bool = True,
    background: float | Sequence[float] = 0.0,
    psf_background: float | Sequence[float] | None = None,
    axes: Axes | None = None,
    dtype: Any = None,
    precision: Any = None,
    layout: str | None = None,
    spacing: Lengths | None = None,
    out: Any = None,
) -> Any:
    """Undo a known blur by Richardson–Lucy iteration. What lies outside is taken as unknown.

    Args:
        x: A NumPy array, a CUDA array or an ``Array``.
        psf: The image of a point. It is centred, normalised and resampled to the spacing of ``x``.
            For one per channel, give a list of arrays, or an ``Array`` with channels.
        sigma: Or a Gaussian's σ, as for ``smooth``.
        optics: Or a wide-field microscope: "na=1.4,wavelength=520nm,index=1.515", or a list.
        iterations: The number of rounds.
        accelerate: Whether to add momentum. False gives the plain iteration.
        background: The camera's offset, which is taken off; or one per channel.
        psf_background: The same for ``psf``. By default it is measured in the PSF's corners.

    The other arguments are those of ``smooth``.
    """
    if psf is not None:
        is_several = isinstance(psf, list | tuple) and all(getattr(one, "ndim", 0) for one in psf)
        given = [argument(1, one) for one in (psf if is_several else [psf])]
        psf = tuple(GivenPsf.of(to_host(block), own.description) for own, block in given)
        del given
    return call(Deconvolve, x, locals())

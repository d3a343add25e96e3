"""The public filter function."""

from typing import Any

from voxwave.core.blocks import to_host
from voxwave.ops.filter.designs import parse_sections
from voxwave.ops.filter.step import Filter, Weights
from voxwave.ops.shared.calling import argument, call
from voxwave.ops.shared.signatures import Axes, Lengths


def filter(
    x: Any,
    *,
    lowpass: Any = None,
    highpass: Any = None,
    bandpass: Any = None,
    bandstop: Any = None,
    transition: Any = None,
    design: str | None = None,
    notch: Any = None,
    quality: float | None = None,
    sos: Any = None,
    causal: bool = False,
    kernel: Any = None,
    correlate: bool = False,
    lags: bool = False,
    axis: Axes | None = None,
    axes: Axes | None = None,
    mode: str = "reflect",
    cval: float = 0.0,
    dtype: Any = None,
    precision: Any = None,
    layout: str | None = None,
    spacing: Lengths | None = None,
    out: Any = None,
) -> Any:
    """Keep or remove a band of frequencies, with zero phase; or convolve with a kernel.

    Args:
        x: A NumPy array, a CUDA array, an ``Array`` or a ``Table``.
        lowpass: The edge, where the gain is a half: "50Hz", a period such as "30h", or a number
            of cycles a sample. ``highpass`` is alike, and ``bandpass`` and ``bandstop`` take two.
        transition: The width of all edges, or of each. By default a fifth of the lowest.
        design: Make the band's filter recursive: "butter:4", "cheby1:N:RIPPLE", "bessel:N" or
            "ellip:N:RIPPLE:STOP". It runs forwards and back, as ``scipy.signal.sosfiltfilt``.
        notch: Instead of a band, one or more frequencies to remove, as by ``iirnotch``.
        quality: The notch's frequency over its width. By default 30.
        sos: Instead of a band, second-order sections as SciPy's.
        causal: Run a recursive filter forwards only, as ``sosfilt``.
        kernel: Instead of a band, an array of weights, as for ``scipy.ndimage.convolve``.
        correlate: Do not flip the kernel.
        lags: Correlate at every shift, as ``scipy.signal.correlate``. The coordinate is the lag.
        axis: By default time, or for a kernel the last signal axes. ``axes`` is the same.

    The other arguments are those of ``smooth``.
    """
    block = None
    if kernel is not None:
        own, block = argument(1, kernel)
        kernel = Weights.of(to_host(block), own.description)
    if sos is not None:
        sos = parse_sections("sos", sos)  # as a value, so that calls share their binding
    if axis is not None:
        axes = axis
    return call(Filter, x, locals(), [block])

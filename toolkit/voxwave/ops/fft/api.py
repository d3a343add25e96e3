"""The public fft function."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from voxwave.ops.fft.step import Fft
from voxwave.ops.shared.calling import argument, call


def fft(
    x: Any,
    *,
    axes: int | str | Sequence[int | str] | None = None,
    inverse: bool = False,
    real: bool = False,
    n: int | str | Sequence[int] | Mapping[str, int] | None = None,
    norm: str | None = "backward",
    spectrum: str = "complex",
    shift: bool = False,
    window: str | None = None,
    detrend: bool = False,
    frame: int | str | None = None,
    hop: int | str | None = None,
    rate: float | str | None = None,
    trend: str | None = None,
    average: str | None = None,
    reference: Any = None,
    radial: bool = False,
    frequency_unit: str | None = None,
    interleaved: bool = False,
    storage: Any = None,
    radix: Any = "auto",
    dtype: Any = None,
    precision: Any = None,
    layout: str | None = None,
    spacing: Any = None,
    out: Any = None,
) -> Any:
    """Take the discrete Fourier transform; by default equal to ``numpy.fft.fftn``.

    Args:
        x: A NumPy array, a CUDA array, an ``Array`` or a ``Table``.
        axes: The axes to transform. By default the signal axes, which on a bare array is all.
        inverse: From a spectrum to its signal. An ``Array`` remembers the options that made it.
        real: The signal is real, and its spectrum has n // 2 + 1 bins on the last of ``axes``.
        n: Pad or crop to this length, or one for each of ``axes``. A real inverse gives that.
        norm: Which direction is divided by the length: backward, forward, none; or ortho.
        spectrum: complex, magnitude, power, db, phase, psd or amplitude; or with ``reference``,
            csd, coherence or transfer.
        shift: Frequency 0 lies in the middle of the spectrum.
        window: hann, hamming, blackman, flattop or kaiser:BETA; periodic, and before any padding.
        detrend: Remove the mean of each transform's samples first.
        frame: Transform frames of this length along one axis, which becomes (frames, bins).
            With ``inverse``, join such frames again.
        hop: The distance between frames; by default half of one.
        rate: Samples a second, for the frequencies of a ``Table``.
        trend: mean, as ``detrend``; linear, which removes a line; or none.
        average: mean or median, over the frames that are finite.
        reference: The other signal of a pair: a channel's name or number, or an array.
            With it, ``frame``, ``window``, ``trend`` and ``real`` have SciPy's defaults.
        radial: Average over rings of one frequency, into a ``Table``.
        frequency_unit: Give frequencies and densities in cycles per this unit, such as "d".
        interleaved: Complex values are a last axis of 2, in the input and in the result.
        storage: With ``interleaved``, float16 or bfloat16 as the type of the result.
        radix: auto; one radix to use as often as it divides the length; the stages in order, as
            ``(4, 5, 6)``; or a mapping from axes to those.

    The other arguments are those of ``smooth``.
    """
    block = None
    if isinstance(reference, Integral):
        reference = int(reference)
    elif not (reference is None or isinstance(reference, str)):
        reference, block = argument(1, reference)
    return call(Fft, x, locals() | {"widens": dtype is not None}, [block])

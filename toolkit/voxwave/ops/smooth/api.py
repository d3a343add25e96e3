"""The public smooth and separable functions."""

from collections.abc import Mapping, Sequence
from typing import Any

from voxwave.ops.shared.calling import call
from voxwave.ops.shared.signatures import Axes, Lengths
from voxwave.ops.smooth.step import Separable, Smooth


def smooth(
    x: Any,
    sigma: Lengths | None = None,
    *,
    taps: Sequence[float] | str | None = None,
    savgol: Sequence[Any] | str | None = None,
    axes: Axes | None = None,
    truncate: float = 4.0,
    mode: str = "reflect",
    cval: float = 0.0,
    nan: str | None = None,
    derivative: int | str | Sequence[int] | Mapping[str, int] | None = None,
    kernel: str = "corrected",
    dtype: Any = None,
    precision: Any = None,
    layout: str | None = None,
    spacing: Lengths | None = None,
    out: Any = None,
) -> Any:
    """Smooth with a Gaussian, or take its derivatives.

    Args:
        x: A NumPy array, a CUDA array or an ``Array``. The result is of the same kind.
        sigma: One value or one an axis, in samples or physical: ``2``, ``(1, 2, 2)``,
            ``"0.3um"``, ``{"z": 1, "x": 2}``.
        taps: Instead of ``sigma``, one odd-length kernel to convolve each axis with.
        savgol: Or a window and a degree, as for ``scipy.signal.savgol_filter``: ``(11, 3)``.
        axes: The axes to filter, as letters or numbers. By default, the signal axes.
        truncate: The kernel's radius is ``int(truncate * sigma + 0.5)``.
        mode: reflect, mirror, nearest, wrap or constant, as in SciPy; or normalize, which
            skips the taps outside the array and divides by the weight of those inside.
        cval: The value outside the array under ``mode="constant"``.
        nan: propagate; ignore, which computes from the finite samples and leaves the others
            NaN; or fill, which fills those too. By default propagate, or ignore for an
            ``Array`` whose file declared a nodata value.
        derivative: The order, 0 to 2, on each axis; per sample, or per unit of a physical sigma.
        kernel: corrected, whose derivatives are right at any sigma; or sampled, SciPy's taps.
        dtype: A type to round and clip the result to, or "same" for the input's.
        precision: float32 or float64, to overrule the type that is computed in.
        layout: Labels for the axes, such as "TZCYX".
        spacing: Distances between samples, such as ``{"z": "0.5um"}``.
        out: An array of the result's shape and type to write into.
    """
    return call(Smooth, x, locals(), operands=[taps])


def separable(
    x: Any,
    taps_per_axis: Any,
    *,
    axes: Axes | None = None,
    mode: str = "reflect",
    cval: float = 0.0,
    nan: str | None = None,
    dtype: Any = None,
    precision: Any = None,
    layout: str | None = None,
    out: Any = None,
) -> Any:
    """Convolve each axis with its own odd-length kernel, as given: flipped, and not normalised.

    ``taps_per_axis`` has one kernel for each chosen axis, in array order, where None skips an
    axis; or it maps axis letters to kernels; or it is one kernel for all. The other arguments
    are those of ``smooth``.
    """
    kernels = taps_per_axis.values() if isinstance(taps_per_axis, Mapping) else taps_per_axis
    operands = list(kernels) if isinstance(taps_per_axis, Mapping | list | tuple) else [kernels]
    return call(Separable, x, locals(), operands)

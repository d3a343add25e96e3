"""The public log function."""

from typing import Any

from voxwave.ops.log.step import Log
from voxwave.ops.shared.calling import call
from voxwave.ops.shared.signatures import Axes, Lengths


def log(
    x: Any,
    sigma: Lengths,
    *,
    axes: Axes | None = None,
    truncate: float = 4.0,
    mode: str = "reflect",
    cval: float = 0.0,
    scale_normalize: bool = False,
    kernel: str = "corrected",
    dtype: Any = None,
    precision: Any = None,
    layout: str | None = None,
    spacing: Lengths | None = None,
    out: Any = None,
) -> Any:
    """Take the Laplacian of Gaussian. Bright blobs come out negative.

    The result is per sample², or per unit² where ``sigma`` is physical. ``scale_normalize``
    multiplies each axis's term by its σ² instead. An axis whose σ is 0 is left out. The other
    arguments are those of ``smooth``.
    """
    return call(Log, x, locals())

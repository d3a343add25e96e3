"""One stage of any radius on any axis, built from plain 1-D correlations, for both devices."""

from collections.abc import Callable

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.dtypes import DType
from voxwave.ops.shared.edges.folding import Taps
from voxwave.ops.shared.separable import by_fft
from voxwave.ops.shared.separable.stage import Pass

#: (source, pass, taps, value outside the array, out, whether to add to out)
Correlate = Callable[[Block, Pass, Taps, float, Block, bool], None]


def sweep(
    direct: Correlate,
    smooth: Block,
    total: Block,
    one: Pass,
    real: DType,
    out: Block,
    both_terms: Callable[[Block, Block, Pass, Block], None] | None = None,
) -> tuple[Block, Block]:
    """Return the stage's new ``smooth`` and ``total``.

    ``out`` is None for every stage but the last, which leaves the filter's result there.
    ``both_terms`` makes a new total from ``smooth`` and ``total`` in one go, where a device can.
    """
    stage = one.stage
    xp = array_module(smooth)
    correlate = by_fft.correlate if stage.radius > by_fft.LONGEST_DIRECT else direct
    normalize = stage.mode == "normalize"
    laplacian = stage.curvature is not None
    shape = one.result_shape(smooth.shape)

    def edge_weights(table: Taps) -> list[tuple[tuple[slice, ...], Block]]:
        column = xp.asarray(table.astype(real)).reshape(-1, *[1] * (len(shape) - stage.axis - 1))
        before = (slice(None),) * stage.axis
        runs = one.edge_runs(smooth.shape[stage.axis])
        return [((*before, outputs), column[entries]) for outputs, entries in runs]

    def smoothed(source: Block, fill: float, target: Block) -> Block:
        target = xp.empty(shape, real) if target is None else target
        correlate(source, one, stage.taps, fill, target, False)
        for index, scale in edge_weights(stage.edge_scale) if normalize else ():
            target[index] *= scale
        return target

    with np.errstate(all="ignore"):
        new_smooth = None
        if not laplacian or out is None or normalize:
            new_smooth = smoothed(smooth, one.smooth_fill, None if laplacian else out)
        if stage.curvature is None:
            return new_smooth, None
        new_total = xp.empty(shape, real) if out is None else out
        if total is not None and both_terms and correlate is direct and not normalize:
            both_terms(smooth, total, one, new_total)
            return new_smooth, new_total
        if total is not None:
            smoothed(total, one.total_fill, new_total)
        correlate(smooth, one, stage.curvature, one.smooth_fill, new_total, total is not None)
        if new_smooth is not None and normalize:
            for index, weight in edge_weights(stage.edge_curvature):
                new_total[index] += weight * new_smooth[index]
    return new_smooth, new_total

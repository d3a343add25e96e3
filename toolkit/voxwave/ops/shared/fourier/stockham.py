"""A given plan on the CPU: Stockham stages in NumPy, each over all lines of a tile at once."""

from typing import Any

import numpy as np

from voxwave.ops.shared.fourier.radices import Plan
from voxwave.ops.shared.fourier.transform import roots_of_unity
from voxwave.system.parallel import in_parallel

_TILE = 2**16


def run_stages(lines: Any, plan: Plan, is_inverse: bool) -> None:
    """Transform complex lines of shape (count, length) in place, without scaling."""
    length = lines.shape[1]
    span = 1
    stages = []
    for radix in plan:
        turns = np.arange(radix)[:, None]
        twiddles = _roots(span * radix, is_inverse)[turns * np.arange(span)]
        butterfly = _roots(radix, is_inverse)[turns * turns.T % radix]
        stages.append(
            (twiddles.astype(lines.dtype)[:, None, :, None], butterfly.astype(lines.dtype))
        )
        span *= radix
    count = max(1, _TILE // length)

    def run(start: int) -> None:
        # With the lines on the last axis, every loop is long, however short the transform.
        values = np.array(lines[start : start + count].T, order="C")
        with np.errstate(all="ignore"):
            for twiddles, butterfly in stages:
                radix, _, span, _ = twiddles.shape
                values = values.reshape(radix, length // radix // span, span, -1)
                if span > 1:
                    values *= twiddles
                mixed = (butterfly @ values.reshape(radix, -1)).reshape(values.shape)
                values = np.ascontiguousarray(mixed.swapaxes(0, 1))
        lines[start : start + count] = values.reshape(length, -1).T

    in_parallel(run, range(0, len(lines), count))


def _roots(length: int, is_inverse: bool) -> Any:
    roots = roots_of_unity(np.arange(length), length)
    return roots.conj() if is_inverse else roots

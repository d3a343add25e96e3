"""cuFFT, for the lengths that our kernels lack, with a bound on the memory that its plans keep."""

import threading
from importlib import import_module
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.cuda.runtime import load_cupy
from voxwave.ops.shared.fourier.passes import Pass

_MOST_PLANS = 4
# Beyond this, plans may keep as much as the axes of the current transform could need.
_SPARE_BYTES = 2**24
_ARRAYS_KEPT = 3
# cuFFT counts in 32 bits.
_MOST_VALUES = 2**30


class _Plans(threading.local):
    """A plan owns its work area, so neither threads nor streams may share one."""

    def __init__(self) -> None:
        self.by_key: dict[tuple[Any, ...], Any] = {}


_plans = _Plans()


def execute(one: Pass, kind: str, source: Block, target: Block) -> None:
    """Transform without scaling.

    ``kind`` is C2C. Lines that are not strided may also take R2C, or C2R, which spoils its input.
    """
    cufft = import_module("cupy.cuda.cufft")
    complex_type = np.result_type(one.real, np.complex64)
    types = [complex_type if letter == "C" else one.real for letter in kind[::2]]
    direction = cufft.CUFFT_INVERSE if one.is_inverse else cufft.CUFFT_FORWARD
    outer = one.outer * one.frames
    inner = one.inner
    length = one.length
    source, target = (array.reshape(-1).view(one.real) for array in (source, target))
    rows = [array.size // outer for array in (source, target)]

    def run(row: int, column: int, count: int, distance: int) -> None:
        layout = (None if inner == 1 else (length,), inner, distance)
        # The source and the target are laid out alike.
        settings = (*layout, types[0], *layout, types[1], count, complex_type)
        ends = (a[row * n + 2 * column :] for a, n in zip((source, target), rows, strict=True))
        _plan(cufft, length, settings, target.nbytes).fft(*ends, direction)

    # A plan has one distance between lines, so the shorter of the other two axes is looped over.
    if inner >= outer and inner > 1:
        for row in range(outer):
            run(row, 0, inner, 1)
        return
    count = max(2, _MOST_VALUES // (length * inner) // 2 * 2)
    for row in range(0, outer, count):
        for column in range(inner):
            run(row, column, min(count, outer - row), length * inner)


def _plan(cufft: Any, length: int, settings: tuple[Any, ...], array_bytes: int) -> Any:
    cuda = load_cupy().cuda
    plans = _plans.by_key
    key = (cuda.runtime.getDevice(), cuda.get_current_stream().ptr, length, settings)
    plan = plans.pop(key, None)
    limit = _SPARE_BYTES + _ARRAYS_KEPT * array_bytes
    while len(plans) >= _MOST_PLANS or sum(p.work_area.mem.size for p in plans.values()) > limit:
        del plans[next(iter(plans))]
    plans[key] = plan or cufft.XtPlanNd(
        (length,), *settings, order="C", last_axis=0, last_size=None
    )
    return plans[key]

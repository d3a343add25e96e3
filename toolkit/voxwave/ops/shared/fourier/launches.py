"""The launches of tile.cu and copy.cu for a pass. Needs no GPU, only its limits."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.kernels import Kernel, Launch
from voxwave.ops.shared.fourier import tiling
from voxwave.ops.shared.fourier.passes import Pass
from voxwave.ops.shared.fourier.radices import Plan
from voxwave.ops.shared.fourier.transform import roots_of_unity

_COPY_THREADS = 256
_COPIES_A_THREAD = 4


def tile_launch(one: Pass, plan: Plan, shared_memory: int) -> Launch | None:
    """Return one launch for all stages, if a line fits in shared memory."""
    if not plan or one.length > tiling.LONGEST_IN_TILE:
        return None
    stages = tiling.packed_plan(one, plan) or plan
    chosen = tiling.choose_tiling(one, stages, stages != plan, shared_memory)
    if chosen is None:
        return None
    own = {"LENGTH": one.length, "RESULTS": one.outlet.results, "PACKED": int(stages != plan)}
    kernel = _tile_kernel(one, stages, chosen, **own, PART=0, TURNED=0)
    return _launch(kernel, one.lines, one, stages, chosen, one.geometry(one.is_inverse))


def part_launch(one: Pass, stages: Plan, span: int, conjugates: bool) -> Launch:
    """Return the launch for some stages of a longer line.

    ``span`` is the product of the radices before them.
    """
    radix = math.prod(stages)
    chosen = tiling.part_tiling(one, stages, span)
    own = {"LENGTH": radix, "RESULTS": radix, "PACKED": 0, "PART": 1, "TURNED": int(span > 1)}
    kernel = _tile_kernel(one, stages, chosen, **own)
    geometry = one.geometry(conjugates, radix, span)
    return _launch(kernel, one.lines * one.length // radix, one, stages, chosen, geometry)


def copy_launch(one: Pass, conjugates: bool) -> Launch:
    kernel = Kernel.of(
        __file__, "copy", **one.macros(), REPEATS=_COPIES_A_THREAD, THREADS=_COPY_THREADS
    )
    blocks = ceil_div(one.lines * one.outlet.results, _COPY_THREADS * _COPIES_A_THREAD)
    return Launch(kernel, blocks, (_COPY_THREADS,), 0, (one.geometry(conjugates),))


def _tile_kernel(one: Pass, stages: Plan, chosen: tiling.Tiling, **own: int) -> Kernel:
    macros: dict[str, str | int] = {
        "RADICES": ", ".join(map(str, stages)),
        "LINES": chosen.lines,
        "WORKERS": chosen.workers,
        "ACROSS": int(chosen.across),
        "STAGED_IN": int(chosen.stages_in),
        "STAGED_OUT": int(chosen.stages_out),
        "MIN_BLOCKS": chosen.min_blocks,
        "PITCH": tiling.pitch(one, stages, chosen),
        "PADDED": int(tiling.is_padded(one, chosen)),
        "TWIDDLES": _twiddles(stages, own["LENGTH"], one.real),
    }
    return Kernel.of(__file__, "tile", **one.macros(), **own, **macros)


def _launch(
    kernel: Kernel, lines: int, one: Pass, stages: Plan, chosen: tiling.Tiling, geometry: Any
) -> Launch:
    threads = (chosen.lines * chosen.workers,)
    shared = tiling.shared_bytes(one, stages, chosen)
    return Launch(kernel, ceil_div(lines, chosen.lines), threads, shared, (geometry,))


@lru_cache(maxsize=32)
def _twiddles(stages: Plan, length: int, real: DType) -> str:
    """Return the twiddles in tile.cu's order, as source text that lives as long as the kernel."""
    roots = []
    span = stages[0]
    for radix in stages[1:]:
        roots.append(roots_of_unity(np.outer(range(1, radix), range(span)).ravel(), span * radix))
        span *= radix
    roots.append(roots_of_unity(np.arange(span + 1 if length > math.prod(stages) else 1), length))
    suffix = "f" if real == np.float32 else ""
    parts = np.concatenate(roots).view(np.float64).astype(real)
    return ",".join(f"{part!s}{suffix}" for part in parts)

"""The launches of tile.cu and stage.cu for a pass. Needs no GPU, only its limits."""

import math
from functools import lru_cache

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.kernels import Kernel, Launch
from voxwave.ops.fft import tiling
from voxwave.ops.fft.passes import Pass
from voxwave.ops.fft.radices import Plan
from voxwave.ops.fft.transform import roots_of_unity

_STAGE_THREADS = 256
# A stage of radix 1 only copies, and needs several loads in flight as any other has.
_COPIES_A_THREAD = 4


def tile_launch(one: Pass, plan: Plan, shared_memory: int) -> Launch | None:
    """All stages in one kernel, if a line fits in shared memory."""
    if not plan or one.length > tiling.LONGEST_IN_TILE:
        return None
    stages = tiling.packed_plan(one, plan) or plan
    chosen = tiling.choose_tiling(one, stages, stages != plan, shared_memory)
    if chosen is None:
        return None
    macros = {
        **one.macros(),
        "LENGTH": one.length,
        "RESULTS": one.outlet.results,
        "RADICES": ", ".join(map(str, stages)),
        "PACKED": int(stages != plan),
        "LINES": chosen.lines,
        "WORKERS": chosen.workers,
        "ACROSS": int(chosen.across),
        "STAGED_IN": int(chosen.stages_in),
        "STAGED_OUT": int(chosen.stages_out),
        "MIN_BLOCKS": chosen.min_blocks,
        "PITCH": tiling.pitch(one, stages, chosen),
        "PADDED": int(tiling.is_padded(one, chosen)),
        "TWIDDLES": _twiddles(stages, one.length, one.real),
    }
    return Launch(
        Kernel.of(__file__, "tile", **macros),
        ceil_div(one.lines, chosen.lines),
        (chosen.lines * chosen.workers,),
        tiling.shared_bytes(one, stages, chosen),
        (one.geometry(one.is_inverse),),
    )


def stage_launch(one: Pass, radix: int, span: int, conjugates: bool) -> Launch:
    """One stage through device memory. ``span`` is the product of the radices before it."""
    repeats = _COPIES_A_THREAD if radix == 1 else 1
    count = one.outlet.results if radix == 1 else one.length // radix
    macros = {**one.macros(), "RADIX": radix, "REPEATS": repeats, "THREADS": _STAGE_THREADS}
    blocks = -(-one.lines * count // (_STAGE_THREADS * repeats))
    arguments = (one.geometry(conjugates), np.int64(count), np.int64(span))
    return Launch(Kernel.of(__file__, "stage", **macros), blocks, (_STAGE_THREADS,), 0, arguments)


@lru_cache(maxsize=32)
def _twiddles(stages: Plan, length: int, real: DType) -> str:
    """As source text, so that they live and die with the kernel. tile.cu gives their order."""
    roots, span = [], stages[0]
    for radix in stages[1:]:
        roots.append(roots_of_unity(np.outer(range(1, radix), range(span)).ravel(), span * radix))
        span *= radix
    roots.append(roots_of_unity(np.arange(span + 1 if length > math.prod(stages) else 1), length))
    suffix = "f" if real == np.float32 else ""
    parts = np.concatenate(roots).view(np.float64).astype(real)
    return ",".join(f"{part!s}{suffix}" for part in parts)

"""The launches of the register kernels that fit a pass. Needs no GPU, only its limits."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxwave.core.choices import MODES
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape, ceil_div
from voxwave.cuda.kernels import Launch, by_value
from voxwave.cuda.runtime import Gpu
from voxwave.ops.shared.edges.folding import Taps
from voxwave.ops.shared.separable.kernel_parameters import (
    LONGEST_AXIS,
    Weighing,
    divisor,
    filter_kernel,
    is_filled,
    padded,
    padding,
    reach_of,
    round_up,
)
from voxwave.ops.shared.separable.schedule import schedule
from voxwave.ops.shared.separable.stage import Pass, Stage
from voxwave.ops.shared.separable.tilings import (
    VolumeTiling,
    column_tiling,
    line_tiling,
    plane_tiling,
    volume_tiling,
)

_WARP = 32
# The most that the tables of rows and columns take in shared memory.
_TABLE_BYTES = 2048
# By the size of the real type. A longer window would no longer fit in registers.
_LONGEST_REACH = {4: 32, 8: 16}
_LONGEST_FUSED_LAPLACIAN = 24
# For lines.cu: the taps of one launch, its tables in shared memory, and how many lines must be
# neighbours for a warp to read across them.
_MOST_LINE_TAP_BYTES = 1056
_LINE_TABLE_BYTES = 8192
_FEWEST_ACROSS = 6
# For volume.cu: the fewest planes, in radii, and the shortest side of one.
_SHORTEST_WALK = 4
_SMALLEST_SIDE = 48
# The planes that it holds in shared memory where it cannot call them into L2.
_STAGES_UNCALLED = 4
_FULL_WAVE = 0.95
# Strips are joined if that leaves at most this share of the tiles, which then start within lines.
_JOINED_SHARE = 0.98


def volume_launch(
    passes: tuple[Pass, ...], shape: Shape, source: DType, real: DType, aligned: bool, gpu: Gpu
) -> Launch | None:
    """Return volume.cu's launch, if it takes the filter. ``aligned`` arrays start on 16 bytes."""
    if len(passes) != 3 or real.itemsize != 4:
        return None
    deep, down, across = passes
    z, y, x = stages = [one.stage for one in passes]
    laplacian = z.curvature is not None
    tiling = volume_tiling(reach_of(z), max(reach_of(y), reach_of(x)), laplacian)
    if (
        tiling is None
        or z.mode == "normalize"
        or not z.radius
        or (x.axis, x.inner) != (y.axis + 1, 1)
        or max(z.length, y.length * x.length // 8) >= LONGEST_AXIS
        # A short walk is mostly halo, and small planes leave most of a tile empty.
        or z.length < _SHORTEST_WALK * z.radius
        or min(y.length, x.length) < _SMALLEST_SIDE
    ):
        return None
    height, width, rows, min_blocks, stages_held, ahead, may_shift = tiling
    pitch = width + 2 * reach_of(x)
    reads_vectors = aligned and (shape[x.axis] | across.offset) % 4 == 0
    writes_vectors = aligned and across.outputs % 4 == 0
    copies_directly = gpu.capability >= (8, 0)
    shifts = (
        may_shift
        and copies_directly
        and not reads_vectors
        and source.itemsize == 4
        and x.mode != "wrap"
        and shape[y.axis] * shape[x.axis] >= 8  # room for a vector at any shift
    )
    unit = min(4, 16 // source.itemsize) if reads_vectors or shifts else 1
    staged_pitch = pitch + unit * shifts
    middles = math.prod(shape[z.axis + 1 : y.axis])
    volumes = math.prod(shape[: z.axis]) * middles
    strips = ceil_div(down.outputs, height)
    if unit == 1 or not copies_directly:
        stages_held = 2  # one more waits in registers
    elif ahead and not _are_abreast(volumes * strips, across.outputs, tiling, gpu):
        stages_held = _STAGES_UNCALLED
        ahead = 0

    def shared_bytes(height: int, planes: int, writes_vectors: bool) -> int:
        staged = planes * (height + 2 * reach_of(y)) * staged_pitch * source.itemsize
        passing = 0 if writes_vectors else width
        return staged + height * (passing + 2 * (1 + laplacian) * pitch) * real.itemsize

    # The last choice must not depend on the block.
    choices = (height, stages_held, writes_vectors), (height, 2, writes_vectors), (rows, 2, False)
    fitting = [choice for choice in choices if shared_bytes(*choice) <= gpu.shared_memory]
    if choices[-1] not in fitting:
        return None
    height, stages_held, _ = fitting[0]
    threads = height * width // 4
    min_blocks = min(min_blocks, gpu.resident_threads // threads)
    kernel = filter_kernel(
        "volume",
        source,
        real,
        **_stage_macros(z, all(map(_is_full, stages))),
        REACH_DEEP=reach_of(z),
        REACH_DOWN=reach_of(y),
        REACH_ACROSS=reach_of(x),
        HEIGHT=height,
        WIDTH=width,
        ROWS=rows,
        MIN_BLOCKS=min_blocks,
        STAGES=stages_held,
        AHEAD=ahead,
        UNIT=unit,
        SHIFTS=int(shifts),
        WRITES_VECTORS=int(writes_vectors),
    )
    period, *tiles = _tiles(
        across.outputs, ceil_div(down.outputs, height), width, staged_pitch - width
    )
    walks = volumes * math.prod(tiles)
    stretches = schedule(walks, deep.outputs, 2 * z.radius + 4, gpu.multiprocessors * min_blocks)
    # CuPy takes a microsecond for each argument.
    walk = by_value(
        _axis(deep, shape, real, first_slot=2 * (reach_of(z) - z.radius)),
        _paired_axis(down, shape, real),
        _paired_axis(across, shape, real),
        *map(divisor, (period, *tiles, middles)),
        stretches.packed,
    )
    shared = shared_bytes(height, stages_held, writes_vectors)
    return Launch(kernel, stretches.blocks, (threads,), shared, (walk,))


def _are_abreast(strips: int, length: int, tiling: VolumeTiling, gpu: Gpu) -> bool:
    """Whether all tiles make one nearly full wave.

    A block that calls its tile into L2 relies on its neighbours to call its halo meanwhile.
    """
    slots = gpu.multiprocessors * tiling.min_blocks
    return (
        _FULL_WAVE * slots <= strips * length / tiling.width
        and strips * ceil_div(length, tiling.width) <= slots
    )


def _tiles(length: int, strips: int, width: int, halos: int) -> tuple[int, int, int]:
    """Return volume.cu's period of strips, and its tiles across and down a plane."""
    period = round_up(length, 4) + halos
    joined = ceil_div(strips * period - halos, width)
    across = ceil_div(length, width)
    if joined <= _JOINED_SHARE * across * strips:
        return period, joined, 1
    return across * width + halos, across, strips


def is_better_apart(down: Stage) -> bool:
    """Whether a Laplacian's second stage, with three long convolutions, should not be fused."""
    return down.curvature is not None and reach_of(down) > _LONGEST_FUSED_LAPLACIAN


def column_launch(
    one: Pass,
    shape: Shape,
    source: DType,
    real: DType,
    first: bool,
    pads: bool = False,
    weighing: Weighing | None = None,
) -> Launch | None:
    """Return the launch of columns.cu, if it can take this pass. It may write ``padded`` rows."""
    stage = one.stage
    written = padded(shape) if pads else shape
    inner = math.prod(written[stage.axis + 1 :])
    if not _fits_registers(stage, real) or not _WARP <= stage.inner < LONGEST_AXIS:
        return None
    tiling = column_tiling(reach_of(stage), stage.curvature is not None or bool(weighing), real)
    rows = 8 if stage.length <= 8 else tiling.rows
    threads = round_up(_even_part(inner, tiling.width), _WARP)
    kernel = filter_kernel(
        "columns",
        source,
        real,
        **_stage_macros(stage),
        ADDS_TOTAL=int(stage.curvature is not None and not first),
        WEIGHS=int(bool(weighing)),
        MARKS_GAPS=int(bool(weighing and weighing.keeps_gaps)),
        REACH_DOWN=reach_of(stage),
        ROWS=rows,
        THREADS=tiling.width,
        MIN_BLOCKS=tiling.min_blocks,
    )
    runs = ceil_div(one.outputs, rows)
    strips = ceil_div(inner, threads)
    axis = _paired_axis(one, shape, real)
    inners = np.uint32(math.prod(shape[stage.axis + 1 :])), np.uint32(inner)
    arguments = (axis, *inners, padding(shape, written, stage.axis), divisor(runs), divisor(strips))
    return Launch(kernel, math.prod(shape[: stage.axis]) * runs * strips, (threads,), 0, arguments)


def plane_launch(
    down: Pass, across: Pass, shape: Shape, source: DType, real: DType, first: bool, gpu: Gpu
) -> Launch | None:
    """Return the launch of planes.cu, if it can take these last two passes."""
    y = down.stage
    x = across.stage
    if x.axis != y.axis + 1 or x.inner != 1 or not all(_fits_registers(s, real) for s in (y, x)):
        return None
    laplacian = y.curvature is not None
    halo = 2 * reach_of(x)
    rows, most_width, min_blocks, run = plane_tiling(max(reach_of(y), reach_of(x)), laplacian, real)
    lanes = 16 // real.itemsize
    pitch = ((most_width + run + halo) // lanes | 1) * lanes
    row_bytes = pitch * real.itemsize * (1 + laplacian)
    while rows * row_bytes + _TABLE_BYTES > gpu.shared_memory:
        rows //= 2
    width = round_up(_even_part(across.outputs, most_width), 8)
    kernel = filter_kernel(
        "planes",
        source,
        real,
        **_stage_macros(y),
        READS_TOTAL=int(laplacian and not first),
        REACH_DOWN=reach_of(y),
        REACH_ACROSS=reach_of(x),
        ROWS=rows,
        RUN=run,
        PITCH=pitch,
        THREADS=round_up(most_width + halo, _WARP),
        MIN_BLOCKS=min_blocks,
    )
    tiles = ceil_div(across.outputs, width), ceil_div(down.outputs, rows)
    blocks = math.prod(shape[: y.axis]) * math.prod(tiles)
    axes = _axis(down, shape, real), _axis(across, shape, real)
    arguments = (*axes, np.int32(width), *map(divisor, tiles))
    return Launch(
        kernel, blocks, (round_up(width + 2 * x.radius, _WARP),), rows * row_bytes, arguments
    )


def line_launches(
    one: Pass,
    terms: Sequence[tuple[Taps, float]],
    shape: Shape,
    types: tuple[DType, DType],
    add: bool,
    gpu: Gpu,
) -> list[Launch]:
    """Return the launches of lines.cu for a sum of one or two terms, each its taps and its fill.

    ``types`` are those that are read and written.
    """
    taps = np.array([term[0] for term in terms]).T
    stage = one.stage
    real = types[1]
    inner = math.prod(shape[stage.axis + 1 :])
    lines = math.prod(shape) // shape[stage.axis]
    run, chunk, most_warps, min_blocks = line_tiling(inner >= _FEWEST_ACROSS, real)
    is_together = lines >= 4 * _WARP
    lanes = 16 // real.itemsize
    # A longer kernel takes several launches, which add up.
    most_taps = _MOST_LINE_TAP_BYTES // real.itemsize
    kernel = filter_kernel(
        "lines",
        *types,
        RUN=run,
        CHUNK=chunk,
        MOST_TAPS=most_taps,
        TERMS=len(terms),
        CONTIGUOUS=int(inner == 1),
        WARPS=most_warps,
        MIN_BLOCKS=min(min_blocks, gpu.resident_threads // (_WARP * most_warps)),
        FILLED=is_filled(stage),
        ACROSS=int(inner >= _FEWEST_ACROSS),
        TOGETHER=int(is_together),
    )
    found = []
    each = round_up(_even_part(len(taps), most_taps), 4)
    for start in range(0, len(taps), each):
        some = taps[start : start + each]
        room = (gpu.shared_memory - _LINE_TABLE_BYTES) // (_WARP * real.itemsize) - 3 * lanes
        warps = _even_part(ceil_div(one.outputs, run), min(most_warps, (room - len(some)) // run))
        pitch = (ceil_div(warps * run + len(some), lanes) | 1) * lanes
        stretches = ceil_div(one.outputs, warps * run)
        sizes: tuple[int, ...] = (
            lines,
            inner,
            shape[stage.axis],
            one.offset - stage.radius + start,
            one.outputs,
        )
        sizes += (stretches, len(some), pitch, MODES.index(stage.mode), add or start > 0)
        table = np.pad(some, [(0, most_taps - len(some)), (0, 0)]).T
        numbers = np.append(table, [terms[0][1], terms[-1][1]]).astype(real)
        if is_together:
            blocks = ceil_div(lines, _WARP) * stretches
        else:
            blocks = ceil_div(lines * stretches, _WARP)
        arguments = (by_value(np.array(sizes, np.int64), numbers),)
        found.append(
            Launch(kernel, blocks, (_WARP * warps,), _WARP * pitch * real.itemsize, arguments)
        )
    return found


def _is_full(stage: Stage) -> bool:
    return stage.radius == reach_of(stage) and np.array_equal(stage.taps, stage.taps[::-1])


def _stage_macros(stage: Stage, is_full: bool = False) -> dict[str, int]:
    return {
        "FULL": int(is_full),
        "LAPLACIAN": int(stage.curvature is not None),
        "FILLED": is_filled(stage),
        "NORMALIZED": int(stage.mode == "normalize"),
    }


def _paired_axis(one: Pass, shape: Shape, real: DType) -> Any:
    """Return the bytes of ``Axis`` with a Laplacian's taps centred, for ``accumulate_pairs``."""
    stage = one.stage
    return _axis(
        one,
        shape,
        real,
        0 if stage.curvature is None else reach_of(stage) - stage.radius,
    )


def _axis(one: Pass, shape: Shape, real: DType, first_slot: int = 0) -> Any:
    """Return the bytes of ``Axis`` in registers.cuh."""
    stage = one.stage
    reach = reach_of(one.stage)
    tables = np.zeros((4, 2 * reach + 1), real)
    entries = len(stage.edge_scale) if stage.mode == "normalize" else 0
    slots = slice(first_slot, first_slot + len(stage.taps))
    tables[0, slots] = stage.taps
    if entries:
        tables[2, :entries] = stage.edge_scale
    if stage.curvature is not None:
        tables[1, slots] = stage.curvature
        tables[3, :entries] = stage.edge_curvature if entries else 0
    fills = np.array([one.smooth_fill, one.total_fill], real)
    sizes = (stage.radius, entries, MODES.index(stage.mode), shape[stage.axis], one.offset)
    return by_value(tables, fills, np.array([*sizes, one.outputs], np.int32))


def _fits_registers(stage: Stage, real: DType) -> bool:
    return stage.radius <= _LONGEST_REACH[real.itemsize] and stage.length < LONGEST_AXIS


def _even_part(length: int, most: int) -> int:
    """Return the size of the fewest equal parts, of at most ``most``, that cover ``length``."""
    return ceil_div(length, ceil_div(length, most))

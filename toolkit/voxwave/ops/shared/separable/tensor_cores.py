"""Which passes go to the tensor cores (tensor_cores.cu), and with what tiles. Needs no GPU."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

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
from voxwave.ops.shared.separable.stage import GRID, Pass, Stage

#: The other cards multiply TF32 no faster than float32.
CAPABILITIES = (8, 0), (9, 0), (10, 0), (10, 3)
# Below this reach the register kernels are quicker.
_SHORTEST_REACH = 12
# Below this one columns.cu is quicker, if the input must be converted.
_SHORTEST_CONVERTED_REACH = 20
_NARROWEST = 64
# Planes are joined if that leaves at most this share of the tiles, which then take more memory.
_JOINED_SHARE = 0.96


class TensorTiling(NamedTuple):
    #: A warp's columns, in sixteens.
    patches: int
    warps: int
    min_blocks: int
    #: Tiles in shared memory.
    stages: int


class _LikeColumns(Launch):
    """It takes the arrays of columns.cu: the source, the new smooth, and the new total or None."""

    def __call__(self, device: int, *arrays: Any) -> None:
        source, smooth, total = arrays
        super().__call__(device, source, None, smooth, total)


class _Side(NamedTuple):
    """An axis as the kernel sees it. One without taps is only walked along."""

    length: int
    one: Pass | None = None
    taps: Sequence[Taps] = ()
    #: Only for x: the distance between the rows that are read, if they are padded.
    pitch: int = 0
    #: Only without taps: its ``Padding``, if the rows that are written are padded.
    padding: Any = None

    @property
    def reach(self) -> int:
        return reach_of(self.one.stage) if self.one else 0

    @property
    def span(self) -> range:
        """Return the outputs, counted from the start of the first tile."""
        return (
            range(self.one.phase, self.one.phase + self.one.outputs)
            if self.one
            else range(self.length)
        )

    def packed(self, kinds: int) -> bytes:
        """Return the bytes of ``Side`` in tensor_cores.cu."""
        one = self.one
        table = np.zeros((kinds, 2 * self.reach + 1), np.float32)
        radius, mode, offset = (
            (one.stage.radius, one.stage.mode, one.offset) if one else (0, "nearest", 0)
        )
        if one:
            table[:, self.reach - radius : self.reach + radius + 1] = self.taps
        sizes = radius, MODES.index(mode), self.length, offset, len(self.span), self.span.start
        return table.tobytes() + np.array(sizes, np.int32).tobytes()


# The quickest on an H100, from benchmarks/tune_filters.py: by the axes, by whether the filter is a
# Laplacian, and by the longest reach that each serves. With a longer one the sums would not fit, or
# the axes are quicker apart. For twins, see tensor_cores.cu.
_TILINGS = {
    ("y", False): {64: TensorTiling(2, 4, 2, 3), 128: TensorTiling(1, 4, 2, 2)},
    ("y", True): {32: TensorTiling(2, 4, 2, 3), 128: TensorTiling(1, 4, 2, 3)},
    ("twins", False): {
        16: TensorTiling(4, 4, 2, 3),
        64: TensorTiling(2, 4, 2, 4),
        128: TensorTiling(1, 4, 2, 3),
    },
    ("x", False): {64: TensorTiling(4, 4, 2, 2), 128: TensorTiling(2, 8, 2, 2)},
    ("x", True): {64: TensorTiling(2, 8, 2, 2), 128: TensorTiling(2, 8, 1, 2)},
    ("yx", False): {16: TensorTiling(2, 4, 3, 3), 48: TensorTiling(2, 4, 2, 2)},
    ("yx", True): {16: TensorTiling(2, 4, 2, 3), 32: TensorTiling(2, 4, 2, 2)},
    ("weighted", False): {16: TensorTiling(2, 4, 2, 3), 32: TensorTiling(1, 8, 1, 3)},
}
# For rows that are not aligned, up to a reach of 16, where memory sets the pace. Each edge of a
# tile splits a sector, and single samples take more registers.
_UNALIGNED_TILINGS = {
    ("y", False): TensorTiling(2, 4, 2, 4),
    ("yx", False): TensorTiling(2, 4, 2, 3),
}


def tensor_tiling(
    axes: str, reach: int, laplacian: bool, aligned: bool = True
) -> TensorTiling | None:
    if not aligned and reach <= 16 and (axes, laplacian) in _UNALIGNED_TILINGS:
        return _UNALIGNED_TILINGS[axes, laplacian]
    return next((one for most, one in _TILINGS[axes, laplacian].items() if reach <= most), None)


def takes_axis(stage: Stage, real: DType, gpu: Gpu) -> bool:
    lines = math.prod(stage.shape) // stage.length
    width, height = (stage.length, lines) if stage.inner == 1 else (stage.inner, stage.length)
    is_wide = _takes_reach("y", reach_of(stage), False)
    return is_wide and not stage.keeps_flat and _has_room(width, height, real, gpu)


def beats_columns(stage: Stage, source: DType, real: DType, gpu: Gpu) -> bool:
    is_wide = source == real or reach_of(stage) >= _SHORTEST_CONVERTED_REACH
    return is_wide and stage.mode != "normalize" and takes_axis(stage, real, gpu)


def axis_launch(
    one: Pass, terms: Sequence[tuple[Taps, float]], shape: Shape, source: DType, gpu: Gpu
) -> Launch:
    """Return the launch for one correlation, or for a new total.

    A new total's terms are the curvature of the smooth, and then that of the earlier total.
    """
    taps, fills = zip(*terms, strict=True)
    axis = one.stage.axis
    is_total = len(terms) > 1
    side = _Side(shape[axis], one, taps[::-1])
    outer = math.prod(shape[:axis])
    if one.stage.inner == 1:
        return _launch(1, _Side(outer), side, fills, source, is_total, gpu)
    return _launch(outer, side, _Side(math.prod(shape[axis + 1 :])), fills, source, is_total, gpu)


def column_launch(one: Pass, shape: Shape, source: DType, gpu: Gpu, pads: bool = False) -> Launch:
    """Return the launch for a stage that reads no total. It takes the arguments of columns.cu."""
    axis = one.stage.axis
    taps = [t for t in (one.stage.taps, one.stage.curvature) if t is not None]
    x = _Side(math.prod(shape[axis + 1 :]))
    if pads and (written := padded(shape)) != shape:
        inner = math.prod(written[axis + 1 :])
        x = _Side(inner, pitch=x.length, padding=padding(shape, written, axis))
    y = _Side(shape[axis], one, taps)
    launch = _launch(math.prod(shape[:axis]), y, x, [one.smooth_fill], source, False, gpu)
    return _LikeColumns(
        launch.kernel, launch.blocks, launch.threads, launch.shared_bytes, launch.arguments[-1:]
    )


def takes_planes(y: Stage, x: Stage, real: DType, gpu: Gpu, weighs: bool = False) -> bool:
    """Whether the tensor cores should take these last two stages together."""
    reach = max(reach_of(y), reach_of(x))
    if weighs:
        has_tiling = tensor_tiling("weighted", reach, False) is not None
    else:
        has_tiling = _takes_reach("yx", reach, y.curvature is not None)
    return (
        has_tiling
        and (x.axis, x.inner) == (y.axis + 1, 1)
        and y.mode != "normalize"
        and not y.keeps_flat
        and _has_room(x.length, y.length, real, gpu)
    )


def plane_launch(
    down: Pass,
    across: Pass,
    shape: Shape,
    source: DType,
    first: bool,
    gpu: Gpu,
    is_padded: bool = False,
    weighing: Weighing | None = None,
) -> Launch:
    """Return one launch for these last two passes. The rows that it reads may be ``padded``."""
    y, x = (
        _Side(shape[stage.axis], one, [t for t in (stage.taps, stage.curvature) if t is not None])
        for one, stage in ((down, down.stage), (across, across.stage))
    )
    if is_padded:
        x = x._replace(pitch=padded(shape)[-1])
    fills = (down.smooth_fill, down.total_fill)
    reads_total = bool(weighing) or (down.stage.curvature is not None and not first)
    planes = math.prod(shape[: down.stage.axis])
    return _launch(planes, y, x, fills, source, reads_total, gpu, weighing)


def _takes_reach(axes: str, reach: int, laplacian: bool) -> bool:
    return reach >= _SHORTEST_REACH and tensor_tiling(axes, reach, laplacian) is not None


def _has_room(width: int, height: int, real: DType, gpu: Gpu) -> bool:
    fits = width >= _NARROWEST and height >= GRID and max(width, height) < LONGEST_AXIS
    return fits and real.itemsize == 4 and gpu.capability in CAPABILITIES


def _launch(
    planes: int,
    y: _Side,
    x: _Side,
    fills: Sequence[float],
    source: DType,
    reads_total: bool,
    gpu: Gpu,
    weighing: Weighing | None = None,
) -> Launch:
    real = np.dtype("float32")
    kinds = max(len(y.taps), len(x.taps))
    twins = kinds > 1 and not x.one and not reads_total
    axes = "twins" if twins else "weighted" if weighing else "y" * bool(y.one) + "x" * bool(x.one)
    one = y.one or x.one
    pitch = x.pitch or x.length
    reads_vectors = pitch % 4 == 0 and x.padding is None
    tiling = tensor_tiling(axes, max(y.reach, x.reach), kinds > 1 + twins, reads_vectors)
    assert one and tiling
    patches, warps, min_blocks, stages = tiling
    owners = warps >> twins
    needed = ceil_div(x.span.stop, 16 * patches)
    joins = (
        y.one is not None
        and owners <= needed
        and y.length * pitch < LONGEST_AXIS
        and round_up(planes * needed, owners) <= _JOINED_SHARE * planes * round_up(needed, owners)
    )
    across = needed if joins else round_up(needed, owners)
    kernel = filter_kernel(
        "tensor_cores",
        source,
        real,
        LAPLACIAN=kinds - 1 - twins,
        TWINS=int(twins),
        READS_TOTAL=int(reads_total),
        WEIGHS=int(bool(weighing)),
        JOINS=int(joins),
        FILLED=is_filled(one.stage),
        REACH_DOWN=y.reach,
        REACH_ACROSS=x.reach,
        PATCHES=patches,
        WARPS=warps,
        MIN_BLOCKS=min_blocks,
        STAGES=stages,
        READ_UNIT=4 if reads_vectors else 1,
        WRITE_UNIT=4 if len(x.span) % 4 == 0 else 1,
    )
    stretches = schedule(
        ceil_div(planes * across, owners),
        ceil_div(y.span.stop, GRID),
        2 * y.reach / GRID + 2,
        gpu.multiprocessors * min_blocks,
    )
    gain, keeps_gaps = weighing or (1.0, False)
    walk = by_value(
        y.packed(kinds),
        x.packed(kinds),
        np.array([fills[0], fills[-1], gain], real),
        np.array([keeps_gaps, pitch, planes], np.int32),
        padding((1, pitch), (1, pitch), 0) if x.padding is None else x.padding,
        divisor(across),
        stretches.packed,
    )
    span = 16 * patches * owners + 2 * x.reach * (1 + joins)
    tiles = stages * (1 + reads_total) * (span + 8)
    shared = (tiles + (16 * patches + 4) * warps) * GRID * real.itemsize
    return Launch(kernel, stretches.blocks, (32 * warps,), shared, (None, walk))

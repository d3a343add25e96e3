"""The tiles of the filters' register kernels, as tuned for each reach."""

from typing import NamedTuple

from voxwave.core.dtypes import DType


class Tiling(NamedTuple):
    #: Outputs of a thread down the strided axis.
    rows: int
    #: Output columns of a block.
    width: int
    #: Blocks that should fit on a multiprocessor together, which caps the registers.
    min_blocks: int
    #: Outputs of a thread across x.
    run: int = 4


class VolumeTiling(NamedTuple):
    #: The outputs of a block in each plane.
    height: int
    width: int
    #: Outputs of a thread down y.
    rows: int
    min_blocks: int
    #: Planes in shared memory, and how many before that a tile is called into L2.
    stages: int
    ahead: int = 0
    #: Whether rows that are not aligned are quicker as shifted vectors than as single samples.
    shifts: bool = True


class LineTiling(NamedTuple):
    #: The outputs of a thread, and the taps that it takes at a time.
    run: int
    chunk: int
    warps: int
    min_blocks: int


# The quickest float32 tilings on an H100, from benchmarks/tune_filters.py: by whether the filter
# is a Laplacian, and by the longest reach that each serves.
_COLUMN_TILINGS = {
    False: {8: Tiling(16, 512, 2), 32: Tiling(32, 256, 2)},
    True: {8: Tiling(16, 512, 1), 16: Tiling(16, 256, 2), 32: Tiling(16, 128, 4)},
}
_PLANE_TILINGS = {
    False: {
        4: Tiling(16, 256, 3, 4),
        8: Tiling(24, 256, 2, 8),
        16: Tiling(24, 256, 2, 8),
        32: Tiling(32, 256, 2, 8),
    },
    True: {8: Tiling(16, 256, 2, 8), 16: Tiling(16, 256, 3, 4), 32: Tiling(16, 256, 2, 8)},
}
# By whether a warp reads across lines.
_LINE_TILINGS = {True: LineTiling(32, 16, 8, 4), False: LineTiling(32, 32, 16, 2)}
_FLOAT64_TILING = Tiling(16, 128, 2)
_FLOAT64_LINE_TILING = LineTiling(16, 8, 8, 1)
# By the longest reach along z and within a plane. Beyond these, two kernels are quicker.
_VOLUME_TILINGS = {
    False: {
        (4, 4): VolumeTiling(16, 128, 8, 1, 3, 2),
        (8, 8): VolumeTiling(16, 64, 8, 2, 3),
        (8, 16): VolumeTiling(16, 128, 8, 1, 3),
    },
    True: {
        (4, 4): VolumeTiling(16, 64, 8, 2, 2, 3),
        (8, 8): VolumeTiling(16, 32, 8, 4, 2, shifts=False),
        (8, 16): VolumeTiling(16, 128, 8, 1, 3),
    },
}


def column_tiling(reach: int, laplacian: bool, real: DType) -> Tiling:
    return _look_up(_COLUMN_TILINGS[laplacian], reach, real)


def plane_tiling(reach: int, laplacian: bool, real: DType) -> Tiling:
    return _look_up(_PLANE_TILINGS[laplacian], reach, real)


def volume_tiling(deep: int, flat: int, laplacian: bool) -> VolumeTiling | None:
    """Return the tiling for these reaches along z and within a plane, if there is one."""
    fitting = (
        one for (z, yx), one in _VOLUME_TILINGS[laplacian].items() if deep <= z and flat <= yx
    )
    return next(fitting, None)


def line_tiling(across: bool, real: DType) -> LineTiling:
    return _FLOAT64_LINE_TILING if real.itemsize == 8 else _LINE_TILINGS[across]


def _look_up(tilings: dict[int, Tiling], reach: int, real: DType) -> Tiling:
    return _FLOAT64_TILING if real.itemsize == 8 else tilings[min(r for r in tilings if r >= reach)]

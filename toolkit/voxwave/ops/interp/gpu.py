"""interp on the GPU: a table of buckets, slopes if the method is cubic, then one kernel."""

from functools import cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.choices import METHODS
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.counter import lowered_flag, zeroed_counter
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import DEFAULT_SHARED_MEMORY, Kernel, Launch, by_value
from voxwave.cuda.runtime import describe_gpu, load_cupy
from voxwave.ops.interp.rule import SPLINE_REACH, Rule, Series

_BEYOND = {"extrapolate": 1, "clamp": 2}
_THREADS = 256
_POINT_THREADS, _POINT_BATCH, _POINT_BLOCKS = 512, 4, 2
_REPEATS = 4
_SLOPE_RUN, _FACTOR_RUN = 128, 32
_ROW_RUN, _ROWS_A_WARP, _FEWEST_FOR_ROWS = 256, 2, 32
# More buckets shorten the search, until the table crowds the knots out of the cache.
_STAGED_BUCKETS_A_KNOT, _BUCKETS_A_KNOT, _MOST_BUCKETS = 4, 1, 2**24


@cache
def kernel(name: str, **macros: str | int) -> Kernel:
    return Kernel.of(__file__, name, **macros)


def ascends(x: Block) -> bool:
    """Whether the knots are finite and rise strictly. Waits for the GPU."""
    faults = lowered_flag()
    _run(kernel("ascending"), len(x), x, faults.address, np.int64(len(x)))
    return not faults.read()


def evaluate(series: Series, queries: Block, rule: Rule, out: Block, counts_outside: bool) -> int:
    """Fill ``out``. Gives the number of queries outside if asked, and waits for the GPU then."""
    x, y, knots, count = series.x, series.y, len(series.x), len(queries)
    index: Any = np.int32 if knots < 2**31 else np.int64
    is_alone = y.size == knots and series.ranks is None
    buckets = min(_STAGED_BUCKETS_A_KNOT * knots, count)
    shared = knots * (8 + y.itemsize) + 4 * (buckets + 1)
    if not is_alone or shared > DEFAULT_SHARED_MEMORY:
        buckets, shared = min(_BUCKETS_A_KNOT * knots, count, _MOST_BUCKETS), 0
    table, sizes = load_cupy().empty(buckets + 1, index), (index(knots), np.int32(buckets))
    _run(_piece_kernel("buckets", y.dtype, index, "linear"), buckets + 1, x, table, *sizes)

    slopes = _slopes(series, rule) if rule.is_cubic else None
    counter = zeroed_counter(y.device.id) if counts_outside else None
    arrays = (x, y, slopes, table, queries, out, counter.address if counter else None)
    with np.errstate(over="ignore"):
        beyond = np.int32(_BEYOND.get(rule.beyond, 0)), y.dtype.type(rule.fill.real)
    if is_alone:
        macros = {"THREADS": _POINT_THREADS, "BATCH": _POINT_BATCH, "STAGED": int(shared > 0)}
        points = _piece_kernel("points", y.dtype, index, rule.method, **macros)
        resident = describe_gpu(y.device.id).multiprocessors * _POINT_BLOCKS
        blocks = min(resident, ceil_div(count, _POINT_THREADS * _POINT_BATCH))
        arguments = (*sizes, np.int64(count), *beyond)
        Launch(points, blocks, (_POINT_THREADS,), shared, arguments)(y.device.id, *arrays)
    else:
        macros, extents, threads = _series_geometry(y, out, series.ranks is not None)
        many = _piece_kernel("series", y.dtype, index, rule.method, **macros)
        _run(many, threads, *arrays, series.own_x, series.ranks, *sizes, extents, *beyond)
    return counter.read() if counter else 0


@cache
def _piece_kernel(name: str, real: DType, index: Any, method: str, **macros: int) -> Kernel:
    types = {"REAL": c_type(real), "INDEX": c_type(np.dtype(index))}
    return kernel(name, METHOD=METHODS.index(method), **types, **macros)


def _series_geometry(y: Block, out: Block, has_gaps: bool) -> tuple[dict[str, int], Any, int]:
    outer, count, inner = out.shape
    is_aligned = not (inner * y.itemsize | y.data.ptr | out.data.ptr) % 16
    width, repeats = 16 // y.itemsize if is_aligned else 1, 1 if has_gaps else _REPEATS
    inner //= width
    along_inner = inner >= 32 * repeats
    lanes = min(_THREADS, ceil_div(inner, 32 * repeats) * 32) if along_inner else inner
    strips = ceil_div(inner, lanes * repeats) if along_inner else 1
    rows = outer if along_inner else ceil_div(outer, repeats)
    extents = by_value(np.array((outer, count, inner, lanes, strips, along_inner), np.int64))
    macros = {"THREADS": _THREADS, "WIDTH": width, "REPEATS": repeats, "GAPS": int(has_gaps)}
    return macros, extents, rows * strips * count * lanes


def _slopes(series: Series, rule: Rule) -> Block:
    cupy, (outer, knots, inner) = load_cupy(), series.y.shape
    slopes, is_spline = cupy.empty(series.y.shape), rule.method == "spline"
    if is_spline and inner == 1 and series.ranks is None and knots >= _FEWEST_FOR_ROWS:
        _spline_rows(series, slopes)
        return slopes
    ratios, partial = (cupy.empty_like(slopes) if is_spline else None for _ in range(2))
    x = series.x if series.own_x is None else series.own_x
    run = _SLOPE_RUN if is_spline else 1
    for phase in (1, 2) if is_spline else (0,):
        macros = {"REAL": c_type(series.y.dtype), "PHASE": phase, "RUN": run, "REACH": SPLINE_REACH}
        arguments = (x, series.y, series.ranks, ratios, partial, slopes)
        threads = outer * ceil_div(knots, run) * inner
        _run(kernel("slopes", **macros), threads, *arguments, *map(np.int64, series.y.shape))
    return slopes


def _spline_rows(series: Series, slopes: Block) -> None:
    (outer, knots, _), real = slopes.shape, c_type(series.y.dtype)
    factors, sizes = load_cupy().empty((4, knots)), (np.int64(1), np.int64(knots), np.int64(1))
    factoring = kernel("slopes", REAL=real, PHASE=3, RUN=_FACTOR_RUN, REACH=SPLINE_REACH)
    _run(factoring, ceil_div(knots, _FACTOR_RUN), series.x, *[None] * 4, factors, *sizes)
    run, together = _ROW_RUN if knots > _ROW_RUN // 2 else 64, min(outer, _ROWS_A_WARP)
    rows = kernel("rows", REAL=real, RUN=run, REACH=SPLINE_REACH, SERIES=together, THREADS=_THREADS)
    warps = ceil_div(outer, together) * ceil_div(knots, run)
    _run(rows, 32 * warps, series.y, factors, slopes, np.int64(outer), np.int64(knots))


def _run(chosen: Kernel, threads: int, first: Block, *arguments: Any) -> None:
    Launch(chosen, ceil_div(threads, _THREADS), (_THREADS,), 0, arguments)(first.device.id, first)

"""interp on the GPU: a table of buckets, slopes if the method is cubic, then one kernel."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.choices import METHODS
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.counter import NO_COUNTER, zeroed_counter
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import DEFAULT_SHARED_MEMORY, Kernel, Launch, by_value
from voxwave.cuda.runtime import describe_gpu, load_cupy
from voxwave.ops.interp.rule import SPLINE_REACH, Rule, Series

#: What ``evaluate`` counts instead of filling anything, unless the knots are finite and rise.
DISORDER = 2**63
_BEYOND = {"extrapolate": 1, "clamp": 2}
_THREADS = 256
_POINT_THREADS = 1024
_POINT_BATCH = 2
_POINT_BLOCKS = 1
# Laying the knots beside their samples pays from this many queries for each.
_QUERIES_TO_PAIR = 4
_KNOT_BYTES = 16
_REPEATS = 4
_SLOPE_RUN = 128
_FACTOR_RUN = 32
_ROW_RUN = 256
_ROWS_A_WARP = 2
_FEWEST_FOR_ROWS = 32
# More buckets shorten the search, until the table crowds the knots out of the cache.
_STAGED_BUCKETS_A_KNOT = 4
_BUCKETS_A_KNOT = 1
_MOST_BUCKETS = 2**24


@cache
def kernel(name: str, **macros: str | int) -> Kernel:
    return Kernel.of(__file__, name, **macros)


class Points(NamedTuple):
    """The launches for one series."""

    rule: Rule
    points: Launch
    #: None where ``points`` makes the table itself.
    buckets: Launch | None = None
    #: The bytes of the paired knots, and of those and the table after them.
    paired_bytes: int = 0
    scratch_bytes: int = 0

    def __call__(self, x: Block, y: Block, queries: Block, out: Block, counts: bool) -> int:
        device = x.data.device_id
        table = None
        paired = None
        counter = zeroed_counter(device) if counts else None
        strays = counter.addresses if counter else NO_COUNTER
        if self.buckets:
            scratch = load_cupy().cuda.alloc(self.scratch_bytes)
            table = np.uint64(scratch.ptr + self.paired_bytes)
            paired = np.uint64(scratch.ptr) if self.paired_bytes else None
            self.buckets(device, x, y, table, paired, strays)
        slopes = _slopes(Series(x, y.reshape(1, -1, 1)), self.rule) if self.rule.is_cubic else None
        self.points(device, x, y, table, paired, strays, slopes, queries, out)
        return counter.read() if counter else 0


@lru_cache(maxsize=64)
def points_for(real: DType, knots: int, count: int, rule: Rule, device: int) -> Points:
    index = _index_type(knots)
    buckets = min(_STAGED_BUCKETS_A_KNOT * knots, count)
    shared = _KNOT_BYTES * knots + 4 * (buckets + 1)
    if shared > DEFAULT_SHARED_MEMORY:
        buckets = _bucket_count(knots, count)
        shared = 0
    is_paired = shared > 0 or count >= _QUERIES_TO_PAIR * knots
    geometry = {"THREADS": _POINT_THREADS, "MIN_BLOCKS": _POINT_BLOCKS, "BATCH": _POINT_BATCH}
    chosen = _piece_kernel(
        "points",
        real,
        index,
        rule.method,
        STAGED=int(shared > 0),
        PAIRED=int(is_paired),
        **geometry,
    )
    resident = describe_gpu(device).multiprocessors * _POINT_BLOCKS
    blocks = min(resident, ceil_div(count, _POINT_THREADS * _POINT_BATCH))
    sizes = np.array([knots, buckets, count, _BEYOND.get(rule.beyond, 0)], np.int64)
    job = by_value(sizes, np.float64(rule.fill.real))
    points = Launch(chosen, blocks, (_POINT_THREADS,), shared, (job,))
    if shared:
        return Points(rule, points)
    paired = _KNOT_BYTES * knots * is_paired
    table = (buckets + 1) * index().itemsize
    return Points(rule, points, _buckets_launch(real, knots, buckets), paired, paired + table)


def ascends(x: Block) -> bool:
    """Whether the knots are finite and rise strictly. Waits for the GPU."""
    counter = zeroed_counter(x.device.id)
    table = load_cupy().empty(2, np.int64)
    _buckets_launch(x.dtype, len(x), 1)(x.device.id, x, None, table, None, counter.addresses)
    return not counter.read()


def evaluate(series: Series, queries: Block, rule: Rule, out: Block, counts_outside: bool) -> int:
    """Fill ``out``. If asked, wait for the GPU and return the number of queries outside."""
    x = series.x
    y = series.y
    knots = len(series.x)
    device = series.y.device.id
    if y.size == knots and series.ranks is None:
        points = points_for(y.dtype, knots, len(queries), rule, device)
        return points(x, y, queries, out, counts_outside)
    index = _index_type(knots)
    buckets = _bucket_count(knots, len(queries))
    table = load_cupy().empty(buckets + 1, index)
    counter = zeroed_counter(device) if counts_outside else None
    strays = counter.addresses if counter else NO_COUNTER
    _buckets_launch(y.dtype, knots, buckets)(device, x, None, table, None, strays)
    slopes = _slopes(series, rule) if rule.is_cubic else None
    arrays = (x, y, slopes, table, queries, out, strays)
    with np.errstate(over="ignore"):
        beyond = np.int32(_BEYOND.get(rule.beyond, 0)), y.dtype.type(rule.fill.real)
    macros, extents, threads = _series_geometry(y, out, series.ranks is not None)
    many = _piece_kernel("series", y.dtype, index, rule.method, **macros)
    sizes = index(knots), np.int32(buckets), extents
    _run(many, threads, *arrays, series.own_x, series.ranks, *sizes, *beyond)
    return counter.read() if counter else 0


def _index_type(knots: int) -> Any:
    return np.int32 if knots < 2**31 else np.int64


def _bucket_count(knots: int, queries: int) -> int:
    return min(_BUCKETS_A_KNOT * knots, queries, _MOST_BUCKETS)


@lru_cache(maxsize=64)
def _buckets_launch(real: DType, knots: int, buckets: int) -> Launch:
    index = _index_type(knots)
    chosen = _piece_kernel("buckets", real, index, "linear")
    sizes = (index(knots), np.int32(buckets))
    return Launch(chosen, ceil_div(knots + 1, _THREADS), (_THREADS,), 0, sizes)


@cache
def _piece_kernel(name: str, real: DType, index: Any, method: str, **macros: int) -> Kernel:
    types = {"REAL": c_type(real), "INDEX": c_type(np.dtype(index))}
    return kernel(name, METHOD=METHODS.index(method), **types, **macros)


def _series_geometry(y: Block, out: Block, has_gaps: bool) -> tuple[dict[str, int], Any, int]:
    outer, count, inner = out.shape
    is_aligned = not (inner * y.itemsize | y.data.ptr | out.data.ptr) % 16
    width = 16 // y.itemsize if is_aligned else 1
    repeats = 1 if has_gaps else _REPEATS
    inner //= width
    along_inner = inner >= 32 * repeats
    lanes = min(_THREADS, ceil_div(inner, 32 * repeats) * 32) if along_inner else inner
    strips = ceil_div(inner, lanes * repeats) if along_inner else 1
    rows = outer if along_inner else ceil_div(outer, repeats)
    extents = by_value(np.array((outer, count, inner, lanes, strips, along_inner), np.int64))
    macros = {"THREADS": _THREADS, "WIDTH": width, "REPEATS": repeats, "GAPS": int(has_gaps)}
    return macros, extents, rows * strips * count * lanes


def _slopes(series: Series, rule: Rule) -> Block:
    cupy = load_cupy()
    outer, knots, inner = series.y.shape
    slopes = cupy.empty(series.y.shape)
    is_spline = rule.method == "spline"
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
    outer, knots, _ = slopes.shape
    real = c_type(series.y.dtype)
    factors = load_cupy().empty((4, knots))
    sizes = (np.int64(1), np.int64(knots), np.int64(1))
    factoring = kernel("slopes", REAL=real, PHASE=3, RUN=_FACTOR_RUN, REACH=SPLINE_REACH)
    _run(factoring, ceil_div(knots, _FACTOR_RUN), series.x, *[None] * 4, factors, *sizes)
    run = _ROW_RUN if knots > _ROW_RUN // 2 else 64
    together = min(outer, _ROWS_A_WARP)
    rows = kernel("rows", REAL=real, RUN=run, REACH=SPLINE_REACH, SERIES=together, THREADS=_THREADS)
    warps = ceil_div(outer, together) * ceil_div(knots, run)
    _run(rows, 32 * warps, series.y, factors, slopes, np.int64(outer), np.int64(knots))


def _run(chosen: Kernel, threads: int, first: Block, *arguments: Any) -> None:
    Launch(chosen, ceil_div(threads, _THREADS), (_THREADS,), 0, arguments)(first.device.id, first)

"""Reductions on the GPU. Data comes as (outer, reduced, inner), or for histograms as rows.

How threads share a place depends on the shape alone, so a sum has the same bits on any card.
"""

from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape, ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.cuda.runtime import load_cupy
from voxwave.ops.shared.statistics import ranks
from voxwave.ops.shared.statistics.moments import Moments
from voxwave.ops.shared.statistics.names import MOMENTS

_THREADS = 256
_COUNTING_THREADS = 512
_BINS = 2**ranks.DIGIT_BITS
# Enough threads to keep memory busy, with so many loads each in flight.
_BUSY_THREADS = 2**17
_DEPTH = 8
_BUSY_BLOCKS = 1024
_FIELDS = ("sum", "spread", "min", "argmin", "max", "argmax")
_RESULTS = {
    "mean": "s.sum / s.count",
    "var": "s.spread / s.count",
    "std": "sqrt(s.spread / s.count)",
    "rms": "hypot(sqrt(s.spread / s.count), s.sum / s.count)",
}
# Longer and fewer columns than these are searched by many threads each.
_LONGEST_ALONE = 2**13
_FEWEST_ALONE = 2**15


@cache
def kernel(name: str, source: DType, ignores: bool, **macros: str | int) -> Kernel:
    traits = {"IS_FLOAT": int(source.kind == "f"), "IS_SIGNED": int(source.kind == "i")}
    return Kernel.of(__file__, name, INPUT=c_type(source), IGNORES=int(ignores), **traits, **macros)


def _width(start: int, itemsize: int, run: int, most: int = 16) -> int:
    """Return how many samples one instruction loads, where so many follow each other."""
    alignment = 16 | run * itemsize | start
    return min((alignment & -alignment) // itemsize, most)


class MomentsPlan(NamedTuple):
    first: Launch
    #: For places that several warps share: the bytes of the states that the first leaves, and
    #: their merging.
    state_bytes: int = 0
    second: Launch | None = None

    def run(self, device: int, data: Block, out: Block) -> None:
        first, state_bytes, second = self
        if second is None:
            first(device, data, out)
            return
        states = load_cupy().cuda.alloc(state_bytes)  # quicker than an array
        first(device, data, states)
        second(device, states, out)


@lru_cache(maxsize=64)
def moments_plan(
    shape: Shape,
    source: DType,
    width: int,
    wanted: tuple[str, ...],
    ignores: bool,
    name: str | None,
    target: DType | None,
) -> MomentsPlan:
    """Plan the launches for one statistic in the ``target`` type, or else for the states."""
    outer, length, inner = shape
    lines, steps = (outer, length // width) if inner == 1 else (outer * inner // width, length)
    # A thread counts in 32 bits, and should have a few loads to pay for its share of the merging.
    most = max(steps // (2 * _DEPTH), 1)
    parts = min(
        most,
        max(_BUSY_THREADS // lines if 4 * lines < _BUSY_THREADS else 1, 32 if inner == 1 else 1),
    )
    parts = 1 << (max(parts, ceil_div(length, 2**30)).bit_length() - 1)
    lanes = min(parts, 32) if inner == 1 else 1
    # Long columns have few threads, and a spread keeps each busy between its loads.
    depth = (
        2 * _DEPTH if inner > 1 and "spread" in wanted and steps >= 8 * _DEPTH * parts else _DEPTH
    )
    fields = {field.upper(): int(field in wanted) for field in _FIELDS}
    states = {"OUTPUT": "State", "RESULT": "s"}
    final = (
        {"OUTPUT": c_type(target), "RESULT": _RESULTS.get(name, f"s.{name}")}
        if name and target
        else states
    )

    def launch(stage: int, lanes: int, result: dict[str, str], threads: int, *sizes: int) -> Launch:
        layout = {"ROWS": int(inner == 1), "WIDTH": width, "LANES": lanes, "DEPTH": depth}
        chosen = kernel(
            "moments", source, ignores, STAGE=stage, THREADS=_THREADS, **layout, **fields, **result
        )
        arguments = (by_value(np.array(sizes, np.int64)),)
        return Launch(chosen, ceil_div(threads, _THREADS), (_THREADS,), 0, arguments)

    left = parts // lanes
    if left == 1:
        return MomentsPlan(launch(1, lanes, final, lines * parts, *shape, parts))
    if left > _THREADS:
        sharing = _THREADS
    elif left > 8:
        sharing = 32
    else:
        sharing = 1
    second = launch(
        2, min(sharing, 32), final, outer * inner * sharing, outer, left, inner, sharing
    )
    state_bytes = outer * left * inner * 8 * (1 + len(wanted))
    return MomentsPlan(launch(1, lanes, states, lines * parts, *shape, parts), state_bytes, second)


def _moments_width(shape: Shape, source: DType, start: int) -> int:
    _, length, inner = shape
    if inner == 1:
        return _width(start, source.itemsize, length)
    return _width(start, source.itemsize, inner, 4)


def statistic_plan(
    shape: Shape, source: DType, start: int, name: str, ignores: bool, target: DType
) -> MomentsPlan:
    """Plan one statistic of data at the address ``start``."""
    width = _moments_width(shape, source, start)
    return moments_plan(shape, source, width, MOMENTS[name], ignores, name, target)


def statistic(data: Block, name: str, ignores: bool, out: Block) -> None:
    plan = statistic_plan(data.shape, data.dtype, data.data.ptr, name, ignores, out.dtype)
    plan.run(data.device.id, data, out)


def moments(data: Block, wanted: Collection[str], ignores: bool) -> Moments:
    """Return the wanted moments on the host, each as (outer, inner)."""
    names = ("count", *(field for field in _FIELDS if field in wanted))
    states = load_cupy().empty((*data.shape[::2], len(names)), np.int64)
    width = _moments_width(data.shape, data.dtype, data.data.ptr)
    plan = moments_plan(data.shape, data.dtype, width, names[1:], ignores, None, None)
    plan.run(data.device.id, data, states)
    held = np.dtype("f4") if data.dtype == np.float16 else data.dtype
    types = {"sum": np.float64, "spread": np.float64, "min": held, "max": held}
    layout = {"names": names, "formats": [types.get(name, np.int64) for name in names]}
    record = np.dtype(
        {**layout, "offsets": list(range(0, 8 * len(names), 8)), "itemsize": 8 * len(names)}
    )  # type: ignore[call-overload]
    fields = states.get().view(record)[..., 0]
    return {
        name: fields[name].astype(data.dtype) if name in ("min", "max") else fields[name]
        for name in names
    }


def quantiles(data: Block, wanted: Sequence[float], ignores: bool, out: Block) -> None:
    """Fill ``out``, which is (outer, inner, quantiles)."""
    cupy = load_cupy()
    device = data.device.id
    outer, length, inner = data.shape
    places = outer * inner
    target = c_type(out.dtype)
    if length < _LONGEST_ALONE or places >= _FEWEST_ALONE:
        if inner == 1 and length > 4:  # so that neighbouring threads read neighbouring samples
            data = cupy.ascontiguousarray(data.reshape(outer, length).T).reshape(1, length, outer)
        chosen = kernel("quantile", data.dtype, ignores, OUTPUT=target, THREADS=_THREADS)
        for entry, one in enumerate(wanted):
            arguments = (
                *map(np.int64, data.shape),
                np.float64(one),
                np.int64(entry),
                np.int64(len(wanted)),
            )
            Launch(chosen, ceil_div(places, _THREADS), (_THREADS,), 0, arguments)(device, data, out)
        return
    rows = cupy.ascontiguousarray(data.transpose(0, 2, 1)).reshape(places, length)
    entries = 2 * len(wanted)
    counts = cupy.zeros((places, entries, _BINS + 1), np.int64)
    search = cupy.empty((places, entries, 3), np.int64)
    chosen = kernel("narrow", data.dtype, ignores, OUTPUT=target, BINS=_BINS, THREADS=_THREADS)
    for number, shift in enumerate(ranks.digit_shifts(data.dtype)):
        _count_digits(rows, search if number else None, shift, ignores, counts)
        for entry, one in enumerate(wanted):
            numbers = (np.float64(one), *map(np.int32, (shift, not number, 2 * entry, entries)))
            Launch(chosen, places, (_THREADS,), 0, numbers)(device, counts, search, out)


def _counting(rows: Block, ignores: bool, digits: bool, *numbers: int) -> Launch:
    places, length = rows.shape
    width = _width(rows.data.ptr, rows.itemsize, length)
    parts = max(
        min(_BUSY_BLOCKS // places, length // (64 * _COUNTING_THREADS)), ceil_div(length, 2**31)
    )
    layout = {"DIGITS": int(digits), "BINS": _BINS, "WIDTH": width, "THREADS": _COUNTING_THREADS}
    arguments = (np.int64(length), *map(np.int32, (parts, *numbers)))
    return Launch(
        kernel("counting", rows.dtype, ignores, **layout),
        places * parts,
        (_COUNTING_THREADS,),
        0,
        arguments,
    )


def _count_digits(
    rows: Block, search: Block | None, shift: int, ignores: bool, counts: Block
) -> None:
    shifts = ranks.digit_shifts(rows.dtype)
    entries = counts.shape[1]
    for entry in range(0, entries, 2):
        launch = _counting(
            rows, ignores, True, shift, shifts[shifts.index(shift) - 1], entry, entries
        )
        launch(rows.device.id, rows, counts, search)


def digit_counts(rows: Block, search: Any | None, shift: int, entries: int, ignores: bool) -> Any:
    """Count as ``cpu.digit_counts`` does. The search and the counts are on the host."""
    cupy = load_cupy()
    counts = cupy.zeros((len(rows), entries, _BINS + 1), np.int64)
    uploaded = None if search is None else cupy.asarray(np.ascontiguousarray(search).view(np.int64))
    _count_digits(rows, uploaded, shift, ignores, counts)
    return counts.get()


def histogram(rows: Block, edges: Any) -> Any:
    """Count as ``cpu.histogram`` does. The edges and the counts are on the host."""
    cupy = load_cupy()
    bins = edges.shape[1] - 1
    counts = cupy.zeros((len(rows), bins), np.int64)
    _counting(rows, False, False, bins)(rows.device.id, rows, counts, cupy.asarray(edges))
    return counts.get()

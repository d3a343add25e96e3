"""Measuring objects of integer samples without sorting those: in one launch, or run by run."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.ops.reduce.groups import Groups, fields_for, join_for, require_whole
from voxwave.ops.reduce.runs import Runs
from voxwave.ops.shared.row_runs import RowRuns, slab_samples, slabs_of
from voxwave.ops.shared.statistics.names import Statistic

_MOST_AXES = 3
_STATISTICS = {"count", "size", "sum", "mean", "min", "max", "centroid", "bbox"}
_OF_VALUES = ("sum", "min", "max")
_THREADS = 256
_EACH = 8
# So many entries are fetched unasked, which mostly saves a second wait.
_FEW_LABELS = 2**10
_USUAL_LABELS = 2**14
_MOST_LABELS = 2**20
# In noise, each sample is a run.
_BYTES_A_RUN = 128
# These follow Entry in tallies.cu.
_ENTRY = np.dtype(
    [("size", "i8"), ("sum", "i8"), ("place", "i8", 3), ("high", "u4", 4), ("low", "u4", 4)]
)


def can_tally(values: DType, labels: DType, axes: int, statistics: Sequence[Statistic]) -> bool:
    """Whether all that is wanted is an exact sum or an extreme, whose order does not matter."""
    are_integers = values.kind in "biu" and labels.kind in "biu" and values.itemsize <= 4
    are_known = {one.name for one in statistics} <= _STATISTICS
    return are_integers and are_known and 0 < axes <= _MOST_AXES


def scratch_bytes(samples: int, gpu: bool) -> int:
    # Labels that are too large for the GPU's table take more, and then get smaller blocks.
    return 12 * samples if gpu else _BYTES_A_RUN * slab_samples(samples, gpu)


@cache
def kernel(values: DType, labels: DType) -> Kernel:
    return Kernel.of(
        __file__,
        "tallies",
        VALUE=c_type(values),
        LABEL=c_type(labels),
        LOWEST=f"({_lowest(values)}ll)",
        THREADS=_THREADS,
        EACH=_EACH,
    )


def tallied(
    labels: Block, values: Block, spans: Sequence[range], wanted: Collection[str]
) -> list[Groups] | None:
    """Return the sums of an image's parts, or None where its samples must be sorted after all."""
    fields = fields_for(wanted, len(spans))
    if on_gpu(labels):
        groups = _by_table(labels, values, spans)
        return [{name: groups[name] for name in fields}] if groups else None
    found: list[Groups] = []
    offset = 0
    for own, samples in slabs_of(labels, values):
        if len((runs := RowRuns.of(own)).values):
            places = np.unravel_index(runs.starts + offset, labels.shape)
            firsts = [at + span.start for at, span in zip(places, spans, strict=True)]
            found.append(_by_runs(runs, samples, firsts, fields))
        offset += own.size
        # An object that lies in many slabs must not take memory for each.
        first, *later = [len(one["label"]) for one in found] or [0]
        if sum(later) > max(first, _FEW_LABELS):
            parts = {name: np.concatenate([one[name] for one in found]) for name in fields}
            found = [_by_label(parts)]
    return found


def _by_runs(runs: RowRuns, values: Any, firsts: Sequence[Any], fields: Sequence[str]) -> Groups:
    """``firsts`` has each run's first index on each axis."""
    require_whole(runs.values)
    offsets = runs.lengths.cumsum() - runs.lengths
    inside = (runs.starts - offsets).repeat(runs.lengths)
    inside += np.arange(len(inside))
    samples = values.take(inside)

    def of_runs(field: str) -> Any:
        if field in ("size", "count", "label"):
            return runs.values if field == "label" else runs.lengths
        if field in _OF_VALUES:
            return join_for(field).reduceat(samples, offsets, dtype=np.int64)
        first = firsts[int(field[-1])]
        last = first + runs.lengths - 1 if first is firsts[-1] else first
        if field.startswith("place"):
            return (first + last) * runs.lengths // 2
        return first if field.startswith("first") else last

    groups = _by_label({field: of_runs(field) for field in fields})
    return {
        name: one.astype(float if name in _OF_VALUES else np.int64) for name, one in groups.items()
    }


def _by_label(parts: Groups) -> Groups:
    order = np.argsort(parts["label"], kind="stable")
    objects = Runs(parts["label"][order])
    return {name: objects.joined(join_for(name), one[order]) for name, one in parts.items()}


def _by_table(labels: Block, values: Block, spans: Sequence[range]) -> Groups | None:
    """Return None if the labels are negative, or too large for a table."""
    if labels.size >= 2**31:
        return None
    cupy = array_module(labels)
    labels = cupy.ascontiguousarray(labels)
    values = cupy.ascontiguousarray(values)
    size = by_value(np.array([labels.size, *(1, 1, *labels.shape)[-2:]], np.uint32))
    blocks = ceil_div(labels.size, _THREADS * _EACH)
    capacity = _USUAL_LABELS
    # A larger table would take more memory than the block was given.
    while capacity <= max(min(8 * labels.size // _ENTRY.itemsize, _MOST_LABELS), _USUAL_LABELS):
        table = cupy.zeros(capacity * _ENTRY.itemsize, np.uint8)
        arguments = (size, np.uint64(capacity))
        launch = Launch(kernel(values.dtype, labels.dtype), blocks, (_THREADS,), 0, arguments)
        launch(labels.device.id, labels, values, table)
        # The entry of the background holds the highest label.
        entries = table[: _FEW_LABELS * _ENTRY.itemsize].get().view(_ENTRY)
        highest = int(entries["size"].view(np.uint64)[0])
        if highest < capacity:
            if highest >= len(entries):
                entries = table[: (highest + 1) * _ENTRY.itemsize].get().view(_ENTRY)
            return _groups(entries[: highest + 1], spans, _lowest(values.dtype))
        capacity = highest + 1
    return None


def _lowest(dtype: DType) -> int:
    return int(np.iinfo(dtype).min) if dtype.kind == "i" else 0


def _groups(entries: np.ndarray, spans: Sequence[range], lowest: int) -> Groups:
    labels = np.flatnonzero(entries["size"][1:]) + 1
    found = entries[labels]
    # A minimum is kept as the maximum of its complement, so that the table can start as zeros.
    high = found["high"].astype(np.int64)
    low = (~found["low"]).astype(np.int64)
    groups = {
        "label": labels,
        "size": found["size"],
        "count": found["size"],
        "sum": found["sum"].astype(float),
        "min": (low[:, 3] + lowest).astype(float),
        "max": (high[:, 3] + lowest).astype(float),
    }
    for number, span in enumerate(spans):
        axis = _MOST_AXES - len(spans) + number
        groups[f"place{number}"] = found["place"][:, axis] + span.start * found["size"]
        groups[f"first{number}"] = low[:, axis] + span.start
        groups[f"last{number}"] = high[:, axis] + span.start
    return groups

"""Measuring objects of integer samples on the GPU, in one launch and without sorting them."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.ops.reduce.groups import Groups
from voxwave.ops.shared.statistics.names import Statistic

MOST_AXES = 3
_STATISTICS = {"count", "size", "sum", "mean", "min", "max", "centroid", "bbox"}
_THREADS = 256
_EACH = 8
# So many entries are fetched unasked, which mostly saves a second wait.
_FEW_LABELS = 2**10
_USUAL_LABELS = 2**14
_MOST_LABELS = 2**20
# These follow Entry in tallies.cu.
_ENTRY = np.dtype(
    [("size", "i8"), ("sum", "i8"), ("place", "i8", 3), ("high", "u4", 4), ("low", "u4", 4)]
)


def can_tally(values: DType, labels: DType, statistics: Sequence[Statistic]) -> bool:
    """Whether all that is wanted is an exact sum or an extreme, whose order does not matter."""
    are_integers = values.kind in "biu" and labels.kind in "biu" and values.itemsize <= 4
    return are_integers and {one.name for one in statistics} <= _STATISTICS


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


def tallied(labels: Block, values: Block, spans: Sequence[range]) -> Groups | None:
    """Return the sums of one image, or None if its labels are negative or too large for a table."""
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
        axis = MOST_AXES - len(spans) + number
        groups[f"place{number}"] = found["place"][:, axis] + span.start * found["size"]
        groups[f"first{number}"] = low[:, axis] + span.start
        groups[f"last{number}"] = high[:, axis] + span.start
    return groups

"""The CPU's methods for the medians of a tile that holds its halo, and the choice among them."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape, index_of, slabs, whole
from voxwave.ops.shared.windows.network import median_network
from voxwave.ops.shared.windows.tiles import aligned_like, box_extreme
from voxwave.system.session import cores

#: It takes the tile, the window's sizes and the result's shape.
Method = Callable[[Any, Shape, Shape], Any]

_MOST_IN_NETWORK = 125
_PARTITIONED_SAMPLES = 2**19
# On a shorter line, the call of SciPy would take longer than its work.
_SHORTEST_FOR_HEAPS = 2000
# What ranks and heaps take for each output, whatever the window.
_QUICK_SECONDS = 50e-9
_RANKS = "voxwave.ops.shared.windows.ranks_cpu"
_HEAPS = "scipy.ndimage"
_IMPORT_SECONDS = {_RANKS: 1.0, _HEAPS: 0.2}
# What this process has lost by not importing each, as it does over a batch of small files.
_lost_seconds = dict.fromkeys(_IMPORT_SECONDS, 0.0)


def seconds_in_numpy(sizes: Shape, dtype: DType) -> float:
    """Return roughly what one output takes."""
    count = math.prod(sizes)
    if count > _MOST_IN_NETWORK:
        return 4e-9 * count
    return 0.17e-9 * count * math.sqrt(count) * dtype.itemsize


def choose(output: Description, sizes: Shape, samples: int) -> Method:
    """Return the quickest method for so many samples of the output, counting its import."""
    lengths = [length for length, size in zip(output.shape, sizes, strict=True) if size > 1]
    saved = (seconds_in_numpy(sizes, output.dtype) - _QUICK_SECONDS) / cores()
    if saved <= 0 or len(lengths) > 3 or output.dtype.itemsize > 8:
        return by_numpy
    is_line = len(lengths) == 1 and lengths[0] >= _SHORTEST_FOR_HEAPS
    # SciPy has none for masks and float16, and orders uint64 as if it had a sign.
    has_heaps = is_line and output.dtype.str[1:] not in ("b1", "f2", "u8")
    module = _HEAPS if has_heaps else _RANKS
    at_stake = _lost_seconds[module] + saved * output.size
    if module in sys.modules or at_stake > _IMPORT_SECONDS[module]:
        return by_heaps if has_heaps else by_ranks
    _lost_seconds[module] += saved * samples
    return by_numpy


def by_ranks(tile: Any, sizes: Shape, shape: Shape) -> Any:
    from voxwave.ops.shared.windows import ranks_cpu  # slow to import

    return _with_nan(ranks_cpu.median(tile, sizes, shape), tile, sizes)


def by_heaps(tile: Any, sizes: Shape, shape: Shape) -> Any:
    from scipy.ndimage import median_filter  # on a line, it keeps two heaps

    count = math.prod(sizes)
    axis = sizes.index(count)
    result = np.empty(shape, tile.dtype)
    lines = np.moveaxis(np.nan_to_num(tile, posinf=np.inf, neginf=-np.inf), axis, -1)
    targets = np.moveaxis(result, axis, -1)
    for line in np.ndindex(lines.shape[:-1]):
        targets[line] = median_filter(lines[line], count)[count // 2 :][: targets.shape[-1]]
    return _with_nan(result, tile, sizes)


def by_numpy(tile: Any, sizes: Shape, shape: Shape) -> Any:
    count = math.prod(sizes)
    if count <= _MOST_IN_NETWORK:
        return _by_network(tile, sizes, shape)
    result = np.empty(shape, tile.dtype)
    windows = np.lib.stride_tricks.sliding_window_view(tile, sizes)
    # NumPy partitions wider integers with vector instructions.
    is_narrow = tile.dtype.kind != "f" and tile.itemsize < 4
    for index in map(index_of, slabs(whole(shape), max(_PARTITIONED_SAMPLES // count, 1))):
        rows = np.array(windows[index], np.int32 if is_narrow else None, order="C")
        rows = rows.reshape(*result[index].shape, count)
        rows.partition(count // 2)
        result[index] = rows[..., count // 2]
    return _with_nan(result, tile, sizes)


def _with_nan(result: Any, tile: Any, sizes: Shape) -> Any:
    if tile.dtype.kind == "f" and (is_nan := np.isnan(tile)).any():
        result[box_extreme(is_nan, sizes, True)] = np.nan
    return result


def _by_network(tile: Any, sizes: Shape, shape: Shape) -> Any:
    # On the flat tile, every operation is one long loop. What it makes of the halo is dropped.
    strides = np.array(tile.strides) // tile.itemsize
    flat = tile.reshape(-1)
    starts = [int(strides @ place) for place in np.ndindex(sizes)]
    wires = {
        number: flat[start : start + flat.size - starts[-1]] for number, start in enumerate(starts)
    }
    width = [size for size in sizes if size > 1][-1]
    spare = []
    gates, (result,) = median_network(len(starts) // width, width, 1)
    last_use = {wire: number for number, gate in gates.items() for wire in gate[1:]}
    for number, (is_maximum, first, second) in gates.items():
        operands = wires[first], wires[second]
        spare += [
            wires.pop(wire)
            for wire in (first, second)
            if last_use[wire] == number and wire in gates
        ]
        wires[number] = (np.maximum if is_maximum else np.minimum)(
            *operands, out=spare.pop() if spare else aligned_like(operands[0])
        )
    return np.lib.stride_tricks.as_strided(wires[result], shape, tile.strides)

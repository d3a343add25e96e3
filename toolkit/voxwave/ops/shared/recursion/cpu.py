"""A recurrence on the host: on tiles that fit the cache. Small blocks go to SciPy and NumPy."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from voxwave.core.regions import Box, as_slice, ceil_div, tiles, whole
from voxwave.ops.shared.recursion.recurrence import Entries, Recurrence
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

_TILE = 2**16
# More lines than this in a tile would leave each too few samples.
_MOST_LINES = 256
#: The samples from which compiled loops are used.
WORTH_COMPILING = 2**21
# A section that changes nothing.
_PASSING = 1.0, 0.0, 0.0, 1.0, 0.0, 0.0


def scratch_bytes(samples: int) -> int:
    # Between gaps, stretches are gathered with their indices.
    return 3 * samples + 64 * min(samples, cores() * _TILE)


def run(
    recurrence: Recurrence,
    block: Any,
    first: int,
    out: Any,
    entries: Entries,
    is_forward_only: bool = False,
) -> Any:
    """Do what ``gpu.Sweeps.run`` does."""
    outers, count, inner = out.shape
    exits = np.zeros((outers, inner, recurrence.order + 1))
    span = range(first, first + count)
    is_large = out.size >= WORTH_COMPILING
    add_up = _compiled_sum if is_large and block.dtype == out.dtype else _sum

    def on_lines(box: Box) -> None:
        index = tuple(map(as_slice, box))
        # From here on, the samples of a line are the last axis.
        lines, results = (one.transpose(0, 2, 1)[index] for one in (block, out))
        forward, backward = (
            np.zeros_like(exits[index]) if one is None else one[index].copy() for one in entries
        )
        with np.errstate(all="ignore"):
            if not len(recurrence.sections):
                add_up(lines[..., as_slice(span)], results, forward[..., 0], recurrence.skips)
            else:
                own = _Filtering(recurrence, is_forward_only, is_large)
                own.fill(lines, span, results, forward, backward)
        exits[index] = backward if recurrence.is_zero_phase and not is_forward_only else forward

    columns = min(inner if outers >= cores() else ceil_div(inner, cores()), _MOST_LINES)
    rows = max(min(_TILE // (count * columns), ceil_div(outers, cores())), 1)
    in_parallel(on_lines, tiles(whole((outers, inner)), (rows, columns)))
    return exits


def _pieces(lines: Any) -> list[Any]:
    """Return indices that cut lines into tiles."""
    count = lines.shape[-1]
    step = max(_TILE * count // lines.size, 1)
    return [np.s_[..., start : start + step] for start in range(0, count, step)]


def _compiled_sum(lines: Any, results: Any, totals: Any, skips: bool) -> None:
    from voxwave.ops.shared.recursion import loops

    for piece in _pieces(lines):
        loops.sum_lines(lines[piece], results[piece], totals, skips)


def _sum(lines: Any, results: Any, totals: Any, skips: bool) -> None:
    for piece in _pieces(lines):
        values = lines[piece].astype(np.float64)
        if skips:
            is_gap = ~np.isfinite(values)
            values[is_gap] = 0
        values[..., 0] += totals
        sums = np.cumsum(values, -1, out=np.empty_like(values))
        totals[...] = sums[..., -1]
        if skips:
            sums[is_gap] = np.nan
        results[piece] = sums


class _Filtering:
    """Its states are changed in place. They have the axes of the lines, and a last one."""

    def __init__(self, recurrence: Recurrence, is_forward_only: bool, is_large: bool) -> None:
        self._recurrence = recurrence
        self._filter_rows = _compiled_filter if is_large else _filter_by_scipy
        self._goes_back = recurrence.is_zero_phase and not is_forward_only

    def fill(self, lines: Any, span: range, results: Any, forward: Any, backward: Any) -> None:
        """Filter a span of lines. Where they hold no sample beside it, the signal ends."""
        if lines.dtype.kind != "f" or all(np.isfinite(lines[one]).all() for one in _pieces(lines)):
            self._stretch(lines, span, results, forward, backward)
            return
        for line in np.ndindex(lines.shape[:-1]):
            self._with_gaps(lines[line], span, results[line], forward[line], backward[line])

    def _with_gaps(self, line: Any, span: range, result: Any, forward: Any, backward: Any) -> None:
        is_valid = np.isfinite(line)
        result[...] = np.nan
        edges = np.flatnonzero(np.diff(is_valid, prepend=False, append=False)).reshape(-1, 2)
        edges = edges[(edges[:, 1] > span.start) & (edges[:, 0] < span.stop)]
        entries = forward.copy(), backward.copy()
        forward[...] = backward[...] = 0
        forward[-1] = backward[-1] = 1
        is_outermost = (edges[:, 0] <= span.start) | (edges[:, 1] >= span.stop)
        for start, stop in edges[is_outermost].tolist():
            low = max(start, span.start)
            high = min(stop, span.stop)
            ahead = (entries[0] if low == span.start else _cut_off(forward)).copy()
            back = (entries[1] if high == span.stop else _cut_off(backward)).copy()
            part = result[low - span.start : high - span.start]
            self._stretch(line[start:stop], range(low - start, high - start), part, ahead, back)
            if high == span.stop:
                forward[...] = ahead
            if low == span.start:
                backward[...] = back
        for indices in _alike(edges[~is_outermost]):
            part = np.empty(indices.shape, result.dtype)
            states = np.zeros((2, len(indices), len(forward)))
            self._stretch(line[indices], range(indices.shape[1]), part, *states)
            result[indices - span.start] = part

    def _stretch(self, lines: Any, span: range, results: Any, forward: Any, backward: Any) -> None:
        length = lines.shape[-1]
        padding = min(self._recurrence.padding, length - 1)
        if self._recurrence.is_zero_phase and not span.start:
            head = lines[..., padding::-1].astype(np.float64)
            head = 2 * head[..., -1:] - head
            self._restart(forward, head[..., :1])
            self._advance(head[..., :-1], forward)
        wanted = lines[..., as_slice(span)]
        for piece in _pieces(wanted):
            results[piece] = self._advance(wanted[piece], forward)
        if not self._goes_back:
            return
        if span.stop == length:
            tail = lines[..., length - 1 - padding :][..., ::-1].astype(np.float64)
            tail = self._advance(2 * tail[..., :1] - tail[..., 1:], forward.copy())
            self._restart(backward, (tail if padding else results)[..., -1:])
            self._advance(tail[..., ::-1], backward)
        backwards = results[..., ::-1]
        for piece in _pieces(backwards):
            backwards[piece] = self._advance(backwards[piece], backward)

    def _restart(self, states: Any, level: Any) -> None:
        states[..., :-1] = self._recurrence.steady * level
        states[..., -1] = 1

    def _advance(self, values: Any, states: Any) -> Any:
        rows = np.array(values, np.float64, order="C")
        if rows.size:
            flat = np.ascontiguousarray(states[..., :-1]).reshape(-1, self._recurrence.order)
            self._filter_rows(self._recurrence.sections, rows.reshape(len(flat), -1), flat)
            states[..., :-1] = flat.reshape(*states.shape[:-1], -1)
        return rows


def _compiled_filter(sections: Any, rows: Any, states: Any) -> None:
    from voxwave.ops.shared.recursion import loops

    for first in range(0, len(sections), loops.AT_ONCE):
        own = [tuple(row) for row in sections[first : first + loops.AT_ONCE].tolist()]
        held = states[:, 2 * first :][:, : 2 * len(own)]
        padded = np.zeros((len(rows), 2 * loops.AT_ONCE))
        padded[:, : 2 * len(own)] = held
        loops.filter_rows((*own, *[_PASSING] * (loops.AT_ONCE - len(own))), rows, padded)
        held[...] = padded[:, : 2 * len(own)]


def _filter_by_scipy(sections: Any, rows: Any, states: Any) -> None:
    from scipy.signal import sosfilt  # slow to import

    pairs = states.reshape(len(rows), -1, 2).transpose(1, 0, 2)
    rows[...], pairs[...] = sosfilt(sections, rows, zi=pairs)


def _cut_off(like: Any) -> Any:
    """Return the state after a gap."""
    return np.append(np.zeros(len(like) - 1), 1)


def _alike(edges: Any) -> Iterator[Any]:
    """Yield the indices of stretches of one length, a row each, since a call for each is slow."""
    lengths = edges[:, 1] - edges[:, 0]
    order = np.argsort(lengths, kind="stable")
    distinct, firsts = np.unique(lengths[order], return_index=True)
    for length, starts in zip(distinct, np.split(edges[order, 0], firsts[1:]), strict=False):
        rows = max(_TILE // length, 1)
        for row in range(0, len(starts), rows):
            yield starts[row : row + rows, None] + np.arange(length)

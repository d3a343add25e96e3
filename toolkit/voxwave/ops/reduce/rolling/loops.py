"""Windows that slide along the middle axis of (outer, length, inner), on the host.

Window i holds the samples from ``low[i]`` to before ``high[i]``. Both never fall, and no window is
empty. A window is an older part, which was accumulated backwards once, and a newer part that grows.
When the older part is used up, the whole window becomes the next. So nothing is subtracted, and a
sample is added about twice whatever the window.
"""

from typing import Any

import numpy as np

from voxwave.ops.shared.jit import compiled

#: Which extreme is kept. The last two pass over NaN. None adds, and is compiled apart.
MINIMUM, MAXIMUM, LEAST_VALID, GREATEST_VALID = range(4)


@compiled
def _joined(how: int | None, a: Any, b: Any) -> Any:
    if how is None:
        return a + b
    if how == MINIMUM:
        return a if a < b or a != a else b
    if how == MAXIMUM:
        return a if a > b or a != a else b
    if how == LEAST_VALID:
        return a if a < b or b != b else b
    return a if a > b or b != b else b


@compiled
def slide_rows(
    how: int | None, values: Any, low: Any, high: Any, divisors: Any, nothing: Any, out: Any
) -> None:
    """Move along many neighbouring lines together. Each window's sum has its own divisor."""
    inner = values.shape[2]
    older = np.full(((high - low).max() + 1, inner), nothing)
    newer = np.full(inner, nothing)
    for outer in range(len(values)):
        rows = values[outer]
        split = reached = 0
        for i in range(len(low)):
            if low[i] >= split:
                split = reached = high[i]
                for back in range(1, split - low[i] + 1):
                    row, before, total = rows[split - back], older[back - 1], older[back]
                    for column in range(inner):
                        total[column] = _joined(how, row[column], before[column])
                newer.fill(nothing)
            while reached < high[i]:
                row = rows[reached]
                for column in range(inner):
                    newer[column] = _joined(how, newer[column], row[column])
                reached += 1
            old, results, divisor = older[split - low[i]], out[outer, i], divisors[i]
            for column in range(inner):
                if how is None:
                    results[column] = (old[column] + newer[column]) / divisor
                else:
                    results[column] = _joined(how, old[column], newer[column])


@compiled
def slide_lines(
    how: int | None, values: Any, low: Any, high: Any, divisors: Any, nothing: Any, out: Any
) -> None:
    """Do the same along one line after the other."""
    older = np.full((high - low).max() + 1, nothing)
    for outer in range(values.shape[0]):
        for column in range(values.shape[2]):
            line = values[outer, :, column]
            results = out[outer, :, column]
            split = reached = 0
            newer = nothing
            for i in range(len(low)):
                start, stop = low[i], high[i]
                # Unsigned indices spare the check for one that counts from the end.
                if start >= split:
                    split = reached = stop
                    total = newer = nothing
                    for back in range(1, stop - start + 1):
                        older[back] = total = _joined(how, line[np.uint64(stop - back)], total)
                while reached < stop:
                    newer = _joined(how, newer, line[np.uint64(reached)])
                    reached += 1
                old = older[np.uint64(split - start)]
                if how is None:
                    results[i] = (old + newer) / divisors[i]
                else:
                    results[i] = _joined(how, old, newer)


@compiled
def _pooled(a: Any, b: Any) -> Any:
    """Each is a count, a mean, and the sum of squares around that."""
    if a[0] == 0 or b[0] == 0:
        return b if a[0] == 0 else a
    apart = b[1] - a[1]
    moved = apart * (b[0] / (a[0] + b[0]))
    return a[0] + b[0], a[1] + moved, a[2] + b[2] + apart * moved * a[0]


@compiled
def slide_moments(moments: Any, low: Any, high: Any, out: Any) -> None:
    """The moments are three arrays, for the numbers of ``_pooled``. ``out`` has them stacked."""
    older = np.empty(((high - low).max() + 1, 3))
    counts, means, spreads = moments
    for outer in range(counts.shape[0]):
        for column in range(counts.shape[2]):
            split = reached = 0
            newer = 0.0, 0.0, 0.0
            for i in range(len(low)):
                if low[i] >= split:
                    split = reached = high[i]
                    total = newer = 0.0, 0.0, 0.0
                    for back in range(1, split - low[i] + 1):
                        at = outer, split - back, column
                        total = _pooled(total, (counts[at], means[at], spreads[at]))
                        older[back, 0], older[back, 1], older[back, 2] = total
                while reached < high[i]:
                    at = outer, reached, column
                    newer = _pooled(newer, (counts[at], means[at], spreads[at]))
                    reached += 1
                back = split - low[i]
                total = _pooled((older[back, 0], older[back, 1], older[back, 2]), newer)
                for part in range(3):
                    out[part, outer, i, column] = total[part]


@compiled
def slide_sorted(line: Any, low: Any, high: Any, ranks: Any) -> Any:
    """Return the values of each window's two ranks, without NaN. It suits short windows."""
    window = np.empty((high - low).max())
    found = np.full((len(low), 2), np.nan)
    start = stop = count = 0
    for i in range(len(low)):
        for sample in range(start, min(low[i], stop)):
            if not np.isnan(line[sample]):
                count -= 1
                for at in range(count):
                    window[at] = window[at] if window[at] < line[sample] else window[at + 1]
        for sample in range(max(stop, low[i]), high[i]):
            value = line[sample]
            if not np.isnan(value):
                for at in range(count):
                    window[at], value = min(window[at], value), max(window[at], value)
                window[count] = value
                count += 1
        start, stop = low[i], high[i]
        if count:
            found[i, 0], found[i, 1] = window[ranks[i, 0]], window[ranks[i, 1]]
    return found


@compiled
def _count_in(tree: Any, place: int, change: int) -> None:
    place += 1
    while place < len(tree):
        tree[place] += change
        place += place & -place


@compiled
def _place_of(tree: Any, rank: int) -> int:
    place = 0
    step = len(tree) // 2
    while step:
        below = tree[place + step]
        is_passed = below <= rank
        rank -= below * is_passed
        place += step * is_passed
        step //= 2
    return place


@compiled
def slide_ranks(order: Any, low: Any, high: Any, ranks: Any) -> Any:
    """Return, for each window of one line, the indices of the samples of its two ranks.

    ``order`` sorts the line. A Fenwick tree counts the window's samples by their place in that.
    """
    places = np.empty(len(order), np.intp)
    for place in range(len(order)):
        places[order[place]] = place
    size = 2
    while size < len(order):
        size *= 2
    tree = np.zeros(size, np.int32)
    found = np.empty((len(low), 2), np.intp)
    start = stop = 0
    for i in range(len(low)):
        for sample in range(stop, high[i]):
            _count_in(tree, places[sample], 1)
        for sample in range(start, low[i]):
            _count_in(tree, places[sample], -1)
        start, stop = low[i], high[i]
        found[i, 0] = found[i, 1] = order[_place_of(tree, ranks[i, 0])]
        if ranks[i, 1] != ranks[i, 0]:
            found[i, 1] = order[_place_of(tree, ranks[i, 1])]
    return found

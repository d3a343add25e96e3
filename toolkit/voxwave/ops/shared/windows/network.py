"""Medians as a fixed sequence of minima and maxima, from Batcher's odd-even merge.

Windows that lie below each other share their sorted rows, and each two of them the merge of all
rows but one.
"""

from functools import cache, lru_cache, reduce
from typing import NamedTuple


class Gate(NamedTuple):
    is_maximum: bool
    first: int
    second: int


class Network(NamedTuple):
    """Wires are numbered: first the samples, row by row, and then the results of gates."""

    gates: dict[int, Gate]
    #: For each window, the wire that gives its sample of rank ``count // 2``.
    medians: list[int]


@lru_cache(maxsize=16)
def median_network(height: int, width: int, windows: int) -> Network:
    """Return a network for so many windows of ``height`` by ``width``, each a row further down."""
    samples = (height + windows - 1) * width
    numbers: dict[Gate, int] = {}

    def gate(is_maximum: bool, first: int, second: int) -> int:
        return numbers.setdefault(Gate(is_maximum, first, second), samples + len(numbers))

    def merged(a: list[int], b: list[int]) -> list[int]:
        if not a or not b:
            return a + b
        if len(a) + len(b) == 2:
            return [gate(False, *a, *b), gate(True, *a, *b)]
        least, *even = merged(a[::2], b[::2])
        odd = merged(a[1::2], b[1::2])
        pairs = [wire for p, q in zip(odd, even, strict=False) for wire in merged([p], [q])]
        return [least, *pairs, *odd[len(even) :], *even[len(odd) :]]

    @cache
    def in_order(start: int, stop: int) -> list[int]:
        if stop - start <= 1:
            return list(range(start, stop))
        half = (stop - start) // (4 * width) * 2 * width or min(width, (stop - start) // 2)
        return merged(in_order(start, start + half), in_order(start + half, stop))

    def ranked(a: list[int], b: list[int], rank: int) -> int:
        """Return the least, over all ways to take rank + 1 from the two, of the greatest taken."""
        takes = range(max(rank + 1 - len(b), 0), min(rank + 1, len(a)) + 1)
        lasts = ([*a[:n][-1:], *b[: rank + 1 - n][-1:]] for n in takes)
        greatest = (gate(True, *pair) if len(pair) > 1 else pair[0] for pair in lasts)
        return reduce(lambda first, second: gate(False, first, second), greatest)

    medians = []
    for top in range(windows):
        shared, own = (top, top + height - 1) if top % 2 else (top + 1, top)
        rows = in_order(shared * width, (shared + height - 1) * width)
        medians.append(ranked(rows, in_order(own * width, (own + 1) * width), height * width // 2))
    needed = set(medians)
    for one, number in reversed(numbers.items()):
        needed |= set(one[1:]) if number in needed else set()
    return Network({n: one for one, n in numbers.items() if n in needed}, medians)

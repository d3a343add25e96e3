"""A median as a fixed sequence of minima and maxima, from Batcher's odd-even merge."""

from functools import lru_cache
from typing import NamedTuple

#: Windows with more samples are searched instead.
MOST_IN_NETWORK = 125


class Gate(NamedTuple):
    """Its result has the next number after the window's samples and the gates before it."""

    is_maximum: bool
    first: int
    second: int


@lru_cache(maxsize=16)
def median_gates(count: int, run: int) -> dict[int, Gate]:
    """By their numbers; the last gives the sample of rank ``count // 2``.

    Runs are sorted first, so that a compiler can share that among neighbouring windows.
    """
    gates: dict[int, Gate] = {}

    def ordered(first: int, second: int) -> list[int]:
        at = count + len(gates)
        gates.update({at: Gate(False, first, second), at + 1: Gate(True, first, second)})
        return [at, at + 1]

    def merged(a: list[int], b: list[int]) -> list[int]:
        if not a or not b or len(a) + len(b) == 2:
            return ordered(*a, *b) if a and b else a + b
        (least, *even), odd = merged(a[::2], b[::2]), merged(a[1::2], b[1::2])
        pairs = [wire for pair in zip(odd, even, strict=False) for wire in ordered(*pair)]
        return [least, *pairs, *odd[len(even) :], *even[len(odd) :]]

    def in_order(wires: range) -> list[int]:
        if len(wires) == 1:
            return list(wires)
        half = len(wires) // run // 2 * run or len(wires) // 2
        return merged(in_order(wires[:half]), in_order(wires[half:]))

    needed = {in_order(range(count))[count // 2]}
    for number in reversed(gates):
        needed |= set(gates[number][1:]) if number in needed else set()
    return {number: gate for number, gate in gates.items() if number in needed}

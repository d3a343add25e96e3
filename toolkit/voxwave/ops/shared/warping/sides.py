"""Which samples of an axis a range of positions meets, and where they lie in a block."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from voxwave.ops.shared.edges.extension import folded, period_of


class Run(NamedTuple):
    """Positions whose samples follow each other."""

    positions: range
    #: The first of those samples; None where the fill value stands.
    first: int | None
    #: It is 1, -1 in a reflection, or 0 where one sample is repeated.
    step: int


def runs(positions: range, length: int, mode: str) -> Iterator[Run]:
    """Cut ascending positions, however far outside, at each end of the extended axis."""
    period = period_of(length, mode)
    at = positions.start
    while at < positions.stop:
        first: int | None
        if period is None and not 0 <= at < length:
            count = -at if at < 0 else positions.stop - at
            first = None if mode == "constant" else min(max(at, 0), length - 1)
            step = 0
        elif (place := at % (period or length)) < length:
            count = length - place
            first = place
            step = 1
        else:
            assert period
            count = period - place
            first = count - (mode == "reflect")
            step = -1
        stop = min(at + count, positions.stop)
        yield Run(range(at, stop), first, step)
        at = stop


def samples_met(positions: range, length: int, mode: str) -> tuple[range, ...]:
    """Return at least one sample. Only ``wrap`` gives two ranges: the end, and the beginning."""
    period = period_of(length, mode)
    if period is None:
        low, high = (min(max(at, 0), length - 1) for at in (positions.start, positions.stop - 1))
        return (range(low, max(low, high) + 1),)
    if not 0 < positions.stop - positions.start < period:
        return (range(length),)
    met = []
    for run in runs(positions, length, mode):
        assert run.first is not None
        last = run.first + run.step * (len(run.positions) - 1)
        met.append(range(min(run.first, last), max(run.first, last) + 1))
    if mode == "wrap":
        return tuple(met)
    return (range(min(span.start for span in met), max(span.stop for span in met)),)


class Side(NamedTuple):
    """One axis of a block, which holds what ``samples_met`` gave, or else the whole axis."""

    length: int
    #: The first sample that the block holds, and their number.
    origin: int
    held: int

    @classmethod
    def of(cls, length: int, met: tuple[range, ...], held: int) -> "Side":
        return cls(length, 0 if held == length else met[0].start, held)

    def places(self, positions: Any, mode: str) -> Any:
        """Return where the samples at these positions lie. Those that it lacks stay in bounds."""
        places = (folded(positions, self.length, mode) - self.origin) % self.length
        return places.clip(0, self.held - 1)

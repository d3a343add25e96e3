"""Copying a tile out of a block, extended past the block's ends by a boundary mode."""

import itertools
from collections.abc import Sequence

import numpy as np

from voxwave.core.blocks import Block


def copy_extended(
    tile: Block, source: Block, spans: Sequence[range], mode: str, fill: float
) -> None:
    """Fill ``tile`` with ``source[spans]``, where spans may overhang by up to one reflection."""
    runs = [_runs(span, length, mode) for span, length in zip(spans, source.shape, strict=True)]
    for part in itertools.product(*runs):
        places, origins = zip(*part, strict=True)
        tile[places] = fill if None in origins else source[origins]


def _runs(span: range, length: int, mode: str) -> list[tuple[slice, slice | None]]:
    """Return where the runs before, inside and after the axis go, and where they come from."""
    before = max(-span.start, 0)
    after = max(span.stop - length, 0)
    runs: list[tuple[slice, slice | None]] = [
        (slice(before, len(span) - after), slice(span.start + before, span.stop - after))
    ]
    if before:
        origin = {
            "reflect": slice(before - 1, None, -1),
            "mirror": slice(before, 0, -1),
            "nearest": slice(0, 1),
            "wrap": slice(length - before, length),
        }
        runs.append((slice(0, before), origin.get(mode)))
    if after:
        origin = {
            "reflect": slice(-1, -1 - after, -1),
            "mirror": slice(-2, -2 - after, -1),
            "nearest": slice(length - 1, length),
            "wrap": slice(0, after),
        }
        runs.append((slice(len(span) - after, len(span)), origin.get(mode)))
    return runs


def period_of(length: int, mode: str) -> int | None:
    """Return the period with which the extended axis repeats, or None if it stays constant."""
    return {"reflect": 2 * length, "mirror": max(2 * length - 2, 1), "wrap": length}.get(mode)


def folded(places: Block, length: int, mode: str) -> Block:
    """Return the sample that stands at each position, however far outside, as edges.cuh does."""
    period = period_of(length, mode)
    if period is None:
        return places.clip(0, length - 1)
    places = places % period
    if mode == "wrap":
        return places
    return np.minimum(places, period - (mode == "reflect") - places)

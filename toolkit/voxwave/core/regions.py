"""Rectangular parts of an array."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

Shape = tuple[int, ...]
#: One range of indices, with step 1, for each axis.
Box = tuple[range, ...]
#: For each axis, ranges of indices that are joined end to end.
Selection = tuple[tuple[range, ...], ...]


def ceil_div(length: int, part: int) -> int:
    return -(-length // part)


def whole(shape: Sequence[int]) -> Box:
    return tuple(map(range, shape))


def as_slice(span: range) -> slice:
    return slice(span.start, None if span.stop < 0 else span.stop, span.step) if span else slice(0)


def shape_of(box: Box) -> Shape:
    return tuple(map(len, box))


def format_shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def spliced(values: Any, axis: int, new: Any) -> Any:
    """Return a shape, layout or spacings with any number of entries in place of one axis's."""
    return values[:axis] + new + values[axis + 1 :]


def size_of(box: Box) -> int:
    return math.prod(map(len, box))


def selection_of(box: Box) -> Selection:
    return tuple((span,) for span in box)


def joined_shape(selection: Selection) -> Shape:
    return tuple(sum(map(len, spans)) for spans in selection)


def intersect(first: Box, second: Box) -> Box:
    return tuple(
        range(max(a.start, b.start), max(a.start, b.start, min(a.stop, b.stop)))
        for a, b in zip(first, second, strict=True)
    )


def index_of(box: Box, within: Box | None = None) -> Any:
    """Return the index of ``box`` in an array that holds ``within``, or else everything.

    It gives a view even of a 0-d array.
    """
    origin = [span.start for span in within] if within else [0] * len(box)
    pairs = zip(box, origin, strict=True)
    return tuple(slice(span.start - start, span.stop - start) for span, start in pairs) or ...


def parts_of(selection: Selection) -> Iterator[tuple[Box, Box]]:
    """Give each box of a selection, and the place where it lies in the joined array."""
    placed = []
    for spans in selection:
        ends = itertools.accumulate(map(len, spans))
        placed.append([(s, range(end - len(s), end)) for s, end in zip(spans, ends, strict=True)])
    for part in itertools.product(*placed):
        yield tuple(span for span, _ in part), tuple(place for _, place in part)


def union_of(selections: Sequence[Selection]) -> Selection:
    """Return a selection that holds all of these. A lone one keeps the order of its ranges."""
    if all(selection == selections[0] for selection in selections[1:]):
        return selections[0]
    return tuple(
        _merged([span for spans in of_axis for span in spans])
        for of_axis in zip(*selections, strict=True)
    )


def _merged(spans: list[range]) -> tuple[range, ...]:
    merged: list[range] = []
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return tuple(merged) or (range(0),)


def place_in(box: Box, held: Selection) -> Box:
    """Return where a box lies in the array that holds a selection."""
    place = []
    for span, spans in zip(box, held, strict=True):
        offset = 0
        for one in spans:
            if span and one.start <= span.start and span.stop <= one.stop:
                offset += span.start - one.start
                break
            offset += len(one)
        place.append(range(offset, offset + len(span)))
    return tuple(place)


def tiles(box: Box, tile: Sequence[int]) -> Iterator[Box]:
    """Cut a box into tiles of at most the given shape, in C order."""
    if not box:
        yield ()
        return
    for start in box[0][:: max(tile[0], 1)]:
        span = range(start, min(start + tile[0], box[0].stop))
        for rest in tiles(box[1:], tile[1:]):
            yield (span, *rest)


def slabs(box: Box, samples: int) -> Iterator[Box]:
    """Cut a box into consecutive runs of its C order, each of at most ``samples`` elements."""
    return tiles(box, _slab_shape(shape_of(box), samples))


def cells(box: Box, cell: Shape) -> Iterator[Box]:
    """Return the whole cells that a box touches, of a grid that starts at 0."""
    return tiles(_snapped(box, cell), cell)


def pieces(box: Box, cell: Shape, samples: int) -> Iterator[Box]:
    """Cut as ``slabs`` does, but so that each cell of a grid is finished before the next."""
    grid = _snapped(box, cell)
    counts = tuple(len(span) // size for span, size in zip(grid, cell, strict=True))
    group = _slab_shape(counts, samples // math.prod(cell))
    for part in tiles(grid, [count * size for count, size in zip(group, cell, strict=True)]):
        yield from slabs(intersect(part, box), samples)


def _snapped(box: Box, cell: Shape) -> Box:
    pairs = zip(box, cell, strict=True)
    return tuple(range(span.start // n * n, ceil_div(span.stop, n) * n) for span, n in pairs)


def _slab_shape(shape: Shape, samples: int) -> Shape:
    tile = []
    for length in reversed(shape):
        tile.append(max(1, min(length, samples)))
        samples //= max(length, 1)
    return tuple(tile[::-1])

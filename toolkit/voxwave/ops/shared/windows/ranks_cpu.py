"""A large median on the CPU, at a cost that hardly grows with the window.

The samples of a small box are sorted once. As in ranks.cu, each output position on each axis has
a mask of the sorted samples within its reach, and the AND of one mask an axis marks a window. Each
window starts its search at the word of the mask where its neighbour found its median.
"""

from typing import Any

import numpy as np

from voxwave.core.regions import Shape, ceil_div
from voxwave.ops.shared.jit import compiled

_ONE = np.uint64(1)
# A longer box has less halo, but more samples between those of one window.
_BOX_IN_WINDOWS = 3
_LONGEST_BOX = 128
_LONGEST_BOX_IN_VOLUME = 32
# A row of outputs is best a whole number of vectors.
_ROW = 32


def median(tile: Any, sizes: Shape, shape: Shape) -> Any:
    """Return the medians of a window on up to three axes. NaN has no defined place."""
    spanned = [axis for axis, size in enumerate(sizes) if size > 1]
    # A window on one axis slides down the columns, and all other axes make the rows.
    moved_to = range(1) if len(spanned) == 1 else range(-len(spanned), 0)
    moved = np.ascontiguousarray(np.moveaxis(tile, spanned, moved_to), tile.dtype.newbyteorder("="))
    window = [sizes[axis] for axis in spanned]
    if len(spanned) == 1:
        window = [1, *window, 1]
        lengths: Shape = (1, len(moved), moved.size // len(moved))
    else:
        window = [1, *window][-3:]
        lengths = (1, *moved.shape[-len(spanned) :])[-3:]
    outputs = [length - size + 1 for length, size in zip(lengths, window, strict=True)]

    longest = _LONGEST_BOX_IN_VOLUME if len(spanned) == 3 else _LONGEST_BOX
    depth, height, width = (min(_BOX_IN_WINDOWS * size, longest) for size in window)
    box = (_even(outputs[0], depth), _even(outputs[1], height), ceil_div(width, _ROW) * _ROW)
    keys = _keys(moved).reshape(-1, *lengths)
    places = np.empty((len(keys), *outputs), np.intp)
    _find_medians(keys, tuple(window), box, places)
    moved_shape = np.moveaxis(np.broadcast_to(0, shape), spanned, moved_to).shape
    return np.moveaxis(moved.take(places).reshape(moved_shape), moved_to, spanned)


def _even(length: int, most: int) -> int:
    """Return the length of the fewest equal parts that are at most so long."""
    return ceil_div(length, ceil_div(length, most))


def _keys(values: Any) -> Any:
    """Return unsigned integers that sort as the values do."""
    bits = values.view(f"u{values.itemsize}")
    sign = bits.dtype.type(1 << 8 * values.itemsize - 1)
    if values.dtype.kind == "f":
        bits = bits ^ (-(bits // sign) | sign)
    elif values.dtype.kind == "i":
        bits = bits ^ sign
    return bits.astype(np.uint64)


@compiled
def _find_medians(keys: Any, sizes: Any, box: Any, places: Any) -> None:
    """Fill ``places`` with where in ``keys`` each median lies. The first axis counts images."""
    images, depth, height, width = places.shape
    _, planes, rows, columns = keys.shape
    for image in range(images):
        for z in range(0, depth, box[0]):
            for y in range(0, height, box[1]):
                for x in range(0, width, box[2]):
                    found = places[image, z : z + box[0], y : y + box[1], x : x + box[2]]
                    corner = ((image * planes + z) * rows + y) * columns + x
                    _in_box(keys.reshape(-1), corner, rows * columns, columns, sizes, found)


@compiled
def _in_box(keys: Any, corner: int, plane: int, row: int, sizes: Any, found: Any) -> None:
    depth, height, width = found.shape
    planes, rows, columns = depth + sizes[0] - 1, height + sizes[1] - 1, width + sizes[2] - 1
    own = np.empty(planes * rows * columns, np.uint64)
    origins = np.empty(len(own), np.intp)
    for z in range(planes):
        for y in range(rows):
            start, first = corner + z * plane + y * row, (z * rows + y) * columns
            for x in range(columns):
                own[np.uint64(first + x)] = keys[np.uint64(start + x)]
                origins[np.uint64(first + x)] = start + x
    order = _sorted_places(own)
    ranks = np.empty(len(own), np.uint32)
    for rank in range(len(own)):
        ranks[order[rank]] = rank
    in_z, in_y, in_x = _masks(ranks.reshape(planes, rows, columns), sizes)

    # For each window of a row: a multiple of 64, and how many of its samples rank below that.
    pivots, below = np.zeros(width, np.uint32), np.zeros(width, np.int32)
    members = np.empty(width, np.uint64)
    half = sizes[0] * sizes[1] * sizes[2] // 2
    area = rows * columns
    y = 0
    for z in range(depth):
        if z:
            back = (z - 1) * area + y * columns
            _slide(ranks, back, back + sizes[0] * area, sizes[1], columns, sizes[2], pivots, below)
        # The rows are taken down and up in turn, so that each follows a neighbour.
        for step in range(height):
            if step:
                y += -1 if z % 2 else 1
                top = z * area + (y if z % 2 else y - 1) * columns
                bottom = top + sizes[1] * columns
                old, new = (bottom, top) if z % 2 else (top, bottom)
                _slide(ranks, old, new, sizes[0], area, sizes[2], pivots, below)
            _search(in_z[z], in_y[y], in_x, half, pivots, below, members)
            for x in range(width):
                rank = pivots[x] + _nth_bit(members[x], half - below[x])
                found[z, y, x] = origins[order[np.uint64(rank)]]


@compiled
def _sorted_places(keys: Any) -> Any:
    """Return the order of the keys, by a radix sort that skips the bytes in which none differs."""
    order, spare = np.empty(len(keys), np.uint32), np.empty(len(keys), np.uint32)
    varying = np.uint64(0)
    for place in range(len(keys)):
        order[place] = place
        varying |= keys[place] ^ keys[0]
    digits = np.empty(len(keys), np.uint8)
    for shift in range(0, 64, 8):
        if not np.uint8(varying >> np.uint64(shift)):
            continue
        starts = np.zeros(256, np.uint32)
        for place in range(len(keys)):
            digits[place] = keys[place] >> np.uint64(shift)
            starts[digits[place]] += 1
        total = 0
        for digit in range(256):
            starts[digit], total = total, total + starts[digit]
        for i in range(len(keys)):
            own = digits[order[i]]
            spare[starts[own]] = order[i]
            starts[own] += 1
        order, spare = spare, order
    return order


@compiled
def _masks(ranks: Any, sizes: Any) -> Any:
    """Return, for each axis and each output on it, a bit for each rank that is within reach."""
    planes, rows, columns = ranks.shape
    depth, height, width = planes - sizes[0] + 1, rows - sizes[1] + 1, columns - sizes[2] + 1
    # An odd count keeps the masks of neighbouring outputs from sharing a set of the cache.
    words = ranks.size // 64 + 1 | 1
    in_z = np.zeros((depth + 1, words), np.uint64)
    in_y = np.zeros((height + 1, words), np.uint64)
    in_x = np.zeros((width + 1, words), np.uint64)
    # A sample's bit is set at the first output that reaches it, and at the one after the last.
    for z in range(planes):
        for y in range(rows):
            for x in range(columns):
                word, bit = np.uint64(ranks[z, y, x] >> 6), _ONE << np.uint64(ranks[z, y, x] & 63)
                in_y[max(y - sizes[1] + 1, 0), word] |= bit
                in_y[min(y + 1, height), word] |= bit
                in_x[max(x - sizes[2] + 1, 0), word] |= bit
                in_x[min(x + 1, width), word] |= bit
                if depth > 1:
                    in_z[max(z - sizes[0] + 1, 0), word] |= bit
                    in_z[min(z + 1, depth), word] |= bit
    if depth == 1:
        in_z[0] = ~np.uint64(0)
    for masks in in_z, in_y, in_x:
        for at in range(1, len(masks) - 1):
            mask, before = masks[at], masks[at - 1]
            for index in range(words):
                mask[index] ^= before[index]
    return in_z, in_y, in_x


@compiled
def _slide(
    ranks: Any, old: int, new: int, lines: int, stride: int, size: int, pivots: Any, below: Any
) -> None:
    """Move a row of windows by one: the face that starts at ``old`` leaves, and another enters."""
    for line in range(lines):
        for offset in range(line * stride, line * stride + size):
            leaving, entering = np.uint64(old + offset), np.uint64(new + offset)
            for x in range(np.uint64(len(pivots))):
                below[x] += np.int32(ranks[entering + x] < pivots[x]) - np.int32(
                    ranks[leaving + x] < pivots[x]
                )


@compiled
def _search(
    in_z: Any, in_y: Any, in_x: Any, half: int, pivots: Any, below: Any, found: Any
) -> None:
    """Move each pivot to the word that holds the median, and note its window's bits there."""
    for x in range(len(pivots)):
        word, skipped = np.uint64(pivots[x] >> 6), half - below[x]
        while skipped < 0:
            word -= _ONE
            skipped += _bit_count(in_z[word] & in_y[word] & in_x[x, word])
        members = in_z[word] & in_y[word] & in_x[x, word]
        while _bit_count(members) <= skipped:
            skipped -= _bit_count(members)
            word += _ONE
            members = in_z[word] & in_y[word] & in_x[x, word]
        pivots[x], below[x] = word << np.uint64(6), half - skipped
        found[x] = members


@compiled
def _nth_bit(bits: Any, skipped: int) -> int:
    """Return the place of the set bit that has so many others before it, without a branch."""
    place = 0
    for width in 32, 16, 8, 4, 2, 1:
        is_beyond = _bit_count(bits << np.uint64(64 - place - width)) <= skipped
        place += width * is_beyond
    return place


@compiled
def _bit_count(bits: Any) -> Any:
    # The compiler knows this formula, and makes one instruction of it.
    bits -= bits >> _ONE & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    bits = (bits & pairs) + (bits >> np.uint64(2) & pairs)
    bits = bits + (bits >> np.uint64(4)) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64(bits * np.uint64(0x0101010101010101) >> np.uint64(56))

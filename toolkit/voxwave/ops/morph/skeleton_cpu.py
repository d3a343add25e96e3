"""Thinning on the CPU, by the tests of ``peel.cu``, over a list of the samples that are left."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from voxwave.ops.shared.jit import compiled
from voxwave.system.parallel import in_parallel

# A sample's surroundings are 27 bits in C order.
_CUBE, _FACES, _FACES_AND_EDGES = 0x7FFDFFF, 0x0415410, 0x2EBDEBA
_UNMARKED = 8


def thin(images: Any, sides: Sequence[int], subfields: Sequence[int], is_once: bool) -> None:
    """Thin each volume along the first axis, in place."""
    is_flat = images.shape[1] == 1
    inside = (slice(None) if is_flat else slice(1, -1), slice(1, -1), slice(1, -1))

    def thin_one(image: Any) -> None:
        padded = np.pad(image, [(0, 0) if is_flat else (1, 1), (1, 1), (1, 1)])
        _, height, width = padded.shape
        neighbours = np.arange(9, 18) if is_flat else np.arange(27)
        cube = np.indices((3, 3, 3)).reshape(3, -1).T - 1
        shifts = cube @ np.array([height * width, width, 1])
        # The padding turns the parities.
        order = np.array(subfields) ^ (3 if is_flat else 7)
        turns = np.array([side for side in sides if side in neighbours])
        _thin(padded, np.flatnonzero(padded), shifts, neighbours, turns, order, is_once)
        image[...] = padded[inside]

    in_parallel(thin_one, images)


@compiled
def _thin(
    padded: Any, left: Any, shifts: Any, neighbours: Any, sides: Any, order: Any, is_once: bool
) -> None:
    _, height, width = padded.shape
    flat = padded.reshape(-1)
    marks = np.empty(len(left), np.uint8)
    while True:
        before = len(left)
        for side in sides:
            for i, at in enumerate(left):
                marks[i] = _UNMARKED
                if flat[at + shifts[side]] != flat[at]:
                    bits = _surroundings(flat, at, shifts, neighbours)
                    if bits & (bits - 1) and _is_simple(bits):
                        row = at // width
                        marks[i] = row // height % 2 * 4 + row % height % 2 * 2 + at % width % 2
            marked = np.flatnonzero(marks[: len(left)] != _UNMARKED)
            for subfield in order:
                for place in marked:
                    if marks[place] == subfield and _is_simple(
                        _surroundings(flat, left[place], shifts, neighbours)
                    ):
                        flat[left[place]] = 0
            count = 0
            for at in left:
                left[count] = at
                count += flat[at] != 0
            left = left[:count]
        if is_once or len(left) == before:
            return


@compiled
def _surroundings(flat: Any, at: int, shifts: Any, neighbours: Any) -> int:
    bits = 0
    for neighbour in neighbours:
        bits |= int(flat[at + shifts[neighbour]] == flat[at]) << neighbour
    return bits & _CUBE


@compiled
def _is_simple(inside: int) -> bool:
    """Whether the object around a sample is one piece, and so is the background at its faces."""
    background = ~inside & _FACES_AND_EDGES
    faces = background & _FACES
    if not inside or not faces:
        return False
    piece, before = inside & -inside, 0
    while piece != before:
        piece, before = _along_z(_along_y(_along_x(piece))) & inside, piece
    if piece != inside:
        return False
    piece, before = faces & -faces, 0
    while piece != before:
        piece, before = (_along_x(piece) | _along_y(piece) | _along_z(piece)) & background, piece
    return piece & faces == faces


@compiled
def _along_x(bits: int) -> int:
    return bits | (bits & 0x36DB6DB) << 1 | (bits & 0x6DB6DB6) >> 1


@compiled
def _along_y(bits: int) -> int:
    return bits | (bits & 0x0FC7E3F) << 3 | (bits & 0x7E3F1F8) >> 3


@compiled
def _along_z(bits: int) -> int:
    return bits | bits << 9 | bits >> 9

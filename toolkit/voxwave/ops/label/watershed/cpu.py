"""A stage of the watershed on the CPU. All arrays have the axes images, z, y and x."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from voxwave.core.regions import ceil_div
from voxwave.ops.label.watershed.terrain import CORNERS, MOVES, Stage, Terrain
from voxwave.ops.shared.jit import compiled
from voxwave.system.parallel import in_parallel

# Numba adds a signed and an unsigned number as floats, so keys meet only their own kind.
_KEY = np.uint64
_UNREACHED = _KEY(2**64 - 1)
_ZERO = _KEY(0)
_BASINS, _FLOOD, _ = map(int, Stage)
_SAMPLES_A_TASK = 2**18


class Spreading:
    def __init__(self, terrain: Terrain, stage: Stage, heights: Any, origin: Sequence[int]) -> None:
        self._terrain = terrain
        self._stage = stage
        self._heights = heights
        self._origin = origin
        _, _, height, width = heights.shape
        self._offsets = np.array(MOVES) @ (height * width, width, 1)
        used = terrain.linked(stage) | terrain.linked_if_flat(stage)
        self._moves = np.array([move for move in range(len(MOVES)) if used >> move & 1], np.int64)

    def start(self, objects: Any, seeds: Any, earlier: Any, keys: Any, links: Any) -> None:
        terrain = self._terrain
        rows = keys.size // keys.shape[-1]
        each = ceil_div(_SAMPLES_A_TASK, keys.shape[-1])
        arguments = (
            int(self._stage),
            _to_read(objects),
            _to_read(self._heights),
            _to_read(np.empty(0, np.int32) if seeds is None else seeds),
            _to_read(np.empty(0, _KEY) if earlier is None else earlier),
            keys.reshape(-1),
            links.reshape(-1),
            np.array([keys.shape[1:], self._origin, terrain.shape]),
            self._moves,
            self._offsets,
            terrain.steps,
            terrain.linked(self._stage),
            np.float32(terrain.sign),
            np.array([terrain.depth, terrain.coarse_depth], np.float32),
            terrain.steep_rises,
        )
        in_parallel(
            lambda row: _start(row, min(row + each, rows), *arguments), range(0, rows, each)
        )

    def spread(self, keys: Any, links: Any) -> None:
        sign = np.float32(0 if self._stage is Stage.NUMBERS else self._terrain.sign)
        tables = self._moves, self._offsets, self._terrain.steps_of(self._stage)

        def spread_in(image: int) -> None:
            size = keys[image].size
            # Few of their pages are ever touched.
            queue = np.empty(size, np.int64), np.zeros(size, np.int64)
            arrays = keys[image].reshape(-1), links[image].reshape(-1)
            _spread(*arrays, _to_read(self._heights[image]), sign, *tables, *queue)

        in_parallel(spread_in, range(len(keys)))


def _to_read(array: Any) -> Any:
    """Numba would compile again for each mix of arrays that can and cannot be written."""
    flat = array.reshape(-1).view()
    flat.flags.writeable = False
    return flat


@compiled
def _floor_of(height: Any) -> Any:
    """NaN is the highest of all, and the two zeros are one."""
    level = np.float32(height + np.float32(0) if height == height else np.inf)
    bits = np.int64(level.view(np.uint32))
    return _KEY(bits ^ (0xFFFFFFFF if bits >> 31 else 0x80000000)) << _KEY(32)


@compiled
def _after_step(key: Any, step: Any) -> Any:
    return key if key == _UNREACHED else key + _KEY(step)


@compiled
def _moves_within(at: int, length: int, lower: int, shift: int) -> int:
    return ~((lower if at == 0 else 0) | (lower << shift if at == length - 1 else 0))


@compiled
def _start(
    first_row: int,
    stop_row: int,
    stage: int,
    objects: Any,
    heights: Any,
    seeds: Any,
    earlier: Any,
    keys: Any,
    links: Any,
    geometry: Any,
    moves: Any,
    offsets: Any,
    steps: Any,
    always_linked: int,
    sign: Any,
    depths: Any,
    steep_rises: Any,
) -> None:
    """These are the operations of ``start.cu``."""
    size, origin, whole = geometry[0], geometry[1], geometry[2]
    has_seeds = len(seeds) > 0
    height_bits = heights.view(np.uint32)
    keys[first_row * size[2] : stop_row * size[2]] = 0
    links[first_row * size[2] : stop_row * size[2]] = 0
    for row in range(first_row, stop_row):
        z, y = row // size[1] % size[0], row % size[1]
        in_row = _moves_within(z, size[0], 0x1FF, 18) & _moves_within(y, size[1], 0x1C0E07, 6)
        row_place = ((z + origin[0]) * whole[1] + y + origin[1]) * whole[2] + origin[2]
        for x in range(size[2]):
            at = row * size[2] + x
            own = objects[at]
            if not own:
                continue
            inside = in_row & _moves_within(x, size[2], 0x1249249, 2)
            linked = flat = 0
            for number in range(len(moves)):
                move = moves[number]
                other = at + offsets[move]
                if inside >> move & 1 and objects[other] == own:
                    linked |= 1 << move
                    if has_seeds and height_bits[other] == height_bits[at]:
                        flat |= 1 << move
            linked &= always_linked
            for move in range(len(CORNERS) if flat else 0):
                if CORNERS[move] and not CORNERS[move] & ~flat:
                    linked |= 1 << move
            depth = depths[1]
            for number in range(len(moves) if depth != depths[0] else 0):
                move = moves[number]
                if linked >> move & 1:
                    rise = sign * heights[at + offsets[move]] - sign * heights[at]
                    depth = depths[0] if rise > steep_rises[move] else depth
            place = row_place + x
            bottom = _floor_of(sign * heights[at] + depth) | _KEY(1 + place % 0xFFFFFFFF)
            key = _UNREACHED
            if stage == _BASINS:
                key = bottom
            elif stage == _FLOOD:
                if seeds[at] != 0 if has_seeds else earlier[at] == bottom:
                    key = _floor_of(sign * heights[at])
                    linked = 0
            elif earlier[at] == _UNREACHED:
                key = _ZERO if has_seeds else _KEY(1) << _KEY(63) | _KEY(own)
                linked = 0
            else:
                least = _UNREACHED
                source = 0
                for number in range(len(moves)):
                    move = moves[number]
                    if linked >> move & 1:
                        arrival = _after_step(earlier[at + offsets[move]], steps[move])
                        if arrival < least:
                            least = arrival
                            source = 1 << move
                linked = source
                if seeds[at] != 0 if has_seeds else least > earlier[at]:
                    key = _KEY(seeds[at]) if has_seeds else _KEY(1 + place)
                    linked = 0
            keys[at] = key
            links[at] = linked


@compiled
def _spread(
    keys: Any,
    links: Any,
    heights: Any,
    sign: Any,
    moves: Any,
    offsets: Any,
    steps: Any,
    heap: Any,
    places: Any,
) -> None:
    """A sweep each way settles most keys. The others then spread from the lowest, by a heap.

    With a ``sign`` of 0 there are no floors. ``places`` has each one's place in the heap, from 1.
    The parts are inner functions, since Numba counts references to each array that a call is given.
    """

    def floor_at(at: int) -> Any:
        return _floor_of(sign * heights[at]) if sign else _ZERO

    def take_in(at: int, move_count: int) -> bool:
        """Lower a key by its links among the first moves. Return whether it fell."""
        floor = floor_at(at)
        least = keys[at]
        for number in range(move_count):
            if least <= floor:
                break
            move = moves[number]
            if links[at] >> move & 1:
                least = min(least, _after_step(keys[at + offsets[move]], steps[move]))
        least = max(least, floor)
        has_fallen: bool = least < keys[at]
        keys[at] = least
        return has_fallen

    def put(at: int, place: int) -> None:
        heap[place - 1] = at
        places[at] = place

    def hand_on(at: int, move_count: int, count: int) -> int:
        """Lower and queue those that link to a sample by the first moves. Return the new count."""
        for number in range(move_count):
            move = moves[number]
            other = at - offsets[move]
            key = keys[at] + _KEY(steps[move])
            if not 0 <= other < len(keys) or key >= keys[other] or not links[other] >> move & 1:
                continue
            key = max(key, floor_at(other))
            if key >= keys[other]:
                continue
            keys[other] = key
            count += not places[other]
            place = places[other] or count
            while place > 1 and key < keys[heap[place // 2 - 1]]:
                put(heap[place // 2 - 1], place)
                place //= 2
            put(other, place)
        return count

    def sink(at: int, count: int) -> None:
        place = 1
        while 2 * place <= count:
            child = 2 * place
            if child < count and keys[heap[child]] < keys[heap[child - 1]]:
                child += 1
            if keys[at] <= keys[heap[child - 1]]:
                break
            put(heap[child - 1], place)
            place = child
        put(at, place)

    # The first half of the moves lead to earlier samples.
    backward = len(moves) // 2
    for at in range(len(keys)):
        if links[at]:
            take_in(at, backward)
    count = 0
    for at in range(len(keys) - 1, -1, -1):
        if links[at] and take_in(at, len(moves)):
            count = hand_on(at, backward, count)
    while count:
        at = heap[0]
        count -= 1
        sink(heap[count], count)
        places[at] = 0
        count = hand_on(at, len(moves), count)

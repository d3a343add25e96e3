"""The result of a pass, held in the memory of the host or of a GPU for later passes."""

import threading
import weakref
from collections.abc import Callable

from voxwave.core.blocks import Block, on_gpu
from voxwave.core.description import Description
from voxwave.core.evaluation import gather
from voxwave.core.inputs import HeldArray
from voxwave.core.regions import Box, Selection, index_of, selection_of, whole
from voxwave.io.sink import Sink


class Kept(HeldArray, Sink):
    """Lanes on its own device compute straight into it, and read it without a copy."""

    is_parallel = True

    def write(self, box: Box, data: Block) -> None:
        self.block[index_of(box)] = data

    def is_on(self, gpu: bool) -> bool:
        return on_gpu(self.block) == gpu

    def part(self, selection: Selection | None) -> Block:
        everything = selection_of(whole(self.description.shape))
        return gather(self.block, everything, selection or everything)

    def fill(self, box: Box, compute: Callable[[Block | None], Block]) -> None:
        """Store a box. ``compute`` is offered its place, where kernels can address that."""
        place = self.block[index_of(box)]
        result = compute(place if place.flags.c_contiguous else None)
        if result is not place:
            place[...] = result


class Room:
    """The memory that the kept results of all inputs share on one device."""

    def __init__(self, capacity: int, allocate: Callable[[Description], Block | None]) -> None:
        self._free = capacity
        self._allocate = allocate
        # A finalizer may run in a thread that holds it.
        self._lock = threading.RLock()

    def has_space(self, size: int) -> bool:
        return size <= self._free

    def take(self, description: Description) -> Kept | None:
        """Return an empty result, whose space comes back once nothing refers to it."""
        with self._lock:
            if not self.has_space(description.nbytes):
                return None
            self._free -= description.nbytes
        block = self._allocate(description)
        if block is None:
            self._give_back(description.nbytes)
            return None
        kept = Kept(block, description)
        weakref.finalize(kept, self._give_back, description.nbytes)
        return kept

    def _give_back(self, size: int) -> None:
        with self._lock:
            self._free += size

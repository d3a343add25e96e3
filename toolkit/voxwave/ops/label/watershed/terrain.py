"""The three stages of the watershed, and what both devices need to know of them.

Each stage gives every sample a key of 64 bits, a floor, and links to some neighbours. Keys then
spread until nothing changes:

    key = min(key, max(the least of key + step among the linked neighbours, floor))

That only ever lowers a key, and a lower neighbour never gives a higher one, so there is one end
state. A floor is the relief's level in the upper 32 bits, as a number that sorts as the float does.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

#: A link is the bit of one of these moves, in z, y and x.
MOVES = tuple(itertools.product((-1, 0, 1), repeat=3))
#: The step of the shortest move across a plateau.
_SHORTEST_STEP = 16
_LONGEST_STEP = 2**16
#: The slope of a distance map along an axis that points within 45° of the nearest edge.
_STEEP = 0.7


class Stage(IntEnum):
    #: A key starts ``depth`` above the floor, with a tag of the sample's place in its lower bits.
    #: It survives only at the bottom of a basin that is deeper than that, and at one sample there.
    BASINS = 0
    #: Seeds, or those bottoms, start on their floors. A key ends as the level at which the water
    #: arrives, and in its lower bits how far the water has come at that level.
    FLOOD = 1
    #: Each sample links only to the neighbour that its water came from, and takes on its number.
    NUMBERS = 2


@dataclass(frozen=True)
class Terrain:
    #: The length of a whole image along z, y and x, and the spacing along each.
    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    connectivity: int
    #: -1 for a distance map, whose peaks are the basins.
    sign: int
    depth: float
    #: What counts in its place where the nearest edge lies along the coarsest axis.
    coarse_depth: float
    has_seeds: bool = False

    def moves(self, most_axes: int) -> int:
        """Return the bits of the moves along at most so many axes at once."""
        return sum(
            1 << number
            for number, move in enumerate(MOVES)
            if 0 < np.count_nonzero(move) <= most_axes
            and all(length > 1 for length, step in zip(self.shape, move, strict=True) if step)
        )

    def linked(self, stage: Stage) -> int:
        """Return the moves that link any two samples of one object."""
        # Along fewer moves, a slanted ridge would be a row of peaks.
        return self.moves(3 if stage is Stage.BASINS else self.connectivity)

    def linked_if_flat(self, stage: Stage) -> int:
        """Return the further moves across a plateau, which make its sharing nearly Euclidean."""
        return self.moves(3) & ~self.linked(stage) if self.has_seeds else 0

    @cached_property
    def steps(self) -> Any:
        """For each move, what it adds to a key of the flood."""
        finest = min(self.spacing)
        lengths = [_length(move, self.spacing) / finest for move in MOVES]
        return np.rint(_SHORTEST_STEP * np.array(lengths)).clip(0, _LONGEST_STEP).astype(np.uint32)

    @cached_property
    def steep_rises(self) -> Any:
        """For each move along one finer axis, the rise that shows an edge in that direction."""
        lengths = np.array([_length(move, self.spacing) for move in MOVES])
        is_finer = (np.count_nonzero(MOVES, axis=1) == 1) & (lengths < max(self.spacing))
        return np.where(is_finer, _STEEP * lengths, np.inf).astype(np.float32)

    def steps_of(self, stage: Stage) -> Any:
        return self.steps if stage is Stage.FLOOD else np.zeros_like(self.steps)


def _length(move: Sequence[int], spacing: Sequence[float]) -> float:
    return math.hypot(*(step * size for step, size in zip(move, spacing, strict=True)))


def _corners(move: Sequence[int]) -> int:
    ends = itertools.product(*({0, step} for step in move))
    return sum(1 << MOVES.index(end) for end in ends if any(end))


#: For each move, those to all corners of the box that it crosses.
CORNERS = np.array([_corners(move) for move in MOVES], np.uint32)

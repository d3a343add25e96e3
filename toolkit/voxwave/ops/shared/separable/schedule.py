"""How walks along an axis are cut into stretches, so that all multiprocessors finish together.

Each stretch reads its halo again, so long ones are best. But one length for all walks leaves the
last wave of blocks partly empty. So there are a few rounds: most walks fill whole waves in long
stretches, and the rest follow in shorter ones. Neighbouring walks stay abreast, and share their
halos in L2.
"""

from typing import Any, NamedTuple

import numpy as np

from voxwave.core.regions import ceil_div
from voxwave.cuda.kernels import by_value
from voxwave.ops.shared.separable.kernel_parameters import divisor

# As in common.cuh.
_ROUNDS = 4
# How many numbers of waves are tried for the last round.
_TRIED_WAVES = 6


class Round(NamedTuple):
    walks: int
    #: The steps of one stretch.
    depth: int


class Schedule(NamedTuple):
    blocks: int
    #: The bytes of ``Schedule`` in common.cuh.
    packed: Any


def rounds_of(walks: int, steps: int, overhead: float, slots: int) -> tuple[Round, ...]:
    """Return the quickest, if ``slots`` blocks run at once and each adds ``overhead`` steps."""

    def duration(rounds: tuple[Round, ...]) -> float:
        return sum(
            ceil_div(count * ceil_div(steps, depth), slots) * (depth + overhead)
            for count, depth in rounds
        )

    def quickest(left: int, most_rounds: int) -> tuple[Round, ...]:
        fewest_waves = ceil_div(left, slots)
        choices: list[tuple[Round, ...]] = [
            (Round(left, ceil_div(steps, waves * slots // left)),)
            for waves in range(fewest_waves, fewest_waves + _TRIED_WAVES)
        ]
        cuts = ceil_div(slots, left)
        filling = left * cuts // slots * slots // cuts
        if most_rounds > 1 and filling < left:
            first = Round(filling, ceil_div(steps, cuts))
            choices.append((first, *quickest(left - filling, most_rounds - 1)))
        return min(choices, key=duration)

    return quickest(walks, _ROUNDS)


def schedule(walks: int, steps: int, overhead: float, slots: int) -> Schedule:
    fields = []
    blocks = 0
    done = 0
    rounds = rounds_of(walks, steps, overhead, slots)
    for count, depth in (*rounds, *[Round(0, 1)] * (_ROUNDS - len(rounds))):
        fields += [np.array([blocks, done, depth], np.uint32), divisor(max(count, 1))]
        blocks += count * ceil_div(steps, depth)
        done += count
    return Schedule(blocks, by_value(*fields))

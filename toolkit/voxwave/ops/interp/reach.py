"""Which samples a run of queries depends on."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from voxwave.core.regions import ceil_div
from voxwave.ops.interp.knots import Knots
from voxwave.ops.interp.queries import Grid, Queries

# Among more runs than this, only some are tried for the one that needs the most samples.
_MOST_PROBES = 2**20


@dataclass(frozen=True)
class Reach:
    """Runs count the queries flat. The answers are indices of the input."""

    knots: Knots
    queries: Queries
    #: How many samples beyond its own two a piece depends on; None if it may be any.
    halo: int | None

    @cached_property
    def is_local(self) -> bool:
        """Whether neighbouring queries need neighbouring samples, and no others."""
        if self.halo is None or self.knots.order is not None or not self._count:
            return False
        return self.queries.direction != 0

    def needed(self, run: range) -> range:
        if not self.is_local or not run:
            return range(self.knots.count)
        return self.knots.indices(self._ranks(run))

    def share(self, run: range) -> range:
        """What ``needed`` gives, less what the queries below need too."""
        if not self.is_local or not run:
            return range(self.knots.count if run and not run[0] else 0)
        ranks = self._ranks(run)
        below = run.start - 1 if self.queries.direction > 0 else run.stop
        if 0 <= below < self._count:
            ranks = ranks[max(self._ranks(range(below, below + 1)).stop - ranks.start, 0) :]
        return self.knots.indices(ranks)

    def used(self, run: range, share: range) -> Any:
        """For each index of the run's share, whether one of its queries depends on that sample."""
        if not self.is_local:
            return np.ones(len(share), bool)
        halo = self.halo or 0
        ranks = self.knots.indices(share)
        pieces = self._pieces(run) - ranks.start
        opened, closed = (
            np.bincount((pieces + edge).clip(0, len(ranks)), minlength=len(ranks) + 1)
            for edge in (-halo, halo + 2)
        )
        return (np.cumsum(opened - closed)[:-1] > 0)[:: -1 if self.knots.descends else 1]

    def hardest_start(self, length: int) -> int | None:
        """Of the runs of this length that tile the queries, where the one that needs most starts.

        None if they are all alike.
        """
        is_regular = isinstance(self.queries, Grid) and self.knots.values is None
        if is_regular or not self.is_local or not 1 < length < self._count:
            return None
        stride = length * ceil_div(self._count, length * _MOST_PROBES)
        starts = range(0, self._count, stride)
        lasts = self._pieces(range(length - 1, self._count, stride))
        lasts = np.append(lasts, self._pieces(range(self._count - 1, self._count)))[: len(starts)]
        return min(starts[int(abs(lasts - self._pieces(starts)).argmax())], self._count - length)

    @property
    def _count(self) -> int:
        return math.prod(self.queries.shape)

    def _pieces(self, run: range) -> Any:
        return self.knots.pieces(self.queries.take(run, np))

    def _ranks(self, run: range) -> range:
        ends = self._pieces(run[:: max(len(run) - 1, 1)])
        halo = self.halo or 0
        return range(
            max(int(ends.min()) - halo, 0), min(int(ends.max()) + 2 + halo, self.knots.count)
        )

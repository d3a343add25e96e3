"""The shifts of all frames together: those that are not trusted, and the table that tells them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.description import Description
from voxwave.core.measurements import Places, Position, with_rows
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Box
from voxwave.core.step import BoundStep, Counts, Report, Tally
from voxwave.ops.align.matching import Matches

# A match with a rival this high is not trusted if its quality is under a share of that around it.
_DOUBTFUL_RIVAL = 0.5
_LEAST_SHARE = 0.4
_NEIGHBOURS = 5
# A direct match replaces a chain if it has this share of a link's quality, and agrees within so
# many standard errors.
_SAME_SCENE = 0.8
_CONSISTENT = 4
# A frame stands out if its quality lacks so many times as much as that of the better frames.
_UNLIKE = 1.25
# Matches with errors this large show no motion unless most pass so many of them.
_VERY_ROUGH = 0.3
_BY_CHANCE = 2
_LISTED = 8
#: A shift is rough if its standard error passes this, in samples.
ROUGH = 0.1


def without_outliers(matches: Matches) -> Matches:
    """A foreign frame has a best match too, but a far worse one than its neighbours have."""
    found = np.flatnonzero(matches.is_found)
    is_found = matches.is_found.copy()
    if len(found) > _NEIGHBOURS // 2:
        for place in np.flatnonzero(matches.rivalry[found] > _DOUBTFUL_RIVAL):
            around = matches.quality[found[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS + 1]]
            is_found[found[place]] = matches.quality[found[place]] >= _LEAST_SHARE * np.median(
                around
            )
    return matches._replace(is_found=is_found)


def unlike_the_rest(matches: Matches) -> Any:
    """Return the frames that differ from their reference more than most do, the worst first."""
    measured = np.flatnonzero(matches.is_found & (matches.errors > 0))
    measured = measured[matches.quality[measured].argsort()]
    misfits = 1 - matches.quality[measured]
    return measured[misfits > _UNLIKE * misfits[3 * len(misfits) // 4 :].max(initial=0)]


def widened(matches: Matches, factor: float, doubts: Any) -> Matches:
    """Return them with larger errors. A frame that is its own reference keeps none."""
    return matches._replace(errors=np.hypot(factor * matches.errors, doubts * (matches.errors > 0)))


def is_only_noisier(matches: Matches, others: Matches) -> bool:
    """Whether these are far rougher than the others, and differ from them by no more than that."""
    both = matches.is_found & others.is_found & (matches.errors > 0)
    if not both.any() or matches.is_found.sum() > others.is_found.sum():
        return False
    distances = abs(matches.shifts - others.shifts).max(1)[both]
    error = np.median(matches.errors[both])
    return bool(error > _VERY_ROUGH and np.median(distances) < _BY_CHANCE * error)


def departures(matches: Matches, others: Matches) -> Any:
    """Return how far two matches of each frame lie apart, where that is more than chance."""
    distances = abs(others.shifts - matches.shifts).max(1)
    is_plain = distances > _CONSISTENT * np.hypot(matches.errors, others.errors)
    return np.where(is_plain & matches.is_found & others.is_found, distances, 0)


def strayed(chained: Matches, direct: Matches) -> Any:
    """Return how far a chain has left the direct matches, while the scene is the same."""
    return departures(chained, direct) * _is_same_scene(chained, direct)


def _is_same_scene(chained: Matches, direct: Matches) -> Any:
    return direct.is_found & chained.is_found & (direct.quality > _SAME_SCENE * chained.quality)


def shortened(chained: Matches, direct: Matches) -> Matches:
    """Errors add up along a chain of matches. A direct match ends that, if the scene is the same.

    The frames after it keep its correction.
    """
    corrections = direct.shifts - chained.shifts
    is_taken = _is_same_scene(chained, direct) & (direct.errors <= chained.errors)
    is_taken &= abs(corrections).max(1) <= _CONSISTENT * np.hypot(chained.errors, direct.errors)
    last = np.maximum.accumulate(np.where(is_taken, np.arange(len(is_taken)), 0))
    variances = chained.errors**2 + (direct.errors**2 - chained.errors**2)[last]
    return chained._replace(
        shifts=chained.shifts + corrections[last], errors=np.sqrt(variances.clip(0))
    )


def bridged(shifts: Any, is_found: Any) -> Any:
    """Return the shifts, with those that were not found on a line between their neighbours'."""
    found = np.flatnonzero(is_found)
    if not len(found):
        return np.zeros_like(shifts)
    indices = np.arange(len(shifts))
    return np.column_stack([np.interp(indices, found, along[found]) for along in shifts.T]) + 0.0


class ShiftTable(BoundStep):
    """It passes the table's rows on, and tells the user what they hold."""

    on_host = True
    keeps_units = True

    def __init__(
        self,
        source: Description,
        along: int | None,
        axes: Sequence[int],
        matches: Matches | None = None,
        is_cramped: bool = False,
    ) -> None:
        """Without matches, it only describes the table. Without an axis, it has one row."""
        self._is_cramped = is_cramped
        indexed = [] if along is None else [along]
        count = 1 if along is None else source.shape[along]
        shifts = matches.shifts if matches else np.zeros((count, len(axes)))
        names = source.column_names
        places = Places(source)
        self._along = None if along is None else names[along]
        self._shifts = {names[axis]: own for axis, own in zip(axes, shifts.T, strict=True)}
        is_found = matches.is_found if matches else np.ones(count, bool)
        errors = np.where(is_found, matches.errors if matches else 0, np.nan).round(4)
        self._unmatched = np.flatnonzero(~is_found).tolist()
        self._rough = np.flatnonzero(errors > ROUGH).tolist()
        self._worst = np.fmax.reduce(errors)
        columns = places.columns(dict.fromkeys(indexed, np.arange(count)))
        columns |= {f"shift_{name}": own for name, own in self._shifts.items()}
        positions = []
        for axis in axes:
            if step := source.spacing[axis]:
                positions.append(Position(f"shift_{names[axis]}", step.unit))
                columns[positions[-1].name] = self._shifts[names[axis]] * step.value
        columns["quality"] = matches.quality.round(4) if matches else np.zeros(count)
        columns["error"] = errors
        columns["flagged"] = ~is_found + 2 * (errors > ROUGH)
        self.rows = np.column_stack(list(columns.values())).astype(float)
        table = places.measurements(indexed, positions)
        metadata = Metadata(channel_names=tuple(columns), table=table)
        empty = Description.labelled((0, len(columns)), np.dtype(float), "TC", metadata=metadata)
        self.output = with_rows(empty, self.rows)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 0

    def cost(self) -> float:
        return 0.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        shifts = {name: own.tolist() for name, own in self._shifts.items()}
        largest = ", ".join(f"{name}={abs(own).max():.3g}" for name, own in self._shifts.items())
        flagged = sorted(self._unmatched + self._rough)
        fields = {"along": self._along, "shifts": shifts, "flagged": flagged}
        tally.findings.report = Report(fields, (), (f"shifted by up to {largest} samples",))
        return blocks[0]

    def warnings(self, counts: Counts) -> dict[str, str]:
        cramped = (
            "to fit in memory, the frames were matched on a copy that is binned by 2, which loses "
            "their finest detail; a larger --memory avoids that"
        )
        found = {"binned": cramped} if self._is_cramped else {}
        if self._unmatched and self._along is None:
            found["unmatched"] = (
                "the image could not be matched, and is not moved; another --using or "
                "--max-shift may match it"
            )
        elif self._unmatched:
            found["unmatched"] = (
                f"{self._counted(self._unmatched)} could not be matched, and take their "
                f"neighbours' shift{self._listed(self._unmatched)}; another --to, --using or "
                "--max-shift may match them"
            )
        if self._rough:
            found["rough"] = (
                f"{self._counted(self._rough)} could be placed only roughly, with an error of up "
                f"to {self._worst:.2g} samples{self._listed(self._rough)}; too little of the scene "
                "stands out from the noise, or from what changes or stays in place; another --to "
                "or --using may do better"
            )
        return found

    def _counted(self, indices: Sequence[int]) -> str:
        return "the image" if self._along is None else f"{len(indices)} of {len(self.rows)} frames"

    def _listed(self, indices: Sequence[int]) -> str:
        listed = ",".join(map(str, indices[:_LISTED])) + (",…" if len(indices) > _LISTED else "")
        return "" if self._along is None else f" ({self._along}={listed})"

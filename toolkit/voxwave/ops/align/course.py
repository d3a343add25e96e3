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
_LISTED = 8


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
        self._flagged = np.flatnonzero(~matches.is_found).tolist() if matches else []
        columns = places.columns(dict.fromkeys(indexed, np.arange(count)))
        columns |= {f"shift_{name}": own for name, own in self._shifts.items()}
        positions = []
        for axis in axes:
            if step := source.spacing[axis]:
                positions.append(Position(f"shift_{names[axis]}", step.unit))
                columns[positions[-1].name] = self._shifts[names[axis]] * step.value
        columns["quality"] = matches.quality.round(4) if matches else np.zeros(count)
        columns["flagged"] = np.isin(np.arange(count), self._flagged)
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
        fields = {"along": self._along, "shifts": shifts, "flagged": self._flagged}
        tally.findings.report = Report(fields, (), (f"shifted by up to {largest} samples",))
        return blocks[0]

    def warnings(self, counts: Counts) -> dict[str, str]:
        cramped = (
            "to fit in memory, the frames were matched on a copy that is binned by 2, which loses "
            "their finest detail; a larger --memory avoids that"
        )
        found = {"binned": cramped} if self._is_cramped else {}
        if not self._flagged:
            return found
        if self._along is None:
            return found | {
                "unmatched": "the image could not be matched, and is not moved; another --using "
                "or --max-shift may match it"
            }
        listed = ",".join(map(str, self._flagged[:_LISTED]))
        listed += ",…" if len(self._flagged) > _LISTED else ""
        return found | {
            "unmatched": f"{len(self._flagged)} of {len(self.rows)} frames could not be matched, "
            f"and take their neighbours' shift ({self._along}={listed}); another --to, --using or "
            "--max-shift may match them"
        }

"""The table of peaks."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.columns import FREQUENCY, Column
from voxwave.core.description import Description
from voxwave.core.measurements import Places
from voxwave.core.metadata import Metadata
from voxwave.core.ruler import Ruler
from voxwave.core.units import canonical_unit
from voxwave.ops.peaks.finding import PEAK
from voxwave.ops.peaks.lines import Lines

_MEASURED = ("height", "prominence", "width", "interval")


def frequency_unit(source: Description, axis: int) -> str | None:
    """Return what an axis of frequencies counts cycles in, or None for any other axis."""
    own = source.coordinate(axis)
    if not own or FREQUENCY not in own.name.lower():
        return None
    said = f"{own.name} {dict(own.attributes).get('units', '')}"
    if match := re.search(r"(?i)(?<![a-z])(k?)hz\b|1/(\w+)", said):
        return (canonical_unit(match[2]) or "") if match[2] else "ms" if match[1] else "s"
    return "s"  # fft leaves Hz unnamed


class Rows:
    def __init__(self, lines: Lines) -> None:
        self.lines = lines
        source = lines.source
        self._places = Places(source)
        self._ruler = Ruler.of(source, lines.axis)
        self.others = [axis for axis in range(len(source.shape)) if axis != lines.axis]
        own = source.coordinate(lines.axis)
        position = self._places.position(lines.axis)
        more = [position] if position and not (own and own.name) else []
        #: The name of the column of positions, where those are numbers.
        self._position = position and (position.name if more or not own else own.name)
        if self._position in ("index", *_MEASURED, *source.column_names):
            self._position = f"{self._position}_position"
        table = self._places.measurements(self.others, more)
        listed = list(table.listed)
        channels = source.channel_axis
        if channels in self.others and (names := source.metadata.channel_names):
            padded = np.array([*names, *[""] * source.shape[channels]])
            listed.insert(0, (source.column_names[channels], Column("series", padded)))
        listed += [("index", one) for _, one in self._places.measurements([lines.axis]).listed]
        titles = tuple(self._columns(np.empty(0, PEAK)))
        listed.sort(key=lambda one: titles.index(one[0]))
        cycles = frequency_unit(source, lines.axis)
        table = replace(
            table,
            listed=tuple(listed),
            lengths=_MEASURED[-2:],
            length_unit=self._ruler.unit if cycles is None else "",
            cycles_in=cycles,
            implied=tuple(("series", name) for name in source.metadata.channel_names[:1]),
        )
        metadata = Metadata(channel_names=titles, table=table)
        self.table = Description.labelled((0, len(titles)), np.dtype(float), "TC", None, metadata)

    def of(self, peaks: Any) -> Any:
        return np.stack(list(self._columns(peaks).values()), dtype=float).T.copy()

    def _columns(self, peaks: Any) -> dict[str, Any]:
        lines = self.lines
        indices = peaks["index"]
        shape = [max(length, 1) for length in lines.places]
        places = np.unravel_index(peaks["line"], shape) if shape else ()
        columns = self._places.columns(dict(zip(self.others, places, strict=True)))
        columns["index"] = indices
        if self._position:
            columns[self._position] = (
                self._places.at(lines.axis, indices) if len(peaks) else indices
            )
        offsets = self._ruler.offsets
        intervals = abs(np.diff(offsets(indices), prepend=np.nan))
        intervals[np.diff(peaks["line"], prepend=-1) > 0] = np.nan
        widths = abs(offsets(peaks["right"]) - offsets(peaks["left"]))
        measured = lines.sign * peaks["height"] + 0.0, peaks["prominence"], widths, intervals
        return columns | dict(zip(_MEASURED, measured, strict=True))

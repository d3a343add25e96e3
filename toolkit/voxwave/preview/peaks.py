"""Peaks, marked on the signal that they were found in."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from voxwave.core.inputs import HostArray, Input
from voxwave.core.regions import Box
from voxwave.ops.peaks.bound import BoundPeaks
from voxwave.preview.digest import read_into
from voxwave.preview.series import SeriesView
from voxwave.preview.view import View

_MOST_MARKS = 5000


class PeaksView(View):
    def __init__(self, searched: Input, step: BoundPeaks) -> None:
        self._series = SeriesView(searched.description, step.lines.axis).with_close_up()
        read_into(self._series.digests, searched)
        self._searched = searched
        self._step = step
        self.title = ""
        self.panels = self._series.panels
        self.caption = self._series.caption
        self.write((), np.empty(step.output.shape))

    def write(self, box: Box, data: HostArray) -> None:
        self._columns = dict(zip(self._step.output.metadata.channel_names, data.T, strict=True))
        if self._series.close_up and len(data):
            highest = np.argmax(self._step.lines.sign * self._columns["height"])
            self._series.close_up = self._series.around(int(self._columns["index"][highest]))
            read_into(self._series.close_up.digests, self._searched)

    def draw(self, panels: Sequence[Axes]) -> None:
        self._series.draw(panels)
        lines = self._step.lines
        names = [*lines.source.column_names]
        names[lines.axis] = "index"
        heights = self._columns["height"]
        for panel, view in zip(panels, (self._series, self._series.close_up), strict=False):
            assert view
            is_shown = np.ones(len(heights), bool)
            for name, span in zip(names, view.digests[0].window, strict=True):
                is_shown &= (self._columns[name] >= span.start) & (self._columns[name] < span.stop)
            rows = np.flatnonzero(is_shown)
            rows = rows[np.argsort(-lines.sign * heights[rows])[:_MOST_MARKS]]
            places = view.abscissa.at(self._columns["index"][rows].astype(np.intp))
            size = 6 if len(rows) < 100 else 2.5
            panel.plot(places, heights[rows], "o", color="C3", fillstyle="none", markersize=size)

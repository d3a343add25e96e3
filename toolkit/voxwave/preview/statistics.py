"""A table of statistics, or of histograms."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from voxwave.core.description import Description
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box
from voxwave.preview.digest import magnitude_if_complex
from voxwave.preview.view import View

_MOST_HISTOGRAMS = 6
_MOST_ROWS = 5000
_MOST_DOTS = 120


class StatisticsView(View):
    def __init__(self, table: Description, names: Sequence[str], bins: int | None) -> None:
        """``names`` are those of the table's last columns, which are drawn."""
        self._names = names
        self._bins = bins
        self._rows = bins * _MOST_HISTOGRAMS if bins else _MOST_ROWS
        self.write((), np.empty((0, table.shape[1])))

    def write(self, box: Box, data: HostArray) -> None:
        self.caption = f"the first {self._rows} rows" if len(data) > self._rows else ""
        self._values = magnitude_if_complex(data[: self._rows, -len(self._names) :]).copy()

    def draw(self, panels: Sequence[Axes]) -> None:
        (panel,) = panels
        values = self._values
        if self._bins:
            for low, high, count in values.reshape(-1, self._bins, 3).transpose(0, 2, 1):
                panel.stairs(count, np.append(low, high[-1]))
            panel.set(xlabel="value", ylabel="count", yscale="symlog")
        elif len(values) == 1:
            panel.bar_label(
                panel.bar(self._names, np.nan_to_num(values[0], posinf=0, neginf=0)),
                [f"{one:.5g}" for one in values[0]],
            )
        else:
            for name, column in zip(self._names, values.T, strict=True):
                panel.plot(column, "o-" if len(values) <= _MOST_DOTS else "-", label=name)
            panel.set_xlabel("row")
            panel.legend()

"""A sparse matrix's pattern, the convergence of an iteration, and eigenvalues."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.ticker import MaxNLocator

from voxwave.core.csr import Csr
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, format_shape
from voxwave.preview.view import View

_BINS = 200
_BATCH_ENTRIES = 2**20


class PatternView(View):
    def __init__(self, matrix: Csr) -> None:
        self._shape = matrix.shape
        count = len(matrix.values)
        rows, columns = (max(min(length, _BINS), 1) for length in matrix.shape)
        counts = np.zeros(rows * columns, np.int64)
        starts = matrix.offsets[-(-np.arange(rows) * matrix.shape[0] // rows)]
        for first in range(0, count, _BATCH_ENTRIES):
            part = matrix.columns[first : first + _BATCH_ENTRIES]
            row = np.searchsorted(starts, np.arange(first, first + len(part)), "right") - 1
            column = part.astype(np.int64) * columns // matrix.shape[1]
            counts += np.bincount(row * columns + column, minlength=len(counts))
        self._counts = counts.reshape(rows, columns)
        self.aspect = float(np.clip(max(matrix.shape[0], 1) / max(matrix.shape[1], 1), 0.25, 1.5))
        self.caption = f"the pattern of a {format_shape(matrix.shape)} matrix, {count} entries"

    def draw(self, panels: Sequence[Axes]) -> None:
        (panel,) = panels
        rows, columns = self._shape
        most = self._counts.max()
        # The light end of the map would hide a single entry.
        colours = ListedColormap(colormaps["Blues"](np.linspace(0.5 if most > 1 else 1, 1, 64)))
        image = panel.imshow(
            np.ma.masked_equal(self._counts, 0),
            cmap=colours,
            norm=LogNorm(1, max(most, 2)),
            extent=(-0.5, max(columns, 1) - 0.5, max(rows, 1) - 0.5, -0.5),
            interpolation="nearest",
            aspect="auto",
        )
        panel.set(xlabel="column", ylabel="row", box_aspect=self.aspect)
        for axis in panel.xaxis, panel.yaxis:
            axis.set_major_locator(MaxNLocator(6, integer=True))
        if most > 1:
            place = panel.inset_axes((1.025, 0, 0.03, 1))
            panel.figure.colorbar(image, cax=place, label="entries in a pixel")


class ProductView(View):
    """A view of a result, above any residuals that led to it."""

    def __init__(self, vector: View) -> None:
        self._vector = vector
        self.digests = vector.digests
        self.panels = vector.panels
        self.aspect = vector.aspect
        self.has_margins = True
        self.caption = vector.caption

    def take_reports(self, fields: Mapping[str, Any]) -> None:
        residuals = fields.get("residuals", ())
        # Factors leave just one, which the title gives.
        self._residuals = np.array(residuals if len(residuals) > 1 else ())
        if self._residuals.size:
            self.panels = self._vector.panels + 1

    def draw(self, panels: Sequence[Axes]) -> None:
        if not self._residuals.size:
            self._vector.draw(panels)
            return
        self._vector.draw(panels[:-1])
        residuals = self._residuals
        panel = panels[-1]
        if self.aspect:
            panel.set(box_aspect=0.5, anchor="N")
        panel.plot(
            np.arange(1, len(residuals) + 1), residuals, ".-" if len(residuals) < 60 else "-"
        )
        scale = "log" if (np.isfinite(residuals) & (residuals > 0)).any() else "linear"
        panel.set(xlabel="iteration", ylabel="relative residual", yscale=scale)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.grid(color="0.9")


class EigenvaluesView(View):
    """The values in the order of their table, above their residuals."""

    panels = 2
    title = ""

    def write(self, box: Box, data: HostArray) -> None:
        self._rows = np.array(data)

    def draw(self, panels: Sequence[Axes]) -> None:
        for panel, column, name in zip(panels, self._rows.T, ("value", "residual"), strict=True):
            panel.plot(np.arange(1, len(column) + 1), column, "o", markersize=4)
            panel.set(ylabel=name)
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
            panel.grid(color="0.9")
        panels[1].set(xlabel="row of the table", yscale="log" if column.all() else "linear")

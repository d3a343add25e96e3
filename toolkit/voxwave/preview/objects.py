"""Objects as coloured, numbered outlines over their image, and histograms of their measures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from voxwave.core.description import Description
from voxwave.core.inputs import HostArray
from voxwave.core.measurements import Measurements
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Box
from voxwave.core.units import counted
from voxwave.ops.convert.colors import label_colors
from voxwave.preview.images import ImageView, Overlay, Plane, channel_table
from voxwave.preview.view import View, as_text, unit_symbol

# Outlines are traced on a grid with so many cells along the image's longest side.
_CELLS = 640
# More numbers than these would hide the image.
_MOST_NUMBERS = 150
# An object of fewer cells would vanish under its number, which then stands beside it.
_FEWEST_CELLS = 900
# Outlines are mixed with so much white, or blue ones would be lost on black.
_WHITE = 0.15
# A channel's colour is dimmed to this in a histogram, or a grey one's would be lost on white.
_ON_WHITE = 0.75
_POWERS = {2: "²", 3: "³"}
_MOST_HISTOGRAMS = 3
_MOST_CHANNELS = 4
_HISTOGRAM_INCHES = 1.6
_POSITIONS = ("centroid", "bbox", "argm")


class OutlinesView(Overlay):
    """Its digests are those of the labels. The image's are filled by whoever owns it."""

    def __init__(self, image: ImageView, labels: ImageView) -> None:
        super().__init__(image)
        self._labels = labels
        self.digests = labels.digests
        self.caption = image.caption

    def draw(self, panels: Sequence[Axes]) -> None:
        image = self._image
        image.draw(panels, is_backdrop=image is not self._labels)
        for number, panel in enumerate(panels):
            sections = self._labels.sections(min(number, self._labels.panels - 1))
            for plane, section in zip(image.planes, sections, strict=True):
                labels = self._on_grid(image.as_drawn(np.nan_to_num(section), plane), plane)
                found = np.unique(labels[labels != 0])
                is_crowded = len(found) > _MOST_NUMBERS
                if image is not self._labels:
                    edges = _edges(labels, 1 if is_crowded else 3)
                    pixels = np.dstack([_WHITE + (1 - _WHITE) * label_colors(labels), edges])
                    panel.imshow(pixels, extent=image.extent(plane))
                if len(found) and not is_crowded:
                    _number(panel, labels, found, image.extent(plane))

    def _on_grid(self, section: HostArray, plane: Plane) -> HostArray:
        """Resample to square cells, so that outlines are equally thin at any size and spacing."""
        sizes = self._image.sizes
        for side, axis in enumerate((plane.down, plane.across)):
            length = section.shape[side]
            cells = max(round(_CELLS * sizes[axis] / max(sizes.values())), length)
            section = section.take((2 * np.arange(cells) + 1) * length // (2 * cells), side)
        return section


def _edges(labels: HostArray, width: int) -> Any:
    """Mark the outermost cells of each object, so that two that touch both keep their colour."""
    padded = np.pad(labels, width)
    windows = np.lib.stride_tricks.sliding_window_view(padded, labels.shape)
    neighbours = windows[0, width], windows[-1, width], windows[width, 0], windows[width, -1]
    return (labels != 0) & np.any([one != labels for one in neighbours], axis=0)


def _number(panel: Axes, labels: HostArray, found: HostArray, extent: Sequence[float]) -> None:
    left, right, bottom, top = extent
    rows, columns = np.nonzero(labels)
    owners = labels[rows, columns]
    for label in found:
        is_own = owners == label
        down, across = rows[is_own], columns[is_own]
        is_small = len(down) < _FEWEST_CELLS
        # The middle of a bent object lies outside it, so the nearest of its own cells is taken.
        middle = np.hypot(down - down.mean(), across - across.mean()).argmin()
        column = across[down == down[middle]].max() + 2 if is_small else across[middle] + 0.5
        panel.text(
            left + (right - left) * column / labels.shape[1],
            top + (bottom - top) * (down[middle] + 0.5) / labels.shape[0],
            f"{label:.0f}",
            color="white",
            fontsize=7 if is_small else 8,
            fontweight="bold",
            ha="left" if is_small else "center",
            va="center",
            clip_on=True,
            path_effects=[patheffects.withStroke(linewidth=1.6, foreground="black")],
        )


class MeasuresView(View):
    """A histogram for each of the first measures in a table of objects."""

    has_margins = True

    def __init__(self, table: Description, measured_image: Metadata) -> None:
        self._names = table.metadata.channel_names
        self._image = measured_image
        self._table = table
        measured = self._names[self._names.index("label") + 1 :]
        shown = [name for name in measured if not name.startswith(_POSITIONS)] or measured
        self._shown = shown[:_MOST_HISTOGRAMS]
        self.panels = len(self._shown)
        self.least_height = _HISTOGRAM_INCHES * max(self.panels, 2)
        self.write((), np.empty((0, len(self._names))))

    def write(self, box: Box, data: HostArray) -> None:
        self._columns = dict(zip(self._names, data.T, strict=True))
        self.title = (
            f"result: {counted(len(data), 'row')}" if len(data) else "no objects were found"
        )

    def draw(self, panels: Sequence[Axes]) -> None:
        channels = self._columns.get("c", np.zeros_like(self._columns["label"]))
        present = np.unique(channels[channels < _MOST_CHANNELS]).astype(int)
        for panel, name in zip(panels, self._shown, strict=True):
            values = self._columns[name].astype(float)
            is_finite = abs(values) < 1e300
            edges = _bin_edges(values[is_finite])
            by_channel = [values[is_finite & (channels == channel)] for channel in present]
            # Where all channels share the labels, they share the shapes too.
            if all(np.array_equal(own, by_channel[0]) for own in by_channel[1:]):
                for own in by_channel[:1]:
                    panel.stairs(np.histogram(own, edges)[0], edges, fill=True, alpha=0.7)
            else:
                for channel, own in zip(present, by_channel, strict=True):
                    style = self._channel_style(channel, present[-1] + 1)
                    panel.stairs(np.histogram(own, edges)[0], edges, fill=True, alpha=0.7, **style)
                panel.legend()
            panel.set(xlabel=self._with_unit(name), ylabel="objects")
            panel.yaxis.set_major_locator(MaxNLocator(4, integer=True))

    def _channel_style(self, index: int, count: int) -> dict[str, Any]:
        names = self._image.channel_names
        return {
            "label": as_text(names[index]) if index < len(names) else f"c = {index}",
            "color": _ON_WHITE * channel_table(self._image, index, count)[-1] / 255,
        }

    def _with_unit(self, name: str) -> str:
        if name == "orientation":
            return f"{name} (radians)"
        columns = self._table.metadata.table
        if not isinstance(columns, Measurements) or name not in dict(columns.powers):
            return name
        unit = columns.size_unit.unit if columns.size_unit else ""
        power = dict(columns.powers)[name] if unit else 1
        return f"{name} ({unit_symbol(unit)}{_POWERS.get(power, '')})"


def _bin_edges(values: HostArray) -> Any:
    low, high = (values.min(), values.max()) if values.size else (0.0, 1.0)
    # Values that are all alike get a narrow bar, and not one as wide as the panel.
    if high - low <= 1e-9 * abs(high):
        margin = max(abs(high) / 10, 0.5)
        return np.linspace(low - margin, high + margin, 12)
    return np.linspace(low, high, int(np.clip(2 * np.sqrt(values.size), 8, 50)) + 1)

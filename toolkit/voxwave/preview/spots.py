"""Spots, circled on the projections of their image."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.patches import Rectangle

from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box
from voxwave.ops.spots.bound import BoundSpots
from voxwave.preview.images import ImageView, Overlay

_MOST_CIRCLES = 5000
# A circle of this many σ lies just outside what is seen of a spot.
_RADIUS = 1.9


class SpotsView(Overlay):
    def __init__(self, image: ImageView, step: BoundSpots) -> None:
        super().__init__(image)
        self._scales = step.scales
        self._names = step.output.metadata.channel_names
        self.write((), np.empty(step.output.shape))

    def write(self, box: Box, data: HostArray) -> None:
        self._columns = dict(zip(self._names, data.T, strict=True))
        self._shown = [self._rows_at(place) for place in self._image.places]
        count = sum(map(len, self._shown))
        self.caption = f"circled here: {count}" if count < len(data) else ""

    def draw(self, panels: Sequence[Axes]) -> None:
        image = self._image
        scales = self._scales
        names = self._scales.source.column_names
        image.draw(panels)
        for panel, rows in zip(panels, self._shown, strict=True):
            sigmas = scales.sigmas[np.searchsorted(scales.sizes, self._columns["sigma"][rows])]
            radii = dict(zip(scales.searched, (_RADIUS * sigmas).T, strict=True))
            least = max(image.sizes.values()) / 150  # or a large image would hide them

            for plane in image.planes:
                centres = []
                widths = []
                for axis, start in (plane.across, plane.left), (plane.down, plane.top):
                    step = image.steps[axis]
                    centres.append(start + image.drawn_at(axis, self._columns[names[axis]][rows]))
                    widths.append(2 * np.maximum(radii.get(axis, np.ones(len(rows))) * step, least))
                circles = EllipseCollection(
                    widths[0],
                    widths[1],
                    0,
                    units="xy",
                    offsets=np.column_stack(centres),
                    offset_transform=panel.transData,
                    facecolors="none",
                    edgecolors="#ff2bd6" if image.is_coloured else "#ffd21f",
                    linewidths=0.9 if len(rows) < 100 else 0.6,
                )
                panel.add_collection(circles, autolim=False)
                size = image.sizes[plane.across], image.sizes[plane.down]
                circles.set_clip_path(
                    Rectangle((plane.left, plane.top), *size, transform=panel.transData)
                )

    def _rows_at(self, place: dict[int, int]) -> np.ndarray:
        """Return the rows of the strongest spots in one panel's image."""
        names = self._scales.source.column_names
        response = self._columns["response"]
        is_here = np.ones(len(response), bool)
        for axis, index in place.items():
            is_here &= np.rint(self._columns[names[axis]]) == index
        rows = np.flatnonzero(is_here)
        return rows[np.argsort(-response[rows])[:_MOST_CIRCLES]]

"""``--scale-bar``: a white bar with its length above it, in the lower right corner."""

from typing import NamedTuple

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, index_of, intersect, size_of
from voxwave.core.units import Quantity

#: In pixels. Lower letters cannot be read.
_LEAST_TEXT = 9
_MOST_TEXT = 200


class Stamp(NamedTuple):
    """White ink with a dark edge, which keeps it visible on a bright image."""

    box: Box
    #: How much of each pixel they cover, from 0 to 255.
    ink: HostArray
    edge: HostArray

    def draw(self, pixels: HostArray, region: Box) -> None:
        common = intersect(self.box, region)
        if not size_of(common):
            return
        part = pixels[index_of(common, region)]
        ink = self.ink[index_of(common, self.box)][..., None] / 255
        edge = self.edge[index_of(common, self.box)][..., None] / 255
        part[...] = np.rint(part * (1 - edge) * (1 - ink) + 255 * ink)


def scale_bar(plane: Description, length: Quantity) -> Stamp:
    import cv2

    height, width = plane.shape[:2]
    step = plane.step_in(length, 1)
    pixels = round(min(length.value / step, 2 * width))
    if not 1 <= pixels <= width:
        least = Quantity(step, length.unit)
        most = Quantity(step * width, length.unit)
        raise ParameterError(
            f"a scale bar of {length} does not fit; give a length from {least}, which is one "
            f"pixel, to {most}, the image's width"
        )
    size = min(height, width)
    thickness = max(round(size / 80), min(2, height))
    margin = min(max(round(size / 30), 2), (width - pixels) // 2, (height - thickness) // 2)
    text = _lettering(length, min(max(round(size / 24), _LEAST_TEXT), _MOST_TEXT))
    if text.shape[1] + 2 * margin > width or 2 * (len(text) + thickness + margin) > height:
        text = text[:0, :0]  # It would hide too much of so small an image.
    # The stamp reaches from the corner to one pixel beyond the ink, for the edge.
    across = max(pixels, text.shape[1])
    ink = np.zeros((len(text) + thickness + margin + 1, across + margin + 1), np.uint8)
    left = 1 + (across - text.shape[1]) // 2
    ink[1 : 1 + len(text), left : left + text.shape[1]] = text
    left = 1 + (across - pixels) // 2
    ink[1 + len(text) : 1 + len(text) + thickness, left : left + pixels] = 255
    box = range(height - len(ink), height), range(width - ink.shape[1], width)
    return Stamp(box, ink, cv2.dilate(ink, np.ones((3, 3), np.uint8)))


def _lettering(length: Quantity, height: int) -> HostArray:
    """Return the words for a length, with digits of this height and room below for tails."""
    import cv2

    font = cv2.FONT_HERSHEY_SIMPLEX
    stroke = max(round(height / 10), 1)
    scale = height / cv2.getTextSize("0", font, 1, 1)[0][1]
    words = f"{length.value:g} {length.unit or 'px'}"
    canvas: HostArray = np.zeros((3 * height, (len(words) + 2) * 2 * height), np.uint8)
    base = 2 * height
    cv2.putText(canvas, words, (height, base), font, scale, 255, stroke, cv2.LINE_AA)
    if length.unit in ("um", "us"):
        # OpenCV 4 has no µ, so the left stem of the u is drawn on downwards.
        number = cv2.getTextSize(f"{length.value:g}", font, scale, stroke)[0][0]
        stems = canvas[base - height // 3, height + number :].copy()
        first = int(np.argmax(stems > 0))
        stem = stems[first : first + int(np.argmin(stems[first:] > 0))]
        left = height + number + first
        tail = canvas[base - height // 3 : base + height // 3, left : left + len(stem)]
        np.maximum(tail, stem, out=tail)
    rows = np.flatnonzero(canvas.any(axis=1))
    columns = np.flatnonzero(canvas.any(axis=0))
    return canvas[rows[0] : base + height // 2 + 1, columns[0] : columns[-1] + 1]

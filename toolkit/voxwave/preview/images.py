"""Images and volumes in true proportions: xy, with xz below it and zy beside it."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, Normalize

from voxwave.core.description import Description
from voxwave.core.metadata import Kind, Metadata
from voxwave.core.units import Quantity
from voxwave.ops.convert.colors import channel_tables, label_colors
from voxwave.preview.digest import Digest, window_of
from voxwave.preview.positions import has_positions, is_mirrored, place_of, ticks, value_label
from voxwave.preview.view import View, as_text, unit_symbol

_BINS = 640
_MOST_CHANNELS = 4
# These are shares of the longest side: the gap between views, and the least lengths at which z,
# and y or x, are drawn.
_GAP = 0.025
_SHALLOWEST = 0.02
_NARROWEST = 0.125
_CAPTION_WIDTH = 72
_MISSING = "#e6a23c"
_BACKING = {"facecolor": "black", "alpha": 0.55, "linewidth": 0, "pad": 1.5}
# Under outlines, white is dimmed to this, and the inside of a mask to half of it.
_BACKDROP = 0.65
_LADDER = ("nm", "um", "mm", "m", "km")


def colour_axis(description: Description) -> int | None:
    names = description.names
    last = len(description.shape) - 1
    if "s" in names:  # the bands of a grey image are no colours
        is_grey = description.metadata.photometric in (0, 1)
        return None if is_grey or description.shape[names.index("s")] < 3 else names.index("s")
    return last if last >= 2 and description.may_end_in_colours else None


def spatial_axes(description: Description) -> list[int]:
    """Return the axes that a picture would have, in the order z, y, x."""
    names = description.names
    shape = description.shape
    colour = colour_axis(description)
    axes = (names.index(name) for name in "zyx" if name in names)
    return [axis for axis in axes if shape[axis] > 1 and axis != colour]


class Plane(NamedTuple):
    """One of the three views."""

    down: int
    across: int
    top: float
    left: float


class ImageView(View):
    """Sections through the middle of an image, or its projections by "max" or "min".

    Of a volume that ``is_flat``, it shows only the projection along z.
    """

    def __init__(
        self,
        description: Description,
        is_signed: bool = False,
        projection: str | None = None,
        is_flat: bool = False,
    ) -> None:
        self.description = description
        self.is_signed = is_signed
        self._projection = projection
        shape = description.shape
        names = description.names
        self.axes = spatial_axes(description)
        self._colour = colour_axis(description)
        others = [a for a in range(len(shape)) if a not in self.axes and a != self._colour]
        self._is_flat = is_flat and len(self.axes) == 3
        if is_flat:
            self.axes = self.axes[-2:]
        self.is_coloured = self._colour is not None and not is_signed
        self._channel = next((a for a in others if names[a] in "cs" and shape[a] > 1), None)
        if is_signed and self._colour is not None:  # a colour cannot show a sign
            self._channel = self._colour
            self._colour = None
        self.panels = 1 if self._channel is None else min(shape[self._channel], _MOST_CHANNELS)
        #: For each panel, its index on each axis that it does not show.
        self.places = [dict.fromkeys(others, 0) for _ in range(self.panels)]
        if self._channel is not None:
            for panel, place in enumerate(self.places):
                place[self._channel] = panel
        self.has_labels = description.metadata.kind is Kind.LABELS and self._colour is None
        y, x = self.axes[-2:]
        self._mirrored = {a for a in (y, x) if is_mirrored(description.dimensions[a], a == y)}
        self._has_ticks = any(has_positions(description.dimensions[a]) for a in (y, x))
        self.has_margins = self._has_ticks or bool(value_label(description))
        self._measure()
        self._digests = [[self._digest(plane, at) for plane in self.planes] for at in self.places]
        self.digests = [digest for row in self._digests for digest in row]
        #: Another view whose contrast this one shares.
        self.like: ImageView | None = None
        self.caption = self._caption(others)

    def _caption(self, others: Sequence[int]) -> str:
        description = self.description
        shape = description.shape
        names = description.names
        projection = self._projection
        said = [place_of(description, a, 0) for a in others if shape[a] > 1 and a != self._channel]
        if self._channel is not None and shape[self._channel] > self.panels:
            said.append(f"{self.panels} of {shape[self._channel]} channels")
        said += [f"{names[a]} stretched {n:.3g}×" for a, n in self._stretch.items() if n > 1.05]
        if len(self.axes) == 3:
            middle = ", ".join(place_of(description, a, shape[a] // 2) for a in self.axes)
            said.append(f"{projection}imum projections" if projection else f"sections at {middle}")
        if self._is_flat:
            said.append(f"{projection}imum projection")
        if description.dtype.kind == "c":
            said.append("magnitude")
        if self.has_labels:
            said.append("labels")
        return "\n".join(textwrap.wrap("; ".join(dict.fromkeys(said)), _CAPTION_WIDTH))

    def draw(self, panels: Sequence[Axes], is_backdrop: bool = False) -> None:
        """A backdrop is dim and grey, so that colours on it stand out."""
        for number, panel in enumerate(panels):
            low, high = (self.like or self).limits(number)
            if is_backdrop:
                high = _without_specks(self.sections(number), low, high)
            scale = ScalarMappable(Normalize(low, high), self._colour_map(number, is_backdrop))
            for plane, section in zip(self.planes, self.sections(number), strict=True):
                pixels = self._pixels(self.as_drawn(section, plane), scale, is_backdrop)
                panel.imshow(
                    pixels,
                    extent=self.extent(plane),
                    interpolation="nearest" if self.has_labels else "antialiased",
                )
                if len(self.planes) > 1:
                    names = self.description.names
                    self._label(panel, plane, names[plane.across] + names[plane.down])
            panel.set(xlim=(0, self._width), ylim=(self._height, 0), anchor="N")
            if self._has_ticks:
                self._ticks(panel, is_last=number == len(panels) - 1)
            else:
                panel.set_axis_off()
                self._scale_bar(panel)
            if self._channel is not None:
                label = self._channel_name(number)
                panel.text(
                    -0.2 if self._has_ticks else -0.015,
                    0.5,
                    label,
                    rotation=90,
                    ha="right",
                    va="center",
                    transform=panel.transAxes,
                )
            if self._colour is None and not self.has_labels and not is_backdrop:
                bar = panel.inset_axes((1.025, 0, 0.03 * max(self.aspect or 1, 1), 1))
                panel.figure.colorbar(scale, cax=bar, label=value_label(self.description))

    def _pixels(self, values: Any, scale: ScalarMappable, is_backdrop: bool) -> Any:
        if is_backdrop and (self.has_labels or self._is_mask(values)):
            is_inside = np.atleast_3d(np.nan_to_num(values) != 0).any(axis=2, keepdims=True)
            return is_inside * np.full(3, _BACKDROP / 2)
        if self.has_labels:
            return label_colors(values)
        if self._colour is None:
            pixels = scale.to_rgba(np.ma.masked_invalid(values))
        else:
            low, high = scale.get_clim()
            pixels = np.nan_to_num(np.clip((values - low) / (high - low), 0, 1))
        return pixels[..., :3] * _BACKDROP if is_backdrop else pixels

    def _is_mask(self, values: Any) -> bool:
        """Fiji's masks, of 0 and 255, do not say what they are."""
        return self.description.metadata.kind is Kind.MASK or bool(np.isin(values, (0, 255)).all())

    def sections(self, panel: int) -> list[Any]:
        """Return a panel's values on each plane."""
        return [digest.result() for digest in self._digests[panel]]

    def as_drawn(self, section: Any, plane: Plane) -> Any:
        """Flip the axes that run against the picture's."""
        sides = enumerate((plane.down, plane.across))
        return np.flip(section, tuple(n for n, axis in sides if axis in self._mirrored))

    def extent(self, plane: Plane) -> tuple[float, float, float, float]:
        right = plane.left + self.sizes[plane.across]
        return plane.left, right, plane.top + self.sizes[plane.down], plane.top

    @property
    def lengths(self) -> list[int]:
        return [self.description.shape[axis] for axis in self.axes]

    def drawn_at(self, axis: int, indices: Any) -> Any:
        """Return how far from a plane's edge the middles of these samples are drawn."""
        offsets = (np.asarray(indices) + 0.5) * self.steps[axis]
        return self.sizes[axis] - offsets if axis in self._mirrored else offsets

    def limits(self, panel: int) -> tuple[float, float]:
        if self.description.dtype.kind == "b":
            return 0.0, 1.0
        return contrast(self.sections(panel), self.is_signed)

    def _colour_map(self, panel: int, is_grey: bool) -> Colormap:
        if self.is_signed:
            return colormaps["RdBu_r"].with_extremes(bad="0.5")
        metadata = self.description.metadata
        is_inverted = metadata.photometric == 0
        has_channels = self._channel is not None and self.description.names[self._channel] == "c"
        has_colours = has_channels or (self.panels == 1 and len(metadata.channel_luts) == 1)
        if has_colours and not is_grey and not is_inverted:
            table = channel_table(metadata, panel, self.panels)
            return ListedColormap(table / 255).with_extremes(bad=_MISSING)
        return colormaps["gray_r" if is_inverted else "gray"].with_extremes(bad=_MISSING)

    def _measure(self) -> None:
        """Work out the size and the place of each plane, in the unit of x."""
        shape = self.description.shape
        spacing = self.description.spacing
        *deep, y, x = self.axes
        own = spacing[x]
        self._unit = own.unit if own else ""
        self.steps = {axis: _step_like(spacing[axis], own) for axis in self.axes}
        longest = max(shape[axis] * step for axis, step in self.steps.items())
        true = dict(self.steps)
        for axis in self.axes:
            least = _SHALLOWEST if axis in deep else _NARROWEST
            self.steps[axis] = max(true[axis], least * longest / shape[axis])
        self._stretch = {axis: self.steps[axis] / true[axis] for axis in self.axes}
        self.sizes = {axis: shape[axis] * step for axis, step in self.steps.items()}
        self.planes = [Plane(y, x, 0, 0)]
        self._height = self.sizes[y]
        self._width = self.sizes[x]
        for z in deep:
            top = self._height + _GAP * longest
            left = self._width + _GAP * longest
            self.planes += [Plane(z, x, top, 0), Plane(y, z, 0, left)]
            self._height = top + self.sizes[z]
            self._width = left + self.sizes[z]
        self.aspect = self._height / self._width

    def _digest(self, plane: Plane, place: dict[int, int]) -> Digest:
        shape = self.description.shape
        bins = {plane.down: _BINS, plane.across: _BINS}
        fixed: dict[int, int | range] = dict(place)
        if not self._projection:
            fixed |= {axis: shape[axis] // 2 for axis in self.axes if axis not in bins}
        if self._colour is not None:
            fixed[self._colour] = range(3)
            bins[self._colour] = 3
        # The mean of two labels would be a third.
        reduction = self._projection or ("max" if self.has_labels else "mean")
        return Digest(window_of(shape, fixed), bins, reduction)

    def _ticks(self, panel: Axes, is_last: bool) -> None:
        for axis, side in zip(self.axes[-2:], (panel.yaxis, panel.xaxis), strict=True):
            indices, texts, label = ticks(self.description, axis)
            side.set_ticks(self.drawn_at(axis, indices), texts, fontsize=8)
            side.set_label_text(label)
        panel.xaxis.set_visible(is_last)
        panel.set_frame_on(len(self.planes) == 1)

    def _channel_name(self, number: int) -> str:
        assert self._channel is not None
        letter = self.description.names[self._channel]
        names = self.description.metadata.channel_names
        if letter == "c" and number < len(names):
            return as_text(names[number])
        return f"{letter} = {number}"

    def _label(self, panel: Axes, plane: Plane, text: str) -> None:
        panel.annotate(
            text,
            (plane.left, plane.top),
            (3, -3),
            textcoords="offset points",
            va="top",
            color="white",
            fontsize=8,
            bbox=_BACKING,
        )

    def _scale_bar(self, panel: Axes) -> None:
        height = self.sizes[self.axes[-2]]
        width = self.sizes[self.axes[-1]]
        stretch = self._stretch[self.axes[-1]]
        power = 10.0 ** math.floor(math.log10(width / stretch / 3.5))
        length = max(n * power for n in (1, 2, 5) if n * power <= width / stretch / 3.4)
        margin = 0.04 * min(width, height)
        right = width - margin
        level = height - margin
        outline = [patheffects.withStroke(linewidth=5, foreground="black")]
        panel.plot(
            [right - length * stretch, right],
            [level] * 2,
            "w",
            linewidth=3,
            path_effects=outline,
            solid_capstyle="butt",
        )
        panel.annotate(
            _spelled(Quantity(length, self._unit)),
            (right, level),
            (-1, 6),
            textcoords="offset points",
            ha="right",
            color="white",
            bbox=_BACKING,
        )


class Overlay(View):
    """Marks on an image, whose layout it shares."""

    def __init__(self, image: ImageView) -> None:
        self._image = image
        self.panels = image.panels
        self.aspect = image.aspect
        self.has_margins = image.has_margins


def channel_table(metadata: Metadata, index: int, count: int) -> Any:
    """Return the colours of one of the first few channels."""
    shown = replace(metadata.of_channels(range(count)), photometric=None)
    return channel_tables(shown, count)[index]


def _step_like(step: Quantity | None, of_x: Quantity | None) -> float:
    """Return a spacing in the unit of x. One that has no such unit is drawn as that of x."""
    if of_x is None:
        return 1.0
    return step.to(of_x.unit) if step and step.measures == of_x.measures else of_x.value


def _spelled(length: Quantity) -> str:
    if length.unit in (*_LADDER, "cm"):
        unit = next((unit for unit in _LADDER if length.to(unit) < 1000), _LADDER[-1])
        length = Quantity(length.to(unit), unit)
    return f"{length.value:g} {unit_symbol(length.unit)}"


def _without_specks(images: Iterable[Any], low: float, high: float) -> float:
    """Return a lower upper limit, so that hot pixels do not leave a backdrop's objects dark."""
    values = np.concatenate([image[np.isfinite(image)] for image in images])
    usual = float(np.percentile(values.astype(float), 99.5)) if values.size else high
    # Where the objects themselves are specks, that would show only the noise.
    return usual if (high - low) / 4 < usual - low < high - low else high


def contrast(images: Iterable[Any], is_signed: bool = False) -> tuple[float, float]:
    """Return limits that a few extreme values do not set. For signed data they lie around 0."""
    values = np.concatenate([image[np.isfinite(image)] for image in images]).clip(-1e300, 1e300)
    if not values.size:
        return 0.0, 1.0
    if is_signed:
        reach = float(np.percentile(np.abs(values), 99.8) or np.abs(values).max() or 1)
        return -reach, reach
    for share in 0.1, 0:
        low, high = map(float, np.percentile(values, [share, 100 - share / 10]))
        if high > low:
            return low, high
    return low - max(abs(low), 1) / 2, low + max(abs(low), 1) / 2

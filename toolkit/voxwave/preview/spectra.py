"""The result of a forward transform, on frequency axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from voxwave.core.inputs import HostArray
from voxwave.core.units import Quantity
from voxwave.ops.fft.bound import BoundFft
from voxwave.ops.fft.frequencies import signed_rate
from voxwave.ops.shared.fourier.transform import AxisTransform
from voxwave.preview.digest import Digest, magnitude_if_complex, window_of
from voxwave.preview.images import contrast
from voxwave.preview.positions import Abscissa, is_mirrored, own_abscissa, place_of
from voxwave.preview.series import SeriesView
from voxwave.preview.view import Note, View, as_text, frequency_symbol

_BINS = 640
_RANGE_DECIBELS = 100


def spectrum_view(step: BoundFft, is_series: bool) -> View:
    axes = step.transform.axes
    shape = step.output.shape
    long_axes = sum(length > 1 for length in shape) - step.gives_pairs
    if not step.transform.framing and (is_series or long_axes < 2):
        one = max(axes, key=lambda one: one.length)
        pairs = len(shape) - 1 if step.gives_pairs else None
        view = SeriesView(
            step.output, one.axis, _frequencies(step, one), _magnitudes_for(step), pairs
        )
        view.is_logarithmic = step.transform.spectrum in ("complex", "magnitude", "power")
        view.label = {"complex": "magnitude", "db": "dB", "phase": "phase (rad)"}.get(
            step.transform.spectrum,
            step.calibration.name if step.calibration else step.transform.spectrum,
        )
        view.caption = view.caption.removesuffix("magnitude").rstrip("; ")
        return view
    return SpectrumImage(step)


def _magnitudes_for(step: BoundFft) -> Any:
    def of_pairs(data: HostArray) -> HostArray:
        return np.broadcast_to(np.hypot(data[..., :1], data[..., -1:], dtype="f8"), data.shape)

    return of_pairs if step.gives_pairs else magnitude_if_complex


def _frequencies(step: BoundFft, one: AxisTransform) -> Abscissa:
    source = step.signal or step.source
    asked = step.frequency_unit if source.distance(one.axis) else None
    samples, unit = signed_rate(source, step.transform, one.axis, asked)
    rate = float(samples)
    listed = source.coordinate(one.axis)
    if listed and listed.values.dtype.kind == "M" and abs(rate) < 0.01 and not asked:
        unit = "d" if abs(rate) > 1e-5 else "yr"
        rate *= Quantity(1, unit).to("s")
    unit = {"d": "day", "yr": "year"}.get(unit, unit)
    if not unit:
        unit = f"unit of {as_text(listed.name) or 'x'}" if listed else "sample"

    def at(index: Any) -> Any:
        if not one.is_real:
            half = one.length // 2
            index = index - half if step.transform.shifts else (index + half) % one.length - half
        return index * rate / one.length

    along = as_text(source.dimensions[one.axis].name) or source.names[one.axis]
    name = "" if len(step.transform.axes) == 1 else f" along {along}"
    return Abscissa(f"frequency{name} ({frequency_symbol(unit)})", at)


class SpectrumImage(View):
    """A spectrogram, or two axes of a spectrum at frequency 0 on its others."""

    aspect: float | None = 0.75

    def __init__(self, step: BoundFft) -> None:
        transform = step.transform
        output = step.output
        self._spectrum = transform.spectrum
        shape = output.shape[: len(output.shape) - step.gives_pairs]
        if transform.framing:
            (one,) = transform.axes
            frame, hop = transform.framing
            label, at = own_abscissa(step.signal or step.source, one.axis)
            middles = Abscissa(label, lambda index: at(index * hop + frame // 2))
            self._sides = {one.axis + 1: _frequencies(step, one), one.axis: middles}
            transformed = {}
            self.aspect = None
        else:
            transformed = {one.axis: one for one in transform.axes}
            ranked = sorted(
                range(len(shape)),
                key=lambda a: (shape[a] > 1, a in transformed, output.names[a] in "zyx", a),
            )
            self._sides = {
                axis: _frequencies(step, transformed[axis])
                if axis in transformed
                else own_abscissa(output, axis)
                for axis in sorted(ranked[-2:])
            }
        fixed = {axis: 0 for axis in range(len(shape)) if axis not in self._sides}
        said = []
        for axis in [axis for axis in fixed if shape[axis] > 1]:
            name = output.names[axis]
            middle = shape[axis] // 2
            if own := transformed.get(axis):
                fixed[axis] = middle if transform.shifts and not own.is_real else 0
                said.append(f"frequency 0 along {name}")
            else:
                fixed[axis] = middle if name in "zyx" else 0
                said.append(place_of(output, axis, fixed[axis]))
        self.caption = "; ".join(said)
        down = next(iter(self._sides))
        rows = output.dimensions[down]
        is_in_order = not is_mirrored(rows, runs_down=True) and rows.direction > 0
        self._runs_down = not transform.framing and down not in transformed and is_in_order
        reduction = "mean" if self._spectrum == "phase" else "max"
        bins = dict.fromkeys(self._sides, _BINS)
        self.digests = [
            Digest(window_of(output.shape, fixed), bins, reduction, _magnitudes_for(step))
        ]

    def draw(self, panels: Sequence[Axes]) -> None:
        (panel,) = panels
        (digest,) = self.digests
        y, x = (side.at(digest.middles(axis)) for axis, side in self._sides.items())
        values = digest.result()[np.ix_(np.argsort(y), np.argsort(x))]
        if min(values.shape) < 2 or np.isnan(values).all():
            Note("too few finite values to draw").draw(panels)
            return
        if self._spectrum == "phase":
            colours = "twilight"
            label = "phase (rad)"
            low = -math.pi
            high = math.pi
        else:
            if self._spectrum != "db":
                with np.errstate(all="ignore"):
                    values = (10 if self._spectrum == "power" else 20) * np.log10(values)
            low, high = contrast([values])
            finite = values[np.isfinite(values)]
            low = max(np.percentile(finite, 5) if finite.size else low, high - _RANGE_DECIBELS)
            colours = "magma"
            label = "dB"
            values = np.maximum(values, low)
        mesh = panel.pcolormesh(
            np.sort(x),
            np.sort(y),
            values,
            cmap=colours,
            vmin=min(low, high),
            vmax=high,
            shading="nearest",
        )
        down, across = self._sides.values()
        panel.set(xlabel=across.label, ylabel=down.label)
        panel.yaxis.set_inverted(self._runs_down)  # as in the input
        panel.figure.colorbar(mesh, cax=panel.inset_axes((1.01, 0, 0.02, 1)), label=label)

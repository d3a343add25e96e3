"""Signals along one axis. A long one is drawn as the area between its extremes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from voxwave.core.description import Description
from voxwave.core.inputs import HostArray
from voxwave.core.metadata import Kind
from voxwave.preview.digest import Digest, magnitude_if_complex, window_of
from voxwave.preview.positions import Abscissa, has_positions, own_abscissa, place_of, value_label
from voxwave.preview.view import View, as_text

_BINS = 1500
_UNEVEN_BINS = 50_000
_MOST_SERIES = 6
_MOST_DOTS = 120


def longest_axis(description: Description) -> int:
    return 0 if description.metadata.table else int(np.argmax(description.shape))


class SeriesView(View):
    def __init__(
        self,
        description: Description,
        axis: int | None = None,
        abscissa: Abscissa | None = None,
        value: Callable[[HostArray], HostArray] = magnitude_if_complex,
        whole_axis: int | None = None,
    ) -> None:
        """``value`` is given all of ``whole_axis``, which is then not drawn."""
        shape = description.shape
        self.axis = longest_axis(description) if axis is None else axis
        self._abscissa = abscissa or own_abscissa(description, self.axis)
        others = [a for a in range(len(shape)) if a not in (self.axis, whole_axis)]
        among = next((a for a in reversed(others) if shape[a] > 1), None)
        count = 1 if among is None else min(shape[among], _MOST_SERIES)
        fixed: dict[int, int | range] = dict.fromkeys(others, 0)
        # A bin of uneven rows may span much of the plot, so such a table gets many more.
        coordinate = description.coordinate(self.axis)
        most = _UNEVEN_BINS if coordinate and not coordinate.is_even else _BINS
        bins = {self.axis: most}
        if among is not None:
            fixed[among] = range(count)
            bins = {among: count} | bins
        self.digests = [Digest(window_of(shape, fixed), bins, end, value) for end in ("min", "max")]
        self._is_exact = shape[self.axis] <= most
        self._is_mask = description.dtype.kind == "b"
        names = description.metadata.channel_names
        self._names = [as_text(names[n]) if n < len(names) else str(n) for n in range(count)]
        if among is not None and has_positions(description.dimensions[among]):
            self._names = [place_of(description, among, n) for n in range(count)]
        self.label = value_label(description)
        if count == 1 and names and not description.metadata.name:
            self.label = f"{self._names[0]} ({self.label})" if self.label else self._names[0]
        self._is_stepped = self._is_mask or description.metadata.kind is Kind.LABELS
        self.is_logarithmic = False
        #: A view on the same abscissa, which is drawn underneath.
        self.under: SeriesView | None = None
        #: Whether the samples of the view underneath are drawn as dots.
        self.has_dots = False
        total = math.prod(shape[other] for other in others)
        said = [f"{count} of {total} series"] if count < total else []
        if description.dtype.kind == "c":
            said.append("magnitude")
        self.caption = "; ".join(said)

    def draw(self, panels: Sequence[Axes]) -> None:
        (panel,) = panels
        if self.under:
            self.under.plot(panel, "dots" if self.has_dots else "faint")
        handles = self.plot(panel, "line")
        panel.set(xlabel=self._abscissa.label, ylabel=self.label)
        panel.margins(x=0.01)
        panel.grid(color="0.9")
        panel.set_axisbelow(True)
        highest = self.digests[1].result()
        if np.isnan(highest).all():
            panel.text(0.5, 0.5, "no finite values", ha="center", transform=panel.transAxes)
        if self.is_logarithmic and (highest > 0).any():
            low, peak = np.percentile(highest[highest > 0], [2, 100])
            panel.set(yscale="log", ylim=(max(low / 3, peak / 1e7), peak * 2))
        if self._is_mask:
            panel.set_yticks([0, 1], ["false", "true"])
        if len(handles) > 1:
            legend = panel.legend(
                handles, ["-"] * len(handles), loc="upper right", ncols=3, fontsize=8
            )
            for text, name in zip(legend.get_texts(), self._names, strict=True):
                text.set_text(name)  # given at once, a name such as _a would be left out

    def plot(self, panel: Axes, style: str) -> list[Any]:
        x = self._abscissa.at(self.digests[0].middles(self.axis))
        if x.dtype.kind != "M":
            x = x.astype(np.float64)
        order = np.argsort(x, kind="stable")
        handles: list[Any] = []
        lows, highs = (
            np.atleast_2d(one.result())[:, order].clip(-1e300, 1e300) for one in self.digests
        )
        x = x[order]
        alpha = {"faint": 0.3, "dots": 0.45, "line": 1 if len(lows) == 1 else 0.8}[style]
        for number, (low, high) in enumerate(zip(lows, highs, strict=True)):
            look: dict[str, Any] = {"color": f"C{number}", "alpha": alpha, "linewidth": 1.1}
            if len(lows) == 1 and style != "line":
                look |= {"color": "0.25"}
            if not self._is_exact:
                handles.append(panel.fill_between(x, low, high, **look))
            elif style == "dots":
                handles += panel.plot(
                    x, low, "o", markersize=5 if len(x) < _MOST_DOTS else 2.5, **look
                )
            else:
                steps = "steps-mid" if self._is_stepped else "default"
                handles += panel.plot(
                    x, low, ".-" if len(x) < _MOST_DOTS else "-", drawstyle=steps, **look
                )
        return handles

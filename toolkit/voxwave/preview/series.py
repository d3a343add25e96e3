"""Signals along one axis. A long one is drawn as the area between its extremes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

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
_CLOSE_UP = 1000
# A result that would fill less of the plot than this is drawn without its input.
_LEAST_SHARE = 0.2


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
        span: range | None = None,
        first: int = 0,
    ) -> None:
        """``value`` is given all of ``whole_axis``, which is then not drawn.

        With a ``span``, only those samples are drawn. The series before ``first`` are not.
        """
        self._description = description
        shape = description.shape
        self.axis = longest_axis(description) if axis is None else axis
        self.abscissa = abscissa or own_abscissa(description, self.axis)
        others = [a for a in range(len(shape)) if a not in (self.axis, whole_axis)]
        among = next((a for a in reversed(others) if shape[a] > 1), None)
        count = 1 if among is None else min(shape[among] - first, _MOST_SERIES)
        shown = range(first, first + count)
        fixed: dict[int, int | range] = dict.fromkeys(others, 0)
        fixed[self.axis] = span = span or range(shape[self.axis])
        # A bin of uneven rows may span much of the plot, so such a table gets many more.
        coordinate = description.coordinate(self.axis)
        most = _UNEVEN_BINS if coordinate and not coordinate.is_even else _BINS
        bins = {self.axis: most}
        if among is not None:
            fixed[among] = shown
            bins = {among: count} | bins
        self.digests = [Digest(window_of(shape, fixed), bins, end, value) for end in ("min", "max")]
        self._is_exact = len(span) <= most
        self._is_mask = description.dtype.kind == "b"
        names = description.metadata.channel_names
        self._names = [as_text(names[n]) if n < len(names) else str(n) for n in shown]
        if among is not None and has_positions(description.dimensions[among]):
            self._names = [place_of(description, among, n) for n in shown]
        self.label = value_label(description)
        if count == 1 and names and not description.metadata.name:
            self.label = f"{self._names[0]} ({self.label})" if self.label else self._names[0]
        self._is_stepped = self._is_mask or description.metadata.kind is Kind.LABELS
        self.is_logarithmic = False
        #: A view on the same abscissa, which is drawn underneath.
        self.under: SeriesView | None = None
        #: Whether the samples of the view underneath are drawn as dots.
        self.has_dots = False
        #: Whether the view underneath is left out where it would flatten this one.
        self.may_stand_alone = False
        self.close_up: SeriesView | None = None
        total = math.prod(shape[other] for other in others)
        said = [f"{count} of {total} series"] if count < total else []
        if description.dtype.kind == "c":
            said.append("magnitude")
        self.caption = "; ".join(said)

    def with_close_up(self) -> Self:
        """Add a panel with the middle of a signal that is too long to show its shape."""
        length = self._description.shape[self.axis]
        if length > 4 * _CLOSE_UP:
            self.close_up = self.around(length // 2)
            self.digests = [*self.digests, *self.close_up.digests]
            self.panels = 2
        return self

    def around(self, index: int) -> "SeriesView":
        length = self._description.shape[self.axis]
        start = min(max(index - _CLOSE_UP // 2, 0), length - _CLOSE_UP)
        span = range(start, start + _CLOSE_UP)
        return SeriesView(self._description, self.axis, self.abscissa, span=span)

    def draw(self, panels: Sequence[Axes]) -> None:
        under = self.shown_under()
        self._draw_on(panels[0], under)
        if close := self.close_up:
            span = close.digests[0].window[self.axis]
            ends = self.abscissa.at(np.array([span[0], span[-1]]))
            panels[0].axvspan(*ends, facecolor="#00000018", edgecolor="0.15", linewidth=0.8)
            # There is room for these only once.
            panels[0].set_xlabel("")
            panels[0].xaxis.get_offset_text().set_visible(False)
            close._draw_on(panels[1], under and under.close_up)
            if legend := panels[1].get_legend():
                legend.remove()

    def shown_under(self) -> "SeriesView | None":
        """Return the view that is drawn underneath, once both have their values."""
        under = self.under
        if not under or not self.may_stand_alone:
            return under
        own, other = (
            np.ravel([one.result() for one in view.digests[:2]]) for view in (self, under)
        )
        own, both = (one[np.isfinite(one)] for one in (own, np.append(own, other)))
        return under if own.size and np.ptp(own) >= _LEAST_SHARE * np.ptp(both) else None

    def _draw_on(self, panel: Axes, under: "SeriesView | None") -> None:
        if under:
            under.plot(panel, "dots" if self.has_dots else "faint")
        handles = self.plot(panel, "line")
        panel.set(xlabel=self.abscissa.label, ylabel=self.label)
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
        x = self.abscissa.at(self.digests[0].middles(self.axis))
        if x.dtype.kind != "M":
            x = x.astype(np.float64)
        order = np.argsort(x, kind="stable")
        handles: list[Any] = []
        lows, highs = (
            np.atleast_2d(one.result())[:, order].clip(-1e300, 1e300) for one in self.digests[:2]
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

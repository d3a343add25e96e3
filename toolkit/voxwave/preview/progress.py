"""An image, above a plot of what its step reported: a fit by round, or a shift by frame."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from voxwave.preview.view import View


class _AboveAPlot(View):
    def __init__(self, result: View) -> None:
        self._result = result
        self.digests = result.digests
        self.panels = result.panels + 1
        self.aspect = result.aspect
        self.caption = result.caption
        self.has_margins = True

    def take_reports(self, fields: Mapping[str, Any]) -> None:
        self._fields = fields

    def _plot(self, panels: Sequence[Axes]) -> Axes:
        self._result.draw(panels[:-1])
        panels[-1].xaxis.set_major_locator(MaxNLocator(6, integer=True))
        panels[-1].grid(color="0.9")
        return panels[-1]


class FitView(_AboveAPlot):
    def draw(self, panels: Sequence[Axes]) -> None:
        panel = self._plot(panels)
        fits = self._fields.get("fits", ())
        panel.plot(range(1, len(fits) + 1), fits, ".-" if len(fits) < 60 else "-")
        scale = "log" if fits and min(fits) > 0 else "linear"
        panel.set(xlabel="round", ylabel="divergence a sample", yscale=scale)


class ShiftsView(_AboveAPlot):
    def draw(self, panels: Sequence[Axes]) -> None:
        panel = self._plot(panels)
        flagged = self._fields["flagged"]
        for name, shifts in self._fields["shifts"].items():
            panel.plot(shifts, ".-" if len(shifts) < 60 else "-", label=name)
            panel.plot(flagged, [shifts[index] for index in flagged], "rx")
        panel.set(xlabel=self._fields["along"], ylabel="shift (samples)")
        panel.legend(fontsize="small")

"""A filtered signal, above the gain of its filter."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from voxwave.ops.filter.bound import BoundConvolve
from voxwave.ops.filter.designs import BoundRecursive
from voxwave.preview.view import View, frequency_symbol


class ResponseView(View):
    def __init__(self, result: View, step: BoundConvolve | BoundRecursive) -> None:
        self._result = result
        self._step = step
        self._spacing = step.source.distance(step.axes[0])
        self.digests = result.digests
        self.panels = result.panels + 1
        self.caption = result.caption

    def draw(self, panels: Sequence[Axes]) -> None:
        self._result.draw(panels[:-1])
        panels[-2].set_xlabel("")  # there is no room for it
        step = self._spacing
        unit = step.unit if step else ""
        if step and step.measures == "time" and step.to("s") < 1:
            unit = "s"
        cycles = np.geomspace(self._step.slowest, 0.5, 6000)
        gain = 20 * np.log10(np.maximum(self._step.gain(cycles), 1e-6))
        panels[-1].semilogx(cycles / (step.to(unit) if step else 1), gain)
        label = frequency_symbol(unit or "sample")
        panels[-1].set(xlabel=f"frequency ({label})", ylabel="gain (dB)", ylim=(-120, 5))

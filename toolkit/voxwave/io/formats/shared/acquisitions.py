"""A microscope's acquisition, which its file holds plane by plane, and perhaps only in part."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from voxwave.core.columns import Column
from voxwave.core.coordinates import Coordinate, Grid
from voxwave.core.cutting import cut_description
from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, Shape, whole
from voxwave.core.units import Quantity, counted, declared_spacing
from voxwave.io.contract import Source
from voxwave.io.read_options import ReadOptions
from voxwave.io.views.declared import numbers_among

Index = tuple[int, ...]
#: TIFF's number for samples that are red, green and blue.
RGB = 2
# In steps, how far the last frame may lie from where the nominal step puts it.
_JITTER = 0.03


class PlaneSource(Source):
    """It leaves out axes of one sample, and never passes a missing plane off as zeros."""

    def __init__(
        self, full: Description, grain: Shape, recorded: Collection[Index], options: ReadOptions
    ) -> None:
        """``recorded`` has each plane's index, on as many axes as lie outside a plane."""
        if not recorded or not full.size:
            raise FormatError("the file holds no image")
        self._recorded = recorded
        self._outer = len(next(iter(recorded)))
        self._letters = full.names
        self._fills_gaps = 0 in numbers_among(options.text.missing or ())
        spans = list(whole(full.shape))
        finished = None if self._fills_gaps else self._finished_steps(full)
        if finished:
            spans[0] = range(finished)
            self.warnings += (
                f"the acquisition stopped early, so it is read to {counted(finished, 'whole step')}"
                f" of {full.shape[0]} along {full.names[0]}; --missing 0 reads the rest too",
            )
        self._squeezed = tuple(
            axis
            for axis, span in enumerate(spans)
            if len(span) == 1 and full.axes[axis] not in "YX"
        )
        kept = [axis for axis in range(len(spans)) if axis not in self._squeezed]
        self.description = replace(
            cut_description(full, spans, self._squeezed), metadata=full.metadata
        )
        self.grain = tuple(grain[axis] for axis in kept)

    def _finished_steps(self, full: Description) -> int | None:
        """Return how many times or positions are whole, if the file ends within the next."""
        if not self._outer or full.axes[0] not in "TP":
            return None
        planes_a_step = math.prod(full.shape[1 : self._outer])
        steps = len(self._recorded) // planes_a_step
        if steps >= full.shape[0] or max(self._recorded)[0] > steps:
            return None
        is_whole = sum(index[0] < steps for index in self._recorded) == steps * planes_a_step
        return steps if is_whole else None

    def read(self, box: Box, out: HostArray) -> None:
        spans = list(box)
        for axis in self._squeezed:
            spans.insert(axis, range(1))
        out = np.expand_dims(out, self._squeezed)
        outer = spans[: self._outer]
        places = np.ndindex(*out.shape[: self._outer])
        for index, place in zip(itertools.product(*outer), places, strict=True):
            if index in self._recorded:
                self._read_plane(index, tuple(spans[self._outer :]), out[place])
            elif self._fills_gaps:
                out[place] = 0
            else:
                named = [f"{self._letters[a]}={at}" for a, at in enumerate(index)]
                raise FormatError(
                    f"the file lacks the plane at {','.join(named)}; leave it out with --slice, "
                    "or give --missing 0, which reads it, and every 0, as missing"
                )

    @abstractmethod
    def _read_plane(self, index: Index, box: Box, out: HostArray) -> None: ...


def micrometres(step: object, unit: str, start: float = 0.0) -> Grid | None:
    """Return the grid of a declared step and start, or None if the step is a placeholder."""
    spacing = declared_spacing(step, unit, "length")
    if spacing is None or not math.isfinite(start):
        return None
    return Grid(spacing.to("um"), "um", Quantity(start, spacing.unit).to("um"))


def frame_times(seconds: Sequence[float], count: int, interval: object) -> Coordinate | None:
    """Return the times that were measured, or else those that the nominal interval gives."""
    nominal = declared_spacing(interval, "s", "time")
    values = np.trim_zeros(np.nan_to_num(np.array(seconds, float), posinf=0, neginf=0), "b")
    if len(values) < 2 or (np.diff(values) <= 0).any():
        return Grid.of(nominal)
    # Frames that were planned but never taken go on at the same pace.
    planned = values[-1] + np.diff(values).mean() * np.arange(1, count - len(values) + 1)
    values = np.append(values, planned)
    times = Column("", values, unit="s")
    if not times.is_even:
        return replace(times, assumed_step=nominal)
    step = float(values[-1] - values[0]) / (count - 1)
    if nominal and abs(step / nominal.value - 1) * (count - 1) <= _JITTER:
        step = nominal.value
    return Grid(float(f"{step:.9g}"), "s", float(values[0]))

"""``--radial``: the mean of a spectrum over rings or shells of one frequency."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, to_host
from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.errors import ShapeError
from voxwave.core.limits import MOST_TABLE_COLUMNS
from voxwave.core.measurements import Measurements
from voxwave.core.metadata import Kind, Metadata
from voxwave.core.regions import Box, Shape, index_of, shape_of, size_of
from voxwave.core.step import Findings, Reduction, Step, Tally
from voxwave.ops.fft.frequencies import frequency_column, multiples


@dataclass(frozen=True)
class Rings(Step):
    """Of a whole spectrum that is not shifted."""

    #: The transformed axes, each with its samples in one ``unit``.
    rates: tuple[tuple[int, Fraction], ...]
    unit: str | None
    #: For db, it is given powers.
    spectrum: str
    #: That of the rates, even where it was not asked for; empty for samples.
    cycles_in: str

    def bind(self, source: Description, *others: Description) -> "BoundRings":
        return BoundRings(self, source)


class BoundRings(Reduction[Any]):
    picture = "rings"
    gives = Kind.SPECTRUM

    def __init__(self, step: Rings, source: Description) -> None:
        self._source = source
        self._rates = dict(step.rates)
        self.spectrum = step.spectrum
        self._width = min(rate / source.shape[axis] for axis, rate in step.rates)
        # Beyond the lowest Nyquist frequency, rings are cut off.
        self._count = int(min(self._rates.values()) / 2 / self._width) + 1
        self._others = [axis for axis in range(len(source.shape)) if axis not in self._rates]
        self._images = tuple(source.shape[axis] for axis in self._others)
        if math.prod(self._images) > MOST_TABLE_COLUMNS:
            raise ShapeError(
                f"--radial gives each image a column, and a table may have {MOST_TABLE_COLUMNS}"
            )
        names = tuple(
            "_".join(map(self._name, self._others, place)) or step.spectrum
            for place in np.ndindex(self._images)
        )
        values = multiples(np.arange(self._count), self._width)
        rows = Axis("T", frequency_column(values, step.cycles_in, bool(step.unit)))
        shape = (self._count, len(names))[: 1 + (len(names) != 1)]
        metadata = Metadata(channel_names=names, table=Measurements(cycles_in=step.cycles_in))
        self.output = Description(shape, np.dtype(float), (rows, Axis("C"))[: len(shape)], metadata)

    @property
    def domain(self) -> Shape:
        return self._source.shape

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 40 * size_of(region) + 4 * self.output.nbytes

    def cost(self) -> float:
        return 4.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Any:
        steps = (
            np.fft.fftfreq(self.domain[a], float(self._width / rate))[
                region[a].start : region[a].stop
            ]
            for a, rate in self._rates.items()
        )
        radii = np.sqrt(sum(one**2 for one in np.meshgrid(*steps, indexing="ij", sparse=True)))
        rings = np.minimum(np.rint(radii), self._count).astype(np.intp).ravel()
        images = to_host(blocks[0]).transpose(*self._others, *self._rates)
        part = tuple(region[a] for a in self._others)
        totals = np.zeros((2, *self._images, self._count + 1))
        sums, counts = (one[index_of(part)] for one in totals)
        counts[...] = np.bincount(rings, minlength=self._count + 1)
        for place in np.ndindex(shape_of(part)):
            sums[place] = np.bincount(rings, images[place].ravel(), self._count + 1)
        return totals

    def merge(self, first: Any, second: Any) -> Any:
        return first + second

    def finish(self, total: Any, part: Box, findings: Findings) -> Any:
        if total is None:
            return np.empty(self.output.shape)
        with np.errstate(all="ignore"):
            means = (total[0] / total[1]).reshape(-1, self._count + 1)[:, :-1].T
            means = 10 * np.log10(means) if self.spectrum == "db" else means
        return np.ascontiguousarray(means).reshape(self.output.shape)

    def _name(self, axis: int, index: int) -> str:
        names = self._source.metadata.channel_names if self._source.axes[axis] == "C" else ()
        return names[index] if index < len(names) else f"{self._source.column_names[axis]}{index}"

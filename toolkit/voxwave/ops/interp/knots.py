"""The positions of the samples, checked and in ascending order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu, to_host
from voxwave.core.columns import Column
from voxwave.core.errors import ParameterError
from voxwave.ops.interp import gpu


@dataclass(frozen=True, eq=False)
class Knots:
    """A knot's rank is its index once they ascend."""

    count: int
    #: Ascending. None stands for 0, 1, 2 and so on, which take no memory.
    values: Block | None = None
    descends: bool = False
    #: The index of each rank, where the samples are in no order.
    order: Any = None

    @property
    def ends(self) -> tuple[Any, Any]:
        if self.values is None:
            return 0.0, float(self.count - 1)
        first, last = to_host(self.values[:: self.count - 1])
        return first, last

    def pieces(self, positions: Any) -> Any:
        """For each position, the rank of the knot that starts its piece, or the nearest piece."""
        if self.values is None:
            return np.fmin(np.fmax(positions, 0), self.count - 2).astype(np.int64)
        return np.clip(np.searchsorted(self.values, positions, "right") - 1, 0, self.count - 2)

    def indices(self, ranks: range) -> range:
        """Where these ranks lie in the input, and the reverse."""
        return range(self.count - ranks.stop, self.count - ranks.start) if self.descends else ranks

    def beside(self, block: Block, ranks: range) -> Block:
        """The positions of these ranks, on the device of ``block``."""
        xp = array_module(block)
        if self.values is None:
            return xp.arange(ranks.start, ranks.stop, dtype=np.float64)
        values = self.values if len(ranks) == self.count else self.values[ranks.start : ranks.stop]
        return xp.asarray(values)

    def ascending(self, samples: Block) -> Block:
        """Samples of shape (outer, knots, inner), in the order of their ranks."""
        xp = array_module(samples)
        if self.order is not None:
            return samples.take(xp.asarray(self.order), axis=1)
        return xp.ascontiguousarray(samples[:, ::-1]) if self.descends else samples


def checked_knots(floats: Block, given: Column) -> Knots:
    """``floats`` stand for the values that the user gave, which are quoted in errors."""
    count = len(floats)
    floats = array_module(floats).ascontiguousarray(floats)
    if on_gpu(floats) and gpu.ascends(floats):
        return Knots(count, floats)
    floats = to_host(floats)
    name = f"the coordinate {given.label}" if given.name else "x"
    if (floats[1:] > floats[:-1]).all() and np.isfinite(floats[:: count - 1]).all():
        return Knots(count, floats)
    if not (finite := np.isfinite(floats)).all():
        row = int(finite.argmin())
        raise ParameterError(
            f"{name} is {_shown(given, row)} in row {row + 1} (index {row}); "
            "every sample needs a finite position"
        )
    if (floats[1:] < floats[:-1]).all():
        return Knots(count, floats[::-1].copy(), descends=True)
    order = np.argsort(floats, kind="stable")
    floats = floats[order]
    if (repeats := floats[1:] == floats[:-1]).any():
        first, second = order[repeats.argmax() :][:2].tolist()
        raise ParameterError(
            f"{name} has the duplicate value {_shown(given, first)}, in rows {first + 1} and "
            f"{second + 1} (indices {first} and {second}); --repeats first, last or mean accepts "
            f"that"
        )
    return Knots(count, floats, order=order)


def _shown(column: Column, row: int) -> str:
    return spelled_position(to_host(column.values[row : row + 1])[0])


def spelled_position(value: Any) -> str:
    """A NumPy number, date or time of day, as the user would write it."""
    if value.dtype.kind == "M":
        return str(np.datetime_as_string(value, "auto"))
    value = value.astype("m8[us]").item() if value.dtype.kind == "m" else value
    return str(value).removesuffix(".0").replace("nan", "NaN")

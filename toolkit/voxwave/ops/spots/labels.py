"""``--labels``: the object that each spot lies in."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from voxwave.core.broadcasting import broadcast
from voxwave.core.description import Description
from voxwave.core.errors import DTypeError, ShapeError
from voxwave.core.inputs import Input
from voxwave.core.regions import pieces, whole

_PIECE_SAMPLES = 2**20


@dataclass(frozen=True)
class LabelImage:
    #: For each of its axes, the input's; None for one that the input lacks.
    axes: tuple[int | None, ...]
    opened: Input | None = None

    @classmethod
    def on(cls, source: Description, labels: Description, warnings: dict[str, str]) -> "LabelImage":
        joined = broadcast([("the input", source), ("the label image", labels)])
        if labels.dtype.kind not in "biuf":
            raise DTypeError(f"the labels must be whole numbers, not {labels.dtype}")
        if joined.result.size != source.size:
            raise ShapeError(
                f"the labels, of shape {labels.shape}, are larger than the input, of shape "
                f"{source.shape}"
            )
        warnings |= joined.warnings
        own, theirs = joined.places
        return cls(
            tuple(
                own.index(at) if at in own and n > 1 else None
                for at, n in zip(theirs, labels.shape, strict=True)
            )
        )

    def at(self, places: dict[int, Any], count: int) -> Any:
        """At the samples nearest to so many positions, given for each axis of the input."""
        assert self.opened
        shape = self.opened.description.shape
        found = np.zeros(count)
        indices = np.array(
            [
                np.zeros(count) if a is None else np.rint(places[a]).clip(0, n - 1)
                for a, n in zip(self.axes, shape, strict=True)
            ],
            np.int64,
        ).reshape(len(shape), count)
        for box in pieces(whole(shape), self.opened.grain, _PIECE_SAMPLES):
            starts, stops = (
                np.array([[getattr(span, end)] for span in box]) for end in ("start", "stop")
            )
            if (inside := ((starts <= indices) & (indices < stops)).all(axis=0)).any():
                found[inside] = self.opened.load(box)[tuple(indices[:, inside] - starts)]
        return np.nan_to_num(found)

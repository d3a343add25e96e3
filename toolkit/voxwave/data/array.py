"""The library's container for an array with labels and spacing."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from voxwave.core.axes import PerAxis
from voxwave.core.blocks import Block, as_block, to_host
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import ShapeError
from voxwave.core.regions import Shape
from voxwave.core.units import Quantity, parse_spacing


class Array:
    """A NumPy or CuPy array with axis labels, spacing and the rest of a file's metadata.

    ``axes`` is one letter an axis, such as "TZCYX". ``spacing`` maps axis letters to
    lengths, as in ``{"z": "0.5um", "y": "0.1um", "x": "0.1um"}``.
    """

    def __init__(self, data: Any, axes: str | None = None, spacing: Any = None) -> None:
        self.data: Block = as_block(data)
        steps = None if spacing is None else PerAxis.parse("spacing", spacing, parse_spacing)
        self._description = Description.bare(self.shape, self.dtype).relabelled(axes, steps)

    @classmethod
    def _described(cls, data: Block, description: Description) -> Self:
        array = cls.__new__(cls)
        array.data, array._description = data, description
        return array

    def _describe(self, block: Block) -> Description:
        # ``data`` may have been replaced since, by a copy on the GPU for instance.
        if block.shape != self._description.shape:
            raise ShapeError(
                f"the data has shape {block.shape} but its metadata describes "
                f"{self._description.shape}; make a new Array for it"
            )
        return replace(self._description, dtype=block.dtype.newbyteorder("="))

    @property
    def axes(self) -> str:
        """One letter an axis; Q and I mark unlabelled ones."""
        return self._description.axes

    @property
    def spacing(self) -> dict[str, Quantity]:
        """The known distances between samples, by lower-case axis letter."""
        return self._description.named_spacing

    @property
    def channel_names(self) -> tuple[str, ...]:
        return self._description.metadata.channel_names

    @property
    def shape(self) -> Shape:
        return tuple(self.data.shape)

    @property
    def dtype(self) -> DType:
        dtype: DType = self.data.dtype
        return dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(to_host(self.data), dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        spacing = ",".join(f"{name}={step}" for name, step in self.spacing.items())
        return f"Array({self.shape} {self.dtype}, axes={self.axes!r}, spacing={spacing!r})"

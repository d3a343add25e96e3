"""The library's container for an array with labels and spacing."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Number
from typing import Any, Self

import numpy as np

from voxwave.core.axes import PerAxis
from voxwave.core.blocks import Block, as_block, to_host
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, result_type
from voxwave.core.errors import ShapeError
from voxwave.core.regions import Shape
from voxwave.core.units import Quantity, parse_spacing
from voxwave.data.arithmetic import apply_ufunc, indexed

_WIDENING = (
    np.add,
    np.subtract,
    np.multiply,
    np.divide,
    np.floor_divide,
    np.remainder,
    np.power,
    np.negative,
    np.positive,
    np.absolute,
)


def _operator(ufunc: np.ufunc, is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Array", *others: Any) -> Any:
        kinds = (Number, list, tuple, *[str] * (self.dtype.kind == "U"))
        if not all(hasattr(one, "__array__") or isinstance(one, kinds) for one in others):
            return NotImplemented
        operands = [*others, self] if is_reflected else [self, *others]
        return self.__array_ufunc__(ufunc, "__call__", *operands)

    return method


def _inexact(operand: Any) -> Any:
    if isinstance(operand, int | float | complex):
        return operand
    block = as_block(operand.data if isinstance(operand, Array) else operand)
    if block.dtype.kind in "biu" or block.dtype.char == "e":
        block = block.astype(result_type(block.dtype))
    return operand._like(block, operand._describe(block)) if isinstance(operand, Array) else block


def _both(ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(ufunc), _operator(ufunc, True)


class Array:
    """A NumPy or CuPy array with axis labels, spacing and the rest of a file's metadata.

    ``axes`` is one letter an axis, such as "TZCYX". ``spacing`` maps axis letters to
    lengths, as in ``{"z": "0.5um", "y": "0.1um", "x": "0.1um"}``.

    Operators, ufuncs and slices give an ``Array``. Anything else, such as ``a.mean()``, is the
    data's own.
    """

    __add__, __radd__ = _both(np.add)
    __sub__, __rsub__ = _both(np.subtract)
    __mul__, __rmul__ = _both(np.multiply)
    __truediv__, __rtruediv__ = _both(np.divide)
    __floordiv__, __rfloordiv__ = _both(np.floor_divide)
    __mod__, __rmod__ = _both(np.remainder)
    __pow__, __rpow__ = _both(np.power)
    __and__, __rand__ = _both(np.bitwise_and)
    __or__, __ror__ = _both(np.bitwise_or)
    __xor__, __rxor__ = _both(np.bitwise_xor)
    __lt__ = _operator(np.less)
    __gt__ = _operator(np.greater)
    __le__ = _operator(np.less_equal)
    __ge__ = _operator(np.greater_equal)
    __eq__ = _operator(np.equal)
    __ne__ = _operator(np.not_equal)
    __neg__ = _operator(np.negative)
    __pos__ = _operator(np.positive)
    __abs__ = _operator(np.absolute)
    __invert__ = _operator(np.invert)
    __hash__ = object.__hash__

    def __init__(self, data: Any, axes: str | None = None, spacing: Any = None) -> None:
        self.data: Block = as_block(data)
        steps = None if spacing is None else PerAxis.parse("spacing", spacing, parse_spacing)
        self._description = Description.bare(self.shape, self.dtype).relabelled(axes, steps)

    @classmethod
    def _described(cls, data: Block, description: Description) -> Self:
        array = cls.__new__(cls)
        array.data = data
        array._description = description
        return array

    @classmethod
    def from_xarray(cls, array: Any) -> Self:
        """Return a ``DataArray`` with its names, coordinates and attributes."""
        from voxwave.data.xarrays import from_xarray

        return cls._described(*from_xarray(array))

    def to_xarray(self) -> Any:
        """Return a ``DataArray`` of the same data, with names, coordinates and attributes."""
        from voxwave.data.xarrays import to_xarray

        return to_xarray(self.data, self._describe(self.data))

    def _like(self, data: Block, description: Description) -> "Array":
        return Array._described(
            data, replace(description, metadata=replace(description.metadata, table=None))
        )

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
        """There is one letter an axis; Q and I mark unlabelled ones."""
        return self._description.axes

    @property
    def spacing(self) -> dict[str, Quantity]:
        """These are the known distances between samples, by lower-case axis letter."""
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

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        out = options.get("out")
        options = {name: _plain(one) for name, one in options.items()}
        if method != "__call__" or ufunc.signature:  # the axes are no longer what they were
            return getattr(ufunc, method)(
                *(np.asarray(one) if isinstance(one, Array) else one for one in operands), **options
            )
        if ufunc in _WIDENING and not options:  # by the type rule, so that nothing wraps around
            operands = tuple(map(_inexact, operands))
        results = apply_ufunc(ufunc, [_with_description(one) for one in operands], options)
        arrays = tuple(
            given if given is not None else self._like(*result)
            for given, result in zip(out or [None] * len(results), results, strict=True)
        )
        return arrays if len(arrays) > 1 else arrays[0]

    def __getitem__(self, key: Any) -> Any:
        """A single value, or what a mask or a list selects, is plain."""
        part = self.data[key := _plain(key)]
        description = indexed(self._describe(self.data), key) if np.ndim(part) else None
        return part if description is None else self._like(part, description)

    def __setitem__(self, key: Any, values: Any) -> None:
        self.data[_plain(key)] = _plain(values)

    def __len__(self) -> int:
        return len(self.data)

    def __bool__(self) -> bool:
        """A mask refuses, as in NumPy, so that ``if a == b`` is never true by accident."""
        return bool(self.data) if self.dtype.kind == "b" else True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "data":
            raise AttributeError(name)
        return getattr(self.data, name)

    def __repr__(self) -> str:
        spacing = ",".join(f"{name}={step}" for name, step in self.spacing.items())
        return f"Array({self.shape} {self.dtype}, axes={self.axes!r}, spacing={spacing!r})"


def description_of(array: Array) -> Description:
    """Return all that an array knows of its data."""
    return array._describe(array.data)


def _with_description(operand: Any) -> tuple[Any, Description | None]:
    if isinstance(operand, Array):
        return operand.data, description_of(operand)
    if np.isscalar(operand):
        return operand, None
    block = as_block(operand)
    return block, Description.bare(block.shape, block.dtype)


def _plain(given: Any) -> Any:
    if isinstance(given, tuple):
        return tuple(map(_plain, given))
    return given.data if isinstance(given, Array) else given

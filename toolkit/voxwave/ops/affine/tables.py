"""The two tables that affine reads: a matrix, and the shifts of each image."""

import re
from typing import Any, NamedTuple, Self

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.units import Quantity
from voxwave.data.tabulating import columns_of, unit_after_name

_PREFIX = "shift_"
_SHIFT = re.compile(r"shift[-_. ]?(axis\d+|[a-z])(?![a-z0-9])(.*)")
# A spreadsheet may have rounded a shift by so many samples.
_ROUNDING = 0.06


class Numbers(NamedTuple):
    """A small array as a value, so that calls with the same one share their binding."""

    shape: tuple[int, ...]
    #: Those of its columns, if it is a table.
    names: tuple[str, ...]
    doubles: bytes

    @classmethod
    def of(cls, option: str, values: Any, description: Description) -> Self:
        names: tuple[str, ...] = ()
        if description.metadata.table and values.dtype.kind in "biufUO":
            columns = columns_of(values, description)
            if any(column.name for column in columns):
                # pandas and R leave the column of row labels without a name.
                columns = columns if columns[0].name else columns[1:]
                names = tuple(column.name.strip().lower() for column in columns)
            values = np.column_stack([_numbers_in(column.values) for column in columns])
        if values.dtype.kind not in "biuf":
            raise ParameterError(f"{option} must hold real numbers, not {values.dtype}")
        return cls(values.shape, names, values.astype(np.float64).tobytes())

    @property
    def values(self) -> Any:
        return np.frombuffer(self.doubles).reshape(self.shape)


def _numbers_in(cells: Any) -> Any:
    """Digits such as 007 are read as text. Other text becomes NaN, so that no column is lost."""
    try:
        return cells.astype(float)
    except (TypeError, ValueError):
        return np.full(len(cells), np.nan)


def matrix_on(given: Numbers, axes: list[int], are_named: bool) -> tuple[list[int], Any, Any]:
    """Return which of these axes a matrix is for, its linear part, and its offset."""
    values = given.values
    if values.ndim != 2 or not values.size or not np.isfinite(values).all():
        raise ParameterError("--matrix must be rows of finite numbers, with no brackets or words")
    rows, columns = values.shape
    if rows == columns > 2 and np.array_equal(values[0], range(columns)) and not given.names:
        raise ParameterError(
            "the first row of --matrix counts the columns, as pandas' header does; delete it, or "
            "if it is meant, add a header of words above it"
        )
    is_closed = rows == columns > 1 and np.allclose(values[-1], np.eye(rows)[-1], 0, 1e-12)
    if is_closed and rows == len(axes) and not are_named and values[:-1, -1].any():
        raise ShapeError(
            f"a {rows}x{rows} matrix that ends in this row may shift {rows - 1} axes, or shear "
            f"{rows}; say which with --axes, as in --axes {'zyx'[1 - rows :]}"
        )
    if is_closed and rows != len(axes):
        values = values[:-1]
        rows -= 1
    if columns - rows not in (0, 1) or rows > len(axes) or (are_named and rows != len(axes)):
        count = len(axes)
        if rows == columns and np.array_equal(values[:, -1], np.eye(rows)[-1]):
            raise ShapeError(
                "--matrix has its offset in the last row, as MATLAB's affine2d has; save it "
                "transposed, and for the axes in the array's order"
            )
        raise ShapeError(
            f"--matrix is {given.shape[0]}x{columns}, but {count} axes take {count}x{count}, "
            f"{count}x{count + 1} with an offset, or that and a last row of zeros and a 1; "
            "--axes chooses the axes"
        )
    offset = values[:, rows] if columns > rows else np.zeros(rows)
    return axes[len(axes) - rows :], values[:, :rows], offset


def shifts_for(table: Numbers, source: Description) -> dict[int, Any]:
    """Return the shifts along each axis in samples, in arrays that broadcast to the input."""
    columns = dict(zip(table.names, table.values.T, strict=False))
    shifts = {}
    found = [match for name in columns if (match := _SHIFT.fullmatch(name))]
    units = {match[0]: unit_after_name(match[2]) for match in found}
    known = {match[1] for match in found if units[match[0]] is not None}
    for match in sorted(found, key=lambda one: bool(units[one[0]])):  # samples before lengths
        name, letter = match[0], match[1]
        if (unit := units[name]) is None:
            if letter in source.column_names and letter not in known:
                raise ParameterError(
                    f"in --shifts, {name} has no known unit; name it {_PREFIX}{letter} for "
                    f"samples, or as in {_PREFIX}{letter}_um"
                )
            continue
        if letter not in source.column_names:
            raise ShapeError(
                f"--shifts has a column {name}, but the axes are {source.axes}; "
                "--layout relabels them"
            )
        axis = source.column_names.index(letter)
        length = Quantity(1, unit)
        step = source.distance(axis)
        if axis not in shifts:
            shifts[axis] = columns[name] / source.step_in(length, axis)
        elif step and step.measures == length.measures:
            its = columns[name] / step.to(unit)
            shifts[axis] = _samples_or_lengths(shifts[axis], its, letter, name)
    if not shifts:
        raise ParameterError("--shifts must be a table with columns such as t, shift_y and shift_x")
    if not all(np.isfinite(values).all() for values in shifts.values()):
        raise ParameterError("--shifts has an empty cell, or one that is not a finite number")
    indexed = [
        a for a, name in enumerate(source.column_names) if name in columns and a not in shifts
    ]
    shape = [length if axis in indexed else 1 for axis, length in enumerate(source.shape)]
    rows = _rows_in_order(
        [columns[source.column_names[a]] for a in indexed], indexed, source, table
    )
    return {axis: shifts[axis][rows].reshape(shape) for axis in sorted(shifts)}


def _samples_or_lengths(samples: Any, of_lengths: Any, letter: str, name: str) -> Any:
    """The lengths hold for an input with another spacing than that on which they were found."""
    if np.allclose(samples, of_lengths, 0, _ROUNDING) or not np.isfinite(of_lengths).all():
        return samples
    with np.errstate(all="ignore"):
        scale = (samples @ of_lengths) / (samples @ samples)
    if not (scale > 0 and np.allclose(samples * scale, of_lengths, 0, _ROUNDING * max(scale, 1))):
        raise ParameterError(
            f"in --shifts, the columns {_PREFIX}{letter} and {name} contradict each other; "
            "delete the one that is out of date"
        )
    return of_lengths


def _rows_in_order(indices: list[Any], axes: list[int], source: Description, table: Numbers) -> Any:
    count = table.shape[0]
    if not axes:
        if count != 1:
            raise ShapeError(
                f"--shifts has {count} rows, and no column that is named after one of the axes "
                f"{source.axes}, such as t, to say which image each is for"
            )
        return [0]
    lengths = [source.shape[axis] for axis in axes]
    rows = np.lexsort(indices[::-1])
    expected = np.indices(lengths).reshape(len(axes), -1)
    if not np.array_equal(np.array(indices)[:, rows], expected):
        names = " and ".join(source.column_names[axis] for axis in axes)
        raise ShapeError(
            f"--shifts must have one row for each of the input's {expected.shape[1]} indices of "
            f"{names}, counted from 0, but it has {count} rows, "
            f"from {min(indices[0], default=0):g} to {max(indices[0], default=0):g}; "
            "take the same part as when they were found"
        )
    return rows

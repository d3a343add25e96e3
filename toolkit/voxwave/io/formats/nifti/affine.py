"""Between NIfTI's affine, from indices to space, and a grid for each of x, y and z."""

import math
from typing import Any

import numpy as np

from voxwave.core.coordinates import Axis, Grid
from voxwave.core.orientation import Orientation
from voxwave.core.units import Quantity, declared_spacing
from voxwave.io.formats.nifti.header import length_unit

# Below this volume of their cell, three directions lie in a plane.
_FLAT = 1e-6


def grids_of(header: Any) -> list[Grid | None]:
    """Return those of x, y and z."""
    unit = length_unit(header)
    # The shortest digits of a float32 are those that were meant.
    sizes = [float(str(size)) for size in header["pixdim"][1:4]]
    if orientation := _orientation(header, sizes, unit):
        return [orientation.grid(axis) for axis in range(3)]
    if not header["xyzt_units"] & 0o7 and set(sizes) <= {0, 1}:
        return [None] * 3
    return [Grid.of(declared_spacing(size, unit, "length")) for size in sizes]


def _orientation(header: Any, sizes: list[float], unit: str) -> Orientation | None:
    space = int(header["sform_code"] or header["qform_code"])
    if not space:
        return None
    with np.errstate(all="ignore"):
        affine = header.get_best_affine()
        columns = affine[:3, :3].T
        steps = []
        for column, size in zip(columns, sizes, strict=True):
            length = float(np.linalg.norm(column))
            length = size if math.isclose(length, size, rel_tol=1e-5) else length
            steps.append(math.copysign(length, column[abs(column).argmax()]))
        directions = columns / np.array(steps)[:, None]
        if not np.isfinite(affine).all() or not abs(np.linalg.det(directions)) > _FLAT:
            return None
    starts = np.linalg.solve(directions.T, affine[:3, 3])
    vectors = tuple(map(tuple, directions.tolist()))
    return Orientation(vectors, 0, space, tuple(starts.tolist()), tuple(steps), unit)


def orientation_of(axis: Axis | None) -> Orientation | None:
    own = axis and axis.coordinate
    reference = own.reference if isinstance(own, Grid) else None
    return reference if isinstance(reference, Orientation) else None


def affine_of(axes: list[Axis | None], orientation: Orientation) -> Any:
    """Return that of x, y and z. The orientation fills in for what an axis does not say."""
    own = [orientation_of(axis) for axis in axes]
    unclaimed = [n for n in range(3) if n not in {one.axis for one in own if one}]
    affine = np.eye(4)
    for column, (axis, placed) in enumerate(zip(axes, own, strict=True)):
        number = placed.axis if placed else unclaimed.pop(0)
        direction = np.array((placed or orientation).directions[number])
        start = orientation.starts[number]
        step = orientation.steps[number]
        first = axis.positions(1) if axis else None
        if first and first.unit and Quantity(1, first.unit).measures == "length":
            start = Quantity(float(first.values[0]), first.unit).to(orientation.unit)
        if axis and axis.spacing and axis.spacing.measures == "length":
            step = axis.direction * axis.spacing.to(orientation.unit)
        affine[:3, column] = step * direction
        affine[:3, 3] += start * direction
    return affine

"""A map's place on the earth: from GeoTIFF's tags to the grids of y and x, and back."""

import math
from collections.abc import Hashable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from voxwave.core.coordinates import Grid
from voxwave.core.description import Description
from voxwave.core.units import Quantity

# GeoKeys, and some of their values.
_MODEL = 1024
_RASTER_TYPE = 1025
_GEOGRAPHIC_CODE = 2048
_ANGULAR_UNIT = 2054
_PROJECTED_CODE = 3072
_PROJECTION = 3074
_METHOD = 3075
_LINEAR_UNIT = 3076
_FIRST_VERTICAL = 4096
_IS_GEOGRAPHIC = 2
_IS_POINT = 2
_USER_DEFINED = 32767
_METRE = 9001
_FOOT = 9002
_SURVEY_FOOT = 9003
_DEGREE = 9102
_IN_DIRECTORY = 0
_IN_DOUBLES = 34736
_METRES_IN_SURVEY_FOOT = 1200 / 3937


@dataclass(frozen=True)
class Placement:
    """The GeoTIFF tags, each None where the file has none."""

    pixel_scale: tuple[float, ...] | None
    tiepoints: tuple[float, ...] | None
    transformation: tuple[float, ...] | None
    keys: tuple[int, ...] | None
    double_params: tuple[float, ...] | None
    ascii_params: str | None

    @property
    def is_well_formed(self) -> bool:
        return (
            len(self.tiepoints or ()) % 6 == 0
            and len(self.transformation or ()) in (0, 16)
            and len(self.pixel_scale or ()) != 1
        )

    @cached_property
    def numeric_keys(self) -> dict[int, Any]:
        """Return the value of each GeoKey, apart from the citations, which are text."""
        found: dict[int, Any] = {}
        keys = self.keys or ()
        for start in range(4, len(keys) - 3, 4):
            key, where, count, value = keys[start : start + 4]
            if where == _IN_DIRECTORY:
                found[key] = value
            elif where == _IN_DOUBLES:
                doubles = (self.double_params or ())[value : value + count]
                found[key] = tuple(f"{one:.10g}" for one in doubles)
        return found

    @property
    def system(self) -> Hashable:
        """Return the EPSG code of the horizontal coordinate system, or else its parameters."""
        keys = self.numeric_keys
        is_geographic = keys.get(_MODEL) == _IS_GEOGRAPHIC
        code = keys.get(_GEOGRAPHIC_CODE if is_geographic else _PROJECTED_CODE)
        if isinstance(code, int) and code not in (0, _USER_DEFINED):
            return code
        defining = sorted(key for key in keys if key != _RASTER_TYPE and key < _FIRST_VERTICAL)
        # ArcGIS defines some projections only in the citation.
        is_defined = is_geographic or _METHOD in keys or _PROJECTION in keys
        return *((key, keys[key]) for key in defining), None if is_defined else self.ascii_params

    @property
    def unit(self) -> tuple[float, str]:
        """Return the map's unit as a multiple of one of ours, whose name is empty if unknown."""
        keys = self.numeric_keys
        if keys.get(_MODEL) == _IS_GEOGRAPHIC:
            return 1.0, "deg" if keys.get(_ANGULAR_UNIT, _DEGREE) == _DEGREE else ""
        code = keys.get(_PROJECTED_CODE)
        # Without a key for the unit, only UTM and Web Mercator are known to be in metres.
        implied = _METRE if code == 3857 or code in range(32601, 32761) else 0
        units = {
            _METRE: (1.0, "m"),
            _FOOT: (1.0, "ft"),
            _SURVEY_FOOT: (_METRES_IN_SURVEY_FOOT, "m"),
        }
        return units.get(keys.get(_LINEAR_UNIT, implied), (1.0, ""))

    @property
    def centre(self) -> float:
        """Return where the middle of the first pixel lies in raster coordinates."""
        return 0.0 if self.numeric_keys.get(_RASTER_TYPE) == _IS_POINT else 0.5

    @property
    def matrix(self) -> tuple[float, ...] | None:
        """Return the matrix from raster to model coordinates, if the tags give one."""
        if not (self.pixel_scale and self.tiepoints):
            return self.transformation
        x, y, z = (*self.pixel_scale, 0.0)[:3]
        i, j, k, east, north, height = self.tiepoints[:6]
        rows = (x, 0, 0, east - i * x), (0, -y, 0, north + j * y), (0, 0, z, height - k * z)
        return *rows[0], *rows[1], *rows[2], 0, 0, 0, 1

    @property
    def is_aligned(self) -> bool:
        """Whether its rows and columns run along the axes of its coordinate system."""
        matrix = self.matrix
        if not matrix or not all(map(math.isfinite, matrix)):
            return False
        return bool(matrix[0] and matrix[5]) and not (matrix[1] or matrix[4])

    def grids(self) -> dict[str, Grid]:
        """Return the grids of x and y. In a rotated map they count from the first pixel."""
        factor, unit = self.unit
        matrix = self.matrix
        reference = MapReference(self)
        if matrix and self.is_aligned:
            lines = {"x": (matrix[0], matrix[3]), "y": (matrix[5], matrix[7])}
            return {
                name: Grid(step * factor, unit, (edge + step * self.centre) * factor, reference)
                for name, (step, edge) in lines.items()
            }
        sizes = [abs(size) for size in (self.pixel_scale or (0.0, 0.0))[:2]]
        if matrix:
            sizes = [math.hypot(matrix[0], matrix[4]), math.hypot(matrix[1], matrix[5])]
        if not all(0 < size < math.inf for size in sizes):
            return dict.fromkeys("xy", Grid(1.0, "", 0.0, reference))
        return {
            name: Grid(size * factor, unit, 0.0, reference)
            for name, size in zip("xy", sizes, strict=True)
        }

    def resampled(self, x: tuple[float, float], y: tuple[float, float]) -> Self:
        """Return the placement of samples that are taken from a (start, step) on each axis."""
        if x == y == (0, 1):
            return self
        left, top = (start + self.centre * (1 - step) for start, step in (x, y))
        scale = self.pixel_scale
        points = self.tiepoints
        matrix = self.transformation
        if scale and points and min(x[1], y[1]) < 0:  # a pixel scale has no sign
            scale = None
            points = None
            matrix = self.matrix
        if points and scale and len(points) == 6:
            i, j, k, east, north, height = points
            points = (0, 0, k, east + (left - i) * scale[0], north - (top - j) * scale[1], height)
        elif points:
            table = np.reshape(points, (-1, 6)) - (left, top, 0, 0, 0, 0)
            points = tuple((table / (x[1], y[1], 1, 1, 1, 1)).ravel().tolist())
        if scale:
            scale = (scale[0] * abs(x[1]), scale[1] * abs(y[1]), *scale[2:])
        if matrix:
            raster = np.diag([x[1], y[1], 1.0, 1.0])
            raster[:2, 3] = left, top
            matrix = tuple((np.reshape(matrix, (4, 4)) @ raster).ravel().tolist())
        return replace(self, pixel_scale=scale, tiepoints=points, transformation=matrix)


@dataclass(frozen=True, eq=False)
class MapReference:
    """What a map's grids are measured from. Two are equal where their positions can be compared."""

    #: The placement of the file that was read, whatever part of it the grids now cover.
    placement: Placement

    @cached_property
    def _identity(self) -> Hashable:
        own = self.placement
        return own.system if own.is_aligned else (own.system, own.matrix, own.tiepoints)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MapReference) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __str__(self) -> str:
        system = self.placement.system
        name = f"EPSG:{system}" if isinstance(system, int) else "a map"
        return name if self.placement.is_aligned else f"{name}, from the first pixel"

    def as_json(self) -> dict[str, Any]:
        return asdict(self.placement)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """Fields that are malformed raise TypeError, ValueError or LookupError."""

        def numbers(name: str, kind: type) -> Any:
            return tuple(map(kind, fields[name])) if fields[name] else None

        placement = Placement(
            numbers("pixel_scale", float),
            numbers("tiepoints", float),
            numbers("transformation", float),
            numbers("keys", int),
            numbers("double_params", float),
            str(fields["ascii_params"] or "") or None,
        )
        if not placement.is_well_formed:
            raise ValueError("the tags of a map are incomplete")
        return cls(placement)


def placement_for(description: Description) -> Placement | None:
    """Return the tags that put an image where its grids lie, if it is a map."""
    if not description.names.removesuffix("s").endswith("yx"):
        return None
    x, y = (description.dimensions[description.names.rindex(name)].coordinate for name in "xy")
    if not (isinstance(x, Grid) and isinstance(y, Grid) and isinstance(x.reference, MapReference)):
        return None
    if x.reference != y.reference:
        return None
    original = x.reference.placement
    grids = original.grids()
    return original.resampled(_in_pixels(x, grids["x"]), _in_pixels(y, grids["y"]))


def _in_pixels(grid: Grid, original: Grid) -> tuple[float, float]:
    """Return a grid's start and step in the pixels of another."""
    factor = Quantity(1, grid.unit).to(original.unit) if grid.unit and original.unit else 1.0
    start = (grid.start * factor - original.start) / original.step
    step = grid.step * factor / original.step
    # Large positions leave an error of rounding, which would move a plain slice off its pixels.
    return round(start, 7), float(f"{step:.15g}")

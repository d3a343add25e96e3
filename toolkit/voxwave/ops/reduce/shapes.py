"""The shapes of objects: sums for the pieces in one block, and the measures of whole objects.

All sums are of whole numbers, so that the cuts between blocks leave no trace.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.errors import ShapeError
from voxwave.ops.reduce import neighbours
from voxwave.ops.reduce.groups import Groups
from voxwave.ops.reduce.runs import Runs
from voxwave.ops.reduce.segments import Coverage, Segments

#: The power of the unit of length, for those that have a unit.
POWERS = {"perimeter": 1, "major": 1, "minor": 1, "feret": 1, "length": 1, "surface": 2}
_FROM_EXITS = {"perimeter", "circularity", "surface", "sphericity"}
_FROM_MOMENTS = {"major", "minor", "orientation"}
_FROM_HULLS = {"feret", "solidity"}
#: By the number of dimensions: the measures that it lacks, and what it has in their place.
_INSTEAD = {
    2: {"surface": "perimeter", "sphericity": "circularity"},
    3: {"perimeter": "surface", "circularity": "sphericity", "orientation": ""},
}
# A moment below this share of an object's whole spread is rounding.
_ROUNDING = 1e-12


class Shapes:
    """Measures objects on two or three axes, whose samples are ``spacing`` apart."""

    def __init__(self, names: Collection[str], spacing: Sequence[float]) -> None:
        self._names = set(names)
        self._spacing = tuple(spacing)
        self._dimensions = count = len(spacing)
        for name in names:
            if count not in _INSTEAD:
                raise ShapeError(f"{name} takes 2 or 3 axes, not {count}; choose them with --axes")
            if (other := _INSTEAD[count].get(name)) is not None:
                remedies = [f"ask for {other}"] if other else []
                remedies += ["measure each plane with --axes yx"] if count == 3 else []
                raise ShapeError(f"objects in {count}-D have no {name}; {', or '.join(remedies)}")
        self.halo = 1 if "length" in self._names else 0
        if self._names & _FROM_EXITS:
            self.halo = int(np.abs(neighbours.exit_moves(count)).max())

    def of_block(self, labels: Block, read: Sequence[range], own: Sequence[range]) -> Groups | None:
        """Return the sums for ``own``, from the labels in ``read``, which includes the halo."""
        read, own = ([range(1), *spans][-3:] for spans in (read, own))
        every = Segments.of(labels, read)
        segments = every if read == own else every.within(own)
        if not len(segments.label):
            return None
        objects = Runs(segments.label)
        starts = np.stack([segments.z, segments.y, segments.x], axis=1)
        ends = starts.copy()
        ends[:, 2] += segments.length - 1
        found = {
            "label": segments.label[objects.starts],
            "size": objects.joined(np.add, segments.length),
            "first": objects.joined(np.minimum, starts),
            "last": objects.joined(np.maximum, ends),
        }
        # From the corner of its box, an object's sums stay small enough to be exact.
        lengths = segments.length.astype(float)
        middles = (starts + ends) / 2 - found["first"].repeat(objects.lengths, axis=0)
        weighted = middles * lengths[:, None]
        found["sums"] = objects.joined(np.add, weighted)
        if self._names & _FROM_MOMENTS:
            found["products"] = products = np.zeros((len(objects.starts), 3, 3))
            for a in range(3 - self._dimensions, 3):
                for b in range(a, 3):
                    terms = weighted[:, a] * middles[:, b]
                    if a == b == 2:
                        terms += (lengths**3 - lengths) / 12  # the spread within a segment
                    products[:, a, b] = products[:, b, a] = objects.joined(np.add, terms)
        if self.halo:
            counted = (segments, Coverage(every, read, self.halo), objects.starts, self._dimensions)
            if self._names & _FROM_EXITS:
                found["exits"] = neighbours.exits(*counted)
            if "length" in self._names:
                found["links"] = neighbours.links(*counted)
        if self._names & _FROM_HULLS:
            from voxwave.ops.reduce.hulls import corners

            points = np.stack([starts, ends], axis=1).reshape(-1, 3)
            owners = np.arange(len(objects.starts)).repeat(2 * objects.lengths)
            kept = corners(points, owners)
            found["corners"] = points[kept]
            found["corner_count"] = np.bincount(owners[kept])
        return found

    def measured(self, parts: Sequence[Groups]) -> Groups:
        """Return the measures for each image and label, in that order, with size and place."""
        whole = _joined(parts)
        spacing = self._spacing
        found = {name: whole[name] for name in ("image", "label", "size")}
        for number in range(self._dimensions):
            axis = number - self._dimensions
            found[f"first{number}"] = first = whole["first"][:, axis]
            found[f"last{number}"] = whole["last"][:, axis]
            found[f"place{number}"] = whole["sums"][:, axis] + first * whole["size"]
        content = whole["size"] * math.prod(spacing)
        if "exits" in whole:
            if self._dimensions == 2:
                found["perimeter"] = boundary = neighbours.perimeter(whole["exits"], spacing)
                found["circularity"] = 4 * math.pi * content / boundary**2
            else:
                found["surface"] = boundary = neighbours.surface(whole["exits"], spacing)
                found["sphericity"] = np.cbrt(36 * math.pi * content**2) / boundary
        if "links" in whole:
            found["length"] = neighbours.length(whole["links"], spacing)
        if "products" in whole:
            found |= _ellipses(whole, spacing)
        if "corners" in whole:
            from voxwave.ops.reduce.hulls import measure_hulls

            sizes, found["feret"] = measure_hulls(whole["corners"], whole["owners"], spacing)
            found["solidity"] = whole["size"] / sizes
        return found


def _joined(parts: Sequence[Groups]) -> Groups:
    """Join the pieces of each object. ``owners`` says whose each of the ``corners`` is."""
    every = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    corners = every.pop("corners", None)
    order = np.lexsort((every["label"], every["image"]))
    own = {name: column[order] for name, column in every.items()}
    objects = Runs(own["image"], own["label"])
    owners = objects.spread(np.arange(len(objects.starts)))
    shifts = (own["first"] - objects.joined(np.minimum, own["first"])[owners]).astype(float)
    shifted = own["sums"] + shifts * own["size"][:, None]
    if "products" in own:
        own["products"] += _outer(shifts, shifted) + _outer(own["sums"], shifts)
    own["sums"] = shifted
    joins = {"image": np.minimum, "label": np.minimum, "first": np.minimum, "last": np.maximum}
    whole = {name: objects.joined(joins.get(name, np.add), column) for name, column in own.items()}
    if corners is not None:
        whole["corners"] = corners
        whole["owners"] = owners[np.argsort(order)].repeat(every["corner_count"])
    return whole


def _outer(first: Any, second: Any) -> Any:
    return first[:, :, None] * second[:, None, :]


def _ellipses(whole: Groups, spacing: tuple[float, ...]) -> Groups:
    """Measure the ellipses, or ellipsoids, that have the objects' second moments."""
    count = len(spacing)
    sizes = whole["size"].astype(float)[:, None, None]
    central = (whole["products"] * sizes - _outer(whole["sums"], whole["sums"])) / sizes**2
    moments = central[:, -count:, -count:] * np.outer(spacing, spacing)
    noise = _ROUNDING * np.trace(moments, axis1=1, axis2=2)

    def snapped(values: Any) -> Any:
        return np.where(abs(values) > noise, values, 0.0)

    variances = np.linalg.eigvalsh(moments)
    found = {
        name: 2 * np.sqrt((count + 2) * np.maximum(snapped(variances[:, at]), 0))
        for name, at in (("major", -1), ("minor", 0))
    }
    if count == 2:
        mixed = snapped(moments[:, 0, 1])
        excess = snapped(moments[:, 0, 0] - moments[:, 1, 1])
        # An object without a longest axis gets the angle that scikit-image gives it.
        is_round = (mixed == 0) & (excess == 0)
        found["orientation"] = np.where(is_round, -math.pi / 4, np.arctan2(2 * mixed, excess) / 2)
    return found

"""Splitting objects and growing seeds, as one or several watersheds."""

import math

import numpy as np

from voxwave.core.chain import Node
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.passes import Passes
from voxwave.core.units import Quantity
from voxwave.ops.label.components import MOST_GPU_AXES
from voxwave.ops.label.elementwise import MASK, cast
from voxwave.ops.label.images import Images
from voxwave.ops.label.objects import Rule
from voxwave.ops.label.watershed.steps import watershed
from voxwave.ops.label.watershed.terrain import Terrain
from voxwave.ops.shared.distance.step import Distance, distance_unit, sample_steps

#: A dip of exactly the depth must not count as a neck when floats round.
_ROUNDING_MARGIN = 1 + 2**-12
#: The grid alone gives a bent object necks of up to 1.1 samples.
_GRID_MARGIN = 0.125


def terrain_of(
    rule: Rule, source: Description, depth: Quantity | None, has_relief: bool
) -> Terrain:
    images = rule.images
    if len(images.long_axes) > MOST_GPU_AXES:
        raise ShapeError("a watershed works along at most three axes; choose them with --axes")
    axes = images.long_axes or images.axes
    steps = dict(zip(axes, sample_steps(source, axes), strict=True))
    depth = depth or Quantity(1)
    if has_relief:
        least = most = depth.value
    elif not depth.unit:
        # An edge's place is only known to the side of a voxel that it lies along.
        typical = math.sqrt(sum(step**2 for step in steps.values()) / len(steps))
        samples = depth.value + min(depth.value, 1) * _GRID_MARGIN
        least = samples * typical
        most = samples * max(steps.values())
    elif unit := distance_unit(source, axes):
        least = most = depth.to(unit) * _ROUNDING_MARGIN
    else:
        raise ParameterError(
            f"--split-depth is {depth}, but the spacing of the input is unknown; give --spacing, "
            "or a number of samples"
        )
    spacing = [steps.get(axis, 0.0) for axis in range(len(source.shape))]
    return Terrain(
        shape=images.in_volume(source.shape, 1),
        spacing=images.in_volume(spacing, min(steps.values())),
        connectivity=rule.connectivity,
        sign=1 if has_relief else -1,
        depth=least,
        coarse_depth=most,
    )


def parted(
    passes: Passes,
    images: Images,
    terrain: Terrain,
    objects: Node,
    seeds: Node | None,
    relief: Node | None,
) -> Node:
    """Return the number of each sample's part, which with seeds is that of its seed."""
    if relief is not None:
        return watershed(passes, images, terrain, objects, relief, seeds)
    distance = passes.then(Distance(objects.description, images.axes), objects)
    parts = watershed(passes, images, terrain, objects, distance)
    if seeds is None:
        return parts
    # A flood of the distance would give a whole clump to the seed that lies deepest in it. So the
    # seeds share their own parts by nearness, and then the parts that have none.
    flat = cast(cast(objects, MASK), np.dtype(np.float32))
    grown = watershed(passes, images, terrain, passes.kept(parts), flat, seeds)
    grown = passes.kept(cast(grown, seeds.description.dtype))
    return watershed(passes, images, terrain, objects, flat, grown)

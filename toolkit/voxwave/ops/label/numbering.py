"""Numbering connected objects, in the way that suits the size of the images."""

from dataclasses import replace

import numpy as np

from voxwave.core.chain import Chain, Node
from voxwave.core.metadata import Metadata
from voxwave.core.passes import Passes
from voxwave.core.scan import scanned
from voxwave.ops.label.components import MOST_SAMPLES
from voxwave.ops.label.joining import Joining
from voxwave.ops.label.objects import Rule, WholeImages


def numbered(passes: Passes, rule: Rule, objects: Node) -> Node:
    """Return the labels of a mask, or of integers of which only equal ones join, in int32."""
    output = replace(objects.description, dtype=np.dtype(np.int32), metadata=Metadata())
    whole = WholeImages(rule, objects.description.dtype, output)
    if rule.images.size <= MOST_SAMPLES and passes.block(whole, objects) is not None:
        return Chain(whole, objects)
    return scanned(passes, Joining(rule, output), objects)

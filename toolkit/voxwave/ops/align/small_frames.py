"""The doubt about frames that are too small or too narrow to be searched for what disturbs them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxwave.ops.align.matching import Matches

# The searches need two axes of this length.
_SEARCHABLE = 24
# A frame fits badly if its quality lacks this much, and so many times as much as is usual.
_MISFIT = 0.01
_UNUSUAL = 3
_DOUBT = 0.5
# With fewer samples, the scatter is up to so many times what their noise predicts.
_FEW_SAMPLES = 256
_SCATTER = 3


def doubts_of_size(matches: Matches, shape: Sequence[int]) -> Any:
    """Return for each frame a distance by which it may be off, beyond its error."""
    is_measured = matches.is_found & (matches.errors > 0)
    if sum(length >= _SEARCHABLE for length in shape) >= 2 or not is_measured.any():
        return 0.0
    misfits = 1 - matches.quality
    least = max(_MISFIT, _UNUSUAL * np.quantile(misfits[is_measured], 0.25))
    scatter = _SCATTER * matches.errors * (math.prod(shape) < _FEW_SAMPLES)
    return is_measured * np.maximum(_DOUBT * (misfits > least), scatter)

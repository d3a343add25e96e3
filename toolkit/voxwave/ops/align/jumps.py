"""Telling a jolt of the stage from a match that has laid one cell on another like it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from voxwave.ops.align.matching import Matches

# A jump passes so many samples, and so many times the usual step from frame to frame.
_FAR = 8
_UNUSUAL = 5
_EXAMINED = 12
# A jump is false if the two frames agree without it, to a correlation at most this much lower.
_AS_GOOD = 0.1
_NEIGHBOURS = 2


def without_false_jumps(
    matches: Matches, picture: Callable[[int], Any], is_chained: bool
) -> Matches:
    """Frames that have jumped for no gain count as not found. A chain goes on without the jump."""
    found = np.flatnonzero(matches.is_found)
    steps = np.diff(matches.shifts[found], axis=0)
    lengths = abs(steps).max(1, initial=0)
    if not len(steps) or lengths.max() <= _FAR:
        return matches
    least = max(_FAR, _UNUSUAL * np.sort(lengths)[(len(lengths) - 1) // 4] * (len(lengths) > 2))
    shifts, is_found = matches.shifts.copy(), matches.is_found.copy()
    for link in np.argsort(-lengths)[: min(_EXAMINED, (lengths > least).sum())]:
        before, after = found[link : link + 2].tolist()
        if not _is_needless(steps[link], picture(after), picture(before)):
            continue
        culprit = after
        if is_chained:
            shifts[after:] -= steps[link]
        elif matches.errors[before]:
            around = found[max(link - _NEIGHBOURS, 0) : link + 2 + _NEIGHBOURS]
            off = abs(shifts[[after, before]] - np.median(shifts[around], 0)).max(1)
            culprit = (after, before)[off.argmax()]
        is_found[culprit] = False
    return matches._replace(shifts=shifts, is_found=is_found)


def _is_needless(step: Any, picture: Any, before: Any) -> bool:
    from voxwave.ops.align.dust import moved  # SciPy is slow to import
    from voxwave.ops.align.light import smoothed_picture

    ours, theirs = (
        smoothed_picture(one, 2) - smoothed_picture(one, 6) for one in (picture, before)
    )
    still, halfway, jumped = (_likeness(moved(ours, part * step), theirs) for part in (0, 0.5, 1))
    # A soft scene is much alike all the way. Rival matches have a valley between them.
    return still > max(halfway + _AS_GOOD, jumped - _AS_GOOD)


def _likeness(one: Any, other: Any) -> float:
    is_known = np.isfinite(one + other)
    one, other = one[is_known].astype(float), other[is_known].astype(float)
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) or np.inf))

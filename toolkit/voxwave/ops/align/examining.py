"""Matches that nothing has pulled which stays in place while the scene moves.

Most movies need only a quick look at two frames (misfit.py). The others are searched for what is
the same in each frame (stillness.py), and for dust and uneven light (cleaning.py). Frames
that stand on dark specks are searched for a faint motion between these (dust.py). What
changes in the scene is weighed too (changes.py).
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from voxwave.core.blocks import to_host
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.inputs import HeldArray
from voxwave.core.passes import Passes
from voxwave.core.step import BoundStep
from voxwave.ops.align.course import (
    ROUGH,
    bridged,
    is_only_noisier,
    shortened,
    strayed,
    unlike_the_rest,
    widened,
)
from voxwave.ops.align.jumps import without_false_jumps
from voxwave.ops.align.matching import Matches
from voxwave.ops.align.measuring import Cleaned, Match, WithoutStripes
from voxwave.ops.align.misfit import has_dark_specks, is_misfit
from voxwave.ops.align.references import Matcher, one_frame
from voxwave.ops.align.small_frames import doubts_of_size
from voxwave.ops.align.stillness import share_a_pattern, stillness

# So many pictures show what stays in place, best if they lie so many samples apart.
_EXAMINED = 6
_FAR = 4
# Frames that all lie within so many samples may be held there.
_HELD = 2
# So many frames show a faint motion between specks.
_POOLED = 24
# So many of the frames that match worst are searched for changes.
_WORST = 12
# A frame fits badly below this share of the usual quality.
_ODD = 0.7


class Examiner:
    #: That of the latest matches.
    _matcher: Matcher

    def __init__(
        self, passes: Passes, frames: Node, limits: Sequence[float], to: str | Node
    ) -> None:
        self._passes = passes
        self._frames = frames
        self._limits = limits
        self._to = to
        self._reference = None if isinstance(to, str) else to
        self._count, *self._shape = frames.description.shape
        self._has_pattern = False
        self._held: dict[int, Any] = {}

    def matches(self) -> Matches:
        """Match all frames, and again if what stays in place has pulled them."""
        # A lone frame shows what stays in place only beside its reference.
        if (count := max(self._count, 1 + (self._reference is not None))) == 1:
            return self._matched()
        matches, suspects = None, []
        if not share_a_pattern(self._picture(0), self._picture(count - 1)):
            matches = self._matched()
            suspects = self._suspects(matches)
            # What holds all frames near their place may leave no misfit to see.
            if not suspects and abs(matches.shifts).max() > _HELD:
                return self._with_changes(matches, [])
        overlay, self._has_pattern, stripes = stillness(self._picture, count)
        if overlay is not None:
            self._clean(Cleaned, np.where(overlay, np.float32(np.nan), np.float32(1)))
        if stripes:
            self._clean(WithoutStripes, stripes)
        if matches is None or overlay is not None or self._has_pattern or stripes:
            matches = self._matched()
            suspects = self._suspects(matches)
        planes = self._specked_planes(matches)
        factor, glow, excess, doubt = self._cleaning(suspects) if suspects else (None, None, 1, 0)
        if factor is not None:
            matches = self._matched_clean(matches, factor, glow)
        if planes:
            from voxwave.ops.align import cleaning, dust

            bins = cleaning.bins_for(self._shape[-2:])
            shifts = np.vstack([bridged(matches.shifts, matches.is_found)[:, -2:] / bins, [0, 0]])
            left = dust.motion_between_specks([*planes.values()], shifts[[*planes]])
            doubt = max(doubt, left * bins.max())
        return self._with_changes(matches, suspects, excess, doubt)

    def _matched_clean(self, plain: Matches, factor: Any, glow: Any) -> Matches:
        """A cleaning that leaves only noise has taken a still scene for dust, and is undone."""
        before = self._frames, self._reference, self._matcher
        self._clean(Cleaned, factor, glow)
        if not is_only_noisier(cleaned := self._matched(), plain):
            # A frame that still fits badly has been moved by a cleaning that does not suit it.
            is_odd = cleaned.quality < _ODD * np.median(cleaned.quality)
            return widened(cleaned, 1, is_odd * abs(cleaned.shifts - plain.shifts).max(1))
        self._held.clear()
        self._frames, self._reference, self._matcher = before
        return plain

    def _with_changes(
        self, matches: Matches, suspects: Sequence[int], excess: float = 1, doubt: float = 0
    ) -> Matches:
        """Widen the errors by this factor and this distance, or by what changes of the scene do."""
        pulls, roughness = self._pulls(matches, suspects)
        pulls = np.maximum(pulls, doubts_of_size(matches, self._shape))
        excess, doubts = max(excess, roughness), np.maximum(doubt, pulls)
        if self._to != "previous" or not (suspects or pulls.any()):
            return widened(matches, excess, doubts)
        direct = self._matcher.to_first
        # Each link that was pulled, however little, displaces all frames after it.
        added = np.maximum.accumulate(np.maximum(doubts, strayed(matches, direct)))
        chained = widened(matches, excess, added)
        if chained.errors[chained.is_found].max() <= ROUGH:
            return chained
        return shortened(chained, widened(direct, excess, doubts))

    def _pulls(self, matches: Matches, suspects: Sequence[int]) -> tuple[Any, float]:
        """Return how far changes have pulled each frame, and the excess that smooth noise gives."""
        unlike = unlike_the_rest(matches).tolist()
        if not (unlike or suspects):
            return np.zeros(self._count), 1.0
        usual = [index for index in suspects if index not in unlike]
        usual = usual or sorted(set(self._found(matches)) - set(unlike))[:1]
        worst = unlike[:_WORST]
        # In a chain, a frame that has changed spoils two links.
        if not (suspects or any(self._differ(matches, index, usual[0]) for index in worst[:2])):
            worst = []
        if len(usual + worst) < 2:
            return np.zeros(self._count), 1.0
        from voxwave.ops.align.changes import changes  # SciPy is slow to import

        pictures, match, bins = self._small_copies(usual + worst)
        found = changes(pictures, match)
        places = range(len(usual), len(pictures))
        common = found.pull(range(1, len(usual)))
        pulls = np.full(self._count, common)
        # The mildest of the worst stand for those that were not examined.
        pulls[unlike] = max(common, found.pull(places[_WORST // 2 :]))
        pulls[worst] = [max(common, found.pull([place])) for place in places]
        return pulls * bins.max(), found.excess

    def _matched(self) -> Matches:
        self._matcher = matcher = Matcher(
            self._passes, self._frames, self._limits, self._has_pattern
        )
        if self._reference is not None:
            matches = matcher.to_one(self._reference)
        elif self._to == "first":
            matches = matcher.to_first
        else:
            matches = matcher.to_previous() if self._to == "previous" else matcher.to_mean()
        return without_false_jumps(matches, self._picture, self._to == "previous")

    def _picture(self, index: int) -> Any:
        """The reference counts as a frame after the last. The two ends are asked for twice."""
        if index in self._held:
            return self._held[index]
        node = one_frame(self._frames, index) if index < self._count else self._reference
        assert node is not None
        picture = to_host(self._passes.held(node))[0]
        if index in (0, self._count - 1):
            self._held[index] = picture
        return picture

    def _clean(self, step: Callable[..., BoundStep], *arguments: Any) -> None:
        self._held.clear()
        self._frames = Chain(step(self._frames.description, *arguments), self._frames)
        if (reference := self._reference) is not None:
            self._reference = Chain(step(reference.description, *arguments), reference)

    def _found(self, matches: Matches) -> list[int]:
        """Return the pictures that were matched, after a reference that is no frame."""
        reference = [] if self._reference is None else [self._count]
        return [*reference, *np.flatnonzero(matches.is_found).tolist()]

    def _differ(self, matches: Matches, one: int, other: int) -> bool:
        shifts = np.vstack([matches.shifts, np.zeros(len(self._shape))])
        return is_misfit(self._picture(one), self._picture(other), shifts[one] - shifts[other])

    def _suspects(self, matches: Matches) -> list[int]:
        """Return the pictures to examine, or none if a shift explains two that lie far apart."""
        shifts = np.vstack([matches.shifts, np.zeros(len(self._shape))])
        found = np.array(self._found(matches), int)
        ends: list[int] = []
        if len(found) < 2:
            found = np.append(found, np.setdiff1d(range(self._count), found))
        else:
            near, far = found[[0, -1]].tolist()
            if abs(shifts[far] - shifts[near]).max() < _FAR:
                along = shifts[found, np.ptp(shifts[found], axis=0).argmax()]
                near, far = found[along.argsort()[[0, -1]]].tolist()
            # The links of a chain may all be spoiled alike, and its two ends still agree.
            pairs = [[near, far]] + [found[:2].tolist()] * (self._to == "previous")
            if not (ends := next((one for one in pairs if self._differ(matches, *one[::-1])), [])):
                return []
        spread = found[np.linspace(0, len(found) - 1, _EXAMINED).astype(int)].tolist()
        return list(dict.fromkeys([spread[0], *ends, *spread[:0:-1]]))[:_EXAMINED]

    def _specked_planes(self, matches: Matches) -> dict[int, Any]:
        """Return small copies of some pictures, or none unless dark specks may hold them."""

        def plane(index: int) -> Any:  # dust lies on every plane of a volume
            return self._picture(index).reshape(-1, *self._shape[-2:]).mean(0)

        found = np.flatnonzero(np.append(matches.is_found, self._reference is not None))
        is_held = (abs(matches.shifts[matches.is_found]) < _HELD / 2).all()
        if not (is_held and len(found) > 1 and len(self._shape) > 1 and has_dark_specks(plane(0))):
            return {}
        from voxwave.ops.align.cleaning import binned, bins_for  # SciPy is slow to import

        taken = np.unique(found[np.linspace(0, len(found) - 1, _POOLED).astype(int)]).tolist()
        return {index: binned(plane(index), bins_for(self._shape[-2:])) for index in taken}

    def _cleaning(self, indices: Sequence[int]) -> tuple[Any, Any, float, float]:
        from voxwave.ops.align.cleaning import cleaning  # SciPy is slow to import

        return cleaning(*self._small_copies(indices), self._shape)

    def _small_copies(self, indices: Sequence[int]) -> tuple[Any, Callable[[Any], Matches], Any]:
        """Return them, with what lays such copies on their first, and their bins."""
        from voxwave.ops.align.cleaning import binned, bins_for

        bins = bins_for(self._shape)
        pictures = np.array([binned(self._picture(index), bins) for index in indices])
        described = Description.bare(pictures.shape, pictures.dtype)
        limits = (self._limits / bins).tolist()
        step = Match(described, range(len(indices)), limits, 0, False, self._has_pattern)

        def match(images: Any) -> Matches:
            held = HeldArray(images, described)
            matches = Matches.of_rows(to_host(self._passes.reduce(step, held, held)))
            matches.shifts[0], matches.errors[0], matches.is_found[0] = 0, 0, True
            return matches

        return pictures, match, bins

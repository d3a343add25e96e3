"""How values come from samples: what the CPU and the GPU path are both given."""

from dataclasses import dataclass, field
from typing import NamedTuple

from voxwave.core.blocks import Block

#: A spline's slope feels a sample less than half as much with every knot between them, so beyond
#: this many it feels nothing. That lets a long axis be cut, and keeps a NaN from taking all of it.
SPLINE_REACH = 64


@dataclass(frozen=True)
class Rule:
    method: str
    #: One of ``EXTRAPOLATIONS``, or "fill" for a number.
    beyond: str
    #: The value outside, unless ``beyond`` is extrapolate or clamp.
    fill: complex
    #: Rules are keys of caches, and -0.0 equals 0.0.
    _spelled_fill: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_spelled_fill", repr(self.fill))

    @property
    def selects(self) -> bool:
        """Whether each result is one of the samples."""
        return self.method in ("nearest", "nearest-up", "previous", "next")

    @property
    def is_cubic(self) -> bool:
        return self.method in ("pchip", "spline")

    @property
    def reach(self) -> int:
        """How many samples beyond its own two a piece depends on, on each side."""
        return {"pchip": 1, "spline": SPLINE_REACH}.get(self.method, 0)


class Series(NamedTuple):
    """Real samples on ascending knots."""

    #: (knots,)
    x: Block
    #: (outer, knots, inner)
    y: Block
    #: With gaps, ``inner`` is 1, and each series has its valid samples moved to the front. These
    #: are then their positions, and how many valid ones there are up to each knot, both
    #: (outer, knots). NaN fills the rest of ``y`` and ``own_x``.
    own_x: Block | None = None
    ranks: Block | None = None
    #: Whether ``x`` holds consecutive integers.
    is_indexed: bool = False

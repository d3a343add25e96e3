"""The median step."""

from dataclasses import dataclass
from typing import Annotated

from voxwave.core.choices import NAN_POLICIES
from voxwave.core.description import Description
from voxwave.core.step import BoundStep
from voxwave.ops.median.gaps import AroundGaps
from voxwave.ops.shared.options import one_of
from voxwave.ops.shared.windows.step import WindowStep


@dataclass(frozen=True, kw_only=True)
class Median(WindowStep):
    nan: Annotated[str, one_of(NAN_POLICIES)] = NAN_POLICIES[0]

    def bind(self, source: Description, *others: Description) -> BoundStep:
        plain = self._selection(source, "median", self._sizes(source, "median"), is_ball=False)
        if self.nan == "propagate" or source.dtype.kind != "f" or not source.shape:
            return plain
        return AroundGaps(plain, self.nan == "fill")

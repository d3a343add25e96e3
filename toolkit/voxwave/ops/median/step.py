"""The median step."""

from dataclasses import dataclass

from voxwave.core.description import Description
from voxwave.core.step import BoundStep
from voxwave.ops.shared.windows.step import WindowStep


@dataclass(frozen=True, kw_only=True)
class Median(WindowStep):
    def bind(self, source: Description, *others: Description) -> BoundStep:
        return self._selection(source, "median", self._sizes(source, "median"), is_ball=False)

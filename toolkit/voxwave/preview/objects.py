"""The objects that a chain found, in place of the table that measures them."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from voxwave.core.inputs import HostArray, Input
from voxwave.core.regions import Box
from voxwave.core.units import counted
from voxwave.preview.digest import read_into
from voxwave.preview.view import View


class ObjectsView(View):
    def __init__(self, view: View, labels: Input) -> None:
        read_into(view.digests, labels)
        self._view = view
        self.panels = view.panels
        self.aspect = view.aspect
        self.caption = view.caption
        self.has_margins = view.has_margins
        self.title = "no objects were found"

    def write(self, box: Box, data: HostArray) -> None:
        self.title = f"the objects, measured in {counted(len(data), 'row')}"

    def draw(self, panels: Sequence[Axes]) -> None:
        self._view.draw(panels)

"""A picture: the input and its result side by side, or one above the other for signals."""

import threading
from collections.abc import Sequence
from typing import IO, Any, NamedTuple

from matplotlib import style
from matplotlib.figure import Figure

from voxwave.core.description import Description
from voxwave.core.inputs import HostArray, Input
from voxwave.core.missing import marker_to_nan
from voxwave.core.regions import Box, format_shape
from voxwave.core.step import Report
from voxwave.engine.run.pictures import Picture, Scene
from voxwave.io.contract import PREVIEW_MARK
from voxwave.preview.choosing import views_of
from voxwave.preview.digest import read_into
from voxwave.preview.series import SeriesView
from voxwave.preview.view import View, as_text

# These sizes are in inches.
_PANEL_WIDTH = 4.8
_PLOT_WIDTH = 9.5
_PLOT_HEIGHT = 2.7
_LONE_PLOT_HEIGHT = 3.7
_TITLES = 0.7
# A gap is measured in panels' widths. It holds a colour bar and the next panel's labels.
_GAP = 0.3
_WIDE_GAP = 0.45
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "date.converter": "concise",
}
# matplotlib's settings and fonts are shared by all threads.
_drawing = threading.Lock()


class _Side(NamedTuple):
    title: str
    view: View


class Painting(Picture):
    def __init__(self, scene: Scene) -> None:
        views = views_of(scene)
        shown = views.shown or scene.source
        self._after = views.after
        self._label = scene.label
        self._output = (scene.chain or scene.source).description
        read_into(views.before.digests, shown)
        title = views.before.title or (_title(views.role, shown.description) if views.role else "")
        self._input = _Side(title, views.before)

    def write(self, box: Box, data: HostArray) -> None:
        if self._after:
            self._after.write(box, marker_to_nan(data, self._output))

    def copy_from(self, result: Input) -> None:
        read_into(self._after.digests if self._after else (), result)

    def draw(self, file: IO[bytes], reports: Sequence[Report]) -> None:
        sides = [self._input]
        view = self._after
        if view:
            view.take_reports(
                {name: value for one in reports for name, value in one.fields.items()}
            )
            title = _title("result", self._output) if view.title is None else view.title
            summary = [line for report in reports for line in report.summary]
            title = "; ".join(filter(None, [title, *summary]))
            sides.append(_Side(title, view))
            if isinstance(view, SeriesView) and view.shown_under() is self._input.view:
                sides = [_Side(f"{self._input.title}, under the {title}", view)]
        with _drawing, style.context(["default", _STYLE]):
            figure = _figure(sides)
            figure.suptitle(as_text(self._label, 70), y=1, fontweight="bold")
            metadata = {"Software": PREVIEW_MARK}
            figure.savefig(file, format="png", bbox_inches="tight", metadata=metadata)


def _title(role: str, description: Description) -> str:
    if description.metadata.table and not description.size:  # its rows were not yet counted
        return role
    stored = description.metadata.stored_dtype if role == "input" else None
    return f"{role}: {format_shape(description.shape)} {stored or description.dtype}"


def _figure(sides: list[_Side]) -> Figure:
    """Lay out the sides and draw them. The margins are trimmed as the figure is saved."""
    views = [side.view for side in sides]
    gap = _WIDE_GAP if any(view.has_margins for view in views) else _GAP
    is_stacked = all(view.aspect is None for view in views)
    is_row = len(views) == 1 and not is_stacked  # the channels of a lone image lie side by side
    if is_stacked:
        width = _PLOT_WIDTH
        height = _LONE_PLOT_HEIGHT if len(views) == 1 else _PLOT_HEIGHT * len(views)
        height *= 1 + 0.3 * (max(view.panels for view in views) - 1)
    else:
        panel = min(max(*(view.aspect or 0 for view in views), 0.2), 1.3) * _PANEL_WIDTH
        count = max(view.panels for view in views if view.aspect)
        columns, rows = (count, 1) if is_row else (len(views), count)
        width = _PANEL_WIDTH * (columns + gap * (columns - 1))
        height = max(panel * (1.04 * rows - 0.04), *(view.least_height for view in views))
    figure = Figure((width, height + _TITLES), dpi=110)
    shape = (len(sides), 1) if is_stacked else (1, len(sides))
    top = height / (height + _TITLES)
    grid = figure.add_gridspec(*shape, left=0, right=1, bottom=0, top=top, wspace=gap, hspace=0.42)
    for number, (title, view) in enumerate(sides):
        inner = (1, view.panels) if is_row else (view.panels, 1)
        cells = grid[number].subgridspec(*inner, wspace=gap, hspace=0.04 if view.aspect else 0.4)
        panels = [figure.add_subplot(cells[place]) for place in range(view.panels)]
        view.draw(panels)
        panels[0].set_title("\n".join(filter(None, [title, view.caption])))
    return figure

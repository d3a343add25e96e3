"""One side of a picture, and the simplest kind."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box
from voxwave.preview.digest import Digest


class View(ABC):
    digests: Sequence[Digest] = ()
    #: The number of its panels, which lie one above the other.
    panels = 1
    #: The height of a panel over its width; None for a plot, which takes any.
    aspect: float | None = None
    #: In inches, for plots that stand beside an image.
    least_height = 0.0
    #: What part of the array it shows, if not all.
    caption = ""
    #: Whether its panels have labelled axes or a labelled colour bar, which take room beside them.
    has_margins = False
    #: None stands for the usual title: the role, shape and type.
    title: str | None = None

    def write(self, box: Box, data: HostArray) -> None:
        for digest in self.digests:
            digest.write(box, data)

    def take_reports(self, fields: Mapping[str, Any]) -> None:  # noqa: B027
        """Take what the steps have reported, before it is drawn."""

    @abstractmethod
    def draw(self, panels: Sequence[Axes]) -> None: ...


class Note(View):
    """A line of text, in place of data that cannot be drawn."""

    def __init__(self, text: str) -> None:
        self._text = text

    def draw(self, panels: Sequence[Axes]) -> None:
        panels[0].text(0.5, 0.5, self._text, ha="center", va="center", color="0.4")
        panels[0].set_axis_off()


def unit_symbol(unit: str) -> str:
    return {"um": "µm", "us": "µs", "angstrom": "Å", "": "samples"}.get(unit, unit)


def frequency_symbol(unit: str) -> str:
    return "Hz" if unit == "s" else f"cycles per {unit_symbol(unit)}"


def as_text(name: str, most: int = 40) -> str:
    """Return a name from a user's file, such that matplotlib takes none of it for a formula."""
    text = "".join(letter if letter.isprintable() else "?" for letter in name)
    return (text if len(text) <= most else "…" + text[1 - most :]).replace("$", r"\$")
